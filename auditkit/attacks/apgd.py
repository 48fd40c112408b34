"""Auto-PGD (Croce and Hein, 2020): momentum, and a step size that each sample halves when it stalls."""

import math
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Self

import torch
from torch import Tensor

from auditkit.attacks.ball import Ball, per_image
from auditkit.attacks.curves import WorstResults
from auditkit.attacks.iterative import IterativeAttack
from auditkit.attacks.loop import AttackState
from auditkit.attacks.problem import AttackProblem

RESTARTS = 4
NEAR_MISS = 0.05  # of the clean margin


@cache
def _checkpoints(steps: int) -> dict[int, int]:
    """The steps at which progress is judged, each with the number of steps since the last."""
    found: dict[int, int] = {}
    step, share = 0, 0.22
    while True:
        span = max(round(share * steps), 1)
        step += span
        if step >= steps:
            return found
        found[step], share = span, max(share - 0.03, 0.06)


@dataclass(frozen=True, eq=False)
class APGDState(AttackState):
    previous: Tensor
    best: Tensor
    best_gradient: Tensor
    best_loss: Tensor  # this and the rest are N×1×1×1
    last_loss: Tensor
    checked_loss: Tensor  # the best at the last checkpoint, unless the step size was halved there
    rises: Tensor
    step_size: Tensor

    keeps_best = True

    def best_point(self, loss: Tensor) -> Tensor:
        return torch.where(per_image(loss) > self.best_loss, self.point, self.best)

    def advance(self, step: int, loss: Tensor, gradient: Tensor | None) -> Self:
        assert gradient is not None
        loss, point, step_size, checked = per_image(loss), self.point, self.step_size, self.checked_loss
        best, best_loss = self.best_point(loss), torch.fmax(loss, self.best_loss)
        best_gradient = torch.where(loss > self.best_loss, gradient, self.best_gradient)
        rises = self.rises + (loss > self.last_loss)
        if span := _checkpoints(self.steps).get(step):
            stalled = (rises <= 0.75 * span) | (best_loss <= checked)
            point, gradient = torch.where(stalled, best, point), torch.where(stalled, best_gradient, gradient)
            step_size, checked = (
                torch.where(stalled, step_size / 2, step_size),
                best_loss.masked_fill(stalled, -math.inf),
            )
            rises = torch.zeros_like(rises)
        ahead = self.ball.step(point, gradient, step_size)
        if step:
            ahead = self.ball.project(point + 0.75 * (ahead - point) + 0.25 * (point - self.previous))
        moved = replace(self, point=ahead, previous=point, best=best, best_gradient=best_gradient)
        return replace(
            moved, best_loss=best_loss, last_loss=loss, checked_loss=checked, rises=rises, step_size=step_size
        )


@dataclass(frozen=True)
class APGD(IterativeAttack):
    """Auto-PGD, which in an audit restarts up to four times for a sample that nearly breaks.

    Args:
        eps: One budget or several, in pixels from 0 to 1. By default `BUDGETS`, or `L2_BUDGETS` in L2.
        steps: The number of iterations at one budget.
        norm: "Linf" or "L2".
        resume: Attack only the samples that survived the earlier attacks, and include those in this curve.
    """

    steps: int = 50
    norm: str = "Linf"
    resume: bool = field(default=False, kw_only=True)

    @property
    def title(self) -> str:
        return "APGDL2" if self.norm == "L2" else "APGD"

    def initial_state(self, ball: Ball, keys: Tensor, start: Tensor, warm_steps: int = 0) -> AttackState:
        zero = torch.zeros_like(ball.radius)
        losses = (zero - math.inf, zero + math.inf, zero - math.inf)
        step_size = zero + (1 if warm_steps else 2)
        return APGDState(ball, start, warm_steps or self.steps, start, start, zero, *losses, zero, step_size)

    def try_budget(self, block: AttackProblem, results: WorstResults, level: Tensor) -> None:
        """Restart from other random points for the samples that nearly broke."""
        for _ in range(1 + RESTARTS):
            self.run(block, results, level, stop_when_broken=True)
            left = results.margin[level, block.rows]
            near = (left <= 0) & (left > NEAR_MISS * results.clean[block.rows])
            if not near.any():
                break
            block, level = replace(block, keys=block.keys + 1)[near], level[near]
