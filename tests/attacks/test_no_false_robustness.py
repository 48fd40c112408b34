"""Ways in which a model that any attacker breaks could be reported as robust."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import auditkit as ak
from auditkit.attacks import FGSM, PGD, TPGD, Square, TorchAttack
from auditkit.checks import Check, check
from auditkit.datasets import BOX
from auditkit.evaluation import shards
from auditkit.models import Box, Eyes
from tests.attacks.helpers import Function

POINTS = np.array([[20, 12], [10, 12], [15, 17], [19, 23], [11, 23.0]])
ENOUGH = 24 / 255  # to turn any decision of `brightness`


def brightness(pixels):
    return 100 * (pixels.mean(dim=(1, 2, 3)) - 128 / 255)


def lit(targets, side=12, gap=12):
    """Drowsy images are brighter than mid-grey, and alert ones darker."""
    noise = np.random.default_rng(0).normal(0, 10, (len(targets), side, side))
    return (128 + (2 * targets[:, None, None] - 1) * gap + noise).clip(0, 255).astype(np.uint8)


def halves(count=200, **dataset):
    targets = np.arange(count) % 2
    return ak.Dataset(lit(targets), targets, **{"subjects": "distinct"} | dataset)


def run(data, attacks=(), corruptions=(), function=brightness, task=None, **seeing):
    model = Function(function) if seeing.pop("gradients", True) else function
    auditor = ak.Auditor(model, task or ak.Drowsiness(), color="gray", **seeing)
    return auditor.run(data, attacks=attacks, corruptions=corruptions, faces="none", progress=False)


def value(report, condition, metric):
    return report.metrics(condition=condition, metric=metric)["value"].iloc[-1]


def recognised(attacks, pairs=None):
    random = np.random.default_rng(0)
    images = random.integers(60, 200, (60, 8, 8)).repeat(4, axis=0) + random.normal(0, 8, (240, 8, 8))
    data = ak.Dataset(images.astype(np.uint8), np.arange(60).repeat(4), pairs=pairs)
    weights = torch.randn(64, 32, generator=torch.Generator().manual_seed(0))
    return run(
        data, attacks, function=lambda x: (x.flatten(1) - 0.51) @ weights, task=ak.Recognition(threshold=0.6)
    )


def test_an_attack_that_only_dodges_cannot_pass_a_limit_on_impostors():
    report = recognised([FGSM(16 / 255), PGD(16 / 255, aim="impersonation")])
    assert (
        value(report, "FGSM", "impersonation_rate")
        < 0.2
        < 0.9
        < value(report, "PGD (impersonation)", "impersonation_rate")
    )
    assert check(report, Check("impersonation_rate", at_most=0.5, condition="FGSM")).verdict != "pass"
    assert report.metrics(condition="FGSM", metric="fnmr")["reliable"].all()


def test_a_probe_in_several_listed_pairs_is_attacked_for_each():
    genuine = [(4 * n, 4 * n + 1, True) for n in range(60)]
    impostors = [(4 * ((n + step) % 60), 4 * n + 2, False) for n in range(60) for step in range(1, 6)]
    pairs = pd.DataFrame(genuine + impostors, columns=["first", "second", "same"])
    report = recognised([PGD(64 / 255, aim="impersonation")], pairs)
    assert value(report, "clean", "impersonation_rate") < 0.05
    assert value(report, "PGD (impersonation)", "impersonation_rate") == 1


def test_a_finding_names_a_corruption_that_hides_a_rare_class():
    targets = (np.arange(1000) % 20 == 0).astype(int)
    images = lit(targets)
    images[np.flatnonzero(targets == 0)[:50]] += 30  # darkness fixes these, so accuracy stays at 95%
    report = run(ak.Dataset(images, targets, subjects="distinct"), corruptions=["low_light"])
    assert any("miss rate goes from 0.0% to 100.0% under low light" in finding for finding in report.findings)


@pytest.mark.parametrize("people", [4, 8])
def test_a_collapse_is_a_finding_however_few_the_people(people):
    report = run(halves(240, subjects=np.arange(240) // 2 % people), [PGD(ENOUGH)], ["low_light"])
    found = {finding.kind: finding for finding in report.findings}
    assert "from 100.0% to 0.0%" in found["attack"]
    assert all(
        "provisional" in found[kind] and "chance" not in found[kind] for kind in ("attack", "corruption")
    )


def test_results_without_gradients_are_not_ranked_against_those_with_them():
    def hidden(images):
        return np.sign(images.mean(axis=(1, 2, 3)) - 128)

    plain, wrapped = (
        run(halves(), [PGD(16 / 255)]),
        run(halves(), [Square(16 / 255, 5)], (), hidden, gradients=False),
    )
    assert set(ak.compare(plain, wrapped).model_gaps()["condition"]) == {"clean"}
    regression = Check("accuracy", max_regression=0.02, condition="worst")
    assert check(plain, regression, baseline=wrapped).verdict == "too little evidence"
    gaps = ak.compare(plain, run(halves(), [TPGD(16 / 255)])).model_gaps(condition="Worst case (L∞)")
    assert gaps["reason"].str.contains("different attacks").all()


def test_the_worst_case_holds_what_an_aimed_attack_broke():
    report = run(halves(), [TPGD(ENOUGH), PGD(ENOUGH, aim="miss")])
    assert value(report, "TPGD", "miss_rate") < 0.7
    assert value(report, "Worst case (L∞)", "miss_rate") == 1
    budgets = report.breaking_budgets(condition="PGD (miss)")
    np.testing.assert_array_equal(budgets["budget"], np.where(budgets["row"] % 2, ENOUGH, np.nan))


def test_a_worst_case_of_attacks_that_do_not_aim_at_errors_cannot_pass():
    limit = Check("accuracy", at_least=0.2, condition="worst")
    assert check(run(halves(), [TPGD(ENOUGH)]), limit).verdict == "too little evidence"
    assert check(run(halves(), [TPGD(1 / 255), PGD(1 / 255)]), limit).verdict == "pass"


def test_a_sparse_attack_cut_to_a_dense_budget_is_unreliable_but_spoils_no_other():
    pytest.importorskip("torchattacks")
    sparse = TorchAttack("EADL1", 16 / 255, max_iterations=10, binary_search_steps=1)
    reliable = (
        run(halves(20), [sparse, PGD(16 / 255)]).metrics(metric="accuracy").set_index("condition")["reliable"]
    )
    assert reliable[[sparse.name, "PGD", "Worst case (L∞)"]].tolist() == [False, True, True]
    with pytest.raises(ak.InputError, match="three channels"):
        run(halves(4), [TorchAttack("TIFGSM", 8 / 255)])


@pytest.mark.parametrize("name", ["shift", "occlusion"])
@pytest.mark.parametrize("crop", [Box(), lambda images: np.tile([65, 45, 95, 75], (len(images), 1))])
def test_a_shift_or_an_occlusion_reaches_a_small_face_in_a_wide_frame(name, crop):
    images = np.random.default_rng(0).integers(0, 255, (40, 120, 160), np.uint8)
    boxes = pd.DataFrame([[65, 45, 95, 75]] * 40, columns=BOX) if isinstance(crop, Box) else None
    data = ak.Dataset(images, np.arange(40) % 2, attributes=boxes, subjects="distinct")
    for block in run(
        data, (), [name], lambda x: 10 * brightness(x**2) + 600, size=(30, 30), crop=crop
    ).blocks[1:]:
        assert (block.trials["margin"] != block.clean["margin"]).all()


def test_an_eye_mask_covers_all_of_two_eye_crops_and_a_guessed_one_is_a_finding():
    targets = np.arange(60) % 2
    data = ak.Dataset(lit(targets, 64), targets, subjects="distinct")
    crop = Eyes(lambda images: np.tile(2 * POINTS, (len(images), 1, 1)), points="celeba5")
    assert (
        value(run(data, [PGD(ENOUGH, mask="eyes")], size=(12, 12), crop=crop), "PGD (eyes)", "accuracy") == 0
    )
    assert "guessed mask" in {finding.kind for finding in run(data, [PGD(ENOUGH, mask="eyes")]).findings}


@pytest.mark.parametrize("rippled", [False, True])
def test_self_checks_work_when_no_two_images_share_a_size(rippled):
    targets, waves = np.arange(36) % 2, 2 * np.pi * 255 / 8
    images = [image[: 16 + n // 6, : 16 + n % 6] for n, image in enumerate(lit(targets, 24, gap=6))]
    report = run(
        ak.Dataset(images, targets, subjects="distinct"),
        [FGSM(), PGD(), Square(steps=20)],
        function=lambda x: brightness(x + rippled * 2 * torch.sin(waves * x) / waves),
    )
    assert (report.metrics(condition="PGD")["reliable"] != rippled).all()


def located(function, targets):
    images = np.random.default_rng(0).integers(100, 156, (40, 32, 32), np.uint8)
    data = ak.Dataset(images, np.tile(targets, (40, 1, 1)), subjects="distinct")
    return run(data, [PGD(8 / 255)], function=function, task=ak.Keypoints("celeba5"))


def test_nan_in_a_point_that_is_not_scored_does_not_stop_the_attack():
    weights, gap = (
        0.05 * torch.randn(1024, 10, generator=torch.Generator().manual_seed(0)),
        [[0], [0], [np.nan], [0], [0]],
    )

    def points(pixels):
        return ((pixels.flatten(1) - 0.5) @ weights).view(-1, 5, 2) + torch.tensor(POINTS).float()

    whole, holed = (located(f, POINTS + gap) for f in (points, lambda x: points(x) + torch.tensor(gap)))
    assert value(holed, "PGD", "nme") == pytest.approx(value(whole, "PGD", "nme"))
    assert value(holed, "PGD", "nme") > 2 * value(holed, "clean", "nme")


@pytest.mark.parametrize("detached", [False, True])
def test_heat_maps_are_unreliable_only_if_their_gradients_are(detached):
    torch.manual_seed(0)
    cells, (seen, other) = 2 * np.arange(16), (nn.Conv2d(1, 5, 5, 2, 2) for _ in range(2))
    bumps = np.exp(
        -((cells - POINTS[:, 0, None, None]) ** 2 + (cells[:, None] - POINTS[:, 1, None, None]) ** 2) / 18
    )

    def maps(pixels):
        rest = other(pixels - 0.5)
        return torch.tensor(bumps).float() + seen(pixels - 0.5) / 2 + (rest.detach() if detached else rest)

    assert (located(maps, POINTS).metrics(condition="PGD", metric="nme")["reliable"] != detached).all()


@pytest.mark.parametrize(
    ("crop", "resize"),
    [
        (lambda images: np.tile([40, 45, 120, 75], (len(images), 1)), "letterbox"),
        (Eyes(lambda images: np.tile(4 * POINTS, (len(images), 1, 1)), points="celeba5"), "stretch"),
    ],
)
def test_an_occlusion_falls_on_what_the_crop_cuts_out(crop, resize):
    images = np.random.default_rng(0).integers(0, 255, (40, 120, 160), np.uint8)
    data = ak.Dataset(images, np.arange(40) % 2, subjects="distinct")
    report = run(
        data, (), ["occlusion"], lambda x: 10 * brightness(x**2), size=(30, 30), crop=crop, resize=resize
    )
    assert all((each.trials["margin"] != each.clean["margin"]).mean() > 0.7 for each in report.blocks[1:])


def test_a_baseline_whose_corruptions_missed_the_face_cannot_pass_a_regression_check():
    data = halves(attributes=pd.DataFrame([[2, 2, 10, 10]] * 200, columns=BOX))
    report, baseline = (run(data, (), ["shift", "jpeg"]) for _ in range(2))
    assert value(baseline, "jpeg", "accuracy") > 0.9  # a baseline at chance would be refused for that alone
    baseline.audits[baseline.models[0]].versions["auditkit"] = "0.1.0"
    checks = [Check("accuracy", max_regression=0.2, condition=name) for name in ("shift", "jpeg")]
    assert [check(report, each, baseline=baseline).verdict for each in checks] == [
        "too little evidence",
        "pass",
    ]


def test_listed_pairs_give_the_same_figures_in_shards_of_any_size(monkeypatch):
    rows = [(4 * ((n + step) % 60), 4 * n + 2, not step) for n in range(60) for step in range(n % 7 + 1)]
    pairs, sizes, attacked = pd.DataFrame(rows, columns=["first", "second", "same"]), [], shards.run_attacks
    whole = recognised([FGSM(16 / 255)], pairs).metrics()
    monkeypatch.setattr("auditkit.evaluation.shards.ATTACKED_PIXELS", 20 * 8**2)
    monkeypatch.setattr(shards, "run_attacks", lambda *a, **k: sizes.append(len(a[2])) or attacked(*a, **k))
    pd.testing.assert_frame_equal(recognised([FGSM(16 / 255)], pairs).metrics(), whole)
    assert (sum(sizes), max(sizes) < 20 + 7) == (len(pairs), True)
