"""Gradient-masking checks (Athalye and others, 2018): signs that an attack failed on a model that is not robust."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from operator import call

import torch
from torch import Tensor

from auditkit.attacks import seeded_random
from auditkit.attacks.ball import dot, length, per_image
from auditkit.attacks.base import GREY_LEVEL, Attack
from auditkit.attacks.curves import WorstResults
from auditkit.attacks.gradients import differentiate
from auditkit.attacks.iterative import IterativeAttack
from auditkit.attacks.pacing import pace
from auditkit.attacks.pgd import BIM
from auditkit.attacks.problem import AttackProblem
from auditkit.attacks.square import Square
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.conditions import ConditionKind
from auditkit.models import Model
from auditkit.models.threads import spread_model

COMPARISON_BUDGET = 4 / 255  # the budget at which kinds of attack are compared
RANDOM_TRIES = 7


def find_caveats(
    problem: AttackProblem, by_attack: Mapping[Attack, WorstResults]
) -> dict[Attack, Caveat | None]:
    """Why each attack's curve cannot be relied on, if it cannot."""
    clean = problem.objective.failure_margin(problem.clean)
    attackable = clean.isfinite() & ((clean <= 0) | problem.objective.is_regression)
    subset = problem.subsample(attackable)
    if not len(subset):
        return dict.fromkeys(by_attack)
    random, misleading = _random_outputs(subset), None
    if problem.first_gradient is not None and not random:
        unbroken = attackable & (clean <= 0)
        for attack, results in by_attack.items():
            unbroken &= (results.margin[-1] <= 0) | (attack.aim is not None)
        checks = (
            lambda: _wrong_gradients(subset),
            lambda: _weaker_step_wins(subset),
            lambda: _unbounded_survival(problem.subsample(unbroken)),
        )
        misleading = _zero_gradients(problem.first_gradient, attackable) or next(
            filter(None, list(spread_model(call, checks))), None
        )
    return {
        attack: attack.limitation
        or _rounded_away(problem, attack)
        or (random if attack.access != ConditionKind.NOISE else None)
        or (misleading if attack.white_box else None)
        or (_boxes_suppressed(problem) if attack.white_box else None)
        or _weaker_attack_wins(attack, by_attack)
        for attack in by_attack
    }


def _random_outputs(subset: AttackProblem) -> Caveat | None:
    def outputs() -> Tensor:
        return torch.cat([block.evaluate(block.pixels / 255).outputs for block in subset.blocks()])

    first, second = (outputs().nan_to_num(0, 0, 0) for _ in range(2))
    if (first - second).abs().max() <= 1e-4 * first.abs().max():
        return None
    return caveat(Code.RANDOM_OUTPUTS)


def _boxes_suppressed(problem: AttackProblem) -> Caveat | None:
    """Such gradients are true, and pass every other check, but they lead only away from the present box."""
    model = problem.gradient_model
    return caveat(Code.BOXES_SUPPRESSED) if isinstance(model, Model) and model.drops_boxes else None


def _zero_gradients(gradient: Tensor, attackable: Tensor) -> Caveat | None:
    share = float((attackable & ~gradient.flatten(1).any(dim=1)).sum() / attackable.sum())
    if share <= 0.005:
        return None
    return caveat(Code.ZERO_GRADIENTS, share=share)


