"""Hiding a face in a crowd: the blur of faces="blur".

A face shrunk to 5×5 pixels still lets a pixel matcher find its owner at ten times chance and more, and one
that is safe shows nothing. So a picture is blurred across people: it is the mean of many who look alike.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from PIL import Image
from scipy.cluster import vq

from auditkit.datasets.images import as_picture

FEWEST_PEOPLE = 10  # in any mean
MOST_CROWDS = 24
PEOPLE_PER_CROWD = 4  # people who share a picture cannot be told apart, so no matcher names over 1 in 4
SIDE = 24
UNCOUNTED_SIDE = 8  # without subject ids, a crowd may be one person many times over
SHADE_SIDE, SHADE_STEP = 2, 16
_LOOK_SIDE = 8


def resized(image: np.ndarray, width: int, height: int | None = None) -> np.ndarray:
    """An H×W×C image of values from 0 to 255 as uint8 of another size, square unless `height` is given."""
    image = image if image.dtype == np.uint8 else image.round().clip(0, 255).astype(np.uint8)
    picture = as_picture(image)
    return np.atleast_3d(
        np.asarray(picture.resize((width, height or width), Image.Resampling.BILINEAR, reducing_gap=2))
    )


def mean_by_person(values: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The mean over the first axis in which each person, a code in `people`, counts once."""
    weights = 1 / np.bincount(people)[people]
    return np.einsum("n,n...->...", (weights / weights.sum()).astype(np.float32), values.astype(np.float32))


def in_turns(rows: np.ndarray, keys: np.ndarray, people: np.ndarray) -> np.ndarray:
    """`rows` in a seeded order in which everyone has a turn before anyone has a second."""
    rows = rows[np.lexsort([keys[rows], people[rows]])]
    turn = np.arange(len(rows)) - np.searchsorted(people[rows], people[rows])
    return rows[np.lexsort([keys[rows], turn])]


@dataclass(frozen=True, eq=False)
class Crowd:
    """The images among which a face can hide."""

    images: np.ndarray  # N×S×S×C, from 0 to 255, where 8 divides S
    people: np.ndarray  # codes
    counted: bool  # whether `people` are subject ids, and not a guess from clips and duplicates

    @cached_property
    def size(self) -> int:
        return len(np.unique(self.people))

    @cached_property
    def _looks(self) -> np.ndarray:
        return _looks(self.images)

    def blend(self, images: np.ndarray, people: np.ndarray) -> np.ndarray:
        """The mean of some images, joined by the most alike of other people until there are enough."""
        mean = mean_by_person(images, people)
        if self.size < FEWEST_PEOPLE:
            shade = resized(mean.mean(axis=2, keepdims=True), SHADE_SIDE)
            return shade // SHADE_STEP * SHADE_STEP + SHADE_STEP // 2
        present = np.unique(people)
        if (missing := FEWEST_PEOPLE - len(present)) > 0:
            nearest = np.argsort(np.square(self._looks - _looks(mean[None])).sum(axis=1), kind="stable")
            nearest = nearest[~np.isin(self.people[nearest], present)]
            others = nearest[np.sort(np.unique(self.people[nearest], return_index=True)[1])[:missing]]
            joined = (len(present) * mean + self.images[others].sum(axis=0, dtype=float)) / FEWEST_PEOPLE
            # A rare skin tone or light must not be washed out by those who join it.
            mean = joined + (mean - joined).mean(axis=(0, 1))
        return self.shrunk(mean)

    def shrunk(self, mean: np.ndarray) -> np.ndarray:
        return resized(mean, SIDE if self.counted else UNCOUNTED_SIDE)

    def stand_ins(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """A few blends of look-alikes, and which of them stands for each image."""
        count = MOST_CROWDS if self.size < FEWEST_PEOPLE else min(self.size // PEOPLE_PER_CROWD, MOST_CROWDS)
        centres = vq.kmeans(self._looks, self._looks[_far_apart(self._looks, count)], thresh=0.1)[0]
        codes = pd.factorize(vq.vq(self._looks, centres)[0])[0]
        members = (codes == code for code in range(codes.max() + 1))
        return codes, [self.blend(self.images[own], self.people[own]) for own in members]


def _looks(images: np.ndarray) -> np.ndarray:
    """Coarse grey pictures, which hold lightness, lighting and pose. Colour would sort by person."""
    count, side = images.shape[:2]
    rows = images.reshape(count, _LOOK_SIDE, side // _LOOK_SIDE, -1).mean(axis=2, dtype=np.float32)
    return rows.reshape(count, _LOOK_SIDE**2, -1).mean(axis=2)


def _far_apart(looks: np.ndarray, count: int) -> list[int]:
    """Starts for k-means that reach the rare looks too."""
    chosen, distance = [0], np.full(len(looks), np.inf)
    while len(chosen) < count:
        distance = np.minimum(distance, np.square(looks - looks[chosen[-1]]).sum(axis=1))
        chosen.append(int(distance.argmax()))
    return chosen
