"""The training images, prepared once as an audit would prepare them, and dealt out in augmented batches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from auditkit.core.errors import InputError
from auditkit.datasets import Dataset
from auditkit.models import Preprocessed, Preprocessing

from .augmentation import move_points
from .goals import Goal
from .recipes import Recipe
from .splits import Datasets

_READ = 512
_ON_DEVICE = 4 << 30  # bytes; more images than this stay in main memory


@dataclass(frozen=True, eq=False)
class Examples:
    pixels: Tensor  # uint8 N×C×H×W
    targets: Tensor  # keypoints are places: 0 and 1 are the image's edges
    offsets: Tensor  # N×1×2: a place less a model's fraction, which is half a source pixel
    mirrored: Tensor | None  # None unless the targets are keypoints

    def __len__(self) -> int:
        return len(self.pixels)

    def steps(self, recipe: Recipe) -> int:
        return max(1, len(self) // recipe.batch_size)

    def batches(self, recipe: Recipe) -> Iterator[tuple[Tensor, Tensor]]:
        """One epoch of (pixels, targets). The odd images sit out, as batch norm learns badly from a few."""
        device = self.targets.device
        order = torch.randperm(len(self))[: self.steps(recipe) * recipe.batch_size].to(self.pixels.device)
        # On a GPU, augmenting several batches costs little more than augmenting one.
        for rows in order.split(recipe.batch_size * (8 if device.type == "cuda" else 1)):
            pixels, maps = recipe.augmentation.move(self.pixels[rows].to(device) / 255)
            pixels = F.interpolate(pixels, recipe.size, mode="bilinear", antialias=True)
            pixels = recipe.augmentation.degrade(pixels)
            targets = self.targets[rows]
            if self.mirrored is not None:
                targets = move_points(targets, maps, self.mirrored) - self.offsets[rows]
            yield from zip(pixels.split(recipe.batch_size), targets.split(recipe.batch_size), strict=True)


def gather(
    recipe: Recipe, goal: Goal, datasets: Datasets, preprocessing: Preprocessing, device: torch.device
) -> Examples:
    """Read every image. Damaged ones, and those in which the crop finds no face, are left out."""
    # Small inputs are kept at twice their size, so that warping does not blur them.
    side = recipe.size * (2 if recipe.size <= 64 else 1)
    larger = replace(preprocessing, size=(side, side))
    parts = []
    for data in datasets.values():
        truth = goal.targets(data)
        parts += [(part.pixels, truth[rows], part.to_source) for rows, part in prepared_chunks(data, larger)]
    if sum(len(part[0]) for part in parts) < 2:
        raise InputError(
            "Fewer than two training images could be read and held a face; check the data and crop."
        )
    pixels = torch.cat([part[0] for part in parts])
    targets, to_source = (np.concatenate([part[i] for part in parts]) for i in (1, 2))
    to_place = np.linalg.inv(to_source[..., :2]).swapaxes(1, 2) / side
    offsets = np.linalg.norm(to_place, axis=1, keepdims=True) / 2
    mirrored = None
    if goal.points:
        targets = ((targets - to_source[:, None, :, 2]) @ to_place + offsets).astype(np.float32)
        order = goal.points.mirrored if recipe.augmentation.flip else range(len(goal.points))
        mirrored = torch.tensor(list(order), device=device)
    return Examples(
        pixels.to(device) if pixels.nbytes < _ON_DEVICE else pixels,
        torch.as_tensor(targets, device=device),
        torch.as_tensor(offsets, dtype=torch.float32, device=device),
        mirrored,
    )


def prepared_chunks(data: Dataset, preprocessing: Preprocessing) -> Iterator[tuple[np.ndarray, Preprocessed]]:
    """The dataset as a model sees it, a part at a time, with each part's rows."""
    for start in range(0, len(data), _READ):
        read = enumerate(data.read(slice(start, start + _READ)), start)
        images = {row: image for row, image in read if image is not None}
        rows = np.array(list(images), dtype=int)
        for prepared in preprocessing(
            list(images.values()), data.attributes.iloc[rows].reset_index(drop=True)
        ):
            yield rows[prepared.positions], prepared
