"""Filling a curve without running a many-step attack in full at every budget."""

import math

import torch

from auditkit.attacks.ball import dot
from auditkit.attacks.curves import WorstResults
from auditkit.attacks.loop import Recorder, attack_loop
from auditkit.attacks.loop_attack import LoopAttack
from auditkit.attacks.pacing import pace
from auditkit.attacks.problem import AttackProblem

WARM_SHARE = 0.3  # of an attack's steps, at a budget that starts from the one below
WIDEST_RISE = 2.5  # from the budget below, for that to be a good start


def search_budgets(attack: LoopAttack, block: AttackProblem, results: WorstResults) -> None:
    """Find each sample's least breaking budget, going down from the least that is known to break it.

    A sample that breaks leaves the loop early, so only the one budget that it survives is expensive.
    """
    if pace(block.pixels).stacked:
        _try_all_budgets(attack, block, results)
        return
    if block.first_gradient is not None and not results.has_one_step:
        _bracket(block, results, attack.norm)
    level = results.survived(block.rows) - 1
    searching = level >= results.first
    while searching.any():
        block, level = block[searching], level[searching]
        attack.try_budget(block, results, level)
        below = results.survived(block.rows) - 1
        level, searching = below, (below < level) & (below >= results.first)


def _try_all_budgets(attack: LoopAttack, block: AttackProblem, results: WorstResults) -> None:
    """Every budget that a sample survives, in one run: more work than a search, in fewer steps."""
    if block.first_gradient is not None and not results.has_one_step:
        for position in results.attacked_levels:
            results.update(
                block.rows, position, block.evaluate_one_step(attack.norm, results.radii[position])
            )
    level, rows = (results.margin[results.first :, block.rows] <= 0).nonzero().unbind(dim=1)
    if len(rows):
        attack.try_budget(block[rows], results, level + results.first)


def _bracket(block: AttackProblem, results: WorstResults, norm: str | None) -> None:
    """An upper bound that costs no gradients: single steps, upward from where a linear model would break."""
    assert block.first_gradient is not None
    gradient = block.first_gradient.float()
    guess = -results.clean[block.rows] / dot(gradient, block.ball(norm, 1).steepest(gradient))
    level = torch.searchsorted(results.radii, guess.nan_to_num()).clamp(
        results.first, len(results.levels) - 1
    )
    while len(unbroken := (level < results.survived(block.rows)).nonzero()[:, 0]):
        block, level = block[unbroken], level[unbroken]
        results.update(block.rows, level, block.evaluate_one_step(norm, results.radii[level]))
        level = level + 1


def verify_search(attack: LoopAttack, problem: AttackProblem, results: WorstResults) -> None:
    """Test the search's shortcuts: early stopping, and that survival at a budget means survival below it.

    A few samples get the whole attack, at the last budget that they survived or the one below. If that breaks
    any of them, every sample gets the whole attack at every budget.
    """
    survived = results.survived(problem.rows)
    assumed = (survived > results.first) & results.clean.isfinite()
    subset = problem.subsample(assumed)
    if not len(subset):
        return
    below = torch.arange(len(subset), device=survived.device) % 2
    levels = (survived[subset.rows] - 1 - below).clamp(min=results.first)

    def attack_in_full(placed: tuple[AttackProblem, torch.Tensor]) -> None:
        attack.run(placed[0], results, placed[1], stop_when_broken=True)

    blocks = list(subset.blocks())
    list(attack.map_blocks(attack_in_full, zip(blocks, levels.split(len(blocks[0])), strict=True)))
    if not (results.survived(problem.rows) < survived).any():
        return
    for block in problem[assumed].blocks():
        for level in results.attacked_levels:
            unbroken = block[results.survived(block.rows) > level]
            if len(unbroken):
                attack.run(unbroken, results, torch.full_like(unbroken.rows, level), stop_when_broken=True)


def ascend_budgets(attack: LoopAttack, steps: int, block: AttackProblem, results: WorstResults) -> None:
    """For regression: go up the budgets, warm-starting each from the last one's perturbation, scaled up."""
    warm_steps = min(max(math.ceil(WARM_SHARE * steps), 3), steps)
    perturbation, last_budget = None, 0.0
    for position in results.attacked_levels:
        budget = results.levels[position]
        ball, level = block.ball(attack.norm, budget), torch.full_like(block.rows, position)
        # Within a grey level a model is nearly linear, so its first gradient is as good as a warm start.
        start, linear = None, block.first_gradient is not None and budget <= ball.grey_level
        if perturbation is not None and budget <= WIDEST_RISE * last_budget:
            start = ball.project(ball.centre + perturbation * (budget / last_budget))
        elif linear and block.first_gradient is not None:
            start = ball.corner(block.first_gradient.float())
        if start is None:
            end = attack.run(block, results, level, stop_when_broken=False)
        else:
            # The loss is most curved at the largest budget, and least at the smallest ones.
            share = 2 / 3 if linear else 5 / 3 if budget == results.levels[-1] else 1
            state = attack.initial_state(ball, block.keys, start, min(math.ceil(share * warm_steps), steps))
            end = attack_loop(state, block, Recorder(results, block.rows, level)).points
        perturbation, last_budget = end - ball.centre, budget
