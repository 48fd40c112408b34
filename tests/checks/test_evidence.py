"""A pass needs positive evidence, from the very samples that the figure rests on."""

import numpy as np
import pytest

from auditkit.checks import FAIL, PASS, UNPROVEN, Check, check

NEVER, EVERY_ALERT_FRAME = "frame < 0", "target == 0"


def verdict(report, metric, baseline=None, **limits):
    return check(report, Check(metric, **limits), baseline=baseline).verdict


@pytest.mark.parametrize(
    ("metric", "limits"),
    [
        ("miss_rate", {"at_most": 0.2}),
        ("accuracy", {"at_least": 0.3}),
        ("miss_rate", {"by": "glasses", "max_gap": 0.2}),
        ("no_face_rate", {"at_most": 0.2}),
    ],
)
def test_a_model_that_calls_every_face_drowsy_passes_nothing(planted, metric, limits):
    assert verdict(planted(), metric, **limits) == PASS
    assert verdict(planted(wrong=EVERY_ALERT_FRAME), metric, **limits) == UNPROVEN


def test_decisions_that_are_constant_in_one_group_or_condition_do_not_pass_there(planted):
    report = planted(wrong=f"{EVERY_ALERT_FRAME} and glasses == 'yes'")
    assert verdict(report, "miss_rate", by="glasses", group="no", at_most=0.2) == PASS
    assert verdict(report, "miss_rate", by="glasses", group="yes", at_most=0.2) == UNPROVEN
    report = planted(under=[("low_light", 3, "corruption", EVERY_ALERT_FRAME)])
    assert verdict(report, "miss_rate", condition="low_light", at_most=0.2) == UNPROVEN


def test_an_attack_may_leave_a_good_model_under_chance_and_within_its_limit(planted):
    report = planted(under=[("PGD", 0.03, "gradient", "frame < 6")])
    assert verdict(report, "accuracy", condition="PGD", at_least=0.3) == PASS


def test_an_accuracy_that_the_commoner_class_alone_would_reach_does_not_pass(planted, people):
    rare = people().assign(target=lambda rows: (rows["frame"] == 0).astype(int))
    assert verdict(planted(rare), "accuracy", at_least=0.75) == PASS
    assert (
        verdict(planted(rare, "frame == 1 or (frame == 0 and person < 12)"), "accuracy", at_least=0.75)
        == UNPROVEN
    )


def test_a_dataset_of_one_class_cannot_show_that_misses_are_rare(planted, people):
    assert verdict(planted(people().query("target == 1")), "miss_rate", at_most=0.2) == UNPROVEN


def test_an_attack_that_ignores_the_truth_passes_only_beside_one_that_does_not(planted):
    indirect = ("TPGD", 0.03, "indirect", NEVER, {"white_box": True})
    both = planted(under=[indirect, ("PGD", 0.03, "gradient", NEVER)])
    assert verdict(both, "accuracy", condition="TPGD", at_least=0.5) == UNPROVEN
    assert verdict(both, "accuracy", condition="attacks", at_least=0.5) == PASS
    assert verdict(planted(under=[indirect]), "accuracy", condition="attacks", at_least=0.5) == UNPROVEN


def test_leakage_counts_against_its_own_group_and_class(planted, people):
    samples = people(600).assign(scored=True, glasses=lambda rows: np.where(rows["person"] < 20, "yes", "no"))
    samples["leaked"] = samples.eval("glasses == 'yes' and target == 1")  # under 2% of the dataset
    report = planted(samples)
    assert verdict(report, "miss_rate", by="glasses", group="yes", at_most=0.3) == UNPROVEN
    assert verdict(report, "false_alarm_rate", by="glasses", group="yes", at_most=0.3) == PASS
    assert verdict(report, "miss_rate", by="glasses", group="no", at_most=0.3) == PASS
    assert report.gaps("glasses", metric="miss_rate")["reliable"].tolist() == [False, False]
    assert any("glasses = yes" in each and "training" in each for each in report.findings)


def test_a_model_is_no_regression_against_itself_but_a_changed_one_needs_evidence(planted, people):
    report, changed = (planted(people(12), wrong) for wrong in ("index % 9 == 0", "index % 9 == 1"))
    assert verdict(report, "balanced_accuracy", report, max_regression=0.001) == PASS
    assert verdict(report, "miss_rate", report, by="glasses", max_regression=0) == PASS
    assert verdict(changed, "balanced_accuracy", report, max_regression=0.001) == UNPROVEN
    assert verdict(planted(people(12), "frame < 4"), "accuracy", report, max_regression=0.05) == FAIL
