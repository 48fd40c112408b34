"""Each clip over time, the worst first, and one episode or alarm up close."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from auditkit.alarms.timeline import Runs
from auditkit.report import Report
from auditkit.report.alarm_events import AlarmEvents, alarms_of
from auditkit.report.schema import records
from auditkit.views import wording
from auditkit.views.alarm_results import Setting, overview, score_range
from auditkit.views.figures.timeline import WIDTH, Drawing, Signals, Window, draw, origin, time_text
from auditkit.views.outcomes import cell_text
from auditkit.views.panel import Panel
from auditkit.views.queries import Row, cached, has_images
from auditkit.views.selection import selection
from auditkit.views.view import UNPERTURBED, View

CLIPS = 8  # at a time
FOLDED = 40  # more, in a page, under the audited alarm
LINKS = 150  # in one clip
FRAMES = 12  # of one episode
AROUND = 0.5  # seconds on each side of it, beyond the grace


@dataclass(frozen=True)
class Moment:
    """An episode or an alarm: its frames from `first` up to `stop`, and what happened."""

    first: int
    stop: int
    title: str


@dataclass(frozen=True)
class Target:
    """What a reader clicks on to open a moment. `left` and `width` are percentages."""

    left: float
    width: float
    label: str
    go: dict[str, str]


@dataclass(frozen=True)
class ClipRow:
    name: str
    about: str
    faults: list[str]
    tally: str
    drawing: Drawing
    targets: list[Target]


@cached
def _signals(report: Report, model: str, dataset: str, condition: str) -> Signals:
    trace = alarms_of(Setting(model, dataset, condition, None, None).stored(report)).trace
    low, high = score_range(report, model, dataset)
    return Signals(trace.column("score"), trace.no_face, (low, high))


def _moments(events: AlarmEvents, window: Window) -> Iterator[Moment]:
    """Missed episodes, false alarms, then detected episodes. Without labels, every alarm."""
    episodes, on = events.episodes, events.on
    shown = window.overlaps(episodes)
    for place in np.flatnonzero(shown & events.missed):
        yield Moment(episodes.first[place], episodes.stop[place], "Missed episode")
    labelled = events.truth.drowsy is not None
    onsets = events.false_alarms if labelled else on.first
    for first in onsets[window.overlaps(Runs(onsets, onsets + 1))]:
        run = np.searchsorted(on.first, first, "right") - 1
        stop = max(on.stop[run], first + 1) if run >= 0 else first + 1
        yield Moment(first, stop, "False alarm" if labelled else "Alarm")
    for place in np.flatnonzero(shown & ~events.missed):
        title = f"Episode detected after {time_text(events.delays[place], fine=True)}"
        yield Moment(episodes.first[place], episodes.stop[place], title)


def _targets(events: AlarmEvents, clip: Window) -> list[Target]:
    """The least grave come first, so that they lie beneath the others."""
    targets = []
    for moment, _ in zip(_moments(events, clip), range(LINKS), strict=False):
        [left], [right] = clip.edges(Runs(np.array([moment.first]), np.array([moment.stop])))
        label = f"{moment.title}, at {time_text(clip.timeline.times[moment.first] - origin(clip))}"
        go = {"sample": str(events.samples(np.array(moment.first)))}
        targets.append(
            Target(round(100 * left / WIDTH, 2), round(100 * (right - left) / WIDTH, 2), label, go)
        )
    return targets[::-1]


def _clip_name(sample: Row) -> str:
    return f"Clip {sample['clip']}"


def _is_steady(values: list[Any]) -> bool:
    return len(pd.unique(np.array(values, object))) == 1


def _clip_row(report: Report, view: View, clip: Row) -> ClipRow:
    setting = Setting.of(view)
    events = overview(report, setting).events
    window = Window(events.truth.timeline, clip["first"], clip["stop"])
    shown = events.samples(np.linspace(window.first, window.stop - 1, 20).astype(int))
    frames = records(report.samples.iloc[shown])
    sample = frames[0]
    steady = [name for name in ("subject", *report.attributes) if _is_steady([each[name] for each in frames])]
    about = [f"{wording.spaced(name)}: {text}" for name in steady if (text := cell_text(sample[name]))]
    faults = [
        f"{clip['missed']:,} missed" if clip["missed"] else "",
        wording.counted(clip["false_alarms"], "false alarm") if clip["false_alarms"] else "",
    ]
    labelled = events.truth.drowsy is not None
    tally = [
        wording.counted(clip["episodes"], "episode")
        if labelled
        else wording.counted(clip["alarms"], "alarm"),
        f"falsely on for {time_text(clip['falsely_on'])}" if clip["falsely_on"] else "",
        f"on for {time_text(clip['on'])}" if clip["on"] and not labelled else "",
        f"no face for {time_text(clip['no_face'])}" if clip["no_face"] else "",
    ]
    signals = _signals(report, view.model, view.dataset, view.condition)
    return ClipRow(
        _clip_name(sample),
        " · ".join(about),
        list(filter(None, faults)),
        ", ".join(filter(None, tally)),
        draw(window, origin(window), signals, events, setting.in_force(report)[1]),
        _targets(events, window) if view.live else [],
    )


def timelines(report: Report, view: View) -> Iterator[Panel]:
    setting = Setting.of(view)
    found, chosen = overview(report, setting), selection(report, view.select)
    clips, truth = found.clips, found.events.truth
    if chosen:
        inside = np.flatnonzero(truth.timeline.ordered(chosen.mask[found.events.first_sample :]))
        clips = clips[np.searchsorted(inside, clips["stop"]) > np.searchsorted(inside, clips["first"])]
    if clips.empty:
        yield Panel("Timelines", "None of the selection's clips was scored under this condition.")
        return
    skip = min(int(view.clips or 0), (len(clips) - 1) // CLIPS * CLIPS)
    count = CLIPS + (FOLDED if setting.audited and not view.live else 0)
    rows = [_clip_row(report, view, clip) for clip in clips.iloc[skip : skip + count].to_dict("records")]
    low, high = _signals(report, view.model, view.dataset, view.condition).ends
    caption = (
        "The clips with most missed episodes come first, then those with most false alarms."
        if truth.drowsy is not None
        else "The clips with most alarms come first. Without labels, nothing says which alarms are right."
    )
    caption += f" The score's lane runs from {round(low, 3):g} up to {round(high, 3):g}."
    caption += " Click an episode or an alarm to look closer." if view.live else ""
    facts = {
        "rows": rows,
        "first": CLIPS,
        "skip": skip,
        "total": len(clips),
        "labelled": truth.drowsy is not None,
    }
    yield Panel("Timelines" + (f" · {chosen.label}" if chosen else ""), caption, "timelines", facts)


def _frames(
    report: Report, view: View, events: AlarmEvents, moment: Moment, near: Window, zero: float
) -> list[Row]:
    """Frames evenly through a moment, with those just before and after it."""
    spare = max(1, (FRAMES - (moment.stop - moment.first)) // 2)
    ends = max(near.first, moment.first - spare), min(near.stop, moment.stop + spare) - 1
    frames = np.unique(np.linspace(*ends, FRAMES).round().astype(int))
    signals, drowsy = _signals(report, view.model, view.dataset, view.condition), events.truth.drowsy
    return [
        {
            "picture": f"original/{position}" if view.originals else "",
            "time": time_text(near.timeline.times[frame] - zero, fine=True),
            "score": "no face" if signals.no_face[frame] else f"{signals.score[frame]:.3f}",
            "label": "" if drowsy is None else "drowsy" if drowsy[frame] else "alert",
            "alarm": bool(((events.on.first <= frame) & (frame < events.on.stop)).any()),
        }
        for frame, position in zip(frames, events.samples(frames), strict=True)
    ]


def moment_drawer(report: Report, view: View) -> Iterator[Panel]:
    """The episode or alarm that holds the view's sample. Under another rule it may be none, and is one frame."""
    if not view.sample:
        return
    setting = Setting.of(view)
    found = overview(report, setting)
    events, timeline = found.events, found.events.truth.timeline
    for frame in np.flatnonzero(timeline.rows == int(view.sample) - events.first_sample).tolist():
        for first, stop in found.clips.query("first <= @frame < stop")[["first", "stop"]].to_numpy().tolist():
            clip = Window(timeline, first, stop)
            holding = [each for each in _moments(events, clip) if each.first <= frame < each.stop]
            moment = max(holding, key=lambda each: each.first, default=Moment(frame, frame + 1, "A frame"))
            yield _up_close(report, view, events, clip, moment)


