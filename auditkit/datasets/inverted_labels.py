"""Many datasets number the drowsy class 0. Read as they stand, their misses would count as false alarms."""

import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from auditkit.datasets.classes import FLAGS, UnclearClassesError, class_key, meaning, read_class
from auditkit.datasets.dataset import Dataset
from auditkit.datasets.logs import factorized

MOST_SPELLINGS = 20  # of drowsy and alert, in one column
NEARLY_ALL = 0.95  # A column or a folder may tell of something else, such as the mouth.


class _Witness(NamedTuple):
    name: str
    classes: np.ndarray  # of each sample, by its account; NaN where it gives none
    tolerated: float  # the share of the labels that it may contradict


def refuse_inverted_labels(dataset: Dataset, in_names: pd.Series | None, place: object) -> None:
    """`in_names` are the classes that a published naming scheme gives, and `place` is where the data lies."""
    if np.ndim(dataset.targets) != 1 or np.isnan(labels := _classes(dataset.targets, read_class)).any():
        return
    witnesses = (
        [] if in_names is None else [_Witness("the file names say", _classes(in_names, read_class), 0.5)]
    )
    if np.ptp(labels) and np.isnan(_classes(dataset.targets[:1], meaning)).all():  # only numbers are in doubt
        witnesses += [_Witness(name, _classes(words, meaning), NEARLY_ALL) for name, words in _words(dataset)]
    for witness in witnesses:
        if (witness.classes == 1 - labels).mean() > witness.tolerated:
            raise UnclearClassesError(
                f"The labels in {place} are the opposite of what {witness.name}; 1 means drowsy here, so give "
                "classes={0: 1, 1: 0} if yours means open, or classes={0: 0, 1: 1} to keep them."
            )


def _words(dataset: Dataset) -> Iterator[tuple[str, pd.Series]]:
    for name, cells in dataset.attributes.items():
        if pd.api.types.infer_dtype(cells) in ("string", "categorical"):
            yield f"the column {name} says", cells
    if dataset.has_images:
        codes, paths = factorized(pd.Series(dataset.paths).fillna(""))
        places, folders = factorized(pd.Series([os.path.dirname(path) for path in paths]))
        yield "the folders say", pd.Series([_folder_word(folder) for folder in folders]).iloc[places[codes]]


def _folder_word(folder: str) -> str:
    """Its name or, for a yes or a no such as eyes_open/yes, what that says of the folder above."""
    above, name = os.path.split(folder)
    flag, asked = FLAGS.get(class_key(name)), meaning(os.path.basename(above))
    if flag is None or asked is None:
        return name
    return "drowsy" if flag == asked else "alert"


def _classes(values: Any, read: Callable[[object], int | None]) -> np.ndarray:
    codes, names = factorized(values)
    known = [*map(read, names.tolist())] if len(names) <= MOST_SPELLINGS else [None] * len(names)
    return np.array([*known, None], np.float32)[codes]
