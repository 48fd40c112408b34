"""What the data holds, and which task its labels suggest."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from auditkit.cli.init.toml_file import Entry
from auditkit.core.errors import InputError
from auditkit.datasets import BOX, Dataset, UnclearClassesError, drowsy_targets, load_dataset
from auditkit.datasets.filenames import legible
from auditkit.datasets.subject_names import name_pattern
from auditkit.stats import MIN_PEOPLE

SEARCH_IMAGES = 160  # images on which settings are compared
CLASS_ADVICE = "say which are drowsy and which alert with --class NAME=1 and --class NAME=0"


def named_classes(given: Sequence[str]) -> dict[str, int]:
    pairs = [text.rpartition("=") for text in given]
    if odd := ["".join(pair) for pair in pairs if not pair[0] or pair[2] not in ("0", "1")]:
        raise InputError(f"Found --class {odd[0]}; {CLASS_ADVICE}.")
    return {name: int(target) for name, _, target in pairs}


def load(path: Path, classes: dict[str, int]) -> Dataset:
    try:
        return load_dataset(path, classes=classes or None)
    except UnclearClassesError as error:
        raise InputError(f"{error} To init, {CLASS_ADVICE}.") from error


def dataset_names(paths: Sequence[Path]) -> list[str]:
    """A bare TOML key for each path."""
    stems = [re.sub(r"[^A-Za-z0-9_-]+", "_", path.resolve().stem).strip("_") or "data" for path in paths]
    return [stem if stems.count(stem) == 1 else f"{stem}_{place}" for place, stem in enumerate(stems, 1)]


def suggested_task(name: str, dataset: Dataset) -> str:
    if dataset.targets is None:
        raise InputError(
            f"Found no labels in {name}; sort its images into a folder for each class or person, "
            "or give a table with an image and a label column."
        )
    if dataset.targets.ndim > 1:
        return "keypoints"
    if dataset.subjects is not None and np.array_equal(dataset.targets.astype(str), dataset.subjects):
        return "recognition"
    try:
        drowsy_targets(dataset.targets)
    except UnclearClassesError:
        if len(labels := np.unique(dataset.targets).tolist()) < MIN_PEOPLE:
            raise InputError(
                f"Found the classes {', '.join(map(str, labels))} in {name}; {CLASS_ADVICE}, "
                "or give --task recognition if they are people."
            ) from None
        return "recognition"
    return "drowsiness"


def describe(dataset: Dataset, task: str, format: str) -> str:
    """`dataset` has the targets that the task made of its labels."""
    people = "unknown people" if dataset.subjects is None else f"{len(set(dataset.subjects)):,} people"
    text = f"{len(dataset):,} images of {people}, read as {format}"
    if task == "drowsiness":
        for target, word in ((1, "drowsy"), (0, "alert")):
            ids = dataset.ids[dataset.targets == target]
            text += f"; {len(ids):,} {word}" + (f", such as {ids[0]}" if len(ids) else "")
    elif dataset.points is not None:
        text += f"; points: {dataset.points.name}"
    return " ".join(
        [f"{text}. Attributes: {', '.join(dataset.attributes.columns) or 'none'}.", *dataset.notes]
    )


def subject_advice(dataset: Dataset) -> Iterator[Entry]:
    if dataset.subjects is None:
        why = "Without subjects, findings are provisional and no check can pass. If no one appears twice:"
        yield Entry({"subjects": "distinct"}, why, example=True)
        pattern = name_pattern([legible(Path(path).name) for path in set(dataset.paths) if path])
        why = "Or, if the file names say who is who:"
        if pattern is None:
            why = (
                "Or, if the file names say who is who. This ends the name at the first underscore, which would "
                "merge Ann_Lee_1 with Ann_Roe_1, so check that it keeps your people apart:"
            )
        yield Entry({"pattern": pattern or "{subject}_*"}, why, example=True)


def has_boxes(dataset: Dataset) -> bool:
    return {*BOX} <= {*dataset.attributes}


def search_sample(dataset: Dataset) -> Dataset:
    """About `SEARCH_IMAGES` images, as many of each class, or a few of each of some people."""
    rows = np.random.default_rng(0).permutation(len(dataset))
    if dataset.targets.ndim == 1:
        labels = pd.Series(pd.factorize(dataset.targets[rows])[0])
        each = max(SEARCH_IMAGES // labels.nunique(), 4)
        # Labels with several images come first, as one image gives recognition nothing to match.
        rank = labels.groupby(labels).transform("size").clip(upper=2)
        order = labels.to_frame("label").assign(rank=-rank).sort_values(["rank", "label"], kind="stable")
        rows = rows[order.groupby("label").head(each).index]
    sample = dataset.select(np.sort(rows[:SEARCH_IMAGES]))
    return sample.replace(pairs=None, attributes=sample.attributes.drop(columns="role", errors="ignore"))
