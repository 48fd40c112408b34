"""Confirmed weak regions, read back from a report's tables."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from auditkit.report.core import Report


@dataclass(frozen=True, eq=False)
class Region:
    model: str
    dataset: str
    condition: str
    level: float
    region: int
    rows: np.ndarray


def weak_regions(report: "Report", condition: str | None) -> list[Region]:
    return []
