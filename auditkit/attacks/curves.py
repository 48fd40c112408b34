"""The worst that has been found for each sample within each budget."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from threading import Lock
from typing import Self

import numpy as np
import torch
from torch import Tensor

from auditkit.attacks.gradients import Evaluation
from auditkit.attacks.pacing import pace
from auditkit.attacks.problem import AttackProblem
from auditkit.core.caveats import Caveat
from auditkit.core.conditions import Condition, ConditionKind
from auditkit.models.examples import for_example

EXAMPLES = 2
_EXAMPLES_LOCK = Lock()  # threads update different samples, but write all the examples at once


@dataclass(frozen=True, eq=False)
class Curve:
    """One attack's results at L budgets on N samples."""

    conditions: tuple[Condition, ...]  # L, which differ only in their level
    outputs: np.ndarray  # L×N×..., the model's raw outputs at the worst point found
    broken: np.ndarray  # L×N
    caveat: Caveat | None  # why the result cannot be relied on
    examples: dict[float, dict[int, np.ndarray]]  # uint8 C×H×W of the first samples, where one was changed

    @property
    def name(self) -> str:
        return self.conditions[0].name

    @property
    def levels(self) -> tuple[float, ...]:
        return tuple(condition.level for condition in self.conditions)

    @property
    def norm(self) -> str | None:
        return self.conditions[0].norm or None

    @property
    def kind(self) -> ConditionKind:
        return self.conditions[0].kind

    @property
    def event(self) -> str | None:
        return self.conditions[0].event or None

    @property
    def white_box(self) -> bool:
        return self.conditions[0].white_box

    @property
    def reason(self) -> str:
        return self.caveat.text if self.caveat else ""


class WorstResults:
    """The greatest margin so far, with its outputs, by level and sample. It starts from the clean results."""

    def __init__(self, problem: AttackProblem, levels: Sequence[float], cumulative: bool = True) -> None:
        """With `cumulative`, a point counts for every larger budget too, as it lies inside them."""
        self.levels, self.cumulative = tuple(levels), cumulative
        self.radii = torch.tensor(levels, dtype=torch.float32).to(problem.pixels.device, non_blocking=True)
        self.first = int(self.levels[0] == 0)  # a budget of zero keeps the clean results
        self.attacked_levels = range(self.first, len(levels))
        self.clean = problem.clean_margin
        self.margin, self.outputs, self.images = (
            torch.stack([values] * len(levels))
            for values in (self.clean, problem.clean, for_example(problem.pixels[:EXAMPLES]))
        )
        self.has_one_step = False  # whether it already holds what one step along the first gradient breaks

    def part(self, rows: slice) -> Self:
        """A view of some samples, numbered from 0. Threads can update parts that do not overlap."""
        part = copy(self)
        part.clean = self.clean[rows]
        part.margin, part.outputs, part.images = (
            values[:, rows] for values in (self.margin, self.outputs, self.images)
        )
        return part

    def survived(self, rows: Tensor) -> Tensor:
        """How many levels each sample has withstood, from the lowest."""
        return (self.margin[:, rows] <= 0).sum(dim=0)

    def nearly_broken(self, rows: Tensor, level: Tensor, share: float) -> Tensor:
        """Whether each sample survives its `level` with less than this `share` of its clean margin."""
        left = self.margin[level, rows]
        return (left <= 0) & (left > share * self.clean[rows])

    def update(self, rows: Tensor, level: Tensor | int, result: Evaluation, repeats: bool = False) -> None:
        """Keep whatever is worse for the model in `result`, which was found within the budget at `level`.

        With `repeats`, a sample may come more than once in `rows`. Nothing here makes the host wait for a GPU.
        """
        places = torch.arange(len(self.levels), device=rows.device)[:, None]
        if self.cumulative:
            worse = (places >= level) & (result.margin > self.margin[:, rows])
        else:
            # Noise may help by chance, but what was wrong when clean stays wrong.
            worse = (places == level) & ((result.margin > 0) | (self.clean[rows] <= 0))
        source = torch.arange(len(rows), device=rows.device).where(worse, -1)
        if repeats:
            # Every copy of a sample writes the same values, so the order of the writes cannot matter.
            offered = result.margin.where(worse, -math.inf)
            source = self._greatest(rows, source.where(offered == self._greatest(rows, offered), -1))
        for kept, new in ((self.margin, result.margin), (self.outputs, result.outputs)):
            kept[:, rows] = _where(source >= 0, new[source], kept[:, rows])
        if examples := self.images.shape[1]:
            present, place = (torch.arange(examples, device=rows.device)[:, None] == rows).max(dim=1)
            shown = source[:, place]
            changed = (shown >= 0) & present
            may_look = changed.is_cpu and not pace(result.points).stacked
            if not may_look or changed.any():
                images = (for_example(result.points)[shown] * 255).round_().byte()
                with _EXAMPLES_LOCK:
                    self.images.copy_(_where(changed, images, self.images))

    def _greatest(self, rows: Tensor, values: Tensor) -> Tensor:
        """L×M `values`, each replaced by the greatest of those for its sample."""
        greatest = values.new_zeros(self.margin.shape)
        return greatest.scatter_reduce_(1, rows.expand_as(values), values, "amax", include_self=False)[
            :, rows
        ]

    def merge(self, other: "WorstResults") -> None:
        """Take whatever another attack of the same norm did better, within each of these budgets."""
        for level, radius in enumerate(other.radii):
            worse = (self.radii[:, None] >= radius) & (other.margin[level] > self.margin)
            self.margin = _where(worse, other.margin[level], self.margin)
            self.outputs = _where(worse, other.outputs[level], self.outputs)
            self.images = _where(worse[:, :EXAMPLES], other.images[level], self.images)

    def curve(self, conditions: Sequence[Condition], caveat: Caveat | None) -> Curve:
        parts = ((self.margin != self.clean)[:, :EXAMPLES], self.images, self.outputs)
        copies = [part.to("cpu", non_blocking=True) for part in parts]
        broken = (self.margin > 0).cpu().numpy()  # copies are made in order, so this waits for all four
        tried, all_images, outputs = (part.numpy() for part in copies)
        examples = {
            level: {int(row): images[row] for row in np.flatnonzero(changed)}
            for level, images, changed in zip(self.levels, all_images, tried, strict=True)
        }
        return Curve(tuple(conditions), outputs, broken, caveat, examples)


def _where(chosen: Tensor, new: Tensor, old: Tensor) -> Tensor:
    """`torch.where` for L×N `chosen` and L×N×... values."""
    return torch.where(chosen.view(*chosen.shape, *[1] * (old.ndim - 2)), new, old)
