"""Planted framings: each model works on one part of a synthetic image."""

import numpy as np
import pytest

import auditkit as ak
from auditkit.core.caveats import Code
from auditkit.datasets import BOX

FIVE = np.array([[-6, -5], [6, -5], [0, 0], [-5, 6], [5, 6]])


def tinted_eyes(people=40, seed=0):
    """The middle third is redder if drowsy. The rest has a tint of its own, which drowns that."""
    random, drowsy = np.random.default_rng(seed), np.arange(4 * people) % 2
    images = random.integers(90, 130, (len(drowsy), 36, 36, 3))
    images[..., 0] += random.integers(-80, 80, (len(drowsy), 1, 1))
    images[:, 10:26, 10:26, 0] = 110 + random.normal(40 * drowsy - 20, 8)[:, None, None]
    return ak.Dataset(images.astype(np.uint8), drowsy, subjects=np.arange(len(drowsy)) // 4)


def redness(images):
    return images[..., 0].mean(axis=(1, 2)) - 110


def dotted_frames(count=40):
    """Five white dots, each a little out of its place, somewhere in a dark frame."""
    random = np.random.default_rng(0)
    points = FIVE + random.integers(-1, 2, (count, 5, 2)) + random.integers(12, 33, (count, 1, 2))
    images = random.integers(0, 20, (count, 44, 44), np.uint8)
    for image, own in zip(images, points, strict=True):
        image[own[:, 1], own[:, 0]] = 255
    return ak.Dataset(images, points, subjects=np.arange(count), points="celeba5")


def nearest_dots(images):
    """The brightest pixel near where each point lies in a tight crop of 24 pixels."""
    found = []
    for x, y in np.rint(FIVE * 1.2 + 12).astype(int) - 4:
        brightest = images[:, y : y + 8, x : x + 8, 0].reshape(len(images), -1).argmax(axis=1)
        found.append(np.column_stack([x + brightest % 8, y + brightest // 8]))
    return np.stack(found, axis=1)


def audit(model, task, dataset, corruptions=(), **options):
    auditor = ak.Auditor(model, task, **options)
    return auditor.run(dataset, attacks=[], corruptions=corruptions, analyses=["framing"], faces="none")


def note(report, code):
    return next((each.caveat for each in report.notes if each.caveat.code == code), None)


def test_a_wrong_framing_leads_the_findings_and_its_advice_mends_the_model():
    report = audit(redness, ak.Drowsiness(), tinted_eyes())
    assert (report.findings[0].kind, report.findings[0].severity) == ("framing", "critical")
    assert report.metrics(metric="accuracy")["value"].item() < 0.7
    factor = float(note(report, Code.WRONG_FRAMING).values["crop"].split("factor = ")[1][:4].strip(",} "))
    mended = audit(redness, ak.Drowsiness(), tinted_eyes(), crop=ak.Zoom(factor))
    assert mended.metrics(metric="accuracy")["value"].item() > 0.95
    assert note(mended, Code.WRONG_FRAMING) is None


def test_a_model_that_does_well_is_not_run_again():
    seen = {}
    for analyses in ([], ["framing"]):
        counts = seen[len(analyses)] = []
        auditor = ak.Auditor(
            lambda images, counts=counts: counts.append(len(images)) or redness(images),
            ak.Drowsiness(),
            crop=ak.Zoom(2.25),
        )
        auditor.run(tinted_eyes(), attacks=[], corruptions=[], analyses=analyses, faces="none")
    assert sum(seen[0]) == sum(seen[1])


@pytest.mark.parametrize(
    ("model", "dataset"),
    [
        (lambda images: images[..., 1].mean(axis=(1, 2)) - 109.5, tinted_eyes()),
        (lambda images: -redness(images[:, 10:26, 10:26]), tinted_eyes()),
        (redness, tinted_eyes(people=4)),
    ],
    ids=["no skill", "swapped classes", "four people"],
)
def test_no_framing_is_blamed_without_sure_evidence(model, dataset):
    assert note(audit(model, ak.Drowsiness(), dataset), Code.WRONG_FRAMING) is None


def test_boxes_from_the_labels_are_suggested_and_then_declared():
    task, options = ak.Keypoints("celeba5"), {"size": (24, 24), "color": "gray"}
    assert "labelbox" in audit(nearest_dots, task, dotted_frames(), **options).findings[0]
    report = audit(nearest_dots, task, dotted_frames(), crop=ak.LabelBox(0.25), **options)
    assert "optimistic" in next(each for each in report.findings if each.kind == "label boxes")
    assert report.metrics(metric="nme")["reliable"].item()


def test_a_model_that_only_repeats_its_label_box_is_neither_advised_nor_reliable():
    def mean_shape(images):
        return FIVE * 1.2 + 11.5 + images.mean(axis=(1, 2, 3))[:, None, None] / 1000

    task, options = ak.Keypoints("celeba5"), {"size": (24, 24), "color": "gray"}
    assert note(audit(mean_shape, task, dotted_frames(), **options), Code.WRONG_FRAMING) is None
    row = audit(mean_shape, task, dotted_frames(), crop=ak.LabelBox(0.25), **options).metrics(metric="nme")
    assert row["value"].item() < 0.15
    assert Code.BOXES_DO_THE_WORK in row["caveats"].item().split()


def test_a_label_box_follows_a_face_that_a_corruption_moves():
    dataset = dotted_frames(4)
    predictor = ak.Auditor(nearest_dots, ak.Keypoints("celeba5"), size=(24, 24), crop=ak.LabelBox()).predictor
    rows, images = np.arange(4), dataset.read()
    shifted = [np.roll(image, 2, axis=1) for image in images]
    [still], [moved] = (
        predictor.inputs(dataset, rows, images),
        predictor.inputs(dataset, rows, shifted, np.tile([[1.0, 0, 2], [0, 1, 0]], (4, 1, 1))),
    )
    np.testing.assert_array_equal(moved.pixels, still.pixels)
    np.testing.assert_allclose(moved.input_map.to_source, still.input_map.to_source, atol=1e-9)
    report = audit(nearest_dots, predictor.task, dotted_frames(), ["jpeg"], size=(24, 24), crop=ak.LabelBox())
    assert "jpeg" in {*report.metrics(metric="nme", condition="jpeg")["condition"]}


@pytest.mark.parametrize(
    ("crop", "box"),
    [
        (ak.Zoom(2), (10, 5, 30, 15)),
        (ak.Zoom(2, down=0.1), (10, 7, 30, 17)),
        (ak.Zoom(2, square=True), (10, 0, 30, 20)),
        (ak.Box(square=True), (8, 4, 16, 12)),
        (ak.Box(margin=0.25, down=0.25), (9, 4, 15, 16)),
    ],
)
def test_a_crop_cuts_the_box_that_its_arguments_describe(crop, box):
    image = np.random.default_rng(0).integers(0, 255, (20, 40, 3), np.uint8)
    attributes = ak.Dataset(
        [image], attributes=dict(zip(BOX, [[10], [4], [14], [12]], strict=True))
    ).attributes
    [[(patch, _)]] = crop.cut([image], attributes)
    np.testing.assert_array_equal(patch, image[box[1] : box[3], box[0] : box[2]])
