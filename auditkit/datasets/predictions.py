"""Stored outputs in place of a model."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from auditkit.core.errors import InputError
from auditkit.datasets.dataset import Dataset
from auditkit.datasets.keys import ABSENT, AMBIGUOUS, match_keys
from auditkit.datasets.logs import column_digest, compact_ids, factorized
from auditkit.datasets.output_columns import TRUTH, holds_lists, output_columns
from auditkit.datasets.readers.columns import class_columns, usual_column
from auditkit.datasets.readers.timing import (
    FRAME_NAMES,
    clips_and_times,
    distinct_rows,
    frame_ids,
    time_column,
)
from auditkit.datasets.tables.files import TEXT
from auditkit.datasets.tables.table import Table, read_table
from auditkit.datasets.times import match_times

SHARED = -3  # a row that several samples would take
_SWITCH = {"false": 0.0, "true": 1.0, "off": 0.0, "on": 1.0, "no": 0.0, "yes": 1.0}


class Predictions:
    """A `table`, or its path, with a row for each image: `id`, `dataset` (unless there is one), and the outputs.

    The outputs are those of `columns`, in that order; one column may hold whole lists. Without `columns`, the
    table must have just one column of numbers, labels aside, or one family such as logit_0 and logit_1. An empty
    output means that no face was found. For a dataset with times, `clip` and `time` may stand in for `id`,
    and so may `clip` and `frame` for video or a log of numbered frames. True and false, or on and off, are 1 and 0.

    >>> Predictions(pd.DataFrame({"id": ["a", "b"], "logit": [2.0, -1.0]})).outputs("night", ["b"])
    array([[-1.]])
    """

    def __init__(
        self, table: pd.DataFrame | str | os.PathLike[str], columns: Sequence[str] | None = None
    ) -> None:
        if not isinstance(table, pd.DataFrame | str | os.PathLike):
            raise InputError(
                f"Found a {type(table).__name__}; give a DataFrame or a table's path, such as "
                'pd.DataFrame({"id": dataset.ids, "score": scores}).'
            )
        self.name = "predictions" if isinstance(table, pd.DataFrame) else Path(table).stem
        rows = read_table(table)
        key, dataset = rows.find("id", "image", "path", "file"), rows.find("dataset")
        time = time_column(rows)
        moment = time or rows.find(*FRAME_NAMES)
        clip, subject = (usual_column(rows, role) for role in ("clip", "subject"))
        if not (key or moment):
            raise InputError(
                f"{rows.name} does not say whose outputs it holds; add a column id, or clip and time."
            )
        keys = (key, dataset) if key else (dataset, clip, subject, moment, rows.find(*FRAME_NAMES))
        if columns is None:
            self.columns = output_columns(rows, [name for name in rows.columns if name not in keys])
        else:
            self.columns = [rows.column(name) for name in np.atleast_1d(columns).tolist()]
        self._chosen = columns is not None
        unread = [name for name in rows.columns if name not in (*keys, *self.columns)]
        # Unless another column is plainly the truth, these may be: if they were guessed from among others, or are
        # named as labels are. A log is often its own dataset, so there even a choice does not settle it.
        named_as_labels = not set(self.columns).isdisjoint(class_columns(rows))
        in_doubt = named_as_labels and not key if self._chosen else named_as_labels or bool(unread)
        self._may_be_labels = in_doubt and not any(map(TRUTH.fullmatch, unread))
        if not self.columns or not len(rows.cells):
            raise InputError(
                f"Found no outputs among the columns {list(rows.columns)}; add them, or give columns=."
            )
        cells = rows.cells[self.columns[0]]
        if len(self.columns) == 1 and holds_lists(cells):
            self._values = _stacked(cells)
        elif len(self.columns) == 1 and cells.dtype == TEXT and _are_switches(cells):
            self._values = cells.str.lower().map(_SWITCH).to_numpy(float, na_value=np.nan)[:, None]
        else:
            self._values = rows.numbers(self.columns)
        self._ids = None if key is None else compact_ids(rows.filled(key))
        self._datasets = None if dataset is None else _names(rows, dataset)
        self._clips, self._times = None, None
        if moment and not key:
            clips, times = clips_and_times(rows, moment, clip, subject)
            if time:
                self._clips, self._times = clips, times
            else:
                self._ids = compact_ids(frame_ids(clips, times))
        self._known: dict[str, pd.Series] = {}
        digest = hashlib.sha256()
        for values in (self._ids, self._clips, self._times):
            digest.update(b"" if values is None else column_digest(values))
        digest.update(self._values.tobytes())
        self.fingerprint = digest.hexdigest()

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
        """The outputs for the samples with these `ids`, of the `dataset` of this name."""
        wanted = np.asarray(ids, dtype=str)
        if (
            dataset not in self._known
            or (found := self._known[dataset].index.get_indexer(pd.Index(wanted))).min() < 0
        ):
            self._known[dataset], found = (
                pd.Series(self._join(dataset, wanted), wanted),
                np.arange(len(wanted)),
            )
        return self._values[self._known[dataset].to_numpy()[found]]

    def outputs_of(self, name: str, dataset: Dataset) -> np.ndarray:
        """The outputs for every sample of the `dataset` called `name`."""
        return self._values[self._rows_of(name, dataset)]

    def bind(self, name: str, dataset: Dataset) -> None:
        """Find the row of each sample of the `dataset` called `name`, so that `outputs` knows them all by id."""
        self._known[name] = pd.Series(self._rows_of(name, dataset), dataset.ids)

    def _rows_of(self, name: str, dataset: Dataset) -> np.ndarray:
        rows = self._join(name, dataset.ids, dataset)
        if self._may_be_labels and _repeats_targets(self._values[rows], dataset.targets):
            raise InputError(
                f"The predictions' {', '.join(self.columns[:4])} only repeat the labels of {name!r}; name the "
                "model's outputs with columns=, and the truth's column label."
            )
        return rows

    def _join(self, name: str, ids: np.ndarray, dataset: Dataset | None = None) -> np.ndarray:
        own: Any = slice(None) if self._datasets is None else np.flatnonzero(self._datasets == name)
        if self._datasets is not None and not len(own):
            raise InputError(
                f"The predictions have no row for {name!r}, only for {sorted(self._datasets.categories)}."
            )
        positions = (
            self._match_frames(name, dataset, own) if self._ids is None else _match_ids(ids, self._ids[own])
        )
        taken = np.bincount(positions.clip(0), positions >= 0) > 1
        positions[(positions >= 0) & taken[positions.clip(0)]] = SHARED
        for code, fault in ((ABSENT, "no row"), (AMBIGUOUS, "several rows"), (SHARED, "only a shared row")):
            if len(odd := ids[positions == code]):
                raise InputError(
                    f"The predictions have {fault} for {len(odd):,} samples of {name!r}, such as {str(odd[0])!r}; "
                    "give each one row, with empty outputs where no face was found."
                )
        return positions if isinstance(own, slice) else own[positions]

    def _match_frames(self, name: str, dataset: Dataset | None, own: Any) -> np.ndarray:
        if dataset is None or dataset.times is None or self._times is None:
            raise InputError(f"The predictions have no column id, and {name!r} has no times; add the ids.")
        codes, clips = factorized(dataset.clips)
        times = self._times[own]
        if self._clips is None and len(clips) > 1:
            raise InputError(f"{name!r} has {len(clips)} clips; add a column clip to the predictions.")
        if self._clips is None:
            return match_times(codes, dataset.times, np.zeros(len(times), np.int8), times)
        offered = match_keys(self._clips.categories, clips.tolist()).astype(np.int32)[self._clips.codes[own]]
        return match_times(codes, dataset.times, offered, times)


def _repeats_targets(outputs: np.ndarray, targets: Any) -> bool:
    """Whether the outputs are the targets, or a code of 0 and 1 that changes just where the class does."""
    if targets is None:
        return False
    if targets.ndim == 1 and np.isin(outputs, (0, 1)).all():
        codes = outputs.argmax(axis=1) + outputs.max(axis=1) * outputs.shape[1], factorized(targets)[0]
        pairs = pd.DataFrame(np.column_stack(codes)).drop_duplicates()
        return len(pairs) > 1 and bool((pairs.nunique() == len(pairs)).all())
    if targets.dtype.kind not in "biuf" or targets.size != outputs.size:
        return False
    labels = targets.reshape(outputs.shape).astype(float)
    return np.allclose(outputs[~np.isnan(labels)], labels[~np.isnan(labels)], rtol=1e-6)


def _are_switches(cells: pd.Series) -> bool:
    return bool(
        cells.head(1000).str.lower().isin(_SWITCH).any() and cells.dropna().str.lower().isin(_SWITCH).all()
    )


def _names(table: Table, column: str) -> pd.Categorical:
    table.filled(column)
    distinct, places = distinct_rows(table, column)
    codes, names = pd.factorize(distinct.text(column))
    return pd.Categorical.from_codes(codes[places], pd.Index(names))


def _match_ids(wanted: np.ndarray, offered: np.ndarray) -> np.ndarray:
    """As `match_keys`, which is spared where the ids are spelt just alike."""
    ours, theirs = (pa.table({"id": each})["id"] for each in (wanted, offered))
    if ours.type != theirs.type:
        ours, theirs = ours.cast(pa.large_string()), theirs.cast(pa.large_string())
    if ours.equals(theirs):
        return np.arange(len(wanted))
    found = pc.index_in(ours, theirs)
    if not found.null_count and pc.count_distinct(theirs).as_py() == len(theirs):
        return np.array(found, np.int64)
    return match_keys(wanted.tolist(), offered.tolist())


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
