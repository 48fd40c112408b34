"""Keras models and their files. They have gradients on the torch backend."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from auditkit.core.errors import InputError, require
from auditkit.models.network import Network, input_format


def read(path: Path) -> Network:
    """A `.keras` or `.h5` file."""
    os.environ.setdefault("KERAS_BACKEND", "torch")  # the backend whose gradients attacks can use
    return from_keras(require("keras", "keras").saving.load_model(path, compile=False), path.stem)


def from_keras(model: Any, name: str) -> Network:
    """A Keras model with one input, in the layout that its `input_shape` gives."""
    shape = getattr(model, "input_shape", None)
    if isinstance(shape, list | dict):
        raise InputError(f"The model takes {len(shape)} inputs; wrap it in a function of the images alone.")
    facts: dict[str, Any] = input_format(shape) if shape else {"layout": "nhwc"}  # a subclass has no shape
    facts["raw"] = any(given.dtype == "uint8" for given in getattr(model, "inputs", None) or ())
    facts["rescales"] = _rescales(model)
    if isinstance(model, nn.Module):  # Keras on its torch backend
        return Network(lambda images: model(images, training=False), name, model, **facts)
    return Network(lambda images: model.predict_on_batch(images.numpy()), name, **facts)


def _rescales(layer: Any) -> bool:
    if type(layer).__name__ == "Rescaling":
        return bool(np.max(layer.scale) < 0.01)
    return any(map(_rescales, getattr(layer, "layers", ())))
