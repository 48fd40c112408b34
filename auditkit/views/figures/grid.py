"""The face grid: similar faces side by side, each cell framed in the colour of its result."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from auditkit.report import Report
from auditkit.views import palette, wording
from auditkit.views.cells import Cells, by_cell, cells_of, layout_number
from auditkit.views.choices import conditions
from auditkit.views.figures import plotting
from auditkit.views.panel import Figure
from auditkit.views.pictures import mosaic
from auditkit.views.queries import Row, ask, positions
from auditkit.views.selection import regions, selection
from auditkit.views.view import View

QUESTIONS = {"metric": "metrics", "loss": "degradation", "models": "model_gaps", "budget": "metrics"}


@dataclass(frozen=True, eq=False)
class Overlay:
    """A value and a hover text for each cell, which cells are `thin`, and the heat map's `scale`."""

    values: np.ndarray
    hovers: list[str]
    thin: np.ndarray
    scale: dict[str, Any]


def cell_rows(report: Report, view: View) -> dict[str, Row]:
    if view.overlay not in QUESTIONS:
        return {}
    rows = ask(report, QUESTIONS[view.overlay], by_cell(report, view), **view.when, metric=view.metric)
    return {row["cell"]: row for row in rows}


def _coverage(report: Report, view: View, cells: Cells) -> Overlay:
    values = cells.mean(report.samples["coverage"].to_numpy(float))
    hovers = [
        plotting.text(f"Training coverage {v:.2f}", wording.counted(n, "sample"))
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
    name, found = view.when["condition"], cell_rows(report, view)
    known = {
        row["level"]: row for row in conditions(report, **view.where).values() if row["condition"] == name
    }
    steps = (
        {0: "clean"}
        | {level: wording.level_name(known[level]) for level in sorted(known) if level}
        | {np.inf: "none"}
    )
    budgets = report.breaking_budgets(**view.where, condition=name)
    codes = cells.codes[positions(report, **view.where)[budgets["row"].to_numpy(int)]]
    step = budgets["budget"].map({level: number for number, level in enumerate(steps)})
    values = (
        step.groupby(codes)
        .quantile(0.5, interpolation="lower")
        .reindex(range(len(cells.names)))
        .to_numpy(float)
    )
    labels = list(steps.values())
    hovers = [
        plotting.text(f"Half have broken at: {labels[int(value)]}", wording.evidence(found[cell]))
        if cell in found
        else ""
        for cell, value in zip(cells.names, values, strict=True)
    ]
    thin = np.array(
        [cell not in found or (wording.is_thin(found[cell]) and not cells.single) for cell in cells.names]
    )
    bar = plotting.colour_bar("Least budget that breaks half of a cell", **plotting.ticks(labels))
    scale = {"zmin": 0, "zmax": len(steps) - 1, "colorscale": plotting.colour_scale(palette.HARM[::-1])}
    return Overlay(values, hovers, thin, scale | {"colorbar": bar})


def _results(report: Report, view: View, cells: Cells) -> Overlay:
    metric, found = report.definitions[view.metric], cell_rows(report, view)
    rows, plain = [found.get(name) for name in cells.names], view.overlay == "metric"
    column = {"metric": "value", "loss": "absolute", "models": "difference"}[view.overlay]
    values = np.array([row[column] if row else np.nan for row in rows])
    thin = np.array([row is None or (wording.is_thin(row) and not cells.single) for row in rows])
    # Thin cells swing widely by chance, so they do not set the scale.
    solid = values[~thin] if (~thin).any() else np.nan_to_num(values)
    least, title = 0.2 if metric.percent or metric.higher_is_better else 0.01, wording.capital(metric.label)
    if not plain:
        reach = max(np.abs(solid).max(), least / 2)
        ends, title = (
            (-reach, reach),
            f"{title}, minus {'clean' if view.overlay == 'loss' else report.models[0]}",
        )
    elif metric.higher_is_better:
        ends = min(solid.min(), 1 - least), 1
    else:
        best = 0 if metric.percent else solid.min()
        ends = best, max(np.quantile(solid, 0.98), best + least)
    colours = (palette.HARM if plain else palette.DIVERGING)[:: -1 if metric.higher_is_better else 1]

    def hover(row: Row | None) -> str:
        if row is None:
            return "No sample here has this result"
        value = metric.text(row["value"]) if plain else wording.change(metric, row)[0]
        span = wording.span(metric, row) if plain else wording.change(metric, row)[1]
        rest = [
            f"95% interval {span}",
            wording.evidence(row),
            wording.capital(wording.THIN) * wording.is_thin(row),
        ]
        return f"<b>{plotting.text(f'{title}: {value}')}</b><br>" + plotting.text(
            *(["One face"] if cells.single else rest)
        )

    bar = plotting.colour_bar(title, tickformat=".3~%" if metric.percent else ".3~f")
    scale = {
        "zmin": float(ends[0]),
        "zmax": float(ends[1]),
        "colorscale": plotting.colour_scale(colours),
        "colorbar": bar,
    }
    return Overlay(values, [hover(row) for row in rows], thin, scale)


def _held(cells: Cells, mask: np.ndarray) -> np.ndarray:
    """The cells that are fullest of some samples, the fullest first, and as many as those samples would fill."""
    shares = cells.mean(mask)
    return np.argsort(-shares, kind="stable")[: int(np.ceil(shares.sum() - 1e-9))]


def _regions(report: Report, view: View, cells: Cells) -> Iterator[plotting.Trace]:
    """Outlines of the weak regions. Together they tangle, so all but the first wait in the legend."""
    for index, region in enumerate(regions(report)):
        own = {key: getattr(region, key) for key in view.when} == view.when and selection(
            report, f"region:{index}"
        )
        if own and len(held := _held(cells, own.mask)):
            shown = True if region.region == 1 and not view.select else "legendonly"
            yield _outline(cells, held, color=palette.INK, width=2.5) | {
                "name": f"Weak region {region.region}",
                "visible": shown,
            }


def _outline(cells: Cells, chosen: np.ndarray, **line: Any) -> plotting.Trace:
    inside = {*zip(cells.x[chosen].tolist(), cells.y[chosen].tolist(), strict=True)}
    edges = [
        point
        for x, y in sorted(inside)
        for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1))
        if (x + dx, y + dy) not in inside
        for point in (
            (x + (dx + dy) / 2, y + (dy + dx) / 2),
            (x + (dx - dy) / 2, y + (dy - dx) / 2),
            (None, None),
        )
    ]
    places = {"x": [x for x, _ in edges], "y": [y for _, y in edges]}
    return places | {"type": "scatter", "mode": "lines", "line": line, "hoverinfo": "skip"}


