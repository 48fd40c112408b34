import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import auditkit as ak
from auditkit import attacks
from auditkit.attacks import seeded_random
from auditkit.losses import DrowsyMargin, IdentityMargin, LandmarkError, MatchMargin
from auditkit.models.model import adapt
from tests.attacks.helpers import Function, audit, curves, images, linear, linear_case, metric, network

pytestmark = pytest.mark.cuda

EVERY = [*attacks.PAPER, attacks.APGD(steps=10), attacks.Square(steps=20), attacks.PGD(mask="eyes")]


def test_draws_are_the_same_on_a_gpu():
    keys = torch.tensor([0, 1, -5, 2**62])
    assert (
        seeded_random.uniform(keys.cuda(), (3, 8, 8), "a")
        .cpu()
        .equal(seeded_random.uniform(keys, (3, 8, 8), "a"))
    )


def test_an_audit_gives_the_same_curves_on_a_gpu():
    chosen = [
        *EVERY,
        attacks.Transfer(ak.Auditor(Function(linear), ak.Drowsiness(), color="gray", device="cpu")),
    ]
    first, second = (
        audit(
            ak.Auditor(Function(linear), ak.Drowsiness(), color="gray", device=device),
            *linear_case(100),
            chosen,
        )
        for device in ("cpu", "cuda")
    )
    for attack in chosen:
        np.testing.assert_allclose(
            metric(second, attack.name)["value"], metric(first, attack.name)["value"], atol=0.011
        )
        assert metric(second, attack.name)["reliable"].all()


@pytest.mark.parametrize("task", ["identities", "embeddings", "keypoints"])
def test_every_objective_gives_the_same_curve_on_a_gpu_and_is_not_marked(task):
    net, pixels = network(6), images(40)
    net[-1].bias.data -= net(pixels / 255).mean(dim=0).detach()
    clean, mates = net(pixels / 255).detach(), torch.eye(40).bool()
    truth = {
        "identities": IdentityMargin(clean.argmax(dim=1)),
        "embeddings": MatchMargin(clean + 0.001, mates, ~mates, 0.7),
        "keypoints": LandmarkError(clean.view(40, 3, 2) + 0.001, torch.ones(40), 0.01),
    }[task]
    first = curves([attacks.PGD()], net, pixels, truth)["PGD"]
    second = curves([attacks.PGD()], net.cuda(), pixels.cuda(), truth)["PGD"]
    np.testing.assert_allclose(second.broken.mean(axis=1), first.broken.mean(axis=1), atol=0.051)
    assert second.reason == ""


@pytest.mark.parametrize("attack", EVERY, ids=lambda attack: attack.name)
def test_perturb_never_waits_for_the_gpu(attack):
    net, pixels = network(2).cuda(), images(8).cuda() / 255
    objective = DrowsyMargin(torch.arange(8).cuda() % 2)
    torch.cuda.set_sync_debug_mode("error")
    try:
        perturbed = attack.at(0.03).perturb(net, pixels, objective)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not perturbed.equal(pixels)


def wide_network():
    """Wide enough for cuDNN to use TF32, and kernels that add in any order, if it may."""
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 64, 3), nn.ReLU(), nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Conv2d(64, 64, 3, 2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 9, 2)).eval()


def test_a_gpu_keeps_float32_precision():
    pixels = images(256) / 255
    exact = wide_network().double()(pixels.double())
    model = adapt(wide_network(), color="gray", device="cuda")
    with model.evaluating():
        found = model(pixels.cuda()).cpu()
    assert (found - exact).abs().max() < 2e-5 * exact.abs().max()


def test_two_audits_on_a_gpu_give_the_same_scores():
    auditor = ak.Auditor(wide_network(), ak.Drowsiness(), color="gray", device="cuda")
    first, second = (audit(auditor, *linear_case(200), None) for _ in range(2))
    pd.testing.assert_frame_equal(first.scores, second.scores, check_exact=True)


def test_the_standard_attacks_seldom_wait_for_the_gpu():
    net, pixels = network(2).cuda().requires_grad_(False), images(256).cuda()
    labels = net(pixels / 255).argmax(dim=1)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="synchronizing") as caught:
            curves(attacks.standard(True), net, pixels, labels, batch_size=1024)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert sum("synchronizing" in str(each.message) for each in caught) <= 46
