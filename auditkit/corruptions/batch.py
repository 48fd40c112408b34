"""Images of one shape with their random draws: what every built-in effect is given."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial, wraps
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor

from auditkit.attacks.seeded_random import uniform
from auditkit.similarity.faces import LUMA

Images = np.ndarray | list[np.ndarray]  # uint8, N×H×W×C

S = TypeVar("S")

_MOST_IMAGES = 256
_CACHED_VALUES = 1_000_000
_NOISE_STARTS = 1 << 20


@dataclass(frozen=True, eq=False)
class Batch:
    """`images` are each uint8 H×W×C, and must not be changed. `eyes` is N×2×2 and `boxes` N×4, or NaN.

    A *field* is a tensor with one value for each pixel of each image, N×1×h×w. A smooth one is worked out on fewer
    pixels than the image has.
    """

    images: list[np.ndarray]
    eyes: np.ndarray
    boxes: np.ndarray
    numbers: Callable[[int], np.ndarray]  # so many draws from [0, 1) for each image, the same at every call
    frame_numbers: Callable[[int], np.ndarray]  # the same, but never shared by the frames of a clip
    seconds: np.ndarray  # each image's time in its clip

    def __getitem__(self, rows: slice) -> "Batch":
        numbers, frame_numbers = (
            partial(_at_rows, each, rows) for each in (self.numbers, self.frame_numbers)
        )
        return Batch(
            self.images[rows], self.eyes[rows], self.boxes[rows], numbers, frame_numbers, self.seconds[rows]
        )

    @property
    def size(self) -> tuple[int, int]:
        return self.images[0].shape[0], self.images[0].shape[1]

    @property
    def channels(self) -> int:
        return self.images[0].shape[2]

    @property
    def side(self) -> int:
        """The shorter side, which is the unit of every length in an effect."""
        return min(self.size)

    @cached_property
    def column(self) -> np.ndarray:
        """All the images as one, NH×W×C, so that one call of OpenCV changes them all."""
        return self.images[0] if len(self.images) == 1 else np.concatenate(self.images)

    def split(self, column: np.ndarray) -> np.ndarray:
        """A new `column` as N×H×W×C."""
        return column.reshape(-1, *self.size, self.channels)

    def with_channels(self, images: Iterable[np.ndarray]) -> list[np.ndarray]:
        """OpenCV's results as H×W×C, since it drops the last axis of a grey image."""
        return [image.reshape(*image.shape[:2], self.channels) for image in images]

    def faces(self) -> tuple[np.ndarray, np.ndarray]:
        """The top and left, and the height and width, of each face's box within its image, or of the image."""
        start, end = (
            np.nan_to_num(self.boxes[:, part][:, ::-1]).clip(0, self.size) for part in ([0, 1], [2, 3])
        )
        known = (end - start >= 1).all(axis=1, keepdims=True)
        return np.where(known, start, 0).astype(int), np.where(known, end - start, self.size).astype(int)

    def camera_colour(self, rgb: Any) -> np.ndarray:
        """One colour, or one per image, as this camera sees it: ?×C."""
        colours = np.reshape(rgb, (-1, 3))
        return colours if self.channels == 3 else colours @ np.array([LUMA]).T

    def axes(self, most: int | None = None) -> tuple[Tensor, Tensor]:
        """Each pixel's x (w) and y (h×1) from the centre, in shorter sides, for a field whose side is at `most` so."""
        scale = min((most or self.side) / self.side, 1)
        counts = [round(length * scale) for length in self.size]
        y, x = (
            (torch.arange(count) - (count - 1) / 2) * (length / count / self.side)
            for count, length in zip(counts, self.size, strict=True)
        )
        return x, y[:, None]

    def uniform(self, count: int) -> Tensor:
        """The same draws as `numbers`, as `count`×N×1×1×1."""
        return torch.from_numpy(self.numbers(count)).T.reshape(count, -1, 1, 1, 1)

    def noise(self, channels: int) -> Iterator[np.ndarray]:
        """Standard normal H×W×`channels` for each image. Each takes its own stretch of one long sequence, which
        is several times faster than a generator for each."""
        length = channels * self.size[0] * self.size[1]
        normals = _normals(-(-length // _NOISE_STARTS) + 1)
        for start in (self.frame_numbers(1)[:, 0] * _NOISE_STARTS).astype(int):
            planes = normals[start : start + length].reshape(channels, *self.size)
            yield planes[0] if channels == 1 else cv2.merge(list(planes))

    def as_column(self, field: Tensor, scale: float = 255) -> np.ndarray:
        """A field that is nowhere negative, times `scale`, as bytes at the images' size: NH×W."""
        values = cv2.convertScaleAbs(field.numpy().reshape(-1, field.shape[3]), alpha=scale)
        if field.shape[2:] == self.size:
            return values
        enlarged = [cv2.resize(each, self.size[::-1]) for each in values.reshape(-1, *field.shape[2:])]
        return enlarged[0] if len(enlarged) == 1 else np.concatenate(enlarged)

    def scaled(self, gain: np.ndarray, most: float = 1) -> np.ndarray:
        """The `column` times a grey column of bytes, in which 255 stands for `most`."""
        return cv2.multiply(self.column, self.in_every_channel(gain), scale=most / 255)

    def in_every_channel(self, grey: np.ndarray) -> np.ndarray:
        return grey if self.channels == 1 else cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def batches(
    name: str,
    images: Sequence[np.ndarray],
    keys: np.ndarray,
    eyes: np.ndarray,
    boxes: np.ndarray,
    clip_keys: np.ndarray,
    seconds: np.ndarray,
) -> Iterator[tuple[list[int], Batch]]:
    """The images in batches of one shape, each with its positions in `images`."""
    for_clips = cache(lambda count: draws(name, clip_keys, count).numpy())
    for_frames = cache(lambda count: draws(name, keys, count).numpy())
    by_shape = defaultdict(list)
    for position, image in enumerate(images):
        by_shape[image.shape].append(position)
    for positions in by_shape.values():
        for start in range(0, len(positions), _MOST_IMAGES):
            rows = positions[start : start + _MOST_IMAGES]
            alike = [np.ascontiguousarray(images[row]) for row in rows]
            numbers, frame_numbers = (partial(_at_rows, each, rows) for each in (for_clips, for_frames))
            yield rows, Batch(alike, eyes[rows], boxes[rows], numbers, frame_numbers, seconds[rows])


def in_cached_parts(effect: Callable[[Batch, S], Images]) -> Callable[[Batch, S], Images]:
    """For an effect that makes several passes over a whole batch, which is fastest while that stays in the cache."""

    @wraps(effect)
    def by_part(batch: Batch, setting: S) -> Images:
        step = max(1, _CACHED_VALUES // batch.images[0].size)
        parts = (slice(start, start + step) for start in range(0, len(batch.images), step))
        return [image for part in parts for image in effect(batch[part], setting)]

    return by_part


def _at_rows(numbers: Callable[[int], np.ndarray], rows: list[int] | slice, count: int) -> np.ndarray:
    return numbers(count)[rows]


def draws(name: str, keys: np.ndarray, count: int) -> Tensor:
    """N×`count` values in (0, 1). Severity plays no part, so only the strength differs between levels."""
    return (uniform(torch.from_numpy(np.array(keys, np.int64)), [count], name) + 1) / 2


@cache
def _normals(blocks: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(blocks * _NOISE_STARTS, np.float32)
