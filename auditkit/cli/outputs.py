"""The files that a command writes: refused early if they cannot or must not be, and then written whole."""

import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from auditkit.core.errors import InputError

if TYPE_CHECKING:
    from auditkit.checks import Gate
    from auditkit.report import Report

MODELS = (".onnx", ".pt", ".pt2", ".pth", ".keras", ".h5", ".tflite", ".safetensors")


@dataclass(frozen=True)
class Outputs:
    report: Path | None = None
    html: Path | None = None
    junit: Path | None = None
    json: Path | None = None
    markdown: Path | None = None

    @property
    def paths(self) -> dict[str, Path]:
        return {kind: path for kind, path in vars(self).items() if path is not None}

    def check(self, inputs: Iterable[Path | None], *, gated: bool) -> None:
        """`gated` says whether there will be verdicts to write."""
        from auditkit.datasets.readers.request import MEDIA_SUFFIXES
        from auditkit.datasets.tables.files import TABLE_SUFFIXES

        if not gated and (kinds := [kind for kind in ("junit", "json", "markdown") if kind in self.paths]):
            raise InputError(
                f"The {kinds[0]} output holds the verdicts of checks, and there are none; add [checks]."
            )
        # Readers and factories open files that no argument names, so these are known by their endings.
        read = (*MEDIA_SUFFIXES, *TABLE_SUFFIXES, *MODELS, ".pts", ".toml", ".py")
        for kind, path in self.paths.items():
            if path.suffix.lower() in (read if kind == "report" else (*read, ".audit")):
                raise InputError(f"{path} is named like an input; give the {kind} output another ending.")
        check_outputs(self.paths.values(), inputs)
        for kind, path in self.paths.items():
            if _is_other_json(path):
                raise InputError(
                    f"{path} exists, and may be labels, as it holds no verdicts; give the {kind} output another name."
                )

    def write(self, report: "Report", gate: "Gate | None") -> None:
        from auditkit import checks

        if self.report:  # first, as everything else can be made from it again
            report.save(self.report)
        if gate and self.junit:
            write_text(self.junit, checks.as_junit(gate))
        if gate and self.json:
            write_text(self.json, checks.as_json(gate))
        if gate and self.markdown:
            write_text(self.markdown, checks.as_markdown(gate, report.findings))
        if self.html:
            from auditkit.views import write_html

            write_html(report, self.html)


def _is_other_json(path: Path) -> bool:
    """COCO's labels have the same ending as the verdicts, and are found in a folder without being named."""
    if path.suffix.lower() != ".json" or not path.exists():
        return False
    with path.open("rb") as file:
        start = file.read(200)
    return b":" in start and b'"verdict"' not in start


def write_text(path: Path, text: str) -> None:
    from auditkit.core.writing import replacing

    with replacing(path) as draft:
        draft.write_text(text, "utf-8")


def check_outputs(outputs: Iterable[Path], inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse an output that cannot be written, or that is one of the inputs or another output."""
    paths = list(outputs)
    for path in paths:
        try:
            _try_writing(path)
        except OSError as error:
            raise InputError(f"Cannot write {path} ({error.strerror}); choose another place.") from error
    for first, second in combinations(paths, 2):
        if first.resolve() == second.resolve() or first.resolve() in second.resolve().parents:
            raise InputError(f"Two outputs would be written to {first}; give each its own file.")
    existing = {_identity(path): path for path in paths if path.exists()}
    for source in inputs if existing else ():
        if source and os.path.exists(source) and (same := existing.get(_identity(source))):
            raise InputError(
                f"{same} is an input, and would be overwritten; choose another name for the output."
            )


def _identity(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _try_writing(path: Path) -> None:
    if path.exists():
        if not path.is_file():
            kind = "a folder" if path.is_dir() else "not a plain file"
            raise InputError(f"{path} is {kind}; give the name of a file to write.")
        path.open("ab").close()
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    tempfile.TemporaryFile(dir=folder).close()
