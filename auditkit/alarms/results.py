"""What an alarm did on a dataset, set against its episodes, for all frames or for those of one group."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from auditkit.alarms.rules import Perclos, Rule, Sustained, apply_rule
from auditkit.alarms.timeline import Runs, Timeline

MOSTLY = 0.5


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
    def alert(self) -> np.ndarray:
        return ~self.windows.mask(len(self.timeline)) & self.scored & (self.drowsy is not None)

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

    @cached_property
    def totals(self) -> "Totals":
        return Totals.of(self, slice(None))


@dataclass(frozen=True, eq=False)
class Totals:
    """How much time some frames hold. `seconds` and `alert_seconds` are indexed by a person's code."""

    seconds: np.ndarray
    alert_seconds: np.ndarray
    frames: int
    alert_frames: int
    alert_clock: np.ndarray  # the alert seconds up to the end of each of the frames

    @classmethod
    def of(cls, truth: Truth, frames: np.ndarray | slice) -> Self:
        people, spans, alert = truth.people[frames], truth.timeline.spans(frames), truth.alert[frames]
        starts = np.flatnonzero(np.append(len(people) > 0, people[1:] != people[:-1]))
        totals = []
        for counted in (truth.scored[frames], alert):
            spans *= counted
            totals.append(np.bincount(people[starts], np.add.reduceat(spans, starts)))
        return cls(
            totals[0], totals[1], len(spans), int(np.count_nonzero(alert)), np.cumsum(spans, out=spans)
        )


@dataclass(frozen=True, eq=False)
class AlarmTrace:
    """One rule over whole clips under one condition. Nothing is worked out before it is asked for."""

    truth: Truth
    rule: Rule
    rows: np.ndarray  # of the dataset, one for each trial
    trial_column: Callable[[str], np.ndarray]  # "drowsy", "score", "no_face" or "alarm", for each trial
    dropped: np.ndarray | None = (
        None  # a mask of the trials whose frame never came, and which repeat an answer
    )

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
        places = np.zeros(self._size, np.int32)
        places[self.truth.timeline.rows] = np.arange(len(self.truth.timeline), dtype=np.int32)
        return places[self.rows]

    @cached_property
    def on(self) -> np.ndarray:
        return self._held(apply_rule(self.rule, self.truth.timeline, self.column))

    def _held(self, on: np.ndarray) -> np.ndarray:
        """An alarm cannot change at a frame that never came."""
        if self.dropped is None:
            return on
        came = np.arange(len(on))
        came[self.frames[self.dropped]] = 0
        return on[np.maximum.accumulate(came)]

    @cached_property
    def bridged(self) -> np.ndarray:
        """`on`, as it is counted in alert time.

        A damaged frame breaks a run, which may cost an episode but must not spare a false alarm. So here it
        repeats the frame before it.
        """
        timeline, sound = self.truth.timeline, self.truth.scored.copy()
        if sound.all():
            return self.on
        sound[timeline.bounds[:-1]] = True
        before = np.maximum.accumulate(np.where(sound, np.arange(len(sound)), 0))
        if not isinstance(self.rule, Sustained | Perclos):
            return self.on[before]
        return self._held(apply_rule(self.rule, timeline, lambda name: self.column(name)[before]))[before]

    @cached_property
    def onsets(self) -> np.ndarray:
        return self.truth.timeline.onsets(self.bridged)

    @cached_property
    def no_face(self) -> np.ndarray:
        return self.column("no_face")

    @cached_property
    def delays(self) -> np.ndarray:
        """For each episode, the seconds until the alarm is on; NaN if it is missed."""
        windows, times = self.truth.windows, self.truth.timeline.times
        onsets = np.append(np.flatnonzero(self.truth.timeline.onsets(self.on)), len(times))
        first = np.where(
            self.on[windows.first], windows.first, onsets[np.searchsorted(onsets, windows.first)]
        )
        delays = times[first.clip(max=len(times) - 1)] - times[windows.first]
        return np.where(first < windows.stop, delays, np.nan)


