"""`crop=`: cutting each image to a box, which is fixed or comes from the dataset, its labels or a detector."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from PIL import Image

from auditkit.core.errors import InputError, first_line
from auditkit.datasets import BOX
from auditkit.datasets.images import as_picture
from auditkit.models.backends import names_a_model
from auditkit.models.detector_file import DetectorFile
from auditkit.models.outputs import filled

Patch = tuple[np.ndarray, np.ndarray]  # uint8 H×W×C, and the 2×3 map from its pixels to the source's
LABELS = "labelled points"  # the column in which `LabelBox` is given each sample's K×2 keypoints


@runtime_checkable
class Crop(Protocol):
    views: ClassVar[int]

    def cut(self, images: Sequence[np.ndarray], attributes: pd.DataFrame) -> list[list[Patch]]:
        """`views` patches of each image, or none where there is no face."""


def alike(images: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The positions of the images of each shape, and those images as one array."""
    shapes: dict[tuple[int, ...], list[int]] = {}
    for position, image in enumerate(images):
        shapes.setdefault(image.shape, []).append(position)
    return ((np.array(same), np.array([images[position] for position in same])) for same in shapes.values())


def detected(
    function: Callable[[np.ndarray], Any], images: Sequence[np.ndarray], shape: tuple[int, ...]
) -> np.ndarray:
    """N×`shape` numbers from a user's function of RGB images."""
    found = np.full((len(images), *shape), np.nan)
    for positions, batch in alike(images):
        try:
            rows = function(batch.repeat(3 // batch.shape[3], axis=3))
            values = np.asarray(filled(rows, shape) if isinstance(rows, list) else rows, dtype=float)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The function in crop= failed ({first_line(error)}); it must take a batch of uint8 N×H×W×3 "
                f"images and give {'×'.join(map(str, shape))} numbers for each, or NaN for no face."
            ) from error
        last = shape[-1], found[0].size  # the size alone would let N×2×K pass for N×K×2
        if values.size != found[positions].size or values.squeeze().shape[-1] not in last:
            raise InputError(
                f"The function in crop= gave shape {values.shape} for {len(batch)} images, where "
                f"{(len(batch), *shape)} was expected; a detector gives left, top, right and bottom, landmarks "
                "go through Aligner or Eyes with their points=, and NaN stands for no face."
            )
        found[positions] = values.reshape(-1, *shape)
    return _in_pixels(found)


def _in_pixels(coordinates: np.ndarray) -> np.ndarray:
    if np.isfinite(coordinates).any() and 0 < np.nanmax(coordinates) <= 1.5:
        raise InputError(
            "The coordinates for crop= are all under 2; give them in pixels, not as fractions of the image."
        )
    return coordinates


def warped(image: np.ndarray, to_source: np.ndarray, width: int, height: int) -> Patch:
    """The patch that a map picks out, black where it leaves the image."""
    picture = as_picture(image)
    # Pillow puts whole numbers at the corners of pixels, and we at their centres.
    shifted = np.column_stack([to_source[:, :2], to_source[:, 2] + 0.5 - to_source[:, :2].sum(axis=1) / 2])
    patch = picture.transform(
        (width, height), Image.Transform.AFFINE, shifted.ravel().tolist(), Image.Resampling.BILINEAR
    )
    return np.atleast_3d(np.asarray(patch)), to_source


def _boxed(
    images: Sequence[np.ndarray], boxes: np.ndarray, margin: float, square: bool = False, down: float = 0.0
) -> list[list[Patch]]:
    extent = boxes[:, 2:] - boxes[:, :2]
    if (extent < 0).any():
        raise InputError(
            f"Found the box {boxes[(extent < 0).any(axis=1)][0]}; give left, top, right and bottom."
        )
    if square:
        padding = (extent.max(axis=1, keepdims=True) - extent) / 2
        boxes, extent = boxes + np.hstack([-padding, padding]), extent + 2 * padding
    boxes = boxes + margin * np.hstack([-extent, extent]) + down * extent[:, 1:] * [0, 1, 0, 1]
    patches: list[list[Patch]] = []
    for image, box in zip(images, np.rint(boxes), strict=True):
        left, top, right, bottom = box
        # A box that reaches far past the image is as good as a miss, and must not fill the memory.
        height, width = image.shape[:2]
        overlaps = max(left, 0) < min(right, width) and max(top, 0) < min(bottom, height)
        if not (overlaps and right - left <= 4 * width and bottom - top <= 4 * height):
            patches.append([])
            continue
        picture = as_picture(image).crop(tuple(box))
        patches.append([(np.atleast_3d(np.asarray(picture)), np.array([[1, 0, left], [0, 1, top]]))])
    return patches


@dataclass(frozen=True)
class Box:
    """Crop to the dataset's own face boxes, which are in source pixels.

    Args:
        columns: Four attributes (left, top, right, bottom), their common prefix, or one that holds all four.
        margin: Added on each side, as a share of the box's width or height.
        square: Whether the shorter side is first lengthened to the longer.
        down: Moves the box down by this share of its height, or up if negative.
    """

    columns: str | Sequence[str] = BOX
    margin: float = 0.0
    square: bool = False
    down: float = 0.0
    views: ClassVar[int] = 1

    def names(self, attributes: pd.DataFrame) -> list[str]:
        if isinstance(self.columns, str) and self.columns in attributes:
            return [self.columns]
        prefixed = [name.replace("box", str(self.columns)) for name in BOX]
        names = prefixed if isinstance(self.columns, str) else list(self.columns)
        if len(names) != 4 or not {*names} <= {*attributes}:
            raise InputError(f"crop= needs the attributes {names}, and the dataset has {list(attributes)}.")
        return names

    def boxes(self, attributes: pd.DataFrame) -> np.ndarray:
        """N×4, NaN where there is none."""
        names = self.names(attributes)
        if len(names) == 4:
            return attributes[names].to_numpy(float, na_value=np.nan)
        cells = [box if np.ndim(box) or pd.notna(box) else [np.nan] * 4 for box in attributes[names[0]]]
        if any(np.shape(box) != (4,) for box in cells):
            raise InputError(f"Each value of {names[0]!r} must be four numbers: left, top, right and bottom.")
        return np.array(cells, dtype=float).reshape(-1, 4)

    def cut(self, images: Sequence[np.ndarray], attributes: pd.DataFrame) -> list[list[Patch]]:
        return _boxed(images, _in_pixels(self.boxes(attributes)), self.margin, self.square, self.down)


@dataclass(frozen=True)
class LabelBox:
    """Crop to the square around each face's labelled keypoints, for data without boxes.

    That tells a keypoint model where the face is and how large, so its results are optimistic, as the report says.

    Args:
        margin: Added on each side, as a share of the square's side.
        down: Moves the square down by this share of its side, or up if negative.
    """

    margin: float = 0.25
    down: float = 0.0
    views: ClassVar[int] = 1

    def cut(self, images: Sequence[np.ndarray], attributes: pd.DataFrame) -> list[list[Patch]]:
        if LABELS not in attributes:
            raise InputError(
                "Found a crop around the labelled keypoints, for images that have none; give another crop=."
            )
        corners = [np.hstack([np.fmin.reduce(each), np.fmax.reduce(each)]) for each in attributes[LABELS]]
        return _boxed(images, np.reshape(corners, (-1, 4)), self.margin, True, self.down)


@dataclass(frozen=True)
class Zoom:
    """Crop to the middle of each image, for a model that was trained on tighter crops.

    Args:
        factor: How many times the middle is enlarged. Under 1, black borders are added.
        square: Whether the image is first padded to a square.
        down: Moves the middle down by this share of the image's height, or up if negative.
    """

    factor: float
    square: bool = False
    down: float = 0.0
    views: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if not 0.25 < self.factor < np.inf:
            raise InputError(f"Found factor={self.factor}; give a zoom of over 0.25, such as 1.5.")

    def cut(self, images: Sequence[np.ndarray], attributes: pd.DataFrame) -> list[list[Patch]]:
        boxes = np.reshape([(0, 0, *image.shape[1::-1]) for image in images], (-1, 4))
        return _boxed(images, boxes, (1 / self.factor - 1) / 2, self.square, self.down)


@dataclass(frozen=True)
class Detector:
    """Crop to the boxes that a face detector finds.

    Args:
        find: A function from uint8 N×H×W×3 RGB images to N×4 boxes in pixels: left, top, right and bottom, or
            NaN for no face. Or the file of a YOLO detector, whose most confident box is taken.
        margin: Added on each side, as a share of the box's width or height.
        classes: The names of the file's classes to crop to. By default those with "face" in them, or else all.
        square: Whether the shorter side is first lengthened to the longer.
        down: Moves the box down by this share of its height, or up if negative.
    """

    find: Callable[[np.ndarray], Any] | str | os.PathLike[str]
    margin: float = 0.0
    classes: Sequence[str] | None = None
    square: bool = False
    down: float = 0.0
    views: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if isinstance(self.find, str | os.PathLike):
            object.__setattr__(self, "find", DetectorFile.open(self.find, self.classes))
        elif self.classes is not None:
            raise InputError("Found classes= with a function, which gives no classes; leave it out.")

    def locate(self, images: Sequence[np.ndarray], attributes: pd.DataFrame) -> np.ndarray:
        """N×4 boxes, in source pixels."""
        assert callable(self.find)
        return detected(self.find, images, (4,))

    def cut_at(self, images: Sequence[np.ndarray], boxes: np.ndarray) -> list[list[Patch]]:
        return _boxed(images, boxes, self.margin, self.square, self.down)

    def cut(self, images: Sequence[np.ndarray], attributes: pd.DataFrame) -> list[list[Patch]]:
        return self.cut_at(images, self.locate(images, attributes))


def as_crop(crop: Any) -> Crop | None:
    """What a user's `crop=` stands for."""
    if crop is None or isinstance(crop, Crop):
        return crop
    if isinstance(crop, os.PathLike) or (isinstance(crop, str) and names_a_model(crop)):
        return Detector(crop)
    if isinstance(crop, str | list | tuple):
        return Box(crop)
    if not callable(crop):
        raise InputError(
            f'Found crop={crop!r}; give "box", a detector\'s function or file, a Zoom, an Aligner or Eyes.'
        )
    return Detector(crop)
