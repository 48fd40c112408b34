"""Finding the files that a table names."""

import functools
import os

import numpy as np
import pandas as pd

from auditkit.datasets.filenames import legible
from auditkit.datasets.keys import ABSENT, AMBIGUOUS, match_keys
from auditkit.datasets.readers.request import Request
from auditkit.datasets.tables.files import TEXT
from auditkit.datasets.tables.table import Table, fold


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
