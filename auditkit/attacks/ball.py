"""The norm ball of images that a budget allows: projection, steps and random points."""

from dataclasses import dataclass

import torch
from torch import Tensor

from auditkit.attacks import seeded_random
from auditkit.losses import Rows


def per_image(values: Tensor) -> Tensor:
    """N values, shaped to act on N images."""
    return values.reshape(-1, 1, 1, 1)


def length(vectors: Tensor, norm: str | None) -> Tensor:
    """Each image's L∞ or L2 norm, N×1×1×1."""
    flat = vectors.flatten(1)
    return per_image(flat.abs().amax(dim=1) if norm == "Linf" else flat.norm(dim=1))


def dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).flatten(1).sum(dim=1)


@dataclass(frozen=True, eq=False)
class Ball(Rows):
    """Pixels in [0, 1], within `radius` of `centre` in `norm`, that differ from it only inside `mask`."""

    centre: Tensor  # N×C×H×W
    radius: Tensor  # N×1×1×1
    norm: str | None  # None puts no bound on noise
    mask: Tensor | None = None  # N×1×H×W

    @property
    def grey_level(self) -> float:
        """The radius that changes every value by one step of a uint8 pixel."""
        return (1 if self.norm == "Linf" else self.centre.shape[1:].numel() ** 0.5) / 255

    def _inside(self, values: Tensor) -> Tensor:
        return values if self.mask is None else values * self.mask

    def project(self, points: Tensor) -> Tensor:
        """The nearest images inside the ball to N×C×H×W `points`."""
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

    def step(self, points: Tensor, gradient: Tensor, step_size: float | Tensor) -> Tensor:
        """Move `points` along the steepest ascent by `step_size` times the radius, and project them."""
        return self.project(torch.addcmul(points, self.steepest(gradient), step_size * self.radius))

    def corner(self, gradient: Tensor) -> Tensor:
        """The worst point, if the loss were linear."""
        return self.step(self.centre, gradient, 1)

    def random(self, keys: Tensor, stream: str) -> Tensor:
        """A random image in each ball, decided by N integer `keys` and the name of a `stream`."""
        shape = self.centre.shape[1:]
        if self.norm == "Linf":
            return self.project(self.centre + self.radius * seeded_random.uniform(keys, shape, stream))
        reach = seeded_random.uniform(keys, (1, 1, 1), f"{stream} reach").abs()
        return self.step(self.centre, seeded_random.normal(keys, shape, stream), reach)
