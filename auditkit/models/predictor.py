"""`Predictor`: a model with its preprocessing and its task, which takes source images to predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Protocol, Self, TypeVar, runtime_checkable

import numpy as np
import pandas as pd
import torch
from threadpoolctl import ThreadpoolController

from auditkit.core.errors import InputError
from auditkit.datasets import Dataset
from auditkit.datasets.predictions import Predictions
from auditkit.models.inputs import Inputs, crop_attributes, homogeneous, moved_boxes
from auditkit.models.model import Model, adapt
from auditkit.models.preprocessing import Preprocessing
from auditkit.tasks import InputMap, Task

BATCH_PIXELS = {"cpu": 2**18, "cuda": 2**22}
MOST_FOR_ONE_BLAS_THREAD = 20_000  # samples
T = TypeVar("T")
_thread_pools = cache(ThreadpoolController)  # finding the libraries is slow


@dataclass(eq=False)
class Predictor(ABC):
    """What an audit asks of a model, whether it is run here or its outputs were stored.

    A predictor that keeps state or takes a window of frames sets `needs_whole_clips`, and no shard then splits a clip.
    """

    model: Any
    preprocessing: Preprocessing
    task: Task
    batch_size: int | None = None
    needs_whole_clips: bool = False

    reads_pixels: ClassVar[bool]  # if not, its images cannot be perturbed, and most need not be read

    @property
    def differentiable(self) -> bool:
        return False

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    def running(self, samples: int = 0) -> AbstractContextManager[None]:
        """A context in which the model is ready to run, on datasets of up to this many samples."""
        return nullcontext()

    @abstractmethod
    def check_datasets(self, datasets: dict[str, Dataset]) -> None:
        """Raise an InputError if there can be no outputs for these datasets."""

    @abstractmethod
    def outputs(self, name: str, dataset: Dataset, inputs: Inputs) -> np.ndarray:
        """The raw outputs for some samples of the dataset called `name`, with NaN for no face."""

    def predict(self, name: str, dataset: Dataset, inputs: Inputs) -> np.ndarray:
        """`outputs`, as the task decodes them."""
        return self.task.decode(self.outputs(name, dataset, inputs), inputs.input_map)

    def inputs(
        self,
        dataset: Dataset,
        rows: np.ndarray,
        images: Sequence[np.ndarray | None],
        moved: np.ndarray | None = None,
        keep_boxes: bool = False,
    ) -> list[Inputs]:
        """Crop and resize the `images` of these `rows`, into one `Inputs` for each shape.

        An image that is None, or in which the crop finds no face, is left out. `moved` (N×2×3) maps source points
        to these images, if a corruption moved them. The input maps lead back through it, and the dataset's face
        boxes follow it unless `keep_boxes`.
        """
        readable = np.flatnonzero([image is not None for image in images])
        attributes = crop_attributes(dataset, rows[readable], self.preprocessing.crop)
        if moved is not None:
            moved = homogeneous(moved[readable])
            if not keep_boxes:
                attributes = moved_boxes(attributes, moved, self.preprocessing.crop)
        parts = []
        for part in self.preprocessing([image for image in images if image is not None], attributes):
            to_source = part.to_source
            if moved is not None:
                to_source = (np.linalg.inv(moved[part.positions]) @ homogeneous(to_source))[:, :2]
            input_map = InputMap(to_source, (part.pixels.shape[2], part.pixels.shape[3]))
            parts.append(Inputs(rows[readable[part.positions]], part.pixels, input_map))
        return parts


@dataclass(eq=False)
class StoredPredictor(Predictor):
    """Looks outputs up in a table, by the dataset's name and the sample's id."""

    model: Predictions
    reads_pixels: ClassVar[bool] = False

    def check_datasets(self, datasets: dict[str, Dataset]) -> None:
        self.model.check(list(datasets))
        for name, dataset in datasets.items():
            self.model.bind(name, dataset)

    def outputs(self, name: str, dataset: Dataset, inputs: Inputs) -> np.ndarray:
        return self.model.outputs(name, dataset.ids[inputs.rows])


@dataclass(eq=False)
class LivePredictor(Predictor):
    """Runs a model on the pixels, in batches that fit its device."""

    model: Model
    reads_pixels: ClassVar[bool] = True

    @property
    def differentiable(self) -> bool:
        return self.model.differentiable

    @property
    def device(self) -> torch.device:
        return self.model.device

    @contextmanager
    def running(self, samples: int = 0) -> Iterator[None]:
        # NumPy's threads spin after each product, on the cores that torch needs; small products gain less.
        threads = 1 if self.differentiable and 0 < samples <= MOST_FOR_ONE_BLAS_THREAD else None
        with self.model.evaluating(), _thread_pools().limit(limits=threads, user_api="blas"):
            yield

    def check_datasets(self, datasets: dict[str, Dataset]) -> None:
        for name, dataset in datasets.items():
            in_clips = dataset.clips is not None and self.model.keeps_state
            if dataset.times is None and (self.model.window or in_clips):
                kind = "takes a window of frames" if self.model.window else "keeps state"
                raise InputError(
                    f"The model {kind}, and {name!r} does not say in which order its images come; give Dataset "
                    "clips= and times=, a table with a time column, video, or numbered frames with rate=."
                )

    def outputs(self, name: str, dataset: Dataset, inputs: Inputs) -> np.ndarray:
        return self.forward(inputs.pixels)

    def forward(self, pixels: torch.Tensor) -> np.ndarray:
        """The raw outputs for N×C×H×W pixels from 0 to 255."""

        @torch.no_grad()
        def in_batches(size: int) -> torch.Tensor:
            return torch.cat([self.model.on_bytes(batch.to(self.device)) for batch in pixels.split(size)])

        return self.retry_smaller(pixels, in_batches).cpu().numpy()

    def predict_images(
        self, images: Sequence[np.ndarray], attributes: pd.DataFrame
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each shape of input, the positions of the images that have a face, and their predictions."""
        for part in self.preprocessing(images, attributes):
            input_map = InputMap(part.to_source, (part.pixels.shape[2], part.pixels.shape[3]))
            yield part.positions, self.task.decode(self.forward(part.pixels), input_map)

    def batch_size_for(self, pixels: torch.Tensor) -> int:
        device = self.device.type
        fitting = BATCH_PIXELS.get(device, BATCH_PIXELS["cpu"]) // (pixels.shape[2] * pixels.shape[3])
        frames = self.model.window.length if self.model.window else 1
        # One large frame is work enough, and eight would take gigabytes. A window's frames all count.
        fitting, least = fitting // frames, max(8 // frames, 1) if fitting else 1
        return self.batch_size or int(np.clip(fitting, least, 256 if device == "cpu" else 1024))

    def retry_smaller(self, pixels: torch.Tensor, work: Callable[[int], T]) -> T:
        """`work(batch size)`, with the size halved, from then on, whenever the device runs out of memory."""
        while True:
            size = self.batch_size_for(pixels)
            try:
                return work(size)
            except torch.OutOfMemoryError as error:
                if size == 1:
                    raise InputError(
                        'The device runs out of memory even on one image; set device="cpu".'
                    ) from error
                self.batch_size = size // 2

    def on_this_machine(self, channels_last: bool) -> Self:
        """The predictor for a worker, which chooses its own device."""
        return replace(self, model=self.model.here(channels_last))


@runtime_checkable
class HasPredictor(Protocol):
    """An `Auditor`, which is how users give a second model to an attack, a crop or the features."""

    @property
    def predictor(self) -> Predictor: ...


def live_predictor(source: object) -> LivePredictor | None:
    """The predictor that `source` is or holds, if it runs a model."""
    predictor = source.predictor if isinstance(source, HasPredictor) else source
    return predictor if isinstance(predictor, LivePredictor) else None


def make_predictor(
    model: Any,
    task: Task,
    *,
    size: tuple[int, int] | None = None,
    color: str = "rgb",
    resize: str | None = None,
    crop: Any = None,
    **options: Any,
) -> Predictor:
    """The predictor for whatever `Auditor` takes as a model. `options` are those of `adapt`."""
    if isinstance(model, Predictions):
        return StoredPredictor(model, Preprocessing(size, color, resize or "stretch", crop), task)
    adapted = adapt(model, color=color, task=task, **options)
    preprocessing = Preprocessing(
        adapted.size if size is None else size, color, resize or adapted.resize, crop
    )
    over_time = adapted.keeps_state or adapted.window is not None
    return LivePredictor(preprocessing.wrap(adapted), preprocessing, task, needs_whole_clips=over_time)
