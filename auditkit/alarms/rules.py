"""The rules that switch an alarm on and off, and how a report stores them."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, asdict, dataclass, fields
from itertools import pairwise
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from auditkit.alarms.timeline import TOLERANCE, Runs, Timeline
from auditkit.core.errors import InputError, unknown

AlarmFunction: TypeAlias = Callable[[np.ndarray, np.ndarray], Any]
BLOCK, BLOCKS_AT_ONCE = 64, 8192  # frames that Perclos bounds together, and blocks that it then looks into


def checked_seconds(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"Found {name}={value!r}; give a number of seconds, 0 or more.")
    return float(value)


@dataclass(frozen=True)
class Sustained:
    """On at a frame that is decided drowsy, and lies at least `seconds` after the first frame of its unbroken run.

    `Sustained(0)` takes each decision as it is, which audits a system that gives only its alarm.

    Parameters
    ----------
    seconds : float
        How long the driver must have looked drowsy.
    forgive : float
        A break of up to this many seconds between two drowsy runs counts as drowsy, so the run goes on after it.
        The alarm is still off during the break, unless `hold` covers it.
    hold : float
        The alarm stays on for this many seconds after the rule has ceased to hold.

    Examples
    --------
    >>> print(Sustained(1.5, hold=2))
    drowsy for 1.5 s, held for 2 s
    """

    seconds: float
    forgive: float = 0.0
    hold: float = 0.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            object.__setattr__(self, name, checked_seconds(name, value))

    def __str__(self) -> str:
        forgiven = f", forgiving breaks of {self.forgive:g} s" if self.forgive else ""
        held = f", held for {self.hold:g} s" if self.hold else ""
        return f"drowsy for {self.seconds:g} s{forgiven}{held}"

    def on(self, timeline: Timeline, drowsy: Runs) -> Runs:
        runs = drowsy
        if self.forgive:
            breaks = timeline.seconds(Runs(runs.stop[:-1], runs.first[1:]))
            runs = timeline.joined(runs, breaks <= self.forgive + TOLERANCE)
        runs = runs[timeline.seconds(runs) >= self.seconds - TOLERANCE]  # noise makes millions of short ones
        first = timeline.reaching(runs.first, self.seconds)
        on = Runs(first, runs.stop)[first < runs.stop]
        if self.forgive:
            on &= drowsy
        if self.hold:
            held = timeline.extended(on, self.hold)
            on = timeline.joined(held, held.stop[:-1] >= held.first[1:])
        return on


@dataclass(frozen=True)
class Perclos:
    """On while the drowsy time in the last `window` seconds, divided by `window`, is over `above`.

    The window ends at the frame's own time. What lies before the start of the clip counts as alert.

    Parameters
    ----------
    window : float
        In seconds.
    above : float
        A share of the window, from 0 to under 1.

    Examples
    --------
    >>> print(Perclos(window=60, above=0.15))
    drowsy for over 15% of the last 60 s
    """

    window: float
    above: float

    def __post_init__(self) -> None:
        if not checked_seconds("window", self.window):
            raise InputError("Found window=0; give the seconds to look back, such as 60.")
        if not isinstance(self.above, Real) or not 0 <= self.above < 1:
            raise InputError(f"Found above={self.above!r}; give a share under 1, such as 0.15 for 15%.")
        for name, value in asdict(self).items():
            object.__setattr__(self, name, float(value))

    def __str__(self) -> str:
        return f"drowsy for over {100 * self.above:g}% of the last {self.window:g} s"

    def on(self, timeline: Timeline, drowsy: Runs) -> Runs:
        if not len(drowsy):
            return drowsy
        clock, limit, last = timeline.clock, self.above * self.window + TOLERANCE, len(timeline) - 1
        edges = clock[np.column_stack([drowsy.first, drowsy.stop]).ravel()]
        so_far = np.append(0, np.cumsum(edges[1::2] - edges[::2])).repeat(2)[1:-1]

        def ends(frames: np.ndarray) -> list[np.ndarray]:
            """The drowsy time up to the start of each frame's window, and up to its end. Neither ever falls."""
            start = np.maximum(clock[frames] - self.window, clock[timeline.segment_start(frames)])
            return [np.interp(each, edges, so_far) for each in (start, clock[frames])]

        # A block's two ends bound all of its frames, so only the few near the limit are worked out one by one.
        firsts = np.arange(0, len(timeline), BLOCK)
        before, until = ends(np.append(firsts, last))
        surely, perhaps = until[:-1] - before[1:] > limit, until[1:] - before[:-1] > limit
        on, unsure = surely.repeat(BLOCK)[: len(timeline)], firsts[perhaps & ~surely]
        for start in range(0, len(unsure), BLOCKS_AT_ONCE):
            frames = (unsure[start : start + BLOCKS_AT_ONCE, None] + np.arange(BLOCK)).ravel().clip(max=last)
            before, until = ends(frames)
            on[frames] = until - before > limit
        return timeline.runs(on)


@dataclass(frozen=True)
class StoredRule:
    """The user's function as a report holds it: its name, while its answers lie beside the scores."""

    name: str

    def __str__(self) -> str:
        return self.name


Rule: TypeAlias = Sustained | Perclos | StoredRule | AlarmFunction
RULES: dict[str, Any] = {"sustained": Sustained, "perclos": Perclos, "function": StoredRule}


def checked_rule(rule: Any) -> Rule:
    """A rule as it is given, or from a table such as {"type": "sustained", "seconds": 1}."""
    if isinstance(rule, Mapping):
        settings = dict(rule)
        name = str(settings.pop("type", "")).lower()
        if name not in RULES:
            raise unknown("type of alarm", name, ["sustained", "perclos"])
        known = {each.name: each.default for each in fields(RULES[name])}
        for key in settings.keys() - known.keys():
            raise unknown("key of the alarm", key, known)
        if lacking := [key for key, default in known.items() if default is MISSING and key not in settings]:
            raise InputError(f"The alarm lacks the key {lacking[0]!r}; add it.")
        return RULES[name](**settings)
    if isinstance(rule, type) or not (isinstance(rule, Sustained | Perclos | StoredRule) or callable(rule)):
        raise InputError(
            f"Found alarm={rule!r}; give ak.alarms.Sustained(seconds), ak.alarms.Perclos(window, above), "
            "or a function of one clip's times and scores."
        )
    return rule


def rule_record(rule: Rule) -> dict[str, Any]:
    """The rule as JSON holds it."""
    stored = StoredRule(getattr(rule, "__name__", type(rule).__name__)) if callable(rule) else rule
    return {"type": next(name for name, kind in RULES.items() if isinstance(stored, kind)), **asdict(stored)}


def answers_of(
    rule: AlarmFunction, timeline: Timeline, scores: np.ndarray, no_face: np.ndarray
) -> np.ndarray:
    """On or off for each frame, by the user's function."""
    on = np.zeros(len(timeline), bool)
    answered = no_face | ~np.isnan(scores)  # the others are damaged, or in no perturbed clip
    for first, stop in pairwise(timeline.bounds.tolist()):
        if not answered[first:stop].any():
            continue
        answer = np.asarray(rule(timeline.times[first:stop].copy(), scores[first:stop].copy()))
        if answer.shape != (stop - first,) or not (answer.dtype == bool or np.isin(answer, (0, 1)).all()):
            raise InputError(
                f"The alarm rule returned {answer.dtype} of shape {answer.shape} for a clip of {stop - first} "
                "frames; return True or False for each frame."
            )
        on[first:stop] = answer
    return on & answered
