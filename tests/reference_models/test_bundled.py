from functools import cache

import pytest

import auditkit_models as models
from auditkit import load_dataset
from auditkit_models.model import WEIGHTS

QUIET = {"attacks": [], "corruptions": [], "faces": "none"}
KEYPOINTS = [f"keypoints-{name}" for name in ("capsnet", "capsnet-uniform", "wideresnet", "simplecnn")]
read = cache(load_dataset)


def test_ten_models_fit_in_25_megabytes():
    others = ["eyes-cnn", "drowsiness-cnn", "drowsiness-resnet", "landmarks5-cnn"]
    assert models.names() == sorted([*KEYPOINTS, *others, "recognition-capsnet", "recognition-cnn"])
    assert sum(path.stat().st_size for path in WEIGHTS.iterdir()) <= 25e6


@pytest.mark.parametrize(
    ("name", "dataset", "metric", "low", "high"),
    [
        ("eyes-cnn", "cew_eyes", "accuracy", 0.97, 1),
        ("eyes-cnn", "mrl_eyes", "accuracy", 0.96, 1),
        ("drowsiness-cnn", "cew_faces", "accuracy", 0.97, 1),
        ("drowsiness-resnet", "cew_faces", "accuracy", 0.97, 1),
        *((name, "muct15", "nme", 0, 0.03) for name in KEYPOINTS),
        ("landmarks5-cnn", "lfw_points5", "nme", 0, 0.08),
        ("recognition-capsnet", "lfw", "rank1", 0.973, 1),
        ("recognition-cnn", "lfw", "eer", 0, 0.25),
    ],
)
def test_a_bundled_model_earns_the_figure_on_its_card(data, name, dataset, metric, low, high):
    model = models.load(name)
    report = model.auditor().run({dataset: model.held_out(read(data / dataset))}, **QUIET)
    measured = report.metrics(metric=metric).iloc[0]
    rows = model.record["card"]["audit"]
    stated = next(row for row in rows if (row["dataset"], row["metric"]) == (dataset, metric))
    assert low <= measured["value"] <= high
    assert measured["value"] == pytest.approx(stated["value"], rel=0.01)
    assert measured["n"] == stated["n"]
    assert all(f"**{part}**" in models.card(model) for part in ("Terms", "Faults", "Split", "Hardware"))


def test_a_bundled_model_recognises_its_own_training_images(data):
    learnt, _ = models.split(models.RECIPES["drowsiness-cnn"], {"cew_faces": read(data / "cew_faces")})
    report = models.auditor("drowsiness-cnn").run(learnt["cew_faces"].select(slice(None, None, 40)), **QUIET)
    assert report.samples["leaked"].all()
    assert any("leakage from training" in finding for finding in report.findings)
