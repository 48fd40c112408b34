import numpy as np
import pytest
import torch

import auditkit as ak
from auditkit import attacks
from auditkit.attacks import gradient_masking
from auditkit.losses import LandmarkError
from tests.attacks.helpers import (
    WEIGHTS,
    Function,
    audit,
    curves,
    images,
    linear,
    linear_case,
    metric,
    network,
    trained,
)


def nan_gradient(net, x):
    return net(x + 0 * (x - x).sqrt())


def stray(net, x):
    return net(x.flip(2)) - net(x.flip(2)).detach()


DEAD = "zero, NaN or missing"
MASKED = {
    "rounded input": (lambda net, x: net((x * 255).round() / 255), DEAD),
    "no_grad": (lambda net, x: torch.no_grad()(net)(x), DEAD),
    "detached output": (lambda net, x: net(x).detach(), DEAD),
    "NumPy inside": (lambda net, x: net(torch.from_numpy(x.numpy())), DEAD),
    "no derivative": (lambda net, x: net(x * 255 // 1 / 255), DEAD),
    "NaN gradient": (nan_gradient, DEAD),
    "saturated": (lambda net, x: (20 * net(x).diff(dim=1)).tanh(), DEAD),
    "detached branch": (lambda net, x: net(x) + stray(net, x), "does not predict"),
    "rippled input": (lambda net, x: net(x + 1e-3 * (2e4 * x).sin()), "does not predict"),
    "random noise": (lambda net, x: net(x + 0.01 * torch.randn_like(x)), "different outputs"),
}


@pytest.mark.parametrize("disguise", MASKED)
@pytest.mark.parametrize("attack", [attacks.FGSM(), attacks.PGD()], ids=["FGSM", "PGD"])
def test_masked_gradients_are_never_read_as_robustness(disguise, attack):
    net, pixels, labels = trained()
    function, words = MASKED[disguise]
    found = curves([attack, attacks.GN()], lambda x: function(net, x), pixels[:40], labels[:40])
    assert words in found[attack.name].reason
    assert words in found["Worst case (L∞)"].reason
    assert found["GN"].reason == ""


@pytest.mark.parametrize("seed", range(5))
def test_a_plain_network_is_not_marked(seed):
    model, pixels, labels = trained()
    found = curves(attacks.PAPER, model, pixels, labels, keys=np.arange(200) + 1000 * seed)
    assert {curve.reason for curve in found.values()} == {""}


def test_a_model_that_really_is_robust_is_not_marked():
    pixels, labels = (
        (torch.arange(20) % 2 * 155 + 50).byte().view(-1, 1, 1, 1).expand(-1, 1, 4, 4),
        torch.arange(20) % 2,
    )
    curve = curves([attacks.PGD()], lambda x: x.mean(dim=(1, 2, 3)) - 0.5, pixels, labels)["PGD"]
    assert not curve.broken.any()
    assert curve.reason == ""


def test_a_huge_budget_that_fails_is_marked():
    pixels = images(20)
    curve = curves([attacks.PGD()], lambda x: 2 + (linear(x) / 9).sin(), pixels, torch.ones(20).long())["PGD"]
    assert "every pixel" in curve.reason


def test_random_search_that_beats_the_gradient_is_marked(monkeypatch):
    monkeypatch.setattr(gradient_masking, "_wrong_gradients", lambda few: "")
    curve = curves([attacks.PGD()], lambda x: 2 * linear(x).detach() - linear(x), *linear_case(40))["PGD"]
    assert "guesses" in curve.reason


def test_one_step_that_beats_many_is_marked():
    """The gradient is true at every point, but leads back to a hollow around the clean image."""

    def model(x):
        shift = (x * 255 - 128).flatten(1) @ WEIGHTS.sign() / len(WEIGHTS)
        return 20 - torch.minimum(shift, 3 - shift) - 5 * (shift - 3).relu()

    pixels = torch.full((20, 1, 12, 12), 128, dtype=torch.uint8)
    assert "one gradient step" in curves([attacks.PGD()], model, pixels, torch.ones(20).long())["PGD"].reason


def test_an_attack_that_square_beats_is_marked(monkeypatch):
    """The gradient is true near the clean image, and blind to a weakness further out."""
    monkeypatch.setattr(gradient_masking, "_unbounded_survival", lambda few: "")

    def model(x):
        return 3 + linear(x) / 100 - ((x.detach() * 255 - 128).mean(dim=(1, 2, 3)).abs() - 5).relu()

    pixels = torch.full((10, 1, 12, 12), 128, dtype=torch.uint8)
    found = curves(
        [attacks.BIM(16 / 255), attacks.Square(16 / 255, 100)], model, pixels, torch.ones(10).long()
    )
    assert "Square, a weaker" in found["BIM"].reason
    assert found["Square"].reason == ""


def test_keypoints_behind_rounding_are_marked():
    net, pixels = network(10), images(12)
    truth = LandmarkError(net(pixels / 255).detach().view(12, 5, 2) + 0.001, torch.ones(12), 0.01)
    assert curves([attacks.PGD()], net, pixels, truth)["PGD"].reason == ""
    assert (
        "zero" in curves([attacks.PGD()], lambda x: net((x * 255).round() / 255), pixels, truth)["PGD"].reason
    )


def test_an_audit_reports_dead_gradients_as_unreliable_and_says_why():
    auditor = ak.Auditor(Function(lambda x: linear(x).detach()), ak.Drowsiness(), color="gray", device="cpu")
    report = audit(auditor, *linear_case(40), None)
    assert not metric(report, "PGD")["reliable"].any()
    assert metric(report, "clean")["reliable"].all()
    assert any("gradient is zero" in str(finding) for finding in report.findings)


@pytest.mark.parametrize("attack", [attacks.PGD(), attacks.APGD(), attacks.TPGD(), attacks.PGD(mask="eyes")])
def test_a_backward_pass_that_fails_later_is_an_error(attack):
    passes = []

    def failing(gradient):
        passes.append(gradient)
        if len(passes) > 1:
            raise RuntimeError("a kernel failed")

    def model(x):
        outputs = linear(x)
        if outputs.requires_grad:
            outputs.register_hook(failing)
        return outputs

    with pytest.raises(ak.InputError, match="a kernel failed"):
        curves([attack], model, *linear_case(40))
