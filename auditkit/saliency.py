"""Where a model looks: the size of its loss's gradient at each pixel, and how much lies on the face."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from auditkit.attacks.gradients import differentiate
from auditkit.losses import Objective
from auditkit.models.threads import spread_model
from auditkit.tasks import InputMap

SIDE = 64
SHARES = ["face", "eyes", "face_area", "eyes_area"]
# Ellipses as (x, y, half width, half height), in eye distances from the point between the eyes.
_EYES = [(-0.5, 0.0, 0.35, 0.25), (0.5, 0.0, 0.35, 0.25)]
_FACE = [(0.0, 0.35, 1.1, 1.45)]


def saliency_maps(
    model: Callable[[Tensor], Tensor], pixels: Tensor, objective: Objective, batch_size: int = 32
) -> np.ndarray:
    """N×SIDE×SIDE maps over the whole input, each summing to 1; NaN where a sample has no gradient.

    `pixels` is uint8 N×C×H×W, on the model's device.

    >>> from auditkit.losses import DrowsyMargin
    >>> top_half = lambda images: images[:, 0, :4].sum(dim=(1, 2))
    >>> maps = saliency_maps(top_half, torch.zeros(1, 1, 8, 8).byte(), DrowsyMargin(torch.tensor([1])))
    >>> float(maps[0, : SIDE // 2].sum())
    1.0
    """
    objective = objective.to(pixels.device)

    def maps(start: int) -> Tensor:
        batch = slice(start, start + batch_size)
        size = differentiate(model, objective[batch], pixels[batch] / 255)[2].abs().sum(dim=1, keepdim=True)
        size = functional.adaptive_avg_pool2d(size / size.amax(dim=(2, 3), keepdim=True), SIDE)[:, 0]
        return size / size.sum(dim=(1, 2), keepdim=True)

    return torch.cat(list(spread_model(maps, range(0, len(pixels), batch_size)))).cpu().numpy()


def shares(
    maps: np.ndarray, input_map: InputMap, eyes: np.ndarray | None, boxes: np.ndarray | None
) -> pd.DataFrame:
    """Each map's share on the `face` and the `eyes`, beside the share of the input that they cover.

    `eyes` (N×2×2, the subject's left first) and `boxes` (N×4: left, top, right, bottom) are in source
    pixels. The face is its box or, without one, an oval placed by the eyes. What is not known gives NaN.
    """
    count = len(maps)
    eyes = np.full((count, 2, 2), np.nan) if eyes is None else eyes
    boxes = np.full((count, 4), np.nan) if boxes is None else boxes
    points = _source_points(input_map)
    left, right = (eyes @ [1, 1j]).T[..., None]
    across = np.where(left == right, np.nan, left - right)
    # Labels that name the eyes from the viewer's side must not turn the face over.
    across = np.where(across.real < 0, -across, across)
    with np.errstate(invalid="ignore"):
        upright = (points - (left + right) / 2) / across
    on_eyes, oval = (np.where(np.isnan(across), np.nan, _within(upright, part)) for part in (_EYES, _FACE))
    x0, y0, x1, y1 = boxes.T[..., None] - 0.5  # a box gives edges, not pixel centres
    boxed = (x0 <= points.real) & (points.real <= x1) & (y0 <= points.imag) & (points.imag <= y1)
    masks = [np.where(np.isnan(boxes).any(axis=1, keepdims=True), oval, boxed), on_eyes]
    columns = [(mask * maps.reshape(count, -1)).sum(axis=1) for mask in masks]
    return pd.DataFrame(dict(zip(SHARES, columns + [mask.mean(axis=1) for mask in masks], strict=True)))


def _source_points(input_map: InputMap) -> np.ndarray:
    """The centre of each of a map's pixels in the source image, as x + iy: N×SIDE²."""
    down, across = (np.indices((SIDE, SIDE)).reshape(2, -1) + 0.5) / SIDE * np.array(input_map.size)[:, None]
    # A frame scales from the image's corner, while labels count from the centre of its first pixel.
    x, y = (input_map.to_source @ np.stack([across, down, np.ones(SIDE**2)]) - 0.5).swapaxes(0, 1)
    return x + 1j * y


def _within(points: np.ndarray, ellipses: list[tuple[float, float, float, float]]) -> np.ndarray:
    return np.any(
        [
            ((points.real - x) / wide) ** 2 + ((points.imag - y) / tall) ** 2 <= 1
            for x, y, wide, tall in ellipses
        ],
        axis=0,
    )
