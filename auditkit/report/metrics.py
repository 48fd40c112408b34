"""Each metric for each block and group, alone and against the same samples when clean."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from auditkit import stats
from auditkit.core.caveats import Caveat, caveat_columns
from auditkit.core.conditions import CLEAN, EPISODE_MISS, NOT_ATTACKS
from auditkit.report.blocks import KEYS, SUCCESS, Block, evidence_columns, undetected_faces
from auditkit.report.groups import Grouping
from auditkit.tasks import Metric

EVIDENCE = ["n", "subjects", "reliable", "reason", "caveats"]
ALPHA = 0.05
NO_FACE_AT_ALL = dict.fromkeys(["value", "low", "high"], np.nan) | {"n": 0, "subjects": 0, "reliable": False}
AIMED_AT = {"miss": 1, "false_alarm": 0}  # the one class that each attacks


def table(
    rows: list[dict[str, Any]], grouping: Grouping, columns: Sequence[str], **types: type
) -> pd.DataFrame:
    """Rows as a DataFrame whose columns have their types even when there are no rows."""
    frame = pd.DataFrame(rows, columns=list(dict.fromkeys([*KEYS, *grouping.columns, "metric", *columns])))
    types |= {"level": float, "reliable": bool, "significant": bool}
    found = dict(frame.dtypes.items())
    wrong = {name: kind for name, kind in types.items() if found.get(name, kind) != kind}
    return frame.astype(wrong) if wrong else frame


def _cells(
    blocks: list[Block], grouping: Grouping, names: Sequence[str] | None
) -> Iterator[tuple[dict[str, Any], Block, Metric]]:
    for block in blocks:
        for code, part in block.split(grouping):
            for metric in block.metrics(names):
                yield block.keys | grouping.labels[code] | {"metric": metric.name}, part, metric


def metric_row(block: Block, metric: Metric) -> dict[str, Any] | None:
    """A metric's value, interval and evidence; None if the block has nothing to measure it on."""
    if estimate := metric.estimate(block.trials):
        evidence = evidence_columns(
            estimate, block.caveats_for(metric) + undetected_faces(metric, block.trials)
        )
        return {"value": estimate.value, "low": estimate.low, "high": estimate.high} | evidence
    # A group in which no face was found keeps its row, or the worst group would vanish.
    if metric.skips_no_face and block.trials["no_face"].all():
        return NO_FACE_AT_ALL | caveat_columns(undetected_faces(metric, block.trials))
    return None


def metric_rows(blocks: list[Block], grouping: Grouping, names: Sequence[str] | None) -> list[dict[str, Any]]:
    return [
        keys | found | {"baseline": float(metric.baseline(part.trials)) if metric.baseline else np.nan}
        for keys, part, metric in _cells(blocks, grouping, names)
        if (found := metric_row(part, metric))
    ]


def metrics(blocks: list[Block], grouping: Grouping, names: Sequence[str] | None) -> pd.DataFrame:
    return table(
        metric_rows(blocks, grouping, names), grouping, ["value", "low", "high", *EVIDENCE, "baseline"]
    )


def paired(value: stats.Estimate, other: stats.Estimate, caveats: list[Caveat]) -> dict[str, Any]:
    """The columns for two results on the same samples."""
    gap = stats.difference(value, other, paired=True)
    p = stats.p_value(value, other, gap, paired=True)
    return {
        "value": value.value,
        "difference": gap.value,
        "low": gap.low,
        "high": gap.high,
        "p": p,
    } | evidence_columns(value, caveats)


def with_significance(frame: pd.DataFrame) -> pd.DataFrame:
    """The table's tests as one Holm family."""
    clear = (frame["low"] > 0) | (frame["high"] < 0)
    return frame.assign(significant=clear & (stats.holm(frame["p"].to_numpy(float)) < ALPHA))


def degradation(blocks: list[Block], grouping: Grouping, names: Sequence[str] | None) -> pd.DataFrame:
    rows = []
    for keys, part, metric in _cells([b for b in blocks if b.kind != CLEAN], grouping, names):
        undetected = undetected_faces(metric, part.trials)
        if metric.skips_no_face:
            part = part.where(~part.trials["no_face"] & ~part.clean["no_face"])
        if (
            metric is not SUCCESS
            and (now := metric.estimate(part.trials))
            and (clean := metric.estimate(part.clean))
        ):
            row = keys | paired(now, clean, part.caveats_for(metric) + undetected)
            relative = row["difference"] / clean.value if clean.value else np.nan
            rows.append(row | {"clean": clean.value, "absolute": row["difference"], "relative": relative})
    columns = ["clean", "value", "absolute", "low", "high", "relative", "p", "significant", *EVIDENCE]
    return with_significance(table(rows, grouping, columns))


def breaking_budgets(blocks: list[Block]) -> pd.DataFrame:
    parts = []
    for block in blocks:
        if block.kind in NOT_ATTACKS or block.event == EPISODE_MISS:
            continue
        event = block.failure
        budget = np.where(block.clean[event], 0, np.where(block.trials[event], block.level, np.inf))
        if block.event in AIMED_AT:
            budget[block.trials["target"] != AIMED_AT[block.event]] = np.nan
        parts.append(pd.DataFrame(block.keys | {"row": block.trials["row"], "budget": budget}))
    keys = [*KEYS[:3], "row"]
    if not parts:
        return pd.DataFrame(columns=[*keys, "budget"])
    return pd.concat(parts).groupby(keys, sort=False, as_index=False)[["budget"]].min()
