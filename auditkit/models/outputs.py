"""From whatever a model returns to one float tensor."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from auditkit.core.errors import InputError, unknown


class NoOutputsYet(InputError):
    """The model has found no face so far, so the shape of its outputs is unknown."""


@dataclass(eq=False)
class OutputSelector:
    """Which of several outputs to read: the user's, else one with a name and a shape that suit the task.

    The first batch decides, as shapes say less of a batch of one or two.
    """

    given: str | int | None = None
    names: Sequence[str] = ()
    fits: Callable[[tuple[int, ...]], bool] = lambda shape: True
    notes: list[str] = field(default_factory=list)
    key: str | None = None
    row: tuple[int, ...] | None = None  # the shape of one image's output, once it has been seen
    offered: tuple[str, ...] = ()  # the names of the outputs that hold fractions, if it has several

    def __call__(self, returned: Any, count: int) -> Tensor:
        listed = isinstance(returned, list) and (self.key is not None or _are_batches(returned, count))
        if listed or isinstance(returned, tuple | Mapping):
            outputs = dict(_leaves(returned, count))
            if self.key is None or self.key not in outputs:
                self.offered = tuple(key for key, values in outputs.items() if _is_float(values))
                self.key = self._key(outputs, count)
            returned = outputs[self.key]
        elif self.given not in (None, 0):
            raise InputError(
                f"Found output={self.given!r}, but the model has one output; leave it out "
                "(the task says which class is which)."
            )
        values = self._tensor(returned)
        if count == 1 and values.shape[:1] != (1,):  # the model squeezed its batch of one away
            values = values[None]
        if values.shape[:1] != (count,):
            raise InputError(
                f"The model gave shape {tuple(values.shape)} for {count} images; give a row for each."
            )
        self.row = tuple(values.shape[1:])
        return values

    def _tensor(self, values: Any) -> Tensor:
        if isinstance(values, Tensor):
            return values.float()
        if isinstance(values, list):
            shape = next((np.shape(row) for row in values if row is not None), self.row)
            if shape is None:
                raise NoOutputsYet(
                    "The model returned None for every image that was tried; check that it finds faces, "
                    "and return a row of NaN where it finds none."
                )
            values = filled(values, shape)
        return torch.tensor(np.array(values, dtype=np.float32))

    def _key(self, outputs: dict[str, Any], count: int) -> str:
        if self.given is not None:
            if str(self.given) in outputs:
                return str(self.given)
            if isinstance(self.given, int) and -len(outputs) <= self.given < len(outputs):
                return list(outputs)[self.given]
            raise unknown("output", self.given, outputs)
        batches = [key for key, values in outputs.items() if getattr(values, "shape", ())[:1] == (count,)]
        fitting = (
            [key for key in batches if self.fits(tuple(outputs[key].shape[1:]))] or batches or list(outputs)
        )
        for name in self.names:
            if named := [key for key in fitting if key.lower().rpartition(".")[2] == name]:
                fitting = named
                break
        # Whole numbers or words beside fractions are decisions, which were made at some other threshold.
        fitting = [key for key in fitting if _is_float(outputs[key])] or fitting
        if len(fitting) > 1:
            self.notes.append(
                f"The model has several outputs that would do ({', '.join(fitting)}); the first was read, "
                "so no result is reliable. Choose with output=."
            )
        return fitting[0]


def _is_float(values: Any) -> bool:
    return (
        values.is_floating_point()
        if isinstance(values, Tensor)
        else "float" in str(getattr(values, "dtype", ""))
    )


def filled(rows: list[Any], shape: tuple[int, ...]) -> list[Any]:
    """A list with a row for each image, with NaN in place of None."""
    return [np.full(shape, np.nan) if row is None else row for row in rows]


def _leaves(returned: Any, count: int, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each output with its name or position; those of nested tuples and dicts as "outer.inner"."""
    if hasattr(returned, "_asdict"):
        returned = returned._asdict()
    for key, value in returned.items() if isinstance(returned, Mapping) else enumerate(returned):
        if isinstance(value, tuple | Mapping) or (isinstance(value, list) and _are_batches(value, count)):
            yield from _leaves(value, count, f"{prefix}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], Mapping) and _are_scores(value[0]):
            # ONNX's ZipMap: a dict of each class's probability for each image, in scikit-learn's order.
            yield f"{prefix}{key}", np.array([[row[name] for name in sorted(row)] for row in value])
        else:
            yield f"{prefix}{key}", value


def _are_scores(row: Mapping[Any, Any]) -> bool:
    return all(isinstance(score, float) for score in row.values())


def _are_batches(items: list[Any], count: int) -> bool:
    """Whether a list holds several outputs, and not one row for each image."""
    shapes = [item.shape for item in items if hasattr(item, "shape")]
    whole = bool(shapes) and all(shape[:1] == (count,) for shape in shapes)
    if count == 1 and len(items) == 1:  # a fixed batch of one: a lone row has no batch axis
        return whole and len(shapes[0]) > 1
    return whole and (len(items) != count or len(set(shapes)) > 1)


def peaks(maps: Tensor, size: Sequence[int], smooth: bool = False, cells: str = "corner") -> Tensor:
    """N×K×h×w heat maps as N×K×2 input pixels: each highest cell, refined by a parabola through its neighbours.

    A maximum has no gradient, so that of a softmax-weighted mean position stands in for it. `smooth` gives that
    mean itself. `cells` is `Keypoints.heatmaps`.
    """
    height, width = maps.shape[2:]
    flat, indices = maps.flatten(2), torch.arange(height * width, device=maps.device)
    top, best = flat.detach().max(dim=2, keepdim=True)
    if soft := smooth or maps.requires_grad:
        span = flat.amax(dim=2, keepdim=True) - flat.amin(dim=2, keepdim=True)
        weights = (flat * (10 / (span if smooth else span.detach()).clamp_min(1e-12))).softmax(2)
    axes = []
    for stride, length, pixels in ((1, width, size[1]), (width, height, size[0])):
        place = best // stride % length
        before, after = (
            flat.detach().gather(2, (best + step).clamp(0, len(indices) - 1)) for step in (-stride, stride)
        )
        shift = (after - before) / (4 * top - 2 * before - 2 * after).clamp_min(1e-12)
        point = place + shift * ((place > 0) & (place < length - 1))
        if soft:
            mean = (weights * (indices // stride % length)).sum(dim=2, keepdim=True)
            point = mean if smooth else point + (mean - mean.detach())
        if cells == "ends":
            axes.append(point * (pixels - 1) / (length - 1))
        else:
            axes.append((point + 0.5 if cells == "center" else point) * pixels / length)
    return torch.cat(axes, dim=2)