def _on_copies(
    subset: AttackProblem, count: int, measure: Callable[[AttackProblem, Tensor], Tensor]
) -> Tensor:
    """count×N values: `measure` of the samples `count` times over, given the number of each copy.

    The copies go together in as few blocks as fit, and keep their samples' `rows`.
    """
    places = torch.arange(count * len(subset), device=subset.rows.device)
    size = pace(subset.pixels).block_size(
        subset.pixels[:1].expand(len(places), -1, -1, -1), subset.batch_size
    )
    parts = [measure(subset[part % len(subset)], part // len(subset)) for part in places.split(size)]
    return torch.cat(parts).unflatten(0, (count, -1))


def _wrong_gradients(subset: AttackProblem) -> Caveat | None:
    """Compare the gradient with the change that a small random step really makes."""
    # A heat map's peak jumps from cell to cell, so it is the mean that stands in for it that has to fit.
    subset = replace(subset, model=subset.model.smoothed()) if isinstance(subset.model, Model) else subset
    subset = subset.renumbered()
    gradient = torch.cat(
        [
            differentiate(part.gradient_model, part.objective.margin, part.pixels / 255)[2]
            for part in subset.blocks()
        ]
    )
    scale = length(gradient, "Linf").clamp(min=1e-37)
    gradient /= scale
    steps = torch.tensor([1 / 128 / 255, 1 / 2 / 255]).to(gradient, non_blocking=True)

    def unexplained(tries: AttackProblem, copy: Tensor) -> Tensor:
        """The change of the margin from a step back to a step ahead, less what the gradient predicts."""
        signs = seeded_random.uniform(tries.keys + copy, tries.pixels.shape[1:], "difference")
        ball = tries.ball("Linf", steps[copy % 2])
        ahead, behind = (tries.evaluate(ball.corner(each)) for each in (signs, -signs))
        change = (ahead.margin - behind.margin) / scale.flatten()[tries.rows]
        return change - dot(gradient[tries.rows], ahead.points - behind.points)

    missed = _on_copies(subset, 4, unexplained).unflatten(0, (2, 2))  # two directions at each of two steps
    typical = 2 * steps[:, None] * length(gradient, "L2").flatten()
    small, large = (missed.abs() / typical).transpose(0, 1).flatten(1).nanquantile(0.7, dim=1).tolist()
    # Rounding blurs the small step and curvature the large one, so a true gradient need fit only one well.
    if min(small, large) < 0.2 and large < 0.8:
        return None
    return caveat(Code.WRONG_GRADIENTS)


def _run_in_blocks(attack: BIM, subset: AttackProblem, stop_when_broken: bool) -> WorstResults:
    results = WorstResults(subset, attack.levels)
    for block in subset.renumbered().blocks():
        attack.run(block, results, torch.zeros_like(block.rows), stop_when_broken)
    return results


def _weaker_step_wins(subset: AttackProblem) -> Caveat | None:
    """A few steps of BIM should beat FGSM and random search."""

    def weaker_margin(tries: AttackProblem, copy: Tensor) -> Tensor:
        assert tries.first_gradient is not None
        ball = tries.ball("Linf", COMPARISON_BUDGET)
        one_step, random = ball.corner(tries.first_gradient.float()), Square().start(ball, tries.keys + copy)
        return tries.evaluate(torch.where(per_image(copy == 0), one_step, random)).margin

    results = _run_in_blocks(BIM(COMPARISON_BUDGET, steps=4, step=0.5), subset, stop_when_broken=False)
    weaker, iterated = _on_copies(subset, 1 + RANDOM_TRIES, weaker_margin), results.margin[0]
    wins = (weaker - results.clean > 1.1 * (iterated - results.clean)) & (
        (iterated <= 0) | subset.objective.is_regression
    )
    random_wins, one_step_wins = torch.stack([wins[1:].any(dim=0), wins[0]]).sum(dim=1).tolist()
    if random_wins >= max(len(subset) / 2, 3):
        return caveat(Code.RANDOM_SEARCH_WINS)
    if one_step_wins >= max(len(subset) * 0.75, 3):
        return caveat(Code.ONE_STEP_WINS)
    return None


def _unbounded_survival(subset: AttackProblem) -> Caveat | None:
    if not len(subset):
        return None
    results = _run_in_blocks(BIM(1.0, steps=25, step=0.04), subset, stop_when_broken=True)
    if (results.margin <= 0).sum() < max(len(subset) / 2, 3):
        return None
    return caveat(Code.UNBOUNDED_ATTACK_FAILS)


def _weaker_attack_wins(attack: Attack, by_attack: Mapping[Attack, WorstResults]) -> Caveat | None:
    """Whether a weaker kind of attack in this audit broke clearly more samples at some budget."""
    if not isinstance(attack, IterativeAttack) or not attack.direct or not attack.white_box:
        return None
    own = by_attack[attack].margin > 0
    for other, results in by_attack.items():
        if other.threat_model == attack.threat_model and (not other.white_box or not other.stops_when_broken):
            leads = (results.margin > 0).sum(dim=1)[:, None] - own.sum(dim=1)
            same_budget = results.radii[:, None] == by_attack[attack].radii
            if (same_budget & (leads > max(0.02 * own.shape[1], 2))).any():
                return caveat(Code.WEAKER_ATTACK_WINS, weaker=other.name, attack=attack.name)
    return None


def _rounded_away(problem: AttackProblem, attack: Attack) -> Caveat | None:
    if not problem.takes_uint8:
        return None
    least = GREY_LEVEL * (problem.pixels[0].numel() ** 0.5 if attack.norm == "L2" else 1)
    if not any(0 < level < least for level in attack.levels):
        return None
    return caveat(Code.BUDGET_ROUNDED_AWAY, least=least)
