"""Images of one shape with their random draws: what every built-in effect is given."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from auditkit.attacks.draws import uniform

# Effects make several passes over their images, which is fastest while those stay in the cache.
_VALUES_PER_BATCH = 400_000
_NOISE_STARTS = 1 << 20
LUMA = torch.tensor([0.299, 0.587, 0.114]).view(1, 3, 1, 1)


@dataclass(frozen=True, eq=False)
class Batch:
    """`images` is uint8 N×H×W×C, `keys` has one number per image, and `eyes` is N×2×2 or NaN."""

    images: np.ndarray
    keys: np.ndarray
    eyes: np.ndarray
    name: str

    @property
    def size(self) -> tuple[int, int]:
        return self.images.shape[1], self.images.shape[2]

    @property
    def side(self) -> int:
        """The shorter side, which is the unit of every length in an effect."""
        return min(self.size)

    def bytes(self) -> Tensor:
        """uint8 N×C×H×W, sharing the images' memory."""
        return torch.from_numpy(self.images).permute(0, 3, 1, 2)

    def floats(self) -> Tensor:
        """A float N×C×H×W copy, from 0 to 255."""
        return torch.from_numpy(self.images.transpose(0, 3, 1, 2).astype(np.float32, order="C"))

    def colour(self, rgb: Tensor | Sequence[float]) -> Tensor:
        """One colour, or one per image, as this camera sees it: ?×C×1×1."""
        colours = torch.as_tensor(rgb, dtype=torch.float32).reshape(-1, 3, 1, 1)
        return colours if self.images.shape[3] == 3 else (colours * LUMA).sum(1, keepdim=True)

    def axes(self) -> tuple[Tensor, Tensor]:
        """Each pixel's x (W) and y (H×1) from the image's centre, in shorter sides."""
        y, x = ((torch.arange(length) - (length - 1) / 2) / self.side for length in self.size)
        return x, y[:, None]

    def uniform(self, count: int) -> Tensor:
        """`count`×N×1×1×1 draws from [0, 1). A second call gives the same numbers."""
        return draws(self.name, self.keys, count).T.reshape(count, -1, 1, 1, 1)

    def noise(self, channels: int) -> Tensor:
        """Standard normal N×`channels`×H×W. Each image takes its own stretch of one long sequence, which
        is several times faster than a generator for each."""
        length = channels * self.size[0] * self.size[1]
        stretches = _normals(-(-length // _NOISE_STARTS) + 1).unfold(0, length, 1)
        starts = (self.uniform(1).flatten() * _NOISE_STARTS).long()
        return stretches.index_select(0, starts).view(-1, channels, *self.size)


def batches(
    name: str, images: Sequence[np.ndarray], keys: np.ndarray, eyes: np.ndarray
) -> Iterator[tuple[list[int], Batch]]:
    """The images in batches of one shape, each with its positions in `images`."""
    by_shape = defaultdict(list)
    for position, image in enumerate(images):
        by_shape[image.shape].append(position)
    for positions in by_shape.values():
        step = max(1, _VALUES_PER_BATCH // images[positions[0]].size)
        for start in range(0, len(positions), step):
            rows = positions[start : start + step]
            yield rows, Batch(np.stack([images[row] for row in rows]), keys[rows], eyes[rows], name)


def draws(name: str, keys: np.ndarray, count: int) -> Tensor:
    """N×`count` values in (0, 1). Severity plays no part, so a sample meets the same glare, only stronger."""
    return (uniform(torch.from_numpy(np.array(keys, np.int64)), [count], name) + 1) / 2


def to_images(pixels: Tensor) -> np.ndarray:
    """Float N×C×H×W from 0 to 255, which this overwrites, as uint8 N×H×W×C."""
    planes = pixels.clamp_(0, 255).round_().numpy().swapaxes(0, 1)
    return np.stack(list(planes), axis=-1, dtype=np.uint8, casting="unsafe")


@cache
def _normals(blocks: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng(0).standard_normal(blocks * _NOISE_STARTS, np.float32))
