import numpy as np
import pandas as pd
import pytest
from scipy import special

import auditkit as ak
from auditkit.report.threshold_choice import TooFewPeopleError, UnreachableLimitError


def drivers(seed=0, people=80, separation=3.6, glasses_cost=0.0):
    """Each person's logits have a mean of their own, so the true miss rate at `x` is Φ((x - 1.8) / √1.36)."""
    rng = np.random.default_rng(seed)
    subjects, targets = np.arange(people).repeat(40), np.resize([0, 1], people * 40)
    glasses = subjects % 2 == 1
    logits = (
        separation * (targets - 0.5) + rng.normal(0, 0.6, people)[subjects] + rng.normal(size=len(targets))
    )
    attributes = {"glasses": np.where(glasses, "yes", "no")}
    data = ak.Dataset(None, targets, subjects=subjects, attributes=attributes)
    return data, logits - glasses_cost * glasses * targets


def audit(data, scores, task=None):
    return ak.Auditor(
        ak.Predictions(pd.DataFrame(scores).add_prefix("output_").assign(id=data.ids)),
        task or ak.Drowsiness(),
    ).run(data)


def test_a_threshold_keeps_to_its_limit_on_new_people_without_being_needlessly_cautious():
    chosen = [audit(*drivers(seed)).choose_threshold(miss_rate=0.05, by=[]).threshold for seed in range(20)]
    misses = special.ndtr((special.logit(chosen) - 1.8) / np.hypot(1, 0.6))
    assert (misses <= 0.05).mean() >= 0.9
    assert misses.mean() > 0.025


@pytest.mark.parametrize("metric", ["miss_rate", "false_alarm_rate"])
@pytest.mark.parametrize("falls", [False, True])
def test_an_audit_at_the_chosen_threshold_passes_a_check_on_that_limit(metric, falls):
    data, logits = drivers()
    scores, options = (3 - logits, {"output": "scores", "drowsy": 0}) if falls else (logits, {})
    choice = audit(data, scores, ak.Drowsiness(**options)).choose_threshold(**{metric: 0.1})
    again = audit(data, scores, ak.Drowsiness(threshold=choice.threshold, **options))
    assert choice.reliable
    assert ak.check(again, ak.Check(metric, at_most=0.1)).verdict == "pass"
    assert ak.check(again, ak.Check(metric, at_most=0.09)).verdict != "pass"


def test_the_costs_show_the_group_that_the_threshold_fails():
    report = audit(*drivers(glasses_cost=1.5))
    misses = report.choose_threshold(miss_rate=0.1).costs.query("metric == 'miss_rate'").set_index("group")
    assert misses["over_limit"].to_dict() == {"": False, "no": False, "yes": True}
    assert misses["audited"].tolist()[1:] == report.metrics("glasses", metric="miss_rate")["value"].tolist()


def test_nobody_is_judged_at_a_threshold_that_they_chose():
    data, logits = drivers(people=10)
    logits = np.where((data.subjects.astype(int) == 0) & (data.targets == 1), logits / 10 - 4, logits)
    report = audit(data, logits)
    choice = report.choose_threshold(miss_rate=0.05, by="subject")
    on_their_own = report.metrics("subject", metric="miss_rate", threshold=choice.threshold)
    assert on_their_own["value"].iloc[0] < 0.2
    assert choice.costs.query("group == '0' and metric == 'miss_rate'")["value"].item() == 1


def test_a_model_without_errors_is_not_given_any():
    data, logits = drivers(separation=20)
    choice = audit(data, logits).choose_threshold(miss_rate=0.2)
    assert choice.costs.query("metric == 'false_alarm_rate'")["value"].max() == 0
    assert choice.figures[0].value < 0.02


def test_few_people_or_a_model_without_skill_give_a_provisional_threshold():
    assert "too few" in audit(*drivers(people=8)).choose_threshold(miss_rate=0.05).reason
    assert "not shown to do better" in str(audit(*drivers(separation=0)).choose_threshold(miss_rate=0.1))
    with pytest.raises(TooFewPeopleError, match="3 of its people"):
        audit(*drivers(people=3)).choose_threshold(miss_rate=0.05)


