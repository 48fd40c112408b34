"""Whether two estimates differ, and how many such claims an audit may make."""

from dataclasses import replace

import numpy as np
from scipy import special

from auditkit.stats.estimates import TAIL, Estimate, combine, freedom

MIN_PEOPLE = 5


def difference(first: Estimate, second: Estimate) -> Estimate:
    """`first` minus `second`, paired wherever they share people."""
    gap = combine([first, second], [1, -1])
    if not gap.bounded:
        return gap
    # Two identical sets of results still leave room for a difference too rare to have been seen.
    unseen = 1 - TAIL ** (1 / min(first.n, second.n))
    low, high = min(gap.low, gap.value - unseen), max(gap.high, gap.value + unseen)
    return replace(gap, low=max(low, -1), high=min(high, 1))


def p_value(first: Estimate, second: Estimate, gap: Estimate, *, paired: bool = False) -> float:
    """A two-sided jackknife t test of `gap`; NaN with too few people. `paired` means the same samples."""
    if gap.support < MIN_PEOPLE:
        return np.nan
    if abs(gap.value) < 1e-12:
        return 1.0
    variance = gap.variance
    if not paired:
        # A side that happens to lack hard people also looks steady, so lend it the spread of both.
        sides = first, second
        counts = np.array([len(side.people) for side in sides])
        own = np.array([side.variance for side in sides])
        per_person = (own * counts) @ counts / counts.sum()
        variance += np.maximum(per_person / counts - own, 0).sum()
    if variance < 1e-20:  # everybody moved alike, so only a sign test is left
        return 2.0 ** (1 - gap.support)
    return float(2 * special.stdtr(freedom(gap.pulls), -abs(gap.value) / np.sqrt(variance)))


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's adjusted p values. NaN stands for no test, and stays NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def people_needed(people: int, width: float, wanted: float) -> int:
    """About how many more people would narrow an interval from `width` to `wanted`."""
    return int(max(np.ceil(people * (width / wanted) ** 2), MIN_PEOPLE, people) - people)
