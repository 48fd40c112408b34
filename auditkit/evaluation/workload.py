"""How long the evaluation will take, from timings on a few images, and how far a slow default stage is cut."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from auditkit.attacks import Attack
from auditkit.corruptions import Builtin, Corruption
from auditkit.datasets import Dataset
from auditkit.evaluation.clean import Preview
from auditkit.evaluation.clips import ClipFrames
from auditkit.evaluation.reading import chunk_size
from auditkit.models.predictor import LivePredictor
from auditkit.tasks.score_table import UNLABELLED

STAGE_SECONDS = 15 * 60  # beyond which a default stage takes fewer samples
FEWEST_SAMPLES = 30  # of a dataset, which a cut leaves
TIMED_PIXELS = 2**18
TIMED_FRAMES = 16
GRADIENT_COST = 2.5  # in forward passes
STEP_COST = 12  # an attack's own arithmetic at each step, in conversions of its images to floats


class Stage(StrEnum):
    CLEAN = "clean"
    CORRUPTIONS = "corruptions"
    ATTACKS = "attacks"


@dataclass(frozen=True)
class Cost:
    """One stage on one dataset. The times are in seconds for each sample."""

    stage: Stage
    samples: int
    model_seconds: float
    image_seconds: float

    def seconds(self, stride: int = 1) -> float:
        return self.samples / usable_stride(self.samples, stride) * (self.model_seconds + self.image_seconds)


def usable_stride(samples: int, stride: int) -> int:
    """`stride`, halved until taking one of every so many samples leaves enough of them."""
    while stride > 1 and samples < stride * FEWEST_SAMPLES:
        stride //= 2
    return stride


def measure_costs(
    predictor: LivePredictor,
    dataset: Dataset,
    preview: Preview,
    attacks: Sequence[Attack],
    corruptions: Sequence[Corruption],
    most: int | None,
    people: int,
    threads: int,
    repeats: int = 1,
) -> list[Cost]:
    """Each stage's cost on so many `threads`, from the quickest of `repeats` timings of its steps."""
    pixels = max(int(np.prod(preview.inputs.input_map.size)), preview.images[0][..., 0].size)
    inputs = preview.inputs[np.arange(len(preview.inputs.rows))[: chunk_size(pixels, budget=TIMED_PIXELS)]]
    rows = inputs.rows

    def timed(step: Callable[[], object]) -> float:
        return min(_seconds(step) for _ in range(repeats)) / len(rows) / threads

    images = dataset.read_again(rows)
    # A video is decoded in order, which costs a frame far less than a jump to it does.
    run = ClipFrames.of(dataset).order[:TIMED_FRAMES] if dataset.streams else rows
    reading = timed(lambda: dataset.read(run)) * len(rows) / len(run)
    fitting = timed(lambda: predictor.inputs(dataset, rows, images))
    model = timed(lambda: predictor.forward(inputs.pixels))
    perturbed = min(len(dataset), most or len(dataset))
    if dataset.clips is not None and (predictor.needs_whole_clips or predictor.task.needs_whole_clips):
        clips = len(set(dataset.clips.tolist()))
        known = clips if dataset.subjects is None else len(set(dataset.subjects.tolist()))
        perturbed = max(perturbed, len(dataset) * min(people, known, clips) // clips)  # a clip for each
    costs = [Cost(Stage.CLEAN, len(dataset), model, 2 * reading + fitting)]
    if corruptions:
        conditions = sum(len(each.levels) for each in corruptions)
        typical = timed(lambda: Builtin("roll").apply(images, 3, rows))
        costs.append(Cost(Stage.CORRUPTIONS, perturbed, conditions * model, conditions * (typical + fitting)))
    if attacks and not np.array_equal(dataset.targets[:1], [UNLABELLED]):
        passes = {each: each.regression_passes if predictor.task.locates else each.passes for each in attacks}
        steps = sum(passes.values())
        forwards = sum(count * (GRADIENT_COST if each.white_box else 1) for each, count in passes.items())
        arithmetic = STEP_COST * timed(lambda: inputs.pixels.to(predictor.device) / 255)
        costs.append(Cost(Stage.ATTACKS, perturbed, forwards * model, steps * arithmetic))
    return costs


def chosen_strides(costs: Sequence[Cost], may_cut: Collection[str]) -> dict[str, int]:
    """For each stage that is too slow and `may_cut`, one of how many samples it takes.

    Strides are powers of two, so that the samples of a slower run are among those of a quicker one.
    """
    strides = {}
    for stage in may_cut:
        own, stride = [cost for cost in costs if cost.stage == stage], 1
        while sum(cost.seconds(stride) for cost in own) > STAGE_SECONDS and any(
            usable_stride(cost.samples, 2 * stride) > stride for cost in own
        ):
            stride *= 2
        if stride > 1:
            strides[str(stage)] = stride
    return strides


def expected_seconds(costs: Sequence[Cost], strides: Mapping[str, int]) -> float:
    return sum(cost.seconds(strides.get(cost.stage, 1)) for cost in costs)


def forecast(costs: Sequence[Cost], strides: Mapping[str, int]) -> str:
    """The expected time and what dominates it, and a line for each cut."""
    by_stage = {stage: [cost for cost in costs if cost.stage == stage] for stage in Stage}
    stage = max(by_stage, key=lambda stage: expected_seconds(by_stage[stage], strides))
    total, own = expected_seconds(costs, strides), by_stage[stage]
    is_model = sum(cost.samples * (cost.model_seconds - cost.image_seconds) for cost in own) > 0
    name = "the clean pass" if stage == Stage.CLEAN else f"the {stage}"
    lines = [
        f"Expected time: {_duration(total)}, {expected_seconds(own, strides) / total:.0%} of it in {name}, "
        + ("mostly to run the model." if is_model else "mostly to work on the images.")
    ]
    for cut, stride in strides.items():
        whole = by_stage[Stage(cut)]
        samples = sum(cost.samples for cost in whole)
        kept = sum(-(-cost.samples // usable_stride(cost.samples, stride)) for cost in whole)
        lines.append(
            f"The standard {cut} would take {_duration(expected_seconds(whole, {}))} on {samples:,} images, "
            f"so they run on {kept:,}; set max_perturbed to choose the number yourself."
        )
    return "\n".join(lines)


def _seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def _duration(seconds: float) -> str:
    for unit, length in (("hours", 3600), ("minutes", 60), ("seconds", 1)):
        if seconds >= 1.5 * length:
            return f"about {seconds / length:.0f} {unit}"
    return "about a second"
