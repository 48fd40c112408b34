"""Metrics that look at every threshold: the area under the ROC curve and the equal error rate."""

from dataclasses import replace

import numpy as np

from auditkit.stats.estimates import Estimate, combine, jackknife, on_same_people, rate, share

CHUNK = 65_536  # scores that are sorted within the cache


def _placements(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of `others` under each score, with ties as a half."""
    others, placements = np.sort(others), np.empty(len(scores))
    for start in range(0, len(scores), CHUNK):
        part = scores[start : start + CHUNK]
        order = np.argsort(part)  # searching in order is several times as fast
        rising = part[order]
        under = np.searchsorted(others, rising)
        tied = np.flatnonzero(others[under.clip(max=len(others) - 1)] == rising)
        halves = 2 * under
        halves[tied] += np.searchsorted(others, rising[tied], "right") - under[tied]
        placements[start + order] = halves / (2 * len(others))
    return placements


def area_under_roc(scores: np.ndarray, positive: np.ndarray, people: np.ndarray) -> Estimate | None:
    """The AUC, with DeLong's variance summed by person; None without both classes."""
    if positive.all() or not positive.any():
        return None
    value, *hits, hit_shares = jackknife(_placements(scores[positive], scores[~positive]), people[positive])
    _, *rest, rest_shares = jackknife(1 - _placements(scores[~positive], scores[positive]), people[~positive])
    everyone, influences = on_same_people([(hits[0], hits[1]), (rest[0], rest[1])])
    least = 1 / max(hit_shares @ hit_shares, rest_shares @ rest_shares)
    most = float(positive.sum()) * float((~positive).sum())
    support = min(len(hit_shares), len(rest_shares))
    return share(value, len(scores), everyone, influences.sum(axis=0), least, most, support)


def _distinct(rising: np.ndarray) -> np.ndarray:
    return np.append(rising[:1], rising[1:][rising[1:] != rising[:-1]])


def error_curves(
    mates: np.ndarray, impostors: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rising thresholds, with the false match and non-match rates of accepting scores at or over each."""
    # The curve has its corners at, and just over, the mates' scores.
    mates = np.sort(mates)
    corners = _distinct(mates[np.isfinite(mates)]).astype(float)
    thresholds = _distinct(np.append(np.column_stack([corners, np.nextafter(corners, np.inf)]), np.inf))
    # Sorting is quicker than looking up a million scores in no order, and a group's come sorted.
    order = slice(None) if (impostors[1:] >= impostors[:-1]).all() else np.argsort(impostors)
    at_or_over = np.zeros(len(impostors) + 1)
    weights[order][::-1].cumsum(dtype=float, out=at_or_over[-2::-1])
    fmr = at_or_over[np.searchsorted(impostors[order], thresholds)] / at_or_over[0]
    return thresholds, fmr, np.searchsorted(mates, thresholds) / len(mates)


def equal_error_rate(
    mates: np.ndarray,
    people: np.ndarray,
    impostors: np.ndarray,
    weights: np.ndarray,
    pair_people: tuple[np.ndarray, np.ndarray],
) -> Estimate | None:
    """The rate at which false matches and false non-matches are equally common."""
    if not len(mates) or not len(impostors):
        return None
    thresholds, fmr, fnmr = error_curves(mates, impostors, weights)
    balance = fnmr - fmr
    at = int(np.abs(balance).argmin())
    value = float(np.interp(0, balance, fnmr))
    missed = rate(mates < thresholds[at], people)
    matched = rate(impostors >= thresholds[at], pair_people[0], weights, pair_people[1])
    assert missed is not None
    assert matched is not None
    # The threshold moves with the data, so each rate counts by how steep the other is where they cross.
    before, after = np.searchsorted(balance, [-value, value]).clip(0, len(balance) - 1)
    span = balance[after] - balance[before]
    lean = float(min(max((fmr[before] - fmr[after]) / span, 0.5), 1)) if span > 0 else 1.0
    both = combine([missed, matched], [lean, 1 - lean])
    return replace(both, value=value, low=min(both.low, value), high=max(both.high, value), n=missed.n)
