"""What an alarm did on a dataset, set against its episodes, for all frames or for those of one group."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from auditkit.alarms.rules import Perclos, Rule, StoredRule, Sustained, answers_of
from auditkit.alarms.timeline import Runs, Timeline

MOSTLY, NEARLY_ALL = 0.5, 0.9
STUCK = 60


@dataclass(frozen=True, eq=False)
class Truth:
    """A dataset's episodes and alert time, which no rule or condition changes. Arrays follow the timeline."""

    timeline: Timeline
    people: np.ndarray  # integer codes
    drowsy: np.ndarray | None  # the labels; None for footage without any
    scored: np.ndarray  # false for a damaged frame, which is never drowsy and earns no alert time
    min_episode: float
    grace: float

    @cached_property
    def episodes(self) -> Runs:
        drowsy = np.zeros(len(self.timeline), bool) if self.drowsy is None else self.drowsy
        return self.timeline.episodes(drowsy, self.min_episode)

    @cached_property
    def windows(self) -> Runs:
        """Each episode with its grace."""
        return self.timeline.extended(self.episodes, self.grace)

    @cached_property
    def sound(self) -> Runs:
        """The frames that are not damaged, cut so that each run is one person's."""
        changes = np.flatnonzero(self.people[1:] != self.people[:-1]) + 1
        return self.timeline.runs(self.scored) & Runs(
            np.append(0, changes), np.append(changes, len(self.people))
        )

    @cached_property
    def alert(self) -> Runs:
        return Runs.of(~self.windows.mask(len(self.timeline)) & (self.drowsy is not None)) & self.sound

    @cached_property
    def anchors(self) -> np.ndarray:
        """The frame that decides each episode's group: its first or, if that is damaged, the next sound one."""
        first = self.episodes.first
        if self.scored[first].all():
            return first
        sound = np.flatnonzero(self.scored)
        places = np.searchsorted(sound, first)
        later = sound[places.clip(max=len(sound) - 1)]
        return np.where(later < self.timeline.segment_stop(first), later, sound[(places - 1).clip(0)])

    def by_person(self, runs: Runs, *, timed: bool = False) -> np.ndarray:
        """For each person's code, how many of the runs are theirs, or the seconds of those."""
        return np.bincount(
            self.people[runs.first], self.timeline.seconds(runs) if timed else None, self._codes
        )

    @cached_property
    def _codes(self) -> int:
        return int(self.people.max()) + 1


@dataclass(frozen=True, eq=False)
class Totals:
    """Some sound frames, and what they hold under any rule. `seconds` and `alert_seconds` go by a person's code."""

    counted: Runs
    alert: Runs
    episodes: np.ndarray  # which of the truth's are theirs
    seconds: np.ndarray
    alert_seconds: np.ndarray

    @classmethod
    def of(cls, truth: Truth, frames: Runs) -> Self:
        counted, alert = frames & truth.sound, frames & truth.alert
        seconds = (truth.by_person(each, timed=True) for each in (counted, alert))
        return cls(counted, alert, np.flatnonzero(counted.holds(truth.anchors)), *seconds)

    @property
    def alert_frames(self) -> int:
        return self.alert.frames


@dataclass(frozen=True, eq=False)
class AlarmTrace:
    """One rule over whole clips under one condition. Nothing is worked out before it is asked for."""

    truth: Truth
    rule: Rule
    rows: np.ndarray  # of the dataset, rising, one for each trial
    trial_column: Callable[[str], np.ndarray]  # "drowsy", "score", "no_face" or "alarm", for each trial
    dropped: np.ndarray | None = None  # a mask of the trials whose frame never came
    decisions: Runs | None = None  # the frames that are decided drowsy, if those are known already

    @cached_property
    def _size(self) -> int:
        return int(self.truth.timeline.rows.max()) + 1

    def column(self, name: str) -> np.ndarray:
        """A column of the trials, for each frame of the timeline; false or NaN for a frame without a trial."""
        values = self.trial_column(name)
        if len(self.rows) < self._size:
            by_row = np.full(self._size, False if values.dtype == bool else np.nan)
            by_row[self.rows] = values
            values = by_row
        return self.truth.timeline.ordered(values)

    @cached_property
    def frames(self) -> np.ndarray:
        """Each trial's place in the timeline."""
        if self.truth.timeline.in_order:
            return self.rows
        places = np.zeros(self._size, np.int32)
        places[self.truth.timeline.rows] = np.arange(len(self.truth.timeline), dtype=np.int32)
        return places[self.rows]

    @cached_property
    def totals(self) -> Totals:
        """Of all its trials."""
        whole = len(self.rows) == self.truth.sound.frames
        return Totals.of(self.truth, self.truth.sound if whole else Runs.at(self.frames))

    @cached_property
    def drowsy(self) -> Runs:
        return self.truth.timeline.runs(self.column("drowsy")) if self.decisions is None else self.decisions

    @cached_property
    def no_face(self) -> np.ndarray:
        return self.column("no_face")

    @cached_property
    def without_face(self) -> Runs:
        return self.truth.timeline.runs(self.no_face)

    @cached_property
    def on(self) -> Runs:
        rule, timeline = self.rule, self.truth.timeline
        if isinstance(rule, Sustained | Perclos):
            return self._held(rule.on(timeline, self.drowsy))
        if isinstance(rule, StoredRule):
            return self._held(timeline.runs(self.column("alarm")))
        return self._held(timeline.runs(answers_of(rule, timeline, self.column("score"), self.no_face)))

    def _held(self, on: Runs) -> Runs:
        """An alarm cannot change at a frame that never came."""
        return on if self.dropped is None else self._repeated(on, self.frames[self.dropped])

    def _repeated(self, runs: Runs, lost: np.ndarray) -> Runs:
        """The runs, where each of the `lost` frames does as the one before it in its segment."""
        timeline = self.truth.timeline
        source = np.arange(len(timeline))
        source[lost] = timeline.segment_start(lost)
        return timeline.runs(runs.mask(len(timeline))[np.maximum.accumulate(source)])

    @cached_property
    def bridged(self) -> Runs:
        """`on`, as it is counted in alert time.

        A damaged frame breaks a run, which may cost an episode but must not spare a false alarm. So here it
        repeats the frame before it.
        """
        on, truth = self.on, self.truth
        if truth.sound.frames == len(truth.timeline):
            return on
        damaged = np.flatnonzero(~truth.scored)
        if isinstance(self.rule, Sustained | Perclos):
            on = self._held(self.rule.on(truth.timeline, self._repeated(self.drowsy, damaged)))
        return self._repeated(on, damaged)

    @cached_property
    def delays(self) -> np.ndarray:
        """For each episode, the seconds until the alarm is on; NaN if it is missed."""
        windows, times = self.truth.windows, self.truth.timeline.times
        following = np.append(self.on.first, len(times))[
            np.searchsorted(self.on.stop, windows.first, "right")
        ]
        first = np.maximum(following, windows.first)
        delays = times[first.clip(max=len(times) - 1)] - times[windows.first]
        return np.where(first < windows.stop, delays, np.nan)


