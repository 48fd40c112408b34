"""ONNX files, run by ONNX Runtime, with gradients from a torch copy."""

import mmap
import os
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from auditkit.core.errors import InputError, require
from auditkit.models.backends.yolo import with_candidates, with_inferred_metadata
from auditkit.models.graphs.copy import GraphCopy
from auditkit.models.network import Network, input_format, single_input

CUDA = "CUDAExecutionProvider"
ONNX_TYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(double)": "f8", "tensor(uint8)": "u1"}
MISSING_OPERATOR = re.compile(r"No Op registered for (\w+)|(\w+)\(-?\d+\) is not a registered")
# How protobuf writes an external tensor's entry "location": the key, then the length of the file's name.
ONNX_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")


def read(path: Path) -> Network:
    """An `.onnx` file with one input. It runs on the images' GPU if this build of ONNX Runtime can use one."""
    runtime, path = require("onnxruntime", "onnx"), path.resolve()
    model = require("onnx", "onnx").load(path, load_external_data=False)
    from auditkit.models.graphs import onnx_reader

    source = _source(path, model)

    @lru_cache(maxsize=2)
    def session(gpu: int | None, threads: int) -> Any:
        """Several threads may run one session at once."""
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        # Its idle threads would spin on the cores that torch needs for the gradient.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        cuda = [] if gpu is None else [(CUDA, {"device_id": gpu, "use_tf32": 0})]
        return runtime.InferenceSession(source(), options, providers=[*cuda, "CPUExecutionProvider"])

    try:
        first, has_cuda = session(None, torch.get_num_threads()), CUDA in runtime.get_available_providers()
    except Exception as error:  # the runtime has errors of its own
        if missing := MISSING_OPERATOR.search(str(error)):
            raise InputError(
                f"{path} needs the operator {missing[1] or missing[2]}, which ONNX Runtime does not have at this "
                "file's opset; export it with a later one, or run it with its own library in a function of images."
            ) from error
        raise
    given, names = single_input(first.get_inputs(), path), [output.name for output in first.get_outputs()]
    if given.type not in ONNX_TYPES:
        raise InputError(f"{path} takes a {given.type}; wrap it in a function that gives it the images so.")
    # One colour image without an axis for the batch, which is not a batch of grey ones.
    lone = len(given.shape) == 3 and 3 in (given.shape[0], given.shape[2])
    name, kind, shape = (
        given.name,
        ONNX_TYPES[given.type],
        input_format([1, *given.shape] if lone else given.shape),
    )

    def forward(images: Tensor) -> dict[str, Any]:
        gpu = images.device.index if has_cuda and images.is_cuda else None
        values = (images[0] if lone else images).numpy(force=True).astype(kind, copy=False)
        return dict(zip(names, session(gpu, torch.get_num_threads()).run(None, {name: values}), strict=True))

    # Such a model takes its scales from the whole batch, so each image goes in alone, as from a camera.
    if any(node.op_type.startswith("DynamicQuantize") for node in model.graph.node):
        shape["batch"] = shape["batch"] or 1
    if shape["batch"] is None and not _takes_batches(forward, given.shape[1:]):
        shape["batch"] = 1
    network = Network(
        forward,
        path.stem,
        raw=kind == "u1",
        metadata=first.get_modelmeta().custom_metadata_map,
        copy=GraphCopy(
            lambda: onnx_reader.read(source(), name, lone), {each: each for each in names}, shape["batch"]
        ),
        **shape,
    )
    return with_inferred_metadata(network)


def _takes_batches(forward: Callable[[Tensor], dict[str, Any]], lengths: list[Any]) -> bool:
    """Many a file declares a free batch, and yet reshapes to a batch of one further on."""
    if not all(type(length) is int and length > 0 for length in lengths):
        return True
    try:
        outputs = forward(torch.zeros(2, *lengths)).values()
    except Exception:  # the runtime has errors of its own, and one that has another cause will come again
        return False
    return any(getattr(output, "shape", (2,))[:1] == (2,) for output in outputs)


def _source(path: Path, model: Any) -> Callable[[], bytes | str]:
    """What to open whenever a session or the copy is made, by when another export may have replaced the file."""
    if not (weights := external_weights(path)):
        content = model.SerializeToString() if with_candidates(model) else path.read_bytes()
        return lambda: content

    def written() -> list[int | None]:
        return [part.stat().st_mtime_ns if part.exists() else None for part in (path, *weights)]

    def unchanged() -> str:
        if written() != first:
            raise InputError(f"{path} has changed since it was opened; make its Auditor again.")
        return str(path)

    first = written()
    return unchanged


def external_weights(path: Path) -> list[Path]:
    """The files that hold a model's external weights, which onnxruntime reads but does not list."""
    names = set()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for entry in ONNX_LOCATION.finditer(content):
            length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(entry[1]))
            names.add(os.fsdecode(content[entry.end() : entry.end() + length]))
    return [path.parent / name for name in sorted(names) if os.path.isfile(path.parent / name)]
