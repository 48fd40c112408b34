"""Precision, F1 and calibration error of a binary decision. No face counts as the wrong class."""

from dataclasses import replace

import numpy as np

from auditkit import stats
from auditkit.stats.estimates import share
from auditkit.tasks.score_table import Metric, ScoreTable

BINS = 10
CHUNK = 1_000_000


def _precision(trials: ScoreTable) -> stats.Estimate | None:
    positive = trials["target"] == 1
    return trials.rate(positive, positive != trials["error"])


def _f1(trials: ScoreTable) -> stats.Estimate | None:
    """F1 is 2J / (1 + J) of the Jaccard index J, which is a plain rate and so has a rate's interval."""
    jaccard = trials.rate(~trials["error"], (trials["target"] == 1) | trials["error"])
    if jaccard is None:
        return None
    value, low, high = (2 * each / (1 + each) for each in (jaccard.value, jaccard.low, jaccard.high))
    influences = jaccard.influences * 2 / (1 + jaccard.value) ** 2
    return replace(jaccard, value=value, low=low, high=high, influences=influences)


def _calibration_error(trials: ScoreTable) -> stats.Estimate | None:
    """The expected calibration error of class 1's probability, in equal bins, with a jackknife over people."""
    found = ~trials["no_face"]
    if not found.any():
        return None
    count, size = int(found.sum()), int(trials["person"].max()) + 1
    sizes, excess = np.zeros(size, int), np.zeros(size * BINS)
    for rows in np.array_split(np.flatnonzero(found), count // CHUNK + 1):
        probability, codes = trials["score"][rows].astype(float), trials["person"][rows].astype(int)
        bins = np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], probability)
        excess += np.bincount(codes * BINS + bins, probability - trials["target"][rows], len(excess))
        sizes += np.bincount(codes, minlength=size)
    people = np.flatnonzero(sizes)
    sizes, by_person = sizes[people], excess.reshape(-1, BINS)[people]
    gaps = by_person.sum(axis=0) / count
    without = (by_person.sum(axis=0) - by_person) / np.maximum(count - sizes, 1)[:, None]
    errors, scale = np.abs(without).sum(axis=1), np.sqrt(1 - 1 / len(people))
    least = count**2 / float(sizes @ sizes)
    influences = (errors.mean() - errors) * scale
    estimate = share(np.abs(gaps).sum(), count, people, influences, least, np.inf, len(people))
    # Noise alone gives each bin a gap, so even a calibrated model scores about this much.
    noise = np.sqrt(2 / np.pi) * scale * np.linalg.norm(without - gaps, axis=0).sum()
    return replace(estimate, low=max(estimate.low - noise, 0.0))


PRECISION = Metric("precision", "precision", _precision, higher_is_better=True, events=("error",))
F1 = Metric("f1", "F1 score", _f1, higher_is_better=True, percent=False, events=("error",))
CALIBRATION_ERROR = Metric(
    "calibration_error",
    "calibration error",
    lambda trials: trials.once(_calibration_error, "score", "target", "no_face", "person"),
    percent=False,
    skips_no_face=True,
)
