"""False matches by group, against a plain count over all pairs."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import auditkit as ak

PEOPLE, MINORITY, THRESHOLD = 200, 30, 0.3


def audit(embeddings, task, **attributes):
    people = np.repeat(np.arange(PEOPLE), 3).astype(str)
    roles = np.tile(["gallery", "probe", "probe"], PEOPLE)
    images = np.random.default_rng(0).integers(0, 255, (len(people), 16, 16), np.uint8)
    data = ak.Dataset(images, people, attributes={"role": roles, **attributes})
    stored = ak.Predictions(pd.DataFrame(embeddings).add_prefix("e").assign(id=data.ids))
    return ak.Auditor(stored, task).run(data, faces="none")


@pytest.fixture(scope="module")
def embeddings():
    """The first people share a direction, so they look alike to the model."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(PEOPLE, 64))
    centres[:MINORITY] += 0.6 * random.normal(size=64)
    vectors = centres.repeat(3, axis=0) + 0.7 * random.normal(size=(3 * PEOPLE, 64))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def report(embeddings):
    group = np.where(np.arange(3 * PEOPLE) < 3 * MINORITY, "b", "a")
    return audit(
        embeddings, ak.Recognition(threshold=THRESHOLD), group=group, shot=np.tile([0, 1, 2], PEOPLE)
    )


def scores(embeddings):
    """Probes by gallery images, and the person of each probe."""
    probes = np.flatnonzero(np.arange(len(embeddings)) % 3)
    return embeddings[probes] @ embeddings[::3].T, probes // 3


def counted(embeddings, probe_group, gallery_group):
    similarities, person = scores(embeddings)
    group = np.where(np.arange(PEOPLE) < MINORITY, "b", "a")
    pairs = (person[:, None] != np.arange(PEOPLE)) & np.outer(
        group[person] == probe_group, group == gallery_group
    )
    return (similarities[pairs] >= THRESHOLD).mean()


def test_a_groups_rate_is_among_its_own_pairs_in_every_table(report, embeddings):
    expected = [counted(embeddings, group, group) for group in "ab"]
    assert expected[1] > 5 * expected[0]
    assert report.metrics("group", metric="fmr")["value"].tolist() == pytest.approx(expected)
    assert report.gaps("group", metric="fmr")["other"].tolist() == pytest.approx(expected[::-1])
    assert report.disparities("group", metric="fmr")["worst"].item() == pytest.approx(expected[1])
    assert ak.check(report, ak.Check("fmr", by="group", at_most=0.05)).verdict == "fail"
    assert any(each.keys.get("metric") == "fmr" and each.keys.get("group") == "b" for each in report.findings)


def test_the_matrix_holds_every_pair_of_groups(report, embeddings):
    cells = report.fmr_matrix("group").set_index(["group", "gallery_group"])["value"].to_dict()
    assert cells == pytest.approx({(p, g): counted(embeddings, p, g) for p in "ab" for g in "ab"})


def test_a_group_without_gallery_images_is_set_against_everyone_and_does_not_pass(report):
    rows = report.metrics("shot", metric="fmr")
    assert np.average(rows["value"], weights=rows["n"]) == pytest.approx(
        report.metrics(metric="fmr")["value"].item()
    )
    assert not rows["reliable"].any()


def test_a_rate_that_the_threshold_was_chosen_for_does_not_pass(report, embeddings):
    limit = ak.Check("fmr", at_most=0.05)
    assert ak.check(report, limit).verdict == "pass"
    calibrated = audit(embeddings, ak.Recognition())
    assert ak.check(calibrated, limit).verdict == "too little evidence"
    assert ak.check(calibrated, ak.Check("fnmr", at_most=0.1)).verdict == "pass"


def test_both_errors_of_the_equal_error_rate_count_a_missing_face_as_a_rejection(embeddings):
    lost = embeddings.copy()
    lost[np.random.default_rng(1).random(len(lost)) < 0.15] = np.nan
    similarities, person = scores(lost)
    mates = person[:, None] == np.arange(PEOPLE)

    def balance(threshold):
        accepted = similarities >= threshold
        return accepted[~mates].mean() - (1 - accepted[mates].mean())

    expected = (similarities >= brentq(balance, -1, 1))[~mates].mean()
    found = audit(lost, ak.Recognition(threshold=THRESHOLD)).metrics(metric="eer")["value"].item()
    assert found == pytest.approx(expected, abs=0.003)
