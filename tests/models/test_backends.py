"""One network, as users really have it."""

import copy
import os
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from torch import nn

import auditkit as ak
from auditkit.models import load_model
from auditkit.synthetic import draw_faces
from tests.planted import one, said

QUICK = {"attacks": [], "corruptions": [], "faces": "none"}
SCALED = {"mean": [0.5, 0.4, 0.3], "std": [0.2, 0.25, 0.3]}


@pytest.fixture(scope="module")
def data():
    return draw_faces(13, 5, size=24).dataset("drowsiness")


@pytest.fixture(scope="module")
def images(data):
    return np.stack(data.read())


def scaled(images):
    return ((images / 255 - SCALED["mean"]) / SCALED["std"]).astype("f4")


@pytest.fixture(scope="module")
def net():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(484, 2)
    ).eval()


@pytest.fixture(scope="module")
def logits(net, images):
    with torch.no_grad():
        return net(torch.tensor(scaled(images)).permute(0, 3, 1, 2)).numpy()


def agrees(model, data, logits, tolerance=1e-5, **settings):
    report = ak.Auditor(model, ak.Drowsiness(), **{"device": "cpu"} | settings).run({"cab": data}, **QUICK)
    np.testing.assert_allclose(report.samples["score"], torch.tensor(logits).softmax(1)[:, 1], atol=tolerance)
    assert report.metrics()["reliable"].all()
    return report


class Then(nn.Module):
    def __init__(self, net, after=lambda x: x, before=lambda x: x):
        super().__init__()
        self.net, self.after, self.before = net, after, before

    def forward(self, images):
        return self.after(self.net(self.before(images)))


def test_a_module_and_a_function_give_the_networks_own_scores(net, data, logits):
    agrees(net, data, logits, **SCALED)
    agrees(copy.deepcopy(net).double(), data, logits, **SCALED)
    agrees(lambda x: net(torch.tensor(scaled(x[..., ::-1])).permute(0, 3, 1, 2)), data, logits, color="bgr")


def test_a_model_that_views_or_overwrites_its_input_is_attacked_all_the_same(net, data):
    def curve(model, **settings):
        report = ak.Auditor(model, ak.Drowsiness(), **settings).run(
            data, **QUICK | {"attacks": [ak.attacks.PGD(eps=0.004)]}
        )
        return report.metrics(metric="accuracy")["value"].tolist()

    viewing = nn.Sequential(Then(net[:3], lambda x: x.view(len(x), -1)), net[4])
    assert curve(Then(viewing, before=lambda x: x.mul_(255))) == curve(net, std=1 / 255)


@pytest.mark.parametrize(
    "after",
    [
        lambda y: (y, y.repeat(1, 50)),
        lambda y: [y.repeat(1, 50), y],
        lambda y: {"aux": -y, "logits": y, "loss": None},
        lambda y: (y[:, 1] - y[:, 0]).squeeze(),
        lambda y: y[:, :, None, None],
    ],
)
def test_tuples_dicts_and_squeezed_outputs_are_read(net, data, logits, after):
    assert not said(agrees(Then(net, after), data, logits, **SCALED), "model")


def test_a_choice_between_outputs_is_never_silent(net, data, logits):
    guessed = ak.Auditor(Then(net, lambda y: (y, -y)), ak.Drowsiness(), **SCALED).run(data, **QUICK)
    assert "output=" in said(guessed, "model")[0]
    assert not guessed.metrics()["reliable"].any()
    agrees(Then(net, lambda y: (-y, y)), data, logits, output=1, **SCALED)


@pytest.mark.parametrize("batch", [1, 4, None])
def test_an_exported_program_keeps_its_size_and_gradients(net, data, logits, tmp_path, batch):
    free = None if batch else ({0: torch.export.Dim("batch")},)
    torch.export.save(
        torch.export.export(net, (torch.zeros(batch or 2, 3, 24, 24),), dynamic_shapes=free),
        tmp_path / "a.pt2",
    )
    agrees(tmp_path / "a.pt2", data, logits, **SCALED)
    attacked = ak.Auditor(tmp_path / "a.pt2", ak.Drowsiness(), **SCALED).run(
        data, **QUICK | {"attacks": [ak.attacks.FGSM(eps=0.1)]}
    )
    assert one(attacked.metrics(), condition="FGSM", metric="accuracy")["value"] < 0.1


