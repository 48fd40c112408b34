"""ONNX's LSTM and GRU on torch's own fused layers, which `torch.vmap` cannot run by itself."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from auditkit.models.graphs.graph import Name, Node

# Where ONNX keeps each of torch's gates, and the only activations that torch has.
GATES = {"LSTM": [0, 2, 3, 1], "GRU": [1, 0, 2]}
ACTIVATIONS = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"]}
LAYER = "auditkit::recurrent"


def is_fused(operator: str, inputs: Sequence[Name | None], attributes: dict[str, Any]) -> bool:
    """Whether torch has this layer: without peepholes, clipping, other activations or a reverse direction alone."""
    if operator not in GATES or any(inputs[7:]):
        return False
    named = [name.decode().lower() for name in attributes.get("activations", ())]
    return (
        named in ([], ACTIVATIONS[operator], ACTIVATIONS[operator] * 2)
        and attributes.get("direction") != "reverse"
        and not any(attributes.get(name) for name in ("clip", "input_forget", "layout"))
        and (operator == "LSTM" or bool(attributes.get("linear_before_reset")))
    )


def recurrent_nodes(operator: str, inputs: Sequence[Name | None], outputs: Sequence[Name]) -> Iterator[Node]:
    """One node that puts the weights in torch's order, once, and one for the layer."""
    x, weight, recurrence, bias, *others = [*inputs, None][: max(len(inputs), 4)]
    weights = (*outputs, "weights")
    yield Node(operator, partial(_torch_weights, GATES[operator]), [weight, recurrence, bias], [weights])
    yield Node(operator, partial(_recurrent, operator), [x, weights, *others[:3]], outputs)


def _torch_weights(gates: list[int], weight: Tensor, recurrence: Tensor, bias: Tensor | None) -> Tensor:
    """Directions×gates·H×(inputs + H + 2): the two matrices and the two biases, side by side."""
    count, rows = weight.shape[:2]
    biases = weight.new_zeros(count, rows, 2) if bias is None else bias.unflatten(1, (2, rows)).mT
    return torch.cat([weight, recurrence, biases], 2).unflatten(1, (len(gates), -1))[:, gates].flatten(1, 2)


def _recurrent(
    operator: str, x: Tensor, weights: Tensor, lengths: Tensor | None = None, *states: Tensor | None
) -> tuple[Tensor, ...]:
    if lengths is not None and (lengths != len(x)).any():
        raise ValueError("its sequences end early")
    zeros = torch.zeros(len(weights), x.shape[1], weights.shape[1] // len(GATES[operator]), device=x.device)
    given = [*states, None, None][: 2 if operator == "LSTM" else 1]
    steps, last = torch.ops.auditkit.recurrent(
        x, torch.stack([zeros if state is None else state for state in given]), weights
    )
    return steps.unflatten(2, (len(weights), -1)).transpose(1, 2), *last


def _layer(x: Tensor, states: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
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


def _layer_on_batches(
    info: Any, axes: tuple[int | None, ...], x: Tensor, states: Tensor, weights: Tensor
) -> tuple[tuple[Tensor, Tensor], tuple[int, int]]:
    """`vmap`'s batches join the layer's own."""

    def joined(values: Tensor, axis: int | None) -> Tensor:
        values = values.expand(info.batch_size, *values.shape) if axis is None else values
        return values.movedim(axis or 0, -3).flatten(-3, -2).contiguous()

    steps, last = _layer(joined(x, axes[0]), joined(states, axes[1]), weights)
    return (steps.unflatten(1, (info.batch_size, -1)), last.unflatten(2, (info.batch_size, -1))), (1, 2)


torch.library.define(LAYER, "(Tensor x, Tensor states, Tensor weights) -> (Tensor, Tensor)")
torch.library.impl(LAYER, "CompositeImplicitAutograd", _layer)
torch.library.register_vmap(LAYER, _layer_on_batches)
