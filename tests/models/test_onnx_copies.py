"""The torch copy of an ONNX file, against ONNX Runtime and against the module that was exported."""

import logging
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import auditkit as ak
from auditkit.core.caveats import Code
from auditkit.models.gradient_check import stand_in_difference
from auditkit.models.graphs import operators
from auditkit.models.graphs.copy import Fidelity
from auditkit.models.model import adapt

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")

IMAGES = torch.rand(5, 3, 12, 12, generator=torch.Generator().manual_seed(0))
QUIET = {"corruptions": [], "analyses": [], "progress": False}


class Net(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def cnn():
    def forward(x, first, second, head):
        x = first(x)
        x = x + second(x) * x.mean((2, 3), keepdim=True).sigmoid()
        x = torch.cat([functional.max_pool2d(x, 2), functional.avg_pool2d(functional.leaky_relu(x), 2)], 1)
        return head(x.reshape(len(x), -1)).softmax(1)

    first = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU6())
    second = nn.Sequential(nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.BatchNorm2d(8), nn.ReLU())
    return Net(forward, first, second, nn.Sequential(nn.Linear(144, 16), nn.ReLU(), nn.Linear(16, 2)))


def transformer():
    block = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True, norm_first=True)
    return Net(
        lambda x, cut, block: block(cut(x).flatten(2).transpose(1, 2))[:, 0], nn.Conv2d(3, 16, 4, 4), block
    )


def decoder():
    def forward(x, up, norms):
        x = norms(up(functional.pad(x, (1, 2, 0, 1), "reflect")))
        x = functional.max_pool2d(functional.pixel_shuffle(x, 2), 3, 2, ceil_mode=True)
        x = functional.interpolate(x, scale_factor=2)[:, :, ::3, 1:].flip(3)
        return functional.normalize(functional.interpolate(x, (5, 7), mode="bilinear").flatten(1))

    norms = nn.Sequential(nn.GroupNorm(2, 8), nn.PReLU(8), nn.Mish(), nn.Hardswish())
    return Net(forward, nn.ConvTranspose2d(3, 8, 3, 2, 1), norms)


def detector():
    def forward(x, body):
        boxes, scores = body(x).flatten(2).split([8, 2], 1)
        sides = (boxes.unflatten(1, (2, 4)).softmax(2) * torch.arange(4.0)[:, None]).sum(2)
        best = torch.cat([sides, scores.sigmoid()], 1).transpose(1, 2)
        order = best[..., 2].topk(3).indices
        return torch.einsum("nak,nbk->nab", best.gather(1, order[..., None].expand(-1, -1, 4)), best)

    return Net(forward, nn.Sequential(nn.Conv2d(3, 10, 3, 3), nn.SiLU()))


def recurrent(kind):
    return lambda: Net(
        lambda x, layer: layer(x.transpose(1, 2).flatten(2))[0][:, -1],
        kind(36, 8, batch_first=True, bidirectional=True),
    )


NETWORKS = {"cnn": cnn, "transformer": transformer, "decoder": decoder, "detector": detector}
NETWORKS |= {"lstm": recurrent(nn.LSTM), "gru": recurrent(nn.GRU)}


def exported(name, path, batch=1, opset=17):
    torch.manual_seed(0)
    net = (NETWORKS[name]() if isinstance(name, str) else name).eval()
    free = None if batch else {"x": {0: "n"}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            net,
            (IMAGES[: batch or 1],),
            path,
            input_names=["x"],
            dynamic_axes=free,
            opset_version=opset,
            dynamo=False,
        )
    return net


def gradient(model):
    points = IMAGES.clone().requires_grad_()
    outputs = model(points).flatten(1)
    return torch.autograd.grad((outputs * torch.arange(outputs.shape[1]).cos()).sum(), points)[0].flatten()


def alignment(model, net):
    return float(functional.cosine_similarity(gradient(model), gradient(net), dim=0))


def operators_in(path):
    return {node.op_type for node in onnx.load(path).graph.node}


