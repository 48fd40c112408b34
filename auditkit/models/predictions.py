"""Stored outputs in place of a model."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets import match_keys, read_table
from auditkit.models.columns import holds_lists, output_columns


class Predictions:
    """A `table`, or its path, with a row for each image: `id`, `dataset` (unless there is one), and the outputs.

    The outputs are those of `columns`, in that order; one column may hold whole lists. Without `columns`, the
    table must have just one column of numbers, labels aside, or one family such as logit_0 and logit_1. An empty
    output means that no face was found.

    >>> Predictions(pd.DataFrame({"id": ["a", "b"], "logit": [2.0, -1.0]})).outputs("night", ["b"])
    array([[-1.]])
    """

    def __init__(
        self, table: pd.DataFrame | str | os.PathLike[str], columns: Sequence[str] | None = None
    ) -> None:
        self.name = "predictions" if isinstance(table, pd.DataFrame) else Path(table).stem
        rows = read_table(table)
        key, dataset = rows.find("id", "image", "path", "file") or rows.column("id"), rows.find("dataset")
        if columns is None:
            self.columns = output_columns(rows, [name for name in rows.columns if name not in (key, dataset)])
        else:
            self.columns = [rows.column(name) for name in np.atleast_1d(columns)]
        self._chosen = columns is not None
        if not self.columns or not len(rows.cells):
            raise InputError(
                f"Found no outputs among the columns {list(rows.columns)}; add them, or give columns=."
            )
        cells = rows.cells[self.columns[0]]
        if len(self.columns) == 1 and holds_lists(cells):
            self._values = _stacked(cells)
        else:
            self._values = rows.numbers(self.columns)
        self._ids = rows.text(key)
        self._datasets = None if dataset is None else rows.text(dataset)
        self._known: dict[str, pd.Series] = {}
        self.fingerprint = hashlib.sha256(
            repr(self._ids.tolist()).encode() + self._values.tobytes()
        ).hexdigest()

    @property
    def notes(self) -> list[str]:
        stems = set(map(_stem, self.columns))
        if self._chosen or not 1 < len(stems) <= len(self.columns) <= 8:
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
