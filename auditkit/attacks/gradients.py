"""Evaluating a model on some images: outputs, loss and the gradient with respect to the pixels."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from auditkit.losses import Rows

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


@dataclass(frozen=True, eq=False)
class Evaluation(Rows):
    """A model's results on N images."""

    points: Tensor  # N×C×H×W in [0, 1], as the model saw them
    outputs: Tensor
    margin: Tensor  # N, positive where the model fails
    loss: Tensor  # what the attack maximises: the margin, except for TPGD
    gradient: Tensor | None


@dataclass(frozen=True, eq=False)
class Evaluator(Rows):
    """All that the attack loop knows of a model."""

    @property
    def loss_is_margin(self) -> bool:
        return True

    def evaluate(self, points: Tensor, gradient: bool = False) -> Evaluation:
        """Run the model on N×C×H×W floats in [0, 1], and differentiate the loss if `gradient` is set."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class LossEvaluator(Evaluator):
    """Any function of pixels with any loss, which also stands for the margin."""

    model: Function
    loss: Function

    def evaluate(self, points: Tensor, gradient: bool = False) -> Evaluation:
        if gradient:
            outputs, losses, gradients = differentiate(self.model, self.loss, points)
            return Evaluation(points, outputs, losses, losses, gradients)
        outputs = self.model(points)
        losses = self.loss(outputs)
        return Evaluation(points, outputs, losses, losses, None)
