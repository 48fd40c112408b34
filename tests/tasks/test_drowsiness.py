from contextlib import suppress

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn import metrics

import auditkit as ak
from tests.planted import audit, crowd, drivers, drowsy_probability, one, read, said, spelled


@pytest.fixture(scope="module")
def dataset():
    return drivers(*crowd(np.random.default_rng(0), 30))


def odds(images):
    return logit(drowsy_probability(images))


def both(images):
    return np.column_stack([1 - drowsy_probability(images), drowsy_probability(images)])


FORMS = {
    "one logit": (odds, {}),
    "huge logits": (lambda x: 1000 * np.column_stack([-odds(x), odds(x)]), {}),
    "drowsy first": (lambda x: np.column_stack([odds(x), 0 * odds(x)]), {"drowsy": 0}),
    "the alert logit": (lambda x: -odds(x)[:, None], {"drowsy": 0}),
    "softmax": (both, {"output": "probabilities"}),
    "capsule lengths": (lambda x: 0.7 * both(x), {"output": "scores"}),
    "two drowsy classes": (
        lambda x: both(x)[:, [1, 0, 1]] * [0.5, 1, 0.5],
        {"output": "probabilities", "drowsy": [0, 2]},
    ),
    "eye aspect ratio": (
        lambda x: 0.4 * expit(-odds(x)),
        {"output": "scores", "drowsy": 0, "threshold": 0.2},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_output_gives_scikit_learns_figures(dataset, form):
    model, settings = FORMS[form]
    table = audit(dataset, model, ak.Drowsiness(**settings)).metrics().set_index("metric")["value"]
    score, truth = drowsy_probability(np.stack(dataset.read())), dataset.targets
    assert table["accuracy"] == pytest.approx(metrics.accuracy_score(truth, score >= 0.5))
    assert table["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truth, score >= 0.5))
    assert table["miss_rate"] == pytest.approx(1 - metrics.recall_score(truth, score >= 0.5))
    assert table["false_alarm_rate"] == pytest.approx(
        1 - metrics.recall_score(truth, score >= 0.5, pos_label=0)
    )
    assert table["auc"] == pytest.approx(metrics.roc_auc_score(truth, score))


@pytest.mark.parametrize(
    ("model", "settings", "advice"),
    [
        (both, {}, 'output="probabilities"'),
        (drowsy_probability, {}, 'output="probabilities"'),
        (odds, {"output": "probabilities"}, 'output="logits"'),
        (lambda x: 0.7 * both(x), {"output": "probabilities"}, 'output="scores"'),
        (lambda x: np.zeros((len(x), 15, 2)), {}, "shape"),
        (odds, {"drowsy": 2}, "drowsy=2"),
    ],
)
def test_outputs_that_are_not_as_declared_are_refused(dataset, model, settings, advice):
    with pytest.raises(ak.InputError, match=advice):
        audit(dataset, model, ak.Drowsiness(**settings))


def test_swapped_classes_raise_a_question(dataset):
    assert "swapped" in audit(dataset, odds, ak.Drowsiness(drowsy=0)).findings[0]
    assert not said(audit(dataset, odds, ak.Drowsiness()), "setup")


def test_a_constant_model_stands_beside_the_baseline():
    data = ak.Dataset(spelled(np.full(100, 9)), np.arange(100) < 10, subjects="distinct")
    report = audit(data)
    accuracy = one(report.metrics(), metric="accuracy")
    assert accuracy["value"] == accuracy["baseline"] == pytest.approx(0.9)
    assert said(report, "baseline")[0].severity == "critical"


def test_no_face_is_a_failure_so_the_least_detected_group_looks_worst():
    drowsy, dark = np.arange(200) % 2, np.arange(200) < 100
    first = np.where(dark & (np.arange(200) < 60), 0, np.where(drowsy, 250, 5))
    report = audit(ak.Dataset(spelled(first), drowsy, subjects="distinct", attributes={"dark": dark}))
    table = report.metrics(by="dark")
    for metric, value in {"no_face_rate": 0.6, "accuracy": 0.4, "miss_rate": 0.6, "auc": 0.16}.items():
        assert one(table, dark=True, metric=metric)["value"] == pytest.approx(value)
    assert said(report, "no face")


@pytest.mark.parametrize(("form", "threshold"), [("one logit", 0.8), ("eye aspect ratio", 0.1)])
def test_another_threshold_gives_what_an_audit_at_that_threshold_gives(dataset, form, threshold):
    model, settings = FORMS[form]
    moved = audit(dataset, model, ak.Drowsiness(**settings)).metrics(threshold=threshold)
    direct = audit(dataset, model, ak.Drowsiness(**settings | {"threshold": threshold})).metrics()
    np.testing.assert_allclose(moved["value"], direct["value"])


@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.7, 0.9])
@pytest.mark.parametrize("output", ["probabilities", "scores"])
def test_a_score_on_the_threshold_reaches_it(output, threshold):
    def votes(images):  # of a forest of ten trees
        return read(images)[:, 0] / 10

    tenths = np.arange(44) % 11
    data = ak.Dataset(spelled(tenths), (tenths / 10 >= threshold).astype(int), subjects="distinct")
    direct = audit(data, votes, ak.Drowsiness(output, threshold=threshold)).metrics()
    moved = audit(data, votes, ak.Drowsiness(output)).metrics(threshold=threshold)
    assert [one(table, metric="accuracy")["value"] for table in (direct, moved)] == [1, 1]


def test_probabilities_that_slip_through_as_logits_are_doubted_and_cannot_pass():
    # Read as logits, every face is drowsy and none is missed. The few images that are tried first all score low.
    first, drowsy = 1 + np.arange(600) % 20, np.arange(600) < 100
    first[:2] = 250
    report = audit(ak.Dataset(spelled(first), drowsy.astype(int), subjects="distinct"), task=ak.Drowsiness())
    assert ak.check(report, ak.Check("miss_rate", at_most=0.1)).verdict == "too little evidence"
    assert 'output="probabilities"' in said(report, "setup")[0]


@pytest.mark.parametrize("threshold", [0.5, 0.51, 0.7])
@pytest.mark.parametrize(
    "written",
    [lambda p: p / 8, lambda p: 100 * p, lambda p: p.round(), lambda p: (255 * p).round()],
    ids=["low sigmoid", "percent", "labels", "bytes"],
)
def test_outputs_that_are_never_negative_do_not_pass_as_logits(dataset, written, threshold):
    with suppress(ak.InputError):
        report = audit(dataset, lambda x: written(drowsy_probability(x)), ak.Drowsiness(threshold=threshold))
        assert "set output=" in said(report, "setup")[0]
        assert ak.check(report, ak.Check("miss_rate", at_most=0.99)).verdict != "pass"


@pytest.mark.parametrize("scale", [100, 0.9])
def test_scores_for_each_class_are_refused_as_logits(dataset, scale):
    with pytest.raises(ak.InputError, match='output="scores"'):
        audit(dataset, lambda x: scale * both(x), ak.Drowsiness(threshold=0.4))


def test_two_logits_that_differ_by_less_than_one_are_not_doubted(dataset):
    task = ak.Drowsiness(threshold=expit(0.5))
    report = audit(dataset, lambda x: np.column_stack([np.full(len(x), -3), drowsy_probability(x) - 3]), task)
    assert not said(report, "setup")


def test_positive_logits_on_drowsy_faces_alone_are_not_doubted():
    data = ak.Dataset(spelled(np.arange(150, 250)), np.ones(100, int), subjects="distinct")
    assert not said(audit(data, odds, ak.Drowsiness()), "setup")
