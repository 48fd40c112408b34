"""Scored samples as plain columns, and the metrics that read them."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from auditkit.alarms.results import AlarmResults
from auditkit.stats import Estimate, difference, rate
from auditkit.stats.estimates import rate_of_counts

Columns = Mapping[str, np.ndarray]
T = TypeVar("T")
LONG = 50_000  # trials, from which rates are counted a run of one person at a time
MOST_PASSES = 24  # a part that is this many times smaller finds its pairs by an index, not by a pass over all
UNLABELLED = -1  # the target of every frame of footage without labels
DROPPED = (
    "frame_dropped"  # the column that is 1 where a frame never came, so that the answer before it stands
)


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """Results under one condition: a trial for each scored sample, or for each listed pair.

    `columns` holds the task's results, and `person`, an integer code. `pairs` holds recognition's
    impostor comparisons: `trial` (a position in `columns`), `partner` (the other person), `score`,
    `accepted` and `weight`. `alarms` is what an alarm rule made of the trials, if they come from whole clips.
    """

    columns: Columns
    pairs: Columns = field(default_factory=dict)
    alarms: AlarmResults | None = None
    _known: dict[Any, Any] = field(default_factory=dict, repr=False)  # shared by tables of the same trials

    def __len__(self) -> int:
        return self.columns.count if isinstance(self.columns, _ColumnsOf) else len(self.columns["person"])

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def where(self, chosen: np.ndarray) -> Self:
        """The trials of a mask, or at some rising positions."""
        if chosen.dtype == bool:
            if chosen.all():
                return self
            chosen = np.flatnonzero(chosen).astype(np.int32)
        if len(chosen) == len(self):
            return self
        pairs = _PairsOf(self, chosen) if self.pairs else {}
        alarms = None if self.alarms is None else self.alarms.where(chosen)
        return type(self)(_ColumnsOf(self.columns, chosen), pairs, alarms)

    def paired_within(self, groups: np.ndarray) -> Self:
        """The same trials, with only the pairs whose two faces share a code in `groups`, one for each row."""
        return replace(self, pairs=_PairsWithin(self, groups)) if self.pairs else self

    @cached_property
    def _by_trial(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs' positions in the order of their trials, and where each trial's begin among those."""
        counts = np.bincount(self.pairs["trial"], minlength=len(self))
        return np.argsort(self.pairs["trial"], kind="stable"), np.append(0, counts.cumsum())

    @cached_property
    def _by_score(self) -> Columns:
        """The pairs in the order of their scores, which spares each group's error curve a sort."""
        return _ColumnsOf(self.pairs, np.argsort(self.pairs["score"]))

    @property
    def labelled(self) -> bool:
        """False for footage without labels, on which nothing is an error but a lost face."""
        return "target" not in self.columns or not len(self) or self["target"][0] != UNLABELLED

    def assign(self, **columns: np.ndarray) -> Self:
        return replace(self, columns={**self.columns, **columns})

    def rate(self, hits: np.ndarray, among: np.ndarray | None = None) -> Estimate | None:
        """How often `hits` holds, among all trials or those of a mask."""
        starts = self.once(_runs_of_people, "person") if hits.dtype == bool and len(self) > LONG else None
        if starts is None:
            return rate(hits, self["person"]) if among is None else rate(hits[among], self["person"][among])
        runs = list(pairwise([*starts.tolist(), len(self)]))
        hits = hits if among is None else hits & among
        counts = [
            stop - first if among is None else np.count_nonzero(among[first:stop]) for first, stop in runs
        ]
        found = [np.count_nonzero(hits[first:stop]) for first, stop in runs]
        return rate_of_counts(np.array(found), np.array(counts), self["person"][starts])

    def once(self, function: Callable[["ScoreTable"], T], *names: str) -> T:
        """A costly function of just these columns, which another threshold or alarm rule then gets for free."""
        columns, known = [self[name] for name in names], self._known.get(function)
        if known is None or any(ours is not theirs for ours, theirs in zip(columns, known[0], strict=True)):
            known = self._known[function] = columns, function(self)
        return known[1]


def _runs_of_people(trials: ScoreTable) -> np.ndarray | None:
    """Where each run of one person's trials starts; None if the runs are too short to be worth counting by."""
    changes = trials["person"][1:] != trials["person"][:-1]
    return (
        np.append(0, np.flatnonzero(changes) + 1) if np.count_nonzero(changes) < len(trials) / 200 else None
    )


class _ColumnsOf(Mapping[str, np.ndarray]):
    """The columns of some trials. A log's come by the million and a metric reads few, so each is cut on use."""

    def __init__(self, whole: Columns, chosen: np.ndarray) -> None:
        self._whole, self._chosen, self._columns = whole, chosen, dict[str, np.ndarray]()
        self.count = len(chosen)

    def __len__(self) -> int:
        return len(self._whole)

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole)

    def __contains__(self, name: object) -> bool:
        return name in self._whole

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            self._columns[name] = self._whole[name][self._chosen]
        return self._columns[name]


