"""Run a list of attacks on some samples, check the results, and take the worst case."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from auditkit.attacks import gradient_masking
from auditkit.attacks.base import Attack
from auditkit.attacks.curves import Curve, Record
from auditkit.attacks.plan import WORST
from auditkit.attacks.problem import Victim
from auditkit.losses import Objective

POOLED = ("gradient", "indirect", "gradient-free", "transfer")  # the kinds that make a worst case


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

    `model` is an adapted model, or any function of float pixels. `pixels` is uint8, N×C×H×W. `keys` has an
    integer for each sample, which decides its random draws. `eyes` is N×2×2, in these pixels, for attacks
    masked to the eyes. `advance` is called with each share of the work as it is done.
    """
    device = getattr(model, "device", pixels.device)
    victim = Victim(
        model,
        pixels.to(device),
        objective.to(device),
        torch.tensor(np.asarray(keys)).to(device),
        torch.arange(len(pixels), device=device),
        torch.empty(len(pixels), device=device),
        batch_size,
        getattr(model, "takes_uint8", False),
        None if eyes is None else torch.tensor(eyes, dtype=torch.float32, device=device),
    )
    victim = victim.surveyed(gradient=any(attack.access == "gradient" for attack in attacks))
    records: dict[Attack, Record] = {}
    events = {}
    for attack in attacks:
        seen = attack.prepare(victim)
        record = Record(seen, attack.levels, within=attack.norm is not None)
        if getattr(attack, "resume", False):
            for earlier in records:
                if earlier.threat == attack.threat:
                    record.merge(records[earlier])
        attack.trace(seen, record, lambda count: advance(count / len(victim) / len(attacks)))
        records[attack], events[attack] = record, attack.event(seen.objective)
    reasons = gradient_masking.reasons(victim, records)
    curves = [
        record.curve(a.name, a.norm, a.kind, events[a], reasons[a], a.access == "gradient")
        for a, record in records.items()
    ]
    for norm, name in WORST.items():
        if pooled := [a for a in records if a.norm == norm and a.kind in POOLED]:
            worst = Record(victim, sorted({level for attack in pooled for level in attack.levels}))
            # Impersonation is another event; every other aim is a way to the same errors.
            aimed = [a for a in records if a.norm == norm and a.kind == "aimed" and a.aim != "impersonation"]
            for attack in (*pooled, *aimed):
                worst.merge(records[attack])
            event = objective.event if aimed else next((events[a] for a in pooled if events[a]), None)
            counted = [a for a in pooled if not a.handicap] or pooled
            reason = next((reasons[a] for a in counted if reasons[a]), None)
            curves.append(
                worst.curve(name, norm, "worst", event, reason, any(a.access == "gradient" for a in pooled))
            )
    return curves
