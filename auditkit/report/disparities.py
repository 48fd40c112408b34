"""One row for a whole grouping: its worst group, its spread, and recognition's error curves."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auditkit.report.blocks import KEYS, Block
from auditkit.report.groups import Grouping
from auditkit.report.metrics import EVIDENCE, metric_row, table
from auditkit.report.schema import Row, records
from auditkit.tasks import Metric
from auditkit.tasks.recognition.metrics import FMR

SPREAD = ["worst_group", "worst", "low", "high", "best", "difference", "ratio", "max_over_geomean", "gini"]


def disparities(by_group: pd.DataFrame, columns: list[str], metrics: Mapping[str, Metric]) -> pd.DataFrame:
    """From a table of `Report.metrics(by)`."""
    rows = spreads_of(records(by_group), columns, metrics)
    return pd.DataFrame(rows, columns=[*KEYS, "metric", *SPREAD, "groups", "reliable"])


def spreads_of(by_group: Iterable[Row], columns: list[str], metrics: Mapping[str, Metric]) -> list[Row]:
    """The rows of `disparities`, from those of `Report.metrics(by)`."""
    blocks: dict[tuple[Any, ...], dict[str, list[Row]]] = {}
    for row in by_group:
        blocks.setdefault(tuple(row[key] for key in KEYS), {}).setdefault(row["metric"], []).append(row)
    rows = []
    for keys, block in blocks.items():
        spreads = {
            name: _spread(groups, columns, metrics[name]) for name, groups in block.items() if len(groups) > 1
        }
        if odds := _equalised_odds(block, spreads):
            spreads["equalised_odds"] = odds
        rows += [dict(zip(KEYS, keys, strict=True)) | {"metric": name} | row for name, row in spreads.items()]
    return rows


def _ratio(values: np.ndarray) -> float:
    return values.min() / values.max() if values.max() else np.nan


def _spread(groups: list[Row], columns: list[str], metric: Metric) -> dict[str, Any]:
    # A group without any face has no value. It counts as the worst, and leaves the spread unknown.
    sign = 1 if metric.higher_is_better else -1
    ranked = sorted(groups, key=lambda row: -np.inf if np.isnan(row["value"]) else sign * row["value"])
    values, worst, count = np.array([row["value"] for row in ranked]), ranked[0], len(ranked)
    pairwise = 2 * np.sort(values) @ (2 * np.arange(count) - count + 1)  # the sum of all absolute differences
    spread = {
        "worst_group": "" if values[0] == values[-1] else ", ".join(str(worst[name]) for name in columns),
        "worst": values[0],
        "low": worst["low"],
        "high": worst["high"],
        "best": values[-1],
        "difference": np.ptp(values),
        "groups": count,
        "reliable": all(row["reliable"] for row in groups),
    }
    if (values < 0).any():  # a user's metric may be signed, and then has no ratios
        return spread | dict.fromkeys(["ratio", "max_over_geomean", "gini"], np.nan)
    return spread | {
        "ratio": _ratio(values),
        "max_over_geomean": values.max() / np.exp(np.log(values).mean()) if values.all() else np.nan,
        "gini": pairwise / (2 * (count - 1) * values.sum()) if values.any() else 0.0,
    }


def _equalised_odds(block: Mapping[str, list[Row]], spreads: Mapping[str, Row]) -> Row | None:
    """The wider of the spreads in true and false positive rates, and the smaller of their ratios."""
    if not {"miss_rate", "false_alarm_rate"} <= spreads.keys():
        return None
    misses, alarms = spreads["miss_rate"], spreads["false_alarm_rate"]
    caught = 1 - np.array([row["value"] for row in block["miss_rate"]])
    wider = max(misses, alarms, key=lambda spread: spread["difference"])
    return {key: wider[key] for key in ("worst_group", "difference", "groups")} | {
        "ratio": np.fmin(_ratio(caught), alarms["ratio"]),
        "reliable": misses["reliable"] and alarms["reliable"],
    }


def _parts(blocks: list[Block], grouping: Grouping) -> Iterator[tuple[dict[str, Any], Block]]:
    for block in blocks:
        for code, part in [] if block.event else block.split(grouping):
            yield block.keys | grouping.labels[code], part


def fmr_matrix(blocks: list[Block], grouping: Grouping) -> pd.DataFrame:
    """The false match rate of each group's probes against each group's gallery images."""
    rows = []
    for block in (block for block in blocks if block.trials.pairs):
        codes = block.codes_by_row(grouping)
        for code, members in block.groups(grouping.codes):
            own = grouping.codes[block.population.samples] == code
            part = replace(block.where(members), population=block.population.where(own))
            galleries = codes[part.trials.pairs["other"]]
            for other in np.sort(pd.unique(galleries)):
                chosen = np.flatnonzero(galleries == other)
                pairs = {name: values[chosen] for name, values in part.trials.pairs.items()}
                found = metric_row(replace(part, trials=replace(part.trials, pairs=pairs)), FMR)
                label = [*grouping.labels[other].values()]
                gallery = label[0] if len(label) == 1 else ", ".join(map(str, label))
                keys = block.keys | grouping.labels[code] | {"gallery_group": gallery, "metric": FMR.name}
                rows.append(keys | (found or {}))
    return table(rows, grouping, ["gallery_group", "value", "low", "high", *EVIDENCE])


def det(blocks: list[Block], grouping: Grouping, points: int = 200) -> pd.DataFrame:
    curves = []
    for keys, part in _parts(blocks, grouping):
        if curve := part.task.trade_off(part.trials):
            count = len(curve["threshold"]) - 1  # the last threshold is infinite
            # Evenly spread, and dense at both ends, where a logarithmic axis shows the most.
            steps = np.concatenate(
                [np.geomspace(1, count + 1, points // 3) - 1, np.linspace(0, count, points // 6)]
            )
            kept = np.setdiff1d(np.concatenate([steps, count - 1 - steps]).astype(int), [-1, count])
            curves.append(pd.DataFrame(keys | {name: values[kept] for name, values in curve.items()}))
    return (
        pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=[*KEYS, *grouping.columns])
    )
