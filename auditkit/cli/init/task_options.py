"""The ways in which each task might read a model's outputs, the commonest first."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from auditkit.core.errors import InputError
from auditkit.datasets import SCHEMES, Dataset
from auditkit.datasets.classes import meaning
from auditkit.models.yolo import Yolo
from auditkit.tasks import TASKS, Keypoints, Task
from auditkit.tasks.keypoints import ORDERS, UNITS

MOST_CLASSES = 10  # of a drowsiness model; an embedding is longer
Options = list[dict[str, Any]]


def lenient_task(name: str, dataset: Dataset) -> Task:
    """The task, with settings that any dataset of its kind suits."""
    settings: dict[str, Any] = {
        "recognition": {"threshold": 0},
        "keypoints": {"points": dataset.points or "kaggle15"},
    }
    return TASKS[name](**settings.get(name, {}))


def yolo_options(yolo: Yolo) -> dict[str, Any]:
    """The export's class names say which are drowsy. Where they do not, the last class is a guess."""
    named = 1 in map(meaning, yolo.names)
    unknown = [place for place, name in enumerate(yolo.names) if meaning(name) is None]
    if not named and not unknown:
        raise InputError(
            f"None of the model's classes ({', '.join(yolo.names)}) means drowsy; check the model."
        )
    return {} if named else {"drowsy": [unknown[-1] if len(yolo.names) > 1 else 1]}


def _drowsiness(outputs: np.ndarray, sample: Dataset, *, stored: bool, **_: bool) -> Options:
    values = outputs.reshape(len(outputs), -1)
    if values.shape[1] > MOST_CLASSES:
        raise InputError(
            f"Found {values.shape[1]} outputs for drowsiness labels; check the model, or give --task."
        )
    values = values[~np.isnan(values).any(axis=1)]
    within = ((values >= -1e-6) & (values <= 1 + 1e-6)).all()
    whole = values.shape[1] == 1 or np.allclose(values.sum(axis=1), 1, atol=0.02)
    output = "logits" if not within else "probabilities" if whole else "scores"
    if stored and values.shape[1] == 1 and len(values):
        # A column that hardly ever crosses the middle of its scale is a measure, such as an eye aspect ratio.
        low, high = np.quantile(values, [0.05, 0.95])
        output = output if low <= (0.5 if within else 0) <= high else "scores"
    return [{"output": output, "drowsy": drowsy} for drowsy in reversed(range(max(values.shape[1], 2)))]


def _keypoints(outputs: np.ndarray, sample: Dataset, **_: bool) -> Options:
    own = sample.points
    schemes: list[Any] = [*SCHEMES, *([list(own.names)] if own and own.name not in SCHEMES else [])]
    fitting = []
    for points in schemes:
        with suppress(InputError):  # it has another number of points, or none that the data labels
            Keypoints(points).coordinates(outputs)
            Keypoints(points).prepare({"": sample}, "")
            fitting.append(points)
    if not fitting:
        raise InputError(
            f"Found {outputs[0].size} numbers for each image, which fit neither the data's points nor any of "
            f"{', '.join(SCHEMES)}; write audit.toml by hand, with their names as points in [task]."
        )
    return [{"points": points, "units": u, "order": o} for points in fitting for o in ORDERS for u in UNITS]


def _recognition(outputs: np.ndarray, sample: Dataset, *, suggested: bool, **_: bool) -> Options:
    if sum(length > 1 for length in outputs.shape[1:]) != 1 and not (suggested and outputs[0].size == 1):
        raise InputError(f"Found outputs of shape {('N', *outputs.shape[1:])}; an embedding is N×D.")
    if suggested and outputs[0].size <= MOST_CLASSES:
        raise InputError(
            f"The labels look like people, but the model's output has length {outputs[0].size}, too short for an "
            "embedding. If it tells drowsiness, say where the paths give the class, as in --pattern "
            "'{subject}/{target}.mp4' with --class NAME=1 and --class NAME=0; otherwise give --task recognition."
        )
    return [{"output": "embedding"}]


TASK_OPTIONS: dict[str, Callable[..., Options]] = {
    "drowsiness": _drowsiness,
    "keypoints": _keypoints,
    "recognition": _recognition,
}
