"""Measured traits of appearance, such as brightness and head roll, by which results can be grouped."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from auditkit import similarity
from auditkit.datasets import Dataset
from auditkit.evaluation.content import shows_skin
from auditkit.evaluation.geometry import eyes_of
from auditkit.evaluation.results import CleanResult
from auditkit.models.predictor import Predictor


def measure_traits(result: CleanResult, predictor: Predictor) -> pd.DataFrame:
    """A row for each sample; NaN for one that was not viewed, and for skin that cannot be seen."""
    rows = np.flatnonzero(result.viewed & result.clean.readable)
    dataset = result.dataset.select(rows)
    table = similarity.traits(result.faces.view(rows), eyes_of(dataset), _noses(dataset))
    if not shows_skin(predictor, result):
        table["skin_lightness"] = np.nan
    return table.set_axis(rows).reindex(pd.RangeIndex(len(result.dataset)))


def measurable_traits(datasets: Iterable[Dataset]) -> list[str]:
    """The traits that some of these datasets may have. The head's pose needs labelled points.

    Whether skin can be seen is known only once the images are read.
    """
    with_eyes = [dataset for dataset in datasets if eyes_of(dataset) is not None]
    possible = {"roll": bool(with_eyes), "yaw": any(_noses(each) is not None for each in with_eyes)}
    return [name for name in similarity.TRAITS if possible.get(name, True)]


def _noses(dataset: Dataset) -> np.ndarray | None:
    if dataset.points is None or np.ndim(dataset.targets) != 3 or "nose_tip" not in dataset.points.available:
        return None
    return dataset.points.take(dataset.targets, ["nose_tip"])[:, 0]
