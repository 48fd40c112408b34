"""The samples that a value should rest on, and which of them are missing or were seen in training."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.tasks import Metric, Task

TOLERATED = 0.02  # the share of any class that may be unscored, or leaked, before a value is unreliable


@dataclass(frozen=True, eq=False)
class Population:
    """One dataset's samples, or one group's, whether or not they could be scored."""

    samples: np.ndarray  # positions in `Report.samples`
    classes: np.ndarray  # true classes; zeros for a task without any
    unscored: np.ndarray
    leaked: np.ndarray

    @classmethod
    def of(cls, samples: pd.DataFrame, positions: np.ndarray, task: Task, classed: bool) -> Self:
        """From one dataset's `positions` in `samples`. It is empty if nothing is wrong, which is quicker."""

        def flag(name: str) -> np.ndarray:
            if name not in samples:
                return np.zeros(len(positions), bool)
            return samples[name].to_numpy(bool, na_value=False)[positions]

        unlabelled = ~flag("scored") & ~flag("duplicate") & (task.locates and "scored" in samples)
        unscored, leaked = flag("damaged") | flag("stranded") | unlabelled, flag("leaked")
        if not (unscored | leaked).any():
            positions, unscored, leaked = positions[:0], unscored[:0], leaked[:0]
        classes = samples["target"].to_numpy()[positions].astype(int) if classed else np.zeros(len(positions))
        counted = flag("scored") | unscored
        return cls(positions, classes, unscored, leaked).where(counted)

    def where(self, mask: np.ndarray) -> Self:
        return type(self)(self.samples[mask], self.classes[mask], self.unscored[mask], self.leaked[mask])

    def unscored_share(self, metric: Metric) -> float:
        return self._greatest_share(self.unscored, metric)

    def unscored_odds(self, metric: Metric) -> float:
        """How many samples that the metric might have counted were lost, for each that was scored."""
        own = True if metric.true_class is None else self.classes == metric.true_class
        return float((self.unscored & own).sum() / max((~self.unscored).sum(), 1))

    def leaked_share(self, metric: Metric) -> float:
        return self._greatest_share(self.leaked, metric)

    def caveats(self, metric: Metric) -> list[Caveat]:
        """Why a value of this metric on these samples cannot be relied on."""
        if not len(self.samples):
            return []
        shares = {
            Code.OVERLAPS_TRAINING: self.leaked_share(metric),
            Code.PARTLY_UNSCORED: self.unscored_share(metric),
        }
        samples = "one class" if len(np.unique(self.classes)) > 1 else "the data"
        return [
            caveat(code, share=share, samples=samples) for code, share in shares.items() if share > TOLERATED
        ]

    def _greatest_share(self, flagged: np.ndarray, metric: Metric) -> float:
        classes = np.unique(self.classes) if metric.true_class is None else [metric.true_class]
        parts = [flagged[self.classes == each] for each in classes]
        return max((float(part.mean()) for part in parts if len(part)), default=0.0)
