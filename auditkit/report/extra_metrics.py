"""`Report.metrics(extra=...)`: the user's own functions of targets and predictions, as metrics."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.conditions import CLEAN
from auditkit.core.errors import InputError, unknown
from auditkit.report import metrics as metric_tables
from auditkit.report.blocks import Block, choose_blocks, metric_names
from auditkit.report.groups import Grouping
from auditkit.stats import Estimate, MetricFunction, estimate_function
from auditkit.tasks import Metric, ScoreTable


def metrics_with_extra(
    blocks: list[Block],
    samples: pd.DataFrame,
    grouping: Grouping,
    extra: Mapping[str, MetricFunction],
    threshold: float | None,
    keys: Mapping[str, Any],
) -> pd.DataFrame:
    """The table of the task's metrics, then that of `extra` wherever predictions are stored."""
    built_in = metric_names(blocks)
    _check_functions(extra, built_in)
    known = [*built_in, *extra]
    names = known if keys.get("metric") is None else np.atleast_1d(keys["metric"]).tolist()
    for name in names:
        if name not in known:
            raise unknown("metric", name, known)
    functions = {name: function for name, function in extra.items() if name in names}
    chosen, _ = choose_blocks(blocks, {**keys, "metric": None})
    if threshold is not None:
        chosen = [block.at_threshold(threshold) for block in chosen if not block.event]
    table = metric_tables.metrics(chosen, grouping, names)
    if not functions:
        return table
    stored = {block: _with_predictions(block, samples, threshold) for block in chosen}
    lacking = [block for block in chosen if stored[block] is None]
    if lacking and (keys.get("condition") is not None or len(lacking) == len(chosen)):
        raise InputError(
            f"The report holds no targets and predictions of the task {lacking[0].task.name!r} under "
            f"{lacking[0].condition!r}, so extra= has nothing to measure. Every condition has them for a "
            "decision between two classes, except an attack that aims at one class; for other tasks only "
            '"clean" has, at the audit\'s own threshold. Choose another condition, or run with an ak.Metric.'
        )
    rows = [
        block.keys | grouping.labels[code] | {"metric": name} | found
        for block in filter(None, stored.values())
        for code, part in block.split(grouping)
        for name, function in functions.items()
        if (found := metric_tables.metric_row(part, _as_metric(name, function, _decides(block))))
    ]
    added = pd.DataFrame(rows, columns=table.columns)
    return pd.concat([table, added], ignore_index=True) if len(table) else added


def _check_functions(extra: Mapping[str, MetricFunction], taken: list[str]) -> None:
    if not isinstance(extra, Mapping) or not all(map(callable, extra.values())):
        raise InputError(
            f"Found extra={extra!r}; give a dict of names and functions, as in extra={{'mcc': matthews_corrcoef}}."
        )
    for name in extra:
        if name in taken:
            raise InputError(
                f"Found {name!r} in extra=, but the task has a metric of that name; choose another."
            )


def _decides(block: Block) -> bool:
    """Whether the model decides between classes 0 and 1, so that the target and the error give its decision."""
    targets = block.trials.columns.get("target")
    return (
        targets is not None
        and block.task.classes(block.trials) is not None
        and {*np.unique(targets)} <= {0, 1}
    )


def _with_predictions(block: Block, samples: pd.DataFrame, threshold: float | None) -> Block | None:
    """The block with the columns `y_true` and `y_pred`; None if the report does not hold them."""
    trials = block.trials
    if not trials.labelled:
        return None
    if _decides(block):
        if block.event and block.event != "error":
            return None
        # An undetected face is a wrong decision here, as it is in the task's own metrics.
        targets = trials["target"].astype(int)
        predictions = targets ^ trials["error"]
    elif block.kind == CLEAN and threshold is None and {"target", "prediction"} <= {*samples}:
        # A listed pair's result is not its probe's prediction.
        if "fold" in trials.columns:
            return None
        targets, predictions = (
            _stacked(samples[name].iloc[trials["sample"]]) for name in ("target", "prediction")
        )
    else:
        return None
    return replace(block, trials=trials.assign(y_true=targets, y_pred=predictions))


def _stacked(values: pd.Series) -> np.ndarray:
    """N values, or N×D where each sample has several."""
    if isinstance(values.iloc[0], np.ndarray):
        return np.stack(values.tolist())
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy()
    return values.to_numpy(object, na_value="")


def _as_metric(name: str, function: MetricFunction, decides: bool) -> Metric:
    def one_number(targets: np.ndarray, predictions: np.ndarray) -> float:
        value = np.asarray(function(targets, predictions))
        if value.ndim or value.dtype.kind not in "biuf":
            raise InputError(f"The function {name!r} of extra= returned {value!r}; return one number.")
        return float(value)

    def estimate(trials: ScoreTable) -> Estimate | None:
        if not decides:
            trials = trials.where(~trials["no_face"])
        targets, people = trials["y_true"], trials["person"]
        found = estimate_function(one_number, targets, trials["y_pred"], people)
        if found is None or not decides:
            return found
        # The function may rest on the rarer class alone.
        return replace(found, support=min(len(np.unique(people[targets == each])) for each in (0, 1)))

    return Metric(name, name, estimate=estimate, skips_no_face=not decides)
