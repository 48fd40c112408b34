"""Rebuild bundled weights: python -m auditkit_models.experiments.bundle DATA_FOLDER OUTPUT_FOLDER [NAME ...]"""

import sys
from dataclasses import replace
from pathlib import Path

from auditkit.attacks import PGD
from auditkit.corruptions import Builtin

from ..cards import audit_rows, audited, with_card
from ..model import TrainedModel, build_network, learnt_parameters
from ..training import RECIPES, describe_split, split, train
from ..training.splits import FOLDS
from .folds import pooled
from .sources import SOURCES

CARD_AUDIT = {
    "attacks": [PGD(eps=[2 / 255, 8 / 255])],
    "corruptions": [Builtin(name, [3]) for name in ("low_light", "motion_blur", "glare", "occlusion")],
    "max_perturbed": 200,
}


def carded(name: str, models: list[TrainedModel], root: Path) -> TrainedModel:
    """The first fold's model with its whole card. Given every fold's, the card also pools them."""
    source, recipe, model = SOURCES[name], RECIPES[name], models[0]
    datasets = source.read(root)
    tested = {key: data for key, data in datasets.items() if key not in source.untested}
    held_out = [split(recipe, datasets, fold)[1] for fold in range(len(models))]
    model = with_card(model, purpose=source.purpose, terms=source.terms, faults=source.faults)
    if source.paper:
        paper = RECIPES[source.paper]
        architecture = model.record["architecture"] | {"options": paper.options}
        seeing = {"size": [paper.size] * 2, "color": paper.color}
        network = build_network({"architecture": architecture, "preparation": seeing})
        model = with_card(model, paper_parameters=learnt_parameters(network))
    if len(models) == FOLDS:
        model = with_card(model, folds=audit_rows(pooled(zip(models, held_out, strict=True), tested)))
    tests = {key: held_out[0][key] for key in tested}
    return audited(model, tests, describe_split(recipe, datasets), **CARD_AUDIT)


def rebuild(name: str, root: Path, folder: Path) -> None:
    recipe, datasets = RECIPES[name], SOURCES[name].read(root)
    if recipe.crop and (aligner := folder / f"{recipe.crop}.safetensors").exists():
        recipe = replace(recipe, crop=str(aligner))
    folds = range(FOLDS if name == "eyes-cnn" else 1)  # a fifth of MRL's 30 people says too little
    models = [train(recipe, split(recipe, datasets, fold)[0], name=name) for fold in folds]
    carded(name, models, root).save(folder / f"{name}.safetensors")


if __name__ == "__main__":
    for chosen in sys.argv[3:] or SOURCES:
        rebuild(chosen, Path(sys.argv[1]), Path(sys.argv[2]))
