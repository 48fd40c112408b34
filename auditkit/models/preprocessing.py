"""From source images to a model's input: crop, colour and size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from auditkit.core.errors import InputError
from auditkit.models.crops import alike, as_crop
from auditkit.models.model import Model
from auditkit.models.yolo import RESIZES as YOLO_RESIZES
from auditkit.tasks.protocol import choose

LARGE_IMAGE = 2**18  # bytes


@dataclass(frozen=True, eq=False)
class Preprocessed:
    """N images of one shape, as the model takes them."""

    positions: np.ndarray  # among the images given, rising
    pixels: Tensor  # uint8, N×C×H×W, RGB or grey
    to_source: np.ndarray  # N×2×3, from these pixels to the source's


@dataclass(frozen=True)
class Preprocessing:
    """Crop, colour conversion and resize. Resizing is bilinear, with antialiasing.

    Args:
        size: The model's input as (height, width) in pixels, or None to keep each image's own.
        color: "rgb", "bgr" or "gray". The pixels stay RGB for "bgr", as `Model` reverses the channels.
        resize: "stretch", "letterbox" (black borders), "crop" (the centre) or YOLO's own "yolo" and "yolov5_crop".
        crop: "box", a `Box`, a detector function, a `Detector`, an `Aligner`, `Eyes`, or None.
    """

    size: tuple[int, int] | None = None
    color: str = "rgb"
    resize: str = "stretch"
    crop: Any = None

    def __post_init__(self) -> None:
        choose("color", self.color, "rgb", "bgr", "gray")
        choose("resize", self.resize, "stretch", "letterbox", "crop", *YOLO_RESIZES)
        object.__setattr__(self, "crop", as_crop(self.crop))
        if self.size is not None:
            size = np.asarray(self.size)
            if size.shape != (2,) or size.dtype.kind not in "iu" or size.min() < 1 or size.max() > 8192:
                raise InputError(
                    f"Found size={self.size!r}; give (height, width) in pixels, such as (112, 112)."
                )
            object.__setattr__(self, "size", tuple(size.tolist()))

    @property
    def views(self) -> int:
        return self.crop.views if self.crop else 1

    def wrap(self, model: Model) -> Model:
        """The model for these pixels, in which two eyes lie side by side."""
        if model.size and self.size != model.size:
            raise InputError(
                f"Found size={self.size}, but the model's file takes {model.size}; leave size out."
            )
        if self.views > 1 and model.heatmaps:
            raise InputError("Keypoints of two crops cannot be combined; crop the whole face instead.")
        return replace(model, views=self.views)

    def __call__(self, images: Sequence[np.ndarray], attributes: pd.DataFrame) -> list[Preprocessed]:
        """Preprocess uint8 H×W×C `images`, which each have a row in `attributes`.

        Returns one part for each shape of input. An image in which `crop` finds no face is in none.
        """
        if self.crop is None:
            return self._fitted(images)
        cuts = self.crop.cut(images, attributes)
        found = np.flatnonzero([len(patches) for patches in cuts])
        views = [self._fitted([cuts[position][view][0] for position in found]) for view in range(self.views)]
        parts = []
        for same in zip(*views, strict=True):
            positions = found[same[0].positions]
            outer = np.stack([cuts[position][0][1] for position in positions])
            to_source = outer[:, :, :2] @ same[0].to_source
            to_source[:, :, 2] += outer[:, :, 2]
            parts.append(Preprocessed(positions, torch.cat([view.pixels for view in same], dim=3), to_source))
        return parts

    def _fitted(self, images: Sequence[np.ndarray]) -> list[Preprocessed]:
        shapes: dict[torch.Size, list[Preprocessed]] = {}
        for positions, batch in self._batches(images):
            if self.color == "gray" and batch.shape[3] == 3:
                grey = Image.fromarray(batch.reshape(-1, *batch.shape[2:])).convert("L")
                batch = np.array(grey).reshape(*batch.shape[:3], 1)
            pixels, to_source = self._resized(torch.from_numpy(batch).permute(0, 3, 1, 2))
            pixels = pixels.expand(-1, 1 if self.color == "gray" else 3, -1, -1)
            maps = np.broadcast_to(to_source, (len(batch), 2, 3))
            shapes.setdefault(pixels.shape[1:], []).append(Preprocessed(positions, pixels, maps))
        return [_joined(parts) for parts in shapes.values()]

    def _batches(self, images: Sequence[np.ndarray]) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """As `alike`. Large frames that shrink go one by one, as stacking them takes longer than resizing them."""
        if self.size is None or any(image.size < LARGE_IMAGE for image in images):
            return alike(images)
        return (
            (np.array([at]), np.require(image, requirements=["C", "W"])[None])
            for at, image in enumerate(images)
        )

    def _resized(self, pixels: Tensor) -> tuple[Tensor, np.ndarray]:
        own = pixels.shape[2:]
        if self.size is None or self.size == own:
            return pixels, np.eye(2, 3)
        if self.resize in YOLO_RESIZES:
            return YOLO_RESIZES[self.resize](pixels, self.size)
        scaled = self.size
        (height, width), (rows, columns) = self.size, own
        # Rounded as ImageOps.pad and torchvision's Resize and CenterCrop do: a shift of one pixel changes results.
        if self.resize == "letterbox":
            high, wide = round(rows / columns * width), round(columns / rows * height)
            scaled = max(min(high, height), 1), max(min(wide, width), 1)
        elif self.resize == "crop":
            scaled = max(rows * width // columns, height), max(columns * height // rows, width)
        pixels = _scaled(pixels, scaled)
        down, across = self.size[0] - scaled[0], self.size[1] - scaled[1]
        top, left = round(down / 2), round(across / 2)
        if down or across:  # a negative border cuts
            pixels = functional.pad(pixels, (left, across - left, top, down - top))
        x, y = own[1] / scaled[1], own[0] / scaled[0]
        return pixels, np.array([[x, 0, -left * x], [0, y, -top * y]])


def _scaled(pixels: Tensor, size: tuple[int, int]) -> Tensor:
    """Torch's kernel for bytes always works on four channels, so grey images go four at a time."""
    resize = partial(functional.interpolate, size=size, mode="bilinear", antialias=True)
    if pixels.shape[1] > 1 or len(pixels) < 4:
        return resize(pixels)
    fours = torch.cat([pixels, pixels[: -len(pixels) % 4]]).view(-1, 4, *pixels.shape[2:])
    return resize(fours).reshape(-1, 1, *size)[: len(pixels)]


def _joined(parts: list[Preprocessed]) -> Preprocessed:
    positions = np.concatenate([part.positions for part in parts])
    order = np.argsort(positions)
    pixels = parts[0].pixels if len(parts) == 1 else torch.cat([part.pixels for part in parts])[order]
    return Preprocessed(
        positions[order], pixels.contiguous(), np.concatenate([part.to_source for part in parts])[order]
    )
