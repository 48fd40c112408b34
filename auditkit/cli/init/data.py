"""What the data holds, and which task its labels suggest."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from auditkit.analyses.framing.sample import Sample, balanced_rows, without_pairs
from auditkit.cli.init.toml_file import Entry
from auditkit.core.errors import InputError
from auditkit.datasets import Dataset, UnclearClassesError, drowsy_targets, load_dataset
from auditkit.datasets.filenames import legible
from auditkit.datasets.subject_names import name_pattern
from auditkit.stats import MIN_PEOPLE
from auditkit.tasks import Task

SMALL_IMAGES, LARGE_IMAGES = 480, 160  # on which settings are compared
SMALL_FRAME, SMALL_INPUT = 512**2, 96**2  # the most pixels of a small image, and of a small model's input
CLASS_ADVICE = "say which are drowsy and which alert with --class NAME=1 and --class NAME=0"


def named_classes(given: Sequence[str]) -> dict[str, int]:
    pairs = [text.rpartition("=") for text in given]
    if odd := ["".join(pair) for pair in pairs if not pair[0] or pair[2] not in ("0", "1")]:
        raise InputError(f"Found --class {odd[0]}; {CLASS_ADVICE}.")
    return {name: int(target) for name, _, target in pairs}


def load(path: Path, reading: dict[str, Any], stored: bool) -> Dataset:
    """`reading` are arguments of `load_dataset`. Only `stored` outputs can do without images."""
    try:
        dataset = load_dataset(path, **reading)
    except UnclearClassesError as error:
        raise InputError(f"{error} To init, {CLASS_ADVICE}.") from error
    if not (stored or dataset.has_images):
        raise InputError(
            f"{path} is a log without images; give the table of the model's outputs as the model."
        )
    return dataset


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
    text = f"{len(dataset):,} {'images' if dataset.has_images else 'rows'} of {people}, read as {format}"
    if task == "drowsiness":
        for target, word in ((1, "drowsy"), (0, "alert")):
            ids = dataset.ids[dataset.targets == target]
            text += f"; {len(ids):,} {word}" + (
                f", such as {ids[0]}" if len(ids) and dataset.has_images else ""
            )
    elif dataset.points is not None:
        text += f"; points: {dataset.points.name}"
    return " ".join(
        [f"{text}. Attributes: {', '.join(dataset.attributes.columns) or 'none'}.", *dataset.notes]
    )


def subject_advice(dataset: Dataset) -> Iterator[Entry]:
    if dataset.subjects is None and not dataset.has_images:
        yield Entry({"columns": {"subject": "driver"}}, "No check can pass without subjects.", example=True)
    elif dataset.subjects is None:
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


def alarm_advice(task: Task, datasets: Iterable[Dataset]) -> Iterator[Entry]:
    if task.name == "drowsiness" and any(dataset.times is not None for dataset in datasets):
        why = (
            "The data has times. Give the rule that sounds your alarm, and the audit also measures missed episodes "
            "and false alarms an hour:"
        )
        yield Entry({"alarm": {"type": "sustained", "seconds": 1.0}}, why, example=True)
        yield Entry({"alarm": {"type": "perclos", "window": 60, "above": 0.15}}, "Or:", example=True)


def search_sample(task: Task, name: str, dataset: Dataset) -> Sample:
    """The readable images on which settings are compared."""
    prepared = task.prepare({name: dataset}, name)[name]
    chosen = without_pairs(prepared.select(balanced_rows(prepared, SMALL_IMAGES)))
    sizes = np.ones((len(chosen), 2), int)
    if chosen.has_images:
        if any(image is not None and image[..., 0].size > SMALL_FRAME for image in chosen.read(slice(4))):
            chosen = chosen.select(balanced_rows(chosen, LARGE_IMAGES))
        sizes = np.array([(0, 0) if image is None else image.shape[1::-1] for image in chosen.read()])
        if not sizes.any():
            raise InputError(f"None of the images of {name} that were tried could be read; check the files.")
        chosen, sizes = chosen.select(sizes[:, 0] > 0), sizes[sizes[:, 0] > 0]
    people = pd.factorize(chosen.ids if chosen.subjects is None else chosen.subjects)[0]
    # A guess needs some measure of noise, and too few people give none.
    return Sample(name, chosen, people if people.max() + 1 >= MIN_PEOPLE else np.arange(len(chosen)), sizes)
