"""Matching ids and paths that different programs have spelt differently."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from auditkit.datasets.tables.table import fold

ABSENT, AMBIGUOUS = -1, -2


def match_keys(wanted: Iterable[str], offered: Iterable[str]) -> np.ndarray:
    """For each wanted key, its position among those offered: -1 if it is absent, -2 if several fit.

    An exact match wins. Failing that, letter case, slashes, outer spaces and leading zeros are ignored, and one
    path may be the end of the other.

    Args:
        wanted: N ids or paths to look up.
        offered: The ids or paths to look among.

    >>> match_keys(["Open\\\\A.jpg", "7", "b.jpg"], ["data/open/a.jpg", "007"]).tolist()
    [0, 1, -1]
    """
    wanted, offered = list(map(str, wanted)), list(map(str, offered))
    exact = _index((key, place) for place, key in enumerate(offered))
    found = np.array([exact.get(key, ABSENT) for key in wanted], dtype=np.int64)
    if (found != ABSENT).all():
        return found
    tails = [_tails(key) for key in offered]
    whole = _index((each[0], place) for place, each in enumerate(tails))
    ends = _index((tail, place) for place, each in enumerate(tails) for tail in each[1:])
    for row in np.flatnonzero(found == ABSENT):
        key, *shorter = _tails(wanted[row])
        fits = [whole.get(key), ends.get(key), *map(whole.get, shorter)]
        found[row] = next((place for place in fits if place is not None), ABSENT)
    return found


def spelt_alike(subjects: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each dataset's subjects, each in one spelling, that of the first dataset that has them: its 007 is any 7."""
    known: dict[str, None] = {}
    alike = dict(subjects)
    for name, named in subjects.items():
        found, codes = np.unique(named, return_inverse=True)
        spelt = one_spelling(found.tolist())
        if offered := list(known):
            places = match_keys(spelt, offered)
            spelt = [offered[at] if at >= 0 else each for each, at in zip(spelt, places, strict=True)]
        alike[name] = np.array(spelt, str)[codes]
        known |= dict.fromkeys(spelt)
    return alike


def one_spelling(names: Sequence[str]) -> list[str]:
    """The names, where those of one key, such as 007 and 7, all take its first spelling in the alphabet."""
    keys = {name: canonical_key(name) for name in set(names)}
    spellings = {keys[name]: name for name in sorted(keys, reverse=True)}
    return [spellings[keys[name]] for name in names]


def canonical_key(key: str) -> str:
    """One spelling for the keys that `match_keys` takes for the same, where only a hash of a key is kept."""
    return _tails(key)[0]


def _index(entries: Iterable[tuple[str, int]]) -> dict[str, int]:
    index: dict[str, int] = {}
    for key, place in entries:
        index[key] = AMBIGUOUS if key in index else place
    return index


def _tails(key: str) -> list[str]:
    """The folded key, then ever shorter ends of its path."""
    key = key.strip()
    if number := re.fullmatch(r"0*(\d+)([.,]0+)?", key):
        return [number[1]]
    parts = [part for part in fold(key).replace("\\", "/").split("/") if part not in ("", ".")] or [""]
    return ["/".join(parts[start:]) for start in range(len(parts))]
