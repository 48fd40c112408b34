"""Try the ways in which a model might expect its images and mean its outputs, and score each."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from auditkit.analyses.framing.sample import RANKED_BY, Outputs, Sample, Score
from auditkit.analyses.framing.search import Cropper
from auditkit.cli.init.task_options import TASK_OPTIONS, lenient_task, yolo_options
from auditkit.core.errors import InputError
from auditkit.models import Network, Predictions, adapt
from auditkit.models.backends import from_object
from auditkit.models.predictor import make_predictor
from auditkit.models.yolo import Yolo
from auditkit.tasks import TASKS, InputMap, Task

Size = tuple[int, int] | None
COLORS = ("rgb", "bgr", "gray")
SIDES = (24, 28, 32, 48, 64, 96, 112, 128, 160, 192, 224, 256, 299)
LEAST_GAIN = 0.95  # of the error, for which it is worth leaving a commoner setting
_GREY_LEVEL = 0.00392157  # 1/255
NORMALISATIONS: dict[str, dict[str, Any]] = {
    "0 to 1": {"mean": 0, "std": 1},
    "-1 to 1": {"mean": 0.5, "std": 0.5},
    "ImageNet": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]},
    "0 to 255": {"mean": 0, "std": _GREY_LEVEL},
    "0 to 255, centred": {"mean": 0.45, "std": _GREY_LEVEL},
}


@dataclass(frozen=True)
class Setup:
    """How a model is given its images, and which of its outputs is read."""

    size: Size = None
    color: str = "rgb"
    scale: str = ""  # one of `NORMALISATIONS`, or none for a model that normalises its own input
    crop: Any = None
    output: str | int | None = None
    transposed: bool = False

    @property
    def normalisation(self) -> dict[str, Any]:
        if self.color == "gray" and self.scale == "ImageNet":
            return {"mean": 0.449, "std": 0.226}
        return NORMALISATIONS.get(self.scale, {})


@dataclass(frozen=True, eq=False)
class Candidate:
    """A set-up and a way to read its outputs, with those outputs and their score."""

    setup: Setup
    task_options: dict[str, Any]
    outputs: np.ndarray
    score: Score


@dataclass(frozen=True, eq=False)
class Trials:
    """A model and the few images that it is tried on."""

    model: Any
    task: str
    cropper: Cropper
    suggested: bool  # the labels suggested the task, so outputs that do not suit it are a doubt of that

    @property
    def sample(self) -> Sample:
        return self.cropper.sample

    def on_fewer(self, count: int) -> "Trials":
        return (
            self if len(self.sample) <= count else replace(self, cropper=Cropper(self.sample.smaller(count)))
        )

    @cached_property
    def network(self) -> Network:
        return self.model if isinstance(self.model, Network) else from_object(self.model, [])

    @cached_property
    def yolo(self) -> Yolo | None:
        return None if isinstance(self.model, Predictions) else Yolo.of(self.network)

    @cached_property
    def _task(self) -> Task:
        """The task that the model is run under, before it is known how to read its outputs."""
        if self.yolo and self.task == "drowsiness":
            return TASKS[self.task](**yolo_options(self.yolo))
        return lenient_task(self.task, self.sample.dataset)

    def predictor(self, setup: Setup, task: Task | None = None) -> Any:
        """Without the set-up's crop, which `Cropper` adds."""
        options = {"size": setup.size, "color": setup.color, "output": setup.output, **setup.normalisation}
        return make_predictor(self.model, task or self._task, transposed=setup.transposed, **options)

    def outputs(self, setup: Setup) -> Outputs | None:
        if isinstance(self.model, Predictions):
            values = self.model.outputs_of(self.sample.name, self.sample.dataset)
            width, height = self.sample.sizes[0].tolist()
            return Outputs(values, InputMap(np.tile(np.eye(2, 3), (len(values), 1, 1)), (height, width)))
        return self.cropper.outputs(self.predictor(setup), setup.crop)

    def accepted(self, sizes: Sequence[Size], output: str | int | None) -> dict[Size, list[str]]:
        """The sizes at which the model runs, each with its colours."""
        found: dict[Size, list[str]] = {}
        errors, two = [], self.on_fewer(2)
        for size in sizes:
            for color in COLORS[:1] if self.yolo and self.network.channels != 1 else COLORS:
                try:
                    two.outputs(Setup(size, color, next(iter(self.scales(color)), ""), output=output))
                    found.setdefault(size, []).append(color)
                except Exception as error:  # a model may refuse a shape with any error
                    errors.append(error)
        if not found and (output is not None or self.yolo):
            raise InputError(str(errors[0]))
        if not found:
            raise InputError(
                f"The model ran at none of the sizes tried, in colour or in grey; give --size HEIGHT WIDTH "
                f"if that is the cause. The first error was: {errors[0]}"
            )
        return found

    def scales(self, color: str) -> list[str]:
        """The normalisations that the model can take."""
        if self.yolo or self.network.raw:
            return [""]
        taken = []
        for scale in NORMALISATIONS:
            with suppress(InputError):  # a quantised model takes only the range that it was made for
                adapt(self.model, color=color, **Setup(color=color, scale=scale).normalisation)
                taken.append(scale)
        return taken

    def heads(self, setup: Setup) -> list[str | int | None]:
        """The outputs that suit the task, the likeliest first; just the set-up's if there is no choice."""
        two, predictor = self.on_fewer(2), self.predictor(setup)
        two.sample.outputs(predictor)
        choice = predictor.model.choice
        if self.yolo or setup.output is not None or len(choice.offered) < 2:
            return [setup.output]
        suitable: list[str | int | None] = []
        refusals = []
        for name in sorted(choice.offered, key=lambda name: name != choice.key):
            try:
                if outputs := two.outputs(replace(setup, output=name)):
                    self._task_options(outputs)
                    suitable.append(name)
            except InputError as error:
                refusals.append(f"For {name!r}: {error}")
        if not suitable:
            raise InputError(
                f"None of the outputs {', '.join(choice.offered)} suits {self.task}. {refusals[0]}"
            )
        return suitable

    def candidates(self, setup: Setup, ranked_by: tuple[str, ...] = RANKED_BY) -> Iterator[Candidate]:
        """One for each way to read the outputs."""
        outputs = self.outputs(setup)
        if outputs is None:
            return
        for options in self._task_options(outputs):
            if score := self.sample.score(TASKS[self.task](**options), outputs, ranked_by):
                yield Candidate(setup, options, outputs.values, score)

    def _task_options(self, outputs: Outputs) -> list[dict[str, Any]]:
        if self.yolo and self.task == "drowsiness":
            return [yolo_options(self.yolo)]
        stored = isinstance(self.model, Predictions)
        return TASK_OPTIONS[self.task](
            outputs.values, self.sample.dataset, stored=stored, suggested=self.suggested
        )


def chosen_first(found: Sequence[Candidate]) -> list[Candidate]:
    """The one to choose, and then the others, best first."""
    ranked = sorted(found, key=lambda candidate: candidate.score.error)
    # The commoner conventions were tried first, and a rarer one must beat them by more than noise. But a good
    # recogniser makes too few errors to tell them apart, where its scores still can.
    best = ranked[0].score
    close = [
        each for each in found if best.error >= LEAST_GAIN * each.score.error or not best.beats(each.score, 1)
    ]
    widest = max(each.score.separation for each in close)
    chosen = next(each for each in close if each.score.separation >= min(LEAST_GAIN * widest, widest))
    return [chosen, *(candidate for candidate in ranked if candidate is not chosen)]
