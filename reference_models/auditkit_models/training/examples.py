"""The training images, prepared once as an audit would prepare them, and dealt out in augmented batches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from auditkit.core.errors import InputError, unknown
from auditkit.datasets import Dataset
from auditkit.models import Preprocessed, Preprocessing

from .augmentation import move_points
from .goals import Goal
from .recipes import Recipe
from .splits import Datasets

Weights = Mapping[str, np.ndarray]  # for some of the datasets, a number for each image
_READ = 512
_ON_DEVICE = 4 << 30  # bytes; more images than this stay in main memory


@dataclass(frozen=True, eq=False)
class Examples:
    pixels: Tensor  # uint8 N×C×H×W
    targets: Tensor  # keypoints are places: 0 and 1 are the image's edges
    offsets: Tensor  # N×1×2: a place less a model's fraction, which is half a source pixel
    mirrored: Tensor | None  # None unless the targets are keypoints
    weights: Tensor | None = (
        None  # how often each is drawn, against the others; None deals each once an epoch
    )

    def __len__(self) -> int:
        return len(self.pixels)

    def steps(self, recipe: Recipe) -> int:
        return max(1, len(self) // recipe.batch_size)

    def batches(self, recipe: Recipe) -> Iterator[tuple[Tensor, Tensor]]:
        """One epoch of (pixels, targets). The odd images sit out, as batch norm learns badly from a few."""
        device = self.targets.device
        order = self._shuffled()[: self.steps(recipe) * recipe.batch_size].to(self.pixels.device)
        # On a GPU, augmenting several batches costs little more than augmenting one.
        for rows in order.split(recipe.batch_size * (8 if device.type == "cuda" else 1)):
            pixels, maps = recipe.augmentation.move(self.pixels[rows].to(device) / 255)
            pixels = F.interpolate(pixels, recipe.size, mode="bilinear", antialias=True)
            pixels = recipe.augmentation.degrade(pixels)
            targets = self.targets[rows]
            if self.mirrored is not None:
                targets = move_points(targets, maps, self.mirrored) - self.offsets[rows]
            yield from zip(pixels.split(recipe.batch_size), targets.split(recipe.batch_size), strict=True)

    def _shuffled(self) -> Tensor:
        order = torch.randperm(len(self))
        if self.weights is None:
            return order
        # Systematic sampling: each image is drawn as often as its weight says, to within one.
        edges = self.weights[order].cumsum(0) * len(self) / self.weights.sum()
        drawn = torch.searchsorted(edges, torch.arange(len(self)) + torch.rand(1).double(), right=True)
        return order[drawn.clamp(max=len(self) - 1)][torch.randperm(len(self))]


def gather(
    recipe: Recipe,
    goal: Goal,
    datasets: Datasets,
    preprocessing: Preprocessing,
    device: torch.device,
    weights: Weights | None = None,
) -> Examples:
    """Read every image. Damaged ones, and those in which the crop finds no face, are left out."""
    # Small inputs are kept at twice their size, so that warping does not blur them.
    side = recipe.size * (2 if recipe.size <= 64 else 1)
    larger = replace(preprocessing, size=(side, side))
    parts = []
    for name in (weights or {}).keys() - datasets.keys():
        raise unknown("dataset", name, datasets)
    for name, data in datasets.items():
        truth, own = goal.targets(data), np.asarray((weights or {}).get(name, np.ones(len(data))), float)
        if own.shape != (len(data),) or not (np.isfinite(own) & (own > 0)).all():
            raise InputError(f"Give {name!r} one positive weight for each of its {len(data)} images.")
        parts += [
            (part.pixels, truth[rows], part.to_source, own[rows])
            for rows, part in prepared_chunks(data, larger)
        ]
    if sum(len(part[0]) for part in parts) < 2:
        raise InputError(
            "Fewer than two training images could be read and held a face; check the data and crop."
        )
    pixels = torch.cat([part[0] for part in parts])
    targets, to_source, shares = (np.concatenate([part[i] for part in parts]) for i in (1, 2, 3))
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
        torch.as_tensor(shares) if weights else None,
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
