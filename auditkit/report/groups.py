"""From `by=` to a group for every sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError, unknown

MISSING = "(missing)"
EPISODE_LENGTH = "episode_length"  # of the episode that a frame lies in, in seconds
MOST_VALUES = 20  # a number with more is binned, and other attributes with more are not compared in full

By: TypeAlias = "str | pd.Series | Sequence[str | pd.Series] | Grouping | None"
Bins: TypeAlias = Mapping[str, Sequence[float]] | None


@dataclass(frozen=True, eq=False)
class Grouping:
    columns: list[str]
    codes: np.ndarray  # for each sample, a position in `labels`
    labels: list[dict[str, Any]]
    paired_by: "Grouping | None" = None  # the groups within which impostor pairs count, if not these


def group(samples: pd.DataFrame, by: By, bins: Bins = None) -> Grouping:
    """The intersections of some columns of `samples`, or of named Series."""
    if isinstance(by, Grouping):
        return by
    parts = [] if by is None else [by] if isinstance(by, str | pd.Series) or not np.iterable(by) else list(by)
    if not all(isinstance(part, str | pd.Series) for part in parts):
        raise InputError(
            f"Found by={by!r:.60}; give an attribute's name, a named Series, or a list of these."
        )
    if bins is not None and not (isinstance(bins, Mapping) and all(map(_are_cuts, bins.values()))):
        raise InputError(f"Found bins={bins!r:.60}; give each attribute's cuts, as in {{'age': [30, 60]}}.")
    columns = {}
    for part in parts:
        if (
            isinstance(part, str)
            and part not in ("subject", "weak_region")
            and f"{part}_attribute" in samples
        ):
            raise InputError(
                f"{part!r} names a result here; your attribute of that name is '{part}_attribute'."
            )
        if not isinstance(part, pd.Series) and part not in samples:
            raise unknown("attribute", part, samples.columns)
        values = _aligned(part, samples) if isinstance(part, pd.Series) else samples[part]
        name = str(values.name or "group")
        if name in columns and isinstance(part, pd.Series):
            raise InputError(f"Found two things called {name!r} to group by; give each Series its own name.")
        columns[name] = _labelled(values, (bins or {}).get(name))
    for name in (bins or {}).keys() - columns.keys():
        raise unknown("attribute to bin", name, columns)
    if not columns:
        return Grouping([], np.zeros(len(samples), np.int8), [{}])
    shape = [len(labels) for _, labels in columns.values()]
    codes, present = _renumbered([codes for codes, _ in columns.values()], shape)
    labels = [
        {name: columns[name][1][position] for name, position in zip(columns, positions, strict=True)}
        for positions in zip(*np.unravel_index(present, shape), strict=True)
    ]
    if EPISODE_LENGTH in columns:  # frames outside every episode are in no group
        codes[columns[EPISODE_LENGTH][0] == len(columns[EPISODE_LENGTH][1]) - 1] = -1
    return Grouping(list(columns), codes, labels)


def _are_cuts(edges: Any) -> bool:
    cuts = np.asarray(edges)
    return cuts.size > 0 and cuts.dtype.kind in "iuf" and not np.isnan(cuts).any()


def _renumbered(columns: list[np.ndarray], shape: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """A code for each combination of the columns' codes that is present, and those as positions in `shape`."""
    if len(columns) == 1:
        held = np.zeros(shape[0], bool)
        held[columns[0]] = True
        codes, present, numbers = columns[0], np.flatnonzero(held), held.cumsum() - 1
    else:
        codes, present = pd.factorize(np.ravel_multi_index(columns, shape), sort=True)
        numbers = np.arange(len(present))
    # Small integers sort in linear time.
    return numbers.astype(np.int16 if len(present) < 2**14 else np.int64)[codes], present


def _aligned(values: pd.Series, samples: pd.DataFrame) -> pd.Series:
    """A Series in the order of `samples`. Its index holds their index, or their ids, in any order."""
    if values.index.equals(samples.index):
        return values
    if values.index.is_unique:
        if len(values) == len(samples) and samples.index.isin(values.index).all():
            return values.reindex(samples.index)
        if "id" in samples and samples["id"].isin(values.index).all():
            if samples.groupby("id")["dataset"].nunique().max() > 1:
                raise InputError(
                    "Found a Series indexed by id to group by, but the datasets share ids; "
                    "give it the index of report.samples."
                )
            return values.reindex(samples["id"])
    raise InputError(
        f"Found {len(values)} values to group by, whose index does not say which samples they belong to; give one "
        f"for each of {len(samples)} samples, indexed like report.samples or by id. If they are in the order of "
        "report.samples, use .reset_index(drop=True)."
    )


def one_type(values: pd.Series) -> pd.Series:
    """An attribute from several sources, with one type that a report file can hold."""
    kind = pd.api.types.infer_dtype(values)
    if kind in ("boolean", "integer"):
        return values.convert_dtypes() if values.hasnans else values.infer_objects()
    if kind in ("floating", "mixed-integer-float", "decimal"):
        return pd.to_numeric(values)
    return values.map(str, na_action="ignore").infer_objects()


def is_measure(values: pd.Series) -> bool:
    if not pd.api.types.is_numeric_dtype(values):
        return False
    return values.iloc[:1000].nunique() > MOST_VALUES or values.nunique() > MOST_VALUES


def _labelled(values: pd.Series, edges: Sequence[float] | None) -> tuple[np.ndarray, list[Any]]:
    """A code for each value, and the label of each code; a missing value is a group of its own, the last."""
    if edges is None and not is_measure(values):
        codes, found = pd.factorize(values, sort=True)
        labels = found.tolist()
    elif not pd.api.types.is_numeric_dtype(values):
        raise InputError(f"{values.name!r} is not a number, so it cannot be cut into bins.")
    else:
        numbers = values.to_numpy(float, na_value=np.nan)
        cuts = np.unique(_quartiles(numbers[np.isfinite(numbers)]) if edges is None else edges)
        codes = np.where(np.isnan(numbers), -1, np.searchsorted(cuts, numbers, "right"))
        spellings = ([f"{cut:.{digits}g}" for cut in cuts] for digits in range(6, 18))
        ends = next(texts for texts in spellings if len({*texts}) == len(cuts))
        inner = [f"{low} to under {high}" for low, high in pairwise(ends)]
        labels = [f"under {ends[0]}", *inner, f"{ends[-1]} or more"]
    codes[codes < 0] = len(labels)
    return codes, [*labels, MISSING]


def _quartiles(numbers: np.ndarray) -> list[float]:
    """As round as they can be without merging groups. Where most numbers are the least, the next one up."""
    distinct, exact = np.unique(numbers), np.quantile(numbers, [0.25, 0.5, 0.75])
    if exact[-1] == distinct[0]:
        exact = distinct[:2][-1:]

    def parts(edges: Any) -> int:
        return len({0, *np.searchsorted(distinct, edges), len(distinct)})

    rounded = ([float(f"{edge:.{digits}g}") for edge in exact] for digits in range(4, 18))
    return next(edges for edges in rounded if parts(edges) >= parts(exact))
