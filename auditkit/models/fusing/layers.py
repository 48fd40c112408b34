"""Forms of torch's layers that are faster on a CPU when only the images need a gradient."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

BLOCK = 4  # pixels along each side, at least, whose gradients a first convolution works out together


class _FirstConvolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, first: Any) -> Tensor:
        context.first, context.size = first, images.shape[2:]
        return first.layer(images)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.first.image_gradient(*gradients, *context.size), None


class FirstConvolution(nn.Module):
    """A convolution of few channels. Torch's own gradient fills its vectors along them, and so leaves most empty.

    Here the gradient is an ordinary convolution, which has a channel for each value in a block of pixels.
    """

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        size, stride, padding = layer.kernel_size[0], layer.stride[0], int(layer.padding[0])
        self.layer, self.outputs_per_block = layer, math.ceil(BLOCK / stride)
        self.block = self.outputs_per_block * stride
        # A block's pixels reach the outputs from so many before its first one, to so many after that.
        self.before, self.after = (size - 1 - padding) // stride, (self.block - 1 + padding) // stride
        taps = (
            torch.arange(self.block)[:, None] + padding - stride * torch.arange(-self.before, self.after + 1)
        )
        taps = taps.where((taps >= 0) & (taps < size), size)  # which is a zero beyond the kernel
        kernels = functional.pad(layer.weight, (0, 1, 0, 1))[:, :, taps][..., taps].permute(2, 4, 1, 0, 3, 5)
        self.kernels = kernels.flatten(0, 2).contiguous(memory_format=torch.channels_last)

    @staticmethod
    def suits(layer: nn.Conv2d) -> bool:
        if isinstance(layer.padding, str) or layer.padding[0] >= layer.kernel_size[0]:
            return False
        square = all(down == across for down, across in (layer.kernel_size, layer.stride, layer.padding))
        plain = (layer.groups, layer.padding_mode, layer.dilation) == (1, "zeros", (1, 1))
        return square and plain and layer.in_channels <= 3

    def forward(self, images: Tensor) -> Tensor:
        if images.requires_grad and images.ndim == 4:
            return _FirstConvolution.apply(images, self)
        return self.layer(images)

    def image_gradient(self, gradient: Tensor, height: int, width: int) -> Tensor:
        """The gradient over images of this size, from that over the layer's outputs."""
        step, (rows, columns) = (
            self.outputs_per_block,
            (math.ceil(side / self.block) for side in (height, width)),
        )
        beyond = max(step * (rows - 1) - gradient.shape[2], step * (columns - 1) - gradient.shape[3])
        # Padding is the same at both ends, so what the far end lacks adds blocks before the first.
        added = max(math.ceil((beyond + 1 + self.after - self.before) / step), 0)
        blocks = functional.conv2d(gradient, self.kernels, None, step, self.before + added * step)
        blocks = blocks[:, :, added : added + rows, added : added + columns].permute(0, 2, 3, 1)
        pixels = blocks.unflatten(3, (self.block, -1)).transpose(2, 3)
        pixels = pixels.reshape(len(gradient), rows * self.block, columns * self.block, -1)
        return pixels[:, :height, :width].permute(0, 3, 1, 2)


class _FrozenNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, layer: Any) -> Tensor:
        context.layer = layer
        return layer(maps)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        layer, (gradient,) = context.layer, gradients
        zero = torch.zeros_like(layer.running_mean)
        return functional.batch_norm(gradient, zero, layer.running_var, layer.weight, eps=layer.eps), None


class FrozenNorm(nn.Module):
    """Batch normalisation whose gradient is only a scaling. Torch's own also reads the input, and sums over it."""

    def __init__(self, layer: nn.BatchNorm2d) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, maps: Tensor) -> Tensor:
        return _FrozenNorm.apply(maps, self.layer) if maps.requires_grad else self.layer(maps)


class HalvingPool(nn.Module):
    """2×2 max pooling, which finds out where each maximum lies only for a gradient."""

    @staticmethod
    def suits(layer: nn.MaxPool2d) -> bool:
        halves = layer.kernel_size in (2, (2, 2)) and layer.stride in (2, (2, 2))
        return halves and (layer.padding, layer.dilation, layer.ceil_mode) == (0, 1, False)

    def forward(self, maps: Tensor) -> Tensor:
        if maps.requires_grad or maps.shape[-1] % 2 or maps.shape[-2] % 2:
            return functional.max_pool2d(maps, 2)
        rows = torch.maximum(maps[..., ::2, :], maps[..., 1::2, :])
        return torch.maximum(rows[..., ::2], rows[..., 1::2])


class ChannelsLastFlatten(nn.Module):
    """Flattening whose gradient has its maps' layout in memory, as operations on two layouts are not vectorised."""

    def __init__(self, layer: nn.Flatten) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, maps: Tensor) -> Tensor:
        if maps.requires_grad and maps.ndim == 4 and not maps.is_contiguous():
            maps.register_hook(partial(Tensor.contiguous, memory_format=torch.channels_last))
        return self.layer(maps)
