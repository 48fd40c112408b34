"""The UMAP view. It decides nothing, and takes seconds to import, so it is made only on request."""

import warnings

import numpy as np

from auditkit.similarity.features import reduced

_MIN_POINTS = 16


def umap_plane(features: np.ndarray, seed: int = 0) -> np.ndarray:
    """Place similar faces close together. Too few different faces get their first principal components.

    Args:
        features: N×D.
        seed: For the reduction and for UMAP.

    Returns:
        N×2 points.
    """
    [components] = reduced([features], 50, seed)
    # Copies of one image would be each other's only neighbours, and fly off as islands.
    distinct, positions = np.unique(components.round(5), axis=0, return_inverse=True)
    if len(distinct) < _MIN_POINTS:
        return np.pad(components, [(0, 0), (0, 2)])[:, :2]
    from umap import UMAP

    # It warns of coming changes to its defaults, any of which will do for a view.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return UMAP(random_state=seed, n_jobs=1, init="pca").fit_transform(distinct)[positions.ravel()]
