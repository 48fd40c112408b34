"""Keeping the values of a Series or DataFrame with their images."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets.keys import match_keys


def shared_index(given: Mapping[str, Any], ids: np.ndarray) -> pd.Index | None:
    """The row labels of the pandas objects among a dataset's arguments, which may not differ in order alone."""
    seen: list[tuple[str, pd.Index]] = []
    for name, index in _indexes(given):
        if _holds_ids(index, ids):
            continue
        # Numbers may be row labels as well as ids, unless the ids come with the same labels.
        if given.get("ids") is not None and not isinstance(given["ids"], pd.Series):
            _refuse_reordered_ids(name, index, ids)
        for other, earlier in seen:
            if _reordered(index, earlier):
                raise _ambiguous(name, other)
        seen.append((name, index))
    return next((index for _, index in seen if not _counts_rows(index)), None)


def check_order(given: Mapping[str, Any], ids: np.ndarray, known: pd.Index | None) -> None:
    """Refuse values for an existing dataset whose index puts its rows in another order."""
    for name, index in _indexes(given):
        if _counts_rows(index) or _holds_ids(index, ids) or (known is not None and index.equals(known)):
            continue
        _refuse_reordered_ids(name, index, ids)
        if _reordered(index, pd.RangeIndex(len(ids))) or (known is not None and _reordered(index, known)):
            raise _ambiguous(name, "the dataset")


def in_order_of(index: pd.Index, values: Any) -> Any:
    """The values in the order of these row labels, if they have the same ones."""
    if isinstance(values, Mapping):
        return {name: in_order_of(index, column) for name, column in values.items()}
    if isinstance(values, pd.Series | pd.DataFrame) and index.is_unique and _reordered(values.index, index):
        return values.reindex(index)
    return values


def by_position(values: Any, ids: np.ndarray, name: str) -> Any:
    """The values without their row labels: looked up if those are the ids, and else in the order given."""
    if isinstance(values, Mapping):
        return {key: by_position(column, ids, f"values of {key}") for key, column in values.items()}
    if not isinstance(values, pd.Series | pd.DataFrame):
        return values
    if _holds_ids(values.index, ids) and values.index.tolist() != ids.tolist():
        places = match_keys(ids, values.index)
        if not values.index.is_unique or places.min() < 0 or pd.Index(places).has_duplicates:
            raise InputError(f"The {name} are indexed by id, but not once by each; give one for each image.")
        values = values.iloc[places]
    if len(values) != len(ids) and values.size:
        raise InputError(f"Found {len(values)} {name} for {len(ids)} images; give one for each image.")
    return values.reset_index(drop=True)


def _indexes(given: Mapping[str, Any]) -> Iterator[tuple[str, pd.Index]]:
    for name, values in given.items():
        if isinstance(values, Mapping):
            yield from _indexes({f"{name}[{key!r}]": column for key, column in values.items()})
        elif isinstance(values, pd.Series | pd.DataFrame):
            yield name, values.index


def _counts_rows(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def _holds_ids(index: pd.Index, ids: np.ndarray) -> bool:
    """Whether most ids are among these labels, which may be whole paths where the ids are their ends."""
    if index.inferred_type == "string" and 2 * pd.Index(ids).isin(index).sum() >= len(ids):
        return True
    # Labels such as 007 are not taken for the ids that count an array's images.
    named = len(index) > 0 and isinstance(index[0], str | os.PathLike) and not str(index[0]).isdecimal()
    return named and index.is_unique and 2 * (match_keys(ids, index) >= 0).sum() >= len(ids)


def _refuse_reordered_ids(name: str, index: pd.Index, ids: np.ndarray) -> None:
    if (
        index.dtype.kind in "iu"
        and not _counts_rows(index)
        and _reordered(index.astype(str), pd.Index(ids).astype(str))
    ):
        raise _ambiguous(name, "the ids")


def _reordered(index: pd.Index, other: pd.Index) -> bool:
    if len(index) != len(other) or index.equals(other) or index.nlevels != other.nlevels:
        return False
    return bool(index.isin(other).all() and other.isin(index).all())


def _ambiguous(name: str, other: str) -> InputError:
    return InputError(
        f"The index of {name} has the rows of {other} in another order, so its values could go by index or by "
        "position; put them in the order of the images, and give them with .to_numpy()."
    )
