"""From the objects that a labelling tool marked in some images, to a dataset with a sample for each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets.classes import meaning
from auditkit.datasets.dataset import BOX, Dataset
from auditkit.datasets.readers.coordinate_columns import scheme_for
from auditkit.datasets.readers.folders import split_attribute
from auditkit.datasets.readers.request import Request, left_out

NO_BOX = (np.nan,) * 4


@dataclass(frozen=True, eq=False)
class LabelledObject:
    image: str  # its path from the root
    name: str  # of its class
    box: Sequence[float] = NO_BOX  # left, top, right and bottom, in pixels
    points: np.ndarray | None = None  # K×2 pixels, NaN where unlabelled


def object_dataset(
    objects: Sequence[LabelledObject],
    images: Sequence[str],
    request: Request,
    point_names: Sequence[str] | None = None,
    **known: Any,
) -> Dataset:
    """The targets are the classes or, as in a table, the keypoints if they are asked for or no class is a state.

    `images` are all that the export holds, with or without an object.
    """
    if not objects:
        raise InputError(
            f"Found no labelled object in {request.path}; export it again, with its annotations."
        )
    # An object that is listed twice would count twice.
    objects = list(
        {(each.image, each.name, str(each.box), str(each.points)): each for each in objects}.values()
    )
    pointed = [each for each in objects if each.points is not None]
    has_states = request.classes or any(meaning(name) is not None for name in {each.name for each in objects})
    targets: Any = [each.name for each in objects]
    if request.points is not None or (pointed and not has_states):
        objects, targets = pointed, _keypoints(pointed, request)
        known["points"] = scheme_for(targets.shape[1], request.points or point_names, request.path)
    files = [each.image for each in objects]
    boxes = np.array([each.box for each in objects], float)
    boxes[~(boxes[:, 2:] > boxes[:, :2]).all(axis=1)] = np.nan
    attributes = pd.DataFrame(split_attribute(files), index=range(len(files)))
    if np.isfinite(boxes).any():
        attributes[list(BOX)] = boxes
    notes = [*known.pop("notes", []), *left_out(sorted({*images} - {*files}), "nothing is labelled in it")]
    return request.dataset(files, targets, attributes=attributes, notes=notes + _repeats(files), **known)


def _keypoints(objects: Sequence[LabelledObject], request: Request) -> np.ndarray:
    shapes = [each.points for each in objects if each.points is not None]
    if len(counts := sorted(set(map(len, shapes)))) != 1:
        found = " and ".join(map(str, counts)) or "no"
        raise InputError(
            f"Found objects with {found} keypoints in {request.path}; expected one point scheme."
        )
    return np.stack(shapes)


def _repeats(files: list[str]) -> list[str]:
    """Notes on samples that share an image, or the image from which Roboflow made them."""
    notes = []
    if crowded := [name for name, count in Counter(files).items() if count > 1]:
        notes.append(
            f"Each labelled object is a sample, and {len(crowded)} of the images hold several, such as {crowded[0]}; "
            'without crop="box", the model gives one answer for all of an image\'s objects.'
        )
    sources = Counter(name.rpartition("/")[2].partition(".rf.")[0] for name in {*files} if ".rf." in name)
    if copies := sum(sources.values()) - len(sources):
        notes.append(
            f"{copies} of the images have another's name before .rf., as Roboflow's augmented copies do; "
            'they are not distinct people, and pattern="{subject}.rf.*" keeps them together.'
        )
    return notes
