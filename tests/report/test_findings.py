"""The first finding names the planted fault, once, and its evidence holds the figure that it quotes."""

import numpy as np
import pandas as pd
import pytest

import auditkit as ak
from auditkit.checks import as_markdown
from auditkit.checks.summary import summarise
from auditkit.cli.comparison import show_model_gaps
from auditkit.report import Report
from auditkit.synthetic import draw_faces
from tests.planted import audit, drivers, read, said, spelled

WHO, FRAME = np.divmod(np.arange(800), 20)
DROWSY = FRAME % 2
CHANCE = np.random.default_rng(0).random(800)
WEAK = WHO < 12
QUICK = {"analyses": []}


def major(report):
    return [finding for finding in report.findings if not finding.is_minor]


def assert_shown(report, figure, evidence):
    row = evidence.row(report)
    assert (row["figure"], row["low"], row["high"]) == pytest.approx((figure.value, figure.low, figure.high))


def murk(image):
    image = image.copy()
    image[0, 0] = 255 - image[0, 0] if image[0, 1] > 127 else image[0, 0]
    return image


@pytest.fixture(scope="module")
def glasses():
    """Glasses cause the errors. `frames` nearly repeats them, and one person alone wears a hat."""
    attributes = {
        "frames": np.where(WHO < 14, "thick", "none"),
        "glasses": np.where(WEAK, "yes", "no"),
        "hat": np.where(WHO == 39, "yes", "no"),
        "age": 20.0 + WHO * 7 % 40,
    }
    data = drivers(np.where(WEAK, 0.5, 0.02) > CHANCE, DROWSY, WHO, **attributes)
    return audit(data, corruptions=[murk], **QUICK)


def test_a_gap_its_proxy_and_the_error_rate_that_it_causes_are_one_finding(glasses):
    [finding] = [
        each for each in major(glasses) if each.evidence.condition == "clean" and not each.provisional
    ]
    assert finding is glasses.findings[0]
    assert (finding.severity, finding.keys["by"], finding.keys["group"]) == ("critical", "glasses", "yes")
    assert "frames = thick" in finding
    assert {"group gap", "error rate"} <= {each.kind for each in glasses.findings if each.merged}


def test_two_faults_on_different_people_stay_two_findings():
    dark = WHO >= 28
    data = drivers(np.where(WEAK | dark, 0.8, 0.02) > CHANCE, DROWSY, WHO, glasses=WEAK, night=dark)
    assert {each.keys["by"] for each in major(audit(data, **QUICK)) if each.kind == "group gap"} == {
        "glasses",
        "night",
    }


def test_clean_harm_comes_before_conditions_and_provisional_findings_last(glasses):
    assert [(each.kind, each.provisional) for each in major(glasses)] == [
        ("group gap", False),
        ("corruption", False),
        ("thin group", True),
    ]


def test_each_finding_has_a_title_a_next_step_and_evidence_that_holds_its_figure(glasses, tmp_path):
    glasses.save(tmp_path / "a.audit")
    for finding in major(ak.load_report(tmp_path / "a.audit")):
        assert finding.next_step
        assert 2 < len(finding.title.split()) < 12
        assert_shown(glasses, finding.figure, finding.evidence)


def test_every_figure_of_a_check_is_where_its_evidence_says(glasses):
    checks = [
        ak.Check("miss_rate", at_most=0.1, condition="murk"),
        ak.Check("accuracy", max_drop=0.1, condition="murk", by="glasses"),
        ak.Check("miss_rate", max_gap=0.05, by=["glasses", "frames"]),
        ak.Check("accuracy", at_least=0.9, by="age", bins={"age": [33]}),
    ]
    found = summarise(glasses, ak.check(glasses, checks)).checks
    assert sorted(len(check.figures) for check in found) == [1, 2, 2, 3]
    for each in (figure for check in found for figure in check.figures):
        assert each.evidence.section == ("groups" if each.evidence.condition == "clean" else "conditions")
        assert_shown(glasses, each.figure, each.evidence)


def test_a_pass_names_the_critical_findings_that_no_check_covers(glasses):
    loose = ak.Check("accuracy", at_least=0.6)
    gate = ak.check(glasses, loose)
    assert gate.verdict == "pass"
    assert [each.kind for each in summarise(glasses, gate).uncovered] == ["group gap", "corruption"]
    assert "No check covers these 2 critical findings" in as_markdown(gate, glasses.findings)
    gate = ak.check(glasses, [loose, ak.Check("accuracy", by="glasses", at_least=0.9)])
    assert [each.kind for each in summarise(glasses, gate).uncovered] == ["corruption"]


