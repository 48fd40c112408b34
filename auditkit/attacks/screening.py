"""A short, strong ascent that finds out which samples are worth a long attack."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor

from auditkit.attacks.ball import Ball, dot
from auditkit.attacks.budget_search import WIDEST_RISE
from auditkit.attacks.curves import WorstResults
from auditkit.attacks.early_stopping import out_of_reach
from auditkit.attacks.gradients import Evaluation, Evaluator
from auditkit.attacks.loop import AttackState, Recorder, attack_loop
from auditkit.attacks.pacing import pace
from auditkit.attacks.problem import AttackProblem

STEPS = 30
MOMENTUM = 0.3  # Adam's first decay rate
NEAR_MISS = 0.035  # of the clean margin, or of the perturbation
LEADS_BACK = 0.2  # the least share of the steepest ascent that a step toward the first start gains
WARM_STEPS = 4.6  # in a regression, at a budget of one grey level; they grow with its square root


@dataclass(frozen=True)
class Schedule:
    """Step sizes are shares of the budget. Steps across the whole ball get out of the dead ends of small ones."""

    first_step: float
    last_step: float
    scale_momentum: float  # Adam's second decay rate


COLD, WARM = Schedule(4.0, 0.15, 0.8), Schedule(2.0, 0.2, 0.5)


@dataclass(frozen=True, eq=False)
class AdamAscent(AttackState):
    """Adam's steps in L∞ and plain momentum in L2, with a step size that falls evenly."""

    mean: Tensor  # the moving averages of the gradient
    square: Tensor  # and of its square
    best_loss: Tensor  # N, up to the last step
    earlier_best_loss: Tensor  # and up to the one before
    schedule: Schedule = COLD
    earlier_steps: int = 0  # at smaller budgets, whose gradients are in the averages

    @classmethod
    def at(cls, ball: Ball, start: Tensor) -> Self:
        zero = torch.zeros_like(ball.radius)
        lowest = zero.flatten() - math.inf
        return cls(ball, start, STEPS, zero, zero, lowest, lowest)

    def advance(self, step: int, loss: Tensor, gradient: Tensor | None) -> Self:
        assert gradient is not None
        # Gradients of one size count alike, however flat the outputs are where each was taken.
        gradient = gradient / gradient.abs().mean(dim=(1, 2, 3), keepdim=True).clamp(min=1e-37)
        ball, schedule, taken = self.ball, self.schedule, self.earlier_steps + step
        mean = _average(self.mean, gradient, MOMENTUM, taken)
        square = _average(self.square, gradient.square(), schedule.scale_momentum, taken)
        size = schedule.first_step + (schedule.last_step - schedule.first_step) * step / self.steps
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


def _starts(block: AttackProblem, ball: Ball) -> tuple[Tensor, Tensor]:
    """The images to start from, and whose they are: one for each sample, and a second for some.

    The first is a step along the shared gradient, from a little noise, which gets off a point that has no gradient.
    But the loss may rise further on the opposite side of the ball, as it often does for capsule networks. So where
    the gradient there does not lead back, the second is a step along that.
    """
    assert block.first_gradient is not None
    shared = block.first_gradient.float()
    noisy = ball.centre.lerp(ball.random(block.keys, "screening"), 0.25)
    opposite = block.evaluate(ball.corner(-shared), gradient=True).gradient
    assert opposite is not None
    back, onward = (dot(opposite, ball.steepest(each)) for each in (shared, opposite))
    twice = (back < LEADS_BACK * onward).nonzero()[:, 0]
    starts = torch.cat([ball.step(noisy, shared, 1), ball[twice].corner(opposite[twice])])
    return starts, torch.cat([torch.arange(len(block), device=twice.device), twice])


def near_misses(
    block: AttackProblem, results: WorstResults, level: Tensor, norm: str | None
) -> tuple[AttackProblem, Tensor]:
    """Attack each sample at its `level`, and return those that nearly broke, with their levels."""
    ball = block.ball(norm, results.radii[level])
    starts, owners = _starts(block, ball)
    repeats = len(owners) > len(block) or pace(block.pixels).stacked
    recorder = Recorder(results, block.rows[owners], level[owners], repeats)
    end = attack_loop(AdamAscent.at(ball[owners], starts), block[owners], recorder, stop_when_broken=True)
    kept = owners[end.positions]
    near = results.nearly_broken(block.rows, level, NEAR_MISS).float()
    if len(kept):
        # Where outputs are flat, the margin overstates what is left.
        enlarged = ball.centre[kept].lerp(end.points, 1 + NEAR_MISS).clamp_(0, 1)
        near.index_add_(0, kept, (block[kept].evaluate(enlarged).margin > 0).float())
    rows = ((near > 0) & (results.margin[level, block.rows] <= 0)).nonzero()[:, 0]
    return block[rows], level[rows]


def rise_gently(budgets: Sequence[float], grey_level: float) -> bool:
    """Whether each budget can be warm-started: the first from the clean gradient, and the rest from the one below."""
    return budgets[0] <= grey_level and all(high <= WIDEST_RISE * low for low, high in pairwise(budgets))


def near_misses_on_the_way_up(
    block: AttackProblem, results: WorstResults, norm: str | None
) -> tuple[AttackProblem, Tensor]:
    """For regression: one ascent through all the budgets. A sample comes once for each at which it nearly failed."""
    assert block.first_gradient is not None
    ball = block.ball(norm, results.levels[results.first])
    state: AttackState = replace(
        AdamAscent.at(ball, ball.corner(block.first_gradient.float())), schedule=WARM, steps=0
    )
    for position in results.attacked_levels:
        assert isinstance(state, AdamAscent)
        ball = block.ball(norm, results.levels[position])
        start = ball.project(ball.centre.lerp(state.point, ball.radius / state.ball.radius))
        steps = min(math.ceil(WARM_STEPS * math.sqrt(results.levels[position] / ball.grey_level)), STEPS)
        state = replace(
            state, ball=ball, point=start, steps=steps, earlier_steps=state.earlier_steps + state.steps
        )
        state = attack_loop(
            state, block, Recorder(results, block.rows, torch.full_like(block.rows, position))
        ).state
    levels = torch.arange(results.first, len(results.levels), device=block.rows.device)
    level, rows = results.nearly_broken(block.rows, levels[:, None], NEAR_MISS).nonzero().unbind(dim=1)
    return block[rows], level + results.first
