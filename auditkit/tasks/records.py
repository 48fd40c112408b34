"""A task as a report or a model file stores it. Nothing that a record names is imported or run."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from auditkit.alarms.rules import rule_record
from auditkit.core.errors import InputError, unknown
from auditkit.datasets import PointScheme
from auditkit.tasks.drowsiness import Drowsiness
from auditkit.tasks.keypoints import Keypoints
from auditkit.tasks.recognition import Recognition
from auditkit.tasks.task import Task
from auditkit.tasks.user_metric import Metric, not_stored

TASKS: dict[str, type[Task]] = {task.name: task for task in (Drowsiness, Keypoints, Recognition)}
# A report answers with the package's version of these, so a subclass's would be lost.
READ_FROM_SCORES = (
    "classes",
    "shows_skill",
    "lack_of_skill",
    "flags_low_scores",
    "doubts",
    "calibrated_metric",
    "comparable",
    "at_threshold",
    "trade_off",
    "alarm_truth",
    "with_alarm",
)


def task_record(task: Task) -> dict[str, Any]:
    """The task as JSON holds it: a built-in task's name and settings, or a new task's declaration.

    Raises an `InputError` for a task that a report could not represent.
    """
    if not isinstance(task, Task):
        raise InputError(
            f"Found the task {task!r}; give Drowsiness(), Keypoints(), Recognition() or an instance of your own "
            "subclass of ak.Task."
        )
    task.check_metrics()
    base = next((kind for kind in TASKS.values() if isinstance(task, kind)), Task)
    for method in READ_FROM_SCORES if base is Task else (*READ_FROM_SCORES, "fails", "loss"):
        if getattr(type(task), method) is not getattr(base, method):
            raise InputError(
                f"{type(task).__name__} overrides {method}(), which an audit would not use; remove it. "
                "A subclass of ak.Task itself may define decode, fails, loss and metrics."
            )
    shared = {each.name for each in fields(Task)}
    if base is Task:
        settings = {each.name: getattr(task, each.name) for each in fields(task) if each.name not in shared}
        plain = {key: value for key, value in settings.items() if isinstance(value, str | int | float)}
        record: dict[str, Any] = {"name": task.name, "custom": True, "settings": plain}
    else:
        names = [each.name for each in fields(base) if each.name not in shared]
        record = {"name": base.name, **{name: _plain(getattr(task, name)) for name in names}}
        if record.get("alarm") is not None:
            record["alarm"] = rule_record(record["alarm"])
    if task.headline not in ("", task.default_headline):
        record["headline"] = task.headline
    if task.user_metrics:
        record["extra_metrics"] = [metric.record for metric in task.user_metrics]
    return record


def task_of(record: Mapping[str, Any]) -> Task:
    """The task of a record. A user's task comes back without its code: it reads scores, but cannot make them."""
    settings = {key: value for key, value in record.items() if key != "name"}
    settings["extra_metrics"] = [Metric.from_record(each) for each in record.get("extra_metrics", ())]
    if record.get("custom"):
        stored = type("StoredTask", (Task,), {"name": str(record["name"]), "fails": not_stored})
        return stored(headline=record.get("headline", ""), extra_metrics=settings["extra_metrics"])
    if record["name"] not in TASKS:
        raise unknown("task", record["name"], TASKS)
    return TASKS[record["name"]](**settings)


def _plain(value: Any) -> Any:
    if isinstance(value, PointScheme):
        return list(value.names)  # which is also a way to give a scheme
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
