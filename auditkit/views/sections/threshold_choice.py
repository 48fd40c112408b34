"""A threshold for the reader's limit on one error, and what it costs each group."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from auditkit.core.errors import InputError
from auditkit.report import Report
from auditkit.report.threshold_choice import ThresholdChoice, limitable
from auditkit.views import wording
from auditkit.views.intervals import Line, scale
from auditkit.views.panel import Panel
from auditkit.views.queries import Row, block, cached
from auditkit.views.view import UNGROUPED, View


@cached
def _chosen(report: Report, view: View) -> ThresholdChoice | str:
    """The choice, or why there is none. The address gives the limit on a rate in percent."""
    metric = report.definitions[view.limited]
    try:
        limit = float(view.limit) / (100 if metric.percent else 1)
    except ValueError:
        limit = 0
    if not 0 < limit < metric.bounds[1]:
        return "Give a percentage over 0 and under 100." if metric.percent else "Give a number over 0."
    keys: dict[str, Any] = {**view.when, view.limited: limit}
    try:
        return report.choose_threshold(by=view.by or [], **keys)
    except InputError as error:
        return str(error)


def chooser(report: Report, view: View) -> Iterator[Panel]:
    if not view.live:
        return
    names = list(limitable(block(report, **view.when)))
    limited = view.limited if view.limited in names else names[0]
    view = view if view.limited in ("", limited) else replace(view, limit="")  # it was set for another error
    by = "" if view.by == UNGROUPED else view.by
    question = View(**view.where, condition=view.condition, by=by, limited=limited, limit=view.limit)
    answer = _chosen(report, question) if view.limit else ""
    choice = None if isinstance(answer, str) else answer
    facts = {
        "options": {urlencode({"limited": name, "limit": ""}): report.definitions[name] for name in names},
        "metric": report.definitions[limited],
        "limit": view.limit,
        "answer": str(answer),
        "threshold": repr(choice.threshold) if choice else "",
    }
    caption = "It finds the threshold that costs least in the other error, while the whole interval keeps to the limit."
    yield Panel("Choose a threshold", caption, "threshold_choice", facts, area="top")
    if choice:
        yield from _costs(report, choice)


def _line(report: Report, row: Row) -> Line:
    before = f"{report.definitions[row['metric']].text(row['audited'])} as audited"
    return Line(
        f"{row['group'] or 'Everyone'} · {before}", row, note="over the limit" if row["over_limit"] else ""
    )


def _costs(report: Report, choice: ThresholdChoice) -> Iterator[Panel]:
    costs = choice.costs[choice.costs["dataset"] == choice.dataset]
    for name, own in costs.groupby("metric", sort=False):
        metric, rows = report.definitions[str(name)], own.to_dict("records")
        yield Panel(
            f"{wording.capital(metric.label)} with the chosen threshold",
            "Each person is judged at a threshold that other people chose.",
            "intervals",
            {"parts": [scale("", metric, [_line(report, row) for row in rows])], "gap": ""},
            unreliable=wording.unreliability(rows),
            style="half",
        )
