import re

import numpy as np
import pandas as pd
import pytest

import auditkit as ak
from auditkit.checks.summary import summarise

PEOPLE = np.arange(60).repeat(10)
IMAGES = np.random.default_rng(0).integers(0, 256, (600, 8, 8), np.uint8)
DRAWS, TARGETS = np.random.default_rng(1).random(600), np.resize([0, 1], 600)
STEADY = ak.Check("accuracy", max_regression=0.03)


def release(error=0.05, rows=slice(None), images=None, targets=TARGETS, datasets=("day",), **tags):
    """A model that errs on the `error` hardest samples."""
    scores = np.where((error > DRAWS) != TARGETS, 0.9, 0.1)[rows]
    data = ak.Dataset(
        None if images is None else images[rows],
        targets[rows],
        ids=np.arange(600)[rows],
        subjects=[f"Ada Person{each}" for each in PEOPLE[rows]],
        attributes={"eye wear?": np.where(PEOPLE[rows] % 2, "yes", "no")},
    )
    table = pd.DataFrame({"id": data.ids, "score": scores})
    model = ak.Predictions(pd.concat(table.assign(dataset=name) for name in datasets))
    auditor = ak.Auditor(model, ak.Drowsiness("probabilities"), name="eyes")
    return auditor.run(dict.fromkeys(datasets, data), tags=tags, analyses=[], faces="none")


def checked(report):
    ak.check(report, ak.Check("accuracy", at_least=0.8)).keep_with(report)
    return report


def test_releases_are_named_and_ordered_by_their_tags_under_the_latest_verdict(tmp_path):
    errors = {"1.10": 0.02, "1.2": 0.1, "1.9": 0.3}
    ak.compare(*(checked(release(errors[name], version=name)) for name in errors)).save(
        tmp_path / "all.audit"
    )
    report = ak.load_report(tmp_path / "all.audit")
    assert report.models == ["eyes 1.2", "eyes 1.9", "eyes 1.10"]
    assert summarise(report).gate.verdict == "pass"
    assert {finding.keys["model"] for finding in report.findings} == {"eyes 1.10"}
    trend = report.trend(metric="accuracy")
    truth = [(error <= DRAWS).mean() for error in (0.1, 0.3, 0.02)]
    assert trend["value"].tolist() == pytest.approx(truth)
    assert trend["change"].tolist() == pytest.approx([np.nan, *np.diff(truth)], nan_ok=True)
    assert trend["significant"].tolist() == [False, True, True]
    assert len(report.trend("eye wear?", metric="accuracy").dropna(subset="change")) == 4


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ({"version": "1.9"}, {"version": "1.10"}),
        ({"release": "v9"}, {"release": "v10"}),
        ({"version": "1.9-cabin"}, {"version": "1.10-cabin"}),
        ({"version": "2.0", "build": "99"}, {"version": "2.0", "build": "100"}),
        ({"version": "1.9", "date": "2026-05-02"}, {"version": "2.0", "date": "2026-05-01"}),
    ],
)
def test_a_failed_release_that_a_shell_lists_first_is_still_the_latest(earlier, later):
    report = ak.compare(checked(release(0.5, **later)), checked(release(0.02, **earlier)))
    assert list(report.tags.values()) == [earlier, later]
    assert summarise(report).gate.verdict == "fail"


def test_a_gain_on_the_first_release_does_not_hide_a_loss_on_the_last():
    report = ak.compare(release(0.4), release(0.02), release(0.15))
    first = report.findings[0]
    assert (first.severity, first.evidence.baseline) == ("critical", "eyes (2)")
    assert first.evidence.row(report)["figure"] == first.figure.value


def test_an_unchecked_latest_release_does_not_inherit_a_pass():
    report = ak.compare(checked(release(version="1")), release(version="2"))
    assert summarise(report).gate.verdict == "too little evidence"


