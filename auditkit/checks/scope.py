"""Where a check applies. What it names and an audit lacks is kept, with the reason, so that it cannot pass."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from auditkit.checks.limits import REGION, Check, listed
from auditkit.core.conditions import CLEAN, EPISODE_MISS, NOT_ATTACKS
from auditkit.core.errors import InputError, unknown
from auditkit.report.blocks import SUCCESS
from auditkit.report.evidence import group_text
from auditkit.report.groups import Grouping, group
from auditkit.tasks import Metric, Task


@dataclass(frozen=True)
class Scope:
    dataset: str
    condition: str
    level: float = np.nan
    kind: str = ""
    norm: str = ""
    code: int | None = None  # of its group; None for the whole dataset
    absent: str = ""  # why there is nothing to judge
    advice: str = ""  # the nearest name, which may be a person's


def metric_of(check: Check, task: Task) -> Metric:
    metrics = {metric.name: metric for metric in (*task.metrics, *task.optional_metrics, SUCCESS)}
    if check.metric not in metrics:
        raise unknown("metric", check.metric, metrics)
    return metrics[check.metric]


def refuse_ambiguous(check: Check, samples: pd.DataFrame) -> None:
    for name in listed(check.by):
        if (renamed := f"{name}_attribute") in samples:
            raise InputError(
                f'{name!r} is both your attribute and a result of the audit; write by = "{renamed}" for yours, '
                "or give it another name to check the result."
            )


def grouping_of(check: Check, samples: pd.DataFrame) -> Grouping:
    refuse_ambiguous(check, samples)
    return group(samples, check.by, check.bins)


def datasets_of(check: Check, task: Task, datasets: Sequence[str], reference: str) -> list[str]:
    """The datasets that a check covers, once its metric and its datasets are known to exist."""
    check.check_limits(metric_of(check, task))
    for name in listed(check.dataset):
        if name not in datasets:
            raise unknown("dataset", name, datasets)
    chosen = listed(check.dataset) or list(datasets)
    if check.max_gap is not None and check.by is None and set(chosen) == {reference}:
        raise InputError(f"max_gap needs by, or a dataset to compare with the reference, {reference!r}.")
    return chosen


def scopes_of(
    check: Check,
    task: Task,
    dataset: str,
    ran: pd.DataFrame,
    samples: pd.DataFrame,
    grouping: Grouping,
    own: np.ndarray,
) -> Iterator[Scope]:
    """`ran` holds the dataset's rows of `Report.conditions`, and `own` is a mask of its samples."""
    if ran.empty:
        advice = "Audit it again, or name the others with dataset = [...]."
        yield Scope(dataset, CLEAN, absent="the audit leaves out this dataset", advice=advice)
        return
    for condition in _conditions(check, metric_of(check, task), dataset, ran):
        yield from _groups(check, condition, samples, grouping, own)


def _conditions(check: Check, metric: Metric, dataset: str, ran: pd.DataFrame) -> Iterator[Scope]:
    families = {
        "attacks": ~ran["kind"].isin(NOT_ATTACKS),
        "worst": ran["kind"] == "worst",
        "corruptions": (ran["kind"] == "corruption") & ran["headline"],
    }
    # One attack aims at the alarm, and it has no other metric.
    on_alarm = ran["event"] == EPISODE_MISS
    if EPISODE_MISS in metric.events and on_alarm.any():
        families |= {"attacks": on_alarm, "worst": on_alarm}
    elif (families["attacks"] & ~on_alarm).any():
        families["attacks"] &= ~on_alarm
    for name in listed(check.condition):
        rows = ran[families.get(name, ran["condition"] == name)]
        if rows.empty:
            advice = "" if name in families else str(unknown("condition", name, ran["condition"].unique()))
            yield Scope(dataset, name, absent=f"the audit does not run {name}", advice=advice)
            continue
        for level in listed(check.level) or [None]:
            found = rows if level is None else rows[np.isclose(rows["level"], level, atol=0)]
            for row in found[["condition", "level", "kind", "norm"]].itertuples(index=False):
                yield Scope(dataset, *row)
            if found.empty:
                scale = 255 if (rows["norm"] == "Linf").all() else 1
                levels = [
                    f"{each * scale:g}{'/255' * (scale > 1)}" for each in (level, *rows["level"].unique())
                ]
                absent = f"the audit runs {name} at {', '.join(levels[1:])}, and not at {levels[0]}"
                yield Scope(dataset, name, absent=absent)


def _groups(
    check: Check, where: Scope, samples: pd.DataFrame, grouping: Grouping, own: np.ndarray
) -> Iterator[Scope]:
    if where.absent or not grouping.columns:
        yield where
        return
    if lacking := [name for name in grouping.columns if samples[name][own].isna().all()]:
        advice = "Name the datasets that have it, with dataset = [...]."
        yield replace(where, absent=f"the dataset has no attribute {lacking[0]}", advice=advice)
        return
    present = np.flatnonzero(np.bincount(grouping.codes[own] + 1)[1:]).tolist()
    if check.by == REGION and check.group is None:
        # Without a weak region, the limit falls on the whole dataset.
        inside: list[int | None] = [code for code in present if grouping.labels[code][REGION]]
        yield from (replace(where, code=code) for code in inside or [None])
        return
    # Two groups may read alike, as the crossed "a, b" and "c" do with "a" and "b, c". Both are then judged.
    codes = defaultdict(list)
    for code in present:
        codes[group_text([*grouping.labels[code].values()])].append(code)
    for wanted in [group_text(listed(each)) for each in listed(check.group)] or codes:
        if wanted in codes:
            yield from (replace(where, code=code) for code in codes[wanted])
        else:
            advice = str(unknown("group", wanted, codes))
            yield replace(where, absent="a group that the check names has no samples", advice=advice)
