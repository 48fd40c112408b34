"""The small networks and the data that the attack benchmarks share.

With AUDITKIT_DATA set they learn from cew_eyes, muct15 and lfw; without it, or with --synthetic, from
synthetic faces. Trained weights are kept in --cache.
"""

import argparse
import importlib.util
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

import auditkit as ak
from auditkit import attacks
from auditkit.synthetic import draw_faces

ARCHITECTURES = ("cnn", "resnet", "capsnet")
SOURCES = {
    "drowsiness": ("cew_eyes", 24, "L"),
    "keypoints": ("muct15", 48, "L"),
    "recognition": ("lfw", 32, "RGB"),
}
WORST = "Worst case (L∞)"
EPOCHS = {"drowsiness": 5, "keypoints": 8, "recognition": 12}


def arguments(description: str | None, samples: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--samples", type=int, default=samples)
    parser.add_argument("--synthetic", action="store_true", default=not os.environ.get("AUDITKIT_DATA"))
    parser.add_argument("--cache", type=Path, default=Path("out/attack-networks"))
    return parser


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def timed(work: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, the wall seconds and the CPU seconds."""
    torch.set_flush_denormal(True)  # or a saturated loss would slow the other libraries down
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return result, time.perf_counter() - wall, time.process_time() - cpu


class Mapped(nn.Module):
    """A network inside a function of it and the pixels."""

    def __init__(self, net: nn.Module, function: Callable[[nn.Module, Tensor], Tensor]):
        super().__init__()
        self.net, self.function = net, function

    def forward(self, pixels: Tensor) -> Tensor:
        return self.function(self.net, pixels)


def _unit(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


def build(architecture: str, shape: torch.Size, outputs: int, lengths: bool) -> nn.Module:
    channels, side, _ = shape
    if architecture == "capsnet":
        from auditkit_models.networks import CapsNet

        head = "lengths" if lengths else "coordinates"
        return CapsNet(shape, outputs // (2 - lengths), head=head, maps=4, side=side // 2, widths=(16, 32))
    layers: list[nn.Module] = []
    for inputs, width in ((channels, 16), (16, 32), (32, 64)):
        if architecture == "cnn":
            layers += [_unit(inputs, width), nn.MaxPool2d(2)]
        else:
            layers += [_unit(inputs, width, 2), Mapped(_unit(width, width), lambda net, x: x + net(x))]
    head = [nn.Flatten(), nn.Linear(64 * (side // 8) ** 2, 64), nn.ReLU(), nn.Linear(64, outputs)]
    return Mapped(nn.Sequential(*layers, *head), lambda net, x: net(2 * x - 1))


@cache
def faces(task: str, synthetic: bool) -> tuple[ak.Dataset, ak.Dataset]:
    """Training and test data at the networks' size. Only recognition has the same people in both."""
    name, side, mode = SOURCES[task]
    if synthetic:
        side = 48 if task == "drowsiness" else side
        data = draw_faces(*((42, 60) if task == "recognition" else (400, 8)), size=side).dataset(task)
    else:
        data = ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / name)
        data = data.filter(min_images=25) if task == "recognition" else data
    box = (65, 65, 185, 185) if name == "lfw" and not synthetic else None
    sources = [Image.fromarray(image.squeeze()).convert(mode) for image in data.read()]
    images = np.stack([image.resize((side, side), Image.Resampling.BILINEAR, box) for image in sources])
    targets = data.targets * side / sources[0].width if task == "keypoints" else data.targets
    if task == "recognition":
        targets = np.unique(targets, return_inverse=True)[1]
    data = ak.Dataset(images, targets, subjects=data.subjects, points=data.points)
    if task == "keypoints":
        data = data.select(np.isfinite(data.targets).all(axis=(1, 2)))
    if task != "recognition":
        return data.split(0.25)
    held = np.random.default_rng(0).random(len(data)) < 0.3
    return data.select(~held), data.select(held)


def tensors(data: ak.Dataset, device: str) -> tuple[Tensor, Tensor]:
    pixels = torch.from_numpy(np.stack(data.read())).permute(0, 3, 1, 2).contiguous() / 255
    targets = torch.tensor(data.targets)
    return pixels.to(device), (targets.float() if targets.ndim > 1 else targets.long()).to(device)


@dataclass(frozen=True)
class Case:
    """A trained network, frozen so that no library computes gradients for its weights, and its test data."""

    net: nn.Module
    task: Any
    data: ak.Dataset
    device: str

    def through(self, function: Callable[[nn.Module, Tensor], Tensor], **reading: Any) -> "Case":
        return replace(self, net=Mapped(self.net, function).eval(), task=replace(self.task, **reading))

    def flattened(self) -> "Case":
        """The same decisions, from outputs that hardly move until the decision does."""
        return self.through(lambda net, x: (lambda z: (z - z.mean(dim=1, keepdim=True)).tanh())(net(x)))

    @property
    def batch_size(self) -> int:
        """Large images go faster in small batches on a CPU, for every library."""
        return 1024 if self.device != "cpu" else 128 if len(self.data.read([0])[0]) < 64 else 32

    def auditor(self) -> ak.Auditor:
        color = "gray" if self.data.read([0])[0].shape[2] == 1 else "rgb"
        return ak.Auditor(self.net, self.task, color=color, device=self.device)

    def audit(self, chosen: Any, analyses: Sequence[str] | None = None) -> ak.Report:
        quiet = {"analyses": analyses, "corruptions": [], "max_perturbed": None, "progress": False}
        return self.auditor().run({"test": self.data}, attacks=chosen, batch_size=self.batch_size, **quiet)

    def for_art(self) -> Any:
        from art.estimators.classification import PyTorchClassifier

        pixels = tensors(self.data, self.device)[0][:1]
        shape, classes, where = pixels.shape[1:], self.net(pixels).shape[1], "cpu" if pixels.is_cpu else "gpu"
        return PyTorchClassifier(
            self.net, nn.CrossEntropyLoss(), shape, classes, clip_values=(0, 1), device_type=where
        )


def curve(report: ak.Report, condition: str, metric: str) -> pd.DataFrame:
    table = report.metrics()
    return table[(table["condition"] == condition) & (table["metric"] == metric)].sort_values("level")


def accuracies(report: ak.Report, condition: str, metric: str = "accuracy") -> np.ndarray:
    return (100 * curve(report, condition, metric)["value"].to_numpy()).round(1)


def sweep(
    case: Case, perturb: Callable[[float, Tensor, Tensor], Tensor], budgets: Sequence[float]
) -> np.ndarray:
    """Another library's accuracy at each budget, in percent, or for keypoints its normalised mean error."""
    pixels, targets = tensors(case.data, case.device)
    side, located = pixels.shape[3], targets.ndim > 1
    labels = (targets / side).flatten(1) if located else targets
    results = []
    for budget in budgets:
        batches = zip(pixels.split(case.batch_size), labels.split(case.batch_size), strict=True)
        outputs = torch.cat([case.net(perturb(budget, *batch).detach()) for batch in batches])
        if located:
            errors = (outputs.reshape(targets.shape) * side - targets).norm(dim=2).mean(dim=1)
            results.append(float((errors / (targets[:, 3] - targets[:, 5]).norm(dim=1)).mean()))
        else:
            threshold = 0.5 if case.task.output == "probabilities" else 0
            called = outputs.argmax(dim=1) if outputs.shape[1] > 1 else outputs[:, 0] >= threshold
            results.append(100 * float((called == labels).float().mean()))
    return np.round(results, 4 if located else 1)


def named(task: str, network: str, settings: argparse.Namespace) -> Case:
    """An architecture; "robust", the CNN trained under attack; "flat", the CNN with flat outputs; or a bundled name."""
    if network.startswith(("drowsiness-", "eyes-")):
        return bundled(network, settings)
    case = trained(task, network if network in ARCHITECTURES else "cnn", settings, network == "robust")
    return case.flattened() if network == "flat" else case


def bundled(name: str, settings: argparse.Namespace) -> Case:
    """A reference model on faces that it never learnt from, with two logits, as the other libraries need."""
    import auditkit_models

    model = auditkit_models.load(name)
    if settings.synthetic:
        data = draw_faces(60).dataset("drowsiness")
    else:
        source = "mrl_eyes" if name == "eyes-cnn" else "cew_faces"
        data = model.held_out(ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / source))
    data = data.select(np.random.default_rng(0).permutation(len(data))[: settings.samples])
    [seen] = model.preprocessing()(data.read(), data.attributes)
    data = ak.Dataset(seen.pixels.permute(0, 2, 3, 1).numpy(), data.targets, subjects=data.subjects)
    net = Mapped(model.network, lambda net, pixels: functional.pad(net(pixels), (1, 0)))
    return Case(net.to(settings.device).eval().requires_grad_(False), ak.Drowsiness(), data, settings.device)


