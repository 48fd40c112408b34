"""A YOLO detector's file as a function from images to face boxes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from auditkit.core.errors import InputError, unknown
from auditkit.models.backends import from_file
from auditkit.models.model import Model, adapt
from auditkit.models.yolo import CONFIDENCE, Yolo, letterboxed

BATCH = 8  # whole frames, which are far larger than faces


@dataclass(frozen=True, eq=False)
class DetectorFile:
    """Gives the most confident box of some classes in each image."""

    model: Model
    yolo: Yolo
    classes: tuple[int, ...]

    @classmethod
    def open(cls, path: str | os.PathLike[str], classes: Sequence[str] | None = None) -> "DetectorFile":
        """`classes` are names from the file. By default they are those that speak of a face, or else all."""
        network = from_file(Path(path))
        yolo = Yolo.of(network)
        if yolo is None or not yolo.detects or yolo.size is None:
            raise InputError(
                f"{path} lacks the metadata of a YOLO detector, with its class names and size; export it again, "
                "or give crop= a function from images to boxes."
            )
        names = [classes] if isinstance(classes, str) else classes
        names = names or [name for name in yolo.names if "face" in name.lower()] or yolo.names
        if strange := [name for name in names if name not in yolo.names]:
            raise unknown(f"class of {Path(path).name}", strange[0], yolo.names)
        return cls(adapt(network), yolo, tuple(yolo.names.index(name) for name in names))

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """N×4 boxes in the pixels of uint8 N×H×W×3 images, and NaN where none is confident."""
        with self.model.evaluating(), torch.no_grad():
            batches = torch.from_numpy(images).permute(0, 3, 1, 2).split(BATCH)
            return np.concatenate([self._boxes(batch) for batch in batches])

    def _boxes(self, images: torch.Tensor) -> np.ndarray:
        assert self.yolo.size is not None
        pixels, to_source = letterboxed(images, self.yolo.size)
        boxes, scores = self.yolo.candidates(self.model(pixels.to(self.model.device) / 255).cpu())
        confidence, best = scores[..., self.classes].amax(dim=2).max(dim=1)
        corners = boxes[torch.arange(len(boxes)), best].double().numpy().reshape(-1, 2, 2)
        in_fractions = corners.mean(axis=1).max(axis=1) <= 1.5  # as most TFLite exports give them
        corners[in_fractions] *= self.yolo.size[::-1]
        corners = (corners @ to_source[:, :2].T + to_source[:, 2]).clip(0, (images.shape[3], images.shape[2]))
        return np.where(confidence.numpy()[:, None] > CONFIDENCE, corners.reshape(-1, 4), np.nan)
