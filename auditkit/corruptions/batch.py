"""Images of one shape with their random draws: what every built-in effect is given."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from auditkit.attacks.seeded_random import uniform
from auditkit.similarity.faces import LUMA

# Effects make several passes over their images, which on a CPU is fastest while those stay in the cache.
_VALUES_PER_BATCH = {"cpu": 400_000, "cuda": 2**24}
_NOISE_STARTS = 1 << 20


@dataclass(frozen=True, eq=False)
class Batch:
    """`images` is uint8 N×H×W×C, and `keys` has one number per image. `eyes` is N×2×2 and `boxes` N×4, or NaN.

    The tensors that it gives are on `device`.
    """

    images: np.ndarray
    keys: np.ndarray
    eyes: np.ndarray
    boxes: np.ndarray
    name: str
    device: torch.device

    @property
    def size(self) -> tuple[int, int]:
        return self.images.shape[1], self.images.shape[2]

    @property
    def side(self) -> int:
        """The shorter side, which is the unit of every length in an effect."""
        return min(self.size)

    def faces(self) -> tuple[np.ndarray, np.ndarray]:
        """The top and left, and the height and width, of each face's box within its image, or of the image."""
        start, end = (
            np.nan_to_num(self.boxes[:, part][:, ::-1]).clip(0, self.size) for part in ([0, 1], [2, 3])
        )
        known = (end - start >= 1).all(axis=1, keepdims=True)
        return np.where(known, start, 0).astype(int), np.where(known, end - start, self.size).astype(int)

    def tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def bytes(self) -> Tensor:
        """uint8 N×C×H×W, which must not be changed."""
        return torch.from_numpy(self.images).to(self.device).permute(0, 3, 1, 2)

    def floats(self) -> Tensor:
        """A float N×C×H×W copy, from 0 to 255."""
        return self.bytes().to(torch.float32, memory_format=torch.contiguous_format)

    def camera_colour(self, rgb: Any) -> np.ndarray:
        """One colour, or one per image, as this camera sees it: ?×C."""
        colours = np.reshape(rgb, (-1, 3))
        return colours if self.images.shape[3] == 3 else colours @ np.array([LUMA]).T

    def colour(self, rgb: Any) -> Tensor:
        """`camera_colour` as a tensor, ?×C×1×1."""
        return self.tensor(self.camera_colour(rgb))[..., None, None]

    def axes(self) -> tuple[Tensor, Tensor]:
        """Each pixel's x (W) and y (H×1) from the image's centre, in shorter sides."""
        y, x = ((torch.arange(n, device=self.device) - (n - 1) / 2) / self.side for n in self.size)
        return x, y[:, None]

    def numbers(self, count: int) -> np.ndarray:
        """N×`count` draws from [0, 1). A second call gives the same numbers."""
        return draws(self.name, self.keys, count).numpy()

    def uniform(self, count: int) -> Tensor:
        """The same draws, as `count`×N×1×1×1."""
        return self.tensor(self.numbers(count)).T.reshape(count, -1, 1, 1, 1)

    def noise(self, channels: int) -> Tensor:
        """Standard normal N×`channels`×H×W. Each image takes its own stretch of one long sequence, which
        is several times faster than a generator for each."""
        length = channels * self.size[0] * self.size[1]
        stretches = _normals(-(-length // _NOISE_STARTS) + 1, self.device).unfold(0, length, 1)
        starts = (self.uniform(1).flatten() * _NOISE_STARTS).long()
        return stretches.index_select(0, starts).view(-1, channels, *self.size)


def batches(
    name: str,
    images: Sequence[np.ndarray],
    keys: np.ndarray,
    eyes: np.ndarray,
    boxes: np.ndarray,
    device: torch.device,
) -> Iterator[tuple[list[int], Batch]]:
    """The images in batches of one shape, each with its positions in `images`."""
    device = device if device.type in _VALUES_PER_BATCH else torch.device("cpu")
    by_shape = defaultdict(list)
    for position, image in enumerate(images):
        by_shape[image.shape].append(position)
    for positions in by_shape.values():
        step = max(1, _VALUES_PER_BATCH[device.type] // images[positions[0]].size)
        for start in range(0, len(positions), step):
            rows = positions[start : start + step]
            stack = np.stack([images[row] for row in rows])
            yield rows, Batch(stack, keys[rows], eyes[rows], boxes[rows], name, device)


def draws(name: str, keys: np.ndarray, count: int) -> Tensor:
    """N×`count` values in (0, 1). Severity plays no part, so only the strength differs between levels."""
    return (uniform(torch.from_numpy(np.array(keys, np.int64)), [count], name) + 1) / 2


def to_images(pixels: Tensor) -> np.ndarray:
    """N×C×H×W from 0 to 255, which this may overwrite, as uint8 N×H×W×C in main memory."""
    if not pixels.is_floating_point():
        return pixels.permute(0, 2, 3, 1).contiguous().cpu().numpy()
    planes = pixels.clamp_(0, 255).round_().unbind(dim=1)
    images = pixels.new_empty((*planes[0].shape, len(planes)), dtype=torch.uint8)
    for channel, plane in enumerate(planes):  # twice as fast as one copy of them all
        images[..., channel] = plane
    return images.cpu().numpy()


@cache
def _normals(blocks: int, device: torch.device) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).standard_normal(blocks * _NOISE_STARTS, np.float32)).to(
        device
    )
