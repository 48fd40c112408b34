"""A threshold for a limit on one error, with what it costs each group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from auditkit.alarms.rules import Perclos, Sustained
from auditkit.core.caveats import Caveat, Code, caveat, caveat_columns
from auditkit.core.conditions import EPISODE_MISS
from auditkit.core.errors import InputError, unknown
from auditkit.report.alarm_tables import NO_TIMES, TRADED, decided_again
from auditkit.report.blocks import Block, choose_blocks, undetected_faces
from auditkit.report.data import ReportData
from auditkit.report.evidence import KeyFigure, Quantity, group_text
from auditkit.report.groups import Bins, By, Grouping, group
from auditkit.report.metrics import EVIDENCE, metrics
from auditkit.report.threshold_search import MARGIN, Search, candidates
from auditkit.stats import MIN_PEOPLE

FOLDS = 10
# Misses are weighed against time, as an alarm that never stops has few false alarms an hour.
ALARM_TRADES = {
    "episode_miss_rate": "false_alarm_time",
    "false_alarms_per_hour": "episode_miss_rate",
    "false_alarm_time": "episode_miss_rate",
}
COLUMNS = ["dataset", "by", "group", "metric", "value", "low", "high", "audited", "over_limit", *EVIDENCE]


class UnreachableLimitError(InputError):
    """No threshold keeps the error within the limit, even on the audited people."""


class TooFewPeopleError(InputError):
    """Too few people can show the error for any threshold to be chosen."""


@dataclass(frozen=True, eq=False)
class ThresholdChoice:
    """What `Report.choose_threshold` returns.

    Attributes
    ----------
    threshold : float
        In the units of the task's own `threshold`.
    metric, limit : str, float
        The error that it was chosen for, and the most that this may be.
    model, dataset : str
        Whose scores chose it.
    people : int
        How many people could show that error.
    costs : DataFrame
        Both errors, with 95% intervals, for each `dataset` as a whole, where `by` and `group` are empty, and for
        each group. Every person is judged at a threshold that others chose. `audited` is the value at the audit's
        own threshold, and `over_limit` marks a value beyond the limit.
    figures : tuple of KeyFigure
        Those errors for everyone in `dataset`.
    reason : str
        Why the threshold is provisional; empty if it is `reliable`.
    aim : str
        The limit in words.
    """

    threshold: float
    metric: str
    limit: float
    model: str
    dataset: str
    people: int
    costs: pd.DataFrame = field(repr=False)
    figures: tuple[KeyFigure, ...] = field(repr=False)
    reason: str
    aim: str = field(repr=False)

    @property
    def reliable(self) -> bool:
        return not self.reason

    def __str__(self) -> str:
        verb = "keeps" if self.reliable else "is meant to keep"
        text = (
            f"A threshold of {self.threshold!r} {verb} {self.aim}, as chosen on {self.people:,} people of "
            f"{self.dataset}. On people who did not choose it: {'; '.join(map(str, self.figures))}."
        )
        return text if self.reliable else f"{text} This is provisional: {self.reason}."


def limitable(block: Block) -> dict[str, str]:
    """Each error that a threshold can be chosen for, and the one that it is weighed against."""
    traded = block.task.trade_off_metrics
    frames = dict(zip(traded, traded[::-1], strict=True))
    return frames | ALARM_TRADES if traded and block.trials.alarms is not None else frames


def choose_threshold(
    report: ReportData, limits: Mapping[str, Any], by: By, bins: Bins, alarm: Any, keys: Mapping[str, Any]
) -> ThresholdChoice:
    [block] = decided_again([_one_block(report, keys)], alarm, None)
    search = _search(report, block, limits)
    limited, aim = search.limited, f"the {search.limited.label} at or under {_limit_text(search)}"
    people = _people_behind(search)
    if not search.reach():
        raise _unreachable(search, aim)
    place, shown = search.choose()
    own = _thresholds_of_others(report, search, place)
    blocks = [
        each
        for each in report.blocks
        if each.model == block.model and (each.condition, each.level) == (block.condition, block.level)
    ]
    blocks = decided_again(blocks, alarm, None)
    decided = {each.dataset: each.at_threshold(own[each.trials["person"]]) for each in blocks}
    names = TRADED if limited.over_time else block.task.trade_off_metrics
    costs = _costs(blocks, list(decided.values()), _groupings(report, by, bins), names)
    costs["over_limit"] = (costs["metric"] == limited.name) & (costs["value"] > search.limit)
    overall = costs[(costs["dataset"] == block.dataset) & (costs["by"] == "")].to_dict("records")
    figures = tuple(
        KeyFigure.of(report.definitions[row["metric"]], Quantity.VALUE, row["value"], row["low"], row["high"])
        for row in sorted(overall, key=lambda row: row["metric"] != limited.name)
    )
    caveats = [*([] if shown else [_not_shown(search, people)]), *_caveats(search, decided[block.dataset])]
    return ThresholdChoice(
        float(search.thresholds[place]),
        limited.name,
        search.limit,
        block.model,
        block.dataset,
        people,
        costs[COLUMNS],
        figures,
        caveat_columns(caveats)["reason"],
        aim,
    )


def _one_block(report: ReportData, keys: Mapping[str, Any]) -> Block:
    model = keys["model"] or report.models[-1]
    if model not in report.audits:
        raise unknown("model", model, report.models)
    wanted = {**keys, "model": model, "dataset": keys["dataset"] or report.audits[model].reference}
    blocks = [block for block in choose_blocks(report.blocks, wanted)[0] if not block.event]
    if len(blocks) != 1:
        found = ", ".join(f"{block.condition} at {block.level:g} on {block.dataset}" for block in blocks)
        raise InputError(
            f"Found scores for {found or 'no such level'}; name one dataset, condition and level."
        )
    if blocks[0].under.is_attack:
        raise InputError("An attack aims at the audit's own threshold, so its scores cannot choose another.")
    return blocks[0]


def _search(report: ReportData, block: Block, limits: Mapping[str, Any]) -> Search:
    if not (trades := limitable(block)):
        raise InputError(f"This audit of {block.task.name} has no decision threshold to choose.")
    if len(limits) != 1:
        raise InputError(f"Found {len(limits)} limits; give one, on {' or '.join(trades)}.")
    [(name, limit)] = limits.items()
    if name not in trades:
        timeless = name in ALARM_TRADES and name in report.definitions
        raise InputError(NO_TIMES) if timeless else unknown("error to limit", name, trades)
    limited, other = report.definitions[name], report.definitions[trades[name]]
    if isinstance(limit, bool) or not isinstance(limit, Real) or not 0 < float(limit) < limited.bounds[1]:
        wanted = "a rate between 0 and 1, such as 0.05 for 5%" if limited.percent else "a number over 0"
        raise InputError(f"Found {name}={limit!r}; give {wanted}.")
    alarms = block.trials.alarms
    if limited.over_time and alarms and not isinstance(alarms.trace.rule, Sustained | Perclos):
        raise InputError("Your own alarm rule reads the scores itself, so no threshold changes its answers.")
    if not block.trials.labelled:
        raise InputError(
            f"{block.dataset} has no labels, so neither error is known; name a dataset with some."
        )
    counts_misses = name == block.task.trade_off_metrics[0] or EPISODE_MISS in limited.events
    return Search(block, limited, other, float(limit), candidates(block)[:: 1 if counts_misses else -1])


def _limit_text(search: Search) -> str:
    return f"{100 * search.limit:g}%" if search.limited.percent else f"{search.limit:g}"


def _people_behind(search: Search) -> int:
    estimate = search.limited.estimate(search.block.trials)
    people = estimate.support if estimate else 0
    if people < MIN_PEOPLE:
        raise TooFewPeopleError(
            f"The {search.limited.label} on {search.block.dataset} can be measured on {people} of its people, "
            f"which says too little of anyone else; a threshold needs {MIN_PEOPLE} at least, and often 40 or more."
        )
    return people


def _unreachable(search: Search, aim: str) -> UnreachableLimitError:
    block, limited = search.block, search.limited
    why = "the model gives every sample the same score"
    if len(search.thresholds):
        why = f"the least that any gives, short of one answer for all, is {limited.text(search.value(limited, 0))}"
    if lost := int(block.trials["no_face"].sum()):
        why += f", and {lost:,} samples without a face fail at every threshold"
    return UnreachableLimitError(
        f"No threshold keeps {aim} on {block.dataset}: {why}. Raise the limit, or improve the model."
    )


def _thresholds_of_others(report: ReportData, search: Search, place: int) -> np.ndarray:
    """For each person's code, the threshold that the other folds choose; the final one for those who chose none."""
    units = pd.factorize(report.samples["unit"])[1]
    thresholds = np.full(len(units), search.thresholds[place])
    present = np.flatnonzero(np.bincount(search.block.trials["person"]))
    # Dealt by name, so that the order of the rows does not choose the folds.
    dealt = present[np.argsort(pd.util.hash_array(np.asarray(units, object)[present]))]
    for fold in range(min(FOLDS, len(dealt))):
        left_out = np.isin(np.arange(len(units)), dealt[fold::FOLDS])
        thresholds[left_out] = search.thresholds[search.without(left_out).choose()[0]]
    return thresholds


