"""Each corruption does what its name says."""

import numpy as np
import pytest
from PIL import Image

from auditkit.corruptions import Builtin
from auditkit.corruptions.eyes import complete_eyes
from auditkit.datasets import load_dataset, point_scheme
from auditkit.synthetic import draw_faces

FACES = draw_faces(12, 1, size=128)
EYES = ["right_eye_center", "left_eye_center"]
PARTS = {"eyes": EYES, "nose": ["nose_tip"], "mouth": ["mouth_left_corner", "mouth_center_top_lip"]}
FLAT = np.full((8, 100, 100, 3), 120, np.uint8)


def corrupt(name, images, level, eyes=None):
    return np.stack(Builtin(name).apply(images, level, np.arange(len(images)), eyes)[0]).astype(float)


def points(names):
    return point_scheme("kaggle15").take(FACES.keypoints, names)


def spread_of_a_line(name, side, axis):
    """The standard deviation, in pixels, of a thin line's blur along `axis` (0 is down)."""
    line = np.zeros((8, side, side, 1), np.uint8)
    line.swapaxes(1, axis + 1)[:, side // 2] = 255
    profile = corrupt(name, line, 5).mean(axis=(0, 2 - axis, 3))
    return np.sqrt(np.average((np.arange(side) - side // 2) ** 2, weights=profile))


@pytest.mark.parametrize(("level", "pixels"), [(1, 128), (3, 40), (4, 30)])
def test_low_resolution_is_pillows_at_the_named_size(level, pixels):
    image = draw_faces(1, 1, size=250).images[0]
    small = Image.fromarray(image).resize((pixels, pixels), Image.Resampling.BILINEAR)
    expected = small.resize((250, 250), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(corrupt("low_resolution", [image], level)[0], expected, atol=2)


@pytest.mark.parametrize("side", [100, 300])
def test_defocus_is_a_disc_that_scales_with_the_image(side):
    # A disc of radius r has a standard deviation of r / 2 along any axis.
    for axis in (0, 1):
        assert spread_of_a_line("defocus", side, axis) == pytest.approx(0.05 * side / 2, rel=0.05)


def test_motion_is_mostly_sideways_and_vibration_mostly_upright():
    assert spread_of_a_line("motion_blur", 100, 1) > 2 * spread_of_a_line("motion_blur", 100, 0)
    assert spread_of_a_line("vibration", 100, 0) > 2 * spread_of_a_line("vibration", 100, 1)


@pytest.mark.parametrize("name", ["defocus", "motion_blur", "vibration", "roll", "shift", "low_resolution"])
def test_blur_and_movement_bring_in_no_dark_border(name):
    assert (corrupt(name, FLAT, 5) == 120).all()


def test_low_light_is_dark_with_independent_noise():
    dark = corrupt("low_light", FLAT, 3).reshape(8, -1)
    assert (dark.mean(), dark.std()) == pytest.approx((120 * 0.37, 6), abs=0.1)
    assert np.abs(np.corrcoef(dark) - np.eye(8)).max() < 0.03


def test_overexposure_and_glare_burn_out_and_never_darken():
    for name in ("overexposure", "glare"):
        bright = corrupt(name, FLAT, 5)
        assert bright.min() > 120
        assert (bright.max(axis=(1, 2, 3)) == 255).all()


def test_side_light_is_gradual_and_a_shadow_is_sharp():
    side, shadow = (corrupt(name, FLAT, 5)[..., 0] for name in ("side_light", "hard_shadow"))
    assert (np.abs(side[:, 50, 0] - side[:, 50, -1]) > 120).all()
    assert np.abs(np.diff(side)).max() < 6
    assert np.isin(shadow, (24, 120)).mean() > 0.97
    assert (np.ptp(shadow, axis=(1, 2)) == 96).all()


def test_a_cast_adds_colour_and_infrared_removes_it():
    assert np.ptp(corrupt("colour_cast", FLAT, 5), axis=3).min() > 60
    assert np.ptp(corrupt("infrared", FACES.images, 1), axis=3).max() == 0


@pytest.mark.parametrize("side", [24, 200])
def test_occlusion_covers_the_same_share_at_any_size(side):
    covered = corrupt("occlusion", np.full((20, side, side, 1), 255, np.uint8), 5) != 255
    np.testing.assert_allclose(covered.mean(axis=(1, 2, 3)), 0.25, atol=0.6 / side)  # whole pixels


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_turns_are_numpys(quarters):
    images = FACES.images[:, :90]
    assert np.array_equal(corrupt(f"turn_{90 * quarters}", images, 5), np.rot90(images, quarters, (1, 2)))


@pytest.mark.parametrize("name", ["sunglasses", "mask"])
@pytest.mark.parametrize("level", [1, 3, 5])
def test_what_is_said_to_be_hidden_is_what_cannot_be_seen(name, level):
    black, white = (corrupt(name, np.full_like(FACES.images, fill), level, points(EYES)) for fill in (0, 255))
    shows = (white - black)[..., 0] / 255
    for part, names in PARTS.items():
        x, y = points(names).round().astype(int).transpose(2, 1, 0)
        hidden = (shows[np.arange(12), y, x] < 0.25).mean() > 0.8
        assert hidden == (part in Builtin(name).hides(level)), part


def test_what_may_cover_a_lone_eye_says_so():
    for name, level in (("mask", 1), ("sunglasses", 1), ("occlusion", 5)):
        assert "eyes" not in Builtin(name).hides(level)
        assert "eyes" in Builtin(name).hides(level, located=False)
    assert not Builtin("low_light").hides(5, located=False)


def test_eyes_may_come_in_either_order_or_lie_outside_the_picture():
    eyes = points(EYES)
    assert np.array_equal(
        corrupt("mask", FACES.images, 3, eyes), corrupt("mask", FACES.images, 3, eyes[:, ::-1])
    )
    for offset in (-900, 900):
        assert np.array_equal(corrupt("mask", FACES.images, 3, eyes + offset), FACES.images)


@pytest.mark.parametrize("folder", ["muct15", "lfw_points5"])
def test_unlabelled_eyes_are_found_near_the_labelled_ones(data, folder):
    faces = load_dataset(data / folder)
    rows = np.linspace(0, len(faces) - 1, 100).astype(int)
    truth = faces.points.take(faces.targets[rows], EYES)
    found = complete_eyes(faces.read(rows))
    errors = np.linalg.norm(found - truth, axis=2).max(axis=1) / np.linalg.norm(
        np.diff(truth, axis=1)[:, 0], axis=1
    )
    assert (errors < 0.25).mean() > 0.7


def test_a_box_leads_the_search_to_a_face_in_a_corner():
    frames = np.full((12, 300, 400, 3), 128, np.uint8)
    frames[:, 160:288, 250:378] = FACES.images
    eyes = np.full((12, 2, 2), np.nan)
    eyes[0] = [[1, 2], [30, 4]]
    found = complete_eyes(frames, eyes, np.tile([250.0, 160, 378, 288], (12, 1)))
    assert np.array_equal(found[0], eyes[0])
    np.testing.assert_allclose(found[1:] - (250, 160), complete_eyes(FACES.images[1:]))
