"""Gaps between datasets and between groups, tested as the audit's two Holm families."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from auditkit import stats
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.conditions import CLEAN
from auditkit.report.blocks import SUCCESS, Block, evidence_columns, undetected_faces
from auditkit.report.groups import Grouping
from auditkit.report.metrics import ALPHA, EVIDENCE, table
from auditkit.report.schema import Row
from auditkit.tasks import Metric, ScoreTable, Task

COLUMNS = ["difference", "low", "high", "p", "significant", "value", "other", "ratio", "within_class"]
COLUMNS += ["class_mix", "adjusted_p", *EVIDENCE]


def within_class(
    metric: Metric, task: Task, first: ScoreTable, second: ScoreTable
) -> tuple[stats.Estimate, stats.Estimate] | None:
    """Both sides at one mix of true classes, with Mantel and Haenszel's weights."""
    own, other = task.classes(first), task.classes(second)
    if own is None or other is None or not metric.mixes_classes:
        sides = metric.estimate(first), metric.estimate(second)
        return (sides[0], sides[1]) if sides[0] and sides[1] else None
    strata = [
        (a, b)
        for value in np.intersect1d(pd.unique(own), pd.unique(other))
        if (a := metric.estimate(first.where(own == value)))
        and (b := metric.estimate(second.where(other == value)))
    ]
    if not strata:
        return None
    weights = np.array([1 / (1 / a.n + 1 / b.n) for a, b in strata])
    first_side, second_side = (
        stats.combine(side, weights / weights.sum()) for side in zip(*strata, strict=True)
    )
    return first_side, second_side


def _gap(
    metric: Metric, task: Task, first: ScoreTable, second: ScoreTable, caveats: list[Caveat], fair: bool
) -> Row | None:
    """`first` minus `second`. With `fair`, only a gap within the true class counts as one."""
    value, other = metric.estimate(first), metric.estimate(second)
    if value is None or other is None:
        return None
    gap = stats.difference(value, other)
    p = stats.p_value(value, other, gap)
    row = {
        "difference": gap.value,
        "low": gap.low,
        "high": gap.high,
        "value": value.value,
        "other": other.value,
    }
    row |= {"ratio": value.value / other.value if other.value else np.nan, "within_class": gap.value}
    row |= {"class_mix": False, "raw_p": p, "idle": not (gap.value or gap.variance)}
    if metric.mixes_classes and not row["idle"]:
        if sides := within_class(metric, task, first, second):
            even = stats.difference(*sides)
            row |= {"within_class": even.value, "class_mix": even.value / (gap.value or np.nan) < 0.5}
            if fair:
                p = stats.p_value(*sides, even) if even.value * gap.value > 0 else np.maximum(p, 1)
        else:
            row["within_class"], p = np.nan, np.nan if fair else p
            caveats = [*caveats, caveat(Code.NO_SHARED_CLASS)]
    evidence = evidence_columns(gap, caveats + undetected_faces(metric, first, second)) | {
        "n": value.n,
        "subjects": len(value.people),
    }
    return row | evidence | {"metric": metric.name, "p": p}


def dataset_gaps(blocks: list[Block], reference: str, names: list[str] | None = None) -> Iterator[Row]:
    references = {(b.model, b.condition, b.level): b for b in blocks if b.dataset == reference}
    for block in blocks:
        other = references.get((block.model, block.condition, block.level))
        if other is None or other is block:
            continue
        sides = block.task.comparable(block.trials, other.trials)
        # A search keeps no pairs, from which its result in a smaller gallery could be worked out.
        unequal = block.event == "impersonation" and "drawn" in sides[0].columns
        for metric in block.metrics(names):
            caveats = block.caveats_for(metric) + other.caveats_for(metric)
            if unequal:
                caveats.append(caveat(Code.UNEQUAL_GALLERIES))
            if row := _gap(metric, block.task, *sides, caveats, fair=False):
                yield block.keys | row | {"test": (*block.keys.values(), metric.name)}


def group_gaps(blocks: list[Block], grouping: Grouping, names: list[str] | None = None) -> Iterator[Row]:
    for block in blocks:
        within = block.paired_within(grouping)
        groups = list(within.split(grouping))
        for code, part in groups if len(groups) > 1 else []:
            others = [each for own, each in groups if own != code]
            is_rest = len(others) == 1 and len(part.trials) + len(others[0].trials) == len(block.trials)
            # The other of two groups has worked its metrics out already, but may not hold every unscored sample.
            is_rest = is_rest and not len(block.population.samples)
            rest = others[0] if is_rest else within.part(grouping, grouping.codes != code)
            # Two groups make one test, seen from either side.
            tested = (*grouping.columns, *(grouping.labels[code].values() if len(groups) > 2 else ()))
            for metric in block.metrics(names):
                if metric is SUCCESS:
                    continue
                caveats = part.caveats_for(metric) + rest.caveats_for(metric)
                if row := _gap(metric, block.task, part.trials, rest.trials, caveats, fair=True):
                    test = (*block.keys.values(), metric.name, tested)
                    yield block.keys | grouping.labels[code] | row | {"test": test}


def family_of(block: Block) -> tuple[str, bool]:
    return block.model, block.kind == CLEAN


def tested(rows: Sequence[Row], family: Sequence[Row]) -> list[Row]:
    """`rows`, judged as part of `family`. A test in which nobody differs at all does not count."""
    p = {row["test"]: row["p"] for row in (*family, *rows) if not row["idle"]}
    adjusted = dict(zip(p, stats.holm(np.array([*p.values()], dtype=float)), strict=True))
    tests = np.count_nonzero(~np.isnan([*p.values()]))
    judged = []
    for row in rows:
        own, clear = adjusted.get(row["test"], float(row["p"])), row["low"] > 0 or row["high"] < 0
        significant = clear and own < ALPHA
        mix = row["class_mix"] and clear and (significant or row["raw_p"] * tests < ALPHA)
        judged.append(row | {"adjusted_p": own, "significant": significant, "class_mix": mix})
    return judged


def gap_table(rows: list[Row], grouping: Grouping) -> pd.DataFrame:
    return table(rows, grouping, COLUMNS, class_mix=bool)


def widening(block: Block, mask: np.ndarray, metric: Metric) -> stats.Estimate | None:
    """How much a condition adds to the gap between the trials of `mask` and the rest, within the true class."""
    inside, outside = block.where(mask), block.where(~mask)
    now = within_class(metric, block.task, inside.trials, outside.trials)
    before = within_class(metric, block.task, inside.clean, outside.clean)
    return stats.combine([*now, *before], [1, -1, -1, 1]) if now and before else None
