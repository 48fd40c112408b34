"""Clean and perturbed results by dataset, group, person and threshold."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from auditkit.report import Report
from auditkit.report.blocks import CLEAN
from auditkit.views import wording
from auditkit.views.choices import condition_of, groupings
from auditkit.views.figures import spread
from auditkit.views.intervals import Line, extent, scale
from auditkit.views.panel import Panel
from auditkit.views.queries import Row, ask, positions, remembered
from auditkit.views.selection import of_group, split
from auditkit.views.view import View

MOST_PEOPLE = 400
SPREADS = {
    "difference": "Widest gap",
    "ratio": "Least ÷ greatest",
    "max_over_geomean": "Max ÷ geomean",
    "gini": "Gini",
}
HOW_TO_READ = "Bars are 95% intervals over people."


def paired_with(rows: list[Row], gaps: list[Row], *columns: str) -> Iterator[tuple[Row, Row | None]]:
    """Each row, and the gap that has the same `columns`."""
    known = {tuple(gap[name] for name in columns): gap for gap in gaps}
    return ((row, known.get(tuple(row[name] for name in columns))) for row in rows)


def datasets(report: Report, view: View) -> Iterator[Panel]:
    metric, rows = report.definitions[view.metric], ask(report, "metrics", condition=CLEAN)
    caption = f"On clean images; {wording.direction(metric)}. {HOW_TO_READ}"
    figure = spread.dataset_figure(report, view)
    yield Panel(
        f"{wording.capital(metric.label)} by dataset", caption, figure=figure, doubt=wording.doubts(rows)
    )
    several = len(report.datasets) > 1
    pairs = list(
        paired_with(
            rows, ask(report, "gaps", condition=CLEAN) if several else [], "model", "dataset", "metric"
        )
    )
    parts = [
        scale(wording.capital(metric.label), metric, lines)
        for name, metric in report.definitions.items()
        if (
            lines := [
                Line(f"{row['model']}: " * (len(report.models) > 1) + row["dataset"], row, gap)
                for row, gap in pairs
                if row["metric"] == name
            ]
        )
    ]
    caption = f"The upright mark is the score of {report.task.trivial}."
    caption += " ▼ is worse and ▲ better than the reference, allowing for all of the audit's tests." * several
    yield Panel(
        "Every metric", caption, "intervals", {"parts": parts, "gap": f"Against {report.reference}" * several}
    )


def _group_lines(report: Report, view: View, by: tuple[str, ...]) -> list[Line]:
    keys = view.when | {"metric": view.metric}
    gaps = ask(report, "gaps" if keys["condition"] == CLEAN else "degradation", *by, **keys)
    return [
        Line(
            ", ".join(str(row[name]) for name in by),
            row,
            gap,
            {"select": of_group({name: row[name] for name in by})},
        )
        for row, gap in paired_with(ask(report, "metrics", *by, **keys), gaps, *by)
    ]


def _shown(report: Report, view: View) -> list[str]:
    """The chosen attribute, or all of them; traits stand in where the data has none."""
    known = groupings(report, **view.where)
    return [view.by] if view.by else [name for name in known if name in report.attributes] or known


def groups(report: Report, view: View) -> Iterator[Panel]:
    metric, about = report.definitions[view.metric], condition_of(report, view)
    found = {
        " × ".join(map(wording.spaced, by)): lines
        for name in _shown(report, view)
        if (lines := _group_lines(report, view, by := (name, view.cross) if view.cross else (name,)))
    }
    everyone = ask(report, "metrics", **view.when, metric=view.metric)
    rows = [*everyone, *(line.row for lines in found.values() for line in lines)]
    ends = extent(metric, rows, baseline=False)
    parts = [scale("", metric, [Line("Everyone", row) for row in everyone], ends)]
    parts += [scale(wording.capital(heading), metric, lines, ends) for heading, lines in found.items()]
    clean = about["kind"] == CLEAN
    caption = f"{wording.capital(wording.direction(metric))}. {HOW_TO_READ} ▼ is worse and ▲ better than "
    caption += (
        "the rest within the same true class, allowing for all of the audit's tests."
        if clean
        else "when clean."
    )
    title = f"{wording.capital(metric.label)} by group" + f": {wording.condition_name(about)}" * (not clean)
    facts = {"parts": parts, "gap": "Against the rest" if clean else "Against clean"}
    yield Panel(title, caption, "intervals", facts, doubt=wording.doubts(rows))


def _spread_cells(report: Report, row: Row) -> list[str]:
    metric = report.definitions.get(row["metric"], report.definitions[report.task.headline])
    numbers = [wording.signed(metric, row["difference"])[1:] + " pts" * metric.percent]
    numbers += [f"{row[name]:.2f}" if np.isfinite(row[name]) else "–" for name in list(SPREADS)[1:]]
    return [row["worst_group"] + " (unreliable)" * (not row["reliable"]), *numbers]


def disparities(report: Report, view: View) -> Iterator[Panel]:
    rows = []
    for name in _shown(report, view):
        for row in ask(
            report,
            "disparities",
            *filter(None, (name, view.cross)),
            **view.when,
            metric=(view.metric, *spread.trade_off(report)),
        ):
            if view.by or row["metric"] in (view.metric, "equalised_odds"):
                label = (
                    report.definitions[row["metric"]].label
                    if row["metric"] in report.definitions
                    else "equalised odds"
                )
                rows.append(
                    [
                        wording.capital(wording.spaced(name)),
                        wording.capital(label),
                        *_spread_cells(report, row),
                    ]
                )
    if rows:
        caption = (
            "How far the groups lie apart. These have no interval, and small groups widen them by chance."
        )
        facts = {
            "columns": ["Attribute", "Metric", "Worst group", *SPREADS.values()],
            "rows": rows,
            "words": 3,
        }
        yield Panel("Disparities", caption, "table", facts)


@remembered
def _people(report: Report, model: str, dataset: str) -> float:
    subjects = report.samples["subject"].iloc[positions(report, model, dataset)]
    return subjects.nunique() if len(subjects) >= 2 * subjects.nunique() else 0


def people(report: Report, view: View) -> Iterator[Panel]:
    if 1 < _people(report, **view.where) <= MOST_PEOPLE and ask(
        report, "metrics", "subject", **view.when, metric=view.metric
    ):
        caption = (
            "An average can hide a driver on whom the model fails."
            + " Click a dot to select that person." * view.live
        )
        yield Panel("Each person", caption, figure=spread.people_figure(report, view))


def has_threshold(report: Report, view: View) -> bool:
    return bool(spread.trade_off(report))


def thresholds(report: Report, view: View) -> Iterator[Panel]:
    if not spread.error_curves(report, view):
        yield Panel(
            "No scores to decide again",
            "This needs both classes, and a condition under which scores were kept.",
        )
        return
    first, second = (report.definitions[name] for name in spread.trade_off(report))
    audited, chosen = spread.audited_threshold(report, view), spread.chosen_threshold(report, view)
    value = audited if chosen is None else chosen
    found = split(report, view, "metrics", **view.when, metric=(first.name, second.name), threshold=chosen)
    doubt = wording.doubts(row for rows in found.values() for row in rows)
    if view.live:
        facts: dict[str, Any] = {
            "ends": spread.threshold_range(report, view),
            "audited": audited,
            "value": value,
        }
        yield Panel(body="slider", facts=facts, area="top")
    caption = f"Solid lines are the {first.label}, dotted ones the {second.label}."
    yield Panel(
        "Errors over the threshold", caption, figure=spread.threshold_figure(report, view), style="half"
    )
    caption = "Nearer the lower left is better. A dot is a group at the one shared threshold."
    yield Panel("DET curves", caption, figure=spread.det_figure(report, view), style="half")
    parts = [
        scale(
            wording.capital(metric.label),
            metric,
            lines,
            (0, 1) if chosen is not None and metric is first else None,
        )
        for metric in (first, second)
        if (
            lines := [
                Line(name, row)
                for name, rows in found.items()
                for row in rows
                if row["metric"] == metric.name
            ]
        )
    ]
    caption = HOW_TO_READ + " Exploratory: confirm a threshold chosen here on other data." * (
        chosen is not None
    )
    yield Panel(
        f"At a threshold of {value:.3g}", caption, "intervals", {"parts": parts, "gap": ""}, doubt=doubt
    )