@pytest.mark.parametrize(
    ("name", "batch", "opset"),
    [
        *((name, 1, 17) for name in NETWORKS),
        ("cnn", 2, 9),
        ("decoder", 1, 11),
        ("gru", None, 14),
        ("transformer", 3, 20),
    ],
)
def test_an_export_has_the_gradient_of_its_module(name, batch, opset, tmp_path):
    net = exported(name, tmp_path / "m.onnx", batch, opset)
    model = adapt(tmp_path / "m.onnx")
    assert stand_in_difference(model, IMAGES) < 1e-3
    torch.testing.assert_close(gradient(model), gradient(net), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "fused"), [("cnn", "FusedConv"), ("transformer", "Gelu"), ("detector", "QuickGelu")]
)
def test_a_file_that_the_runtime_optimised_keeps_its_gradient(name, fused, tmp_path):
    net, options = exported(name, tmp_path / "m.onnx"), runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    runtime.InferenceSession(tmp_path / "m.onnx", options)
    assert any(fused in operator for operator in operators_in(tmp_path / "fused.onnx"))
    assert alignment(adapt(tmp_path / "fused.onnx"), net) > 0.9999


def test_a_half_precision_file_keeps_its_gradient(tmp_path):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    net = exported("cnn", tmp_path / "m.onnx")
    half = convert_float_to_float16(onnx.load(tmp_path / "m.onnx"), keep_io_types=True)  # its casts come last
    onnx.save(half, tmp_path / "half.onnx")
    model = adapt(tmp_path / "half.onnx")
    assert stand_in_difference(model, IMAGES) < 0.05
    assert alignment(model, net) > 0.99


def quantised(source, form):
    from onnxruntime import quantization

    class Images(quantization.CalibrationDataReader):
        rest = iter(IMAGES.numpy()[:, None])

        def get_next(self):
            return next(({"x": image} for image in self.rest), None)

    path = source.with_name("int8.onnx")
    logging.disable(logging.WARNING)
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=quantization.QuantType.QUInt8)
    else:
        options = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(source, path, Images(), quantization.QuantFormat[form], **options)
    logging.disable(logging.NOTSET)
    return path


@pytest.mark.parametrize(
    ("name", "form", "operator"),
    [
        ("cnn", "QDQ", "QuantizeLinear"),
        ("cnn", "QOperator", "QLinearConv"),
        ("cnn", "dynamic", "ConvInteger"),
        ("transformer", "QOperator", "QLinearMatMul"),
        ("transformer", "dynamic", "MatMulInteger"),
        ("lstm", "dynamic", "DynamicQuantizeLSTM"),
    ],
)
def test_an_int8_file_has_nearly_the_gradient_of_its_module(name, form, operator, tmp_path):
    net = exported(name, tmp_path / "m.onnx")
    path = quantised(tmp_path / "m.onnx", form)
    model = adapt(path)
    assert operator in operators_in(path)
    torch.testing.assert_close(model.stand_in(Fidelity.EXACT)(IMAGES), model(IMAGES), atol=0.05, rtol=0)
    assert alignment(model, net) > 0.9


def test_dynamic_quantisation_does_not_mix_the_images_of_a_batch(tmp_path):
    exported("transformer", tmp_path / "m.onnx", batch=None)
    model = adapt(quantised(tmp_path / "m.onnx", "dynamic"))
    assert torch.equal(model(IMAGES)[:1], model(IMAGES[:1]))


def one_node(path, operator, opset, constants, shape=(1, 3, 12, 12), **attributes):
    """A file of one operator on the images, with these further inputs; None leaves one out."""
    helper, names = onnx.helper, ["" if each is None else f"c{at}" for at, each in enumerate(constants)]
    graph = helper.make_graph(
        [helper.make_node(operator, ["x", *names], ["y"], **attributes)],
        operator,
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)],
        [helper.make_empty_tensor_value_info("y")],
        [
            onnx.numpy_helper.from_array(each, name)
            for each, name in zip(constants, names, strict=True)
            if name
        ],
    )
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", opset)]), path)
    return adapt(path)


def assert_copied(model):
    torch.testing.assert_close(model.stand_in(Fidelity.EXACT)(IMAGES), model(IMAGES), atol=1e-4, rtol=0)


