"""Projected gradient descent and its variants, with torchattacks' starts and step sizes."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from torch import Tensor

from auditkit.attacks import seeded_random
from auditkit.attacks.ball import Ball
from auditkit.attacks.curves import WorstResults
from auditkit.attacks.early_stopping import EarlyStoppingAscent
from auditkit.attacks.gradients import Function
from auditkit.attacks.iterative import IterativeAttack
from auditkit.attacks.loop import AttackState, GradientAscent, Recorder, attack_loop
from auditkit.attacks.pacing import pace
from auditkit.attacks.problem import AttackProblem, Divergence
from auditkit.core.errors import InputError
from auditkit.losses import Objective, squared_distance


@dataclass(frozen=True)
class PGD(IterativeAttack):
    """Signed gradient steps from a random start (Madry and others, 2018).

    Args:
        eps: One L∞ budget or several, in pixels from 0 to 1. By default `BUDGETS`.
        steps: The number of iterations at one budget.
        step: The step size, as a share of the budget. By default it is a quarter for ten steps or more, and an
            audit uses a decaying step size and early stopping, which is faster and stronger.

    >>> PGD(eps=[2 / 255, 8 / 255], steps=10).name
    'PGD'
    """

    step: float | None = None

    default_step: ClassVar[float] = 0.25  # for ten steps or more

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step is not None and not 1 <= self.step * self.steps < np.inf:
            raise InputError(
                f"Found step={self.step:g}, with which {self.steps} steps cannot reach the budget; "
                "step is a share of the budget, such as 0.25."
            )

    def initial_state(self, ball: Ball, keys: Tensor, start: Tensor, warm_steps: int = 0) -> AttackState:
        steps = warm_steps or self.steps
        if warm_steps:
            return GradientAscent(
                ball, start, steps, [0.5 if step < steps * 2 / 3 else 0.25 for step in range(steps)]
            )
        return GradientAscent(
            ball, start, steps, [self.step or self.default_step * max(10 / steps, 1)] * steps
        )

    def try_budget(self, block: AttackProblem, results: WorstResults, level: Tensor) -> None:
        """Take the first step along the shared gradient, and the rest with a decaying step size."""
        assert block.first_gradient is not None
        gradient = block.first_gradient.float()
        textbook = ~gradient.flatten(1).any(dim=1) | (self.step is not None)
        if textbook.any():
            self.run(block[textbook], results, level[textbook], stop_when_broken=True)
            block, level, gradient = block[~textbook], level[~textbook], gradient[~textbook]
        if len(block):
            ball = block.ball(self.norm, results.radii[level])
            start = ball.step(ball.centre.lerp(self.start(ball, block.keys), 0.25), gradient, 1)
            step_sizes = [
                1 if step == 1 else 0.5 if step <= 0.4 * self.steps else 0.25 for step in range(1, self.steps)
            ]
            # With a budget or two there is little time to save, so every step is taken.
            ascent = EarlyStoppingAscent if len(self.levels) > 2 else GradientAscent
            state = ascent(ball, start, len(step_sizes), step_sizes)
            recorder = Recorder(results, block.rows, level, pace(block.pixels).stacked)
            attack_loop(state, block, recorder, stop_when_broken=True)


@dataclass(frozen=True)
class PGDL2(PGD):
    """PGD with budgets and steps measured by Euclidean length over the whole image. The default step is 0.2."""

    default_step = 0.2

    @property
    def norm(self) -> str:
        return "L2"


@dataclass(frozen=True)
class BIM(PGD):
    """The basic iterative method: PGD from the clean image, with the same arguments."""

    def start(self, ball: Ball, keys: Tensor) -> Tensor:
        return ball.centre


@dataclass(frozen=True)
class TPGD(PGD):
    """PGD that ignores the truth, and pushes the outputs away from the clean ones.

    Args:
        divergence: A function of the outputs and the clean outputs that gives N losses. By default it is the
            task's own or, with a plain loss, the squared distance. The other arguments are PGD's.
    """

    divergence: Divergence | None = field(default=None, kw_only=True)

    @property
    def direct(self) -> bool:
        return False

    def start(self, ball: Ball, keys: Tensor) -> Tensor:
        return ball.project(ball.centre + 0.001 * seeded_random.normal(keys, ball.centre.shape[1:], "TPGD"))

    def loss(self, model: Function, pixels: Tensor, loss: Function) -> Function:
        divergence = self.divergence or (loss.divergence if isinstance(loss, Objective) else squared_distance)
        clean = model(pixels)
        return lambda outputs: divergence(outputs, clean)

    def prepare(self, problem: AttackProblem) -> AttackProblem:
        problem = replace(
            super().prepare(problem), divergence=self.divergence or problem.objective.divergence
        )
        return problem.with_first_pass(True, lambda block: self.start(block.ball("Linf", 1), block.keys))
