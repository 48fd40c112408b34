"""`LoopAttack`: an attack that runs in the attack loop, and so has `perturb`."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from auditkit.attacks.ball import Ball
from auditkit.attacks.base import Attack
from auditkit.attacks.curves import WorstResults
from auditkit.attacks.gradients import Function, LossEvaluator
from auditkit.attacks.loop import AttackState, Recorder, attack_loop
from auditkit.attacks.masks import draw_mask
from auditkit.attacks.pacing import pace
from auditkit.attacks.problem import AttackProblem
from auditkit.core.errors import InputError


@dataclass(frozen=True)
class LoopAttack(Attack):
    """An attack that is defined by its first images and its `AttackState`. An audit runs it at every budget."""

    thread_safe = True

    def start(self, ball: Ball, keys: Tensor) -> Tensor:
        """The first images, N×C×H×W: by default uniform in `ball`, seeded by N integer `keys`."""
        return ball.random(keys, self.title)

    def initial_state(self, ball: Ball, keys: Tensor, start: Tensor, warm_steps: int = 0) -> AttackState:
        """The state for the whole attack or, from a `start` that is nearly optimal already, for `warm_steps`."""
        raise NotImplementedError

    def loss(self, model: Function, pixels: Tensor, loss: Function) -> Function:
        """What `perturb` maximises, given the caller's loss."""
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

        Args:
            model: Any function of `pixels`. Its mode is not changed.
            pixels: N×C×H×W floats in [0, 1].
            loss: Turns the model's outputs into what is maximised. APGD and Square need a value for each sample.
            keys: N integers, which seed each sample's random numbers. By default torch's generator draws them.
            start: N×C×H×W images, in place of the attack's own first ones.

        Returns:
            Images like `pixels`, within the budget of them.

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
        return self.maximise(model, ball, self.loss(model, pixels, loss), keys, start)

    def maximise(
        self, model: Function, ball: Ball, loss: Function, keys: Tensor, start: Tensor | None = None
    ) -> Tensor:
        """`perturb` within a given `ball`."""
        state = self.initial_state(ball, keys, self.start(ball, keys) if start is None else start)
        return attack_loop(state, LossEvaluator(model, loss)).points

    def run(
        self,
        block: AttackProblem,
        results: WorstResults,
        level: Tensor,
        stop_when_broken: bool,
        repeats: bool = False,
    ) -> Tensor:
        """The whole attack in an audit. `level` holds each sample's position among the budgets.

        With `repeats`, a sample may come more than once in `block`.
        """
        ball = block.ball(self.norm, results.radii[level])
        state = self.initial_state(ball, block.keys, self.start(ball, block.keys))
        recorder = Recorder(results, block.rows, level, repeats or pace(block.pixels).stacked)
        return attack_loop(state, block, recorder, stop_when_broken=stop_when_broken).points

    def try_budget(self, block: AttackProblem, results: WorstResults, level: Tensor) -> None:
        """One trial of the budget search: find out whether each sample breaks at its `level`."""
        self.run(block, results, level, stop_when_broken=True)

    def attack_block(self, block: AttackProblem, results: WorstResults) -> None:
        for level in results.attacked_levels:
            self.run(block, results, torch.full_like(block.rows, level), stop_when_broken=False)
