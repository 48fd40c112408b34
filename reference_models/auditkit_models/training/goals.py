"""What a network learns for each task: its outputs, its targets and its loss."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from auditkit.core.errors import InputError, unknown
from auditkit.datasets import Dataset, PointScheme, drowsy_targets, point_scheme

from .losses import LOSSES, CosFace, Loss
from .recipes import Recipe
from .splits import Datasets

EMBEDDING = 128


@dataclass(frozen=True)
class Goal:
    task: dict[str, Any]  # the audit's task, as a model file stores it
    outputs: int
    targets: Callable[[Dataset], np.ndarray]  # keypoints are in source pixels
    loss: Loss
    points: PointScheme | None = None


def find_goal(recipe: Recipe, datasets: Datasets, task: dict[str, Any] | None = None) -> Goal:
    """`task` is that of a model to fine-tune, whose outputs must keep their meaning."""
    goals = {
        "drowsiness": _drowsiness,
        "keypoints": _keypoints,
        "identities": _recognition,
        "embedding": _recognition,
    }
    if recipe.goal not in goals:
        raise unknown("goal", recipe.goal, goals)
    return goals[recipe.goal](recipe, datasets, task or {})


def _loss(recipe: Recipe) -> Loss:
    if recipe.loss not in LOSSES:
        raise unknown("loss", recipe.loss, LOSSES)
    return LOSSES[recipe.loss]


def _drowsiness(recipe: Recipe, datasets: Datasets, known: dict[str, Any]) -> Goal:
    def targets(data: Dataset) -> np.ndarray:
        return drowsy_targets(data.targets).astype(np.float32)

    if len({target for data in datasets.values() for target in targets(data)}) < 2:
        raise InputError("Found one class in the training data; give both drowsy and alert images.")
    return Goal({"name": "drowsiness", "output": "logits"}, 1, targets, _loss(recipe))


def _keypoints(recipe: Recipe, datasets: Datasets, known: dict[str, Any]) -> Goal:
    schemes = [data.points for data in datasets.values() if data.points and data.targets is not None]
    if len(schemes) < len(datasets):
        raise InputError(
            "This recipe learns keypoints, and a dataset has none; give keypoints with their scheme (points=)."
        )
    scheme = point_scheme(known.get("points") or recipe.points or schemes[0])

    def targets(data: Dataset) -> np.ndarray:
        return (data.points or scheme).take(data.targets, scheme.names)

    task = {"name": "keypoints", "points": list(scheme.names), "units": "fraction"}
    return Goal(task, len(scheme), targets, _loss(recipe), scheme)


def _recognition(recipe: Recipe, datasets: Datasets, known: dict[str, Any]) -> Goal:
    if any(np.ndim(data.targets) != 1 for data in datasets.values()):
        raise InputError("This recipe learns identities; give one for each image as the targets.")
    names = np.unique(np.concatenate([data.targets.astype(str) for data in datasets.values()]))
    if "identities" in known:
        if strangers := sorted(set(names.tolist()) - set(known["identities"])):
            raise InputError(
                f"This model has no output for {strangers[0]!r} ({len(strangers)} such people); "
                "fine-tune it on the people whom it knows, or train a new one."
            )
        names = np.array(known["identities"])
    if len(names) < 2:
        raise InputError("Found one identity in the training data; give two or more.")

    def targets(data: Dataset) -> np.ndarray:
        return np.searchsorted(names, data.targets.astype(str))

    if recipe.goal == "embedding":
        return Goal({"name": "recognition"}, EMBEDDING, targets, CosFace(len(names), EMBEDDING))
    task = {"name": "recognition", "output": "scores", "identities": names.tolist()}
    return Goal(task, len(names), targets, _loss(recipe))
