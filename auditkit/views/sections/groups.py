"""Clean and perturbed results by dataset, group and person."""

from collections.abc import Iterator

import numpy as np

from auditkit.core.conditions import CLEAN
from auditkit.report import Report
from auditkit.report.disparities import spreads_of
from auditkit.views import palette, wording
from auditkit.views.choices import TRAITS, groupings
from auditkit.views.conditions import condition_of
from auditkit.views.figures import spread
from auditkit.views.figures.impostors import false_match_map
from auditkit.views.intervals import Line, extent, scale, tone_of
from auditkit.views.panel import Panel
from auditkit.views.queries import Row, ask, block, cached, metric_rows, paired_with, positions
from auditkit.views.selection import of_group
from auditkit.views.view import View

MAX_PEOPLE = 400
SPREADS = {
    "difference": "Widest gap",
    "ratio": "Least ÷ greatest",
    "max_over_geomean": "Max ÷ geomean",
    "gini": "Gini",
}


def _first_metrics(report: Report) -> list[str]:
    return [*(metric.name for metric in report.task.metrics if metric.over_time), report.task.headline]


def datasets(report: Report, view: View) -> Iterator[Panel]:
    rows, several = ask(report, "metrics", condition=CLEAN), len(report.datasets) > 1
    gaps = ask(report, "gaps", condition=CLEAN) if several else []
    lines: dict[str, list[Line]] = {name: [] for name in _first_metrics(report)}
    for row, gap in paired_with(rows, gaps, "model", "dataset", "metric"):
        label = (f"{row['model']}: " if len(report.models) > 1 else "") + row["dataset"]
        lines.setdefault(row["metric"], []).append(Line(label, row, gap))
    parts = [
        scale(wording.titled(report.definitions[name]), report.definitions[name], own)
        for name, own in lines.items()
        if own
    ]
    caption = f"On clean images. The trivial model is {report.task.trivial}."
    caption += " “Worse” and “better” allow for all of the audit's tests." if several else ""
    references = {audit.reference for audit in report.audits.values()}
    against = f"Against {report.reference}" if len(references) == 1 else "Against the model's reference"
    facts = {"parts": parts, "gap": against if several else ""}
    yield Panel("Every metric", caption, "intervals", facts, unreliable=wording.unreliability(rows))


def spreads(report: Report, view: View) -> Iterator[Panel]:
    """Models share a figure only if they share their limit, and each line can have a colour of its own."""
    plot = report.task.distribution
    if plot is None:
        return
    blocks = [each for each in report.blocks if each.kind == CLEAN]
    parts = {"": blocks}
    if len(report.models) > 1 and (
        len(blocks) > len(palette.SERIES) or len({spread.limit_of(report, each) for each in blocks}) > 1
    ):
        parts = {f": {model}": [each for each in blocks if each.model == model] for model in report.models}
    for whose, own in parts.items():
        figure = spread.dataset_figure(report, own)
        yield Panel(f"How the samples spread{whose}", plot.caption, figure=figure, area="side")


def found_gaps(report: Report, row: Row, by: tuple[str, ...]) -> list[str]:
    """The metrics in which a finding says that a row's group does worse. Its test may have been of the scores."""
    quoted = (finding.evidence for finding in report.findings if finding.kind == "group gap")
    place = row["model"], row["condition"], by
    return [
        each.metric for each in quoted if (each.model, each.condition, each.by) == place and each.is_of(row)
    ]


def _group_lines(report: Report, view: View, by: tuple[str, ...]) -> Iterator[Line]:
    keys = view.when | {"metric": view.metric}
    if keys["condition"] == CLEAN:
        # Gaps are tested as one family whatever is asked for, so one answer serves every dataset and metric.
        gaps = ask(report, "gaps", *by, model=view.model, condition=CLEAN)
    else:
        gaps = ask(report, "degradation", *by, **keys)
    worse = [gap for gap in gaps if tone_of(report.definitions[gap["metric"]], gap) == "bad"]
    for row, gap in paired_with(
        metric_rows(report, view, *by, metric=view.metric), gaps, "dataset", "metric", *by
    ):
        # Even accuracy can hide a gap in misses, so a gap in another metric is named.
        others = [
            each["metric"] for each in worse if all(each[name] == row[name] for name in ("dataset", *by))
        ]
        found = found_gaps(report, row, by)
        others += found
        tone = "bad" if view.metric in found else ""
        note = f"gap in {report.definitions[others[0]].label}" if others and view.metric not in others else ""
        labels = {name: row[name] for name in by}
        yield Line(", ".join(map(str, labels.values())), row, gap, {"select": of_group(labels)}, tone, note)


def _shown(report: Report, view: View) -> list[str]:
    """The chosen attribute, or all of them; traits stand in where the data has none."""
    known = groupings(report, **view.where)
    if view.by == TRAITS:
        return [name for name in known if name in report.traits]
    return [view.by] if view.by else [name for name in known if name in report.attributes] or known


def _crossed(view: View, name: str) -> tuple[str, ...]:
    return (name, view.cross) if view.cross else (name,)


