from functools import partial

import pytest
import torch
from torch.nn import functional

from auditkit import attacks
from auditkit.losses import LandmarkError, kl_divergence
from tests.attacks.helpers import Function, curves, images, network, trained

torchattacks = pytest.importorskip("torchattacks")

EPS = 8 / 255


def in_l2_ball(x):
    noise = torch.empty_like(x).normal_()
    return (
        noise * x.new_zeros(len(x), 1, 1, 1).uniform_(0, 1) / noise.flatten(1).norm(dim=1).view(-1, 1, 1, 1)
    )


# Each attack, and the draw with which torchattacks starts it.
STARTS = [
    (attacks.FGSM(EPS), torch.zeros_like),
    (attacks.FFGSM(EPS), lambda x: torch.randn_like(x).uniform_(-EPS, EPS)),
    (attacks.PGD(EPS), lambda x: torch.empty_like(x).uniform_(-EPS, EPS)),
    (attacks.PGDL2(1.0), in_l2_ball),
    (attacks.BIM(EPS), torch.zeros_like),
    (attacks.TPGD(EPS, divergence=kl_divergence), lambda x: 0.001 * torch.randn_like(x)),
    (attacks.GN(0.1), lambda x: 0.1 * torch.randn_like(x)),
]


@pytest.mark.parametrize(("attack", "draw"), STARTS, ids=[attack.name for attack, _ in STARTS])
def test_perturb_gives_torchattacks_images_from_the_same_start(attack, draw):
    torch.manual_seed(0)
    net, pixels, labels = network(5).double(), torch.rand(16, 1, 12, 12).double(), torch.arange(16) % 5
    torch.manual_seed(3)
    theirs = getattr(torchattacks, attack.name)(net)(pixels, labels)
    torch.manual_seed(3)
    start = (pixels + draw(pixels)).clamp(0, 1)
    ours = attack.perturb(net, pixels, partial(functional.cross_entropy, target=labels), start=start)
    assert (theirs - pixels).abs().max() > 0.02
    torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    "attack", [attacks.FGSM(2 / 255), attacks.BIM(2 / 255, step=0.25)], ids=["FGSM", "BIM"]
)
def test_an_audit_breaks_the_samples_that_torchattacks_breaks(attack):
    model, pixels, labels = trained()
    net = Function(model)
    net.anchor = torch.nn.Parameter(torch.zeros(1))
    settings = {"alpha": 0.5 / 255, "steps": 10} if attack.name == "BIM" else {}
    theirs = getattr(torchattacks, attack.name)(net, 2 / 255, **settings)(pixels / 255, labels)
    wrong = (model(theirs).argmax(dim=1) != labels).numpy()
    ours = curves([attack], model, pixels, labels)[attack.name].broken[0]
    assert 0.1 < wrong.mean() < 0.9
    assert ours[wrong].all()
    assert ours.mean() < wrong.mean() + 0.02


@pytest.mark.parametrize("norm", ["Linf", "L2"])
def test_apgd_breaks_as_many_as_torchattacks(norm):
    model, pixels, labels = trained()
    eps, net = 4 / 255 if norm == "Linf" else 0.15, Function(model)
    net.anchor = torch.nn.Parameter(torch.zeros(1))
    theirs = torchattacks.APGD(net, norm, eps, steps=20)(pixels / 255, labels)
    wrong = (model(theirs).argmax(dim=1) != labels).float().mean()
    ours = next(iter(curves([attacks.APGD(eps, 20, norm)], model, pixels, labels).values()))
    assert 0.2 < wrong < 0.9
    assert ours.broken.mean() >= wrong - 0.005


def test_pgd_harms_keypoints_more_than_any_of_torchattacks_seven():
    net, pixels = network(10), images(24)
    targets = net(pixels / 255).detach() + 0.002 * torch.randn(24, 10)
    objective = LandmarkError(targets.view(24, 5, 2), torch.ones(24))
    ours = curves([attacks.PGD(), attacks.PGDL2()], net, pixels, objective)
    for name in ("FGSM", "FFGSM", "PGD", "BIM", "TPGD", "PGDL2", "GN"):
        theirs = getattr(torchattacks, name)(net, 1.0 if name == "PGDL2" else EPS)(pixels / 255, targets)
        outputs = ours["PGDL2" if name == "PGDL2" else "PGD"].outputs[4]  # at an L2 of 1, or at 8/255
        assert objective(torch.from_numpy(outputs)).mean() > objective(net(theirs)).mean()
