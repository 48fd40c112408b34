"""The search for a threshold that keeps one error within a limit, at the least cost in the other."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from auditkit.report.blocks import Block
from auditkit.stats import Estimate
from auditkit.tasks import Metric, ScoreTable

QUANTILES = special.ndtr(np.linspace(-4.5, 4.5, 301))  # as many steps for rare errors as for common ones
MARGIN = 4  # where no interval fits under the limit, the error itself is held to this part of it


def roundest(low: float, high: float) -> float:
    """A number with few digits between two neighbouring scores."""
    middle = (float(low) + float(high)) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 17))
    return next((each for each in rounded if low < each < high), middle)


def candidates(block: Block) -> np.ndarray:
    """Thresholds between the block's scores, from the one that calls most faces drowsy, or a match."""
    trials, task = block.trials, block.task
    classes = np.asarray(task.classes(trials))
    parts = [trials["score"][classes == each] for each in (0, 1)] + [trials.pairs.get("score", np.empty(0))]
    parts = [part[np.isfinite(part)].astype(float) for part in parts]
    scores = np.unique(np.concatenate(parts))
    marks = np.concatenate(
        [[], *(np.quantile(part, QUANTILES, method="nearest") for part in parts if len(part))]
    )
    places = np.searchsorted(scores, marks)
    gaps = np.unique([places, places + 1])
    cuts = np.array([roundest(scores[gap - 1], scores[gap]) for gap in gaps if 0 < gap < len(scores)])
    if task.distribution is not None and task.distribution.sign < 0:
        return -cuts
    return cuts[::-1] if task.flags_low_scores(trials) else cuts


def _first(places: range, holds: Callable[[int], bool], stride: int) -> int | None:
    """The first place at which something holds. It need not hold at all later ones, so this walks before it bisects."""
    for start in range(0, len(places), stride):
        part = places[start : start + stride]
        if holds(part[-1]):
            return part[bisect_left(part, True, hi=len(part) - 1, key=holds)]
    return None


@dataclass(frozen=True, eq=False)
class Search:
    """`thresholds` run from the safest for the `limited` error to the best for the `other`; a place is one of them."""

    block: Block
    limited: Metric
    other: Metric
    limit: float
    thresholds: np.ndarray
    left_out: np.ndarray | None = None  # a mask over people's codes
    start: int = 0  # where the search for the limit begins, to save steps; the choice may lie on either side
    _known: dict[tuple[str, int], Estimate | None] = field(default_factory=dict)

    def without(self, people: np.ndarray) -> "Search":
        return replace(self, left_out=people, start=self.reach(), _known={})

    def estimate(self, metric: Metric, place: int) -> Estimate | None:
        if (metric.name, place) not in self._known:
            self._known[metric.name, place] = metric.estimate(self._trials(metric, self.thresholds[place]))
        return self._known[metric.name, place]

    def _trials(self, metric: Metric, threshold: float) -> ScoreTable:
        trials = self.block.trials if metric.reads_pairs else replace(self.block.trials, pairs={})
        trials = self.block.task.at_threshold(trials, threshold)
        if self.left_out is None:
            return trials
        if trials.pairs:
            kept = ~self.left_out[trials.pairs["partner"]]
            trials = replace(trials, pairs={name: values[kept] for name, values in trials.pairs.items()})
        return trials.where(~self.left_out[trials["person"]])

    def value(self, metric: Metric, place: int) -> float:
        estimate = self.estimate(metric, place)
        return np.inf if estimate is None else estimate.value

    def is_shown(self, place: int) -> bool:
        """Whether the whole interval keeps to the limit, as a check asks."""
        estimate = self.estimate(self.limited, place)
        return estimate is not None and estimate.high <= self.limit

    def _is_beyond(self, place: int) -> bool:
        return self.value(self.limited, place) > self.limit

    def reach(self) -> int:
        """The first place from `start` at which the error on these people is beyond the limit.

        False alarms an hour fall again as alarms merge, so a stride must be short against the whole range.
        """
        places = range(self.start, len(self.thresholds))
        beyond = _first(places, self._is_beyond, min(16, 1 + len(self.thresholds) // 32))
        return len(self.thresholds) if beyond is None else beyond

    def choose(self) -> tuple[int, bool]:
        """The place of the threshold, and whether it is shown to keep to the limit.

        Few errors give a wide interval, but a threshold is at least as safe as any later one.
        """
        back = range(self.reach() - 1, -1, -1)
        shown = _first(back, self.is_shown, 4)
        place = shown
        if place is None:
            place = _first(back, lambda each: self.value(self.limited, each) <= self.limit / MARGIN, 4) or 0
        safer = self._at_no_cost(place)
        if safer < place and self._is_beyond(safer):  # the search strode over a peak
            return replace(self, thresholds=self.thresholds[: safer + 1], start=0).choose()
        return safer, shown is not None

    def _at_no_cost(self, place: int) -> int:
        """Where safer thresholds add nothing to the other error, the middle of them leaves room for both."""
        cost = self.value(self.other, place)
        if np.isinf(cost):
            return place
        dearer = _first(range(place - 1, -1, -1), lambda each: self.value(self.other, each) > cost, 8)
        first = 0 if dearer is None else dearer + 1
        equal = self.thresholds[first : place + 1]
        return first + int(np.abs(equal - (equal[0] + equal[-1]) / 2).argmin())
