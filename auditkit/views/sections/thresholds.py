"""What another threshold would do to each group."""

from collections.abc import Iterator

import numpy as np

from auditkit.core.conditions import CLEAN
from auditkit.report import Report
from auditkit.views import wording
from auditkit.views.conditions import condition_of
from auditkit.views.figures import plotting, threshold
from auditkit.views.intervals import Line, fixed_range, scale
from auditkit.views.panel import Panel
from auditkit.views.queries import ask, block
from auditkit.views.selection import EVERYONE, split_name
from auditkit.views.view import View


def has_threshold(report: Report, view: View) -> bool:
    return (
        bool(report.task.trade_off_metrics) and block(report, **view.where, condition=CLEAN).trials.labelled
    )


def _value(report: Report, view: View) -> float:
    chosen = threshold.chosen_threshold(view)
    return threshold.audited_threshold(report, **view.where) if chosen is None else chosen


def _scope(report: Report, view: View) -> str:
    """Whom and what a title is about."""
    whom, about = split_name(report, view), condition_of(report, view)
    return (f", by {whom}" if whom else "") + (
        "" if about["kind"] == CLEAN else f": {wording.condition_name(about)}"
    )


def slider(report: Report, view: View) -> Iterator[Panel]:
    if not view.live:
        return
    stops, value = threshold.stops(report, **view.where, condition=view.condition), _value(report, view)
    facts = {
        "stops": stops,
        "stop": int(np.abs(np.subtract(stops, value)).argmin()),
        "value": view.threshold or value,
        "audited": threshold.audited_threshold(report, **view.where),
    }
    outside = len(stops) > 1 and not stops[0] <= value <= stops[-1]
    caption = f"This lies outside the scores here, which run from {stops[0]:.4g} to {stops[-1]:.4g}."
    yield Panel("", caption if outside else "", "slider", facts, area="top")


def errors(report: Report, view: View) -> Iterator[Panel]:
    chosen, names = threshold.chosen_threshold(view), report.task.trade_off_metrics
    found = {EVERYONE: ask(report, "metrics", **view.when, metric=names, threshold=chosen)}
    found |= threshold.error_rates(report, view)
    caption = (
        "At the audited threshold." if chosen is None else "Exploratory: confirm this choice on other data."
    )
    value = view.threshold or f"{_value(report, view):.4g}"
    for metric in (report.definitions[name] for name in names):
        if lines := [
            Line(name, row) for name, rows in found.items() for row in rows if row["metric"] == metric.name
        ]:
            yield Panel(
                f"{wording.capital(metric.label)} at {value}{_scope(report, view)}",
                caption,
                "intervals",
                {"parts": [scale("", metric, lines, fixed_range(metric))], "gap": ""},
                unreliable=wording.unreliability(line.row for line in lines),
                style="half",
            )


def curves(report: Report, view: View) -> Iterator[Panel]:
    if not threshold.error_curves(report, view):
        yield Panel(
            "No curves", "A curve sets one error against the other, and these samples can show only one."
        )
        return
    first, second = (report.definitions[name] for name in report.task.trade_off_metrics)
    figure, scope = threshold.threshold_figure(report, view), _scope(report, view)
    many = plotting.note_on_many(figure)
    caption = f"Solid lines are the {first.label}, dotted ones the {second.label}.{many}"
    yield Panel(f"Errors over the threshold{scope}", caption, figure=figure, style="half")
    caption = f"Nearer the lower left is better. A dot is a group at the one shared threshold.{many}"
    yield Panel(f"DET curves{scope}", caption, figure=threshold.det_figure(report, view), style="half")
