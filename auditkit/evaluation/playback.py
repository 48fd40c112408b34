"""Giving a clip's frames, in order, to a model that takes a window of them or keeps state."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from auditkit.core.errors import InputError
from auditkit.datasets import Dataset
from auditkit.evaluation.clips import ClipFrames, read_in_order, segment_at
from auditkit.evaluation.reading import chunks
from auditkit.models.inputs import Inputs, by_shape
from auditkit.models.outputs import NoOutputsYet
from auditkit.models.predictor import LivePredictor


@dataclass(frozen=True, eq=False)
class Recent:
    """The latest frames of one segment that had a face, in order, from which a clip model's windows are cut."""

    length: int  # of a window
    places: np.ndarray
    pixels: Tensor  # N×C×H×W

    @classmethod
    def empty(cls, length: int) -> Self:
        return cls(length, np.zeros(0, np.int64), torch.zeros(0))

    def extended(self, pixels: Tensor, places: np.ndarray) -> Self:
        """With these later frames, and without those that none of their windows reaches."""
        kept = np.flatnonzero(self.places > places[0] - self.length)
        if not len(kept):
            return replace(self, places=places, pixels=pixels)
        if self.pixels.shape[1:] != pixels.shape[1:]:
            raise _unequal_sizes()
        return replace(
            self, places=np.append(self.places[kept], places), pixels=torch.cat([self.pixels[kept], pixels])
        )

    def trimmed(self) -> Self:
        """Only what later windows may need, in memory of its own."""
        return replace(self, places=self.places[-self.length :], pixels=self.pixels[-self.length :].clone())

    def slots(self, places: np.ndarray) -> Tensor:
        """N×T positions in `pixels`: the window that ends at each of these places.

        A slot without a frame takes the next frame that there is. That holds before a clip's start, and for a frame
        that is damaged or has no face, so a window keeps its timing and never holds anything older than itself.
        """
        return torch.from_numpy(np.searchsorted(self.places, places[:, None] + np.arange(1 - self.length, 1)))

    def windows(self, places: np.ndarray) -> Tensor:
        """N×(T·C)×H×W."""
        return self.pixels[self.slots(places)].flatten(1, 2)


def _unequal_sizes() -> InputError:
    return InputError(
        "The frames of one clip, or their crops, differ in size, and a window cannot; give size=."
    )


def of_one_size(parts: Sequence[Inputs]) -> Inputs:
    """Some frames of one clip, joined."""
    joined, *others = by_shape(parts)
    if others:
        raise _unequal_sizes()
    return joined


class Player:
    """One pass over clips under one condition. Call `play` with each run of `ClipFrames.chunks` in turn."""

    def __init__(self, predictor: LivePredictor, places: np.ndarray) -> None:
        """`places` are those of the rows that the inputs will name."""
        self._places, self._segment = places, -1
        self._predictor = replace(predictor, model=replace(predictor.model, continues=True))
        window = predictor.model.window
        self._recent = None if window is None else Recent.empty(window.length)

    def play(self, parts: Sequence[Inputs]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows with their predictions, for the frames that have a face."""
        predictor, reset = self._predictor, self._predictor.model.network.reset
        if reset is None:
            for inputs in self.windows(parts):
                yield inputs.rows, predictor.task.decode(predictor.forward(inputs.pixels), inputs.input_map)
            return
        given = parts if self._recent is None else self.windows(parts)
        for inputs in given if len(parts) == 1 else self._one_by_one(list(given)):
            answers = {}
            for position, segment in enumerate(segment_at(self._places[inputs.rows]).tolist()):
                if segment != self._segment:
                    self._segment = segment
                    reset()
                with suppress(NoOutputsYet):
                    answers[position] = predictor.forward(inputs.pixels[position : position + 1])
            if answers:
                answered = np.array(list(answers))
                outputs = np.concatenate(list(answers.values()))
                yield inputs.rows[answered], predictor.task.decode(outputs, inputs.input_map[answered])

    def _one_by_one(self, parts: Sequence[Inputs]) -> list[Inputs]:
        """Frames of several sizes, back in the order of time."""
        single = [part[np.array([position])] for part in parts for position in range(len(part.rows))]
        return sorted(single, key=lambda frame: self._places[frame.rows[0]])

    def windows(self, parts: Sequence[Inputs], size: int | None = None) -> Iterator[Inputs]:
        """The window that ends at each frame, in batches of `size`."""
        assert self._recent is not None
        if not parts:
            return
        frames = of_one_size(parts)
        places = self._places[frames.rows]
        recent = self._recent.extended(frames.pixels, places)
        self._recent = recent.trimmed()
        size = size or self._predictor.batch_size_for(frames.pixels)
        for batch in np.split(np.arange(len(places)), range(size, len(places), size)):
            yield Inputs(frames.rows[batch], recent.windows(places[batch]), frames.input_map[batch])


def inputs_in_order(
    predictor: LivePredictor, data: Dataset, frames: ClipFrames, pixels: int
) -> Iterator[list[Inputs]]:
    """The clean frames of whole segments, a chunk at a time. `pixels` is the most that a source image has."""
    for rows, images in read_in_order(data, frames.chunks(pixels, most=256), again=True):
        yield predictor.inputs(data, rows, images)


def inputs_at(predictor: LivePredictor, dataset: Dataset, rows: np.ndarray, pixels: int) -> Iterator[Inputs]:
    """What the model was given for a few rows, in parts of one shape: their images, or their windows."""
    window = predictor.model.window
    if window is None:
        for chunk in chunks(rows, pixels):
            yield from by_shape(predictor.inputs(dataset, chunk, dataset.read(chunk)))
        return
    frames = ClipFrames.of(dataset)
    reached = frames.places[rows, None] - np.arange(window.length)
    needed, player = np.flatnonzero(np.isin(frames.places, reached)), Player(predictor, frames.places)
    for chunk, images in read_in_order(
        dataset, [needed[each] for each in frames[needed].chunks(pixels, 256)]
    ):
        for part in player.windows(predictor.inputs(dataset, chunk, images)):
            if len(wanted := np.flatnonzero(np.isin(part.rows, rows))):
                yield part[wanted]
