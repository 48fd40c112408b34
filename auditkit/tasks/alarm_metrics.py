"""The metrics of an alarm. Each is None for trials that are not whole clips in time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from auditkit.alarms.results import AlarmResults
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.conditions import EPISODE_MISS
from auditkit.stats import Estimate, events, rate
from auditkit.tasks.score_table import Metric, ScoreTable

HOUR = 3600
MOST_STUCK = 0.05  # of the alert time
RANDOM_ALARM = "a random alarm of the same rate"


def _missed(alarms: AlarmResults) -> Estimate | None:
    return rate(np.isnan(alarms.delays), alarms.episode_people)


def _false_alarms(alarms: AlarmResults) -> Estimate | None:
    counts, totals = alarms.truth.by_person(alarms.false_alarms), alarms.totals
    return events.event_rate(counts, totals.alert_seconds / HOUR, totals.alert_frames)


def _falsely_on(alarms: AlarmResults) -> Estimate | None:
    seconds, totals = alarms.truth.by_person(alarms.falsely_on, timed=True), alarms.totals
    return events.time_share(seconds, totals.alert_seconds, totals.alert_frames)


def _delay(alarms: AlarmResults, share: float | None = None) -> Estimate | None:
    detected = ~np.isnan(alarms.delays)
    delays, people = alarms.delays[detected], alarms.episode_people[detected]
    return events.mean_duration(delays, people) if share is None else events.percentile(delays, people, share)


def _alarms(alarms: AlarmResults) -> Estimate | None:
    totals = alarms.totals
    counts = alarms.truth.by_person(alarms.trace.bridged.onsets & totals.counted)
    return events.event_rate(counts, totals.seconds / HOUR, totals.counted.frames)


def _without_face(alarms: AlarmResults) -> Estimate | None:
    totals = alarms.totals
    seconds = alarms.truth.by_person(alarms.trace.without_face & totals.counted, timed=True)
    return events.time_share(seconds, totals.seconds, totals.counted.frames)


def _random_miss_rate(trials: ScoreTable) -> float:
    return np.nan if trials.alarms is None else trials.alarms.random_miss_rate


def _metric(
    name: str, label: str, estimate: Callable[[AlarmResults], Estimate | None], unit: str = "", **more: Any
) -> Metric:
    def of_trials(trials: ScoreTable) -> Estimate | None:
        return None if trials.alarms is None else estimate(trials.alarms)

    scale: dict[str, Any] = {"percent": False, "unit": unit, "bounds": (0.0, np.inf)} if unit else {}
    return Metric(name, label, of_trials, over_time=True, **scale, **more)


_EPISODES: dict[str, Any] = {"true_class": 1, "counts": "episode"}
_ALERT: dict[str, Any] = {"true_class": 0, "counts": "alert frame"}
_DETECTED: dict[str, Any] = {"true_class": 1, "counts": "detected episode"}
_ANY: dict[str, Any] = {"needs_labels": False, "counts": "frame"}

EPISODE_MISS_RATE = _metric(
    "episode_miss_rate",
    "episode miss rate",
    _missed,
    baseline=_random_miss_rate,
    events=(EPISODE_MISS,),
    **_EPISODES,
)
FALSE_ALARMS_PER_HOUR = _metric(
    "false_alarms_per_hour", "number of false alarms an hour", _false_alarms, "an hour", **_ALERT
)
FALSE_ALARM_TIME = _metric("false_alarm_time", "share of alert time with the alarm on", _falsely_on, **_ALERT)
EPISODE_METRICS = (
    EPISODE_MISS_RATE,
    FALSE_ALARMS_PER_HOUR,
    FALSE_ALARM_TIME,
    _metric("delay", "mean delay", _delay, "seconds", **_DETECTED),
)
OPTIONAL_METRICS = (
    _metric("delay_p50", "median delay", partial(_delay, share=0.5), "seconds", **_DETECTED),
    _metric("delay_p90", "90th percentile of delay", partial(_delay, share=0.9), "seconds", **_DETECTED),
    _metric("alarms_per_hour", "number of alarms an hour", _alarms, "an hour", **_ANY),
    _metric("no_face_time", "share of time without a face", _without_face, **_ANY),
)


def alarm_caveats(metric: Metric, trials: ScoreTable) -> list[Caveat]:
    """An alarm that hardly stops looks good by every error but the time for which it is falsely on."""
    alarms = trials.alarms
    if alarms is None or not (metric.over_time and metric.needs_labels) or metric is FALSE_ALARM_TIME:
        return []
    if alarms.mostly_on:
        return [caveat(Code.ALARM_MOSTLY_ON)]
    if metric is FALSE_ALARMS_PER_HOUR and alarms.stuck_share > MOST_STUCK:
        return [caveat(Code.ALARM_STAYS_ON, share=alarms.stuck_share)]
    return []
