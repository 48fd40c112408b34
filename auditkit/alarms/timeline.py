"""A dataset's frames in the order of time, with their spans, and the episodes that their labels make."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from auditkit.datasets.times import time_order

# Times that differ by less are equal, so that 30 steps of 1/30 make a second whatever their rounding.
TOLERANCE = 1e-6
GAP_SECONDS, GAP_STEPS = 1.0, 5  # a gap that is longer than both cuts a clip in two
LONGEST_DROPOUT = 60  # seconds; a longer gap is more likely a stop, or another drive


@dataclass(frozen=True, eq=False)
class Runs:
    """Unbroken runs of frames, each from `first` up to but not including `stop`."""

    first: np.ndarray
    stop: np.ndarray

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, chosen: np.ndarray) -> "Runs":
        return Runs(self.first[chosen], self.stop[chosen])

    def __and__(self, other: "Runs") -> "Runs":
        """The frames in both, cut wherever either is. Neither may have empty runs, or runs that overlap."""
        few, many = sorted((self, other), key=len)
        starts = np.searchsorted(many.stop, few.first, "right")
        counts = np.searchsorted(many.first, few.stop) - starts
        theirs = np.arange(counts.sum()) + (starts + counts - counts.cumsum()).repeat(counts)
        return Runs(
            np.maximum(few.first.repeat(counts), many.first[theirs]),
            np.minimum(few.stop.repeat(counts), many.stop[theirs]),
        )

    @classmethod
    def of(cls, mask: np.ndarray) -> Self:
        edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
        return cls(edges[::2].copy(), edges[1::2].copy())

    @classmethod
    def at(cls, frames: np.ndarray) -> Self:
        """The runs that these distinct frames make, in whatever order they come."""
        frames = np.sort(frames) if (frames[1:] < frames[:-1]).any() else frames
        lasts = np.flatnonzero(np.diff(frames) > 1)
        first, last = np.append(frames[:1], frames[lasts + 1]), np.append(frames[lasts], frames[-1:])
        return cls(first.astype(int), last.astype(int) + 1)

    @property
    def frames(self) -> int:
        return int((self.stop - self.first).sum())

    @cached_property
    def onsets(self) -> "Runs":
        """The first frame of each."""
        return Runs(self.first, self.first + 1)

    def holds(self, frames: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.first, frames, "right") > np.searchsorted(self.stop, frames, "right")

    def mask(self, frames: int) -> np.ndarray:
        """Which of this many frames lie in any run. The runs must be in order, and may overlap or be empty."""
        stop = np.maximum.accumulate(np.maximum(self.stop, self.first))
        first = np.maximum(self.first, np.append(0, stop[:-1]))
        edges = np.concatenate([[0], np.column_stack([first, stop]).ravel(), [frames]])
        return np.repeat(np.arange(len(edges) - 1) % 2 == 1, np.diff(edges))


@dataclass(frozen=True, eq=False)
class Timeline:
    """N frames, clip after clip. A segment is a clip, or a part of one between long gaps."""

    rows: np.ndarray  # each frame's row in its dataset
    times: np.ndarray  # in its own clip, in seconds
    clock: np.ndarray  # N+1 seconds with the segments laid end to end, so that its steps are the spans
    bounds: np.ndarray  # the first frame of each segment, and then N
    step: float  # the median of the clips' median steps; 0 if no clip has two frames
    dropouts: float  # the seconds without frames, in gaps that cut a clip and are too short to be a stop

    @classmethod
    def of(cls, clips: np.ndarray, times: np.ndarray, kept: np.ndarray | None = None) -> Self:
        """From an integer code and a time for each row of a dataset, and a mask of the rows to keep."""
        rows = time_order(clips, times)
        rows = rows if kept is None or kept.all() else rows[kept[rows]]
        if len(rows) < len(times) or (rows[1:] < rows[:-1]).any():
            clips, times = clips[rows], times[rows]
        edges = np.concatenate([[0], np.flatnonzero(clips[1:] != clips[:-1]) + 1, [len(rows)]])
        clock, firsts, usuals, dropouts = np.zeros(len(rows) + 1), [], [], 0.0
        for first, stop in pairwise(edges.tolist()):
            steps = np.diff(times[first:stop])
            usual = float(np.median(steps)) if len(steps) else 0.0
            gaps = np.flatnonzero(steps > max(GAP_SECONDS, GAP_STEPS * usual) + TOLERANCE)
            usuals += [usual] if usual else []
            dropouts += float((steps[gaps] - usual)[steps[gaps] <= LONGEST_DROPOUT].sum())
            for start, end in pairwise([first, *(first + 1 + gaps).tolist(), stop]):
                clock[start:end] = clock[start] + (times[start:end] - times[start])
                clock[end] = clock[end - 1] + usual
                firsts.append(start)
        return cls(
            rows, times, clock, np.array([*firsts, len(rows)]), float(np.median(usuals or 0)), dropouts
        )

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def in_order(self) -> bool:
        """Whether the frames are the dataset's first rows, as they lie."""
        return self.rows[-1] == len(self) - 1 and bool((self.rows[1:] > self.rows[:-1]).all())

    def ordered(self, values: np.ndarray) -> np.ndarray:
        """A column of the dataset, for each frame."""
        return values[: len(self)] if self.in_order else values[self.rows]

    def spans(self, frames: np.ndarray | slice) -> np.ndarray:
        """The seconds for which each of these frames stands."""
        return self.clock[1:][frames] - self.clock[:-1][frames]

    def runs(self, on: np.ndarray) -> Runs:
        """The unbroken runs of a mask. None crosses from one segment into the next."""
        return Runs.of(on) & Runs(self.bounds[:-1], self.bounds[1:])

    def joined(self, runs: Runs, near: np.ndarray) -> Runs:
        """The runs, where each that is `near` the next one, and in its segment, is one with it."""
        if len(runs) < 2:
            return runs
        ends = ~near | (self.segment_stop(runs.first[:-1]) <= runs.first[1:])
        return Runs(runs.first[np.append(True, ends)], runs.stop[np.append(ends, True)])

    def segment_start(self, frames: np.ndarray) -> np.ndarray:
        return self.bounds[np.searchsorted(self.bounds, frames, "right") - 1]

    def segment_stop(self, frames: np.ndarray) -> np.ndarray:
        """For each of these frames, the one after the last of its segment."""
        return self.bounds[np.searchsorted(self.bounds, frames, "right")]

    def reaching(self, frames: np.ndarray, seconds: float) -> np.ndarray:
        """For each of these frames, the first one that lies at least `seconds` after it."""
        if not seconds:
            return frames
        return np.maximum(np.searchsorted(self.clock, self.clock[frames] + seconds - TOLERANCE), frames)

    def extended(self, runs: Runs, seconds: float) -> Runs:
        """Each run, with the frames of its segment that come less than `seconds` after its end."""
        return Runs(runs.first, np.minimum(self.reaching(runs.stop, seconds), self.segment_stop(runs.first)))

    def seconds(self, runs: Runs) -> np.ndarray:
        """From each run's first frame to the end of the span of its last."""
        return self.clock[runs.stop] - self.clock[runs.first]

    def episodes(self, drowsy: np.ndarray, min_episode: float) -> Runs:
        """The runs of frames that are labelled drowsy, and last `min_episode` seconds or more."""
        runs = self.runs(drowsy)
        return runs[self.seconds(runs) >= min_episode - TOLERANCE]
