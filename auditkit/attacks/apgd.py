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
from auditkit.attacks.screening import near_misses, near_misses_on_the_way_up, rise_gently

RESTARTS = 4
NEAR_MISS = 0.05  # of the clean margin
# A sample that has been screened has had one strong attack more.
SCREENED_RESTARTS = 2
SCREENED_NEAR_MISS = 0.01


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
        screen: Send a short ascent ahead, whose results count too, and run Auto-PGD only where that nearly
            breaks a sample. The standard attacks do, for a fraction of the gradients. For keypoints, whose
            every error counts, that ascent goes through all the budgets.
    """

    steps: int = 50
    norm: str = "Linf"
    resume: bool = field(default=False, kw_only=True)
    screen: bool = field(default=False, kw_only=True)

    @property
    def title(self) -> str:
        return "APGDL2" if self.norm == "L2" else "APGD"

    def initial_state(self, ball: Ball, keys: Tensor, start: Tensor, warm_steps: int = 0) -> AttackState:
        zero = torch.zeros_like(ball.radius)
        losses = (zero - math.inf, zero + math.inf, zero - math.inf)
        step_size = zero + (1 if warm_steps else 2)
        return APGDState(ball, start, warm_steps or self.steps, start, start, zero, *losses, zero, step_size)

    @property
    def passes(self) -> float:
        return self.steps / 3 if self.screen else self.steps

    @property
    def regression_passes(self) -> float:
        return super().regression_passes * (2 / 3 if self.screen else 1)

    def attack_block(self, block: AttackProblem, results: WorstResults) -> None:
        budgets = results.levels[results.first :]
        if not (
            self.screen
            and block.objective.is_regression
            and rise_gently(budgets, block[:1].ball(self.norm, 0).grey_level)
        ):
            super().attack_block(block, results)
            return
        near, level = near_misses_on_the_way_up(block, results, self.norm)
        if len(near):
            self.run(near, results, level, stop_when_broken=True, repeats=True)

    def try_budget(self, block: AttackProblem, results: WorstResults, level: Tensor) -> None:
        if self.screen:
            self._attack_near_misses(*near_misses(block, results, level, self.norm), results)
            return
        self.run(block, results, level, stop_when_broken=True)
        near = results.nearly_broken(block.rows, level, NEAR_MISS)
        self._run_starts(block, level, results, torch.stack([torch.zeros_like(near), *[near] * RESTARTS]))

    def _attack_near_misses(self, block: AttackProblem, level: Tensor, results: WorstResults) -> None:
        nearest = results.nearly_broken(block.rows, level, SCREENED_NEAR_MISS)
        starts = torch.stack([torch.ones_like(nearest), *[nearest] * SCREENED_RESTARTS])
        self._run_starts(block, level, results, starts)

    def _run_starts(self, block: AttackProblem, level: Tensor, results: WorstResults, starts: Tensor) -> None:
        """Attack from several random points in one run. `starts` is K×N, true where a sample gets start k."""
        number, rows = starts.nonzero().unbind(dim=1)
        if len(rows):
            copies = replace(block[rows], keys=block.keys[rows] + number)
            self.run(copies, results, level[rows], stop_when_broken=True, repeats=True)