@pytest.mark.parametrize("last", [False, True])
def test_an_onnx_file_with_a_batch_of_one_gives_the_same_scores(net, data, logits, tmp_path, last):
    pytest.importorskip("onnxscript")
    model = Then(net, before=lambda x: x.permute(0, 3, 1, 2)).eval() if last else net
    torch.onnx.export(
        model, (torch.zeros((1, 24, 24, 3) if last else (1, 3, 24, 24)),), tmp_path / "a.onnx", verbose=False
    )
    assert agrees(str(tmp_path / "a.onnx"), data, logits, **SCALED).audits["a"].settings.size == (24, 24)
    with pytest.raises(ak.InputError, match="leave size out"):
        ak.Auditor(tmp_path / "a.onnx", ak.Drowsiness(), size=(32, 32))


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_keras_file_gives_the_scores_of_its_own_predict_and_gradients(data, images, tmp_path, suffix):
    os.environ["KERAS_BACKEND"] = "torch"
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    layers = [
        keras.layers.Conv2D(4, 3),
        keras.layers.Dropout(0.5),
        keras.layers.Flatten(),
        keras.layers.Dense(2),
    ]
    model = keras.Sequential([keras.Input((24, 24, 3)), *layers])
    model.save(path := tmp_path / f"a{suffix}")
    agrees(path, data, model.predict(scaled(images), verbose=0), 1e-3, **SCALED)
    attacked = ak.Auditor(model, ak.Drowsiness(), **SCALED).run(
        data, **QUICK | {"attacks": [ak.attacks.FGSM(eps=0.1)]}
    )
    assert one(attacked.metrics(), condition="FGSM", metric="accuracy")["value"] < 0.1


