"""The standard set runs only what can apply to a dataset's images."""

import numpy as np
import pytest

import auditkit as ak
from auditkit.synthetic import draw_faces
from tests.planted import said

FACES = draw_faces(12, frames=2, size=48)
COLOUR, FACE = {"infrared", "colour_cast"}, {"mask", "sunglasses"}


def audited(dataset, task=None, **settings):
    auditor = ak.Auditor(lambda images: images.mean(axis=(1, 2, 3)) - 100, task or ak.Drowsiness())
    return auditor.run(dataset, attacks=[], faces="none", analyses=["traits"], max_perturbed=4, **settings)


def grey(images):
    return images.mean(axis=3).astype(np.uint8)


def eye_patches():
    centres = FACES.keypoints[:, 0].round().astype(int)
    patches = [
        image[y - 4 : y + 4, x - 4 : x + 4] for image, (x, y) in zip(FACES.images, centres, strict=True)
    ]
    return np.stack(patches)


@pytest.mark.parametrize(
    ("dataset", "left_out"),
    [
        (FACES.dataset("drowsiness"), set()),
        (
            ak.Dataset(grey(FACES.images), FACES.drowsy, attributes=FACES.dataset("drowsiness").attributes),
            COLOUR,
        ),
        (ak.Dataset(eye_patches(), FACES.drowsy), FACE),
        (ak.Dataset(np.stack([grey(eye_patches())] * 3, axis=3), FACES.drowsy), COLOUR | FACE),
    ],
    ids=["colour faces", "grey faces", "colour eyes", "grey eyes saved as RGB"],
)
def test_what_cannot_apply_is_left_out_with_a_note(dataset, left_out):
    report = audited(dataset)
    ran = set(report.conditions["condition"])
    assert (COLOUR | FACE) - ran == left_out
    assert not any(name.startswith("turn") for name in ran)
    notes = " ".join(note.caveat.text for note in report.notes)
    assert {name for name in COLOUR | FACE if name in notes} == left_out
    assert ("skin_lightness" in report.traits) == (not left_out)


def test_a_corruption_that_is_named_always_runs():
    names = ["infrared", "mask", "turn_180"]
    report = audited(ak.Dataset(grey(eye_patches()), FACES.drowsy), corruptions=names)
    assert set(report.conditions["condition"]) == {"clean", *names}


def test_a_yawn_model_is_excused_the_mask_and_not_the_sunglasses():
    report = audited(FACES.dataset("drowsiness"), ak.Drowsiness(evidence="mouth"), corruptions=sorted(FACE))
    [excused] = said(report, "hidden evidence")
    assert "mask from severity 1" in excused
    assert "sunglasses" not in excused
