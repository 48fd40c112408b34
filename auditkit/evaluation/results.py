"""What the evaluation gives to the analyses and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from auditkit.core.caveats import Caveat, Note
from auditkit.core.conditions import Condition
from auditkit.datasets import Dataset
from auditkit.evaluation.disk_array import DiskArray
from auditkit.tasks import Clean, Scorer, Scores

CLEAN_PAIRS = 1_000_000


@dataclass(frozen=True, eq=False)
class CleanResult:
    """One dataset after the clean pass. Each array has a row for each of its samples."""

    name: str
    clean: Clean
    scorer: Scorer
    faces: DiskArray  # N×FACE×FACE×3, cropped as for the model; blank where not `viewed`
    viewed: np.ndarray  # a mask of the samples that are compared by appearance
    hashes: np.ndarray  # perceptual, of the whole source images
    digests: np.ndarray  # of their exact pixels
    units: np.ndarray  # of evidence; see `Duplicates.units`
    keys: np.ndarray  # which seed each sample's random draws
    seed: int

    @property
    def dataset(self) -> Dataset:
        return self.clean.dataset

    @cached_property
    def scores(self) -> Scores:
        rows = np.flatnonzero(self.scorer.scored)
        return self.scorer.score(rows, self.clean.predictions[rows], CLEAN_PAIRS)

    @cached_property
    def people(self) -> np.ndarray:
        """`units` as integer codes."""
        return pd.factorize(self.units)[0]

    @cached_property
    def analysed(self) -> np.ndarray:
        """The rows that the layouts, the weak regions and the pictures draw on."""
        return np.flatnonzero(self.scorer.scored & self.viewed)


@dataclass(frozen=True, eq=False)
class ConditionResult:
    """One dataset under one corruption or attack, at one level."""

    condition: Condition
    shards: Sequence[Scores]  # in order
    caveats: Sequence[Caveat]  # why an attack's result is unreliable
    examples: Mapping[int, np.ndarray]  # a few rows' perturbed inputs, uint8 C×H×W


@dataclass(frozen=True, eq=False)
class DatasetResult:
    """One dataset under every condition."""

    clean: CleanResult
    perturbed: Sequence[ConditionResult]
    caveats: Sequence[Caveat]  # about the model, which make all of these results unreliable
    notes: Sequence[Note]