def test_a_quarter_of_closed_eyes_missed_for_everyone_leads():
    report = audit(drivers((CHANCE < 0.24) & (DROWSY == 1), DROWSY, WHO, glasses=WEAK), **QUICK)
    [finding] = major(report)
    assert (finding.severity, finding.keys["metric"]) == ("critical", "miss_rate")
    assert finding.figure.value == pytest.approx((CHANCE < 0.24)[DROWSY == 1].mean())
    assert "false alarm rate is 0.0%" in finding


def test_a_poor_threshold_is_told_from_a_poor_model():
    data = ak.Dataset(spelled(np.where(DROWSY, 100, 10) + (60 * CHANCE).astype(int)), DROWSY, subjects=WHO)
    [finding] = major(audit(data, **QUICK))
    assert finding.kind == "threshold"
    advised = float(finding.next_step.split("at ")[1].split(",")[0])
    assert not major(audit(data, task=ak.Drowsiness("probabilities", threshold=advised), **QUICK))


def test_one_class_alone_does_not_suggest_swapped_classes():
    report = audit(drivers(CHANCE[:20] < 2, np.ones(20, int), np.zeros(20, int)), **QUICK)
    assert not any("swapped" in finding for finding in report.findings)


def test_an_unknown_class_is_not_guessed_to_be_drowsy():
    with pytest.raises(ak.InputError) as raised:
        audit(ak.Dataset(spelled([1, 2]), ["no_yawn", "yawn"]))
    assert "'no_yawn': 1" not in str(raised.value)


def test_advice_on_a_thin_group_does_not_follow_its_luck():
    steps = {
        said(audit(drivers(rate > CHANCE, DROWSY, WHO, hat=WHO < 2), **QUICK), "thin group")[
            0
        ].next_step.split(". ")[-1]
        for rate in (0, 0.08)
    }
    assert steps == {"A test needs 5, and a narrow interval about 30."}


def releases(*wrong):
    """A comparison of the models a and b on the same images, each of which errs where its mask is true."""
    data = ak.Dataset(
        spelled(np.where(np.stack(wrong, axis=1) != DROWSY[:, None], 200, 50)), DROWSY, subjects=WHO
    )
    models = {
        "a": lambda images: read(images, 2)[:, 0] / 255,
        "b": lambda images: read(images, 2)[:, 1] / 255,
    }
    return ak.compare(*(audit(data, model, name=name, **QUICK) for name, model in models.items()))


def test_a_gain_leads_a_comparison():
    both = releases(CHANCE < 0.3, CHANCE < 0.02)
    assert both.findings[0].title == "b: Better accuracy than a"
    assert summarise(both).findings[0] == both.findings[0]
    assert_shown(both, both.findings[0].figure, both.findings[0].evidence)


def test_a_change_that_the_correction_hides_is_explained(capsys):
    both = releases(WHO < 0, (WHO < 6) & (FRAME < 2))
    [change] = both.model_gaps(metric="accuracy").to_dict("records")
    assert change["high"] < 0
    assert "allows for their number" in said(both, "no change")[0]
    show_model_gaps(both, [], ["clean"])
    assert "not shown*" in capsys.readouterr().out


def test_one_wild_face_is_named_as_an_outlier():
    truth = np.array([[10.0, 10], [110, 10]])
    offsets = 3 + (3 * CHANCE[:200]).astype(int)
    offsets[7] = 250
    ids = [f"ada/{row}.png" for row in range(200)]
    data = ak.Dataset(spelled(offsets), np.tile(truth, (200, 1, 1)), subjects=WHO[::4], ids=ids)
    task = ak.Keypoints(["left_eye_center", "right_eye_center"])
    report = audit(data, lambda images: truth + read(images)[:, :, None] * [1, 0], task, **QUICK)
    [finding] = said(report, "outlier")
    assert "ada/7.png" in finding
    assert "ada" not in finding.anonymous

    # A region that holds this face is bad only because of it.
    keys = {"model": report.models[0], "dataset": "data", "condition": "clean", "level": 0.0, "region": 1}
    measures = dict(
        metric="nme", value=0.16, low=0.03, high=0.4, other=0.04, p=0.01, n=20, share=0.1, subjects=10
    )
    measures |= dict(difference=0.12, difference_low=0.01, difference_high=0.3, no_face_rate=0, reliable=True)
    words = dict.fromkeys(["reason", "caveats", "true_class", "description"], "")
    frame = type(report.samples)
    tables = {"regions": frame([keys | measures | words]), "region_rows": frame(keys | {"row": range(20)})}
    blamed = Report(report.audits, report.tables | tables)
    assert said(blamed, "weak region")[0].merged
    assert not any(each.severity == "critical" for each in blamed.findings if each.kind != "baseline")


