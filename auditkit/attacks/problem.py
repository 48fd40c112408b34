"""`AttackProblem`: a model, an objective and the samples that an audit attacks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from auditkit.attacks import pacing
from auditkit.attacks.ball import Ball, per_image
from auditkit.attacks.gradients import Evaluation, Evaluator, Function, differentiate
from auditkit.core.errors import InputError, first_line
from auditkit.losses import Objective
from auditkit.losses.objectives import TIE
from auditkit.models.graphs.graph import NoGradient
from auditkit.models.threads import spread_model

Divergence = Callable[[Tensor, Tensor], Tensor]

CHECK_SAMPLES = 8  # on which the self-checks run
INT8_TOP = 255 / 256  # the highest probability that an int8 sigmoid or softmax gives


@dataclass(frozen=True, eq=False)
class AttackProblem(Evaluator):
    """Indexing it selects samples. Every verdict comes from `evaluate`, and every gradient from `gradient_model`."""

    model: Function
    pixels: Tensor  # uint8, N×C×H×W
    objective: Objective
    keys: Tensor  # N integers, which seed each sample's random numbers
    rows: Tensor  # N positions among all the samples of the run
    clean: Tensor  # the outputs on `pixels`
    batch_size: int
    takes_uint8: bool = False
    eyes: Tensor | None = None  # N×2×2, in these pixels
    mask: Tensor | None = None  # N×1×H×W, true where an attack may change the image
    first_gradient: Tensor | None = None  # shared by every budget; bfloat16, to save memory
    divergence: Divergence | None = None  # maximised in place of the objective
    had_gradient: bool = False  # once it has, a failing backward pass is an error

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def gradient_model(self) -> Function:
        """The function that attacks and self-checks differentiate."""
        return getattr(self.model, "gradient_model", self.model)

    @property
    def clean_margin(self) -> Tensor:
        """The margin on `pixels`, as `evaluate` gives it."""
        return self._margin(self.pixels / 255, self.clean)

    @property
    def loss_is_margin(self) -> bool:
        return self.divergence is None

    def blocks(self) -> Iterator[Self]:
        """Parts that are attacked together. As samples drop out of one, the rest refill its batches."""
        return self._parts(pacing.pace(self.pixels).block_size(self.pixels, self.batch_size))

    def batches(self) -> Iterator[Self]:
        return self._parts(self.batch_size)

    def _parts(self, size: int) -> Iterator[Self]:
        if 0 < len(self) <= size:
            return iter([self])
        return (self[start : start + size] for start in range(0, len(self), size))

    def subsample(self, among: Tensor) -> Self:
        """Up to `CHECK_SAMPLES` of the samples in a boolean mask, chosen by key and so the same in any order."""
        order = self.keys.argsort(stable=True)
        order = order[(~among[order]).byte().argsort(stable=True)]
        keys = self.keys[order]
        distinct = keys.diff(prepend=keys[:1] - 1) != 0  # a probe comes once for each of its listed pairs
        return self[order[distinct & among[order]][:CHECK_SAMPLES]]

    def renumbered(self) -> Self:
        """These samples as a run of their own."""
        return replace(self, rows=torch.arange(len(self), device=self.rows.device))

    def ball(self, norm: str | None, radius: Tensor | float) -> Ball:
        radii = torch.as_tensor(radius, dtype=torch.float32).to(self.pixels.device, non_blocking=True)
        return Ball(self.pixels / 255, per_image(radii.expand(len(self))), norm, self.mask)

    def _loss(self, outputs: Tensor) -> Tensor:
        return self.divergence(outputs, self.clean) if self.divergence else self.objective(outputs)

    @torch.no_grad()
    def _margin(self, points: Tensor, outputs: Tensor) -> Tensor:
        """Its sign is always that of `outputs`, but a probability of 0 or 1 does not say how near failure is.

        An int8 model gives those from a logit of 6 on, and an attack would give up. There `gradient_model` says.
        """
        margin = self.objective.failure_margin(outputs)
        if self.gradient_model is self.model or not self.objective.classifies:
            return margin
        scores = outputs.reshape(len(outputs), -1)
        saturated = ((scores == 0) | (scores == INT8_TOP)).any(dim=1) | (scores == 1).all(dim=1)
        for rows in (saturated & margin.isfinite() & (margin <= 0)).nonzero()[:, 0].split(self.batch_size):
            if len(rows):
                borrowed = self.objective[rows].margin(self.gradient_model(points[rows]))
                margin[rows] = borrowed.nan_to_num(0).clamp(max=-TIE)
        return margin

    def _outputs_and_gradient(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """One batch. The outputs decide verdicts, so they must be those of `model` itself."""
        if self.gradient_model is not self.model:
            outputs = self.model(points)
            try:
                return outputs, differentiate(self.gradient_model, self._loss, points)[2]
            except NoGradient as error:
                raise InputError(
                    f"The model gave a gradient at first, but on some images {error}; export it without that "
                    "step, or choose attacks that need no gradients, such as Square."
                ) from error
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
    def evaluate(self, points: Tensor, gradient: bool = False) -> Evaluation:
        if self.takes_uint8 and not getattr(self.model, "smooth", False):
            # Toward the clean image, so that rounding never spends more than the budget.
            pixels = self.pixels.float()
            change = (points * 255).sub_(pixels)
            points = change.add_(change.sign(), alpha=1e-4).trunc_().add_(pixels).div_(255)
        batches, gradients = points.split(self.batch_size), None
        if gradient:
            parts = [
                part._outputs_and_gradient(batch) for part, batch in zip(self.batches(), batches, strict=True)
            ]
            outputs, gradients = (torch.cat(part) for part in zip(*parts, strict=True))
        else:
            outputs = torch.cat([self.model(batch) for batch in batches])
        margin = self._margin(points, outputs)
        loss = margin if self.loss_is_margin else self._loss(outputs)
        return Evaluation(points, outputs, margin, loss, gradients)

    def evaluate_one_step(self, norm: str | None, radius: Tensor) -> Evaluation:
        """Evaluate one step of the whole radius along the first gradient, as FGSM takes."""
        assert self.first_gradient is not None
        return self.evaluate(self.ball(norm, radius).corner(self.first_gradient.float()))

    def with_first_pass(self, gradient: bool, start: Callable[[Self], Tensor] | None = None) -> Self:
        """Fill in `clean` and, with `gradient`, `first_gradient`. With `start`, only the gradient at its images."""

        def first_pass(block: Self) -> tuple[Tensor, Tensor | None]:
            result = block.evaluate(start(block) if start else block.pixels / 255, gradient)
            return result.outputs, None if result.gradient is None else result.gradient.bfloat16()

        outputs, gradients = zip(*spread_model(first_pass, self.blocks()), strict=True)
        first_gradient = torch.cat(gradients) if gradient else None
        return replace(
            self,
            clean=self.clean if start else torch.cat(outputs),
            first_gradient=first_gradient,
            had_gradient=self.had_gradient or (first_gradient is not None and bool(first_gradient.any())),
        )
