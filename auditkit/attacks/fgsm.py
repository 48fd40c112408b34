"""One-step attacks: FGSM (Goodfellow and others, 2015) and FFGSM (Wong and others, 2020)."""

from dataclasses import dataclass, replace

from torch import Tensor

from auditkit.attacks.ball import Ball
from auditkit.attacks.base import Budgets
from auditkit.attacks.curves import WorstResults
from auditkit.attacks.loop import AttackState, GradientAscent
from auditkit.attacks.loop_attack import LoopAttack
from auditkit.attacks.problem import AttackProblem


@dataclass(frozen=True)
class FGSM(LoopAttack):
    """One step of the whole budget along the sign of the gradient.

    Args:
        eps: One L∞ budget or several, in pixels from 0 to 1. By default `BUDGETS`.
    """

    eps: Budgets | None = None

    stops_when_broken = False

    def start(self, ball: Ball, keys: Tensor) -> Tensor:
        return ball.centre

    def initial_state(self, ball: Ball, keys: Tensor, start: Tensor, warm_steps: int = 0) -> AttackState:
        return GradientAscent(ball, start, 1, [1])

    def attack_block(self, block: AttackProblem, results: WorstResults) -> None:
        # The gradient at the clean image serves every budget, so the loop's one step needs no gradient of its own.
        for level in results.attacked_levels:
            results.update(block.rows, level, block.evaluate_one_step("Linf", results.radii[level]))
        alternative = block.objective.alternative()
        if alternative is None:
            return
        unbroken = results.survived(block.rows) > results.first
        if not unbroken.any():
            return
        block = replace(block, objective=alternative)[unbroken].with_first_pass(gradient=True)
        for level in results.attacked_levels:
            block = block[results.survived(block.rows) > level]
            if len(block):
                results.update(block.rows, level, block.evaluate_one_step("Linf", results.radii[level]))


@dataclass(frozen=True)
class FFGSM(LoopAttack):
    """One step of 1.25 budgets from a random start.

    Args:
        eps: One L∞ budget or several, in pixels from 0 to 1. By default `BUDGETS`.
    """

    eps: Budgets | None = None

    stops_when_broken = False

    def initial_state(self, ball: Ball, keys: Tensor, start: Tensor, warm_steps: int = 0) -> AttackState:
        return GradientAscent(ball, start, 1, [1.25])
