"""The paper's seven attacks as six-budget curves: a whole audit against torchattacks' sweeps.

python -m benchmarks.attack_paper [--device cuda] [--synthetic] [--tasks drowsiness] [--networks cnn,flat]

For keypoints, one PGD curve is set against the greatest error of torchattacks' seven and the time of its
fastest ten-step sweep, and also against ten steps of PGD on the landmark error at every budget.
"""

import argparse
from functools import partial
from itertools import cycle
from unittest import mock

import numpy as np
import torch
import torchattacks
from torch import Tensor

from auditkit import attacks
from auditkit.attacks import seeded_random
from auditkit.losses import DrowsyMargin, IdentityMargin, LandmarkError
from benchmarks.attack_networks import (
    ARCHITECTURES,
    Case,
    Mapped,
    accuracies,
    arguments,
    curve,
    named,
    sweep,
    tensors,
    timed,
)

STEPS = {"FFGSM": 1.25, "PGD": 0.25, "PGDL2": 0.2, "BIM": 0.25, "TPGD": 0.25}  # as shares of the budget


def perturb(
    case: Case, name: str, budget: float, pixels: Tensor, labels: Tensor, **options: object
) -> Tensor:
    net = Mapped(case.net, lambda net, pixels: net(pixels).flatten(1)).eval()
    step = {"alpha": STEPS[name] * budget} if name in STEPS else {}
    return getattr(torchattacks, name)(net, **{"std" if name == "GN" else "eps": budget}, **step, **options)(
        pixels, labels
    )


def theirs(case: Case) -> dict[str, tuple[np.ndarray, float, float]]:
    """Each attack's sweep, with its wall and CPU seconds."""
    return {
        a.name: timed(partial(sweep, case, partial(perturb, case, a.name), a.levels)) for a in attacks.PAPER
    }


def with_same_draws(case: Case, attack: attacks.Attack) -> float:
    """The most points by which a curve lies above torchattacks' sweep, when that is given our random numbers.

    GN is its draw, and TPGD's start decides which way it pushes, so runs with their own draws differ by chance.
    """
    pixels, labels = tensors(case.data, case.device)
    truth = DrowsyMargin(labels, case.task) if case.task.name == "drowsiness" else IdentityMargin(labels)
    keys = torch.arange(len(pixels), device=pixels.device)
    found = attacks.run_attacks([attack], case.net, (pixels * 255).round().byte(), truth, keys.cpu())[0]
    noise = cycle(seeded_random.normal(keys, pixels.shape[1:], attack.name).split(case.batch_size))
    with mock.patch("torch.randn_like", side_effect=noise):
        swept = sweep(case, partial(perturb, case, attack.name), attack.levels)
    return max(100 - 100 * found.broken.mean(axis=1) - swept)


def classes(case: Case, metric: str) -> str:
    report, wall, cpu = timed(partial(case.audit, attacks.PAPER))
    sweeps = theirs(case)
    above = ", ".join(
        f"{name} {max(accuracies(report, name, metric) - s[0]):+.1f}" for name, s in sweeps.items()
    )
    above += "; with the same draws: " + ", ".join(
        f"{each.name} {with_same_draws(case, each):+.1f}" for each in (attacks.TPGD(), attacks.GN())
    )
    peer_wall, peer_cpu = np.sum([each[1:] for each in sweeps.values()], axis=0)
    return (
        f"{wall:.2f} s against {peer_wall:.2f} s ({wall / peer_wall:.0%}), by CPU {cpu:.2f} against {peer_cpu:.2f} "
        f"({cpu / peer_cpu:.0%})\n  most points above the sweep: {above}"
    )


def keypoints(case: Case) -> str:
    def in_full(budget: float, pixels: Tensor, labels: Tensor) -> Tensor:
        points = labels.unflatten(1, (-1, 2))
        return attacks.PGD(budget).perturb(
            case.net, pixels, LandmarkError(points, points.new_ones(len(points)))
        )

    report, wall, cpu = timed(partial(case.audit, [attacks.PGD()]))
    sweeps = theirs(case)
    # PGDL2 and GN have budgets of their own.
    errors = np.max([each[0] for name, each in sweeps.items() if name not in ("PGDL2", "GN")], axis=0)
    peer_wall, peer_cpu = np.min([sweeps[name][1:] for name in ("PGD", "BIM", "TPGD")], axis=0)
    return (
        f"{wall:.2f} s against {peer_wall:.2f} s ({wall / peer_wall:.0%}), by CPU {cpu:.2f} against {peer_cpu:.2f} "
        f"({cpu / peer_cpu:.0%})\n  NME, auditkit     {curve(report, 'PGD', 'nme')['value'].to_numpy().round(4)}"
        f"\n  NME, torchattacks {errors}\n  NME, PGD in full  {sweep(case, in_full, attacks.BUDGETS)}"
    )


def compare(task: str, network: str, settings: argparse.Namespace) -> None:
    case = named(task, network, settings)
    case.audit([attacks.FGSM(1 / 255)])  # imports are not timed
    found = keypoints(case) if task == "keypoints" else classes(case, case.task.headline)
    print(f"{task}, {network}, {len(case.data)} images: {found}", flush=True)


def main() -> None:
    parser = arguments(__doc__, samples=500)
    parser.add_argument("--tasks", default="drowsiness,recognition,keypoints")
    parser.add_argument("--networks")
    settings = parser.parse_args()
    for task in settings.tasks.split(","):
        usual = (*ARCHITECTURES, "robust", "flat") if task == "drowsiness" else ARCHITECTURES
        for network in settings.networks.split(",") if settings.networks else usual:
            compare(task, network, settings)


if __name__ == "__main__":
    main()
