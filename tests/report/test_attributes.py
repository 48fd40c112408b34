"""Every attribute is compared, or a finding says why not."""

import numpy as np
import pandas as pd
import pytest

import auditkit as ak
from tests.planted import audit, drivers, said

WHO, DROWSY = np.arange(600) // 10, np.arange(600) % 2
WEAK = WHO < 20


@pytest.mark.parametrize("name", ["gaze_x", "box_office", "nose_tip_x", "driver_name"])
def test_a_number_is_compared_whatever_it_is_called(name):
    values = np.where(WEAK, 40, 0) + WHO / 10
    plain, named = (
        audit(drivers(WEAK & (DROWSY == 1), DROWSY, WHO, **{key: values})) for key in ("qq", name)
    )
    assert said(named, "group gap")
    assert named.findings == [finding.replace("qq", name) for finding in plain.findings]


def test_each_attribute_that_is_left_out_is_named_with_its_reason():
    noise = np.random.default_rng(0).random(600)
    geometry = dict.fromkeys(["nose_tip_x", "nose_tip_y"], noise)
    others = {"lens": ["wide"] * 600, "remark": [f"r{row}" for row in range(600)]}
    report = audit(drivers(noise < 0.1, DROWSY, WHO, gaze_x=noise, gaze_y=noise, **geometry, **others))
    assert report.attributes == ["gaze_x", "gaze_y"]
    notes = said(report, "skipped")
    for names, reason in [("nose_tip_x, nose_tip_y", "points"), ("lens", "one value"), ("remark", "over 20")]:
        assert any(names in note and reason in note for note in notes)


def test_a_gap_is_found_among_many_values():
    who = np.arange(1200) // 4
    town = np.where(who < 15, "t00", np.char.add("t", (who // 5).astype(str)))
    report = audit(drivers(who < 15, np.arange(1200) % 2, who, town=town))
    assert [finding.keys["group"] for finding in said(report, "group gap")] == ["t00"]


def test_a_group_without_drowsy_images_gets_a_warning():
    report = audit(drivers(WHO == 59, np.where(WEAK, 0, DROWSY), WHO, cap=np.where(WEAK, "yes", "no")))
    [finding] = said(report, "missing class")
    assert finding.severity == "warning"
    assert "no drowsy images where cap = yes" in finding


@pytest.mark.parametrize(("missed", "words"), [(True, "miss rate is 100"), (False, "too little evidence")])
def test_a_group_is_thin_if_one_of_its_classes_is(missed, words):
    targets = np.where(WEAK & (WHO >= 2), 0, DROWSY)
    report = audit(drivers(WEAK & (targets == 1) & missed, targets, WHO, cap=np.where(WEAK, "yes", "no")))
    [finding] = [each for each in said(report, "thin group") if each.keys["group"] == "yes"]
    assert finding.severity == "warning"
    assert words in finding
    assert "drowsy images of 2 people" in finding


def test_a_series_is_matched_to_the_samples_by_its_index():
    report = audit(drivers(WEAK, DROWSY, WHO))
    weak = pd.Series(WEAK, name="weak")
    for series in (weak, weak.set_axis(report.samples["id"])):
        shuffled = series.sample(frac=1, random_state=0)
        assert report.metrics(shuffled, metric="accuracy")["value"].tolist() == [1, 0]
    for stray in (weak.set_axis(weak.index + 1), weak.set_axis(WHO), weak[:-1]):
        with pytest.raises(ak.InputError, match="does not say which samples"):
            report.metrics(stray)
    with pytest.raises(ak.InputError, match="its own name"):
        report.metrics([weak, ~weak])