def test_a_name_in_a_mention_or_a_title_has_a_pseudonym():
    crew = np.array(["Okoro", "Vanterpool", "Ruiz", "Ilse"])[WHO // 10]
    report = audit(drivers(WHO < 10, DROWSY, None, crew=crew, owner=crew), **QUICK)
    assert "Okoro" in said(report, "group gap")[0].title
    summary = summarise(report)
    assert "Okoro" not in str([each.record for each in (*summary.findings, *summary.notes)])


def test_a_rank_gap_says_that_it_is_at_equal_gallery_size():
    def people(count, spread, seed):
        rng, who = np.random.default_rng(seed), np.repeat(np.arange(count), 6)
        codes = rng.normal(128, 30, (count, 8))[who] + rng.normal(0, spread, (len(who), 8))
        return ak.Dataset(spelled(codes.clip(0, 255).astype(int)), who, subjects=who)

    data = {"large": people(60, 12, 0), "small": people(20, 45, 1)}
    report = audit(data, lambda images: read(images, 8) - 128, ak.Recognition(headline="rank1"), **QUICK)
    [finding] = said(report, "dataset gap")
    own = report.metrics(dataset="large", metric="rank1")["value"].item()
    assert f"{own:.1%} on large" in finding.partition("equal gallery size")[2]


@pytest.mark.parametrize(("seconds", "first"), [(0.5, "alarm"), (3, "missed episodes")])
def test_an_alarm_is_judged_by_its_episodes(seconds, first):
    """Each closure lasts four seconds, and one frame in four of it is missed."""
    who, step = np.divmod(np.arange(1600), 80)
    closed = step % 40 >= 32
    frames = drivers(closed & (step % 4 == 3), closed.astype(int), who)
    data = ak.Dataset(frames.read(), frames.targets, subjects=who, clips=who, times=step / 2)
    report = audit(data, task=ak.Drowsiness("probabilities", alarm=ak.alarms.Sustained(seconds)), **QUICK)
    assert (report.findings[0].kind, report.findings[0].keys["metric"]) == (first, "episode_miss_rate")
    assert len(major(report)) == (first != "alarm")


def two_cameras(shift, fooled):
    """Drowsy faces score 180 ± 12, and `shift` less on one camera; 128 is the threshold. `fooled` are missed."""
    camera = np.where(FRAME < 6, "new", "old")
    scores = np.random.default_rng(1).normal(180, 12, 800) - shift * (camera == "new")
    first = np.where(DROWSY, np.where(fooled, 120, scores.clip(129, 255)), 40).astype(np.uint8)
    data = ak.Dataset(spelled(first), DROWSY, subjects=WHO, attributes=pd.DataFrame({"camera": camera}))
    return audit(data, **QUICK)


def test_a_gap_in_few_errors_is_a_finding_only_if_the_scores_confirm_it():
    fooled = (WHO < 3) & (FRAME < 6)
    report = two_cameras(25, fooled)
    assert not report.gaps("camera", metric="miss_rate")["significant"].any()
    first = report.findings[0]
    assert (first.title, first.standing) == ("Higher miss rate where camera = new", "warning")
    assert first.figure.value == pytest.approx(3 / 40)
    assert_shown(report, first.figure, first.evidence)
    assert not said(two_cameras(0, fooled), "group gap")


def test_lower_scores_that_cost_no_errors_are_no_finding():
    assert not said(two_cameras(25, np.zeros(800, bool)), "group gap")


def test_dark_images_that_no_attribute_names_are_found_by_their_exposure():
    faces = draw_faces(30, 8, size=32, seed=0)
    dark = np.random.default_rng(0).random(240) < 0.25
    images = np.where(dark[:, None, None, None], faces.images // 4, faces.images)
    answers = dict(zip(map(bytes, images), np.where(faces.drowsy & ~dark, 0.9, 0.1), strict=True))
    auditor = ak.Auditor(
        lambda batch: np.array([answers.get(bytes(each), 0.1) for each in batch]),
        ak.Drowsiness("probabilities"),
    )
    data = ak.Dataset(images, faces.drowsy, subjects=faces.subjects)
    report = auditor.run(data, attacks=[], corruptions=[], faces="none", analyses=["traits"])
    [finding] = said(report, "group gap")
    assert finding is report.findings[0]
    assert finding.title == "Higher miss rate with darker images"
    assert "Nearly the same images have lower contrast" in finding
    assert_shown(report, finding.figure, finding.evidence)


def test_a_model_that_is_nearly_always_wrong_is_not_said_to_withstand_an_attack():
    data = drivers(CHANCE < 0.97, DROWSY, WHO).select(np.arange(200))
    report = audit(data, attacks=[ak.attacks.Square(eps=1 / 255, steps=2)], **QUICK)
    assert [each.title.startswith("Too many clean errors") for each in said(report, "attack")] == [True]
