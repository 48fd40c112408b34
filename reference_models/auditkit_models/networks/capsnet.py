"""Sabour's CapsNet, for identities (Haq and others) and for keypoints (Hollósi and others)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from auditkit.core.errors import unknown

from .capsules import PrimaryCapsules, Routing, exponential_squash, squash
from .layers import Coordinates, FullPrecision, Standardise, first_stride, output_shape, residual_trunk

ROUTINGS = {"dynamic": (3, squash), "uniform": (1, exponential_squash)}


class CapsNet(nn.Module):
    """A stem, primary capsules, and one 16-dimensional capsule for each identity or keypoint.

    `head` is "lengths", which are class scores, or "coordinates", a linear reading of all the capsules.
    The stem is Sabour's 9×9 convolution, strided down to `side`. Faces are far more alike than digits, and it
    hardly learns them unless it may `standardise` each image. With `widths` the stem is a residual trunk instead,
    under 3×3 primary capsules, which needs far fewer weights. With `mirror`, the trained network's lengths are
    the mean of those for an image and for its mirror image.
    """

    def __init__(
        self,
        shape: Sequence[int],
        outputs: int,
        *,
        head: str,
        routing: str = "dynamic",
        maps: int = 32,
        side: int = 32,
        widths: Sequence[int] = (),
        blocks: int = 1,
        dropout: float = 0.0,
        mirror: bool = False,
        standardise: bool = False,
    ):
        super().__init__()
        if routing not in ROUTINGS:
            raise unknown("routing", routing, ROUTINGS)
        if widths:
            stem = residual_trunk(shape, widths, blocks, side)
            primary = PrimaryCapsules(widths[-1], maps, kernel=3, padding=1)
        else:
            first = nn.Conv2d(shape[0], 256, 9, first_stride(shape, side))
            stem = nn.Sequential(*[Standardise()] * standardise, first, nn.ReLU(inplace=True))
            primary = PrimaryCapsules(256, maps)
        self.capsules = nn.Sequential(stem, primary, nn.Dropout1d(dropout))
        # Coupling divides by the number of outputs, which leaves a few hundred inputs too faint to learn from.
        self.gain = outputs / 4 if widths else 1.0
        inputs = output_shape(self.capsules, shape)[0]
        self.routing = FullPrecision(Routing(inputs, outputs, (8, 16), *ROUTINGS[routing]))
        self.coordinates, self.mirror = None, mirror
        if head == "coordinates":
            self.coordinates = FullPrecision(
                nn.Flatten(), nn.Linear(16 * outputs, 2 * outputs), Coordinates()
            )
        elif head != "lengths":
            raise unknown("head", head, ["lengths", "coordinates"])

    def forward(self, pixels: Tensor) -> Tensor:
        if self.coordinates:
            return self.coordinates(self._routed(pixels))
        views = [pixels, pixels.flip(3)] if self.mirror and not self.training else [pixels]
        return torch.stack([self._routed(view).norm(dim=-1) for view in views]).mean(0)

    def _routed(self, pixels: Tensor) -> Tensor:
        return self.routing(self.gain * self.capsules(pixels))
