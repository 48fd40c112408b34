"""What the readers of annotation lists share: their rows as a table, and the folder of their images."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from auditkit.datasets.readers.listed_files import locate
from auditkit.datasets.readers.request import Request
from auditkit.datasets.tables.files import TEXT, Row, line_error
from auditkit.datasets.tables.table import Table


def word_table(path: Path, rows: Sequence[Row], columns: Sequence[str]) -> Table:
    """A table of a list's `word_rows`, each of which must fill the columns."""
    listed = ", ".join(columns if len(columns) < 20 else [*columns[:2], "...", *columns[-11:]])
    for line, words in rows:
        if len(words) != len(columns):
            raise line_error(path, line, f"found {len(words)} fields; expected {len(columns)}: {listed}.")
    cells = pd.DataFrame([words for _, words in rows], [line for line, _ in rows], list(columns), TEXT)
    return Table(cells, str(path))


def nearby(listing: Path) -> list[Path]:
    """A list's folder and the two above it, since archives keep their lists apart from their images."""
    return list(Path(os.path.abspath(listing)).parents)[:3]


def locate_near(
    table: Table, column: str, listing: Path, request: Request, folders: Sequence[str] = ()
) -> list[str]:
    """As `locate`, for a list whose paths start beside it, or in one of these `folders` near it."""
    names = table.filled(column).astype(TEXT).str.replace("\\", "/")
    starts = [listing.parent, *(above / folder for above in nearby(listing) for folder in folders)]
    start = next((each for each in starts if len(names) and os.path.isfile(each / names.iloc[0])), None)
    if start is not None:
        prefix = os.path.relpath(start, request.root)
        names = names.map(lambda name: os.path.join(prefix, name))
    return locate(replace(table, cells=names.to_frame(column)), column, request)
