"""Ridge regression in which every sample is scored by a fit to the other folds."""

from functools import cached_property

import numpy as np

from auditkit.similarity.pca import principal_axes

_PENALTY = 10.0  # For features with a total variance of 1.


class FoldedFeatures:
    """N×D `features`, centred within `classes`, and stored fold by fold. Several regressions can share them."""

    def __init__(self, features: np.ndarray, classes: np.ndarray, folds: np.ndarray) -> None:
        order = np.argsort(folds, kind="stable")
        self._place, self._sorted = np.argsort(order), features[order]
        edges = np.flatnonzero(np.diff(folds[order])) + 1
        self.members, self.blocks = np.split(order, edges), np.split(self._sorted, edges)
        kinds = np.unique(classes, return_inverse=True)[1]
        means = np.array(
            [features.mean(axis=0, where=(kinds == kind)[:, None]) for kind in range(kinds.max() + 1)]
        )
        for members, block in zip(self.members, self.blocks, strict=True):
            block -= means[kinds[members]]

    def __len__(self) -> int:
        return len(self._place)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._sorted[self._place[rows]]

    def __matmul__(self, axis: np.ndarray) -> np.ndarray:
        return (self._sorted @ axis)[self._place]


class HeldOutRidge:
    """Regresses on the `rows` of the features. Other rows are only scored."""

    def __init__(self, features: FoldedFeatures, rows: np.ndarray) -> None:
        self.covers, self._features = np.isin(np.arange(len(features)), rows), features
        fitted = (features[members[self.covers[members]]] for members in features.members)
        grams = np.array([block.T @ block for block in fitted])
        self._gram = grams.sum(axis=0) + _PENALTY * np.eye(grams.shape[1], dtype=np.float32)
        self._inverses = np.linalg.inv(self._gram - grams)

    def scores(self, residuals: np.ndarray) -> np.ndarray:
        """Predict `residuals`, which are 0 outside the rows, for each fold from the others."""
        residuals = residuals.astype(np.float32)
        folds = list(zip(self._features.members, self._features.blocks, self._inverses, strict=True))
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
