"""Rows of one shape, kept in a nameless temporary file so that memory does not grow with the data."""

import copy
import tempfile
import threading
import weakref
from itertools import pairwise
from typing import Any

import numpy as np


class DiskArray:
    """Reads and writes like an array along its first axis. A row that was never written is zero.

    A memory map would count against the process's memory, and would crash it on a full disk.
    """

    def __init__(self, count: int, shape: tuple[int, ...], dtype: Any = np.uint8) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the array)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)
        self._owner, self._rows, self._shape, self._dtype = None, np.arange(count), shape, np.dtype(dtype)
        self._bytes = int(np.prod(shape)) * self._dtype.itemsize

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self._shape

    def view(self, rows: np.ndarray) -> Any:
        """These rows, still unread."""
        part = copy.copy(self)
        vars(part).update(_owner=self, _rows=self._rows[rows])
        return part

    def __getitem__(self, rows: Any) -> np.ndarray:
        places = np.atleast_1d(self._rows[rows])
        values = np.zeros((len(places), *self._shape), self._dtype)
        with self._lock:
            for run in self._runs(places):
                self._file.seek(int(places[run.start]) * self._bytes)
                self._file.readinto(values[run].view(np.uint8).data)
        return values if np.ndim(self._rows[rows]) else values[0]

    def __setitem__(self, rows: np.ndarray, values: np.ndarray) -> None:
        places = self._rows[rows]
        with self._lock:
            for run in self._runs(places):
                self._file.seek(int(places[run.start]) * self._bytes)
                self._file.write(np.ascontiguousarray(values[run], self._dtype).view(np.uint8).data)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    @staticmethod
    def _runs(places: np.ndarray) -> list[slice]:
        starts = np.flatnonzero(np.diff(places, prepend=-2) != 1)
        return [slice(*ends) for ends in pairwise([*starts.tolist(), len(places)])]
