"""An ONNX file as a `Graph`.

onnx2pytorch converts each standard operator that is not written here, such as Einsum and TopK. It is given
one node at a time: it knows no fused operators, and its quantisation has no gradient.
"""

import inspect
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
from auditkit.models.graphs.recurrent import LAYERS, recurrent_nodes
from auditkit.models.graphs.resize import Resize, upsample

STANDARD = ("", "ai.onnx")
TYPES = {"BOOL": torch.bool, "UINT8": torch.uint8, "INT8": torch.int8}


def read(source: bytes | str, given: str, lone: bool = False) -> Graph:
    """The graph of a file, from its content or its path. Its input is called `given`, and may be a `lone` image."""
    model = onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source)
    if model.functions:
        model = inliner.inline_local_functions(model)
    opset = next((each.version for each in model.opset_import if each.domain in STANDARD), 1)
    graph = _graph(model.graph, opset, [given])
    if not lone:
        return graph
    first = Node("Squeeze", partial(operators.squeeze, axes=[0]), [(given, "batch")], [given])
    return replace(graph, nodes=[first, *graph.nodes], inputs=first.inputs)


def _graph(source: onnx.GraphProto, opset: int, inputs: Sequence[str]) -> Graph:
    constants: dict[Name, Any] = {
        tensor.name: constant(numpy_helper.to_array(tensor)) for tensor in source.initializer
    }
    nodes: list[Node] = []
    for node in source.node:
        if node.op_type == "Constant":
            (value,) = _attributes(node).values()
            constants[node.output[0]] = value if isinstance(value, Tensor) else constant(value)
        else:
            nodes += _nodes(node, opset)
    quantised = any(getattr(each, "dtype", None) in (torch.int8, torch.uint8) for each in constants.values())
    return Graph(nodes, constants, inputs, [output.name for output in source.output], quantised)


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
    elif name in LAYERS:
        yield from recurrent_nodes(name, inputs, list(node.output), attributes)
    elif name in ("If", "Loop"):
        names = list(dict.fromkeys(_read_names(node)))
        yield Node(name, None, names, list(node.output), build=partial(_control_flow, node, names, opset))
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
            return Resize(axes=tuple(attributes.pop("axes", ())), **attributes)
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


def _control_flow(
    node: onnx.NodeProto, names: list[str], opset: int, constants: Mapping[Name, Any], device: torch.device
) -> Function:
    """An If or a Loop, as a function of all the tensors that it reads."""
    free, bodies = [name for name in names if name not in constants], {}
    for key, source in _attributes(node).items():
        body = _graph(source, opset, [*(each.name for each in source.input), *free])
        bodies[key] = (
            replace(body, constants={**constants, **body.constants}).only(body.outputs).folded().to(device)
        )

    def run(*inputs: Tensor) -> tuple[Tensor, ...]:
        values = dict(zip(names, inputs, strict=True))
        given, outer = [values.get(name) for name in node.input], [values[name] for name in free]
        if node.op_type == "If":
            return tuple(bodies["then_branch" if given[0] else "else_branch"](*outer))
        return _loop(lambda *state: bodies["body"](*state, *outer), *given)

    return run


def _loop(body: Function, most: Tensor | None, going: Tensor | None, *carried: Any) -> tuple[Tensor, ...]:
    """The last of each value that is carried on, and then all the steps of each further result."""
    going, steps = torch.tensor(True) if going is None else going, list[Any]()
    while going and (most is None or len(steps) < most):
        going, *results = body(torch.tensor(len(steps)), going, *carried)
        carried = tuple(results[: len(carried)])
        steps.append(results[len(carried) :])
    return *carried, *map(torch.stack, zip(*steps, strict=True))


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
