"""What a task must provide, and the values that pass between it and an audit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from auditkit.core.errors import unknown
from auditkit.datasets import Dataset
from auditkit.tasks.declarations import Column, Distribution
from auditkit.tasks.score_table import Metric, ScoreTable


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
        """Scorer the predictions for these rows, keeping about `most_pairs` comparisons at most."""

    def describe(self, predictions: np.ndarray, scores: Scores) -> dict[str, Any]:
        """Columns for `Report.samples`, such as the target, from all the clean predictions and scores."""


class Task(Protocol):
    """A frozen dataclass whose fields say how to read a model's outputs."""

    name: ClassVar[str]
    locates: ClassVar[bool]  # predicts positions, so its outputs may be heat maps
    needs: ClassVar[frozenset[str]]  # the parts of a face without which there is no right answer
    trivial: ClassVar[str]  # the model behind each baseline, in words

    @property
    def metrics(self) -> tuple[Metric, ...]: ...

    @property
    def columns(self) -> tuple[Column, ...]:
        """The numbers that each scored sample has, besides `error` and `no_face`."""

    @property
    def class_names(self) -> Mapping[int, str]:
        """The names of the codes that `classes` gives."""

    @property
    def region_column(self) -> Column | None:
        """The non-negative error on which weak regions are searched; None to search on failures."""

    @property
    def trade_off_metrics(self) -> tuple[str, ...]:
        """The two error rates that the decision threshold trades, misses first; empty without a threshold."""

    @property
    def threshold(self) -> float | None:
        """The decision threshold; None if there is none, or if the audit chooses it."""

    @property
    def distribution(self) -> Distribution | None:
        """How to plot the spread of the samples' results; None if there is no column to plot."""

    @property
    def matches_pictures(self) -> bool:
        """Whether pictures are compared with each other, so that any copy would be matched with itself."""

    @property
    def heatmaps(self) -> str | None:
        """Which pixel a cell of a heat map stands for; None if outputs are never heat maps."""

    @property
    def shares_people(self) -> bool:
        """Whether the same people are in its training and test data by design."""

    @property
    def headline(self) -> str:
        """The name of the metric to read first."""

    @property
    def output_names(self) -> tuple[str, ...]:
        """What models call the output that this task reads, the likeliest first."""

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether one image's output of this shape is likely to be the one to read, of a model's several."""

    def prepare(self, datasets: Mapping[str, Dataset], reference: str) -> dict[str, Dataset]:
        """The datasets with checked targets, before any model runs."""

    def people(self, dataset: Dataset) -> np.ndarray | None:
        """Who is in each image, by names that mean the same in another dataset; None if that is unknown."""

    def check(self, outputs: np.ndarray, input_map: InputMap, dataset: Dataset) -> None:
        """Refuse outputs that are not what the task was told; `dataset` holds just their samples."""

    def offsets(self, outputs: np.ndarray, input_map: InputMap, dataset: Dataset) -> list[str]:
        """Warnings of a constant error in a few outputs; `dataset` holds just their samples."""

    def decode(self, outputs: np.ndarray, input_map: InputMap) -> np.ndarray:
        """Raw outputs as predictions, a row for each sample."""

    def scorers(self, clean: Mapping[str, Clean], reference: str, seed: int) -> Mapping[str, Scorer]: ...

    def classes(self, trials: ScoreTable) -> np.ndarray | None:
        """The true classes within which groups are compared, if errors can depend on one."""

    def shows_skill(self, trials: ScoreTable) -> bool:
        """Whether these trials show that the model does better than any that ignores the image."""

    def calibrated_metric(self) -> str | None:
        """The metric that the threshold is chosen to meet on the clean reference data, if there is one."""

    def comparable(self, first: ScoreTable, second: ScoreTable) -> tuple[ScoreTable, ScoreTable]:
        """Two datasets' trials on equal terms."""

    def at_threshold(self, trials: ScoreTable, threshold: float) -> ScoreTable:
        """The same trials, decided at another threshold."""

    def trade_off(self, trials: ScoreTable) -> dict[str, np.ndarray]:
        """`threshold` and the two error rates that it trades; empty if these trials give no such curve."""

    def doubts(self, trials: ScoreTable) -> list[str]:
        """Sentences on clean results that suggest a mistake in the set-up."""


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
