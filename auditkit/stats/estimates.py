"""Rates and means with 95% intervals from a leave-one-person-out jackknife.

`people` is always an array of non-negative integer codes, one for each row. Estimates that share codes
are paired when they are combined.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

TAIL = 0.025
NORMAL_QUANTILE = float(special.ndtri(TAIL))


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value, its 95% interval, and how far each person moves it."""

    value: float
    low: float
    high: float
    n: int
    people: np.ndarray  # sorted codes
    influences: np.ndarray  # one for each person; their squares sum to the variance
    support: int  # people behind its thinnest part, such as the rarer class
    bounded: bool  # lies in [0, 1]
    unseen: float = 0.0  # for a rate of events, the one that is just too rare to have shown in these data

    @property
    def variance(self) -> float:
        return float(self.influences @ self.influences)


def jackknife(
    values: np.ndarray,
    people: np.ndarray,
    weights: np.ndarray | None = None,
    partners: np.ndarray | None = None,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """A weighted mean, the people in it, their influence values and their shares of its weight.

    A row with a partner, such as an impostor pair, leaves with either of its two people.
    """
    return _jackknife(values, people, weights, partners)[:4]


def _jackknife(
    values: np.ndarray, people: np.ndarray, weights: np.ndarray | None, partners: np.ndarray | None
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray, int]:
    """Also how many people there are without the partners."""
    if len(values) == 1 and weights is None and partners is None:  # as in each of a grid's hundreds of cells
        return float(values[0]), people.astype(np.intp), np.zeros(1), np.ones(1), 1
    weights = None if weights is None else weights.astype(float, copy=False)
    weight = len(values) if weights is None else weights.sum()
    # Of a million impostor pairs, few are hits.
    hits = values.nonzero()[0] if values.dtype == bool else slice(None)
    totals = values[hits].astype(float, copy=False) if weights is None else weights[hits] * values[hits]
    value = totals.sum() / weight
    held = np.bincount(people, weights, 0 if partners is None else partners.max() + 1)
    sums = np.bincount(people[hits], totals, len(held))
    support = int(np.count_nonzero(held != 0))
    if partners is not None:
        held += np.bincount(partners, weights, len(held))
        sums += np.bincount(partners[hits], totals, len(held))
    present = (held != 0).nonzero()[0]
    held = held[present]
    others = weight - held
    if held.max() >= weight * (1 - 1e-9):  # nothing is left without such a person
        others = np.where(others > 1e-9 * weight, others, np.inf)
    influences = (sums[present] - value * held) / others * math.sqrt(1 - 1 / len(present))
    return float(value), present, influences, held / held.sum(), support


def degrees_of_freedom(influences: np.ndarray) -> float:
    """Degrees of freedom of a jackknife variance: fewer when a few people make most of it."""
    squares = influences * influences
    most = max(len(influences) - 1.0, 1.0)
    if not (variance := squares.sum()):
        return most
    shares = squares / variance
    return float(min(max(3 / (shares @ shares), 1), most))


def share(
    value: float, n: int, people: np.ndarray, influences: np.ndarray, least: float, most: float, support: int
) -> Estimate:
    """Korn and Graubard's interval: Clopper-Pearson at an effective size between `least` and `most`."""
    value = float(min(max(value, 0), 1))
    spread = value * (1 - value)
    sizes = [float(support)] * 2
    if spread > 1e-12 and support > 1:
        quantile = special.stdtrit(min(degrees_of_freedom(influences), max(least - 1, 1)), TAIL)
        # Rare errors gather in a few people, and a sample that lacks them looks both good and steady.
        # So the bound that faces the middle allows for one such person more. Both constants come from
        # simulations of coverage.
        unseen = (0.25 * max(1 - min(value, 1 - value) / 0.03, 0)) ** 2 / (least * support)
        seen, scale = influences @ influences + 1e-12, (NORMAL_QUANTILE / quantile) ** 2 * spread
        variances = seen + unseen * (value > 0.5), seen + unseen * (value < 0.5)
        sizes = [min(max(scale / variance, least), max(most, least)) for variance in variances]
    low = special.betaincinv(value * sizes[0], (1 - value) * sizes[0] + 1, TAIL) if value > 0 else 0.0
    high = special.betaincinv(value * sizes[1] + 1, (1 - value) * sizes[1], 1 - TAIL) if value < 1 else 1.0
    return Estimate(value, float(low), float(high), n, people, influences, support, bounded=True)


def rate(
    hits: np.ndarray,
    people: np.ndarray,
    weights: np.ndarray | None = None,
    partners: np.ndarray | None = None,
) -> Estimate | None:
    """The mean of booleans, or of numbers in [0, 1]; None without rows.

    >>> rate(np.array([True, True, False, True]), people=np.array([0, 0, 1, 1])).value
    0.75
    """
    if not len(hits):
        return None
    value, present, influences, shares, support = _jackknife(hits, people, weights, partners)
    n = len(hits) if weights is None else round(float(weights.sum()))
    # Frames are worth no more than independent draws, and people no less than one draw each.
    least = min(1 / (shares @ shares), support)
    return share(value, n, present, influences, least, n if hits.dtype == bool else np.inf, support)


def rate_of_counts(hits: np.ndarray, counts: np.ndarray, people: np.ndarray) -> Estimate | None:
    """As `rate` of booleans, where each row stands for `counts` of them, of which `hits` are true."""
    some = counts > 0
    if not some.any():
        return None
    _, present, influences, shares = jackknife(hits[some] / counts[some], people[some], counts[some])
    n, support = int(counts.sum()), len(present)
    return share(hits.sum() / n, n, present, influences, min(1 / (shares @ shares), support), n, support)


def mean(values: np.ndarray, people: np.ndarray) -> Estimate | None:
    """The mean of non-negative errors, with an interval on the log scale, as they are skewed."""
    if not len(values):
        return None
    value, present, influences, _ = jackknife(values, people)
    low, high = 0.0, np.inf
    if len(present) > 1:
        reach = (
            -special.stdtrit(degrees_of_freedom(influences), TAIL)
            * np.sqrt(influences @ influences)
            / (value or 1)
        )
        low, high = value * np.exp(-reach), value * np.exp(min(reach, 50))
    return Estimate(
        value, float(low), float(high), len(values), present, influences, len(present), bounded=False
    )


def root_mean(squares: np.ndarray, people: np.ndarray) -> Estimate | None:
    """The root of the mean of squared errors."""
    if (squared := mean(squares, people)) is None:
        return None
    root = squared.value**0.5
    influences = squared.influences / (2 * root or 1)
    return replace(squared, value=root, low=squared.low**0.5, high=squared.high**0.5, influences=influences)


def on_same_people(parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Several (people, influences) as one list of people and a row of influences for each part."""
    first = parts[0][0]
    if all(len(codes) == len(first) and (codes == first).all() for codes, _ in parts[1:]):
        return first, np.array([values for _, values in parts], dtype=float)
    people = (np.bincount(np.concatenate([codes for codes, _ in parts])) != 0).nonzero()[0]
    places = np.empty(people[-1] + 1, np.intp)
    places[people] = np.arange(len(people))
    influences = np.zeros((len(parts), len(people)))
    for row, (codes, values) in zip(influences, parts, strict=True):
        row[places[codes]] = values
    return people, influences


def combine(parts: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """A weighted sum, with Zou and Donner's (MOVER) interval from the parts' own and their correlation."""
    people, influences = on_same_people([(part.people, part.influences) for part in parts])
    scale = np.asarray(weights, dtype=float)
    influences *= scale[:, None]
    covariance = influences @ influences.T
    spread = np.sqrt(covariance.diagonal()) + 1e-12
    correlation = covariance / (spread[:, None] * spread)
    correlation.flat[:: len(parts) + 1] = 1
    scaled = np.array([(part.low, part.value, part.high) for part in parts]) * scale[:, None]
    values, ends = scaled[:, 1], (scaled[:, 0], scaled[:, 2])
    down, up = (
        math.sqrt(max(reach @ correlation @ reach, 0)) if np.isfinite(reach).all() else np.inf
        for reach in (values - np.minimum(*ends), np.maximum(*ends) - values)
    )
    value = float(values.sum())
    return Estimate(
        value,
        float(value - down),
        float(value + up),
        sum(part.n for part in parts),
        people,
        influences.sum(axis=0),
        min(part.support for part in parts),
        bounded=all(part.bounded for part in parts),
    )
