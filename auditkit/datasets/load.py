"""`load_dataset`, and the registry of the formats that it knows."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError, unknown
from auditkit.datasets.classes import class_key, drowsy_targets, meaning, read_class
from auditkit.datasets.dataset import Dataset
from auditkit.datasets.points import Points
from auditkit.datasets.readers import (
    annotation_files,
    driver_videos,
    folders,
    label_tables,
    torch_and_hugging_face,
)
from auditkit.datasets.readers.joins import joined, patterned
from auditkit.datasets.readers.published import LAYOUTS, Fields
from auditkit.datasets.readers.request import Request
from auditkit.datasets.row_order import in_order_of
from auditkit.datasets.tables.table import read_table

TableLike: TypeAlias = str | os.PathLike[str] | pd.DataFrame


class Reader(NamedTuple):
    claims: Callable[[Request], object]
    read: Callable[[Request], Dataset]


def _by_name(name: str) -> Reader:
    def claims(request: Request) -> bool:
        # Where someone has sorted the files into classes, the folders outrank the names.
        return LAYOUTS[name].claims(request) and (name == "cew" or not folders.has_class_folders(request))

    return Reader(claims, LAYOUTS[name].read)


# Without format=, the first reader that claims a path reads it.
READERS = {
    "lfw_pairs": Reader(annotation_files.is_pair_list, annotation_files.read_pairs),
    "lfw_points": Reader(annotation_files.point_lists, annotation_files.read_point_lists),
    "nthu": Reader(driver_videos.is_nthu, driver_videos.read_nthu),
    "drozy": Reader(driver_videos.is_drozy, driver_videos.read_drozy),
    "pts": Reader(annotation_files.has_pts, annotation_files.read_pts),
    "muct": Reader(label_tables.is_muct, label_tables.read_muct),
    "table": Reader(label_tables.label_tables, label_tables.read_labels),
    **{name: _by_name(name) for name in LAYOUTS},
    "video": Reader(folders.has_clips, folders.read_clips),
    "folders": Reader(lambda request: True, folders.read_folders),
    "identities": Reader(lambda request: False, folders.read_identities),
}


def detect_format(path: str | os.PathLike[str]) -> str:
    """The format in which `load_dataset` would read this path."""
    return _detect(Request(_existing(path)))


def load_dataset(
    path: Any,
    *,
    format: str | None = None,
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
    """Read a folder, a table, a video, a DataFrame, or a torch or Hugging Face dataset.

    format: one of `READERS`, where the guess is wrong.
    classes: class names to targets, as in {"yawn": 1, "neutral": 0}. Other classes are left out.
    columns: a table's own names for "image", "target", "subject", "id" and "clip".
    pattern: fields in the file names, as in "{subject}/{glasses}_*.png", or a regular expression.
    join: tables with more columns, one row for each file, id or subject.
    subjects: one for each sample, or "distinct" if no person appears twice.
    points: the scheme of numbered keypoints.
    rate: frames to take from each second of video; by default, all.
    drowsy_from: the sleepiness score from which a DROZY driver counts as drowsy.
    exif: whether keypoints and boxes are in "displayed" or "stored" pixels, where an EXIF tag turns an image.
    """
    if rate is not None and not 0 < rate < np.inf:
        raise InputError(f"Found rate={rate}; give the frames to take from each second, more than 0.")
    if classes is not None and not (isinstance(classes, Mapping) and classes):
        raise InputError(f"Found classes={classes!r}; give a mapping such as {{'closed': 1, 'open': 0}}.")
    place = _existing(path) if isinstance(path, str | os.PathLike) else Path()
    joins = list(map(read_table, join if isinstance(join, list | tuple) else [] if join is None else [join]))
    request = Request(place, classes, columns or {}, points, pattern, rate, drowsy_from, joins)
    dataset = _read(path, format, request)
    if isinstance(path, pd.DataFrame) and len(path) == len(dataset):
        dataset, subjects = dataset.with_index(path.index), in_order_of(path.index, subjects)
    named = _known_names(dataset, request)
    if named and dataset.subjects is None and pattern is None:
        dataset = _described(dataset, named)
    if pattern is not None:
        dataset = patterned(dataset, pattern, request)
    for table in joins:
        dataset = joined(dataset, table, request)
    if named and classes is None:
        _refuse_opposed(dataset.targets, named["target"], request)
    if isinstance(subjects, str) and subjects == "distinct":
        dataset = _distinct(dataset)
    elif subjects is not None:
        dataset = dataset.replace(subjects=subjects)
    if exif is not None:
        dataset = dataset.replace(exif=exif)
    return _as_classes(dataset) if classes is None else _mapped(dataset, classes)


def _existing(path: str | os.PathLike[str]) -> Path:
    place = Path(path).expanduser()
    if not os.path.exists(place):
        raise InputError(f"There is no file or folder at {place}; check the path.")
    return place


def _detect(request: Request) -> str:
    return next(name for name, reader in READERS.items() if reader.claims(request))


def _read(source: Any, format: str | None, request: Request) -> Dataset:
    if isinstance(source, str | os.PathLike):
        if format is not None and format not in READERS:
            raise unknown("format", format, READERS)
        format = format or _detect(request)
        if format not in ("table", "muct"):
            _refuse_unused_columns(request)
        return READERS[format].read(request)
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


def _known_names(dataset: Dataset, request: Request) -> Fields | None:
    """CEW's and MRL's files name their subjects and states, however they have been sorted or listed since."""
    first = request.relative_paths(dataset.select(slice(1)))
    for layout in (LAYOUTS["cew"], LAYOUTS["mrl"]):
        if any(layout.match(first)):
            return layout.describe(request.relative_paths(dataset), request)
    return None


def _described(dataset: Dataset, named: Fields) -> Dataset:
    more = {
        key: values for key, values in named.items() if key not in ("target", "subject", *dataset.attributes)
    }
    targets = named["target"] if dataset.targets is None else dataset.targets
    return dataset.replace(
        targets=targets, subjects=named["subject"], attributes=dataset.attributes.assign(**more)
    )


def _distinct(dataset: Dataset) -> Dataset:
    # Frames of one clip are never different people.
    units = dataset.ids if dataset.clips is None else dataset.clips
    notes = list(dataset.notes)
    if dataset.subjects is not None and (people := len(set(dataset.subjects))) < len(set(units)):
        notes.append(
            f'The data names only {people} people, so subjects="distinct" may make intervals too narrow.'
        )
    return dataset.replace(subjects=units, notes=notes)


def _refuse_opposed(labels: Any, names: pd.Series, request: Request) -> None:
    if np.ndim(labels) != 1:
        return
    readings = pd.DataFrame({"label": labels, "name": names}).value_counts()
    opposed = [set(map(read_class, pair)) == {0, 1} for pair in readings.index]
    if readings[opposed].sum() > len(labels) / 2:
        raise InputError(
            f"The labels in {request.path} are the opposite of what the file names say; "
            "1 means drowsy here, so give classes={0: 1, 1: 0} if yours means open."
        )


def _as_classes(dataset: Dataset) -> Dataset:
    """Names of drowsy and alert as 1 and 0, and numbers as numbers. Identities stay as they are."""
    targets = dataset.targets
    if targets is None or targets.ndim != 1 or targets.dtype.kind != "U":
        return dataset
    if dataset.subjects is not None and np.array_equal(targets, dataset.subjects):
        return dataset
    names = set(targets.tolist())
    if set(map(meaning, names)) != {None} or None not in map(read_class, names):
        return dataset.replace(targets=drowsy_targets(targets))
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", name) for name in names):
        return dataset.replace(targets=targets.astype(np.int64))
    return dataset


def _mapped(dataset: Dataset, classes: Mapping[Any, Any]) -> Dataset:
    if dataset.targets is None or dataset.targets.ndim != 1:
        raise InputError(
            "Found classes= but no labels to map; name their column with columns={'target': ...}."
        )
    found, inverse = np.unique(dataset.targets, return_inverse=True)
    keys = [class_key(name) for name in found.tolist()]
    given = {class_key(name): target for name, target in classes.items()}
    kept = np.array([key in given for key in keys])
    # A misspelt name would otherwise drop its class.
    if not kept.all() and (absent := [name for name in classes if class_key(name) not in keys]):
        raise unknown("class", absent[0], found[~kept])
    rows = np.flatnonzero(kept[inverse])
    return dataset.select(rows).replace(targets=[given[keys[place]] for place in inverse[rows].tolist()])
