"""Model files. To read another format, add a function to `READERS`."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from auditkit.errors import InputError, first_line, require
from auditkit.models.network import Network, described, from_keras, from_program

ONNX_TYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(double)": "f8", "tensor(uint8)": "u1"}


def _only(inputs: list[Any], path: Path) -> Any:
    if len(inputs) != 1:
        raise InputError(f"{path} takes {len(inputs)} inputs; wrap it in a function of the images alone.")
    return inputs[0]


def _onnx(path: Path) -> Network:
    runtime = require("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    given, names = _only(session.get_inputs(), path), [output.name for output in session.get_outputs()]
    kind = ONNX_TYPES[given.type]

    def forward(images: Tensor) -> dict[str, Any]:
        return dict(zip(names, session.run(None, {given.name: images.numpy().astype(kind)}), strict=True))

    return Network(forward, path.stem, raw=kind == "u1", **described(given.shape))


def _tflite(path: Path) -> Network:
    interpreter = require("ai_edge_litert.interpreter", "tflite").Interpreter(str(path))
    interpreter.allocate_tensors()
    given = _only(interpreter.get_input_details(), path)
    (scale, zero), kind, span = given["quantization"], given["dtype"], None
    if scale:
        span = (np.iinfo(kind).min - zero) * scale, (np.iinfo(kind).max - zero) * scale

    def forward(images: Tensor) -> dict[str, Any]:
        values = images.numpy() if span is None else np.rint(images.numpy().clip(*span) / scale + zero)
        interpreter.set_tensor(given["index"], values.astype(kind))
        interpreter.invoke()
        return {output["name"]: dequantised(output) for output in interpreter.get_output_details()}

    def dequantised(output: dict[str, Any]) -> np.ndarray:
        step, offset = output["quantization"]
        return (interpreter.get_tensor(output["index"]).astype("f4") - offset) * (step or 1)

    raw = kind == np.uint8 and not scale
    return Network(forward, path.stem, raw=raw, span=span, **described(given["shape"].tolist()))


def _keras(path: Path) -> Network:
    os.environ.setdefault("KERAS_BACKEND", "torch")  # the backend whose gradients attacks can use
    return from_keras(require("keras", "keras").saving.load_model(path, compile=False), path.stem)


READERS: dict[str, Callable[[Path], Network]] = {
    ".pt2": lambda path: from_program(torch.export.load(path), path.stem),
    ".onnx": _onnx,
    ".keras": _keras,
    ".h5": _keras,
    ".hdf5": _keras,
    ".tflite": _tflite,
}


def from_file(path: Path, expected: str | None = None) -> Network:
    """`expected` is the digest that the file must have."""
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
    # torch.onnx.export puts the weights in a second file.
    parts = [part for part in (path, Path(f"{path}.data"), Path(f"{path}_data")) if part.is_file()]
    digests = [_digest(part) for part in parts]
    digest = hashlib.sha256("".join(digests).encode()).hexdigest() if digests[1:] else digests[0]
    if expected not in (None, digest):
        raise InputError(f"{path} is not the file that the audit began with; give every worker the same one.")
    return replace(network, digest=digest, reopen=partial(from_file, path.resolve(), digest))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
