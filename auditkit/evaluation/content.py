"""What a dataset's images show: colour or grey, and a whole face or only a part of one."""

import numpy as np

from auditkit.corruptions.eyes import show_whole_faces
from auditkit.corruptions.protocol import Content
from auditkit.evaluation.geometry import eyes_of
from auditkit.evaluation.results import CleanResult
from auditkit.models.crops import Zoom
from auditkit.models.inputs import box_source
from auditkit.models.predictor import Predictor

LOOKED_AT = 200  # images of a dataset
TINT = 2  # the mean difference between channels, in grey levels, that compression may give a grey image


def content_of(predictor: Predictor, clean: CleanResult) -> set[Content]:
    """A dataset has colour if any of its images has.

    Only a task that needs a single part of the face can be given patches. Its images show whole faces if the
    dataset or `crop` locates faces in them, or else if they look like faces.
    """
    rows = np.flatnonzero(clean.viewed & clean.clean.readable)
    if not len(rows):
        return set(Content) - ({Content.TIMES} if clean.dataset.times is None else set())
    # The keys follow the samples, so the order of the rows changes nothing.
    faces = np.asarray(clean.faces[np.sort(rows[np.argsort(clean.keys[rows])[:LOOKED_AT]])])
    located = (
        eyes_of(clean.dataset) is not None
        or not isinstance(predictor.preprocessing.crop, Zoom | None)
        or box_source(None, clean.dataset.attributes) is not None
    )
    found = {
        Content.TIMES: clean.dataset.times is not None,
        Content.COLOUR: np.ptp(faces, axis=3).mean(axis=(1, 2)).max() > TINT,
        Content.WHOLE_FACE: len(predictor.task.needs) != 1 or located or show_whole_faces(list(faces)),
    }
    return {content for content, shown in found.items() if shown}


def shows_skin(predictor: Predictor, clean: CleanResult) -> bool:
    """Whether the model's crops show the cheeks in colour. A grey image may be infrared, which pales all skin."""
    return predictor.preprocessing.views == 1 and content_of(predictor, clean) >= {
        Content.COLOUR,
        Content.WHOLE_FACE,
    }
