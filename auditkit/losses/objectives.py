"""Each objective is a signed distance from failure: it is positive exactly where the model fails.

Margins do not saturate as cross-entropy does, so an attack works alike on any form and scale of output.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import torch
from torch import Tensor
from torch.nn import functional

from auditkit.core.errors import InputError
from auditkit.losses.rows import Rows
from auditkit.tasks import Drowsiness

AIMS = ("miss", "false_alarm", "dodging", "impersonation")
TIE = 1e-30  # added where landing exactly on the threshold is a failure
LARGE = 1e30
SHARPNESS = 8


def squared_distance(outputs: Tensor, clean: Tensor) -> Tensor:
    """TPGD's divergence for coordinates and embeddings, for each sample."""
    return (outputs - clean).reshape(len(outputs), -1).square().sum(dim=1)


def kl_divergence(logits: Tensor, clean: Tensor) -> Tensor:
    """TPGD's divergence for N×classes logits, cooled where a softmax would round to 0 and 1."""
    first, second = clean.topk(2, dim=1).values.unbind(dim=1)
    temperature = ((first - second) / 12).clamp(min=1)[:, None]
    now, before = ((values / temperature).log_softmax(dim=1) for values in (logits, clean))
    return functional.kl_div(now, before, reduction="none", log_target=True).sum(dim=1)


def _log(values: Tensor) -> Tensor:
    return values.clamp(1e-37, LARGE).log()


def _is_softmax(scores: Tensor) -> Tensor:
    return (scores >= 0).all(dim=1) & ((scores.sum(dim=1) - 1).abs() < 1e-6)


