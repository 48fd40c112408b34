"""Writing files that are never left half done, and tables that are safe to open."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd

from auditkit.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once it is whole and on the disk."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid4().hex[:8]}.part")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def csv_text(table: pd.DataFrame) -> str:
    """A table as CSV in which text that a spreadsheet would run as a formula stays text."""

    def defused(cell: Any) -> Any:
        return (
            f"'{cell}"
            if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
            else cell
        )

    return table.astype(object).map(defused).rename(columns=defused).to_csv(index=False, lineterminator="\n")
