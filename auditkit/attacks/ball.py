"""The images that a budget allows."""

from dataclasses import dataclass

import torch
from torch import Tensor

from auditkit.attacks import seeded_random
from auditkit.losses import Rows


def each(values: Tensor) -> Tensor:
    """N values, shaped to act on N images."""
    return values.reshape(-1, 1, 1, 1)


def length(vectors: Tensor, norm: str | None) -> Tensor:
    flat = vectors.flatten(1)
    return each(flat.abs().amax(dim=1) if norm == "Linf" else flat.norm(dim=1))


def dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).flatten(1).sum(dim=1)


@dataclass(frozen=True, eq=False)
class Ball(Rows):
    """Pixels in [0, 1], within `radius` of `centre` in `norm`, that differ from it only inside `mask`."""

    centre: Tensor  # N×C×H×W
    radius: Tensor  # N×1×1×1
    norm: str | None  # None puts no bound on noise
    mask: Tensor | None = None  # N×1×H×W

    def _inside(self, values: Tensor) -> Tensor:
        return values if self.mask is None else values * self.mask

    def project(self, points: Tensor) -> Tensor:
        change = self._inside(points - self.centre)
        if self.norm == "Linf":
            change = change.clamp_max_(self.radius).clamp_min_(-self.radius)
        elif self.norm == "L2":
            change *= (self.radius / length(change, "L2").clamp(min=1e-30)).clamp(max=1)
        return change.add_(self.centre).clamp_(0, 1)

    def steepest(self, gradient: Tensor) -> Tensor:
        """The change of length one that raises the loss most."""
        gradient = self._inside(gradient)
        if self.norm == "Linf":
            return gradient.sign()
        # Squares of a saturated model's gradients would round to zero.
        gradient = gradient / length(gradient, "Linf").clamp(min=1e-37)
        return gradient / length(gradient, "L2").clamp(min=1e-30)

    def step(self, points: Tensor, gradient: Tensor, stride: float | Tensor) -> Tensor:
        """Go uphill by `stride` times the radius."""
        return self.project(torch.addcmul(points, self.steepest(gradient), stride * self.radius))

    def corner(self, gradient: Tensor) -> Tensor:
        """The worst point, if the loss were linear."""
        return self.step(self.centre, gradient, 1)

    def random(self, keys: Tensor, stream: str) -> Tensor:
        shape = self.centre.shape[1:]
        if self.norm == "Linf":
            return self.project(self.centre + self.radius * seeded_random.uniform(keys, shape, stream))
        reach = seeded_random.uniform(keys, (1, 1, 1), f"{stream} reach").abs()
        return self.step(self.centre, seeded_random.normal(keys, shape, stream), reach)
