"""Folds that keep a person on one side, across several datasets."""

from collections.abc import Mapping

import numpy as np

from auditkit.core.errors import InputError
from auditkit.datasets import Dataset
from auditkit.datasets.keys import canonical_key
from auditkit.evaluation.reading import fingerprints_of
from auditkit.similarity import duplicate_groups

from .recipes import Recipe

FOLDS = 5
Datasets = Mapping[str, Dataset]


def split(recipe: Recipe, datasets: Datasets, fold: int = 0, seed: int = 0) -> tuple[Datasets, Datasets]:
    """(training, held out), where one of five folds is held out. Split the training part again to validate.

    Folds are by person, and a name that two datasets share is one person. Closed-set recognition must see
    everyone, so its folds are by image, within each person, with near duplicates together.

    Parameters
    ----------
    recipe : Recipe
        Its goal decides whether people or images are split.
    datasets : dict of str to Dataset
        Split together.
    fold : int
        The fifth to hold out, from 0 to 4.
    seed : int
        Decides the folds.
    """
    if fold not in range(FOLDS):
        raise InputError(f"Found fold {fold}; give one from 0 to {FOLDS - 1}.")
    random = np.random.default_rng(seed)
    folds: dict[str, int] = {}
    training, held_out = {}, {}
    for name, data in datasets.items():
        units = _units(recipe, name, data)
        strata = data.targets.astype(str) if recipe.goal == "identities" else np.zeros(len(data))
        distinct, firsts = np.unique(units, return_index=True)
        dealt = distinct[np.lexsort([random.random(len(distinct)), strata[firsts]])]
        for unit in dealt:
            folds.setdefault(canonical_key(unit), len(folds) % FOLDS)
        held = np.isin(units, [unit for unit in distinct if folds[canonical_key(unit)] == fold])
        if held.all() or not held.any():
            raise InputError(
                f"{name!r} has {len(distinct)} people or recordings, too few to hold out a fifth; "
                f"give at least {FOLDS}."
            )
        training[name], held_out[name] = data.select(~held), data.select(held)
    return training, held_out


def describe_split(recipe: Recipe, datasets: Datasets, fold: int = 0, seed: int = 0) -> str:
    """What `split` does, in words for a card."""
    start = f"A fifth is held out (fold {fold}, seed {seed})"
    if recipe.goal == "identities":
        return f"{start}, by image within each person, with near duplicates together."
    unnamed = [name for name, data in datasets.items() if people_of(recipe, data) is None]
    if not unnamed:
        return f"{start}, by person."
    return (
        f"{start}, by clip or near duplicate in {', '.join(unnamed)}, which names no subjects, so one person may be on "
        "both sides and the scores may be optimistic."
    )


def people_of(recipe: Recipe, data: Dataset) -> np.ndarray | None:
    recognises = recipe.goal in ("identities", "embedding")
    return data.targets.astype(str) if recognises else data.subjects


def _units(recipe: Recipe, name: str, data: Dataset) -> np.ndarray:
    if data.targets is None:
        raise InputError(f"{name!r} has no targets; training needs labelled images.")
    if recipe.goal in ("identities", "embedding") and data.targets.ndim != 1:
        raise InputError(
            f"{name!r} has targets of shape {data.targets.shape}; give one identity for each image."
        )
    if recipe.goal != "identities" and (people := people_of(recipe, data)) is not None:
        return people
    groups = duplicate_groups(fingerprints_of(data)) if data.clips is None else data.clips
    return np.array([f"{name}\0{group}" for group in groups])
