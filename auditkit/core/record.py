"""What a report records of each audit, beside its tables. A new field needs a default, so that stored reports open."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Settings:
    """The arguments of `Auditor` and `Auditor.run` that shape the results."""

    size: tuple[int, int] | None = None
    color: str = "rgb"
    resize: str = "stretch"
    crop: str | None = None
    mean: Any = 0
    std: Any = 1
    max_perturbed: int | None = None
    faces: str = "blur"
    seed: int = 0
    features: str = "pixels"
    public: tuple[str, ...] = ()
    version: str | None = None
    window: int | None = None  # the frames that a clip model takes
    transposed: bool = False
    required_groups: Mapping[str, Any] = field(default_factory=dict)  # as `Report.group_hours` takes them


@dataclass(frozen=True)
class DatasetRecord:
    fingerprint: str
    images: int
    subjects: int | None  # None without subject ids
    facts: Mapping[str, Any] = field(default_factory=dict)  # what its scorer froze, such as a threshold


@dataclass(frozen=True)
class AuditRecord:
    """One model's audit."""

    task: Mapping[str, Any]  # JSON, from which the task is made again
    reference: str
    datasets: Mapping[str, DatasetRecord]
    fingerprint: str | None = None  # of the model
    attributes: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()
    settings: Settings = field(default_factory=Settings)
    attack_steps: Mapping[str, int | None] = field(default_factory=dict)
    pool: int = 0  # the number of unlabelled images that were ranked
    tags: Mapping[str, str] = field(default_factory=dict)  # the user's, such as a version or a commit
    device: str = "none"
    versions: Mapping[str, str] = field(default_factory=dict)
    created: str = ""  # in ISO 8601
