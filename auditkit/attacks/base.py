"""What every attack has: budgets, a name, an aim and a mask."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import accumulate
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from auditkit.attacks.curves import WorstResults
from auditkit.attacks.masks import checked_mask, draw_mask
from auditkit.attacks.problem import AttackProblem
from auditkit.core.caveats import Caveat
from auditkit.core.conditions import ConditionKind
from auditkit.core.errors import InputError, unknown
from auditkit.losses import AIMS, Objective, objective_type
from auditkit.models.threads import spread_model
from auditkit.tasks import Task

Budgets = float | Sequence[float]

BUDGETS = tuple(level / 255 for level in (0.5, 1, 2, 4, 8, 16))
L2_BUDGETS = (0.0625, 0.125, 0.25, 0.5, 1.0, 2.0)
GREY_LEVEL = (1 - 1e-4) / 255  # one step of a uint8 pixel, less what rounding forgives


def check_steps(steps: object) -> None:
    if not isinstance(steps, Integral) or int(steps) < 1:
        raise InputError(f"Found steps={steps!r}; give a whole number from 1.")


@dataclass(frozen=True)
class ThreatModel:
    """What an attacker may change, and to what end."""

    norm: str | None
    aim: str | None
    mask: Any


@dataclass(frozen=True)
class Attack:
    """The base class of all attacks, with the keywords that they share.

    Args:
        name: The condition's name in a report. By default it is the class's, with the aim and the mask.
        aim: "miss" or "false_alarm" for drowsiness; "dodging" or "impersonation" for embeddings.
        mask: Confines the changes to "eyes", to a box (left, top, right, bottom) in fractions of the model's
            input, or to the true part of an H×W array.
    """

    _: KW_ONLY
    name: str = ""
    aim: str | None = None
    mask: Any = None

    budget_field: ClassVar[str] = "eps"
    access: ClassVar[ConditionKind] = ConditionKind.GRADIENT  # or GRADIENT_FREE, TRANSFER or NOISE
    stops_when_broken: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = False  # whether several blocks may be attacked at once

    def __post_init__(self) -> None:
        if self.norm not in ("Linf", "L2") and self.access != ConditionKind.NOISE:
            raise unknown("norm", self.norm, ("Linf", "L2"))
        object.__setattr__(self, self.budget_field, self._checked(getattr(self, self.budget_field)))
        if self.aim is not None and self.aim not in AIMS:
            raise unknown("aim", self.aim, AIMS)
        if self.mask is not None:
            object.__setattr__(self, "mask", checked_mask(self.mask))
        if not self.name:
            details = [self.aim, self.mask and (self.mask if self.mask == "eyes" else "masked")]
            suffix = f" ({', '.join(filter(None, details))})" if any(details) else ""
            object.__setattr__(self, "name", self.title + suffix)

    def _checked(self, budgets: Any) -> tuple[float, ...]:
        values = np.atleast_1d((L2_BUDGETS if self.norm == "L2" else BUDGETS) if budgets is None else budgets)
        most = math.inf if self.norm == "L2" else 1
        found = f"Found {self.budget_field}={budgets!r} for {self.title}"
        if values.dtype.kind not in "iuf" or values.ndim > 1 or not values.size:
            raise InputError(f"{found}; give a number or a list of numbers, such as [2 / 255, 8 / 255].")
        if not (np.isfinite(values) & (values >= 0) & (values <= most)).all():
            raise InputError(
                f"{found}; budgets are in pixels from 0 to 1, so write 8 / 255 for 8 grey levels."
            )
        return tuple(sorted(set(values.astype(float).tolist())))

    @property
    def norm(self) -> str | None:
        return "Linf"

    @property
    def title(self) -> str:
        return type(self).__name__

    @property
    def levels(self) -> tuple[float, ...]:
        return getattr(self, self.budget_field)

    @property
    def regression_passes(self) -> float:
        """`passes` for keypoints, where no sample is left early."""
        return self.passes

    @property
    def passes(self) -> float:
        """About how often the model sees a sample, over all budgets."""
        return len(self.levels) * getattr(self, "steps", 1)

    @property
    def white_box(self) -> bool:
        """Whether it uses the model's own gradients."""
        return self.access == ConditionKind.GRADIENT

    @property
    def kind(self) -> ConditionKind:
        if self.access == ConditionKind.NOISE:
            return self.access
        if self.mask:
            return ConditionKind.MASKED
        if self.aim:
            return ConditionKind.AIMED
        return ConditionKind.INDIRECT if self.white_box and not self.direct else self.access

    @property
    def direct(self) -> bool:
        """Whether it spends its whole budget on making the model fail, so that surviving it means something."""
        return True

    @property
    def limitation(self) -> Caveat | None:
        """Why its curve cannot be relied on for any model, if it cannot."""
        return None

    @property
    def threat_model(self) -> ThreatModel:
        """Attacks can be compared where this is equal."""
        return ThreatModel(self.norm, self.aim, self.mask)

    def check(self, task: Task) -> None:
        """Raise an InputError if this attack does not fit `task`."""
        objective_type(task).check_aim(self.aim)

    def at(self, budgets: Budgets) -> Self:
        """The same attack at other `budgets`, in pixels from 0 to 1."""
        changes: dict[str, Any] = {self.budget_field: budgets}
        return replace(self, **changes)

    def event(self, objective: Objective) -> str:
        """The one kind of failure that this attack's outputs show, or "" if they serve every metric."""
        if self.aim or (self.stops_when_broken and not objective.is_regression):
            return objective.aimed(self.aim).event
        return ""

    def prepare(self, problem: AttackProblem) -> AttackProblem:
        """The problem as this attack sees it."""
        mask = draw_mask(self.mask, problem.pixels, problem.eyes) if self.mask else None
        prepared = replace(problem, objective=problem.objective.aimed(self.aim), mask=mask)
        if not self.white_box:
            return replace(prepared, first_gradient=None)
        return prepared.with_first_pass(True) if self.aim == "impersonation" else prepared

    def attack_all(
        self, problem: AttackProblem, results: WorstResults, advance: Callable[[int], None]
    ) -> None:
        """Attack the samples at every level, and call `advance` with the number of samples in each finished block."""

        def attack(placed: tuple[AttackProblem, int]) -> int:
            block, end = placed
            part = results.part(slice(end - len(block), end))
            margin = part.margin[part.first :]
            if self.stops_when_broken and not block.objective.is_regression:
                margin = margin.where(margin <= 0, math.inf)
            unsettled = block.renumbered()[margin.isfinite().any(dim=0)]
            if len(unsettled):
                self.attack_block(unsettled, part)
            return len(block)

        blocks = list(problem.blocks())
        placed = zip(blocks, accumulate(map(len, blocks)), strict=True)
        for count in self.map_blocks(attack, placed):
            advance(count)

    def map_blocks(self, work: Callable[[Any], Any], blocks: Iterable[Any]) -> Iterator[Any]:
        """`map`, on the audit's threads if this attack is `thread_safe`."""
        return spread_model(work, blocks) if self.thread_safe else map(work, blocks)

    def attack_block(self, block: AttackProblem, results: WorstResults) -> None:
        """Attack some samples at every level, and update `results` with what is found."""
        raise NotImplementedError
