"""What colours the cells of the face grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from auditkit.report import Report
from auditkit.stats import MIN_PEOPLE
from auditkit.views import palette, wording
from auditkit.views.cells import Cells, by_cell
from auditkit.views.conditions import levels_of
from auditkit.views.figures import plotting
from auditkit.views.queries import Row, ask, failure_limit, metric_rows, positions
from auditkit.views.view import View

QUESTIONS = {"loss": "degradation", "models": "model_gaps"}


@dataclass(frozen=True, eq=False)
class Overlay:
    """A value and a hover text for each cell, which cells are `hatched` as unsure, and the heat map's `scale`."""

    values: np.ndarray
    hovers: list[str]
    hatched: np.ndarray
    scale: dict[str, Any]
    omits_undetected: bool = False
    texts: Sequence[str] = ()  # each cell's value, for a grid without faces


def overlay_unreliability(report: Report, view: View) -> str:
    """Why the colours are unreliable, if they are."""
    if view.overlay == "budget":
        return wording.unreliability(levels_of(report, view, view.when["condition"]).values())
    return "" if view.overlay == "coverage" else wording.unreliability(_cell_rows(report, view).values())


def _cell_rows(report: Report, view: View) -> dict[str, Row]:
    if view.overlay == "metric":
        rows = metric_rows(report, view, by_cell(report, view), metric=view.metric)
    else:
        rows = ask(report, QUESTIONS[view.overlay], by_cell(report, view), **view.when, metric=view.metric)
    return {row["cell"]: row for row in rows}


def _coverage(report: Report, view: View, cells: Cells) -> Overlay:
    values = cells.mean(report.samples["coverage"].to_numpy(float))
    hovers = [
        plotting.text(
            f"Training coverage {v:.2f}" if np.isfinite(v) else "No face to compare",
            wording.counted(n, "sample"),
        )
        for v, n in zip(values, cells.counts, strict=True)
    ]
    bar = plotting.colour_bar(
        "Faces like these in the training data",
        tickvals=[0, 0.25, 0.5],
        ticktext=["none", "fewer", "as many"],
    )
    scale = {"zmin": 0, "zmax": 0.5, "colorscale": plotting.colour_scale(palette.HARM[::-1]), "colorbar": bar}
    return Overlay(values, hovers, np.zeros(len(values), bool), scale)


def _budgets(report: Report, view: View, cells: Cells) -> Overlay:
    """The budget at which half of a cell's samples have broken, as a step from wrong when clean to unbroken."""
    name = view.when["condition"]
    levels = {
        level: wording.level_name(row)
        for level, row in sorted(levels_of(report, view, name).items())
        if level
    }
    steps = {0: "clean"} | levels | {np.inf: "none"}
    labels, places = list(steps.values()), range(len(cells.names))
    # An aimed attack leaves the other class alone, which is no sign that it would hold.
    budgets = report.breaking_budgets(**view.where, condition=name).dropna()
    samples = positions(report, **view.where)[budgets["row"].to_numpy(int)]
    attacked = pd.DataFrame(
        {
            "step": np.searchsorted(list(steps), budgets["budget"]),
            "person": report.samples["unit"].iloc[samples].to_numpy(),
        }
    ).groupby(cells.codes[samples])
    values = attacked["step"].quantile(0.5, interpolation="lower").reindex(places).to_numpy(float)
    people = attacked["person"].nunique().reindex(places, fill_value=0).to_numpy()
    hovers = [
        plotting.text(
            f"Half have broken at: {labels[int(value)]}", wording.counted(count, "person", "people")
        )
        if count
        else "No sample here was attacked"
        for value, count in zip(values, people, strict=True)
    ]
    thin = people < (1 if cells.single else MIN_PEOPLE)
    bar = plotting.colour_bar("Least budget that breaks half of a cell", **plotting.ticks(labels))
    scale = {"zmin": 0, "zmax": len(steps) - 1, "colorscale": plotting.colour_scale(palette.HARM[::-1])}
    return Overlay(values, hovers, thin, scale | {"colorbar": bar})


def _results(report: Report, view: View, cells: Cells) -> Overlay:
    metric, found = report.definitions[view.metric], _cell_rows(report, view)
    rows, plain = [found.get(name) for name in cells.names], view.overlay == "metric"
    column = {"metric": "value", "loss": "absolute", "models": "difference"}[view.overlay]
    values = np.array([row[column] if row else np.nan for row in rows])
    single = cells.single
    lost = np.array([row is not None and wording.omits_undetected(row) for row in rows])
    hatched = lost | [row is None or (wording.has_few_people(row) and not single) for row in rows]
    # Hatched cells swing widely by chance, so they do not set the scale.
    solid = np.nan_to_num(values if hatched.all() else values[~hatched])
    is_share = metric.bounds == (0, 1)
    least = 0.2 if metric.percent or (is_share and metric.higher_is_better) else 0.01
    title = wording.capital(metric.label)
    if not plain:
        reach = max(np.abs(solid).max(), least / 2)
        ends, title = (
            (-reach, reach),
            f"{title}, minus {'clean' if view.overlay == 'loss' else report.models[0]}",
        )
    elif metric.higher_is_better:
        best = 1 if is_share else solid.max()
        ends = min(solid.min(), best - least), best
    else:
        # The best cell of a poor model must not get the colour of no harm.
        best = 0 if metric.percent else min(solid.min(), (failure_limit(report.tasks[view.model]) or 0) / 2)
        ends = best, max(np.quantile(solid, 0.98), best + least)
    colours = (palette.HARM if plain else palette.DIVERGING)[:: -1 if metric.higher_is_better else 1]

    def hover(row: Row | None) -> str:
        if row is None:
            return "No sample here has this result"
        if np.isnan(row[column]):
            return "No face was found here"
        value = metric.text(row["value"]) if plain else wording.change(metric, row)[0]
        heading = f"<b>{plotting.text(f'{title}: {value}')}</b><br>"
        if single:
            return heading + "One face"
        span = wording.span(metric, row) if plain else wording.change(metric, row)[1]
        rest = [
            f"95% interval {span}",
            wording.evidence(metric, row),
            wording.capital(wording.THIN) if wording.has_few_people(row) else "",
            "Leaves out undetected faces" if wording.omits_undetected(row) else "",
        ]
        return heading + plotting.text(*rest)

    unit = f" ({metric.unit})" if metric.unit else ""
    bar = plotting.colour_bar(
        f"{title}{unit}: {wording.direction(metric)}",
        tickformat=".3~%" if metric.percent else ".3~f",
    )
    scale = {
        "zmin": float(ends[0]),
        "zmax": float(ends[1]),
        "colorscale": plotting.colour_scale(colours),
        "colorbar": bar,
    }
    texts = [
        "" if np.isnan(value) else metric.text(value) if plain else wording.signed(metric, value)
        for value in values
    ]
    return Overlay(values, [hover(row) for row in rows], hatched, scale, bool(lost.any()), texts)


def overlay_of(report: Report, view: View, cells: Cells) -> Overlay:
    return {"coverage": _coverage, "budget": _budgets}.get(view.overlay, _results)(report, view, cells)
