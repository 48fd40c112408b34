"""An ONNX file as a `Graph`.

onnx2pytorch converts each standard operator that is not written here, such as Einsum, TopK and Loop. It is given
one node at a time: it knows no fused operators, and its quantisation has no gradient.
"""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import onnx
import torch
from onnx import helper, inliner, numpy_helper
from torch import Tensor

from auditkit.core.errors import require
from auditkit.models.graphs import operators
from auditkit.models.graphs.graph import Graph, Name, Node, Role, constant
from auditkit.models.graphs.onnx_fused import FUSED, QLINEAR, qlinear_nodes
from auditkit.models.graphs.operators import OPERATORS, ROLES, Function
from auditkit.models.graphs.quantisation import dequantise
from auditkit.models.graphs.recurrent import is_fused, recurrent_nodes
from auditkit.models.graphs.resize import Resize, upsample

STANDARD = ("", "ai.onnx")
TYPES = {"BOOL": torch.bool, "UINT8": torch.uint8, "INT8": torch.int8}


def read(source: bytes | str, given: str, lone: bool = False) -> Graph:
    """The graph of a file, from its content or its path. Its input is called `given`, and may be a `lone` image."""
    model = onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source)
    if model.functions:
        model = inliner.inline_local_functions(model)
    opset = next((each.version for each in model.opset_import if each.domain in STANDARD), 1)
    constants: dict[Name, Any] = {
        tensor.name: constant(numpy_helper.to_array(tensor)) for tensor in model.graph.initializer
    }
    batch: Name = (given, "batch") if lone else given
    nodes = [Node("Squeeze", partial(operators.squeeze, axes=[0]), [batch], [given])] if lone else []
    for node in model.graph.node:
        if node.op_type == "Constant":
            (value,) = _attributes(node).values()
            constants[node.output[0]] = value if isinstance(value, Tensor) else constant(value)
        else:
            nodes += _nodes(node, opset)
    quantised = any(getattr(each, "dtype", None) in (torch.int8, torch.uint8) for each in constants.values())
    return Graph(nodes, constants, [batch], [output.name for output in model.graph.output], quantised)


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, onnx.TensorProto):
            return constant(numpy_helper.to_array(value))
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return {each.name: plain(helper.get_attribute_value(each)) for each in node.attribute}


def _nodes(node: onnx.NodeProto, opset: int) -> Iterator[Node]:
    operator, attributes = node.op_type, _attributes(node)
    name = operator if node.domain in STANDARD else f"{node.domain}.{operator}"
    inputs = [each or None for each in node.input]
    if name.removeprefix("com.microsoft.") in QLINEAR:
        yield from qlinear_nodes(operator, inputs, node.output[0], attributes)
    elif name == "com.microsoft.DynamicQuantizeLSTM":
        yield from _lstm_nodes(node, opset)
    elif is_fused(name, inputs, attributes):
        yield from recurrent_nodes(name, inputs, list(node.output))
    elif function := _own_function(name, node, attributes, opset):
        yield Node(name, function, inputs, list(node.output), ROLES.get(operator, Role.COMPUTES))
    elif node.domain in STANDARD:
        yield _converted(node, opset)
    else:
        yield Node(name, None, inputs, list(node.output))


def _own_function(name: str, node: onnx.NodeProto, attributes: dict[str, Any], opset: int) -> Function | None:
    """None if there is none that takes all of this node's inputs and attributes."""
    function = OPERATORS.get(name) or FUSED.get(name)
    match name:
        case "Cast":
            kind = onnx.TensorProto.DataType.Name(attributes["to"])
            return partial(operators.cast, to=TYPES.get(kind, torch.long if "INT" in kind else torch.float32))
        case "CastLike":
            return lambda x, other: operators.cast(x, other.dtype)
        case "Resize" if opset >= 11:
            return Resize(**attributes | {"axes": tuple(attributes.get("axes", ()))})
        case "Resize" | "Upsample":
            function = upsample
        case "Softmax" if opset < 13:
            attributes = {"axis": 1, "flat": True} | attributes
        case "Split":
            attributes = attributes | {"num_outputs": len(node.output)}
        case "PRelu" if opset < 7:
            return lambda x, slope: torch.prelu(x, slope.flatten())
        case "MaxPool" if len(node.output) > 1:
            return None
    if function is None:
        return None
    try:
        inspect.signature(function).bind(*node.input, **attributes)
    except TypeError:
        return None
    return partial(function, **attributes)


def _lstm_nodes(node: onnx.NodeProto, opset: int) -> Iterator[Node]:
    """A plain LSTM, after nodes that dequantise its two weights and put them in its order."""
    inputs = list(node.input)
    for place, first in ((1, 8), (2, 10)):
        real = f"{inputs[place]} dequantised"
        yield Node(node.op_type, _lstm_weight, [inputs[place], *inputs[first : first + 2]], [real])
        inputs[place] = real
    plain = helper.make_node("LSTM", inputs[:8], list(node.output))
    plain.attribute.extend(node.attribute)
    yield from _nodes(plain, opset)


def _lstm_weight(steps: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return torch.stack([dequantise(*each, axis=-1).mT for each in zip(steps, scale, zero, strict=True)])


def _read_names(node: onnx.NodeProto) -> Iterator[str]:
    """The tensors that a node reads, with those that its branches or its body take from outside."""
    yield from filter(None, node.input)
    for body in (each.g for each in node.attribute if each.HasField("g")):
        local = {each.name for each in (*body.input, *body.initializer)}
        local |= {name for inner in body.node for name in inner.output}
        yield from (name for inner in body.node for name in _read_names(inner) if name not in local)


def _converted(node: onnx.NodeProto, opset: int) -> Node:
    names = list(dict.fromkeys(_read_names(node)))
    outputs = [name for name in node.output if name]
    return Node(node.op_type, None, names, outputs, build=ConvertedNode(node, names, outputs, opset))


@dataclass(frozen=True, eq=False)
class ConvertedNode:
    """One node in onnx2pytorch, which needs to know its weights before it can make a layer."""

    node: onnx.NodeProto
    inputs: list[str]
    outputs: list[str]
    opset: int

    def __call__(self, constants: Mapping[Name, Any], device: torch.device) -> Function:
        weights = {name: constants[name] for name in self.inputs if isinstance(constants.get(name), Tensor)}
        free = [name for name in self.inputs if name not in weights]
        graph = helper.make_graph(
            [self.node],
            self.node.op_type,
            [helper.make_empty_tensor_value_info(name) for name in free],
            [helper.make_empty_tensor_value_info(name) for name in self.outputs],
            [numpy_helper.from_array(value.cpu().numpy(), name) for name, value in weights.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)])
        with warnings.catch_warnings(action="ignore"):  # of guesses, which the preflight checks
            module = require("onnx2pytorch", "onnx").ConvertModel(model)
        module.eval().requires_grad_(False).to(device)
        places = [self.inputs.index(name) for name in free]
        return lambda *inputs: module(*(inputs[place] for place in places))
