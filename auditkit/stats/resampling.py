"""An interval over people for any function of targets and predictions."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy import special

from auditkit.stats.estimates import TAIL, Estimate, degrees_of_freedom

MetricFunction = Callable[[np.ndarray, np.ndarray], float]
MAX_FOLDS = 30


def estimate_function(
    function: MetricFunction, targets: np.ndarray, predictions: np.ndarray, people: np.ndarray
) -> Estimate | None:
    """The function's value, with a 95% interval from a delete-a-group jackknife; None without rows.

    People are dealt into at most `MAX_FOLDS` folds, so the number of calls does not grow with the data.
    The interval is infinite where the data cannot bound it: with one person, if the function is undefined
    without some fold, or if nothing moves it.
    """
    if not len(targets):
        return None
    value = function(targets, predictions)
    present, person = np.unique(people, return_inverse=True)
    rng = np.random.default_rng(0)
    count = min(len(present), MAX_FOLDS)
    folds = rng.permutation(len(present)) % count
    low, high, influences = -np.inf, np.inf, np.zeros(count)
    if count > 1:
        kept = (folds[person] != fold for fold in range(count))
        replicates = np.array([_value_or_nan(function, targets[rows], predictions[rows]) for rows in kept])
        if np.isfinite([value, *replicates]).all():
            influences = (replicates.mean() - replicates) * np.sqrt(1 - 1 / count)
            # Rare errors gather in a few people, and a sample that lacks them looks both good and steady.
            # So the interval allows for one more person, whose predictions are unrelated to the targets.
            chance = _value_or_nan(function, np.tile(targets, 2), _shuffled_twice(predictions, rng))
            low, high = _interval(value, influences, np.nan_to_num(chance - value) / len(present))
    by_person = (influences / np.sqrt(np.bincount(folds)))[folds]
    return Estimate(value, low, high, len(targets), present, by_person, len(present), bounded=False)


def _shuffled_twice(predictions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Two different orders, end to end, so that a small sample is seldom left as it was."""
    shuffled = rng.permutation(predictions)
    return np.concatenate([shuffled, shuffled[::-1]])


def _interval(value: float, influences: np.ndarray, unseen: float) -> tuple[float, float]:
    """A t interval, lengthened by Edgeworth's term on its skewed side, and on the side of `unseen`."""
    error = np.sqrt(influences @ influences)
    if error < 1e-12 and abs(unseen) < 1e-12:
        return -np.inf, np.inf
    quantile = -special.stdtrit(degrees_of_freedom(influences), TAIL)
    skew = (influences**3).sum() / max(error, 1e-12) ** 3 * (2 * quantile**2 + 1) / 6
    down, up = (
        np.hypot(error * (quantile + np.clip(side * skew, 0, quantile)), quantile * max(side * unseen, 0))
        for side in (-1, 1)
    )
    return float(value - down), float(value + up)


def _value_or_nan(function: MetricFunction, targets: np.ndarray, predictions: np.ndarray) -> float:
    """A resample may lack a class, on which scikit-learn's metrics warn or raise."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return function(targets, predictions)
        except (ValueError, ArithmeticError):
            return np.nan
