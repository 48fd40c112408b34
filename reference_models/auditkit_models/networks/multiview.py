"""The convolutional half of Ding and Tao's MM-DFR: one small network for each of eight views of a face."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .layers import Standardise

# Each patch's centre (x, y) and side, in fractions of an aligned face: the eyes, brow, nose and mouth corners.
PATCHES = [
    (0.3, 0.3, 0.55),
    (0.7, 0.3, 0.55),
    (0.5, 0.25, 0.5),
    (0.5, 0.5, 0.55),
    (0.35, 0.7, 0.55),
    (0.65, 0.7, 0.55),
]
VIEWS = 2 + len(PATCHES)


class MultiView(nn.Module):
    """Eight networks, for the whole face, its mean with its mirror image, and six patches, each at `side` pixels.

    They share no weights, and run side by side as the groups of one convolution. In training the output is
    N×`outputs`×8, so that each learns the identities alone; afterwards it is their mean.
    """

    def __init__(
        self,
        shape: Sequence[int],
        outputs: int,
        *,
        channels: Sequence[int] = (16, 32, 48),
        side: int = 24,
        dimensions: int = 64,
    ):
        super().__init__()
        self.side, self.standardise = side, Standardise()
        layers: list[nn.Module] = []
        for before, after in pairwise([shape[0], *channels]):
            layers += [
                nn.Conv2d(VIEWS * before, VIEWS * after, 3, padding=1, groups=VIEWS, bias=False),
                nn.MaxPool2d(2),
                nn.BatchNorm2d(VIEWS * after),
                nn.ReLU(inplace=True),
            ]
        last = side // 2 ** len(channels)
        self.trunks = nn.Sequential(
            *layers,
            nn.Conv2d(VIEWS * channels[-1], VIEWS * dimensions, last, groups=VIEWS, bias=False),
            nn.BatchNorm2d(VIEWS * dimensions),
        )
        self.classifiers = nn.Sequential(
            nn.Dropout(0.4), nn.Conv2d(VIEWS * dimensions, VIEWS * outputs, 1, groups=VIEWS)
        )

    def forward(self, pixels: Tensor) -> Tensor:
        logits = self.classifiers(self._encoded(pixels)).reshape(len(pixels), VIEWS, -1).mT
        return logits if self.training else logits.mean(2)

    def features(self, pixels: Tensor) -> Tensor:
        """N×(8·dimensions): each view's features at unit length, averaged over the face and its mirror image."""
        both = (self._encoded(each).reshape(len(pixels), VIEWS, -1) for each in (pixels, pixels.flip(3)))
        return F.normalize(torch.add(*both), dim=2).flatten(1)

    def _encoded(self, pixels: Tensor) -> Tensor:
        views, full = [pixels, (pixels + pixels.flip(3)) / 2], pixels.shape[2]
        for x, y, share in PATCHES:
            left, top, length = (round(full * each) for each in (x - share / 2, y - share / 2, share))
            views.append(pixels[..., top : top + length, left : left + length])
        resized = (F.interpolate(view, self.side, mode="bilinear", antialias=True) for view in views)
        return self.trunks(torch.cat([self.standardise(view) for view in resized], 1))
