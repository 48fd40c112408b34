"""`load_dataset`: choose a reader, read, and then apply patterns, joins and class mappings."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError, unknown
from auditkit.datasets.classes import class_key, drowsy_targets, meaning, read_class
from auditkit.datasets.dataset import Dataset
from auditkit.datasets.inverted_labels import refuse_inverted_labels
from auditkit.datasets.logs import factorized
from auditkit.datasets.points import Points
from auditkit.datasets.readers import (
    label_tables,
    torch_and_hugging_face,
)
from auditkit.datasets.readers.joins import apply_pattern, join_table
from auditkit.datasets.readers.published import NAMING_SCHEMES, Fields
from auditkit.datasets.readers.registry import FORMATS, Reader, matching_formats
from auditkit.datasets.readers.request import Request, existing_path
from auditkit.datasets.readers.timing import with_frame_times
from auditkit.datasets.readers.video import is_video
from auditkit.datasets.row_order import in_order_of
from auditkit.datasets.tables.files import TEXT
from auditkit.datasets.tables.numbers import are_numbers
from auditkit.datasets.tables.table import read_table

TableLike: TypeAlias = str | os.PathLike[str] | pd.DataFrame


def load_dataset(
    path: Any,
    *,
    format: str | Reader | None = None,
    classes: Mapping[Any, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    pattern: str | None = None,
    join: TableLike | list[TableLike] | None = None,
    subjects: Any = None,
    points: Points | None = None,
    rate: float | None = None,
    drowsy_from: int = 7,
    exif: str | None = None,
) -> Dataset:
    """Read a dataset. Its images are decoded only when they are needed.

    Args:
        path: A folder, a table, a video, a DataFrame, or a torch or Hugging Face dataset.
        format: A name from `FORMATS`, where the inferred one is wrong, or your own `Reader`: a function from
            the path to a `Dataset`.
        classes: Class names to targets, as in {"yawn": 1, "neutral": 0}. Other classes are left out.
        columns: A table's own names for "image", "target", "subject", "id", "clip" and "time".
        pattern: Fields in the file names, as in "{subject}/{glasses}_*.png", or a regular expression.
        join: Tables with more columns, one row for each file, id or subject.
        subjects: One name for each sample, or "distinct" if no person appears twice.
        points: The scheme of numbered keypoints: its name, or the names of its points.
        rate: Frames to take from each second of video; by default, all. For numbered images or rows, it is
            the rate at which they were recorded, and gives them their times.
        drowsy_from: The Karolinska sleepiness score, from 1 to 9, from which a DROZY driver counts as drowsy.
        exif: Whether keypoints and boxes are in "displayed" or "stored" pixels, where an EXIF tag turns an image.

    Returns:
        The dataset. Its `notes` say what was left out or guessed.
    """
    if rate is not None and not 0 < rate < np.inf:
        raise InputError(f"Found rate={rate}; give the frames to take from each second, more than 0.")
    if classes is not None and not (isinstance(classes, Mapping) and classes):
        raise InputError(f"Found classes={classes!r}; give a mapping such as {{'closed': 1, 'open': 0}}.")
    place = existing_path(path) if isinstance(path, str | os.PathLike) else Path()
    joins = list(map(read_table, join if isinstance(join, list | tuple) else [] if join is None else [join]))
    request = Request(place, classes, columns or {}, points, pattern, rate, drowsy_from, joins)
    dataset = _read(path, format, request)
    if isinstance(path, pd.DataFrame) and len(path) == len(dataset):
        dataset, subjects = dataset.with_index(path.index), in_order_of(path.index, subjects)
    named = _fields_in_names(dataset, request)
    if named and dataset.subjects is None and pattern is None:
        dataset = _with_fields(dataset, named)
    if pattern is not None:
        dataset = apply_pattern(dataset, pattern, request)
    for table in joins:
        dataset = join_table(dataset, table, request)
    if rate is not None and dataset.times is None and not is_video(dataset):
        dataset = with_frame_times(dataset, request)
    if classes is None:
        refuse_inverted_labels(dataset, named["target"] if named else None, request.path)
    if isinstance(subjects, str) and subjects == "distinct":
        dataset = _with_distinct_subjects(dataset)
    elif subjects is not None:
        dataset = dataset.replace(subjects=subjects)
    if exif is not None:
        dataset = dataset.replace(exif=exif)
    return _as_classes(dataset) if classes is None else _map_classes(dataset, classes)


def _read(source: Any, format: str | Reader | None, request: Request) -> Dataset:
    if isinstance(source, str | os.PathLike):
        if not (format is None or callable(format) or format in FORMATS):
            raise unknown("format", format, FORMATS)
        format = format or next(matching_formats(request))
        if format not in ("table", "muct"):
            _refuse_unused_columns(request)
        return _read_with(format, request) if callable(format) else FORMATS[format].read(request)
    if isinstance(source, Dataset):
        return source
    if isinstance(source, pd.DataFrame):
        return label_tables.from_table(read_table(source), request)
    if isinstance(source, Mapping):
        raise InputError(f"Found the splits {list(source)}; give load_dataset one of them.")
    if not (hasattr(source, "__len__") and hasattr(source, "__getitem__")):
        raise InputError(f"Cannot load a {type(source).__name__}; give a path, or a dataset with a length.")
    return (
        torch_and_hugging_face.from_hugging_face
        if hasattr(source, "features")
        else torch_and_hugging_face.from_torch
    )(source, request)


def _read_with(reader: Reader, request: Request) -> Dataset:
    dataset = reader(request.path)
    if not isinstance(dataset, Dataset):
        name = getattr(reader, "__name__", type(reader).__name__)
        raise InputError(
            f"The reader {name} returned a {type(dataset).__name__}; return an auditkit.Dataset."
        )
    return dataset if request.points is None else dataset.replace(points=request.points)


def _refuse_unused_columns(request: Request) -> None:
    """A misspelt column would otherwise leave the folders' labels in force, or the subjects unknown."""
    for name in request.unjoined.values():
        if request.joins:
            raise unknown(
                "joined column", name, [column for table in request.joins for column in table.columns]
            )
        raise InputError(
            f"Found no table with images and the column {name!r} in {request.path}; "
            "check the name, give the table's own path, or leave out columns=."
        )


