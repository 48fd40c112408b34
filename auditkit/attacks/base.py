"""What every attack has: budgets, a name, an aim and a mask."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from auditkit.attacks.curves import Record
from auditkit.attacks.masks import checked_mask, draw_mask
from auditkit.attacks.problem import Victim
from auditkit.core.caveats import Caveat
from auditkit.core.errors import InputError, unknown
from auditkit.losses import AIMS, Objective, objective_type
from auditkit.tasks import Task

Budgets = float | Sequence[float]

BUDGETS = tuple(level / 255 for level in (0.5, 1, 2, 4, 8, 16))
L2_BUDGETS = (0.0625, 0.125, 0.25, 0.5, 1.0, 2.0)
GREY_LEVEL = (1 - 1e-4) / 255  # one step of a uint8 pixel, less what rounding forgives


def check_steps(steps: object) -> None:
    if not isinstance(steps, Integral) or int(steps) < 1:
        raise InputError(f"Found steps={steps!r}; give a whole number from 1.")


@dataclass(frozen=True)
class Attack:
    """`aim` is "miss" or "false_alarm" for drowsiness, and "dodging" or "impersonation" for embeddings.

    `mask` confines the changes to "eyes", to a box (left, top, right, bottom) in fractions of the model's
    input, or to the true part of an H×W array.
    """

    _: KW_ONLY
    name: str = ""
    aim: str | None = None
    mask: Any = None

    budget_field: ClassVar[str] = "eps"
    access: ClassVar[str] = "gradient"  # or "gradient-free", "transfer" or "noise"
    stops: ClassVar[bool] = True  # leaves a sample once it is broken

    def __post_init__(self) -> None:
        if self.norm not in ("Linf", "L2") and self.access != "noise":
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
    def kind(self) -> str:
        if self.access == "noise":
            return "noise"
        if self.mask or self.aim:
            return "masked" if self.mask else "aimed"
        return "indirect" if self.access == "gradient" and not self.direct else self.access

    @property
    def direct(self) -> bool:
        """Whether it spends its whole budget on making the model fail, so that surviving it means something."""
        return True

    @property
    def handicap(self) -> Caveat | None:
        """Why its curve cannot be relied on for any model, if it cannot."""
        return None

    @property
    def threat(self) -> tuple[Any, ...]:
        """Attacks can be compared where this is equal."""
        return self.norm, self.aim, self.mask

    def check(self, task: Task) -> None:
        objective_type(task).check_aim(self.aim)

    def at(self, budgets: Budgets) -> Self:
        """The same attack at other budgets."""
        changes: dict[str, Any] = {self.budget_field: budgets}
        return replace(self, **changes)

    def event(self, objective: Objective) -> str | None:
        """All that this attack's outputs show, or None if they serve every metric."""
        return objective.event if self.aim or (self.stops and not objective.is_regression) else None

    def prepare(self, victim: Victim) -> Victim:
        """The victim as this attack sees it."""
        mask = draw_mask(self.mask, victim.pixels, victim.eyes) if self.mask else None
        seen = replace(victim, objective=victim.objective.aimed(self.aim), mask=mask)
        if self.access != "gradient":
            return replace(seen, slope=None)
        return seen.surveyed(True) if self.aim == "impersonation" else seen

    def trace(self, victim: Victim, record: Record, advance: Callable[[int], None]) -> None:
        """Attack the samples at every level, and call `advance` with the number of each lot finished."""
        for block in victim.blocks():
            damage = record.damage[record.first :, block.rows]
            if self.stops and not block.objective.is_regression:
                damage = damage.where(damage <= 0, math.inf)
            if (unsettled := damage.isfinite().any(dim=0)).any():
                self.attack(block[unsettled], record)
            advance(len(block))

    def attack(self, block: Victim, record: Record) -> None:
        raise NotImplementedError
