"""Operators that ONNX Runtime's optimiser and quantiser write, each as the plain operators that it stands for."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from auditkit.models.graphs import operators
from auditkit.models.graphs.graph import Name, Node, Role
from auditkit.models.graphs.operators import OPERATORS, ROLES, Function, channels_last
from auditkit.models.graphs.quantisation import dequantise, quantise


def _activated(x: Tensor, activation: str, parameters: Sequence[float]) -> Tensor:
    if activation == "Clip":
        return operators.clip(x, *parameters)
    options = dict(zip(("alpha", "beta"), parameters, strict=False))
    return OPERATORS[activation or "Identity"](x, **options)


def fused_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **options: Any,
) -> Tensor:
    result = operators.conv(x, weight, bias, **options)
    return _activated(result if residual is None else result + residual, activation, activation_params)


def fused_gemm(*inputs: Tensor, activation: str = "", **options: Any) -> Tensor:
    names = [name for name in ("activation_alpha", "activation_beta") if name in options]
    parameters = [options.pop(name) for name in names]
    return _activated(operators.gemm(*inputs, **options), activation, parameters)


def fused_matmul(
    a: Tensor, b: Tensor, *, transBatchA: int = 0, transBatchB: int = 0, **options: Any
) -> Tensor:
    a, b = (each.movedim(0, -2) if moved else each for each, moved in ((a, transBatchA), (b, transBatchB)))
    return operators.gemm(a, b, **options)


def _plus(x: Tensor, *others: Tensor | None) -> Tensor:
    return sum((other for other in others if other is not None), x)


def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor | None, ...]:
    total = _plus(x, skip, bias)
    return operators.layer_norm(total, scale, shift, epsilon=epsilon), None, None, total


def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    return functional.rms_norm(x, x.shape[axis:], eps=epsilon) * scale


def multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    mask: None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    scale: float = 0,
    unidirectional: int = 0,
    mask_filter_value: float = 0,
) -> Tensor:
    parts = [query, key, value]
    if bias is not None:
        parts = list(map(torch.add, parts, bias.split([part.shape[-1] for part in parts])))
    query, key, value = (part.unflatten(-1, (num_heads, -1)).transpose(1, 2) for part in parts)
    mixed = functional.scaled_dot_product_attention(
        query, key, value, attention_bias, is_causal=bool(unidirectional), scale=scale or None
    )
    return mixed.transpose(1, 2).flatten(2)


def attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    mask: None = None,
    past: None = None,
    attention_bias: Tensor | None = None,
    *,
    qkv_hidden_sizes: Sequence[int] = (),
    **options: Any,
) -> Tensor:
    query, key, value = (x @ weight).split(qkv_hidden_sizes or weight.shape[1] // 3, -1)
    return multi_head_attention(query, key, value, bias, mask, attention_bias, **options)


def _centred(steps: Tensor, zero: Tensor | None, axis: int) -> Tensor:
    return dequantise(steps, torch.ones(()), zero, axis=axis)


def conv_integer(
    x: Tensor, weight: Tensor, x_zero: Tensor | None = None, zero: Tensor | None = None, **options: Any
) -> Tensor:
    return operators.conv(_centred(x, x_zero, 1), _centred(weight, zero, 0), **options)


def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return _centred(a, a_zero, -2) @ _centred(b, b_zero, -1)


def matmul_integer_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    return _plus(matmul_integer(a, b, a_zero, b_zero) * (a_scale * b_scale), bias)


def dynamic_matmul(
    a: Tensor, b: Tensor, scale: Tensor, zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    return _plus(a @ dequantise(b, scale, zero, axis=-1), bias)


def quantised_attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    **options: Any,
) -> Tensor:
    weight = dequantise(weight, weight_scale, weight_zero, axis=-1)
    return attention(dequantise(x, x_scale, x_zero), weight, bias, **options)


FUSED: dict[str, Function] = {
    "ConvInteger": conv_integer,
    "MatMulInteger": matmul_integer,
    "SimplifiedLayerNormalization": rms_norm,
    "com.microsoft.Attention": attention,
    "com.microsoft.BiasAdd": _plus,
    "com.microsoft.BiasGelu": lambda x, bias: functional.gelu(x + bias),
    "com.microsoft.DequantizeLinear": dequantise,
    "com.microsoft.DynamicQuantizeMatMul": dynamic_matmul,
    "com.microsoft.FastGelu": lambda x, bias=None: functional.gelu(_plus(x, bias), approximate="tanh"),
    "com.microsoft.FusedConv": fused_conv,
    "com.microsoft.FusedGemm": fused_gemm,
    "com.microsoft.FusedMatMul": fused_matmul,
    "com.microsoft.Gelu": OPERATORS["Gelu"],
    "com.microsoft.MatMulIntegerToFloat": matmul_integer_to_float,
    "com.microsoft.MultiHeadAttention": multi_head_attention,
    "com.microsoft.NhwcMaxPool": channels_last(operators.max_pool),
    "com.microsoft.QAttention": quantised_attention,
    "com.microsoft.QuantizeLinear": quantise,
    "com.microsoft.QuickGelu": lambda x, *, alpha=1.702: x * (alpha * x).sigmoid(),
    "com.microsoft.SkipLayerNormalization": skip_layer_norm,
    "com.microsoft.TransposeMatMul": fused_matmul,
}

_ON_INTEGERS = (
    "Add AveragePool Concat Conv GlobalAveragePool LeakyRelu MatMul Mul ReduceMean Sigmoid Softmax Where"
)
# Each operator that takes and gives integers, with the operator on real values that it wraps.
QLINEAR = {f"QLinear{name}": name for name in _ON_INTEGERS.split()} | {"QGemm": "Gemm"}


def qlinear_nodes(
    operator: str, inputs: Sequence[Name | None], output: Name, attributes: dict[str, Any]
) -> Iterator[Node]:
    """Dequantise each operand, apply the real operator, and quantise its result."""
    real, given = QLINEAR[operator], [*inputs, None, None, None]
    # Each operand is three inputs: its steps, its scale and its zero point. The result has the last two.
    match real:
        case "Concat":
            starts, result = list(range(2, len(inputs), 3)), given[:2]
        case "Gemm":
            starts, result = [0, 3], given[7:9]
        case "Where":
            starts, result = [1, 4], given[7:9]
        case "Add" | "Conv" | "MatMul" | "Mul":
            starts, result = [0, 3], given[6:8]
        case _:
            starts, result = [0], given[3:5]
    axis = 0 if real == "Conv" or attributes.get("transB") else -1
    operands: list[Name | None] = [given[0]] if real == "Where" else []
    for start in starts:
        operands.append((output, start))
        yield Node(
            operator, partial(dequantise, axis=axis), given[start : start + 3], operands[-1:], Role.PASSES
        )
    if bias := {"Conv": given[8:9], "Gemm": given[6:7]}.get(real, [None])[0]:
        operands.append((output, "bias"))
        gain = attributes.get("alpha", 1)
        yield Node(
            operator, lambda steps, a, b: steps * a * b * gain, [bias, given[1], given[4]], operands[-1:]
        )
    function = channels_last(OPERATORS[real]) if attributes.pop("channels_last", 0) else OPERATORS[real]
    if real == "Softmax":
        attributes["flat"] = attributes.pop("opset") < 13
    name = output if result[0] is None else (output, "real")
    yield Node(real, partial(function, **attributes), operands, [name], ROLES.get(real, Role.COMPUTES))
    if result[0] is not None:
        yield Node(operator, quantise, [name, *result], [output], Role.QUANTISES)
