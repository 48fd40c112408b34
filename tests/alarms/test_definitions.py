import numpy as np
import pandas as pd
import pytest

import auditkit as ak
from auditkit.alarms import Perclos, Sustained
from tests.alarms.drives import audit, irregular, plain_loop, regular, values

NAMES = ["episode_miss_rate", "false_alarms_per_hour", "false_alarm_time", "delay", "delay_p50", "delay_p90"]


def rising(times, scores):
    return (scores > 0.6) & (times > times[0] + 0.31)


RULES = [Sustained(0), Sustained(0.5), Sustained(1, 0.25, 0.5), Perclos(2, 0.25), Perclos(0.7, 0), rising]


@pytest.mark.parametrize("seed", range(36))
def test_figures_equal_those_of_a_plain_loop(seed):
    log, rule, other = irregular(seed), RULES[seed % 6], RULES[seed // 6]
    lengths = {"min_episode": [0, 0.5, 1, 1][seed % 4], "grace": [0, 0.25, 1, 5, 1][seed % 5]}
    report = audit(log, rule, **lengths)
    wanted, episodes = plain_loop(log, rule, **lengths)
    assert values(report, metric=NAMES) == pytest.approx(wanted)
    found = report.episodes()
    assert found["clip"].tolist() == [each[0] for each in episodes]
    np.testing.assert_allclose(
        found[["start", "end", "delay"]], np.reshape([e[1:] for e in episodes], (-1, 3))
    )
    assert (found["detected"] == found["delay"].notna()).all()

    again = values(report, metric=NAMES, alarm=other, threshold=0.4)
    assert again == pytest.approx(plain_loop(log, other, **lengths, threshold=0.4)[0])
    by_light = report.metrics("light", metric=NAMES)
    at_night = by_light[by_light["light"] == "night"].set_index("metric")["value"].to_dict()
    assert at_night == pytest.approx(
        plain_loop(log, rule, **lengths, counts=lambda f: f["light"] == "night")[0]
    )


@pytest.mark.parametrize("seed", range(5))
def test_counts_equal_those_of_an_outside_event_scorer(seed):
    from timescoring.annotations import Annotation
    from timescoring.scoring import EventScoring

    rng = np.random.default_rng(seed)
    label, on = (np.cumsum(rng.random(20_000) < 0.02) % period == 1 for period in (5, 7))
    # That scorer forgives an alarm that comes on early and lasts into an episode, so none does here.
    starts, runs = np.flatnonzero(np.diff(label.astype(int)) == 1) + 1, np.cumsum(~on)
    on &= ~np.isin(runs, runs[starts[on[starts] & on[starts - 1]]])
    rules = EventScoring.Parameters(0, 2, maxEventDuration=1e9, minDurationBetweenEvents=0)
    theirs = EventScoring(Annotation(label, 10), Annotation(on, 10), rules)
    log = pd.DataFrame(
        {"subject": "a", "clip": "a", "time": np.arange(len(on)) / 10, "label": label, "score": on}
    )
    (ours,) = audit(log, Sustained(0), min_episode=0, grace=2).participants().itertuples()
    assert (ours.episodes, ours.detected, ours.false_alarms) == (theirs.refTrue, theirs.tp, theirs.fp)
    assert 0 < ours.detected < ours.episodes


def test_errors_in_runs_and_scattered_errors_get_different_alarm_figures():
    log = regular()
    frame = (log["time"] * 10).round()
    # Each is wrong on a sixth of either class: in every sixth frame, or for 20 s on end.
    wrong = {"scattered": (frame % 200 + frame // 200) % 6 == 0, "runs": frame // 200 == 3}
    scattered, runs = (
        values(audit(log.assign(score=(log["label"] ^ each) * 1.0), Sustained(1))) for each in wrong.values()
    )
    assert scattered["accuracy"] == runs["accuracy"] == pytest.approx(5 / 6)
    assert (scattered["episode_miss_rate"], scattered["false_alarms_per_hour"]) == (1, 0)
    assert runs["episode_miss_rate"] == pytest.approx(1 / 6)
    assert runs["false_alarms_per_hour"] == pytest.approx(2 / (90 / 3600))


def test_an_alarm_that_ignores_the_driver_misses_what_its_baseline_says():
    log, rng = regular(60), np.random.default_rng(0)
    for score in (rng.random(len(log)) < 0.02, np.cumsum(rng.random(len(log)) < 0.05) % 6 == 0):
        (row,) = audit(log.assign(score=score), Sustained(0)).metrics(metric="episode_miss_rate").itertuples()
        assert 0.2 < row.low < row.baseline < row.high < 0.6


def test_the_report_of_a_users_rule_opens_and_checks_without_it(tmp_path):
    log = regular()
    audit(log, lambda times, scores: np.roll(scores, 5) > 0.5).save(tmp_path / "own.audit")
    report = ak.load_report(tmp_path / "own.audit")
    assert values(report)["delay"] == pytest.approx(0.5)
    assert values(report, alarm=Sustained(2))["delay"] == pytest.approx(2)
    ak.assert_passes(report, ak.Check("episode_miss_rate", at_most=0.1))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Sustained(-1), "seconds=-1"),
        (lambda: Perclos(60, 15), "0.15 for 15%"),
        (lambda: Perclos(0, 0.1), "window=0"),
        (lambda: ak.Drowsiness(alarm=Sustained), "Sustained\\(seconds\\)"),
        (lambda: ak.Drowsiness(alarm={"type": "perclos", "window": 60}), "lacks the key 'above'"),
        (lambda: ak.Drowsiness(grace=np.nan), "grace=nan"),
        (lambda: ak.Drowsiness(evidence="nose"), "eyes, mouth"),
        (lambda: audit(regular(1), lambda times, scores: scores / 2), "True or False for each frame"),
        (lambda: audit(regular(1), lambda times, scores: True), "True or False for each frame"),
    ],
)
def test_a_bad_rule_is_refused(make, words):
    with pytest.raises(ak.InputError, match=words):
        make()
