"""Training on from a finished model, with more weight on what its audit found."""

from dataclasses import replace
from typing import Any

from auditkit.core.errors import InputError
from auditkit.report import Report

from ..model import TrainedModel
from .augmentation import Augmentation
from .recipes import Recipe
from .remedies import Remedies, find_remedies
from .splits import Datasets
from .trainer import train

EPOCHS = 10
LEARNING_RATE = 1e-3  # at most


def recipe_of(model: TrainedModel) -> Recipe:
    """The recipe on a model's card."""
    stored = model.record["card"]["recipe"]
    changes = stored["augmentation"] | {"zoom": tuple(stored["augmentation"]["zoom"])}
    return Recipe(**stored | {"augmentation": Augmentation(**changes)})


def fine_tuning_recipe(model: TrainedModel) -> Recipe:
    """The recipe of `model`, shortened to 10 epochs from a learning rate of at most 0.001."""
    recipe = recipe_of(model)
    return replace(
        recipe, epochs=EPOCHS, learning_rate=min(recipe.learning_rate, LEARNING_RATE), schedule="cosine"
    )


def fine_tune(
    model: TrainedModel,
    datasets: Datasets,
    *,
    report: Report | None = None,
    recipe: Recipe | None = None,
    name: str | None = None,
    seed: int = 0,
    **options: Any,
) -> TrainedModel:
    """A copy of `model` that has also learnt from all of `datasets`.

    Give some of its first training data too, or it may forget that.

    Parameters
    ----------
    model : TrainedModel
        The starting point, from `load` or `train`.
    datasets : dict of str to Dataset
        The training data.
    report : Report, optional
        An audit of `model`. Images of its weak regions, and those of its pool that resemble them, are drawn up to
        three times as often; they are known by their ids. A third of all draws show a corruption that did harm.
    recipe : Recipe, optional
        By default `fine_tuning_recipe(model)`.
    name : str, optional
        What reports call the new model.
    seed : int
        Decides the batches, the augmentation and the corruptions.
    **options
        `device`, `checkpoint` and `progress`, as for `train`.

    >>> from auditkit.synthetic import draw_faces
    >>> from auditkit_models import load
    >>> fine_tune(load("eyes-cnn"), {"synthetic": draw_faces(4).dataset("drowsiness")}).name
    'eyes-cnn, fine-tuned'
    """
    if not datasets:
        raise InputError("Found no dataset; give the data to fine-tune on.")
    remedies = Remedies() if report is None else find_remedies(report, model, datasets)
    extended, weights = remedies.applied(datasets, seed)
    tuned = train(
        recipe or fine_tuning_recipe(model),
        extended,
        name=name or f"{model.name}, fine-tuned",
        seed=seed,
        start=model,
        weights=weights,
        **options,
    )
    if report is None:
        return tuned
    return replace(tuned, record=tuned.record | {"card": tuned.record["card"] | {"remedies": remedies.text}})
