"""Weak regions: sets of similar faces in which a model errs more than on the rest of the same class.

People are split into ten folds. A ridge regression of the errors on the features, fitted to nine, scores the
faces of the tenth, so no face is scored with its own person's errors. A region is the top of that score.
"""

import math
from dataclasses import dataclass

import numpy as np

from auditkit.core.errors import InputError
from auditkit.similarity.features import reduced
from auditkit.similarity.pca import principal_axes
from auditkit.similarity.ridge import FoldedFeatures, HeldOutRidge
from auditkit.similarity.significance import centred, score_test

FEWEST_PEOPLE = 10
"""With fewer people than this, no search is made."""

_FOLDS = 10
_MAX_REGIONS = 4
_MAX_CLASSES = 4
_MIN_SAMPLES = 10
_SHARES = np.array([0.05, 0.07, 0.1, 0.14, 0.2, 0.25, 0.3, 0.4, 0.5])
# Two populations are distinct if each one's direction explains less than this share of the other's errors.
_MAX_TRANSFER = 0.1


@dataclass(frozen=True, eq=False)
class FoundRegion:
    """`rows` are the positions of its samples, most typical first. `scores` places every sample along its
    direction. `p` is one-sided, and allows for the search; `excess` is its error less the rest's, class for
    class."""

    rows: np.ndarray
    scores: np.ndarray
    excess: float
    p: float


