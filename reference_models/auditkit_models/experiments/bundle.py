"""Rebuild bundled weights: python -m auditkit_models.experiments.bundle DATA_FOLDER OUTPUT_FOLDER [NAME ...]"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from auditkit.attacks import PGD
from auditkit.corruptions import Builtin

from ..cards import PLAIN_AUDIT, audit_rows, audited, with_card
from ..model import TrainedModel, build_network, learnt_parameters
from ..training import RECIPES, Datasets, Recipe, describe_split, split, train
from ..training.splits import FOLDS
from ..training.trainer import with_training_data
from .folds import pooled
from .public_data import Load, from_folder
from .sources import SOURCES

CARD_AUDIT = {
    "attacks": [PGD(eps=[2 / 255, 8 / 255])],
    "corruptions": [Builtin(name, [3]) for name in ("low_light", "motion_blur", "glare", "occlusion")],
    "max_perturbed": 200,
}


def folds_of(name: str) -> range:
    """The folds to train. The first is the bundled model; a fifth of MRL's 30 people says too little alone."""
    return range(FOLDS if name == "eyes-cnn" else 1)


def stages_of(name: str) -> list[Recipe]:
    """The recipes that make a bundled model, each going on from the one before."""
    return [RECIPES[name], *(replace(RECIPES[name], **each.changes) for each in SOURCES[name].refinements)]


def trained(
    name: str, stages: Sequence[Recipe], training: Datasets, checkpoint: Path | None = None, **options: Any
) -> TrainedModel:
    """A bundled model, without its card's audit. `options` are those of `train`."""
    model = train(stages[0], training, name=name, checkpoint=checkpoint, **options)
    for number, (recipe, refinement) in enumerate(zip(stages[1:], SOURCES[name].refinements, strict=True), 2):
        synthetic, weights = refinement.synthesise(training)
        options["checkpoint"] = checkpoint and checkpoint.with_suffix(f".stage{number}")
        model = train(recipe, {**training, **synthetic}, name=name, start=model, weights=weights, **options)
    return model


def carded(
    name: str, models: Sequence[TrainedModel], load: Load, audit: dict[str, Any] = CARD_AUDIT
) -> TrainedModel:
    """The first fold's model with its whole card, measured on the original data. Five folds are also pooled."""
    source, recipe = SOURCES[name], RECIPES[name]
    datasets = source.read(load)
    tested = {key: data for key, data in datasets.items() if key not in source.untested}
    training, held_out = zip(*(split(recipe, datasets, fold) for fold in range(len(models))), strict=True)
    # The hashes must be those of the originals, though the model may have learnt from packed copies.
    model = replace(models[0], trained_on=with_training_data(models[0], recipe, training[0]).trained_on)
    model = with_card(
        model, purpose=source.purpose, terms=source.terms, faults=source.faults, sampling=source.sampling
    )
    if source.paper:
        paper = RECIPES[source.paper]
        architecture = model.record["architecture"] | {"options": paper.options}
        seeing = {"size": [paper.size] * 2, "color": paper.color}
        network = build_network({"architecture": architecture, "preparation": seeing})
        model = with_card(model, paper_parameters=learnt_parameters(network))
    if len(models) == FOLDS:
        model = with_card(model, folds=audit_rows(pooled(zip(models, held_out, strict=True), tested)))
    tests = {key: held_out[0][key] for key in tested}
    model = audited(model, tests, describe_split(recipe, datasets), **audit)
    if source.boxed_tests:
        report = model.auditor(crop="box").run(source.boxed_tests(load), **PLAIN_AUDIT)
        model = with_card(model, audit=model.record["card"]["audit"] + audit_rows(report))
    return model


def with_aligner(recipe: Recipe, folder: Path) -> Recipe:
    """The recipe with the aligner in `folder`, if that has been rebuilt."""
    aligner = folder / f"{recipe.crop}.safetensors"
    return replace(recipe, crop=str(aligner)) if aligner.exists() else recipe


def rebuild(name: str, load: Load, folder: Path) -> None:
    stages, datasets = [with_aligner(each, folder) for each in stages_of(name)], SOURCES[name].read(load)
    models = [trained(name, stages, split(stages[0], datasets, fold)[0]) for fold in folds_of(name)]
    carded(name, models, load).save(folder / f"{name}.safetensors")


if __name__ == "__main__":
    for chosen in sys.argv[3:] or SOURCES:
        rebuild(chosen, from_folder(Path(sys.argv[1])), Path(sys.argv[2]))
