"""The torch copy of a TFLite file against LiteRT, on small graphs that are written here."""

import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import auditkit as ak
from auditkit.models.backends import from_file
from auditkit.models.graphs.copy import Fidelity
from auditkit.models.graphs.graph import NoGradient
from auditkit.models.model import adapt

schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
flatbuffers = pytest.importorskip("flatbuffers")

SHAPE = [1, 6, 8, 3]
IMAGES = torch.rand(4, 3, 6, 8, generator=torch.Generator().manual_seed(0))
RNG = np.random.default_rng(0)
X = "the result so far"


def floats(*shape):
    return RNG.normal(size=shape).astype("f4")


def ints(*values):
    return np.array(values, "i4")


def step(operator, *inputs, options=None, gives=None, **settings):
    """An operator with its inputs: `X`, arrays, (array, scale) for quantised ones, and None for those left out."""
    return operator, inputs, options, settings, gives


def written(path, steps, shape=SHAPE, given=None):
    """A chain of operators. `given`, like a step's `gives`, is the scale and zero point of an int8 tensor."""
    model, graph = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [graph], [schema.BufferT()], []
    graph.tensors, graph.operators = [], []

    def tensor(values=None, steps=None, shape=(), variable=False):
        made = schema.TensorT()
        kind = values.dtype.name if values is not None else "int8" if steps else "float32"
        made.name, made.type = f"t{len(graph.tensors)}", getattr(schema.TensorType, kind.upper())
        made.shape, made.isVariable = list(shape if values is None else values.shape), variable
        if values is not None:
            made.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.frombuffer(values.tobytes(), "u1")
        if steps:
            made.quantization = schema.QuantizationParametersT()
            made.quantization.scale, made.quantization.zeroPoint = [steps[0]], [steps[1]]
        graph.tensors.append(made)
        return len(graph.tensors) - 1

    def place(value):
        if isinstance(value, tuple):
            return tensor(value[0], (value[1], 0))
        if isinstance(value, list):
            return tensor(shape=value, variable=True)
        return last if value is X else -1 if value is None else tensor(value)

    last = tensor(steps=given, shape=shape)
    graph.inputs = [last]
    for name, inputs, options, settings, gives in steps:
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.customCode = None if hasattr(schema.BuiltinOperator, name) else name
        operator.opcodeIndex, operator.inputs = len(model.operatorCodes), list(map(place, inputs))
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")()
            vars(operator.builtinOptions).update(settings)
        last = tensor(steps=gives)
        operator.outputs = [last]
        model.operatorCodes.append(code)
        graph.operators.append(operator)
    graph.outputs = [last]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


def reshape(*shape):
    return step("RESHAPE", X, ints(*shape))


STRIDES = {"strideH": 2, "strideW": 3}
POOL = {"options": "Pool2D", "filterHeight": 3, "filterWidth": 4, **STRIDES}
LSTM = [*(floats(5, 24) / 3 for _ in range(4)), *(floats(5, 5) for _ in range(4)), None, None, None]
LSTM += [*(floats(5) for _ in range(4)), None, None, [1, 5], [1, 5], None, None, None, None]
GRAPHS = {
    "conv": [
        step(
            "CONV_2D",
            X,
            floats(4, 3, 4, 3),
            floats(4),
            options="Conv2D",
            fusedActivationFunction=3,
            **STRIDES,
        )
    ],
    "depthwise": [
        step(
            "DEPTHWISE_CONV_2D",
            X,
            floats(1, 2, 3, 6),
            floats(6),
            options="DepthwiseConv2D",
            strideH=1,
            strideW=1,
            dilationHFactor=2,
            depthMultiplier=2,
            padding=1,
            fusedActivationFunction=2,
        )
    ],
    "transposed": [
        step("TRANSPOSE_CONV", ints(1, 12, 24, 2), floats(2, 5, 2, 3), X, options="TransposeConv", **STRIDES)
    ],
    "average": [step("AVERAGE_POOL_2D", X, **POOL)],
    "max": [step("SUB", X, floats(3), options="Sub"), step("MAX_POOL_2D", X, **POOL)],
    **{
        f"{operator} {mode}": [step(operator, X, ints(9, 13), options=options, **{mode: True})]
        for operator, options in (
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        )
        for mode in ("alignCorners", "halfPixelCenters", "neither")
    },
    "mirror": [step("MIRROR_PAD", X, ints([0, 0], [1, 2], [2, 0], [0, 0]), options="MirrorPad", mode=1)],
    "pad": [step("PADV2", X, ints([0, 0], [1, 2], [2, 0], [0, 1]), floats(1))],
    "slices": [
        step(
            "STRIDED_SLICE",
            X,
            ints(0, 4, 1, -1),
            ints(1, 0, 7, 0),
            ints(1, -2, 2, 1),
            options="StridedSlice",
            endMask=2,
            shrinkAxisMask=8,
        ),
        step("SLICE", X, ints(0, 1, 0), ints(1, -1, 2)),
    ],
    "ellipsis": [
        step(
            "STRIDED_SLICE",
            X,
            ints(0, 0, 1),
            ints(0, 0, 3),
            ints(1, 1, 1),
            options="StridedSlice",
            ellipsisMask=1,
            newAxisMask=2,
        )
    ],
    "depth": [
        step("SPACE_TO_DEPTH", X, options="SpaceToDepth", blockSize=2),
        step("PRELU", X, floats(1, 1, 12)),
        step("MUL", X, floats(12), options="Mul"),
        step("DEPTH_TO_SPACE", X, options="DepthToSpace", blockSize=2),
    ],
    "atrous": [
        step("SPACE_TO_BATCH_ND", X, ints(2, 3), ints([1, 1], [0, 1])),
        step("MUL", X, floats(6, 4, 3, 1), options="Mul"),
        step("BATCH_TO_SPACE_ND", X, ints(2, 3), ints([0, 2], [1, 0])),
    ],
    "dense": [
        step("FULLY_CONNECTED", X, floats(4, 3), floats(4), options="FullyConnected", keepNumDims=True),
        step("GELU", X, options="Gelu", approximate=True),
        step("BATCH_MATMUL", X, X, options="BatchMatMul", adjY=True),
        step("MEAN", X, ints(1, -1), options="Reducer"),
        step("SOFTMAX", X, options="Softmax", beta=0.5),
    ],
    "norms": [
        step(
            "LOCAL_RESPONSE_NORMALIZATION",
            X,
            options="LocalResponseNormalization",
            radius=1,
            bias=1,
            alpha=2,
            beta=0.7,
        ),
        step("L2_NORMALIZATION", X, options="L2Norm"),
        step("GATHER", X, ints(5, 0), options="Gather", axis=2),
    ],
    "lstm": [
        reshape(1, 6, 24),
        step(
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            X,
            *LSTM,
            options="UnidirectionalSequenceLSTM",
            fusedActivationFunction=4,
        ),
    ],
}


