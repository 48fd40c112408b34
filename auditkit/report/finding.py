"""A finding: a sentence that also knows how severe it is and where its evidence lies."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from auditkit.report.schema import plain
from auditkit.tasks import Metric

SEVERITIES = ("critical", "warning", "note")
CRITICAL_HARM = 0.1  # the harm from which a finding is critical
HIDES = 2.5  # how many times greater than the headline's a harm must be for the headline to hide it


class Finding(str):
    """`keys` name its evidence: any of model, dataset, condition, level, metric, by, group and region.

    `anonymous` is the same sentence without names or paths. `weight` orders findings of one severity.
    """

    kind: str
    severity: str
    keys: dict[str, Any]
    anonymous: str
    weight: float

    def __new__(
        cls,
        text: str,
        kind: str = "",
        severity: str = "note",
        keys: Mapping[str, Any] | None = None,
        anonymous: str | None = None,
        weight: float = 0.0,
    ) -> Self:
        finding = super().__new__(cls, text)
        finding.kind, finding.severity, finding.weight = kind, severity, float(weight)
        finding.keys = {key: plain(value) for key, value in (keys or {}).items()}
        finding.anonymous = anonymous or text
        return finding

    @property
    def record(self) -> dict[str, Any]:
        return {"text": str(self), **vars(self)}


def with_interval(metric: Metric, row: Mapping[Any, Any]) -> str:
    return (
        f"{metric.text(row['value'])} (95% interval {metric.text(row['low'])} to {metric.text(row['high'])})"
    )


def gap_text(metric: Metric, difference: float, low: float, high: float) -> str:
    """A gap's size and interval, without its sign."""
    ends = np.sort(np.sign(difference) * np.array([low, high]))
    if metric.percent:
        return f"{100 * abs(difference):.1f} points (95% interval {100 * ends[0]:.1f} to {100 * ends[1]:.1f})"
    return with_interval(metric, {"value": abs(difference), "low": ends[0], "high": ends[1]})


def harm(metric: Metric, difference: float, other: float) -> float:
    """How much worse a difference leaves things, on about the scale of a rate; negative if better."""
    worse = -difference if metric.higher_is_better else difference
    if metric.skips_no_face:  # a mean error, or a rate far under one, which counts by its relative change
        return worse / 4 / (other + abs(difference) or 1)
    # An area is harder to act on than the rates beside it.
    return worse if metric.percent else worse / 4


def severity_for(weight: float) -> str:
    return "critical" if weight >= CRITICAL_HARM else "warning"


def level_text(level: float, kind: str, norm: str) -> str:
    """A budget or a severity as the field writes it."""
    if kind == "corruption":
        return f"severity {level:g}"
    if norm == "Linf":
        return f"{level * 255:.3g}/255"
    return f"{'L2' if norm == 'L2' else 'level'} {level:.3g}"


def provisional(row: Mapping[Any, Any]) -> str:
    return "" if row["reliable"] else f" This is provisional: {row['reason']}."


def among(by: str, group: Any) -> str:
    return f"in weak region {group}" if by == "weak_region" else f"where {by} = {group}"
