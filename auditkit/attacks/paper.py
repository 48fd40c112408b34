"""The seven attacks of Hollósi and others (2023), with torchattacks' starts and step sizes."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from torch import Tensor

from auditkit.attacks import seeded_random
from auditkit.attacks.ball import Ball
from auditkit.attacks.base import Budgets
from auditkit.attacks.curves import Record
from auditkit.attacks.early_stopping import Scout
from auditkit.attacks.iterative import Iterative, Stepwise
from auditkit.attacks.loop import Ascent, Walk, follow
from auditkit.attacks.problem import Divergence, Function, Victim
from auditkit.core.errors import InputError
from auditkit.losses import Objective, squared_distance


@dataclass(frozen=True)
class FGSM(Stepwise):
    """One step of the whole budget along the sign of the gradient."""

    eps: Budgets | None = None

    stops = False

    def start(self, ball: Ball, keys: Tensor) -> Tensor:
        return ball.centre

    def walk(self, ball: Ball, keys: Tensor, start: Tensor, warm: int = 0) -> Walk:
        return Ascent(ball, start, 1, [1])

    def attack(self, block: Victim, record: Record) -> None:
        levels = range(record.first, len(record.levels))
        for level in levels:
            record.note(block.rows, level, block.leap("Linf", record.radii[level]))
        other = block.objective.alternative()
        if other is not None and (standing := record.survived(block.rows) > record.first).any():
            block = replace(block, objective=other)[standing].surveyed(True)
            for level in levels:
                if len(block := block[record.survived(block.rows) > level]):
                    record.note(block.rows, level, block.leap("Linf", record.radii[level]))


@dataclass(frozen=True)
class FFGSM(Stepwise):
    """One step of 1.25 budgets from a random start."""

    eps: Budgets | None = None

    stops = False

    def walk(self, ball: Ball, keys: Tensor, start: Tensor, warm: int = 0) -> Walk:
        return Ascent(ball, start, 1, [1.25])


@dataclass(frozen=True)
class GN(Stepwise):
    """Gaussian noise of standard deviation `std`."""

    std: Budgets = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)

    budget_field = "std"
    access = "noise"
    stops = False

    @property
    def norm(self) -> None:
        return None

    def start(self, ball: Ball, keys: Tensor) -> Tensor:
        return ball.project(
            ball.centre + ball.radius * seeded_random.normal(keys, ball.centre.shape[1:], "GN")
        )

    def walk(self, ball: Ball, keys: Tensor, start: Tensor, warm: int = 0) -> Walk:
        return Ascent(ball, start, 0, [])

    def attack(self, block: Victim, record: Record) -> None:
        ball, noise = block.ball(None, 1), seeded_random.normal(block.keys, block.pixels.shape[1:], "GN")
        for level in range(record.first, len(record.levels)):
            points = ball.project(ball.centre + record.levels[level] * noise)
            # Noise has no bound to keep, and rounding it toward zero would weaken it.
            record.note(
                block.rows, level, block.ask((points * 255).round() / 255 if block.takes_uint8 else points)
            )


@dataclass(frozen=True)
class PGD(Iterative):
    """`steps` signed gradient steps from a random start, each of `step` times the budget.

    Without `step`, it is a quarter for ten steps or more, and an audit takes a faster and stronger path.

    >>> PGD(eps=[2 / 255, 8 / 255], steps=10).name
    'PGD'
    """

    step: float | None = None

    usual_step: ClassVar[float] = 0.25  # for ten steps or more

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step is not None and not 1 <= self.step * self.steps < np.inf:
            raise InputError(
                f"Found step={self.step:g}, with which {self.steps} steps cannot reach the budget; "
                "step is a share of the budget, such as 0.25."
            )

    def walk(self, ball: Ball, keys: Tensor, start: Tensor, warm: int = 0) -> Walk:
        steps = warm or self.steps
        if warm:
            return Ascent(
                ball, start, steps, [0.5 if step < steps * 2 / 3 else 0.25 for step in range(steps)]
            )
        return Ascent(ball, start, steps, [self.step or self.usual_step * max(10 / steps, 1)] * steps)

    def settle(self, block: Victim, record: Record, level: Tensor) -> None:
        """Spend the first step on the shared gradient, and the rest on long strides that shrink."""
        assert block.slope is not None
        slope = block.slope.float()
        plain = ~slope.flatten(1).any(dim=1) | (self.step is not None)
        if plain.any():
            self.run(block[plain], record, level[plain], stop=True)
            block, level, slope = block[~plain], level[~plain], slope[~plain]
        if len(block):
            ball = block.ball(self.norm, record.radii[level])
            start = ball.step(ball.centre.lerp(self.start(ball, block.keys), 0.25), slope, 1)
            strides = [
                1 if step == 1 else 0.5 if step <= 0.4 * self.steps else 0.25 for step in range(1, self.steps)
            ]
            # With a budget or two there is little time to save, so every step is taken.
            ascent = Scout if len(self.levels) > 2 else Ascent
            follow(ascent(ball, start, len(strides), strides), block, record, level, stop=True)


@dataclass(frozen=True)
class PGDL2(PGD):
    """PGD with budgets and steps measured by Euclidean length."""

    usual_step = 0.2

    @property
    def norm(self) -> str:
        return "L2"


@dataclass(frozen=True)
class BIM(PGD):
    """PGD from the clean image."""

    def start(self, ball: Ball, keys: Tensor) -> Tensor:
        return ball.centre


@dataclass(frozen=True)
class TPGD(PGD):
    """PGD that ignores the truth, and pushes the outputs away from the clean ones.

    `divergence(outputs, clean)` is by default the task's own or, with a plain loss, the squared distance.
    """

    divergence: Divergence | None = field(default=None, kw_only=True)

    @property
    def direct(self) -> bool:
        return False

    def start(self, ball: Ball, keys: Tensor) -> Tensor:
        return ball.project(ball.centre + 0.001 * seeded_random.normal(keys, ball.centre.shape[1:], "TPGD"))

    def loss(self, model: Function, pixels: Tensor, loss: Function) -> Function:
        divergence = self.divergence or (loss.divergence if isinstance(loss, Objective) else squared_distance)
        clean = model(pixels)
        return lambda outputs: divergence(outputs, clean)

    def prepare(self, victim: Victim) -> Victim:
        victim = replace(super().prepare(victim), divergence=self.divergence or victim.objective.divergence)
        return victim.surveyed(True, lambda block: self.start(block.ball("Linf", 1), block.keys))


PAPER = (FGSM(), FFGSM(), PGD(), PGDL2(), BIM(), TPGD(), GN())
