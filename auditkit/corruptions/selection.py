"""From what a user lists to the corruptions that run."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from auditkit.core.caveats import Caveat, Code, caveat
from auditkit.core.errors import InputError
from auditkit.corruptions.builtin import NAMES, OVER_TIME, STANDARD, Builtin
from auditkit.corruptions.custom import Custom
from auditkit.corruptions.protocol import Content, Corruption

_LEFT_OUT = {
    Content.COLOUR: Code.CORRUPTIONS_NEED_COLOUR,
    Content.WHOLE_FACE: Code.CORRUPTIONS_NEED_A_FACE,
    Content.TIMES: Code.CORRUPTIONS_NEED_TIMES,
}


def resolve(chosen: Any = None, alarm: bool = False) -> list[Corruption]:
    """The corruptions to run, each under a name of its own.

    Args:
        chosen: A name, a corruption, a function or an Albumentations transform, or a list of them. None gives
            the standard set.
        alarm: Whether the task has an alarm, for which the standard set also has those of `OVER_TIME`.

    >>> [(each.name, each.levels) for each in resolve(["jpeg", Builtin("glare", 2)])]
    [('jpeg', (1, 3, 5)), ('glare', (2,))]
    """
    if chosen is None:
        chosen = [Builtin(name, optional=True) for name in (*STANDARD, *(OVER_TIME if alarm else ()))]
    elif isinstance(chosen, str) or callable(chosen) or not isinstance(chosen, Iterable):
        chosen = [chosen]
    found: dict[str, Corruption] = {}
    for item in chosen:
        new = (
            Builtin(item) if isinstance(item, str) else item if isinstance(item, Corruption) else Custom(item)
        )
        old = found.get(new.name)
        if isinstance(new, Builtin) and isinstance(old, Builtin):
            new = Builtin(new.name, [*old.levels, *new.levels], old.optional and new.optional)
        elif isinstance(new, Custom):
            new = replace(new, name=_free(new.name, {"clean", *NAMES, *OVER_TIME, *found}))
        elif old is not None:
            raise InputError(f"Two corruptions are named {new.name!r}; give each its own name.")
        found[new.name] = new
    return list(found.values())


def applicable(
    corruptions: Sequence[Corruption], content: Collection[Content]
) -> tuple[list[Corruption], list[Caveat]]:
    """The corruptions to run on images that have this `content`, and a caveat on those that are left out."""
    left_out: dict[Content, list[str]] = {}
    kept = []
    for each in corruptions:
        needs = (
            each.needs if isinstance(each, Builtin) and (each.optional or each.name in OVER_TIME) else None
        )
        if needs and needs not in content:
            left_out.setdefault(needs, []).append(each.name)
        else:
            kept.append(each)
    return kept, [
        caveat(_LEFT_OUT[need], corruptions=" and ".join(names)) for need, names in left_out.items()
    ]


def _free(name: str, taken: set[str]) -> str:
    candidates = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 2)))
    return next(candidate for candidate in candidates if candidate not in taken)
