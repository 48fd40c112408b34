"""`features=`: the numbers by which an audit judges that two faces are alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from auditkit import similarity
from auditkit.auditor.pipeline import Inputs, Pipeline
from auditkit.auditor.reading import ahead, chunks, small_faces
from auditkit.auditor.shelf import Shelf
from auditkit.core.errors import InputError, unknown
from auditkit.datasets import Dataset
from auditkit.models import Predictions, adapt

PIXELS, OUTPUTS = "pixels", "outputs"
WIDEST = 4096


@dataclass(frozen=True, eq=False)
class Encoder:
    """Pixel features of the faces that `pipeline` crops, or its model's outputs, or those of a `layer` in it."""

    name: str
    pipeline: Pipeline
    own: bool = False  # whether the features are the audited model's
    layer: torch.nn.Module | None = None

    def __call__(self, dataset: Dataset, also: Callable[[Any], object] = len) -> tuple[np.ndarray, Any]:
        """The rows whose image can be read and has a face, and a `Shelf` with a row of features for each.

        `also` is given each run of images, in order, so that it need not decode them again.
        """
        model, shelf, known = self.pipeline.model, None, np.zeros(len(dataset), bool)
        with nullcontext() if self.name == PIXELS or isinstance(model, Predictions) else model.evaluating():
            for chunk, images in ahead(dataset.read, chunks(np.arange(len(dataset)), 1, most=64)):
                also(images)
                for found, block in self._encoded(dataset, chunk, images):
                    shelf = shelf or Shelf(len(dataset), block.shape[1:], block.dtype)
                    if block.shape[1:] != shelf.shape[1:]:
                        raise InputError(
                            "The features change in length with the size of the image; give size=."
                        )
                    shelf[found], known[found] = block, np.isfinite(block).all(axis=1)
        if shelf is None:
            raise InputError(
                f"None of {len(dataset):,} images could be read and gave a face; check them and crop=."
            )
        return np.flatnonzero(known), shelf.view(known)

    def _encoded(
        self, dataset: Dataset, rows: np.ndarray, images: list[np.ndarray | None] | Any
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if self.name == PIXELS and self.pipeline.preprocessing.crop is None:
            readable = np.array([image is not None for image in images])
            if readable.any():
                yield rows[readable], similarity.pixel_features(small_faces(images)[readable])
            return
        for part in self.pipeline.inputs(dataset, rows, images):
            if self.name == PIXELS:
                faces = small_faces(list(part.pixels.permute(0, 2, 3, 1).numpy()))
                yield part.rows, similarity.pixel_features(faces)
            else:
                yield part.rows, self._outputs(dataset, part)

    def _outputs(self, dataset: Dataset, part: Inputs) -> np.ndarray:
        pipeline = replace(self.pipeline, batch_size=None if self.layer is None else 1 + len(part.rows))
        with _listening(self.layer) as heard:
            outputs: Any = torch.from_numpy(pipeline.outputs("", dataset, part))
        if self.layer is not None:
            outputs = heard[-1] if heard else None
            if not isinstance(outputs, torch.Tensor) or len(outputs) % len(part.rows):
                raise InputError(
                    f"The layer {self.name!r} gave no tensor with a row for each image; choose another."
                )
        if outputs.ndim == 4:
            outputs = torch.nn.functional.adaptive_avg_pool2d(
                outputs.float().cpu(), 2 if outputs.shape[1] <= 512 else 1
            )
        elif outputs.ndim == 3 and outputs[0].numel() > WIDEST:
            outputs = outputs.mean(dim=1)
        # A model of one eye is run on all the first eyes and then all the second.
        return np.hstack(
            [each.reshape(len(each), -1).float().cpu() for each in outputs.split(len(part.rows))]
        )


def encoder_for(features: Any, pipeline: Pipeline, module: Any) -> Encoder:
    """Read `features=`. `module` is the audited model as it was given."""
    layers = dict(module.named_modules()) if isinstance(module, torch.nn.Module) else {}
    features = next((name or OUTPUTS for name, layer in layers.items() if layer is features), features)
    if isinstance(features, str):
        if features not in (known := [PIXELS, OUTPUTS, *filter(None, layers)]):
            raise unknown("features", features, known)
        if features == OUTPUTS and isinstance(pipeline.model, Predictions):
            raise InputError(
                "Stored predictions cannot serve as features; leave out features=, or give an encoder."
            )
        layer = None if features in (PIXELS, OUTPUTS) else layers[features]
        return Encoder(features, pipeline, features != PIXELS, layer)
    if hasattr(features, "preprocessing") and not isinstance(features.model, Predictions):  # an Auditor
        return Encoder(
            f"encoder {features.name}",
            replace(pipeline, model=features.model, preprocessing=features.preprocessing),
        )
    if not callable(features):
        raise InputError(
            f'Found features of type {type(features).__name__}; give "pixels", "outputs", the name of a layer, '
            "or an encoder: a function of images, or an Auditor around a model."
        )
    model = adapt(features, color=pipeline.preprocessing.color, mean=0, std=1, device=None)
    return Encoder(f"encoder {model.name}", replace(pipeline, model=model))


@contextmanager
def _listening(layer: torch.nn.Module | None) -> Iterator[list[Any]]:
    heard: list[Any] = []

    def listen(_: Any, __: Any, output: Any) -> None:
        # A later layer may change it in place.
        heard.append(output.clone() if isinstance(output, torch.Tensor) else output)

    with nullcontext() if layer is None else layer.register_forward_hook(listen):
        yield heard
