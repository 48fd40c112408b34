"""What another threshold would do to each group."""

from collections.abc import Iterator
from typing import Any

from auditkit.report import Report
from auditkit.views import wording
from auditkit.views.figures import threshold
from auditkit.views.intervals import Line, fixed_range, scale
from auditkit.views.panel import Panel
from auditkit.views.view import View


def has_threshold(report: Report, view: View) -> bool:
    return bool(report.task.trade_off_metrics)


def thresholds(report: Report, view: View) -> Iterator[Panel]:
    if not threshold.error_curves(report, view):
        yield Panel(
            "No scores to decide again",
            "This needs both classes, and a condition under which scores were kept.",
        )
        return
    first, second = (report.definitions[name] for name in report.task.trade_off_metrics)
    audited, chosen = (
        threshold.audited_threshold(report, **view.where),
        threshold.chosen_threshold(report, view),
    )
    value = audited if chosen is None else chosen
    found = threshold.error_rates(report, view)
    whom = f", by {wording.spaced(view.by)}" if view.by and not view.select else ""
    if view.live:
        facts: dict[str, Any] = {
            "ends": threshold.threshold_range(report, view),
            "audited": audited,
            "value": value,
        }
        yield Panel(body="slider", facts=facts, area="top")
    for metric in (first, second):
        lines = [
            Line(name, row) for name, rows in found.items() for row in rows if row["metric"] == metric.name
        ]
        facts = {"parts": [scale("", metric, lines, fixed_range(metric))], "gap": ""}
        caption = (
            "At the audited threshold."
            if chosen is None
            else "Exploratory: confirm this choice on other data."
        )
        title, reasons = (
            f"{wording.capital(metric.label)} at {value:.3g}{whom}",
            wording.unreliability(line.row for line in lines),
        )
        yield Panel(title, caption, "intervals", facts, unreliable=reasons, style="half")
    caption = f"Solid lines are the {first.label}, dotted ones the {second.label}."
    yield Panel(
        f"Errors over the threshold{whom}",
        caption,
        figure=threshold.threshold_figure(report, view),
        style="half",
    )
    caption = "Nearer the lower left is better. A dot is a group at the one shared threshold."
    yield Panel(f"DET curves{whom}", caption, figure=threshold.det_figure(report, view), style="half")
