"""The one attack loop, a user's attack in it, and the conditions that attacks yield."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import auditkit as ak
from auditkit import attacks
from auditkit.attacks.curves import WorstResults
from auditkit.attacks.problem import AttackProblem
from auditkit.losses import DrowsyMargin, LandmarkError
from tests.attacks.helpers import (
    Function,
    audit,
    curves,
    exactly_broken,
    images,
    linear,
    linear_case,
    metric,
    network,
)

LOOPED = [*attacks.PAPER, attacks.APGD(steps=5), attacks.Square(steps=5), attacks.PGD(mask="eyes")]


@pytest.fixture(scope="module")
def documented_attack():
    """The attack that the manual defines."""
    examples = re.findall(r"```python\n(.*?)```", Path("docs/attacks.md").read_text("utf-8"), re.S)
    code = next(code for code in examples if "GradientAttack" in code)
    names = {"ak": ak}
    exec(code.partition("\nreport =")[0], names)
    return names["DecayingPGD"]


def test_the_manuals_attack_gives_the_exact_curve_of_a_linear_model_in_an_audit(documented_attack):
    pixels, labels = linear_case(60)
    auditor = ak.Auditor(Function(linear), ak.Drowsiness(), color="gray", device="cpu")
    report = audit(auditor, pixels, labels, [documented_attack()])
    expected = 1 - exactly_broken(pixels, attacks.BUDGETS).mean(axis=1)
    for condition in ("DecayingPGD", "Worst case (L∞)"):
        np.testing.assert_allclose(metric(report, condition)["value"], expected)
        assert metric(report, condition)["reliable"].all()


def test_a_users_update_is_run_in_audits_and_kept_within_the_budget_and_the_mask():
    class Overshooting(attacks.GradientAttack):
        def update(self, ball, images, gradient, step):
            return images + 5

    pixels = images(4)
    truth = LandmarkError(torch.zeros(4, 72, 2), torch.ones(4))
    attack = Overshooting(0.1, mask=(0, 0, 1, 0.5))
    (curve,) = curves([attack], lambda x: x.flatten(1), pixels, truth).values()
    change = curve.outputs[0] - (pixels / 255).flatten(1).numpy()
    np.testing.assert_allclose(change, np.tile(np.repeat([0.1, 0], 72), (4, 1)), atol=1e-6)


@pytest.mark.parametrize("attack", [attacks.FFGSM(0.05), attacks.PGD(0.05), attacks.APGD(0.05, 5)], ids=repr)
def test_an_audit_evaluates_the_images_that_perturb_does(attack):
    net, pixels, seen = network(10), images(4), []
    truth = LandmarkError(torch.zeros(4, 5, 2), torch.ones(4))

    def model(x):
        seen.append(x.detach())
        return net(x)

    attack.perturb(model, pixels / 255, truth, keys=np.arange(4))
    in_perturb = seen.copy()
    seen.clear()
    curves([attack], model, pixels, truth)
    in_audit = seen[1 : 1 + len(in_perturb)]  # after the clean pass
    torch.testing.assert_close(in_audit, in_perturb, atol=0, rtol=0)


@pytest.mark.parametrize("attack", LOOPED, ids=lambda attack: attack.name)
def test_the_loop_never_reads_a_value_from_the_device_unless_samples_drop_out(attack):
    """A meta tensor has no values, so whatever would make the host wait for a GPU raises an error."""
    net, pixels, rows = network(2).to("meta"), images(4).to("meta"), torch.arange(4, device="meta")
    attack, objective = attack.at(0.03), DrowsyMargin(rows % 2)
    assert attack.perturb(net, pixels / 255, objective).shape == pixels.shape
    problem = AttackProblem(net, pixels, objective, rows, rows, net(pixels / 255).detach(), batch_size=2)
    problem = replace(problem, had_gradient=True)  # so that no error passes for a missing gradient
    results = WorstResults(problem, attack.levels)
    assert attack.run(problem, results, torch.zeros_like(rows), stop_when_broken=False).shape == pixels.shape


def test_the_planned_conditions_are_those_of_the_curves():
    chosen = [attacks.FGSM([0.01, 0.03]), attacks.PGD(0.02), attacks.PGDL2(1, aim="miss"), attacks.GN(0.1)]
    planned = attacks.conditions(chosen)
    assert [(each.name, each.level, each.kind) for each in planned] == [
        ("FGSM", 0.01, "gradient"),
        ("FGSM", 0.03, "gradient"),
        ("PGD", 0.02, "gradient"),
        ("PGDL2 (miss)", 1, "aimed"),
        ("GN", 0.1, "noise"),
        *[("Worst case (L∞)", level, "worst") for level in (0.01, 0.02, 0.03)],
    ]
    run = [each for curve in curves(chosen, linear, *linear_case(10)).values() for each in curve.conditions]
    assert [replace(each, event="") for each in run] == [replace(each, event="") for each in planned]


@pytest.mark.parametrize("options", [{}, {"mask": "eyes"}, {"aim": "miss"}], ids=str)
def test_an_attack_that_ignores_the_truth_cannot_show_robustness(options):
    assert attacks.conditions([attacks.PGD(0.1, **options)])[0].can_show_robustness
    for condition in attacks.conditions([attacks.TPGD(0.1, **options)]):
        assert not condition.direct
        assert not condition.can_show_robustness
