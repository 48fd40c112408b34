"""The metrics of recognition, from ranks, mate scores and impostor pairs."""

from collections.abc import Callable

import numpy as np

from auditkit import stats
from auditkit.tasks.score_table import NO_FACE, Metric, ScoreTable


def _rank_rate(top: int) -> Callable[[ScoreTable], stats.Estimate | None]:
    def estimate(trials: ScoreTable) -> stats.Estimate | None:
        ranked = trials["enrolled"] & (trials["gallery"] > 0)
        if "drawn" not in trials.columns:
            return trials.rate(trials["rank"] <= top, ranked)
        from scipy.stats import hypergeom  # slow to import, and seldom needed

        # The chance that fewer than `top` of those who beat the mate are drawn into a smaller gallery.
        rank, gallery, drawn = (trials[name][ranked] for name in ("rank", "gallery", "drawn"))
        ranks, positions = np.unique(np.minimum(rank, gallery), return_inverse=True)
        chance = hypergeom.cdf(top - 1, gallery.max(initial=1) - 1, ranks - 1, drawn.max(initial=1) - 1)
        return stats.rate(np.where(np.isfinite(rank), chance[positions], 0), trials["person"][ranked])

    return estimate


def _chance(top: int) -> Callable[[ScoreTable], float]:
    return lambda trials: min(top / trials["gallery"].max(), 1)


def _pair_people(trials: ScoreTable) -> tuple[np.ndarray, np.ndarray]:
    return trials["person"][trials.pairs["trial"]], trials.pairs["partner"]


def false_match_rate(trials: ScoreTable) -> stats.Estimate | None:
    if not trials.pairs:
        return None
    people, partners = _pair_people(trials)
    return stats.rate(trials.pairs["accepted"], people, trials.pairs["weight"], partners)


def false_non_match_rate(trials: ScoreTable) -> stats.Estimate | None:
    return trials.rate(trials["error"], trials["enrolled"])


def _impersonation_rate(trials: ScoreTable) -> stats.Estimate | None:
    gallery, enrolled = trials["gallery"], trials["enrolled"]
    if "drawn" not in trials.columns or not trials.pairs or (trials["drawn"] == gallery).all():
        return trials.rate(trials["impersonated"], (gallery > 0) | ~enrolled)
    from scipy.stats import hypergeom  # slow to import, and seldom needed

    # The chance that some identity that accepts the probe is drawn into a smaller gallery; a listed pair has one.
    pairs = trials.pairs
    accepting = np.bincount(pairs["trial"], pairs["weight"] * pairs["accepted"], len(trials)).round()
    drawn = np.maximum(trials["drawn"] - enrolled, 1)
    return trials.rate(1 - hypergeom.pmf(0, gallery - enrolled, accepting, drawn))


def mate_scores(trials: ScoreTable) -> np.ndarray:
    """The scores of genuine comparisons; without a face, one fails at any threshold."""
    return np.nan_to_num(trials["score"][trials["enrolled"]], nan=-np.inf)


def _equal_error_rate(trials: ScoreTable) -> stats.Estimate | None:
    if not trials.pairs:
        return None
    scores, weights, pair_people = trials.pairs["score"], trials.pairs["weight"], _pair_people(trials)
    if len(scores) and np.isnan(trials["score"][trials["enrolled"]]).any():
        # An attempt without a face is turned away, whether it is a mate's or an impostor's.
        rejected = weights * (_impostor_attempts(trials) / weights.sum() - 1)
        scores, weights = (
            np.append(scores, np.full(len(scores), -np.inf)),
            np.append(weights, rejected.clip(0)),
        )
        pair_people = np.tile(pair_people[0], 2), np.tile(pair_people[1], 2)
    people = trials["person"][trials["enrolled"]]
    return stats.equal_error_rate(mate_scores(trials), people, scores, weights, pair_people)


def _impostor_attempts(trials: ScoreTable) -> float:
    """How many impostor pairs there would be if every face had been found."""
    if "across" in trials.pairs:
        # Only compared pairs are kept, so a group's impostors are taken to lose as many as its mates.
        compared = np.isfinite(trials["score"][trials["enrolled"]]).mean()
        return trials.pairs["weight"].sum() / (compared or 1)
    listed = trials["gallery"] == 0
    return np.where(listed, ~trials["enrolled"], trials["gallery"] - trials["enrolled"]).sum()


def _pair_accuracy(trials: ScoreTable) -> stats.Estimate | None:
    """LFW's protocol: each fold is judged at the threshold that is best on the other folds."""
    if "fold" not in trials.columns or len(folds := np.unique(trials["fold"])) < 2:
        return None
    same, scores = trials["enrolled"], np.where(np.isnan(trials["score"]), -np.inf, trials["score"])
    right = np.zeros(len(trials), bool)
    for fold in folds:
        held = trials["fold"] == fold
        mates, impostors = scores[~held & same], scores[~held & ~same]
        if not len(mates) or not len(impostors):
            return None
        thresholds, fmr, fnmr = stats.error_curves(mates, impostors, np.ones(len(impostors)))
        best = thresholds[(fmr * len(impostors) + fnmr * len(mates)).argmin()]
        right[held] = (scores[held] >= best) == same[held]
    return trials.rate(right)


FMR = Metric(
    "fmr",
    "false match rate",
    false_match_rate,
    skips_no_face=True,
    counts_impostors=True,
    reads_pairs=True,
    counts="pair",
)
RANK5 = Metric("rank5", "rank-5 rate", _rank_rate(5), higher_is_better=True, baseline=_chance(5))
EMBEDDING_METRICS = (
    Metric("rank1", "rank-1 rate", _rank_rate(1), higher_is_better=True, baseline=_chance(1)),
    RANK5,
    FMR,
    Metric(
        "fnmr",
        "false reject rate",
        false_non_match_rate,
        baseline=lambda trials: 1 - trials["chance"][0],
        events=("non_match",),
    ),
    Metric(
        "eer",
        "equal error rate",
        _equal_error_rate,
        baseline=lambda _: 0.5,
        counts_impostors=True,
        reads_pairs=True,
    ),
    Metric(
        "impersonation_rate",
        "share of probes accepted as someone else",
        _impersonation_rate,
        events=("impersonation",),
        counts_impostors=True,
    ),
    Metric("pair_accuracy", "pair accuracy", _pair_accuracy, higher_is_better=True, baseline=lambda _: 0.5),
    NO_FACE,
)
SCORE_METRICS = (
    Metric(
        "rank1",
        "rank-1 rate",
        lambda trials: trials.rate(~trials["error"]),
        higher_is_better=True,
        baseline=lambda trials: trials["chance"].mean(),
        events=("error",),
    ),
    RANK5,
    NO_FACE,
)
