"""The small square pictures on which all of this package works."""

from collections.abc import Callable

import numpy as np

FACE = 48
"""The side in pixels of `faces`, a uint8 array of N×FACE×FACE×3 (RGB) that may be anything that slices like one."""

LUMA = (0.299, 0.587, 0.114)
_CHUNK = 64  # Small enough for the intermediate arrays to stay in the processor's cache.


def in_chunks(measure: Callable[[np.ndarray], np.ndarray], faces: np.ndarray) -> np.ndarray:
    """Apply `measure` to a few faces at a time, and stack its rows."""
    first = measure(np.asarray(faces[:_CHUNK]))
    rows = np.empty((len(faces), *first.shape[1:]), first.dtype)
    rows[:_CHUNK] = first
    for start in range(_CHUNK, len(faces), _CHUNK):
        rows[start : start + _CHUNK] = measure(np.asarray(faces[start : start + _CHUNK]))
    return rows


def grey(faces: np.ndarray) -> np.ndarray:
    """Luma from 0 to 255, float32 N×H×W."""
    return faces.astype(np.float32) @ np.array(LUMA, np.float32)


def flat(array: np.ndarray) -> np.ndarray:
    """One row for each sample, also when there are none."""
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def some_rows(count: int, limit: int, seed: int) -> np.ndarray:
    """At most `limit` of `count` positions, in order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:limit])
