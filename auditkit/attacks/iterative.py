"""Base classes for attacks of many steps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from torch import Tensor

from auditkit.attacks.ball import Ball
from auditkit.attacks.base import Budgets, check_steps
from auditkit.attacks.budget_search import WARM_SHARE, ascend_budgets, search_budgets, verify_search
from auditkit.attacks.curves import WorstResults
from auditkit.attacks.loop import AttackState
from auditkit.attacks.loop_attack import LoopAttack
from auditkit.attacks.problem import AttackProblem


@dataclass(frozen=True)
class IterativeAttack(LoopAttack):
    """An attack of many steps, whose curve is filled by the budget search. A subclass defines `initial_state`.

    Args:
        eps: One budget or several, in pixels from 0 to 1. By default `BUDGETS`, or `L2_BUDGETS` in L2.
        steps: The number of iterations at one budget.
    """

    eps: Budgets | None = None
    steps: int = 10

    def __post_init__(self) -> None:
        check_steps(self.steps)
        super().__post_init__()

    @property
    def passes(self) -> float:
        return self.steps

    @property
    def regression_passes(self) -> float:
        return self.steps * max(WARM_SHARE * len(self.levels), 1)

    def attack_all(
        self, problem: AttackProblem, results: WorstResults, advance: Callable[[int], None]
    ) -> None:
        super().attack_all(problem, results, advance)
        if not problem.objective.is_regression:
            verify_search(self, problem, results)

    def attack_block(self, block: AttackProblem, results: WorstResults) -> None:
        if block.objective.is_regression:
            ascend_budgets(self, self.steps, block, results)
        else:
            search_budgets(self, block, results)


@dataclass(frozen=True, eq=False)
class _UpdateRule(AttackState):
    update: Callable[[Ball, Tensor, Tensor, int], Tensor]

    def advance(self, step: int, loss: Tensor, gradient: Tensor | None) -> Self:
        assert gradient is not None
        return replace(self, point=self.ball.project(self.update(self.ball, self.point, gradient, step)))


@dataclass(frozen=True)
class GradientAttack(IterativeAttack):
    """The base class for a gradient attack of your own: define `update`. It takes `eps` and `steps`.

    >>> import torch
    >>> class Decaying(GradientAttack):
    ...     def update(self, ball, images, gradient, step):
    ...         return images + ball.radius * gradient.sign() * 2 / (step + 1)
    >>> Decaying(eps=0.25).perturb(lambda x: x, torch.full((1, 1, 1, 2), 0.5), torch.sum)
    tensor([[[[0.7500, 0.7500]]]])
    """

    thread_safe = False  # a user's `update` may draw from a global generator

    def update(self, ball: Ball, images: Tensor, gradient: Tensor, step: int) -> Tensor:
        """The next images, which are then projected into the budget, the mask and [0, 1].

        Args:
            ball: The clean images as `centre`, and each one's budget as `radius`, N×1×1×1.
            images: The present images, N×C×H×W floats in [0, 1]. N falls as samples break.
            gradient: That of the loss to maximise, at `images` and of their shape.
            step: The iteration, from 0.
        """
        raise NotImplementedError(f"{self.title} must define update(ball, images, gradient, step).")

    def initial_state(self, ball: Ball, keys: Tensor, start: Tensor, warm_steps: int = 0) -> AttackState:
        return _UpdateRule(ball, start, warm_steps or self.steps, self.update)
