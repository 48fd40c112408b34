"""Values laid along one scale, each as a dot in its interval."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from auditkit.report.evidence import KeyFigure
from auditkit.tasks import Metric
from auditkit.views import wording
from auditkit.views.queries import Row


@dataclass(frozen=True)
class Line:
    """A row of `Report.metrics`, with the row of a `gap` or change beside it and the choices that it leads to."""

    label: str
    row: Row
    gap: Row | None = None
    go: dict[str, str] = field(default_factory=dict)
    tone: str = ""
    note: str = ""
    anchor: str = ""  # if a finding or a check quotes it
    figure: KeyFigure | None = None  # its gap, as that is quoted
    sides: str = ""  # the two values behind its gap


def extent(metric: Metric, rows: Iterable[Row], baseline: bool = True) -> tuple[float, float]:
    """A range with round ends. A thin group's interval may run off it, so as not to squeeze the others."""
    names = ("value", "low", "high", "baseline") if baseline else ("value", "low", "high")
    numbers = np.array(
        [
            row.get(name, np.nan)
            for row in rows
            for name in (names[:1] if wording.has_few_people(row) else names)
        ],
        float,
    )
    numbers = numbers[np.isfinite(numbers)]
    low, high = (numbers.min(), numbers.max()) if len(numbers) else (0, 1)
    low = low if metric.higher_is_better else min(low, 0)
    step = 10 ** np.floor(np.log10(max(high - low, 1e-4) / 1.5))
    low, high = np.floor(low / step) * step, np.ceil(high / step - 1e-9) * step
    return (float(low), float(high)) if high > low else (0.0, 1.0)


def fixed_range(metric: Metric) -> tuple[float, float] | None:
    """A scale that stays put as the values move. False matches are too rare to be seen on it."""
    return (0, 1) if metric.percent and not metric.skips_no_face else None


def tone_of(metric: Metric, gap: Row | None) -> str:
    if not gap or not gap["significant"] or gap.get("class_mix"):
        return ""
    # Uncertainty counts against a model: a failed attack or an undetected face makes it look better than it is.
    return "bad" if wording.worsening(metric, gap) > 0 else ("good" if gap["reliable"] else "")


def weakness(metric: Metric, row: Row) -> tuple[float, float]:
    """A key that is greatest for the weakest group. Undetected faces outweigh the value on the others."""
    value = float(np.nan_to_num(row["value"]))
    return row["no_face"] if wording.omits_undetected(
        row
    ) else 0, -value if metric.higher_is_better else value


def _span(metric: Metric, line: Line) -> str:
    """A quoted interval reads as it does in the quote."""
    if line.anchor:
        return f"{metric.text(line.row['low'])} to {metric.text(line.row['high'])}"
    return wording.span(metric, line.row)


def marks(metric: Metric, line: Line, ends: tuple[float, float]) -> dict[str, Any]:
    """What the templates show of a line. Places are percentages of the scale."""
    row = line.row
    places = {
        name: round(100 * float(min(max((row[name] - ends[0]) / (ends[1] - ends[0]), 0), 1)), 1)
        for name in ("value", "low", "high", "baseline")
        if not np.isnan(row.get(name, np.nan)) and (name != "baseline" or ends[0] <= row[name] <= ends[1])
    }
    return {
        "line": line,
        "value": metric.text(row["value"]),
        "span": "" if np.isnan(row["value"]) else _span(metric, line),
        "baseline": "" if np.isnan(row.get("baseline", np.nan)) else metric.text(row["baseline"]),
        "rival": wording.rival(metric),
        "evidence": wording.evidence(metric, row),
        "change": (line.figure.text, line.figure.interval)
        if line.figure
        else line.gap and wording.change(metric, line.gap),
        "tone": line.tone or tone_of(metric, line.gap),
        "flag": "undetected faces"
        if wording.omits_undetected(row)
        else wording.THIN
        if wording.has_few_people(row)
        else "unreliable",
        "places": places,
    }


def scale(
    heading: str, metric: Metric, lines: Sequence[Line], ends: tuple[float, float] | None = None
) -> dict[str, Any]:
    """One part of the template `intervals.html`."""
    ends = ends or extent(metric, (line.row for line in lines))
    return {
        "heading": heading,
        "metric": metric.name,
        "better": wording.better(metric),
        "ends": [f"{100 * end:.4g}%" if metric.percent else f"{end:.4g}" for end in ends],
        "marks": [marks(metric, line, ends) for line in lines],
    }
