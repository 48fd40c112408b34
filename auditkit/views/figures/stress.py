"""Curves over budgets and severities, and the heat map of conditions."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

import numpy as np

from auditkit.core.conditions import CLEAN
from auditkit.report import Report
from auditkit.tasks import Metric
from auditkit.views import palette, wording
from auditkit.views.conditions import CONDITIONS, condition_of, conditions, levels_of
from auditkit.views.figures import plotting
from auditkit.views.intervals import weakness
from auditkit.views.panel import Figure
from auditkit.views.queries import Derived, Row, cached
from auditkit.views.selection import INSIDE, split, within
from auditkit.views.view import View, condition_key

AXES = {
    "Linf": "L∞ budget, in 255ths of the pixel range",
    "L2": "L2 budget",
    "corruption": "Severity",
    "noise": "Standard deviation",
}


def _weakness(metric: Metric, rows: Sequence[Row]) -> list[float]:
    return np.mean([weakness(metric, row) for row in rows], axis=0).tolist() if rows else [-np.inf]


def _curves(
    metric: Metric, about: Row, series: Mapping[str, Sequence[Row]], caveats: Mapping[str, str] | None = None
) -> Figure:
    """Levels are evenly spaced, as they mostly double. Each series may start with its clean result."""
    everything = [row for rows in series.values() for row in rows]
    lead = about["condition"] if about["kind"] == "worst" else INSIDE
    levels, traces = sorted({row["level"] for row in everything}), []
    looks = plotting.looks(
        [
            plotting.short(name) + (caveats or {}).get(name, "") + wording.flag(rows)
            for name, rows in series.items()
        ],
        # The worst case, and a selection, must never be among the grey lines.
        [(name in (INSIDE, lead), *_weakness(metric, rows)) for name, rows in series.items()],
    )
    for look, (name, rows) in zip(looks, series.items(), strict=True):
        rows = sorted(rows, key=lambda row: row["level"])
        titles = [f"{name}, {wording.level_name(about | row) if row['level'] else 'clean'}" for row in rows]
        x = [levels.index(row["level"]) for row in rows]
        *band, line = plotting.banded(look, metric, x, rows, titles)
        # The clean point is no level of this condition, so a click on it changes nothing.
        clicks = [
            urlencode({"condition": condition_key(row["condition"], row["level"])}) if row["level"] else ""
            for row in rows
        ]
        traces += [*band, line | {"customdata": clicks}]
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


@cached
def _perturbed(report: Report, _: str) -> np.ndarray:
    mask = np.zeros(len(report.samples), bool)
    for block in report.blocks:
        mask[block.trials["sample"]] |= block.kind != CLEAN
    return mask


PERTURBED = Derived(_perturbed, "", "was perturbed")


def clean_rows(report: Report, view: View, **keys: Any) -> list[Row]:
    """The clean results of the samples that were perturbed."""
    rows = within(report, view, "metrics", PERTURBED, **view.where | keys, condition=CLEAN)
    return [row for row in rows if row[PERTURBED.name]]


def _from_clean(rows: Sequence[Row], clean: Sequence[Row]) -> list[Row]:
    """A curve's rows, led by the clean result of the same samples."""
    return (
        [*(row for row in clean if row[PERTURBED.name]), *(row for row in rows if row["level"])]
        if rows
        else []
    )


def attack_rows(report: Report, view: View, names: tuple[str, ...], metric: str) -> list[Row]:
    return within(report, view, "metrics", **view.where, condition=names, metric=metric)


def attack_curves(report: Report, view: View, names: tuple[str, ...], metric: str) -> Figure:
    """A metric over the budgets of some attacks of one norm. Their worst case lies on top, with the only band."""
    levels = {name: list(levels_of(report, view, name).values()) for name in names}
    rows = attack_rows(report, view, names, metric)
    clean = clean_rows(report, view, metric=metric)
    series = {name: _from_clean([row for row in rows if row["condition"] == name], clean) for name in names}
    about, caveats = levels[names[0]][0], {name: wording.caveat(rows) for name, rows in levels.items()}
    figure = _curves(report.definitions[metric], about, series, caveats)
    if about["kind"] == "worst":
        band, line, *others = figure["data"]
        line |= {"line": line["line"] | {"color": palette.INK, "width": 3}, "legendrank": 0}
        figure["data"] = [
            band | {"fillcolor": palette.INK},
            *(each for each in others if "fill" not in each),
            line,
        ]
    return figure


