"""What training minimises. Each loss takes a batch's outputs and targets, and gives a value for each sample."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..networks import margin_loss

Loss = Callable[[Tensor, Tensor], Tensor]


def cross_entropy(logits: Tensor, drowsy: Tensor, smoothing: float = 0.0) -> Tensor:
    return F.binary_cross_entropy_with_logits(
        logits[:, 0], drowsy * (1 - 2 * smoothing) + smoothing, reduction="none"
    )


def smooth_l1(points: Tensor, targets: Tensor) -> Tensor:
    return F.smooth_l1_loss(points, _filled(targets, points), reduction="none").mean((1, 2))


def distance(points: Tensor, targets: Tensor) -> Tensor:
    return torch.linalg.vector_norm(points - _filled(targets, points), dim=2).mean(1)


def ranked_margin(lengths: Tensor, classes: Tensor) -> Tensor:
    """The margin loss, and a softmax over the lengths, which also asks that the true capsule be the longest."""
    return margin_loss(lengths, classes) + F.cross_entropy(
        8 * lengths, classes, label_smoothing=0.1, reduction="none"
    )


def softmax_of_each_view(logits: Tensor, classes: Tensor) -> Tensor:
    """Cross-entropy of N×C×V logits, averaged over the V views; N×C is one view."""
    logits = torch.atleast_3d(logits)
    return F.cross_entropy(logits, classes[:, None].expand(-1, logits.shape[2]), reduction="none").mean(1)


class CosFace(nn.Module):
    """Wang and others' large-margin cosine loss, over one learnt direction for each training identity."""

    def __init__(self, identities: int, dimensions: int):
        super().__init__()
        self.directions = nn.Parameter(0.1 * torch.randn(identities, dimensions))

    def forward(self, embeddings: Tensor, classes: Tensor) -> Tensor:
        cosines = F.normalize(embeddings) @ F.normalize(self.directions).T
        own = classes[:, None] == torch.arange(len(self.directions), device=classes.device)
        return F.cross_entropy(24 * (cosines - 0.3 * own), classes, reduction="none")


def _filled(targets: Tensor, points: Tensor) -> Tensor:
    """An unlabelled point takes the prediction as its target, and so costs nothing."""
    return torch.where(targets.isnan(), points.detach(), targets)


LOSSES: dict[str, Loss] = {
    "cross_entropy": cross_entropy,
    "smoothed_cross_entropy": lambda logits, drowsy: cross_entropy(logits, drowsy, 0.03),
    "smooth_l1": smooth_l1,
    "distance": distance,
    "margin": margin_loss,
    "ranked_margin": ranked_margin,
    "softmax_of_each_view": softmax_of_each_view,
}
