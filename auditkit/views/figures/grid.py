"""The face grid: similar faces side by side, each cell framed in the colour of its result."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from auditkit.report import Report
from auditkit.views import palette, wording
from auditkit.views.cells import Cells, cells_of, hallmarks, layout_number
from auditkit.views.figures import plotting
from auditkit.views.figures.overlays import Overlay, overlay_of
from auditkit.views.panel import Figure
from auditkit.views.pictures import mosaic
from auditkit.views.selection import regions, selection
from auditkit.views.view import View

MOST_LABELLED, MOST_DESCRIBED = 12, 8  # columns, in a grid without faces
GATHERED = 1 / 3  # the share of a region that its outline must hold


def _held(cells: Cells, mask: np.ndarray) -> np.ndarray:
    """The cells that are fullest of some samples, the fullest first, and as many as those samples would fill."""
    shares = cells.mean(mask)
    return np.argsort(-shares, kind="stable")[: int(np.ceil(shares.sum() - 1e-9))]


def _regions(report: Report, view: View, cells: Cells) -> Iterator[plotting.Trace]:
    """Outlines of the weak regions. Together they tangle, so all but the first wait in the legend."""
    for index, region in enumerate(regions(report)):
        here = all(getattr(region, key) == value for key, value in view.when.items())
        if here and (own := selection(report, f"region:{index}")) and len(held := _held(cells, own.mask)):
            # A layout that scatters a region has no cells that stand for it.
            share = np.isin(cells.codes[own.mask], held).sum() / np.count_nonzero(cells.codes[own.mask] >= 0)
            gathered = share >= GATHERED
            shown = True if gathered and region.region == 1 and not view.select else "legendonly"
            yield _outline(cells, held, color=palette.INK, width=2.5) | {
                "name": f"Weak region {region.region}" + ("" if gathered else f" (only {share:.0%} of it)"),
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


def _hatching(cells: Cells, overlay: Overlay, labelled: bool) -> plotting.Trace:
    x, y = (
        plotting.plain((centres[overlay.hatched, None] + 0.47 * np.array(corners)).ravel())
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
    # Where every cell is thin, or holds text, heavy hatching would leave nothing to see.
    opacity = 0.25 if labelled or overlay.hatched.all() else 0.8
    look = {"type": "scatter", "mode": "none", "fill": "toself", "fillpattern": pattern, "opacity": opacity}
    return look | {
        "x": x,
        "y": y,
        "name": wording.capital(wording.THIN) + (", or undetected faces" if overlay.omits_undetected else ""),
        "hoverinfo": "skip",
    }


def face_grid(report: Report, view: View) -> Figure:
    """One layout under one overlay, with its weak regions and the selection outlined."""
    number = layout_number(report, view)
    cells = cells_of(report, number)
    overlay = overlay_of(report, view, cells)
    columns, lines = int(cells.x.max()) + 1, int(cells.y.max()) + 1
    picks = [f"cells:{number}:{name}" for name in cells.names]

    def placed(values: list[Any]) -> list[list[Any]]:
        grid = np.full((lines, columns), None, object)
        grid[cells.y, cells.x] = values
        return grid.tolist()

    gap = 5 if columns <= 7 else 2
    heat = {
        "type": "heatmap",
        "hoverinfo": "text",
        "xgap": gap,
        "ygap": gap,
        "hovertext": placed(overlay.hovers),
    }
    heat["z"] = placed(plotting.plain(overlay.values.round(4)))
    source = mosaic(report, view)
    if not source and overlay.texts and columns <= MOST_LABELLED:
        marks = hallmarks(report, number) if columns <= MOST_DESCRIBED else [""] * len(cells.names)
        texts = [
            f"<b>{text}</b><br>{plotting.short(mark, 18)}"
            for text, mark in zip(overlay.texts, marks, strict=True)
        ]
        heat |= {"text": [[text or "" for text in line] for line in placed(texts)], "texttemplate": "%{text}"}
    traces = [
        heat | overlay.scale,
        *([_hatching(cells, overlay, "text" in heat)] if overlay.hatched.any() else []),
    ]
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
        images=[faces | {"source": source}] if source else [],
        margin={"l": 0, "r": 0, "t": 34, "b": 66},
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "font": {"color": palette.INK}},
        dragmode="lasso" if view.live else "zoom",
        uirevision=number,
        meta={"cells": f"cells:{number}:"},
    )