@pytest.mark.parametrize("name", GRAPHS)
def test_the_copy_gives_the_runtimes_outputs(name, tmp_path):
    model, points = adapt(written(tmp_path / "m.tflite", GRAPHS[name])), IMAGES.clone().requires_grad_()
    copied = model.stand_in(Fidelity.EXACT)(points)
    torch.testing.assert_close(copied, model(IMAGES), atol=1e-4, rtol=1e-4)
    assert torch.autograd.grad(copied.flatten(1)[:, ::2].sum(), points)[0].any()


def test_a_full_integer_file_gets_the_worst_case_of_its_formula(tmp_path):
    """Its int8 sigmoid gives exactly 0 or 255/256 on most of these images."""
    images = RNG.integers(40, 215, (150, *SHAPE[1:]), dtype=np.uint8)
    weights = RNG.integers(-127, 128, (1, 144)).astype("i1")
    steps = [
        step("FULLY_CONNECTED", X, (weights, 0.15), None, options="FullyConnected", gives=(0.1, 0)),
        step("LOGISTIC", X, gives=(1 / 256, -128)),
    ]
    path = written(tmp_path / "m.tflite", steps, given=(1 / 255, 0))
    sums = (images.reshape(150, -1) - 128.0) @ weights[0]
    data = ak.Dataset(images, (sums > 0).astype(int), subjects=np.arange(150))
    auditor = ak.Auditor(path, ak.Drowsiness(output="probabilities"), mean=128 / 255)
    rows = auditor.run(data, corruptions=[], analyses=[]).metrics(
        condition="Worst case (L∞)", metric="accuracy"
    )
    truth = [(np.abs(sums) > 255 * eps * np.abs(weights.astype(int)).sum()).mean() for eps in rows["level"]]
    np.testing.assert_allclose(rows["value"], truth, atol=0.01)
    assert rows["reliable"].all()


def test_an_operator_without_a_counterpart_is_named(tmp_path):
    model = adapt(written(tmp_path / "m.tflite", [step("CUMSUM", X, ints(1), options="Cumsum")]))
    with pytest.raises(NoGradient, match="operator CUMSUM"):
        model.gradient_model(IMAGES)


def test_a_custom_operator_that_the_runtime_lacks_is_named(tmp_path):
    with pytest.raises(ak.InputError, match="needs the custom operator TransformLandmarks"):
        from_file(written(tmp_path / "m.tflite", [step("TransformLandmarks", X)]))


def test_threads_do_not_share_an_interpreter(tmp_path):
    model = adapt(written(tmp_path / "m.tflite", GRAPHS["conv"]))
    batches = torch.rand(8, 50, 3, 6, 8)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(model, batches))
    assert torch.equal(torch.cat(found), model(batches.flatten(0, 1)))


@pytest.mark.parametrize(
    "text", ['{"names": {"0": "awake"}, "nms": false}', "{'names': {'0': 'awake'}, 'nms': False}"]
)
def test_metadata_is_read_from_the_archive_at_the_end(text, tmp_path):
    path = written(tmp_path / "m.tflite", GRAPHS["conv"])
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "awake\ndrowsy")
        archive.writestr("metadata.json", text)
    assert from_file(path).metadata == {"names": "{'0': 'awake'}", "nms": "False"}
