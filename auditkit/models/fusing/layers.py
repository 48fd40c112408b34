"""Forms of torch's layers that are faster on a CPU when only the images need a gradient."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class _FirstConvolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, images: Tensor, layer: Any) -> Tensor:
        context.layer, context.size = layer, images.shape[2:]
        return layer(images)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        layer, (gradient,) = context.layer, gradients
        kernels = layer.weight.flatten(1).T.expand(len(gradient), -1, -1)
        window = layer.kernel_size, layer.dilation, layer.padding, layer.stride
        return functional.fold(kernels.bmm(gradient.flatten(2)), context.size, *window), None


class FirstConvolution(nn.Module):
    """A convolution of few channels. Torch's own gradient fills its vectors along them, and so leaves most empty."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.layer = layer

    @staticmethod
    def suits(layer: nn.Conv2d) -> bool:
        plain = layer.groups == 1 and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
        return plain and layer.in_channels <= 3

    def forward(self, images: Tensor) -> Tensor:
        if images.requires_grad and images.ndim == 4:
            return _FirstConvolution.apply(images, self.layer)
        return self.layer(images)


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
