"""Layouts: a dataset's faces on a plane and in the cells of a grid, with similar ones together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from auditkit import similarity
from auditkit.analyses.features import Features
from auditkit.core.errors import unknown
from auditkit.evaluation.results import CleanResult

LAYOUTS = ("pca", "weak", "greedy", "assigned", "umap")
MOST_ASSIGNED = 400


def chosen_layouts(layouts: str | Sequence[str] | None) -> list[str] | None:
    """Read `layouts=`. None stands for the default, which depends on a dataset's size."""
    names = [layouts] if isinstance(layouts, str) else layouts
    for name in names or []:
        if name not in LAYOUTS:
            raise unknown("layout", name, LAYOUTS)
    return None if names is None else list(dict.fromkeys(["pca", *names]))


def principal_plane(result: CleanResult) -> np.ndarray:
    """N×2, the first two principal components of the analysed faces."""
    return similarity.principal_plane(result.faces.view(result.analysed), result.seed).points


def lay_out(
    result: CleanResult,
    names: Sequence[str] | None,
    plane: np.ndarray,
    features: Features,
    weak_plane: np.ndarray | None,
) -> pd.DataFrame:
    """The `layouts` table. Without the `weak_plane` of a search for weak regions, there is no "weak" layout."""
    if names is None:
        names = LAYOUTS[:4] if len(result.analysed) <= MOST_ASSIGNED else LAYOUTS[:3]
    tables = []
    for name in names:
        rows, points = result.analysed, plane
        if name == "umap":
            rows, points = features.rows, similarity.umap_plane(features.values, result.seed)
        elif name == "weak":
            if weak_plane is None:
                continue
            rows, points = features.rows, weak_plane
        cells = _cells(name, points)
        place = {"x": points[:, 0], "y": points[:, 1], "cell_x": cells[:, 0], "cell_y": cells[:, 1]}
        tables.append(pd.DataFrame({"layout": name, "row": rows, **place}))
    return pd.concat(tables, ignore_index=True)


def _cells(layout: str, points: np.ndarray) -> np.ndarray:
    if layout == "greedy":
        return similarity.greedy_grid(points, int(np.clip(np.sqrt(len(points)), 1, 20)))
    if layout == "assigned":
        return similarity.assigned_grid(points, int(np.clip(np.ceil(np.sqrt(len(points))), 1, 20)))
    return similarity.equal_cells(points, int(np.clip(np.sqrt(len(points) / 25), 1, 12)))