@pytest.mark.parametrize("images", [None, IMAGES], ids=["log", "images"])
def test_a_test_set_may_grow_but_not_lose_or_change_samples(images):
    before = release(rows=slice(500), images=images)

    def verdict(*arguments, **changes):
        gate = ak.check(release(*arguments, **{"images": images} | changes), STEADY, baseline=before)
        return gate.verdict, gate.results["reason"].item()

    assert verdict(0.05) == ("pass", "")
    assert verdict(0.2)[0] == "fail"
    hard = (DRAWS >= 0.05) & (DRAWS < 0.2)
    assert verdict(0.2, rows=~hard) == (
        "too little evidence",
        f"the data differs between the two runs: the later one leaves out {hard[:500].sum()} of the earlier "
        "one's samples",
    )
    assert verdict(0.2, targets=TARGETS ^ hard)[0] == "too little evidence"
    if images is not None:
        assert verdict(0.05, images=images // 2)[0] == "too little evidence"


def test_dropping_a_dataset_of_the_baseline_is_no_pass():
    gate = ak.check(release(), STEADY, baseline=release(datasets=("day", "night")))
    assert gate.verdict == "too little evidence"
    assert "On night" in str(gate)


def test_a_recognition_test_set_may_grow_only_around_the_same_gallery():
    rng, people = np.random.default_rng(0), np.tile(np.arange(40), 6)
    vectors = rng.normal(size=(40, 16))[people] + rng.normal(0, 0.5, (240, 16))

    def audit(count, gallery=0):
        roles = {"role": np.where(np.arange(count) // 40 == gallery, "gallery", "probe")}
        data = ak.Dataset(None, people[:count], subjects=people[:count], attributes=roles)
        model = ak.Predictions(pd.DataFrame(vectors[:count]).add_prefix("output_").assign(id=data.ids))
        return ak.Auditor(model, ak.Recognition(threshold=0.6)).run(data)

    limit = ak.Check("fnmr", max_regression=0.3)
    assert ak.check(audit(240), limit, baseline=audit(200)).verdict == "pass"
    assert "gallery" in str(ak.check(audit(240, gallery=5), limit, baseline=audit(200)))


@pytest.mark.parametrize("metric", ["accuracy", "miss_rate"])
def test_an_improvement_must_be_shown(metric):
    limit, before = ak.Check(metric, min_improvement=0.05), release(0.2)
    assert ak.check(release(0.02), limit, baseline=before).verdict == "pass"
    assert ak.check(release(0.15), limit, baseline=before).verdict == "too little evidence"
    assert ak.check(release(0.2), limit, baseline=before).verdict == "fail"


def test_only_an_explicit_first_run_does_without_a_baseline(tmp_path):
    report, path = release(), tmp_path / "released.audit"
    with pytest.raises(ak.InputError, match="first-run"):
        ak.check(report, STEADY, baseline=path)
    gate = ak.check(report, STEADY, baseline=path, first_run=True)
    assert gate.verdict == "pass"
    assert "waived" in str(gate)
    assert (
        ak.check(report, ak.Check("accuracy", at_least=0.99, max_regression=0), first_run=True).verdict
        == "fail"
    )
    assert ak.check(release(0.5), STEADY, first_run=True).verdict == "too little evidence"
    report.save(path)
    with pytest.raises(ak.InputError, match="no first run"):
        ak.check(report, STEADY, baseline=path, first_run=True)


def test_scalars_have_keys_that_trackers_accept_and_no_names():
    report = release(datasets=("../day: 1", "../day; 1"))
    scalars = report.scalars() | report.scalars("subject") | report.scalars("eye wear?")
    assert scalars["_day_1/clean/accuracy"] == scalars["_day_1/clean/accuracy-2"] == (DRAWS >= 0.05).mean()
    assert scalars["_day_1/clean/eye_wear_/yes/miss_rate_reliable"] == 1
    assert all(re.fullmatch(r"[\w-][\w./-]{,249}", key) and "Ada" not in key for key in scalars)
    assert all(type(value) is float and np.isfinite(value) for value in scalars.values())
