"""The demo: a small drowsiness network is trained on a skewed population of drawn faces, then audited."""

import math

import torch
import torch.nn.functional as F
from torch import nn

from auditkit.alarms import Sustained
from auditkit.auditor import Auditor
from auditkit.core.progress import Advance, progress_bars
from auditkit.report import Report
from auditkit.synthetic import BROAD, SKEWED, Faces, Population, draw_drives, draw_faces
from auditkit.tasks import Drowsiness

# People, frames of each, and population: for training, for the reference, and for the broad set.
_SETS = [(300, 4, SKEWED), (60, 8, SKEWED), (150, 8, BROAD)]
_DRIVERS = Population("commuter", (0.5, 0.25, 0.25), glasses=0.35, lighting=(0.7, 0.15, 0.15), yaw=20)
_DRAWN, _INPUT = 96, (48, 48)
_MEAN, _STD = 0.5, 0.25
_EPOCHS, _BATCH = 10, 32


def run_demo(progress: bool | None = True, seed: int = 0) -> Report:
    """Audit the network on new people like those it was trained on, on a broad population, and on drives."""
    with progress_bars(progress) as track:
        advance, drawn = track("Drawing synthetic faces", len(_SETS) + 1), []
        for place, (people, frames, population) in enumerate(_SETS, start=seed * len(_SETS)):
            drawn.append(draw_faces(people, frames, size=_DRAWN, population=population, seed=place))
            advance(1)
        drives = draw_drives(32, size=_DRAWN, rate=2.5, population=_DRIVERS, seed=seed)
        advance(1)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            network = _train(drawn[0], track("Training a small network", _EPOCHS))
    training, skewed, broad = (faces.dataset("drowsiness") for faces in drawn)
    task = Drowsiness(alarm=Sustained(1.0), min_episode=1.5)
    auditor = Auditor(network, task, size=_INPUT, mean=_MEAN, std=_STD, name="demo network")
    return auditor.run(
        {"synthetic skewed": skewed, "synthetic broad": broad, "synthetic drives": drives},
        train=training,
        max_perturbed=250,
        faces="original",  # they depict nobody
        seed=seed,
        progress=progress,
    )


def _train(faces: Faces, advance: Advance) -> nn.Module:
    network = nn.Sequential(
        _block(3, 12, stride=2),
        _block(12, 24, stride=2),
        _block(24, 24, stride=1),
        nn.AdaptiveMaxPool2d(1),
        nn.Flatten(),
        nn.Linear(24, 2),
    )
    pixels = torch.from_numpy(faces.images).permute(0, 3, 1, 2)
    inputs = (F.interpolate(pixels, _INPUT, mode="bilinear", antialias=True) / 255 - _MEAN) / _STD
    targets = torch.from_numpy(faces.drowsy)
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, _EPOCHS * math.ceil(len(inputs) / _BATCH))
    for _ in range(_EPOCHS):
        for rows in torch.randperm(len(inputs)).split(_BATCH):
            optimizer.zero_grad()
            F.cross_entropy(network(inputs[rows]), targets[rows]).backward()
            optimizer.step()
            schedule.step()
        advance(1)
    return network


def _block(before: int, after: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU())
