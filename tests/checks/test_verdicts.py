import numpy as np
import pytest

from auditkit.checks import FAIL, PASS, UNPROVEN, Check, assert_passes, check, kept_gate
from auditkit.core.errors import InputError
from auditkit.report import compare, load_report
from auditkit.tasks import Keypoints

NEVER, ALWAYS, A_FIFTH = "frame < 0", "frame >= 0", "person % 5 == 0"
GLASSES = "glasses == 'yes' and frame < 6"


def verdict(report, *metric, baseline=None, **limits):
    return check(report, Check(*metric or ["accuracy"], **limits), baseline=baseline).verdict


@pytest.mark.parametrize(
    ("limit", "expected"), [(0.6, PASS), (0.75, UNPROVEN), (0.85, UNPROVEN), (0.95, FAIL)]
)
def test_the_interval_decides_and_not_the_figure(planted, limit, expected):
    # 48 of 60 people are right: 80%, with an exact binomial interval of 68% to 89%.
    report = planted(wrong=A_FIFTH)
    assert verdict(report, at_least=limit) == expected
    assert verdict(report, "miss_rate", at_most=1 - limit) == expected


def test_no_errors_among_few_people_do_not_prove_a_low_rate(planted, people):
    assert verdict(planted(people(10)), "miss_rate", at_most=0.05) == UNPROVEN
    assert verdict(planted(people(100)), "miss_rate", at_most=0.05) == PASS


def test_a_model_at_its_limit_seldom_passes(planted, people):
    samples, passes = people(30), 0
    for seed in range(100):
        random = np.random.default_rng(seed)
        samples["bad"] = random.random(300) < random.beta(1, 4, 30)[samples["person"]]  # a true rate of 20%
        passes += verdict(planted(samples, "bad"), at_least=0.8) == PASS
    assert passes <= 5


def test_every_group_must_meet_the_limit_unless_one_is_named(planted):
    report = planted(wrong=GLASSES)
    rows = check(report, Check("accuracy", by="glasses", at_least=0.8)).results
    assert rows[["group", "verdict", "value"]].values.tolist() == [["yes", FAIL, 0.4], ["no", PASS, 1.0]]
    assert verdict(report, by="glasses", group="no", at_least=0.8) == PASS


def test_groups_can_be_crossed_and_binned(planted):
    crossed = Check("accuracy", by=["glasses", "person"], bins={"person": [30]}, at_least=0.7)
    rows = check(planted(wrong=f"{GLASSES} and person >= 30", faces="original"), crossed).results
    assert rows.loc[rows["verdict"] != PASS, "group"].tolist() == ["yes, 30 or more"]
    assert len(rows) == 4


def test_gaps_between_groups_and_between_datasets(planted, people):
    assert verdict(planted(wrong=GLASSES), by="glasses", max_gap=0.2) == FAIL
    assert verdict(planted(), by="glasses", max_gap=0.2) == PASS
    assert verdict(planted(), by="glasses", max_gap=0.01) == UNPROVEN
    both = {"day": people(), "night": people().assign(subject=lambda rows: rows["subject"] + "n")}
    assert verdict(planted(both, "dataset == 'night' and frame < 6"), max_gap=0.2) == FAIL
    assert verdict(planted(both), max_gap=0.2) == PASS


def test_a_gap_made_by_the_class_mix_does_not_fail(planted, people):
    samples = people()
    samples["target"] = (samples["frame"] < np.where(samples["glasses"] == "yes", 8, 2)).astype(int)
    gate = check(planted(samples, "target == 1"), Check("accuracy", by="glasses", max_gap=0.2))
    assert gate.verdict == UNPROVEN
    assert "balanced_accuracy" in str(gate)


def test_a_drop_is_measured_from_clean_in_the_direction_of_harm(planted):
    report = planted(
        wrong=A_FIFTH, under=[("jpeg", 1, "corruption", NEVER), ("jpeg", 5, "corruption", ALWAYS)]
    )
    for metric in ("accuracy", "miss_rate"):
        assert verdict(report, metric, condition="jpeg", level=1, max_drop=0.05) == PASS
        assert verdict(report, metric, condition="jpeg", max_drop=0.05) == FAIL


