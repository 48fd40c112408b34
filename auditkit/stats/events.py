"""Counts over time, shares of time and percentiles, with intervals over people.

Totals are arrays indexed by a person's code, with zeros for those who are absent.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from auditkit.stats.estimates import TAIL, Estimate, degrees_of_freedom, jackknife, mean, rate

UNSEEN = 2  # the weight of a person whom the sample lacks, against its most extreme one; from simulations of coverage


def event_rate(counts: np.ndarray, exposure: np.ndarray, n: int) -> Estimate | None:
    """Events for each unit of exposure; None without any exposure.

    The interval is Garwood's gamma interval, on a count that is deflated by how much more people differ than a
    Poisson law allows.
    """
    people = np.flatnonzero(exposure > 0)
    if not len(people):
        return None
    total, count = exposure.sum(), counts.sum()
    _, _, influences, shares = jackknife(counts[people] / exposure[people], people, exposure[people])
    dispersion = 1.0
    if count and len(people) > 1:
        freedom = min(degrees_of_freedom(influences), max(1 / (shares @ shares) - 1, 1))
        widening = (special.stdtrit(freedom, TAIL) / special.ndtri(TAIL)) ** 2
        dispersion = max(widening * (influences @ influences) * total**2 / count, 1.0)
    value = count / total
    low = special.gammaincinv(count / dispersion, TAIL) * dispersion if count else 0.0
    # Events gather in a few people, and a sample that lacks them looks both good and steady. So, as in Fay and
    # Feuer's interval, the upper end allows for one more burst.
    burst = max(dispersion, 1 + UNSEEN * (counts - value * exposure).max())
    expected, variance = count + burst, count * dispersion + burst**2
    high = special.gammaincinv(expected**2 / variance, 1 - TAIL) * variance / expected
    ends, unseen = (float(low / total), float(high / total)), -np.log(TAIL) / total
    return Estimate(float(value), *ends, n, people, influences, len(people), bounded=False, unseen=unseen)


def mean_duration(seconds: np.ndarray, people: np.ndarray) -> Estimate | None:
    """As `mean`, where each end allows for more people like the one who pulls furthest that way."""
    estimate = mean(seconds, people)
    if estimate is None or estimate.support < 2 or not estimate.value:
        return estimate
    value, influences = estimate.value, estimate.influences
    quantile = -special.stdtrit(degrees_of_freedom(influences), TAIL)
    down, up = quantile * np.sqrt(
        estimate.variance + UNSEEN * np.square([influences.min(), influences.max()])
    )
    return replace(estimate, low=float(max(value - down, 0)), high=float(value * np.exp(min(up / value, 50))))


def time_share(seconds: np.ndarray, exposure: np.ndarray, n: int) -> Estimate | None:
    """The share of the exposure that these seconds take; None without any exposure."""
    people = np.flatnonzero(exposure > 0)
    estimate = rate(seconds[people] / exposure[people], people, exposure[people])
    return None if estimate is None else replace(estimate, n=n)


def percentile(values: np.ndarray, people: np.ndarray, share: float) -> Estimate | None:
    """The quantile of non-negative values, with Woodruff's interval: that of the share under it, read back."""
    if not len(values):
        return None
    value = float(np.quantile(values, share))
    # Ties are split evenly, so that the share under the quantile is the one asked for.
    tied = np.isclose(values, np.quantile(values, share, method="inverted_cdf"), rtol=0, atol=1e-9)
    under = (values < values[tied].min()).astype(float)
    under[tied] = np.clip((share * len(values) - under.sum()) / tied.sum(), 0, 1)
    below = rate(under, people)
    assert below is not None
    least = special.ndtri(1 - TAIL) * np.sqrt(share * (1 - share) / len(values)) + 0.5 / len(values)
    down, up = max(share - below.low, least), max(below.high - share, least)
    low = np.quantile(values, share - down, method="lower") if share > down else 0.0
    high = np.quantile(values, share + up, method="higher") if share + up < 1 else np.inf
    slope = (min(high, values.max()) - low) / (down + min(up, 1 - share))
    influences = -below.influences * slope
    return replace(below, value=value, low=float(low), high=float(high), influences=influences, bounded=False)


def data_needed(value: float, high: float, limit: float) -> float:
    """About how many times as much data would bring the upper end of an interval from `high` down to `limit`.

    It takes the value to stay as it is, and the interval to shrink as that of a count of events does.
    """
    if not value < limit < high < np.inf:
        return 1.0 if high <= limit else np.inf
    exposures = np.geomspace(1e-3, 1e9, 2000) / high
    ends = special.gammaincinv(value * exposures + 1, 1 - TAIL) / exposures
    now, wanted = np.exp(np.interp(-np.log([high, limit]), -np.log(ends), np.log(exposures)))
    return float(wanted / now)
