"""Whether two estimates differ, and how many such claims an audit may make."""

from dataclasses import replace

import numpy as np
from scipy import special

from auditkit.stats.estimates import TAIL, Estimate, combine, degrees_of_freedom

MIN_PEOPLE = 5


def difference(first: Estimate, second: Estimate, *, paired: bool = False) -> Estimate:
    """`first` minus `second`, allowing for the people they share. `paired` means the same samples."""
    gap = combine([first, second], [1, -1])
    if paired and gap.support >= MIN_PEOPLE:
        # What the two sides have in common cancels, so their own intervals would be too wide. This is
        # a t interval, lengthened by Edgeworth's term on the side to which the people's changes are skewed.
        error, quantile = gap.variance**0.5, -special.stdtrit(degrees_of_freedom(gap.influences), TAIL)
        skew = (gap.influences**3).sum() / max(error, 1e-12) ** 3 * (2 * quantile**2 + 1) / 6
        down, up = (error * (quantile + min(max(side, 0), quantile)) for side in (-skew, skew))
        # A rate's change may also lie in one person more, as in `share`; that can only make it larger.
        unseen = quantile * 0.15 / gap.support * gap.bounded
        down, up = np.hypot(down, unseen * (gap.value <= 0)), np.hypot(up, unseen * (gap.value >= 0))
        gap = replace(gap, low=gap.value - down, high=gap.value + up)
    # Two identical sets of results still leave room for a difference too rare to have been seen.
    if not gap.bounded:
        return replace(
            gap, low=min(gap.low, gap.value - second.unseen), high=max(gap.high, gap.value + first.unseen)
        )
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
    return float(2 * special.stdtr(degrees_of_freedom(gap.influences), -abs(gap.value) / np.sqrt(variance)))


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's adjusted p values. NaN stands for no test, and stays NaN."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
