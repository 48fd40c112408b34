"""A six-budget, ten-step PGD curve: a whole audit against Foolbox, torchattacks and ART.

python -m benchmarks.attack_speed [--device cuda] [--synthetic] [--networks cnn,robust]

The audit is timed whole, and without its analyses (grids, weak regions, pictures), which no library has. Both times
include the clean pass, the self-checks and the report. Each library is given images that are already on the
device, a frozen network, and the audit's batch size. Only the library that is quickest on a few images runs the
whole curve, unless you give --every-peer.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from auditkit import attacks
from benchmarks.attack_networks import Case, accuracies, arguments, installed, named, sweep, tensors, timed

NETWORKS = "cnn,resnet,capsnet,robust,flat,drowsiness-cnn:160,drowsiness-resnet:160"
Perturb = Callable[[float, Tensor, Tensor], Tensor]


def with_torchattacks(case: Case) -> Perturb:
    import torchattacks

    return lambda eps, pixels, labels: torchattacks.PGD(case.net, eps, eps / 4, 10)(pixels, labels)


def with_foolbox(case: Case) -> Perturb:
    import foolbox

    model, pgd = (
        foolbox.PyTorchModel(case.net, (0, 1), case.device),
        foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=10),
    )
    return lambda eps, pixels, labels: pgd.run(model, pixels, labels, epsilon=eps)


def with_art(case: Case) -> Perturb:
    from art.attacks.evasion import ProjectedGradientDescentPyTorch

    model = case.for_art()

    def perturb(eps: float, pixels: Tensor, labels: Tensor) -> Tensor:
        pgd = ProjectedGradientDescentPyTorch(
            model,
            eps=eps,
            eps_step=eps / 4,
            max_iter=10,
            num_random_init=1,
            batch_size=len(pixels),
            verbose=False,
        )
        hot = np.eye(model.nb_classes)[labels.cpu()]
        return torch.from_numpy(pgd.generate(pixels.cpu().numpy(), hot)).to(pixels)

    return perturb


PEERS = {"torchattacks": with_torchattacks, "foolbox": with_foolbox, "art": with_art}


def fastest(case: Case, names: Iterable[str]) -> str:
    """The installed library whose PGD is quickest on a few images, at its best of two."""
    batch = [part[: case.batch_size // 4] for part in tensors(case.data, case.device)]

    def seconds(name: str) -> float:
        work = partial(PEERS[name](case), 1 / 255, *batch)
        return min(timed(work)[1] for _ in range(2))

    return min(filter(installed, names), key=seconds)


def typical(work: Callable[[], Any], repeats: int) -> tuple[Any, float, float]:
    """The run with the median wall time."""
    return sorted((timed(work) for _ in range(repeats)), key=lambda run: run[1])[repeats // 2]


def main() -> None:
    parser = arguments(__doc__, samples=1000)
    parser.add_argument("--networks", default=NETWORKS, help="each may end in :IMAGES")
    parser.add_argument("--peers", default="torchattacks,foolbox", help="art is slower than both")
    parser.add_argument("--every-peer", action="store_true", help="not only the quickest on a few images")
    parser.add_argument("--repeats", type=int, default=1)
    settings = parser.parse_args()
    most = settings.samples
    for listed in settings.networks.split(","):
        network, _, count = listed.partition(":")
        settings.samples = min(int(count or most), most)
        case = named("drowsiness", network, settings)
        pixels, labels = tensors(case.data, case.device)
        case.audit([attacks.FGSM(1 / 255)])  # imports, and each library's choice of kernels, are not timed
        _, whole, _ = typical(partial(case.audit, [attacks.PGD()]), settings.repeats)
        report, wall, cpu = typical(partial(case.audit, [attacks.PGD()], analyses=[]), settings.repeats)
        ours = accuracies(report, "PGD")
        print(f"\n{network}, {len(pixels)} images")
        print(
            f"{'auditkit':14}{wall:6.2f} s, {cpu:6.2f} CPU s, accuracy {ours}; {whole:.2f} s with the analyses"
        )
        peers = list(filter(installed, settings.peers.split(",")))
        for name in peers if settings.every_peer or len(peers) < 2 else [fastest(case, peers)]:
            perturb = PEERS[name](case)
            perturb(1 / 255, pixels[: case.batch_size], labels[: case.batch_size])
            theirs, peer_wall, peer_cpu = typical(
                partial(sweep, case, perturb, attacks.BUDGETS), settings.repeats
            )
            print(
                f"{name:14}{peer_wall:6.2f} s, {peer_cpu:6.2f} CPU s, accuracy {theirs}; auditkit is "
                f"{peer_wall / wall:.1f}× as fast ({peer_cpu / cpu:.1f}× by CPU, {peer_wall / whole:.1f}× with the "
                f"analyses), at most {max(ours - theirs):+.1f} points above",
                flush=True,
            )


if __name__ == "__main__":
    main()
