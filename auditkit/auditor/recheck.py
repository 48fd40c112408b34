"""Comparing a kept shard with the same work done afresh."""

from typing import Any

import numpy as np

SPOT_ROWS = 16


def agree(kept: Any, fresh: Any) -> bool:
    """Whether two results are the same, but for rounding. Tuples are kept as lists."""
    if isinstance(fresh, dict):
        return kept.keys() == fresh.keys() and all(agree(kept[key], fresh[key]) for key in fresh)
    if isinstance(fresh, list | tuple):
        return len(kept) == len(fresh) and all(map(agree, kept, fresh))
    kept, fresh = np.asarray(kept), np.asarray(fresh)
    if kept.shape == fresh.shape and kept.dtype.kind == fresh.dtype.kind == "f":
        return np.allclose(kept, fresh, rtol=1e-5, atol=1e-6, equal_nan=True)
    return np.array_equal(kept, fresh)


def spot_positions(count: int) -> np.ndarray:
    """A few rows, spread evenly through a shard."""
    return np.linspace(0, count - 1, min(count, SPOT_ROWS)).astype(int)


def predictions_at(result: Any, positions: np.ndarray) -> list[list[np.ndarray | None]]:
    """Under each condition of a clean or corrupted shard, these rows' predictions; None where there is no face."""
    conditions = []
    for entry in result if isinstance(result, list) else [result]:
        by_row = {row: value for part in entry["predictions"] for row, value in zip(*part, strict=True)}
        conditions.append([by_row.get(position) for position in positions])
    return conditions
