"""Values with a row for each sample, which can be cut down together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import torch


@dataclass(frozen=True, eq=False)
class Rows:
    """Indexing one indexes each tensor in it, except those named in `shared`."""

    shared: ClassVar[tuple[str, ...]] = ()

    def _mapped(self, change: Callable[[Any], Any], skip: tuple[str, ...] = ()) -> Self:
        parts = {name: part for name, part in vars(self).items() if isinstance(part, torch.Tensor | Rows)}
        return replace(self, **{name: change(part) for name, part in parts.items() if name not in skip})

    def __getitem__(self, rows: torch.Tensor | slice) -> Self:
        if isinstance(rows, torch.Tensor) and rows.dtype == torch.bool:
            rows = rows.nonzero()[:, 0]  # once, as a GPU stops for each use of a mask
        return self._mapped(lambda part: part[rows], self.shared)

    def to(self, device: torch.device | str) -> Self:
        # Only a copy from a GPU has to be waited for.
        return self._mapped(
            lambda part: (
                part.to(device) if isinstance(part, Rows) else part.to(device, non_blocking=part.is_cpu)
            )
        )
