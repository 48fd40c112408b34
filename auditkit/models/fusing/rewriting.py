"""Changes to a traced network that leave its function as it is.

Batch normalisation is folded into the convolution before it, a ReLU follows max pooling instead of leading it and
works in place, and some layers give way to those of `layers`. Each node has its own name for its layer, so changing
one use of a shared layer leaves the others alone.
"""

from typing import Any

import torch
from torch import fx, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from auditkit.models.fusing.layers import ChannelsLastFlatten, FirstConvolution, FrozenNorm, HalvingPool


def rewrite(network: fx.GraphModule) -> fx.GraphModule:
    """Change the graph of a frozen `network` in place. The layers that it calls are replaced, never changed."""
    for change in (_fold_norm, _pool_before_relu, _relu_in_place, _faster_layer):
        for node in list(network.graph.nodes):
            change(network, node)
    network.recompile()
    return network


def _layer(network: fx.GraphModule, node: fx.Node | None) -> Any:
    """The layer that `node` calls with one argument, if it does."""
    if node is None or node.op != "call_module" or len(node.args) != 1 or node.kwargs:
        return None
    return getattr(network, str(node.target))


def _only_input(node: fx.Node) -> fx.Node | None:
    """The node's input, if nothing else reads it."""
    source = node.args[0] if node.args else None
    return source if isinstance(source, fx.Node) and len(source.users) == 1 else None


def _is_frozen_norm(layer: Any) -> bool:
    return type(layer) is nn.BatchNorm2d and layer.running_var is not None


def _is_plain_pool(layer: Any) -> bool:
    return type(layer) is nn.MaxPool2d and not layer.return_indices


def _is_relu(network: fx.GraphModule, node: fx.Node) -> bool:
    return type(_layer(network, node)) is nn.ReLU or node.target in (torch.relu, functional.relu)


def _fold_norm(network: fx.GraphModule, node: fx.Node) -> None:
    source = _only_input(node)
    convolution, norm = _layer(network, source), _layer(network, node)
    if source is not None and type(convolution) is nn.Conv2d and _is_frozen_norm(norm):
        folded = fuse_conv_bn_eval(convolution, norm).requires_grad_(False)
        setattr(network, str(source.target), folded)
        node.replace_all_uses_with(source)
        network.graph.erase_node(node)


def _pool_before_relu(network: fx.GraphModule, node: fx.Node) -> None:
    relu = _only_input(node)
    if relu is None or not _is_plain_pool(_layer(network, node)) or not _is_relu(network, relu):
        return
    source = _only_input(relu)
    if source is not None and type(_layer(network, source)) is nn.Conv2d:
        node.replace_all_uses_with(relu)
        node.args, relu.args = (source,), (node, *relu.args[1:])
        node.append(relu)


def _relu_in_place(network: fx.GraphModule, node: fx.Node) -> None:
    """After a layer that makes a new tensor, and does not need it for its gradient."""
    source = _only_input(node)
    layer = _layer(network, source)
    if _is_relu(network, node) and (type(layer) in (nn.Conv2d, nn.BatchNorm2d) or _is_plain_pool(layer)):
        node.op, node.target, node.args, node.kwargs = "call_function", torch.relu_, (source,), {}


def _faster_layer(network: fx.GraphModule, node: fx.Node) -> None:
    layer = _layer(network, node)
    if type(layer) is nn.Conv2d and FirstConvolution.suits(layer):
        setattr(network, str(node.target), FirstConvolution(layer))
    elif _is_frozen_norm(layer):
        setattr(network, str(node.target), FrozenNorm(layer))
    elif _is_plain_pool(layer) and HalvingPool.suits(layer):
        setattr(network, str(node.target), HalvingPool())
    elif type(layer) is nn.Flatten:
        setattr(network, str(node.target), ChannelsLastFlatten(layer))
