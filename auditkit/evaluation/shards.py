"""Cutting a dataset into shards, and the work on one: its samples when clean or attacked.

Each work function needs only its arguments and returns dataclasses of arrays, so it can run anywhere and be
cached on disk. Rows in its result count from the start of the shard.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from auditkit import similarity
from auditkit.attacks import Attack, Curve, run_attacks
from auditkit.attacks.problem import CHECK_SAMPLES
from auditkit.core.caveats import Caveat
from auditkit.core.conditions import Condition, ConditionKind
from auditkit.core.progress import Advance
from auditkit.datasets import Dataset
from auditkit.evaluation.clips import ClipFrames, read_in_order
from auditkit.evaluation.geometry import eyes_of, in_input
from auditkit.evaluation.playback import Player, inputs_in_order
from auditkit.evaluation.reading import chunk_size, chunks, prefetched, quick_faces, small_faces
from auditkit.losses import objective
from auditkit.models.examples import for_example
from auditkit.models.inputs import Inputs, by_shape, trimmed
from auditkit.models.predictor import LivePredictor, Predictor, live_predictor
from auditkit.models.threads import pipeline, spread_model, thread_count
from auditkit.similarity import FACE
from auditkit.tasks import Scorer, trial_rows

CPU_CHUNK = 128  # images that one thread decodes and predicts at a time
ATTACKED_PIXELS = 16_000_000  # in the inputs that are attacked together
Loaded = tuple[np.ndarray, list[np.ndarray | None]]  # some rows, and their images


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
    dropped: list[np.ndarray] = field(default_factory=list)  # the rows whose frame never came
    bound: list[Predicted] = field(default_factory=list)  # a clip model's, with each window attacked alone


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


def attack_shard_size(predictor: Predictor, pixels: int, frames: int = 1) -> int:
    """How many inputs of so many `frames` are attacked together, given the most `pixels` that a source image has."""
    return chunk_size(frames * int(np.prod(predictor.preprocessing.size or pixels)), budget=ATTACKED_PIXELS)


def clean(
    predictor: Predictor,
    data: Dataset,
    advance: Advance,
    name: str,
    pixels: int,
    viewed: np.ndarray,
    frames: ClipFrames,
    exact: bool,
) -> CleanShard:
    """Predictions, sizes and signatures, and a small face for each sample that is `viewed`.

    A video's signatures come from a sample of each frame's pixels, which finds copies among its clips. They must be
    `exact` to be compared with those of training images.
    """
    live, count = live_predictor(predictor), len(data)
    player = Player(live, frames.places) if live and predictor.needs_whole_clips else None
    faces, face_of_row = np.zeros((viewed.sum(), FACE, FACE, 3), np.uint8), viewed.cumsum() - 1
    blank = small_faces([None])
    hashes, thumbnails = (
        each(blank).repeat(count, 0) for each in (similarity.fingerprints, similarity.thumbnails)
    )
    sizes, digests = np.zeros((count, 2), int), np.zeros(count, np.int64)

    def describe(loaded: Loaded) -> Loaded:
        rows, images = loaded
        sizes[rows] = [(0, 0) if image is None else image.shape[1::-1] for image in images]
        if data.streams and not exact:
            small = quick_faces(images)
            images = [None if image is None else face for image, face in zip(images, small, strict=True)]
        else:
            small = small_faces(images)
        hashes[rows], thumbnails[rows] = similarity.fingerprints(small), similarity.thumbnails(small)
        digests[rows] = similarity.pixel_digests(images)
        faces[face_of_row[rows[viewed[rows]]]] = small[viewed[rows]]
        return loaded

    def predict(loaded: Loaded) -> list[Predicted]:
        rows, images = loaded
        parts = predictor.inputs(data, rows, images)
        for part in parts if predictor.preprocessing.crop is not None else ():
            shown = part[np.flatnonzero(viewed[part.rows])]
            faces[face_of_row[shown.rows]] = small_faces(shown.images)
        answers = (
            player.play(parts) if player else ((p.rows, predictor.predict(name, data, p)) for p in parts)
        )
        predictions = [Predicted(*each) for each in answers]
        advance(len(rows) / count)
        return predictions

    # A GPU needs large batches, and a processor needs enough chunks for all its cores.
    most = 512 if _on_gpu(predictor) else max(min(CPU_CHUNK, -(-count // 2)), predictor.batch_size or 0)
    parts = frames.chunks(pixels, most) if player or data.streams else chunks(np.arange(count), pixels, most)
    if data.streams:
        done = spread_model(
            lambda loaded: predict(describe(loaded)), read_in_order(data, parts), thread_count()
        )
    else:
        done = pipeline(lambda rows: describe((rows, data.read(rows))), predict, parts)
    return CleanShard([part for chunk in done for part in chunk], sizes, faces, hashes, digests, thumbnails)


def _on_gpu(predictor: Predictor) -> bool:
    return predictor.reads_pixels and predictor.device.type != "cpu"


def attacked(
    predictor: LivePredictor,
    data: Dataset,
    advance: Advance,
    keys: np.ndarray,
    frames: ClipFrames,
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

    window, parts = predictor.model.window, list[Inputs]()
    if window is None:
        reads = prefetched(data.read_again, chunks(np.arange(len(data)), pixels, most=256))
        parts = by_shape([part for rows, images in reads for part in predictor.inputs(data, rows, images)])
    results: dict[tuple[str, float], PerturbedShard] = {}
    for part in parts if window is None else _windows(predictor, data, frames, pixels, window.length):
        trials = np.flatnonzero(np.isin(row_of_trial, part.rows))
        inputs = part[np.searchsorted(part.rows, row_of_trial[trials])]
        for curve in curves(inputs, len(trials) / len(row_of_trial)):
            for level, outputs, broken in zip(curve.levels, curve.outputs, curve.broken, strict=True):
                condition = _condition(curve, level, direct=curve.name not in indirect)
                shown = curve.examples.get(level, {})
                examples = [
                    Example(
                        int(inputs.rows[at]),
                        for_example(image[-window.channels :] if window else image).copy(),
                    )
                    for at, image in shown.items()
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


def _windows(
    predictor: LivePredictor, data: Dataset, frames: ClipFrames, pixels: int, length: int
) -> Iterable[Inputs]:
    """A clip model's windows, in parts whose rows rise, and which hold enough of them for the masking checks."""
    player, size = Player(predictor, frames.places), attack_shard_size(predictor, pixels, length)
    batches = (
        each
        for parts in inputs_in_order(predictor, data, frames, pixels)
        for each in player.windows(parts, size)
    )
    waiting: list[Inputs] = []
    for batch in chain(batches, [None]):
        if batch is None or sum(len(each.rows) for each in (*waiting, batch)) > size:
            yield from (part[np.argsort(part.rows)] for part in by_shape(waiting))
            waiting = []
        waiting += [batch] if batch else []


def _condition(curve: Curve, level: float, direct: bool) -> Condition:
    kind, norm, event = ConditionKind(curve.kind), curve.norm or "", curve.event or ""
    return Condition(curve.name, float(level), kind, norm, event, white_box=curve.white_box, direct=direct)
