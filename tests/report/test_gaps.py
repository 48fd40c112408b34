import numpy as np
import pandas as pd
import pytest

import auditkit as ak
from tests.planted import audit, crowd, drivers, one, said


@pytest.fixture(scope="module")
def biased():
    """Errors of 35% behind glasses, and 5% without."""
    rng, who = np.random.default_rng(0), np.repeat(np.arange(60), 20)
    glasses = np.where(who < 20, "yes", "no")
    wrong = rng.random(1200) < np.where(who < 20, 0.35, 0.05)
    seat = np.where(who == 59, "rear", np.where(who % 2, "left", None))
    attributes = {
        "glasses": glasses,
        "age": 18 + who * 7 % 60,
        "seat": seat,
        "name": [f"Driver {n % 60}" for n in who],
    }
    return audit(drivers(wrong, rng.integers(0, 2, 1200), who, **attributes))


def test_a_planted_group_gap_is_the_first_finding(biased):
    samples, gap = biased.samples, one(biased.gaps("glasses"), glasses="yes", metric="accuracy")
    errors = samples.groupby("glasses")["error"].mean()
    assert gap["difference"] == pytest.approx(errors["no"] - errors["yes"])
    assert gap["significant"]
    assert gap["low"] < -0.3 < gap["high"]
    assert said(biased, "group gap")[0].keys["group"] == "yes"
    assert not biased.gaps("age")["significant"].any()


def test_group_figures_equal_fairlearn(biased):
    fairlearn = pytest.importorskip("fairlearn.metrics")
    samples = biased.samples
    given = {
        "y_true": samples["target"],
        "y_pred": samples["prediction"].astype(int),
        "sensitive_features": samples["glasses"],
    }
    theirs = fairlearn.MetricFrame(
        metrics={
            "miss_rate": fairlearn.false_negative_rate,
            "false_alarm_rate": fairlearn.false_positive_rate,
        },
        **given,
    )
    ours, spread = (
        biased.metrics("glasses").pivot(index="glasses", columns="metric", values="value"),
        biased.disparities("glasses"),
    )
    for name in theirs.by_group:
        np.testing.assert_allclose(ours[name], theirs.by_group[name])
        row = one(spread, metric=name)
        assert (row["worst_group"], row["difference"], row["ratio"]) == pytest.approx(
            ("yes", theirs.difference()[name], theirs.ratio()[name])
        )
        high, low = theirs.group_max()[name], theirs.group_min()[name]
        assert (row["gini"], row["max_over_geomean"]) == pytest.approx(
            ((high - low) / (high + low), (high / low) ** 0.5)
        )
    odds = one(spread, metric="equalised_odds")
    assert odds["difference"] == pytest.approx(fairlearn.equalized_odds_difference(**given))
    assert odds["ratio"] == pytest.approx(fairlearn.equalized_odds_ratio(**given))


def test_groups_can_be_crossed_binned_missing_or_single_drivers(biased):
    crossed = biased.metrics(["glasses", "age"], bins={"age": [40]}, metric="accuracy")
    chosen = biased.samples.query("glasses == 'yes' and age >= 40")
    assert one(crossed, glasses="yes", age="40 or more")["value"] == pytest.approx(1 - chosen["error"].mean())
    assert one(biased.metrics("seat", metric="accuracy"), seat="(missing)")["n"] == 600
    drivers = biased.metrics("subject", metric="accuracy")
    assert len(drivers) == 60
    assert not drivers["reliable"].any()


def test_one_person_is_too_little_evidence(biased):
    gap = one(biased.gaps("seat"), seat="rear", metric="accuracy")
    assert not gap["significant"]
    assert "1 person" in gap["reason"]
    assert "seat = rear" in said(biased, "thin group")[0]


def test_names_are_not_compared_unasked(biased):
    assert biased.attributes == ["glasses", "age", "seat"]


def test_a_misspelt_attribute_names_the_nearest(biased):
    with pytest.raises(ak.InputError, match="did you mean 'glasses'"):
        biased.metrics(by="glases")


def test_a_selection_groups_like_an_attribute(biased):
    picked = pd.Series(biased.samples["glasses"] == "yes", name="picked")
    np.testing.assert_allclose(biased.metrics(picked)["value"], biased.metrics("glasses")["value"])


def test_audits_without_a_true_gap_seldom_report_one():
    rng, reported = np.random.default_rng(1), []
    for _ in range(40):
        datasets = {}
        for name in ("day", "night"):
            wrong, targets, who = crowd(rng, 24, frames=8, spread=3)
            datasets[name] = drivers(wrong, targets, [f"{name}{n}" for n in who], cap=who % 2, seat=who % 3)
        report = audit(datasets)
        reported.append(any(report.gaps(by)["significant"].any() for by in (None, "cap", "seat")))
    assert sum(reported) <= 2


@pytest.fixture(scope="module")
def blinkers():
    """The model misses half of all closed eyes, whoever's they are; half of the people close theirs far more."""
    rng, who = np.random.default_rng(2), np.repeat(np.arange(80), 30)
    targets = rng.random(2400) < np.where(who < 40, 0.8, 0.2)
    return drivers(targets & (rng.random(2400) < 0.5), targets, who, blinks=who < 40)


def test_a_group_that_blinks_more_is_not_a_bias(blinkers):
    report = audit(blinkers)
    gap = one(report.gaps("blinks"), blinks=True, metric="accuracy")
    assert gap["difference"] < -0.25
    assert abs(gap["within_class"]) < 0.05
    assert not gap["significant"]
    assert said(report, "class mix")
    assert not said(report, "group gap")


def test_a_class_mix_that_explains_a_dataset_gap_is_named(blinkers):
    report = audit({"calm": blinkers.filter(blinks=False), "tired": blinkers.filter(blinks=True)})
    assert one(report.gaps(), metric="accuracy")["class_mix"]
    assert not one(report.gaps(), metric="balanced_accuracy")["significant"]
    assert "tired" in said(report, "class mix")[0]
    assert not said(report, "dataset gap")


def test_a_dataset_gap_is_measured_from_the_named_reference():
    rng = np.random.default_rng(3)
    report = audit(
        {"night": drivers(*crowd(rng, 40, 0.4)), "day": drivers(*crowd(rng, 40, 0.05))}, reference="day"
    )
    gap = one(report.gaps(), metric="accuracy")
    assert (gap["dataset"], gap["significant"]) == ("night", True)
    assert gap["low"] < -0.35 < gap["high"]
    assert said(report, "dataset gap")[0].severity == "critical"


def test_models_are_compared_in_pairs():
    wrong, targets, who = crowd(np.random.default_rng(4), 30, spread=1)
    worse = wrong | (np.arange(len(wrong)) % 20 == 0)
    both = ak.compare(
        audit(drivers(wrong, targets, who), name="net"), audit(drivers(worse, targets, who), name="net")
    )
    gap = one(both.model_gaps(), metric="accuracy")
    assert (gap["model"], gap["significant"]) == ("net (2)", True)
    assert gap["difference"] == pytest.approx(wrong.mean() - worse.mean())
    assert both.changed_samples()["row"].tolist() == np.flatnonzero(worse != wrong).tolist()
    assert said(both, "model gap")
