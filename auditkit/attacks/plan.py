"""Which attacks an audit runs on a given model, and the conditions that they yield."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from auditkit.attacks.apgd import APGD
from auditkit.attacks.base import GREY_LEVEL, Attack
from auditkit.attacks.episodes import HideEpisodes
from auditkit.attacks.fgsm import FFGSM, FGSM
from auditkit.attacks.noise import GN
from auditkit.attacks.pgd import BIM, PGD, PGDL2, TPGD
from auditkit.attacks.square import Square
from auditkit.attacks.transfer import Transfer
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.conditions import POOLED, Condition, ConditionKind
from auditkit.core.errors import InputError
from auditkit.losses import Objective
from auditkit.tasks import Task

WORST = {"Linf": "Worst case (L∞)", "L2": "Worst case (L2)"}
# Without gradients the true worst case may lie far lower, so the pooled result has another name.
STRONGEST_TRIED = {"Linf": "Strongest tried (L∞)", "L2": "Strongest tried (L2)"}
PAPER = (FGSM(), FFGSM(), PGD(), PGDL2(), BIM(), TPGD(), GN())  # those of Hollósi and others (2023)


def standard(differentiable: bool) -> list[Attack]:
    """FGSM, PGD, and APGD on what survives them; for a model that is not `differentiable`, Square and noise."""
    return [FGSM(), PGD(), APGD(resume=True, screen=True)] if differentiable else [Square(), GN()]


def resolve(attacks: Any, model: Any, alarm: bool = False) -> tuple[list[Attack], list[Caveat]]:
    """The attacks that can run on `model`, each with its own name, and a caveat for whatever cannot.

    Args:
        attacks: An attack, a list of them (which may hold lists, such as `PAPER`), or None for the standard set.
        model: A `Model`, which is not run.
        alarm: Whether the task has an alarm, on which the standard set then has an attack.
    """
    wanted = standard(model.differentiable) if attacks is None else _flat(attacks)
    if getattr(model, "keeps_state", False):
        return [], [caveat(Code.STATE_NOT_ATTACKED)] if wanted else []
    if alarm and attacks is None:
        wanted.append(HideEpisodes(gradients=model.differentiable))
    unavailable = []
    if not model.differentiable:
        unavailable = standard(True) if attacks is None else [attack for attack in wanted if attack.white_box]
    skipped = []
    if unavailable:
        names = ", ".join(dict.fromkeys(attack.name for attack in unavailable))
        if obstacle := getattr(model, "obstacle", ""):
            skipped.append(caveat(Code.GRADIENTS_BLOCKED, attacks=names, obstacle=obstacle))
        else:
            skipped.append(caveat(Code.ATTACKS_NEED_GRADIENTS, attacks=names))
    if getattr(model, "window", None):
        unfit = [each for each in wanted if isinstance(each, HideEpisodes | Transfer) and not each.white_box]
        if unfit:
            skipped.append(caveat(Code.WINDOW_NOT_ATTACKED, attacks=", ".join(each.name for each in unfit)))
        unavailable += unfit
    chosen: dict[str, Attack] = {}
    for attack in (attack for attack in wanted if attack not in unavailable):
        if model.takes_uint8 and attack.norm != "L2":
            small = [level for level in attack.levels if 0 < level < GREY_LEVEL]
            if small:
                listed = ", ".join(f"{level * 255:.3g}/255" for level in small)
                skipped.append(caveat(Code.BUDGETS_UNDER_A_GREY_LEVEL, attack=attack.name, budgets=listed))
            if len(small) == len(attack.levels):
                continue
            attack = attack.at([level for level in attack.levels if level not in small])
        name, count = attack.name, 1
        while name in chosen or name in {*WORST.values(), *STRONGEST_TRIED.values()}:
            count += 1
            name = f"{attack.name} {count}"
        chosen[name] = replace(attack, name=name)
    return list(chosen.values()), skipped


def conditions(attacks: Sequence[Attack], objective: Objective | None = None) -> list[Condition]:
    """Every condition that `run_attacks` yields, in its order: each attack's, and then each norm's worst case.

    Args:
        attacks: With a name each, as `resolve` gives them.
        objective: Decides each condition's `event`. Without it, as in a plan, `event` is only the attack's aim.

    >>> [(each.name, each.level) for each in conditions([FGSM(0.1), GN(0.2)])]
    [('FGSM', 0.1), ('GN', 0.2), ('Worst case (L∞)', 0.1)]
    """
    found = []
    events = {
        attack: attack.aim or "" if objective is None else attack.event(objective) for attack in attacks
    }
    events |= {attack: attack.event(objective) for attack in attacks if isinstance(attack, HideEpisodes)}
    for attack in attacks:
        shared = Condition(
            attack.name,
            kind=attack.kind,
            norm=attack.norm or "",
            event=events[attack],
            white_box=attack.white_box,
            direct=attack.direct,
        )
        found += [replace(shared, level=level) for level in attack.levels]
    for norm in WORST:
        pooled, aimed = worst_case_members(attacks, norm)
        event = next((events[attack] for attack in pooled if events[attack]), "")
        shared = Condition(
            worst_case_name(attacks, norm),
            kind=ConditionKind.WORST,
            norm=norm,
            event=objective.event if aimed and objective is not None else event,
            white_box=any(attack.white_box for attack in pooled),
            direct=any(attack.direct for attack in pooled),
        )
        levels = sorted({level for attack in pooled for level in attack.levels})
        found += [replace(shared, level=level) for level in levels]
    return found


def worst_case_name(attacks: Sequence[Attack], norm: str) -> str:
    had_gradients = any(attack.white_box for attack in worst_case_members(attacks, norm)[0])
    return (WORST if had_gradients else STRONGEST_TRIED)[norm]


def worst_case_members(attacks: Sequence[Attack], norm: str) -> tuple[list[Attack], list[Attack]]:
    """The attacks that give the worst case of `norm` its budgets, and the aimed ones that add what they break."""
    in_norm = [attack for attack in attacks if attack.norm == norm and not isinstance(attack, HideEpisodes)]
    pooled = [attack for attack in in_norm if attack.kind in POOLED]
    # Impersonation is another event; every other aim is a way to the same errors.
    aimed = [
        attack for attack in in_norm if attack.kind == ConditionKind.AIMED and attack.aim != "impersonation"
    ]
    return pooled, aimed


def check(attacks: Iterable[Attack], task: Task) -> None:
    """Refuse, before the long run, any of `attacks` that does not fit `task`."""
    for attack in attacks:
        attack.check(task)


def _flat(attacks: Any) -> list[Attack]:
    if isinstance(attacks, Attack):
        return [attacks]
    if isinstance(attacks, Iterable) and not isinstance(attacks, str | bytes):
        return [attack for item in attacks for attack in _flat(item)]
    raise InputError(
        f"Found {attacks!r} among the attacks; give attacks such as ak.attacks.PGD(eps=8 / 255), "
        "and wrap one from torchattacks in ak.attacks.TorchAttack."
    )