def groups(report: Report, view: View) -> Iterator[Panel]:
    metric, about = report.definitions[view.metric], condition_of(report, view)
    found = {}
    for name in _shown(report, view):
        by = _crossed(view, name)
        if lines := list(_group_lines(report, view, by)):
            found[" × ".join(map(wording.spaced, by))] = lines
    everyone = metric_rows(report, view, metric=view.metric)
    rows = [*everyone, *(line.row for lines in found.values() for line in lines)]
    ends = extent(metric, rows, baseline=False)
    parts = [scale("", metric, [Line("Everyone", row) for row in everyone], ends)]
    parts += [scale(wording.capital(heading), metric, lines, ends) for heading, lines in found.items()]
    clean = about["kind"] == CLEAN
    within = " within the true class," if report.task.class_names else ""
    caption = f"Gaps are tested{within} allowing for all of the audit's tests." if clean else ""
    caption = " ".join(
        [caption, *(finding for finding in report.findings if finding.kind == "hidden values")]
    )
    title = f"{wording.titled(metric)} by group" + ("" if clean else f": {wording.condition_name(about)}")
    facts = {"parts": parts, "gap": "Against the rest" if clean else "Against clean"}
    yield Panel(title, caption, "intervals", facts, unreliable=wording.unreliability(rows))


def _disparities(report: Report, view: View, by: tuple[str, ...], every: bool) -> Iterator[list[str]]:
    """The view's metric and equalised odds or, with `every`, also the errors that a threshold trades."""
    names = dict.fromkeys([view.metric, *report.task.trade_off_metrics])
    values = [row for name in names for row in metric_rows(report, view, *by, metric=name)]
    if not values:
        return
    lost = {row["metric"] for row in values if wording.omits_undetected(row)}
    for row in spreads_of(values, list(by), report.definitions):
        odds = row["metric"] == "equalised_odds"
        if every or odds or row["metric"] == view.metric:
            metric = report.definitions[report.task.trade_off_metrics[0] if odds else row["metric"]]
            spread = wording.with_unit(metric, wording.signed(metric, row["difference"])[1:])
            yield [
                wording.capital(" × ".join(map(wording.spaced, by))),
                "Equalised odds" if odds else wording.titled(metric),
                ("none: they tie" if row["difference"] == 0 else row["worst_group"])
                + (" (unreliable)" if not row["reliable"] or row["metric"] in lost else ""),
                spread if np.isfinite(row["difference"]) else "–",
                *(
                    f"{row[name]:.2f}" if np.isfinite(row.get(name, np.nan)) else "–"
                    for name in list(SPREADS)[1:]
                ),
            ]


def disparities(report: Report, view: View) -> Iterator[Panel]:
    shown = _shown(report, view)
    if rows := [
        row for name in shown for row in _disparities(report, view, _crossed(view, name), len(shown) == 1)
    ]:
        caption = (
            "How far the groups lie apart. These have no interval, and small groups widen them by chance."
        )
        facts = {
            "columns": ["Attribute", "Metric", "Worst group", *SPREADS.values()],
            "rows": rows,
            "words": 3,
        }
        yield Panel("Disparities", caption, "table", facts)


@cached
def _people(report: Report, model: str, dataset: str) -> float:
    subjects = report.samples["subject"].iloc[positions(report, model, dataset)]
    return subjects.nunique() if len(subjects) >= 2 * subjects.nunique() else 0


def people(report: Report, view: View) -> Iterator[Panel]:
    keys = view.when | {"metric": view.metric}
    if 1 < _people(report, **view.where) <= MAX_PEOPLE and (
        rows := metric_rows(report, view, "subject", metric=view.metric)
    ):
        caption = "An average can hide a driver on whom the model fails."
        caption += (
            " A cross is one whose face is often not found; at the top, never."
            if any(map(wording.omits_undetected, rows))
            else ""
        )
        caption += " Click a dot to select that person." if view.live else ""
        reasons = wording.unreliability(ask(report, "metrics", **keys))
        yield Panel("Each person", caption, figure=spread.people_figure(report, view), unreliable=reasons)


def false_matches(report: Report, view: View) -> Iterator[Panel]:
    """Shown under every metric, as the headline metric says nothing of impostors.

    A page leaves out the maps of the measured traits, each of which takes a pass over a million pairs.
    """
    if not block(report, **view.when).trials.pairs or (view.by == TRAITS and not view.live):
        return
    caption = (
        "Each group's probes against other people's gallery images. The diagonal is the group's own false match "
        "rate. A ? marks too little evidence, or an unreliable value."
    )
    metric = report.definitions[report.task.trade_off_metrics[1]]
    found = {name: ask(report, "fmr_matrix", name, **view.when) for name in _shown(report, view)}
    # One scale serves all maps, on which neither an ordinary rate nor the chance of a thin cell is darkest.
    reliable = [row["value"] for rows in found.values() for row in rows if row["reliable"]]
    overall = [5 * row["value"] for row in metric_rows(report, view, metric=metric.name)]
    darkest = float(np.nanmax([*reliable, *overall, 1e-4]))
    for name, rows in found.items():
        if rows:
            title = f"False matches between groups: {wording.spaced(name)}"
            figure = false_match_map(report, metric, name, rows, darkest)
            yield Panel(title, caption, figure=figure, unreliable=wording.unreliability(rows))
