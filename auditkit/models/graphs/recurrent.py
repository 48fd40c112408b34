"""ONNX's LSTM, GRU and RNN: on torch's fused layers, with a rule for `torch.vmap`, or else step by step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from auditkit.models.graphs.graph import Name, Node
from auditkit.models.graphs.operators import OPERATORS, Function

# Where ONNX keeps each of torch's gates, and the usual activations.
LAYERS = {"LSTM": [0, 2, 3, 1], "GRU": [1, 0, 2], "RNN": [0]}
ACTIVATIONS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
FUSED = "auditkit::recurrent"


def recurrent_nodes(
    operator: str, inputs: Sequence[Name | None], outputs: Sequence[Name], attributes: dict[str, Any]
) -> Iterator[Node]:
    """One node that puts the weights in torch's order, once, and one for the layer.

    Peepholes and coupled gates have no counterpart.
    """
    x, weight, recurrence, bias, *others = [*inputs, None][: max(len(inputs), 4)]
    weights = (*outputs, "weights")
    yield Node(operator, partial(_torch_weights, LAYERS[operator]), [weight, recurrence, bias], [weights])
    layer = Layer(
        operator,
        [name.decode() for name in attributes.get("activations", ())] or ACTIVATIONS[operator],
        attributes.get("direction") == "reverse",
        operator == "GRU" and not attributes.get("linear_before_reset"),
        attributes.get("clip"),
    )
    unknown = any(others[3:]) or attributes.get("input_forget") or attributes.get("layout")
    yield Node(operator, None if unknown else layer, [x, weights, *others[:3]], outputs)


def _torch_weights(gates: list[int], weight: Tensor, recurrence: Tensor, bias: Tensor | None) -> Tensor:
    """Directions×gates·H×(inputs + H + 2): the two matrices and the two biases, side by side."""
    count, rows = weight.shape[:2]
    biases = weight.new_zeros(count, rows, 2) if bias is None else bias.unflatten(1, (2, rows)).mT
    return torch.cat([weight, recurrence, biases], 2).unflatten(1, (len(gates), -1))[:, gates].flatten(1, 2)


@dataclass(frozen=True)
class Layer:
    operator: str
    activations: Sequence[str]  # with their default slopes, which are those of Keras
    reverse: bool
    resets_first: bool  # a GRU's state, before the product with its weights
    clip: float | None

    def __call__(
        self, x: Tensor, weights: Tensor, lengths: Tensor | None = None, *given: Tensor | None
    ) -> tuple[Tensor, ...]:
        if lengths is not None and (lengths != len(x)).any():
            raise ValueError("its sequences end early")
        width = weights.shape[1] // len(LAYERS[self.operator])
        zeros = torch.zeros(len(weights), x.shape[1], width, device=x.device)
        given = (*given, None, None)[: 2 if self.operator == "LSTM" else 1]
        states = torch.stack([zeros if state is None else state for state in given])
        usual = self.activations in (ACTIVATIONS[self.operator], ACTIVATIONS[self.operator] * 2)
        if usual and not (self.operator == "RNN" or self.reverse or self.resets_first or self.clip):
            steps, last = torch.ops.auditkit.recurrent(x, states, weights)
            return steps.unflatten(2, (len(weights), -1)).transpose(1, 2), *last
        runs = [self._run(x, states[:, way], weights[way], way) for way in range(len(weights))]
        return torch.stack([steps for steps, _ in runs], 1), *torch.stack([last for _, last in runs], 1)

    def _run(self, x: Tensor, states: Tensor, weights: Tensor, way: int) -> tuple[Tensor, Tensor]:
        """One direction's hidden state at each step, and its last states."""
        weight, recurrence, bias, inner_bias = weights.split([x.shape[2], states.shape[2], 1, 1], 1)
        count, backwards = len(ACTIVATIONS[self.operator]), self.reverse or way == 1
        names = self.activations[-count:] if way else self.activations[:count]
        gate, *others = (partial(self._activated, OPERATORS[name]) for name in names)
        hidden, cell, steps = states[0], states[-1], []
        for step in (x.flip(0) if backwards else x) @ weight.mT + bias[:, 0]:
            inner = hidden @ recurrence.mT + inner_bias[:, 0]
            if self.operator == "LSTM":
                admit, keep, new, emit = (step + inner).chunk(4, -1)
                cell = gate(keep) * cell + gate(admit) * others[0](new)
                hidden = gate(emit) * OPERATORS[names[2]](cell)
            elif self.operator == "GRU":
                reset, keep, _ = gate(step + inner).chunk(3, -1)
                if self.resets_first:
                    past = ((reset * hidden) @ recurrence.mT + inner_bias[:, 0]).chunk(3, -1)[2]
                else:
                    past = reset * inner.chunk(3, -1)[2]
                hidden = others[0](step.chunk(3, -1)[2] + past).lerp(hidden, keep)
            else:
                hidden = gate(step + inner)
            steps.append(hidden)
        return torch.stack(steps[::-1] if backwards else steps), torch.stack([hidden, cell][: len(states)])

    def _activated(self, activation: Function, x: Tensor) -> Tensor:
        return activation(x.clamp(-self.clip, self.clip) if self.clip else x)


def _fused(x: Tensor, states: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """From T×N×inputs, and states of S×directions×N×H, where S is 2 for an LSTM and 1 for a GRU."""
    widths = [x.shape[2], states.shape[3], 1, 1]
    parts = [direction.split(widths, 1) for direction in weights]
    flat = [each.contiguous() for w, r, b, c in parts for each in (w, r, b[:, 0], c[:, 0])]
    # cuDNN gives a gradient only in training mode, which without dropout changes nothing else.
    options = flat, True, 1, 0.0, x.is_cuda, len(weights) == 2, False
    if len(states) == 2:
        steps, *last = torch.lstm(x, list(states), *options)
    else:
        steps, *last = torch.gru(x, states[0], *options)
    return steps, torch.stack(last)


def _fused_on_batches(
    info: Any, axes: tuple[int | None, ...], x: Tensor, states: Tensor, weights: Tensor
) -> tuple[tuple[Tensor, Tensor], tuple[int, int]]:
    """`vmap`'s batches join the layer's own."""

    def joined(values: Tensor, axis: int | None) -> Tensor:
        values = values.expand(info.batch_size, *values.shape) if axis is None else values
        return values.movedim(axis or 0, -3).flatten(-3, -2).contiguous()

    steps, last = _fused(joined(x, axes[0]), joined(states, axes[1]), weights)
    return (steps.unflatten(1, (info.batch_size, -1)), last.unflatten(2, (info.batch_size, -1))), (1, 2)


torch.library.define(FUSED, "(Tensor x, Tensor states, Tensor weights) -> (Tensor, Tensor)")
torch.library.impl(FUSED, "CompositeImplicitAutograd", _fused)
torch.library.register_vmap(FUSED, _fused_on_batches)
