"""Cutting a dataset into shards, and the work on one: its samples when clean, corrupted or attacked.

Each work function needs only its arguments and returns dataclasses of arrays, so it can run anywhere and be
cached on disk. Rows in its result count from the start of the shard.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from auditkit import similarity
from auditkit.attacks import Attack, Curve, run_attacks
from auditkit.attacks.problem import CHECK_SAMPLES
from auditkit.core.caveats import Caveat
from auditkit.core.conditions import Condition, ConditionKind
from auditkit.core.progress import Advance
from auditkit.corruptions import Builtin, Corruption, complete_eyes
from auditkit.corruptions.protocol import Corrupted
from auditkit.datasets import Dataset
from auditkit.evaluation.geometry import eyes_of, face_boxes, follows_points, in_input
from auditkit.evaluation.reading import chunks, prefetched, small_faces
from auditkit.losses import objective
from auditkit.models.examples import for_example
from auditkit.models.inputs import Inputs, box_source, by_shape, trimmed
from auditkit.models.predictor import LivePredictor, Predictor
from auditkit.models.threads import pipeline
from auditkit.tasks import Scorer, trial_rows

EXAMPLES = 2
CPU_CHUNK = 128  # images that one thread decodes and predicts at a time


@dataclass(frozen=True, eq=False)
class Predicted:
    """The predictions for some of a shard's rows or, under attack, for some of its trials."""

    positions: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Example:
    row: int
    pixels: np.ndarray  # the perturbed input, uint8 C×H×W


@dataclass(frozen=True, eq=False)
class CleanShard:
    predictions: list[Predicted]  # of the samples that have a face
    sizes: np.ndarray  # N×2, width and height; 0 for a damaged image
    faces: np.ndarray  # of the samples that are viewed
    hashes: np.ndarray
    digests: np.ndarray
    thumbnails: np.ndarray


@dataclass(frozen=True, eq=False)
class PerturbedShard:
    """A shard under one corruption or attack, at one level."""

    condition: Condition
    predictions: list[Predicted] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    broken: list[np.ndarray] = field(default_factory=list)  # the trials that an attack says it broke
    caveats: list[Caveat] = field(default_factory=list)


def cut_shards(
    predictor: Predictor, dataset: Dataset, rows: np.ndarray, size: int, costs: np.ndarray | None = None
) -> list[np.ndarray]:
    """Rising `rows` in shards of about `size` rows or, with a cost for each row, of about that total cost.

    Clips stay whole if the predictor needs that. The cut depends on nothing else, so cached shards fit again.
    """
    groups = np.arange(len(rows))
    if predictor.needs_whole_clips and dataset.clips is not None:
        groups = pd.factorize(dataset.clips[rows])[0]
    totals = np.bincount(groups, costs)
    numbers = ((np.cumsum(totals) - totals) // size)[groups]
    order = np.argsort(numbers, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(numbers[order])) + 1) if len(rows) else []


def clean(
    predictor: Predictor, data: Dataset, advance: Advance, name: str, pixels: int, viewed: np.ndarray
) -> CleanShard:
    """Predictions, sizes and signatures, and a small face for each sample that is `viewed`."""

    def read(rows: np.ndarray) -> tuple[np.ndarray, list[np.ndarray | None], CleanShard]:
        images = data.read(rows)
        sizes = np.array([(0, 0) if image is None else image.shape[1::-1] for image in images])
        faces = small_faces(images)
        signatures = (
            similarity.fingerprints(faces),
            similarity.pixel_digests(images),
            similarity.thumbnails(faces),
        )
        return rows, images, CleanShard([], sizes, faces, *signatures)

    def predict(loaded: tuple[np.ndarray, list[np.ndarray | None], CleanShard]) -> CleanShard:
        rows, images, chunk = loaded
        for part in predictor.inputs(data, rows, images):
            chunk.predictions.append(Predicted(part.rows, predictor.predict(name, data, part)))
            if predictor.preprocessing.crop is not None:
                chunk.faces[part.rows - rows[0]] = small_faces(part.images)
        advance(len(rows) / len(data))
        return chunk

    # A GPU needs large batches, and a processor needs enough chunks for all its cores.
    most = 512 if _on_gpu(predictor) else max(CPU_CHUNK, predictor.batch_size or 0)
    done = list(pipeline(read, predict, chunks(np.arange(len(data)), pixels, most)))
    return CleanShard(
        [part for chunk in done for part in chunk.predictions],
        np.concatenate([chunk.sizes for chunk in done]),
        np.concatenate([chunk.faces for chunk in done])[viewed],
        np.concatenate([chunk.hashes for chunk in done]),
        np.concatenate([chunk.digests for chunk in done]),
        np.concatenate([chunk.thumbnails for chunk in done]),
    )


def _on_gpu(predictor: Predictor) -> bool:
    return predictor.reads_pixels and predictor.device.type != "cpu"


