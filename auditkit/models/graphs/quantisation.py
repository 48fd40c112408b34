"""Quantisation with a straight-through gradient (Bengio and others, 2013). Quantised values are held as floats."""

import torch
from torch import Tensor


def straight_through(values: Tensor, rounded: Tensor) -> Tensor:
    """`rounded`, with the gradient of `values`."""
    return values + (rounded - values).detach()


def _along(parameter: Tensor, values: Tensor, axis: int, block_size: int) -> Tensor:
    """A scale or zero point for the whole tensor, for each place along `axis`, or for each block along it."""
    parameter = parameter.float()
    if parameter.numel() == 1:
        return parameter.reshape(())
    if block_size:
        return parameter.repeat_interleave(block_size, axis).narrow(axis, 0, values.shape[axis])
    return parameter.reshape(-1, *[1] * (values.ndim - 1 - axis % values.ndim))


def quantise(
    values: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    saturate: int = 1,  # concerns only float8
    rounds: bool = True,
    saturates: bool = True,
) -> Tensor:
    """Whole steps of `scale` from `zero`, within the range of the type of `zero`.

    Converters fold a ReLU into a range that starts at zero, so that bound holds even without `saturates`.
    """
    zero = torch.zeros((), dtype=torch.uint8) if zero is None else zero
    limits, offset = torch.iinfo(zero.dtype), _along(zero, values, axis, block_size)
    steps = values / _along(scale, values, axis, block_size)
    steps = (straight_through(steps, steps.round()) if rounds else steps) + offset
    if saturates:
        return steps.clamp(limits.min, limits.max)
    return torch.where((offset == limits.min) & (steps < limits.min), limits.min, steps)


def dequantise(
    steps: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1, block_size: int = 0
) -> Tensor:
    steps = steps.float() if zero is None else steps.float() - _along(zero, steps, axis, block_size)
    return steps * _along(scale, steps, axis, block_size)


def quantise_dynamically(
    values: Tensor, *, rounds: bool = True, saturates: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """uint8 steps over the values' own range, with that scale and zero point."""
    low, high = values.detach().min().clamp(max=0), values.detach().max().clamp(min=0)
    scale = ((high - low) / 255).clamp(min=1e-30)
    zero, steps = (-low / scale).round(), values / scale
    return (straight_through(steps, steps.round()) if rounds else steps) + zero, scale, zero
