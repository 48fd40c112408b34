"""The finished jobs' files as they travel: one archive, cut into parts of under 16 MB, and an index of checksums."""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from auditkit.core.errors import InputError
from auditkit.core.writing import replacing

INDEX = "index.json"
PART_BYTES = 15_000_000


@dataclass(frozen=True)
class Settings:
    """What every job of one set of results shares. A `rehearsal` trains slim networks for one epoch and one seed."""

    device: str = "cuda"
    longer: int = 2  # the bundled models' epochs, as a multiple of their recipes'
    rehearsal: bool = False


@dataclass(frozen=True)
class Results:
    """`files` has each finished job's output, and `failures` the log of each job whose last try failed."""

    settings: Settings
    files: Mapping[str, bytes]
    failures: Mapping[str, str]

    def save(self, folder: Path) -> None:
        """The index is replaced last, so that a run that is killed leaves the earlier results whole."""
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as members:
            for name, content in self.files.items():
                members.writestr(name, content)
        whole, parts = archive.getvalue(), []
        for start in range(0, len(whole), PART_BYTES):
            content = whole[start : start + PART_BYTES]
            parts.append(hashlib.sha256(content).hexdigest())
            with replacing(_part(folder, parts[-1])) as draft:
                draft.write_bytes(content)
        index = {"settings": asdict(self.settings), "parts": parts, "failures": dict(self.failures)}
        with replacing(folder / INDEX) as draft:
            draft.write_text(json.dumps(index, indent=1), "utf-8")
        for stale in set(folder.glob("results-*.bin")) - {_part(folder, digest) for digest in parts}:
            stale.unlink()


def load_results(folder: Path) -> Results:
    try:
        index = json.loads((folder / INDEX).read_text("utf-8"))
        parts = {digest: _part(folder, digest).read_bytes() for digest in index["parts"]}
        for digest, content in parts.items():
            if hashlib.sha256(content).hexdigest() != digest:
                raise InputError(f"{_part(folder, digest)} fails its checksum; copy it again.")
        with zipfile.ZipFile(io.BytesIO(b"".join(parts.values()))) as members:
            files = {name: members.read(name) for name in members.namelist()}
        return Results(Settings(**index["settings"]), files, index["failures"])
    except FileNotFoundError as error:
        raise InputError(f"{error.filename} is missing; copy the whole folder of results.") from error
    except (json.JSONDecodeError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder / INDEX} is damaged, or is no index of results; copy it again.") from error


def _part(folder: Path, digest: str) -> Path:
    return folder / f"results-{digest[:12]}.bin"
