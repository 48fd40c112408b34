import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats as scipy_stats
from typer.testing import CliRunner

import auditkit as ak
from auditkit.alarms import Sustained
from auditkit.cli.app import app
from auditkit.stats import events
from tests.alarms.drives import audit, regular, values

LIMITS = {"episode_miss_rate": 0.2, "false_alarms_per_hour": 60, "false_alarm_time": 0.2, "delay": 2}


def verdicts(report, **more):
    checks = {name: ak.Check(name, at_most=limit, **more) for name, limit in LIMITS.items()}
    return {name: ak.check(report, check).verdict for name, check in checks.items()}


def test_a_good_alarm_passes_for_everyone_and_in_each_group():
    report = audit(regular(), Sustained(1))
    assert {*verdicts(report).values(), *verdicts(report, by="glasses").values()} == {"pass"}
    ak.assert_passes(report, ak.Check("episode_miss_rate", by="episode_length", at_most=0.2))


@pytest.mark.parametrize(
    "rule",
    [
        lambda times, scores: times >= 0,
        lambda times, scores: times < 0,
        lambda times, scores: np.round(times * 10) % 30 == 0,
    ],
    ids=["always", "never", "every three seconds"],
)
def test_an_alarm_that_ignores_the_driver_passes_nothing_though_its_scores_are_perfect(rule):
    assert "pass" not in verdicts(audit(regular(), rule)).values()


def test_an_alarm_that_is_stuck_for_one_group_does_not_pass_there():
    log = regular()
    report = audit(log.assign(score=log["score"].mask(log["glasses"] == "yes", 1.0)), Sustained(0))
    assert verdicts(report, by="glasses", group="yes")["episode_miss_rate"] != "pass"
    assert verdicts(report, by="glasses", group="no")["episode_miss_rate"] == "pass"


def test_a_limit_says_how_many_more_people_it_needs():
    check = ak.Check("episode_miss_rate", at_most=0.1)
    assert "about 26 more people, with 0.83 more hours" in str(
        ak.check(audit(regular(10), Sustained(1)), check)
    )
    ak.assert_passes(audit(regular(36), Sustained(1)), check)
    assert ak.check(audit(regular(34), Sustained(1)), check).verdict != "pass"


def test_gaps_between_groups_and_between_rules_are_found():
    log = regular()
    late = (log["glasses"] == "yes") & (log["time"] % 20 < 9.5 + log["subject"] % 3 / 10)
    report = audit(log.assign(score=log["score"].mask(late, 0.0)), Sustained(1))
    gap = report.gaps("glasses", metric="delay").set_index("glasses").loc["yes"]
    assert gap["significant"]
    assert gap["difference"] == pytest.approx(1.6, abs=0.02)
    # The scores are the same, so only the rule can make the regression.
    slower, check = audit(log, Sustained(3)), ak.Check("delay", max_regression=0.5)
    assert ak.check(slower, check, baseline=audit(log, Sustained(1))).verdict == "fail"
    assert ak.check(slower, check, baseline=slower).verdict == "pass"
    assert ak.check(slower, check, baseline=audit(log, Sustained(3), grace=0)).verdict != "pass"


def test_footage_without_labels_gives_only_what_needs_none():
    log = regular(6).drop(columns="label")
    report = audit(log.assign(score=log["score"].mask(log["time"] < 6)), Sustained(1))
    wanted = {"no_face_rate": 0.05, "alarms_per_hour": 180, "no_face_time": 0.05}
    assert values(report) == pytest.approx(wanted)
    assert values(report, threshold=0.3, alarm=Sustained(5)) == pytest.approx(wanted | {"alarms_per_hour": 0})
    assert report.episodes().empty
    assert report.timeline(2)[["alarm", "no_face"]].sum().tolist() == [180, 60]
    for name in ("accuracy", "false_alarms_per_hour", "alarms_per_hour"):
        assert ak.check(report, ak.Check(name, at_most=1)).verdict != "pass"
    assert any("no labels" in finding for finding in report.findings)


def test_protocol_tables_follow_their_formulas():
    log = regular(12)
    caught = log["time"] // 20 >= log["subject"] % 4  # each misses none to three of six
    report = audit(log.assign(score=log["score"] * caught), Sustained(2.5))
    shares = 1 - np.arange(12) % 4 / 6
    assert sorted(report.participants()["sensitivity"]) == pytest.approx(sorted(shares))
    (row,) = report.mean_sensitivity(0.9).itertuples()
    low = scipy_stats.t.interval(0.9, 11, shares.mean(), scipy_stats.sem(shares))[0]
    assert (row.participants, row.mean, row.low) == pytest.approx((12, 0.75, low))
    np.testing.assert_allclose(report.deadlines()["value"], [0, 0.75, np.nan])
    held = report.group_hours({"glasses": ["yes", "sunglasses"]})
    np.testing.assert_allclose(held[["people", "hours", "episodes"]], [[6, 0.2, 36], [0, 0, 0]])


def test_the_curve_trades_misses_for_false_alarms():
    log = regular(6)
    noisy = (0.3 + 0.4 * log["label"] + np.random.default_rng(0).normal(0, 0.2, len(log))).clip(0, 1)
    report = audit(log.assign(score=noisy), Sustained(0.3))
    curve = report.alarm_curve().pivot(index="threshold", columns="metric", values="value")
    assert curve["episode_miss_rate"].is_monotonic_increasing
    assert curve["episode_miss_rate"].iloc[-1] > 0.5
    assert curve.loc[0.5, "false_alarms_per_hour"] == values(report)["false_alarms_per_hour"] > 0


