"""One dataset's pictures, on their way into the report."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from auditkit.auditor.clean import Study
from auditkit.auditor.crowds import Crowd, in_turns
from auditkit.core.conditions import CLEAN
from auditkit.datasets.images import as_picture


@dataclass(frozen=True, eq=False)
class Album:
    study: Study
    faces: str  # "blur", "none" or "original"
    entries: list[dict[str, object]] = field(default_factory=list)

    @cached_property
    def people(self) -> np.ndarray:
        return pd.factorize(self.study.units)[0]

    def add(
        self,
        kind: str,
        image: np.ndarray,
        rows: Sequence[int] | np.ndarray = (-1,),
        key: str = "",
        when: tuple[str, float] = (CLEAN, 0.0),
        photo: bool = False,
    ) -> None:
        """Store a uint8 H×W×C image for each of `rows`, or under `key`. Only a `photo` may lose detail."""
        picture, file = as_picture(image), io.BytesIO()
        picture.save(file, "JPEG" if photo else "PNG", quality=85, compress_level=1)
        about = {"condition": when[0], "level": float(when[1]), "kind": kind, "key": key}
        encoded = file.getvalue()
        self.entries.extend(about | {"row": int(row), "image": encoded} for row in rows)

    def spread(self, rows: np.ndarray, most: int) -> np.ndarray:
        """A seeded few of `rows`, from as many people as possible."""
        return in_turns(rows, self.study.keys, self.people)[:most]

    def crowd(self, images: np.ndarray, rows: np.ndarray) -> Crowd:
        return Crowd(images, self.people[rows], self.study.dataset.subjects is not None)
