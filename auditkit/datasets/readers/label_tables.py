"""A table with one row for each image, clip or frame."""

import functools
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets.classes import meaning, read_class
from auditkit.datasets.dataset import Dataset
from auditkit.datasets.images import Images
from auditkit.datasets.readers.columns import attributes_of, class_columns, read_targets, roles
from auditkit.datasets.readers.coordinate_columns import point_columns, read_box, read_points
from auditkit.datasets.readers.folders import folder_classes
from auditkit.datasets.readers.listed_files import locate
from auditkit.datasets.readers.logs import read_log
from auditkit.datasets.readers.published import NAMING_SCHEMES
from auditkit.datasets.readers.request import MEDIA_SUFFIXES, VIDEO_SUFFIXES, Request, left_out
from auditkit.datasets.readers.timing import FRAME_NAMES, read_times, time_column, timed_rows
from auditkit.datasets.readers.video import Clip, Span, frames
from auditkit.datasets.tables.files import TABLE_SUFFIXES
from auditkit.datasets.tables.table import Table, read_table

_USUAL_NAMES = ("labels", "annotations", "metadata")


def label_tables(request: Request) -> list[str]:
    """The tables that say what the dataset is, as against notes that lie beside the images."""
    if request.path.is_file():
        return request.files(*TABLE_SUFFIXES, ".txt", ".tab")
    tables = [name for name in request.files(*TABLE_SUFFIXES) if "/" not in name]
    usual = [name for name in tables if Path(name).stem.lower() in _USUAL_NAMES]
    return usual or [name for name in tables if _holds_targets(request, name)]


def read_labels(request: Request) -> Dataset:
    names = label_tables(request) if request.path.is_dir() else [""]
    if len(names) != 1:
        found = ", ".join(names) or "no table of labels"
        raise InputError(f"Found {found} in {request.path}; give the path of the one table to read.")
    dataset = from_table(read_table(request.file(names[0]) if names[0] else request.path), request)
    if request.path.is_dir() and dataset.clips is None and dataset.has_images:
        files = request.relative_paths(dataset)
        if np.ndim(dataset.targets) == 1 and request.classes is None:
            _check_against_folders(request.path / names[0], files, dataset.targets)
        unlisted = sorted(set(request.images) - set(files))
        dataset = dataset.replace(notes=[*dataset.notes, *left_out(unlisted, f"not in {names[0]}")])
    return dataset


def from_table(table: Table, request: Request, images: Images | None = None) -> Dataset:
    """The dataset that a table describes; with `images`, the table need not name them."""
    role = _roles(table, request)
    is_log = images is None and "image" not in role
    if (is_log or "clip" in role) and (column := time_column(table)) and column not in role.values():
        role.setdefault("time", column)
    if is_log and ("time" in role or (request.rate and table.find(*FRAME_NAMES))):
        return read_log(table, role, request)
    source: Images | list[str] = images if images is not None else _images(table, role.get("image"), request)
    videos = isinstance(source, list) and source[0].lower().endswith(VIDEO_SUFFIXES)
    timing: list[str] = [name for name in ("frame", "start", "end") if videos and name in table.columns]
    if videos and not timing and table.cells[role["image"]].duplicated().any():
        timing = list(filter(None, [role.get("time") or time_column(table)]))
    box_columns, box = read_box(table)
    used = [*role.values(), *timing, *box_columns]
    wanted = request.points is not None or "target" not in role
    pairs = point_columns([column for column in table.columns if column not in used]) if wanted else {}
    known: dict[str, Any] = {key + "s": table.names(role[key]) for key in ("subject", "clip") if key in role}
    if "time" in role and not videos:
        known["clips"], known["times"] = timed_rows(table, role, guessed="time" not in request.columns)
    targets: Any
    if pairs or request.points is not None:
        targets, known["points"] = read_points(table, pairs, request.points)
        used = [c for c in used if c != role.get("target")] + [c for pair in pairs.values() for c in pair]
    elif "target" in role:
        targets = read_targets(table, role["target"], request.classes)
        known["notes"] = [] if "target" in request.columns else _other_label_columns(table, role["target"])
    else:
        targets = known["subjects"] if role.get("subject") == "identity" else _by_folder(source, request)
    attributes = attributes_of(table, used)
    known["attributes"] = attributes.assign(**box)
    known["notes"] = [*known.get("notes", []), *table.conversion_notes(attributes)]
    if "id" in role and not videos:
        known["ids"] = table.text(role["id"])
        table.refuse(pd.Index(known["ids"]).duplicated(), role["id"], "an earlier row has the same id.")
    if isinstance(source, Images):
        return Dataset(source, targets, **known)
    # Several faces may share an image, but a face that is listed twice would count twice.
    if len(set(source)) < len(source):
        faces = pd.DataFrame({"": source, **box}).join(table.cells[timing].reset_index(drop=True))
        if np.ndim(targets) == 3:
            faces = faces.join(pd.DataFrame(np.reshape(targets, (len(table), -1))))
        table.refuse(faces.duplicated(), role["image"], "an earlier row names it too, so delete one of them.")
    mixed = [name.lower().endswith(VIDEO_SUFFIXES) != videos for name in source]
    table.refuse(np.array(mixed), role["image"], "list images and videos in separate tables.")
    dataset = request.dataset(source, targets, **known)
    return frames(dataset, request.rate, _span(table, timing)) if videos else dataset


def is_muct(request: Request) -> bool:
    names = request.root.glob("images/i[0-9][0-9][0-9][q-z][a-e]-[fm][gn].jpg")
    return bool(request.files("labels.csv")) and any(names)


