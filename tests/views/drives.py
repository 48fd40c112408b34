"""Small simulated logs, whose drivers and clips have names that no page may show."""

from functools import cache

import numpy as np

import auditkit as ak
from tests.alarms.drives import audit, regular

RULE = ak.alarms.Sustained(0.5)
WORST, NOISY, FACELESS = "Zelda Quist/to work.mp4", "Driver 4/to work.mp4", "Driver 7/to work.mp4"


def log():
    """Each of 12 drivers has episodes from 8, 28 and 48 s. One's are all missed, and one has two false alarms."""
    frames = regular(people=12, seconds=60)
    driver, time = frames["subject"], frames["time"]
    score = 0.1 + 0.8 * frames["label"]
    score[(driver == 9) & (frames["label"] == 1)] = 0.3
    score[(driver == 4) & (time.between(18, 19) | time.between(40, 41))] = 0.7
    score[(driver == 7) & time.between(20, 24.95)] = np.nan
    names = driver.map(lambda number: "Zelda Quist" if number == 9 else f"Driver {number}")
    return frames.assign(score=score, subject=names, clip=names + "/to work.mp4")


@cache
def logged(kind="labelled"):
    return {
        "labelled": lambda: audit(log(), RULE),
        "unlabelled": lambda: audit(log().drop(columns="label"), RULE),
        "own rule": lambda: audit(log().drop(columns="glasses"), lambda times, scores: scores > 0.8),
        "no rule or episode": lambda: audit(log().assign(label=0), None),
        "compared": lambda: ak.compare(logged(), audit(log(), ak.alarms.Sustained(2), name="slow")),
    }[kind]()
