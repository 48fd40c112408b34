"""Each metric from one release to the next."""

from collections.abc import Iterator

import numpy as np

from auditkit.checks.gate import verdicts_by_model
from auditkit.core.conditions import CLEAN
from auditkit.report import Report
from auditkit.report.evidence import KeyFigure, Quantity
from auditkit.report.release_tags import naming_tag
from auditkit.report.releases import change_word
from auditkit.tasks import Metric
from auditkit.views import wording
from auditkit.views.conditions import condition_of
from auditkit.views.figures import plotting
from auditkit.views.panel import Figure, Panel
from auditkit.views.queries import Row, ask
from auditkit.views.view import UNGROUPED, View

MOST_TICKS = 12


def has_trend(report: Report) -> bool:
    return len(report.models) > 2 or report.are_releases


def _figure(report: Report, metric: Metric, lines: dict[str, list[Row]], height: int = 280) -> Figure:
    sign = -1 if metric.higher_is_better else 1
    looks = plotting.looks(
        [*map(plotting.short, lines)], [sign * rows[-1]["value"] for rows in lines.values()]
    )
    traces = []
    for look, rows in zip(looks, lines.values(), strict=True):
        names = [row["model"] for row in rows]
        traces += plotting.banded(look, metric, [*map(report.models.index, names)], rows, names)
    # Counted back from the latest, which always has its label.
    places = list(range(len(report.models)))[:: -(1 + (len(report.models) - 1) // MOST_TICKS)]
    tag = naming_tag(list(report.audits.values()))
    labels = [plotting.short(tags[tag] if tag else model, 18) for model, tags in report.tags.items()]
    xaxis = plotting.axis(showgrid=False, tickvals=places, ticktext=[labels[place] for place in places])
    yaxis = plotting.metric_axis(metric, [row for rows in lines.values() for row in rows])
    yaxis["title"]["text"] = wording.capital(wording.direction(metric))
    return plotting.figure(traces, height, xaxis=xaxis, yaxis=yaxis, showlegend=len(lines) > 1)


def _grouped(rows: list[Row], column: str) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows:
        found.setdefault(str(row.get(column, "Everyone")), []).append(row)
    return found


def headline_trend(report: Report, view: View) -> Iterator[Panel]:
    metric = report.definitions[report.task.headline]
    if has_trend(report) and (rows := ask(report, "metrics", condition=CLEAN, metric=metric.name)):
        yield Panel(
            f"{wording.titled(metric)} over the releases",
            "Bands are 95% intervals.",
            figure=_figure(report, metric, _grouped(rows, "dataset"), 220),
            unreliable=wording.unreliability(rows),
            area="side",
        )


def _keys(view: View) -> Row:
    return {name: value for name, value in view.when.items() if name != "model"}


def _change(metric: Metric, row: Row) -> str:
    if np.isnan(row["change"]):
        return ""
    figure = KeyFigure.of(metric, Quantity.REGRESSION, row["change"], row["change_low"], row["change_high"])
    return f"{change_word(metric, row)}: {figure.text} ({figure.interval})"


def history(report: Report, view: View) -> Iterator[Panel]:
    metric, verdicts = report.definitions[view.metric], verdicts_by_model(report)
    found = {row["model"]: row for row in ask(report, "trend", **_keys(view), metric=view.metric)}
    rows = []
    for model, audit in reversed(report.audits.items()):
        cells = ["not measured", ""]
        if row := found.get(model):
            value = f"{metric.text(row['value'])} ({wording.span(metric, row)}){wording.flag([row])}"
            cells = [value, _change(metric, row)]
        tags = ", ".join(f"{name} {value}" for name, value in audit.tags.items())
        rows.append([model, tags, verdicts.get(model, "not checked"), *cells])
    reasons = dict.fromkeys(row["change_reason"] for row in found.values() if row["change_reason"])
    columns = ["Release", "Tags", "Verdict", wording.titled(metric), "Change from the one before"]
    yield Panel(
        f"Releases on {view.dataset}: {wording.condition_name(condition_of(report, view))}",
        "The latest first, with 95% intervals. A change is paired on the samples that both releases share.",
        "table",
        {"columns": columns, "rows": rows, "words": 3},
        unreliable="; ".join(reasons),
    )


def trends(report: Report, view: View) -> Iterator[Panel]:
    by = [] if view.by in ("", UNGROUPED) else [view.by]
    tested = tuple(metric.name for metric in report.task.metrics)
    for name, rows in _grouped(ask(report, "metrics", *by, **_keys(view), metric=tested), "metric").items():
        if any(row["value"] for row in rows):
            metric = report.definitions[name]
            figure = _figure(report, metric, _grouped(rows, view.by))
            yield Panel(
                wording.titled(metric) + (f" by {wording.spaced(view.by)}" if by else ""),
                f"Each release on its own samples, in a 95% band.{plotting.note_on_many(figure)}",
                figure=figure,
                unreliable=wording.unreliability(rows),
                style="half",
            )
