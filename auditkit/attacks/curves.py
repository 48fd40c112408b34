"""The worst that has been found for each sample within each budget."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from auditkit.attacks.problem import Answer, Victim
from auditkit.core.caveats import Caveat

EXAMPLES = 2


@dataclass(frozen=True, eq=False)
class Curve:
    """One attack's results at L budgets on N samples."""

    name: str
    levels: tuple[float, ...]
    norm: str | None  # "Linf", "L2", or None for noise
    kind: str  # "gradient", "indirect", "gradient-free", "transfer", "noise", "masked", "aimed" or "worst"
    outputs: np.ndarray  # L×N×..., the model's raw outputs at the worst point found
    broken: np.ndarray  # L×N
    event: str | None  # all that a search's outputs show; None if they serve every metric
    caveat: Caveat | None  # why the result cannot be relied on
    examples: dict[float, dict[int, np.ndarray]]  # uint8 C×H×W of the first samples, where one was changed
    white_box: bool  # whether the model's own gradients were used

    @property
    def reason(self) -> str:
        return self.caveat.text if self.caveat else ""


class Record:
    """Damage, outputs and a few images, by level and sample. It starts from the clean results."""

    def __init__(self, victim: Victim, levels: Sequence[float], within: bool = True) -> None:
        """With `within`, a point counts for every larger budget too, as it lies inside them."""
        self.levels, self.within = tuple(levels), within
        self.radii = torch.tensor(levels, dtype=torch.float32, device=victim.pixels.device)
        self.first = int(self.levels[0] == 0)  # a budget of zero keeps the clean results
        self.clean = victim.objective.failure_margin(victim.clean)
        self.pixels = victim.pixels[:EXAMPLES]
        self.damage, self.outputs, self.images = (
            torch.stack([values] * len(levels)) for values in (self.clean, victim.clean, self.pixels)
        )

    def survived(self, rows: Tensor) -> Tensor:
        """How many levels each sample has withstood, from the lowest."""
        return (self.damage[:, rows] <= 0).sum(dim=0)

    def note(self, rows: Tensor, level: Tensor | int, answer: Answer) -> None:
        places = torch.arange(len(self.levels), device=rows.device)[:, None]
        if self.within:
            worse = (places >= level) & (answer.damage > self.damage[:, rows])
        else:
            # Noise may help by chance, but what was wrong when clean stays wrong.
            worse = (places == level) & ((answer.damage > 0) | (self.clean[rows] <= 0))
        self._keep(worse, rows, answer.damage, answer.outputs, answer.points)

    def _keep(self, worse: Tensor, rows: Tensor, damage: Tensor, outputs: Tensor, points: Tensor) -> None:
        """Written without a look at `worse`, for which the host would have to wait on a GPU."""
        for kept, new in ((self.damage, damage), (self.outputs, outputs)):
            kept[:, rows] = torch.where(worse.view(*worse.shape, *[1] * (new.ndim - 1)), new, kept[:, rows])
        present, place = (torch.arange(len(self.pixels), device=rows.device)[:, None] == rows).max(dim=1)
        shown = (worse[:, place] & present)[..., None, None, None]
        self.images = torch.where(shown, (points[place] * 255).round().byte(), self.images)

    def merge(self, other: "Record") -> None:
        """Take whatever another attack of the same norm did better, within each of these budgets."""
        rows = torch.arange(self.damage.shape[1], device=self.radii.device)
        for level, radius in enumerate(other.radii):
            worse = (self.radii[:, None] >= radius) & (other.damage[level] > self.damage)
            self._keep(worse, rows, other.damage[level], other.outputs[level], other.images[level] / 255)

    def curve(
        self,
        name: str,
        norm: str | None,
        kind: str,
        event: str | None,
        caveat: Caveat | None,
        white_box: bool,
    ) -> Curve:
        tried = (self.damage != self.clean)[:, :EXAMPLES].cpu().numpy()
        examples = {
            level: {int(row): images[row] for row in np.flatnonzero(changed)}
            for level, images, changed in zip(self.levels, self.images.cpu().numpy(), tried, strict=True)
        }
        outputs, broken = self.outputs.cpu().numpy(), (self.damage > 0).cpu().numpy()
        return Curve(name, self.levels, norm, kind, outputs, broken, event, caveat, examples, white_box)
