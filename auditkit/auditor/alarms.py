"""What a report stores of time: each frame's clip, time and episode, and the answers of the user's alarm rule."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from auditkit.alarms.timeline import Timeline
from auditkit.core.errors import InputError
from auditkit.datasets import Dataset
from auditkit.datasets.logs import categories
from auditkit.report.blocks import cut_blocks, rows_by_key
from auditkit.report.required_groups import checked_required
from auditkit.report.schema import KEYS
from auditkit.tasks import Task


def checked_requirement(
    required: Any, datasets: Mapping[str, Dataset], attributes: Collection[str]
) -> dict[str, Any]:
    """The run's `required_groups`, as the report keeps them."""
    if required and all(each.times is None for each in datasets.values()):
        raise InputError("required_groups counts hours, and no dataset has times; leave it out.")
    return checked_required(required or {}, attributes)


def time_columns(dataset: Dataset, task: Task, duplicate: np.ndarray) -> dict[str, Any]:
    """The columns of `Report.samples` that only data with times has."""
    if dataset.times is None:
        return {}
    clips = categories(dataset.clips)
    timeline = Timeline.of(clips.codes, dataset.times, ~duplicate)
    lengths = np.full(len(dataset), np.nan)
    if truth := task.alarm_truth(timeline, clips.codes, dataset.targets, ~duplicate):
        episodes = truth.episodes
        seconds = timeline.seconds(episodes).round(6)
        lengths[timeline.rows[episodes.mask(len(timeline))]] = seconds.repeat(episodes.stop - episodes.first)
    return {"clip": clips, "time": dataset.times, "episode_length": lengths}


def with_alarm_column(tables: Mapping[str, pd.DataFrame], task: Task) -> dict[str, pd.DataFrame]:
    """The tables, with the answers of a rule that is the user's own code, so that the report needs none."""
    if not callable(getattr(task, "alarm", None)):
        return dict(tables)
    scores = tables["scores"]
    alarm, positions = np.zeros(len(scores), bool), rows_by_key(scores, KEYS)
    for block in cut_blocks(tables, dict.fromkeys(tables["conditions"]["model"], task)):
        if block.trials.alarms is not None:
            trace = block.trials.alarms.trace
            alarm[positions[tuple(block.keys.values())]] = trace.on.holds(trace.frames)
    return {**tables, "scores": scores.assign(alarm=alarm)}
