"""The built-in corruptions: one row each, with a setting for each of the five severities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from auditkit.core.errors import unknown
from auditkit.corruptions import camera, geometry, light, occlusion, over_time
from auditkit.corruptions.batch import Batch, Images, batches
from auditkit.corruptions.eyes import complete_eyes
from auditkit.corruptions.over_time import CameraFault, FrameTimes
from auditkit.corruptions.protocol import Content, Corrupted, severities


@dataclass(frozen=True)
class _Definition:
    effect: Callable[[Batch, Any], Images | geometry.Moved]
    settings: Sequence[Any]  # one for each severity
    hides: Mapping[str, int] = field(default_factory=dict)  # the severity from which each part is covered
    hides_lone_eye: int | None = None  # the same for the eye, in a picture of one eye
    levels: tuple[int, ...] = (1, 3, 5)  # the severities that run unless others are chosen
    standard: bool = True  # whether a cabin brings it, so that it is in the standard set
    needs: Content | None = None
    slips: bool = False
    fault: CameraFault | None = None


def _camera_fault(fault: CameraFault, settings: Sequence[float]) -> _Definition:
    return _Definition(over_time.unchanged, settings, needs=Content.TIMES, fault=fault)


# Lengths are shares of the image's shorter side.
_DEFINITIONS = {
    "low_resolution": _Definition(
        camera.low_resolution, [(128, 0.8), (64, 0.65), (40, 0.5), (30, 0.4), (20, 0.3)]
    ),
    "defocus": _Definition(camera.defocus, [0.01, 0.017, 0.025, 0.035, 0.05]),
    "motion_blur": _Definition(camera.motion_blur, [0.03, 0.05, 0.08, 0.11, 0.15]),
    "vibration": _Definition(camera.vibration, [0.008, 0.014, 0.021, 0.03, 0.04]),
    "low_light": _Definition(light.low_light, [(0.65, 3), (0.5, 4.5), (0.37, 6), (0.26, 7.5), (0.17, 9)]),
    "overexposure": _Definition(light.overexposure, [0.6, 1.2, 1.8, 2.4, 3]),
    "glare": _Definition(light.glare, [0.1, 0.3, 0.5, 0.75, 1]),
    "side_light": _Definition(light.side_light, [0.3, 0.48, 0.65, 0.8, 0.94]),
    "hard_shadow": _Definition(light.hard_shadow, [0.25, 0.4, 0.55, 0.68, 0.8]),
    "colour_cast": _Definition(light.colour_cast, [0.2, 0.4, 0.6, 0.8, 1], needs=Content.COLOUR),
    "infrared": _Definition(light.infrared, [0.2, 0.4, 0.6, 0.8, 1], needs=Content.COLOUR),
    "dirty_lens": _Definition(camera.dirty_lens, [0.2, 0.4, 0.6, 0.8, 1]),
    "jpeg": _Definition(camera.jpeg, [40, 25, 15, 9, 5]),
    "occlusion": _Definition(occlusion.occlusion, [0.02, 0.05, 0.09, 0.16, 0.25], hides_lone_eye=4),
    "sunglasses": _Definition(
        occlusion.sunglasses,
        [0.4, 0.6, 0.8, 0.92, 1],
        {"eyes": 3},
        hides_lone_eye=1,
        needs=Content.WHOLE_FACE,
    ),
    "mask": _Definition(
        occlusion.mask,
        [0.88, 0.72, 0.5, 0.36, 0.24],
        {"mouth": 1, "nose": 3},
        hides_lone_eye=1,
        needs=Content.WHOLE_FACE,
    ),
    "roll": _Definition(geometry.roll, [3, 6, 10, 15, 20]),
    "shift": _Definition(geometry.shift, [0.02, 0.04, 0.07, 0.1, 0.13], slips=True),
    **{
        f"turn_{angle}": _Definition(geometry.turn, [angle] * 5, levels=(5,), standard=False)
        for angle in (90, 180, 270)
    },
    "dropped_frames": _camera_fault(over_time.DROPPED_FRAMES, [0.1, 0.25, 0.4, 0.6, 0.8]),  # the share lost
    "low_frame_rate": _camera_fault(over_time.LOW_FRAME_RATE, [15, 10, 5, 2, 1]),  # frames a second
    "frozen_camera": _camera_fault(over_time.FROZEN_CAMERA, [0.5, 1, 2, 3, 5]),  # seconds
    "passing_shadows": _Definition(
        over_time.passing_shadows, [0.25, 0.4, 0.55, 0.68, 0.8], needs=Content.TIMES
    ),
}
OVER_TIME = tuple(name for name, definition in _DEFINITIONS.items() if definition.needs == Content.TIMES)
NAMES = tuple(name for name in _DEFINITIONS if name not in OVER_TIME)
STANDARD = tuple(name for name in NAMES if _DEFINITIONS[name].standard)


@dataclass(frozen=True)
class Builtin:
    """A built-in corruption at chosen severities.

    Args:
        name: One of `NAMES` or, for clips with times, of `OVER_TIME`.
        levels: Severities from 1 to 5. By default 1, 3 and 5, or 5 alone for a turn.
        optional: Whether to leave it out on a dataset that lacks what it `needs`, as the standard set does.

    >>> Builtin("glare", levels=[2, 4]).levels
    (2, 4)
    """

    name: str
    levels: Sequence[int] = ()
    optional: bool = False

    def __post_init__(self) -> None:
        if self.name not in _DEFINITIONS:
            raise unknown("corruption", self.name, _DEFINITIONS)
        object.__setattr__(
            self, "levels", severities(self.name, self.levels) or _DEFINITIONS[self.name].levels
        )

    @property
    def needs(self) -> Content | None:
        """What the images must have for it to mean anything."""
        return _DEFINITIONS[self.name].needs

    @property
    def needs_eyes(self) -> bool:
        """Only what covers a given part of the face must know where the face is."""
        return bool(_DEFINITIONS[self.name].hides)

    @property
    def slips(self) -> bool:
        return _DEFINITIONS[self.name].slips

    @property
    def fault(self) -> CameraFault | None:
        """Of one that changes which frames the model gets, and not their pixels."""
        return _DEFINITIONS[self.name].fault

    def new_frames(self, level: float, times: FrameTimes, keys: np.ndarray) -> np.ndarray:
        """A mask of the frames, given in the order of time, at which the camera gives a new picture."""
        fault = self.fault
        return np.ones(len(keys), bool) if fault is None else fault.is_new(times, keys, self._setting(level))

    def _setting(self, level: float) -> Any:
        return _DEFINITIONS[self.name].settings[severities(self.name, [level])[0] - 1]

    def hides(self, level: float, located: bool = True) -> frozenset[str]:
        definition = _DEFINITIONS[self.name]
        parts = {part for part, start in definition.hides.items() if level >= start}
        if not located and definition.hides_lone_eye and level >= definition.hides_lone_eye:
            parts.add("eyes")
        return frozenset(parts)

    def apply(
        self,
        images: Sequence[np.ndarray],
        level: float,
        keys: np.ndarray,
        eyes: np.ndarray | None = None,
        *,
        boxes: np.ndarray | None = None,
        follow: bool = True,
        times: FrameTimes | None = None,
    ) -> Corrupted:
        """As `Corruption.apply`. With `times`, all but the sensor's noise is drawn once for each clip."""
        definition, setting = _DEFINITIONS[self.name], self._setting(level)
        times = times or FrameTimes(np.zeros(len(images)), np.asarray(keys))
        eyes = complete_eyes(images, eyes) if self.needs_eyes else np.full((len(images), 2, 2), np.nan)
        corrupted, maps = list(images), None
        boxes = np.full((len(images), 4), np.nan) if boxes is None else boxes
        for rows, batch in batches(
            self.name, images, np.asarray(keys), eyes, boxes, times.clip_keys, times.seconds
        ):
            result = definition.effect(batch, setting)
            if isinstance(result, tuple):
                maps = np.empty((len(images), 2, 3)) if maps is None else maps
                result, maps[rows] = result
            for row, image in zip(rows, result, strict=True):
                corrupted[row] = image
        return corrupted, maps
