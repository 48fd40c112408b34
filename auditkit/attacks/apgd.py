"""Auto-PGD (Croce and Hein, 2020): momentum, and a step size that each sample halves when it stalls."""

import math
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

import torch
from torch import Tensor

from auditkit.attacks.ball import Ball, each
from auditkit.attacks.curves import Record
from auditkit.attacks.iterative import Iterative
from auditkit.attacks.loop import Walk
from auditkit.attacks.problem import Victim

RESTARTS = 4
NEAR = 0.05  # of the clean margin


@cache
def _checkpoints(steps: int) -> dict[int, int]:
    """The steps at which progress is judged, each with the number of steps since the last."""
    found, step, share = {}, 0, 0.22
    while (step := step + (span := max(round(share * steps), 1))) < steps:
        found[step], share = span, max(share - 0.03, 0.06)
    return found


@dataclass(frozen=True, eq=False)
class AutoAscent(Walk):
    previous: Tensor
    best: Tensor
    best_gradient: Tensor
    best_loss: Tensor  # this and the rest are N×1×1×1
    last_loss: Tensor
    checked_loss: Tensor  # the best at the last checkpoint, unless the stride was halved there
    rises: Tensor
    stride: Tensor

    def result(self, loss: Tensor) -> Tensor:
        return torch.where(each(loss) > self.best_loss, self.point, self.best)

    def advance(self, step: int, loss: Tensor, gradient: Tensor | None) -> Self:
        assert gradient is not None
        loss, point, stride, checked = each(loss), self.point, self.stride, self.checked_loss
        best, best_loss = self.result(loss), torch.fmax(loss, self.best_loss)
        best_gradient = torch.where(loss > self.best_loss, gradient, self.best_gradient)
        rises = self.rises + (loss > self.last_loss)
        if span := _checkpoints(self.steps).get(step):
            stalled = (rises <= 0.75 * span) | (best_loss <= checked)
            point, gradient = torch.where(stalled, best, point), torch.where(stalled, best_gradient, gradient)
            stride, checked = (
                torch.where(stalled, stride / 2, stride),
                best_loss.masked_fill(stalled, -math.inf),
            )
            rises = torch.zeros_like(rises)
        ahead = self.ball.step(point, gradient, stride)
        if step:
            ahead = self.ball.project(point + 0.75 * (ahead - point) + 0.25 * (point - self.previous))
        moved = replace(self, point=ahead, previous=point, best=best, best_gradient=best_gradient)
        return replace(
            moved, best_loss=best_loss, last_loss=loss, checked_loss=checked, rises=rises, stride=stride
        )


@dataclass(frozen=True)
class APGD(Iterative):
    """Auto-PGD in the norm "Linf" or "L2".

    With `resume`, it attacks only what the attacks before it left standing, and its curve includes theirs.
    """

    steps: int = 50
    norm: str = "Linf"
    resume: bool = field(default=False, kw_only=True)

    @property
    def title(self) -> str:
        return "APGDL2" if self.norm == "L2" else "APGD"

    def walk(self, ball: Ball, keys: Tensor, start: Tensor, warm: int = 0) -> Walk:
        zero = torch.zeros_like(ball.radius)
        losses = (zero - math.inf, zero + math.inf, zero - math.inf)
        stride = zero + (1 if warm else 2)
        return AutoAscent(ball, start, warm or self.steps, start, start, zero, *losses, zero, stride)

    def settle(self, block: Victim, record: Record, level: Tensor) -> None:
        """Start again elsewhere for samples that nearly broke, as another start may tip them over."""
        for _ in range(1 + RESTARTS):
            self.run(block, record, level, stop=True)
            left = record.damage[level, block.rows]
            near = (left <= 0) & (left > NEAR * record.clean[block.rows])
            if not near.any():
                break
            block, level = replace(block, keys=block.keys + 1)[near], level[near]