@dataclass(frozen=True, eq=False)
class AlarmResults:
    """A trace, counted on some of its trials. The rule always ran on whole clips, whatever is counted."""

    trace: AlarmTrace
    chosen: np.ndarray | None = None  # positions among the trace's trials; None for all

    def where(self, positions: np.ndarray) -> Self:
        return replace(self, chosen=positions if self.chosen is None else self.chosen[positions])

    @property
    def truth(self) -> Truth:
        return self.trace.truth

    @cached_property
    def frames(self) -> np.ndarray | slice:
        """The counted frames' rising places in the timeline."""
        if self.chosen is not None:
            return np.sort(self.trace.frames[self.chosen])
        whole = len(self.trace.rows) == np.count_nonzero(self.truth.scored)
        return slice(None) if whole else np.sort(self.trace.frames)

    @cached_property
    def totals(self) -> Totals:
        return self.truth.totals if isinstance(self.frames, slice) else Totals.of(self.truth, self.frames)

    @cached_property
    def episodes(self) -> np.ndarray:
        """Which of the truth's episodes are counted."""
        anchors, frames = self.truth.anchors, self.frames
        if isinstance(frames, slice):
            return np.arange(len(anchors))
        return np.flatnonzero(np.searchsorted(frames, anchors, "right") > np.searchsorted(frames, anchors))

    @property
    def delays(self) -> np.ndarray:
        """Of the counted episodes, with NaN for a miss."""
        return self.trace.delays[self.episodes]

    @property
    def episode_people(self) -> np.ndarray:
        return self.truth.people[self.truth.episodes.first[self.episodes]]

    def by_person(self, mask: np.ndarray, *, alert: bool = False, timed: bool = False) -> np.ndarray:
        """For each person's code, the counted frames of a mask: all or those in `alert` time, or their seconds."""
        truth, frames = self.truth, self.frames
        found = np.flatnonzero(mask[frames] & truth.alert[frames] if alert else mask[frames])
        found = found if isinstance(frames, slice) else frames[found]
        weights = truth.timeline.spans(found) if timed else None
        return np.bincount(truth.people[found], weights, len(self.totals.seconds))

    @cached_property
    def falsely_on(self) -> np.ndarray:
        """For each person's code, the seconds of alert time with the alarm on."""
        return self.by_person(self.trace.bridged, alert=True, timed=True)

    @cached_property
    def mostly_on(self) -> bool:
        """Whether the alarm is on for most of the alert time: of everyone, or of the drivers whose episodes these are.

        Such an alarm catches episodes by chance and seldom comes on, so both of its errors are low and mean nothing.
        """
        own = self if self.totals.alert_frames else replace(self, chosen=None)
        seconds, people = own.totals.alert_seconds, self.episode_people
        people = people[np.isin(people, np.flatnonzero(seconds))]
        theirs = np.mean(own.falsely_on[people] / seconds[people]) if len(people) else 0
        return bool(own.falsely_on.sum() > MOSTLY * seconds.sum() or theirs > MOSTLY)

    @cached_property
    def random_miss_rate(self) -> float:
        """The share of episodes that this alarm would miss, if it did in them just what it does in alert time.

        The alert time is joined into a ring, and each episode with its grace is put at a random place on it. Frames
        that hold no alert time, such as those of long episodes, take the ring of the whole trace.
        """
        own = self if self.totals.alert_frames else replace(self, chosen=None)
        clock = own.totals.alert_clock
        if not len(self.episodes) or not clock[-1]:
            return np.nan
        on = np.flatnonzero(self.trace.bridged[own.frames] & self.truth.alert[own.frames])
        if not len(on):
            return 1.0
        begins = np.where(on > 0, clock[on - 1], 0)
        quiet = np.append(begins[1:], begins[0] + clock[-1]) - clock[on]
        quiet = np.sort(quiet[quiet > 0])
        lengths = self.truth.timeline.seconds(self.truth.windows)[self.episodes]
        longer = np.searchsorted(quiet, lengths)
        room = np.append(np.cumsum(quiet[::-1])[::-1], 0)[longer] - (len(quiet) - longer) * lengths
        return float(room.mean() / clock[-1])
