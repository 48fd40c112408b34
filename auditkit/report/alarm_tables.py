"""The tables of an alarm: its episodes, one clip's timeline, its trade-off, and those that protocols ask for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from auditkit.alarms.results import AlarmResults
from auditkit.alarms.rules import checked_rule, checked_seconds
from auditkit.core.conditions import CLEAN
from auditkit.core.errors import InputError, unknown
from auditkit.report import protocols, required_groups
from auditkit.report.blocks import Block, choose_blocks
from auditkit.report.data import ReportData
from auditkit.report.groups import Bins, By, group
from auditkit.report.metrics import metrics
from auditkit.report.schema import KEYS, Row

NO_TIMES = (
    "These results hold no whole clips with times, so no alarm can run on them; "
    "audit drowsiness on video, or on a Dataset with clips= and times=."
)
THRESHOLDS = 21
TRADED = ["episode_miss_rate", "false_alarms_per_hour", "false_alarm_time"]


def decided_again(blocks: list[Block], alarm: Any, threshold: float | None) -> list[Block]:
    """The blocks under another alarm rule, at another threshold, or both. None leaves either as it was."""
    if alarm is not None:
        rule = checked_rule(alarm)
        if all(block.trials.alarms is None for block in blocks):
            raise InputError(NO_TIMES)
        blocks = [block.with_alarm(rule) for block in blocks]
    if threshold is not None:
        blocks = [block.at_threshold(threshold) for block in blocks if not block.event]
    return blocks


class AlarmTables(ReportData):
    """Where these take `alarm` and `threshold`, the stored scores are decided again, without the model."""

    def episodes(self, *, alarm: Any = None, threshold: float | None = None, **keys: Any) -> pd.DataFrame:
        """A row for each episode: its `subject`, `clip`, `start` and `end`, and whether it was `detected`.

        Times are in seconds, and `delay` is NaN for a miss. With `alarm` or `threshold`, the scores are decided again.
        """
        parts = []
        for block, alarms in self._alarms(alarm, threshold, keys):
            truth, counted = alarms.truth, alarms.episodes
            first = truth.episodes.first[counted]
            start, names = truth.timeline.times[first], self._frames(block, first)
            columns = {name: names[name].astype("string").array for name in ("subject", "clip")}
            end = start + truth.timeline.seconds(truth.episodes)[counted]
            found = {"start": start, "end": end, "detected": ~np.isnan(alarms.delays), "delay": alarms.delays}
            parts.append(pd.DataFrame(block.keys | columns | found).sort_values(["clip", "start"]))
        return pd.concat(parts, ignore_index=True)

    def timeline(
        self,
        clip: Any,
        *,
        alarm: Any = None,
        threshold: float | None = None,
        condition: Any = CLEAN,
        **keys: Any,
    ) -> pd.DataFrame:
        """Each frame of one `clip`, in order: its `row`, `time`, `score`, `target`, `episode`, `alarm` and `no_face`.

        `episode` marks the frames of an episode, and `false_alarm` those at which the alarm comes on in alert time.
        `target` is -1 without labels. With `alarm` or `threshold`, the scores are decided again.
        """
        parts = []
        for block, alarms in self._alarms(alarm, threshold, keys | {"condition": condition}):
            trace, truth = alarms.trace, alarms.truth
            inside = (self._own(block)["clip"] == str(clip)).to_numpy(bool, na_value=False)
            frames = np.flatnonzero(inside[truth.timeline.rows])
            if inside[trace.rows].any():
                columns = {
                    "clip": str(clip),
                    "row": truth.timeline.rows[frames],
                    "time": truth.timeline.times[frames],
                    "score": trace.column("score")[frames],
                    "target": self._frames(block, frames)["target"].to_numpy(),
                    "episode": truth.episodes.holds(frames),
                    "alarm": trace.on.holds(frames),
                    "false_alarm": alarms.false_alarms.holds(frames),
                    "no_face": trace.no_face[frames],
                }
                parts.append(pd.DataFrame(block.keys | columns))
        if not parts:
            raise unknown("clip under this condition", clip, self.samples["clip"].dropna().unique())
        return pd.concat(parts, ignore_index=True)

    def alarm_curve(
        self,
        by: By = None,
        *,
        bins: Bins = None,
        alarm: Any = None,
        thresholds: Sequence[float] | None = None,
        condition: Any = CLEAN,
        **keys: Any,
    ) -> pd.DataFrame:
        """The rows of `metrics` for missed episodes, false alarms an hour and time falsely on, at each `threshold`.

        By default the `thresholds` spread over the scores, and include the audit's own. `alarm` is another rule.
        """
        blocks = [block for block, _ in self._alarms(alarm, None, keys | {"condition": condition})]
        grouping = group(self.samples, by, bins)
        parts = [
            metrics(decided_again(blocks, None, threshold), grouping, TRADED).assign(threshold=threshold)
            for threshold in (_spread_thresholds(blocks) if thresholds is None else thresholds)
        ]
        return pd.concat(parts, ignore_index=True)

    def participants(self, *, alarm: Any = None, threshold: float | None = None, **keys: Any) -> pd.DataFrame:
        """For each `subject`: the `hours`, `episodes`, how many were `detected`, `sensitivity` and `false_alarms`.

        With `alarm` or `threshold`, the scores are decided again.
        """
        parts = []
        for block, alarms in self._alarms(alarm, threshold, keys):
            rows = protocols.participants(alarms)
            names = self._frames(block, rows.pop("frame").to_numpy())["unit"].astype("string").array
            parts.append(pd.DataFrame(block.keys | {"subject": names, **rows}).sort_values("subject"))
        return pd.concat(parts, ignore_index=True)

    def mean_sensitivity(
        self, confidence: float = 0.9, *, alarm: Any = None, threshold: float | None = None, **keys: Any
    ) -> pd.DataFrame:
        """The `mean` of the `participants`' sensitivities, and `low`, the lower end of its interval.

        The interval is two-sided, at this `confidence`. Only those with an episode count. With `alarm` or
        `threshold`, the scores are decided again.
        """
        if not 0 < confidence < 1:
            raise InputError(f"Found confidence={confidence!r}; give a share, such as 0.9 for 90%.")
        rows = [
            block.keys | protocols.mean_sensitivity(block, alarms, confidence)
            for block, alarms in self._alarms(alarm, threshold, keys)
        ]
        return pd.DataFrame(rows)

    def deadlines(
        self,
        closures: Sequence[float] = (1, 3, 6),
        *,
        within: float = 1.0,
        alarm: Any = None,
        threshold: float | None = None,
        **keys: Any,
    ) -> pd.DataFrame:
        """For each of the `closures`, in seconds: the share of episodes at least that long that are caught in time.

        The `deadline`, counted from the episode's start, is `within` seconds after it has lasted that long. A closure
        that no episode reaches has no value. With `alarm` or `threshold`, the scores are decided again.
        """
        lengths = [checked_seconds("closures", each) for each in np.atleast_1d(closures).tolist()]
        within = checked_seconds("within", within)
        rows = [
            block.keys | protocols.caught_in_time(block, alarms, length, length + within)
            for block, alarms in self._alarms(alarm, threshold, keys)
            for length in lengths
        ]
        return pd.DataFrame(rows)

    def group_hours(self, required: Mapping[str, Any] | None = None, **keys: Any) -> pd.DataFrame:
        """The `people`, `hours`, `alert_hours` and `episodes` that the data holds of each group that you require.

        `required` lists each attribute's groups, or the cuts of a number, as in {"glasses": ["yes", "no"], "age":
        {"bins": [30, 60]}}. By default they are the audit's `required_groups`. A group that is absent has zeros.
        """
        given = None if required is None else required_groups.checked_required(required, self.samples.columns)
        rows: list[Row] = []
        for block, _ in self._alarms(None, None, keys | {"condition": CLEAN}):
            wanted = given or self.audits[block.model].settings.required_groups
            rows += required_groups.group_hours(block, self.samples, wanted)
        return pd.DataFrame(rows, columns=required_groups.COLUMNS)

    def _alarms(
        self, alarm: Any, threshold: float | None, keys: Mapping[str, Any]
    ) -> Iterator[tuple[Block, AlarmResults]]:
        if "metric" in keys:
            raise unknown("argument", "metric", KEYS)
        blocks = [block for block in choose_blocks(self.blocks, keys)[0] if block.trials.alarms is not None]
        if not blocks:
            raise InputError(NO_TIMES)
        for block in decided_again(blocks, alarm, threshold):
            assert block.trials.alarms is not None
            yield block, block.trials.alarms

    def _own(self, block: Block) -> pd.DataFrame:
        """The samples from the first row of the block's dataset on."""
        return self.samples.iloc[block.trials["sample"][0] - block.trials["row"][0] :]

    def _frames(self, block: Block, frames: np.ndarray) -> pd.DataFrame:
        """The samples at these places of a block's timeline."""
        assert block.trials.alarms is not None
        return self._own(block).iloc[block.trials.alarms.truth.timeline.rows[frames]]


def _spread_thresholds(blocks: list[Block]) -> list[float]:
    """Half are even steps and half are quantiles, as scores may crowd at the ends of their range or within it."""
    scores = np.concatenate([block.trials["score"][:: len(block.trials) // 100_000 + 1] for block in blocks])
    scores, shares = scores[np.isfinite(scores)], np.linspace(0, 1, THRESHOLDS // 2 + 2)[1:-1]
    spread = [*np.quantile(scores, shares), *(scores.min() + shares * np.ptp(scores))] if len(scores) else []
    own = [getattr(block.task, "threshold", np.nan) for block in blocks]
    return sorted({*(float(f"{each:.4g}") for each in spread), *own})