def _fields_in_names(dataset: Dataset, request: Request) -> Fields | None:
    """CEW's and MRL's files name their subjects and states, however they have been sorted or listed since."""
    first = request.relative_paths(dataset.select(slice(1)))
    for scheme in (NAMING_SCHEMES["cew"], NAMING_SCHEMES["mrl"]):
        if any(scheme.match(first)):
            return scheme.describe(request.relative_paths(dataset), request)
    return None


def _with_fields(dataset: Dataset, named: Fields) -> Dataset:
    more = {
        key: values for key, values in named.items() if key not in ("target", "subject", *dataset.attributes)
    }
    targets = named["target"] if dataset.targets is None else dataset.targets
    return dataset.replace(
        targets=targets, subjects=named["subject"], attributes=dataset.attributes.assign(**more)
    )


def _with_distinct_subjects(dataset: Dataset) -> Dataset:
    # Frames of one clip are never different people.
    units = dataset.ids if dataset.clips is None else dataset.clips
    notes = list(dataset.notes)
    if dataset.subjects is not None and (people := len(set(dataset.subjects))) < len(set(units)):
        notes.append(
            f'The data names only {people} people, so subjects="distinct" may make intervals too narrow.'
        )
    return dataset.replace(subjects=units, notes=notes)


def _as_classes(dataset: Dataset) -> Dataset:
    """Names of drowsy and alert as 1 and 0, and numbers as numbers. Identities stay as they are."""
    targets = dataset.targets
    if targets is None or targets.ndim != 1 or targets.dtype.kind != "U":
        return dataset
    if dataset.has_images and dataset.subjects is not None and np.array_equal(targets, dataset.subjects):
        return dataset
    names = set(factorized(targets)[1].tolist())
    if set(map(meaning, names)) != {None} or None not in map(read_class, names):
        return dataset.replace(targets=drowsy_targets(targets))
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", name) for name in names):
        return dataset.replace(targets=targets.astype(np.int64))
    if are_numbers(pd.Series(list(names), dtype=TEXT)):
        # A table's own rule keeps codes, such as 007, as text.
        numbers = read_table(pd.DataFrame({"target": targets})).values("target")
        return dataset.replace(targets=numbers.to_numpy()) if numbers.dtype.kind == "f" else dataset
    return dataset


def _map_classes(dataset: Dataset, classes: Mapping[Any, Any]) -> Dataset:
    if dataset.targets is None or dataset.targets.ndim != 1:
        raise InputError(
            "Found classes= but no labels to map; name their column with columns={'target': ...}."
        )
    found, inverse = np.unique(dataset.targets, return_inverse=True)
    keys = [class_key(name) for name in found.tolist()]
    given = {class_key(name): target for name, target in classes.items()}
    if twice := [name for name, target in classes.items() if given[class_key(name)] != target]:
        raise InputError(f"Found the class {twice[0]!r} twice in classes=, with two targets; keep one.")
    kept = np.array([key in given for key in keys])
    # A misspelt name would otherwise drop its class.
    if not kept.all() and (absent := [name for name in classes if class_key(name) not in keys]):
        raise unknown("class", absent[0], found[~kept])
    rows = np.flatnonzero(kept[inverse])
    targets, notes = [given[keys[place]] for place in inverse[rows].tolist()], list(dataset.notes)
    if omitted := ", ".join(map(str, found[~kept][:5].tolist())):
        notes.append(
            f"{len(dataset) - len(rows):,} of the samples were left out, as classes= does not list {omitted}."
        )
    return dataset.select(rows).replace(targets=targets, notes=notes)
