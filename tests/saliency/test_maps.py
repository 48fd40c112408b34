import numpy as np
import pytest
import torch

from auditkit.losses import DrowsyMargin
from auditkit.saliency import SIDE, saliency_maps, shares
from auditkit.tasks import InputMap

EVEN = np.full((1, SIDE, SIDE), SIDE**-2.0)


def input_map(scale=1, left=0, top=0):
    return InputMap(np.array([[[scale, 0, left], [0, scale, top]]], float), (SIDE, SIDE))


def spot(x, y):
    values = np.zeros((1, SIDE, SIDE))
    values[0, y, x] = 1
    return values


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_the_map_of_a_linear_model_is_the_size_of_its_weights(scale):
    weights = torch.randn(3, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
    pixels, loss = torch.zeros(5, 3, SIDE, SIDE).byte(), DrowsyMargin(torch.tensor([0, 1, 0, 1, 1]))
    maps = saliency_maps(lambda x: (x * weights * scale).sum(dim=(1, 2, 3)), pixels, loss, batch_size=2)
    expected = weights.abs().sum(dim=0) / weights.abs().sum()
    np.testing.assert_allclose(maps, expected.expand(5, -1, -1), rtol=1e-4)


def test_a_sample_without_a_gradient_has_no_map():
    pixels = torch.tensor([0, 255]).byte().reshape(2, 1, 1, 1).expand(2, 1, 8, 8)
    maps = saliency_maps(lambda x: (x - 0.5).relu().sum(dim=(1, 2, 3)), pixels, DrowsyMargin(torch.ones(2)))
    assert np.isnan(maps[0]).all()
    assert maps[1].sum() == pytest.approx(1)


def test_an_even_map_gives_each_part_its_area():
    found = shares(EVEN, input_map(), np.array([[[42.0, 24], [22, 24]]]), None).iloc[0]
    assert found["eyes"] == pytest.approx(2 * np.pi * 7 * 5 / SIDE**2, rel=0.06)
    assert found["face"] == pytest.approx(np.pi * 22 * 29 / SIDE**2, rel=0.02)
    assert (found["eyes"], found["face"]) == pytest.approx((found["eyes_area"], found["face_area"]))


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
@pytest.mark.parametrize(
    ("place", "face", "eyes"), [((22, 24), 1, 1), ((32, 56), 1, 0), ((32, 0), 0, 0), ((2, 24), 0, 0)]
)
def test_labels_are_found_through_the_crop_whichever_eye_comes_first(place, face, eyes, order):
    centres = np.array([[[42.0, 24], [22, 24]]])[:, order] * 3 + [100, 50]
    found = shares(spot(*place), input_map(3, 100, 50), centres, None).iloc[0]
    assert (found["face"], found["eyes"]) == (face, eyes)


def test_a_box_is_the_face_and_says_nothing_of_the_eyes():
    found = shares(EVEN, input_map(2), None, np.array([[0.0, 0, 64, 32]])).iloc[0]
    assert found["face"] == pytest.approx(1 / 8)
    assert np.isnan(found["eyes"])


@pytest.mark.parametrize("eyes", [None, np.full((1, 2, 2), np.nan), np.ones((1, 2, 2))])
def test_shares_are_unknown_without_usable_labels(eyes):
    assert shares(EVEN, input_map(), eyes, None).isna().all(axis=None)
