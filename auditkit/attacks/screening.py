"""A short, strong ascent that finds out which samples are worth a long attack."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from auditkit.attacks.ball import Ball
from auditkit.attacks.curves import WorstResults
from auditkit.attacks.early_stopping import out_of_reach
from auditkit.attacks.gradients import Evaluation, Evaluator
from auditkit.attacks.loop import AttackState, Recorder, attack_loop
from auditkit.attacks.pacing import pace
from auditkit.attacks.problem import AttackProblem

STEPS = 30
# As shares of the budget. Steps across the whole ball get out of the dead ends in which PGD's small ones stay.
FIRST_STEP, LAST_STEP = 4.0, 0.15
MOMENTUM, SCALE_MOMENTUM = 0.3, 0.8  # Adam's two decay rates
NEAR_MISS = 0.035  # of the clean margin, or of the perturbation


@dataclass(frozen=True, eq=False)
class AdamAscent(AttackState):
    """Adam's steps in L∞ and plain momentum in L2, with a step size that falls evenly."""

    mean: Tensor  # the moving averages of the gradient
    square: Tensor  # and of its square
    best_loss: Tensor  # N, up to the last step
    earlier_best_loss: Tensor  # and up to the one before

    @classmethod
    def at(cls, ball: Ball, start: Tensor) -> Self:
        zero = torch.zeros_like(ball.radius)
        lowest = zero.flatten() - math.inf
        return cls(ball, start, STEPS, zero, zero, lowest, lowest)

    def advance(self, step: int, loss: Tensor, gradient: Tensor | None) -> Self:
        assert gradient is not None
        # Gradients of one size count alike, however flat the outputs are where each was taken.
        gradient = gradient / gradient.abs().mean(dim=(1, 2, 3), keepdim=True).clamp(min=1e-37)
        mean = _average(self.mean, gradient, MOMENTUM, step)
        square = _average(self.square, gradient.square(), SCALE_MOMENTUM, step)
        ball, size = self.ball, FIRST_STEP + (LAST_STEP - FIRST_STEP) * step / self.steps
        direction = mean * (square + 1e-12).rsqrt_() if ball.norm == "Linf" else ball.steepest(mean)
        point = ball.project(self.point.addcmul(direction, ball.radius, value=size))
        moved = replace(self, point=point, mean=mean, square=square)
        return replace(moved, best_loss=loss.fmax(self.best_loss), earlier_best_loss=self.best_loss)

    def can_stop_early(self, step: int, evaluator: Evaluator, result: Evaluation) -> Tensor | bool:
        if step < 2:
            return False
        # Some losses creep up for many steps, each of which looks like the last one from its gradient.
        progress, best = step / self.steps, result.margin.fmax(self.best_loss)
        trend = 6 * (1 - progress) * (best - self.earlier_best_loss)
        return out_of_reach(self, evaluator, replace(result, margin=best), 0.05, 1.5 * 0.2**progress, trend)


def _average(old: Tensor, new: Tensor, decay: float, step: int) -> Tensor:
    """A moving average, without the bias of its start at zero."""
    return old.lerp(new, (1 - decay) / (1 - decay ** (step + 1)))


def _start(block: AttackProblem, ball: Ball) -> Tensor:
    """A step along the shared gradient, from a little noise, which gets off a point that has no gradient."""
    assert block.first_gradient is not None
    noisy = ball.centre.lerp(ball.random(block.keys, "screening"), 0.25)
    return ball.step(noisy, block.first_gradient.float(), 1)


def near_misses(
    block: AttackProblem, results: WorstResults, level: Tensor, norm: str | None
) -> tuple[AttackProblem, Tensor]:
    """Attack each sample at its `level`, and return those that nearly broke, with their levels."""
    ball = block.ball(norm, results.radii[level])
    recorder = Recorder(results, block.rows, level, repeats=pace(block.pixels).stacked)
    state = AdamAscent.at(ball, _start(block, ball))
    end = attack_loop(state, block, recorder, stop_when_broken=True)
    kept = end.positions
    near = results.nearly_broken(block.rows, level, NEAR_MISS)
    if len(kept):
        # Where outputs are flat, the margin overstates what is left.
        enlarged = ball.centre[kept].lerp(end.points, 1 + NEAR_MISS).clamp_(0, 1)
        near[kept] |= block[kept].evaluate(enlarged).margin > 0
    near = (near & (results.margin[level, block.rows] <= 0)).nonzero()[:, 0]
    return block[near], level[near]
