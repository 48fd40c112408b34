"""Writing files that are never left half done, and tables that are safe to open."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd
from filelock import FileLock, Timeout

from auditkit.core.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once it is whole and on the disk."""
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write.")
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(target)
    draft = target.with_name(f".{target.name}.{uuid4().hex[:8]}.part")
    with _owning(draft):
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)


@contextmanager
def _owning(draft: Path, timeout: float = -1) -> Iterator[None]:
    """Hold a draft's lock, which the system frees if the process is killed, and remove both at the end."""
    lock = draft.with_suffix(".lock")
    with FileLock(lock, timeout=timeout):
        try:
            yield
        finally:
            draft.unlink(missing_ok=True)
            with suppress(OSError):  # Windows removes it on release
                lock.unlink()


def _remove_abandoned_drafts(target: Path) -> None:
    for left in list(target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.*")):
        if left.suffix in (".part", ".lock"):
            # A live writer's draft times out, and another user's may not be removed.
            with suppress(Timeout, PermissionError), _owning(left.with_suffix(".part"), timeout=0):
                pass


def csv_text(table: pd.DataFrame) -> str:
    """A table as CSV in which text that a spreadsheet would run as a formula stays text."""

    def defused(cell: Any) -> Any:
        return (
            f"'{cell}"
            if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
            else cell
        )

    return table.astype(object).map(defused).rename(columns=defused).to_csv(index=False, lineterminator="\n")
