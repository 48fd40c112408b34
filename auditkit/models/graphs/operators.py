"""The operators that ONNX and TFLite share, in torch. They take ONNX's inputs and attributes, by its names.

ONNX has turned several attributes into inputs over time, so a parameter such as `axes` may be a list or a tensor.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from auditkit.models.graphs.graph import Role
from auditkit.models.graphs.quantisation import dequantise, quantise, quantise_dynamically, straight_through

Numbers = Tensor | Sequence[int]
Function = Callable[..., Any]


def numbers(values: Numbers) -> list[Any]:
    return values.reshape(-1).tolist() if isinstance(values, Tensor) else list(values)


def channels_last(function: Function) -> Function:
    """For a first input and a result that have their channels last."""
    return lambda x, *others, **options: function(x.movedim(-1, 1), *others, **options).movedim(1, -1)


def _padding(
    x: Tensor,
    kernel: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int] | None,
    auto_pad: str,
) -> tuple[list[int], list[int]]:
    """How much goes before and after each spatial axis."""
    rank = len(kernel)
    if not auto_pad.startswith("SAME"):
        pads = pads or [0] * 2 * rank
        return list(pads[:rank]), list(pads[rank:])
    totals = [
        max((-(-length // stride) - 1) * stride + (size - 1) * dilation + 1 - length, 0)
        for length, size, stride, dilation in zip(x.shape[2:], kernel, strides, dilations, strict=True)
    ]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return (more, less) if auto_pad == "SAME_LOWER" else (less, more)


def padded(x: Tensor, before: Sequence[int], after: Sequence[int], value: float = 0) -> Tensor:
    """With its last axes padded by a constant, or cut by negative amounts."""
    widths = [width for pair in zip(before[::-1], after[::-1], strict=True) for width in pair]
    return functional.pad(x, widths, value=value) if any(widths) else x


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    auto_pad: str = "NOTSET",
    group: int = 1,
    kernel_shape: Sequence[int] = (),
) -> Tensor:
    rank = weight.ndim - 2
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    before, after = _padding(x, weight.shape[2:], strides, dilations, pads, auto_pad)
    if before != after:
        x, before = padded(x, before, after), [0] * rank
    in_patches = rank == 2 and [*strides] == [*weight.shape[2:]] and {*dilations, group} == {1}
    if in_patches and x.shape[1] <= 3 and not any(before):
        return _patch_embedding(x, weight, bias)
    return getattr(functional, f"conv{rank}d")(x, weight, bias, strides, before, dilations, group)


def _patch_embedding(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A transformer's first layer. As a product, its gradient is several times faster than as a convolution."""
    high, wide = weight.shape[2:]
    x = padded(x, [0, 0], [-(x.shape[2] % high), -(x.shape[3] % wide)])
    patches = x.unflatten(3, (-1, wide)).unflatten(2, (-1, high)).permute(0, 2, 4, 3, 5, 1).flatten(3)
    return functional.linear(patches, weight.movedim(1, -1).flatten(1), bias).movedim(-1, 1)


def max_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> Tensor:
    rank = len(kernel_shape)
    strides, dilations = strides or [1] * rank, dilations or [1] * rank
    before, after = _padding(x, kernel_shape, strides, dilations, pads, auto_pad)
    if before != after or any(2 * width > size for width, size in zip(before, kernel_shape, strict=True)):
        x, before = padded(x, before, after, -math.inf), [0] * rank
    return getattr(functional, f"max_pool{rank}d")(
        x, kernel_shape, strides, before, dilations, bool(ceil_mode)
    )


def average_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Tensor:
    rank = len(kernel_shape)
    strides = strides or [1] * rank
    before, after = _padding(x, kernel_shape, strides, [1] * rank, pads, auto_pad)
    pool = partial(
        getattr(functional, f"avg_pool{rank}d"),
        kernel_size=kernel_shape,
        stride=strides,
        ceil_mode=bool(ceil_mode),
    )
    if before == after and all(2 * width <= size for width, size in zip(before, kernel_shape, strict=True)):
        return pool(x, padding=before, count_include_pad=bool(count_include_pad))
    means = pool(padded(x, before, after))
    return means if count_include_pad else means / pool(padded(torch.ones_like(x[:1, :1]), before, after))


def pad(
    x: Tensor,
    pads: Numbers,
    value: Tensor | float | None = None,
    axes: Tensor | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    widths, before, after = numbers(pads), [0] * x.ndim, [0] * x.ndim
    for place, axis in enumerate(range(x.ndim) if axes is None else numbers(axes)):
        before[axis], after[axis] = widths[place], widths[place + len(widths) // 2]
    if mode == "constant":
        return padded(x, before, after, 0 if value is None else float(value))
    for axis, length in enumerate(x.shape):
        if before[axis] or after[axis]:
            places = torch.arange(-before[axis], length + after[axis], device=x.device)
            sources = {
                "edge": places.clamp(0, length - 1),
                "wrap": places % length,
                "reflect": length - 1 - (length - 1 - places.abs()).abs(),
                "symmetric": (length - 0.5 - (length - (places + 0.5).abs()).abs()).long(),
            }
            x = x.index_select(axis, sources[mode])
    return x


def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 1,
) -> Tensor:
    product = (a.mT if transA else a) @ (b.mT if transB else b)
    product = product if alpha == 1 else alpha * product
    return product if c is None else torch.add(product, c, alpha=beta)


def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0,
    spatial: int = 1,
    is_test: int = 1,
    training_mode: int = 0,
) -> Tensor:
    gain, shape = scale * (variance + epsilon).rsqrt(), (-1, *[1] * (x.ndim - 2))
    return torch.addcmul((bias - mean * gain).reshape(shape), x, gain.reshape(shape))


