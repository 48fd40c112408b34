"""Tasks, metrics, attacks and corruptions from outside the package."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import auditkit as ak
from auditkit.cli.build import auditor_of
from auditkit.cli.config import read_config
from auditkit.synthetic import draw_faces

METER = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
BRIER = ak.Metric("brier", lambda targets, predictions: (predictions - targets) ** 2, bounds=(0, 1))
NOTHING = {"attacks": [], "corruptions": []}


class Brightness(ak.Task):
    name = "brightness"
    metrics = (
        ak.Metric("level_error", lambda true, given: abs(given - true), unit="levels", bounds=(0, np.inf)),
        ak.Metric("bias", lambda true, given: given - true, unit="levels"),
    )

    def decode(self, outputs, input_map):
        return 255.0 * outputs.reshape(-1)

    def fails(self, targets, predictions):
        return abs(predictions - targets) > 5

    def loss(self, outputs, targets):
        return (255 * outputs - targets).abs()


class OneStep(ak.attacks.GradientAttack):
    def update(self, ball, images, gradient, step):
        return images + ball.radius * gradient.sign()


@pytest.fixture(scope="module")
def faces():
    """Flat images whose target is 3 grey levels over their brightness."""
    levels = np.random.default_rng(0).permutation(np.arange(60, 180))
    images = np.broadcast_to(levels[:, None, None, None], (120, 16, 16, 3)).astype(np.uint8)
    groups = {"side": np.where(levels > 120, "light", "dark")}
    return ak.Dataset(images, levels + 3.0, subjects=np.arange(120) // 3, attributes=groups)


@pytest.fixture(scope="module")
def report(faces):
    dim = ak.corruptions.Custom(lambda images: images - 10, name="dim")
    attack = OneStep(eps=[4 / 255], steps=2, name="one step")
    return ak.Auditor(METER, Brightness(), color="gray").run(faces, attacks=[attack], corruptions=[dim])


def test_a_task_with_its_own_attack_and_corruption_gives_the_planted_errors(report):
    bias = report.metrics(metric="bias").set_index("condition")["value"]
    np.testing.assert_allclose(bias[["clean", "dim", "one step"]], [-3, -13, -7], atol=0.01)
    assert report.metrics(metric="failure_rate").set_index("condition")["value"]["one step"] == 1
    # The best constant is the median, which misses 120 consecutive levels by 30 on average.
    assert report.metrics(metric="level_error", condition="clean")["baseline"].item() == pytest.approx(30)


def test_its_report_opens_checks_and_shows_in_a_process_without_its_code(report, tmp_path):
    report.save(tmp_path / "own.audit")
    program = """
import sys, auditkit as ak
report = ak.load_report("own.audit")
limits = [("clean", 10), ("dim", 10), ("dim", 14)]
print(*(ak.check(report, ak.Check("level_error", at_most=most, condition=under)).verdict for under, most in limits))
assert len(report.grid(metric="bias")) and len(report.gaps("side", metric="bias"))
assert len(ak.compare(report, report).model_gaps(metric="bias"))
ak.write_html(report, "own.html")
assert "torch" not in sys.modules
"""
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert run.stdout.lower().split() == ["pass", "fail", "pass"]
    assert "level error" in (tmp_path / "own.html").read_text("utf-8")


def test_a_constant_answer_passes_no_check_even_in_the_group_that_it_suits(faces):
    report = ak.Auditor(lambda images: np.full(len(images), 0.6), Brightness()).run(faces, **NOTHING)
    for where in ({}, {"by": "side", "group": "light"}):
        gate = ak.check(report, ak.Check("level_error", at_most=100, **where))
        assert gate.verdict == "too little evidence"


def test_a_task_without_a_loss_refuses_attacks_and_runs_without_them(faces):
    class Plain(ak.Task):
        def fails(self, targets, predictions):
            return abs(255 * predictions - targets) > 5

    auditor = ak.Auditor(METER, Plain(), color="gray")
    with pytest.raises(ak.InputError, match="define loss"):
        auditor.run(faces, attacks=[ak.attacks.PGD()], corruptions=[])
    assert auditor.run(faces, **NOTHING).metrics(metric="failure_rate")["value"].item() == 0


def test_a_subclass_of_a_built_in_task_keeps_its_metric_and_headline(tmp_path):
    class Calibrated(ak.Drowsiness):
        metrics = (BRIER,)
        headline = "brier"

    data = draw_faces(10, 4, size=16).dataset("drowsiness")
    model = ak.Auditor(lambda images: np.full(len(images), 0.2), Calibrated(output="probabilities"))
    model.run(data, **NOTHING).save(tmp_path / "own.audit")
    report = ak.load_report(tmp_path / "own.audit")
    assert report.task.headline == "brier"
    assert report.metrics(metric="brier")["value"].item() == pytest.approx(((data.targets - 0.2) ** 2).mean())
    ak.write_html(report, tmp_path / "own.html")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ak.Drowsiness(extra_metrics=[np.abs]), "give ak.Metric"),
        (lambda: ak.Drowsiness(extra_metrics=[ak.Metric("f1", np.subtract)]), "Two metrics"),
        (lambda: ak.Drowsiness(headline="acuracy"), "did you mean 'accuracy'"),
        (lambda: ak.Auditor(METER, Brightness(extra_metrics=[ak.Metric("row", np.subtract)])), "rename"),
        (lambda: ak.Auditor(METER, Brightness), "an instance"),
        (lambda: ak.Metric("mean", lambda *_: 0.5).values(np.ones(2), np.ones(2)), "one number for each"),
        (lambda: BRIER.values(np.ones(2), np.array([1, np.nan])), "finite"),
    ],
)
def test_misuse_is_refused(make, message):
    with pytest.raises(ak.InputError, match=message):
        make()


def test_a_config_file_names_a_task_and_a_metric_by_their_module(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "own_age.py").write_text(
        "import auditkit as ak\n"
        "bias = ak.Metric('bias', lambda true, given: given - true)\n"
        "class Age(ak.Task):\n"
        "    def fails(self, targets, predictions): return abs(predictions - targets) > 5\n"
        "def model(): return lambda images: images.mean(axis=(1, 2, 3))\n"
    )
    (tmp_path / "audit.toml").write_text(
        '[model]\nfactory = "own_age:model"\n[task]\ntype = "own_age:Age"\nextra_metrics = ["own_age:bias"]\n'
    )
    task = auditor_of(read_config(tmp_path / "audit.toml")).task
    assert (task.name, task.headline) == ("Age", "bias")
