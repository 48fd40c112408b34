"""Try the ways in which a model might expect its images and mean its outputs, and score each."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets import SCHEMES, Dataset
from auditkit.models import Network, Predictions, adapt
from auditkit.models.backends import from_object
from auditkit.models.predictor import make_predictor
from auditkit.stats import Estimate, difference
from auditkit.tasks import TASKS, Clean, InputMap, Metric, Recognition, ScoreTable
from auditkit.tasks.keypoints import ORDERS, UNITS

COLORS = ("rgb", "bgr", "gray")
SIDES = (24, 28, 32, 48, 64, 96, 112, 128, 160, 192, 224, 256, 299)
_GREY_LEVEL = 0.00392157  # 1/255
NORMALISATIONS: dict[str, dict[str, Any]] = {
    "0 to 1": {"mean": 0, "std": 1},
    "-1 to 1": {"mean": 0.5, "std": 0.5},
    "ImageNet": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]},
    "0 to 255": {"mean": 0, "std": _GREY_LEVEL},
    "0 to 255, centred": {"mean": 0.45, "std": _GREY_LEVEL},
}
RANKED_BY = {"drowsiness": ("balanced_accuracy", "accuracy"), "keypoints": ("nme",), "recognition": ("eer",)}


@dataclass(frozen=True, eq=False)
class Candidate:
    """One choice of colour order, normalisation and task options, with its outputs and its score."""

    color: str
    scale: str
    normalisation: dict[str, Any]
    task_options: dict[str, Any]
    outputs: np.ndarray
    metric: Metric
    score: Estimate

    @property
    def signed_score(self) -> float:
        return self.score.value * (1 if self.metric.higher_is_better else -1)


@dataclass(frozen=True, eq=False)
class SettingsSearch:
    """A model and the few images that it is tried on."""

    model: Any
    task: str
    name: str
    sample: Dataset
    images: list[np.ndarray]

    @cached_property
    def network(self) -> Network:
        return self.model if isinstance(self.model, Network) else from_object(self.model, [])

    def outputs(self, count: int | None = None, **preprocessing: Any) -> tuple[np.ndarray, InputMap]:
        predictor, images = (
            make_predictor(self.model, TASKS[self.task](), **preprocessing),
            self.images[:count],
        )
        parts = predictor.inputs(self.sample, np.arange(len(images)), images)
        with predictor.running():
            outputs = np.concatenate([predictor.outputs(self.name, self.sample, part) for part in parts])
        order = np.argsort(np.concatenate([part.rows for part in parts]))
        # Fractions of inputs of several sizes have no one frame, but pixels of them do.
        input_map = InputMap(
            np.concatenate([part.input_map.to_source for part in parts]), parts[0].input_map.size
        )
        return outputs[order], input_map[order]

    def accepted(self, sizes: list[tuple[int, int] | None]) -> dict[tuple[int, int] | None, list[str]]:
        """The sizes at which the model runs, each with its colours."""
        found: dict[tuple[int, int] | None, list[str]] = {}
        errors = []
        for size in sizes:
            for color in COLORS:
                try:
                    self.outputs(2, size=size, color=color, **next(iter(self._scales(color).values()), {}))
                    found.setdefault(size, []).append(color)
                except Exception as error:  # a model may refuse a shape with any error
                    errors.append(error)
        if not found:
            raise InputError(
                f"The model ran at none of the sizes tried, in colour or in grey; give --size HEIGHT WIDTH "
                f"if that is the cause. The first error was: {errors[0]}"
            )
        return found

    def candidates(
        self, size: tuple[int, int] | None, colors: list[str], advance: Callable[[float], None]
    ) -> list[Candidate]:
        """The one to choose, and then the others, best first."""
        found = []
        for color in colors:
            for scale, normalisation in self._scales(color).items():
                outputs, input_map = self.outputs(size=size, color=color, **normalisation)
                for task_options in TASK_OPTIONS[self.task](outputs, self.sample):
                    if scored := self._scored(TASKS[self.task](**task_options), outputs, input_map):
                        found.append(Candidate(color, scale, normalisation, task_options, outputs, *scored))
            advance(1 / len(colors))
        if not found:
            raise InputError(
                f"The model found no face in the {len(self.images)} images tried; check the data."
            )
        ranked = sorted(found, key=lambda candidate: -candidate.signed_score)
        # The commoner conventions were tried first, and a rarer one must beat them by a standard error.
        gaps = ((candidate, difference(ranked[0].score, candidate.score)) for candidate in found)
        chosen = next(candidate for candidate, gap in gaps if gap.value**2 <= gap.variance + 1e-18)
        return [chosen, *(candidate for candidate in ranked if candidate is not chosen)]

    def _scales(self, color: str) -> dict[str, dict[str, Any]]:
        if isinstance(self.model, Predictions) or self.network.raw:
            return {"": {}}
        scales = (
            NORMALISATIONS | {"ImageNet": {"mean": 0.449, "std": 0.226}}
            if color == "gray"
            else NORMALISATIONS
        )
        taken = {}
        for name, normalisation in scales.items():
            with suppress(InputError):  # a quantised model takes only the range that it was made for
                adapt(self.model, color=color, **normalisation)
                taken[name] = normalisation
        return taken

    def _scored(self, task: Any, outputs: np.ndarray, input_map: InputMap) -> tuple[Metric, Estimate] | None:
        if self.task == "recognition":
            task = Recognition(threshold=0)  # the equal error rate needs none
        predictions = task.decode(outputs, input_map)
        sizes = np.array([image.shape[1::-1] for image in self.images])
        scorer = task.scorers({self.name: Clean(self.sample, predictions, sizes)}, self.name, 0)[self.name]
        rows = np.flatnonzero(scorer.scored)
        scores = scorer.score(rows, predictions[rows], 10_000)
        people = pd.factorize(self.sample.ids if self.sample.subjects is None else self.sample.subjects)[0]
        pairs = scores.pairs and scores.pairs | {"partner": people[scores.pairs["other"]]}
        table = ScoreTable(scores.columns | {"person": people[scores.columns["row"]]}, pairs)
        metrics = {metric.name: metric for metric in task.metrics}
        estimates = ((metrics[name], metrics[name].estimate(table)) for name in RANKED_BY[self.task])
        return next(((metric, estimate) for metric, estimate in estimates if estimate), None)


def _drowsiness(outputs: np.ndarray, sample: Dataset) -> Iterator[dict[str, Any]]:
    values = outputs.reshape(len(outputs), -1)
    if values.shape[1] > 10:
        raise InputError(
            f"Found {values.shape[1]} outputs for drowsiness labels; check the model, or give --task."
        )
    values = values[~np.isnan(values).any(axis=1)]
    within = ((values >= -1e-6) & (values <= 1 + 1e-6)).all()
    whole = values.shape[1] == 1 or np.allclose(values.sum(axis=1), 1, atol=0.02)
    output = "logits" if not within else "probabilities" if whole else "scores"
    for drowsy in reversed(range(max(values.shape[1], 2))):
        yield {"output": output, "drowsy": drowsy}


def _keypoints(outputs: np.ndarray, sample: Dataset) -> Iterator[dict[str, Any]]:
    count = outputs[0].size / 2
    counts = (count, outputs[0].size / 3)
    schemes: list[Any] = [name for name, scheme in SCHEMES.items() if len(scheme) in counts]
    if sample.points is not None and len(sample.points) in counts and sample.points.name not in schemes:
        schemes.append(list(sample.points.names))
    if not schemes:
        raise InputError(
            f"Found {count:g} points in the model's outputs, which fits neither the data nor any of "
            f"{', '.join(SCHEMES)}; write audit.toml by hand, with their names as points in [task]."
        )
    return ({"points": points, "units": u, "order": o} for points in schemes for u in UNITS for o in ORDERS)


TASK_OPTIONS: dict[str, Callable[[np.ndarray, Dataset], Iterator[dict[str, Any]]]] = {
    "drowsiness": _drowsiness,
    "keypoints": _keypoints,
    "recognition": lambda outputs, sample: iter([{"output": "embedding"}]),
}
