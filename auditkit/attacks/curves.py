"""The worst that has been found for each sample within each budget."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from auditkit.attacks.gradients import Evaluation
from auditkit.attacks.problem import AttackProblem
from auditkit.core.caveats import Caveat
from auditkit.core.conditions import Condition, ConditionKind

EXAMPLES = 2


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
        self.radii = torch.tensor(levels, dtype=torch.float32, device=problem.pixels.device)
        self.first = int(self.levels[0] == 0)  # a budget of zero keeps the clean results
        self.attacked_levels = range(self.first, len(levels))
        self.clean = problem.objective.failure_margin(problem.clean)
        self.pixels = problem.pixels[:EXAMPLES]
        self.margin, self.outputs, self.images = (
            torch.stack([values] * len(levels)) for values in (self.clean, problem.clean, self.pixels)
        )

    def survived(self, rows: Tensor) -> Tensor:
        """How many levels each sample has withstood, from the lowest."""
        return (self.margin[:, rows] <= 0).sum(dim=0)

    def update(self, rows: Tensor, level: Tensor | int, result: Evaluation) -> None:
        """Keep whatever is worse for the model in `result`, which was found within the budget at `level`."""
        places = torch.arange(len(self.levels), device=rows.device)[:, None]
        if self.cumulative:
            worse = (places >= level) & (result.margin > self.margin[:, rows])
        else:
            # Noise may help by chance, but what was wrong when clean stays wrong.
            worse = (places == level) & ((result.margin > 0) | (self.clean[rows] <= 0))
        self._keep(worse, rows, result.margin, result.outputs, result.points)

    def _keep(self, worse: Tensor, rows: Tensor, margin: Tensor, outputs: Tensor, points: Tensor) -> None:
        """Written without a look at `worse`, for which the host would have to wait on a GPU."""
        for kept, new in ((self.margin, margin), (self.outputs, outputs)):
            kept[:, rows] = torch.where(worse.view(*worse.shape, *[1] * (new.ndim - 1)), new, kept[:, rows])
        present, place = (torch.arange(len(self.pixels), device=rows.device)[:, None] == rows).max(dim=1)
        shown = (worse[:, place] & present)[..., None, None, None]
        self.images = torch.where(shown, (points[place] * 255).round().byte(), self.images)

    def merge(self, other: "WorstResults") -> None:
        """Take whatever another attack of the same norm did better, within each of these budgets."""
        rows = torch.arange(self.margin.shape[1], device=self.radii.device)
        for level, radius in enumerate(other.radii):
            worse = (self.radii[:, None] >= radius) & (other.margin[level] > self.margin)
            self._keep(worse, rows, other.margin[level], other.outputs[level], other.images[level] / 255)

    def curve(self, conditions: Sequence[Condition], caveat: Caveat | None) -> Curve:
        tried = (self.margin != self.clean)[:, :EXAMPLES].cpu().numpy()
        examples = {
            level: {int(row): images[row] for row in np.flatnonzero(changed)}
            for level, images, changed in zip(self.levels, self.images.cpu().numpy(), tried, strict=True)
        }
        outputs, broken = self.outputs.cpu().numpy(), (self.margin > 0).cpu().numpy()
        return Curve(tuple(conditions), outputs, broken, caveat, examples)
