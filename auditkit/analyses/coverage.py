"""How densely the training data lies around each audited face."""

from collections.abc import Sequence

import numpy as np

from auditkit import similarity
from auditkit.analyses.features import Encoder, Features
from auditkit.analyses.result import AnalysisResult
from auditkit.datasets import Dataset
from auditkit.evaluation.results import CleanResult
from auditkit.similarity.faces import some_rows

MOST_TRAINING = 4000


def training_features(encoder: Encoder, datasets: Sequence[Dataset], seed: int) -> np.ndarray:
    """Features of a sample of the training data, in which each dataset keeps its share."""
    total = sum(map(len, datasets))
    parts = [
        each.select(some_rows(len(each), -(-MOST_TRAINING * len(each) // total), seed)) for each in datasets
    ]
    return np.concatenate([encoder(part).values for part in parts])


def measure_coverage(result: CleanResult, features: Features, training: np.ndarray) -> AnalysisResult:
    coverage, people = np.full(len(result.dataset), np.nan), result.people[features.rows]
    coverage[features.rows] = similarity.training_density(features.values, training, people, result.seed)
    return AnalysisResult(columns={"coverage": coverage})
