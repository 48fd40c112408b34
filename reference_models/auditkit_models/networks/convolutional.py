"""Convolutional networks: Wide-ResNet, which at small widths is also our plain CNN, and SimpleCNN."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from auditkit.core.errors import unknown

from .layers import (
    Coordinates,
    FullPrecision,
    MeanMaxPool,
    SoftArgmax,
    Standardise,
    convolution,
    first_stride,
    output_shape,
    residual_trunk,
)

SIMPLECNN_BRANCHES = {3: range(32, 177, 16), 5: range(32, 161, 32), 7: range(48, 193, 48)}


def wide_resnet(
    shape: Sequence[int],
    outputs: int,
    *,
    head: str,
    widths: Sequence[int] = (64, 128, 256),
    blocks: int = 2,
    side: int = 48,
    dropout: float = 0.0,
    local: bool = False,
) -> nn.Module:
    """Wide-ResNet, 16-4 by default. `head` is "classes", "embedding", "coordinates" or "heatmaps".

    With `local`, it sees each pixel against its surroundings, and not against the whole image.
    """
    trunk = residual_trunk(shape, widths, blocks, side, local)
    width, features = widths[-1], output_shape(trunk, shape).numel()
    heads = {
        "classes": lambda: [MeanMaxPool(), nn.Dropout(dropout), nn.Linear(2 * width, outputs)],
        "embedding": lambda: [
            nn.Flatten(),
            nn.Dropout(dropout),
            nn.Linear(features, outputs, bias=False),
            nn.BatchNorm1d(outputs),
        ],
        "coordinates": lambda: [nn.Flatten(), nn.Linear(features, 2 * outputs), Coordinates()],
        "heatmaps": lambda: [nn.Conv2d(width, 3 * outputs, 1), SoftArgmax()],
    }
    if head not in heads:
        raise unknown("head", head, heads)
    return nn.Sequential(trunk, FullPrecision(*heads[head]()))


class SimpleCNN(nn.Module):
    """An and others' three unpadded branches, of 3×3, 5×5 and 7×7 kernels, with their keypoints averaged.

    `width` scales the channels, and each branch's first convolution strides the image down to `side`.
    """

    def __init__(self, shape: Sequence[int], outputs: int, *, width: float = 1.0, side: int = 48):
        super().__init__()
        self.standardise = Standardise()
        self.branches = nn.ModuleList()
        for kernel, widths in SIMPLECNN_BRANCHES.items():
            # Multiples of 8 keep the convolutions on a GPU's tensor cores.
            channels = [shape[0], *(8 * max(1, round(full * width / 8)) for full in widths)]
            stride = first_stride(shape, side)
            layers = [convolution(channels[0], channels[1], kernel, stride, pad=stride > 1)]
            layers += [
                convolution(before, after, kernel, pad=False) for before, after in pairwise(channels[1:])
            ]
            trunk = nn.Sequential(*layers, nn.Flatten())
            head = FullPrecision(nn.Linear(output_shape(trunk, shape).numel(), 2 * outputs), Coordinates())
            self.branches.append(nn.Sequential(trunk, head))

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = self.standardise(pixels)
        return torch.stack([branch(pixels) for branch in self.branches]).mean(0)
