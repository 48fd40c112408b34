"""Run a list of attacks on some samples, check the results, and take the worst case."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from auditkit.attacks import gradient_masking
from auditkit.attacks.base import Attack
from auditkit.attacks.curves import Curve, WorstResults
from auditkit.attacks.fgsm import FGSM
from auditkit.attacks.plan import WORST, conditions, worst_case_members, worst_case_name
from auditkit.attacks.problem import AttackProblem
from auditkit.core.caveats import Caveat, Code
from auditkit.core.conditions import ConditionKind
from auditkit.losses import Objective
from auditkit.models.precision import full_precision


@full_precision
@torch.inference_mode(False)
@torch.no_grad()
def run_attacks(
    attacks: Sequence[Attack],
    model: Any,
    pixels: Tensor,
    objective: Objective,
    keys: np.ndarray | Tensor,
    *,
    batch_size: int = 128,
    eyes: np.ndarray | None = None,
    advance: Callable[[float], None] = lambda share: None,
) -> list[Curve]:
    """A curve for each attack, and then the worst case for each norm.

    Args:
        attacks: With a name each, as `resolve` gives them.
        model: A `Model`, or any function of N×C×H×W floats in [0, 1].
        pixels: The clean images, uint8 N×C×H×W.
        objective: The truth about these samples, as a loss.
        keys: N integers, which seed each sample's random numbers.
        batch_size: The most images in one call of the model.
        eyes: N×2×2 eye centres in these pixels, for attacks that are masked to the eyes.
        advance: Called with each share of the work as it is done. The shares add up to 1.
    """
    device = getattr(model, "device", pixels.device)
    problem = AttackProblem(
        model,
        pixels.to(device, non_blocking=pixels.is_cpu),
        objective.to(device),
        torch.tensor(np.asarray(keys)).to(device, non_blocking=True),
        torch.arange(len(pixels), device=device),
        torch.empty(len(pixels), device=device),
        batch_size,
        getattr(model, "takes_uint8", False),
        None if eyes is None else torch.tensor(eyes, dtype=torch.float32, device=device),
    )
    problem = problem.with_first_pass(gradient=any(attack.white_box for attack in attacks))
    by_attack: dict[Attack, WorstResults] = {}
    for attack in attacks:
        prepared = attack.prepare(problem)
        results = WorstResults(prepared, attack.levels, cumulative=attack.norm is not None)
        if getattr(attack, "resume", False):
            for earlier, earlier_results in by_attack.items():
                if earlier.threat_model == attack.threat_model:
                    results.merge(earlier_results)
                    results.has_one_step |= isinstance(earlier, FGSM) and earlier.levels == attack.levels
        attack.attack_all(prepared, results, lambda count: advance(count / len(problem) / len(attacks)))
        by_attack[attack] = results
    caveats = gradient_masking.find_caveats(problem, by_attack)
    blind = Caveat(Code.ATTACK_WITHOUT_GRADIENTS)
    if not getattr(model, "differentiable", True):
        caveats |= {each: caveats[each] or blind for each in attacks if each.access != ConditionKind.NOISE}

    by_name = defaultdict(list)
    for condition in conditions(attacks, objective):
        by_name[condition.name].append(condition)
    curves = [results.curve(by_name[attack.name], caveats[attack]) for attack, results in by_attack.items()]
    for norm in WORST:
        name = worst_case_name(attacks, norm)
        pooled, aimed = worst_case_members(attacks, norm)
        if not pooled:
            continue
        worst = WorstResults(problem, [condition.level for condition in by_name[name]])
        for attack in (*pooled, *aimed):
            worst.merge(by_attack[attack])
        # An attack that is weak on every model casts no doubt on the others.
        counted = [attack for attack in pooled if not attack.limitation] or pooled
        caveat = next((caveats[attack] for attack in counted if caveats[attack]), None)
        curves.append(worst.curve(by_name[name], caveat or (None if name == WORST[norm] else blind)))
    return curves
