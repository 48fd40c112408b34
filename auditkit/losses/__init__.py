"""What an attack raises for each task, as differentiable functions of a model's raw outputs."""

from auditkit.losses.objectives import (
    AIMS,
    DrowsyMargin,
    IdentityMargin,
    LandmarkError,
    MatchMargin,
    Objective,
    kl_divergence,
    squared_distance,
)
from auditkit.losses.rows import Rows
from auditkit.losses.scorers import objective, objective_type, surrogate_loss

__all__ = [
    "AIMS",
    "DrowsyMargin",
    "IdentityMargin",
    "LandmarkError",
    "MatchMargin",
    "Objective",
    "Rows",
    "kl_divergence",
    "objective",
    "objective_type",
    "squared_distance",
    "surrogate_loss",
]
