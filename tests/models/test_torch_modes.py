"""TorchScript, inference mode and training mode give the plain module's audit, or none that can be relied on."""

import io

import numpy as np
import pytest
import torch
from torch import nn

import auditkit as ak
from auditkit.models import adapt
from auditkit.synthetic import draw_faces
from tests.planted import said

EXAMPLE = torch.linspace(0, 1, 3 * 16 * 16).view(1, 3, 16, 16)


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(392, 2)).eval()


def audit(model):
    data = draw_faces(12, 3, size=16).dataset("drowsiness")
    auditor = ak.Auditor(model, ak.Drowsiness(), mean=0.5, std=0.25, device="cpu")
    return auditor.run(data, attacks=[ak.attacks.PGD(eps=[0.002, 0.1])], corruptions=[], faces="none")


@pytest.fixture(scope="module")
def plain():
    return audit(network()).metrics()


def assert_same(report, plain):
    assert plain["reliable"].all()
    assert report.metrics()["reliable"].all()
    np.testing.assert_allclose(report.metrics()["value"], plain["value"], atol=1e-6)


def reloaded(script):
    torch.jit.save(script, file := io.BytesIO())
    return torch.jit.load(io.BytesIO(file.getvalue()))


SCRIPTS = {
    "scripted": lambda net: reloaded(torch.jit.script(net)),
    "traced": lambda net: reloaded(torch.jit.trace(net, EXAMPLE)),
    "frozen": lambda net: reloaded(torch.jit.freeze(torch.jit.script(net))),
    "frozen in double precision": lambda net: torch.jit.freeze(torch.jit.script(net.double())),
    "frozen inside a module": lambda net: nn.Sequential(torch.jit.freeze(torch.jit.script(net))),
}


@pytest.mark.parametrize("form", SCRIPTS)
def test_torchscript_gives_the_modules_audit_and_a_fingerprint_of_its_weights(form, plain):
    assert_same(audit(SCRIPTS[form](network())), plain)
    assert adapt(SCRIPTS[form](network(0))).fingerprint != adapt(SCRIPTS[form](network(1))).fingerprint


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_mode_hides_no_gradient(mode, plain):
    net = network()
    with mode():
        assert_same(audit(net), plain)
        assert not torch.is_grad_enabled()


def test_a_model_built_in_inference_mode_is_attacked_and_handed_back(plain):
    with torch.inference_mode():
        net = network()
    before = [*net.parameters(), *net.buffers()]
    assert_same(audit(net), plain)
    assert list(map(id, before)) == list(map(id, [*net.parameters(), *net.buffers()]))


def test_perturb_moves_the_pixels_in_inference_mode():
    net, attack = network(), ak.attacks.FGSM(eps=0.1)
    expected = attack.perturb(net, EXAMPLE, lambda outputs: outputs[:, 0])
    with torch.inference_mode():
        assert torch.equal(attack.perturb(net, EXAMPLE.clone(), lambda outputs: outputs[:, 0]), expected)


@pytest.mark.parametrize(
    "fixed", [lambda net: torch.export.export(net, (EXAMPLE,)), lambda net: torch.jit.trace(net, EXAMPLE)]
)
def test_a_model_that_was_fixed_in_training_mode_is_unreliable(fixed):
    report = audit(fixed(network().train()))
    assert "training mode" in said(report, "unsteady model")[0]
    assert not report.metrics()["reliable"].any()
