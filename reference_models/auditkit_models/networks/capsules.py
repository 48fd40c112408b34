"""Capsule layers, after Sabour, Frosst and Hinton (2017) and Hollósi and others (2023)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def squash(vectors: Tensor, dim: int = -1) -> Tensor:
    """Keep each vector's direction, and map its length n to n² / (1 + n²)."""
    length = torch.linalg.vector_norm(vectors, dim=dim, keepdim=True)
    return vectors * (length / (1 + length**2))


def exponential_squash(vectors: Tensor, dim: int = -1) -> Tensor:
    """Hollósi's Eq. 7: keep each vector's direction, and map its length n to 1 − exp(−n)."""
    length = torch.linalg.vector_norm(vectors, dim=dim, keepdim=True)
    return vectors * (-torch.expm1(-length) / (length + 1e-7))


def margin_loss(lengths: Tensor, classes: Tensor) -> Tensor:
    """Sabour's loss for each row of N×J capsule lengths: the true class above 0.9, the others under 0.1."""
    present = classes[:, None] == torch.arange(lengths.shape[1], device=lengths.device)
    return torch.where(present, F.relu(0.9 - lengths) ** 2, 0.5 * F.relu(lengths - 0.1) ** 2).sum(1)


class PrimaryCapsules(nn.Module):
    """A convolution of stride 2, read as `maps` capsules at each position. Gives N×I×`dimensions`."""

    def __init__(self, channels: int, maps: int, dimensions: int = 8, kernel: int = 9, padding: int = 0):
        super().__init__()
        self.dimensions = dimensions
        self.conv = nn.Conv2d(channels, maps * dimensions, kernel, 2, padding)

    def forward(self, features: Tensor) -> Tensor:
        capsules = self.conv(features).float().reshape(len(features), self.dimensions, -1)
        return squash(capsules, dim=1).mT


def _blocks(weight: Tensor) -> list[slice]:
    """Output capsules one at a time on a CPU, whose cache then holds the products; all at once on a GPU."""
    return [slice(j, j + 1) for j in range(len(weight))] if weight.is_cpu else [slice(None)]


class _Vote(torch.autograd.Function):
    """The two sums over the votes û = W u that routing needs, with the products recomputed for the gradient.

    Given the J×N×1×I coupling c, it is the J×N×E total, Σᵢ c û. Given the J×N×E outputs v, it is the
    J×N×1×I agreement, v·û. Both are derivatives of Σ c v·û, so each is also a gradient of the other.
    The weights are J×E×DI and the inputs N×D×I.
    """

    @staticmethod
    def forward(ctx: Any, given: Tensor, weight: Tensor, inputs: Tensor) -> Tensor:
        ctx.save_for_backward(given, weight, inputs)
        if given.ndim == 4:
            return torch.cat([(given[j] * inputs).flatten(2) @ weight[j].mT for j in _blocks(weight)])
        back = ((given[j] @ weight[j]).unflatten(2, inputs.shape[1:]) for j in _blocks(weight))
        return torch.cat([(block * inputs).sum(2, keepdim=True) for block in back])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, Tensor]:
        given, weight, inputs = ctx.saved_tensors
        coupling, outputs = (given, gradient) if given.ndim == 4 else (gradient, given)
        of_weight = torch.empty_like(weight) if ctx.needs_input_grad[1] else None  # an attack needs none
        of_given, of_inputs = [], torch.zeros_like(inputs)
        for j in _blocks(weight):
            coupled = (coupling[j] * inputs).flatten(2)
            back = (outputs[j] @ weight[j]).unflatten(2, inputs.shape[1:])
            if of_weight is not None:
                of_weight[j] = outputs[j].mT @ coupled
            of_inputs += (back * coupling[j]).sum(0)
            of_given.append(
                (back * inputs).sum(2, keepdim=True) if given.ndim == 4 else coupled @ weight[j].mT
            )
        return torch.cat(of_given), of_weight, of_inputs


class Routing(nn.Module):
    """Routing by agreement from N×I×D capsules to N×J×E capsules.

    With one iteration the coupling is uniform. That is Hollósi's Eq. 6 for any number of iterations, as it
    adds the same number to every logit of a softmax.

    The N×I×J×E votes are never formed. Coupling the inputs before the product with the weights, and taking
    the outputs back through the weights to measure agreement, gives the same sums as large matrix products.

    >>> Routing(72, 10)(torch.rand(4, 72, 8)).shape
    torch.Size([4, 10, 16])
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        dimensions: tuple[int, int] = (8, 16),
        iterations: int = 3,
        activation: Callable[[Tensor], Tensor] = squash,
    ):
        super().__init__()
        self.iterations, self.activation = iterations, activation
        # J×E×D×I: with the long axis last, the products with the coupling run along contiguous memory.
        self.weight = nn.Parameter(0.02 * torch.randn(outputs, dimensions[1], dimensions[0], inputs))

    def forward(self, capsules: Tensor) -> Tensor:
        inputs = capsules.mT.contiguous()
        weight = self.weight.flatten(2)
        uniform = F.linear(inputs.flatten(1), weight.flatten(0, 1)) / len(weight)
        outputs = self.activation(uniform.unflatten(1, weight.shape[:2])).transpose(0, 1)
        # The logits are linear in the outputs, so the sum of the outputs so far stands for their history.
        history = torch.zeros_like(outputs)
        for _ in range(self.iterations - 1):
            history = history + outputs
            coupling = _Vote.apply(history, weight, inputs).softmax(0)
            outputs = self.activation(_Vote.apply(coupling, weight, inputs))
        return outputs.transpose(0, 1)
