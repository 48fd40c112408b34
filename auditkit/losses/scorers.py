"""The objective that agrees with an audit's scorer."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from auditkit.core.errors import InputError
from auditkit.losses.objectives import (
    DrowsyMargin,
    IdentityMargin,
    LandmarkError,
    MatchMargin,
    Objective,
    UserLoss,
    squared_distance,
)
from auditkit.tasks import (
    Drowsiness,
    DrowsinessScorer,
    GalleryScorer,
    IdentityScorer,
    InputMap,
    KeypointsScorer,
    PairScorer,
    Recognition,
    Scorer,
    Task,
)
from auditkit.tasks.scorers import SampleScorer, base_scorer


def _floats(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32))


def objective_type(task: Task) -> type[Objective]:
    """The class of the task's loss, which says what aims an attack may have."""
    if not task.is_built_in:
        if task.loss is None:
            raise InputError(
                f"The task {task.name!r} has no loss for attacks to raise; define loss(self, outputs, targets), "
                "or run with attacks=[]."
            )
        return UserLoss
    if isinstance(task, Recognition):
        return IdentityMargin if task.output == "scores" else MatchMargin
    return DrowsyMargin if isinstance(task, Drowsiness) else LandmarkError


def objective(scorer: Scorer, rows: np.ndarray, input_map: InputMap) -> Objective:
    """The loss for these rows of the scorer's dataset; `input_map` has an entry for each of them."""
    scorer = base_scorer(scorer)
    match scorer:
        case SampleScorer() if scorer.loss is not None:
            if scorer.targets.dtype.kind not in "biuf":
                raise InputError(
                    f"Found targets of type {scorer.targets.dtype}; a task's loss needs numbers."
                )
            targets = torch.tensor(scorer.targets[rows])
            return UserLoss(targets.float() if targets.is_floating_point() else targets.long(), scorer.loss)
        case DrowsinessScorer():
            return DrowsyMargin(torch.tensor(scorer.targets[rows]).long(), scorer.task)
        case IdentityScorer():
            return IdentityMargin(torch.tensor(scorer.mates[rows]).long())
        case GalleryScorer():
            mates = torch.tensor(scorer.mates[rows, None] == scorer.owners)
            return MatchMargin(_floats(scorer.gallery), mates, ~mates, scorer.threshold, scorer.distance)
        case PairScorer():
            return _pair_margin(scorer, rows)
        case KeypointsScorer():
            weights = np.tile(scorer.weights, (len(rows), 1, 1))
            if (flipped := np.linalg.det(input_map.to_source[:, :, :2]) < 0).any():
                weights[flipped] = scorer.weights[:, np.argsort(scorer.task.scheme.mirrored)]
            return LandmarkError(
                _floats(scorer.targets[rows]),
                _floats(scorer.normaliser[rows]),
                scorer.task.failure,
                _floats(weights),
                _floats(scorer.task.to_source(input_map)),
                scorer.task.coordinates,
            )
    raise InputError(f"There is no attack loss for a {type(scorer).__name__}; run with attacks=[].")


def _pair_margin(scorer: PairScorer, rows: np.ndarray) -> MatchMargin:
    """Against each probe's nearest partner or, where `rows` has a probe once for each pair, against that pair's."""
    pairs = scorer.listed(rows)
    enrolled, columns = np.unique(pairs["first"], return_inverse=True)
    own = np.arange(len(rows)) if len(rows) == len(pairs) else np.searchsorted(rows, pairs["second"])
    listed = np.zeros((2, len(rows), len(enrolled)), bool)
    listed[pairs["same"].to_numpy(int), own, columns] = True
    impostors, mates = torch.from_numpy(listed)
    return MatchMargin(_floats(scorer.gallery[enrolled]), mates, impostors, scorer.threshold, scorer.distance)


def surrogate_loss(task: Task, audited: Objective, clean: Tensor) -> Callable[[Tensor], Tensor]:
    """The loss on a stand-in for the audited model, given the stand-in's own task and clean outputs.

    Another model's points and embeddings are not the audited one's, so they are pushed from where they were.
    """
    if isinstance(task, Drowsiness) and isinstance(audited, DrowsyMargin):
        return replace(audited, task=task)
    if isinstance(task, Recognition) and task.output == "scores":
        return IdentityMargin(clean.flatten(1).argmax(dim=1))
    if isinstance(task, Recognition) and task.distance == "cosine":
        return lambda outputs: -torch.cosine_similarity(outputs.flatten(1), clean.flatten(1))
    return lambda outputs: squared_distance(outputs, clean)
