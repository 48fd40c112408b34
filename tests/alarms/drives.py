"""Simulated logs, and a plain loop written from the manual's definitions."""

import statistics
from itertools import pairwise

import numpy as np
import pandas as pd

import auditkit as ak

CLOSE = 1e-7


def audit(log, alarm, name="log", **settings):
    """`log` has subject, clip, time, score and any label; other columns are attributes."""
    attributes = log.drop(columns=["subject", "clip", "time", "score", "label"], errors="ignore")
    drives = ak.Dataset(
        None,
        log.get("label"),
        subjects=log["subject"],
        clips=log["clip"],
        times=log["time"],
        attributes=attributes,
    )
    stored = ak.Predictions(pd.DataFrame({"id": np.arange(len(log)), "score": log["score"].to_numpy()}))
    return ak.Auditor(stored, ak.Drowsiness("probabilities", alarm=alarm, **settings), name=name).run(drives)


def values(report, **keys):
    return report.metrics(**keys).set_index("metric")["value"].to_dict()


def regular(people=40, seconds=120, rate=10):
    """A 4 s episode every 20 s, and a model that is right on every frame."""
    frames = np.tile(np.arange(seconds * rate), people)
    subject = np.arange(people).repeat(seconds * rate)
    label = ((frames // rate) % 20 // 4 == 2).astype(int)
    columns = {
        "subject": subject,
        "clip": subject,
        "time": frames / rate,
        "label": label,
        "score": label * 1.0,
    }
    return pd.DataFrame(columns | {"glasses": np.where(subject % 2, "yes", "no")})


def irregular(seed):
    """Any rate, with jitter, dropped frames, long gaps, lost faces, a light that changes, and shuffled rows."""
    rng, clips = np.random.default_rng(seed), []
    for clip in range(rng.integers(2, 7)):
        count = rng.choice([2, 5, 150, 400])
        steps = np.full(count, rng.choice([1 / 30, 0.1, 0.125, 0.5]))
        if rng.random() < 0.5:
            steps *= rng.uniform(0.5, 1.5, count)
        steps *= rng.choice([1, 2, 4, 50], count, p=[0.93, 0.04, 0.02, 0.01])
        label = (np.cumsum(rng.random(count) < 0.07) + clip) % 2
        wrong = np.cumsum(rng.random(count) < 0.1) % 3 == 1
        score = np.where(label ^ wrong, 0.7, 0.3) + rng.uniform(-0.25, 0.25, count)
        score[rng.random(count) < 0.03] = np.nan
        light = np.where(np.cumsum(rng.random(count) < 0.03) % 2, "day", "night")
        columns = {
            "time": rng.choice([0, 77.7]) + steps.cumsum(),
            "label": label,
            "score": score,
            "light": light,
        }
        clips.append(pd.DataFrame({"subject": f"s{clip // 2}", "clip": f"c{clip}", **columns}))
    return pd.concat(clips).sample(frac=1, random_state=seed).reset_index(drop=True)


def pieces(log):
    """Each clip's frames in order, cut at long gaps, with the time at which each one's span ends."""
    for _, clip in log.groupby("clip"):
        frames = clip.sort_values("time").to_dict("records")
        step = statistics.median(b["time"] - a["time"] for a, b in pairwise(frames))
        piece = []
        for frame, following in zip(frames, [*frames[1:], None], strict=True):
            gap = np.inf if following is None else following["time"] - frame["time"]
            cut = gap > 1 + CLOSE and gap > 5 * step + CLOSE
            piece.append(frame | {"until": frame["time"] + step if cut else following["time"]})
            if cut:
                yield piece
                piece = []


def alarm_on(piece, rule, threshold):
    drowsy = [frame["score"] >= threshold for frame in piece]
    if callable(rule):
        return list(rule(*(np.array([frame[key] for frame in piece]) for key in ("time", "score"))))
    on, since, last_drowsy, last_on = [], None, None, None
    for frame, called in zip(piece, drowsy, strict=True):
        now = frame["time"]
        if isinstance(rule, ak.alarms.Perclos):
            overlaps = [min(each["until"], now) - max(each["time"], now - rule.window) for each in piece]
            closed = sum(
                overlap for overlap, shut in zip(overlaps, drowsy, strict=True) if shut and overlap > 0
            )
            on.append(closed / rule.window > rule.above + CLOSE)
            continue
        if called:
            if last_drowsy is None or now - last_drowsy > rule.forgive + CLOSE:
                since = now
            last_drowsy = frame["until"]
            if now - since >= rule.seconds - CLOSE:
                last_on = frame["until"]
        on.append(last_on is not None and now < last_on + rule.hold - CLOSE)
    return on


def plain_loop(log, rule, min_episode, grace, threshold=0.5, counts=lambda frame: True):
    """The four metrics, and the episodes as (clip, start, end, delay), over the frames that `counts`."""
    episodes, alert, falsely_on, false_alarms = [], 0, 0, 0
    for piece in pieces(log):
        on, stretches, first = alarm_on(piece, rule, threshold), [], None
        for place, frame in enumerate(piece):
            first = (first or frame) if frame["label"] else None
            if first and (place + 1 == len(piece) or not piece[place + 1]["label"]):
                start, end = first["time"], frame["until"]
                if end - start >= min_episode - CLOSE:
                    stretches.append((start, end + grace - CLOSE))
                    hits = [f["time"] for f, lit in zip(piece, on, strict=True) if lit]
                    hits = [time for time in hits if start <= time < stretches[-1][1]]
                    if counts(first):
                        episodes.append((frame["clip"], start, end, hits[0] - start if hits else np.nan))
        for place, frame in enumerate(piece):
            if counts(frame) and not any(start <= frame["time"] < stop for start, stop in stretches):
                alert += frame["until"] - frame["time"]
                falsely_on += (frame["until"] - frame["time"]) * on[place]
                false_alarms += on[place] and not (place and on[place - 1])
    delays, found = [each[3] for each in episodes if not np.isnan(each[3])], {}
    if episodes:
        found["episode_miss_rate"] = 1 - len(delays) / len(episodes)
    if delays:
        found |= {
            "delay": np.mean(delays),
            "delay_p50": np.median(delays),
            "delay_p90": np.quantile(delays, 0.9),
        }
    if alert:
        found |= {
            "false_alarms_per_hour": 3600 * false_alarms / alert,
            "false_alarm_time": falsely_on / alert,
        }
    return found, episodes
