"""Stored outputs in place of a model."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from auditkit.datasets import match_keys, read_table
from auditkit.errors import InputError

# Columns that often travel with outputs, and must not be read as one.
LABELS = re.compile(r"(label|target|truth|y_true|subject|person|model|split|index|unnamed.*|)")
NUMBERED = re.compile(r"(\D*)(\d+)")


class Predictions:
    """A table, or its path, with a row for each image: `id`, `dataset` (unless there is one), and the outputs.

    The outputs are every other column but labels, in order, or those of `columns`; one column may hold whole
    lists. An empty output means that no face was found.

    >>> Predictions(pd.DataFrame({"id": ["a", "b"], "logit": [2.0, -1.0]})).outputs("night", ["b"])
    array([[-1.]])
    """

    def __init__(
        self, table: pd.DataFrame | str | os.PathLike[str], columns: Sequence[str] | None = None
    ) -> None:
        self.name = "predictions" if isinstance(table, pd.DataFrame) else Path(table).stem
        rows = read_table(table)
        key, dataset = rows.find("id", "image", "path", "file") or rows.column("id"), rows.find("dataset")
        others = [name for name in rows.columns if name not in (key, dataset) and not LABELS.fullmatch(name)]
        numbered = [NUMBERED.fullmatch(name) for name in others]
        if all(numbered) and len({match[1] for match in numbered if match}) == 1:
            others.sort(key=lambda name: int(NUMBERED.sub(r"\2", name)))  # score_10 comes after score_2
        self.columns = others if columns is None else [rows.column(name) for name in np.atleast_1d(columns)]
        if not self.columns or not len(rows.cells):
            raise InputError(
                f"Found no outputs among the columns {list(rows.columns)}; add them, or give columns=."
            )
        cells = rows.cells[self.columns[0]]
        if len(self.columns) == 1 and np.ndim(next(iter(cells.dropna()), 0)):
            self._values = _stacked(cells)
        else:
            self._values = rows.numbers(self.columns)
            if columns is None:
                _refuse_labels(self.columns, self._values)
        self._ids = rows.text(key)
        self._datasets = None if dataset is None else rows.text(dataset)
        self._known: dict[str, pd.Series] = {}
        self.fingerprint = hashlib.sha256(
            repr(self._ids.tolist()).encode() + self._values.tobytes()
        ).hexdigest()

    @property
    def notes(self) -> list[str]:
        stems = set(map(_stem, self.columns))
        if not 1 < len(stems) <= len(self.columns) <= 8:
            return []
        return [
            f"The columns {', '.join(self.columns)} were read as the outputs, in that order. Choose with columns=."
        ]

    def check(self, datasets: Sequence[str]) -> None:
        if self._datasets is None and len(datasets) > 1:
            raise InputError(
                f"The predictions serve {len(datasets)} datasets; add a dataset column that names each."
            )

    def outputs(self, dataset: str, ids: Sequence[str] | np.ndarray) -> np.ndarray:
        """The outputs for these samples of a dataset."""
        wanted = np.asarray(ids, dtype=str)
        if (
            dataset not in self._known
            or (found := self._known[dataset].index.get_indexer(pd.Index(wanted))).min() < 0
        ):
            self._known[dataset], found = self._join(dataset, wanted), np.arange(len(wanted))
        return self._values[self._known[dataset].to_numpy()[found]]

    def _join(self, dataset: str, wanted: np.ndarray) -> pd.Series:
        own = (
            np.arange(len(self._ids)) if self._datasets is None else np.flatnonzero(self._datasets == dataset)
        )
        if self._datasets is not None and not len(own):
            raise InputError(
                f"The predictions have no row for {dataset!r}, only for {sorted({*self._datasets.tolist()})}."
            )
        positions = match_keys(wanted, self._ids[own])
        positions[(positions >= 0) & pd.Index(positions).duplicated(keep=False)] = -3
        for code, fault in ((-1, "no row"), (-2, "several rows"), (-3, "only a shared row")):
            if len(odd := wanted[positions == code].tolist()):
                raise InputError(
                    f"The predictions have {fault} for {len(odd):,} samples of {dataset!r}, such as {odd[0]!r}; "
                    "give each one row, with empty outputs where no face was found."
                )
        return pd.Series(own[positions], index=wanted)


def _stem(column: str) -> str:
    return re.sub(r"[\W_]*\d+|_[xy]$", "", column)


def _refuse_labels(columns: list[str], values: np.ndarray) -> None:
    """A lone column of whole numbers among fractions is a class or an attribute, whatever it is called."""
    whole = (np.nan_to_num(values) % 1 == 0).all(axis=0)
    stems = Counter(map(_stem, columns))
    odd = [name for name, flag in zip(columns, whole, strict=True) if flag and stems[_stem(name)] == 1]
    if odd and not whole.all():
        raise InputError(
            f"The column {odd[0]!r} holds whole numbers, unlike the other outputs, so it may be a class or an "
            "attribute; name the model's outputs with columns=."
        )


def _stacked(cells: pd.Series) -> np.ndarray:
    """A column of lists, which may be nested."""
    rows = [np.hstack(cell).astype(float) if np.ndim(cell) else None for cell in cells]
    lengths = {len(row) for row in rows if row is not None}
    if len(lengths) > 1:
        raise InputError(
            f"The lists in {cells.name!r} have the lengths {sorted(lengths)}; give each image as many."
        )
    blank = np.full(lengths.pop(), np.nan)
    return np.stack([blank if row is None else row for row in rows])
