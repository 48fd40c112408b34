"""The objective that agrees with an audit's judge."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from auditkit.errors import InputError
from auditkit.losses.objectives import (
    DrowsyMargin,
    IdentityMargin,
    LandmarkError,
    MatchMargin,
    Objective,
    squared_distance,
)
from auditkit.tasks import (
    Drowsiness,
    DrowsinessJudge,
    Frame,
    GalleryJudge,
    IdentityJudge,
    Judge,
    KeypointsJudge,
    PairJudge,
    Recognition,
    Task,
)


def _floats(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32))


def objective_type(task: Task) -> type[Objective]:
    if isinstance(task, Recognition):
        return IdentityMargin if task.output == "scores" else MatchMargin
    return DrowsyMargin if isinstance(task, Drowsiness) else LandmarkError


def objective(judge: Judge, rows: np.ndarray, frame: Frame) -> Objective:
    """The loss for these rows of the judge's dataset; `frame` has an entry for each of them."""
    match judge:
        case DrowsinessJudge():
            return DrowsyMargin(torch.tensor(judge.targets[rows]).long(), judge.task)
        case IdentityJudge():
            return IdentityMargin(torch.tensor(judge.mates[rows]).long())
        case GalleryJudge():
            mates = torch.tensor(judge.mates[rows, None] == judge.owners)
            return MatchMargin(_floats(judge.gallery), mates, ~mates, judge.threshold, judge.distance)
        case PairJudge():
            return _pair_margin(judge, rows)
        case KeypointsJudge():
            weights = np.tile(judge.weights, (len(rows), 1, 1))
            if (flipped := np.linalg.det(frame.to_source[:, :, :2]) < 0).any():
                weights[flipped] = judge.weights[:, np.argsort(judge.task.scheme.mirrored)]
            return LandmarkError(
                _floats(judge.targets[rows]),
                _floats(judge.normaliser[rows]),
                judge.task.failure,
                _floats(weights),
                _floats(judge.task.to_source(frame)),
            )
    raise InputError(f"There is no attack loss for a {type(judge).__name__}; run with attacks=[].")


def _pair_margin(judge: PairJudge, rows: np.ndarray) -> MatchMargin:
    """Against each probe's nearest partner or, where `rows` has a probe once for each pair, against that pair's."""
    pairs = judge.listed(rows)
    enrolled, columns = np.unique(pairs["first"], return_inverse=True)
    own = np.arange(len(rows)) if len(rows) == len(pairs) else np.searchsorted(rows, pairs["second"])
    listed = np.zeros((2, len(rows), len(enrolled)), bool)
    listed[pairs["same"].to_numpy(int), own, columns] = True
    impostors, mates = torch.from_numpy(listed)
    return MatchMargin(_floats(judge.gallery[enrolled]), mates, impostors, judge.threshold, judge.distance)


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
