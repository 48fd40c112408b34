"""Conditions that exist only in time: frames that never arrive, a picture that freezes, and shadows that pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from auditkit.corruptions.batch import Batch, Images, draws, in_cached_parts

FREEZE_PERIOD = 10  # seconds, in each of which the picture freezes once
_ROUNDING = 1e-3  # seconds, to which containers round times
_FIELD_SIDE = 128


@dataclass(frozen=True, eq=False)
class FrameTimes:
    """Where N images lie in their clips."""

    seconds: np.ndarray  # since the first frame
    clip_keys: np.ndarray  # integers, which seed what is drawn once for a clip

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.seconds[rows], self.clip_keys[rows])


@dataclass(frozen=True)
class CameraFault:
    """Decides which frames are new. In place of another, the model gets nothing or the last new picture again."""

    is_new: Callable[
        [FrameTimes, np.ndarray, float], np.ndarray
    ]  # of frames in order, their keys and a setting
    drops: bool


def _survives(times: FrameTimes, keys: np.ndarray, lost: float) -> np.ndarray:
    return draws("dropped_frames", keys, 1)[:, 0].numpy() >= lost


def _starts_a_tick(times: FrameTimes, keys: np.ndarray, rate: float) -> np.ndarray:
    phase = draws("low_frame_rate", times.clip_keys, 1)[:, 0].numpy()
    return np.diff(np.floor((times.seconds + _ROUNDING) * rate + phase), prepend=-1) != 0


def _is_live(times: FrameTimes, keys: np.ndarray, seconds: float) -> np.ndarray:
    """Each period has a start of its own, so that the freezes cannot keep in step with regular episodes."""
    periods = (times.seconds // FREEZE_PERIOD).astype(np.int64)
    start = FREEZE_PERIOD * draws("frozen_camera", times.clip_keys ^ periods, 1)[:, 0].numpy()
    return (times.seconds - start) % FREEZE_PERIOD >= seconds


DROPPED_FRAMES = CameraFault(_survives, drops=True)
LOW_FRAME_RATE = CameraFault(_starts_a_tick, drops=True)
FROZEN_CAMERA = CameraFault(_is_live, drops=False)


def unchanged(batch: Batch, setting: float) -> Images:
    """A camera's fault leaves each picture as it is."""
    return batch.images


@in_cached_parts
def passing_shadows(batch: Batch, depth: float) -> Images:
    """The shadows of trees or lamp posts: bands that sweep over the face, from 0.5 to 3 times a second."""
    x, y = batch.axes(_FIELD_SIDE)
    tilt, width, speed, phase = batch.uniform(4)
    seconds = torch.from_numpy(batch.seconds).view(-1, 1, 1, 1)
    passed = ((0.5 + 2.5 * speed) * seconds + phase).remainder(1).float()
    angle, spacing = math.pi / 2 * (tilt - 0.5), 0.8 + 0.8 * width
    cycles = (x * angle.cos() / spacing - passed) + y * angle.sin() / spacing
    shade = cycles.mul_(2 * math.pi).sin_().mul_(12).sigmoid_()
    return batch.split(batch.scaled(batch.as_column(shade.mul_(-depth).add_(1))))
