"""What a dataset's images show: colour or grey, and a whole face or only a part of one."""

import numpy as np

from auditkit.corruptions.eyes import show_whole_faces
from auditkit.corruptions.protocol import Content
from auditkit.datasets import Dataset
from auditkit.evaluation.geometry import eyes_of
from auditkit.evaluation.results import CleanResult
from auditkit.models.crops import Zoom
from auditkit.models.inputs import box_source
from auditkit.models.predictor import Predictor

LOOKED_AT = 200  # images of a dataset
TINT = 2  # the mean difference between channels, in grey levels, that compression may give a grey image


def content_of(predictor: Predictor, clean: CleanResult) -> set[Content]:
    faces = _some_faces(clean)
    found = {
        Content.TIMES: clean.dataset.times is not None,
        Content.COLOUR: _in_colour(faces),
        Content.WHOLE_FACE: _are_whole(faces, predictor, clean.dataset),
    }
    return {content for content, shown in found.items() if shown}


def shows_skin(predictor: Predictor, clean: CleanResult) -> bool:
    """Whether the model's crops show the cheeks in colour. A grey image may be infrared, which pales all skin."""
    faces, one_crop = _some_faces(clean), predictor.preprocessing.views == 1
    return one_crop and _in_colour(faces) and _are_whole(faces, predictor, clean.dataset)


def _some_faces(clean: CleanResult) -> np.ndarray:
    rows = np.flatnonzero(clean.viewed & clean.clean.readable)
    # The keys follow the samples, so the order of the rows changes nothing.
    return np.asarray(clean.faces[np.sort(rows[np.argsort(clean.keys[rows])[:LOOKED_AT]])])


def _in_colour(faces: np.ndarray) -> bool:
    """A dataset has colour if any of its images has, or if none could be looked at."""
    red, green, blue = np.moveaxis(faces, 3, 0)
    spread = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    return not len(faces) or bool(spread.mean(axis=(1, 2)).max() > TINT)


def _are_whole(faces: np.ndarray, predictor: Predictor, dataset: Dataset) -> bool:
    """Only a task that needs a single part of the face can be given patches.

    Its images show whole faces if the dataset or `crop` locates faces in them, or else if they look like faces.
    """
    located = (
        eyes_of(dataset) is not None
        or not isinstance(predictor.preprocessing.crop, Zoom | None)
        or box_source(None, dataset.attributes) is not None
    )
    return not len(faces) or len(predictor.task.needs) != 1 or located or show_whole_faces(list(faces))