def test_corruptions_leave_out_those_that_hide_the_evidence(planted):
    report = planted(
        under=[("jpeg", 1, "corruption", NEVER), ("sunglasses", 5, "corruption", ALWAYS, {"headline": False})]
    )
    assert verdict(report, condition="corruptions", at_least=0.8) == PASS
    assert verdict(report, condition="sunglasses", at_least=0.8) == FAIL


def test_regression_is_paired_with_the_baseline(planted):
    before, after = planted(wrong=A_FIFTH), planted(wrong=f"{A_FIFTH} or frame < 3")
    assert verdict(after, max_regression=0.05, baseline=before) == FAIL
    assert verdict(before, max_regression=0.05, baseline=after) == PASS
    assert verdict(before, max_regression=0.05, baseline=before) == PASS  # too tight to pass unpaired
    assert verdict(after, by="glasses", max_regression=0.05, baseline=before) == FAIL


def test_regression_without_a_like_baseline_does_not_pass(planted):
    report = planted(under=[("jpeg", 1, "corruption", NEVER)])
    assert verdict(report, max_regression=0.5) == UNPROVEN
    assert verdict(report, max_regression=0.5, baseline=planted(fingerprint="other")) == UNPROVEN
    assert verdict(report, max_regression=0.5, condition="jpeg", baseline=planted()) == UNPROVEN


@pytest.mark.parametrize(
    "named",
    [
        {"condition": "PGD"},
        {"condition": "attacks"},
        {"condition": ["jpeg", "glare"]},
        {"condition": "jpeg", "level": [1, 5]},
        {"by": "glasses", "group": ["yes", "dark"]},
    ],
)
def test_what_did_not_run_or_matched_nothing_does_not_pass(planted, named):
    assert verdict(planted(under=[("jpeg", 1, "corruption", NEVER)]), at_least=0.1, **named) == UNPROVEN


def test_a_dataset_without_the_attribute_does_not_pass_unseen(planted, people):
    report = planted({"day": people(), "night": people().drop(columns="glasses")})
    assert verdict(report, by="glasses", at_least=0.5) == UNPROVEN
    assert verdict(report, by="glasses", dataset="day", at_least=0.5) == PASS


def test_a_metric_that_a_search_does_not_yield_does_not_pass(planted):
    report = planted(under=[("PGD", 0.1, "gradient", NEVER, {"event": "error"})])
    assert verdict(report, condition="PGD", at_least=0.5) == PASS
    assert verdict(report, "auc", condition="PGD", at_least=0.5) == UNPROVEN


@pytest.mark.parametrize(
    "doubted",
    [
        ("gradient", {"reason": "the gradients are zero"}),
        ("gradient-free", {}),
        ("transfer", {}),
        ("masked", {"white_box": False}),
        ("worst", {"white_box": False}),
    ],
)
def test_a_doubtful_attack_can_fail_but_not_pass(planted, doubted):
    kind, more = doubted
    for wrong, expected in ((NEVER, UNPROVEN), (ALWAYS, FAIL)):
        report = planted(under=[("attack", 8 / 255, kind, wrong, more)])
        assert verdict(report, condition="attack", at_least=0.5) == expected


def test_a_worst_case_passes_only_at_budgets_that_gradients_searched(planted):
    worst = [("worst", level, "worst", NEVER) for level in (0.01, 0.1)]
    report = planted(
        under=[("PGD", 0.01, "gradient", NEVER), ("Square", 0.1, "gradient-free", NEVER), *worst]
    )
    assert verdict(report, condition="worst", level=0.01, at_least=0.5) == PASS
    assert verdict(report, condition="worst", level=0.1, at_least=0.5) == UNPROVEN


def test_unreliable_data_does_not_pass(planted):
    assert verdict(planted(reason="no subject ids"), at_least=0.5) == UNPROVEN


@pytest.mark.parametrize("metric", ["accuracy", "miss_rate", "false_alarm_rate"])
@pytest.mark.parametrize("thin", ["person == 1", "target == 0"])
def test_a_group_of_one_person_or_one_class_does_not_pass(planted, people, thin, metric):
    report = planted(people().query(f"glasses == 'no' or {thin}"))
    limit = {"at_least": 0.01} if metric == "accuracy" else {"at_most": 0.99}
    assert verdict(report, metric, by="glasses", **limit) == UNPROVEN
    assert verdict(report, metric, by="glasses", group="no", **limit) == PASS