def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    shape = x.shape[axis:]
    return functional.layer_norm(
        x, shape, scale.expand(shape), None if bias is None else bias.expand(shape), epsilon
    )


def sigmoid(x: Tensor, *, logits: Function | None = None) -> Tensor:
    return (logits(x) if logits else x).sigmoid()


def softmax(x: Tensor, *, axis: int = -1, flat: bool = False, logits: Function | None = None) -> Tensor:
    """Before opset 13 it is `flat`: taken over all the axes from `axis` on."""
    if flat:
        return softmax(x.flatten(axis), logits=logits).reshape(x.shape)
    return (logits(x - x.detach().amax(axis, keepdim=True)) if logits else x).softmax(axis)


def prelu(x: Tensor, slope: Tensor) -> Tensor:
    shape = (*[1] * (x.ndim - slope.ndim), *slope.shape)
    for axis in range(x.ndim):
        if shape[axis] == slope.numel() and x.ndim > 1:  # torch's own is several times faster
            return functional.prelu(x.movedim(axis, 1), slope.flatten()).movedim(1, axis)
    return torch.where(x > 0, x, x * slope)


def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return functional.hardtanh(x * alpha + beta, 0, 1)


def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    if not x.is_floating_point() or any(getattr(bound, "requires_grad", False) for bound in (min, max)):
        return x.clamp(*(None if bound is None else torch.as_tensor(bound) for bound in (min, max)))
    return functional.hardtanh(
        x, -math.inf if min is None else float(min), math.inf if max is None else float(max)
    )


def divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b if a.is_floating_point() else torch.div(a, b, rounding_mode="trunc")


def power(base: Tensor, exponent: Tensor) -> Tensor:
    return base.pow(exponent).to(base.dtype)


def sqrt(x: Tensor) -> Tensor:
    """One infinite slope, as at a dead capsule, would make the whole image's gradient NaN."""
    return x.clamp(min=1e-30).sqrt()


def cast(x: Tensor, to: torch.dtype) -> Tensor:
    """Floats stay float32, and so do bytes that come from them, which keeps their gradient."""
    if to.is_floating_point:
        return x.float()
    if to in (torch.uint8, torch.int8) and x.is_floating_point():
        return straight_through(x, x.trunc())
    return x.bool() if to == torch.bool else x.long()


def reshape(x: Tensor, shape: Numbers, *, allowzero: int = 0) -> Tensor:
    lengths = numbers(shape)
    return x.reshape(
        lengths if allowzero else [length or x.shape[axis] for axis, length in enumerate(lengths)]
    )


def squeeze(x: Tensor, axes: Numbers | None = None) -> Tensor:
    return x.squeeze() if axes is None else x.squeeze(numbers(axes))


def unsqueeze(x: Tensor, axes: Numbers) -> Tensor:
    places = numbers(axes)
    return reduce(Tensor.unsqueeze, sorted(axis % (x.ndim + len(places)) for axis in places), x)


def transpose(x: Tensor, perm: Numbers | None = None) -> Tensor:
    return x.permute(numbers(range(x.ndim)[::-1] if perm is None else perm))


def sliced(x: Tensor, axis: int, part: slice) -> Tensor:
    """As NumPy slices, also backwards."""
    places = range(x.shape[axis])[part]
    if places.step < 0:
        return x.index_select(axis, torch.tensor(places, dtype=torch.long, device=x.device))
    return x[(*[slice(None)] * (axis % x.ndim), slice(places.start, places.stop, places.step))]


def slice_axes(
    x: Tensor, starts: Numbers, ends: Numbers, axes: Numbers | None = None, steps: Numbers | None = None
) -> Tensor:
    count = len(numbers(starts))
    lists = range(count) if axes is None else axes, starts, ends, [1] * count if steps is None else steps
    for axis, *part in zip(*map(numbers, lists), strict=True):
        x = sliced(x, axis, slice(*part))
    return x


def split(x: Tensor, split: Numbers | None = None, *, axis: int = 0, num_outputs: int) -> tuple[Tensor, ...]:
    return x.chunk(num_outputs, axis) if split is None else tuple(x.split(numbers(split), axis))


def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis %= x.ndim
    picked = x.index_select(axis, indices.long().reshape(-1) % x.shape[axis])
    return picked.reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    if batch_dims:
        return torch.vmap(partial(gather_nd, batch_dims=batch_dims - 1))(x, indices)
    return x[indices.long().unbind(-1)]