@dataclass(frozen=True, eq=False)
class AlarmResults:
    """A trace, counted on some of its trials. The rule always ran on whole clips, whatever is counted."""

    trace: AlarmTrace
    chosen: np.ndarray | Totals | None = (
        None  # positions among the trace's trials, or their totals; None for all
    )

    def where(self, positions: np.ndarray) -> Self:
        assert not isinstance(self.chosen, Totals)
        return replace(self, chosen=positions if self.chosen is None else self.chosen[positions])

    @property
    def truth(self) -> Truth:
        return self.trace.truth

    @cached_property
    def totals(self) -> Totals:
        if isinstance(self.chosen, np.ndarray):
            return Totals.of(self.truth, Runs.at(self.trace.frames[self.chosen]))
        return self.chosen or self.trace.totals

    @property
    def episodes(self) -> np.ndarray:
        """Which of the truth's episodes are counted."""
        return self.totals.episodes

    @property
    def delays(self) -> np.ndarray:
        """Of the counted episodes, with NaN for a miss."""
        return self.trace.delays[self.episodes]

    @property
    def episode_people(self) -> np.ndarray:
        return self.truth.people[self.truth.episodes.first[self.episodes]]

    @cached_property
    def false_alarms(self) -> Runs:
        """The frames at which the alarm comes on in alert time."""
        return self.trace.bridged.onsets & self.totals.alert

    @cached_property
    def falsely_on(self) -> Runs:
        return self.trace.bridged & self.totals.alert

    @property
    def _with_alert_time(self) -> Self:
        """Frames that hold none, such as those of long episodes, take that of the whole trace."""
        return self if len(self.totals.alert) else replace(self, chosen=None)

    @cached_property
    def mostly_on(self) -> bool:
        """Whether the alarm is on for most of the alert time: of everyone, or of the drivers whose episodes these are.

        Such an alarm catches episodes by chance and seldom comes on, so both of its errors are low and mean nothing.
        """
        own = self._with_alert_time
        on, seconds = self.truth.by_person(own.falsely_on, timed=True), own.totals.alert_seconds
        people = self.episode_people[seconds[self.episode_people] > 0]
        theirs = np.mean(on[people] / seconds[people]) if len(people) else 0
        return bool(on.sum() > MOSTLY * seconds.sum() or theirs > MOSTLY)

    @cached_property
    def stuck_share(self) -> float:
        """The share of the alert time that lies in stretches of alarm of over `STUCK` seconds of it."""
        timeline, seconds = self.truth.timeline, self.totals.alert_seconds.sum()
        stretches = self.trace.bridged & self.truth.alert
        stuck = stretches[timeline.seconds(stretches) > STUCK] & self.totals.alert
        return float(timeline.seconds(stuck).sum() / seconds) if seconds else 0.0

    @property
    def always_drowsy(self) -> bool:
        """Whether a built-in rule gets a drowsy decision for nearly all of the alert time.

        It then only times the start of each clip, which beats chance wherever the episodes come late.
        """
        totals = self._with_alert_time.totals
        seconds = self.truth.timeline.seconds(self.trace.drowsy & totals.alert).sum()
        return (
            isinstance(self.trace.rule, Sustained | Perclos)
            and seconds > NEARLY_ALL * totals.alert_seconds.sum()
        )

    @cached_property
    def random_miss_rate(self) -> float:
        """The share of episodes that this alarm would miss, if it did in them just what it does in alert time.

        The alert time is joined into a ring, and each episode with its grace is put at a random place on it.
        """
        own, timeline = self._with_alert_time, self.truth.timeline
        alert, on = own.totals.alert, own.falsely_on
        ring = np.append(0, np.cumsum(timeline.seconds(alert)))
        if not len(self.episodes) or not ring[-1]:
            return np.nan
        if not len(on):
            return 1.0
        within = np.searchsorted(alert.first, on.first, "right") - 1
        begins = ring[within] + timeline.seconds(Runs(alert.first[within], on.first))
        quiet = np.sort(np.diff(begins, append=begins[0] + ring[-1]) - timeline.seconds(on))
        lengths = timeline.seconds(self.truth.windows)[self.episodes]
        longer = np.searchsorted(quiet, lengths)
        room = np.append(np.cumsum(quiet[::-1])[::-1], 0)[longer] - (len(quiet) - longer) * lengths
        return float(room.mean() / ring[-1])
