"""The attack loop: ask the model, note what it said, and take a step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from torch import Tensor

from auditkit.attacks.ball import Ball
from auditkit.attacks.curves import Record
from auditkit.attacks.problem import Answer, Victim
from auditkit.losses import Rows


@dataclass(frozen=True, eq=False)
class Walk(Rows):
    """Where an attack stands for each sample."""

    ball: Ball
    point: Tensor  # the next images to try
    steps: int

    uses_gradient: ClassVar[bool] = True

    def advance(self, step: int, loss: Tensor, gradient: Tensor | None) -> Self:
        """Move on, given the loss and its gradient at `point`."""
        raise NotImplementedError

    def result(self, loss: Tensor) -> Tensor:
        """The images to end on, given the loss at `point`."""
        return self.point

    def cleared(self, step: int, victim: Victim, answer: Answer) -> Tensor | bool:
        """The samples that need no more steps, though they are not broken."""
        return False


@dataclass(frozen=True, eq=False)
class Ascent(Walk):
    """Projected gradient ascent, with each stride a share of the budget."""

    strides: Sequence[float]

    def advance(self, step: int, loss: Tensor, gradient: Tensor | None) -> Self:
        assert gradient is not None
        return replace(self, point=self.ball.step(self.point, gradient, self.strides[step]))


def follow(walk: Walk, victim: Victim, record: Record, level: Tensor, stop: bool) -> Tensor:
    """Take a walk's steps, each sample at its own level. With `stop`, a sample leaves when it breaks.

    Returns the images that the remaining samples end on.
    """
    for step in range(walk.steps):
        answer = victim.ask(walk.point, gradient=walk.uses_gradient)
        record.note(victim.rows, level, answer)
        done = (answer.damage > 0) | walk.cleared(step, victim, answer) if stop else None
        if done is not None and len(left := (~done).nonzero()[:, 0]) < len(victim):
            if not len(left):
                return walk.point[left]
            walk, victim, level, answer = walk[left], victim[left], level[left], answer[left]
        walk = walk.advance(step, answer.loss, answer.gradient)
    answer = victim.ask(walk.point)
    record.note(victim.rows, level, answer)
    return walk.result(answer.loss)
