"""Running a model over datasets and conditions, into a report."""

from auditkit.auditor.core import Auditor
from auditkit.auditor.reading import fingerprints_of

__all__ = ["Auditor", "fingerprints_of"]
