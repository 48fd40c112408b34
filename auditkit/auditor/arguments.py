"""Reading the arguments of `Auditor.run`, so that a mistake shows before any model runs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from auditkit import attacks as attack_kinds
from auditkit import corruptions as corruption_kinds
from auditkit.auditor.ledger import Ledger
from auditkit.auditor.pictures import FACES
from auditkit.auditor.pipeline import Pipeline
from auditkit.core.caveats import Code, caveat
from auditkit.core.conditions import CLEAN
from auditkit.core.errors import InputError, unknown
from auditkit.datasets import Dataset
from auditkit.models import Predictions


def named_datasets(datasets: Any, argument: str) -> dict[str, Dataset]:
    if isinstance(datasets, Dataset):
        datasets = {"data": datasets}
    elif argument == "train" and isinstance(datasets, list | tuple):
        datasets = {str(position): dataset for position, dataset in enumerate(datasets)}
    if not isinstance(datasets, Mapping) or not datasets:
        raise InputError(
            f'Found no dataset in {argument}; give a dict such as {{"night": load_dataset(path)}}.'
        )
    for name, dataset in datasets.items():
        if not isinstance(name, str) or not name or not isinstance(dataset, Dataset):
            found = f"{name!r}: {type(dataset).__name__}"
            raise InputError(
                f"Found {found} in {argument}; give each Dataset a name, and read paths with load_dataset."
            )
    return dict(datasets)


def check_settings(datasets: Mapping[str, Dataset], reference: str, faces: str, **counts: int | None) -> None:
    if reference not in datasets:
        raise unknown("reference dataset", reference, datasets)
    if faces not in FACES:
        raise unknown("faces setting", faces, FACES)
    for name, count in counts.items():
        least = 0 if name == "seed" else 1
        if (count is not None or name == "seed") and not (
            isinstance(count, int | np.integer) and count >= least
        ):
            raise InputError(f"Found {name}={count!r}; give a whole number of {least} or more.")


def perturbations(
    ledger: Ledger, pipeline: Pipeline, attacks: Any, corruptions: Any
) -> tuple[list[Any], list[Any]]:
    if isinstance(model := pipeline.model, Predictions):
        if attacks or corruptions:
            raise InputError(
                "Stored predictions cannot be attacked or corrupted; leave out attacks and corruptions."
            )
        ledger.note(caveat(Code.STORED_NOT_PERTURBED))
        return [], []
    chosen, skipped = attack_kinds.resolve(attacks, model)
    if pipeline.preprocessing.views > 1:  # the model sees nothing but the eyes
        chosen = [replace(each, mask=(0, 0, 1, 1)) if each.mask == "eyes" else each for each in chosen]
    attack_kinds.check(chosen, pipeline.task)
    for noted in skipped:
        ledger.note(noted)
    corrupting = corruption_kinds.resolve(corruptions)
    if taken := {each.name for each in corrupting} & {CLEAN, *(attack.name for attack in chosen)}:
        raise InputError(f"Two conditions are called {min(taken)!r}; give the corruption another name.")
    return chosen, corrupting
