"""`crop=` by landmarks: an upright face, or its two eyes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError, unknown
from auditkit.datasets import PointScheme, point_scheme
from auditkit.models.crops import Patch, detected, warped
from auditkit.models.predictor import HasPredictor, Predictor, live_predictor

EYES = ("right_eye_center", "left_eye_center")  # from the image's left
MOUTH = ("mouth_right_corner", "mouth_left_corner")
FIVE = (*EYES, "nose_tip", *MOUTH)
# The distance between the eyes over that to the mouth, at about 45 and 65 degrees of yaw. From the front it is 0.9.
TURNED, PROFILE = 0.65, 0.4
# Where ArcFace puts those five points in its 112-pixel square, as x + yi.
ARCFACE = np.array(
    [38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j]
)


def _patch(image: np.ndarray, origin: complex, step: complex, side: int) -> Patch:
    """A square whose first pixel lies at `origin`, and the next one along at `origin + step`."""
    to_source = np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
    return warped(image, to_source, side, side)


def _centred(image: np.ndarray, centre: complex, level: complex, side: float) -> Patch:
    # At the source's own resolution, so that the resize that follows can smooth it.
    pixels = int(np.clip(round(side), 2, 2 * max(image.shape)))
    return _patch(image, centre - level * (1 + 1j) * (pixels - 1) / 2, level, pixels)


@dataclass(frozen=True)
class _Landmarks:
    landmarks: HasPredictor | Predictor | Callable[[np.ndarray], Any]
    points: str | Sequence[str] | PointScheme | None = None

    def __post_init__(self) -> None:
        predictor = live_predictor(self.landmarks)
        if not (predictor.task.locates if predictor else callable(self.landmarks) and self.points):
            raise InputError(
                "Give landmarks as an Auditor of a Keypoints model, or as a function with its points=."
            )
        self.scheme.matrix(EYES)

    @property
    def scheme(self) -> PointScheme:
        predictor: Any = live_predictor(self.landmarks)
        return point_scheme(self.points or predictor.task.points)

    def locate(self, images: Sequence[np.ndarray], attributes: pd.DataFrame) -> np.ndarray:
        """N×K×2, in source pixels."""
        if callable(self.landmarks):
            return detected(self.landmarks, images, (len(self.scheme), 2))
        predictor = live_predictor(self.landmarks)
        assert predictor is not None
        found = np.full((len(images), len(self.scheme), 2), np.nan)
        with predictor.model.evaluating():
            for positions, points in replace(predictor, batch_size=64).predict_images(images, attributes):
                found[positions] = points
        return found

    def cut(self, images: Sequence[np.ndarray], attributes: pd.DataFrame) -> list[list[Patch]]:
        return self.cut_at(images, self.locate(images, attributes))

    def cut_at(self, images: Sequence[np.ndarray], points: np.ndarray) -> list[list[Patch]]:
        eyes = self.scheme.take(points, EYES) @ [1, 1j]
        return [
            self._patches(image, own, *pair) if np.isfinite(own).all() and pair[0] != pair[1] else []
            for image, own, pair in zip(images, points, eyes, strict=True)
        ]

    def _patches(self, image: np.ndarray, points: np.ndarray, first: complex, second: complex) -> list[Patch]:
        raise NotImplementedError


@dataclass(frozen=True)
class Aligner(_Landmarks):
    """Crop to an upright face.

    Args:
        landmarks: An `Auditor` of a keypoint model, or a function from uint8 N×H×W×3 RGB images to N×K×2 pixels,
            NaN for no face.
        points: The function's point scheme, such as "celeba5".
        template: "level" (Haq and others) turns the eyes level, and takes the square around the landmarks.
            In a profile, it puts the mouth below the eyes instead.
            "arcface" fits five points to ArcFace's 112-pixel square.
        margin: For "level", added on each side as a share of the landmarks' extent. By default 0.1 if they
            outline the jaw, and otherwise 0.5.
        down: For "level", moves the square towards the chin by this share of the landmarks' extent.
    """

    template: str = "level"
    margin: float | None = None
    down: float = 0.0
    views: ClassVar[int] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.template not in ("level", "arcface"):
            raise unknown("template", self.template, ("level", "arcface"))
        if self.template == "arcface":
            self.scheme.matrix(FIVE)

    def _patches(self, image: np.ndarray, points: np.ndarray, first: complex, second: complex) -> list[Patch]:
        if self.template == "arcface":
            five, template = self.scheme.take(points[None], FIVE)[0] @ [1, 1j], ARCFACE - ARCFACE.mean()
            spread = five - five.mean()
            step = np.vdot(spread, spread) / np.vdot(spread, template)  # inverts the least-squares similarity
            return [_patch(image, five.mean() - step * ARCFACE.mean(), step, 112)]
        level = self._level(points, first, second)
        upright = points @ [1, 1j] / level
        low, high = (complex(end(upright.real), end(upright.imag)) for end in (np.min, np.max))
        extent = max((high - low).real, (high - low).imag)
        centre = (low + high) / 2 + 1j * self.down * extent
        return [_centred(image, centre * level, level, extent * (1 + 2 * self.applied_margin))]

    @property
    def applied_margin(self) -> float:
        return (0.1 if len(self.scheme) > 20 else 0.5) if self.margin is None else self.margin

    def _level(self, points: np.ndarray, first: complex, second: complex) -> complex:
        """The face's own rightward direction. Towards a profile the eyes meet, and the mouth below them tells it."""
        level = (second - first) / abs(second - first)
        if not {*MOUTH} <= {*self.scheme.available}:
            return level
        down = (self.scheme.take(points[None], MOUTH)[0] @ [1, 1j]).mean() - (first + second) / 2
        if abs(second - first) >= TURNED * abs(down):
            return level
        share = max(0, (abs(second - first) / abs(down) - PROFILE) / (TURNED - PROFILE))
        blend = share * level + (1 - share) * down / abs(down) / 1j
        return blend / abs(blend) if blend else level


@dataclass(frozen=True)
class Eyes(_Landmarks):
    """Crop to a level square around each eye. The model's two outputs are averaged.

    Args:
        landmarks: An `Auditor` of a keypoint model, or a function from uint8 N×H×W×3 RGB images to N×K×2 pixels,
            NaN for no face.
        points: The function's point scheme, such as "celeba5".
        width: The side of each square, as a share of the distance between the eyes.
    """

    width: float = 0.7
    views: ClassVar[int] = 2

    def _patches(self, image: np.ndarray, points: np.ndarray, first: complex, second: complex) -> list[Patch]:
        apart = abs(second - first)
        return [_centred(image, eye, (second - first) / apart, self.width * apart) for eye in (first, second)]
