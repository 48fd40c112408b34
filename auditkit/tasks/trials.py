"""Scored samples as plain columns, and the metrics that read them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from auditkit.stats import Estimate, rate

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Trials:
    """Results under one condition: a trial for each scored sample, or for each listed pair.

    `columns` holds the task's results, and `person`, an integer code. `pairs` holds recognition's
    impostor comparisons: `trial` (a position in `columns`), `partner` (the other person), `score`,
    `accepted` and `weight`.
    """

    columns: Columns
    pairs: Columns = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns["person"])

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def where(self, chosen: np.ndarray) -> Self:
        """The trials of a mask, or at some rising positions."""
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        if len(chosen) == len(self):
            return self
        pairs = {}
        if self.pairs:
            moved = np.full(len(self), -1, np.int32)
            moved[chosen] = np.arange(len(chosen))
            kept = np.flatnonzero((moved >= 0)[self.pairs["trial"]])
            pairs = {name: values[kept] for name, values in self.pairs.items()}
            pairs["trial"] = moved[pairs["trial"]]
        return type(self)({name: values[chosen] for name, values in self.columns.items()}, pairs)

    def assign(self, **columns: np.ndarray) -> Self:
        return replace(self, columns={**self.columns, **columns})

    def rate(self, hits: np.ndarray, among: np.ndarray | None = None) -> Estimate | None:
        """How often `hits` holds, among all trials or those of a mask."""
        if among is None:
            return rate(hits, self["person"])
        return rate(hits[among], self["person"][among])


@dataclass(frozen=True)
class Metric:
    """A figure that any set of trials can give."""

    name: str
    label: str
    estimate: Callable[[Trials], Estimate | None]
    higher_is_better: bool = False
    percent: bool = True
    baseline: Callable[[Trials], float] | None = None  # what the task's trivial model scores
    events: tuple[str, ...] = ()  # the attack searches that yield it
    mixes_classes: bool = False  # changes with the share of each true class
    skips_no_face: bool = False
    counts_impostors: bool = False

    def text(self, value: float) -> str:
        if not np.isfinite(value):
            return "unbounded" if np.isinf(value) else "unknown"
        if not self.percent:
            return f"{value:.3f}" if abs(value) >= 0.01 or not value else f"{value:.2g}"
        # A rate is never rounded to none or all.
        if 1e-12 < value < 1e-5:
            return "under 0.001%"
        if 0.9995 <= value < 1 - 1e-12:
            return "over 99.9%"
        return f"{value:.{1 if value < 1e-5 else max(1, -1 - int(np.floor(np.log10(value))))}%}"


NO_FACE = Metric(
    "no_face_rate", "no-face rate", lambda trials: trials.rate(trials["no_face"]), mixes_classes=True
)
