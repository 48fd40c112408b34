"""YOLO exports, as small networks with planted boxes in each library's output layout."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import auditkit as ak
from auditkit.cli.build import auditor_of
from auditkit.cli.config import read_config
from auditkit.models import adapt
from auditkit.models.yolo import centre_square, letterboxed

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
NAMES = {0: "drowsy", 1: "awake", 2: "phone"}
# An image's red, green and blue are the confidences of the three classes, each in a box of its own.
COLORS = [(230, 100, 0), (100, 230, 0), (130, 120, 120), (100, 0, 200), (60, 50, 0)]
DECISIONS = [1, 0, 1, 0, np.nan]
IMAGES = np.broadcast_to(np.uint8(COLORS)[:, None, None], (5, 32, 64, 3)).copy()
BOXES = torch.tensor(
    [[8.0, 16, 8, 4], [16, 16, 16, 8], [24, 16, 8, 8]]
)  # centre and size, in the 32×32 input


class Planted(nn.Module):
    def __init__(self, layout):
        super().__init__()
        self.layout = layout

    def forward(self, images):
        confidence = images[:, :, 16, 16]
        if self.layout == "classify":
            return confidence / confidence.sum(dim=1, keepdim=True)
        boxes, column = BOXES + 0 * confidence[..., None], confidence[..., None]
        if self.layout == "v5":
            return (torch.cat([boxes, column.sqrt(), (column + 1e-9).sqrt() * torch.eye(3)], dim=2),)
        if self.layout == "nms":
            corners = [boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2]
            return torch.cat([*corners, column, 0 * column + torch.arange(3.0)[:, None]], dim=2)
        scale = 1 / 32 if self.layout == "fractions" else 1
        return torch.cat([boxes * scale, column * torch.eye(3)], dim=2).transpose(1, 2)


def export(folder, layout, names=NAMES, suffix=".torchscript", net=None):
    facts = {"stride": 32, "names": names}
    if layout == "v5":
        facts["shape"] = [1, 3, 32, 32]
    else:
        task = "classify" if layout == "classify" else "detect"
        facts |= {"task": task, "imgsz": [32, 32], "batch": 1, "args": {"nms": layout == "nms"}}
    path, example = folder / f"best{suffix}", torch.rand(1, 3, 32, 32)
    if suffix == ".onnx":
        onnx = pytest.importorskip("onnx")
        torch.onnx.export(net or Planted(layout), (example,), path, dynamo=False)
        model = onnx.load(path)
        onnx.helper.set_model_props(model, {key: str(value) for key, value in facts.items()})
        onnx.save(model, path)
    else:
        torch.jit.trace(Planted(layout), example).save(path, _extra_files={"config.txt": json.dumps(facts)})
    return path


def decisions(auditor):
    [(_, predictions)] = auditor.predictor.predict_images(list(IMAGES), pd.DataFrame(index=range(5)))
    return np.where(np.isnan(predictions[:, 0]), np.nan, predictions[:, 1] >= 0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("output", ["logits", "probabilities", "scores"])
@pytest.mark.parametrize(
    ("layout", "suffix"), [("v8", ".onnx"), ("v5", ".onnx"), ("v8", ".pt"), ("v5", ".pt"), ("nms", ".pt")]
)
def test_the_most_confident_box_decides_by_its_class_name(tmp_path, layout, suffix, output):
    auditor = ak.Auditor(export(tmp_path, layout, suffix=suffix), ak.Drowsiness(output=output))
    np.testing.assert_equal(decisions(auditor), DECISIONS)


def test_a_classifiers_top_class_decides(tmp_path):
    auditor = ak.Auditor(export(tmp_path, "classify"), ak.Drowsiness())
    assert auditor.predictor.preprocessing.resize == "crop"
    np.testing.assert_equal(decisions(auditor), [1, 0, 1, 0, 1])


def test_positions_choose_among_names_that_say_nothing(tmp_path):
    path = export(tmp_path, "v8", {0: "yawn", 1: "awake", 2: "nod"})
    np.testing.assert_equal(decisions(ak.Auditor(path, ak.Drowsiness(drowsy=[0, 2]))), [1, 0, 1, 1, np.nan])
    with pytest.raises(ak.InputError, match=r"which is the class 'awake'.*'yawn'"):
        ak.Auditor(path, ak.Drowsiness())


def test_a_detector_of_closed_eyes_alone_means_alert_by_silence(tmp_path):
    auditor = ak.Auditor(export(tmp_path, "v8", {0: "closed_eye"}), ak.Drowsiness())
    np.testing.assert_equal(decisions(auditor), [1, 1, 1, 1, 0])


def test_gradients_break_a_detector_at_the_budget_that_its_margin_gives(tmp_path):
    images = np.broadcast_to(np.uint8([(133, 127, 0), (127, 137, 0)])[:, None, None], (2, 32, 32, 3))
    report = ak.Auditor(export(tmp_path, "v8"), ak.Drowsiness()).run(
        ak.Dataset(images, [1, 0]),
        attacks=[ak.attacks.PGD(eps=[2 / 255, 4 / 255, 6 / 255])],
        corruptions=[],
        analyses=[],
    )
    table = report.metrics(metric="accuracy")
    assert table[table["condition"].str.lower() == "pgd"]["value"].tolist() == [1, 0.5, 0]


@pytest.mark.parametrize("layout", ["v8", "v5", "nms", "fractions"])
def test_a_detectors_file_gives_its_best_box_in_source_pixels(tmp_path, layout):
    path = export(tmp_path, layout)
    first, second, third, none = [8, 12, 24, 20], [16, 8, 48, 24], [40, 8, 56, 24], [np.nan] * 4
    np.testing.assert_allclose(ak.Detector(path).find(IMAGES), [first, second, first, third, none])
    phones = ak.Detector(path, classes=["phone"])
    np.testing.assert_allclose(phones.find(IMAGES), [none, none, third, third, none])


@pytest.mark.parametrize("crop", ['"best.torchscript"', '{type = "detector", find = "best.torchscript"}'])
def test_a_config_crops_to_a_detectors_faces(tmp_path, crop):
    export(tmp_path, "v8", {0: "hand", 1: "Face", 2: "phone"})
    config = tmp_path / "audit.toml"
    config.write_text(f'[model]\npath = "best.torchscript"\ncrop = {crop}\n[task]\ntype = "drowsiness"\n')
    crop = auditor_of(read_config(config)).predictor.preprocessing.crop
    patches = crop.cut(list(IMAGES), pd.DataFrame())
    assert [each[0][0].shape[:2] if each else None for each in patches] == [(16, 32)] * 3 + [None] * 2


def test_a_detector_is_refused_where_it_cannot_serve(tmp_path):
    with pytest.raises(ak.InputError, match="give it as crop="):
        ak.Auditor(export(tmp_path, "v8"), ak.Recognition())
    with pytest.raises(ak.InputError, match="lacks the metadata of a YOLO detector"):
        ak.Detector(export(tmp_path, "classify"))


@pytest.mark.parametrize(("shape", "inner"), [((90, 200), (29, 64)), ((21, 10), (64, 30))])
def test_the_letterbox_is_opencvs_between_grey_borders(shape, inner):
    cv2 = pytest.importorskip("cv2")
    image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    expected = np.full((64, 64, 3), 114)
    top, left = ((64 - length) // 2 for length in inner)
    expected[top : top + inner[0], left : left + inner[1]] = cv2.resize(image, inner[::-1])
    pixels, _ = letterboxed(torch.tensor(image).permute(2, 0, 1)[None], (64, 64))
    np.testing.assert_equal(pixels[0].permute(1, 2, 0).numpy(), expected)


def test_yolov5s_classifiers_get_the_central_square_as_opencv_scales_it():
    cv2 = pytest.importorskip("cv2")
    image = np.random.default_rng(0).integers(0, 256, (90, 201, 3), np.uint8)
    pixels, _ = centre_square(torch.tensor(image).permute(2, 0, 1)[None], (32, 32))
    np.testing.assert_equal(pixels[0].permute(1, 2, 0).numpy(), cv2.resize(image[:, 55:145], (32, 32)))


def without_metadata(path):
    onnx = pytest.importorskip("onnx")
    model = onnx.load(path)
    del model.metadata_props[:]
    onnx.save(model, path)
    return path


class OnGrids(Planted):
    """With a box for each cell of a 32×32 input's grids, and `extra` numbers after its scores."""

    def __init__(self, layout, extra=()):
        super().__init__(layout)
        self.extra = torch.tensor(extra)

    def forward(self, images):
        rows = super().forward(images)[0] if self.layout == "v5" else super().forward(images).transpose(1, 2)
        rows = torch.cat([rows, torch.zeros(1, 60 if self.layout == "v5" else 18, rows.shape[2])], dim=1)
        rows = torch.cat([rows, self.extra + 0 * rows[..., :1]], dim=2) if len(self.extra) else rows
        return rows if self.layout == "v5" else rows.transpose(1, 2)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("layout", ["v8", "v5"])
