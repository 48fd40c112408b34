"""Metrics that follow from stored scores, on reports of the first format."""

from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

import auditkit as ak
from auditkit.tasks import ScoreTable
from auditkit.tasks.classification_metrics import CALIBRATION_ERROR

STORED = Path(__file__).parents[1] / "report" / "stored"


def scored(report):
    samples = report.samples
    return samples[(samples["dataset"] == report.reference) & samples["scored"] & ~samples["no_face"]]


def test_precision_f1_and_calibration_error_equal_their_definitions():
    report = ak.load_report(STORED / "1-drowsiness.audit")
    rows = scored(report)
    found = report.metrics(dataset=report.reference, condition="clean").set_index("metric")["value"]
    assert found["precision"] == pytest.approx(metrics.precision_score(rows["target"], rows["prediction"]))
    assert found["f1"] == pytest.approx(metrics.f1_score(rows["target"], rows["prediction"]))
    bins = rows.groupby(np.ceil(rows["score"] * 10).clip(1))
    gaps = (bins["score"].mean() - bins["target"].mean()).abs()
    assert found["calibration_error"] == pytest.approx(np.average(gaps, weights=bins.size()), abs=1e-6)


def test_optional_metrics_are_compared_only_when_named():
    report = ak.load_report(STORED / "1-drowsiness.audit")
    plain = report.gaps("glasses", metric="accuracy")
    both = report.gaps("glasses", metric=["accuracy", "f1"])
    assert "f1" in set(both["metric"]) - set(report.gaps("glasses")["metric"])
    np.testing.assert_array_equal(both[both["metric"] == "accuracy"]["adjusted_p"], plain["adjusted_p"])


def test_a_measure_that_is_no_probability_has_no_calibration_error():
    with pytest.raises(ak.InputError, match="calibration_error"):
        ak.Drowsiness(output="scores", headline="calibration_error")


def test_the_interval_of_the_calibration_error_holds_a_planted_one():
    rng, held = np.random.default_rng(0), []
    for _ in range(100):
        score = rng.uniform(0.1, 1, 600)
        columns = {"score": score, "target": (rng.random(600) < score - 0.1).astype(int)}
        columns |= {"person": np.arange(600) // 20, "no_face": np.zeros(600, bool)}
        estimate = CALIBRATION_ERROR.estimate(ScoreTable(columns))
        held.append(estimate.low <= 0.1 <= estimate.high)
    assert np.mean(held) >= 0.92


def test_a_misplaced_point_shows_in_its_own_error_and_its_parts():
    points = np.tile([[40.0, 20], [20, 20], [30, 30], [38, 45], [22, 45]], (12, 1, 1))
    images = np.random.default_rng(0).integers(0, 255, (12, 64, 48, 3), np.uint8)
    data = ak.Dataset(images, points, subjects=np.arange(12), points="celeba5")
    given = points[0] + [[0, 0], [0, 0], [0, 0], [3, 4], [0, 0]]  # 5 pixels, with the eyes 20 apart
    auditor = ak.Auditor(lambda batch: np.tile(given, (len(batch), 1, 1)), ak.Keypoints("celeba5"))
    report = auditor.run(data, attacks=[], corruptions=[])
    np.testing.assert_allclose(report.point_errors()["value"], [0, 0, 0, 0.25, 0], atol=1e-5)
    parts = report.point_errors(per="part").set_index("part")["value"].to_dict()
    assert parts == pytest.approx({"eyes": 0, "nose": 0, "mouth": 0.125}, abs=1e-5)
