"""Keras models and their files. They have gradients on the torch and TensorFlow backends."""

import json
import os
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from auditkit.core.errors import InputError, first_line, require
from auditkit.models.backends import tensorflow
from auditkit.models.backends.unusable import factory_advice
from auditkit.models.network import Network, input_format


@dataclass(frozen=True)
class Header:
    """What a Keras file says of itself, which is read without building the model."""

    version: str
    config: Any  # None in a file of weights alone

    @classmethod
    def of(cls, path: Path) -> "Header":
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                version = json.loads(archive.read("metadata.json"))["keras_version"]
                return cls(version, json.loads(archive.read("config.json")))
        with require("h5py", "keras").File(path) as file:
            version, config = file.attrs.get("keras_version", ""), file.attrs.get("model_config")
        return cls(os.fsdecode(version), json.loads(config) if config else None)

    def uses(self, key: str, value: str) -> bool:
        return any(entry.get(key) == value for entry in _dicts(self.config))


def _dicts(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _dicts(inner)


def read(path: Path) -> Network:
    """A `.keras` or `.h5` file, read by the major version of Keras that wrote it."""
    header = Header.of(path)
    if header.config is None:
        lines = "model = build_model()  # the code that trained it", f"model.load_weights({str(path)!r})"
        raise InputError(f"{path} holds Keras weights without their model; {factory_advice(*lines)}")
    _refuse_stored_code(path, header)
    os.environ.setdefault("KERAS_BACKEND", "torch")  # the backend that needs no other framework
    try:
        model = _load(path, header)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Keras could not build the model in {path} ({first_line(_root_cause(error))}); if it has layers of "
            + f"your own, {factory_advice(*_loading_lines(path, header, 'custom_objects={...}'))}"
        ) from error
    return from_keras(model, path.stem)


def _loading_lines(path: Path, header: Header, option: str) -> tuple[str, str]:
    library = "keras" if header.version.startswith("3") else "tf_keras"
    return f"import {library}", f"model = {library}.models.load_model({str(path)!r}, compile=False, {option})"


def _refuse_stored_code(path: Path, header: Header) -> None:
    marks = ("function_type", "lambda"), ("output_shape_type", "lambda"), ("class_name", "__lambda__")
    if any(header.uses(*mark) for mark in marks):
        raise InputError(
            f"{path} has a Lambda layer, which is Python code that would run as it loads; if you trust the file, "
            + factory_advice(*_loading_lines(path, header, "safe_mode=False"))
        )


def _load(path: Path, header: Header) -> Any:
    if header.version.startswith("3"):
        return require("keras", "keras").saving.load_model(path, compile=False)
    if find_spec("tf_keras"):
        tensorflow.runtime()
        return require("tf_keras", "tensorflow").models.load_model(str(path), compile=False)
    needed = InputError(
        f"{path} was written by Keras {header.version or 2}, and Keras 3 cannot run it faithfully; "
        'run pip install ".[tensorflow]" in your clone of auditkit.'
    )
    # Keras 3 reads the plainest of these files, but its hard sigmoid has another slope.
    if any(header.uses(key, "hard_sigmoid") for key in ("activation", "recurrent_activation")):
        raise needed
    try:
        return require("keras", "keras").saving.load_model(path, compile=False)
    except Exception as error:
        raise needed from error


def _root_cause(error: Exception) -> Exception:
    """Keras wraps an error in the whole configuration of each layer around it."""
    inner = error.__cause__ or error.__context__
    return _root_cause(inner) if isinstance(inner, Exception) else error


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
    if _runs_on_tensorflow(model):
        dtype = "uint8" if facts["raw"] else "float32"
        module = tensorflow.TensorFlowModule(partial(model, training=False), dtype, model.weights)
        return Network(module, name, module, **facts)
    return Network(lambda images: model.predict_on_batch(images.numpy()), name, **facts)


def _runs_on_tensorflow(model: Any) -> bool:
    tf = sys.modules.get("tensorflow")
    return tf is not None and isinstance(model, tf.__internal__.tracking.Trackable)


def _rescales(layer: Any) -> bool:
    if type(layer).__name__ == "Rescaling":
        return bool(np.max(layer.scale) < 0.01)
    return any(map(_rescales, getattr(layer, "layers", ())))
