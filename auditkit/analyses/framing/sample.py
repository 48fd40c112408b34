"""A few images of a dataset, on which ways of running a model are compared."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from auditkit import stats
from auditkit.datasets import Dataset
from auditkit.evaluation.reading import chunks
from auditkit.models.predictor import Predictor
from auditkit.models.threads import spread_model
from auditkit.tasks import Clean, InputMap, Metric, ScoreTable, Task
from auditkit.tasks.protocol import has_face

RANKED_BY = (
    "balanced_accuracy",
    "accuracy",
    "nme",
    "eer",
    "rank1",
)  # the first that a task and its data give
DOES_WELL = 0.05  # the error, by any of those, that leaves little for another set-up to gain
FIXED_ANSWER = 0.95  # the share of one fixed answer's error that a model which locates points must stay under
CONSIDERED = 200_000  # rows of a long recording from which a sample is drawn
IMAGES_OF_A_PERSON = 4
PIECE = 32  # images that one thread predicts at a time


@dataclass(frozen=True, eq=False)
class Score:
    """How a model did on a sample. It has `skill` if it beats an answer that ignores the image."""

    metric: Metric
    estimate: stats.Estimate
    skill: bool
    table: ScoreTable

    @classmethod
    def of(cls, task: Task, table: ScoreTable, ranked_by: tuple[str, ...]) -> Self | None:
        """By the first of these metrics that the task has and the table gives."""
        metrics = {metric.name: metric for metric in task.built_in_metrics}
        for metric in (metrics[name] for name in ranked_by if name in metrics):
            if estimate := metric.estimate(table):
                return cls(metric, estimate, metric.beats_baseline(table), table)
        return None

    @property
    def error(self) -> float:
        return 1 - self.estimate.value if self.metric.higher_is_better else self.estimate.value

    @property
    def text(self) -> str:
        return self.metric.text(self.estimate.value)

    @property
    def no_face_rate(self) -> float:
        return float(self.table["no_face"].mean())

    @property
    def separation(self) -> float:
        """The d-prime of mates against impostors, which goes on rising where no error is left. 0 without pairs."""
        if not self.table.pairs:
            return 0.0
        mates, others = (each[np.isfinite(each)] for each in (self.table["score"], self.table.pairs["score"]))
        if not (len(mates) and len(others)):
            return 0.0
        return float((mates.mean() - others.mean()) / np.sqrt((mates.var() + others.var()) / 2 + 1e-12))

    def beats(self, other: Self, standard_errors: float) -> bool:
        """Whether its error is lower by more than this many standard errors of the difference."""
        spread = stats.difference(self.estimate, other.estimate).variance ** 0.5
        return other.error - self.error > standard_errors * spread + 1e-9


@dataclass(frozen=True, eq=False)
class Outputs:
    """A model's raw outputs for each image of a sample, NaN for no face."""

    values: np.ndarray
    input_map: InputMap

    def fixed(self) -> Self:
        """As if the model gave its mean answer to every image."""
        found, values = has_face(self.values), self.values.copy()
        values[found] = values[found].mean(axis=0) if found.any() else np.nan
        return replace(self, values=values)


@dataclass(frozen=True, eq=False)
class Sample:
    """Some samples whose targets a task has prepared, with the person in each as an integer code."""

    name: str
    dataset: Dataset
    people: np.ndarray
    sizes: np.ndarray  # N×2, each image's width and height

    @cached_property
    def images(self) -> list[np.ndarray]:
        return self.dataset.read_again()

    def __len__(self) -> int:
        return len(self.dataset)

    @property
    def typical_size(self) -> tuple[int, int]:
        """The height and width of the image of median area."""
        width, height = self.sizes[np.argsort(self.sizes.prod(axis=1))[len(self) // 2]].tolist()
        return height, width

    def smaller(self, count: int) -> Self:
        if len(self) <= count:
            return self
        rows = balanced_rows(self.dataset, count)
        return type(self)(self.name, self.dataset.select(rows), self.people[rows], self.sizes[rows])

    def outputs(self, predictor: Predictor) -> Outputs | None:
        """None if the crop finds no face at all."""
        parts = predictor.inputs(self.dataset, np.arange(len(self)), self.images)
        if not parts:
            return None
        with predictor.running():
            pieces = [part[rows] for part in parts for rows in chunks(np.arange(len(part.rows)), 1, PIECE)]
            found = np.concatenate(
                [*spread_model(partial(predictor.outputs, self.name, self.dataset), pieces)]
            )
        rows = np.concatenate([part.rows for part in parts])
        values, maps = (
            np.full((len(self), *found.shape[1:]), np.nan),
            np.tile(np.eye(2, 3), (len(self), 1, 1)),
        )
        values[rows], maps[rows] = found, np.concatenate([part.input_map.to_source for part in parts])
        # Fractions of inputs of several sizes have no one frame, but pixels of them do.
        return Outputs(values, InputMap(maps, parts[0].input_map.size))

    def score(self, task: Task, outputs: Outputs, ranked_by: tuple[str, ...] = RANKED_BY) -> Score | None:
        """None if the sample gives none of the metrics."""
        score = self.score_predictions(task, task.decode(outputs.values, outputs.input_map), ranked_by)
        if score is None or not task.locates:
            return score
        # A crop that follows the face places any fixed answer well, which is no merit of the model's.
        fixed = self.score_predictions(
            task, task.decode(outputs.fixed().values, outputs.input_map), ranked_by
        )
        return replace(score, skill=fixed is not None and score.error < FIXED_ANSWER * fixed.error)

    def score_predictions(
        self, task: Any, predictions: np.ndarray, ranked_by: tuple[str, ...] = RANKED_BY
    ) -> Score | None:
        if task.calibrated_metric():  # too few pairs to set a threshold, and the equal error rate needs none
            task = replace(task, threshold=0)
        clean = Clean(self.dataset, predictions, self.sizes)
        scorer = task.base_scorers({self.name: clean}, self.name, 0)[self.name]
        rows = np.flatnonzero(scorer.scored)
        scores = scorer.score(rows, predictions[rows], 20_000)
        pairs = scores.pairs and scores.pairs | {"partner": self.people[scores.pairs["other"]]}
        table = ScoreTable(scores.columns | {"person": self.people[scores.columns["row"]]}, pairs)
        return Score.of(task, table, ranked_by)


def balanced_rows(dataset: Dataset, count: int, order: np.ndarray | None = None) -> np.ndarray:
    """Up to `count` rising rows: as many of each class, or a few of each of some people.

    They are taken from the front of `order`, which is by default a shuffle of all the rows.
    """
    rows = (np.random.default_rng(0).permutation(len(dataset)) if order is None else order)[:CONSIDERED]
    if dataset.targets.ndim == 1:
        labels = pd.Series(pd.factorize(dataset.targets[rows])[0])
        each = max(count // labels.nunique(), IMAGES_OF_A_PERSON)
        # Labels with several images come first, as one image gives recognition nothing to match.
        rank = labels.groupby(labels).transform("size").clip(upper=2)
        ranked = labels.to_frame("label").assign(rank=-rank).sort_values(["rank", "label"], kind="stable")
        rows = rows[ranked.groupby("label").head(each).index]
    return np.sort(rows[:count])


def without_pairs(dataset: Dataset) -> Dataset:
    """A part of a dataset keeps too few of its listed pairs, or of its gallery, so all its images are compared."""
    return dataset.replace(pairs=None, attributes=dataset.attributes.drop(columns="role", errors="ignore"))
