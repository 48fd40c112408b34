"""What must hold of every audit, for each task, on seeded random people."""

import shutil
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import auditkit as ak

PEOPLE, EACH = 48, 6
SHAPE = np.array([[20, 10], [10, 10], [15, 15], [19, 22], [11, 22]])


@dataclass(frozen=True)
class Case:
    """A model of middling quality, which reads its answers from the first row of each image."""

    task: object
    model: object
    images: np.ndarray
    targets: np.ndarray
    subjects: np.ndarray
    limits: list  # from those that it fails to those that it passes

    def dataset(self, images=None, attribute="tall", **options):
        attributes = {attribute: self.subjects % 2 == 0}
        images = self.images if images is None else images
        return ak.Dataset(images, self.targets, subjects=self.subjects, attributes=attributes, **options)

    def audit(self, data, corruptions=()):
        auditor = ak.Auditor(self.model, self.task, color="gray", name="model")
        return auditor.run(data, attacks=[], corruptions=list(corruptions), faces="none", max_perturbed=100)

    def passed(self, data):
        """The names of the checks that pass."""
        try:
            results = ak.check(self.audit(data), self.limits).checks
        except ak.InputError:
            return set()
        return {each.name for each in results if each.verdict == "pass"}


def limits(metric, *values, **where):
    return [ak.Check(metric, at_most=value, name=f"{metric} {value} {where}", **where) for value in values]


def draw(task, seed):
    random = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(PEOPLE), EACH)
    images = random.integers(30, 220, (len(subjects), 8, 8), np.uint8).repeat(4, axis=1).repeat(4, axis=2)
    rates = np.arange(1, 20) / 40
    if task == "drowsiness":
        targets = np.arange(len(subjects)) % 2
        images[:, 0, 0] = 128 + (2 * targets - 1) * 30 + random.normal(0, 25, len(targets)).clip(-90, 90)
        checks = limits("miss_rate", *rates) + limits("false_alarm_rate", *rates, by="tall")
        return Case(ak.Drowsiness(), lambda x: x[:, 0, 0, 0] - 127.5, images, targets, subjects, checks)
    if task == "keypoints":
        targets = SHAPE + random.uniform(-4, 4, (len(subjects), 1, 2))
        images[:, 0, :10] = 8 * (targets + random.normal(0, 0.65, targets.shape)).reshape(-1, 10)
        checks = limits("nme", *rates / 3) + limits("failure_rate", *rates, by="tall")
        return Case(ak.Keypoints("celeba5"), lambda x: x[:, 0, :10, 0] / 8, images, targets, subjects, checks)
    faces = random.normal(0, 20, (PEOPLE, 32))[subjects] + random.normal(0, 19, (len(subjects), 32))
    images[:, 0] = (128 + faces).clip(0, 255)
    checks = limits("fnmr", *rates) + limits("fmr", *rates / 4, by="tall")
    return Case(ak.Recognition(), lambda x: x[:, 0, :, 0] - 128.0, images, subjects, subjects, checks)


@pytest.fixture(
    scope="module",
    params=[(t, s) for t in ("drowsiness", "keypoints", "recognition") for s in (0, 1)],
    ids=str,
)
def case(request):
    return draw(*request.param)


@pytest.fixture(scope="module")
def passed(case):
    names = case.passed(case.dataset())
    assert 0 < len(names) < len(case.limits)
    return names


def figures(report, attribute="tall"):
    tables = [report.metrics(), report.metrics(attribute), report.gaps(attribute), report.degradation()]
    return [table.rename(columns={attribute: "tall"}) for table in tables]


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        pd.testing.assert_frame_equal(one, other, rtol=1e-5, atol=1e-7)


def saved(case, folder):
    (folder / "images").mkdir(parents=True)
    paths = [folder / "images" / f"{row}.png" for row in range(len(case.images))]
    for path, image in zip(paths, case.images, strict=True):
        Image.fromarray(image).save(path)
    return paths


def test_figures_do_not_change_when_rows_are_shuffled(case):
    data = case.dataset()
    shuffled = data.select(np.random.default_rng(0).permutation(len(data)))
    assert_same(*(figures(case.audit(each, ["low_light"])) for each in (data, shuffled)))


@pytest.mark.parametrize("name", ["gaze_x", "box_size", "Größe", "driver_name"])
def test_figures_do_not_change_when_an_attribute_is_renamed(case, name):
    assert_same(figures(case.audit(case.dataset())), figures(case.audit(case.dataset(attribute=name)), name))


def test_figures_do_not_change_when_the_data_is_moved(case, tmp_path):
    paths = saved(case, tmp_path / "here")
    before = case.audit(case.dataset(paths), ["low_light"])
    shutil.move(tmp_path / "here", tmp_path / "elsewhere")
    moved = [tmp_path / "elsewhere" / "images" / path.name for path in paths]
    assert_same(figures(before), figures(case.audit(case.dataset(moved), ["low_light"])))


@pytest.mark.parametrize("people", ["the same", "new"])
def test_copies_of_the_easy_images_pass_no_more_checks(case, passed, people):
    easy = np.flatnonzero(~case.audit(case.dataset()).samples["error"])
    rows = np.concatenate([np.arange(len(case.images)), easy, easy])
    subjects = case.subjects[rows]
    if people == "new":
        subjects = subjects + PEOPLE * (np.arange(len(rows)) >= len(case.images))
    targets = subjects if isinstance(case.task, ak.Recognition) else case.targets[rows]
    copied = replace(case, images=case.images[rows], targets=targets, subjects=subjects)
    assert copied.passed(copied.dataset()) <= passed


@pytest.mark.parametrize("count", [2, 5, 40])
def test_damage_to_the_hard_images_passes_no_more_checks(case, passed, count, tmp_path):
    paths = saved(case, tmp_path)
    samples = case.audit(case.dataset(paths)).samples
    hard = samples["error"] & (samples["target"] == 1 if isinstance(case.task, ak.Drowsiness) else True)
    whole = case.passed(case.dataset(paths))
    for row in np.flatnonzero(hard)[:count]:
        paths[row].write_bytes(b"")
    assert case.passed(case.dataset(paths)) <= whole


@pytest.mark.parametrize("kind", ["constant", "noise"])
def test_a_model_that_ignores_the_face_passes_nothing(case, kind):
    outputs = case.model(case.images[..., None])
    typical = np.percentile(outputs, 60, axis=0)

    def ignoring(images):
        drawn = [np.random.default_rng(image[8:].ravel()).integers(len(outputs)) for image in images]
        return outputs[drawn] if kind == "noise" else np.stack([typical] * len(images))

    lax = [ak.Check(each.metric, at_most=0.99, by=each.by) for each in (case.limits[0], case.limits[-1])]
    assert not replace(case, model=ignoring, limits=case.limits + lax).passed(case.dataset())
