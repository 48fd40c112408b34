from dataclasses import dataclass

import numpy as np
import pytest
import torch

import auditkit as ak
from auditkit import attacks
from auditkit.attacks import pacing, seeded_random
from auditkit.losses import DrowsyMargin, IdentityMargin, LandmarkError
from tests.attacks.helpers import (
    Function,
    curves,
    exactly_broken,
    images,
    linear,
    linear_case,
    network,
    trained,
)

GRADIENT = [attacks.FGSM(), attacks.PGD(), attacks.PGD(step=0.25), attacks.BIM(), attacks.APGD(steps=10)]
GRADIENT += [attacks.APGD(screen=True), attacks.APGD(screen=True, norm="L2")]


@pytest.mark.parametrize("attack", [*GRADIENT, attacks.APGD(steps=20, norm="L2"), attacks.PGDL2()], ids=repr)
def test_a_linear_model_breaks_at_the_budget_that_the_formula_gives(attack):
    pixels, labels = linear_case()
    curve = curves([attack], linear, pixels, labels)[attack.name]
    right = exactly_broken(pixels, attack.levels, attack.norm)
    assert right[0].mean() < 0.5 < right[-1].mean()
    np.testing.assert_array_equal(curve.broken, right)
    assert curve.reason == ""


FORMS = {
    "one logit": (lambda z: z[:, 1] - z[:, 0], {}),
    "logits times 100": (lambda z: 100 * z, {}),
    "logits over 1000": (lambda z: z / 1000, {}),
    "softmax": (lambda z: z.softmax(dim=1), {"output": "probabilities"}),
    "softmax as scores": (lambda z: z.softmax(dim=1), {"output": "scores"}),
    "sigmoid": (lambda z: (z.diff(dim=1) / 2).sigmoid(), {"output": "probabilities"}),
    "swapped classes": (lambda z: z.flip(1), {"drowsy": 0}),
    "lengths": (lambda z: (z / 8).exp(), {"output": "scores"}),
    "a falling measure": (
        lambda z: 0.2 - z.diff(dim=1) / 99,
        {"output": "scores", "drowsy": 0, "threshold": 0.2},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_output_gives_the_same_curve(form):
    model, pixels, labels = trained()
    change, reading = FORMS[form]
    chosen = [attacks.PGD(), attacks.TPGD()]
    plain = curves(chosen, model, pixels, labels)
    other = curves(chosen, lambda x: change(model(x)), pixels, labels, ak.Drowsiness(**reading))
    assert plain["PGD"].broken[0].mean() < 0.3 < 0.9 < plain["PGD"].broken[-1].mean()
    for name in ("PGD", "TPGD"):
        np.testing.assert_allclose(other[name].broken.mean(1), plain[name].broken.mean(1), atol=0.02)
    assert other["PGD"].reason == ""


@pytest.mark.parametrize("change", [lambda z: 100 * z, lambda z: (5 * z).softmax(dim=1)])
def test_every_form_of_identity_score_gives_the_same_curve(change):
    net, pixels = network(6), images(100)

    def model(x):
        return 10 * (net(x) - net(torch.full_like(x, 0.5)))

    truth = IdentityMargin(model(pixels / 255).argmax(dim=1))
    plain, other = (
        curves([attacks.PGD()], f, pixels, truth)["PGD"] for f in (model, lambda x: change(model(x)))
    )
    assert plain.broken[0].mean() < 0.5 < plain.broken[-1].mean()
    np.testing.assert_allclose(other.broken.mean(1), plain.broken.mean(1), atol=0.02)


@pytest.mark.parametrize("change", [lambda z: z, lambda z: (z.diff(dim=1) / 2).tanh()], ids=["plain", "flat"])
@pytest.mark.parametrize("attack", [attacks.PGD(), attacks.PGDL2(), attacks.BIM(), attacks.TPGD()], ids=repr)
def test_the_search_breaks_as_many_as_the_whole_attack_at_every_budget(attack, change):
    net, pixels, labels = trained()
    objective, keys = DrowsyMargin(labels), np.arange(len(pixels))

    def model(x):
        return change(net(x))

    curve = curves([attack], model, pixels, labels)[attack.name]
    for level, broken in zip(attack.levels, curve.broken, strict=True):
        whole = objective(model(attack.at(level).perturb(model, pixels / 255, objective, keys=keys))) > 0
        assert broken.mean() >= whole.float().mean() - 0.005


def test_the_search_needs_a_fraction_of_a_sweeps_gradients():
    model, pixels, labels = trained()
    counts = []
    curves([attacks.PGD()], lambda x: counts.append(len(x) * x.requires_grad) or model(x), pixels, labels)
    assert sum(counts) / len(pixels) < 60 / 8


@dataclass(frozen=True)
class Corner(attacks.BIM):
    """Always lands on the edge of its budget, and so steps over what lies inside."""

    def start(self, ball, keys):
        return ball.centre + ball.radius


def test_every_budget_is_run_when_survival_at_one_does_not_mean_survival_below():
    def ring(x):
        return 0.2 - ((x.mean(dim=(1, 2, 3)) - 0.5).detach() * 255 - 4.5).abs() / 5

    pixels, labels = torch.full((30, 1, 4, 4), 128, dtype=torch.uint8), torch.zeros(30).long()
    curve = curves([Corner([2 / 255, 4 / 255, 8 / 255])], ring, pixels, labels)["Corner"]
    assert curve.broken.mean(axis=1).tolist() == [0, 1, 1]


EVERY = [*attacks.PAPER, attacks.APGD(steps=10), attacks.APGD(steps=10, norm="L2"), attacks.Square(steps=20)]
EVERY += [attacks.APGD(steps=10, screen=True, name="screened")]


def test_a_budget_of_zero_gives_exactly_the_clean_result():
    model, pixels, labels = trained()
    for budgets in ([0], [0, 0.05]):
        for curve in curves([a.at(budgets) for a in EVERY], model, pixels, labels, batch_size=200).values():
            np.testing.assert_array_equal(curve.outputs[0], model(pixels / 255))


def test_a_sample_that_is_wrong_when_clean_is_wrong_under_every_attack():
    pixels, labels = linear_case(60)
    labels[:30] = 1 - labels[:30]
    for curve in curves(EVERY, linear, pixels, labels).values():
        assert curve.broken[:, :30].all()
        assert ((curve.outputs[:, :30] >= 0) != labels[:30].numpy()).all()
        assert not curve.broken[0, 30:].all()


def test_batch_size_and_order_change_no_result(monkeypatch):
    model, pixels, labels = trained()
    pixels, labels, order = pixels[:50], labels[:50], np.random.default_rng(0).permutation(50)
    first = curves(EVERY, model, pixels, labels)
    monkeypatch.setattr(pacing, "CPU", pacing.Pace(block_values=1))
    second = curves(
        EVERY, model, pixels[order], labels[order], keys=order, batch_size=7
    )  # the last holds one
    for name, curve in first.items():
        np.testing.assert_array_equal(second[name].broken, curve.broken[:, order])
    np.testing.assert_allclose(second["GN"].outputs, first["GN"].outputs[:, order], atol=1e-4)


@pytest.mark.parametrize("attack", [a for a in EVERY if a.norm], ids=lambda a: a.name)
def test_no_result_leaves_the_budget_or_the_range(attack):
    """The model's outputs are its input, so a curve's outputs are the images behind it."""
    pixels = images(8) // 2 * (images(8, seed=1) > 100)
    pixels[:, 0, 0, 0] = torch.tensor([97, 99, 103, 110, 120, 140, 200, 255])
    for truth in (LandmarkError(torch.rand(8, 72, 2), torch.ones(8)), IdentityMargin(torch.zeros(8).long())):
        curve = curves([attack], lambda x: x.flatten(1), pixels, truth)[attack.name]
        change = torch.from_numpy(curve.outputs) - pixels.flatten(1) / 255
        sizes = change.norm(p=2 if attack.norm == "L2" else np.inf, dim=2)
        assert (sizes <= torch.tensor(attack.levels)[:, None] + 1e-6).all()
        assert 0 <= curve.outputs.min() <= curve.outputs.max() <= 1
        assert sizes.max() > 0


def test_no_face_under_attack_counts_as_broken():
    pixels = torch.full((4, 1, 4, 4), 128, dtype=torch.uint8)

    def model(x):
        mean = x.mean(dim=(1, 2, 3))
        return torch.where(mean < 125 / 255, torch.nan, 10 + mean)

    for curve in curves([attacks.FGSM(), attacks.PGD()], model, pixels, torch.ones(4).long()).values():
        assert curve.broken.all(axis=1).tolist() == [False, False, False, True, True, True]
        assert np.isnan(curve.outputs[3:]).all()


def test_keypoint_curves_nearly_reach_the_error_of_whole_attacks_and_skip_unlabelled_points():
    net, pixels = network(10), images(24)
    targets = (net(pixels / 255).detach() + 0.002 * torch.randn(24, 10)).view(24, 5, 2)
    targets[::2, 1:3] = torch.nan
    objective = LandmarkError(targets, torch.ones(24), failure=0)
    curve = curves([attacks.PGD()], net, pixels, objective)["PGD"]
    assert curve.event is None
    for level, outputs in zip(curve.levels, curve.outputs, strict=True):
        whole = objective(net(attacks.PGD(level).perturb(net, pixels / 255, objective)))
        errors = objective(torch.from_numpy(outputs))
        assert errors.mean() > 0.95 * whole.mean()
        assert (errors > objective(net(pixels / 255))).all()


def test_the_worst_case_is_per_sample_and_leaves_out_noise_and_masks():
    pixels, labels = linear_case(60)
    strong = [attacks.GN(0.5), attacks.PGD(0.5, mask="eyes"), attacks.PGD(0.5, aim="miss"), attacks.PGDL2(2)]
    found = curves([attacks.TPGD(4 / 255), attacks.FGSM([1 / 255, 8 / 255]), *strong], linear, pixels, labels)
    worst, low = found["Worst case (L∞)"], found["FGSM"].broken[0]
    assert worst.levels == (1 / 255, 4 / 255, 8 / 255)
    np.testing.assert_array_equal(worst.broken[1], low | found["TPGD"].broken[0])
    assert worst.broken[1].sum() > max(low.sum(), found["TPGD"].broken[0].sum())
    np.testing.assert_array_equal(worst.broken, (worst.outputs >= 0) != labels.numpy())
    np.testing.assert_array_equal(found["Worst case (L2)"].broken, found["PGDL2"].broken)


def test_progress_adds_up_to_one():
    shares = []
    curves(attacks.standard(True), linear, *linear_case(20), advance=shares.append)
    assert sum(shares) == pytest.approx(1)


def test_draws_are_uniform_or_normal_and_unrelated():
    from scipy import stats

    keys = torch.tensor([0, 1, 2, 2**32, -1, 2**62])
    values = seeded_random.uniform(keys, (20_000,), "a")
    assert stats.kstest(values.ravel(), stats.uniform(-1, 2).cdf).pvalue > 0.01
    assert stats.kstest(seeded_random.normal(keys, (20_000,), "a").ravel(), "norm").pvalue > 0.01
    related = np.corrcoef(torch.cat([values, values.roll(1, 1), seeded_random.uniform(keys, (20_000,), "b")]))
    assert np.abs(related - np.eye(18)).max() < 0.03


def test_perturb_leaves_no_gradient_on_the_weights_and_follows_the_global_seed():
    net, pixels, results = network(2), images(4) / 255, []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        results.append(attacks.FFGSM(0.03).perturb(net, pixels, torch.sum))
    assert results[0].equal(results[1])
    assert not results[0].equal(results[2])
    assert not results[0].requires_grad
    assert all(weight.grad is None for weight in net.parameters())


def test_fgsm_is_not_misled_by_a_runner_up_that_cannot_win():
    torchattacks = pytest.importorskip("torchattacks")

    def lengths(pixels):
        right = 0.8 + 0.02 * linear(pixels)
        shadow = right - 0.02 + 0.0005 * linear(pixels.flip(3))
        return torch.stack([right, shadow, *[torch.full_like(right, 0.6)] * 8], dim=1)

    pixels, mates = images(100), torch.zeros(100).long()
    net = Function(lengths)
    net.unused = torch.nn.Parameter(torch.zeros(1))  # torchattacks finds the device by the parameters
    theirs = lengths(torchattacks.FGSM(net, 0.1)(pixels / 255, mates)).argmax(dim=1) != 0
    ours = curves([attacks.FGSM(0.1)], lengths, pixels, IdentityMargin(mates))["FGSM"].broken[0]
    assert theirs.sum() > 50
    assert ours[theirs].all()
