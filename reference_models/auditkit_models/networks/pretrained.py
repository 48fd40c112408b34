"""Ngxande's head on a frozen, pretrained backbone."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from auditkit.core.errors import InputError, require

from .layers import MeanMaxPool, convolution, output_shape

VGG_FACE = "vgg-face"
BACKBONES = "AUDITKIT_BACKBONES"  # names a folder of backbones, for a machine without a network
# VGG-Face takes 0–255 RGB values less these means.
VGG_FACE_INPUT = {"mean": (129.186 / 255, 104.762 / 255, 93.594 / 255), "std": (1 / 255,) * 3}


class FrozenBackbone(nn.Module):
    """Frozen features, then batch norm and dense layers of 512, 128 and `outputs`, with dropout 0.5.

    `backbone` is a timm name, which downloads, or "vgg-face", which waits for `load_vgg_face`. The features
    are those of `stage`, averaged over the image. With `neck`, a trained convolution of that width comes first.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, shape: Sequence[int], outputs: int, *, backbone: str, stage: int = -1, neck: int = 0):
        super().__init__()
        self.downloads = backbone != VGG_FACE
        timm = require("timm", "train")
        self.file_name = f"{backbone}-stage{stage}.safetensors"
        local = Path(os.environ.get(BACKBONES, ""), self.file_name)
        at_hand = BACKBONES in os.environ and local.is_file()
        try:
            name, fetch = backbone if self.downloads else "vgg16", self.downloads and not at_hand
            self.backbone = timm.create_model(name, fetch, features_only=True, out_indices=[stage])
            if at_hand:
                self.backbone.load_state_dict(load_file(local))
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"The backbone {backbone!r} could not be loaded ({error}); "
                "it must be a timm model, and its first use needs a connection to Hugging Face."
            ) from error
        self.backbone.requires_grad_(False)
        for key in ("mean", "std"):
            values = (self.backbone.pretrained_cfg if self.downloads else VGG_FACE_INPUT)[key]
            self.register_buffer(key, torch.tensor(values).view(3, 1, 1))
        channels = self.backbone.feature_info.channels()[0]
        pool = (
            [convolution(channels, neck), MeanMaxPool()] if neck else [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        )
        features = output_shape(nn.Sequential(*pool), (channels, 1, 1))[0]
        self.head = nn.Sequential(
            *pool,
            nn.BatchNorm1d(features),
            *(nn.Linear(features, 512), nn.ReLU(), nn.Dropout(0.5)),
            *(nn.Linear(512, 128), nn.ReLU(), nn.Dropout(0.5)),
            nn.Linear(128, outputs),
        )

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.eval()
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.backbone((pixels - self.mean) / self.std)[0])

    def load_vgg_face(self, path: Path) -> None:
        """Fill the backbone from a state dict (.safetensors, or .pth without code) of VGG-16's convolutions.

        Ports name the layers differently (`conv1_1`, `features.0`), so they are matched by their order.
        """
        try:
            given = (
                load_file(path)
                if path.suffix == ".safetensors"
                else torch.load(path, "cpu", weights_only=True)
            )
            names = [name for name, tensor in given.items() if tensor.ndim == 4]
            names.sort(key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
            names = [name for name in names if given[name].shape[2:] == (3, 3)]
            tensors = [
                given[name.removesuffix("weight") + part] for name in names for part in ("weight", "bias")
            ]
            self.backbone.load_state_dict(dict(zip(self.backbone.state_dict(), tensors, strict=True)))
        except Exception as error:
            raise InputError(
                f"{path} could not be read as the 13 convolutions of VGG-16 ({str(error).splitlines()[0]}); "
                "give a PyTorch state dict of VGG-Face."
            ) from error
