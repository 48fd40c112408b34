"""From source images to predictions: crop, resize, the model, and the task's reading of its outputs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from threadpoolctl import ThreadpoolController

from auditkit.core.errors import InputError
from auditkit.datasets import BOX, Dataset
from auditkit.models import Box, Model, Predictions, Preprocessing
from auditkit.tasks import InputMap, Task

BATCH_PIXELS = {"cpu": 2**18, "cuda": 2**22}
SMALL = 20_000
T = TypeVar("T")
_thread_pools = cache(ThreadpoolController)  # finding the libraries is slow


@dataclass(frozen=True, eq=False)
class Inputs:
    """Some samples of one shape, ready for the model."""

    rows: np.ndarray
    pixels: torch.Tensor  # uint8, N×C×H×W
    input_map: InputMap

    def __getitem__(self, positions: np.ndarray) -> "Inputs":
        return Inputs(self.rows[positions], self.pixels[positions], self.input_map[positions])


@dataclass(eq=False)
class Pipeline:
    model: Model | Predictions
    preprocessing: Preprocessing
    task: Task
    batch_size: int | None = None

    @contextmanager
    def running(self, samples: int) -> Iterator[None]:
        """The model, ready to run on datasets of up to this many samples."""
        if isinstance(self.model, Predictions):
            yield
            return
        # NumPy's threads spin after each product, on the cores that torch needs; small products gain less.
        threads = 1 if self.model.differentiable and samples <= SMALL else None
        with self.model.evaluating(), _thread_pools().limit(limits=threads, user_api="blas"):
            yield

    @property
    def device(self) -> torch.device:
        return torch.device("cpu") if isinstance(self.model, Predictions) else self.model.device

    def batch_for(self, pixels: torch.Tensor) -> int:
        device = self.device.type
        fitting = BATCH_PIXELS.get(device, BATCH_PIXELS["cpu"]) // (pixels.shape[2] * pixels.shape[3])
        return self.batch_size or int(np.clip(fitting, 8, 128 if device == "cpu" else 1024))

    def fitting(self, pixels: torch.Tensor, work: Callable[[int], T]) -> T:
        """`work(batch size)`, with the size halved, from then on, whenever the device runs out of memory."""
        while True:
            size = self.batch_for(pixels)
            try:
                return work(size)
            except torch.OutOfMemoryError as error:
                if size == 1:
                    raise InputError(
                        'The device runs out of memory even on one image; set device="cpu".'
                    ) from error
                self.batch_size = size // 2

    def inputs(
        self,
        dataset: Dataset,
        rows: np.ndarray,
        images: Sequence[np.ndarray | None],
        moved: np.ndarray | None = None,
        still: bool = False,
    ) -> list[Inputs]:
        """The images that are readable and in which a face is found.

        `moved` maps source points to these images, if a corruption moved them. Frames lead back through it,
        and the dataset's face boxes follow it unless they are to stay `still`.
        """
        readable = np.flatnonzero([image is not None for image in images])
        attributes = dataset.attributes.iloc[rows[readable]].reset_index(drop=True)
        if moved is not None:
            moved = _square(moved[readable])
            attributes = attributes if still else _moved_boxes(attributes, moved, self.preprocessing.crop)
        parts = []
        for part in self.preprocessing([image for image in images if image is not None], attributes):
            to_source = part.to_source
            if moved is not None:
                to_source = (np.linalg.inv(moved[part.positions]) @ _square(to_source))[:, :2]
            input_map = InputMap(to_source, (part.pixels.shape[2], part.pixels.shape[3]))
            parts.append(Inputs(rows[readable[part.positions]], part.pixels, input_map))
        return parts

    def outputs(self, name: str, dataset: Dataset, inputs: Inputs) -> np.ndarray:
        """The model's raw outputs."""
        model = self.model
        if isinstance(model, Predictions):
            return model.outputs(name, dataset.ids[inputs.rows])

        @torch.no_grad()
        def forward(size: int) -> torch.Tensor:
            return torch.cat([model(batch.to(model.device) / 255) for batch in inputs.pixels.split(size)])

        return self.fitting(inputs.pixels, forward).cpu().numpy()

    def predictions(
        self, name: str, dataset: Dataset, parts: list[Inputs]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows and predictions of each part."""
        return (
            (part.rows, self.task.decode(self.outputs(name, dataset, part), part.input_map)) for part in parts
        )


def by_shape(parts: Sequence[Inputs]) -> list[Inputs]:
    """The parts of each shape, joined."""
    alike: dict[torch.Size, list[Inputs]] = {}
    for part in parts:
        alike.setdefault(part.pixels.shape[1:], []).append(part)
    return [
        Inputs(
            np.concatenate([part.rows for part in same]),
            torch.cat([part.pixels for part in same]),
            InputMap(np.concatenate([part.input_map.to_source for part in same]), same[0].input_map.size),
        )
        for same in alike.values()
    ]


def trimmed(parts: Sequence[Inputs], most: int) -> Inputs:
    """The first samples of several shapes, cut at the right and the bottom to one that they all cover."""
    parts = parts[:most]
    height, width = np.min([part.input_map.size for part in parts], axis=0).tolist()
    [joined] = by_shape(
        [
            Inputs(p.rows, p.pixels[..., :height, :width], InputMap(p.input_map.to_source, (height, width)))
            for p in parts
        ]
    )
    return joined[np.argsort(joined.rows)[:most]]


def _square(maps: np.ndarray) -> np.ndarray:
    return np.concatenate([maps, np.broadcast_to([0.0, 0.0, 1.0], (len(maps), 1, 3))], axis=1)


def _moved_boxes(attributes: pd.DataFrame, moved: np.ndarray, crop: Any) -> pd.DataFrame:
    if (source := box_source(crop, attributes)) is None:
        return attributes
    left, top, right, bottom = source.boxes(attributes).T
    # The middles of its sides keep a box's size under a small roll, where its corners would swell it.
    across, down = (left + right) / 2, (top + bottom) / 2
    sides = np.stack([[left, across, right, across], [down, top, down, bottom], np.ones((4, len(left)))])
    points = moved[:, :2] @ sides.transpose(2, 0, 1)
    boxes, names = np.hstack([points.min(axis=2), points.max(axis=2)]), source.names(attributes)
    return attributes.assign(**dict(zip(names, boxes.T if len(names) == 4 else [list(boxes)], strict=True)))


def box_source(crop: Any, attributes: pd.DataFrame) -> Box | None:
    """Where a dataset keeps its face boxes, if it has any."""
    return crop if isinstance(crop, Box) else Box() if {*BOX} <= {*attributes} else None
