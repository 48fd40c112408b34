"""Model files. To read another format, add a function to `READERS`."""

import hashlib
import mmap
import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from auditkit.core.errors import InputError, first_line, require
from auditkit.models.modules import outside_inference_mode
from auditkit.models.network import Network, described, from_keras, from_program

ONNX_TYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(double)": "f8", "tensor(uint8)": "u1"}
# How protobuf writes an external tensor's entry "location": the key, then the length of the file's name.
ONNX_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")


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


def _onnx_weights(path: Path) -> list[Path]:
    """The files that hold a model's external weights, which onnxruntime reads but does not list."""
    names = set()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for entry in ONNX_LOCATION.finditer(content):
            length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(entry[1]))
            names.add(os.fsdecode(content[entry.end() : entry.end() + length]))
    return [path.parent / name for name in sorted(names) if os.path.isfile(path.parent / name)]


def _tflite_signature(path: Path) -> dict[str, int]:
    """The tensor behind each output that the file's signature names, in its order, which the interpreter loses."""
    model = require("ai_edge_litert.schema_py_generated", "tflite").Model.GetRootAs(path.read_bytes())
    for signature in map(model.SignatureDefs, range(model.SignatureDefsLength())):
        if signature.SubgraphIndex() == 0:
            outputs = map(signature.Outputs, range(signature.OutputsLength()))
            return {output.Name().decode(): output.TensorIndex() for output in outputs}
    return {}


def _tflite(path: Path) -> Network:
    interpreter = require("ai_edge_litert.interpreter", "tflite").Interpreter(str(path))
    interpreter.allocate_tensors()
    given = _only(interpreter.get_input_details(), path)
    (scale, zero), kind, span = given["quantization"], given["dtype"], None
    if scale:
        span = (np.iinfo(kind).min - zero) * scale, (np.iinfo(kind).max - zero) * scale
    tensors = {output["index"]: output for output in interpreter.get_output_details()}
    heads = _tflite_signature(path) or {output["name"]: index for index, output in tensors.items()}

    def forward(images: Tensor) -> dict[str, Any]:
        values = images.numpy() if span is None else np.rint(images.numpy().clip(*span) / scale + zero)
        if values.shape != tuple(interpreter.get_input_details()[0]["shape"]):
            interpreter.resize_tensor_input(given["index"], values.shape, strict=True)
            interpreter.allocate_tensors()
        interpreter.set_tensor(given["index"], values.astype(kind))
        interpreter.invoke()
        return {name: dequantised(index) for name, index in heads.items()}

    def dequantised(index: int) -> np.ndarray:
        values, (step, offset) = interpreter.get_tensor(index), tensors[index]["quantization"]
        return (values.astype("f4") - offset) * step if step else values

    # `shape` has a 1 for each free length. The batch stays so, as converters often fix it further on.
    shape = [int(given["shape"][0]), *given["shape_signature"][1:].tolist()]
    aliases = {
        tensors[index]["name"]: name for name, index in heads.items() if tensors[index]["name"] not in heads
    }
    raw = kind == np.uint8 and not scale
    return Network(forward, path.stem, raw=raw, span=span, aliases=aliases, **described(shape))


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


@outside_inference_mode()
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
    parts = [path, *_onnx_weights(path)] if path.suffix.lower() == ".onnx" else [path]
    digests = [_digest(part) for part in parts]
    digest = hashlib.sha256("".join(digests).encode()).hexdigest() if digests[1:] else digests[0]
    if expected not in (None, digest):
        raise InputError(f"{path} is not the file that the audit began with; give every worker the same one.")
    return replace(network, digest=digest, reopen=partial(from_file, path.resolve(), digest))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
