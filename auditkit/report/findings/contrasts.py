"""`Contrast`: some samples that do worse than others, which lets one finding be tested against another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auditkit.core.conditions import CLEAN
from auditkit.report.results import Results
from auditkit.tasks import Metric, ScoreTable, Task

OVERLAP = 0.5  # the share of a symptom's failures that another's samples must hold
BEYOND_CHANCE = 2  # and how many times their share of all samples that must be


@dataclass(frozen=True, eq=False)
class Contrast:
    """Each array has an entry for every row of `Report.samples`."""

    loss: np.ndarray  # higher is worse; NaN where a sample has none
    inside: np.ndarray  # a mask of the samples that do badly
    outside: np.ndarray | None = None  # of those that they are compared with; None for a plain error rate
    tolerated: float | None = None  # the gap under which nothing is left to report; by default half of it
    trust: float = 1.0  # less for samples that were chosen for their errors
    every_class: np.ndarray | None = None  # the loss of all samples, if `loss` is that of one class

    @cached_property
    def gap(self) -> float:
        return self._gap(self.loss)

    @property
    def strength(self) -> float:
        """How well being inside predicts the loss: the number of samples times the squared correlation."""
        return self.trust * max(
            self._strength(loss) for loss in (self.loss, self.every_class) if loss is not None
        )

    def _strength(self, loss: np.ndarray) -> float:
        known, gap = np.isfinite(loss) & self._compared, self._gap(loss)
        if not gap > 0:
            return 0.0
        inside = self.inside[known]
        return float(inside.sum() * (1 - inside.mean()) * gap**2 / loss[known].var())

    def gap_without(self, others: Sequence["Contrast"]) -> float:
        """The gap that remains once the samples inside each of `others` do as well as those outside it."""
        loss = self.loss
        for other in others:
            if other.outside is not None and (effect := other._gap(loss)) > 0:
                loss = loss - effect * other.inside
        return self._gap(loss)

    def is_explained_by(self, others: Sequence["Contrast"]) -> bool:
        tolerated = self.gap / 2 if self.tolerated is None else self.tolerated
        return bool(self.gap_without(others) < tolerated <= self.gap and self.gap > 0)

    def fails_within(self, other: "Contrast") -> bool:
        """Whether most of the loss that these samples have beyond the rest lies inside `other`, and not by chance."""
        if self.outside is None or other.outside is None or not self.gap > 0:
            return False
        known = np.isfinite(self.loss)
        excess = np.clip(self.loss - _mean(self.loss, self.outside), 0, None)[self.inside & known]
        share = excess[other.inside[self.inside & known]].sum() / excess.sum()
        return bool(share >= max(OVERLAP, BEYOND_CHANCE * other.inside[self._compared & known].mean()))

    @property
    def _compared(self) -> np.ndarray:
        return self.inside if self.outside is None else self.inside | self.outside

    def _gap(self, loss: np.ndarray) -> float:
        return _mean(loss, self.inside) - (0 if self.outside is None else _mean(loss, self.outside))


def _mean(loss: np.ndarray, chosen: np.ndarray) -> float:
    values = loss[chosen & np.isfinite(loss)]
    return float(values.mean()) if len(values) else np.nan


def samples_of(report: Results, model: str, dataset: str) -> np.ndarray:
    return ((report.samples["model"] == model) & (report.samples["dataset"] == dataset)).to_numpy()


def losses(
    report: Results, model: str, metric: Metric, condition: str = CLEAN, level: float = 0.0
) -> np.ndarray:
    """What each sample adds to a metric's harm under one condition, on any of the model's datasets."""
    totals, counts = np.zeros((2, len(report.samples)))
    for block in report.blocks:
        if (block.model, block.condition, block.level) == (model, condition, level):
            loss = _trial_losses(block.task, block.trials, metric)
            known = np.isfinite(loss)
            np.add.at(totals, block.trials["sample"][known], loss[known])
            np.add.at(counts, block.trials["sample"][known], 1)
    return totals / np.where(counts, counts, np.nan)


def _trial_losses(task: Task, trials: ScoreTable, metric: Metric) -> np.ndarray:
    if metric.name in trials.columns and metric.name in {each.name for each in task.user_metrics}:
        return trials[metric.name] * (-1.0 if metric.higher_is_better else 1.0)
    if metric.name == "no_face_rate":
        column = "no_face"
    elif metric.counts_impostors:
        column = "impersonated"
    elif task.region_column and not metric.percent:
        column = task.region_column.name
    else:
        column = "error"
    loss, classes = trials[column].astype(float), task.classes(trials)
    if metric.true_class is not None and classes is not None:
        loss[classes != metric.true_class] = np.nan
    return loss


def within_dataset(
    report: Results, model: str, dataset: str, loss: np.ndarray, chosen: np.ndarray, trust: float = 1.0
) -> Contrast:
    """The `chosen` samples of a dataset against its others."""
    own = samples_of(report, model, dataset)
    return Contrast(loss, own & chosen, own & ~chosen, trust=trust)
