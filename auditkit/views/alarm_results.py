"""What the Alarms section asks of a report. A long log is decided once for each rule and threshold."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from auditkit.alarms.results import AlarmResults, AlarmTrace, Totals
from auditkit.alarms.rules import Rule
from auditkit.alarms.timeline import Runs
from auditkit.core.conditions import CLEAN
from auditkit.report import Report, protocols
from auditkit.report.alarm_events import AlarmEvents, alarms_of, clips_worst_first
from auditkit.report.blocks import Block
from auditkit.report.groups import Grouping, group
from auditkit.report.metrics import metrics
from auditkit.report.schema import records
from auditkit.tasks.alarm_metrics import HOUR
from auditkit.views.figures.threshold import audited_threshold, chosen_threshold
from auditkit.views.queries import Row, block, cached
from auditkit.views.rules import audited_rule, parsed_rule
from auditkit.views.selection import EVERYONE, by_selection
from auditkit.views.view import UNGROUPED, View

WITH_LABELS = ("episode_miss_rate", "false_alarms_per_hour", "false_alarm_time", "delay")
WITHOUT_LABELS = ("alarms_per_hour", "no_face_time")
CLOSURES, WITHIN, CONFIDENCES = (1, 3, 6), 1, (0.9, 0.95)
LONG = 2_000_000  # frames, from which each further rule or threshold is felt
SAMPLED = 100_000


@dataclass(frozen=True)
class Setting:
    """One block of scores under one rule and threshold. None is the audit's own."""

    model: str
    dataset: str
    condition: str
    rule: Rule | None
    threshold: float | None

    @classmethod
    def of(cls, view: View) -> Self:
        return cls(view.model, view.dataset, view.condition, parsed_rule(view.rule), chosen_threshold(view))

    @property
    def audited(self) -> bool:
        return self.rule is None and self.threshold is None

    def stored(self, report: Report) -> Block:
        return block(report, **View(model=self.model, dataset=self.dataset, condition=self.condition).when)

    @property
    def as_audited(self) -> Self:
        return replace(self, rule=None, threshold=None)

    def in_force(self, report: Report) -> tuple[Rule, float]:
        where = report, self.model, self.dataset
        threshold = audited_threshold(*where) if self.threshold is None else self.threshold
        return self.rule or audited_rule(*where), threshold


@dataclass(frozen=True)
class Split:
    """The groups that a view compares: an attribute's, the selection and the rest, or everyone."""

    by: str = ""
    select: str = ""

    @classmethod
    def of(cls, view: View) -> Self:
        return cls(select=view.select) if view.by in ("", UNGROUPED) else cls(by=view.by)


@dataclass(frozen=True, eq=False)
class Overview:
    """All that does not depend on the groups. `participants` and `clips` place each by a frame."""

    rows: list[Row]
    events: AlarmEvents
    clips: pd.DataFrame
    participants: pd.DataFrame
    sensitivities: list[Row]
    deadlines: list[Row]


@dataclass(frozen=True)
class TradeOff:
    """One group's two errors, without intervals; NaN where it has no episode or no alert time."""

    episode_miss_rate: float
    false_alarms_per_hour: float
    mostly_on: bool

    @classmethod
    def of(cls, alarms: AlarmResults) -> Self:
        missed, hours = np.isnan(alarms.delays), alarms.totals.alert_seconds.sum() / HOUR
        hourly = len(alarms.false_alarms) / hours if hours else np.nan
        return cls(missed.mean() if len(missed) else np.nan, hourly, alarms.mostly_on)


def metric_names(scores: Block) -> tuple[str, ...]:
    return WITH_LABELS if scores.trials.labelled else WITHOUT_LABELS


def is_long(scores: Block) -> bool:
    return len(scores.trials) > LONG


@cached
def grouping_of(report: Report, split: Split) -> Grouping:
    if not split.select:
        return group(report.samples, split.by or None)
    column = by_selection(View(select=split.select))
    return group(report.samples, pd.Series(column.make(report, column.argument), name=column.name))