def test_a_limit_that_no_threshold_meets_is_refused_with_the_cause():
    data, logits = drivers()
    with pytest.raises(UnreachableLimitError, match="without a face fail at every threshold"):
        audit(data, np.where(np.arange(len(logits)) % 10 == 1, np.nan, logits)).choose_threshold(
            miss_rate=0.05
        )
    with pytest.raises(UnreachableLimitError, match="same score"):
        audit(data, logits * 0 - 3).choose_threshold(miss_rate=0.05)


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({}, "give one"),
        ({"miss_rate": 0.1, "false_alarm_rate": 0.1}, "give one"),
        ({"miss_rate": 5}, "0.05 for 5%"),
        ({"miss_rate": np.nan}, "0.05 for 5%"),
        ({"accuracy": 0.9}, "miss_rate"),
        ({"episode_miss_rate": 0.1}, "times"),
    ],
)
def test_a_bad_limit_is_refused(limit, message):
    with pytest.raises(ak.InputError, match=message):
        audit(*drivers(people=6)).choose_threshold(**limit)


@pytest.mark.parametrize("distance", ["cosine", "euclidean"])
@pytest.mark.parametrize("metric", ["fmr", "fnmr"])
def test_recognition_takes_a_limit_on_either_error(distance, metric):
    rng, people = np.random.default_rng(0), np.arange(100).repeat(6)
    vectors = rng.normal(size=(100, 16))[people] + rng.normal(0, 0.7, (600, 16))
    data = ak.Dataset(None, people, subjects=people)
    choice = audit(data, vectors, ak.Recognition(distance=distance)).choose_threshold(**{metric: 0.1})
    again = audit(data, vectors, ak.Recognition(distance=distance, threshold=choice.threshold))
    assert 0.09 < again.metrics(metric=metric)["high"].item() <= 0.1
    assert choice.figures[0].value == pytest.approx(again.metrics(metric=metric)["value"].item(), abs=0.015)


@pytest.mark.parametrize(("metric", "limit"), [("episode_miss_rate", 0.1), ("false_alarms_per_hour", 6)])
def test_an_alarm_takes_a_limit_on_its_own_errors(metric, limit):
    rng, people, times = np.random.default_rng(0), np.arange(60).repeat(600), np.tile(np.arange(600) / 2, 60)
    targets = (times % 30 >= 27).astype(int)
    logits = 2.5 * (targets - 0.5) + rng.normal(0, 0.3, 60)[people] + rng.normal(size=len(times))
    data = ak.Dataset(None, targets, subjects=people, clips=people, times=times)
    report = audit(data, logits, ak.Drowsiness(alarm=ak.alarms.Sustained(1)))
    choice = report.choose_threshold(**{metric: limit})
    other_rule = audit(data, logits).choose_threshold(alarm=ak.alarms.Sustained(1), **{metric: limit})
    assert other_rule.threshold == choice.threshold
    # An alarm that never stops has few false alarms an hour too.
    assert report.metrics(metric="false_alarm_time", threshold=choice.threshold)["value"].item() < 0.05
    assert limit / 2 < report.metrics(metric=metric, threshold=choice.threshold)["high"].item() <= limit


def test_coarse_scores_do_not_hide_the_peak_of_false_alarms():
    """With few thresholds, one stride can lead from no alarms to one alarm that never stops."""
    people, times = np.arange(60).repeat(1200), np.tile(np.arange(1200) / 2, 60)
    targets = ((times >= 300) & (times < 310)).astype(int)
    logits = 2.5 * (targets - 0.5) + np.random.default_rng(0).normal(size=(2, len(times)))[1]
    data = ak.Dataset(None, targets, subjects=people, clips=people, times=times)
    report = audit(data, np.round(logits / 0.3) * 0.3, ak.Drowsiness(alarm=ak.alarms.Sustained(1)))
    threshold = report.choose_threshold(false_alarms_per_hour=20, by=[]).threshold
    found = report.metrics(threshold=threshold).set_index("metric")["value"]
    assert found["false_alarms_per_hour"] <= 20
    assert found["false_alarm_time"] < 0.01
