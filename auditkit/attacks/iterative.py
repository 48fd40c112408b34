"""Attacks that walk from a start, and the three ways in which their curves are filled."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from auditkit.attacks.ball import Ball
from auditkit.attacks.base import Attack, Budgets, check_steps
from auditkit.attacks.curves import Record
from auditkit.attacks.early_stopping import bracket
from auditkit.attacks.loop import Ascent, Walk, follow
from auditkit.attacks.masks import draw_mask
from auditkit.attacks.problem import Function, Victim, differentiate
from auditkit.core.errors import InputError

WARM_SHARE = 0.3  # of an attack's steps, at a budget that starts from the one below


@dataclass(frozen=True)
class Stepwise(Attack):
    def start(self, ball: Ball, keys: Tensor) -> Tensor:
        return ball.random(keys, self.title)

    def walk(self, ball: Ball, keys: Tensor, start: Tensor, warm: int = 0) -> Walk:
        """The whole attack or, from a start that is already near the worst point, `warm` steps of it."""
        raise NotImplementedError

    def loss(self, model: Function, pixels: Tensor, loss: Function) -> Function:
        return loss

    @torch.no_grad()
    def perturb(
        self,
        model: Function,
        pixels: Tensor,
        loss: Function,
        *,
        keys: Tensor | np.ndarray | None = None,
        start: Tensor | None = None,
    ) -> Tensor:
        """Run the attack's one budget to the end, and return the perturbed images.

        `model` is any function of `pixels`, which are N×C×H×W floats in [0, 1]. `loss` turns its outputs into
        what the attack raises; APGD and Square need a value for each sample. Random draws follow `keys`, an
        integer for each sample, or else torch's generator. `start` replaces the attack's own first point.

        >>> from auditkit.attacks import PGD
        >>> PGD(eps=0.25).perturb(lambda x: x, torch.full((1, 1, 1, 2), 0.5), torch.sum)
        tensor([[[[0.7500, 0.7500]]]])
        """
        if len(self.levels) != 1:
            raise InputError(
                f"perturb runs one budget, and this {self.title} has {len(self.levels)}; give one."
            )
        if pixels.ndim != 4 or not pixels.is_floating_point():
            raise InputError(
                f"Found {pixels.dtype} {tuple(pixels.shape)}; perturb takes N×C×H×W floats in [0, 1]."
            )
        count, device = len(pixels), pixels.device
        keys = (
            torch.randint(2**62, (count,), device=device)
            if keys is None
            else torch.as_tensor(keys).to(device)
        )
        mask = draw_mask(self.mask, pixels) if self.mask else None
        ball = Ball(pixels.detach(), pixels.new_full((count, 1, 1, 1), self.levels[0]), self.norm, mask)
        return self.finish(model, ball, self.loss(model, pixels, loss), keys, start)

    def finish(
        self, model: Function, ball: Ball, loss: Function, keys: Tensor, start: Tensor | None = None
    ) -> Tensor:
        """Take every step without looking at the results, so that a GPU never waits for the host."""
        walk = self.walk(ball, keys, self.start(ball, keys) if start is None else start)
        for step in range(walk.steps):
            if walk.uses_gradient:
                _, losses, gradient = differentiate(model, loss, walk.point)
                walk = walk.advance(step, losses, gradient)
            else:
                walk = walk.advance(step, loss(model(walk.point)), None)
        return walk.point if isinstance(walk, Ascent) else walk.result(loss(model(walk.point)))

    def run(self, block: Victim, record: Record, level: Tensor, stop: bool) -> Tensor:
        """The whole attack, from its own start, with each sample at its own level."""
        ball = block.ball(self.norm, record.radii[level])
        return follow(self.walk(ball, block.keys, self.start(ball, block.keys)), block, record, level, stop)

    def attack(self, block: Victim, record: Record) -> None:
        for level in range(record.first, len(record.levels)):
            self.run(block, record, torch.full_like(block.rows, level), stop=False)


@dataclass(frozen=True)
class Iterative(Stepwise):
    """An attack of many steps, which is too dear to run in full at every budget."""

    eps: Budgets | None = None
    steps: int = 10

    def __post_init__(self) -> None:
        check_steps(self.steps)
        super().__post_init__()

    def trace(self, victim: Victim, record: Record, advance: Callable[[int], None]) -> None:
        super().trace(victim, record, advance)
        if victim.objective.is_regression:
            return
        # The search takes survival at one budget as survival at all below, and may cut a run short. A few
        # samples get the whole attack, at the last budget that they survived or the one below. If that breaks
        # any of them, every sample gets the whole attack at every budget.
        survived = record.survived(victim.rows)
        assumed = (survived > record.first) & record.clean.isfinite()
        if not len(few := victim.few(assumed)):
            return
        below = torch.arange(len(few), device=survived.device) % 2
        self.run(few, record, (survived[few.rows] - 1 - below).clamp(min=record.first), stop=True)
        if (record.survived(victim.rows) < survived).any():
            for block in victim[assumed].blocks():
                for level in range(record.first, len(record.levels)):
                    if len(left := block[record.survived(block.rows) > level]):
                        self.run(left, record, torch.full_like(left.rows, level), stop=True)

    def attack(self, block: Victim, record: Record) -> None:
        (self._climb if block.objective.is_regression else self._search)(block, record)

    def settle(self, block: Victim, record: Record, level: Tensor) -> None:
        """Find out whether each sample breaks at its level."""
        self.run(block, record, level, stop=True)

    def _search(self, block: Victim, record: Record) -> None:
        """Go down from the least budget known to break a sample, as only its one survival is dear."""
        if block.slope is not None:
            bracket(block, record, self.norm)
        level = record.survived(block.rows) - 1
        going = level >= record.first
        while going.any():
            block, level = block[going], level[going]
            self.settle(block, record, level)
            below = record.survived(block.rows) - 1
            level, going = below, (below < level) & (below >= record.first)

    def _climb(self, block: Victim, record: Record) -> None:
        """Go up the budgets, starting each from the last one's perturbation, enlarged."""
        # Within a grey level a model is nearly linear, so its clean gradient is as good as a rung below.
        near = (1 if self.norm == "Linf" else block.pixels[0].numel() ** 0.5) / 255
        warm = min(max(math.ceil(WARM_SHARE * self.steps), 3), self.steps)
        change, last = None, 0.0
        for place, budget in list(enumerate(record.levels))[record.first :]:
            ball, level = block.ball(self.norm, budget), torch.full_like(block.rows, place)
            start, linear = None, block.slope is not None and budget <= near
            if change is not None and budget <= 2.5 * last:
                start = ball.project(ball.centre + change * (budget / last))
            elif linear and block.slope is not None:
                start = ball.corner(block.slope.float())
            if start is None:
                end = self.run(block, record, level, stop=False)
            else:
                # The loss bends most at the largest budget, and least at the smallest ones.
                share = 2 / 3 if linear else 5 / 3 if budget == record.levels[-1] else 1
                walk = self.walk(ball, block.keys, start, min(math.ceil(share * warm), self.steps))
                end = follow(walk, block, record, level, stop=False)
            change, last = end - ball.centre, budget
