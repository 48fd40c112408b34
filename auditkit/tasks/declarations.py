"""What a task declares about its results, so that tables and figures need not know which task it is."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Column:
    """A number that every scored sample has. It is in the score table, and in `Report.samples`."""

    name: str
    label: str  # for an axis or a table's header
    unit: str = ""

    @property
    def title(self) -> str:
        """The label with its unit."""
        return f"{self.label} ({self.unit})" if self.unit else self.label


@dataclass(frozen=True)
class Distribution:
    """How to plot the distribution of one column over a dataset's samples.

    A "histogram" has a line for each true class, or one line if the task has no classes. A "cumulative" curve
    starts at 0 and gives the share of samples at or under each value, and "ranks" does so for whole numbers from 1.
    """

    column: Column
    kind: Literal["histogram", "cumulative", "ranks"]
    caption: str
    failure: float | None = None  # the value beyond which a sample fails, unless that is a decision threshold
    sign: int = 1  # -1 if the column holds the negative of what the user knows, as it does for a distance