class RegionSearch:
    """The part of the search that depends only on the samples, so that each vector of errors costs little.

    `features` is N×D, from `pixel_features` or any encoder. `classes` are the true classes, or None.
    `subjects` name the people, or whatever else makes samples dependent; None if all are independent.
    """

    def __init__(
        self,
        features: np.ndarray,
        classes: np.ndarray | None = None,
        subjects: np.ndarray | None = None,
        seed: int = 0,
    ) -> None:
        count = len(features)
        self._classes = _numbered(np.zeros(count) if classes is None else classes, count, "classes")
        self._people = _numbered(np.arange(count) if subjects is None else subjects, count, "subjects")
        self._folds = np.random.default_rng(seed).permutation(self._people.max(initial=-1) + 1) % _FOLDS
        self._seed = seed
        [self._features] = reduced([features], int(np.clip(count // 6, 64, 256)), seed)
        # One class alone is searched too: a model that takes darkness for drowsiness errs on bright faces
        # in one class and dark ones in the other, and the two cancel when pooled.
        kinds = np.unique(self._classes)
        scopes = [np.arange(count)]
        if 1 < len(kinds) <= _MAX_CLASSES:
            scopes += [np.flatnonzero(self._classes == kind) for kind in kinds]
        self._ridges = []
        if scopes := [rows for rows in scopes if len(np.unique(self._people[rows])) >= FEWEST_PEOPLE]:
            folded = FoldedFeatures(self._features, self._classes, self._folds[self._people])
            self._ridges = [HeldOutRidge(folded, rows) for rows in scopes]

    def find(self, errors: np.ndarray, alpha: float = 0.05) -> list[FoundRegion]:
        """The confirmed regions, worst first. They share no sample.

        `errors` are 0 or 1, or sizes; NaN leaves a sample out. If errors have nothing to do with the
        features within a class, the chance of any region is at most `alpha`.
        """
        if not 0 < alpha < 1:
            raise InputError(f"Found an alpha of {alpha}, expected a chance between 0 and 1.")
        errors, winsorised, strata = self._prepare_errors(errors)
        measured = strata
        regions: list[FoundRegion] = []
        while self._ridges and len(regions) < _MAX_REGIONS:
            candidates = [self._candidate(ridge, winsorised, strata) for ridge in self._ridges]
            # Each fold is both fitted and tested, which at most doubles the variance of the pooled gain.
            tails = np.array([_normal_tail(candidate.t / np.sqrt(2)) for candidate in candidates])
            alpha_shares = np.array(
                [3.0] + [1.0] * (len(candidates) - 1)
            )  # Most of alpha goes to the pooled classes.
            p_values = tails * alpha_shares.sum() / alpha_shares
            best, p = candidates[p_values.argmin()], float(p_values.min())
            if p > alpha:
                break
            scores = self._unmixed_scores(best)
            rows = self._region_rows(scores, best)
            inside = np.isin(np.arange(len(errors)), rows)[None]
            if _normal_tail(score_test(inside, best.residuals, best.strata, self._people).t[0]) > 0.05:
                break
            excess = score_test(inside, centred(errors, measured), measured, self._people).effect[0]
            regions.append(FoundRegion(rows, scores, float(excess), p))
            # The next region has to show among faces that this direction scores alike, or it would only
            # be this one's fringe.
            bands = np.searchsorted(_SHARES, _top_share(scores, best.strata)) * (best.strata >= 0)
            banded = np.unique(strata * (len(_SHARES) + 1) + bands, return_inverse=True)[1]
            strata = np.where((strata < 0) | inside[0], -1, banded)
        return sorted((region for region in regions if region.excess > 0), key=lambda region: -region.excess)

    def axes(self, errors: np.ndarray, regions: list[FoundRegion]) -> np.ndarray:
        """N×2 points for a grid along the weak directions of `regions`, which were found in `errors`.

        Without a region, the first is the held-out score all the same. Without a second, the other axis is
        the strongest variation that the first does not explain.
        """
        directions = [region.scores for region in regions[:2]]
        if not directions and self._ridges:
            directions = [self._candidate(self._ridges[0], *self._prepare_errors(errors)[1:]).scores]
        known = np.array(directions).reshape(len(directions), len(self._features)).T
        rest = known.astype(np.float32) @ (-np.linalg.pinv(known).astype(np.float32) @ self._features)
        rest += self._features
        return np.hstack([known, rest @ principal_axes(rest, 2, self._seed, passes=3)])[:, :2]

    def _prepare_errors(self, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The errors, the same winsorised at the top, and the strata."""
        errors = np.asarray(errors, np.float64)
        if errors.shape != self._classes.shape:
            raise InputError(
                f"Found errors of shape {errors.shape}, expected one for each of {len(self._classes)} samples."
            )
        known = np.isfinite(errors)
        raised = errors[known & (errors > errors[known].min(initial=np.inf))]
        winsorised = np.minimum(errors, np.quantile(raised, 0.97)) if len(raised) else errors
        return errors, winsorised, np.where(known, self._classes, -1)

    def _candidate(self, ridge: HeldOutRidge, errors: np.ndarray, strata: np.ndarray) -> "_Candidate":
        strata = np.where(ridge.covers, strata, -1)
        residuals = centred(errors, strata)
        scores = ridge.scores(residuals)
        # Steps that rise towards the top suit a weak population of any size, and outliers cannot sway them.
        top_share = _top_share(scores, strata)
        weights = sum((top_share < share) / np.sqrt(share) for share in (0.05, 0.1, 0.2, 0.35, 0.5))
        t = score_test(np.array([weights]), residuals, strata, self._people).t[0]
        enough = np.count_nonzero(np.bincount(self._people[strata >= 0])) >= FEWEST_PEOPLE
        return _Candidate(ridge, strata, residuals, scores, float(t) if enough else -np.inf)

    def _unmixed_scores(self, candidate: "_Candidate") -> np.ndarray:
        """The candidate's scores or, if they blend unlike populations, those of the one with the strongest signal."""
        scores, kept = candidate.scores, candidate.strata >= 0
        # Measured from the mean, any two populations would have in common that they are not the rest.
        lower_half = kept & (_top_share(scores, candidate.strata) > 0.5)
        residuals = (
            candidate.residuals - candidate.residuals[lower_half].sum() / max(lower_half.sum(), 1)
        ) * kept
        for _ in range(2):
            side = candidate.ridge.divide(_top_share(scores, candidate.strata) < 0.15, self._seed)
            halves = np.array([residuals * side, residuals * ~side])
            learned = np.array([candidate.ridge.scores(half) for half in halves])
            transfer = learned @ halves.T
            own = np.diag(transfer)
            if own.min() <= 0 or transfer[0, 1] > _MAX_TRANSFER * np.sqrt(own.prod()):
                break
            residuals, scores = halves[own.argmax()], learned[own.argmax()]
        return scores

    def _region_rows(self, scores: np.ndarray, candidate: "_Candidate") -> np.ndarray:
        """The rows of the region. Each fold's cut is chosen on the others, so selection cannot inflate the error."""
        open_rows = np.flatnonzero(candidate.strata >= 0)
        ranked = open_rows[np.argsort(-scores[open_rows], kind="stable")]
        place = np.full(len(scores), len(scores))
        place[ranked] = np.arange(len(ranked))
        wanted = np.maximum(np.ceil(_SHARES * min(len(scores), 5 * len(ranked))), _MIN_SAMPLES)
        sizes = np.unique(np.minimum(wanted, len(ranked) // 2))
        test = score_test(place < sizes[:, None], candidate.residuals, candidate.strata, self._people)
        cuts = np.empty(_FOLDS)
        for fold in range(_FOLDS):
            others = test.of_people(self._folds != fold)
            t, effect = others.t, others.effect
            # The smallest size that is clearly weak, widened for as long as it surely stays about as weak.
            core = int(np.argmax(t >= min(2, t.max())))
            as_weak = effect * (1 - 1 / np.maximum(t, 1)) >= 0.8 * effect[core:].max()
            cuts[fold] = sizes[max([core, *np.flatnonzero(as_weak)])]
        return ranked[place[ranked] < cuts[self._folds[self._people[ranked]]]]


def find_regions(
    features: np.ndarray,
    errors: np.ndarray,
    classes: np.ndarray | None = None,
    subjects: np.ndarray | None = None,
    seed: int = 0,
    alpha: float = 0.05,
) -> list[FoundRegion]:
    """The confirmed weak regions, worst first. See `RegionSearch`, which serves several vectors of errors.

    Args:
        features: N×D, from `pixel_features` or any encoder.
        errors: N values, each 0 or 1 or the size of an error. NaN leaves a sample out.
        classes: The N true classes, within which errors are compared.
        subjects: The person in each sample; None if all samples are independent.
        seed: Decides the folds.
        alpha: The most chance of any region, if errors have nothing to do with the features.

    >>> features = np.random.default_rng(0).normal(size=(500, 8))
    >>> [region] = find_regions(features, errors=features[:, 0] > 1)
    >>> bool((features[region.rows, 0] > 0.5).all())
    True
    """
    return RegionSearch(features, classes, subjects, seed).find(errors, alpha)


@dataclass(frozen=True, eq=False)
class _Candidate:
    ridge: HeldOutRidge
    strata: np.ndarray
    residuals: np.ndarray
    scores: np.ndarray
    t: float


def _normal_tail(deviations: float) -> float:
    return math.erfc(deviations / math.sqrt(2)) / 2


def _top_share(scores: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """The share of the samples still in the search that score at least as high; 1 for the others."""
    kept = np.sort(scores[strata >= 0])
    return np.where(strata >= 0, 1 - np.searchsorted(kept, scores) / max(len(kept), 1), 1)


def _numbered(labels: np.ndarray, count: int, name: str) -> np.ndarray:
    if np.shape(labels) != (count,):
        raise InputError(
            f"Found {name} of shape {np.shape(labels)}, expected one for each of {count} samples."
        )
    return np.unique(labels, return_inverse=True)[1]
