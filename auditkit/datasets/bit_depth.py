"""How many bits a camera fills in its 16-bit files, which the files themselves do not say."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from auditkit.core.errors import InputError

_DEPTHS = (8, 10, 12, 14, 16)
_FULL_SCALES = {2**bits - 1 for bits in _DEPTHS}
_LEAST_CLIPPED = 8  # pixels


@dataclass(frozen=True)
class BitDepth:
    """`bits` scales a whole dataset. The images of `dim_folders` folders would fit in fewer."""

    bits: int
    dim_folders: int = 0

    @property
    def note(self) -> str:
        note = f"The 16-bit images were scaled as {self.bits}-bit data, the least that holds their brightest pixel."
        if not self.dim_folders:
            return note
        return (
            f"{note} The images in {self.dim_folders} of their folders would fit in fewer bits, and stay dark; "
            "if another camera took those, load them as a dataset of their own."
        )


def measure_bit_depth(images: Iterable[tuple[str | None, np.ndarray]]) -> BitDepth:
    """The one depth for these paths and uint16 pixels.

    Low values alone do not tell a dark scene from a camera with fewer bits, and brightening a dark scene would
    make an audit optimistic. Saturation does: only a 10-bit camera stops at exactly 1023 again and again. So a
    dataset is refused if some of it saturates below the depth of the rest.
    """
    peaks: dict[str, list[int]] = defaultdict(list)
    saturated: dict[int, str] = {}  # for each full scale, an image or folder that stops at it
    for path, pixels in images:
        peak = int(pixels.max())
        peaks[os.path.dirname(path or "")].append(peak)
        if peak in _FULL_SCALES and peak not in saturated and _is_clipped(pixels, peak):
            saturated[peak] = path or "an image"
    for folder, own in peaks.items():
        if max(own) in _FULL_SCALES and own.count(max(own)) > 1:
            saturated.setdefault(max(own), folder or "some images")
    depths = [_bits_for(max(own)) for own in peaks.values()]
    bits = max(depths, default=_DEPTHS[0])
    if saturated and (fewest := _bits_for(min(saturated))) < bits:
        raise InputError(
            f"Found {fewest}-bit data in {saturated[min(saturated)]} and {bits}-bit data elsewhere, and one scale "
            "would darken the first; load each camera as a dataset of its own, or save all with 8 bits."
        )
    return BitDepth(bits, sum(depth < bits for depth in depths))


def _bits_for(value: int) -> int:
    return next(bits for bits in _DEPTHS if value < 2**bits)


def _is_clipped(pixels: np.ndarray, peak: int) -> bool:
    """Whether pixels pile up at the peak, where a scene that only happens to reach it thins out."""
    at_peak = np.count_nonzero(pixels == peak)
    just_below = np.count_nonzero(pixels >= peak - 4) - at_peak
    return bool(at_peak >= _LEAST_CLIPPED and at_peak > just_below)
