"""Times for rows that are not video: from a table's time column, or from frame numbers and a rate."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets.classes import class_key, meaning
from auditkit.datasets.dataset import Dataset
from auditkit.datasets.readers.request import Request
from auditkit.datasets.tables.files import TEXT
from auditkit.datasets.tables.numbers import are_numbers, stray_words
from auditkit.datasets.tables.table import Table
from auditkit.datasets.times import (
    LONGEST_STEP,
    across_midnight,
    doubled_rows,
    in_seconds,
    shared_clips,
    time_order,
    usual_step,
)

TIME_NAMES = ("time", "times", "timestamp", "seconds", "t")
FRAME_NAMES = ("frame", "frame_number", "frame_index", "frame_id")
PER_SECOND = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e3, "millis": 1e3, "us": 1e6, "µs": 1e6, "ns": 1e9}
_UNIT = re.compile(rf"(?P<stem>.+?)(?:_|_?[(\[])(?P<unit>{'|'.join(PER_SECOND)})[)\]]?")
_CLOCK = r"\d:\d\d[:.,]\d"
UNIX_TIMES = 1e9, 4e9  # in seconds, from 2001 to 2096


def time_column(table: Table) -> str | None:
    """The column of a usual name, with or without a unit, that holds times and not groups such as day and night."""
    with_unit = [
        name for name in table.columns if (found := _UNIT.fullmatch(name)) and found["stem"] in TIME_NAMES
    ]
    for column in [*filter(None, map(table.find, TIME_NAMES)), *with_unit]:
        cells = table.cells[column].head(100).dropna()
        if cells.dtype.kind in "iufmM":
            return column
        # A stray word among numbers is a mistake to point out, and does not make them groups.
        if cells.dtype == TEXT and (are_numbers(cells) or stray_words(cells) or _is_clock(cells)):
            return column
    return None


def read_times(table: Table, column: str) -> np.ndarray:
    """Seconds, from 0:01:30.5, from dates with a time of day, or from numbers.

    Numbers are in the unit that the header names, or in the one that makes them a Unix time, or else in seconds.
    """
    cells = table.filled(column)
    if cells.dtype.kind in "mM":
        return in_seconds(cells)
    if _is_clock(cells):
        parsed: pd.Series
        if "-" in cells.iloc[0]:
            parsed = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
        else:
            clocks = cells.str.replace(",", ".").str.replace(r"^(\d+:\d\d\.)", r"0:\1", regex=True)
            parsed = pd.to_timedelta(clocks.astype(object), errors="coerce")
        table.refuse(parsed.isna(), column, "expected seconds, 00:01:30.5 or 2024-05-31 22:01:30.5.")
        return in_seconds(parsed)
    numbers = table.numbers([column])[:, 0]
    table.refuse(~np.isfinite(numbers), column, "expected a number of seconds.")
    unix = [each for each in PER_SECOND.values() if UNIX_TIMES[0] <= numbers[0] / each < UNIX_TIMES[1]]
    named = _UNIT.fullmatch(column)
    scale = PER_SECOND[named["unit"]] if named else unix[0] if unix else 1
    return (in_seconds(cells) if cells.dtype.kind == "f" else numbers) / scale


def clips_and_times(
    table: Table, time: str, clip: str | None, subject: str | None
) -> tuple[pd.Categorical | None, np.ndarray]:
    """Each row's clip and seconds, from these columns. Without a clip, each subject has one.

    A clip's name that several subjects use at the same times becomes one for each, as "subject/clip".
    """
    times, named = read_times(table, time), clip or subject
    clips = None if named is None else coded_names(table, named)
    if clips is not None and clip and subject:
        people = coded_names(table, subject)
        if len(shared := shared_clips(clips.codes, people.codes, times)):
            owners = np.where(np.isin(clips.codes, shared), people.codes.astype(np.int64) + 1, 0)
            codes, pairs = pd.factorize(owners * len(clips.categories) + clips.codes)
            prefixes = ["", *(f"{name}/" for name in people.categories)]
            found = zip(*np.divmod(pairs, len(clips.categories)), strict=True)
            clips = pd.Categorical([prefixes[who] + clips.categories[which] for who, which in found])[codes]
    if _is_clock(table.cells[time]):
        times = across_midnight(_codes(clips, len(table)), times)
    return clips, times


def timed_rows(
    table: Table, role: Mapping[str, str], guessed: bool
) -> tuple[pd.Categorical | None, np.ndarray]:
    """`clips_and_times` for a dataset, in which a clip is one recording. `guessed`: the user named no time column."""
    column = role["time"]
    clips, times = clips_and_times(table, column, role.get("clip"), role.get("subject"))
    codes = _codes(clips, len(table))
    if ((times[1:] <= times[:-1]) & (codes[1:] == codes[:-1])).any():
        _refuse_mixed(table, codes, times, (name for name in table.columns if name not in role.values()))
    doubled = np.zeros(len(table), bool)
    doubled[doubled_rows(codes, times)] = True
    problem = "an earlier row of its clip has that time; delete one, or give each recording its own clip."
    table.refuse(doubled, column, problem)
    in_numbers = table.cells[column].dtype.kind not in "mM" and not _is_clock(table.cells[column])
    if (
        guessed
        and in_numbers
        and not _UNIT.fullmatch(column)
        and (step := usual_step(codes, times)) > LONGEST_STEP
    ):
        raise InputError(
            f"The column {column} of {table.name} rises by {step:g} a frame, which looks like milliseconds; "
            f"call it {column}_ms or, if it is in seconds, {column}_s."
        )
    return clips, times


def _refuse_mixed(table: Table, clips: np.ndarray, times: np.ndarray, others: Iterable[str]) -> None:
    """Refuse recordings that lie one after another in the table, but would be shuffled into one clip by their times.

    They show as a column that changes only where the time starts again, and all the time once the rows are sorted.
    """
    restarts = (times[1:] <= times[:-1]) | (clips[1:] != clips[:-1])
    if restarts.mean() > 0.1:  # the rows are in no order
        return
    order = time_order(clips, times)
    ordered, sizes = clips[order][1:], np.bincount(clips)
    for name in others:
        if pd.api.types.is_scalar(table.cells[name].iloc[0]):
            codes = pd.factorize(table.cells[name])[0]
            changes = np.bincount(ordered[np.diff(codes[order]) != 0], minlength=len(sizes))
            if restarts[np.diff(codes) != 0].all() and (changes > np.maximum(sizes / 4, 10)).any():
                raise InputError(
                    f"In {table.name}, the time starts again where {name} changes, within one clip. If {name} names "
                    "the recording, call it clip; otherwise keep the rows of one of its values."
                )


def _codes(clips: pd.Categorical | None, count: int) -> np.ndarray:
    return np.zeros(count, np.int8) if clips is None else clips.codes


def frame_ids(clips: pd.Categorical | None, numbers: np.ndarray) -> pd.Series:
    """A name for each row, as a video's frames have: its clip, # and its number."""
    names = "clip" if clips is None else pd.Series(clips.categories, dtype=TEXT).array.take(clips.codes)
    return names + ("#" + pd.Series(numbers).astype(TEXT).str.removesuffix(".0"))


def coded_names(table: Table, column: str) -> pd.Categorical:
    """`Table.names`, as categories."""
    table.filled(column)
    distinct, places = distinct_rows(table, column)
    return pd.Categorical(distinct.names(column))[places]


def distinct_rows(table: Table, column: str) -> tuple[Table, np.ndarray]:
    """The first row with each value of a column, and each row's place among those. It spares work on a long log."""
    codes = pd.factorize(table.cells[column], use_na_sentinel=False)[0].astype(np.int32)
    firsts = np.flatnonzero(np.append(True, codes[1:] > np.maximum.accumulate(codes)[:-1]))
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
    return cells.dtype == TEXT and bool(cells.head(100).str.contains(_CLOCK).any())
