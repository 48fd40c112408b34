"""The work on one shard under corruptions: of single images, or of clips that a model sees in order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from auditkit.core.conditions import Condition, ConditionKind
from auditkit.core.progress import Advance
from auditkit.corruptions import Builtin, Corruption, complete_eyes
from auditkit.corruptions.protocol import Corrupted
from auditkit.datasets import Dataset
from auditkit.evaluation.clips import ClipFrames, read_in_order
from auditkit.evaluation.geometry import eyes_of, face_boxes, follows_points
from auditkit.evaluation.playback import Player
from auditkit.evaluation.reading import chunk_size
from auditkit.evaluation.shards import Example, PerturbedShard, Predicted
from auditkit.models.examples import for_example
from auditkit.models.inputs import Inputs, box_source
from auditkit.models.predictor import LivePredictor, Predictor
from auditkit.models.threads import pipeline

EXAMPLES = 2
MOST_IMAGES = 256  # that are decoded at once
Level = tuple[Corruption, int]


@dataclass(frozen=True, eq=False)
class _Faces:
    """Where the faces lie in some images."""

    eyes: np.ndarray | None  # where no corruption needs them, only those that are labelled
    boxes: np.ndarray | None
    located: bool  # by the dataset or the crop, and not by a guess

    @classmethod
    def of(
        cls, predictor: Predictor, data: Dataset, images: list[Any], corruptions: Sequence[Corruption]
    ) -> "_Faces":
        eyes, boxes = eyes_of(data), face_boxes(predictor, data, images)
        needed = any(not isinstance(each, Builtin) or each.needs_eyes for each in corruptions)
        # The box around two eye crops is no face to search in.
        strips = predictor.preprocessing.views > 1 and box_source(None, data.attributes) is None
        return cls(
            complete_eyes(images, eyes, None if strips else boxes) if needed else eyes,
            boxes,
            eyes is not None or boxes is not None,
        )


@dataclass(frozen=True, eq=False)
class _Chunk:
    """Some decoded rows of a shard. `keys` and `frames` are the whole shard's."""

    predictor: Predictor
    data: Dataset
    keys: np.ndarray
    frames: ClipFrames
    rows: np.ndarray
    images: list[Any]
    faces: _Faces

    def corrupt(self, corruption: Corruption, level: int) -> Corrupted:
        keys, times, eyes = self.keys[self.rows], self.frames[self.rows].times, self.faces.eyes
        options: dict[str, Any] = {
            "boxes": self.faces.boxes,
            "follow": follows_points(self.predictor, self.data),
        }
        if isinstance(corruption, Builtin):
            return corruption.apply(self.images, level, keys, eyes, times=times, **options)
        return corruption.apply(self.images, level, times.clip_keys if times else keys, eyes, **options)

    def corrupt_ahead(self, step: Level) -> tuple[Level, Corrupted | None]:
        # The user's own corruptions wait for the thread that runs the user's model.
        return step, self.corrupt(*step) if isinstance(step[0], Builtin) else None

    def inputs(self, step: Level, ready: Corrupted | None) -> list[Inputs]:
        changed, moved = ready or self.corrupt(*step)
        return self.predictor.inputs(self.data, self.rows, changed, moved, keep_boxes=step[0].slips)

    def result(self, step: Level, parts: Sequence[Inputs]) -> PerturbedShard:
        """With its examples, and as yet without predictions."""
        corruption, level = step
        hidden = corruption.hides(level, self.faces.located) & self.predictor.task.needs
        examples = [
            Example(int(row), for_example(pixels).clone().numpy())
            for part in parts[:1]
            for row, pixels in zip(part.rows[:EXAMPLES], part.pixels[:EXAMPLES], strict=True)
        ]
        return PerturbedShard(replace(condition_of(step), headline=not hidden), examples=examples)


def condition_of(step: Level) -> Condition:
    return Condition(step[0].name, float(step[1]), ConditionKind.CORRUPTION)


def levels_of(corruptions: Iterable[Corruption]) -> list[Level]:
    return [(corruption, level) for corruption in corruptions for level in corruption.levels]


def is_camera_fault(corruption: Corruption) -> bool:
    return isinstance(corruption, Builtin) and corruption.fault is not None


def corrupted(
    predictor: Predictor,
    data: Dataset,
    advance: Advance,
    keys: np.ndarray,
    frames: ClipFrames,
    corruptions: Sequence[Corruption],
    pixels: int,
) -> list[PerturbedShard]:
    """A result for each corruption and level. The images are decoded once for all of them."""
    rows, levels = np.arange(len(data)), levels_of(corruptions)
    images = data.read_again(rows)
    faces = _Faces.of(predictor, data, images, corruptions)
    chunk = _Chunk(predictor, data, keys, frames, rows, images, faces)

    def predict(prepared: tuple[Level, Corrupted | None]) -> PerturbedShard:
        parts = chunk.inputs(*prepared)
        result = chunk.result(prepared[0], parts)
        result.predictions.extend(Predicted(part.rows, predictor.predict("", data, part)) for part in parts)
        advance(1 / len(levels))
        return result

    return list(pipeline(chunk.corrupt_ahead, predict, levels))


