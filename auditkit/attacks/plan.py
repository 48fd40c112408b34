"""Which attacks an audit runs on a given model."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from auditkit.attacks.apgd import APGD
from auditkit.attacks.base import GREY_LEVEL, Attack
from auditkit.attacks.paper import FGSM, GN, PGD
from auditkit.attacks.square import Square
from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.errors import InputError
from auditkit.tasks import Task

WORST = {"Linf": "Worst case (L∞)", "L2": "Worst case (L2)"}


def standard(differentiable: bool) -> list[Attack]:
    """FGSM, PGD, and APGD on what survives them; for a model without gradients, Square and noise."""
    return [FGSM(), PGD(), APGD(resume=True)] if differentiable else [Square(), GN()]


def resolve(attacks: Any, model: Any) -> tuple[list[Attack], list[Caveat]]:
    """The attacks that can run on `model`, each with its own name, and a caveat for whatever cannot.

    `attacks` is an attack, a list of them (which may hold lists, such as `PAPER`), or None for the standard set.
    """
    wanted = standard(model.differentiable) if attacks is None else _flat(attacks)
    lacking = [] if model.differentiable else [a for a in wanted if a.access == "gradient"]
    skipped = []
    if names := [
        a.name for a in (standard(True) if attacks is None and not model.differentiable else lacking)
    ]:
        skipped.append(caveat(Code.ATTACKS_NEED_GRADIENTS, attacks=", ".join(dict.fromkeys(names))))
    chosen: dict[str, Attack] = {}
    for attack in (attack for attack in wanted if attack not in lacking):
        if model.takes_uint8 and attack.norm != "L2":
            if small := [level for level in attack.levels if 0 < level < GREY_LEVEL]:
                listed = ", ".join(f"{level * 255:.3g}/255" for level in small)
                skipped.append(caveat(Code.BUDGETS_UNDER_A_GREY_LEVEL, attack=attack.name, budgets=listed))
            if len(small) == len(attack.levels):
                continue
            attack = attack.at([level for level in attack.levels if level not in small])
        name, count = attack.name, 1
        while name in chosen or name in WORST.values():
            name = f"{attack.name} {(count := count + 1)}"
        chosen[name] = replace(attack, name=name)
    return list(chosen.values()), skipped


def check(attacks: Iterable[Attack], task: Task) -> None:
    """Refuse, before the long run, an attack that does not fit the task."""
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
