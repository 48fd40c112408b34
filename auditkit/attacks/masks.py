"""The part of each image that a masked attack may change."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from auditkit.core.errors import InputError

EYE_BAND = (0.1, 0.2, 0.9, 0.55)  # where the eyes lie in a cropped face


def checked_mask(mask: Any) -> str | tuple[Any, ...]:
    """The mask as "eyes", a box or rows of booleans, which a frozen attack can compare and hash."""
    if isinstance(mask, str) and mask == "eyes":
        return mask
    values = np.asarray(mask)
    if values.dtype.kind in "biuf":
        if values.ndim == 2 and values.any():
            return tuple(map(tuple, (values > values.max() / 2).tolist()))
        if values.shape == (4,) and values.min() >= 0 and values.max() <= 1 and all(values[:2] < values[2:]):
            return tuple(values.tolist())
    raise InputError(
        'A mask is "eyes", a box (left, top, right, bottom) in fractions of the model\'s input, or an H×W '
        "array that is true somewhere; give one of these."
    )


def draw_mask(mask: Any, pixels: Tensor, eyes: Tensor | None = None) -> Tensor:
    """N×1×H×W booleans for these images. `eyes` is N×2×2 in their pixels, NaN where unknown."""
    count, _, height, width = pixels.shape
    device = pixels.device
    if mask != "eyes" and np.ndim(mask) == 2:
        drawn = torch.tensor(mask, dtype=torch.float32, device=device)[None, None]
        return (functional.interpolate(drawn, (height, width), mode="area") > 0).expand(count, -1, -1, -1)
    x, y = torch.arange(width, device=device), torch.arange(height, device=device)[:, None]
    left, top, right, bottom = EYE_BAND if mask == "eyes" else mask
    box = (x + 1 > left * width) & (x < right * width) & (y + 1 > top * height) & (y < bottom * height)
    if mask != "eyes" or eyes is None:
        return box.expand(count, 1, -1, -1)
    eyes = eyes[..., None, None]
    reach = 0.4 * (eyes[:, :1] - eyes[:, 1:]).norm(dim=2)
    discs = (torch.hypot(x - eyes[:, :, 0], y - eyes[:, :, 1]) <= reach).any(dim=1, keepdim=True)
    return torch.where(discs.sum(dim=(2, 3), keepdim=True) > 0, discs, box)
