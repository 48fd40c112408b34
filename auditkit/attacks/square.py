"""The Square attack (Andriushchenko and others, 2020): a random search that needs only the outputs."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from auditkit.attacks import seeded_random
from auditkit.attacks.ball import Ball, per_image
from auditkit.attacks.iterative import IterativeAttack
from auditkit.attacks.loop import AttackState
from auditkit.core.conditions import ConditionKind

SIDES = (0.5, 0.06)  # of the first square and the last, as shares of the image's side


@dataclass(frozen=True, eq=False)
class SquareState(AttackState):
    keys: Tensor
    best: Tensor
    best_loss: Tensor

    uses_gradient = False
    keeps_best = True

    def best_point(self, loss: Tensor) -> Tensor:
        # Taking ties lets the search wander on a model that gives only its decision.
        return torch.where(per_image(loss >= self.best_loss), self.point, self.best)

    def advance(self, step: int, loss: Tensor, gradient: Tensor | None) -> Self:
        best, ball = self.best_point(loss), self.ball
        _, channels, height, width = best.shape
        share = SIDES[0] * (SIDES[1] / SIDES[0]) ** math.sqrt(step / self.steps)
        side = max(round(share * math.sqrt(height * width)), 1)
        down, across, signs = seeded_random.uniform(self.keys, (2 + channels, 1, 1), f"Square {step}").split(
            [1, 1, channels], dim=1
        )
        window = _span(down, side, height).mT & _span(across, side, width)
        signs = signs.sign()
        # A square that mostly has these signs already would waste a query.
        agrees = ((best - ball.centre) * window * signs).sum(dim=(1, 2, 3), keepdim=True) > 0
        patch = ball.centre + ball.radius * torch.where(agrees, -signs, signs)
        point = ball.project(torch.where(window, patch, best))
        return replace(self, point=point, best=best, best_loss=torch.fmax(loss, self.best_loss))


def _span(draw: Tensor, side: int, length: int) -> Tensor:
    """N×1×1×length: true on `side` neighbours, placed by a draw between -1 and 1."""
    first = ((draw + 1) / 2 * max(length - side + 1, 1)).floor()
    places = torch.arange(length, device=draw.device)
    return (places >= first) & (places < first + side)


@dataclass(frozen=True)
class Square(IterativeAttack):
    """Try random squares of the whole budget, and keep each one that raises the loss.

    Args:
        eps: One L∞ budget or several, in pixels from 0 to 1. By default `BUDGETS`.
        steps: The number of queries for a sample at one budget.
    """

    steps: int = 500

    access = ConditionKind.GRADIENT_FREE

    def start(self, ball: Ball, keys: Tensor) -> Tensor:
        _, channels, _, width = ball.centre.shape
        return ball.corner(seeded_random.uniform(keys, (channels, 1, width), "Square"))

    def initial_state(self, ball: Ball, keys: Tensor, start: Tensor, warm_steps: int = 0) -> AttackState:
        lowest = torch.full_like(ball.radius.flatten(), -math.inf)
        return SquareState(ball, start, warm_steps or self.steps, keys, start, lowest)
