import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter

from auditkit.similarity import FACE, distinguishing, traits
from auditkit.synthetic import draw_faces


def test_lightness_and_cast_are_those_of_cielab():
    colours = np.array([[255, 255, 255], [119, 119, 119], [255, 0, 0], [0, 0, 255]], np.uint8)
    table = traits(np.tile(colours[:, None, None], (1, FACE, FACE, 1)))
    assert table["skin_lightness"].tolist() == pytest.approx([100, 50.0, 53.2, 32.3], abs=0.1)
    assert table["color_cast"].tolist() == pytest.approx([0, 0, 67.2, -107.9], abs=0.1)


def test_exposure_and_contrast_are_the_mean_and_spread():
    face = np.zeros((1, FACE, FACE, 3), np.uint8)
    face[:, : FACE // 2] = 204
    assert traits(face)[["exposure", "contrast"]].to_numpy()[0] == pytest.approx([0.4, 0.4], abs=1e-3)


def test_blur_lowers_sharpness_and_dim_light_does_not():
    faces = draw_faces(10, 1, size=FACE).images
    sharp, blurred, dim = (
        traits(f)["sharpness"] for f in (faces, gaussian_filter(faces, (0, 1, 1, 0)), faces // 2)
    )
    assert (blurred < 0.6 * sharp).all()
    assert (dim > 0.9 * sharp).all()


def test_pose_follows_the_keypoints_whichever_eye_comes_first():
    eyes = np.array([[[0, 0], [10, 0]], [[10, 10], [0, 0]], [[0, 0], [10, 0]], [[np.nan, 0], [10, 0]]])
    nose = np.array([[5, 6], [0, 10], [0, 6], [5, 6]])
    table = traits(np.zeros((4, FACE, FACE, 3), np.uint8), eyes, nose)
    assert table["roll"].tolist() == pytest.approx([0, 45, 0, np.nan], nan_ok=True)
    assert table["yaw"].tolist() == pytest.approx([0, 0, 45, np.nan], nan_ok=True)


def test_only_what_differs_is_listed():
    random, inside = np.random.default_rng(0), np.arange(1000) < 100
    table = pd.DataFrame(
        {
            "exposure": random.normal(0.5 - 0.2 * inside, 0.1),
            "age": random.integers(18, 80, 1000),
            "camera": np.where(inside, 3, random.integers(0, 4, 1000)),
            "glasses": np.where(inside, None, "no"),
            "site": "depot",
        }
    )
    found = distinguishing(table, np.arange(100))
    assert found[["trait", "value"]].to_numpy().tolist() == [
        ["glasses", "missing"],
        ["camera", "3"],
        ["exposure", ""],
    ]
    assert found.iloc[2, 2:].tolist() == pytest.approx([0.3, 0.5, -2], rel=0.1)


def test_a_trait_that_only_goes_with_the_class_sets_nothing_apart():
    classes = np.arange(1000) < 300
    table = pd.DataFrame({"exposure": np.random.default_rng(0).normal(classes, 0.3)})
    assert len(distinguishing(table, np.arange(100))) == 1
    assert distinguishing(table, np.arange(100), classes).empty
