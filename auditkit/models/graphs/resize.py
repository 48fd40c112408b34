"""ONNX's Resize, with each of its conventions for where a pixel lies. TFLite's resizes are cases of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from auditkit.models.graphs.operators import Function, Numbers, numbers

ROUNDINGS: dict[str, Function] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class Resize:
    """Its fields are the operator's attributes."""

    mode: str = "nearest"
    coordinate_transformation_mode: str = "half_pixel"
    nearest_mode: str = "round_prefer_floor"
    cubic_coeff_a: float = -0.75
    exclude_outside: int = 0
    antialias: int = 0
    keep_aspect_ratio_policy: str = "stretch"
    axes: tuple[int, ...] = ()
    extrapolation_value: float = 0  # concerns only tf_crop_and_resize, which is not supported

    def __call__(
        self,
        x: Tensor,
        roi: Tensor | None = None,
        scales: Numbers | None = None,
        sizes: Numbers | None = None,
    ) -> Tensor:
        axes = self.axes or range(x.ndim)
        lengths = [x.shape[axis] for axis in axes]
        for axis, length, (scale, size) in zip(
            axes, lengths, self._targets(lengths, scales, sizes), strict=True
        ):
            if scale == 1:
                continue
            sources = torch.from_numpy(_sources(self, length, size, scale)).to(x.device)
            if self.mode == "nearest":
                x = x.index_select(axis, sources)
            else:
                x = (x.movedim(axis, -1) @ sources).movedim(-1, axis)
        return x

    def _targets(
        self, lengths: Sequence[int], scales: Numbers | None, sizes: Numbers | None
    ) -> list[tuple[float, int]]:
        """The scale and the new length of each axis."""
        if scales is not None and len(scales):
            pairs = zip(numbers(scales), lengths, strict=True)
            return [(scale, int(np.float32(scale) * np.float32(length))) for scale, length in pairs]
        assert sizes is not None
        targets = [(size / length, size) for size, length in zip(numbers(sizes), lengths, strict=True)]
        if self.keep_aspect_ratio_policy == "stretch":
            return targets
        scale = (min if self.keep_aspect_ratio_policy == "not_larger" else max)(targets)[0]
        return [(scale, int(scale * length + 0.5)) for length in lengths]

    def places(self, length: int, size: int, scale: float) -> np.ndarray:
        """Where each of `size` new pixels lies among `length` old ones, in float32 as the runtimes round it."""
        new, factor = np.arange(size, dtype=np.float32), np.float32(scale)
        centred = (new + 0.5) / factor - 0.5
        return {
            "align_corners": new * (length - 1) / max(size - 1, 1),
            "asymmetric": new / factor,
            "half_pixel": centred,
            "half_pixel_symmetric": centred + (length - size / factor) / 2,
            "pytorch_half_pixel": centred if size > 1 else new,
            "tf_half_pixel_for_nn": (new + 0.5) / factor,
        }[self.coordinate_transformation_mode]

    def kernel(self, distance: np.ndarray) -> np.ndarray:
        if self.mode != "cubic":
            return np.maximum(1 - distance, 0)
        a = self.cubic_coeff_a
        near, far = np.polyval([a + 2, -a - 3, 0, 1], distance), a * np.polyval([1, -5, 8, -4], distance)
        return np.select([distance <= 1, distance < 2], [near, far])


@lru_cache(maxsize=64)
def _sources(resize: Resize, length: int, size: int, scale: float) -> np.ndarray:
    """The old pixel that each new one repeats or, to interpolate, a `length`×`size` matrix of weights."""
    places = resize.places(length, size, scale)
    if resize.mode == "nearest":
        return ROUNDINGS[resize.nearest_mode](places).clip(0, length - 1).astype(np.int64)
    stretch = min(scale, 1) if resize.antialias else 1
    reach = 0 if resize.exclude_outside else int(2 / stretch) + 1
    old = np.arange(-reach, length + reach)
    weights = np.zeros((length, size), np.float32)
    np.add.at(weights, old.clip(0, length - 1), resize.kernel(np.abs(old[:, None] - places) * stretch))
    return weights / weights.sum(axis=0)


def upsample(x: Tensor, scales: Numbers, *, mode: str = "nearest") -> Tensor:
    """Upsample, and Resize before opset 11."""
    shrinks = min(numbers(scales)) < 1
    return Resize(mode, "asymmetric", "ceil" if shrinks else "floor")(x, scales=scales)
