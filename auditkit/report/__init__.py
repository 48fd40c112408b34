"""An audit's scores, and every table, test and finding that follows from them."""

from auditkit.report.finding import Finding
from auditkit.report.groups import MISSING
from auditkit.report.regions import Region
from auditkit.report.report import Report, compare, load_report

__all__ = ["MISSING", "Finding", "Region", "Report", "compare", "load_report"]
