"""A table of frames without images, such as a log of scores or signals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from auditkit.datasets.dataset import Dataset
from auditkit.datasets.readers.columns import attributes_of, read_targets
from auditkit.datasets.readers.request import Request
from auditkit.datasets.readers.timing import distinct_rows, frame_times
from auditkit.datasets.tables.table import Table


def read_log(table: Table, role: Mapping[str, str], request: Request) -> Dataset:
    """Without an id column, its rows are numbered from 0."""

    def names(column: str) -> np.ndarray:
        table.filled(column)
        distinct, places = distinct_rows(table, column)
        return distinct.names(column).astype(object)[places]

    known: dict[str, Any] = {key + "s": names(role[key]) for key in ("subject", "clip") if key in role}
    if "time" in role:
        clips = known.get("clips", known.get("subjects"))
        known["times"] = frame_times(table, role["time"], clips, guessed="time" not in request.columns)
    if "id" in role:
        ids = table.filled(role["id"])
        table.refuse(ids.duplicated(), role["id"], "an earlier row has the same id.")
        known["ids"] = ids.array
    if "target" in role:
        table.filled(role["target"])
        distinct, places = distinct_rows(table, role["target"])
        labels = read_targets(distinct, role["target"], request.classes)
        whole = pd.Series(labels).str.fullmatch("[01]").all()
        known["targets"] = (labels.astype(np.int64) if whole else labels)[places]
    attributes = attributes_of(table, role.values())
    known["ids"] = known.get("ids", np.arange(len(table)))
    return Dataset(None, attributes=attributes, notes=table.conversion_notes(attributes), **known)