@dataclass(frozen=True, eq=False)
class Objective(Rows):
    """The truth about N samples. Calling it on their raw outputs gives N losses for an attack to raise."""

    aim: str | None = field(default=None, kw_only=True)

    task_name: ClassVar[str]
    aims: ClassVar[tuple[str, ...]] = ()
    classifies: ClassVar[bool] = False
    is_regression: ClassVar[bool] = False  # the error keeps growing past the threshold, so no attack stops

    def margin(self, outputs: Tensor) -> Tensor:
        raise NotImplementedError

    def __call__(self, outputs: Tensor) -> Tensor:
        return self.margin(outputs)

    @property
    def event(self) -> str:
        """What a positive loss means."""
        return self.aim or "error"

    def failure_margin(self, outputs: Tensor) -> Tensor:
        """The margin, with no face mapped to +inf and samples that the aim does not concern to -inf."""
        return self.margin(outputs).nan_to_num(math.inf, math.inf, -math.inf)

    def alternative(self) -> "Objective | None":
        """Another way to the same failure, for an attack that has only one step and cannot correct its aim."""
        return None

    def divergence(self, outputs: Tensor, clean: Tensor) -> Tensor:
        """How far the outputs have moved, without regard to the truth."""
        return squared_distance(outputs, clean)

    def classes(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs as N×classes logits, and each sample's true class, if the model is a classifier."""
        raise NotImplementedError

    @classmethod
    def check_aim(cls, aim: str | None) -> None:
        if aim is not None and aim not in cls.aims:
            choices = " or ".join(map(repr, (*cls.aims, None)))
            raise InputError(f"Found aim={aim!r} in an attack on {cls.task_name}; use aim={choices}.")

    def aimed(self, aim: str | None) -> Self:
        self.check_aim(aim)
        return replace(self, aim=aim)


@dataclass(frozen=True, eq=False)
class DrowsyMargin(Objective):
    """How far the drowsy log odds, or a single measure, lie on the wrong side of the threshold.

    >>> DrowsyMargin(torch.tensor([1, 0]))(torch.tensor([2.0, 2.0]))
    tensor([-2.,  2.])
    """

    targets: Tensor  # N: 1 for drowsy, 0 for alert
    task: Drowsiness = field(default_factory=Drowsiness)

    task_name = "drowsiness"
    aims = ("miss", "false_alarm")
    classifies = True

    def _drowsiness(self, outputs: Tensor) -> Tensor:
        """Positive where the model says drowsy, and negative where it says alert."""
        values, task = outputs.reshape(len(outputs), -1).clamp(-LARGE, LARGE), self.task
        drowsy = task.drowsy_classes(values.shape[1]).tolist()
        if values.shape[1] == 1:
            if task.output == "scores":
                return (values[:, 0] - task.threshold + TIE) * (1 if drowsy[1] else -1)
            values = torch.cat(
                [torch.zeros_like(values) if task.output == "logits" else 1 - values, values], 1
            )
        logs = (values if task.output == "logits" else _log(values)).unbind(dim=1)
        sides = [[log for log, mark in zip(logs, drowsy, strict=True) if mark == side] for side in (1, 0)]
        yes, no = (side[0] if len(side) == 1 else torch.stack(side).logsumexp(dim=0) for side in sides)
        margin = yes - no - math.log(task.threshold / (1 - task.threshold))
        if task.output == "scores":
            # The logarithm undoes a softmax. On capsule lengths it would only magnify the shortest one's noise.
            margin = margin.where(
                _is_softmax(values), (1 - task.threshold) * yes.exp() - task.threshold * no.exp()
            )
        return margin + TIE

    def margin(self, outputs: Tensor) -> Tensor:
        return self._drowsiness(outputs) * (1 - 2 * self.targets)

    def failure_margin(self, outputs: Tensor) -> Tensor:
        margin = super().failure_margin(outputs)
        return margin.where(self.targets == int(self.aim == "miss"), -math.inf) if self.aim else margin

    def divergence(self, outputs: Tensor, clean: Tensor) -> Tensor:
        # With two classes its gradient points the same way as that of the KL divergence, and never vanishes.
        return squared_distance(self._drowsiness(outputs), self._drowsiness(clean))

    def classes(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        half = self._drowsiness(outputs) / 2
        return torch.stack([-half, half], dim=1), self.targets


@dataclass(frozen=True, eq=False)
class IdentityMargin(Objective):
    """How far the best wrong identity's score lies above the right one's."""

    mates: Tensor  # N positions among the outputs
    evenly: bool = False  # whether the loss favours all wrong identities alike

    task_name = "recognition by class scores"
    classifies = True

    def classes(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        scores = outputs.reshape(len(outputs), -1).clamp(-LARGE, LARGE)
        return torch.where(_is_softmax(scores)[:, None], _log(scores), scores), self.mates

    def _rivals(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Each wrong identity's lead over the right one, and the spread of the scores."""
        logits, mates = self.classes(outputs)[0], self.mates[:, None]
        return logits - logits.gather(1, mates), logits.detach().std(dim=1, keepdim=True).clamp(min=TIE)

    def margin(self, outputs: Tensor) -> Tensor:
        return self._rivals(outputs)[0].scatter(1, self.mates[:, None], -math.inf).amax(dim=1) + TIE

    def __call__(self, outputs: Tensor) -> Tensor:
        leads, spread = self._rivals(outputs)
        if self.evenly:
            return leads.mean(dim=1)
        # The runner-up is not always the easiest rival, so near ones share the push, as under cross-entropy.
        temperature = spread / SHARPNESS
        tempered = (leads / temperature).scatter(1, self.mates[:, None], -math.inf)
        return temperature[:, 0] * tempered.logsumexp(dim=1)

    def alternative(self) -> "IdentityMargin":
        # Shortening the right capsule can do more than lengthening a rival, which routing then takes back.
        return replace(self, evenly=True)

    def divergence(self, outputs: Tensor, clean: Tensor) -> Tensor:
        return kl_divergence(self.classes(outputs)[0], self.classes(clean)[0])


@dataclass(frozen=True, eq=False)
class MatchMargin(Objective):
    """How far a probe lies under the threshold with its best mate.

    For a probe without mates, or with the aim "impersonation", it is how far the probe lies over the
    threshold with its best impostor.
    """

    gallery: Tensor  # G×D, NaN for no face
    mates: Tensor  # N×G, true for the probe's own images
    impostors: Tensor  # N×G
    threshold: float  # on the cosine similarity, or on minus the Euclidean distance
    distance: str = "cosine"

    shared = ("gallery",)
    task_name = "recognition by embeddings"
    aims = ("dodging", "impersonation")

    @property
    def event(self) -> str:
        return "impersonation" if self.aim == "impersonation" else "non_match"

    def _vectors(self, values: Tensor) -> Tensor:
        values = values.reshape(len(values), -1)
        return functional.normalize(values, dim=1, eps=1 / LARGE) if self.distance == "cosine" else values

    def margin(self, outputs: Tensor) -> Tensor:
        probes, gallery = self._vectors(outputs), self._vectors(self.gallery)
        dodges = self.mates.any(dim=1) & (self.aim != "impersonation")
        allowed = torch.where(dodges[:, None], self.mates, self.impostors) & gallery.isfinite().all(dim=1)
        gallery = gallery.nan_to_num(0, 0, 0)
        nearest = gallery[torch.cdist(probes.detach(), gallery).where(allowed, math.inf).argmin(dim=1)]
        score = (
            (probes * nearest).sum(dim=1) if self.distance == "cosine" else -(probes - nearest).norm(dim=1)
        )
        over = score.where(allowed.any(dim=1), -math.inf) - self.threshold + TIE
        return torch.where(dodges, -over, over)

    def failure_margin(self, outputs: Tensor) -> Tensor:
        # No face turns a mate away, but lets nobody in.
        dodges = self.mates.any(dim=1) & (self.aim != "impersonation")
        margin = super().failure_margin(outputs)
        return margin.where(dodges | margin.isfinite(), -math.inf)

    def divergence(self, outputs: Tensor, clean: Tensor) -> Tensor:
        return squared_distance(self._vectors(outputs), self._vectors(clean))


@dataclass(frozen=True, eq=False)
class LandmarkError(Objective):
    """The normalised mean error over the labelled points, minus the error at which a face fails."""

    targets: Tensor  # N×P×2, NaN if unlabelled
    normaliser: Tensor  # N, in the targets' units
    failure: float = 0.10
    weights: Tensor | None = None  # N×P×K, which make the P points from the model's K
    to_source: Tensor | None = None  # N×2×3, from the model's units to the targets'
    coordinates: Callable[[Tensor], Tensor] | None = None  # N×K×2 from outputs in another arrangement

    task_name = "keypoints"
    is_regression = True

    def margin(self, outputs: Tensor) -> Tensor:
        points = self.coordinates(outputs) if self.coordinates else outputs.reshape(len(outputs), -1, 2)
        if self.weights is not None:
            # A NaN counts only in a point that is used.
            lost = self.weights @ (~points.isfinite()).float() > 0
            points = (self.weights @ points.nan_to_num(0, 0, 0)).masked_fill(lost, math.nan)
        if self.to_source is not None:
            points = points @ self.to_source[:, :, :2].mT + self.to_source[:, None, :, 2]
        labelled = self.targets.isfinite().all(dim=2)
        errors = (points - self.targets.nan_to_num()).norm(dim=2) * labelled
        return errors.sum(dim=1) / labelled.sum(dim=1).clamp(min=1) / self.normaliser - self.failure


@dataclass(frozen=True, eq=False)
class UserLoss(Objective):
    """The `loss` of a user's task. No attack stops early on it, and the task's `fails` judges the result."""

    targets: Tensor  # a row for each sample
    loss: Callable[[Tensor, Tensor], Tensor]

    task_name = "a task of your own"
    is_regression = True

    def margin(self, outputs: Tensor) -> Tensor:
        # As `Task.decode` does, so that N×1 outputs do not broadcast against N targets.
        values = outputs.reshape(-1) if outputs.numel() == len(outputs) else outputs
        losses = self.loss(values, self.targets)
        if not isinstance(losses, Tensor) or losses.shape != (len(outputs),):
            raise InputError(
                f"The task's loss gave shape {tuple(getattr(losses, 'shape', ()))} for {len(outputs)} samples; "
                'return a tensor with one loss for each, as with reduction="none".'
            )
        return losses
