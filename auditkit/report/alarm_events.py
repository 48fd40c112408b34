"""What an alarm did, as the events that a timeline draws, and its tally for each clip."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from auditkit.alarms.results import AlarmResults, Truth
from auditkit.alarms.timeline import Runs
from auditkit.report.blocks import Block
from auditkit.tasks.alarm_metrics import HOUR


def alarms_of(block: Block) -> AlarmResults:
    assert block.trials.alarms is not None
    return block.trials.alarms


def hours_text(hours: float) -> str:
    """In hours, minutes or seconds, whichever reads best."""
    if hours >= 1:
        return f"{hours:,.1f} h"
    return f"{60 * hours:.1f} min" if 60 * hours >= 1 else f"{HOUR * hours:.0f} s"


@dataclass(frozen=True, eq=False)
class AlarmEvents:
    """Of one whole block. Frames are places in the truth's timeline, and rise."""

    truth: Truth
    first_sample: int  # of the dataset, in `Report.samples`
    on: Runs
    counted: np.ndarray  # which of the truth's episodes the block holds
    delays: np.ndarray  # of those, with NaN for a miss
    false_alarms: np.ndarray  # the frames at which the alarm comes on in alert time
    falsely_on: Runs

    @classmethod
    def of(cls, block: Block) -> Self:
        alarms = alarms_of(block)
        return cls(
            alarms.truth,
            int(block.trials["sample"][0] - block.trials["row"][0]),
            alarms.trace.on,
            alarms.episodes,
            alarms.delays,
            alarms.false_alarms.first,
            alarms.falsely_on,
        )

    @property
    def episodes(self) -> Runs:
        return self.truth.episodes[self.counted]

    @property
    def missed(self) -> np.ndarray:
        return np.isnan(self.delays)

    def samples(self, frames: np.ndarray) -> np.ndarray:
        """The positions of these frames in `Report.samples`."""
        return self.first_sample + self.truth.timeline.rows[frames].astype(np.int64)


def clips_worst_first(block: Block, events: AlarmEvents, samples: pd.DataFrame) -> pd.DataFrame:
    """A row for each clip that the block holds, with its frames from `first` up to `stop`.

    Missed episodes weigh most, then false alarms, the time falsely on, and the time without a face. Footage without
    labels is ordered by its alarms.
    """
    alarms, timeline = alarms_of(block), events.truth.timeline
    segments = timeline.bounds[:-1]
    codes = pd.factorize(samples["clip"].iloc[events.samples(segments)])[0]
    first = segments[np.append(True, codes[1:] != codes[:-1])]

    def per_clip(frames: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(np.searchsorted(first, frames, "right") - 1, weights, len(first))

    edges, lost = np.append(first, len(timeline)), alarms.trace.without_face
    clips = pd.DataFrame(
        {
            "first": first,
            "stop": edges[1:],
            "episodes": per_clip(events.episodes.first),
            "missed": per_clip(events.episodes.first[events.missed]),
            "false_alarms": per_clip(events.false_alarms),
            "falsely_on": per_clip(events.falsely_on.first, timeline.seconds(events.falsely_on)),
            "on": per_clip(events.on.first, timeline.seconds(events.on)),
            "alarms": per_clip(events.on.first),
            "no_face": per_clip(lost.first, timeline.seconds(lost)),
        }
    )
    clips = clips[per_clip(alarms.totals.counted.first) > 0]
    harms = ["missed", "false_alarms", "falsely_on"] if block.trials.labelled else ["alarms", "on"]
    return clips.sort_values([*harms, "no_face"], ascending=False, kind="stable")
