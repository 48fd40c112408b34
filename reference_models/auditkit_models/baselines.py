"""Closed-set recognisers to set beside CapsNet-FR: Eigenfaces, boosted LDA, and an embedding's nearest mean."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import pairwise_distances
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, scale
from torch import Tensor, nn
from torch.nn import functional as F

# Takes uint8 N×H×W×C faces, and gives a score for each identity, in sorted order.
Scorer = Callable[[np.ndarray], np.ndarray]
COMPONENTS = 150


def eigenfaces(faces: np.ndarray, identities: np.ndarray, seed: int = 0) -> Scorer:
    """Turk and Pentland: minus the distance to each person's nearest training face, in principal components."""
    project = _components(faces, seed)
    gallery = project.transform(faces)
    own = [identities == name for name in np.unique(identities)]

    def scores(probes: np.ndarray) -> np.ndarray:
        distances = pairwise_distances(project.transform(probes), gallery)
        return np.stack([-distances[:, mask].min(1) for mask in own], 1)

    return scores


class _ResampledLDA(LinearDiscriminantAnalysis):
    """LDA takes no sample weights, so each round of boosting draws its sample by them."""

    def __init__(self, random_state: int = 0):
        super().__init__(solver="lsqr", shrinkage=0.2)
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None) -> Self:
        drawn = np.random.default_rng(self.random_state).choice(len(y), len(y), p=sample_weight)
        # Every class keeps two faces, so that each has a mean and a spread.
        kept = np.concatenate([np.flatnonzero(y == name)[[0, -1]] for name in np.unique(y)])
        rows = np.concatenate([drawn, kept])
        return super().fit(X[rows], y[rows])


def boosted_lda(faces: np.ndarray, identities: np.ndarray, seed: int = 0) -> Scorer:
    """AdaBoost over linear discriminants of the principal components."""
    project = _components(faces, seed)
    boosted = AdaBoostClassifier(_ResampledLDA(), n_estimators=30, learning_rate=0.1, random_state=seed)
    boosted.fit(project.transform(faces), identities)
    return lambda probes: boosted.predict_proba(project.transform(probes))


class NearestMean(nn.Module):
    """An embedding network as a closed-set recogniser: the cosine to each person's mean training embedding."""

    means: Tensor

    def __init__(self, network: nn.Module, faces: np.ndarray, identities: np.ndarray):
        super().__init__()
        self.network = network.eval()
        with torch.no_grad():
            batches = torch.as_tensor(faces, device=next(network.parameters()).device).split(128)
            embeddings = F.normalize(
                torch.cat([network(batch.permute(0, 3, 1, 2) / 255) for batch in batches])
            )
        means = [embeddings[torch.as_tensor(identities == name)].mean(0) for name in np.unique(identities)]
        self.register_buffer("means", F.normalize(torch.stack(means)))

    def forward(self, pixels: Tensor) -> Tensor:
        return F.normalize(self.network(pixels)) @ self.means.T


def _components(faces: np.ndarray, seed: int) -> Pipeline:
    standardise = FunctionTransformer(
        lambda images: scale(images.reshape(len(images), -1).astype(float), axis=1)
    )
    count = min(COMPONENTS, len(faces) - 1, faces[0].size)
    return make_pipeline(standardise, PCA(count, svd_solver="randomized", random_state=seed)).fit(faces)
