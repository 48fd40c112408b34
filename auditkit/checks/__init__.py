"""A gate for CI: limits on a report's metrics, judged on their intervals."""

from auditkit.checks.exports import as_json, as_junit, as_markdown
from auditkit.checks.gate import FAIL, PASS, UNPROVEN, Gate, kept_gate
from auditkit.checks.limits import Check
from auditkit.checks.verdicts import assert_passes, check

__all__ = [
    "FAIL",
    "PASS",
    "UNPROVEN",
    "Check",
    "Gate",
    "as_json",
    "as_junit",
    "as_markdown",
    "assert_passes",
    "check",
    "kept_gate",
]