@pytest.mark.parametrize("places", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize(
    "options",
    [
        {"mode": "nearest"},
        {"mode": "nearest", "nearest_mode": "floor"},
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
    ],
)
def test_a_resize_is_the_runtimes(options, places, tmp_path):
    for given in ([None, np.float32([1, 1, 2.5, 0.7])], [None, None, np.int64([1, 3, 7, 24])]):
        attributes = options | {"coordinate_transformation_mode": places}
        assert_copied(one_node(tmp_path / "m.onnx", "Resize", 13, given, **attributes))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_resizes_of_old_opsets_are_the_runtimes(mode, tmp_path):
    assert_copied(one_node(tmp_path / "m.onnx", "Upsample", 7, [], mode=mode, scales=[1.0, 1.0, 2.0, 1.5]))
    assert_copied(one_node(tmp_path / "m.onnx", "Upsample", 9, [np.float32([1, 1, 2, 3])], mode=mode))
    assert_copied(one_node(tmp_path / "m.onnx", "Resize", 10, [np.float32([1, 1, 0.6, 0.7])], mode=mode))


def test_patches_that_do_not_fill_the_image_are_the_runtimes(tmp_path):
    kernels = np.random.default_rng(0).normal(size=(4, 3, 5, 2)).astype(np.float32)
    assert_copied(one_node(tmp_path / "m.onnx", "Conv", 13, [kernels], strides=[5, 2]))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_layer_with_a_learnt_state_runs_all_its_batches_at_once(kind, tmp_path, monkeypatch):
    state = torch.randn(1, 1, 8)
    layer, start = kind(36, 8), (state, -state) if kind is nn.LSTM else state
    one = Net(lambda x, layer: layer(x.permute(2, 0, 1, 3).flatten(2), start)[0][-1], layer)
    exported(one, tmp_path / "m.onnx")
    model, calls, fused = adapt(tmp_path / "m.onnx"), [], getattr(torch, kind.__name__.lower())
    torch.testing.assert_close(gradient(model), gradient(lambda x: torch.cat([*map(one, x.split(1))])))
    monkeypatch.setattr(torch, kind.__name__.lower(), lambda *given: calls.append(1) or fused(*given))
    gradient(model)
    assert len(calls) == 1


@pytest.mark.parametrize("shape", [(1, 432), (1, -1), (-1,)])
def test_a_file_that_only_claims_a_free_batch_is_given_one_image_at_a_time(shape, tmp_path):
    exported(Net(lambda x: x.reshape(shape).square()), tmp_path / "m.onnx", batch=None)
    model = adapt(tmp_path / "m.onnx")
    torch.testing.assert_close(model(IMAGES), IMAGES.flatten(1).square())
    assert alignment(model, torch.square) > 0.9999


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)])
def test_a_file_may_take_one_image_without_a_batch(order, tmp_path):
    net = Net(lambda image: image.square().flatten())
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(net, (IMAGES[0].permute(order),), tmp_path / "m.onnx", dynamo=False)
    model, rows = adapt(tmp_path / "m.onnx"), torch.vmap(lambda image: net(image.permute(order)))
    torch.testing.assert_close(model(IMAGES), rows(IMAGES))
    assert alignment(model, rows) > 0.9999


@pytest.mark.parametrize(
    ("operator", "options"),
    [
        ("LSTM", {"activations": ["HardSigmoid", "Tanh", "Tanh"] * 2, "direction": "bidirectional"}),
        ("LSTM", {"direction": "reverse", "clip": 0.5}),
        ("GRU", {"direction": "bidirectional"}),
        ("GRU", {"activations": ["HardSigmoid", "Relu"], "linear_before_reset": 1}),
        ("RNN", {}),
    ],
)
def test_recurrent_layers_that_torch_lacks_are_the_runtimes(operator, options, tmp_path):
    random, rows = np.random.default_rng(0), 4 * {"LSTM": 4, "GRU": 3, "RNN": 1}[operator]
    ways = 2 if options.get("direction") == "bidirectional" else 1
    weights = [
        random.normal(0, 0.5, (ways, *shape)).astype("f4") for shape in ([rows, 12], [rows, 4], [2 * rows])
    ]
    assert_copied(
        one_node(tmp_path / "m.onnx", operator, 14, weights, shape=[3, 12, 12], hidden_size=4, **options)
    )


