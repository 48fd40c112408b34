"""An audit's scores, and every table, test and finding that follows from them."""

from auditkit.report.comparison import compare
from auditkit.report.core import Report, load_report
from auditkit.report.finding import Finding
from auditkit.report.groups import MISSING
from auditkit.report.regions import Region

__all__ = ["MISSING", "Finding", "Region", "Report", "compare", "load_report"]
