"""The scorers of users' own tasks and metrics."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from auditkit.core.errors import InputError
from auditkit.tasks.protocol import Clean, Scorer, Scores
from auditkit.tasks.user_metric import Metric

CANDIDATES = 24  # constant answers of each kind that the trivial model may choose from
MOST_TRIED = 2_000  # samples on which it chooses


@dataclass(frozen=True, eq=False)
class SampleScorer:
    """Each prediction against its own target."""

    fails: Callable[[np.ndarray, np.ndarray], Any]
    loss: Callable[[Any, Any], Any] | None
    targets: np.ndarray
    scored: np.ndarray
    references: Mapping[str, np.ndarray] = field(
        default_factory=dict
    )  # scores of models that ignore the image
    facts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        fails: Callable[[np.ndarray, np.ndarray], Any],
        loss: Callable[[Any, Any], Any] | None,
        metrics: Sequence[Metric],
        clean: Clean,
        seed: int,
    ) -> Self:
        """Also scores the best constant answer, as `trivial_`, and the model's answers to other images."""
        targets, usable = clean.dataset.targets, clean.usable
        rng = np.random.default_rng(seed)
        rows = np.flatnonzero(usable)
        rows = rng.permutation(rows[np.argsort(clean.dataset.ids[rows], kind="stable")])
        answers = rng.permutation(clean.predictions[rows][_finite(clean.predictions[rows])])
        tried = targets[rows[:MOST_TRIED]]
        constants = _constants(tried, clean.predictions.shape[1:], answers)
        references: dict[str, np.ndarray] = {}
        for metric in (Metric("error", fails), *metrics):
            trivial, shuffled = np.full((2, len(targets)), np.nan)
            if constants:
                means = [metric.values(tried, _repeated(each, len(tried))).mean() for each in constants]
                best = constants[np.argmax(means) if metric.higher_is_better else np.argmin(means)]
                trivial[rows] = metric.values(targets[rows], _repeated(best, len(rows)))
            if len(answers):
                shuffled[rows] = metric.values(targets[rows], answers[np.arange(len(rows)) % len(answers)])
            references |= {f"trivial_{metric.name}": trivial, f"shuffled_{metric.name}": shuffled}
        return cls(fails, loss, targets, usable, references)

    def score(self, rows: np.ndarray, predictions: np.ndarray, most_pairs: int = 0) -> Scores:
        found, error = _finite(predictions), np.ones(len(rows), bool)
        failed = Metric("fails", self.fails).values(self.targets[rows][found], predictions[found])
        if not np.isin(failed, (0, 1)).all():
            raise InputError("The task's fails() gave numbers; return True for each error, and else False.")
        error[found] = failed > 0
        references = {name: values[rows] for name, values in self.references.items()}
        return Scores({"row": rows, "error": error, "no_face": ~found, **references})

    def describe(self, predictions: np.ndarray, scores: Scores) -> dict[str, Any]:
        both = {"target": self.targets, "prediction": predictions}
        return {
            name: values if values.ndim == 1 else list(values.reshape(len(values), -1))
            for name, values in both.items()
        }


def _finite(predictions: np.ndarray) -> np.ndarray:
    return np.isfinite(predictions).all(axis=tuple(range(1, predictions.ndim)))


def _repeated(answer: np.ndarray, count: int) -> np.ndarray:
    return np.repeat(np.asarray(answer, float)[None], count, axis=0)


def _constants(targets: np.ndarray, shape: tuple[int, ...], answers: np.ndarray) -> list[np.ndarray]:
    """Some of the model's own answers and, if targets are of their form, the commonest and the central ones."""
    constants = list(answers[:CANDIDATES])
    if len(targets) and targets.shape[1:] == shape and targets.dtype.kind in "biuf":
        distinct, counts = np.unique(targets, axis=0, return_counts=True)
        constants += list(distinct[np.argsort(-counts, kind="stable")[:CANDIDATES]])
        if targets.dtype.kind == "f":
            constants += [targets.mean(axis=0), np.median(targets, axis=0)]
    return constants


@dataclass(frozen=True, eq=False)
class MetricScorer:
    """Any scorer, with a column added for each of the user's metrics."""

    base: Scorer
    metrics: Sequence[Metric]
    targets: np.ndarray
    arguments: Callable[
        [Any, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]
    ]  # `Task.metric_arguments`

    @property
    def scored(self) -> np.ndarray:
        return self.base.scored

    @property
    def facts(self) -> dict[str, Any]:
        return self.base.facts

    def score(self, rows: np.ndarray, predictions: np.ndarray, most_pairs: int = 0) -> Scores:
        scores = self.base.score(rows, predictions, most_pairs)
        trials, found = scores.columns["row"], ~scores.columns["no_face"]
        if len(predictions) != len(trials):  # a probe has a trial for each pair that lists it
            predictions = predictions[np.searchsorted(rows, trials)]
        targets, predictions = self.arguments(self.base, self.targets, predictions[found])
        for metric in self.metrics:
            if metric.name in scores.columns:
                raise InputError(f"The task already has a column {metric.name!r}; rename your metric.")
            scores.columns[metric.name] = np.full(len(trials), np.nan)
            scores.columns[metric.name][found] = metric.values(targets[trials[found]], predictions)
        return scores

    def describe(self, predictions: np.ndarray, scores: Scores) -> dict[str, Any]:
        return self.base.describe(predictions, scores)


def base_scorer(scorer: Scorer) -> Scorer:
    """The task's own scorer, without the user's metrics."""
    return scorer.base if isinstance(scorer, MetricScorer) else scorer