def _up_close(report: Report, view: View, events: AlarmEvents, clip: Window, moment: Moment) -> Panel:
    own, zero = Window(clip.timeline, moment.first, moment.stop), origin(clip)
    around = max(events.truth.grace + AROUND, own.seconds / 2)
    times = clip.timeline.times[clip.first : clip.stop]
    first, stop = clip.first + np.searchsorted(times, [own.start - around, own.start + own.seconds + around])
    near = Window(clip.timeline, first, stop)
    [sample] = report.samples.iloc[[int(view.sample)]].to_dict("records")
    start, length = (time_text(seconds, fine=True) for seconds in (own.start - zero, own.seconds))
    caption = f"{_clip_name(sample)}, from {start}, for {length}."
    if view.originals:
        caption += "" if view.condition == UNPERTURBED else " The frames are the clean ones."
    elif has_images(report, **view.where):
        caption += " auditkit serve --images shows its frames."
    signals = _signals(report, view.model, view.dataset, view.condition)
    facts = {
        "drawing": draw(near, zero, signals, events, Setting.of(view).in_force(report)[1]),
        "frames": _frames(report, view, events, moment, near, zero),
        "labelled": events.truth.drowsy is not None,
    }
    return Panel(moment.title, caption, "moment", facts, area="drawer")
