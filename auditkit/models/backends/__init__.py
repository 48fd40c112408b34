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
from auditkit.models.backends import function, keras, onnx, pytorch, sklearn, tensorflow, tflite, unusable
from auditkit.models.network import Network

READERS: dict[str, Callable[[Path], Network]] = {
    ".pt2": pytorch.read,
    **dict.fromkeys([".pt", ".pth", ".torchscript", ".ts", ".jit"], pytorch.read_script),
    ".onnx": onnx.read,
    ".keras": keras.read,
    ".h5": keras.read,
    ".hdf5": keras.read,
    ".tflite": tflite.read,
}
REFUSALS = {
    **dict.fromkeys([".ckpt", ".tar", ".bin", ".pkl", ".pickle", ".joblib"], unusable.refuse_pickle),
    ".safetensors": unusable.refuse_safetensors,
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
    """A model file, read by its suffix, or a SavedModel folder. `expected` is the SHA-256 that it must have."""
    path = path.parent if path.name == tensorflow.GRAPH else path
    read = _reader(path)
    try:
        network = read(path)
    except InputError:
        raise
    except Exception as error:  # each runtime has errors of its own
        kind = "SavedModel" if path.is_dir() else f"{path.suffix} model"
        raise InputError(f"{path} could not be read as a {kind} ({first_line(error)}).") from error
    parts = tensorflow.parts(path) if path.is_dir() else [path]
    if path.suffix.lower() == ".onnx":
        parts += onnx.external_weights(path)
    digests = [_digest(part) for part in parts]
    digest = hashlib.sha256("".join(digests).encode()).hexdigest() if digests[1:] else digests[0]
    if expected not in (None, digest):
        raise InputError(f"{path} is not the file that the audit began with; give every worker the same one.")
    return replace(network, digest=digest, reopen=partial(from_file, path.resolve(), digest))


def _reader(path: Path) -> Callable[[Path], Network]:
    if (path / tensorflow.GRAPH).is_file():
        return tensorflow.read
    if path.is_dir():
        inside = [each for each in sorted(path.rglob("*")) if names_a_model(each.name)]
        advice = f"did you mean {inside[0]}?" if inside else "give a model's file."
        raise InputError(f"{path} is a folder with no {tensorflow.GRAPH}; {advice}")
    if not path.is_file():
        raise InputError(f"There is no model at {path}.")
    unusable.check_downloaded(path)
    if reader := (READERS | REFUSALS).get(path.suffix.lower()):
        return reader
    raise InputError(
        f"Found the model file {path.name}; give one of {', '.join(READERS)} or a SavedModel folder, "
        "or load it in a function of your own and give the model."
    )


def names_a_model(name: str) -> bool:
    """Whether this is the name of a file that `from_file` reads."""
    return Path(name).suffix.lower() in READERS or Path(name).name == tensorflow.GRAPH


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
