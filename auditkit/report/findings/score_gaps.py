"""Findings on clean gaps that the audit's planned tests cannot confirm: by a measured trait, or on few errors.

A threshold turns scores into rare errors, so a test of the errors needs many people. A group that errs much more
than the rest is therefore also tested on how near all of its samples come to an error.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from auditkit import stats
from auditkit.core.conditions import CLEAN
from auditkit.report.blocks import Block
from auditkit.report.evidence import Quantity
from auditkit.report.finding import (
    CRITICAL_HARM,
    Finding,
    among,
    gap_severity,
    harm,
    higher,
    provisional,
    quoting,
)
from auditkit.report.findings.clean import clean_blocks, error_metrics, has_alarm
from auditkit.report.findings.gaps import by_attribute, compared, group_contrast, harms
from auditkit.report.findings.problems import Symptom
from auditkit.report.gaps import group_gaps
from auditkit.report.groups import MISSING, Grouping, group
from auditkit.report.regions import WORDS
from auditkit.report.results import Results
from auditkit.tasks import Metric, ScoreTable

ALPHA = 0.01  # the chance of a false finding of this kind in one model's audit
LEAST_GAP = 0.05  # in an error rate, which must also double unless the gap is critical
# A trait often measures what an attribute states, so an attribute that predicts the errors nearly as well leads.
TRUST = 0.7
ALIKE = 0.7  # the correlation from which two traits cannot be told apart


@dataclass(frozen=True, eq=False)
class _Group:
    grouping: Grouping
    code: int
    looks: str = ""  # of the lowest or highest part of a trait, in words

    @property
    def by(self) -> str:
        return self.grouping.columns[0]

    @property
    def label(self) -> object:
        return self.grouping.labels[self.code][self.by]


@dataclass(frozen=True, eq=False)
class _Tested:
    group: _Group
    metric: Metric
    inside: np.ndarray  # a mask of the trials that the metric counts
    p_of_errors: float
    p_of_scores: float

    @property
    def p(self) -> float:
        return min(self.p_of_errors, self.p_of_scores)

    def resembles(self, other: "_Tested") -> bool:
        """Whether the two are nearly the same samples."""
        return self.metric is other.metric and np.corrcoef(self.inside, other.inside)[0, 1] >= ALIKE


def score_gaps(report: Results, model: str) -> Iterator[Symptom]:
    """On each dataset, the surest such group of each attribute, and the surest of all traits."""
    blocks = [each for each in clean_blocks(report, model) if each.trials.labelled and not has_alarm(each)]
    metrics = [each for each in error_metrics(report.tasks[model]) if not each.counts_impostors]
    if not blocks or not metrics:
        return
    groups = list(_groups(report))
    level = ALPHA / max(2 * len(blocks) * len(metrics) * len(groups), 1)
    for block in blocks:
        tested = [each for metric in metrics for each in _tests(block, metric, groups)]
        tested.sort(key=lambda each: each.p)
        for by in report.attributes:
            surest = next((each for each in tested if each.group.by == by), None)
            if surest and surest.p < level and not _has_confirmed_gap(report, block, surest.group):
                yield from _symptom(report, block, surest, [], surest.p_of_errors >= level)
        traits = [each for each in tested if each.group.looks]
        if traits and traits[0].p < level:
            # Little light also lowers the contrast and darkens the skin, so exposure speaks for those.
            lead, *alike = sorted(
                (each for each in traits if each.resembles(traits[0])),
                key=lambda each: each.group.by != "exposure",
            )
            yield from _symptom(
                report, block, lead, [each.group.looks for each in alike], traits[0].p_of_errors >= level
            )


def _groups(report: Results) -> Iterator[_Group]:
    for name in report.attributes:
        grouping = group(report.samples, name)
        yield from (_Group(grouping, code) for code in range(len(grouping.labels)))
    for name in report.traits:
        grouping = group(report.samples, name)
        codes = [code for code, labels in enumerate(grouping.labels) if labels[name] != MISSING]
        if len(codes) > 1 and name in WORDS:
            yield _Group(grouping, codes[0], WORDS[name][0])
            yield _Group(grouping, codes[-1], WORDS[name][1])


def _tests(block: Block, metric: Metric, groups: list[_Group]) -> Iterator[_Tested]:
    """The groups whose error rate is far above the rest's."""
    trials, classes = block.trials, block.task.classes(block.trials)
    if classes is not None:  # a metric without a class of its own counts the last, as that of mates
        if metric.mixes_classes:
            return
        trials = trials.where(classes == (classes.max() if metric.true_class is None else metric.true_class))
    errors, nearness = trials["error"], None
    total = np.count_nonzero(errors)
    for each in groups if total else ():
        inside = each.grouping.codes[trials["sample"]] == each.code
        count, wrong = np.count_nonzero(inside), np.count_nonzero(errors & inside)
        if count in (0, len(inside)):
            continue
        own, rest = wrong / count, (total - wrong) / (len(inside) - count)
        if own - rest >= max(LEAST_GAP, min(rest, CRITICAL_HARM)):
            nearness = _nearness_to_error(block, trials) if nearness is None else nearness
            yield _Tested(
                each, metric, inside, *(_p(values, inside, trials) for values in (errors, nearness))
            )