@pytest.mark.parametrize("metric", ["nme", "rmse"])
def test_an_error_cannot_pass_by_leaving_out_faces(planted, metric):
    assert verdict(planted(task=Keypoints()), metric, at_most=0.05) == PASS
    report = planted(task=Keypoints(), no_face="frame < 5")
    assert verdict(report, metric, at_most=0.05) == UNPROVEN
    assert verdict(report, metric, at_most=0.05, max_no_face=0.1) == FAIL
    assert verdict(report, metric, at_most=0.05, max_no_face=0.7) == UNPROVEN
    report = planted(task=Keypoints(), no_face="index % 50 == 0")
    assert verdict(report, metric, at_most=0.05) == UNPROVEN
    assert verdict(report, metric, at_most=0.05, max_no_face=0.1) == PASS


def test_a_group_whose_faces_are_never_found_does_not_pass(planted):
    report = planted(task=Keypoints(), no_face="glasses == 'yes'")
    assert verdict(report, "nme", by="glasses", at_most=0.05) == UNPROVEN


@pytest.mark.parametrize("limit", [{"at_least": 0.7}, {"max_gap": 0.1}])
def test_weak_regions_are_held_to_the_limit(planted, people, limit):
    weak = people().assign(weak_region=lambda rows: (rows["person"] < 10).astype(int))
    assert verdict(planted(weak, "weak_region == 1"), by="weak_region", **limit) == FAIL
    assert verdict(planted(people().assign(weak_region=0)), by="weak_region", **limit) == PASS


def test_a_failure_outranks_too_little_evidence(planted):
    limits = [Check("accuracy", at_least=each) for each in (0.6, 0.8, 0.95)]
    gate = check(planted(wrong=A_FIFTH), limits)
    assert [judged.verdict for judged in gate.checks] == [FAIL, UNPROVEN, PASS]
    assert gate.headline == "Fail: of 3 checks, 1 failed, 1 had too little evidence, 1 passed."


def test_the_assertion_gives_the_evidence(planted):
    report = planted(wrong=A_FIFTH)
    assert_passes(report, Check("accuracy", at_least=0.6))
    with pytest.raises(AssertionError, match=r"accuracy is 80\.0%.*at least 80%.*both sides"):
        assert_passes(report, Check("accuracy", at_least=0.8))


def test_verdicts_are_saved_with_the_report_and_cover_only_its_model(planted, tmp_path):
    report = planted()
    assert kept_gate(report) is None
    check(report, Check("accuracy", at_least=0.5)).keep_with(report)
    report.save(tmp_path / "a.audit")
    opened = load_report(tmp_path / "a.audit")
    assert kept_gate(opened).verdict == PASS
    assert kept_gate(compare(opened, planted())).verdict == UNPROVEN


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"metric": "acuracy", "at_least": 0.5}, "did you mean 'accuracy'"),
        ({"dataset": "dya", "at_least": 0.5}, "did you mean 'day'"),
        ({"by": "glases", "at_least": 0.5}, "did you mean 'glasses'"),
        ({}, "no limit"),
        ({"at_most": 5}, "from 0 to 1"),
        ({"at_most": float("nan")}, "from 0 to 1"),
        ({"max_gap": 0.1}, "needs by"),
        ({"max_drop": 0.1}, "need a condition"),
        ({"dataset": [], "at_least": 0.5}, "matches nothing"),
        ({"group": "yes", "at_least": 0.5}, "need by"),
    ],
)
def test_a_check_that_makes_no_sense_is_refused(planted, given, message):
    with pytest.raises(InputError, match=message):
        check(planted(), Check(**{"metric": "accuracy"} | given))


def test_no_checks_is_not_a_pass(planted):
    with pytest.raises(InputError, match="no checks"):
        assert_passes(planted(), [])


def test_an_attribute_with_a_results_name_is_not_mistaken_for_it(planted, people):
    report = planted(people().assign(level_attribute="north"))
    with pytest.raises(InputError, match="level_attribute"):
        verdict(report, by="level", at_least=0.5)


def test_a_compared_model_does_not_pass_on_a_dataset_that_it_never_saw(planted, people):
    both = compare(planted({"day": people(), "night": people()}), planted(name="other"))
    gate = check(both, Check("accuracy", max_gap=0.2))
    assert {judged.model: judged.verdict for judged in gate.checks} == {"net": PASS, "other": UNPROVEN}
