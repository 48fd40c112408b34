"""Features of faces that need no model, and the reduction that every feature matrix goes through."""

from functools import cache

import numpy as np

from auditkit.core.errors import InputError
from auditkit.similarity.faces import FACE, flat, grey, in_chunks, some_rows
from auditkit.similarity.pca import principal_axes

_MAX_FITTED = 4000
_CELLS = 6
_ORIENTATIONS = 12


def pixel_features(faces: np.ndarray) -> np.ndarray:
    """Describe faces by shape, edges, texture, light and colour, without a model.

    A row depends on its own face only, so those of several datasets can be compared.

    Args:
        faces: uint8 N×48×48×3, RGB.

    Returns:
        float16 N×D.
    """
    return in_chunks(_describe, faces)


def reduced(matrices: list[np.ndarray], count: int, seed: int = 0) -> list[np.ndarray]:
    """Put N×D matrices on at most `count` shared principal components, with a total variance of 1.

    The components are not whitened, so that a ridge penalty and a distance both favour the strong ones.
    """
    widths = {matrix.shape[1:] for matrix in matrices}
    if len(widths) != 1 or len(matrices[0].shape) != 2:
        raise InputError(
            f"Found features of shape {' and '.join(str(matrix.shape) for matrix in matrices)}, expected "
            "one row of the same length for every image; flatten or pool the encoder's output."
        )
    limit = _MAX_FITTED // len(matrices)
    sample = np.concatenate([_finite(matrix[some_rows(len(matrix), limit, seed)]) for matrix in matrices])
    mean = sample.sum(axis=0) / max(len(sample), 1)
    sample -= mean
    axes = principal_axes(sample, min(count, sample.shape[1]), seed)
    parts = [in_chunks(lambda rows: (_finite(rows) - mean) @ axes, matrix) for matrix in matrices]
    total = sum(np.einsum("nd,nd->n", part, part).sum(dtype=float) for part in parts)
    spread = float(total / max(sum(map(len, parts)), 1)) ** 0.5 or 1
    return [np.divide(part, spread, out=part) for part in parts]


def detail(luma: np.ndarray) -> np.ndarray:
    """The size of the Laplacian at each inner pixel."""
    return np.abs(4 * luma[:, 1:-1, 1:-1] - sum(_neighbours(luma)))


def _finite(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float32)
    if not np.isfinite(rows).all():
        raise InputError("Found NaN or infinity among the features, expected numbers; check the encoder.")
    return rows


def _describe(faces: np.ndarray) -> np.ndarray:
    luma = grey(faces)
    margin = FACE // 6
    red, green, blue = (np.log(_shrunk(faces[..., c].astype(np.float32), _CELLS) + 16) for c in range(3))
    # Each weight sets its block's share of the variance; docs/weak-regions.md says how they were chosen.
    blocks = [
        (0.05, _standardised(_shrunk(luma, 12))),
        (0.11, _standardised(_shrunk(luma[:, margin:-margin, margin:-margin], 24))),
        (0.3, _edges(luma)),
        (0.05, _patterns(luma)),
        (0.45, _shrunk(luma, _CELLS) / 255),
        (0.35, np.stack([red - green, blue - green], axis=1)),
        (0.15, np.log1p(_shrunk(detail(luma), _CELLS))),
    ]
    return np.concatenate([weight * flat(block) for weight, block in blocks], axis=1).astype(np.float16)


def _shrunk(images: np.ndarray, side: int) -> np.ndarray:
    averages = _averages(images.shape[1], side)
    return averages @ images @ averages.T


@cache
def _averages(length: int, side: int) -> np.ndarray:
    """The matrix that averages `length` pixels into `side` equal spans."""
    return np.eye(length, dtype=np.float32).repeat(side, axis=0).reshape(side, length, length).mean(axis=1)


def _standardised(images: np.ndarray) -> np.ndarray:
    centred = images - images.mean(axis=(1, 2), keepdims=True)
    return centred / (centred.std(axis=(1, 2), keepdims=True) + 2)


def _neighbours(luma: np.ndarray) -> tuple[np.ndarray, ...]:
    """Right of, left of, below and above each inner pixel."""
    return luma[:, 1:-1, 2:], luma[:, 1:-1, :-2], luma[:, 2:, 1:-1], luma[:, :-2, 1:-1]


def _edges(luma: np.ndarray) -> np.ndarray:
    """Histograms of oriented gradients."""
    right, left, below, above = _neighbours(luma)
    across, down = right - left, below - above
    turn = np.arctan2(down, across) * (_ORIENTATIONS / (2 * np.pi)) + (_ORIENTATIONS + 1) / 2
    codes = turn.astype(np.uint8)
    codes[codes == _ORIENTATIONS] = 0
    counts = _histograms(codes, _ORIENTATIONS, _CELLS, np.sqrt(across * across + down * down))
    return np.sqrt(counts / (counts.sum(axis=2, keepdims=True) + 50))


def _patterns(luma: np.ndarray) -> np.ndarray:
    """Histograms of local binary patterns over four neighbours."""
    centre = luma[:, 1:-1, 1:-1] + 1
    codes = sum((side > centre) * np.uint8(1 << bit) for bit, side in enumerate(_neighbours(luma)))
    return np.sqrt(_histograms(np.asarray(codes), 16, 5))


def _histograms(codes: np.ndarray, bins: int, cells: int, weights: np.ndarray | None = None) -> np.ndarray:
    """N×cells²×bins: how often each code occurs in each cell of a grid over the image."""
    count, side = codes.shape[:2]
    span = np.arange(side) * cells // side
    slots = (span[:, None] * cells + span) * bins + codes
    slots += np.arange(count)[:, None, None] * cells**2 * bins
    sums = np.bincount(slots.ravel(), None if weights is None else weights.ravel(), count * cells**2 * bins)
    return sums.reshape(count, cells**2, bins).astype(np.float32)
