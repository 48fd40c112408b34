"""A table of frames without images, such as a log of scores or signals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from auditkit.datasets.dataset import Dataset
from auditkit.datasets.readers.columns import attributes_of, read_targets
from auditkit.datasets.readers.request import Request
from auditkit.datasets.readers.timing import FRAME_NAMES, coded_names, distinct_rows, frame_ids, timed_rows
from auditkit.datasets.tables.table import Table

_LABELS = ("target", "label", "labels", "class", "truth", "ground_truth", "y_true")


def read_log(table: Table, role: Mapping[str, str], request: Request) -> Dataset:
    """Without an id column, its rows are numbered from 0 or, if it has frames in place of times, named by those."""
    labels = role["target"] if "target" in request.unjoined else table.find(*_LABELS)
    role = {**role, "target": labels} if labels else dict(role)
    known: dict[str, Any] = {"subjects": coded_names(table, role["subject"])} if "subject" in role else {}
    if "time" in role:
        known["clips"], known["times"] = timed_rows(table, role, guessed="time" not in request.columns)
    else:
        role |= {"time": str(table.find(*FRAME_NAMES))}
        known["clips"], numbers = timed_rows(table, role, guessed=False)
        known |= {"times": numbers / request.rate, "ids": frame_ids(known["clips"], numbers).array}
    if "id" in role:
        ids = table.filled(role["id"])
        table.refuse(ids.duplicated(), role["id"], "an earlier row has the same id.")
        known["ids"] = ids.array
    if "target" in role:
        table.filled(role["target"])
        distinct, places = distinct_rows(table, role["target"])
        names = read_targets(distinct, role["target"], request.classes)
        whole = pd.Series(names).str.fullmatch("[01]").all()
        known["targets"] = (names.astype(np.int64) if whole else names)[places]
    attributes = attributes_of(table, role.values())
    return Dataset(None, attributes=attributes, notes=table.conversion_notes(attributes), **known)
