"""Running a model over datasets and conditions, into a report."""

from auditkit.auditor.core import Auditor
from auditkit.auditor.reading import faces_of, fingerprints_of

__all__ = ["Auditor", "faces_of", "fingerprints_of"]
