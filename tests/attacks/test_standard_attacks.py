"""The standard attacks: as strong as APGD on every survivor, for less work, and with few waits for a GPU."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

import auditkit as ak
from auditkit import attacks
from auditkit.attacks import pacing
from auditkit.checks import Check, check
from auditkit.losses import DrowsyMargin, IdentityMargin, LandmarkError
from auditkit.models.threads import worker_threads
from tests.attacks.helpers import (
    Function,
    audit,
    curves,
    exactly_broken,
    images,
    linear,
    linear_case,
)
from tests.attacks.host_waits import HostWaits

WORST = "Worst case (L∞)"
STANDARD = attacks.standard(True)
UNSCREENED = [*STANDARD[:2], replace(STANDARD[2], screen=False)]


@cache
def rough(task):
    """A deep random network, on which ten steps of PGD fall short, with images and their truth."""
    torch.manual_seed(0)
    layers = [nn.Flatten(), nn.Linear(144, 48)]
    for width in (48, 48, 48, {"identities": 5, "keypoints": 6}.get(task, 1)):
        layers += [nn.ReLU(), nn.Linear(48, width)]
        nn.init.kaiming_normal_(layers[-1].weight)
    net, pixels = nn.Sequential(*layers).requires_grad_(False), images(400)
    clean = net(pixels / 32 - 4)
    offset = clean.mean(dim=0) + (0 if task == "identities" else 1.5 * clean.std(dim=0))

    def model(x):
        outputs = (net(x * 255 / 32 - 4) - offset) / clean.std()
        return (2 * outputs).tanh() if task == "flat" else outputs

    outputs = model(pixels / 255)
    if task == "keypoints":
        return model, pixels, LandmarkError(outputs.view(-1, 3, 2) + 0.1, torch.full((400,), 20.0))
    if task == "identities":
        return model, pixels, IdentityMargin(outputs.argmax(dim=1))
    return model, pixels, DrowsyMargin((outputs[:, 0] >= 0).long())


@cache
def unscreened(task):
    return counted(UNSCREENED, task)


def counted(chosen, task):
    (model, pixels, truth), gradients = rough(task), []
    found = curves(chosen, lambda x: gradients.append(len(x) * x.requires_grad) or model(x), pixels, truth)
    return found, sum(gradients)


@pytest.fixture
def gpu_pace(monkeypatch):
    monkeypatch.setattr(pacing, "CPU", pacing.GPU)


@pytest.mark.parametrize("stacked", [False, True], ids=["cpu", "gpu"])
@pytest.mark.parametrize("task", ["drowsiness", "flat", "identities", "keypoints"])
def test_screening_breaks_what_apgd_on_every_survivor_does(task, stacked, request):
    expected, their_gradients = unscreened(task)
    if stacked:
        request.getfixturevalue("gpu_pace")
    found, gradients = counted(STANDARD, task)
    right = expected[WORST].broken.mean(axis=1)
    assert (right - expected["PGD"].broken.mean(axis=1)).max() > 0.005  # so there is something to lose
    assert (found[WORST].broken.mean(axis=1) >= right - 0.00501).all()
    if task == "keypoints":
        truth = rough(task)[2]
        errors, theirs = (
            np.array(
                [truth(torch.from_numpy(outputs)).mean() + truth.failure for outputs in each[WORST].outputs]
            )
            for each in (found, expected)
        )
        assert (errors > 0.99 * theirs).all()
    assert stacked or gradients < (0.8 if task == "keypoints" else 0.6) * their_gradients


@pytest.mark.parametrize("stacked", [False, True], ids=["cpu", "gpu"])
def test_screening_finds_a_failure_on_the_side_that_the_gradient_points_away_from(stacked, request):
    if stacked:
        request.getfixturevalue("gpu_pace")
    pixels, alert = torch.full((20, 1, 12, 12), 128, dtype=torch.uint8), DrowsyMargin(torch.zeros(20).long())

    def model(x):
        """Light raises the logit too slowly to matter, and darkness of over 3 grey levels makes it drowsy."""
        lighter = (x * 255 - 128).mean(dim=(1, 2, 3))
        return 0.01 * lighter + 1.03 * (-2 - lighter).relu() - 1

    assert not curves(UNSCREENED, model, pixels, alert)[WORST].broken[3].any()
    broken = curves(STANDARD, model, pixels, alert)[WORST].broken
    assert broken.mean(axis=1).tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("task", ["drowsiness", "identities", "keypoints"])
def test_the_standard_attacks_make_the_host_wait_for_a_gpu_at_most_46_times(task, gpu_pace):
    model, pixels, truth = rough(task)
    with HostWaits() as waits:
        found = curves(STANDARD, model, pixels, truth, batch_size=1024)
    assert found[WORST].reason == ""  # so every check has run
    assert 0 < waits.counts.total() <= 46, waits.counts


def test_waits_are_counted():
    values = torch.arange(4.0)
    with HostWaits() as waits:
        bool(values.any()), values[values > 1], values.tolist(), values.to("cpu"), values.sum(), values[1:]
    assert waits.counts.total() == 4


@pytest.mark.parametrize(
    "attack", [*STANDARD, attacks.PGDL2(), attacks.APGD(steps=10), attacks.PGD([0, 0.01])], ids=repr
)
def test_stacked_budgets_give_a_linear_models_exact_curve_with_the_outputs_and_images_behind_it(
    attack, gpu_pace
):
    pixels, labels = linear_case(60)
    curve = curves([attack], linear, pixels, labels)[attack.name]
    np.testing.assert_array_equal(curve.broken, exactly_broken(pixels, attack.levels, attack.norm))
    np.testing.assert_array_equal(curve.broken, (curve.outputs >= 0) != labels.numpy())
    for level, shown in curve.examples.items():
        assert len(shown) == (2 if level else 0)
        for row, image in shown.items():
            assert np.abs(image.astype(int) - pixels[row].numpy()).max() <= 255 * level + 0.5


def test_stacked_budgets_give_one_result_in_any_order_and_batch_size(gpu_pace):
    model, pixels, truth = rough("drowsiness")
    order = np.random.default_rng(0).permutation(100)
    first = curves(STANDARD, model, pixels[:100], truth[:100])
    second = curves(STANDARD, model, pixels[order], truth[torch.tensor(order)], keys=order, batch_size=33)
    np.testing.assert_array_equal(second[WORST].broken, first[WORST].broken[:, order])


def test_threads_change_no_output_and_no_example(monkeypatch):
    model, pixels, truth = rough("drowsiness")
    monkeypatch.setattr(pacing, "CPU", pacing.Pace(block_values=1))
    first = curves(STANDARD, model, pixels[:6], truth[:6], batch_size=1)[WORST]
    with worker_threads(3, run_model=True):
        second = curves(STANDARD, model, pixels[:6], truth[:6], batch_size=1)[WORST]
    np.testing.assert_array_equal(second.outputs, first.outputs)
    assert set(second.examples[16 / 255]) == {0, 1}
    np.testing.assert_equal(second.examples, first.examples)


def test_a_report_of_unscreened_attacks_serves_as_a_baseline():
    auditor = ak.Auditor(Function(linear), ak.Drowsiness(), color="gray", device="cpu")
    report, baseline = (audit(auditor, *linear_case(200), chosen) for chosen in (None, UNSCREENED))
    for condition in ("PGD", "APGD", "worst"):
        limit = Check("accuracy", max_regression=0.05, condition=condition, level=0.5 / 255)
        assert check(report, limit, baseline=baseline).verdict == "pass"