def group_curves(report: Report, view: View, metric: str) -> Figure:
    """One condition's curve for each group, or for the selection and the rest."""
    about = condition_of(report, view)
    found = split(report, view, "metrics", **view.where, condition=about["condition"], metric=metric)
    clean = split(report, view, "metrics", PERTURBED, **view.where, condition=CLEAN, metric=metric)
    series = {name: _from_clean(rows, clean.get(name, [])) for name, rows in found.items()}
    return _curves(report.definitions[metric], about, series)


def model_curves(report: Report, view: View, metric: str) -> Figure:
    """One condition's curve for the view's model and for the first."""
    about, series = condition_of(report, view), {}
    for model in (report.models[0], view.model):
        keys = view.where | {"model": model, "metric": metric}
        clean = clean_rows(report, view, **keys)
        series[model] = _from_clean(
            within(report, view, "metrics", **keys, condition=about["condition"]), clean
        )
    return _curves(report.definitions[metric], about, series)


def condition_rows(report: Report, view: View, question: str) -> dict[tuple[str, float], Row]:
    names = tuple(
        {row["condition"]: 0 for row in conditions(report, **view.where, section=CONDITIONS).values()}
    )
    rows = within(report, view, question, **view.where, condition=names, metric=view.metric)
    return {(row["condition"], row["level"]): row for row in rows}


def _cell_text(metric: Metric, row: Row, about: Row) -> str:
    value = "no face" if np.isnan(row["value"]) else metric.text(row["value"])
    return value + ("" if about["headline"] else " †") + ("" if row["reliable"] else " ?")


def condition_map(report: Report, view: View) -> Figure:
    """Each condition at each severity, coloured by the harm against clean; the most harmful is at the top."""
    metric, known = report.definitions[view.metric], conditions(report, **view.where)
    values, changes = (condition_rows(report, view, question) for question in ("metrics", "degradation"))
    counted = [key for key in values if known[condition_key(*key)]["headline"]]
    # Where faces go undetected, the change in those that are left is no measure of the harm.
    lost = {key: values[key]["no_face"] for key in counted if wording.omits_undetected(values[key])}
    harm = {
        key: wording.worsening(metric, changes[key]) for key in counted if key in changes and key not in lost
    }
    names = sorted(
        {name for name, _ in values},
        key=lambda name: (*(sum(each[key] for key in each if key[0] == name) for each in (lost, harm)), name),
    )
    levels = sorted({level for _, level in values})
    grids: dict[str, list[list[Any]]] = {
        name: [[None if "z" in name else ""] * len(levels) for _ in names]
        for name in ("z", "hidden z", "text", "hovertext", "customdata")
    }
    for key, row in values.items():
        y, x = names.index(key[0]), levels.index(key[1])
        about, notes = known[condition_key(*key)], []
        if change := changes.get(key):
            notes = ["{} from clean ({})".format(*wording.change(metric, change))]
            notes += [] if change["significant"] else ["The change is within chance"]
        grids["z" if key in harm else "hidden z"][y][x] = max(harm.get(key, 0), 0)
        grids["text"][y][x] = _cell_text(metric, row, about)
        grids["hovertext"][y][x] = plotting.hover(wording.condition_name(about), metric, row, *notes)
        grids["customdata"][y][x] = urlencode({"condition": condition_key(*key)})
    most = max([0.1 if metric.percent else 0.01, *harm.values()])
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
        f"Worse than clean by ({metric.unit})" if metric.unit else "Worse than clean by",
        tickformat=".3~%" if metric.percent else ".3~f",
    )
    chosen, shapes = (view.when["condition"], view.when["level"]), []
    if view.live and chosen in values:
        y, x = names.index(chosen[0]), levels.index(chosen[1])
        box = {"x0": x - 0.5, "x1": x + 0.5, "y0": y - 0.5, "y1": y + 0.5}
        shapes.append(box | {"type": "rect", "line": {"color": palette.ACCENT, "width": 3}})
    grey = {
        "z": grids.pop("hidden z"),
        "colorscale": plotting.colour_scale([palette.LINE] * 2),
        "showscale": False,
    }
    # Each cell's text belongs to the one layer that colours it.
    layers = [
        layer | {"text": np.where(np.equal(layer["z"], None), "", grids["text"]).tolist()}  # type: ignore[call-overload]
        for layer in (heat | grids, heat | grids | grey)
    ]
    return plotting.figure(
        layers,
        height=27 * len(names) + 130,
        xaxis=plotting.axis(
            "Severity", side="top", showgrid=False, **plotting.ticks([f"{level:g}" for level in levels])
        ),
        yaxis=plotting.axis(showgrid=False, tickfont={"color": palette.INK})
        | plotting.ticks([wording.capital(wording.spaced(name)) for name in names]),
        margin={"l": 8, "r": 8, "t": 8, "b": 76},
        shapes=shapes,
    )
