"""The time of each frame in its clip."""

from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets.logs import factorized

MATCH_SECONDS = 0.0011
LONGEST_STEP = 8  # seconds from frame to frame; a longer one is more likely a count of milliseconds
DAY = 86_400


def in_seconds(given: Any) -> np.ndarray:
    """N finite floats, from numbers, durations or timestamps. Timestamps count from the start of 1970."""
    if np.ndim(given) != 1:
        raise InputError(f"Found times={given!r:.40}; give a list with the seconds of each frame.")
    values = pd.Series(given, copy=False).infer_objects()
    if values.dtype.kind == "M":
        values = values - pd.Timestamp(0, tz=None if values.dt.tz is None else "UTC")
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    try:
        times = values.to_numpy(float, na_value=np.nan, copy=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"Found times that are not numbers ({error}); give them in seconds.") from error
    if (missing := np.flatnonzero(~np.isfinite(times))).size:
        raise InputError(
            f"{missing.size} of the times are missing, first in row {missing[0]}; fill or drop them."
        )
    if values.dtype.kind == "f" and values.dtype.itemsize == 4 and times.any():
        # In float32, 30 steps of 1/30 miss a second by more than any tolerance, so the digits of noise go.
        noise = 3 * float(np.spacing(np.float32(np.abs(times).max())))
        times = times.round(max(3, -int(np.ceil(np.log10(noise)))))
    return times


def usual_step(clips: np.ndarray, times: np.ndarray) -> float:
    """The median seconds from one frame of a clip to the next; 0 if no clip has two. `clips` are integer codes."""
    rows = np.flatnonzero(clips <= clips[:100_000].max())  # the first clips will do, as all share one unit
    rows = rows[time_order(clips[rows], times[rows])]
    steps = np.diff(times[rows])[np.diff(clips[rows]) == 0]
    return float(np.median(steps)) if len(steps) else 0.0


def across_midnight(clips: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Times of day that go on past 24:00 in a clip that is shorter so. `clips` are integer codes."""
    order, later = time_order(clips, times), times.copy()
    for rows in np.split(order, np.flatnonzero(np.diff(clips[order])) + 1):
        steps = np.diff(times[rows])
        if times[rows[-1]] < DAY and steps.max(initial=0) > DAY / 2:
            later[rows[: steps.argmax() + 1]] += DAY
    return later


def shared_clips(clips: np.ndarray, people: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The clips in which two people's frames overlap in time, as where each driver has a "trip 1". All are codes."""
    starts = np.flatnonzero(np.append(True, (clips[1:] != clips[:-1]) | (people[1:] != people[:-1])))
    runs = pd.DataFrame(
        {"first": np.minimum.reduceat(times, starts), "last": np.maximum.reduceat(times, starts)}
    )
    spans = runs.groupby([clips[starts], people[starts]]).agg({"first": "min", "last": "max"})
    spans = spans.sort_values("first").droplevel(1)
    reached = spans["last"].groupby(level=0).cummax().groupby(level=0).shift()
    return np.unique(spans.index[spans["first"].to_numpy() <= reached.to_numpy()])


def time_order(clips: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The rows clip by clip, each in the order of time. `clips` are integer codes."""
    if ((clips[1:] > clips[:-1]) | ((clips[1:] == clips[:-1]) & (times[1:] >= times[:-1]))).all():
        return np.arange(len(clips), dtype=np.int32)
    order = np.argsort(clips, kind="stable").astype(np.int32)
    ordered = clips[order]
    for rows in np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1):
        rows[:] = rows[np.argsort(times[rows], kind="stable")]
    return order


def doubled_rows(clips: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The rising rows whose clip and time are those of an earlier row. `clips` are names."""
    codes = factorized(clips)[0].astype(np.int32)
    order = time_order(codes, times)
    codes, times = codes[order], times[order]
    return np.sort(order[1:][(codes[1:] == codes[:-1]) & (times[1:] == times[:-1])])


def refuse_doubled(clips: np.ndarray, times: np.ndarray) -> None:
    if (rows := doubled_rows(clips, times)).size:
        raise InputError(
            f"Found the time {times[rows[0]]:.15g} twice in the clip {str(clips[rows[0]])!r}, again in row "
            f"{rows[0]}; give each frame its own time, and each recording its own name in clips."
        )


def match_times(
    clips: np.ndarray, times: np.ndarray, other_clips: np.ndarray, other_times: np.ndarray
) -> np.ndarray:
    """For each frame, the other one of its clip at its time: -1 if there is none, and -2 if there are several.

    Clips are integer codes. Times match to the millisecond, to which logs and video containers round them.
    """
    if np.array_equal(clips, other_clips) and np.array_equal(times, other_times):
        return np.arange(len(times))
    found, others = np.full(len(times), -1), time_order(other_clips, other_times)
    order, sorted_clips = time_order(clips, times), other_clips[others]
    for rows in np.split(order, np.flatnonzero(np.diff(clips[order])) + 1):
        own = others[slice(*np.searchsorted(sorted_clips, [clips[rows[0]], clips[rows[0]] + 1]))]
        if len(own):
            reach = min(MATCH_SECONDS, np.diff(times[rows]).min(initial=1) / 2)
            first, stop = (np.searchsorted(other_times[own], times[rows] + side) for side in (-reach, reach))
            found[rows] = np.select(
                [stop == first, stop > first + 1], [-1, -2], own[first.clip(max=len(own) - 1)]
            )
    return found
