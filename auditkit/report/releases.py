"""Audits of one model over time: their order, their names, and each metric's trend."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import pandas as pd
from packaging.version import Version

from auditkit.core.record import AuditRecord
from auditkit.report import comparison
from auditkit.report.blocks import KEYS, Block
from auditkit.report.data import ReportData
from auditkit.report.groups import Grouping
from auditkit.report.metrics import EVIDENCE, metrics
from auditkit.report.schema import Row
from auditkit.tasks import Metric

NUMBER = re.compile(r"\d+(?:\.\d+)*")


def _versions(texts: list[str]) -> list[Any]:
    """Version numbers, alone or within words that all share, as in "1.9-cabin" and "1.10-cabin"."""
    if len({NUMBER.sub("0", text) for text in texts}) == 1:
        return [[*map(Version, NUMBER.findall(text))] for text in texts]
    return [*map(Version, texts)]


def _dates(texts: list[str]) -> list[Any]:
    return [*map(datetime.fromisoformat, texts)]


ORDERS = {"version": _versions, "release": _versions, "date": _dates, "build": _versions}
CHANGE = {
    "difference": "change",
    "low": "change_low",
    "high": "change_high",
    "significant": "significant",
    "reason": "change_reason",
}


def in_order(audits: Sequence[AuditRecord]) -> list[int]:
    """The positions of audits by the tags in `ORDERS` that all have, as a shell lists 1.10 before 1.9.

    Each tag settles the ties of the one before. Audits that none tells apart stay as they were given.
    """
    order = list(range(len(audits)))
    for tag, read in reversed(ORDERS.items()):
        with suppress(KeyError, ValueError, TypeError):
            keys = read([audit.tags[tag] for audit in audits])
            order = sorted(order, key=keys.__getitem__)
    return order


def trend(
    report: ReportData, blocks: list[Block], grouping: Grouping, names: Sequence[str] | None
) -> pd.DataFrame:
    previous = dict(zip(report.models[1:], report.models, strict=False))
    keys = [*KEYS, *grouping.columns, "metric"]
    values = metrics(blocks, grouping, names)
    # Each release's tests are a family of their own, so that a long history does not hide the latest change.
    changes = [
        comparison.model_gaps(report, [each for each in blocks if each.model == model], grouping, names, base)
        for model, base in previous.items()
    ]
    paired = pd.concat([values[keys].head(0), *filter(len, changes)]).reindex(columns=[*keys, *CHANGE])
    table = values.merge(paired.rename(columns=CHANGE).astype(values.dtypes[keys]), "left", keys)
    table["significant"] = table["significant"].eq(True)
    table["change_reason"] = table["change_reason"].astype(object).where(table["change"].notna(), "")
    return table[[*keys, "value", "low", "high", *CHANGE.values(), *EVIDENCE, "baseline"]]


def change_word(metric: Metric, row: Row) -> str:
    """How to read the change in a row of `trend`."""
    word = "better" if (row["change"] > 0) == metric.higher_is_better else "worse"
    return (word if row["significant"] else "not shown") + (" (provisional)" if row["change_reason"] else "")
