"""Clean and perturbed results by dataset, group, person and threshold."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from auditkit.report import Report
from auditkit.report.blocks import CLEAN
from auditkit.views import wording
from auditkit.views.choices import TRAITS, condition_of, groupings
from auditkit.views.figures import spread
from auditkit.views.intervals import Line, extent, scale, steady, tone_of
from auditkit.views.panel import Panel
from auditkit.views.queries import Row, ask, block, positions, remembered
from auditkit.views.selection import of_group, split
from auditkit.views.view import View

MOST_PEOPLE = 400
SPREADS = {
    "difference": "Widest gap",
    "ratio": "Least ÷ greatest",
    "max_over_geomean": "Max ÷ geomean",
    "gini": "Gini",
}
SPREAD_CAPTIONS = {
    (
        "score",
        "miss_rate",
    ): "Solid lines are drowsy faces and dotted ones alert. The further apart, the better.",
    ("score", "fnmr"): "Each probe's similarity to its mate.",
    ("nme",): "The cumulative error curve: the sooner it rises, the better.",
    ("rank",): "The cumulative match curve: the sooner it rises, the better.",
}


def paired_with(rows: list[Row], gaps: list[Row], *columns: str) -> Iterator[tuple[Row, Row | None]]:
    """Each row, and the gap that has the same `columns`."""
    known = {tuple(gap[name] for name in columns): gap for gap in gaps}
    return ((row, known.get(tuple(row[name] for name in columns))) for row in rows)


def datasets(report: Report, view: View) -> Iterator[Panel]:
    rows, several = ask(report, "metrics", condition=CLEAN), len(report.datasets) > 1
    gaps = ask(report, "gaps", condition=CLEAN) if several else []
    lines: dict[str, list[Line]] = {report.task.headline: []}
    for row, gap in paired_with(rows, gaps, "model", "dataset", "metric"):
        label = f"{row['model']}: " * (len(report.models) > 1) + row["dataset"]
        lines.setdefault(row["metric"], []).append(Line(label, row, gap))
    parts = [
        scale(wording.capital(report.definitions[name].label), report.definitions[name], own)
        for name, own in lines.items()
    ]
    caption = f"On clean images. The trivial model is {report.task.trivial}."
    caption += " “Worse” and “better” allow for all of the audit's tests." * several
    facts = {"parts": parts, "gap": f"Against {report.reference}" * several}
    yield Panel("Every metric", caption, "intervals", facts, doubt=wording.doubts(rows))
    caption = SPREAD_CAPTIONS.get((spread.result_column(report), *spread.trade_off(report)[:1]), "")
    yield Panel("How the samples spread", caption, figure=spread.dataset_figure(report, view), area="side")


def _group_lines(report: Report, view: View, by: tuple[str, ...]) -> Iterator[Line]:
    keys = view.when | {"metric": view.metric}
    if keys["condition"] == CLEAN:
        # Gaps are tested as one family whatever is asked for, so one answer serves every dataset and metric.
        gaps = ask(report, "gaps", *by, model=view.model, condition=CLEAN)
    else:
        gaps = ask(report, "degradation", *by, **keys)
    worse = [gap for gap in gaps if tone_of(report.definitions[gap["metric"]], gap) == "bad"]
    for row, gap in paired_with(ask(report, "metrics", *by, **keys), gaps, "dataset", "metric", *by):
        # Even accuracy can hide a gap in misses, so a gap in another metric is named.
        others = [
            each["metric"] for each in worse if all(each[name] == row[name] for name in ("dataset", *by))
        ]
        note = f"gap in {report.definitions[others[0]].label}" if others and view.metric not in others else ""
        labels = {name: row[name] for name in by}
        yield Line(", ".join(map(str, labels.values())), row, gap, {"select": of_group(labels)}, note=note)


def _shown(report: Report, view: View) -> list[str]:
    """The chosen attribute, or all of them; traits stand in where the data has none."""
    known = groupings(report, **view.where)
    if view.by == TRAITS:
        return [name for name in known if name in report.traits]
    return [view.by] if view.by else [name for name in known if name in report.attributes] or known


def groups(report: Report, view: View) -> Iterator[Panel]:
    metric, about = report.definitions[view.metric], condition_of(report, view)
    found = {
        " × ".join(map(wording.spaced, by)): lines
        for name in _shown(report, view)
        if (lines := [*_group_lines(report, view, by := (name, view.cross) if view.cross else (name,))])
    }
    everyone = ask(report, "metrics", **view.when, metric=view.metric)
    rows = [*everyone, *(line.row for lines in found.values() for line in lines)]
    ends = extent(metric, rows, baseline=False)
    parts = [scale("", metric, [Line("Everyone", row) for row in everyone], ends)]
    parts += [scale(wording.capital(heading), metric, lines, ends) for heading, lines in found.items()]
    clean = about["kind"] == CLEAN
    caption = f"{wording.capital(wording.direction(metric))}. "
    caption += "Gaps are tested within the true class, allowing for all of the audit's tests." * clean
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
            if len(_shown(report, view)) == 1 or row["metric"] in (view.metric, "equalised_odds"):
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


def same_group_impostors(report: Report, view: View) -> Iterator[Panel]:
    if view.metric == "fmr" and block(report, **view.when).trials.pairs:
        metric = report.definitions["fmr"]
        found = {name: ask(report, "within_group_fmr", name, **view.when) for name in _shown(report, view)}
        ends = extent(metric, [row for rows in found.values() for row in rows])
        parts = [
            scale(
                wording.capital(wording.spaced(name)),
                metric,
                [Line(str(row[name]), row) for row in rows],
                ends,
            )
            for name, rows in found.items()
        ]
        caption = "Only pairs whose two faces are of one group. Above, a pair belongs to its probe's group."
        yield Panel("False matches within each group", caption, "intervals", {"parts": parts, "gap": ""})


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
    whom = f", by {wording.spaced(view.by)}" * bool(view.by and not view.select)
    if view.live:
        facts: dict[str, Any] = {
            "ends": spread.threshold_range(report, view),
            "audited": audited,
            "value": value,
        }
        yield Panel(body="slider", facts=facts, area="top")
    for metric in (first, second):
        lines = [
            Line(name, row) for name, rows in found.items() for row in rows if row["metric"] == metric.name
        ]

        facts = {"parts": [scale("", metric, lines, steady(metric))], "gap": ""}
        caption = (
            "At the audited threshold."
            if chosen is None
            else "Exploratory: confirm this choice on other data."
        )
        title, doubt = (
            f"{wording.capital(metric.label)} at {value:.3g}{whom}",
            wording.doubts(line.row for line in lines),
        )
        yield Panel(title, caption, "intervals", facts, doubt=doubt, style="half")
    caption = f"Solid lines are the {first.label}, dotted ones the {second.label}."
    yield Panel(
        f"Errors over the threshold{whom}",
        caption,
        figure=spread.threshold_figure(report, view),
        style="half",
    )
    caption = "Nearer the lower left is better. A dot is a group at the one shared threshold."
    yield Panel(f"DET curves{whom}", caption, figure=spread.det_figure(report, view), style="half")
