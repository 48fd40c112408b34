"""Models whose robustness is known, and short ways to attack them."""

from functools import cache

import numpy as np
import torch
from torch import nn

import auditkit as ak
from auditkit.attacks import run_attacks
from auditkit.losses import DrowsyMargin

SIDE = 12


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def images(count, seed=0):
    """Mid-grey noise, which no budget here pushes out of range."""
    return torch.randint(
        64, 192, (count, 1, SIDE, SIDE), generator=torch.Generator().manual_seed(seed)
    ).byte()


WEIGHTS = torch.randn(SIDE * SIDE, generator=torch.Generator().manual_seed(1))


def linear(pixels):
    return (pixels.flatten(1) - 0.5) @ WEIGHTS.to(pixels.device)


def linear_case(count=200):
    pixels = images(count)
    return pixels, (linear(pixels / 255) >= 0).long()


def exactly_broken(pixels, levels, norm="Linf", weights=WEIGHTS):
    """A linear model breaks where the budget times the weights' dual norm passes the margin."""
    reach = weights.norm(p=1 if norm == "Linf" else 2)
    return (torch.tensor(levels)[:, None] * reach > linear(pixels / 255).abs()).numpy()


def network(outputs):
    torch.manual_seed(0)
    layers = [nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3, 2), nn.ReLU(), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(128, outputs)).eval()


@cache
def trained():
    """A two-logit network that has learnt `linear`'s classes, with new images and their labels."""
    net, pixels = network(2), images(2200)
    labels = (linear(pixels / 255) >= 0).long()
    optimiser = torch.optim.Adam(net.parameters(), 0.01)
    for rows in torch.randint(200, 2200, (150, 64)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(pixels[rows] / 64 - 2), labels[rows]).backward()
        optimiser.step()
    net.requires_grad_(False)
    return lambda x: net(x * 255 / 64 - 2), pixels[:200], labels[:200]


def curves(attacks, model, pixels, truth, task=None, keys=None, **settings):
    objective = DrowsyMargin(truth, task or ak.Drowsiness()) if torch.is_tensor(truth) else truth
    keys = np.arange(len(pixels)) if keys is None else keys
    return {curve.name: curve for curve in run_attacks(attacks, model, pixels, objective, keys, **settings)}


def audit(auditor, pixels, targets, attacks, **dataset):
    data = ak.Dataset(pixels[:, 0].numpy(), np.asarray(targets), **{"subjects": "distinct"} | dataset)
    return auditor.run({"test": data}, attacks=attacks, corruptions=[], faces="none", progress=False)


def metric(report, condition, name="accuracy"):
    table = report.metrics()
    return table[(table["condition"] == condition) & (table["metric"] == name)].sort_values("level")
