"""`ShardCache`: finished shards on disk, as JSON and arrays without pickle, and comparing them with fresh ones."""

import hashlib
import io
import json
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from auditkit.core.caveats import Caveat
from auditkit.core.conditions import Condition
from auditkit.core.writing import replacing
from auditkit.evaluation.code_digests import ModuleDigests
from auditkit.evaluation.shards import CleanShard, Example, PerturbedShard, Predicted

# All that a cached file can be made to build.
DATACLASSES = {kind.__name__: kind for kind in (CleanShard, PerturbedShard, Predicted, Example)}
FROM_ROWS: dict[str, Any] = {"Caveat": Caveat.from_row, "Condition": Condition.from_row}


@dataclass(frozen=True)
class ShardCache:
    """A folder of finished shards. Each is filed under the run's `key`, and lists the modules behind it."""

    folder: Path
    key: str
    modules: ModuleDigests = field(default_factory=ModuleDigests)

    def __post_init__(self) -> None:
        self.modules.loaded()  # before anyone can edit them during the run

    def path(self, dataset: str, job: Any) -> Path:
        digest = hashlib.sha256(repr((dataset, job.work.__name__)).encode() + job.rows.tobytes())
        return self.folder / f"{self.key[:24]}-{digest.hexdigest()[:24]}.shard"

    @property
    def strides_path(self) -> Path:
        """Where the run records how far its slow stages were cut."""
        return self.folder / f"{self.key[:24]}.strides"

    def discard(self) -> None:
        for path in self.folder.glob(f"{self.key[:24]}-*.shard"):
            path.unlink()

    def save(self, dataset: str, job: Any, result: Any) -> None:
        arrays: dict[str, Any] = {}

        def encode(value: Any) -> dict[str, Any]:
            if isinstance(value, np.ndarray):
                name = str(len(arrays))
                arrays[name] = value
                return {"array": name}
            return {"type": type(value).__name__, **_fields(value)}

        outline = np.frombuffer(json.dumps(result, default=encode).encode(), np.uint8)
        modules = np.frombuffer(json.dumps(self.modules.loaded()).encode(), np.uint8)
        with replacing(self.path(dataset, job)) as draft:
            draft.touch(0o600)
            with draft.open("wb") as file:
                np.savez(file, outline=outline, modules=modules, **arrays)

    def load(self, dataset: str, job: Any) -> Any:
        """The result, or None if it is not there, is damaged, or came from code that has changed since."""

        def decode(item: dict[str, Any]) -> Any:
            if "array" in item:
                return arrays[item["array"]]
            name = item.pop("type")
            return FROM_ROWS[name](item) if name in FROM_ROWS else DATACLASSES[name](**item)

        try:
            with np.load(io.BytesIO(self.path(dataset, job).read_bytes())) as arrays:
                if not self.modules.unchanged(json.loads(arrays["modules"].tobytes())):
                    return None
                return json.loads(arrays["outline"].tobytes(), object_hook=decode)
        except Exception:  # damage takes many forms, and the shard can always be computed again
            return None


def agree(cached: Any, fresh: Any) -> bool:
    """Whether two results are the same, but for rounding."""
    if is_dataclass(fresh):
        return agree([*_fields(cached).values()], [*_fields(fresh).values()])
    if isinstance(fresh, list):
        return len(cached) == len(fresh) and all(map(agree, cached, fresh))
    cached, fresh = np.asarray(cached), np.asarray(fresh)
    if cached.shape == fresh.shape and cached.dtype.kind == fresh.dtype.kind == "f":
        return np.allclose(cached, fresh, rtol=1e-5, atol=1e-6, equal_nan=True)
    return np.array_equal(cached, fresh)


def predictions_at(
    result: CleanShard | list[PerturbedShard], positions: np.ndarray
) -> list[list[np.ndarray | None]]:
    """Under each condition of a clean or corrupted shard, these rows' predictions; None where there is no face."""
    conditions = []
    for shard in [result] if isinstance(result, CleanShard) else result:
        by_row = {
            row: value
            for part in shard.predictions
            for row, value in zip(part.positions, part.values, strict=True)
        }
        conditions.append([by_row.get(position) for position in positions])
    return conditions


def _fields(value: Any) -> dict[str, Any]:
    return value.row if isinstance(value, Caveat | Condition) else vars(value)
