"""Curves over budgets and severities, and the heat map of conditions."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

import numpy as np

from auditkit.report import Report
from auditkit.report.blocks import CLEAN
from auditkit.tasks import Metric
from auditkit.views import palette, wording
from auditkit.views.choices import CONDITIONS, condition_of, conditions
from auditkit.views.figures import plotting
from auditkit.views.panel import Figure
from auditkit.views.queries import Row
from auditkit.views.selection import split, within
from auditkit.views.view import View, condition_key

AXES = {"Linf": "L∞ budget, in 255ths of the pixel range", "L2": "L2 budget", "corruption": "Severity"}


def _curves(
    metric: Metric, about: Row, series: Mapping[str, Sequence[Row]], styles: Mapping[str, Row]
) -> Figure:
    """Levels are evenly spaced, as they mostly double. Each series may start with its clean result."""
    everything = [row for rows in series.values() for row in rows]
    levels, traces = sorted({row["level"] for row in everything}), []
    for number, (name, rows) in enumerate(series.items()):
        rows = sorted(rows, key=lambda row: row["level"])
        titles = [f"{name}, {wording.level_name(about | row) if row['level'] else 'clean'}" for row in rows]
        x = [levels.index(row["level"]) for row in rows]
        band, line = plotting.banded(name, number, metric, x, rows, titles, **styles.get(name, {}))
        keys = [condition_key(row["condition"], row["level"]) for row in rows]
        traces += [band, line | {"customdata": [urlencode({"condition": key}) for key in keys]}]
    labels = [
        f"{level * (255 if about['norm'] == 'Linf' else 1):.3g}" if level else "clean" for level in levels
    ]
    title = AXES.get(about["norm"] or about["kind"], "Level")
    return plotting.figure(
        traces,
        xaxis=plotting.axis(
            title, showgrid=False, range=[-0.25, len(levels) - 0.75], **plotting.ticks(labels)
        ),
        yaxis=plotting.metric_axis(metric, everything),
        shapes=plotting.baseline_rule(everything),
    )


def attack_rows(report: Report, view: View, names: tuple[str, ...], metric: str) -> list[Row]:
    return within(report, view, "metrics", **view.where, condition=names, metric=metric)


def attack_curves(report: Report, view: View, names: tuple[str, ...], metric: str) -> Figure:
    """A metric over the budgets of some attacks of one norm."""
    about = {row["condition"]: row for row in conditions(report, **view.where).values()}
    labels = {
        name: wording.capital(name) + " (no gradients)" * (about[name]["kind"] == "gradient-free")
        for name in names
    }
    rows = attack_rows(report, view, names, metric)
    series = {labels[name]: [row for row in rows if row["condition"] == name] for name in names}
    bold: dict[str, Row] = {
        labels[name]: {"color": palette.INK, "width": 3} for name in names if about[name]["kind"] == "worst"
    }
    figure = _curves(report.definitions[metric], about[names[0]], series, bold)
    for row in within(report, view, "degradation", **view.where, condition=names[0], metric=metric)[:1]:
        figure["layout"]["shapes"].append(plotting.rule("clean", row["clean"]))
        low, high = figure["layout"]["yaxis"]["range"]
        room = (high - low) / 12
        figure["layout"]["yaxis"]["range"] = [min(low, row["clean"] - room), max(high, row["clean"] + room)]
    return figure


def group_curves(report: Report, view: View, metric: str) -> Figure:
    """One condition's curve for each group, or for the selection and the rest."""
    about = condition_of(report, view)
    series = split(
        report, view, "metrics", **view.where, condition=(CLEAN, about["condition"]), metric=metric
    )
    return _curves(report.definitions[metric], about, series, {})


def condition_rows(report: Report, view: View, question: str) -> dict[tuple[str, float], Row]:
    names = tuple(
        {row["condition"]: 0 for row in conditions(report, **view.where, section=CONDITIONS).values()}
    )
    rows = within(report, view, question, **view.where, condition=names, metric=view.metric)
    return {(row["condition"], row["level"]): row for row in rows}


def condition_map(report: Report, view: View) -> Figure:
    """Each condition at each severity, coloured by the harm against clean; the most harmful is at the top."""
    metric, known = report.definitions[view.metric], conditions(report, **view.where)
    values, changes = (condition_rows(report, view, question) for question in ("metrics", "degradation"))
    harm = {key: wording.worsening(metric, row) for key, row in changes.items()}
    counts = {key: known[condition_key(*key)]["headline"] for key in harm}
    names = sorted(
        {name for name, _ in harm},
        key=lambda name: (
            np.mean([harm[key] if counts[key] else -1 for key in harm if key[0] == name]),
            name,
        ),
    )
    levels = sorted({level for _, level in harm})
    grids: dict[str, list[list[Any]]] = {
        name: [[None] * len(levels) for _ in names] for name in ("z", "text", "hovertext", "customdata")
    }
    for key, change in changes.items():
        y, x = names.index(key[0]), levels.index(key[1])
        about = known[condition_key(*key)]
        notes = ["{} from clean ({})".format(*wording.change(metric, change))]
        notes += [] if change["significant"] else ["The change is within chance"]
        notes += [] if counts[key] else ["Hides the evidence, so is left out of the findings"]
        grids["z"][y][x] = max(harm[key], 0) if counts[key] else 0
        grids["text"][y][x] = (
            metric.text(change["value"]) + " †" * (not counts[key]) + " ?" * wording.is_thin(change)
        )
        grids["hovertext"][y][x] = plotting.hover(wording.condition_name(about), metric, values[key], *notes)
        grids["customdata"][y][x] = urlencode({"condition": condition_key(*key)})
    most = max([0.1 if metric.percent else 0.01, *(harm[key] for key in harm if counts[key])])
    heat = {
        "type": "heatmap",
        "texttemplate": "%{text}",
        "hoverinfo": "text",
        "hoverongaps": False,
        "xgap": 3,
        "ygap": 3,
    }
    heat |= {
        "textfont": {"size": 12},
        "zmin": 0,
        "zmax": most,
        "colorscale": plotting.colour_scale(palette.HARM),
    }
    heat["colorbar"] = plotting.colour_bar(
        "Worse than clean by", tickformat=".3~%" if metric.percent else ".3~f"
    )
    chosen, shapes = (view.when["condition"], view.when["level"]), []
    if view.live and chosen in harm:
        y, x = names.index(chosen[0]), levels.index(chosen[1])
        box = {"x0": x - 0.5, "x1": x + 0.5, "y0": y - 0.5, "y1": y + 0.5}
        shapes.append(box | {"type": "rect", "line": {"color": palette.ACCENT, "width": 3}})
    return plotting.figure(
        [heat | grids],
        height=27 * len(names) + 130,
        xaxis=plotting.axis(
            "Severity", side="top", showgrid=False, **plotting.ticks([f"{level:g}" for level in levels])
        ),
        yaxis=plotting.axis(showgrid=False, ticklabelstandoff=6, tickfont={"color": palette.INK})
        | plotting.ticks([wording.capital(wording.spaced(name)) for name in names]),
        margin={"l": 8, "r": 8, "t": 8, "b": 76},
        shapes=shapes,
    )