def _hatching(cells: Cells, thin: np.ndarray) -> plotting.Trace:
    x, y = (
        [
            place if np.isfinite(place) else None
            for place in (centres[thin, None] + 0.47 * np.array(corners)).ravel().tolist()
        ]
        for centres, corners in ((cells.x, [-1, 1, 1, -1, -1, np.nan]), (cells.y, [-1, -1, 1, 1, -1, np.nan]))
    )
    pattern = {
        "shape": "/",
        "size": 6,
        "solidity": 0.3,
        "fgcolor": palette.FAINT,
        "bgcolor": palette.CARD,
        "fgopacity": 1,
    }
    look = {"type": "scatter", "mode": "none", "fill": "toself", "fillpattern": pattern, "opacity": 0.8}
    return look | {"x": x, "y": y, "name": wording.capital(wording.THIN), "hoverinfo": "skip"}


def face_grid(report: Report, view: View) -> Figure:
    """One layout under one overlay, with its weak regions and the selection outlined."""
    number = layout_number(report, view)
    cells = cells_of(report, number)
    overlay = {"coverage": _coverage, "budget": _budgets}.get(view.overlay, _results)(report, view, cells)
    columns, lines = int(cells.x.max()) + 1, int(cells.y.max()) + 1
    picks = [f"cells:{number}:{name}" for name in cells.names]

    def placed(values: list[Any]) -> list[list[Any]]:
        grid = np.full((lines, columns), None, object)
        grid[cells.y, cells.x] = values
        return grid.tolist()

    gap = 1 if columns > 12 else 5
    heat = {
        "type": "heatmap",
        "hoverinfo": "text",
        "xgap": gap,
        "ygap": gap,
        "hovertext": placed(overlay.hovers),
    }
    heat["z"] = placed([round(value, 4) if np.isfinite(value) else None for value in overlay.values.tolist()])
    traces = [heat | overlay.scale, *([_hatching(cells, overlay.thin)] if overlay.thin.any() else [])]
    if view.live:
        traces[0]["customdata"] = placed([f"select={pick}" for pick in picks])
        # A heat map cannot be lassoed, so each cell has an unseen point.
        centres = {"x": cells.x.tolist(), "y": cells.y.tolist(), "customdata": cells.names}
        traces.append(
            centres
            | {"type": "scatter", "mode": "markers", "opacity": 0, "hoverinfo": "skip", "showlegend": False}
        )
    traces += _regions(report, view, cells)
    if chosen := selection(report, view.select):
        outline = _outline(cells, _held(cells, chosen.mask), color=palette.ACCENT, width=4.5)
        traces.append(
            outline
            | {"name": "Selection" if view.select.startswith("cells:") else "Where the selection gathers"}
        )
    faces = {
        "xref": "x",
        "yref": "y",
        "x": -0.5,
        "y": lines - 0.5,
        "sizex": columns,
        "sizey": lines,
        "sizing": "stretch",
    }
    bare = {"visible": False, "constrain": "domain"}
    return plotting.figure(
        traces,
        height=None,
        xaxis=bare | {"range": [-0.55, columns - 0.45]},
        yaxis=bare | {"range": [-0.55, lines - 0.45], "scaleanchor": "x"},
        images=[faces | {"source": source}] if (source := mosaic(report, number)) else [],
        margin={"l": 0, "r": 0, "t": 34, "b": 66},
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "font": {"color": palette.INK}},
        dragmode="lasso" if view.live else "zoom",
        uirevision=number,
        meta={"cells": f"cells:{number}:"},
    )
