"""Each frame's place in its clip, and reading frames in the order of time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd

from auditkit.alarms.timeline import Timeline
from auditkit.corruptions import Builtin
from auditkit.corruptions.over_time import FrameTimes
from auditkit.datasets import Dataset
from auditkit.evaluation.reading import chunks, prefetched
from auditkit.models.threads import spread

_SEGMENT = 2**32  # the places that each segment has to itself


def seeded_keys(names: np.ndarray, seed: int) -> np.ndarray:
    """A number for each name that seeds its random draws, whatever the order of the names."""
    salted = np.array([f"{seed}/{name}" for name in names.tolist()], dtype=object)
    return (pd.util.hash_array(salted, categorize=False) >> np.uint64(1)).astype(np.int64)


@dataclass(frozen=True, eq=False)
class ClipFrames:
    """Some rows of a dataset, in time. A segment is a clip, a part of one between long gaps, or a lone image.

    It is worked out on the whole dataset, so a row keeps its place where damaged frames are left out.
    """

    places: np.ndarray  # rising by one from frame to frame, and by more than any window between segments
    times: FrameTimes | None  # None for images without times

    @classmethod
    def of(cls, dataset: Dataset, seed: int = 0) -> Self:
        if dataset.times is None:
            return cls(np.arange(len(dataset), dtype=np.int64) * _SEGMENT, None)
        codes, names = pd.factorize(np.asarray(dataset.clips))
        timeline = Timeline.of(codes, dataset.times)
        lengths = np.diff(timeline.bounds)
        segments, firsts = np.arange(len(lengths)).repeat(lengths), timeline.bounds[:-1].repeat(lengths)
        places, seconds = np.empty(len(dataset), np.int64), np.empty(len(dataset))
        places[timeline.rows] = segments * _SEGMENT + np.arange(len(dataset)) - firsts
        seconds[timeline.rows] = timeline.times - timeline.times[firsts]
        return cls(places, FrameTimes(seconds, seeded_keys(names, seed)[codes]))

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.places[rows], self.times and self.times[rows])

    @cached_property
    def order(self) -> np.ndarray:
        """The rows, segment after segment, each in the order of time."""
        return np.argsort(self.places, kind="stable")

    @property
    def segments(self) -> np.ndarray:
        return segment_at(self.places)

    def by_segment(self) -> list[np.ndarray]:
        """`order`, cut where each segment starts."""
        return np.split(self.order, np.flatnonzero(np.diff(self.segments[self.order])) + 1)

    def chunks(self, pixels: int, most: int) -> list[np.ndarray]:
        """`order` in runs that fit in memory, as `reading.chunks` gives them. None holds frames of two clips."""
        parts = [self.order] if self.times is None else self.by_segment()
        return [chunk for part in parts for chunk in chunks(part, pixels, most)]

    def shown(self, fault: Builtin, level: int, keys: np.ndarray) -> np.ndarray:
        """For each row of whole segments, the latest at which a camera with this fault gave a new picture."""
        assert self.times is not None
        order = self.order
        is_new = fault.new_frames(level, self.times[order], keys[order])
        is_new |= np.diff(self.segments[order], prepend=-1) != 0
        shown = np.empty_like(order)
        shown[order] = order[np.maximum.accumulate(np.where(is_new, np.arange(len(order)), 0))]
        return shown


def segment_at(places: np.ndarray) -> np.ndarray:
    return places // _SEGMENT


def read_in_order(
    data: Dataset, parts: Sequence[np.ndarray], again: bool = False
) -> Iterator[tuple[np.ndarray, list[np.ndarray | None]]]:
    """Each part with its images. A video goes through one decoder, which need not go back to a keyframe for each.

    With `again`, every image was readable earlier in the run, and must be still.
    """
    if data.streams:
        images = data.stream(np.concatenate(parts))
        read = zip(parts, spread(lambda rows: list(islice(images, len(rows))), parts, ahead=1), strict=True)
    else:
        read = zip(parts, (images for _, images in prefetched(data.read, parts)), strict=True)
    for rows, found in read:
        lost = again and any(image is None for image in found)
        yield rows, [*data.read_again(rows)] if lost else found
