"""Ways in which a report could make a model look better than it is."""

import numpy as np
import pandas as pd
import pytest
import torch

import auditkit as ak
from auditkit.synthetic import draw_faces
from tests.planted import audit, drivers, one, read, said, spelled
from tests.tasks.test_recognition import embed, people

EYES = ["left_eye_center", "right_eye_center"]
TRUTH = np.array([[6.0, 3.0], [2.0, 3.0]])


def off_by_first_pixel(images):
    """Both points miss by a thousandth of the first pixel; over 200, there is no face."""
    first = read(images)[:, :, None]
    return np.where(first > 200, np.nan, TRUTH + first / 1000 * [1, 0])


def landmarks(first, **settings):
    data = ak.Dataset(
        spelled(first),
        np.tile(TRUTH, (len(first), 1, 1)),
        subjects="distinct",
        attributes={"cap": np.arange(len(first)) % 2},
    )
    return audit(data, off_by_first_pixel, ak.Keypoints(EYES), **settings)


def test_losing_the_hard_faces_under_a_condition_is_no_improvement():
    def fog(image):
        image[0, 0] = 255 if image[0, 0] > 50 else image[0, 0]
        return image

    report = landmarks(np.arange(10, 190, 2), corruptions=[fog])
    change = one(report.degradation(), metric="nme")
    assert (change["absolute"], change["reliable"]) == (0, False)
    assert "failure rate" in said(report, "corruption")[0]


def test_the_least_detected_group_never_looks_the_safest():
    first = np.arange(10, 190)
    report = landmarks(np.where((first % 2 == 1) & (first > 50), 255, first))
    assert not one(report.metrics("cap"), cap=1, metric="nme")["reliable"]
    assert [finding.keys["group"] for finding in said(report, "group gap")] == [1]


def test_identities_in_the_training_data_are_leakage():
    assert said(audit(people(20), embed, ak.Recognition(), train=people(5, seed=1)), "leakage")


def test_impersonation_at_another_threshold_is_exact_when_pairs_are_thinned(monkeypatch):
    monkeypatch.setattr("auditkit.evaluation.results.CLEAN_PAIRS", 100)
    moved = audit(people(60), embed, ak.Recognition(threshold=0.9)).metrics(
        threshold=0.6, metric="impersonation_rate"
    )
    direct = audit(people(60), embed, ak.Recognition(threshold=0.6)).metrics(metric="impersonation_rate")
    assert 0 < moved["value"].item() == direct["value"].item()


def test_impersonation_shows_on_pairs_and_the_worst_case_does_not_deny_it():
    data = draw_faces(10, 2, size=24).dataset("recognition")
    first = np.tile(np.arange(0, 10, 2), 2)
    pairs = pd.DataFrame(
        {"first": first, "second": first + np.repeat([1, 11], 5), "same": np.arange(10) < 5, "fold": 0}
    )
    torch.manual_seed(0)
    auditor = ak.Auditor(
        torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(1728, 8)),
        ak.Recognition(threshold=0.9),
        mean=0.5,
    )
    attacks = [ak.attacks.FGSM(eps=0.25), ak.attacks.PGD(eps=0.25, aim="impersonation")]
    table = auditor.run(data.replace(pairs=pairs), attacks=attacks, corruptions=[]).metrics(
        metric=["impersonation_rate", "fmr"]
    )
    assert one(table, condition="PGD (impersonation)")["value"] == 1
    assert not table["condition"].str.startswith("Worst").any()


@pytest.mark.parametrize("name", ["profile", "camera_name", "role", "kind", "region"])
def test_a_gap_is_found_whatever_its_attribute_is_called(name):
    who = np.arange(400) // 10
    data = drivers(
        (who < 20) & (np.arange(400) % 5 < 3), np.arange(400) % 2, who, **{name: np.where(who < 20, "a", "b")}
    )
    assert said(audit(data, corruptions=[lambda image: image]), "group gap")[0].keys["by"] == name


def test_reports_whose_attributes_differ_in_type_can_be_compared_and_saved(tmp_path):
    wrong, who = np.arange(40) < 9, np.arange(40) // 4
    reports = [
        audit(drivers(wrong, np.arange(40) % 2, who, cap=caps[who % 2]))
        for caps in (np.arange(2), np.array(["no", "yes"]))
    ]
    ak.compare(*reports).save(tmp_path / "both.audit")
    assert set(ak.load_report(tmp_path / "both.audit").metrics("cap")["cap"]) == {"0", "1", "no", "yes"}


