"""`features=`: the numbers by which an audit judges that two faces are alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from auditkit import similarity
from auditkit.core.errors import InputError, unknown
from auditkit.datasets import Dataset
from auditkit.evaluation.disk_array import DiskArray
from auditkit.evaluation.reading import chunks, prefetched, small_faces
from auditkit.evaluation.results import CleanResult
from auditkit.models import adapt
from auditkit.models.inputs import Inputs
from auditkit.models.predictor import LivePredictor, Predictor, live_predictor

PIXELS, OUTPUTS = "pixels", "outputs"
WIDEST = 4096


@dataclass(frozen=True, eq=False)
class Features:
    rows: np.ndarray  # of a dataset
    values: Any  # a `DiskArray`, with a row for each of them


@dataclass(frozen=True, eq=False)
class Encoder:
    """Pixel features of the faces that `predictor` crops, or its model's outputs, or those of a `layer` in it."""

    name: str
    predictor: Predictor
    own: bool = False  # whether the features are the audited model's
    layer: torch.nn.Module | None = None

    def __call__(self, dataset: Dataset, on_images: Callable[[Any], object] = len) -> Features:
        """The features of the images that can be read and have a face.

        `on_images` is given each run of images, in order, so that it need not decode them again.
        """
        values, known = None, np.zeros(len(dataset), bool)
        with nullcontext() if self.name == PIXELS else self.predictor.running():
            for chunk, images in prefetched(dataset.read, chunks(np.arange(len(dataset)), 1, most=64)):
                on_images(images)
                for found, block in self._encoded(dataset, chunk, images):
                    values = values or DiskArray(len(dataset), block.shape[1:], block.dtype)
                    if block.shape[1:] != values.shape[1:]:
                        raise InputError(
                            "The features change in length with the size of the image; give size=."
                        )
                    values[found], known[found] = block, np.isfinite(block).all(axis=1)
        if values is None:
            raise InputError(
                f"None of {len(dataset):,} images could be read and gave a face; check them and crop=."
            )
        return Features(np.flatnonzero(known), values.view(known))

    def _encoded(
        self, dataset: Dataset, rows: np.ndarray, images: list[np.ndarray | None] | Any
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if self.name == PIXELS and self.predictor.preprocessing.crop is None:
            readable = np.array([image is not None for image in images])
            if readable.any():
                yield rows[readable], similarity.pixel_features(small_faces(images)[readable])
            return
        for part in self.predictor.inputs(dataset, rows, images):
            if self.name == PIXELS:
                faces = small_faces(part.images)
                yield part.rows, similarity.pixel_features(faces)
            else:
                yield part.rows, self._outputs(dataset, part)

    def _outputs(self, dataset: Dataset, part: Inputs) -> np.ndarray:
        predictor = replace(self.predictor, batch_size=None if self.layer is None else 1 + len(part.rows))
        with _capturing(self.layer) as captured:
            outputs: Any = torch.from_numpy(predictor.outputs("", dataset, part))
        if self.layer is not None:
            outputs = captured[-1] if captured else None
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


def encoder_for(features: Any, predictor: Predictor, module: Any) -> Encoder:
    """Read `features=`. `module` is the audited model as it was given."""
    layers = dict(module.named_modules()) if isinstance(module, torch.nn.Module) else {}
    features = next((name or OUTPUTS for name, layer in layers.items() if layer is features), features)
    if isinstance(features, str):
        if features not in (known := [PIXELS, OUTPUTS, *filter(None, layers)]):
            raise unknown("features", features, known)
        if features == OUTPUTS and not predictor.reads_pixels:
            raise InputError(
                "Stored predictions cannot serve as features; leave out features=, or give an encoder."
            )
        if features != PIXELS and predictor.needs_whole_clips:
            raise InputError(
                "A model that sees earlier frames has no features for one image; give features= an encoder."
            )
        layer = None if features in (PIXELS, OUTPUTS) else layers[features]
        return Encoder(features, predictor, features != PIXELS, layer)
    other = live_predictor(features)
    if other is not None:
        name = getattr(features, "name", other.model.name)
        return Encoder(f"encoder {name}", replace(other, batch_size=predictor.batch_size))
    if not callable(features):
        raise InputError(
            f'Found features of type {type(features).__name__}; give "pixels", "outputs", the name of a layer, '
            "or an encoder: a function of images, or an Auditor around a model."
        )
    model = adapt(features, color=predictor.preprocessing.color, mean=0, std=1, device=None)
    encoder = LivePredictor(model, predictor.preprocessing, predictor.task, predictor.batch_size)
    return Encoder(f"encoder {model.name}", encoder)


def dataset_features(encoder: Encoder, predictor: Predictor, result: CleanResult) -> Features:
    """The features of a dataset's analysed samples. Pixel features come from the faces of the clean pass."""
    rows = result.analysed
    if encoder.name != PIXELS:
        features = encoder(result.dataset.select(rows))
        return Features(rows[features.rows], features.values)
    if predictor.preprocessing.crop is not None:
        rows = np.setdiff1d(rows, _uncropped(result))
    faces = result.faces.view(rows)
    first = similarity.pixel_features(faces[:1])
    values = DiskArray(len(faces), first.shape[1:], first.dtype)
    parts = chunks(np.arange(len(faces)), 1, most=128)
    for chunk, block in prefetched(lambda chunk: similarity.pixel_features(faces[chunk]), parts):
        values[chunk] = block
    return Features(rows, values)


def _uncropped(result: CleanResult) -> np.ndarray:
    """Rows in which `crop` found no face. As whole frames among crops, they would be a region by that alone."""
    rows = np.intersect1d(result.scores.columns["row"][result.scores.columns["no_face"]], result.analysed)
    return rows[(similarity.fingerprints(result.faces.view(rows)) == result.hashes[rows]).all(axis=1)]


@contextmanager
def _capturing(layer: torch.nn.Module | None) -> Iterator[list[Any]]:
    captured: list[Any] = []

    def capture(_: Any, __: Any, output: Any) -> None:
        # A later layer may change it in place.
        captured.append(output.clone() if isinstance(output, torch.Tensor) else output)

    with nullcontext() if layer is None else layer.register_forward_hook(capture):
        yield captured
