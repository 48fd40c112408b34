"""What a dataset says about where a face's parts lie."""

from collections.abc import Sequence

import numpy as np

from auditkit.datasets import Dataset
from auditkit.models.inputs import box_source, crop_attributes
from auditkit.models.predictor import Predictor
from auditkit.tasks import InputMap

EYES = ("left_eye_center", "right_eye_center")
_CORNERS = np.array([[0, 0, 1], [1, 0, 1], [0, 1, 1], [1, 1, 1]])


def eyes_of(dataset: Dataset) -> np.ndarray | None:
    """N×2×2 eye centres, if the dataset labels them."""
    if (
        dataset.points is not None
        and np.ndim(dataset.targets) == 3
        and {*EYES} <= {*dataset.points.available}
    ):
        return dataset.points.take(dataset.targets, EYES)
    columns = [f"{eye}_{axis}" for eye in EYES for axis in "xy"]
    if {*columns} <= {*dataset.attributes}:
        return dataset.attributes[columns].to_numpy(float, na_value=np.nan).reshape(-1, 2, 2)
    return None


def face_boxes(predictor: Predictor, dataset: Dataset, images: Sequence[np.ndarray]) -> np.ndarray | None:
    """N×4 left, top, right and bottom: the dataset's own boxes, or else those around what `crop` cuts out."""
    crop = predictor.preprocessing.crop
    if source := box_source(crop, dataset.attributes):
        return source.boxes(dataset.attributes)
    if crop is None:
        return None
    boxes = np.full((len(dataset), 4), np.nan)
    for box, patches in zip(
        boxes, crop.cut(images, crop_attributes(dataset, slice(None), crop)), strict=True
    ):
        if patches:
            corners = np.hstack(
                [to_source @ (_CORNERS * [*patch.shape[1::-1], 1]).T for patch, to_source in patches]
            )
            box[:] = *corners.min(axis=1), *corners.max(axis=1)
    return boxes


def in_input(points: np.ndarray, input_map: InputMap) -> np.ndarray:
    """N×K×2 source points in the pixels of the model's input."""
    return (points - input_map.to_source[:, None, :, 2]) @ np.linalg.inv(
        input_map.to_source[:, :, :2]
    ).swapaxes(1, 2)


def follows_points(predictor: Predictor, dataset: Dataset) -> bool:
    """Whether a corruption must say where it moved things."""
    crop = predictor.preprocessing.crop
    return predictor.task.locates or (crop is not None and box_source(crop, dataset.attributes) is not None)
