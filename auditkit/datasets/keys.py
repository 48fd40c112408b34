"""Matching ids and paths that different programs have spelt differently."""

import functools
import os
import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from auditkit.datasets.filenames import legible
from auditkit.datasets.readers.request import Request
from auditkit.datasets.tables.files import TEXT
from auditkit.datasets.tables.table import Table, fold

ABSENT, AMBIGUOUS = -1, -2


def match_keys(wanted: Iterable[str], offered: Iterable[str]) -> np.ndarray:
    """For each wanted key, its position among those offered: -1 if it is absent, -2 if several fit.

    An exact match wins. Failing that, letter case, slashes and leading zeros are ignored, and one path may be
    the end of the other.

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
    """Each dataset's subjects, spelt as in the first dataset that has them: its 007 is another's 7."""
    known: dict[str, None] = {}
    alike = dict(subjects)
    for name, named in subjects.items() if len(subjects) > 1 else ():
        own, codes = np.unique(named, return_inverse=True)
        offered, places = list(known), match_keys(own.tolist(), known)
        spelt = [offered[at] if at >= 0 else each for each, at in zip(own.tolist(), places, strict=True)]
        alike[name] = np.array(spelt)[codes]
        known |= dict.fromkeys(spelt)
    return alike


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
    if number := re.fullmatch(r"0*(\d+)([.,]0+)?", key):
        return [number[1]]
    parts = [part for part in fold(key).replace("\\", "/").split("/") if part not in ("", ".")] or [""]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def locate(table: Table, column: str, request: Request) -> list[str]:
    """The files that a column names, as paths from the root, unless they are given in full and lie elsewhere."""
    inverse, names = pd.factorize(table.filled(column).astype(TEXT))
    root = os.path.join(request.root, "")

    @functools.cache
    def listing(folder: str) -> dict[str, str]:
        try:
            return {fold(legible(name)): name for name in os.listdir(folder)}
        except OSError:
            return {}

    def as_on_disk(path: str) -> str:
        folder, name = os.path.split(path)
        if not name or os.path.exists(path):
            return path
        folder = as_on_disk(folder)
        return os.path.join(folder, listing(folder).get(fold(name), name))

    def file(name: str) -> str:
        path = os.path.normpath(os.path.join(root, name.replace("\\", "/")))
        found = os.path.isfile(path) or os.path.isfile(path := as_on_disk(path))
        if not found:
            return ""
        if not path.startswith(root) and not os.path.isabs(name.replace("\\", "/")):
            path = os.path.relpath(path, root)
        return legible(path.removeprefix(root).replace(os.sep, "/"))

    files = list(map(file, names.tolist()))
    places = np.where(list(map(bool, files)), 0, ABSENT)
    # Search further only if the whole table starts elsewhere, or a namesake could stand in for a lost file.
    if not any(files):
        places = match_keys(names.tolist(), request.tree)
        files = [request.tree[place] if place >= 0 else "" for place in places]
    table.refuse(places[inverse] == ABSENT, column, f"there is no such file in {request.root}.")
    table.refuse(places[inverse] == AMBIGUOUS, column, "several files have that name, so add its folder.")
    return np.array(files, object)[inverse].tolist()
