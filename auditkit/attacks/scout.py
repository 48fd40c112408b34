"""Cheap looks ahead, which spare most samples most of a search."""

import torch

from auditkit.attacks.ball import dot
from auditkit.attacks.curves import Record
from auditkit.attacks.victim import Victim


def bracket(block: Victim, record: Record, norm: str | None) -> None:
    """Take one step along the first gradient, from the budget at which a linear model would break upward.

    That costs no gradients, and tells the search where to begin.
    """
    assert block.slope is not None
    slope = block.slope.float()
    guess = -record.clean[block.rows] / dot(slope, block.ball(norm, 1).steepest(slope))
    level = torch.searchsorted(record.radii, guess.nan_to_num()).clamp(record.first, len(record.levels) - 1)
    while (going := level < record.survived(block.rows)).any():
        block, level, slope = block[going], level[going], slope[going]
        record.note(block.rows, level, block.ask(block.ball(norm, record.radii[level]).corner(slope)))
        level = level + 1
