"""ONNX and TFLite files as converters write them."""

import numpy as np
import pytest
import torch

import auditkit as ak
from auditkit.models import adapt
from tests.planted import audit, spelled


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "classes", [{"classlabels_ints": [0, 1]}, {"classlabels_strings": ["alert", "drowsy"]}]
)
def test_an_onnx_classifier_gives_its_probabilities_and_not_its_labels(tmp_path, zipped, classes):
    """The graph that skl2onnx writes for a logistic regression."""
    onnx = pytest.importorskip("onnx")
    helper, types = onnx.helper, onnx.TensorProto
    weights, (labels,) = np.eye(64)[0] * 8, classes.values()
    kind, listed = (types.INT64, "int64s") if labels[0] == 0 else (types.STRING, "strings")
    linear = {"coefficients": [*-weights, *weights], "intercepts": [4.0, -4.0], "post_transform": "LOGISTIC"}
    nodes = [
        helper.make_node("LinearClassifier", ["x"], ["label", "p"], domain="ai.onnx.ml", **linear, **classes)
    ]
    scores = helper.make_tensor_value_info("p", types.FLOAT, [None, 2])
    if zipped:
        keys = {f"classlabels_{listed}": labels}
        nodes.append(helper.make_node("ZipMap", ["p"], ["output_probability"], domain="ai.onnx.ml", **keys))
        row = helper.make_map_type_proto(kind, helper.make_tensor_type_proto(types.FLOAT, []))
        scores = helper.make_value_info("output_probability", helper.make_sequence_type_proto(row))
    given = helper.make_tensor_value_info("x", types.FLOAT, [None, 64])
    graph = helper.make_graph(
        nodes, "g", [given], [helper.make_tensor_value_info("label", kind, [None]), scores]
    )
    operators = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=operators), tmp_path / "a.onnx")

    levels = np.arange(0, 240, 6)
    data = ak.Dataset(spelled(levels), (levels > 90).astype(int), subjects="distinct")
    report = audit(data, tmp_path / "a.onnx", ak.Drowsiness("probabilities", threshold=0.2))
    np.testing.assert_allclose(report.samples["score"], 1 / (1 + np.exp(4 - 8 * levels / 255)), atol=1e-5)
    assert report.metrics()["reliable"].all()


@pytest.fixture
def three_heads(tmp_path):
    """For grey images of any size. The graph lists its outputs in another order than its signature does."""
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
    import flatbuffers

    def made(kind, **fields):
        value = getattr(schema, kind + "T")()
        vars(value).update(fields)
        return value

    tensors = [
        made("Tensor", name="image", shape=[1, 1, 1, 1], shapeSignature=[-1, -1, -1, 1]),
        made("Tensor", name="axes", shape=[2], type=schema.TensorType.INT32, buffer=1),
        *(made("Tensor", name=f"Call:{n}", shape=[1, 1]) for n in range(3)),
    ]
    codes = [
        schema.BuiltinOperator.MEAN,
        schema.BuiltinOperator.REDUCE_MAX,
        schema.BuiltinOperator.REDUCE_MIN,
    ]
    options = {
        "builtinOptionsType": schema.BuiltinOptions.ReducerOptions,
        "builtinOptions": made("ReducerOptions"),
    }
    steps = [made("Operator", opcodeIndex=n, inputs=[0, 1], outputs=[2 + n], **options) for n in range(3)]
    heads = [
        made("TensorMap", name=name, tensorIndex=2 + n) for n, name in enumerate(["eyes", "yawn", "head"])
    ]
    inputs = [made("TensorMap", name="image", tensorIndex=0)]
    model = made(
        "Model",
        version=3,
        subgraphs=[made("SubGraph", tensors=tensors, inputs=[0], outputs=[4, 2, 3], operators=steps)],
        operatorCodes=[made("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code) for code in codes],
        buffers=[made("Buffer"), made("Buffer", data=np.array([1, 2], "i4").view("u1"))],
        signatureDefs=[made("SignatureDef", signatureKey="serving_default", inputs=inputs, outputs=heads)],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    (tmp_path / "a.tflite").write_bytes(builder.Output())
    return tmp_path / "a.tflite"


@pytest.mark.parametrize(
    ("output", "head"),
    [(0, torch.mean), ("eyes", torch.mean), (1, torch.amax), ("head", torch.amin), ("Call:1", torch.amax)],
)
def test_tflite_heads_follow_the_signature_at_any_input_size(three_heads, output, head):
    model = adapt(three_heads, color="gray", output=output)
    assert model.size is None
    for size in ((6, 9), (12, 5)):
        pixels = torch.rand(2, 1, *size)
        torch.testing.assert_close(model(pixels), head(pixels, dim=(2, 3)))
