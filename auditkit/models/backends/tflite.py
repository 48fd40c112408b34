"""TFLite files, float or quantised, run by LiteRT, with gradients from a torch copy."""

import ast
import json
import threading
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from auditkit.core.errors import InputError, require
from auditkit.models.backends.yolo import with_inferred_metadata
from auditkit.models.graphs.copy import GraphCopy
from auditkit.models.network import Network, input_format, single_input


class _Interpreters(threading.local):
    """An interpreter holds one call's tensors, so each thread has its own."""

    def __init__(self, content: bytes) -> None:
        self._content, self._threads = content, 0

    def current(self) -> Any:
        """This thread's, which computes on as many threads as torch does."""
        if self._threads != torch.get_num_threads():
            litert = require("ai_edge_litert.interpreter", "tflite")
            self._interpreter = litert.Interpreter(
                model_content=self._content, num_threads=torch.get_num_threads()
            )
            self._interpreter.allocate_tensors()
            self._threads = torch.get_num_threads()
        return self._interpreter


def _signature_outputs(model: Any) -> dict[str, int]:
    """The tensor behind each output that the file's signature names, in its order, which the interpreter loses."""
    for signature in map(model.SignatureDefs, range(model.SignatureDefsLength())):
        if signature.SubgraphIndex() == 0:
            outputs = map(signature.Outputs, range(signature.OutputsLength()))
            return {output.Name().decode(): output.TensorIndex() for output in outputs}
    return {}


def _metadata(path: Path) -> dict[str, str]:
    """The dictionary, such as Ultralytics' with its class names, in a zip archive at the end of the file."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            for parse in (json.loads, ast.literal_eval):
                with suppress(ValueError, SyntaxError, AttributeError):  # such as a list of labels
                    return {str(key): str(value) for key, value in parse(archive.read(name).decode()).items()}
    return {}


def _ready(interpreters: _Interpreters, model: Any, path: Path) -> Any:
    """An interpreter that has run once, as only that shows whether it has every operator."""
    try:
        interpreter = interpreters.current()
        if _custom_operators(model):
            interpreter.invoke()
    except RuntimeError as error:
        if missing := [
            name for name in _custom_operators(model) if name in str(error) or name.startswith("Flex")
        ]:
            raise InputError(
                f"{path} needs the custom operator {missing[0]}, which LiteRT does not have; export it with "
                "built-in operators only, or run it with its own library in a function of images."
            ) from error
        raise
    return interpreter


def _custom_operators(model: Any) -> list[str]:
    codes = (code.CustomCode() for code in map(model.OperatorCodes, range(model.OperatorCodesLength())))
    return [code.decode() for code in codes if code]


def read(path: Path) -> Network:
    """A `.tflite` file with one input. Quantised inputs and outputs are converted as the file says."""
    content = path.read_bytes()
    model = require("ai_edge_litert.schema_py_generated", "tflite").Model.GetRootAs(content)
    from auditkit.models.graphs import tflite_reader

    interpreters = _Interpreters(content)
    first = _ready(interpreters, model, path)
    given = single_input(first.get_input_details(), path)
    (scale, zero), kind, span = given["quantization"], given["dtype"], None
    if scale:
        span = (np.iinfo(kind).min - zero) * scale, (np.iinfo(kind).max - zero) * scale
    tensors = {output["index"]: output for output in first.get_output_details()}
    heads = _signature_outputs(model) or {output["name"]: index for index, output in tensors.items()}
    # `shape` has a 1 for each free length. The batch stays so, as converters often fix it further on.
    shape = [int(given["shape"][0]), *given["shape_signature"][1:].tolist()]
    graph = model.Subgraphs(0)
    has_state = any(tensor.IsVariable() for tensor in map(graph.Tensors, range(graph.TensorsLength())))

    def forward(images: Tensor) -> dict[str, Any]:
        interpreter, values = interpreters.current(), images.cpu().numpy()
        if span is not None:
            values = np.rint(values.clip(*span) / scale + zero)
        if -1 in shape and values.shape != tuple(interpreter.get_input_details()[0]["shape"]):
            interpreter.resize_tensor_input(given["index"], values.shape, strict=True)
            interpreter.allocate_tensors()
        if has_state:  # a fused LSTM would else start from where the last image left it
            interpreter.reset_all_variables()
        interpreter.set_tensor(given["index"], values.astype(kind, copy=False))
        interpreter.invoke()
        return {name: dequantised(interpreter.get_tensor(index), index) for name, index in heads.items()}

    def dequantised(values: np.ndarray, index: int) -> np.ndarray:
        step, offset = tensors[index]["quantization"]
        return (values.astype("f4") - offset) * step if step else values

    aliases = {
        tensors[index]["name"]: name for name, index in heads.items() if tensors[index]["name"] not in heads
    }
    network = Network(
        forward,
        path.stem,
        raw=kind == np.uint8 and not scale,
        span=span,
        aliases=aliases,
        metadata=_metadata(path),
        copy=GraphCopy(partial(tflite_reader.read, content), heads, shape[0]),
        **input_format(shape),
    )
    return with_inferred_metadata(network)
