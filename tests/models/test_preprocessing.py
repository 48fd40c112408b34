import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import auditkit as ak
from auditkit.models import Preprocessing
from auditkit.models.aligners import ARCFACE
from auditkit.models.outputs import peaks
from tests.planted import one

EYES = ["right_eye_center", "left_eye_center"]
NONE = pd.DataFrame()
QUICK = {"attacks": [], "corruptions": [], "faces": "none"}


def dotted(points, width=120, height=80):
    """Images with a soft dot at each of up to three points, one in each colour channel."""
    y, x = np.mgrid[:height, :width]
    images = np.zeros((len(points), height, width, 3), np.uint8)
    for channel, (across, down) in enumerate(points.transpose(1, 2, 0)):
        images[..., channel] = 255 * np.exp(
            -((x - across[:, None, None]) ** 2 + (y - down[:, None, None]) ** 2) / 8
        )
    return images


def dots(images):
    weights = images[..., :2].astype(float)
    y, x = np.mgrid[: images.shape[1], : images.shape[2]]
    with np.errstate(invalid="ignore"):
        return np.einsum("nhwc,ahw->nca", weights, np.stack([x, y])) / weights.sum(axis=(1, 2))[..., None]


@pytest.fixture(scope="module")
def eyes():
    return np.random.default_rng(0).uniform(-6, 6, (12, 2, 2)) + np.array([[45, 36], [75, 44]])


@pytest.mark.parametrize("color", ["rgb", "gray"])
def test_mixed_images_are_resized_as_pillow_does(color):
    rng = np.random.default_rng(0)
    images = [
        rng.integers(0, 256, shape, np.uint8) for shape in [(50, 70, 3), (9, 9, 1), (50, 70, 3), (24, 32, 3)]
    ]
    (part,) = Preprocessing((24, 32), color)(images, NONE)
    for image, pixels in zip(images, part.pixels, strict=True):
        picture = Image.fromarray(image.squeeze()).convert("L" if color == "gray" else "RGB")
        expected = np.atleast_3d(picture.resize((32, 24), Image.Resampling.BILINEAR))
        assert np.abs(pixels.permute(1, 2, 0).numpy() - expected.astype(int)).max() <= 1


@pytest.mark.parametrize("resize", ["stretch", "letterbox", "crop"])
@pytest.mark.parametrize(
    "crop",
    [
        None,
        "box",
        "face",
        lambda x: np.tile(dots(x).mean(axis=1), 2) + np.array([-35, -30, 35, 30]),
        ak.Aligner(dots, EYES),
    ],
    ids=["whole", "box", "column", "detector", "aligner"],
)
def test_keypoints_are_mapped_back_through_crop_resize_and_a_turn(eyes, resize, crop):
    box = dict(zip(["box_left", "box_top", "box_right", "box_bottom"], [28, 14, 96, 72], strict=True))
    attributes = pd.DataFrame(box, index=range(12)).assign(face=[[28, 14, 96, 72]] * 12)
    data = ak.Dataset(dotted(eyes), eyes, subjects="distinct", attributes=attributes)
    auditor = ak.Auditor(dots, ak.Keypoints(EYES), size=(72, 72), resize=resize, crop=crop)
    table = auditor.run(data, **QUICK | {"corruptions": ["turn_90"]}).metrics(metric="nme")
    assert (table["value"] < 0.02).all()  # 0.6 pixels; plain scaling and pixel centres differ by up to 0.4


def test_the_aligner_levels_the_eyes_whether_a_function_or_an_auditor_finds_them(eyes):
    images = list(dotted(eyes))
    for landmarks in ((dots, EYES), (ak.Auditor(dots, ak.Keypoints(EYES)),)):
        (part,) = Preprocessing((64, 64), crop=ak.Aligner(*landmarks))(images, NONE)
        np.testing.assert_allclose(
            dots(part.pixels.permute(0, 2, 3, 1).numpy()), [[[15.5, 31.5], [47.5, 31.5]]] * 12, atol=0.4
        )


def test_a_profile_is_set_upright_by_its_mouth_as_its_eyes_nearly_meet():
    five = (np.array([0, 1 + 1j, 12 + 12j, 24j, 1 + 25j]) - 12j) * np.exp(0.3j) + 50 + 50j
    aligner = ak.Aligner(lambda x: np.stack([five.real, five.imag], axis=1)[None], "celeba5")
    [[(_, to_source)]] = aligner.cut([np.zeros((100, 100, 3), np.uint8)], NONE)
    assert np.arctan2(to_source[1, 0], to_source[0, 0]) == pytest.approx(0.3)


def test_five_points_land_on_the_arcface_template():
    five = ARCFACE * 0.6 * np.exp(0.3j) + 35 - 8j
    points = np.stack([five.real, five.imag], axis=1)[None]
    aligner = ak.Aligner(lambda x: points, "celeba5", template="arcface")
    (part,) = Preprocessing(crop=aligner)(list(dotted(points[:, :2])), NONE)
    np.testing.assert_allclose(
        dots(part.pixels.permute(0, 2, 3, 1).numpy())[0] @ [1, 1j], ARCFACE[:2], atol=0.1
    )


def test_two_eyes_are_scored_apart_and_averaged_and_a_miss_is_no_face(eyes):
    images = dotted(eyes)
    images[:3] = 0

    def middle(patches):  # 0.2 on the red dot, and 0.8 on the green one
        return (patches[:, 8, 8, :2] > 100) @ [0.2, 0.8]

    auditor = ak.Auditor(
        middle, ak.Drowsiness("probabilities", threshold=0.4), size=(17, 17), crop=ak.Eyes(dots, EYES)
    )
    report = auditor.run(ak.Dataset(images, np.ones(12, int), subjects="distinct"), **QUICK)
    np.testing.assert_allclose(report.samples["score"], [np.nan] * 3 + [0.5] * 9, atol=1e-6)
    assert (
        one(report.metrics(), metric="no_face_rate")["value"]
        == one(report.metrics(), metric="miss_rate")["value"]
        == 0.25
    )


def test_heat_maps_give_their_peaks_and_can_be_attacked(eyes):
    maps = torch.tensor(dotted(eyes)[..., :2]).permute(0, 3, 1, 2).float()
    np.testing.assert_allclose(peaks(maps, (160, 240)), 2 * eyes, atol=0.15)
    blur = torch.nn.Conv2d(3, 2, 1, bias=False)
    blur.weight.data = torch.eye(2, 3)[..., None, None]
    data = ak.Dataset(dotted(eyes), eyes, subjects="distinct")
    table = (
        ak.Auditor(blur, ak.Keypoints(EYES))
        .run(data, **QUICK | {"attacks": [ak.attacks.PGD(eps=0.45)]})
        .metrics(metric="nme")
    )
    assert one(table, condition="clean")["value"] < 0.003 < 0.02 < one(table, condition="PGD")["value"]


@pytest.mark.parametrize(
    ("boxes", "advice"),
    [([0.1, 0.1, 0.9, 0.9], "pixels"), ([50, 50, 20, 20], "left, top"), ([1] * 10, "Aligner")],
)
def test_boxes_in_another_form_are_refused(eyes, boxes, advice):
    with pytest.raises(ak.InputError, match=advice):
        Preprocessing((8, 8), crop=lambda x: np.tile(boxes, (len(x), 1)))(list(dotted(eyes)), NONE)
