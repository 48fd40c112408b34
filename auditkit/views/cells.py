"""A layout's cells, each named "column.row"."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from auditkit.report import Report
from auditkit.report.groups import group
from auditkit.views.queries import Derived, cached, positions
from auditkit.views.view import View

LEAST_EXCESS = 0.25  # of a group's share in a cell over its share in all
LAYOUTS = {
    "pca": (
        "Similar faces",
        "Cells of equal count, along the two directions in which the faces differ most.",
    ),
    "weak": (
        "Weak directions",
        "Cells of equal count. The more a face resembles others' errors, the further right.",
    ),
    "umap": ("UMAP", "Cells of equal count on a UMAP embedding, which is a view and decides nothing."),
    "assigned": ("One face a cell", "Each face has a cell of its own, near those that resemble it."),
    "greedy": (
        "Greedy grid",
        "Each cell takes the nearest unused face, so unusual faces are over-represented.",
    ),
}


@dataclass(frozen=True, eq=False)
class Cells:
    """`codes` has a position in `names` for each sample of the report, and -1 where it has no cell."""

    names: list[str]
    x: np.ndarray
    y: np.ndarray
    codes: np.ndarray
    counts: np.ndarray

    @property
    def single(self) -> bool:
        """Whether a cell is one face."""
        return self.counts.max(initial=0) <= 1

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Of each cell's known values, given one for each sample of the report."""
        known = (self.codes >= 0) & ~np.isnan(values)
        sums, counts = (
            np.bincount(self.codes[known], each, len(self.names)) for each in (values[known], None)
        )
        return sums / np.where(counts, counts, np.nan)


@cached
def layouts(report: Report) -> dict[Any, Any]:
    """Each (model, dataset, layout), and its rows in the report's table."""
    return report.tables["layouts"].groupby(["model", "dataset", "layout"], observed=True).indices


def layout_number(report: Report, view: View) -> int:
    return list(layouts(report)).index((view.model, view.dataset, view.layout))


@cached
def cells_of(report: Report, number: int) -> Cells:
    (model, dataset, _), rows = list(layouts(report).items())[number]
    row, x, y = report.tables["layouts"][["row", "cell_x", "cell_y"]].to_numpy(int)[rows].T
    _, first, own, counts = np.unique((x + (y << 16))[x >= 0], True, True, True)
    codes = np.full(len(report.samples), -1)
    codes[positions(report, model, dataset)[row[x >= 0]]] = own
    x, y = x[x >= 0][first], y[x >= 0][first]
    return Cells([f"{column}.{line}" for column, line in zip(x, y, strict=True)], x, y, codes, counts)


@cached
def hallmarks(report: Report, number: int) -> list[str]:
    """For each cell, the person or group that most of its faces share and that is rarest elsewhere, if any."""
    cells = cells_of(report, number)
    placed = cells.codes >= 0
    best, marks = np.zeros(len(cells.names)), [""] * len(cells.names)
    for name in ("subject", *report.attributes):
        grouping = group(report.samples[placed], name)
        counts = np.zeros((len(cells.names), len(grouping.labels)))
        np.add.at(counts, (cells.codes[placed], grouping.codes), 1)
        shares = counts / cells.counts[:, None]
        excess = np.where(shares > 0.5, shares - counts.sum(axis=0) / counts.sum(), 0)
        for cell in np.flatnonzero(excess.max(axis=1) > np.maximum(best, LEAST_EXCESS)):
            label = grouping.labels[excess[cell].argmax()][name]
            best[cell], marks[cell] = (
                excess[cell].max(),
                f"{'person' if name == 'subject' else name}: {label}",
            )
    return marks


def _column(report: Report, number: str) -> Any:
    cells = cells_of(report, int(number))
    return pd.Categorical.from_codes(cells.codes, pd.Index(cells.names))


def by_cell(report: Report, view: View) -> Derived:
    return Derived(_column, str(layout_number(report, view)), "cell")
