"""A TFLite file as a `Graph`. Every tensor holds real values, and a node after each quantised one rounds it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from torch import Tensor

from auditkit.models.graphs import operators
from auditkit.models.graphs.graph import Graph, Name, Node, Role, constant
from auditkit.models.graphs.operators import ROLES, Function
from auditkit.models.graphs.quantisation import dequantise, quantise
from auditkit.models.graphs.tflite_operators import ACTIVATIONS, AS_IN_ONNX, TFLITE_OPERATORS

NAMES = {number: name for name, number in vars(schema.BuiltinOperator).items() if name.isupper()}
TYPES = {number: name.lower() for name, number in vars(schema.TensorType).items() if name.isupper()}
TFLITE_ROLES = (
    {name: ROLES[shared] for name, shared in AS_IN_ONNX.items() if shared in ROLES}
    | dict.fromkeys(["CAST", "GATHER", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE"], Role.PASSES)
    | {"SOFTMAX": Role.SQUASHES}
)


def read(content: bytes) -> Graph:
    return _Reader(schema.ModelT.InitFromPackedBuf(content, 0), content).graph(0)


@dataclass(frozen=True)
class _Reader:
    model: Any
    content: bytes

    def graph(self, index: int) -> Graph:
        part = self.model.subgraphs[index]
        inputs = _places(part.inputs)
        constants: dict[Name, Any] = {
            place: values
            for place, tensor in enumerate(part.tensors)
            if (values := self._constant(tensor)) is not None
        }
        nodes = [node for place in inputs for node in _rounding(part.tensors[place], (place, "real"), place)]
        given = [(place, "real") if _is_quantised(part.tensors[place]) else place for place in inputs]
        dense = []
        for operator in part.operators or ():
            if self._name(operator) == "DENSIFY":
                dense += _places(operator.outputs)
            else:
                nodes += self._nodes(operator, part.tensors)
        if dense:
            constants |= self._densified(dense, part.tensors)
        return Graph(nodes, constants, given, _places(part.outputs), any(map(_is_quantised, part.tensors)))

    def _constant(self, tensor: Any) -> Tensor | None:
        buffer = self.model.buffers[tensor.buffer]
        shape, kind = _places(tensor.shape), TYPES[tensor.type]
        if tensor.isVariable or 0 in shape:
            return constant(np.zeros(shape, kind))
        # A large model keeps its weights after the flatbuffer.
        data = self.content[buffer.offset : buffer.offset + buffer.size] if buffer.size else buffer.data
        if data is None or not len(data) or tensor.sparsity is not None:
            return None
        if kind == "int4":
            pairs = np.frombuffer(data, np.int8)
            values = np.stack([pairs << 4 >> 4, pairs >> 4], axis=1).ravel()[: np.prod(shape)]
        else:
            values = np.frombuffer(data, kind)
        return _real(values.reshape(shape), tensor)

    def _densified(self, places: list[int], tensors: list[Any]) -> dict[Name, Tensor]:
        """Sparse weights, as the runtime itself unpacks them."""
        runtime = litert.Interpreter(
            model_content=self.content,
            experimental_op_resolver_type=litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            experimental_preserve_all_tensors=True,
        )
        runtime.allocate_tensors()
        runtime.invoke()
        return {place: _real(runtime.get_tensor(place), tensors[place]) for place in places}

    def _name(self, operator: Any) -> str:
        code = self.model.operatorCodes[operator.opcodeIndex]
        return (
            code.customCode.decode()
            if code.customCode
            else NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]
        )

    def _nodes(self, operator: Any, tensors: list[Any]) -> Iterator[Node]:
        name, outputs = self._name(operator), _places(operator.outputs)
        options = operator.builtinOptions or operator.builtinOptions2 or operator.customOptions
        inputs = [None if place < 0 else place for place in _places(operator.inputs)]
        results: list[Name] = [
            (place, "real") if _is_quantised(tensors[place]) else place for place in outputs
        ]
        function = self._function(name, options, TYPES[tensors[outputs[0]].type] if outputs else "")
        role = TFLITE_ROLES.get(name, Role.COMPUTES)
        # A recurrent layer applies its activation inside.
        if (activation := getattr(options, "fusedActivationFunction", 0)) and "LSTM" not in name:
            yield Node(name, function, inputs, [(outputs[0], "linear")], role)
            yield Node(name, ACTIVATIONS.get(activation), [(outputs[0], "linear")], results)
        else:
            yield Node(name, function, inputs, results, role)
        for place, result in zip(outputs, results, strict=True):
            yield from _rounding(tensors[place], result, place)

    def _function(self, name: str, options: Any, result_type: str) -> Function | None:
        match name:
            case "CAST":
                return partial(operators.cast, to=getattr(torch, result_type))
            case "WHILE":
                return partial(
                    _loop, self.graph(options.condSubgraphIndex), self.graph(options.bodySubgraphIndex)
                )
            case "IF":
                then, otherwise = self.graph(options.thenSubgraphIndex), self.graph(options.elseSubgraphIndex)
                return lambda condition, *values: tuple((then if condition else otherwise)(*values))
            case "STABLEHLO_COMPOSITE":
                decomposition = self.graph(options.decompositionSubgraphIndex)
                return lambda *values: tuple(decomposition(*values))
        return partial(TFLITE_OPERATORS[name], options) if name in TFLITE_OPERATORS else None


def _loop(condition: Graph, body: Graph, *values: Tensor) -> tuple[Tensor, ...]:
    while condition(*values)[0]:
        values = tuple(body(*values))
    return values


def _places(numbers: np.ndarray | None) -> list[int]:
    return [] if numbers is None else [int(number) for number in numbers]


def _is_quantised(tensor: Any) -> bool:
    scale = getattr(tensor.quantization, "scale", None)
    return scale is not None and len(scale) > 0 and "int" in TYPES[tensor.type]


def _real(values: np.ndarray, tensor: Any) -> Tensor:
    if not _is_quantised(tensor):
        return constant(values)
    steps = tensor.quantization
    zero = None if steps.zeroPoint is None else constant(steps.zeroPoint)
    # Some converters name the kernel's axis for its bias too.
    axis = min(steps.quantizedDimension, values.ndim - 1)
    return dequantise(constant(values), constant(steps.scale), zero, axis=axis)


def _rounding(tensor: Any, real: Name, name: Name) -> Iterator[Node]:
    if not _is_quantised(tensor):
        return
    scale = constant(tensor.quantization.scale[0])
    zero = torch.tensor(int(tensor.quantization.zeroPoint[0]), dtype=getattr(torch, TYPES[tensor.type]))

    def rounded(values: Tensor, **fidelity: Any) -> Tensor:
        return dequantise(quantise(values, scale, zero, **fidelity), scale, zero)

    yield Node("QUANTIZE", rounded, [real], [name], Role.QUANTISES)