def expand(x: Tensor, shape: Numbers) -> Tensor:
    return x.expand(torch.broadcast_shapes(x.shape, numbers(shape)))


def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    if mode == "DCR":
        x = x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return functional.pixel_shuffle(x, blocksize)


def space_to_depth(x: Tensor, *, blocksize: int) -> Tensor:
    x = functional.pixel_unshuffle(x, blocksize)
    return x.unflatten(1, (-1, blocksize**2)).transpose(1, 2).flatten(1, 2)


def _reduction(function: Function) -> Function:
    def reduced(
        x: Tensor, axes: Numbers | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        places = [] if axes is None else sorted({axis % x.ndim for axis in numbers(axes)})
        if not places and noop_with_empty_axes:
            return x
        return function(x, dim=places or list(range(x.ndim)), keepdim=bool(keepdims))

    return reduced


def _product(x: Tensor, dim: list[int], keepdim: bool) -> Tensor:
    return reduce(lambda values, axis: values.prod(axis, keepdim), dim[::-1], x)


def _plain(function: Function) -> Function:
    """With a signature that shows that it takes no attributes, which torch's own functions lack."""
    return lambda *inputs: function(*inputs)


def _spatial(function: Function) -> Function:
    return lambda x: function(x, list(range(2, x.ndim)), keepdim=True)


def round_half_even(x: Tensor, *, rounds: bool = True, saturates: bool = True) -> Tensor:
    return straight_through(x, x.round()) if rounds else x


_TORCH_NAMES = {
    "Abs": "abs", "Add": "add", "And": "logical_and", "Cos": "cos", "Equal": "eq", "Erf": "erf", "Exp": "exp",
    "Greater": "gt", "GreaterOrEqual": "ge", "Less": "lt", "LessOrEqual": "le", "Log": "log", "MatMul": "matmul",
    "Mul": "mul", "Neg": "neg", "Not": "logical_not", "Or": "logical_or", "Reciprocal": "reciprocal",
    "Relu": "relu", "Sign": "sign", "Sin": "sin", "Sub": "sub", "Tanh": "tanh", "Where": "where",
    "Ceil": "ceil", "Floor": "floor",
}  # fmt: skip

OPERATORS: dict[str, Function] = {name: _plain(getattr(torch, own)) for name, own in _TORCH_NAMES.items()} | {
    "AveragePool": average_pool,
    "BatchNormalization": batch_norm,
    "Clip": clip,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": conv,
    "DepthToSpace": depth_to_space,
    "DequantizeLinear": dequantise,
    "Div": divide,
    "Dropout": lambda x, ratio=None, training_mode=None, *, seed=0, is_test=1: x,
    "DynamicQuantizeLinear": quantise_dynamically,
    "Elu": lambda x, *, alpha=1.0: functional.elu(x, alpha),
    "Expand": expand,
    "Flatten": lambda x, *, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Gather": gather,
    "GatherND": gather_nd,
    "Gelu": lambda x, *, approximate="none": functional.gelu(x, approximate=approximate),
    "Gemm": gemm,
    "GlobalAveragePool": _spatial(torch.mean),
    "GlobalMaxPool": _spatial(torch.amax),
    "HardSigmoid": hard_sigmoid,
    "HardSwish": _plain(functional.hardswish),
    "Identity": lambda x: x,
    "LayerNormalization": layer_norm,
    "LeakyRelu": lambda x, *, alpha=0.01: functional.leaky_relu(x, alpha),
    "Max": lambda *values: reduce(torch.maximum, values),
    "MaxPool": max_pool,
    "Min": lambda *values: reduce(torch.minimum, values),
    "PRelu": prelu,
    "Pad": pad,
    "Pow": power,
    "QuantizeLinear": quantise,
    "ReduceL2": _reduction(torch.linalg.vector_norm),
    "ReduceMax": _reduction(torch.amax),
    "ReduceMean": _reduction(torch.mean),
    "ReduceMin": _reduction(torch.amin),
    "ReduceProd": _reduction(_product),
    "ReduceSum": _reduction(torch.sum),
    "Reshape": reshape,
    "Round": round_half_even,
    "Shape": lambda x, *, start=0, end=None: torch.tensor(x.shape[start:end], dtype=torch.long),
    "Sigmoid": sigmoid,
    "Slice": slice_axes,
    "Softmax": softmax,
    "SpaceToDepth": space_to_depth,
    "Split": split,
    "Sqrt": sqrt,
    "Squeeze": squeeze,
    "Sum": lambda *values: reduce(torch.add, values),
    "Tile": lambda x, repeats: x.repeat(numbers(repeats)),
    "Transpose": transpose,
    "Unsqueeze": unsqueeze,
}

_PASSING = "Cast DequantizeLinear Dropout Flatten Gather Identity Reshape Slice Squeeze Transpose Unsqueeze"
ROLES = (
    dict.fromkeys(_PASSING.split(), Role.PASSES)
    | dict.fromkeys(["DynamicQuantizeLinear", "QuantizeLinear", "Round"], Role.QUANTISES)
    | dict.fromkeys(["Sigmoid", "Softmax"], Role.SQUASHES)
)
