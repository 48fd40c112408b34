"""The two callables in docs/models.md, on faces with a planted truth."""

import re
from pathlib import Path

import numpy as np
import pytest

import auditkit as ak

QUICK = {"attacks": [], "corruptions": [], "faces": "none"}


@pytest.fixture(scope="module")
def manual():
    names = {}
    for code in re.findall(r"```python\n(.*?)```", Path("docs/models.md").read_text("utf-8"), re.S):
        exec(code, names)
    return names


@pytest.fixture(scope="module")
def faces():
    """The grey level is how far the eyes are open. One drowsy face is open-eyed, and one image is black."""
    levels = np.array([10, 15, 30, 0, 25, 35, 40, 45], np.uint8)
    return ak.Dataset(
        np.tile(levels[:, None, None], (1, 8, 8)), [1, 1, 1, 1, 0, 0, 0, 0], subjects="distinct"
    )


def figures(auditor, faces):
    table = auditor.run(faces, **QUICK).metrics().set_index("metric")["value"]
    return table["miss_rate"], table["false_alarm_rate"], table["no_face_rate"]


def test_the_eye_aspect_ratio_is_audited_in_its_own_units(manual, faces):
    def landmarks(images):
        opening = np.where(images[:, 0, 0, 0] > 0, images[:, 0, 0, 0] / 100, np.nan)
        points = np.zeros((len(images), 68, 2))
        points[:, 36:48, 0] = np.tile([0, 1, 2, 3, 2, 1], 2)
        points[:, 36:48, 1] = np.tile([0, -1.5, -1.5, 0, 1.5, 1.5], 2) * opening[:, None]
        return points

    assert figures(manual["eye_aspect_ratio"](landmarks), faces) == (0.5, 0, 0.125)


def test_a_detector_is_read_by_its_most_confident_box(manual, faces):
    def detect(image):
        closed = int(image.max() < 20)
        return np.array([[0, 0, 9, 9, 0.3, 1 - closed], [0, 0, 9, 9, 0.8, closed]])[: 2 * image.any()]

    assert figures(manual["drowsiness_detector"](detect), faces) == (0.5, 0, 0.125)
