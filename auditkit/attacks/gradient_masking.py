"""Signs that an attack failed for some other reason than robustness (Athalye and others, 2018)."""

import threading
from collections.abc import Mapping
from contextlib import ContextDecorator
from dataclasses import replace

import torch
from torch import Tensor

from auditkit.attacks import seeded_random
from auditkit.attacks.ball import each, length
from auditkit.attacks.base import GREY_LEVEL, Attack
from auditkit.attacks.curves import Record
from auditkit.attacks.iterative import Iterative
from auditkit.attacks.paper import BIM
from auditkit.attacks.problem import Victim, differentiate
from auditkit.attacks.square import Square
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.models import Model

CONTEST = 4 / 255  # the budget at which kinds of attack are compared
GUESSES = 7


def reasons(victim: Victim, records: Mapping[Attack, Record]) -> dict[Attack, Caveat | None]:
    """Why each attack's curve cannot be relied on, if it cannot."""
    clean = victim.objective.failure_margin(victim.clean)
    exposed = clean.isfinite() & ((clean <= 0) | victim.objective.is_regression)
    if not exposed.any():
        return dict.fromkeys(records)
    random, misleading = _random_outputs(victim.few(exposed)), None
    if victim.slope is not None and not random:
        standing = exposed & (clean <= 0)
        for attack, record in records.items():
            standing &= (record.damage[-1] <= 0) | (attack.aim is not None)
        misleading = (
            _dead_gradients(victim.slope, exposed)
            or _wrong_gradients(victim.few(exposed))
            or _upsets(victim.few(exposed))
            or _unbounded_survival(victim.few(standing))
        )
    return {
        attack: attack.handicap
        or _rounded_away(victim, attack)
        or (random if attack.access != "noise" else None)
        or (misleading if attack.access == "gradient" else None)
        or _outdone(attack, records)
        for attack in records
    }


def _random_outputs(few: Victim) -> Caveat | None:
    first, second = (few.ask(few.pixels / 255).outputs.nan_to_num(0, 0, 0) for _ in range(2))
    if (first - second).abs().max() <= 1e-4 * first.abs().max():
        return None
    return caveat(Code.RANDOM_OUTPUTS)


def _dead_gradients(slope: Tensor, exposed: Tensor) -> Caveat | None:
    share = float((~slope.flatten(1).any(dim=1))[exposed].float().mean())
    if share <= 0.005:
        return None
    return caveat(Code.ZERO_GRADIENTS, share=share)


class _FullPrecision(ContextDecorator):
    """cuDNN rounds a convolution's input to 10 bits, which would hide a small change.

    Its switch serves every thread, so the first to enter turns it off and the last to leave puts it back.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._enabled = threading.Lock(), 0, True

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                torch.backends.cudnn.enabled = self._enabled


_full_precision = _FullPrecision()


def _copies(few: Victim, count: int) -> tuple[Victim, Tensor]:
    """The samples `count` times over, to be tried in one batch, and the number of each copy."""
    places = torch.arange(count * len(few), device=few.rows.device)
    return few[places % len(few)], places // len(few)


@_full_precision
def _wrong_gradients(few: Victim) -> Caveat | None:
    """Compare the gradient with the change that a small random step really makes."""
    # A heat map's peak jumps from cell to cell, so it is the mean that stands in for it that has to fit.
    few = replace(few, model=few.model.smoothed()) if isinstance(few.model, Model) else few
    slope = differentiate(few.model, few.objective.margin, few.pixels / 255)[2]
    scale = length(slope, "Linf").clamp(min=1e-37)
    slope, steps = slope / scale, slope.new_tensor([1 / 128 / 255, 1 / 2 / 255])
    tries, copy = _copies(few, 8)  # two directions at each of two steps, forward and back
    signs = seeded_random.uniform(tries.keys + copy % 4, few.pixels.shape[1:], "difference") * each(
        1 - 2 * (copy // 4)
    )
    answer = tries.ask(tries.ball("Linf", steps[copy % 2]).corner(signs))
    (up, down), (ahead, behind) = (
        part.unflatten(0, (2, 2, 2, -1)) for part in (answer.damage, answer.points)
    )
    missed = (up - down) / scale.flatten() - (slope * (ahead - behind)).sum(dim=(3, 4, 5))
    typical = 2 * steps[:, None] * length(slope, "L2").flatten()
    small, large = (missed.abs() / typical).transpose(0, 1).flatten(1).nanquantile(0.7, dim=1).tolist()
    # Rounding blurs the small step and curvature the large one, so a true gradient need fit only one well.
    if min(small, large) < 0.2 and large < 0.8:
        return None
    return caveat(Code.WRONG_GRADIENTS)


def _upsets(few: Victim) -> Caveat | None:
    """Hold a short contest, which several gradient steps should win against one, and against guesses."""
    record = Record(few, [CONTEST])
    BIM(CONTEST, steps=4, step=0.5).run(few.renumbered(), record, torch.zeros_like(few.rows), stop=False)
    tries, copy = _copies(few, 1 + GUESSES)
    assert tries.slope is not None
    ball = tries.ball("Linf", CONTEST)
    points = torch.where(
        each(copy == 0), ball.corner(tries.slope.float()), Square().start(ball, tries.keys + copy)
    )
    rivals = tries.ask(points).damage.unflatten(0, (-1, len(few)))
    many = record.damage[0]
    wins = (rivals - record.clean > 1.1 * (many - record.clean)) & ((many <= 0) | few.objective.is_regression)
    if wins[1:].any(dim=0).sum() >= max(len(few) / 2, 3):
        return caveat(Code.RANDOM_SEARCH_WINS)
    if wins[0].sum() >= max(len(few) * 0.75, 3):
        return caveat(Code.ONE_STEP_WINS)
    return None


def _unbounded_survival(few: Victim) -> Caveat | None:
    if not len(few):
        return None
    record = Record(few, [1.0])
    BIM(1.0, steps=25, step=0.04).run(few.renumbered(), record, torch.zeros_like(few.rows), stop=True)
    if (record.damage <= 0).sum() < max(len(few) / 2, 3):
        return None
    return caveat(Code.UNBOUNDED_ATTACK_FAILS)


def _outdone(attack: Attack, records: Mapping[Attack, Record]) -> Caveat | None:
    """Whether a weaker kind of attack in this audit broke clearly more samples at some budget."""
    if not isinstance(attack, Iterative) or not attack.direct or attack.access != "gradient":
        return None
    own = dict(zip(attack.levels, (records[attack].damage > 0).sum(dim=1).tolist(), strict=True))
    for other, record in records.items():
        if other.threat == attack.threat and (other.access != "gradient" or not other.stops):
            for level, broken in zip(other.levels, record.damage > 0, strict=True):
                if level in own and broken.sum() - own[level] > max(0.02 * len(broken), 2):
                    return caveat(Code.WEAKER_ATTACK_WINS, weaker=other.name, attack=attack.name)
    return None


def _rounded_away(victim: Victim, attack: Attack) -> Caveat | None:
    if not victim.takes_uint8:
        return None
    least = GREY_LEVEL * (victim.pixels[0].numel() ** 0.5 if attack.norm == "L2" else 1)
    if not any(0 < level < least for level in attack.levels):
        return None
    return caveat(Code.BUDGET_ROUNDED_AWAY, least=least)
