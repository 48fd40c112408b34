"""The networks. Each takes N×C×H×W pixels in [0, 1]; keypoints come out as N×K×2 image fractions."""

from collections.abc import Callable

from torch import nn

from .capsnet import CapsNet
from .capsules import PrimaryCapsules, Routing, exponential_squash, margin_loss, squash
from .convolutional import SimpleCNN, wide_resnet
from .multiview import MultiView
from .pretrained import VGG_FACE, FrozenBackbone

# Each is called with the C×H×W shape, the number of outputs (classes, points or dimensions) and its options.
ARCHITECTURES: dict[str, Callable[..., nn.Module]] = {
    "capsnet": CapsNet,
    "multiview": MultiView,
    "simplecnn": SimpleCNN,
    "transfer": FrozenBackbone,
    "wideresnet": wide_resnet,
}

__all__ = [
    "ARCHITECTURES",
    "VGG_FACE",
    "CapsNet",
    "FrozenBackbone",
    "MultiView",
    "PrimaryCapsules",
    "Routing",
    "SimpleCNN",
    "exponential_squash",
    "margin_loss",
    "squash",
    "wide_resnet",
]
