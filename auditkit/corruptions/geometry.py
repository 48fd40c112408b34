"""Rolls, shifts and turns. Each returns the images and the N×2×3 maps that their points follow."""

import cv2
import numpy as np

from auditkit.corruptions.batch import Batch, Images

Moved = tuple[Images, np.ndarray]
_TURNS = {90: cv2.ROTATE_90_COUNTERCLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_CLOCKWISE}


def roll(batch: Batch, degrees: float) -> Moved:
    """About the centre, one way or the other. The edge pixels fill the corners."""
    angles = np.radians(degrees) * np.where(batch.numbers(1)[:, 0] < 0.5, -1, 1)
    maps = _rotation(angles, batch.size, batch.size)
    rolled = (
        cv2.warpAffine(image, each, batch.size[::-1], borderMode=cv2.BORDER_REPLICATE)
        for image, each in zip(batch.images, maps, strict=True)
    )
    return batch.with_channels(rolled), maps


def shift(batch: Batch, distance: float) -> Moved:
    """By whole pixels, so that nothing is blurred, in a random direction. `distance` is a share of the face."""
    angles = 2 * np.pi * batch.numbers(1).astype(float)
    reach = np.maximum(distance * batch.faces()[1].min(axis=1, keepdims=True), 1)
    maps = np.zeros((len(angles), 2, 3))
    maps[:, 0, 0] = maps[:, 1, 1] = 1
    maps[..., 2] = (reach * np.hstack([np.cos(angles), np.sin(angles)])).round()
    (height, width), shifted = batch.size, []
    for image, (x, y) in zip(batch.images, maps[..., 2].astype(int).tolist(), strict=True):
        top, bottom = (min(max(step, 0), height - 1) for step in (y, -y))
        left, right = (min(max(step, 0), width - 1) for step in (x, -x))
        kept = image[bottom : height - top, right : width - left]
        shifted.append(cv2.copyMakeBorder(kept, top, bottom, left, right, cv2.BORDER_REPLICATE))
    return batch.with_channels(shifted), maps


def turn(batch: Batch, degrees: int) -> Moved:
    """Anticlockwise, by a multiple of 90 degrees, as from a camera mounted on its side."""
    turned = batch.with_channels(cv2.rotate(image, _TURNS[degrees]) for image in batch.images)
    angles = np.full(len(turned), np.radians(degrees))
    return turned, _rotation(angles, batch.size, turned[0].shape[:2]).round(6)


def _rotation(angles: np.ndarray, before: tuple[int, ...], after: tuple[int, ...]) -> np.ndarray:
    """Anticlockwise on the screen, taking the centre of one (height, width) to the centre of the other."""
    cos, sin = np.cos(angles), np.sin(angles)
    linear = np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)
    start, end = ((np.array(size[::-1]) - 1) / 2 for size in (before, after))
    return np.dstack([linear, end - linear @ start])
