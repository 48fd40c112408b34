"""Models and pipelines with habits that could be misread without a word."""

import os
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageOps
from torch import nn
from torchvision.transforms import functional

import auditkit as ak
from auditkit.models import Preprocessing, adapt, load_model, preflight

EYES = ["right_eye_center", "left_eye_center"]
NONE = pd.DataFrame()


@pytest.fixture(scope="module")
def pixels():
    return torch.from_numpy(np.random.default_rng(0).integers(0, 256, (8, 3, 12, 12), np.uint8))


class Module(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, images):
        return self.function(images)


def tried(model, pixels, task=None, **settings):
    model = adapt(model, task=task or ak.Drowsiness(), device="cpu", **settings)
    with model.evaluating():
        return model, preflight(model, pixels)


@pytest.mark.parametrize(
    "function",
    [
        Module(lambda x: (x[:, :2, 0, 0].squeeze(), x.flatten(1))),
        Module(lambda x: (x.flatten(1), {"logits": x[:, :2, 0, 0]})),
        lambda x: [torch.tensor(image[0, 0, :2] / 255) for image in x],
        lambda x: [x[:, 0, 0, :2] / 255, x[:, 1, 1, :2] / 255],
    ],
    ids=["squeezed", "nested", "tensor rows", "list of outputs"],
)
def test_the_same_output_is_read_at_every_batch_size(pixels, function):
    model, doubts = tried(function, pixels[:2])
    assert not doubts
    for count in (1, 2, 3):
        torch.testing.assert_close(model(pixels[:count] / 255), pixels[:count, :2, 0, 0] / 255)


def test_output_is_refused_where_it_would_choose_nothing(pixels):
    with pytest.raises(ak.InputError, match="one output"):
        tried(Module(lambda x: x[:, :2, 0, 0]), pixels, output=1)


def test_none_is_no_face_even_for_a_whole_batch(pixels):
    model, _ = tried(lambda x: [image[0, 0, :2] if image.any() else None for image in x], pixels)
    mixed = torch.cat([pixels[:1], 0 * pixels[:1]]) / 255
    assert model(mixed).isnan().tolist() == [[False, False], [True, True]]
    assert model(mixed[1:]).isnan().tolist() == [[True, True]]


def test_outputs_whose_shape_follows_the_batch_are_refused(pixels):
    with pytest.raises(ak.InputError, match="same shape"):
        tried(lambda x: np.zeros((len(x), len(x))), pixels)


def test_a_tracker_is_caught_when_the_first_and_last_images_show_no_face(pixels):
    last = [0.0]

    def tracker(images):
        results = []
        for level in images[:, 0, 0, 0] / 255:
            last[0] = 0.99 * level + 0.01 * last[0] if level else last[0]
            results.append(last[0] if level else np.nan)
        return results

    some = pixels.clone()
    some[[0, -1]] = 0
    assert "state" in tried(tracker, some)[1][0]


def test_a_deterministic_output_near_zero_is_not_taken_for_a_random_one(pixels):
    noise = np.random.default_rng(0)
    first = float(pixels[0, 0, 0, 0])
    assert not tried(lambda x: x[:, 0, 0, 0] - first + 1e-6 * noise.random(len(x)), pixels)[1]


@pytest.mark.parametrize("last", [False, True])
def test_heat_maps_are_read_with_their_points_first_or_last(last):
    maps = torch.zeros(1, 2, 12, 16)
    maps[0, 0, 3, 5] = maps[0, 1, 8, 11] = 1
    given = maps.permute(0, 2, 3, 1) if last else maps
    model = adapt(Module(lambda x: given), task=ak.Keypoints(EYES), device="cpu")
    assert model(torch.zeros(1, 3, 24, 32)).tolist() == [[[10, 6], [22, 16]]]


