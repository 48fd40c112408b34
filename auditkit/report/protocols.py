"""The figures that test protocols for drowsiness warnings ask for. They are evidence, and never a verdict."""

import numpy as np
import pandas as pd
from scipy import special

from auditkit import stats
from auditkit.alarms.results import AlarmResults
from auditkit.alarms.timeline import TOLERANCE
from auditkit.core.caveats import caveat_columns
from auditkit.report.blocks import Block, evidence_columns
from auditkit.report.schema import Row
from auditkit.tasks.alarm_metrics import EPISODE_MISS_RATE, HOUR


def participants(alarms: AlarmResults) -> pd.DataFrame:
    """A row for each person, with one `frame` of theirs in the timeline."""
    truth, seconds, people = alarms.truth, alarms.totals.seconds, alarms.episode_people
    frame = np.zeros(len(seconds), int)
    for firsts in (truth.episodes.first, truth.sound.first):
        frame[truth.people[firsts[::-1]]] = firsts[::-1]
    rows = pd.DataFrame(
        {
            "frame": frame,
            "hours": seconds / HOUR,
            "episodes": np.bincount(people, minlength=len(seconds)),
            "detected": np.bincount(people[~np.isnan(alarms.delays)], minlength=len(seconds)),
        }
    )
    rows["sensitivity"] = rows["detected"] / rows["episodes"]
    rows["false_alarms"] = np.nan if truth.drowsy is None else truth.by_person(alarms.false_alarms)
    return rows[(rows["hours"] > 0) | (rows["episodes"] > 0)].reset_index(drop=True)


def mean_sensitivity(block: Block, alarms: AlarmResults, confidence: float) -> Row:
    """Student's interval on the people's own sensitivities, each of which counts the same."""
    values = participants(alarms)["sensitivity"].dropna().to_numpy()
    count, tail = len(values), (1 - confidence) / 2
    mean = values.mean() if count else np.nan
    deviation = values.std(ddof=1) if count > 1 else np.nan
    low = mean + special.stdtrit(count - 1, tail) * deviation / np.sqrt(count) if count > 1 else 0 * mean
    if deviation == 0:  # people who are all alike still leave room for one who is not
        low = mean * tail ** (1 / count)
    caveats = block.caveats_for(EPISODE_MISS_RATE)
    return {
        "participants": count,
        "mean": mean,
        "standard_deviation": deviation,
        "low": np.maximum(low, 0.0),
        "confidence": confidence,
        "baseline": 1 - alarms.random_miss_rate,
        "reliable": not caveats,
        **caveat_columns(caveats),
    }


def caught_in_time(block: Block, alarms: AlarmResults, closure: float, deadline: float) -> Row:
    truth = alarms.truth
    long = truth.timeline.seconds(truth.episodes)[alarms.episodes] >= closure - TOLERANCE
    caught = stats.rate(alarms.delays[long] <= deadline + TOLERANCE, alarms.episode_people[long])
    row = {"closure": closure, "deadline": deadline}
    if caught is None:
        nothing = {"n": 0, "subjects": 0, "reliable": False, "reason": "", "caveats": ""}
        return row | dict.fromkeys(["value", "low", "high"], np.nan) | nothing
    evidence = evidence_columns(caught, block.caveats_for(EPISODE_MISS_RATE))
    return row | {"value": caught.value, "low": caught.low, "high": caught.high} | evidence
