"""Some frames of one clip, drawn as SVG paths whose size does not grow with the clip's length."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from auditkit.alarms.timeline import Runs, Timeline
from auditkit.report.alarm_events import AlarmEvents

WIDTH, HEIGHT = 1000, 40  # of the score's lane
COLUMNS = 250  # of scores, each of which keeps its least and its greatest, so that no brief closure vanishes
NARROWEST = 3
DAY = 86_400


@dataclass(frozen=True, eq=False)
class Signals:
    """For each frame of a dataset's timeline. `ends` are the scores at the bottom and the top of the lane."""

    score: np.ndarray
    no_face: np.ndarray
    ends: tuple[float, float]

    def height(self, scores: np.ndarray | float) -> np.ndarray:
        low, high = self.ends
        return np.rint(HEIGHT * (1 - np.clip((scores - low) / (high - low or 1), 0, 1)))


@dataclass(frozen=True, eq=False)
class Window:
    """The frames from `first` up to `stop`, of one clip."""

    timeline: Timeline
    first: int
    stop: int

    def ends(self, frames: np.ndarray | int) -> np.ndarray:
        """The times at which these frames' spans end."""
        return self.timeline.times[frames] + self.timeline.spans(np.asarray(frames))

    @property
    def start(self) -> float:
        return float(self.timeline.times[self.first])

    @property
    def seconds(self) -> float:
        return float(self.ends(self.stop - 1)) - self.start

    def across(self, times: np.ndarray) -> np.ndarray:
        return WIDTH * (times - self.start) / (self.seconds or 1)

    def overlaps(self, runs: Runs) -> np.ndarray:
        return (runs.stop > self.first) & (runs.first < self.stop)

    def edges(self, runs: Runs) -> tuple[np.ndarray, np.ndarray]:
        """Where the runs that it shows begin and end."""
        shown = self.overlaps(runs)
        first, stop = runs.first[shown].clip(min=self.first), runs.stop[shown].clip(max=self.stop)
        return self.across(self.timeline.times[first]), self.across(self.ends(stop - 1))

    def bars(self, runs: Runs, *, ticks: bool = False) -> str:
        """A level line through each run or, as `ticks`, its start. Even the shortest shows."""
        left, right = self.edges(runs)
        first = np.rint(left).astype(int).clip(max=WIDTH - NARROWEST)
        stop = np.maximum(np.rint(left if ticks else right).astype(int), first + NARROWEST)
        return _level_lines(Runs(first, stop).mask(WIDTH))

    def marked(self, mask: np.ndarray) -> str:
        """`bars` for a mask of its own frames."""
        runs = Runs.of(mask)
        return self.bars(Runs(runs.first + self.first, runs.stop + self.first))

    def line(self, signals: Signals) -> str:
        """The score, broken where there is none."""
        own, bounds = slice(self.first, self.stop), self.timeline.bounds
        x = self.across(self.timeline.times[own])
        columns = (x * COLUMNS / WIDTH).astype(int)
        starts = np.flatnonzero(np.append(True, columns[1:] != columns[:-1]))
        least, most = (signals.height(end.reduceat(signals.score[own], starts)) for end in (np.fmin, np.fmax))
        segments = np.searchsorted(bounds, starts + self.first, "right")
        joined = np.append(False, np.isfinite(least[:-1]) & (segments[1:] == segments[:-1]))
        return "".join(
            f"{'L' if join else 'M'}{at:.0f} {low:.0f}" + (f"V{high:.0f}" if high != low or not join else "")
            for at, low, high, join in zip(x[starts], least, most, joined, strict=True)
            if np.isfinite(low)
        )


@dataclass(frozen=True)
class Drawing:
    """The paths of the template `timeline`. `threshold` is a height, and `times` label its width evenly."""

    score: str
    threshold: float
    drowsy: str
    detected: str
    missed: str
    alarm: str
    false_alarms: str
    no_face: str
    times: tuple[str, ...]


def _level_lines(mask: np.ndarray) -> str:
    runs = Runs.of(mask)
    return "".join(f"M{left} 0H{right}" for left, right in zip(runs.first, runs.stop, strict=True))


def origin(clip: Window) -> float:
    """Times are a video's own. Timestamps count from the clip's start, as a date could tell who drove."""
    return clip.start if abs(clip.start) >= DAY else 0.0


def time_text(seconds: float, fine: bool = False) -> str:
    """Such as "12.5 s", "4:05" or "1:04:05". `fine` keeps the fractions of a second of a later time."""
    if round(seconds, 2 if fine else 1) < 60:
        return f"{round(seconds, 2 if fine else 1):g} s"
    whole, fraction = divmod(round(seconds, 2 if fine else 0), 1)
    text = str(timedelta(seconds=whole)).removeprefix("0:").removeprefix("0")
    return text + (f"{fraction:.2f}"[1:] if fine else "")


def draw(window: Window, zero: float, signals: Signals, events: AlarmEvents, threshold: float) -> Drawing:
    episodes, missed, own = events.episodes, events.missed, slice(window.first, window.stop)
    drowsy = events.truth.drowsy
    return Drawing(
        score=window.line(signals),
        threshold=float(signals.height(threshold)),
        drowsy="" if drowsy is None else window.marked(drowsy[own]),
        detected=window.bars(episodes[~missed]),
        missed=window.bars(episodes[missed]),
        alarm=window.bars(events.on),
        false_alarms=window.bars(Runs(events.false_alarms, events.false_alarms + 1), ticks=True),
        no_face=window.marked(signals.no_face[own] | ~events.truth.scored[own]),
        times=tuple(
            time_text(window.start - zero + share * window.seconds) for share in (0, 0.25, 0.5, 0.75, 1)
        ),
    )
