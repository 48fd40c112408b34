"""Digests of the code that a run uses: installed packages, and the modules that were loaded from elsewhere."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path


def installed_packages() -> str:
    """A package's RECORD has a hash of each of its files, so another build of one version counts too."""
    listed = {each.read_text("RECORD") or f"{each.name} {each.version}" for each in metadata.distributions()}
    return hashlib.sha256("".join([sys.version, *sorted(listed)]).encode()).hexdigest()


@dataclass(frozen=True)
class ModuleDigests:
    """Each file is hashed once, when it is first seen, since a later edit does not change what is running."""

    digests: dict[str, str | None] = field(default_factory=dict)

    def loaded(self) -> dict[str, tuple[str, str | None]]:
        """The file and digest of each module so far, which includes those imported inside a function."""
        return {name: (file, self._digest(file)) for name, file in _module_files().items()}

    def unchanged(self, recorded: Mapping[str, tuple[str, str | None]]) -> bool:
        """Whether an earlier run's `loaded` still holds, also for modules that this run has yet to import."""
        files = _module_files()
        return all(self._digest(files.get(name, file)) == digest for name, (file, digest) in recorded.items())

    def _digest(self, file: str) -> str | None:
        if file not in self.digests:
            self.digests[file] = None
            with suppress(OSError):
                self.digests[file] = hashlib.sha256(Path(file).read_bytes()).hexdigest()
        return self.digests[file]


def _module_files() -> dict[str, str]:
    # Asking a lazy module for an attribute would import it.
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in sys.modules.copy().items()
    }
    return {name: file for name, file in files.items() if isinstance(file, str) and not _is_library(file)}


@cache
def _is_library(file: str) -> bool:
    return file.startswith(_library_folders()) or "site-packages" in file or "dist-packages" in file


@cache
def _library_folders() -> tuple[str, ...]:
    folders = sysconfig.get_path("stdlib"), sysconfig.get_path("scripts"), Path(__file__).parents[1]
    return tuple(f"{folder}{os.sep}" for folder in folders)
