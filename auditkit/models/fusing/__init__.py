"""A copy of a torch module that gives the same outputs and gradients with less work on a CPU.

It does the same arithmetic in float32, in another order: see `rewriting`. The user's module is never changed.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from auditkit.models.fusing.rewriting import rewrite
from auditkit.models.fusing.tracing import StateChanged, has_hooks, is_leaf, trace
from auditkit.models.model import Model
from auditkit.models.predictor import LivePredictor

OUTPUT_TOLERANCE = 2e-5  # of the largest output
GRADIENT_TOLERANCE = 1e-2  # of its length, as rounding may switch a ReLU that is next to zero


class Fused(nn.Module):
    """Runs the `copy`, except while a hook waits for a layer of the original."""

    def __init__(self, original: nn.Module, copy: nn.Module) -> None:
        super().__init__()
        self.copy, self._layers = copy, list(original.modules())

    def forward(self, images: Tensor) -> Any:
        hooked = any(layer._forward_hooks for layer in self._layers)
        return (self._layers[0] if hooked else self.copy)(images)


@contextmanager
def fused(predictor: LivePredictor, pixels: Tensor | None) -> Iterator[None]:
    """A context in which `predictor` runs the faster copy of its module, if there is one. Enter it while evaluating.

    The copy must agree with the module on a few uint8 `pixels`. None means that another process has seen to that.
    """
    original, network = predictor.model, predictor.model.network
    own_forward = network.movable and network.forward is network.module and original.twin is None
    own_forward &= not predictor.needs_whole_clips  # reset() would not reach a copy
    forward = fuse(network.module) if own_forward and network.module is not None else None
    if forward is not None:
        faster = copy.copy(original)
        faster.network = replace(network, forward=forward, pads=True)
        vars(faster).pop("gradient_model", None)  # cached, and the original itself
        if pixels is None or agree(original, faster, pixels):
            predictor.model = faster
    try:
        yield
    finally:
        predictor.model = original


def fuse(module: nn.Module) -> Fused | None:
    """The faster form of a frozen `module` in eval mode, or None if there is none. `agree` must confirm it."""
    layers = list(module.modules())
    tensors = [each for each in chain(module.parameters(), module.buffers()) if each.is_floating_point()]
    if (
        is_leaf(module)
        or torch.is_autocast_enabled("cpu")
        or nn.modules.module._has_any_global_hook()
        or not any(type(layer) is nn.Conv2d for layer in layers)
        or any(isinstance(layer, torch.jit.ScriptModule) or has_hooks(layer) for layer in layers)
        or any(layer.training for layer in layers)
        or any(each.dtype != torch.float32 or not each.is_cpu for each in tensors)
    ):
        return None
    try:
        ours = copy.deepcopy(module, {id(weights): weights for weights in module.parameters()})
        _replace_forward(ours)
    except (RuntimeError, TypeError, StateChanged):  # such as for a tensor that autograd still tracks
        return None
    return Fused(module, ours)


def _replace_forward(module: nn.Module) -> None:
    """With its rewritten graph or, where its code depends on its input, do so for each of its parts."""
    graph = None if is_leaf(module) else trace(module)
    if graph is None:
        for child in module.children():
            _replace_forward(child)
    else:
        run = rewrite(graph).forward
        # Unlike a method, a function is shared by the threads' copies, and so are the weights that it holds.
        module.forward = lambda images: run(images)


def agree(original: Model, fused: Model, pixels: Tensor) -> bool:
    """Whether both give the same outputs, with gradients and without, and the same gradients, on uint8 `pixels`."""
    try:
        wanted, found = (_outputs_and_gradient(model, pixels / 255) for model in (original, fused))
    except Exception:  # a model without a backward pass, or a copy that does not run
        return False
    tolerance = OUTPUT_TOLERANCE * float(wanted[0].nan_to_num(0, 0, 0).abs().max())
    return (
        wanted[0].shape == found[0].shape
        and torch.allclose(wanted[0], found[0], 0, tolerance, equal_nan=True)
        and bool((wanted[1] - found[1]).norm() <= GRADIENT_TOLERANCE * wanted[1].norm())
    )


def _outputs_and_gradient(model: Callable[[Tensor], Tensor], images: Tensor) -> tuple[Tensor, Tensor]:
    with torch.no_grad():
        plain = model(images)
    with torch.enable_grad():
        outputs = model(images.requires_grad_())
        # Unequal weights, as probabilities have a constant sum.
        weights = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(0))
        (gradient,) = torch.autograd.grad((outputs * weights).sum(), images)
    return torch.stack([plain, outputs.detach()]), gradient.double()
