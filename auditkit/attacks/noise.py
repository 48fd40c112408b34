"""Gaussian noise, as a baseline for attacks."""

from dataclasses import dataclass

from torch import Tensor

from auditkit.attacks import seeded_random
from auditkit.attacks.ball import Ball
from auditkit.attacks.base import Budgets
from auditkit.attacks.curves import WorstResults
from auditkit.attacks.loop import AttackState, GradientAscent
from auditkit.attacks.loop_attack import LoopAttack
from auditkit.attacks.problem import AttackProblem
from auditkit.core.conditions import ConditionKind


@dataclass(frozen=True)
class GN(LoopAttack):
    """Gaussian noise.

    Args:
        std: One standard deviation or several, in pixels from 0 to 1.
    """

    std: Budgets = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)

    budget_field = "std"
    access = ConditionKind.NOISE
    stops_when_broken = False

    @property
    def norm(self) -> None:
        return None

    def start(self, ball: Ball, keys: Tensor) -> Tensor:
        return ball.project(
            ball.centre + ball.radius * seeded_random.normal(keys, ball.centre.shape[1:], "GN")
        )

    def initial_state(self, ball: Ball, keys: Tensor, start: Tensor, warm_steps: int = 0) -> AttackState:
        return GradientAscent(ball, start, 0, [])

    def attack_block(self, block: AttackProblem, results: WorstResults) -> None:
        ball, noise = block.ball(None, 1), seeded_random.normal(block.keys, block.pixels.shape[1:], "GN")
        for level in results.attacked_levels:
            points = ball.project((results.levels[level] * noise).add_(ball.centre))
            # Noise has no bound to keep, and rounding it toward zero would weaken it.
            results.update(
                block.rows,
                level,
                block.evaluate(points.mul_(255).round_().div_(255) if block.takes_uint8 else points),
            )
