"""The interface that the auditor needs of a corruption."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, Protocol, runtime_checkable

import numpy as np

from auditkit.core.errors import InputError

Corrupted = tuple[list[np.ndarray], np.ndarray | None]


class Content(Enum):
    """What a corruption, or a measurement, may need of a dataset's images."""

    COLOUR = auto()
    WHOLE_FACE = auto()
    TIMES = auto()


@runtime_checkable
class Corruption(Protocol):
    """What an audit needs of a corruption. `Custom` makes one from a function."""

    @property
    def name(self) -> str: ...

    @property
    def levels(self) -> Sequence[int]:
        """The severities to run, from 1 to 5."""

    @property
    def slips(self) -> bool:
        """Whether it moves the face against a dataset's face boxes, which otherwise follow."""

    def hides(self, level: float, located: bool = True) -> frozenset[str]:
        """Which of "eyes", "nose" and "mouth" cannot be seen at this severity. If the eyes are not
        `located`, the pictures may each show a single eye, and what would cover that counts too."""

    def apply(
        self,
        images: Sequence[np.ndarray],
        level: float,
        keys: np.ndarray,
        eyes: np.ndarray | None = None,
        *,
        boxes: np.ndarray | None = None,
        follow: bool = True,
    ) -> Corrupted:
        """Corrupt N images.

        Args:
            images: uint8 H×W×C, of any sizes. They are not changed.
            level: The severity, from 1 to 5.
            keys: N integers, which seed each image's random numbers. The frames of a clip share one.
            eyes: N×2×2 eye centres in pixels, NaN where unknown.
            boxes: N×4 face boxes in pixels (left, top, right, bottom), NaN where unknown.
            follow: Whether points must follow the face. If not, a movement that no affine map describes is allowed.

        Returns:
            The new images, and the N×2×3 affine maps from old points to new, or None if nothing moved.
        """


def severities(name: str, levels: Any) -> tuple[int, ...]:
    """One severity or several, checked and in order."""
    listed = np.ravel(list(levels) if isinstance(levels, set) else levels).tolist()
    if any(level not in range(1, 6) for level in listed):
        raise InputError(f"The severities of {name} must be whole numbers from 1 to 5, not {levels!r}.")
    return tuple(sorted({int(level) for level in listed}))
