"""What each column of a table is for."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError, unknown
from auditkit.datasets.classes import UnclearClassesError, meaning, read_class
from auditkit.datasets.images import IMAGE_SUFFIXES
from auditkit.datasets.readers.request import MEDIA_SUFFIXES
from auditkit.datasets.tables.files import TEXT
from auditkit.datasets.tables.numbers import are_numbers
from auditkit.datasets.tables.table import Table

_PEOPLE = ("subject", "person", "identity", "driver", "participant")
_STATES = ("state", "eye_state", "status")
_ASK = "say with classes= whether that means drowsy (1) or alert (0)."
_ROLES = {
    "image": ("image", "path", "file", "file_name", "file_path", "image_path", "img", "video", "pixels"),
    "target": ("target", "label", "labels", "class"),
    "subject": (*_PEOPLE, *(f"{name}_id" for name in _PEOPLE)),
    "id": ("id", "image_id", "sample_id"),
    "clip": ("clip", "clip_id", "video", "video_id"),
    "time": (),  # whether a column of that name holds times depends on the other roles
}


def roles(table: Table, chosen: Mapping[str, str]) -> dict[str, str]:
    """The column for each of image, target, subject, id, clip and time that the table has."""
    for name in chosen.keys() - _ROLES:
        raise unknown("key of columns", name, _ROLES)
    if names := [column for column in table.columns if column.endswith(MEDIA_SUFFIXES)]:
        raise InputError(f"{table.name} starts with {names[0]!r}; add a header that names the columns.")
    role = {name: table.column(column) for name, column in chosen.items()}
    others: dict[str, list[Any]] = {
        "image": [name for name, cell in table.cells.iloc[0].items() if _names_file(cell)],
        "target": class_columns(table),
    }
    for name, usual in _ROLES.items():
        found = [*filter(None, map(table.find, usual)), *others.get(name, [])]
        free = [str(column) for column in found if column not in role.values()]
        if name == "image":  # A column called image may hold mere numbers beside one of paths.
            free.sort(key=lambda column: (column not in others["image"], not _names_image(table, column)))
        if free:
            role.setdefault(name, free[0])
    return role


def usual_column(table: Table, role: str) -> str | None:
    """The column whose header is a usual one for this role."""
    return table.find(*_ROLES[role])


def class_columns(table: Table) -> list[str]:
    """The columns that could stand in for a label column, with the best first."""
    found = [name for name in table.columns if _holds_classes(table, name)]
    return sorted(found, key=lambda name: name != "drowsy")


def read_targets(table: Table, column: str, classes: Mapping[Any, Any] | None) -> np.ndarray:
    names = table.names(column)
    if classes is None:
        distinct, inverse = np.unique(names, return_inverse=True)
        worded = np.array([meaning(name) is not None for name in distinct])[inverse]
        known = np.array([read_class(name) is not None for name in distinct])[inverse]
        if meaning(column) == 0 or column in map(table.find, _STATES):
            table.refuse(known & ~worded, column, _ASK, UnclearClassesError)
        if worded.any() or (known.mean() > 0.5 and not are_numbers(pd.Series(distinct, dtype=TEXT))):
            table.refuse(~known, column, _ASK, UnclearClassesError)
    return names


def attributes_of(table: Table, used: Collection[str]) -> pd.DataFrame:
    """The columns that have no other role, each as numbers or words."""
    rest = [name for name in table.columns if name not in used and not name.startswith("unnamed_")]
    plain = [name for name in rest if table.cells[name].notna().any() and not _nested(table.cells[name])]
    return pd.DataFrame({name: table.values(name) for name in plain}, index=pd.RangeIndex(len(table)))


def _names_file(cell: object) -> bool:
    return isinstance(cell, str) and cell.lower().endswith(MEDIA_SUFFIXES)


def _names_image(table: Table, column: str) -> bool:
    return str(table.cells[column].iloc[0]).lower().endswith(IMAGE_SUFFIXES)


def _holds_classes(table: Table, column: str) -> bool:
    """Whether a column such as drowsy, eyes_open or state is a label, and not an attribute of that name."""
    if meaning(column) is None and column not in map(table.find, _STATES):
        return False
    return any(read_class(cell) is not None for cell in table.cells[column].head(100))


def _nested(cells: pd.Series) -> bool:
    return cells.dtype == object and not pd.api.types.is_scalar(cells.dropna().iloc[0])
