"""Closed-set recognisers to set beside CapsNet-FR: Eigenfaces, boosted LDA, PAL, and MM-DFR's fusion."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from scipy.linalg import eigh
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import pairwise_distances
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, scale
from torch import Tensor, nn
from torch.nn import functional as F

from .networks import MultiView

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


def pal(faces: np.ndarray, identities: np.ndarray, seed: int = 0, rounds: int = 20) -> Scorer:
    """Haq and others' PAL: each face at zero mean and unit variance, then boosted LDA with nearest-centre votes.

    The boosting is AdaBoost.M2, as Lu and others (2006) apply it to LDA. It weights each pair of a face and a wrong
    name. A round learns from each person's hardest faces, and parts the pairs of people who are most confused.
    """
    project = _components(faces, seed)
    gallery, classes = project.transform(faces), np.unique(identities, return_inverse=True)[1]
    own = classes[:, None] == np.arange(classes.max() + 1)
    mislabels, learners = ~own / (~own).sum(), []
    for _ in range(rounds):
        learner = _nearest_centre(gallery, own, mislabels)
        plausible = learner(gallery)
        advantage = plausible[own][:, None] - plausible
        pseudo_loss = np.clip((mislabels * (1 - advantage)).sum() / 2, 1e-9, 0.5 - 1e-9)
        beta = pseudo_loss / (1 - pseudo_loss)
        learners.append((-np.log(beta), learner))
        mislabels = mislabels * beta ** ((1 + advantage) / 2)
        mislabels /= mislabels.sum()

    def scores(probes: np.ndarray) -> np.ndarray:
        projected = project.transform(probes)
        return np.sum([vote * learner(projected) for vote, learner in learners], axis=0)

    return scores


def _nearest_centre(gallery: np.ndarray, own: np.ndarray, mislabels: np.ndarray) -> Scorer:
    """One round's LDA, as a function that gives 1 for the nearest person's centre and 0 for the farthest."""
    hardness, centres, spreads = mislabels.sum(1), [], []
    for members in map(np.flatnonzero, own.T):
        hardest = members[np.argsort(-hardness[members], kind="stable")[: max(2, 3 * len(members) // 4)]]
        centres.append(gallery[hardest].mean(0))
        spreads.append((gallery[hardest] - centres[-1]) * np.sqrt(hardness[hardest, None]))
    means, spread = np.array(centres), np.concatenate(spreads)
    confusion = own.T @ mislabels + mislabels.T @ own
    between = means.T @ (np.diag(confusion.sum(1)) - confusion) @ means
    within = spread.T @ spread
    within += (0.2 * np.trace(within) / len(within) + 1e-9) * np.eye(len(within))
    axes = eigh(between, within)[1][:, 1 - len(means) :]

    def plausibility(probes: np.ndarray) -> np.ndarray:
        distances = pairwise_distances(probes @ axes, means @ axes)
        return (distances.max(1, keepdims=True) - distances) / (
            np.ptp(distances, axis=1, keepdims=True) + 1e-12
        )

    return plausibility


class FusedViews(nn.Module):
    """Ding and Tao's MM-DFR: the joined features of a trained `MultiView`, through a stacked auto-encoder.

    Each of its three layers halves the length. It is trained without labels, in turn, to rebuild its own input.
    """

    def __init__(self, views: MultiView, faces: np.ndarray, seed: int = 0, steps: int = 300):
        super().__init__()
        self.views, self.encoder = views.eval(), nn.Sequential()
        codes = _embedded(views.features, faces, next(views.parameters()).device).cpu()
        self.scale = 0.5 / codes.std().item()  # into the range that tanh passes
        codes = self.scale * codes
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            for before, after in pairwise(codes.shape[1] // 2**layer for layer in range(4)):
                layer = nn.Sequential(nn.Linear(before, after), nn.Tanh())
                both = nn.Sequential(layer, nn.Linear(after, before))
                optimiser = torch.optim.Adam(both.parameters(), 2e-3)
                for _ in range(steps):
                    batch = codes[torch.randint(len(codes), (128,))]
                    optimiser.zero_grad()
                    F.mse_loss(both(batch), batch).backward()
                    optimiser.step()
                self.encoder.append(layer)
                codes = layer(codes).detach()
        self.to(next(views.parameters()).device)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.encoder(self.scale * self.views.features(pixels))


class NearestMean(nn.Module):
    """An embedding network as a closed-set recogniser: the cosine to each person's mean training embedding."""

    means: Tensor

    def __init__(self, network: nn.Module, faces: np.ndarray, identities: np.ndarray):
        super().__init__()
        self.network = network.eval()
        embeddings = F.normalize(_embedded(network, faces, next(network.parameters()).device))
        means = [embeddings[torch.as_tensor(identities == name)].mean(0) for name in np.unique(identities)]
        self.register_buffer("means", F.normalize(torch.stack(means)))

    def forward(self, pixels: Tensor) -> Tensor:
        return F.normalize(self.network(pixels)) @ self.means.T


@torch.no_grad()
def _embedded(embed: Callable[[Tensor], Tensor], faces: np.ndarray, device: torch.device) -> Tensor:
    batches = torch.as_tensor(faces, device=device).split(128)
    return torch.cat([embed(batch.permute(0, 3, 1, 2) / 255) for batch in batches])


def _components(faces: np.ndarray, seed: int) -> Pipeline:
    standardise = FunctionTransformer(
        lambda images: scale(images.reshape(len(images), -1).astype(float), axis=1)
    )
    count = min(COMPONENTS, len(faces) - 1, faces[0].size)
    return make_pipeline(standardise, PCA(count, svd_solver="randomized", random_state=seed)).fit(faces)
