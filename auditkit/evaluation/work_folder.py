"""The folder in which a run keeps its finished shards: one run's at a time, and closed to other users."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from auditkit.core.errors import InputError

LOCK = ".lock"
OWN_FILES = ("*.shard", ".*.shard.*", "*.strides", ".gitignore", LOCK)


@dataclass(frozen=True)
class LockedFolder:
    """A work folder whose lock is held already."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)


@contextmanager
def locked_folder(folder: str | os.PathLike[str] | None) -> Iterator[LockedFolder | None]:
    """Make the folder and hold its lock, which the system frees if the process is killed."""
    if folder is None or isinstance(folder, LockedFolder):
        yield folder
        return
    path = Path(folder).resolve()
    lock = FileLock(path / LOCK, timeout=0)
    try:
        path.mkdir(0o700, parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is using {folder}; wait until it ends, or give this run another output or folder."
        ) from None
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot keep work in {folder} ({error.strerror}); name another folder.") from error
    try:
        # A folder that holds other things too keeps its rights. Each shard is private by its own.
        if all(any(map(entry.match, OWN_FILES)) for entry in path.iterdir()):
            path.chmod(0o700)
        yield LockedFolder(path)
    finally:
        lock.release()
