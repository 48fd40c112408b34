"""The standard worst case against other libraries' ensembles, on a plain and an adversarially trained network.

python -m benchmarks.attack_ensembles [--device cuda] [--synthetic] [--peers torchattacks,foolbox,art]

The libraries' ready-made AutoAttack suites use a loss that needs three classes or more, so each ensemble is
made of the members that run on two. Every member attacks only what the ones before it left standing.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from auditkit import attacks
from benchmarks.attack_networks import WORST, Case, accuracies, arguments, installed, tensors, timed, trained

BUDGETS = (2 / 255, 4 / 255, 8 / 255)
Member = Callable[[Tensor, Tensor], Tensor]


def from_torchattacks(case: Case, eps: float) -> list[Member]:
    from torchattacks import APGD, FAB, Square

    net = case.net
    return [APGD(net, eps=eps, steps=100), FAB(net, eps=eps, steps=100, n_classes=2), Square(net, eps=eps)]


def from_foolbox(case: Case, eps: float) -> list[Member]:
    from foolbox import PyTorchModel
    from foolbox.attacks import LinfAdamPGD, LinfDeepFoolAttack, LInfFMNAttack, LinfPGD

    model = PyTorchModel(case.net, (0, 1), case.device)
    members = (
        LinfPGD(rel_stepsize=0.1),
        LinfAdamPGD(rel_stepsize=0.1),
        LinfDeepFoolAttack(),
        LInfFMNAttack(),
    )
    return [lambda x, y, member=member: member(model, x, y, epsilons=eps)[1] for member in members]


def from_art(case: Case, eps: float) -> list[Member]:
    from art.attacks.evasion import AutoProjectedGradientDescent

    apgd = AutoProjectedGradientDescent(
        case.for_art(),
        eps=eps,
        eps_step=2 * eps,
        batch_size=case.batch_size,
        loss_type="cross_entropy",
        verbose=False,
    )
    return [lambda x, y: torch.from_numpy(apgd.generate(x.cpu().numpy(), np.eye(2)[y.cpu()])).to(x)]


PEERS = {"torchattacks": from_torchattacks, "foolbox": from_foolbox, "art": from_art}


def standing(case: Case, peer: str) -> np.ndarray:
    """A mask, budget by sample, of what the ensemble could not break."""
    pixels, labels = tensors(case.data, case.device)
    left, found = case.net(pixels).argmax(dim=1) == labels, []
    for eps in BUDGETS:
        for member in PEERS[peer](case, eps):
            if len(rows := left.nonzero()[:, 0]):
                change = (member(pixels[rows], labels[rows]).detach() - pixels[rows]).clamp(-eps, eps)
                left[rows] = case.net(pixels[rows] + change).argmax(dim=1) == labels[rows]
        found.append(left.cpu().numpy().copy())
    return np.array(found)


def main() -> None:
    parser = arguments(__doc__, samples=200)
    parser.add_argument("--peers", default=",".join(PEERS))
    settings = parser.parse_args()
    for robust in (False, True):
        case = trained("drowsiness", "resnet", settings, robust)
        case.audit([attacks.FGSM(1 / 255)])  # imports are not timed
        report, wall, cpu = timed(
            partial(case.audit, [attack.at(BUDGETS) for attack in attacks.standard(True)])
        )
        ours = accuracies(report, WORST)
        print(f"\n{'robust' if robust else 'plain'} ResNet, {len(case.data)} images, at 2, 4 and 8/255")
        print(f"{'auditkit':14}{wall:7.2f} s, {cpu:7.2f} CPU s, accuracy {ours}", flush=True)
        for peer in filter(installed, settings.peers.split(",")):
            left, wall, cpu = timed(partial(standing, case, peer))
            theirs = (100 * left.mean(axis=1)).round(1)
            print(
                f"{peer:14}{wall:7.2f} s, {cpu:7.2f} CPU s, accuracy {theirs}, auditkit {max(ours - theirs):+.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