@pytest.mark.parametrize(
    ("heatmaps", "expected"), [("corner", [20, 12]), ("center", [22, 14]), ("ends", [21, 3 * 47 / 11])]
)
def test_heat_maps_are_read_by_the_chosen_convention(heatmaps, expected):
    maps = torch.zeros(1, 2, 12, 16)
    maps[:, :, 3, 5] = 1
    model = adapt(Module(lambda x: maps), task=ak.Keypoints(EYES, heatmaps=heatmaps), device="cpu")
    assert model(torch.zeros(1, 3, 48, 64))[0, 0].tolist() == pytest.approx(expected)


def test_a_module_is_restored_even_after_an_error(pixels):
    class Merging(nn.Identity):  # as a LoRA layer, which merges its weights in eval mode
        merged = False

        def train(self, mode=True):
            self.merged = not mode
            return super().train(mode)

    net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), Merging(), nn.Dropout(), nn.Flatten())
    net(pixels / 255).sum().backward()
    net[3].eval()
    net[0].bias.requires_grad_(False)

    def state():
        tensors = [*net.parameters(), *net.buffers(), net[0].weight.grad]
        modes = [net[2].merged, *(layer.training for layer in net.modules())]
        return modes, [(each.tolist(), each.stride(), each.requires_grad) for each in tensors]

    def interrupted():
        with model.evaluating():
            assert not preflight(model, pixels)
            net[1].running_mean += 1
            raise KeyboardInterrupt

    before, model = state(), adapt(net)
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert state() == before


def test_the_faster_memory_layout_is_hidden_from_attacks_and_from_modules_that_refuse_it(pixels):
    def strict(images):
        assert images.is_contiguous()
        return images

    for first in (nn.Identity(), Module(strict)):
        net = nn.Sequential(first, nn.Conv2d(3, 4, 3), nn.MaxPool2d(2), nn.Flatten())
        model, points = adapt(net, device="cpu"), (pixels / 255).requires_grad_()
        (expected,) = torch.autograd.grad(net(points).square().sum(), points)
        with model.evaluating():
            assert not preflight(model, pixels)
            (gradient,) = torch.autograd.grad(model(points).square().sum(), points)
        torch.testing.assert_close(gradient.view(8, -1), expected.view(8, -1))


@pytest.mark.parametrize("shape", [(37, 53), (61, 40), (48, 66), (30, 47)])
def test_the_centre_crop_is_torchvisions_and_the_letterbox_is_pillows(shape):
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    picture = Image.fromarray(image)
    for resize, expected in {
        "crop": functional.center_crop(functional.resize(picture, 24), 24),
        "letterbox": ImageOps.pad(picture, (24, 24), Image.Resampling.BILINEAR),
    }.items():
        (part,) = Preprocessing((24, 24), resize=resize)([image], NONE)
        np.testing.assert_allclose(part.pixels[0].permute(1, 2, 0).int(), np.asarray(expected), atol=1)


def test_a_detectors_none_and_a_box_outside_the_image_are_misses():
    images = [np.zeros((20, 20, 3), np.uint8)] * 3
    (part,) = Preprocessing((8, 8), crop=lambda x: [None, (2, 2, 12, 12), (25, 0, 35, 10)])(images, NONE)
    assert part.positions.tolist() == [1]


@pytest.mark.parametrize(
    ("crop", "advice"),
    [
        (lambda: ak.Aligner(lambda x: np.tile([[0.3, 0.4], [0.7, 0.4]], (len(x), 1, 1)), EYES), "fractions"),
        (lambda: ak.Detector(lambda image: Image.fromarray(image).getbbox()), "N×H×W×3"),
    ],
)
def test_a_crop_function_in_another_form_is_refused(crop, advice):
    with pytest.raises(ak.InputError, match=advice):
        Preprocessing((8, 8), crop=crop())([np.zeros((20, 20, 3), np.uint8)] * 2, NONE)


def test_arcface_alignment_without_its_five_points_is_refused_at_once():
    with pytest.raises(ak.InputError, match="nose_tip"):
        ak.Aligner(abs, EYES, template="arcface")


