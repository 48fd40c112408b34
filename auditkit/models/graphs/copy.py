"""`GraphCopy`: one output of a model file, as a differentiable function of a batch of any size."""

import threading
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial

import torch
from torch import Tensor

from auditkit.models.graphs.graph import Graph, Name, Node, NoGradient, Role

SMOOTH_TEMPERATURE = 16

# That `vmap` runs some operator image by image is nothing that a user could change.
warnings.filterwarnings(
    "ignore", "There is a performance drop because we have not yet implemented the batching rule"
)


class Fidelity(Enum):
    """How closely a copy follows its file."""

    EXACT = auto()  # to be compared with the runtime
    ATTACK = auto()  # its gradient is that of the logits, however sure the model is
    SMOOTH = auto()  # nothing is rounded or saturated, so finite differences can check its gradient


@dataclass(eq=False)
class GraphCopy:
    """The file is converted when a gradient is first needed. Several threads may call the copy at once."""

    read: Callable[[], Graph]
    outputs: Mapping[str, Name]  # the tensor behind each of the file's outputs
    batch: int | None = None  # the only batch size that the graph takes
    _graphs: dict[tuple[str, Fidelity, torch.device], Graph] = field(default_factory=dict)
    _fixed: dict[tuple[Graph, torch.Size], Graph | None] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __call__(self, images: Tensor, output: str, fidelity: Fidelity) -> Tensor:
        """A row of `output` for each of `images`, which are floats in the file's own layout and scale."""
        graph = self._graph(output, fidelity, images.device)
        rows = graph(images)[0] if self.batch is None else self._in_batches(graph, images, self.batch)
        if images.requires_grad and torch.is_grad_enabled() and not rows.requires_grad:
            stop = graph.gradient_stop(images[[0] * (self.batch or 1)])
            raise NoGradient(
                f"its operator {stop.operator} has no gradient" if stop else "its output ignores the image"
            )
        return rows

    def is_quantised(self, output: str, device: torch.device) -> bool:
        return self._graph(output, Fidelity.EXACT, device).quantised

    def _in_batches(self, graph: Graph, images: Tensor, size: int) -> Tensor:
        """Exports fix the batch size inside Reshape too. `vmap` runs all such batches at once, unchanged."""
        count = len(images)
        if count % size:
            images = torch.cat([images, images[:1].expand(-count % size, *images.shape[1:])])
        batches = images.unflatten(0, (-1, size))
        if fixed := self._vectorisable(graph, batches[0]):
            results = torch.vmap(fixed.__call__)(batches)[0]  # it would take the repr of an object
        else:
            results = torch.stack([graph(batch)[0] for batch in batches])
        return (results.flatten(0, 1) if results.shape[1:2] == (size,) else results)[:count]

    def _vectorisable(self, graph: Graph, batch: Tensor) -> Graph | None:
        """The graph for batches of this shape, or None if a shape or a branch in it depends on the image."""
        with self._lock, torch.inference_mode(False), torch.no_grad():
            if (graph, batch.shape) not in self._fixed:
                try:
                    self._fixed[graph, batch.shape] = graph.for_shape_of(batch.clone())
                except NoGradient:
                    self._fixed[graph, batch.shape] = None
            return self._fixed[graph, batch.shape]

    def _graph(self, output: str, fidelity: Fidelity, device: torch.device) -> Graph:
        key, exact = (output, fidelity, device), (output, Fidelity.EXACT, device)
        with self._lock, torch.inference_mode(False), torch.no_grad():
            if exact not in self._graphs:
                try:
                    self._graphs[exact] = self.read().only([self.outputs[output]]).folded().to(device)
                except NoGradient:
                    raise
                except Exception as error:
                    raise NoGradient(f"its graph could not be read ({type(error).__name__})") from error
            if key not in self._graphs:
                self._graphs[key] = _unsaturated(self._graphs[exact], fidelity)
            return self._graphs[key]


def _unsaturated(graph: Graph, fidelity: Fidelity) -> Graph:
    """The graph with nothing between its logits and its output that would flatten the gradient."""
    tail, nodes = set(graph.outputs), []
    for node in reversed(graph.nodes):
        last = node.role != Role.COMPUTES and not tail.isdisjoint(node.outputs)
        if last:
            tail.add(node.inputs[0])
        if node.role == Role.QUANTISES:
            node = _with(node, rounds=fidelity == Fidelity.ATTACK and not last, saturates=not last)
        elif node.role == Role.SQUASHES and last:
            node = _with(node, logits=_compressed if fidelity == Fidelity.ATTACK else _cooled)
        nodes.append(node)
    return replace(graph, nodes=nodes[::-1])


def _with(node: Node, **options: object) -> Node:
    assert node.function is not None
    return replace(node, function=partial(node.function, **options))


def _compressed(logits: Tensor) -> Tensor:
    """Logits that grow only slowly where float32 probabilities would reach 0 or 1, with an unchanged gradient."""
    values = logits.detach()
    inner = values.clamp(-60, 9)
    excess = values - inner
    return logits + (excess.sign() * excess.abs().log1p() - excess)


def _cooled(logits: Tensor) -> Tensor:
    return logits / SMOOTH_TEMPERATURE
