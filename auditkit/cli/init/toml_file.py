"""The lines of a commented TOML file."""

import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from auditkit.analyses.framing.crops import inline
from auditkit.cli.config import CONFIRM


@dataclass(frozen=True)
class Entry:
    """Some keys under a comment. `evidence` is a small table, and `confirm` marks a guess that changes results."""

    values: dict[str, Any]
    comment: str = ""
    evidence: Sequence[str] = ()
    confirm: bool = False
    example: bool = False  # the keys are commented out

    @property
    def settings(self) -> list[str]:
        return [tomlkit.dumps({key: inline(value)}).strip() for key, value in self.values.items()]

    @property
    def lines(self) -> list[str]:
        comment = f"{CONFIRM}: {self.comment}" if self.confirm else self.comment
        above = [*textwrap.wrap(comment, 108, break_on_hyphens=False), *(f"  {row}" for row in self.evidence)]
        settings = [f"# {line}" for line in self.settings] if self.example else self.settings
        return [*(f"# {_one_line(line)}" for line in above), *settings]


def section(name: str, entries: Sequence[Entry]) -> str:
    return "\n".join([f"[{name}]", *(line for entry in entries for line in entry.lines)])


def from_file(config: Path, path: Path) -> str:
    """A path as the file at `config` must give it. One that was given in full, and lies elsewhere, stays so."""
    folder = config.resolve().parent
    if path.is_absolute() and not path.is_relative_to(folder):
        return path.as_posix()
    return Path(os.path.relpath(path.parent.resolve() / path.name, folder)).as_posix()


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
