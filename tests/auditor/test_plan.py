"""The plan says what the run will do, and leaving an analysis out never helps a model to pass."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import auditkit as ak
from auditkit.analyses import Analysis
from auditkit.core.caveats import Code, has_caveat
from auditkit.core.conditions import Condition
from auditkit.evaluation.shards import cut_shards
from auditkit.synthetic import draw_faces

BARE = {"attacks": [], "corruptions": []}


class Brightness(torch.nn.Module):
    def forward(self, images):
        return 10 * (images.mean(dim=(1, 2, 3)) - 0.5)


def frames(seed=0, count=120):
    """Light images are drowsy, so `Brightness` is always right."""
    targets = np.arange(count) % 2
    noise = np.random.default_rng(seed).integers(0, 90, (count, 16, 16, 3))
    images = (noise + 160 * targets[:, None, None, None]).astype(np.uint8)
    return ak.Dataset(images, targets, subjects=[f"{seed}-{row // 2}" for row in range(count)])


@pytest.fixture
def auditor():
    return ak.Auditor(Brightness(), ak.Drowsiness())


def test_the_plan_lists_the_conditions_that_the_run_gives(auditor):
    attacks = [ak.attacks.FGSM(eps=[0.01, 0.02]), ak.attacks.TPGD(eps=0.03), ak.attacks.GN(std=0.1)]
    options = {"attacks": attacks, "corruptions": ["jpeg"], "max_perturbed": 8}
    plan, report = auditor.plan(frames(), **options), auditor.run(frames(), **options)
    ran = [replace(Condition.from_row(row), event="") for row in report.conditions.to_dict("records")]
    assert plan.conditions == ran
    assert [each.name for each in plan.conditions[-1].attacks_behind(plan.conditions)] == ["TPGD"]
    assert {*plan.measured_attributes} == {"weak_region", "skin_lightness", *report.traits}


@pytest.mark.parametrize("analyses", [[], *([str(each)] for each in Analysis)], ids=str)
def test_any_analysis_runs_alone_and_changes_no_score(auditor, analyses, tmp_path):
    options = {"attacks": [], "corruptions": ["jpeg"], "train": frames(1), "pool": frames(2, 20)}
    report = auditor.run(frames(), analyses=analyses, **options)
    assert report.metrics(metric="accuracy")["value"].eq(1).all()
    filled = {name for name in ("layouts", "saliency", "pool") if len(report.tables[name])}
    assert filled == {name.replace("collection", "pool") for name in analyses} & {
        "layouts",
        "saliency",
        "pool",
    }
    assert ("coverage" in report.samples, bool(report.traits)) == (
        "coverage" in analyses,
        "traits" in analyses,
    )
    report.save(tmp_path / "a.audit")
    ak.write_html(ak.load_report(tmp_path / "a.audit"), tmp_path / "a.html")


@pytest.mark.parametrize(("off", "by"), [("leakage", None), ("weak_regions", "weak_region")])
def test_a_check_does_not_pass_because_an_analysis_was_off(auditor, off, by):
    checks = [ak.Check("accuracy", at_least=0.8, by=by)]
    others = [each for each in Analysis if each != off]
    ak.assert_passes(auditor.run(frames(), train=frames(1), **BARE), checks)
    with pytest.raises(AssertionError, match=r"switched off|did not cover"):
        ak.assert_passes(auditor.run(frames(), train=frames(1), analyses=others, **BARE), checks)


def test_tags_are_kept_with_the_report(auditor, tmp_path):
    auditor.run(frames(), tags={"build": "41"}, analyses=[], **BARE).save(tmp_path / "a.audit")
    assert ak.load_report(tmp_path / "a.audit").audits[auditor.name].tags == {"build": "41"}


@pytest.mark.parametrize(
    ("options", "message"), [({"tags": {"build": 41}}, "give text"), ({"analyses": ["leak"]}, "leakage")]
)
def test_a_mistake_is_refused_by_the_plan(auditor, options, message):
    with pytest.raises(ak.InputError, match=message):
        auditor.plan(frames(), **options)


def constant(report):
    return [has_caveat(row, Code.CONSTANT_OUTPUTS) for row in report.metrics().to_dict("records")]


def test_constant_points_behind_a_crop_are_unreliable():
    data = draw_faces(10, 2).dataset("keypoints")
    low, high = data.targets.min(axis=1) - 4, data.targets.max(axis=1) + 4
    shape = ((data.targets - low[:, None]) / (high - low)[:, None]).mean(axis=0).ravel()
    boxes = dict(zip(ak.datasets.BOX, np.hstack([low, high]).T, strict=True))
    data = data.replace(attributes=data.attributes.assign(**boxes))
    task = ak.Keypoints(data.points.names, units="fraction")
    auditor = ak.Auditor(lambda images: np.tile(shape, (len(images), 1)), task, crop=ak.Box())
    assert all(constant(auditor.run(data, analyses=[], **BARE)))


@pytest.mark.parametrize("drowsy", [0, 1])
def test_hard_labels_are_constant_only_if_the_whole_run_agrees(drowsy):
    data = frames(count=400).select([*range(0, 400, 2), *[1] * drowsy])
    auditor = ak.Auditor(lambda images: np.sign(images.mean(axis=(1, 2, 3)) - 128), ak.Drowsiness())
    assert set(constant(auditor.run(data, analyses=[], **BARE))) == {not drowsy}


def test_shards_keep_clips_whole_for_a_predictor_that_needs_them(auditor):
    data, rows = frames(count=12).replace(clips=list("aabbbabccddd")), np.arange(12)
    assert [len(shard) for shard in cut_shards(auditor.predictor, data, rows, 5)] == [5, 5, 2]
    stateful = replace(auditor.predictor, needs_whole_clips=True)
    shards = cut_shards(stateful, data, rows, 5)
    assert [shard.tolist() for shard in shards] == [[0, 1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11]]