def _groupings(report: ReportData, by: By, bins: Bins) -> list[Grouping]:
    """Everyone, and then the groups of `by` or of each attribute."""
    asked = group(report.samples, by, bins)
    others = [group(report.samples, name) for name in report.attributes] if by is None else [asked]
    return [group(report.samples, None), *(each for each in others if each.columns)]


def _costs(
    audited: list[Block], decided: list[Block], groupings: list[Grouping], names: Sequence[str]
) -> pd.DataFrame:
    parts = []
    for grouping in groupings:
        now, before = (_keyed(metrics(blocks, grouping, names), grouping) for blocks in (decided, audited))
        keys = ["dataset", "by", "group", "metric"]
        parts.append(now.merge(before[keys].assign(audited=before["value"]), "left", keys))
    return pd.concat([part for part in parts if len(part)], ignore_index=True)


def _keyed(table: pd.DataFrame, grouping: Grouping) -> pd.DataFrame:
    groups = [group_text([row[name] for name in grouping.columns]) for row in table.to_dict("records")]
    return table.assign(by=", ".join(grouping.columns), group=pd.Series(groups, dtype=str))


def _not_shown(search: Search, people: int) -> Caveat:
    text = (
        f"{people:,} people are too few to show that any threshold keeps to the limit, so it was chosen to leave "
        f"at most 1/{MARGIN} of the limit on them, or as little as it could"
    )
    return caveat(Code.FEW_PEOPLE, text=text)


def _caveats(search: Search, decided: Block) -> list[Caveat]:
    block, limited = search.block, search.limited
    found = block.caveats_for(limited) + undetected_faces(limited, block.trials)
    if search.other.estimate(decided.trials) is None:
        found.append(caveat(Code.ONE_CLASS))
    elif lacking := block.task.lack_of_skill(decided.trials, limited):
        found.append(lacking)
    return found
