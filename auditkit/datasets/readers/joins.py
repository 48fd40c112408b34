"""Targets, subjects and attributes from elsewhere: a pattern in the file names, or a second table."""

import re
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets.classes import class_key, read_class
from auditkit.datasets.dataset import Dataset
from auditkit.datasets.keys import ABSENT, AMBIGUOUS, match_keys
from auditkit.datasets.readers.columns import attributes_of, read_targets, roles
from auditkit.datasets.readers.coordinate_columns import read_box
from auditkit.datasets.readers.request import Request
from auditkit.datasets.subject_names import merged_people
from auditkit.datasets.tables.table import Table, read_table


def pattern_fields(pattern: str | None) -> list[str]:
    return [] if pattern is None else list(_compile(pattern).groupindex)


def apply_pattern(dataset: Dataset, pattern: str, request: Request) -> Dataset:
    """Add the fields that `pattern` finds at the end of each path."""
    compiled = _compile(pattern)
    paths, inverse = np.unique(request.relative_paths(dataset), return_inverse=True)
    rows = []
    for path in paths.tolist():
        if (match := compiled.search(path)) is None:
            raise InputError(f"{path} does not fit the pattern {pattern!r}; change it or move the file.")
        rows.append(match.groupdict())
    table = read_table(pd.DataFrame(rows))
    role: dict[str, str] = {name: name for name in ("target", "subject", "clip") if name in table.columns}
    if "subject" in role:
        merged = merged_people(paths.tolist(), table.cells["subject"].tolist())
        dataset = dataset.replace(notes=[*dataset.notes, *merged])
    return _merge(dataset, table, inverse, role, [], request)


def join_table(dataset: Dataset, table: Table, request: Request) -> Dataset:
    """Add the columns of a table with one row for each file, id or subject."""
    role = roles(table, request.columns_in(table))
    if "image" in role:
        by, keys = "image", np.array(request.relative_paths(dataset))
    elif "subject" in role and dataset.subjects is not None and "id" not in role:
        by, keys = "subject", dataset.subjects
    elif "id" in role:
        by, keys = "id", dataset.ids
    else:
        raise InputError(
            f"Cannot join {table.name}; it needs an image or id column, or a subject column where the "
            "dataset has subjects."
        )
    column = role[by]
    offered = table.text(column)
    table.refuse(pd.Index(offered).duplicated(), column, "an earlier row has it too, so delete one of them.")
    wanted, inverse = np.unique(keys, return_inverse=True)
    places = match_keys(wanted.tolist(), offered.tolist())
    if (places == ABSENT).all():
        raise InputError(f"No {column} in {table.name} is in the dataset; expected one like '{wanted[0]}'.")
    if (places == AMBIGUOUS).any():
        raise InputError(f"Several rows of {table.name} fit '{wanted[places == AMBIGUOUS][0]}'; keep one.")
    shared = np.bincount(places[places >= 0], minlength=len(table)) > 1
    table.refuse(shared, column, f"that fits more than one {by}, so write it in full.")
    own = {"target": _relabels(dataset, table, role.get("target"), request), "subject": by != "subject"}
    role = {name: column for name, column in role.items() if own.get(name, name == "clip")}
    if absent := wanted[places == ABSENT].tolist():
        gap = f"{table.name} has no row for {len(absent)} of {len(wanted)} {by}s, such as {absent[0]}"
        if role:
            raise InputError(f"{gap}; add the rows, since each sample needs its {next(iter(role))}.")
        dataset = dataset.replace(notes=[*dataset.notes, f"{gap}."])
    return _merge(dataset, table, places[inverse], role, [column], request)


def _relabels(dataset: Dataset, table: Table, column: str | None, request: Request) -> bool:
    """Whether a joined table's labels are the targets. If not, they become an attribute."""
    if column is None or dataset.targets is None:
        return True
    if "target" in request.columns:
        return "target" in request.columns_in(table)
    if dataset.targets.ndim != 1:
        return False
    names, first = np.unique(dataset.targets), table.cells[column].iloc[0]
    keys = set(map(class_key, request.classes or {}))
    if keys and keys.isdisjoint(map(class_key, names)):
        return not keys.isdisjoint(map(class_key, table.cells[column].unique()))
    # Folders named for drivers or sessions are no rival to a column of drowsy and alert.
    return None in map(read_class, names) and read_class(first) is not None


def _merge(
    dataset: Dataset, table: Table, rows: np.ndarray, role: dict[str, str], keys: list[str], request: Request
) -> Dataset:
    changes: dict[str, Any] = {f"{name}s": table.names(column)[rows] for name, column in role.items()}
    if "target" in role:
        changes.update(targets=read_targets(table, role["target"], request.classes)[rows], points=None)
    box_columns, box = read_box(table)
    added = attributes_of(table, [*keys, *role.values(), *box_columns])
    changes["notes"] = [*dataset.notes, *table.conversion_notes(added)]
    added = added.assign(**box).reindex(rows).reset_index(drop=True)
    kept = dataset.attributes.drop(columns=added.columns, errors="ignore")
    return dataset.replace(attributes=kept.join(added), **changes)


def _compile(pattern: str) -> re.Pattern[str]:
    """A regular expression with named groups, or a template such as {subject}/*_{glasses}.png."""
    expression = pattern
    if "(?P<" not in pattern:
        pieces = re.split(r"(\{\w+\}|\*)", pattern.replace("\\", "/"))
        pieces[::2] = map(re.escape, pieces[::2])
        pieces[1::2] = ["[^/]*?" if p == "*" else f"(?P<{p[1:-1]}>[^/]+?)" for p in pieces[1::2]]
        # The extension may be left off, and then belongs to no field.
        expression = rf"(?i)(?:^|/){''.join(pieces)}(?:\.\w+)?$"
    try:
        compiled = re.compile(expression)
    except re.error as error:
        raise InputError(f"Cannot use the pattern {pattern!r} ({error.msg}); correct it.") from error
    if not compiled.groupindex:
        raise InputError(f"The pattern {pattern!r} names no field; write it like '{{subject}}_*.png'.")
    return compiled
