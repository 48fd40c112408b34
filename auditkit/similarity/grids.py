"""Ways to lay N×2 points on a square grid.

Each takes the `points` and the `side` of the grid in cells, and returns N×2 integers, (column, row), with -1 for a
sample that is left out. Columns grow with the first coordinate and rows with the second.
"""

import numpy as np

from auditkit.core.errors import InputError


def equal_cells(points: np.ndarray, side: int) -> np.ndarray:
    """Cut into columns of equal count, and each column into cells of equal count. Every sample counts."""
    _check(side)
    # Ties are broken at random, or identical images would show the order of their files as a pattern.
    shuffled = np.random.default_rng(0).permutation(len(points))
    cells = np.empty((len(points), 2), np.int64)
    by_x = shuffled[np.argsort(points[shuffled, 0], kind="stable")]
    for column, members in enumerate(np.array_split(by_x, side)):
        by_y = members[np.argsort(points[members, 1], kind="stable")]
        cells[by_y, 0] = column
        cells[by_y, 1] = np.arange(len(by_y)) * side // max(len(by_y), side)
    return cells


def greedy_grid(points: np.ndarray, side: int) -> np.ndarray:
    """The paper's Algorithm 1: each point of a uniform grid in turn takes the nearest unused image."""
    cells, sites = _grid(points, side)
    placed = np.full((len(points), 2), -1)
    x, y = np.array(points.T, np.float64, order="C")
    for cell, site in zip(cells[: len(points)], sites, strict=False):
        nearest = np.argmin((x - site[0]) ** 2 + (y - site[1]) ** 2)
        placed[nearest] = cell
        x[nearest] = np.inf
    return placed


def assigned_grid(points: np.ndarray, side: int) -> np.ndarray:
    """One face a cell, with the least total squared displacement.

    With more faces than cells, the most central face of each equal-count cell stands for it, so that the
    grid shows typical faces rather than outliers.
    """
    from scipy.optimize import linear_sum_assignment

    _check(side)
    shown = np.arange(len(points)) if len(points) <= side**2 else _typical(points, side)
    cells, sites = _grid(points[shown], side)
    rows, columns = linear_sum_assignment(((points[shown, None] - sites) ** 2).sum(axis=2))
    placed = np.full((len(points), 2), -1)
    placed[shown[rows]] = cells[columns]
    return placed


def _typical(points: np.ndarray, side: int) -> np.ndarray:
    cell = equal_cells(points, side) @ [1, side]
    centres = np.stack([np.bincount(cell, axis) / np.bincount(cell) for axis in points.T], axis=1)
    order = np.argsort(((points - centres[cell]) ** 2).sum(axis=1), kind="stable")
    return order[np.unique(cell[order], return_index=True)[1]]


def _grid(points: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The cells, and where they lie when spread evenly over the range of the points."""
    _check(side)
    cells = np.indices((side, side)).reshape(2, -1).T
    if not len(points):
        return cells, cells
    return cells, points.min(axis=0) + cells / max(side - 1, 1) * np.ptp(points, axis=0)


def _check(side: int) -> None:
    if side < 1:
        raise InputError(f"Found a grid side of {side}, expected a whole number of 1 or more.")
