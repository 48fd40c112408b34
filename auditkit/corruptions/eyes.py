"""Where the eyes are, in a picture of one upright face near its middle.

This places sunglasses and masks on faces that come without keypoints. It matches a template of a face
against the picture, and is no face detector: where nothing matches, it assumes a tight crop.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from auditkit.models.crops import alike

_SIDE = 48
_AT_ONCE = 8  # images, whose products then stay in the processor's cache
_WEAK_MATCH = 15.0
_CLEAR_MATCH = 18.0
_TIGHT_CROP = [(-0.21, -0.13), (0.21, -0.13)]
# x (also mirrored), y, half width, half height and lightness, in eye distances from between the eyes.
_TEMPLATE = [
    (0.5, 0.0, 0.22, 0.1, -1.0),  # eyes
    (0.5, -0.28, 0.28, 0.07, -0.4),  # brows
    (0.55, 0.4, 0.28, 0.2, 0.6),  # cheeks
    (0.0, 0.2, 0.12, 0.35, 0.4),  # ridge of the nose
    (0.0, -0.65, 0.6, 0.2, 0.2),  # forehead
    (0.15, 0.7, 0.15, 0.07, -0.3),  # nostrils
    (0.2, 1.08, 0.28, 0.1, -0.4),  # mouth
]


def complete_eyes(
    images: Sequence[np.ndarray], eyes: np.ndarray | None = None, boxes: np.ndarray | None = None
) -> np.ndarray:
    """Eye centres, N×2×2 in pixels, with an estimate wherever a pair is missing or lies on one spot.

    Args:
        images: uint8 H×W×C, each of one upright face.
        eyes: The known centres, N×2×2, NaN where unknown.
        boxes: N×4 face boxes in pixels (left, top, right, bottom), which confine the search where known.
    """
    eyes = np.full((len(images), 2, 2), np.nan) if eyes is None else np.array(eyes, float)
    rows = np.flatnonzero(~(np.linalg.norm(eyes[:, 0] - eyes[:, 1], axis=1) >= 1)).tolist()
    if not rows:
        return eyes
    squares = np.array([_square(images[row], None if boxes is None else boxes[row]) for row in rows])
    match, best = _best_matches([images[row] for row in rows], squares)
    best[match < _WEAK_MATCH] = _TIGHT_CROP
    eyes[rows] = squares[:, None, :2] + (best + 0.5) * squares[:, None, 2:] - 0.5
    return eyes


def show_whole_faces(images: Sequence[np.ndarray]) -> bool:
    """Whether most of these uint8 H×W×C images clearly match a face, which patches of an eye do not."""
    match, _ = _best_matches(images, np.array([_square(image, None) for image in images]))
    return bool(np.median(match) >= _CLEAR_MATCH)


def _best_matches(images: Sequence[np.ndarray], squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How well the template matches each image's square, and the eyes at which it does, in sides from the centre."""
    cuts = [
        image[top : top + side, left : left + side]
        for image, (left, top, side) in zip(images, squares.tolist(), strict=True)
    ]
    matches = torch.cat([_matches(cuts[start : start + _AT_ONCE]) for start in range(0, len(cuts), _AT_ONCE)])
    match, choice = matches.flatten(1).max(1)
    return match.numpy(), _candidates().places[choice.numpy()]


def _matches(squares: Sequence[np.ndarray]) -> Tensor:
    """N×spans×heights×sides: how well each candidate matches each square image."""
    pictures = np.empty((len(squares), _SIDE, _SIDE), np.float32)
    for positions, same in alike(squares):
        small = F.interpolate(
            torch.from_numpy(same).permute(0, 3, 1, 2), _SIDE, mode="bilinear", antialias=True
        )
        pictures[positions] = np.sqrt(small.contiguous().float().mean(1).numpy() / 255)
    # Eyes and mouth are textured as well as dark, which tells them from hair and shadow.
    edges = np.abs(np.diff(pictures, 2, axis=1, prepend=pictures[:, :1], append=pictures[:, -1:]))
    detail, candidates = torch.from_numpy(_detail(pictures) - _detail(np.sqrt(edges))), _candidates()
    along_rows = torch.einsum("sxpc,nrc->spnxr", candidates.across, detail)
    return torch.einsum("sypr,spnxr->nsyx", candidates.down, along_rows) * candidates.weights


def _square(image: np.ndarray, box: np.ndarray | None) -> tuple[int, int, int]:
    """Left, top and side of the square to search: around the box, or the middle of the image."""
    size = np.array(image.shape[1::-1])
    centre, side = size / 2, size.min()
    if box is not None and np.isfinite(box).all():
        centre, side = (box[:2] + box[2:]) / 2, int(np.clip((box[2:] - box[:2]).max(), 1, side))
    left, top = (centre - side / 2).clip(0, size - side).astype(int)
    return left, top, side


def _detail(pictures: np.ndarray) -> np.ndarray:
    """Local differences over local contrast, which depend little on the light and the skin tone."""
    blur = cv2.GaussianBlur(np.eye(_SIDE, dtype=np.float32), (1, 25), 3, borderType=cv2.BORDER_REFLECT)
    detail = pictures - blur @ pictures @ blur.T
    return detail / (np.sqrt(blur @ detail**2 @ blur.T) + 0.01)


@dataclass(frozen=True, eq=False)
class _Candidates:
    """The template at each span, height and side. Each of its parts is a profile `down` times one `across`."""

    places: np.ndarray  # M×2×2, the eyes in sides from the centre
    down: Tensor  # spans×heights×parts×rows
    across: Tensor  # spans×sides×parts×columns
    weights: Tensor  # spans×heights×sides


@cache
def _candidates() -> _Candidates:
    spans, ys, xs = np.geomspace(0.15, 0.52, 12), np.linspace(-0.27, 0.06, 17), np.linspace(-0.12, 0.12, 11)
    pixels = (np.arange(_SIDE) + 0.5) / _SIDE - 0.5
    rows, columns = ((pixels - at[:, None, None]) / spans[:, None, None, None] for at in (ys, xs))
    at_x, at_y, wide, tall, lightness = np.array(_TEMPLATE).T[..., None]
    across = np.sum([np.exp(-(((columns - side * at_x) / wide) ** 2)) for side in (1, -1)], axis=0)
    down = lightness * np.exp(-(((rows - at_y) / tall) ** 2))
    lengths = np.sqrt(np.einsum("sypq,sxpq->syx", *(each @ each.swapaxes(2, 3) for each in (down, across))))
    span, y, x = np.meshgrid(spans, ys, xs, indexing="ij")
    # A large template gathers more evidence by its size alone, and a face is likelier near the middle.
    weights = span**-0.3 * np.exp(-10 * x**2) / lengths
    places = np.stack([np.stack([x + side * span / 2, y], axis=3) for side in (-1, 1)], axis=3)
    # Rounding keeps the far tails from becoming denormal numbers, which are very slow.
    tensors = (torch.from_numpy(np.round(each, 7)).float() for each in (down, across, weights))
    return _Candidates(places.reshape(-1, 2, 2), *tensors)