def read_muct(request: Request) -> Dataset:
    faces = read_labels(request)
    return faces.replace(attributes=faces.attributes.replace({"sex": {"f": "female", "m": "male"}}))


def _roles(table: Table, request: Request) -> dict[str, str]:
    return roles(table, request.columns_in(table) | request.unjoined)


def _other_label_columns(table: Table, column: str) -> list[str]:
    """A note, if the targets were guessed from among several columns."""
    first, *others = class_columns(table) or [""]
    note = (
        f"The labels come from the column {column}, and not from {', '.join(others)}; choose with columns=."
    )
    return [note] if column == first and others else []


def _check_against_folders(table: Path, files: list[str], targets: np.ndarray) -> None:
    """A table that was only found, and not asked for, might hold a model's answers in place of the truth."""
    read = functools.cache(read_class)
    named = functools.cache(meaning)
    for file, folder, target in zip(files, folder_classes(files, None), targets.tolist(), strict=True):
        if {named(folder), read(target)} == {0, 1}:
            raise InputError(
                f"{table} labels {file} as {target!r}, against its folder; "
                'give the path of the table to trust it, or format="folders" to ignore it.'
            )


def _holds_targets(request: Request, name: str) -> bool:
    try:
        table = read_table(request.file(name))
        role = _roles(table, request)
        return "image" in role and bool({"target", "subject"} & set(role) or point_columns(table.columns))
    except InputError:
        # A table that cannot be read is passed over only if something else describes the files.
        named = request.pattern or any(scheme.matches(request) for scheme in NAMING_SCHEMES.values())
        return not (named or any(folder_classes(request.files(*MEDIA_SUFFIXES), request.classes)))


def _by_folder(source: Images | list[str], request: Request) -> list[str | None] | None:
    """The classes of a table that has none, if its files lie in folders that are named for them."""
    if isinstance(source, Images):
        return None
    found = folder_classes(source, request.classes)
    named = all(found) and (request.classes or any(meaning(name) is not None for name in set(found)))
    return found if named else None


def _images(table: Table, column: str | None, request: Request) -> Images | list[str]:
    if column is None:
        raise InputError(
            f"Found no column of images among {table.columns[:8]} in {table.name}; call it image, "
            'or name it with columns={"image": ...}. A log without images needs a column called time.'
        )
    cells = table.filled(column)
    if isinstance(cells.iloc[0], dict | bytes):
        return Images([cell["bytes"] if isinstance(cell, dict) else cell for cell in cells])
    if re.match(r"(\d+ +){15}", str(cells.iloc[0])):
        return Images(_written_pixels(table, column))
    return locate(table, column, request)


def _written_pixels(table: Table, column: str) -> np.ndarray:
    """Square grey images written as numbers in one cell, as in Kaggle's Facial Keypoints Detection."""
    cells = table.cells[column]
    problem = "expected a square image as numbers from 0 to 255 (Excel cuts cells at 32,767 characters)."
    table.refuse(~cells.str.fullmatch(r"[0-9 ]+").to_numpy(bool), column, problem)
    side = math.isqrt(len(cells.iloc[0].split()))
    images = np.empty((len(cells), side * side), np.uint8)
    for row, cell in enumerate(cells):
        pixels = np.fromstring(cell, np.int64, sep=" ")
        if len(pixels) != side * side or pixels.max() > 255:
            raise table.error(row, f"found {len(pixels)} pixels up to {pixels.max()}; {problem}")
        images[row] = pixels
    return images.reshape(-1, side, side)


def _span(table: Table, timing: list[str]) -> Span | None:
    """Which frames of its clip each row labels: one by its number or time, or those from start to end in seconds."""
    if not timing:
        return None
    spans = timing[0] in ("start", "end")
    columns = [table.column("start"), table.column("end")] if spans else timing[:1]
    numbered = columns == ["frame"]
    values = table.numbers(columns) if numbered else np.column_stack([read_times(table, c) for c in columns])
    for column, numbers in zip(columns, values.T, strict=True):
        table.refuse(~np.isfinite(numbers) | (numbers < 0), column, "expected a number, 0 or more.")

    def span(clip: Clip, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = replace(table, cells=table.cells.iloc[rows])
        if numbered:
            numbers = values[rows, 0]
            problem = f"the clip has the frames 0 to {len(clip.times) - 1}."
            own.refuse((numbers >= len(clip.times)) | (numbers % 1 != 0), "frame", problem)
            return numbers.astype(int), numbers.astype(int) + 1
        if not spans:
            nearest = np.searchsorted((clip.times[1:] + clip.times[:-1]) / 2, values[rows, 0])
            problem = f"the clip ends at {clip.times[-1]:.1f} seconds."
            own.refuse(values[rows, 0] > clip.times[-1] + 1, columns[0], problem)
            own.refuse(pd.Index(nearest).duplicated(), columns[0], "an earlier row labels the same frame.")
            return nearest, nearest + 1
        problem = f"expected seconds from start to end, in a clip of {clip.times[-1]:.1f}."
        start, end = values[rows].T
        own.refuse((end > clip.times[-1] + 2) | (end <= start), "end", problem)
        first, stop = np.searchsorted(clip.times + 1e-3, [start, end])
        order = np.argsort(first, kind="stable")
        overlaps = order[1:][first[order][1:] < stop[order][:-1]]
        own.refuse(np.isin(np.arange(len(rows)), overlaps), "start", "that lies within another row's span.")
        return first, stop

    return span
