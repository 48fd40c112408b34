"""From whatever a model returns to one float tensor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from auditkit.errors import InputError, unknown


def _tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values.float()
    if isinstance(values, list) and any(row is None for row in values):
        raise InputError("The model returned None for an image; return a row of NaN where it finds no face.")
    return torch.tensor(np.array(values, dtype=np.float32))


@dataclass(eq=False)
class Choice:
    """Which of several outputs to read: the user's, else one with a name and a shape that suit the task."""

    given: str | int | None = None
    names: Sequence[str] = ()
    fits: Callable[[tuple[int, ...]], bool] = lambda shape: True
    notes: dict[str, None] = field(default_factory=dict)

    def __call__(self, returned: Any, count: int) -> Tensor:
        if hasattr(returned, "_asdict"):
            returned = returned._asdict()
        several = isinstance(returned, tuple) or (
            isinstance(returned, list) and _are_batches(returned, count)
        )
        if several or isinstance(returned, Mapping):
            outputs = dict(enumerate(returned) if several else returned)
            returned = outputs[self._key(outputs, count)]
        values = _tensor(returned)
        if count == 1 and values.shape[:1] != (1,):  # the model squeezed its batch of one away
            values = values[None]
        if values.shape[:1] != (count,):
            raise InputError(
                f"The model gave shape {tuple(values.shape)} for {count} images; give a row for each."
            )
        return values

    def _key(self, outputs: dict[Any, Any], count: int) -> Any:
        if isinstance(self.given, int) and 0 <= self.given < len(outputs):
            return list(outputs)[self.given]
        if self.given is not None:
            if self.given not in outputs:
                raise unknown("output", self.given, outputs)
            return self.given
        batches = [key for key, values in outputs.items() if getattr(values, "shape", ())[:1] == (count,)]
        fitting = (
            [key for key in batches if self.fits(tuple(outputs[key].shape[1:]))] or batches or list(outputs)
        )
        if named := [key for name in self.names for key in fitting if str(key).lower() == name]:
            return named[0]
        if len(fitting) > 1:
            note = f"The model has several outputs that would do, {fitting}; the first was read. Choose with output=."
            self.notes[note] = None
        return fitting[0]


def _are_batches(items: list[Any], count: int) -> bool:
    """Whether a list holds several outputs, and not one row for each image."""
    shapes = [getattr(item, "shape", ()) for item in items]
    whole = all(shape[:1] == (count,) for shape in shapes)
    return whole and (len(items) != count or len(set(shapes)) > 1 or isinstance(items[0], Tensor))


def peaks(maps: Tensor, size: Sequence[int]) -> Tensor:
    """N×K×h×w heat maps as N×K×2 input pixels: each highest cell, refined by a parabola through its neighbours.

    A maximum has no gradient, so that of a softmax-weighted mean position stands in for it.
    """
    height, width = maps.shape[2:]
    flat = maps.flatten(2)
    top, best = flat.detach().max(dim=2, keepdim=True)
    weights = (flat * (10 / (top - flat.detach().amin(dim=2, keepdim=True)).clamp_min(1e-12))).softmax(dim=2)
    cells, axes = torch.arange(height * width, device=maps.device), []
    for stride, length, pixels in ((1, width, size[1]), (width, height, size[0])):
        place = best // stride % length
        before, after = (
            flat.detach().gather(2, (best + step).clamp(0, len(cells) - 1)) for step in (-stride, stride)
        )
        shift = (after - before) / (4 * top - 2 * before - 2 * after).clamp_min(1e-12)
        soft = (weights * (cells // stride % length)).sum(dim=2, keepdim=True)
        exact = place + shift * ((place > 0) & (place < length - 1))
        axes.append((exact + (soft - soft.detach())) * pixels / length)
    return torch.cat(axes, dim=2)
