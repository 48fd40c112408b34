"""The groups that a user requires of the data, and the people and hours that it holds of each."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from auditkit.core.caveats import Code
from auditkit.core.errors import InputError, unknown
from auditkit.report.blocks import Block
from auditkit.report.groups import Grouping, group
from auditkit.report.schema import Row, attribute_name
from auditkit.tasks.alarm_metrics import HOUR

# For each attribute, its groups, or {"bins": cuts} for every bin of a number.
Required: TypeAlias = Mapping[str, Any]
COLUMNS = ["model", "dataset", "attribute", "group", "people", "hours", "alert_hours", "episodes"]


def checked_required(required: Any, attributes: Collection[str]) -> dict[str, Any]:
    """As JSON holds it, under the names that the report gives these `attributes`."""
    example = "{'glasses': ['yes', 'no'], 'age': {'bins': [30, 60]}}"
    if not isinstance(required, Mapping):
        raise InputError(f"Found required groups of {required!r:.60}; give them as in {example}.")
    checked: dict[str, Any] = {}
    for given, wanted in required.items():
        name = attribute_name(given) if attribute_name(given) in attributes else given
        if name not in attributes:
            raise unknown("attribute with required groups", given, attributes)
        binned = isinstance(wanted, Mapping)
        values = pd.Series(wanted.get("bins") if binned else wanted, dtype=object).infer_objects()
        if values.empty or not all(map(np.isscalar, values)) or (binned and values.dtype.kind not in "if"):
            raise InputError(
                f"Found {wanted!r:.60} as the required groups of {given}; give them as in {example}."
            )
        checked[name] = {"bins": values.tolist()} if binned else values.tolist()
    return checked


def group_hours(block: Block, samples: pd.DataFrame, required: Required) -> Iterator[Row]:
    for name, wanted in required.items():
        bins = {name: wanted["bins"]} if isinstance(wanted, Mapping) else None
        if bins:
            one_in_each = pd.DataFrame({name: [-np.inf, *bins[name]]})
            wanted = [label[name] for label in group(one_in_each, name, bins).labels]
        for row in held_by_group(block, group(samples, name, bins), wanted):
            yield {"model": block.model, "dataset": block.dataset, "attribute": name} | row


def held_by_group(block: Block, grouping: Grouping, wanted: Sequence[Any]) -> Iterator[Row]:
    """A group is matched by its value or its text. Without subject ids, its `people` are NaN."""
    named = all(each.code != Code.NO_SUBJECT_IDS for each in block.caveats)
    parts = {}
    for code, part in block.split(grouping):
        (label,) = grouping.labels[code].values()
        parts[label] = parts[str(label)] = part.trials.alarms
    for name in wanted:
        alarms = parts.get(name) or parts.get(str(name))
        if alarms is None:
            yield {"group": name, "people": 0, "hours": 0.0, "alert_hours": 0.0, "episodes": 0}
            continue
        totals = alarms.totals
        yield {
            "group": name,
            "people": np.count_nonzero(totals.seconds) if named else np.nan,
            "hours": totals.seconds.sum() / HOUR,
            "alert_hours": totals.alert_seconds.sum() / HOUR,
            "episodes": len(alarms.episodes),
        }
