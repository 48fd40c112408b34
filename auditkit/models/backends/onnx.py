"""ONNX files, run by ONNX Runtime."""

import mmap
import os
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from auditkit.core.errors import require
from auditkit.models.network import Network, input_format, single_input

ONNX_TYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(double)": "f8", "tensor(uint8)": "u1"}
# How protobuf writes an external tensor's entry "location": the key, then the length of the file's name.
ONNX_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")


def read(path: Path) -> Network:
    """An `.onnx` file with one input, run on the CPU."""
    runtime = require("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    given, names = single_input(session.get_inputs(), path), [output.name for output in session.get_outputs()]
    kind = ONNX_TYPES[given.type]

    def forward(images: Tensor) -> dict[str, Any]:
        return dict(zip(names, session.run(None, {given.name: images.numpy().astype(kind)}), strict=True))

    return Network(forward, path.stem, raw=kind == "u1", **input_format(given.shape))


def external_weights(path: Path) -> list[Path]:
    """The files that hold a model's external weights, which onnxruntime reads but does not list."""
    names = set()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for entry in ONNX_LOCATION.finditer(content):
            length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(entry[1]))
            names.add(os.fsdecode(content[entry.end() : entry.end() + length]))
    return [path.parent / name for name in sorted(names) if os.path.isfile(path.parent / name)]
