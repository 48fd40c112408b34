"""A tiny trained CNN and a ResNet-50 for each task. `audit.toml` names them by these functions."""

import argparse
from functools import partial
from pathlib import Path

import torch
import torchvision
from torch import nn

from benchmarks.attack_networks import Case, Mapped, trained

TINY = {"drowsiness": (48, "gray"), "keypoints": (48, "gray"), "recognition": (32, "rgb")}
OUTPUTS = {"drowsiness": 2, "keypoints": 30, "recognition": 128}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def tiny_case(task: str, samples: int = 1) -> Case:
    settings = {"synthetic": True, "device": DEVICE, "cache": Path("out/attack-networks"), "samples": samples}
    return trained(task, "cnn", argparse.Namespace(**settings))


def tiny(task: str) -> nn.Module:
    """The recogniser's scores for its own people serve as an embedding of others."""
    return tiny_case(task).net


def resnet50(task: str) -> nn.Module:
    """Untrained, which changes no time but an attack's. Its points lie near the middle of the image."""
    torch.manual_seed(0)
    net = torchvision.models.resnet50(num_classes=OUTPUTS[task], zero_init_residual=True).eval()
    return Mapped(net, lambda net, pixels: 0.5 + 0.1 * net(pixels)) if task == "keypoints" else net


for _task in TINY:
    globals().update({f"{build.__name__}_{_task}": partial(build, _task) for build in (tiny, resnet50)})
