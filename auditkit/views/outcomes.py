"""How each single sample fared, under a condition and by a metric."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.conditions import CLEAN, NOT_ATTACKS
from auditkit.report import Report
from auditkit.tasks import Metric, ScoreTable, Task
from auditkit.views.queries import block, cached, positions
from auditkit.views.view import View

NO_MATCH = "no match"


@dataclass(frozen=True, eq=False)
class Standing:
    """Each sample of the report by one metric: NaN where it does not count, and in `harm` more is worse.

    Without a `metric`, the harm is the task's own error. `values` are given where the metric is a mean of them.
    """

    metric: Metric | None
    harm: np.ndarray
    values: np.ndarray | None = None


def cell_text(value: Any) -> str:
    if pd.isna(value) or value == np.inf:
        return "–"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def answer(task: Task, value: Any) -> str:
    """A target or a prediction as text. Points have none; they are drawn."""
    if np.ndim(value):
        return "" if task.locates else ", ".join(map(cell_text, np.ravel(value).tolist()))
    if pd.isna(value):
        return "no face"
    return value if isinstance(value, str) else task.class_names.get(value) or cell_text(value)


@cached
def predictions(report: Report, model: str, dataset: str) -> pd.Series:
    """A dataset's clean predictions, by position. A best match that the threshold turns away is no match."""
    own = positions(report, model, dataset)
    said = report.samples["prediction"].iloc[own].set_axis(own)
    trials = block(report, model=model, dataset=dataset, condition=CLEAN).trials
    if "impersonated" not in trials.columns:
        return said
    accepted = trials["impersonated"] | (trials["enrolled"] & ~trials["error"])
    return said.astype(object).mask(
        said.index.isin(trials["sample"][~accepted & ~trials["no_face"]]), NO_MATCH
    )


@cached
def outcomes(report: Report, model: str, dataset: str, condition: str) -> np.ndarray:
    """For each sample of the report: 1 if the model errs under this condition, 0 if not, -1 if it was not scored."""
    when = View(model=model, dataset=dataset, condition=condition).when
    scores, found = block(report, **when), np.full(len(report.samples), -1, "i1")
    if scores.kind in NOT_ATTACKS:
        found[scores.trials["sample"]] = 0
        found[scores.trials["sample"][scores.trials["error"]]] = 1
    else:
        # An aimed attack spares some samples, and an impersonation succeeds without being an `error`.
        budgets = report.breaking_budgets(**when).dropna()
        found[positions(report, model, dataset)[budgets["row"].to_numpy(int)]] = np.isfinite(
            budgets["budget"]
        )
    return found


def _terms(metric: Metric, trials: ScoreTable) -> np.ndarray:
    """Each trial's term in the metric, and NaN where it has none or the metric is no plain mean or rate."""
    terms = np.full(len(trials), np.nan)
    if metric.name in trials.columns:
        return trials[metric.name].astype(float)
    if metric.counts == "pair" and trials.pairs:
        return np.minimum(np.bincount(trials.pairs["trial"], trials.pairs["accepted"], len(trials)), 1)
    if metric.reads_pairs or not metric.percent:
        return terms
    # With each trial as a person of its own, the jackknife's pseudo-values are the terms of a rate.
    if estimate := metric.estimate(trials.assign(person=np.arange(len(trials)))):
        count = len(estimate.people)
        found = (estimate.value + estimate.influences * np.sqrt(count * (count - 1))).round(6)
        if np.isin(found, (0, 1)).all():
            terms[estimate.people] = found
    return terms


@cached
def standing(report: Report, model: str, dataset: str, condition: str, name: str) -> Standing:
    scores = block(report, **View(model=model, dataset=dataset, condition=condition).when)
    metric, trials = report.definitions[name], scores.trials
    terms = _terms(metric, trials)
    if np.isnan(terms).all():
        errors = outcomes(report, model, dataset, condition)
        return Standing(None, np.where(errors < 0, np.nan, errors))
    is_rate = metric.percent and np.isin(terms[~np.isnan(terms)], (0, 1)).all()
    best = float(is_rate) if metric.higher_is_better else 0
    sign = -1 if metric.higher_is_better else 1
    harm = np.full(len(report.samples), np.nan)
    # A probe in several listed pairs stands as its worst.
    np.fmax.at(harm, trials["sample"], sign * (terms - best))
    if is_rate:
        return Standing(metric, harm)
    values = sign * harm
    harm[trials["sample"][trials["no_face"]]] = np.inf
    return Standing(metric, harm, values)
