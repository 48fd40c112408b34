"""A timed dataset's episodes, from a report's `samples`."""

import numpy as np
import pandas as pd

from auditkit.alarms.results import Truth
from auditkit.alarms.timeline import Timeline
from auditkit.report.schema import TIME_COLUMNS
from auditkit.tasks import Task


def truth_of(samples: pd.DataFrame, own: np.ndarray, people: np.ndarray, task: Task) -> Truth | None:
    """For the dataset at the positions `own`; None if it has no times, or the task no alarms."""
    if not {*TIME_COLUMNS} <= {*samples}:
        return None
    rows = slice(own[0], own[-1] + 1) if own[-1] - own[0] == len(own) - 1 else own
    part = samples.iloc[rows]
    if pd.isna(part["time"].iloc[0]):
        return None
    clips, times = pd.factorize(part["clip"])[0].astype(np.int32), part["time"].to_numpy(float)
    timeline = Timeline.of(clips, times, ~part["duplicate"].to_numpy(bool))
    return task.alarm_truth(timeline, people[rows], part["target"].to_numpy(), part["scored"].to_numpy(bool))


def holds_whole_clips(truth: Truth, rows: np.ndarray) -> bool:
    """Whether these rows hold every scored frame of each segment that they touch."""
    timeline = truth.timeline
    if len(rows) == np.count_nonzero(truth.scored):
        return True
    held, scored = (
        np.add.reduceat(mask, timeline.bounds[:-1], dtype=int)
        for mask in (np.isin(timeline.rows, rows), truth.scored)
    )
    return bool(((held == 0) | (held == scored)).all())