def test_intervals_on_event_rates_hold_the_truth_when_drivers_differ():
    rng = np.random.default_rng(0)
    for people in (10, 100):
        hours = rng.uniform(0.5, 2, (600, people))
        counts = rng.poisson(hours * rng.gamma(0.5, 2 * 3, hours.shape))
        found = [events.event_rate(*each, 1) for each in zip(counts, hours, strict=True)]
        assert np.mean([each.low <= 3 <= each.high for each in found]) >= 0.93
    alike = events.event_rate(np.full(10, 2), np.ones(10), 1)
    assert (alike.low, alike.high) == pytest.approx(scipy_stats.chi2.ppf([0.025, 0.975], [40, 42]) / 20)


def test_a_long_log_gives_the_rates_and_intervals_of_its_shuffled_rows():
    log = regular(12, 500)
    log["score"] = (log["label"] ^ (np.random.default_rng(0).random(len(log)) < log["subject"] / 100)) * 1.0
    in_order, shuffled = (
        audit(each, Sustained(1)).metrics() for each in (log, log.sample(frac=1, random_state=0))
    )
    columns = ["value", "low", "high", "n", "subjects", "baseline"]
    np.testing.assert_allclose(in_order[columns], shuffled[columns], rtol=1e-6)


def test_the_manuals_examples_run():
    page = (Path(__file__).parents[2] / "docs" / "alarms.md").read_text("utf-8")
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(code, names)
    assert len(names["report"].episodes()) == 200


def _stuck_for_drowsy_drivers():
    log = regular(100, 40)
    drowsy = log["subject"] < 40
    return log.assign(label=log["label"] * drowsy, score=1.0 * drowsy)


@pytest.mark.parametrize(
    ("log", "rule"),
    [(regular(), Sustained(1, hold=1000)), (_stuck_for_drowsy_drivers(), Sustained(1))],
    ids=["latched by the first episode", "stuck for just the drivers with episodes"],
)
def test_an_alarm_that_hardly_stops_passes_on_no_error_that_it_hides(log, rule):
    report = audit(log, rule)
    assert values(report)["episode_miss_rate"] == 0
    assert "pass" not in verdicts(report).values()
    assert report.mean_sensitivity()["caveats"].tolist() == ["alarm_mostly_on"]


def test_required_groups_are_kept_with_the_report_and_shown(tmp_path):
    log = regular(4, 36).assign(age=lambda log: 25 + 10 * log["subject"], site=["Ann", "Bob"] * 720)
    log.to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "audit.toml").write_text(
        """
        model = { predictions = { path = "log.csv", columns = ["score"] } }
        task = { type = "drowsiness", output = "probabilities", alarm = { type = "sustained", seconds = 1 } }
        datasets = { drives = "log.csv" }
        [run.required_groups]
        glasses = ["yes", "tinted"]
        age = { bins = [30, 60] }
        site = ["Ann"]
        """
    )
    assert CliRunner().invoke(app, ["run", str(tmp_path / "audit.toml")]).exit_code == 0
    report = ak.load_report(tmp_path / "out/audit.audit")
    held = report.group_hours().set_index("group")
    people = {"yes": 2, "tinted": 0, "under 30": 1, "30 to under 60": 3, "60 or more": 0, "Ann": 4}
    assert held["people"].to_dict() == people
    assert held["hours"].tolist() == pytest.approx([0.02, 0, 0.01, 0.03, 0, 0.02])
    assert any("where glasses = tinted, or where age = 60 or more" in each for each in report.findings)
    page = (tmp_path / "out/audit.html").read_text()
    assert ("site: no. 1" in page, "glasses: tinted" in page, "site: Ann" in page) == (True, True, False)
    with pytest.raises(ak.InputError, match="glases"):
        report.group_hours({"glases": ["yes"]})


def test_a_model_that_always_says_drowsy_does_not_pass_where_episodes_come_late():
    log = regular(150, 12)
    report = audit(log.assign(score=1.0, label=log["time"] > 9), Sustained(5))
    assert values(report)["false_alarm_time"] < 0.5
    assert verdicts(report)["episode_miss_rate"] != "pass"


@pytest.mark.parametrize(
    ("on_track", "blink", "alert", "passes"),
    [(1, 1, 0, True), (0, 1, 0, False), (1, 1, np.nan, False), (1, 0, 0, False)],
    ids=["it works", "it misses on the track", "no faces on the road", "blind on the road"],
)
def test_drives_without_episodes_pass_on_false_alarms_if_the_alarm_works(on_track, blink, alert, passes):
    track = regular(12, 40)
    road = track.assign(label=0, score=np.where(track["time"] == 5, blink, alert))
    logs = {"track": track.assign(score=track["score"] * on_track), "road": road}
    stored = ak.Predictions(pd.concat([log.assign(dataset=name) for name, log in logs.items()]), ["score"])
    auditor = ak.Auditor(stored, ak.Drowsiness("probabilities", alarm=Sustained(1)))
    report = auditor.run({name: ak.load_dataset(log) for name, log in logs.items()})
    assert (verdicts(report, dataset="road")["false_alarms_per_hour"] == "pass") == passes


def test_an_alarm_that_latches_late_in_a_drive_does_not_pass_on_its_few_false_alarms():
    log = regular(20, 400, 2)
    log = log.assign(label=log["time"].between(300, 304), score=1.0 * log["time"].between(300, 304))
    latched, held = (audit(log, Sustained(1, hold=hold)) for hold in (1000, 50))
    assert values(latched)["false_alarms_per_hour"] == 0
    assert [verdicts(each)["false_alarms_per_hour"] == "pass" for each in (latched, held)] == [False, True]
