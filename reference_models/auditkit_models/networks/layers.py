"""The parts that several networks share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Standardise(nn.Module):
    """Give each image zero mean and about unit variance, so that exposure matters little."""

    def forward(self, pixels: Tensor) -> Tensor:
        variance, mean = torch.var_mean(pixels, dim=(1, 2, 3), keepdim=True)
        # The floor keeps a nearly flat image from becoming amplified noise.
        return (pixels - mean) * torch.rsqrt(variance + 0.03**2)


class LocalContrast(nn.Module):
    """Each pixel's logarithm less that of its surroundings, bounded, so that a reflection drowns no faint edge."""

    def forward(self, pixels: Tensor) -> Tensor:
        with torch.autocast(pixels.device.type, enabled=False):
            logs = (pixels + 0.05).log()
            places = (torch.linspace(0, 1, side, device=pixels.device) for side in pixels.shape[2:])
            rows, columns = ((-0.5 * ((axis - axis[:, None]) / 0.12) ** 2).softmax(-1) for axis in places)
            detail = logs - rows @ logs @ columns.mT
            return (detail / (detail.abs().mean((1, 2, 3), keepdim=True) + 0.01)).asinh()


class FullPrecision(nn.Sequential):
    """Layers that stay in float32 under mixed precision: bfloat16 cannot place a point within a pixel."""

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return super().forward(features.float())


class Residual(nn.Module):
    """Zagoruyko and Komodakis's pre-activation block."""

    def __init__(self, channels: int, width: int, stride: int):
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(inplace=True))
        self.body = nn.Sequential(
            *convolution(channels, width, stride=stride), nn.Conv2d(width, width, 3, padding=1, bias=False)
        )
        reshapes = stride > 1 or channels != width
        self.shortcut = nn.Conv2d(channels, width, 1, stride, bias=False) if reshapes else None

    def forward(self, features: Tensor) -> Tensor:
        active = self.activate(features)
        return self.body(active) + (self.shortcut(active) if self.shortcut else features)


class MeanMaxPool(nn.Module):
    """The mean and the maximum of each map: a closed eye is a small part of a face."""

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features.mean((2, 3)), features.amax((2, 3))], 1)


class Coordinates(nn.Module):
    """Read N×2K numbers as N×K×2 image fractions, around the centre."""

    def forward(self, values: Tensor) -> Tensor:
        return 0.5 + 0.1 * values.unflatten(1, (-1, 2))


class SoftArgmax(nn.Module):
    """Read N×3K maps as N×K×2 image fractions: each cell votes for a place near it, with a weight."""

    def forward(self, maps: Tensor) -> Tensor:
        height, width = maps.shape[2:]
        weights, right, down = maps.chunk(3, dim=1)
        x = (torch.arange(width, device=maps.device) + 0.5 + right) / width
        y = (torch.arange(height, device=maps.device)[:, None] + 0.5 + down) / height
        return (F.softmax(weights.flatten(2), 2)[..., None] * torch.stack([x, y], -1).flatten(2, 3)).sum(2)


def convolution(
    channels: int, width: int, kernel: int = 3, stride: int = 1, pad: bool = True
) -> nn.Sequential:
    """Convolution, batch norm, ReLU."""
    conv = nn.Conv2d(channels, width, kernel, stride, kernel // 2 if pad else 0, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(width), nn.ReLU(inplace=True))


def first_stride(shape: Sequence[int], side: int) -> int:
    """The stride that brings a C×H×W image down to about `side`, so that a larger input costs little more."""
    return max(1, min(shape[1:]) // side)


def residual_trunk(
    shape: Sequence[int], widths: Sequence[int], blocks: int, side: int, local: bool = False
) -> nn.Sequential:
    """A convolution down to `side`, then `blocks` blocks at each width; each later width halves the size."""
    stride = first_stride(shape, side)
    layers: list[nn.Module] = [
        LocalContrast() if local else Standardise(),
        nn.Conv2d(shape[0], 16, 2 * stride + 1, stride, stride, bias=False),
    ]
    channels = 16
    for stage, width in enumerate(widths):
        for block in range(blocks):
            layers.append(Residual(channels, width, 2 if stage and not block else 1))
            channels = width
    return nn.Sequential(*layers, nn.BatchNorm2d(channels), nn.ReLU(inplace=True))


def output_shape(layers: nn.Module, shape: Sequence[int]) -> torch.Size:
    """What `layers` make of one C×H×W image."""
    with torch.no_grad():
        return layers.eval()(torch.zeros(1, *shape)).shape[1:]
