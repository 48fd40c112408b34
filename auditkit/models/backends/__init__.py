"""One module for each framework, which turns its models into a `Network`.

To read another file format, write its module and add its `read` to `READERS`.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from auditkit.core.errors import InputError, first_line
from auditkit.models.backends import function, keras, onnx, pytorch, sklearn, tflite
from auditkit.models.network import Network

READERS: dict[str, Callable[[Path], Network]] = {
    ".pt2": pytorch.read,
    ".onnx": onnx.read,
    ".keras": keras.read,
    ".h5": keras.read,
    ".hdf5": keras.read,
    ".tflite": tflite.read,
}


def from_object(model: Any, wanted: Sequence[str]) -> Network:
    """A model that is already loaded. `wanted` names the preferred outputs, which for scikit-learn are methods."""
    name = getattr(model, "__name__", type(model).__name__).strip("<>")
    if isinstance(model, type):
        raise InputError(f"Found the class {name}; give an instance of it, with its weights loaded.")
    if hasattr(model, "predict_on_batch"):
        return keras.from_keras(model, model.name)
    if isinstance(model, torch.export.ExportedProgram):
        return pytorch.from_program(model, "exported")
    if isinstance(model, nn.Module):
        return pytorch.from_module(model, name)
    if callable(model):
        return function.from_function(model, name)
    if method := sklearn.find_method(model, wanted):
        return sklearn.from_estimator(model, name, method)
    raise InputError(
        f"Found a model of type {name}; give a torch module, a Keras or scikit-learn model, "
        "the path of a model file, a function of images, or Predictions."
    )


@pytorch.outside_inference_mode()
def from_file(path: Path, expected: str | None = None) -> Network:
    """A model file, read by its suffix. `expected` is the SHA-256 that the file must have."""
    if not path.is_file():
        raise InputError(f"There is no model at {path}.")
    if path.suffix.lower() not in READERS:
        raise InputError(
            f"Found the model file {path.name}; give one of {', '.join(READERS)}, "
            "or load it in a function of your own and give the model."
        )
    try:
        network = READERS[path.suffix.lower()](path)
    except InputError:
        raise
    except Exception as error:  # each runtime has errors of its own
        raise InputError(
            f"{path} could not be read as a {path.suffix} model ({first_line(error)})."
        ) from error
    parts = [path, *onnx.external_weights(path)] if path.suffix.lower() == ".onnx" else [path]
    digests = [_digest(part) for part in parts]
    digest = hashlib.sha256("".join(digests).encode()).hexdigest() if digests[1:] else digests[0]
    if expected not in (None, digest):
        raise InputError(f"{path} is not the file that the audit began with; give every worker the same one.")
    return replace(network, digest=digest, reopen=partial(from_file, path.resolve(), digest))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
