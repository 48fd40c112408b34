import sys

import numpy as np
import pytest
import torch

import auditkit as ak
from auditkit import attacks
from auditkit.attacks.masks import draw_mask
from auditkit.losses import DrowsyMargin, MatchMargin
from tests.attacks.helpers import (
    SIDE,
    WEIGHTS,
    Function,
    audit,
    curves,
    exactly_broken,
    images,
    linear,
    linear_case,
    metric,
    trained,
)


def auditor(model, task=None, **settings):
    return ak.Auditor(model, task or ak.Drowsiness(), **{"color": "gray", "device": "cpu"} | settings)


def on_bytes(batch):
    return linear(torch.from_numpy(batch) / 255).numpy()


def test_the_budget_is_in_pixels_whatever_the_model_normalises():
    pixels, labels = linear_case(100)
    report = audit(
        auditor(Function(lambda x: linear(x * 0.1 + 0.4)), mean=0.4, std=0.1), pixels, labels, attacks.PAPER
    )
    right = 1 - exactly_broken(pixels, attacks.BUDGETS).mean(axis=1)
    for condition in ("FGSM", "PGD", "BIM", "Worst case (L∞)"):
        np.testing.assert_allclose(metric(report, condition)["value"], right)


@pytest.mark.parametrize(("aim", "target"), [("miss", 1), ("false_alarm", 0)])
def test_an_aimed_attack_breaks_only_its_own_class(aim, target):
    pixels, labels = linear_case(80)
    for attack in (attacks.PGD(aim=aim), attacks.FGSM(aim=aim)):
        (curve,) = curves([attack], linear, pixels, labels).values()
        assert (curve.kind, curve.event) == ("aimed", aim)
        np.testing.assert_array_equal(
            curve.broken, exactly_broken(pixels, curve.levels) & (labels == target).numpy()
        )