def corrupted_in_order(
    predictor: LivePredictor,
    data: Dataset,
    advance: Advance,
    keys: np.ndarray,
    frames: ClipFrames,
    corruptions: Sequence[Corruption],
    pixels: int,
) -> list[PerturbedShard]:
    """As `corrupted`, for a model that sees earlier frames. A long clip is never in memory as a whole.

    A clip model sees every condition of a chunk in turn. One that keeps state must finish a condition first.
    """
    levels, parts = levels_of(corruptions), frames.chunks(pixels, MOST_IMAGES)
    faces: dict[int, _Faces] = {}

    def read() -> Iterator[_Chunk]:
        for number, (rows, images) in enumerate(read_in_order(data, parts, again=True)):
            if number not in faces:
                faces[number] = _Faces.of(predictor, data.select(rows), images, corruptions)
            yield _Chunk(predictor, data, keys, frames, rows, images, faces[number])

    kept = list(read()) if len(data) <= 2 * chunk_size(pixels, MOST_IMAGES) else None
    results: dict[tuple[str, int], PerturbedShard] = {}

    def play(steps: Sequence[Level]) -> None:
        players = {(each.name, level): Player(predictor, frames.places) for each, level in steps}
        for chunk in kept or read():
            for step, ready in pipeline(chunk.corrupt_ahead, lambda prepared: prepared, steps):
                key, inputs = (step[0].name, step[1]), chunk.inputs(step, ready)
                if key not in results:
                    results[key] = chunk.result(step, inputs)
                results[key].predictions.extend(Predicted(*each) for each in players[key].play(inputs))
                advance(len(chunk.rows) / len(data) / len(levels))

    of_pixels = [step for step in levels if not is_camera_fault(step[0])]
    for steps in ([step] for step in of_pixels) if predictor.model.keeps_state else filter(None, [of_pixels]):
        play(steps)
    for corruption, level in levels:
        if isinstance(corruption, Builtin) and corruption.fault is not None:
            shown = frames.shown(corruption, level, keys)
            answers = _played(predictor, data, frames, shown, corruption.fault.drops, pixels)
            results[corruption.name, level] = under_fault((corruption, level), shown, answers)
            advance(1 / len(levels))
    return [results[corruption.name, level] for corruption, level in levels]


def _played(
    predictor: LivePredictor, data: Dataset, frames: ClipFrames, shown: np.ndarray, drops: bool, pixels: int
) -> list[Predicted]:
    """The answers at the frames that come, each with the picture of the row that is `shown` then."""
    comes = (shown == np.arange(len(shown))) | (not drops)
    places = frames.places.copy()
    places[frames.order] -= np.cumsum(~comes[frames.order]) - np.cumsum(~comes[frames.order])[_firsts(frames)]
    parts = [rows[comes[rows]] for rows in frames.chunks(pixels, MOST_IMAGES) if comes[rows].any()]
    player, answers = Player(predictor, places), list[Predicted]()
    reads = read_in_order(data, [shown[rows] for rows in parts], again=True)
    for rows, (sources, images) in zip(parts, reads, strict=True):
        # A frozen picture keeps the face box of its own row.
        inputs = predictor.inputs(data.select(sources), np.arange(len(rows)), images)
        answers += (Predicted(*each) for each in player.play([replace(p, rows=rows[p.rows]) for p in inputs]))
    return answers


def _firsts(frames: ClipFrames) -> np.ndarray:
    """For each position in `frames.order`, that of the first frame of its segment."""
    segments = frames.segments[frames.order]
    return np.searchsorted(segments, segments)


def under_fault(step: Level, shown: np.ndarray, answers: Sequence[Predicted]) -> PerturbedShard:
    """The result of a camera's fault, from the answers at the frames that come. A dropped one repeats the last."""
    corruption = step[0]
    assert isinstance(corruption, Builtin)
    assert corruption.fault is not None
    if not corruption.fault.drops or not answers:
        return PerturbedShard(condition_of(step), list(answers))
    rows, answer_at = np.arange(len(shown)), np.full(len(shown), -1)
    answered = np.concatenate([each.positions for each in answers])
    answer_at[answered] = np.arange(len(answered))
    found = np.flatnonzero(answer_at[shown] >= 0)
    held = Predicted(found, np.concatenate([each.values for each in answers])[answer_at[shown[found]]])
    return PerturbedShard(condition_of(step), [held], dropped=[rows[shown != rows]])