@pytest.mark.parametrize("reference", ["cab_net.py:build", "cab_net:build"])
def test_factories_of_one_name_in_two_folders_stay_apart(tmp_path, monkeypatch, reference):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "cab_net.py").write_text(f"def build():\n    return {name!r}\n")
    assert [load_model(reference, tmp_path / name) for name in ("old", "new", "old")] == ["old", "new", "old"]


@pytest.mark.parametrize("location", ["a.onnx.data", "weights.bin", "w" * 150])
def test_weights_beside_an_onnx_file_are_part_of_its_fingerprint(tmp_path, location):
    onnx = pytest.importorskip("onnx")

    def fingerprint(weight):
        graph = onnx.parser.parse_model(
            '<ir_version: 8, opset_import: ["" : 17]> g (float[N,4] x) => (float[N,2] y) { y = MatMul(x, w) }'
        )
        graph.graph.initializer.append(onnx.numpy_helper.from_array(np.full((4, 2), weight, "f4"), "w"))
        (folder := tmp_path / str(weight)).mkdir()
        onnx.save(graph, folder / "a.onnx", save_as_external_data=True, location=location, size_threshold=0)
        return adapt(folder / "a.onnx").fingerprint

    assert fingerprint(1) != fingerprint(2)


def test_a_keras_model_that_rescales_its_own_input_is_noted_unless_it_gets_0_to_255():
    os.environ["KERAS_BACKEND"] = "torch"
    keras = pytest.importorskip("keras")
    backbone = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Rescaling(1 / 255)])
    model = keras.Sequential([keras.Input((4, 4, 3)), backbone, keras.layers.Flatten()])
    assert "std=1 / 255" in adapt(model).notes[0]
    assert not adapt(model, std=1 / 255).notes


def test_a_hugging_face_model_audited_without_any_normalisation_is_noted():
    transformers = pytest.importorskip("transformers")
    model = transformers.ResNetModel(
        transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    )
    assert "image_mean" in adapt(model).notes[0]
    assert not adapt(model, mean=0.5, std=0.5).notes


@pytest.mark.parametrize("kind", [torch.uint8, torch.float32])
def test_an_exported_program_runs_on_bytes_and_below_its_least_batch(pixels, kind):
    scale = 255 if kind == torch.uint8 else 1
    program = torch.export.export(
        Module(lambda x: x[:, :2, 0, 0] / scale),
        (pixels.to(kind),),
        dynamic_shapes=({0: torch.export.Dim("batch", min=4)},),
    )
    model, _ = tried(program, pixels)
    torch.testing.assert_close(model(pixels[:1] / 255), pixels[:1, :2, 0, 0] / 255)


def test_landmarks_with_all_x_before_all_y_are_refused():
    crop = ak.Aligner(lambda x: np.tile([[5, 15, 10, 6, 14], [6, 6, 10, 15, 15]], (len(x), 1, 1)), "celeba5")
    with pytest.raises(ak.InputError, match=r"\(2, 5, 2\) was expected"):
        Preprocessing((8, 8), crop=crop)([np.zeros((20, 20, 3), np.uint8)] * 2, NONE)


def test_a_function_that_expects_a_tensor_is_told_what_it_gets(pixels):
    with pytest.raises(ak.InputError, match="uint8 NumPy array"):
        tried(nn.Conv2d(3, 2, 12).forward, pixels)


@pytest.mark.parametrize(("color", "channels"), [("rgb", 3), ("bgr", 3), ("gray", 1)])
def test_a_function_gets_its_own_copy_of_the_bytes(color, channels):
    pixels = torch.arange(2 * channels * 20, dtype=torch.uint8).view(2, channels, 4, 5)
    before, seen = pixels.clone(), []

    def overwriting(images):
        seen.append(images.copy())
        images[:] = 0
        return np.zeros(len(images))

    adapt(overwriting, color=color).on_bytes(pixels)
    expected = before.flip(1) if color == "bgr" else before
    np.testing.assert_array_equal(seen[-1], expected.permute(0, 2, 3, 1))
    assert torch.equal(pixels, before)
