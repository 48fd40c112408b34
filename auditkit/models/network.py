"""What every kind of model is reduced to, and the kinds that are already Python objects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from auditkit.core.errors import InputError
from auditkit.models.modules import frozen_weights

METHODS = ("predict_proba", "decision_function", "predict", "transform")


@dataclass(frozen=True, eq=False)
class Network:
    """A model's own forward pass, and what its file says of its input."""

    forward: Callable[[Tensor], Any]
    name: str
    module: nn.Module | None = None  # of a model that has gradients
    layout: str = "nchw"  # or "nhwc", "nhw" or "flat"
    size: tuple[int, int] | None = None
    channels: int | None = None
    batch: int | None = None  # if it takes no other
    raw: bool = False  # takes the image's bytes, not normalised floats
    span: tuple[float, float] | None = None  # of a quantised input
    rescales: bool = False  # divides its input by about 255 itself
    method: str | None = None  # of a scikit-learn estimator, which stands for its output
    aliases: Mapping[str, str] = field(default_factory=dict)  # other names of its outputs
    movable: bool = False  # to another device
    digest: str | None = None  # of its file
    reopen: Callable[[], "Network"] | None = None  # reads its file again

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A runtime's session cannot be sent to a worker, but its file can be opened there.
        return (self.reopen, ()) if self.reopen else object.__reduce_ex__(self, protocol)


def described(shape: Sequence[Any]) -> dict[str, Any]:
    """A `Network`'s layout, size, channels and batch, from an input shape whose free lengths are not numbers."""
    batch, *lengths = (length if type(length) is int and length > 0 else None for length in shape)
    if len(lengths) == 1:
        return {"layout": "flat", "batch": batch}
    channels: int | None
    if len(lengths) == 2:
        layout, channels, size = "nhw", 1, lengths
    elif len(lengths) != 3:
        raise InputError(
            f"The model takes an input of shape {tuple(shape)}; auditkit gives it one image at a time."
        )
    elif lengths[2] in (1, 3) and lengths[0] not in (1, 3):
        layout, channels, size = "nhwc", lengths[2], lengths[:2]
    else:
        layout, channels, size = "nchw", lengths[0], lengths[1:]
    return {
        "layout": layout,
        "channels": channels,
        "size": tuple(size) if all(size) else None,
        "batch": batch,
    }


def from_object(model: Any, wanted: Sequence[str]) -> Network:
    """`wanted` names the outputs that the task prefers, which for scikit-learn are methods."""
    name = getattr(model, "__name__", type(model).__name__).strip("<>")
    if isinstance(model, type):
        raise InputError(f"Found the class {name}; give an instance of it, with its weights loaded.")
    if hasattr(model, "predict_on_batch"):
        return from_keras(model, model.name)
    if isinstance(model, torch.export.ExportedProgram):
        return from_program(model, "exported")
    if isinstance(model, nn.Module):
        movable = next(frozen_weights(model), None) is None
        return Network(model, getattr(model, "original_name", name), model, movable=movable)
    if callable(model):
        return Network(lambda images: model(images.numpy()), name, layout="nhwc", raw=True)
    if method := next(
        (each for each in (*wanted, *METHODS) if each in METHODS and hasattr(model, each)), None
    ):
        return Network(
            lambda rows: getattr(model, method)(rows.double().numpy()), name, layout="flat", method=method
        )
    raise InputError(
        f"Found a model of type {name}; give a torch module, a Keras or scikit-learn model, "
        "the path of a model file, a function of images, or Predictions."
    )


def from_keras(model: Any, name: str) -> Network:
    shape = getattr(model, "input_shape", None)
    if isinstance(shape, list | dict):
        raise InputError(f"The model takes {len(shape)} inputs; wrap it in a function of the images alone.")
    facts: dict[str, Any] = described(shape) if shape else {"layout": "nhwc"}  # a subclass has no shape
    facts["raw"] = any(given.dtype == "uint8" for given in getattr(model, "inputs", None) or ())
    facts["rescales"] = _rescales(model)
    if isinstance(model, nn.Module):  # Keras on its torch backend
        return Network(lambda images: model(images, training=False), name, model, **facts)
    return Network(lambda images: model.predict_on_batch(images.numpy()), name, **facts)


def _rescales(layer: Any) -> bool:
    if type(layer).__name__ == "Rescaling":
        return bool(np.max(layer.scale) < 0.01)
    return any(map(_rescales, getattr(layer, "layers", ())))


def from_program(program: torch.export.ExportedProgram, name: str) -> Network:
    inputs = [node for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
    if len(inputs) != 1:
        raise InputError(
            f"The model takes {len(inputs)} inputs; export it as a function of the images alone."
        )
    example = inputs[0].meta["val"]
    shape = list(example.shape)
    if isinstance(shape[0], torch.SymInt):
        sizes = program.range_constraints[shape[0].node.expr]
        free = sizes.lower <= 2 and sizes.upper >= 4096  # export takes a least size of 2 to allow 1
        shape[0] = None if free else int(max(sizes.lower, min(sizes.upper, 32)))
    module, raw = program.module(), example.dtype == torch.uint8
    return Network(lambda images: module(images.to(example.dtype)), name, module, raw=raw, **described(shape))
