"""Which columns of a predictions table are the model's outputs, where the user has not said."""

import re

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets.tables import Table

# The truth and the bookkeeping that travel with outputs.
TRUTH = re.compile("label|target|truth|y_true")
LABELS = re.compile(f"({TRUTH.pattern}|subject|person|model|split|index|unnamed.*|)")
NUMBERED = re.compile(r"(?P<stem>.*?)(?P<number>\d+)(?P<ending>\D*)")
COORDINATE = re.compile(r"(?P<before>|.*[\W_\d])(?P<axis>[xy])(?P<after>|[\W_\d].*)")


def output_columns(table: Table, names: list[str]) -> list[str]:
    """The only column of numbers or lists among `names`, or the only family of such columns, in its order.

    A family is numbered in a row from 0 or 1, or has an x and a y for each point, or sums to one in every row.
    """
    names = [name for name in names if not LABELS.fullmatch(name)]
    found = [name for name in names if _holds_numbers(table.cells[name])]
    # A point that was never found leaves empty columns, which still belong to their family.
    with_empty = [name for name in names if name in found or table.cells[name].isna().all()]
    for candidates in (with_empty, found):
        if family := _numbered(candidates) or _coordinates(candidates):
            return family
    if len(found) <= 1:
        return found or with_empty
    if not any(holds_lists(table.cells[name]) for name in found) and _sum_to_one(table.numbers(found)):
        return found
    listed = ", ".join(found[:8]) + (", ..." if len(found) > 8 else "")
    raise InputError(
        f"{table.name} has {len(found)} columns of numbers ({listed}), and any of them may be something other "
        "than an output; name the model's outputs, in their order, with columns=."
    )


def holds_lists(cells: pd.Series) -> bool:
    return bool(np.ndim(next(iter(cells.dropna()), 0)))


def _holds_numbers(cells: pd.Series) -> bool:
    """One number is enough, so that a stray word in a column of outputs is an error and does not hide it."""
    filled = cells.dropna()
    if holds_lists(filled):
        return np.hstack(filled.iloc[0]).dtype.kind in "biuf"
    if isinstance(filled.dtype, pd.StringDtype):
        return bool(filled.str.fullmatch(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?").any())
    return len(filled) > 0 and filled.infer_objects().dtype.kind in "biuf"


def _numbered(names: list[str]) -> list[str]:
    """Names such as score_0, score_1 and so on, by their numbers; nothing if they are not all so."""
    matches = [match for match in map(NUMBERED.fullmatch, names) if match]
    if len(matches) < len(names) or len({(match["stem"], match["ending"]) for match in matches}) != 1:
        return []
    matches.sort(key=lambda match: int(match["number"]))
    numbers = [int(match["number"]) for match in matches]
    in_a_row = numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return [match.string for match in matches] if in_a_row else []


def _coordinates(names: list[str]) -> list[str]:
    """Names such as nose_x, nose_y or x0, y0, point by point; nothing if they are not all so."""
    points: dict[str, list[str]] = {}
    for name in names:
        match = COORDINATE.fullmatch(name)
        if match is None:
            return []
        points.setdefault(f"{match['before']}*{match['after']}", []).append(name)
    if any(len(pair) != 2 for pair in points.values()):
        return []
    return [name for point in _numbered(list(points)) or points for name in points[point]]


def _sum_to_one(values: np.ndarray) -> bool:
    rows = values[~np.isnan(values).any(axis=1)]
    return len(rows) > 0 and bool(rows.min() >= 0) and np.allclose(rows.sum(axis=1), 1, atol=0.02)
