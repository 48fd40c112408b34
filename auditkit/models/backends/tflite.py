"""TFLite files, float or quantised, run by LiteRT."""

from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from auditkit.core.errors import require
from auditkit.models.network import Network, input_format, single_input


def _signature_outputs(path: Path) -> dict[str, int]:
    """The tensor behind each output that the file's signature names, in its order, which the interpreter loses."""
    model = require("ai_edge_litert.schema_py_generated", "tflite").Model.GetRootAs(path.read_bytes())
    for signature in map(model.SignatureDefs, range(model.SignatureDefsLength())):
        if signature.SubgraphIndex() == 0:
            outputs = map(signature.Outputs, range(signature.OutputsLength()))
            return {output.Name().decode(): output.TensorIndex() for output in outputs}
    return {}


def read(path: Path) -> Network:
    """A `.tflite` file with one input. Quantised inputs and outputs are converted as the file says."""
    interpreter = require("ai_edge_litert.interpreter", "tflite").Interpreter(str(path))
    interpreter.allocate_tensors()
    given = single_input(interpreter.get_input_details(), path)
    (scale, zero), kind, span = given["quantization"], given["dtype"], None
    if scale:
        span = (np.iinfo(kind).min - zero) * scale, (np.iinfo(kind).max - zero) * scale
    tensors = {output["index"]: output for output in interpreter.get_output_details()}
    heads = _signature_outputs(path) or {output["name"]: index for index, output in tensors.items()}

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
    return Network(forward, path.stem, raw=raw, span=span, aliases=aliases, **input_format(shape))
