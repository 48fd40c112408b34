"""The values that pass between a task and an audit, and the `Scorer` protocol."""

from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np

from auditkit.core.errors import unknown
from auditkit.datasets import Dataset


@dataclass(frozen=True, eq=False)
class InputMap:
    """Where the model's input lies in each source image."""

    to_source: np.ndarray  # N×2×3, from input pixels to source pixels
    size: tuple[int, int]  # of the input: height, width

    def __getitem__(self, positions: Any) -> Self:
        return type(self)(self.to_source[positions], self.size)


@dataclass(frozen=True, eq=False)
class Clean:
    """A dataset after the clean pass."""

    dataset: Dataset
    predictions: np.ndarray  # from `Task.decode`, NaN for no face
    sizes: np.ndarray  # N×2, each source image's width and height; 0 if it is damaged, -1 if it was not read
    originals: np.ndarray | None = None  # N, the row that is scored in place of a copy; any other's own

    @classmethod
    def unread(cls, dataset: Dataset) -> Self:
        """As if every image were sound and had a face, to check the labels before a model runs."""
        return cls(dataset, np.ones((len(dataset), 1)), np.ones((len(dataset), 2)))

    @property
    def readable(self) -> np.ndarray:
        return self.sizes[:, 0] != 0

    @property
    def duplicate(self) -> np.ndarray:
        """A mask of the copies, which are not scored."""
        rows = np.arange(len(self.sizes))
        return rows != (rows if self.originals is None else self.originals)

    @property
    def usable(self) -> np.ndarray:
        return self.readable & ~self.duplicate


@dataclass(frozen=True, eq=False)
class Scores:
    """Results for some samples: `row`, `error`, `no_face` and the task's own columns.

    `pairs` is as in `ScoreTable`, with `other`, a row of the dataset, in place of `partner`.
    """

    columns: dict[str, np.ndarray]
    pairs: dict[str, np.ndarray] = field(default_factory=dict)


class Scorer(Protocol):
    """One dataset's truth, frozen after the clean pass."""

    @property
    def scored(self) -> np.ndarray:
        """A mask of the samples that get results and may be perturbed."""

    @property
    def facts(self) -> dict[str, Any]:
        """What was frozen, for the report. Sentences under `notes` become findings."""

    def score(self, rows: np.ndarray, predictions: np.ndarray, most_pairs: int) -> Scores:
        """Score the predictions for these rows, keeping about `most_pairs` comparisons at most."""

    def describe(self, predictions: np.ndarray, scores: Scores) -> dict[str, Any]:
        """Columns for `Report.samples`, such as the target, from all the clean predictions and scores."""


def choose(argument: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise unknown(argument, value, choices)


def named_subjects(dataset: Dataset) -> np.ndarray | None:
    """None for subjects="distinct" too, whose ids mean nothing in another dataset."""
    return (
        None
        if dataset.subjects is None or np.array_equal(dataset.subjects, dataset.ids)
        else dataset.subjects
    )


def has_face(values: np.ndarray) -> np.ndarray:
    return ~np.isnan(values).any(axis=tuple(range(1, values.ndim)))
