"""Cheap looks ahead, which spare most samples most of a search."""

from dataclasses import dataclass

import torch
from torch import Tensor

from auditkit.attacks.ball import dot, each
from auditkit.attacks.curves import Record
from auditkit.attacks.loop import Ascent
from auditkit.attacks.problem import Answer, Victim


def bracket(block: Victim, record: Record, norm: str | None) -> None:
    """Take one step along the first gradient, from the budget at which a linear model would break upward.

    That costs no gradients, and tells the search where to begin.
    """
    assert block.slope is not None
    slope = block.slope.float()
    guess = -record.clean[block.rows] / dot(slope, block.ball(norm, 1).steepest(slope))
    level = torch.searchsorted(record.radii, guess.nan_to_num()).clamp(record.first, len(record.levels) - 1)
    while len(going := (level < record.survived(block.rows)).nonzero()[:, 0]):
        block, level = block[going], level[going]
        record.note(block.rows, level, block.leap(norm, record.radii[level]))
        level = level + 1


@dataclass(frozen=True, eq=False)
class Scout(Ascent):
    """An ascent that leaves a sample once it has survived something stronger than the remaining steps.

    The gradient says how much any other point within the budget could add, and how much enlarging the present
    perturbation would. The perturbation is enlarged, beyond the budget, until it is worth several times the
    former, and tried. The enlargement is a ratio of slopes and the verdict is the model's own, so outputs that
    are flat far from the threshold cannot pass for safety. An attack that has not converged is never cut short.
    """

    def cleared(self, step: int, victim: Victim, answer: Answer) -> Tensor:
        assert answer.gradient is not None
        change = self.point - self.ball.centre
        held = dot(answer.gradient, change)
        spare = dot(answer.gradient, self.ball.corner(answer.gradient) - self.point).clamp(min=0)
        extra = 0.1 + 3 * 0.06 ** (step / self.steps) * spare / held
        hopeful = (held > 0) & (extra < 1) & (answer.damage <= 0)
        if victim.divergence is None:
            hopeful &= answer.damage + extra * held < 0  # spares a trial that would probably fail
        if len(rows := hopeful.nonzero()[:, 0]):
            beyond = self.point[rows] + each(extra[rows]) * change[rows]
            hopeful[rows] = victim[rows].ask(beyond.clamp_(0, 1)).damage <= 0
        return hopeful
