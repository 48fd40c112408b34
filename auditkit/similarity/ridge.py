"""Ridge regression in which every sample is scored by a fit to the other folds."""

from functools import cached_property

import numpy as np

from auditkit.similarity.plane import principal_axes

_PENALTY = 10.0  # For features with a total variance of 1.


class HeldOutRidge:
    """Regresses on the `rows` of N×D `features`, centred within `classes`. Other rows are only scored."""

    def __init__(
        self, features: np.ndarray, rows: np.ndarray, classes: np.ndarray, folds: np.ndarray
    ) -> None:
        self.covers = np.isin(np.arange(len(features)), rows)
        self._features = features.copy()
        for kind in np.unique(classes):
            self._features[classes == kind] -= features[classes == kind].mean(axis=0)
        self._members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        self._blocks = [self._features[members] for members in self._members]
        taught = (self._features[members[self.covers[members]]] for members in self._members)
        grams = np.array([block.T @ block for block in taught])
        self._gram = grams.sum(axis=0) + _PENALTY * np.eye(features.shape[1], dtype=np.float32)
        self._inverses = np.linalg.inv(self._gram - grams)

    def scores(self, residuals: np.ndarray) -> np.ndarray:
        """Predict `residuals`, which are 0 outside the rows, for each fold from the others."""
        residuals = residuals.astype(np.float32)
        folds = list(zip(self._members, self._blocks, self._inverses, strict=True))
        moments = np.array([residuals[members] @ block for members, block, _ in folds])
        scores = np.empty(len(residuals))
        for (members, block, inverse), others in zip(folds, moments.sum(axis=0) - moments, strict=True):
            scores[members] = block @ (inverse @ others)
        return scores

    def divide(self, chosen: np.ndarray, seed: int) -> np.ndarray:
        """Cut all samples in two, across the way in which the `chosen` ones differ most unusually."""
        if not chosen.any():
            return chosen
        centre = self._features[chosen].mean(axis=0)
        whitened = (self._features[chosen] - centre) @ self._whitener
        axis = self._whitener @ principal_axes(whitened, 1, seed, passes=4)[:, 0]
        return self._features @ axis > centre @ axis

    @cached_property
    def _whitener(self) -> np.ndarray:
        return np.linalg.inv(np.linalg.cholesky(self._gram)).T