class Steps(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(3, 3, 3, padding=1)

    def forward(self, x):
        state = x
        for _ in range(x.size(2) // 4):
            state = (self.layer(state) + x).tanh()
        return state.flatten(1) if bool(x.mean() > 0.5) else -state.flatten(1)


def test_loops_and_branches_read_the_weights_around_them(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        net = torch.jit.script(Steps())
        options = {"input_names": ["x"], "dynamic_axes": {"x": {2: "h"}}, "dynamo": False}
        torch.onnx.export(net, (IMAGES[:1],), tmp_path / "m.onnx", **options)
    assert {"If", "Loop"} <= operators_in(tmp_path / "m.onnx")
    assert alignment(adapt(tmp_path / "m.onnx"), lambda x: torch.cat([*map(net, x.split(1))])) > 0.9999


def test_an_operator_that_the_runtime_lacks_is_named(tmp_path):
    with pytest.raises(ak.InputError, match="needs the operator Erfc,"):
        one_node(tmp_path / "m.onnx", "Erfc", 15, [])


def test_a_transposed_model_is_given_rows_as_columns(tmp_path):
    net = exported("cnn", tmp_path / "m.onnx")
    model = adapt(tmp_path / "m.onnx", transposed=True)
    torch.testing.assert_close(model(IMAGES), net(IMAGES.mT))
    assert alignment(model, lambda x: net(x.mT)) > 0.9999


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_padding_is_that_of_numpy(mode):
    values = np.arange(12.0).reshape(3, 4)
    found = operators.pad(torch.tensor(values), [1, 2, 2, 3], mode=mode)
    np.testing.assert_array_equal(found, np.pad(values, [(1, 2), (2, 3)], mode))


def planted(gain, last):
    """A linear model, whose worst case has a formula: a sample survives while its logit exceeds eps × |w|₁."""
    rng = np.random.default_rng(0)
    images = rng.integers(40, 215, (120, 12, 12, 3), dtype=np.uint8)
    layer = nn.Linear(432, 1, bias=False)
    layer.weight.data = torch.tensor(rng.normal(size=(1, 432))).float() * gain
    net = Net(lambda x, layer: last(layer((x - 0.5).flatten(1))), layer)
    logits = layer((torch.tensor(images).permute(0, 3, 1, 2) / 255 - 0.5).flatten(1)).detach()[:, 0]
    reach = float(layer.weight.detach().abs().sum())
    data = ak.Dataset(images, (logits > 0).long().numpy(), subjects=np.arange(120))
    return net, data, lambda budgets: [float((logits.abs() > eps * reach).float().mean()) for eps in budgets]


def pooled(report):
    names = report.conditions.query("kind == 'worst'")["condition"].unique().tolist()
    return report.metrics(condition=names, metric="accuracy")


@pytest.mark.parametrize("form", ["float", "QDQ"])
def test_a_saturated_sigmoid_does_not_hide_the_worst_case(form, tmp_path):
    net, data, truth = planted(10, torch.sigmoid)
    exported(net, path := tmp_path / "m.onnx")
    path = path if form == "float" else quantised(path, form)
    report = ak.Auditor(path, ak.Drowsiness(output="probabilities")).run(
        data, **QUIET | {"analyses": ["saliency"]}
    )
    rows = pooled(report)
    np.testing.assert_allclose(rows["value"], truth(rows["level"]), atol=0.01 if form == "float" else 0.08)
    assert rows["reliable"].all()
    assert len(report.tables["saliency"]) > 20


def with_last_node(path, operator, **attributes):
    """Appends an operator that keeps the output's shape."""
    model = onnx.load(path)
    output = model.graph.output[0]
    model.graph.node.append(onnx.helper.make_node(operator, [output.name], ["last"], **attributes))
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 1))
    output.name = "last"
    onnx.save(model, path)


@pytest.mark.parametrize("operator", ["Scaler", "Greater"])
def test_an_operator_without_gradients_is_named_and_the_result_is_no_worst_case(operator, tmp_path):
    net, data, _ = planted(1, lambda logits: logits if operator == "Scaler" else (logits > 0) * 2.0 - 1)
    exported(net, path := tmp_path / "m.onnx", batch=None)
    if operator == "Scaler":
        with_last_node(path, operator, domain="ai.onnx.ml", offset=[0.0], scale=[2.0])
    attacks = [ak.attacks.PGD(8 / 255), ak.attacks.Square(8 / 255, steps=5)]
    report = ak.Auditor(path, ak.Drowsiness()).run(data, attacks=attacks, **QUIET)
    [note] = [note.caveat for note in report.notes if note.caveat.code == Code.GRADIENTS_BLOCKED]
    assert operator in note.text
    assert not report.conditions["condition"].str.contains("Worst|PGD").any()
    assert pooled(report)["reliable"].tolist() == [False]


def test_a_surrogate_without_gradients_is_refused_before_the_run(tmp_path):
    net, data, _ = planted(1, lambda logits: (logits > 0).float())
    exported(net, path := tmp_path / "m.onnx")
    transfer = ak.attacks.Transfer(ak.Auditor(path, ak.Drowsiness()))
    with pytest.raises(ak.InputError, match=r"surrogate gives no gradients.*Greater"):
        ak.Auditor(net, ak.Drowsiness()).plan(data, attacks=[transfer])


def test_a_later_export_to_the_same_path_does_not_change_the_model(tmp_path):
    net = exported("cnn", path := tmp_path / "m.onnx")
    model = adapt(path)
    exported("decoder", path)
    assert alignment(model, net) > 0.9999


def test_a_wrong_copy_is_not_used(tmp_path, monkeypatch):
    net, data, _ = planted(1, torch.tanh)
    exported(net, path := tmp_path / "m.onnx")
    monkeypatch.setitem(operators.OPERATORS, "Tanh", lambda x: x.tanh() * 0.8)
    plan = ak.Auditor(path, ak.Drowsiness()).plan(data)
    assert "torch copy differs" in plan.skipped[0].text
    assert not any(attack.white_box for attack in plan.attacks)


def test_verdicts_come_from_the_runtime_and_not_from_the_copy(tmp_path, monkeypatch):
    net, data, truth = planted(1, lambda logits: -logits.neg())
    exported(net, path := tmp_path / "m.onnx")
    monkeypatch.setattr("auditkit.models.gradient_check.FLOAT_TOLERANCE", np.inf)
    monkeypatch.setitem(operators.OPERATORS, "Neg", lambda x: -x * 1.5 + 3)
    rows = pooled(ak.Auditor(path, ak.Drowsiness()).run(data, attacks=[ak.attacks.BIM(2 / 255)], **QUIET))
    assert rows["value"].tolist() == pytest.approx(truth([2 / 255]))


def as_function(net):
    return lambda images: net(torch.tensor(images).permute(0, 3, 1, 2) / 255).detach().numpy()


@pytest.mark.parametrize("kind", ["module", "function", "file", "auditor"])
def test_a_function_with_a_twin_gets_the_worst_case(kind, tmp_path):
    net, data, truth = planted(1, lambda logits: logits)
    exported(net, tmp_path / "m.onnx")
    twin = {"module": net, "function": lambda x: net(x), "file": tmp_path / "m.onnx"}
    twin["auditor"] = ak.Auditor(net, ak.Drowsiness())
    rows = pooled(
        ak.Auditor(as_function(net), ak.Drowsiness(), twin=twin[kind]).run(
            data, attacks=[ak.attacks.FGSM()], **QUIET
        )
    )
    np.testing.assert_allclose(rows["value"], truth(rows["level"]), atol=0.01)
    assert rows["reliable"].all()


def test_a_twin_that_only_agrees_on_clean_images_is_not_used():
    net, data, _ = planted(1, lambda logits: logits)
    data = data.select(np.arange(60))
    seen = torch.tensor(np.stack(data.read())).permute(0, 3, 1, 2).flatten(1) / 255 - 0.5
    weights = torch.linalg.pinv(seen) @ net(seen + 0.5).detach()  # fits these images, and nothing near them
    blind = torch.linalg.svd(seen).Vh[-1:].T * 20
    plan = ak.Auditor(
        as_function(net), ak.Drowsiness(), twin=lambda x: (x.flatten(1) - 0.5) @ (weights + blind)
    ).plan(data)
    assert "twin differs" in plan.skipped[0].text


def test_a_twin_with_the_right_outputs_and_a_wrong_gradient_is_unreliable():
    net, data, _ = planted(1, lambda logits: logits)
    other = torch.randn(432, generator=torch.Generator().manual_seed(0))

    def twin(x):
        return net(x).detach() + ((x - x.detach()).flatten(1) @ other)[:, None]

    report = ak.Auditor(as_function(net), ak.Drowsiness(), twin=twin).run(
        data, attacks=[ak.attacks.PGD(2 / 255)], **QUIET
    )
    assert Code.WRONG_GRADIENTS in pooled(report)["caveats"].item()


def test_a_twin_without_gradients_is_refused():
    net, data, _ = planted(1, lambda logits: logits)
    with pytest.raises(ak.InputError, match=r"twin cannot be used.*no gradient"):
        ak.Auditor(as_function(net), ak.Drowsiness(), twin=lambda x: net(x).detach()).plan(data)


def test_a_file_gives_the_same_gradient_on_threads_and_on_a_worker(tmp_path):
    net = exported("cnn", tmp_path / "m.onnx")
    model = adapt(tmp_path / "m.onnx", task=ak.Drowsiness())
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(gradient, [model] * 8))
    for each in [*found, gradient(pickle.loads(pickle.dumps(model)))]:
        torch.testing.assert_close(each, gradient(net), atol=1e-6, rtol=1e-3)