def write_tflite(path, weights, quantised):
    """One dense layer over an 8×8 grey image, written with the format's own schema."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    def made(kind, **fields):
        value = getattr(schema, kind + "T")()
        vars(value).update(fields)
        return value

    def tensor(shape, buffer, scale, zero):
        levels = made("QuantizationParameters", scale=[scale], zeroPoint=[zero]) if quantised else None
        kind = schema.TensorType.INT8 if quantised else schema.TensorType.FLOAT32
        return made(
            "Tensor",
            shape=shape,
            buffer=buffer,
            type=kind,
            quantization=levels,
            name=f"t{len(shape)}{buffer}",
        )

    stored = np.rint(weights * 100).astype("i1") if quantised else weights.astype("f4")
    tensors = [
        tensor([1, 8, 8, 1], 0, 1 / 255, -128),
        tensor([2, 64], 1, 0.01, 0),
        tensor([1, 2], 0, 0.05, 10),
    ]
    options = {
        "builtinOptionsType": schema.BuiltinOptions.FullyConnectedOptions,
        "builtinOptions": made("FullyConnectedOptions"),
    }
    graph = made(
        "SubGraph",
        tensors=tensors,
        inputs=[0],
        outputs=[2],
        operators=[made("Operator", inputs=[0, 1, -1], outputs=[2], **options)],
    )
    code = made("OperatorCode", builtinCode=9, deprecatedBuiltinCode=9, version=4 if quantised else 1)
    buffers = [made("Buffer"), made("Buffer", data=stored.ravel().view("u1"))]
    builder = flatbuffers.Builder()
    builder.Finish(
        made("Model", version=3, subgraphs=[graph], operatorCodes=[code], buffers=buffers).Pack(builder),
        b"TFL3",
    )
    path.write_bytes(builder.Output())


@pytest.mark.parametrize("quantised", [False, True])
def test_a_tflite_file_gives_its_layers_result(tmp_path, quantised):
    pytest.importorskip("ai_edge_litert")
    rng = np.random.default_rng(0)
    weights, images = rng.integers(-30, 30, (2, 64)) / 100, rng.integers(0, 256, (40, 8, 8), np.uint8)
    write_tflite(path := tmp_path / "a.tflite", weights, quantised)
    data = ak.Dataset(images, np.arange(40) % 2, subjects="distinct")
    agrees(path, data, images.reshape(40, -1) / 255 @ weights.T, 0.015 if quantised else 1e-5, color="gray")
    with pytest.raises(ak.InputError, match="would fit" if quantised else 'color="gray"'):
        ak.Auditor(path, ak.Drowsiness(), color="gray" if quantised else "rgb", std=1 / 255)


def test_a_scikit_learn_pipeline_is_read_by_the_method_that_suits_the_task(data, images):
    rows = images.reshape(len(images), -1).astype(float)
    model = make_pipeline(PCA(5, random_state=0), LogisticRegression(C=1e-5)).fit(rows, data.targets)
    for task in (ak.Drowsiness(), ak.Drowsiness("probabilities")):
        report = ak.Auditor(model, task, std=1 / 255).run(data, **QUICK)
        np.testing.assert_allclose(report.samples["score"], model.predict_proba(rows)[:, 1], atol=1e-4)


def test_a_timm_backbone_audited_without_its_normalisation_is_noted(data):
    model = pytest.importorskip("timm").create_model("test_resnet", num_classes=2)
    published = {key: model.pretrained_cfg[key] for key in ("mean", "std")}
    assert said(ak.Auditor(model, ak.Drowsiness()).run(data, **QUICK), "model")
    assert not said(ak.Auditor(model, ak.Drowsiness(), **published).run(data, **QUICK), "model")


def test_a_hugging_face_classifier_is_read_by_its_logits(data, images):
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8], depths=[1], output_hidden_states=True
    )
    model = transformers.ResNetForImageClassification(config).eval()
    agrees(
        model, data, model(torch.tensor(scaled(images)).permute(0, 3, 1, 2)).logits.detach().numpy(), **SCALED
    )


def test_stored_predictions_are_joined_on_dataset_and_id(data, logits, tmp_path):
    table = pd.DataFrame(
        {
            "dataset": "cab",
            "id": data.ids,
            "label": data.targets,
            "logit_0": logits[:, 0],
            "logit_1": logits[:, 1],
        }
    )
    table = pd.concat([table.assign(dataset="other", logit_0=9), table]).sample(frac=1, random_state=0)
    table.to_csv(tmp_path / "p.csv", sep=";", decimal=",")
    pd.DataFrame({"id": data.ids, "output": list(logits)}).to_parquet(tmp_path / "p.parquet")
    for stored in (table, tmp_path / "p.csv", tmp_path / "p.parquet"):
        agrees(ak.Predictions(stored), data, logits)
    with pytest.raises(ak.InputError, match="no row for 1 samples"):
        agrees(ak.Predictions(table[table["id"] != data.ids[7]]), data, logits)
    with pytest.raises(ak.InputError, match="dataset column"):
        ak.Auditor(ak.Predictions(tmp_path / "p.parquet"), ak.Drowsiness()).run({"a": data, "b": data})


def test_a_factory_is_found_beside_the_configuration(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "cab_models.py").write_text("def build():\n    return abs\n")
    assert load_model("cab_models:build", tmp_path) is load_model("cab_models.py:build", tmp_path) is abs
    with pytest.raises(ak.InputError, match="could not be imported"):
        load_model("cab_models:biuld", tmp_path)


def test_batch_statistics_make_a_model_unreliable(net, data):
    report = ak.Auditor(Then(net, lambda y: y - y.mean(dim=0)), ak.Drowsiness()).run(data, **QUICK)
    assert "batch" in said(report, "unsteady model")[0]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"size": (30, 30)}, "check size="),
        ({"size": 24}, "height, width"),
        ({"color": "grey"}, "did you mean 'gray'"),
        ({"mean": [124, 117, 104]}, "divide"),
        ({"std": [1, 1]}, "3 channels"),
        ({"device": "cuda:99"}, "not available"),
        ({"crop": "box"}, "box_left"),
        ({"model": "absent.onnx"}, "no model at"),
        ({"model": lambda x: x, "mean": 0.5}, "leave out mean"),
        ({"model": {"weight": 1}}, "type dict"),
    ],
)
def test_bad_arguments_name_what_to_change(net, data, settings, advice):
    with pytest.raises(ak.InputError, match=advice):
        ak.Auditor(**{"model": net, "task": ak.Drowsiness()} | settings).run(data, **QUICK)
