"""Anonymisation for faces="blur": each picture is a mean over many people, as in the k-same method.

A face shrunk to 5×5 pixels still lets a pixel matcher find its owner at ten times chance and more, and one
that is safe shows nothing. So a picture is blurred across people: it is the mean of many who look alike.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.cluster import vq

from auditkit.analyses.pictures import resized
from auditkit.evaluation.results import CleanResult

FEWEST_PEOPLE = 10  # in any mean
MOST_CLUSTERS = 24
PEOPLE_PER_CLUSTER = 4  # people who share a picture cannot be told apart, so no matcher names over 1 in 4
SIDE = 24
SHADE_SIDE, SHADE_STEP = 2, 16
_COARSE_SIDE = 8


def mean_by_person(values: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The mean over the first axis in which each person, a code in `people`, counts once."""
    weights = 1 / np.bincount(people)[people]
    return np.einsum("n,n...->...", (weights / weights.sum()).astype(np.float32), values.astype(np.float32))


def sample_by_person(result: CleanResult, rows: np.ndarray, most: int) -> np.ndarray:
    """A seeded sample of `rows`, in which everyone has one image before anyone has a second."""
    keys, people = result.keys, result.people
    rows = rows[np.lexsort([keys[rows], people[rows]])]
    turn = np.arange(len(rows)) - np.searchsorted(people[rows], people[rows])
    return rows[np.lexsort([keys[rows], turn])][:most]


def known_people(result: CleanResult, rows: np.ndarray) -> int:
    """How many people these rows are known to show. Without subject ids, all of them may show one."""
    return 1 if result.dataset.subjects is None else len(np.unique(result.people[rows]))


@dataclass(frozen=True, eq=False)
class Anonymiser:
    """Makes anonymous means from some images. With too few people, a mean is only a coarse grey shade."""

    images: np.ndarray  # N×S×S×C, from 0 to 255, where 8 divides S
    people: np.ndarray  # codes
    size: int  # the number of `known_people`

    @classmethod
    def of(cls, result: CleanResult, rows: np.ndarray, images: np.ndarray) -> Self:
        return cls(images, result.people[rows], known_people(result, rows))

    @cached_property
    def _coarse(self) -> np.ndarray:
        return _coarse(self.images)

    def mean(self, images: np.ndarray, people: np.ndarray) -> np.ndarray:
        """The mean of some images, joined by the most alike of other people until there are enough."""
        mean = mean_by_person(images, people)
        if self.size < FEWEST_PEOPLE:
            shade = resized(mean.mean(axis=2, keepdims=True), SHADE_SIDE)
            return shade // SHADE_STEP * SHADE_STEP + SHADE_STEP // 2
        present = np.unique(people)
        missing = FEWEST_PEOPLE - len(present)
        if missing > 0:
            nearest = np.argsort(np.square(self._coarse - _coarse(mean[None])).sum(axis=1), kind="stable")
            nearest = nearest[~np.isin(self.people[nearest], present)]
            others = nearest[np.sort(np.unique(self.people[nearest], return_index=True)[1])[:missing]]
            joined = (len(present) * mean + self.images[others].sum(axis=0, dtype=float)) / FEWEST_PEOPLE
            # A rare skin tone or light must not be washed out by those who join it.
            mean = joined + (mean - joined).mean(axis=(0, 1))
        return resized(mean, SIDE)

    def cluster_means(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The cluster of each image, and each cluster's anonymous mean."""
        count = (
            MOST_CLUSTERS
            if self.size < FEWEST_PEOPLE
            else min(self.size // PEOPLE_PER_CLUSTER, MOST_CLUSTERS)
        )
        centres = vq.kmeans(self._coarse, self._coarse[_far_apart(self._coarse, count)], thresh=0.1)[0]
        codes = pd.factorize(vq.vq(self._coarse, centres)[0])[0]
        members = (codes == code for code in range(codes.max() + 1))
        return codes, [self.mean(self.images[own], self.people[own]) for own in members]


def _coarse(images: np.ndarray) -> np.ndarray:
    """Coarse grey pictures, which hold lightness, lighting and pose. Colour would sort by person."""
    count, side = images.shape[:2]
    rows = images.reshape(count, _COARSE_SIDE, side // _COARSE_SIDE, -1).mean(axis=2, dtype=np.float32)
    return rows.reshape(count, _COARSE_SIDE**2, -1).mean(axis=2)


def _far_apart(coarse: np.ndarray, count: int) -> list[int]:
    """Starts for k-means that reach the rare appearances too."""
    chosen, distance = [0], np.full(len(coarse), np.inf)
    while len(chosen) < count:
        distance = np.minimum(distance, np.square(coarse - coarse[chosen[-1]]).sum(axis=1))
        chosen.append(int(distance.argmax()))
    return chosen
