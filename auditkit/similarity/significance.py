"""A score test of whether errors go with a weighting of the samples, clustered by person."""

from dataclasses import dataclass

import numpy as np


def centred(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Each value less the mean of its stratum; 0 in stratum -1, which holds the samples left out."""
    kept = strata >= 0
    values = np.where(kept, values, 0.0)
    return (values - _stratum_means(values, strata)) * kept


def _stratum_means(values: np.ndarray, strata: np.ndarray) -> np.ndarray:
    return (np.bincount(strata + 1, values) / np.maximum(np.bincount(strata + 1), 1))[strata + 1]


@dataclass(frozen=True, eq=False)
class ScoreTest:
    """For each of several weightings, what each person adds to the test of it: arrays of people×weightings."""

    gain: np.ndarray
    scale: np.ndarray
    chance: np.ndarray
    """2×people×weightings: the variance of `gain` if people, or if samples, erred regardless of the weights."""

    def of_people(self, people: np.ndarray) -> "ScoreTest":
        return ScoreTest(self.gain[people], self.scale[people], self.chance[:, people])

    @property
    def effect(self) -> np.ndarray:
        """For a weighting of ones and zeros, its error less that of the other samples in the same strata."""
        return self.gain.sum(axis=0) / np.maximum(self.scale.sum(axis=0), 1e-12)

    @property
    def t(self) -> np.ndarray:
        """The gain in standard errors.

        The spread between people alone is too small where a few of them happen to agree, as when nearly
        every sample fails. So the largest of three variances is taken.
        """
        people = max(len(self.gain), 2)
        spread = np.square(self.gain - self.gain.sum(axis=0) / people).sum(axis=0)
        variance = np.maximum(spread, self.chance.sum(axis=1).max(axis=0)) * people / (people - 1)
        return self.gain.sum(axis=0) / np.sqrt(np.maximum(variance, 1e-18))


def score_test(
    weightings: np.ndarray, residuals: np.ndarray, strata: np.ndarray, people: np.ndarray
) -> ScoreTest:
    """Set K×N `weightings` against errors that are centred within `strata`. `people` are numbered from 0."""
    weights = [centred(weighting, strata) for weighting in weightings]

    def by_person(rows: list[np.ndarray]) -> np.ndarray:
        return np.stack([np.bincount(people, row) for row in rows], axis=1)

    samples, total = by_person([strata >= 0, residuals]).T
    between_people = np.sum(total**2 / np.maximum(samples, 1)) / max(samples.sum(), 1)
    between_samples = _stratum_means(residuals**2, strata)
    chance = [by_person(weights) ** 2 * between_people, by_person([w**2 * between_samples for w in weights])]
    gain, scale = by_person([w * residuals for w in weights]), by_person([w**2 for w in weights])
    return ScoreTest(gain, scale, np.stack(chance))
