"""A table of metrics as flat numbers, for experiment trackers."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from auditkit.report.data import ReportData
from auditkit.report.finding import level_text

LONGEST_PART = 36  # six parts and a suffix stay under MLflow's 250 characters
SUFFIXES = {"value": "", "low": "_low", "high": "_high", "reliable": "_reliable"}


def _part(text: object) -> str:
    """Without dots at its ends, which a tracker that keeps a file for each key would take for a path."""
    return re.sub(r"[^\w.-]+", "_", str(text))[:LONGEST_PART].strip(".") or "_"


def scalars(report: ReportData, table: pd.DataFrame, by: Sequence[str]) -> dict[str, float]:
    """`table` is one model's `metrics`, grouped by the columns `by`."""
    conditions = {(block.condition, block.level): block.under for block in report.blocks}
    found: dict[str, float] = {}
    uses: Counter[str] = Counter()
    for row in table.to_dict("records"):
        under = conditions[row["condition"], row["level"]]
        parts = [row["dataset"], under.name]
        if under.level:
            parts.append(level_text(under.level, under.kind, under.norm))
        if by:
            parts += ["-".join(by), "-".join(str(report.pseudonyms.label(name, row[name])) for name in by)]
        key = "/".join(map(_part, [*parts, row["metric"]]))
        uses[key] += 1  # "a b" and "a_b" are spelt alike here
        key += f"-{uses[key]}" if uses[key] > 1 else ""
        if np.isfinite(row["value"]):
            found |= {key + end: float(row[name]) for name, end in SUFFIXES.items() if np.isfinite(row[name])}
    return found
