"""Reference models: the networks of three papers, one trainer, and bundled weights.

>>> "eyes-cnn" in names()
True
>>> auditor("eyes-cnn").task.name
'drowsiness'
"""

import os
from typing import Any

from auditkit.auditor import Auditor
from auditkit.datasets import Dataset

from .cards import card
from .model import TrainedModel, load, names
from .training import RECIPES, Augmentation, Recipe, fine_tune, fine_tuning_recipe, split, train

__all__ = [
    "RECIPES",
    "Augmentation",
    "Recipe",
    "TrainedModel",
    "auditor",
    "card",
    "fine_tune",
    "fine_tuning_recipe",
    "held_out",
    "load",
    "names",
    "split",
    "train",
]


def auditor(name: str | os.PathLike[str], **changes: Any) -> Auditor:
    """An `Auditor` for a reference model, ready to run.

    Parameters
    ----------
    name : str or path
        A bundled model, or a file from `auditkit train`.
    **changes
        Arguments of `Auditor` that replace the model's own, as in `crop="box"`.
    """
    return load(name).auditor(**changes)


def held_out(name: str | os.PathLike[str], dataset: Dataset) -> Dataset:
    """The samples of `dataset` that the bundled model or file `name` never learnt from; see `TrainedModel.held_out`."""
    return load(name).held_out(dataset)
