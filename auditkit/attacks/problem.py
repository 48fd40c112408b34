"""A model with the samples that it is attacked on: the one place where attacks run the model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from auditkit.attacks.ball import Ball, each
from auditkit.attacks.gradients import Function, differentiate
from auditkit.core.errors import InputError, first_line
from auditkit.losses import Objective, Rows

Divergence = Callable[[Tensor, Tensor], Tensor]

# Values in one working tensor: within a processor's cache, or enough to keep a GPU's batches full.
BLOCK = {"cpu": 2**21, "cuda": 2**25}
CHECK_SAMPLES = 8


@dataclass(frozen=True, eq=False)
class Answer(Rows):
    """What the model made of some images."""

    points: Tensor
    outputs: Tensor
    damage: Tensor  # by the task's objective; positive if broken
    loss: Tensor  # what the attack raises, which for TPGD is not the damage
    gradient: Tensor | None


@dataclass(frozen=True, eq=False)
class Victim(Rows):
    model: Function
    pixels: Tensor  # uint8, N×C×H×W
    objective: Objective
    keys: Tensor
    rows: Tensor  # positions among all the samples of the run
    clean: Tensor  # outputs
    batch_size: int
    takes_uint8: bool = False
    eyes: Tensor | None = None
    mask: Tensor | None = None
    slope: Tensor | None = None  # the first gradient, which every budget shares; bfloat16, to save memory
    divergence: Divergence | None = None  # raised in place of the objective
    had_gradient: bool = False  # in the survey, after which a failing backward pass is an error

    def __len__(self) -> int:
        return len(self.rows)

    def blocks(self) -> Iterator[Self]:
        """Parts that are attacked together. As samples drop out of one, the rest refill its batches."""
        size = BLOCK.get(self.pixels.device.type, BLOCK["cpu"]) // self.pixels.shape[1:].numel()
        return self.batches(max(size // self.batch_size, 2))

    def batches(self, count: int = 1) -> Iterator[Self]:
        size = count * self.batch_size
        return (self[start : start + size] for start in range(0, len(self), size))

    def few(self, among: Tensor) -> Self:
        """A handful of the samples in a mask, the same in any order."""
        keys, order = self.keys[among].sort(stable=True)
        distinct = keys.diff(prepend=keys[:1] - 1) != 0  # a probe comes once for each of its listed pairs
        return self[among.nonzero()[:, 0][order[distinct][:CHECK_SAMPLES]]]

    def renumbered(self) -> Self:
        """These samples as a run of their own."""
        return replace(self, rows=torch.arange(len(self), device=self.rows.device))

    def ball(self, norm: str | None, radius: Tensor | float) -> Ball:
        radii = torch.as_tensor(radius, dtype=torch.float32, device=self.pixels.device).expand(len(self))
        return Ball(self.pixels / 255, each(radii), norm, self.mask)

    def _loss(self, outputs: Tensor) -> Tensor:
        return self.divergence(outputs, self.clean) if self.divergence else self.objective(outputs)

    def _sloped(self, points: Tensor) -> tuple[Tensor, Tensor]:
        try:
            return differentiate(self.model, self._loss, points)[::2]
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            if self.had_gradient:
                raise InputError(
                    f"The model gave a gradient at first, and failed during an attack ({first_line(error)}); "
                    "fix that, or choose attacks that need no gradients, such as Square."
                ) from error
            # A step without a derivative, such as NumPy inside a module. The self-checks report the zeros.
            return self.model(points), torch.zeros_like(points)

    @torch.no_grad()
    def ask(self, points: Tensor, gradient: bool = False) -> Answer:
        if self.takes_uint8:
            # Toward the clean image, so that rounding never spends more than the budget.
            change = points * 255 - self.pixels
            points = (self.pixels + (change + 1e-4 * change.sign()).trunc()) / 255
        batches, slope = points.split(self.batch_size), None
        if gradient:
            parts = [some._sloped(batch) for some, batch in zip(self.batches(), batches, strict=True)]
            outputs, slope = (torch.cat(part) for part in zip(*parts, strict=True))
        else:
            outputs = torch.cat([self.model(batch) for batch in batches])
        damage = self.objective.failure_margin(outputs)
        return Answer(points, outputs, damage, self._loss(outputs) if self.divergence else damage, slope)

    def leap(self, norm: str | None, radius: Tensor) -> Answer:
        """What one step of the whole radius along the first gradient does."""
        assert self.slope is not None
        return self.ask(self.ball(norm, radius).corner(self.slope.float()))

    def surveyed(self, gradient: bool, start: Callable[[Self], Tensor] | None = None) -> Self:
        """With the clean outputs and, if asked, their gradient; or only the gradient at another `start`."""
        outputs, slopes = [], []
        for block in self.blocks():
            answer = block.ask(start(block) if start else block.pixels / 255, gradient)
            outputs.append(answer.outputs)
            slopes += [] if answer.gradient is None else [answer.gradient.bfloat16()]
        clean = self.clean if start else torch.cat(outputs)
        slope, had_gradient = torch.cat(slopes) if gradient else None, any(part.any() for part in slopes)
        return replace(self, clean=clean, slope=slope, had_gradient=self.had_gradient or had_gradient)
