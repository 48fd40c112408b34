"""How faces resemble one another: near duplicates, grids, and the regions in which a model is weak."""

from auditkit.similarity.appearance import TRAITS, distinguishing, matched_rest, traits
from auditkit.similarity.coverage import rank_pool, resemblance, training_density
from auditkit.similarity.duplicates import (
    byte_digests,
    duplicate_groups,
    fingerprints,
    has_detail,
    matches,
    pixel_digests,
    resaved_from,
    thumbnails,
)
from auditkit.similarity.faces import FACE
from auditkit.similarity.features import pixel_features
from auditkit.similarity.grids import assigned_grid, equal_cells, greedy_grid
from auditkit.similarity.pca import Plane, principal_plane
from auditkit.similarity.regions import FEWEST_PEOPLE, FoundRegion, RegionSearch, find_regions
from auditkit.similarity.umap import umap_plane

__all__ = [
    "FACE",
    "FEWEST_PEOPLE",
    "TRAITS",
    "FoundRegion",
    "Plane",
    "RegionSearch",
    "assigned_grid",
    "byte_digests",
    "distinguishing",
    "duplicate_groups",
    "equal_cells",
    "find_regions",
    "fingerprints",
    "greedy_grid",
    "has_detail",
    "matched_rest",
    "matches",
    "pixel_digests",
    "pixel_features",
    "principal_plane",
    "rank_pool",
    "resaved_from",
    "resemblance",
    "thumbnails",
    "training_density",
    "traits",
    "umap_plane",
]
