"""The gradient of a loss with respect to the pixels."""

from collections.abc import Callable

import torch
from torch import Tensor

Function = Callable[[Tensor], Tensor]


def differentiate(model: Function, loss: Function, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Outputs, losses and the gradient over the pixels, which is zero where it is missing or NaN."""
    with torch.inference_mode(False), torch.enable_grad():
        points = (points.clone() if points.is_inference() else points.detach()).requires_grad_()
        outputs = model(points)
        losses = loss(outputs)
        gradient = torch.zeros_like(points)
        if losses.requires_grad:
            (gradient,) = torch.autograd.grad(losses.sum(), points, materialize_grads=True)
    return outputs.detach(), losses.detach(), gradient.nan_to_num(0, 1e30, -1e30)