def test_a_group_without_any_face_keeps_its_row_and_is_the_worst():
    first = np.arange(10, 190)
    data = ak.Dataset(
        spelled(np.where(first % 3 == 2, 255, first + 10 * (first % 3))),
        np.tile(TRUTH, (len(first), 1, 1)),
        subjects="distinct",
        attributes={"cap": first % 3},
    )
    report = audit(data, off_by_first_pixel, ak.Keypoints(EYES))
    row = one(report.metrics("cap"), cap=2, metric="nme")
    assert (np.isnan(row["value"]), row["n"], row["reliable"]) == (True, 0, False)
    spread = one(report.disparities("cap"), metric="nme")
    assert (spread["worst_group"], spread["groups"], spread["reliable"]) == ("2", 3, False)
    assert spread[["worst", "difference", "ratio", "gini"]].isna().all()


def test_a_model_that_loses_the_hard_faces_is_not_called_the_better_one():
    def picky(images):
        return np.where(read(images)[:, :, None] > 60, np.nan, off_by_first_pixel(images))

    data = ak.Dataset(spelled(np.arange(10, 190)), np.tile(TRUTH, (180, 1, 1)), subjects="distinct")
    both = ak.compare(*(audit(data, model, ak.Keypoints(EYES)) for model in (off_by_first_pixel, picky)))
    [finding] = said(both, "model gap")
    assert "failure rate is worse" in finding


def test_a_model_that_trades_false_alarms_for_misses_is_called_worse():
    who, target = np.arange(400) // 10, np.arange(400) % 2
    reports = [audit(drivers((target == failed) & (who < 20), target, who)) for failed in (0, 1)]
    [finding] = said(ak.compare(*reports), "model gap")
    assert "miss rate is worse" in finding


def test_accuracy_does_not_hide_that_most_of_a_rare_class_is_missed():
    who, frame = np.divmod(np.arange(3000), 50)
    report = audit(drivers(frame < 3, (frame < 5).astype(int), who))
    [finding] = said(report, "rare class")
    assert "accuracy of 94.0% hides a miss rate of 60.0%" in finding
    assert finding.severity == "critical"


@pytest.mark.parametrize(("usual", "step"), [(0, 0.01), (1.7e9, 1), (0.99996, -0.001)])
def test_a_number_that_is_mostly_one_value_is_still_cut_into_groups(usual, step):
    who = np.arange(400) // 10
    odd = who < 8
    data = drivers(odd, np.arange(400) % 2, who, glare=usual + odd * step * (1 + np.arange(400)))
    report = audit(data)
    assert sorted(report.metrics("glare", metric="accuracy")["value"]) == [0, 1]
    assert ak.check(report, ak.Check("accuracy", by="glare", at_least=0.5)).verdict == "fail"


def test_close_bins_have_labels_of_their_own():
    data = drivers(np.arange(400) < 9, np.arange(400) % 2, np.arange(400) // 10, time=1.7e9 + np.arange(400))
    groups = audit(data).metrics("time", metric="accuracy")
    assert (groups["time"].nunique(), groups["n"].tolist()) == (4, [100] * 4)


def test_false_matches_within_a_group_are_unreliable_where_faces_are_lost():
    def picky(images):
        return np.where(read(images) % 3 == 0, np.nan, embed(images))

    report = audit(people(40, cap=np.arange(240) // 120), picky, ak.Recognition(threshold=0.6))
    assert report.within_group_fmr("cap")["reliable"].tolist() == [False, False]


@pytest.mark.parametrize(
    ("name", "values", "hidden"),
    [
        ("take", ["Ann", "Bob"], True),
        ("take", ["Walter_White", "Zoë Müller", "LiWei"], True),
        ("camera_operator", ["ann", "bob"], True),
        ("subject", ["ann", "bob"], True),
        ("take", ["Male", "Female"], False),
        ("take", ["East Asian", "White", "Black"], False),
        ("take", ["A", "B"], False),
        ("recording_site", ["Berlin", "Paris"], True),
    ],
)
def test_without_subject_ids_names_stay_out_of_findings_and_their_gap_does_not(name, values, hidden):
    which = np.arange(240) // 2 % len(values)
    report = audit(drivers(which == 0, np.arange(240) % 2, None, **{name: np.array(values)[which]}))
    assert any(f"= {values[0]}" in finding.anonymous for finding in report.findings) != hidden
    assert any(name in finding for finding in said(report, "group gap"))