def _nearness_to_error(block: Block, trials: ScoreTable) -> np.ndarray:
    """The rank of each trial's score, from 0 for the safest to 1; its error, if there is no score."""
    plot, errors = block.task.distribution, trials["error"]
    if plot is None or plot.column.name not in trials.columns:
        return errors
    ranks = pd.Series(trials[plot.column.name]).rank(pct=True).to_numpy()
    known = ~np.isnan(ranks)
    if not (errors & known).any():
        return errors
    # The errors of one class lie at one end of its scores.
    ranks = ranks if ranks[errors & known].mean() > ranks[known].mean() else 1 - ranks
    return np.where(known, ranks, errors)


def _p(values: np.ndarray, inside: np.ndarray, trials: ScoreTable) -> float:
    """Of a test over people that the values inside are higher; 1 if there can be none."""
    own, rest = (stats.rate(values[side], trials["person"][side]) for side in (inside, ~inside))
    if own is None or rest is None or own.value <= rest.value:
        return 1.0
    return float(np.fmin(stats.p_value(own, rest, stats.difference(own, rest)), 1))


def _has_confirmed_gap(report: Results, block: Block, chosen: _Group) -> bool:
    """Whether the planned tests give this group a finding already."""
    rows = harms(report, report.gaps(chosen.by, model=block.model, dataset=block.dataset, condition=CLEAN))
    return any(
        row[chosen.by] == chosen.label
        and row["harm"] > 0
        and not report.definitions[row["metric"]].counts_impostors
        for row in rows
    )


def _symptom(
    report: Results, block: Block, tested: _Tested, alike: list[str], by_scores: bool
) -> Iterator[Symptom]:
    chosen, metric = tested.group, tested.metric
    gaps = group_gaps([block], chosen.grouping, [metric.name])
    rows = [each for each in gaps if each[chosen.by] == chosen.label]
    if not rows or (weight := harm(metric, rows[0]["difference"], rows[0]["other"])) <= 0:
        return  # a task's metric need not follow its errors
    row = rows[0] | {"harm": weight}
    where = f"with {chosen.looks}" if chosen.looks else among(chosen.by, chosen.label)
    place = f"{where} ({chosen.by} {chosen.label})" if chosen.looks else where
    text = f"On {block.dataset}, {place}, {compared(report, row, 'for the rest')}."
    if by_scores:
        text += " A test of all the scores confirms this, as the errors alone are too few."
    if alike:
        text += f" Nearly the same images have {' and '.join(alike)}, which may be the cause instead."
    finding = Finding(
        text + provisional(row),
        "group gap",
        gap_severity(row["harm"], row) if row["low"] > 0 or row["high"] < 0 else "warning",
        {"dataset": block.dataset, "metric": metric.name, "by": chosen.by, "group": chosen.label},
        weight=row["harm"],
        title=f"{higher(metric)} {metric.label} {where}",
        next_step=f"Look at the errors {where}, and train on more such images.",
        **quoting(metric, row, Quantity.GAP),
    )
    contrast = replace(group_contrast(report, row, chosen.grouping), trust=TRUST if chosen.looks else 1)
    yield Symptom(finding, (by_attribute(report, row, chosen.by),), contrast)
