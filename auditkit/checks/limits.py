"""`Check`: which values of a report are held to which limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from auditkit.checks.settings import arguments, built, file_beside, located
from auditkit.core.conditions import CLEAN
from auditkit.core.errors import InputError
from auditkit.report.evidence import REGION as REGION
from auditkit.tasks import Metric

LIMITS = ("at_least", "at_most", "max_gap", "max_drop", "max_regression", "min_improvement")


@dataclass(frozen=True)
class Check:
    """Limits on one `metric`, in its own units: 0.05 is five points of a rate.

    `at_least` and `at_most` limit its value. `max_gap` limits the difference, either way, between each group
    and the rest or, without `by`, each dataset and the reference. `max_drop` limits how much worse a condition
    makes it, and `max_regression` how much worse it is than in a baseline report. `min_improvement` is how
    much better than the baseline's it must be.

    The limits hold for each `dataset`, each `condition` and `level`, and each `group` of `by`: all of them
    unless some are named, but only "clean" unless `condition` is. That also takes "attacks", "worst" and
    "corruptions". `by="weak_region"` means the confirmed weak regions. `max_no_face` limits the no-face rate in the
    same places; without it, a metric that leaves out such samples passes only where there are none.
    `bins` says where to cut a number given as `by`, and `name` is the check's title in the outputs.

    >>> Check("miss_rate", by="glasses", at_most=0.1, max_gap=0.05).title
    'miss_rate by glasses'
    """

    metric: str
    at_least: float | None = None
    at_most: float | None = None
    max_gap: float | None = None
    max_drop: float | None = None
    max_regression: float | None = None
    max_no_face: float | None = None
    dataset: str | Sequence[str] | None = None
    condition: str | Sequence[str] = CLEAN
    level: float | Sequence[float] | None = None
    by: str | Sequence[str] | None = None
    group: Any = None
    bins: Mapping[str, Sequence[float]] | None = None
    name: str = ""
    min_improvement: float | None = None

    def __post_init__(self) -> None:
        for key in ("metric", "dataset", "condition", "by"):
            value = getattr(self, key)
            if isinstance(value, pd.Series) or not all(isinstance(name, str) for name in listed(value)):
                raise InputError(f"Found a {type(value).__name__} as {key}; give a name, or a list of names.")
        if not all(isinstance(level, Real) for level in listed(self.level)):
            raise InputError(f"Found level = {self.level!r}; give numbers, such as 8 / 255.")
        if all(getattr(self, key) is None for key in LIMITS):
            raise InputError(f"The check {self.title!r} has no limit; give one of {', '.join(LIMITS)}.")
        for key in (*LIMITS, "max_no_face"):
            limit = getattr(self, key)
            if limit is not None and not (isinstance(limit, Real) and np.isfinite(float(limit))):
                raise InputError(
                    f"Found {key} = {limit!r}; give a number in the metric's units, from 0 to 1 for a rate."
                )
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise InputError(f"Found at_least = {self.at_least}, over at_most = {self.at_most}; swap them.")
        for key in ("dataset", "condition", "level", "by", "group"):
            if not listed(getattr(self, key)) and (getattr(self, key) is not None or key == "condition"):
                raise InputError(f"Found an empty {key}, which matches nothing; name one, or leave it out.")
        if self.by is None and (self.group is not None or self.bins):
            raise InputError("group and bins need by, the attribute that they belong to.")
        if self.by != REGION and REGION in listed(self.by):
            raise InputError('Found weak_region in a list; write by = "weak_region", in a check of its own.')
        if CLEAN in listed(self.condition) and (self.max_drop is not None or self.level is not None):
            raise InputError('max_drop and level need a condition other than "clean", such as "PGD".')

    def check_limits(self, metric: Metric) -> None:
        """Refuse a limit that the metric could never cross, such as 5 for a rate."""
        low, high = metric.bounds
        ranges = dict.fromkeys(LIMITS, (0.0, high - low)) | {"at_least": (low, high), "at_most": (low, high)}
        for key, (least, most) in (ranges | {"max_no_face": (0, 1)}).items():
            limit = getattr(self, key)
            if limit is not None and not least <= limit <= most:
                example = ", such as 0.05 for 5%" if (least, most) == (0, 1) else ""
                raise InputError(
                    f"Found {key} = {limit!r}; give a number from {least:g} to {most:g}{example}."
                )

    @property
    def needs_baseline(self) -> bool:
        return self.max_regression is not None or self.min_improvement is not None

    @property
    def title(self) -> str:
        by = f" by {' and '.join(listed(self.by))}" if self.by else ""
        under = f" under {', '.join(listed(self.condition))}" if self.condition != CLEAN else ""
        return self.name or f"{self.metric}{by}{under}"


def listed(value: Any) -> list[Any]:
    """Nothing, one value or several, as a list."""
    return [] if value is None else list(value) if np.ndim(value) else [value]


def read_checks(section: Mapping[str, Any], path: Path) -> tuple[list[Check], Path | None]:
    """The checks in the [checks] of the file at `path`, and the baseline report that it names."""
    checks, loose = [], {}
    for name, table in section.items():
        if not isinstance(table, dict):
            loose[name] = table
            continue
        with located(path, f"checks.{name}"):
            checks.append(built(Check, {"metric": name, "name": name} | table))
    with located(path, "checks"):
        if odd := [name for name, value in loose.items() if not isinstance(value, str)]:
            raise InputError(
                f"Found {odd[0]} = {loose[odd[0]]!r}; write a check as accuracy = {{ at_least = 0.9 }}."
            )
        baseline = arguments(loose, {"baseline": str}).get("baseline")
        return checks, None if baseline is None else file_beside(path, baseline)
