"""`HideEpisodes`: an attack on the alarm, which succeeds only where a whole episode goes unnoticed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from auditkit.attacks.apgd import APGD
from auditkit.attacks.ball import Ball, per_image
from auditkit.attacks.base import Attack, Budgets, check_steps
from auditkit.attacks.fgsm import FGSM
from auditkit.attacks.gradients import differentiate
from auditkit.attacks.pgd import PGD
from auditkit.attacks.square import Square
from auditkit.core.conditions import EPISODE_MISS, ConditionKind
from auditkit.core.errors import InputError
from auditkit.losses import Objective, objective_type
from auditkit.tasks import Task

MOMENTUM = 0.5
SOFTNESS = 0.1  # of the hinge on each answer, as a share of the median margin that has to be overcome


@dataclass(frozen=True)
class HideEpisodes(Attack):
    """Changes every frame of a clip within an L∞ budget, so that the alarm stays off through each episode.

    Its `episode_miss_rate` is that of one perturbed video, run through the model and the rule, so an attacker can
    do at least as much harm. It is in the standard set where the task has an alarm.

    Args:
        eps: One L∞ budget or several, in pixels from 0 to 1. By default `BUDGETS`.
        steps: For a clip model, the iterations at one budget on the frames that its windows share.
        gradients: Whether to use the model's gradients. Without them it can show a weakness, but not that there
            is none, and it cannot attack a clip model.

    >>> HideEpisodes(eps=4 / 255).name
    'Hide episodes'
    """

    eps: Budgets | None = None
    steps: int = 20
    gradients: bool = True

    def __post_init__(self) -> None:
        check_steps(self.steps)
        if self.aim not in (None, "miss") or self.mask is not None:
            raise InputError(
                "HideEpisodes aims at misses, and may change the whole frame; leave out aim and mask."
            )
        object.__setattr__(self, "name", self.name or self.title)
        object.__setattr__(self, "aim", "miss")
        super().__post_init__()

    @property
    def title(self) -> str:
        return "Hide episodes"

    @property
    def white_box(self) -> bool:
        return self.gradients

    @property
    def kind(self) -> ConditionKind:
        return ConditionKind.AIMED

    @property
    def passes(self) -> float:
        return sum(attack.passes for attack in self.on_single_answers())

    def check(self, task: Task) -> None:
        if "miss" not in objective_type(task).aims:
            raise InputError(
                f"HideEpisodes attacks an alarm, and the task {task.name} has none; leave it out."
            )

    def event(self, objective: Objective | None) -> str:
        return EPISODE_MISS

    def on_single_answers(self) -> list[Attack]:
        """The attacks that turn one answer, without regard to the others."""
        if not self.gradients:
            return [Square(self.levels)]
        return [FGSM(self.levels), PGD(self.levels), APGD(self.levels, resume=True, screen=True)]

    def on_shared_frames(
        self,
        model: Any,
        frames: Tensor,
        fixed: int,
        slots: Tensor,
        alert: Objective,
        budget: float,
        batch_size: int,
    ) -> Tensor:
        """Perturb frames so that as many as possible of the windows that share them are called alert.

        Args:
            model: A differentiable clip `Model`.
            frames: N×C×H×W floats in [0, 1], on the model's device.
            fixed: How many of the first frames are already perturbed, and stay as they are.
            slots: M×T positions in `frames`, a row for each window.
            alert: For the M windows, a margin that is positive where the model calls one alert.
            budget: In pixels from 0 to 1.
            batch_size: The most windows in one call of the model.
        """
        radius = torch.full((len(frames),), budget, device=frames.device)
        radius[:fixed] = 0
        ball = Ball(frames, per_image(radius), "Linf")
        batches = torch.arange(len(slots), device=frames.device).split(batch_size)
        clean = _margins(model, frames, slots, alert, batches)
        softness = (SOFTNESS * clean[clean <= 0].abs().median()).nan_to_num(1, 1).clamp(min=1e-6)
        point, best, direction = frames, frames, torch.zeros_like(frames)
        margins, fewest = clean, int((clean <= 0).sum())
        for step in range(self.steps):
            if not fewest:
                break
            # A window that is safely alert leaves the frames to those that are not.
            weights = torch.sigmoid(-margins / softness)
            gradient = torch.zeros_like(frames)
            for batch in (weights > 1e-3).nonzero()[:, 0].split(batch_size):
                windows = point[slots[batch]].flatten(1, 2)
                own = differentiate(model.gradient_model, alert[batch], windows)[2] * per_image(
                    weights[batch]
                )
                gradient.index_add_(0, slots[batch].flatten(), own.reshape(-1, *frames.shape[1:]))
            direction = MOMENTUM * direction + gradient / gradient.abs().mean().clamp(min=1e-37)
            point = ball.step(point, direction, (1 + math.cos(math.pi * step / self.steps)) / 2)
            given = _in_grey_levels(point, frames) if model.takes_uint8 else point
            margins = _margins(model, given, slots, alert, batches)
            if (left := int((margins <= 0).sum())) <= fewest:
                best, fewest = given, left
        return best


@torch.no_grad()
def _margins(
    model: Any, frames: Tensor, slots: Tensor, alert: Objective, batches: Sequence[Tensor]
) -> Tensor:
    return alert.failure_margin(torch.cat([model(frames[slots[batch]].flatten(1, 2)) for batch in batches]))


def _in_grey_levels(points: Tensor, clean: Tensor) -> Tensor:
    """Rounded toward the clean frames, so that rounding never spends more than the budget."""
    change = (points - clean) * 255
    return clean + (change + 1e-4 * change.sign()).trunc() / 255
