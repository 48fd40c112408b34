"""Rolls, shifts and turns. Each returns the images and the N×2×3 maps that their points follow."""

import numpy as np
import torch
import torch.nn.functional as F

from auditkit.corruptions.batch import Batch, to_images

Moved = tuple[np.ndarray, np.ndarray]


def roll(batch: Batch, degrees: float) -> Moved:
    """About the centre, one way or the other. The edge pixels fill the corners."""
    angles = np.radians(degrees) * np.where(batch.numbers(1)[:, 0] < 0.5, -1, 1)
    height, width = batch.size
    x, y = (axis * batch.side for axis in batch.axes())
    cos, sin = (batch.tensor(part(angles)).view(-1, 1, 1) for part in (np.cos, np.sin))
    grid = torch.stack([(x * cos - y * sin) * (2 / width), (x * sin + y * cos) * (2 / height)], dim=-1)
    pixels = F.grid_sample(batch.floats(), grid, padding_mode="border", align_corners=False)
    return to_images(pixels), _rotation(angles, batch.size, batch.size)


def shift(batch: Batch, distance: float) -> Moved:
    """By whole pixels, so that nothing is blurred, in a random direction. `distance` is a share of the face."""
    angles = 2 * np.pi * batch.numbers(1)[:, 0].astype(float)
    reach = np.maximum(distance * batch.faces()[1].min(axis=1, keepdims=True), 1)
    steps = (reach * np.stack([np.cos(angles), np.sin(angles)], axis=1)).round()
    height, width = batch.size
    shifted = [
        image.take(np.arange(height) - down, axis=0, mode="clip").take(
            np.arange(width) - right, axis=1, mode="clip"
        )
        for image, (right, down) in zip(batch.images, steps.astype(int), strict=True)
    ]
    return np.stack(shifted), np.dstack([np.tile(np.eye(2), (len(steps), 1, 1)), steps])


def turn(batch: Batch, degrees: int) -> Moved:
    """Anticlockwise, by a multiple of 90 degrees, as from a camera mounted on its side."""
    turned = to_images(batch.bytes().rot90(degrees // 90, (2, 3)))
    angles = np.full(len(turned), np.radians(degrees))
    return turned, _rotation(angles, batch.size, turned.shape[1:3]).round(6)


def _rotation(angles: np.ndarray, before: tuple[int, ...], after: tuple[int, ...]) -> np.ndarray:
    """Anticlockwise on the screen, taking the centre of one (height, width) to the centre of the other."""
    cos, sin = np.cos(angles), np.sin(angles)
    linear = np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)
    start, end = ((np.array(size[::-1]) - 1) / 2 for size in (before, after))
    return np.dstack([linear, end - linear @ start])
