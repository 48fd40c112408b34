"""The arguments of `Auditor.run` that can be checked without a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from auditkit.analyses import Analysis
from auditkit.core.errors import InputError, unknown
from auditkit.datasets import Dataset
from auditkit.report.schema import TIME_COLUMNS

FACES = ("blur", "none", "original")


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
    if all(dataset.times is None for dataset in datasets.values()):
        return dict(datasets)
    return {name: _without_time_attributes(dataset) for name, dataset in datasets.items()}


def _without_time_attributes(dataset: Dataset) -> Dataset:
    """Beside data with times, `clip` and `time` are the report's own columns."""
    renamed = {name: f"{name}_attribute" for name in TIME_COLUMNS if name in dataset.attributes}
    return dataset.replace(attributes=dataset.attributes.rename(columns=renamed)) if renamed else dataset


def whole_number(name: str, value: Any, least: int) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"Found {name}={value!r}; give a whole number of {least} or more.")
    return int(value)


def checked_faces(faces: str) -> str:
    if faces not in FACES:
        raise unknown("faces setting", faces, FACES)
    return faces


def checked_tags(tags: Any) -> dict[str, str]:
    if tags is None:
        return {}
    if not isinstance(tags, Mapping) or not all(isinstance(each, str) for each in (*tags, *tags.values())):
        raise InputError(f'Found tags={tags!r}; give text for each name and value, as in {{"build": "41"}}.')
    return dict(tags)


def checked_pool(pool: Any) -> Dataset | None:
    if pool is not None and not isinstance(pool, Dataset):
        raise InputError(
            f"Found a pool of type {type(pool).__name__}; give a Dataset, as from load_dataset(path)."
        )
    return pool


def chosen_analyses(analyses: str | Sequence[str] | None) -> frozenset[Analysis]:
    known = [str(each) for each in Analysis]
    if analyses is None:
        return frozenset(Analysis)
    names = [analyses] if isinstance(analyses, str) else list(analyses)
    for name in names:
        if name not in known:
            raise unknown("analysis", name, known)
    return frozenset(map(Analysis, names))