def test_a_detector_without_metadata_is_known_by_its_grids(tmp_path, layout):
    path = without_metadata(export(tmp_path, layout, suffix=".onnx", net=OnGrids(layout)))
    np.testing.assert_equal(decisions(ak.Auditor(path, ak.Drowsiness(drowsy=0))), DECISIONS)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("landmark", [(12.0, 20.0), (0.4, 0.6)])
def test_landmarks_are_not_taken_for_classes(tmp_path, landmark):
    path = without_metadata(export(tmp_path, "v8", suffix=".onnx", net=OnGrids("v8", landmark)))
    with pytest.raises(ak.InputError, match="metadata of a YOLO detector"):
        ak.Detector(path)


class Suppressed(Planted):
    """The final boxes, of those over a confidence of 0.45, as an export with nms=True makes them."""

    def forward(self, images):
        from torchvision.ops import nms

        rows = super().forward(images).relu().transpose(1, 2)[0]
        best, kinds = rows[:, 4:].max(dim=1)
        corners = [rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2]
        rows = torch.cat([*corners, best[:, None], kinds[:, None].float()], dim=1)[best > 0.45]
        return torch.cat([rows[nms(rows[:, :4], rows[:, 4], 0.7)], torch.zeros(5, 6)])[None, :5]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_export_with_suppression_is_attacked_through_the_boxes_that_it_drops(tmp_path):
    pytest.importorskip("torchvision")
    path = export(tmp_path, "nms", suffix=".onnx", net=Suppressed("fractions"))
    # Both classes meet at 120, over the threshold of 115, which lowering the first alone reaches only at 15.
    images = np.broadcast_to(np.uint8([(130, 110, 0), (100, 0, 0)])[:, None, None], (2, 32, 32, 3))
    attack = ak.attacks.PGD(eps=[8 / 255, 12 / 255])
    auditor = ak.Auditor(path, ak.Drowsiness(output="probabilities"))
    report = auditor.run(ak.Dataset(images, [1, 1]), attacks=[attack], corruptions=[], analyses=[])
    table = report.metrics(metric="accuracy")
    assert table[table["condition"].str.lower().isin(["clean", "pgd"])]["value"].tolist() == [0.5, 0.5, 0]
    assert adapt(path)(torch.rand(1, 3, 32, 32)).shape == (1, 5, 6)


@pytest.mark.parametrize(("layout", "reliable"), [("v8", True), ("nms", False)])
def test_an_attack_that_sees_only_final_boxes_is_unreliable(tmp_path, layout, reliable):
    images = np.broadcast_to(np.uint8([(133, 127, 0), (127, 137, 0)])[:, None, None], (2, 32, 32, 3))
    auditor = ak.Auditor(export(tmp_path, layout), ak.Drowsiness())
    report = auditor.run(
        ak.Dataset(images, [1, 0]), attacks=[ak.attacks.PGD(2 / 255)], corruptions=[], analyses=[]
    )
    reasons = report.metrics(metric="accuracy").query("condition != 'clean'")["reason"]
    assert reasons.str.contains("nms=True").tolist() == [not reliable] * 2
