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
    monkeypatch.setattr("auditkit.auditor.clean.CLEAN_PAIRS", 100)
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


def test_an_attribute_that_holds_names_is_left_out_and_said_to_be():
    who = np.array(["Ann", "Bob"])[np.arange(40) // 20]
    report = audit(
        drivers(np.arange(40) < 9, np.arange(40) % 2, who, session=np.char.add(np.roll(who, 1), "_day"))
    )
    assert not report.attributes
    assert any("by session" in finding for finding in said(report, "skipped"))


def test_reports_whose_attributes_differ_in_type_can_be_compared_and_saved(tmp_path):
    wrong, who = np.arange(40) < 9, np.arange(40) // 4
    reports = [
        audit(drivers(wrong, np.arange(40) % 2, who, cap=caps[who % 2]))
        for caps in (np.arange(2), np.array(["no", "yes"]))
    ]
    ak.compare(*reports).save(tmp_path / "both.audit")
    assert set(ak.load_report(tmp_path / "both.audit").metrics("cap")["cap"]) == {"0", "1", "no", "yes"}