def trained(task: str, architecture: str, settings: argparse.Namespace, robust: bool = False) -> Case:
    """With `robust`, the network is trained under PGD at 8/255."""
    train, test = faces(task, settings.synthetic)
    pixels, targets = tensors(train, settings.device)
    lengths = architecture == "capsnet" and task != "keypoints"
    torch.manual_seed(0)
    outputs = targets[0].numel() if task == "keypoints" else int(targets.max()) + 1
    net = build(architecture, pixels.shape[1:], outputs, lengths).to(settings.device)
    file = settings.cache / f"{task}-{architecture}{'-robust' * robust}{'-synthetic' * settings.synthetic}.pt"
    if not file.exists():
        wanted = (targets / pixels.shape[3]).flatten(1) if task == "keypoints" else targets
        _fit(net, pixels, wanted, EPOCHS[task], 10 if lengths else 1, robust)
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.save(net.state_dict(), file)
    net.load_state_dict(torch.load(file, map_location=settings.device))
    reading = {
        "drowsiness": ak.Drowsiness("scores" if lengths else "logits"),
        "keypoints": ak.Keypoints(units="fraction"),
        "recognition": ak.Recognition("scores", identities=range(outputs)),
    }
    test = test.select(np.random.default_rng(0).permutation(len(test))[: settings.samples])
    return Case(net.eval().requires_grad_(False), reading[task], test, settings.device)


def _fit(
    net: nn.Module, pixels: Tensor, targets: Tensor, epochs: int, sharpness: float, robust: bool
) -> None:
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(pixels)).split(32)]
    optimiser = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=len(batches))
    for step, rows in enumerate(batches):

        def loss(outputs: Tensor, wanted: Tensor = targets[rows]) -> Tensor:
            if wanted.ndim > 1:
                return functional.l1_loss(outputs.flatten(1), wanted)
            return functional.cross_entropy(sharpness * outputs, wanted)

        batch = pixels[rows]
        if robust:
            batch = attacks.PGD(8 / 255 * min(3 * step / len(batches), 1), steps=3).perturb(net, batch, loss)
        optimiser.zero_grad()
        loss(net(batch)).backward()
        optimiser.step()
        schedule.step()