class _PairsOf(Mapping[str, np.ndarray]):
    """The pairs of some trials. They come by the million and few metrics read them, so each column is cut on use."""

    def __init__(self, whole: ScoreTable, chosen: np.ndarray) -> None:
        self._whole, self._chosen, self._columns = whole, chosen, dict[str, np.ndarray]()

    def __len__(self) -> int:
        return len(self._whole.pairs)

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole.pairs)

    def __contains__(self, name: object) -> bool:
        return name in self._whole.pairs

    @cached_property
    def _found(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's position in the whole, and its trial's among the chosen."""
        if len(self._chosen) * MOST_PASSES > len(self._whole):
            places = np.full(len(self._whole), -1)
            places[self._chosen] = np.arange(len(self._chosen))
            trials = self._whole.pairs["trial"]
            positions = np.flatnonzero((places >= 0)[trials])
            return positions, places[trials[positions]]
        order, starts = self._whole._by_trial
        first, counts = starts[self._chosen], starts[self._chosen + 1] - starts[self._chosen]
        trials = np.arange(len(counts)).repeat(counts)
        return order[np.arange(len(trials)) + (first + counts - counts.cumsum()).repeat(counts)], trials

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            positions, trials = self._found
            self._columns[name] = trials if name == "trial" else self._whole.pairs[name][positions]
        return self._columns[name]


class _PairsWithin(Mapping[str, np.ndarray]):
    """The pairs within each group, cut on use. A group without any keeps all of its own, marked `across`."""

    def __init__(self, whole: ScoreTable, groups: np.ndarray) -> None:
        self._whole, self._groups, self._columns = whole, groups, dict[str, np.ndarray]()

    def __len__(self) -> int:
        return len(self._whole.pairs) + 1

    def __iter__(self) -> Iterator[str]:
        return iter([*self._whole.pairs, "across"])

    def __contains__(self, name: object) -> bool:
        return name == "across" or name in self._whole.pairs

    @cached_property
    def _found(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the pairs that are kept, and which of those cross groups."""
        pairs, groups = self._whole._by_score, self._groups[self._whole["row"]]
        probes = groups[pairs["trial"]]
        within = probes == self._groups[pairs["other"]]
        kept = np.flatnonzero(within)
        if len(unpaired := np.setdiff1d(pd.unique(groups), pd.unique(probes[kept]))):
            kept = np.flatnonzero(within | np.isin(probes, unpaired))
        return kept, ~within[kept]

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._columns:
            kept, across = self._found
            self._columns[name] = across if name == "across" else self._whole._by_score[name][kept]
        return self._columns[name]


def decimals(value: float) -> int:
    """Three, or fewer for a large number, whose last digits would only suggest a precision that it lacks."""
    return 3 if abs(value) < 10 else 1 if abs(value) < 100 else 0


@dataclass(frozen=True)
class Metric:
    """A figure that any set of trials can give."""

    name: str
    label: str
    estimate: Callable[[ScoreTable], Estimate | None]
    higher_is_better: bool = False
    percent: bool = True
    baseline: Callable[[ScoreTable], float] | None = None  # what the task's trivial model scores
    events: tuple[str, ...] = ()  # the attack searches that yield it
    mixes_classes: bool = False  # changes with the share of each true class
    skips_no_face: bool = False
    counts_impostors: bool = False
    reads_pairs: bool = False  # by group, it counts only the impostor pairs within the group
    true_class: int | None = None  # the one class that it is measured on
    trivial: Callable[[ScoreTable], Estimate | None] | None = None  # the baseline, for a paired comparison
    counts: str = "sample"  # what its `n` counts
    unit: str = ""  # such as "degrees"; empty for a rate or a pure number
    bounds: tuple[float, float] = (0.0, 1.0)  # the range in which a check's limit must lie
    over_time: bool = False  # it measures an alarm, so needs whole clips with times
    needs_labels: bool = True

    def beats_baseline(self, trials: ScoreTable) -> bool:
        """Whether these trials show, at 95%, that the model does better than the trivial one."""
        estimate = self.estimate(trials)
        if estimate is None or self.baseline is None:
            return False
        baseline = self.baseline(trials)
        if estimate.low > baseline if self.higher_is_better else estimate.high < baseline:
            return True
        trivial = self.trivial(trials) if self.trivial else None
        if trivial is None:
            return False
        gain = difference(estimate, trivial, paired=True)
        return gain.low > 0 if self.higher_is_better else gain.high < 0

    def text(self, value: float) -> str:
        if not math.isfinite(value):
            return "unbounded" if math.isinf(value) else "unknown"
        if not self.percent:
            return f"{value:.{decimals(value)}f}" if abs(value) >= 0.01 or not value else f"{value:.2g}"
        # A rate is never rounded to none or all.
        if 1e-12 < value < 1e-5:
            return "under 0.001%"
        if 0.9995 <= value < 1 - 1e-12:
            return "over 99.9%"
        return f"{value:.{1 if value < 1e-5 else max(1, -1 - math.floor(math.log10(value)))}%}"


NO_FACE = Metric(
    "no_face_rate",
    "no-face rate",
    lambda trials: trials.rate(trials["no_face"]),
    mixes_classes=True,
    needs_labels=False,
)
