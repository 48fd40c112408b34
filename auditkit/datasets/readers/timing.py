"""Times for rows that are not video: from a table's time column, or from frame numbers and a rate."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets.classes import class_key, meaning
from auditkit.datasets.dataset import Dataset
from auditkit.datasets.logs import factorized
from auditkit.datasets.readers.request import Request
from auditkit.datasets.tables.files import TEXT
from auditkit.datasets.tables.numbers import are_numbers, stray_words
from auditkit.datasets.tables.table import Table
from auditkit.datasets.times import doubled_rows, in_seconds, time_order

TIME_NAMES = ("time", "times", "timestamp", "seconds", "time_s", "t")
FRAME_NAMES = ("frame", "frame_number", "frame_index", "frame_id")
LONGEST_STEP = 8  # seconds; a longer one is more likely a count of milliseconds


def time_column(table: Table) -> str | None:
    """The column of a usual name that holds times, and not groups such as day and night."""
    for column in filter(None, map(table.find, TIME_NAMES)):
        cells = table.cells[column].head(100).dropna()
        if cells.dtype.kind in "iufmM":
            return column
        # A stray word among numbers is a mistake to point out, and does not make them groups.
        if cells.dtype == TEXT and (are_numbers(cells) or stray_words(cells) or _is_clock(cells)):
            return column
    return None


def read_times(table: Table, column: str) -> np.ndarray:
    """Seconds, from numbers, from 0:01:30.5, or from dates with a time of day."""
    cells = table.filled(column)
    if cells.dtype.kind in "mM":
        times = in_seconds(cells)
    elif cells.dtype == TEXT and _is_clock(cells.head(100)):
        parsed: pd.Series
        if "-" in cells.iloc[0]:
            parsed = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
        else:
            parsed = pd.to_timedelta(cells.str.replace(",", ".").astype(object), errors="coerce")
        table.refuse(parsed.isna(), column, "expected seconds, 00:01:30.5 or 2024-05-31 22:01:30.5.")
        times = in_seconds(parsed)
    else:
        times = table.numbers([column])[:, 0]
        table.refuse(~np.isfinite(times), column, "expected a number of seconds.")
    return times


def frame_times(table: Table, column: str, clips: np.ndarray | None, guessed: bool) -> np.ndarray:
    """`read_times`, where each frame of a clip must have its own. `guessed` says that the user named no column."""
    times = read_times(table, column)
    codes = np.zeros(len(table), int) if clips is None else factorized(clips)[0]
    doubled = np.zeros(len(table), bool)
    doubled[doubled_rows(codes, times)] = True
    problem = "an earlier row of its clip has that time; delete one, or give each recording its own clip."
    table.refuse(doubled, column, problem)
    order = time_order(codes, times)[:100_000]
    steps = np.diff(times[order])[np.diff(codes[order]) == 0]
    if guessed and len(steps) and np.median(steps) > LONGEST_STEP:
        raise InputError(
            f"The column {column} of {table.name} rises by {np.median(steps):g} a frame, which looks like "
            f"milliseconds; convert it to seconds or, if it is in seconds, give columns={{'time': {column!r}}}."
        )
    return times


def distinct_rows(table: Table, column: str) -> tuple[Table, np.ndarray]:
    """The first row with each value of a column, and each row's place among those. It spares work on a long log."""
    codes = pd.factorize(table.cells[column], use_na_sentinel=False)[0]
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    return replace(table, cells=table.cells.iloc[firsts]), codes


def with_frame_times(dataset: Dataset, request: Request) -> Dataset:
    """Times for numbered frames, at `rate` a second.

    The number is the attribute `frame`, or else the last in the file's name. The clip is the attribute `clip`, or
    else the rest of the path, without a folder that only names the class.
    """
    assert request.rate is not None
    attributes, clips = dataset.attributes, dataset.clips
    used = [name for name in FRAME_NAMES if name in attributes][:1]
    names: Any = None
    if dataset.has_images:
        names = pd.Series(request.relative_paths(dataset)).str.extract(r"^(.*?)(\d+)[^\d/]*\.\w+$")
    if not used and names is None:
        raise InputError("Found rate= but no frame numbers; add a column called frame.")
    numbers = pd.to_numeric(attributes[used[0]] if used else names[1], errors="coerce")
    if numbers.hasnans:
        raise InputError(
            f"Found rate= but no frame number for {str(dataset.ids[numbers.isna()][0])!r}; number the files, or "
            'give a column called frame or a pattern such as "{clip}/{frame}.png".'
        )
    if clips is None and "clip" in attributes:
        clips, used = attributes["clip"].to_numpy(), [*used, "clip"]
    elif clips is None and names is not None and not names[0].hasnans:
        clips = names[0].map({stem: _clip_name(stem, request) for stem in names[0].unique()}).to_numpy()
    times = numbers.to_numpy(float) / request.rate
    return dataset.replace(clips=clips, times=times, attributes=attributes.drop(columns=used))


def _clip_name(stem: str, request: Request) -> str:
    """Frames that were sorted into folders by class still belong to one recording."""
    classes = {*map(class_key, request.classes or ())}
    *folders, name = stem.split("/")
    kept = [each for each in folders if meaning(each) is None and class_key(each) not in classes]
    return "/".join([*kept, name]).rstrip("/_-. ") or "clip"


def _is_clock(cells: pd.Series) -> bool:
    return bool(cells.str.contains(r"\d:\d\d:\d\d").any())
