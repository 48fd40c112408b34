"""Which attributes an audit compares in full, and why it leaves out each of the others."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum

import pandas as pd

from auditkit.datasets import BOX, SCHEMES
from auditkit.report.groups import MOST_VALUES, is_measure

FEWEST_NUMBERED_POINTS = 5


class Omission(Enum):
    """Each value ends the sentence "No groups were compared by ..., as"."""

    GEOMETRY = "these place the face's box or its labelled points"
    ROLE = "that sorts the images into gallery and probes"
    CONSTANT = "all images of a dataset have one value"
    MANY_VALUES = f"there are over {MOST_VALUES} values"


def comparable_attributes(samples: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """The attributes that an audit compares unasked: those that sort the samples into a few groups."""
    omitted = omissions(samples, names)
    return [name for name in names if name not in omitted]


def omissions(samples: pd.DataFrame, names: Sequence[str]) -> dict[str, Omission]:
    geometry = _geometry([name for name in names if pd.api.types.is_numeric_dtype(samples[name])])
    found = {name: Omission.GEOMETRY if name in geometry else _omission(samples[name]) for name in names}
    return {name: omission for name, omission in found.items() if omission}


def _omission(values: pd.Series) -> Omission | None:
    if values.dtype == object and values.map(pd.api.types.is_list_like).any():
        return Omission.MANY_VALUES
    if values.nunique(dropna=False) == 1:
        return Omission.CONSTANT
    if values.name == "role" and values.astype(str).str.strip().str.lower().isin(["gallery", "probe"]).any():
        return Omission.ROLE
    if values.nunique() > MOST_VALUES and not is_measure(values):
        return Omission.MANY_VALUES
    return None


def _geometry(numeric: Sequence[str]) -> set[str]:
    """A whole box, and both coordinates of a point that a scheme names or that is one of a numbered run."""
    paired = [name[:-2] for name in numeric if name.endswith("_x") and f"{name[:-2]}_y" in numeric]
    named = {point for scheme in SCHEMES.values() for point in scheme.available} if paired else set()
    stems = {point: re.sub(r"\d+$", "", point) for point in paired}
    runs = Counter(stems.values())
    points = [point for point in paired if point in named or runs[stems[point]] >= FEWEST_NUMBERED_POINTS]
    box = set(BOX) if set(BOX) <= set(numeric) else set()
    return box | {f"{point}_{axis}" for point in points for axis in "xy"}