@pytest.mark.parametrize("distance", ["cosine", "euclidean"])
def test_dodging_leaves_the_mate_and_impersonation_reaches_another(distance):
    faces = images(6)
    pixels = (faces.repeat(3, 1, 1, 1) + torch.randint(8, (18, 1, SIDE, SIDE))).byte()
    basis = torch.randn(SIDE * SIDE, 16, generator=torch.Generator().manual_seed(0))

    def model(x):
        return (x.flatten(1) - 0.5) @ basis

    gallery, mates = model(faces / 255), torch.eye(6).bool().repeat(3, 1)
    threshold = 0.8 if distance == "cosine" else -4.0
    chosen = [attacks.PGD([0, 0.12], 20), attacks.PGD([0, 0.12], 20, aim="impersonation")]
    dodge, pose = list(
        curves(chosen, model, pixels, MatchMargin(gallery, mates, ~mates, threshold, distance)).values()
    )[:2]

    def matches(outputs):
        probes = torch.from_numpy(outputs)
        cosine = torch.cosine_similarity(probes[:, None], gallery, dim=2)
        return (cosine if distance == "cosine" else -torch.cdist(probes, gallery)) >= threshold

    assert (dodge.event, pose.event) == ("non_match", "impersonation")
    assert matches(dodge.outputs[0]).equal(mates)
    assert not matches(dodge.outputs[1])[mates].any()
    assert (matches(pose.outputs[1]) & ~mates).any(dim=1).all()
    assert dodge.broken.mean(axis=1).tolist() == pose.broken.mean(axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("mask", [(0, 0, 1, 0.5), np.array([[255], [0]], np.uint8)], ids=["box", "array"])
@pytest.mark.parametrize("kind", [attacks.PGD, attacks.PGDL2, attacks.FGSM])
def test_a_masked_attack_has_only_the_pixels_in_its_mask(kind, mask):
    pixels, labels = linear_case(80)
    (curve,) = curves([kind(mask=mask)], linear, pixels, labels).values()
    assert curve.kind == "masked"
    np.testing.assert_array_equal(
        curve.broken, exactly_broken(pixels, curve.levels, curve.norm, WEIGHTS[:72])
    )
    np.testing.assert_array_equal(curve.examples[curve.levels[-1]][0][:, 6:], pixels[0, :, 6:])


def test_the_eye_mask_follows_labelled_eyes_and_is_a_band_without_them():
    eyes = torch.tensor([[[10.0, 30], [30, 30]], [[torch.nan] * 2] * 2])
    mask = draw_mask("eyes", torch.zeros(2, 1, 40, 40), eyes)[:, 0]
    assert mask[0, 30, [10, 20, 30]].tolist() == [True, False, True]
    assert not mask[0, :20].any()
    assert mask[1, [2, 15, 30], 20].tolist() == [False, True, False]


def test_square_comes_near_the_exact_answer_without_a_gradient():
    pixels, labels = linear_case(60)
    curve = curves([attacks.Square([4 / 255, 16 / 255])], lambda x: linear(x.detach()), pixels, labels)[
        "Square"
    ]
    right = exactly_broken(pixels, curve.levels)
    assert not (curve.broken & ~right).any()
    assert (curve.broken.sum(axis=1) >= 0.8 * right.sum(axis=1)).all()
    assert (curve.kind, curve.white_box) == ("gradient-free", False)


def test_a_plain_callable_gets_square_and_noise_and_the_report_says_what_it_did_not_get():
    report = audit(auditor(on_bytes), *linear_case(20), None)
    assert set(report.metrics()["condition"]) == {"clean", "Square", "GN", "Strongest tried (L∞)"}
    assert metric(report, "Square")["level"].min() == pytest.approx(1 / 255)
    findings = " ".join(map(str, report.findings))
    assert "FGSM, PGD, APGD could not be run" in findings
    assert "Square was not run at 0.5/255" in findings


@pytest.mark.parametrize(("eps", "most"), [(1, 1), (1.9, 1), (2, 2), (2.6, 2)])
def test_rounding_to_uint8_never_spends_more_than_the_budget(eps, most):
    pixels, seen = torch.arange(256).byte().view(1, 1, 16, 16), []

    def model(x):
        seen.append(int(((x * 255).round() - pixels).abs().max()))
        return 9 + x.mean(dim=(1, 2, 3))

    model.takes_uint8 = True
    curves([attacks.Square(eps / 255, 10)], model, pixels, torch.ones(1).long())
    assert max(seen) == most


def test_an_l2_budget_that_rounding_removes_is_unreliable():
    transfer = attacks.Transfer(auditor(Function(linear)), 0.01, norm="L2")
    rows = metric(audit(auditor(on_bytes), *linear_case(20), [transfer]), "Transfer")
    assert not rows["reliable"].any()
    assert "whole grey levels" in rows["reason"].iloc[0]


def test_transfer_breaks_a_callable_through_a_surrogate_of_another_size_colour_and_output():
    pixels, labels = linear_case(60)
    larger = Function(lambda x: (-linear(torch.nn.functional.avg_pool2d(x[:, 1:2], 3))).sigmoid())
    surrogate = auditor(larger, ak.Drowsiness("probabilities", drowsy=0), color="rgb", size=(36, 36))
    levels = [2 / 255, 8 / 255]
    report = audit(auditor(on_bytes), pixels, labels, [attacks.Transfer(surrogate, levels)])
    broken, right = 1 - metric(report, "Transfer")["value"], exactly_broken(pixels, levels).mean(axis=1)
    assert ((0.8 * right <= broken) & (broken <= right + 1e-9)).all()


@pytest.mark.parametrize("task", ["keypoints", "recognition"])
def test_the_attacks_harm_every_task_in_an_audit(task):
    from auditkit.synthetic import draw_faces

    data = draw_faces(8, 3, size=24).dataset(task)
    basis = torch.randn(24 * 24, 30, generator=torch.Generator().manual_seed(0)) / 24
    if task == "keypoints":
        shape = torch.tensor(data.targets.mean(axis=0)).float().flatten()
        net, reading, name = Function(lambda x: shape + (x.flatten(1) - 0.5) @ basis), ak.Keypoints(), "nme"
    else:
        net, reading, name = (
            Function(lambda x: (x.flatten(1) - 0.5) @ basis),
            ak.Recognition(threshold=0.3),
            "fnmr",
        )
    own, eps = auditor(net, reading), 0.1
    chosen = [
        attacks.APGD(eps, 10),
        attacks.APGD(2, 10, "L2"),
        attacks.Square(eps, 60),
        attacks.Transfer(own, eps),
    ]
    report = own.run({"synthetic": data}, attacks=chosen, corruptions=[], faces="none", progress=False)
    clean = metric(report, "clean", name)["value"].item()
    for attack in chosen:
        assert metric(report, attack.name, name)["value"].item() > clean + 0.01


FORMS = [
    (lambda z: z.diff(dim=1), "logits"),
    (lambda z: 100 * z, "logits"),
    (lambda z: z.softmax(1), "probabilities"),
]


@pytest.mark.parametrize(("change", "output"), FORMS, ids=["one logit", "scaled", "softmax"])
def test_a_torchattacks_attack_works_on_any_form_of_output(change, output):
    pytest.importorskip("torchattacks")
    model, pixels, labels = trained()
    chosen, state = [attacks.TorchAttack("BIM", steps=8), attacks.BIM(step=0.25)], torch.get_rng_state()
    found = curves(chosen, lambda x: change(model(x)), pixels[:100], labels[:100], ak.Drowsiness(output))
    np.testing.assert_allclose(
        found["torchattacks BIM"].broken.mean(1), found["BIM"].broken.mean(1), atol=0.02
    )
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize(("name", "eps"), [("AutoAttack", 0.25), ("APGDT", 0.02), ("DeepFool", [0.1, 0.2])])
def test_a_suite_written_for_ten_classes_works_on_two(name, eps):
    pytest.importorskip("torchattacks")
    pixels, labels = linear_case(20)
    curve = next(iter(curves([attacks.TorchAttack(name, eps)], linear, pixels, labels).values()))
    assert curve.broken.any()
    np.testing.assert_array_equal(curve.broken, exactly_broken(pixels, curve.levels, curve.norm))


def test_torchattack_without_its_extra_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchattacks", None)
    with pytest.raises(ak.InputError, match=r"\[torchattacks\]"):
        attacks.TorchAttack("MIFGSM")


def test_attacks_of_one_name_are_told_apart():
    chosen, skipped = attacks.resolve(
        [attacks.PGD(), attacks.PAPER, attacks.PGD(steps=40)], auditor(Function(linear)).model
    )
    assert [attack.name for attack in chosen if "PGD" in attack.name] == [
        "PGD",
        "PGD 2",
        "PGDL2",
        "TPGD",
        "PGD 3",
    ]
    assert skipped == []


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: attacks.PGD(eps=8), "8 / 255"),
        (lambda: attacks.PGD(eps=[-0.1]), "from 0 to 1"),
        (lambda: attacks.FGSM(eps=[]), "list of numbers"),
        (lambda: attacks.FGSM(eps="8/255"), "list of numbers"),
        (lambda: attacks.GN(std=float("nan")), "std=nan"),
        (lambda: attacks.PGD(steps=0), "steps=0"),
        (lambda: attacks.PGD(step=2 / 255), "share of the budget"),
        (lambda: attacks.APGD(norm="L1"), "norm"),
        (lambda: attacks.PGD(aim="mis"), "did you mean 'miss'"),
        (lambda: attacks.PGD(mask=np.zeros((4, 4))), "true somewhere"),
        (lambda: attacks.PGD(mask=(0, 0, 24, 12)), "fractions"),
        (lambda: attacks.Transfer(Function(linear)), "an Auditor"),
        (lambda: attacks.resolve(["PGD"], auditor(on_bytes).model), "such as"),
        (lambda: attacks.check([attacks.PGD(aim="miss")], ak.Keypoints()), "aim=None"),
        (
            lambda: attacks.check([attacks.Transfer(auditor(Function(linear)))], ak.Keypoints()),
            "one for keypoints",
        ),
        (lambda: attacks.PGD().perturb(linear, images(1) / 255, DrowsyMargin(torch.ones(1))), "one budget"),
        (lambda: attacks.PGD(0.1).perturb(linear, images(1), torch.sum), "floats"),
    ],
)
def test_bad_settings_are_refused_with_advice(make, words):
    with pytest.raises(ak.InputError, match=words):
        make()
