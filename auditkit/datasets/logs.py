"""Datasets without images, such as logs of scores. They run to millions of rows, so names are held compactly."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets.filenames import legible
from auditkit.datasets.tables.files import TEXT

CHUNK = 500_000


@dataclass(frozen=True)
class NoImages:
    """The source of a dataset that has only labels."""

    count: int

    @classmethod
    def beside(cls, columns: Mapping[str, Any]) -> Self:
        """As many rows as the first of a dataset's arguments that is a list."""
        for name, values in columns.items():
            if name != "attributes" and pd.api.types.is_list_like(values) and len(values):
                return cls(len(values))
        raise InputError("Found neither images nor targets, ids or times; give one for each sample.")

    def __len__(self) -> int:
        return self.count

    def read(self, rows: np.ndarray) -> list[np.ndarray | None]:
        raise InputError("This dataset has no images; audit it with ak.Predictions in place of a model.")

    def contents(self, rows: np.ndarray) -> Iterator[bytes]:
        yield b""

    def path(self, row: int) -> str | None:
        return None


def factorized(values: Any) -> tuple[np.ndarray, np.ndarray]:
    """A code for each value, -1 if it is missing, and the distinct values. Long runs of one value are quick."""
    if isinstance(values, np.ndarray) and values.dtype == object and len(values) > CHUNK:
        # A log's equal names are one object, so its runs show in their addresses, and no text is compared.
        addresses = np.frombuffer(values.tobytes(), np.intp)
        starts = np.flatnonzero(np.append(True, addresses[1:] != addresses[:-1]))
        codes, found = pd.factorize(values[starts])
        return codes.astype(np.int32).repeat(np.diff(starts, append=len(values))), found
    if not (isinstance(values, np.ndarray) and values.dtype.kind == "U"):
        codes, found = pd.factorize(values if hasattr(values, "dtype") else np.array(values, object))
        return codes, np.asarray(found)
    # pandas would first make a Python string of every row.
    codes, known = np.empty(len(values), np.int32), dict[str, int]()
    for start in range(0, len(values), CHUNK):
        part = values[start : start + CHUNK]
        changes = np.append(True, part[1:] != part[:-1])
        own, found = pd.factorize(part[changes])
        shared = np.array([known.setdefault(name, len(known)) for name in found.tolist()])
        codes[start : start + CHUNK] = shared[own][np.cumsum(changes) - 1]
    return codes, np.array(list(known), object)


def shared_names(values: Any, name: str) -> np.ndarray:
    """Names as an array of objects, in which equal names are one string."""
    codes, found = factorized(values)
    names = np.array([*(legible(str(each)) for each in found.tolist()), ""], object)
    _refuse_missing((names == "")[codes], name)
    return names[codes]


def compact_ids(values: Any) -> Any:
    """Whole numbers as they are, and anything else as Arrow's text: a Python string takes eight times the room."""
    values = values.array if isinstance(values, pd.Series) else values
    values = values if hasattr(values, "dtype") else pd.Series(values).array
    if values.dtype.kind in "iu" and not pd.isna(values).any():
        return np.asarray(values, np.int64)
    chunks = [pd.Series(values[start : start + CHUNK]).astype(TEXT) for start in range(0, len(values), CHUNK)]
    ids = pd.concat(chunks, ignore_index=True)
    _refuse_missing((ids.fillna("") == "").to_numpy(bool), "ids")
    return ids.array


def _refuse_missing(missing: np.ndarray, name: str) -> None:
    if missing.any():
        raise InputError(
            f"{missing.sum()} of the {name} are missing, first in row {missing.argmax()}; fill or drop them."
        )


def categories(values: Any) -> pd.Categorical:
    """Values as sorted categories."""
    codes, found = factorized(values)
    coded = pd.Categorical.from_codes(codes, pd.Index(found.tolist()))
    return coded.reorder_categories(pd.factorize(coded.categories, sort=True)[1])


def column_digest(values: Any) -> bytes:
    """Bytes that change whenever one of the values does."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return hashlib.sha256(np.ascontiguousarray(values).data).digest()
    if isinstance(values, pd.arrays.ArrowStringArray):
        digest = hashlib.sha256()
        for start in range(0, len(values), CHUNK):
            digest.update(repr(values[start : start + CHUNK].to_numpy().tolist()).encode())
        return digest.digest()
    codes, found = factorized(values)
    return codes.astype(np.int32).tobytes() + repr(found.tolist()).encode()
