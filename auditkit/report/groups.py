"""From `by=` to a group for every sample."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from auditkit.errors import InputError, unknown

MISSING = "(missing)"
MOST_VALUES = 20  # a number with more is binned, and other attributes with more are not compared unasked
PERSONAL = re.compile(
    r"(?i)(driver|person|subject|participant|volunteer|identity|user|file|folder|clip|video|image|first|last|full)?"
    r"[_ ]?(name|id|path)?"
)
PATH = re.compile(r"(?i)^([/~]|[a-z]:[\\/])|\.(jpe?g|png|pgm|bmp|tiff?|webp|mp4|avi|mkv|mov)$")
GEOMETRY = re.compile("^box_|_[xy]$")

By: TypeAlias = "str | pd.Series | Sequence[str | pd.Series] | None"
Bins: TypeAlias = Mapping[str, Sequence[float]] | None


@dataclass(frozen=True, eq=False)
class Grouping:
    columns: list[str]
    codes: np.ndarray  # for each sample, a position in `labels`
    labels: list[dict[str, Any]]


def group(samples: pd.DataFrame, by: By, bins: Bins = None) -> Grouping:
    """The intersections of some columns of `samples`, or of named Series that are as long."""
    parts = [] if by is None else [by] if isinstance(by, str | pd.Series) else list(by)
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
        values = part if isinstance(part, pd.Series) else samples[part]
        if len(values) != len(samples):
            raise InputError(
                f"Found {len(values)} values to group by; give one for each of {len(samples)} samples."
            )
        name = str(values.name or "group")
        columns[name] = _labelled(values, (bins or {}).get(name))
    for name in (bins or {}).keys() - columns.keys():
        raise unknown("attribute to bin", name, columns)
    if not columns:
        return Grouping([], np.zeros(len(samples), int), [{}])
    shape = [len(labels) for _, labels in columns.values()]
    present, codes = np.unique(
        np.ravel_multi_index([codes for codes, _ in columns.values()], shape), return_inverse=True
    )
    labels = [
        {name: columns[name][1][position] for name, position in zip(columns, positions, strict=True)}
        for positions in zip(*np.unravel_index(present, shape), strict=True)
    ]
    return Grouping(list(columns), codes, labels)


def one_type(values: pd.Series) -> pd.Series:
    """An attribute from several sources, with one type that a report file can hold."""
    kind = pd.api.types.infer_dtype(values)
    if kind in ("boolean", "integer"):
        return values.convert_dtypes() if values.hasnans else values.infer_objects()
    if kind in ("floating", "mixed-integer-float", "decimal"):
        return pd.to_numeric(values)
    return values.map(str, na_action="ignore").infer_objects()


def is_measure(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and values.nunique() > MOST_VALUES


def _labelled(values: pd.Series, edges: Sequence[float] | None) -> tuple[np.ndarray, list[Any]]:
    """A code for each value, and the label of each code; a missing value is a group of its own, the last."""
    if edges is None and not is_measure(values):
        codes, found = pd.factorize(values, sort=True)
        labels = found.tolist()
    elif not pd.api.types.is_numeric_dtype(values):
        raise InputError(f"{values.name!r} is not a number, so it cannot be cut into bins.")
    else:
        numbers = values.to_numpy(float, na_value=np.nan)
        if edges is None:
            edges = [float(f"{edge:.4g}") for edge in np.nanquantile(numbers, [0.25, 0.5, 0.75])]
        cuts = np.unique(edges)
        codes = np.where(np.isnan(numbers), -1, np.searchsorted(cuts, numbers, "right"))
        inner = [f"{low:g} to under {high:g}" for low, high in pairwise(cuts)]
        labels = [f"under {cuts[0]:g}", *inner, f"{cuts[-1]:g} or more"]
    return np.where(codes < 0, len(labels), codes), [*labels, MISSING]


def comparable_attributes(samples: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """The attributes that an audit compares unasked: those that sort people into a few groups."""
    return [
        name
        for name in names
        if describes(values := samples[name])
        and (
            is_measure(values)
            or (values.nunique() <= MOST_VALUES and not _personal(values, samples["subject"]))
        )
    ]


def describes(values: pd.Series) -> bool:
    """Whether an attribute tells samples apart, rather than giving geometry or their part in the test."""
    if GEOMETRY.search(str(values.name)) or (
        values.dtype == object and values.map(pd.api.types.is_list_like).any()
    ):
        return False
    roles = (
        values.name == "role" and values.astype(str).str.strip().str.lower().isin(["gallery", "probe"]).any()
    )
    return not roles and values.nunique(dropna=False) > 1


def _personal(values: pd.Series, subjects: pd.Series) -> bool:
    """Whether an attribute holds names or paths, which must stay out of findings and pages."""
    if pd.api.types.is_numeric_dtype(values):
        return False
    found = [str(value) for value in values.dropna().unique()]
    if PERSONAL.fullmatch(str(values.name)) or any(map(PATH.search, found)):
        return True
    people, text = subjects.groupby(values).nunique(), "\n".join(found).lower()
    if len(people) > 2 and (people == 1).all():
        return True
    names = (str(name).lower() for name in subjects.dropna().unique().tolist())
    return any(
        name in text
        and len(name) > 2
        and not name.isdigit()
        and re.search(f"(?<![a-z]){re.escape(name)}(?![a-z])", text)
        for name in names
    )
