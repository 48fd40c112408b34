"""One trainer for every network."""

from .augmentation import Augmentation
from .fine_tuning import fine_tune, fine_tuning_recipe
from .recipes import RECIPES, Recipe, find_recipe
from .splits import Datasets, describe_split, split
from .trainer import train

__all__ = [
    "RECIPES",
    "Augmentation",
    "Datasets",
    "Recipe",
    "describe_split",
    "find_recipe",
    "fine_tune",
    "fine_tuning_recipe",
    "split",
    "train",
]
