"""What a reader is given: a place on disk, and the user's options."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from auditkit.core.errors import InputError
from auditkit.datasets.dataset import Dataset, numbered
from auditkit.datasets.filenames import from_common_folder, from_folder, legible, on_disk
from auditkit.datasets.images import IMAGE_SUFFIXES, Images
from auditkit.datasets.points import Points
from auditkit.datasets.tables.table import Table

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg")
MEDIA_SUFFIXES = IMAGE_SUFFIXES + VIDEO_SUFFIXES
_SYSTEM_FILES = (".", "~$", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


@dataclass(frozen=True)
class Request:
    """The arguments of `load_dataset` that readers need, and the files under `path`."""

    path: Path
    classes: Mapping[Any, Any] | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    points: Points | None = None
    pattern: str | None = None
    rate: float | None = None
    drowsy_from: int = 7
    joins: Sequence[Table] = ()

    @property
    def unjoined(self) -> dict[str, str]:
        """The part of `columns` that no joined table has, which the dataset's own table must then have."""
        return {key: name for key, name in self.columns.items() if not any(t.find(name) for t in self.joins)}

    def columns_in(self, table: Table) -> dict[str, str]:
        return {key: name for key, name in self.columns.items() if table.find(name)}

    @cached_property
    def root(self) -> Path:
        """The folder from which relative paths start."""
        return Path(os.path.abspath(self.path if self.path.is_dir() else self.path.parent))

    @cached_property
    def tree(self) -> list[str]:
        """Every file under the root, as sorted relative paths, without the clutter that systems leave."""
        return sorted(_walk(str(self.root), "", ()))

    @cached_property
    def images(self) -> list[str]:
        return self.files(*IMAGE_SUFFIXES)

    def files(self, *endings: str) -> list[str]:
        """The files that were asked for, which is just one if the path is a file."""
        names = self.tree if self.path.is_dir() else [legible(self.path.name)]
        return [name for name in names if name.lower().endswith(endings)]

    def file(self, name: str) -> Path:
        """Where the file with this path from the root lies."""
        return Path(on_disk(os.path.join(self.root, name)))

    def dataset(self, files: Sequence[str], targets: Any = None, **known: Any) -> Dataset:
        """A dataset of files that are known to exist, given by their paths from the root."""
        if not len(files):
            raise InputError(
                f"Found no images or videos of this format in {self.path}; "
                "give an unpacked folder of them, a table that lists them, or a video."
            )
        root = os.path.join(self.root, "")
        ids = list(map(str, files))
        paths = [root + name for name in ids]
        if outside := [row for row, name in enumerate(ids) if name.startswith("../") or os.path.isabs(name)]:
            for row, short in zip(outside, _portable([ids[row] for row in outside]), strict=True):
                paths[row], ids[row] = os.path.normpath(os.path.join(root, ids[row])), short
        if not all(map(str.isascii, paths)):
            paths = list(map(on_disk, paths))
        if known.get("ids") is None:
            known["ids"] = ids if len(set(ids)) == len(ids) else numbered(ids)
        return Dataset(Images(paths), targets, **known)

    def relative_paths(self, dataset: Dataset) -> list[str]:
        """Each sample's path from the root; its id if it has no file."""
        root = os.path.join(self.root, "")
        return [
            str(name) if path is None else from_folder(path, root)
            for path, name in zip(dataset.paths, dataset.ids.tolist(), strict=True)
        ]


def existing_path(path: str | os.PathLike[str]) -> Path:
    """The path with ~ expanded. Raises an `InputError` if nothing is there."""
    place = Path(path).expanduser()
    if not os.path.exists(place):
        raise InputError(f"There is no file or folder at {place}; check the path.")
    return place


def left_out(files: Sequence[str], why: str) -> list[str]:
    """The note, if one is needed, for files that a reader passes over."""
    count = "1 file was" if len(files) == 1 else f"{len(files)} files were"
    return [f"{count} left out ({why}), such as {files[0]}."] if files else []


def _portable(names: list[str]) -> list[str]:
    """Ids for files outside the root. Absolute paths start from the folder that holds them all."""
    absolute = [name for name in names if os.path.isabs(name)]
    short = dict(zip(absolute, from_common_folder(absolute), strict=True)) if absolute else {}
    return [short.get(name) or re.sub(r"^(\.\./)+", "", name) for name in names]


def _walk(folder: str, prefix: str, above: tuple[str, ...]) -> list[str]:
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not entry.name.startswith(_SYSTEM_FILES)]
    except OSError as error:
        raise InputError(f"Cannot list {folder} ({error.strerror}); check its rights.") from error
    here = os.path.realpath(folder)
    if here in above:  # A link that leads back up.
        return []
    names = [entry.name if entry.name.isascii() else legible(entry.name) for entry in entries]
    if len(set(names)) < len(names):
        raise InputError(
            f"{folder} holds one name in both UTF-8 and Latin-1; rename or delete one of the two."
        )
    files = []
    for name, entry in zip(names, entries, strict=True):
        if entry.is_dir():
            files += _walk(entry.path, f"{prefix}{name}/", (*above, here))
        else:
            files.append(prefix + name)
    return files
