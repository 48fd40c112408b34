"""`Graph`: a model file's operators as torch functions, in the order in which they run."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from auditkit.core.errors import InputError, first_line

Name = Hashable  # of a tensor: text in ONNX, a number in TFLite
SHAPES = ("Shape", "SHAPE")  # the operators that read nothing else of a tensor


class NoGradient(InputError):
    """The copy cannot give a gradient. The message is a clause that says what is in the way."""


class Role(Enum):
    """What a node does, as far as the search for an output's logits needs to know."""

    COMPUTES = auto()
    PASSES = auto()  # reshapes, selects, casts or dequantises its first input
    QUANTISES = auto()  # its function takes `rounds` and `saturates`
    SQUASHES = auto()  # a sigmoid or softmax, whose function takes `logits`


@dataclass(frozen=True, eq=False)
class Node:
    operator: str  # as the file calls it
    function: Callable[..., Any] | None  # None if it has no torch counterpart
    inputs: Sequence[Name | None]  # None for an optional input that is left out
    outputs: Sequence[Name]
    role: Role = Role.COMPUTES
    # Makes `function`, for one that holds weights of its own, from the graph's constants and a device.
    build: Callable[[Mapping[Name, Any], torch.device], Callable[..., Any]] | None = None

    def built(self, constants: Mapping[Name, Any], device: torch.device) -> Self:
        if self.build is None:
            return self
        try:
            return replace(self, function=self.build(constants, device), build=None)
        except Exception as error:
            raise NoGradient(
                f"its operator {self.operator} could not be converted to torch ({first_line(error)})"
            ) from error

    def run(self, values: Mapping[Name, Any]) -> dict[Name, Any]:
        if self.function is None:
            raise NoGradient(f"its operator {self.operator} has no counterpart in torch")
        given = [None if name is None else values[name] for name in self.inputs]
        try:
            results = self.function(*_on_one_device(given))
        except (NoGradient, torch.OutOfMemoryError):
            raise
        except Exception as error:
            raise NoGradient(
                f"its operator {self.operator} could not be run in torch ({first_line(error)})"
            ) from error
        several = isinstance(results, tuple | list) and (len(self.outputs) > 1 or isinstance(results, tuple))
        return dict(zip(self.outputs, results if several else [results], strict=False))


def _on_one_device(values: list[Any]) -> list[Any]:
    """Shapes and indices are worked out on the CPU, and join the images where they meet them."""
    device = next((each.device for each in values if isinstance(each, Tensor) and not each.is_cpu), None)
    if device is None:
        return values
    return [each.to(device) if isinstance(each, Tensor) else each for each in values]


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: Sequence[Node]
    constants: Mapping[Name, Any]
    inputs: Sequence[Name]
    outputs: Sequence[Name]
    quantised: bool = (
        False  # whether the runtime computes in integers, whose rounding no copy repeats exactly
    )

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        values = {**self.constants, **dict(zip(self.inputs, inputs, strict=True))}
        for node, spent in zip(self.nodes, self._spent, strict=True):
            values |= node.run(values)
            for name in spent:
                del values[name]
        return [values[name] for name in self.outputs]

    @cached_property
    def _spent(self) -> list[set[Name]]:
        """For each node, the tensors that no later one needs."""
        last_use = {name: node for node in self.nodes for name in node.inputs}
        kept = {None, *self.outputs, *self.constants}
        return [{name for name in node.inputs if last_use[name] is node} - kept for node in self.nodes]

    def for_shape_of(self, images: Tensor) -> Self:
        """With its arithmetic on shapes worked out once. Raises `NoGradient` if `vmap` cannot run the graph.

        If it can, no shape depends on what an image shows.
        """
        shapes = {node.outputs[0] for node in self.nodes if node.operator in SHAPES}
        results = torch.vmap(replace(self, outputs=[*shapes, *self.outputs]).__call__)(images[None])
        known = {name: result[0] for name, result in zip(shapes, results, strict=False)}
        nodes = [node for node in self.nodes if node.operator not in SHAPES]
        return replace(self, nodes=nodes, constants={**self.constants, **known}).folded()

    def only(self, outputs: Sequence[Name]) -> Self:
        """Only the nodes that these outputs need, so that another output's operator is not in the way.

        They are put in order, which a file's need not be.
        """
        sources = {name: node for node in self.nodes for name in node.outputs}
        nodes: dict[Node, None] = {}
        pending = [sources[name] for name in outputs if name in sources]
        while pending:
            waiting = [
                sources[name] for name in pending[-1].inputs if name in sources and sources[name] not in nodes
            ]
            if waiting:
                pending += waiting
            else:
                nodes[pending.pop()] = None
        needed = {*outputs, *(name for node in nodes for name in node.inputs)}
        constants = {name: value for name, value in self.constants.items() if name in needed}
        return replace(self, nodes=list(nodes), constants=constants, outputs=outputs)

    def folded(self) -> Self:
        """With whatever does not depend on the input, such as dequantised weights, worked out once."""
        constants, nodes = dict(self.constants), []
        for node in self.nodes:
            if all(name is None or name in constants for name in node.inputs):
                constants |= node.built(constants, torch.device("cpu")).run(constants)
            else:
                nodes.append(node)
        return replace(self, nodes=nodes, constants=constants).only(self.outputs)

    def to(self, device: torch.device) -> Self:
        """Ready to run on `device`, with its kernels in the memory layout in which convolutions are fastest."""
        kernels = {node.inputs[1] for node in self.nodes if node.operator == "Conv"}
        constants = dict(self.constants)
        for name, value in self.constants.items():
            if isinstance(value, Tensor) and value.is_floating_point():
                constants[name] = value.to(device)
                if name in kernels and value.ndim == 4:
                    constants[name] = constants[name].to(memory_format=torch.channels_last)
        return replace(
            self, nodes=[node.built(constants, device) for node in self.nodes], constants=constants
        )

    def gradient_stop(self, images: Tensor) -> Node | None:
        """The last node whose input depends differentiably on `images`, and whose output does not."""
        values, stop = {**self.constants, self.inputs[0]: images}, None
        for node in self.nodes:
            results = node.run(values)
            if _tracked(values.get(name) for name in node.inputs) and not _tracked(results.values()):
                stop = stop if node.operator in SHAPES else node
            values |= results
        return stop


def _tracked(values: Iterable[Any]) -> bool:
    return any(getattr(value, "requires_grad", False) for value in values)


def constant(values: Any) -> Any:
    """An array as a tensor. Floats of any width become float32; class names stay as they are."""
    array = np.asarray(values)
    if array.dtype.kind in "OSU":
        return array
    if array.dtype.kind == "b" or array.dtype in (np.int8, np.uint8, np.int16, np.uint16):
        return torch.tensor(array)
    whole = array.dtype.kind in "iu" or "int" in array.dtype.name
    return torch.tensor(array.astype(np.int64 if whole else np.float32))