def group_name(grouping: Grouping, row: Row) -> str:
    return ", ".join(str(row[name]) for name in grouping.columns) or EVERYONE


@cached
def _decisions(report: Report, setting: Setting) -> Runs:
    stored = setting.stored(report)
    decided = (
        stored.trials
        if setting.threshold is None
        else stored.task.at_threshold(stored.trials, setting.threshold)
    )
    assert decided.alarms is not None
    return decided.alarms.trace.drowsy


@cached
def _parts(report: Report, setting: Setting, split: Split) -> dict[int, tuple[Block, Totals]]:
    parts = setting.stored(report).split(grouping_of(report, split))
    return {code: (part, alarms_of(part).totals) for code, part in parts}


@cached
def _trace(report: Report, setting: Setting) -> AlarmTrace:
    stored = alarms_of(setting.stored(report)).trace
    decisions = _decisions(report, replace(setting, rule=None))
    return (
        stored if setting.audited else replace(stored, rule=setting.rule or stored.rule, decisions=decisions)
    )


def decided(report: Report, setting: Setting, split: Split) -> dict[int, Block]:
    """Each group's part of the block, by its code. Only its alarm follows the setting, and not its frames' errors."""
    trace = _trace(report, setting)
    return {
        code: replace(part, trials=replace(part.trials, alarms=AlarmResults(trace, totals)))
        for code, (part, totals) in _parts(report, setting.as_audited, split).items()
    }


@cached
def overview(report: Report, setting: Setting) -> Overview:
    [scores] = decided(report, setting, Split()).values()
    alarms, events = alarms_of(scores), AlarmEvents.of(scores)
    return Overview(
        metrics([scores], grouping_of(report, Split()), metric_names(scores)).to_dict("records"),
        events,
        clips_worst_first(scores, events, report.samples),
        protocols.participants(alarms),
        [protocols.mean_sensitivity(scores, alarms, confidence) for confidence in CONFIDENCES],
        [protocols.caught_in_time(scores, alarms, length, length + WITHIN) for length in CLOSURES],
    )


@cached
def group_rows(report: Report, setting: Setting, split: Split) -> list[Row]:
    """Each group's first two metrics."""
    labels, names = grouping_of(report, split).labels, metric_names(setting.stored(report))[:2]
    return [
        row | labels[code]
        for code, part in decided(report, setting, split).items()
        for row in records(metrics([part], grouping_of(report, Split()), names))
    ]


@cached
def score_range(report: Report, model: str, dataset: str) -> tuple[float, float]:
    """It holds the audited threshold, and all but the outermost of the clean scores."""
    scores = block(report, model=model, dataset=dataset, condition=CLEAN).trials["score"]
    scores, audited = scores[:: len(scores) // SAMPLED + 1], audited_threshold(report, model, dataset)
    low, high = np.quantile(np.append(scores[np.isfinite(scores)], audited), [0.001, 0.999]).tolist()
    return min(low, audited), max(high, audited)


def thresholds(report: Report, model: str, dataset: str, count: int) -> list[float]:
    """About this many, evenly over the scores, and the audited one."""
    even = np.linspace(*score_range(report, model, dataset), count + 2)[1:-1]
    return sorted({*(float(f"{each:.3g}") for each in even), audited_threshold(report, model, dataset)})


@cached
def trade_off(report: Report, setting: Setting, split: Split) -> dict[int, TradeOff]:
    """By the group's code."""
    return {code: TradeOff.of(alarms_of(part)) for code, part in decided(report, setting, split).items()}


def trade_offs(report: Report, setting: Setting, split: Split) -> dict[float, dict[int, TradeOff]]:
    """At each of some rising thresholds, among them the setting's own."""
    spread = thresholds(report, setting.model, setting.dataset, 4 if is_long(setting.stored(report)) else 19)
    own = setting.in_force(report)[1]
    return {
        each: trade_off(report, setting if each == own else replace(setting, threshold=each), split)
        for each in sorted({*spread, own})
    }
