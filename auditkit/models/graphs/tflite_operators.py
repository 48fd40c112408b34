"""TFLite's operators in torch. Each takes the operator's options, and then its inputs, with their channels last."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from auditkit.models.graphs import operators
from auditkit.models.graphs.operators import OPERATORS, Function, channels_last, numbers
from auditkit.models.graphs.resize import Resize

Options = Any  # one of the classes of LiteRT's schema, or None
PADDINGS = ("SAME_UPPER", "VALID")
# By the number of the activation that is fused into an operator.
ACTIVATIONS: dict[int, Function] = {
    1: torch.relu,
    2: functional.hardtanh,
    3: functional.relu6,
    4: torch.tanh,
}


def conv(options: Options, x: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    return channels_last(operators.conv)(
        x,
        kernel.movedim(-1, 1),
        bias,
        strides=[options.strideH, options.strideW],
        dilations=[options.dilationHFactor, options.dilationWFactor],
        auto_pad=PADDINGS[options.padding],
        group=x.shape[-1] // kernel.shape[-1],
    )


def _transposed_conv(
    x: Tensor, kernel: Tensor, bias: Tensor | None, strides: list[int], size: list[int] | None
) -> Tensor:
    full = functional.conv_transpose2d(x.movedim(-1, 1), kernel.movedim(-1, 0), None, strides)
    spare = [length - wanted for length, wanted in zip(full.shape[2:], size or full.shape[2:], strict=True)]
    before = [max(extra, 0) // 2 for extra in spare]
    after = [cut - extra for cut, extra in zip(before, spare, strict=True)]
    result = operators.padded(full, [-cut for cut in before], after).movedim(1, -1)
    return result if bias is None else result + bias


def transposed_conv(
    options: Options, shape: Tensor, kernel: Tensor, x: Tensor, bias: Tensor | None = None
) -> Tensor:
    return _transposed_conv(x, kernel, bias, [options.strideH, options.strideW], numbers(shape)[1:3])


def mediapipe_transposed_conv(options: Options, x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    """Its options are three int32: the padding, which is 1 for "same", and the strides across and down."""
    padding, across, down = options.view("<i4")[:3].tolist()
    size = [x.shape[1] * down, x.shape[2] * across] if padding == 1 else None
    return _transposed_conv(x, kernel, bias, [down, across], size)


def _pool(function: Function) -> Function:
    return lambda options, x: channels_last(function)(
        x,
        kernel_shape=[options.filterHeight, options.filterWidth],
        strides=[options.strideH, options.strideW],
        auto_pad=PADDINGS[options.padding],
    )


def fully_connected(options: Options, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = x if options and options.keepNumDims else x.reshape(-1, weight.shape[1])
    return functional.linear(rows, weight, bias)


def _resize(mode: str) -> Function:
    def resize(options: Options, x: Tensor, size: Tensor) -> Tensor:
        centres = "half_pixel" if mode == "linear" else "tf_half_pixel_for_nn"
        places = (
            centres if options.halfPixelCenters else "align_corners" if options.alignCorners else "asymmetric"
        )
        rounding = "round_prefer_ceil" if options.alignCorners else "floor"
        return Resize(mode, places, rounding, axes=(1, 2))(x, sizes=size)

    return resize


def strided_slice(options: Options, x: Tensor, *bounds: Tensor) -> Tensor:
    axis, count = 0, bounds[0].numel()
    for place, (begin, end, step) in enumerate(zip(*map(numbers, bounds), strict=True)):
        bit = 1 << place
        if options.ellipsisMask & bit:
            axis = x.ndim - sum(not options.newAxisMask & 1 << later for later in range(place + 1, count))
        elif options.shrinkAxisMask & bit:
            x = x.select(axis, begin)
        else:
            end = begin + end if options.offset else end
            part = slice(
                None if options.beginMask & bit else begin, None if options.endMask & bit else end, step
            )
            x = x.unsqueeze(axis) if options.newAxisMask & bit else operators.sliced(x, axis, part)
            axis += 1
    return x


def slice_by_size(options: Options, x: Tensor, begins: Tensor, sizes: Tensor) -> Tensor:
    for axis, (begin, size) in enumerate(zip(numbers(begins), numbers(sizes), strict=True)):
        x = x.narrow(axis, begin, x.shape[axis] - begin if size < 0 else size)
    return x


def split_by_sizes(options: Options, x: Tensor, sizes: Tensor, axis: Tensor) -> tuple[Tensor, ...]:
    lengths = numbers(sizes)
    rest = x.shape[int(axis)] - sum(lengths) - 1
    return tuple(x.split([rest if length < 0 else length for length in lengths], int(axis)))


def space_to_batch(options: Options, x: Tensor, blocks: Tensor, pads: Tensor) -> Tensor:
    """With `batch_to_space`, how older converters write a dilated convolution."""
    x = operators.padded(x, [*numbers(pads[:, 0]), 0], [*numbers(pads[:, 1]), 0])
    for axis, block in reversed(list(enumerate(numbers(blocks), start=1))):
        x = x.unflatten(axis, (-1, block)).movedim(axis + 1, 0).flatten(0, 1)
    return x


def batch_to_space(options: Options, x: Tensor, blocks: Tensor, crops: Tensor) -> Tensor:
    for axis, block in enumerate(numbers(blocks), start=1):
        x = x.unflatten(0, (block, -1)).movedim(0, axis + 1).flatten(axis, axis + 1)
    return operators.padded(x, [*numbers(-crops[:, 0]), 0], [*numbers(-crops[:, 1]), 0])


def local_response_norm(options: Options, x: Tensor) -> Tensor:
    energy = functional.pad(x.square(), [options.radius] * 2).unfold(-1, 2 * options.radius + 1, 1).sum(-1)
    return x / (options.bias + options.alpha * energy) ** options.beta


def lstm(options: Options, x: Tensor, *others: Tensor) -> Tensor:
    """From a state of zeros. Its weights come in the order input, forget, cell and output gate."""
    weight, recurrent, bias = (torch.cat(others[start : start + 4]) for start in (0, 4, 11))
    time, activation = 0 if options.timeMajor else 1, ACTIVATIONS[options.fusedActivationFunction]
    steps = functional.linear(x, weight, bias).unbind(time)
    hidden = cell = x.new_zeros(len(steps[0]), recurrent.shape[1])
    outputs = []
    for step in steps:
        admit, keep, candidate, emit = (step + hidden @ recurrent.mT).chunk(4, -1)
        cell = keep.sigmoid() * cell + admit.sigmoid() * activation(candidate)
        cell = cell.clamp(-options.cellClip, options.cellClip) if options.cellClip else cell
        hidden = emit.sigmoid() * activation(cell)
        outputs.append(hidden)
    return torch.stack(outputs, time)


def update_slice(options: Options, x: Tensor, update: Tensor, starts: Tensor) -> Tensor:
    before = numbers(starts)
    after = [length - start - size for length, start, size in zip(x.shape, before, update.shape, strict=True)]
    inside = operators.padded(torch.ones_like(update), before, after).bool()
    return torch.where(inside, operators.padded(update, before, after), x)


def gather(options: Options, x: Tensor, indices: Tensor) -> Tensor:
    one: Function = partial(operators.gather, axis=options.axis % x.ndim - options.batchDims)
    for _ in range(options.batchDims):
        one = torch.vmap(one)
    return one(x, indices)


def _optionless(function: Function) -> Function:
    return lambda options, *inputs, **fidelity: function(*inputs, **fidelity)


def _reduction(name: str) -> Function:
    return lambda options, x, axes: OPERATORS[name](
        x, axes, keepdims=options.keepDims, noop_with_empty_axes=1
    )


def _pad(mode: Callable[[Options], str]) -> Function:
    return lambda options, x, pads, value=None: operators.pad(x, pads.mT, value, mode=mode(options))


# Those that take the same inputs as an ONNX operator, and no options.
AS_IN_ONNX = {
    "ABS": "Abs", "ADD": "Add", "ADD_N": "Sum", "BROADCAST_TO": "Expand", "CEIL": "Ceil", "COS": "Cos",
    "DEQUANTIZE": "Identity", "DIV": "Div", "ELU": "Elu", "EQUAL": "Equal", "EXP": "Exp", "EXPAND_DIMS": "Unsqueeze",
    "FLOOR": "Floor", "GREATER": "Greater", "GREATER_EQUAL": "GreaterOrEqual", "HARD_SWISH": "HardSwish",
    "LESS": "Less", "LESS_EQUAL": "LessOrEqual", "LOG": "Log", "LOGICAL_AND": "And", "LOGICAL_NOT": "Not",
    "LOGICAL_OR": "Or", "LOGISTIC": "Sigmoid", "MAXIMUM": "Max", "MINIMUM": "Min", "MUL": "Mul", "NEG": "Neg",
    "POW": "Pow", "PRELU": "PRelu", "QUANTIZE": "Identity", "RELU": "Relu", "ROUND": "Round", "SELECT": "Where",
    "SELECT_V2": "Where", "SHAPE": "Shape", "SIGN": "Sign", "SIN": "Sin", "SQRT": "Sqrt", "SUB": "Sub",
    "GATHER_ND": "GatherND", "TANH": "Tanh", "TILE": "Tile", "TRANSPOSE": "Transpose",
}  # fmt: skip

TFLITE_OPERATORS: dict[str, Function] = {
    name: _optionless(OPERATORS[shared]) for name, shared in AS_IN_ONNX.items()
} | {
    "ARG_MAX": lambda options, x, axis: x.argmax(int(axis)),
    "ARG_MIN": lambda options, x, axis: x.argmin(int(axis)),
    "ATAN2": _optionless(torch.atan2),
    "AVERAGE_POOL_2D": _pool(operators.average_pool),
    "BATCH_MATMUL": lambda options, a, b: operators.gemm(a, b, transA=options.adjX, transB=options.adjY),
    "BATCH_TO_SPACE_ND": batch_to_space,
    "BROADCAST_ARGS": lambda options, *shapes: torch.tensor(torch.broadcast_shapes(*map(numbers, shapes))),
    "CONCATENATION": lambda options, *parts: torch.cat(parts, options.axis),
    "CONV_2D": conv,
    "Convolution2DTransposeBias": mediapipe_transposed_conv,
    "DEPTHWISE_CONV_2D": lambda options, x, kernel, bias=None: conv(options, x, kernel.transpose(0, 3), bias),
    "DEPTH_TO_SPACE": lambda options, x: channels_last(operators.depth_to_space)(
        x, blocksize=options.blockSize
    ),
    "DYNAMIC_UPDATE_SLICE": update_slice,
    "EMBEDDING_LOOKUP": lambda options, indices, table: operators.gather(table, indices),
    "FILL": lambda options, shape, value: value.expand(numbers(shape)),
    "FLOOR_DIV": lambda options, a, b: torch.div(a, b, rounding_mode="floor"),
    "FLOOR_MOD": _optionless(torch.remainder),
    "FULLY_CONNECTED": fully_connected,
    "GATHER": gather,
    "GELU": lambda options, x: functional.gelu(
        x, approximate="tanh" if options and options.approximate else "none"
    ),
    "L2_NORMALIZATION": lambda options, x: functional.normalize(x, dim=-1, eps=1e-6),
    "LEAKY_RELU": lambda options, x: functional.leaky_relu(x, options.alpha),
    "LOCAL_RESPONSE_NORMALIZATION": local_response_norm,
    "LOG_SOFTMAX": lambda options, x: x.log_softmax(-1),
    "MAX_POOL_2D": _pool(operators.max_pool),
    "MEAN": _reduction("ReduceMean"),
    "MIRROR_PAD": _pad(lambda options: "symmetric" if options.mode else "reflect"),
    "NOT_EQUAL": _optionless(torch.ne),
    "PACK": lambda options, *parts: torch.stack(parts, options.axis),
    "PAD": _pad(lambda options: "constant"),
    "PADV2": _pad(lambda options: "constant"),
    "RANGE": lambda options, *bounds: torch.arange(*(bound.item() for bound in bounds)),
    "REDUCE_MAX": _reduction("ReduceMax"),
    "REDUCE_MIN": _reduction("ReduceMin"),
    "REDUCE_PROD": _reduction("ReduceProd"),
    "RELU6": _optionless(functional.relu6),
    "RELU_0_TO_1": lambda options, x: functional.hardtanh(x, 0, 1),
    "RELU_N1_TO_1": _optionless(functional.hardtanh),
    "RESHAPE": lambda options, x, shape=None: x.reshape(
        numbers(options.newShape if shape is None else shape)
    ),
    "RESIZE_BILINEAR": _resize("linear"),
    "RESIZE_NEAREST_NEIGHBOR": _resize("nearest"),
    "REVERSE_V2": lambda options, x, axes: x.flip(numbers(axes)),
    "RSQRT": _optionless(torch.rsqrt),
    "SLICE": slice_by_size,
    "SOFTMAX": lambda options, x, **fidelity: operators.softmax(x * options.beta, **fidelity),
    "SPACE_TO_BATCH_ND": space_to_batch,
    "SPACE_TO_DEPTH": lambda options, x: channels_last(operators.space_to_depth)(
        x, blocksize=options.blockSize
    ),
    "SPLIT": lambda options, axis, x: x.chunk(options.numSplits, int(axis)),
    "SPLIT_V": split_by_sizes,
    "SQUARE": _optionless(torch.square),
    "SQUARED_DIFFERENCE": lambda options, a, b: (a - b).square(),
    "SQUEEZE": lambda options, x: operators.squeeze(x, options.squeezeDims),
    "STRIDED_SLICE": strided_slice,
    "SUM": _reduction("ReduceSum"),
    "TOPK_V2": lambda options, x, count: tuple(x.topk(int(count))),
    "TRANSPOSE_CONV": transposed_conv,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lstm,
    "UNPACK": lambda options, x: x.unbind(options.axis),
    "ZEROS_LIKE": _optionless(torch.zeros_like),
}
