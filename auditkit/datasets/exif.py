"""Keypoints and boxes on images that an EXIF tag turns or mirrors."""

import numpy as np

# The EXIF orientations that swap the axes, that then reverse x or y, and that give a mirror image.
_SWAPPED, _REVERSED_X, _REVERSED_Y, MIRRORED = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8), (2, 4, 5, 7)


def displayed_points(points: np.ndarray, orientations: np.ndarray, last: np.ndarray) -> np.ndarray:
    """N×K×2 points in stored pixels as they are displayed, where the N×2 largest coordinates are `last`."""
    points = np.where(np.isin(orientations, _SWAPPED)[:, None, None], points[..., ::-1], points)
    reverse = np.column_stack([np.isin(orientations, _REVERSED_X), np.isin(orientations, _REVERSED_Y)])
    return np.where(reverse[:, None], last[:, None] - points, points)


def displayed_boxes(boxes: np.ndarray, orientations: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The same for N×4 boxes as left, top, right and bottom, in images of this displayed width and height."""
    return np.sort(displayed_points(boxes.reshape(-1, 2, 2), orientations, sizes), axis=1).reshape(-1, 4)
