"""Principal components, and the maps of faces that are made from them."""

from dataclasses import dataclass

import numpy as np

from auditkit.similarity.faces import flat, in_chunks, some_rows

_MAX_FITTED = 2000


@dataclass(frozen=True, eq=False)
class Plane:
    """The first two principal components of the flattened faces; `points` is N×2."""

    points: np.ndarray
    mean: np.ndarray
    axes: np.ndarray

    def transform(self, faces: np.ndarray) -> np.ndarray:
        """Place other faces, such as the training set's, on the same plane."""
        return _project(faces, self.mean, self.axes)


def principal_plane(faces: np.ndarray, seed: int = 0) -> Plane:
    """Project faces on their first two principal components, as Ngxande, Tapamo and Burke do.

    Args:
        faces: uint8 N×48×48×3, RGB.
        seed: Chooses the faces, 2,000 at most, to which the axes are fitted.

    Returns:
        The axes, and the N×2 points of all the faces.
    """
    sample = flat(faces[some_rows(len(faces), _MAX_FITTED, seed)]).astype(np.float32)
    mean = sample.sum(axis=0) / max(len(sample), 1)
    sample -= mean
    axes = principal_axes(sample, 2, seed, passes=4)
    return Plane(_project(faces, mean, axes), mean, axes)


def principal_axes(centred: np.ndarray, count: int, seed: int, passes: int = 1) -> np.ndarray:
    """The D×`count` leading axes of N×D rows, by subspace iteration; zero where the data have no more."""
    span = np.random.default_rng(seed).standard_normal((len(centred), count + 8), np.float32)
    for _ in range(passes):
        span = np.linalg.qr(centred @ (span.T @ centred).T)[0]
    reduced = span.T @ centred
    variances, eigenvectors = np.linalg.eigh((reduced @ reduced.T).astype(np.float64))
    kept = np.flatnonzero(variances > 1e-6 * variances.max(initial=0))[::-1][:count]
    axes = np.zeros((centred.shape[1], count), np.float32)
    axes[:, : len(kept)] = reduced.T @ (eigenvectors[:, kept] / np.sqrt(variances[kept])).astype(np.float32)
    # An axis has no sign of its own. This one puts the brighter faces on the right and at the top.
    return axes * np.where(axes.sum(axis=0) < 0, np.float32(-1), np.float32(1))


def _project(faces: np.ndarray, mean: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return in_chunks(lambda chunk: (flat(chunk) - mean) @ axes / 255, faces)
