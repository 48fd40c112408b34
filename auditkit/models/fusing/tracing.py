"""A module's forward pass as a torch.fx graph, if it does the same for every input.

`torch.fx.symbolic_trace` replaces methods of `nn.Module` itself while it runs, which breaks other threads' models.
"""

import inspect
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx, nn


class StateChanged(Exception):
    """The module stores something as it runs, which a graph would leave out."""


def is_leaf(layer: nn.Module) -> bool:
    """Whether it is one of torch's own layers, which a graph calls whole."""
    container = isinstance(layer, nn.Sequential | nn.ModuleList | nn.ModuleDict)
    return type(layer).__module__.startswith("torch.") and not container


def has_hooks(layer: nn.Module) -> bool:
    """Whether it runs other code than its class's."""
    hooks = layer._forward_hooks, layer._forward_pre_hooks, layer._backward_hooks, layer._backward_pre_hooks
    return any(hooks) or "forward" in vars(layer)


class _Tracer(fx.proxy.GraphAppendingTracer):
    def __init__(self) -> None:
        super().__init__(fx.Graph())
        self.parts: dict[str, Any] = {}

    def name(self, part: Tensor | nn.Module) -> str:
        name = f"part{len(self.parts)}"
        self.parts[name] = part
        return name

    def call(self, layer: nn.Module, *arguments: Any, **options: Any) -> fx.Proxy:
        return self.create_proxy("call_module", self.name(layer), arguments, options)

    def create_arg(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self.create_node("get_attr", self.name(value), (), {})
        return super().create_arg(value)

    def create_node(self, *arguments: Any, **options: Any) -> fx.Node:
        if not torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
            raise fx.proxy.TraceError("A graph does not record no_grad or autocast.")
        return super().create_node(*arguments, **options)


def trace(module: nn.Module) -> fx.GraphModule | None:
    """The graph of a module with one argument, or None. Give it a copy, since its code runs on placeholders."""
    if len(inspect.signature(module.forward).parameters) != 1 or has_hooks(module):
        return None
    tracer, leaves, before = _Tracer(), list(filter(is_leaf, module.modules())), _state(module)
    try:
        for leaf in leaves:
            leaf.forward = partial(tracer.call, leaf)
        with torch.enable_grad():
            outputs = module(tracer.create_proxy("placeholder", "images", (), {}))
            tracer.graph.output(tracer.create_arg(outputs))
        return fx.GraphModule(tracer.parts, tracer.graph)
    except Exception:  # whatever its code raises on meeting a placeholder, as in an `if`
        return None
    finally:
        for leaf in leaves:
            del leaf.forward
        after = _state(module)
        if len(before) != len(after) or any(map(_differ, before, after)):
            raise StateChanged


def _state(value: Any, seen: set[int] | None = None) -> list[Any]:
    """Every object that `value` holds, and for a tensor how often it has been written to."""
    seen = set() if seen is None else seen
    if isinstance(value, Tensor):
        return [value, value._version]
    if id(value) in seen:
        return [value]
    if isinstance(value, dict):
        inner = list(value.values())
    elif isinstance(value, list | tuple | set):
        inner = list(value)
    elif hasattr(value, "__dict__") and not inspect.isclass(value) and not inspect.ismodule(value):
        inner = list(vars(value).values())
    else:
        return [value]
    seen.add(id(value))
    return [value, *(each for part in inner for each in _state(part, seen))]


def _differ(first: Any, second: Any) -> bool:
    return first != second if type(first) is int and type(second) is int else first is not second
