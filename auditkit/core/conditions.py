"""The conditions under which samples are scored: clean, corrupted or attacked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from math import isclose
from typing import Any, Self

CLEAN = "clean"  # the name of the clean condition, whose level is 0
EPISODE_MISS = (
    "episode_miss"  # the event of an attack on whole clips, whose outputs serve only `episode_miss_rate`
)


class ConditionKind(StrEnum):
    CLEAN = "clean"
    CORRUPTION = "corruption"
    NOISE = "noise"
    GRADIENT = "gradient"
    INDIRECT = "indirect"  # has gradients, but does not aim at errors
    GRADIENT_FREE = "gradient-free"
    TRANSFER = "transfer"
    MASKED = "masked"
    AIMED = "aimed"
    WORST = "worst"  # each sample's worst result over several attacks


NOT_ATTACKS = (ConditionKind.CLEAN, ConditionKind.CORRUPTION, ConditionKind.NOISE)
# The attacks of these kinds give a worst case its budgets. Aimed attacks add what they break.
POOLED = (ConditionKind.GRADIENT, ConditionKind.INDIRECT, ConditionKind.GRADIENT_FREE, ConditionKind.TRANSFER)


@dataclass(frozen=True)
class Condition:
    """One corruption or attack at one level. `Condition()` is the clean one."""

    name: str = CLEAN
    level: float = 0.0  # a severity, or a budget in pixels from 0 to 1
    kind: ConditionKind = ConditionKind.CLEAN
    norm: str = ""  # "Linf" or "L2" for an attack with a budget
    event: str = ""  # all that a search's outputs show, such as "error"; empty if they serve every metric
    headline: bool = True  # false where it may hide what the task needs to see
    white_box: bool = False  # whether an attack had the model's own gradients
    direct: bool = True  # false for an attack that ignores the truth

    @property
    def is_attack(self) -> bool:
        return self.kind not in NOT_ATTACKS

    @property
    def row(self) -> dict[str, Any]:
        """Its columns in `Report.conditions`."""
        columns = vars(self) | {"level": float(self.level), "kind": str(self.kind)}
        return {"condition": columns.pop("name"), **columns}

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> Self:
        columns = {each.name: row[each.name] for each in fields(cls) if each.name in row}
        columns.update(name=row["condition"], kind=ConditionKind(row["kind"]))
        return cls(**columns)

    def attacks_behind(self, conditions: Iterable["Condition"]) -> list["Condition"]:
        """Of one dataset's conditions, the members of this worst case at its budget, or else just itself."""
        if self.kind != ConditionKind.WORST:
            return [self]
        return [
            each
            for each in conditions
            if each.kind in (*POOLED, ConditionKind.AIMED)
            and each.event not in ("impersonation", EPISODE_MISS)
            and self.same_budget(each)
        ]

    def same_budget(self, other: "Condition") -> bool:
        return self.norm == other.norm and isclose(self.level, other.level, rel_tol=1e-5)

    @property
    def can_show_robustness(self) -> bool:
        """Whether surviving this attack means something: it had the model's gradients, and aimed at errors."""
        return (
            self.white_box and self.direct and self.kind not in (ConditionKind.INDIRECT, ConditionKind.WORST)
        )