def corrupted(
    predictor: Predictor, data: Dataset, advance: Advance, keys: np.ndarray, corruptions: Sequence[Corruption]
) -> list[PerturbedShard]:
    """A result for each corruption and level. The images are decoded once for all of them."""
    rows = np.arange(len(data))
    images: list[Any] = data.read_again(rows)
    eyes, boxes = eyes_of(data), face_boxes(predictor, data, images)
    located = eyes is not None or boxes is not None
    # The box around two eye crops is no face to search in.
    strips = predictor.preprocessing.views > 1 and box_source(None, data.attributes) is None
    eyes = complete_eyes(images, eyes, None if strips else boxes)
    follow = follows_points(predictor, data)
    levels = [(corruption, level) for corruption in corruptions for level in corruption.levels]

    def corrupt(corruption: Corruption, level: int) -> Corrupted:
        return corruption.apply(images, level, keys, eyes, boxes=boxes, follow=follow)

    def corrupt_ahead(step: tuple[Corruption, int]) -> tuple[Corruption, int, Corrupted | None]:
        # The user's own corruptions wait for the thread that runs the user's model.
        return *step, corrupt(*step) if isinstance(step[0], Builtin) else None

    def predict(step: tuple[Corruption, int, Corrupted | None]) -> PerturbedShard:
        corruption, level, ready = step
        changed, moved = ready or corrupt(corruption, level)
        parts = predictor.inputs(data, rows, changed, moved, keep_boxes=corruption.slips)
        hidden = corruption.hides(level, located) & predictor.task.needs
        condition = Condition(corruption.name, float(level), ConditionKind.CORRUPTION, headline=not hidden)
        predictions = [Predicted(part.rows, predictor.predict("", data, part)) for part in parts]
        examples = [
            Example(int(row), for_example(pixels).clone().numpy())
            for part in parts[:1]
            for row, pixels in zip(part.rows[:EXAMPLES], part.pixels, strict=False)
        ]
        advance(1 / len(levels))
        return PerturbedShard(condition, predictions, examples)

    return list(pipeline(corrupt_ahead, predict, levels))


def attacked(
    predictor: LivePredictor,
    data: Dataset,
    advance: Advance,
    keys: np.ndarray,
    attacks: Sequence[Attack],
    pixels: int,
    scorer: Scorer,
    scorer_rows: np.ndarray,
) -> list[PerturbedShard]:
    """A result for each attack and level, by trial. `scorer_rows` are these rows in the scorer's dataset."""
    row_of_trial, labelled = np.searchsorted(scorer_rows, trial_rows(scorer, scorer_rows)), eyes_of(data)
    indirect = {attack.name for attack in attacks if not attack.direct}

    def curves(inputs: Inputs, weight: float) -> list[Curve]:
        loss = objective(scorer, scorer_rows[inputs.rows], inputs.input_map)
        eyes = None if labelled is None else in_input(labelled[inputs.rows], inputs.input_map)
        run = partial(
            run_attacks, attacks, predictor.model, inputs.pixels, loss, keys[inputs.rows], eyes=eyes
        )
        return predictor.retry_smaller(
            inputs.pixels, lambda size: run(batch_size=size, advance=lambda share: advance(share * weight))
        )

    reads = prefetched(data.read_again, chunks(np.arange(len(data)), pixels, most=256))
    parts = by_shape([part for rows, images in reads for part in predictor.inputs(data, rows, images)])
    results: dict[tuple[str, float], PerturbedShard] = {}
    for part in parts:
        trials = np.flatnonzero(np.isin(row_of_trial, part.rows))
        inputs = part[np.searchsorted(part.rows, row_of_trial[trials])]
        for curve in curves(inputs, len(trials) / len(row_of_trial)):
            for level, outputs, broken in zip(curve.levels, curve.outputs, curve.broken, strict=True):
                condition = _condition(curve, level, direct=curve.name not in indirect)
                shown = curve.examples.get(level, {})
                examples = [
                    Example(int(inputs.rows[at]), for_example(image).copy()) for at, image in shown.items()
                ]
                result = results.setdefault((curve.name, level), PerturbedShard(condition, examples=examples))
                result.predictions.append(Predicted(trials, predictor.task.decode(outputs, inputs.input_map)))
                result.broken.append(trials[broken])
                if curve.caveat:
                    result.caveats.append(curve.caveat)
    # The masking checks compare samples within a batch, and where few images share a shape they could never fail.
    if len(parts) > 1 and max(len(part.rows) for part in parts) < 2 * CHECK_SAMPLES:
        for curve in curves(trimmed(parts, 4 * CHECK_SAMPLES), 0):
            for level in curve.levels:
                if curve.caveat:
                    results[curve.name, level].caveats.append(curve.caveat)
    return list(results.values())


def _condition(curve: Curve, level: float, direct: bool) -> Condition:
    kind, norm, event = ConditionKind(curve.kind), curve.norm or "", curve.event or ""
    return Condition(curve.name, float(level), kind, norm, event, white_box=curve.white_box, direct=direct)
