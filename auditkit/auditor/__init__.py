"""An audit's five steps: plan, preflight, evaluate, analyse, build."""

from auditkit.auditor.auditor import Auditor

__all__ = ["Auditor"]
