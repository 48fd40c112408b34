"""Keras 2, SavedModel and TorchScript files, and files that hold no model."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import auditkit as ak
from auditkit.models import adapt
from auditkit.models.backends import keras, tensorflow
from auditkit.synthetic import draw_faces

CASES = Path(os.environ.get("AUDITKIT_DATA", "missing")).parent / "cases/keras2"
PIXELS = torch.rand(4, 3, 8, 8, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def keras2():
    tensorflow.runtime() if keras.find_spec("tf_keras") else pytest.skip("needs the tensorflow extra")
    return pytest.importorskip("tf_keras")


@pytest.fixture(scope="module")
def twins(keras2):
    """A Keras 2 model with a layer that Keras 3 cannot read, and the same arithmetic in torch."""
    layers = keras2.layers
    images = keras2.Input((8, 8, 3))
    features = layers.DepthwiseConv2D(3, activation="tanh")(images * 2 - 1)
    model = keras2.Model(images, layers.Dense(2)(layers.Flatten()(layers.Dropout(0.5)(features))))
    kernel, bias, weights, offset = map(torch.tensor, model.get_weights())

    def same(pixels):
        maps = torch.conv2d(pixels * 2 - 1, kernel.permute(2, 3, 0, 1), bias, groups=3).tanh()
        return maps.permute(0, 2, 3, 1).flatten(1) @ weights + offset

    return model, same


def outputs_and_gradient(model):
    pixels = PIXELS.clone().requires_grad_()
    outputs = model(pixels)
    return outputs.detach(), torch.autograd.grad((outputs * torch.tensor([1, -2])).sum(), pixels)[0]


@pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5 file")
@pytest.mark.parametrize("name", ["model.h5", "model.keras", "folder", None])
def test_keras_2_gives_the_outputs_and_gradients_of_its_arithmetic(twins, tmp_path, name):
    model, same = twins
    if name:
        model.save(tmp_path / name)
    adapted = adapt(tmp_path / name if name else model)
    assert adapted.differentiable
    assert adapted.size == (8, 8)
    with adapted.evaluating():
        torch.testing.assert_close(
            outputs_and_gradient(adapted), outputs_and_gradient(same), atol=1e-5, rtol=0
        )


def test_the_fingerprint_of_a_keras_2_model_follows_its_weights(keras2):
    model = keras2.Sequential([keras2.layers.Flatten(input_shape=(8, 8, 3)), keras2.layers.Dense(2)])
    adapted = adapt(model)
    before = adapted.fingerprint
    model.set_weights([each + 1 for each in model.get_weights()])
    assert adapted.fingerprint != before


@pytest.mark.skipif(not CASES.is_dir(), reason="needs the stored Keras 2 files")
@pytest.mark.parametrize(
    "name",
    [
        *(
            f"{stem}.h5"
            for stem in ("arithmetic", "depthwise", "flip", "nested", "plain", "separable", "transfer")
        ),
        "plain_v2.keras",
        "savedmodel",
    ],
)
def test_stored_keras_2_files_give_their_stored_outputs(keras2, name):
    expected = np.load(CASES / (name.replace(".h5", ".npy") if name.endswith(".h5") else "plain.npy"))
    model = adapt(CASES / name)
    with model.evaluating():
        outputs = model(torch.tensor(np.load(CASES / "inputs.npy")).permute(0, 3, 1, 2))
    np.testing.assert_allclose(outputs, expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5 file")
def test_keras_files_that_cannot_be_used_say_why(keras2, twins, tmp_path, monkeypatch):
    class Own(keras2.layers.Layer):
        pass

    twins[0].save_weights(tmp_path / "weights.h5")
    twins[0].save(tmp_path / "old.h5")
    for name, layer in (("code", keras2.layers.Lambda(lambda x: x + 1)), ("own", Own())):
        keras2.Sequential([keras2.Input((8, 8, 3)), layer]).save(tmp_path / f"{name}.h5")
    for name, cause in (
        ("weights", "weights without their model"),
        ("code", "Lambda layer"),
        ("own", "'Own'"),
    ):
        with pytest.raises(ak.InputError, match=f"(?s){cause}.*def load"):
            adapt(tmp_path / f"{name}.h5")
    monkeypatch.setattr(keras, "find_spec", lambda name: None)
    with pytest.raises(ak.InputError, match=r"written by Keras 2.*\[tensorflow\]"):
        adapt(tmp_path / "old.h5")


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 2, 3), nn.Tanh(), nn.Flatten(), nn.Linear(72, 2)).eval()


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("frozen", [False, True])
def test_a_torchscript_file_is_audited_as_its_module_is(tmp_path, frozen):
    module = small_network()
    script = torch.jit.trace(module, PIXELS)
    (torch.jit.freeze(script) if frozen else script).save(tmp_path / "eyes.pt")
    data = draw_faces(6, 4, size=16).dataset("drowsiness")
    options = {"attacks": [ak.attacks.FGSM()], "corruptions": [], "analyses": [], "faces": "none"}
    tables = [
        ak.Auditor(model, ak.Drowsiness(), size=(8, 8)).run(data, **options).metrics(metric="accuracy")
        for model in (module, tmp_path / "eyes.pt")
    ]
    assert tables[0]["value"].nunique() > 1
    assert tables[0]["value"].tolist() == tables[1]["value"].tolist()


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("nested", [True, False])
def test_the_lines_advised_for_a_state_dict_load_it(tmp_path, zipped, nested):
    weights = {name: each + 1 for name, each in small_network().state_dict().items()}
    saved = {"epoch": 3, "state_dict": weights} if nested else weights
    torch.save(saved, tmp_path / "best.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(ak.InputError, match="is a state dict") as error:
        adapt(tmp_path / "best.pth")
    names = {"torch": torch, "MyNetwork": small_network}
    exec(str(error.value).partition("\n\n")[2], names)
    torch.testing.assert_close(dict(names["load"]().state_dict()), weights)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("name", ["model.pt", "model.pkl"])
def test_a_pickle_is_never_loaded(tmp_path, name):
    value = MakesAFolder(str(tmp_path / "ran"))
    torch.save(value, tmp_path / "model.pt")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(value))
    with pytest.raises(ak.InputError, match="is a pickle"):
        adapt(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_other_files_without_a_model_say_what_they_are(tmp_path):
    torch.save(small_network(), tmp_path / "whole.pt")
    save_file(small_network().state_dict(), tmp_path / "model.safetensors")
    (tmp_path / "cut.pt").write_bytes((tmp_path / "whole.pt").read_bytes()[:500])
    (tmp_path / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "page.h5").write_text("\n<!DOCTYPE html><title>Sign in</title>")
    (tmp_path / "empty.tflite").touch()
    (tmp_path / "yolo.pt").write_bytes(b"\x80\x02cultralytics.nn.tasks\nDetectionModel\n.")
    causes = {
        "whole.pt": "whole pickled module",
        "model.safetensors": "weights without their model",
        "cut.pt": "cut short",
        "pointer.onnx": "git lfs pull",
        "page.h5": "web page",
        "empty.tflite": "is empty",
        "yolo.pt": "yolo export",
        ".": "folder with no saved_model.pb; did you mean",
    }
    for name, cause in causes.items():
        with pytest.raises(ak.InputError, match=cause):
            adapt(tmp_path / name)
