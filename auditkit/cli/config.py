"""audit.toml, as far as it can be read without torch."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from auditkit.checks import Check
from auditkit.checks.limits import read_checks
from auditkit.checks.settings import arguments, file_beside, located, read_settings
from auditkit.cli.outputs import Outputs
from auditkit.core.errors import InputError

if TYPE_CHECKING:
    from auditkit.datasets import Dataset

CONFIRM = "CONFIRM"  # opens the comment over each of the guesses of `init`


@dataclass(frozen=True)
class Config:
    path: Path
    sections: Mapping[str, dict[str, Any]]
    checks: list[Check]
    baseline: Path | None
    report: Path
    outputs: Outputs
    inputs: list[Path] = field(default_factory=list)  # what `file` has given out
    datasets: list["Dataset"] = field(default_factory=list)  # those read so far

    def file(self, name: str) -> Path:
        """An input that the file names."""
        self.inputs.append(file_beside(self.path, name))
        return self.inputs[-1]

    @property
    def guesses(self) -> int:
        return self.path.read_text("utf-8").count(f"\n# {CONFIRM}:")

    def within(self, section: str) -> AbstractContextManager[None]:
        return located(self.path, section)


def read_config(path: Path, asked: Outputs | None = None, model: Path | None = None) -> Config:
    """The outputs that are `asked` for take the place of the file's.

    So does a `model` file, which keeps the other settings of [model], and gets a report of its own name.
    """
    sections, stem = dict(read_settings(path)), path.stem
    if model is not None:
        if "bundled" in sections["model"]:
            raise InputError(
                f"A bundled model brings its own settings; give {model.name} its own in [model]."
            )
        kept = {
            key: value for key, value in sections["model"].items() if key not in ("factory", "predictions")
        }
        sections["model"] = kept | {"path": str(model.resolve()), "name": model.name}
        sections["output"], stem = {}, model.name
    with located(path, "output"):
        names = arguments(
            sections["output"], {each.name: str for each in fields(Outputs)} | {"html": str | bool}
        )
        paths = {kind: file_beside(path, name) for kind, name in names.items() if isinstance(name, str)}
    paths = {"report": path.parent / "out" / f"{stem}.audit"} | paths | (asked.paths if asked else {})
    if names.get("html") is not False:
        paths.setdefault("html", paths["report"].parent / f"{paths['report'].stem}.html")
    return Config(path, sections, *read_checks(sections["checks"], path), paths["report"], Outputs(**paths))
