"""`Report.metrics(extra=...)`, against Fairlearn and scikit-learn."""

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame
from sklearn.metrics import accuracy_score, confusion_matrix, matthews_corrcoef, mean_absolute_error

import auditkit as ak
from auditkit.synthetic import draw_faces
from tests.planted import audit, crowd, drivers, one

MCC = {"mcc": matthews_corrcoef}


@pytest.fixture(scope="module")
def report():
    wrong, targets, subjects = crowd(np.random.default_rng(0), 40)
    data = drivers(wrong, targets, subjects, glasses=np.where(subjects % 2, "yes", "no"))
    return audit(data, corruptions=["low_light"], max_perturbed=200)


@pytest.mark.parametrize("threshold", [None, 0.3])
def test_each_groups_value_equals_fairlearns(report, threshold):
    samples = report.samples
    peer = MetricFrame(
        metrics=matthews_corrcoef,
        y_true=samples["target"],
        y_pred=(samples["score"] >= (threshold or 0.5)).astype(int),
        sensitive_features=samples["glasses"],
    )
    table = report.metrics("glasses", extra=MCC, metric="mcc", condition="clean", threshold=threshold)
    assert dict(zip(table["glasses"], table["value"], strict=True)) == pytest.approx(peer.by_group.to_dict())
    assert ((table["low"] < table["value"]) & (table["value"] < table["high"])).all()
    assert table["subjects"].tolist() == [20, 20]
    assert table["reliable"].all()


def test_every_condition_is_measured_beside_the_tasks_own_metrics(report):
    table = report.metrics(extra={"right": accuracy_score})
    own, added = (
        table.loc[table["metric"] == name, ["condition", "value"]] for name in ("accuracy", "right")
    )
    assert added["condition"].tolist() == own["condition"].tolist() != ["clean"]
    assert added["value"].tolist() == pytest.approx(own["value"].tolist())
    assert table[table["metric"] != "right"].equals(report.metrics())


def test_a_class_that_few_people_show_makes_the_value_unreliable():
    subjects = np.repeat(np.arange(20), 4)
    few = audit(drivers(np.zeros(80, bool), (subjects < 2).astype(int), subjects))
    assert not one(few.metrics(extra=MCC), metric="mcc")["reliable"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"extra": {"accuracy": accuracy_score}}, "has a metric of that name"),
        ({"extra": matthews_corrcoef}, "dict of names and functions"),
        ({"extra": {"matrix": confusion_matrix}}, "return one number"),
        ({"extra": MCC, "metric": "mc"}, "mcc"),
    ],
)
def test_a_bad_argument_is_named(report, arguments, message):
    with pytest.raises(ak.InputError, match=message):
        report.metrics(**arguments)


def test_keypoints_are_measured_when_clean_and_refused_under_a_corruption():
    faces = draw_faces(8, 2, size=32)
    shape = faces.keypoints.mean(axis=0)
    report = audit(
        faces.dataset("keypoints"),
        lambda images: np.tile(shape, (len(images), 1, 1)),
        ak.Keypoints(points="kaggle15", units="pixels"),
        corruptions=["low_light"],
    )
    extra = {"mae": mean_absolute_error}
    row = one(report.metrics(extra=extra), metric="mae")
    assert row["value"] == pytest.approx(np.abs(faces.keypoints - shape).mean() / 32, rel=1e-4)
    with pytest.raises(ak.InputError, match=r"no targets and predictions .* under 'low_light'"):
        report.metrics(extra=extra, condition="low_light")
