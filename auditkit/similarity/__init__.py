"""How faces resemble one another: near duplicates, grids, and the regions in which a model is weak."""

from auditkit.similarity.duplicates import duplicate_groups, fingerprints, matches
from auditkit.similarity.faces import FACE
from auditkit.similarity.layouts import assigned_grid, equal_cells, greedy_grid
from auditkit.similarity.plane import Plane, principal_plane

__all__ = [
    "FACE",
    "Plane",
    "assigned_grid",
    "duplicate_groups",
    "equal_cells",
    "fingerprints",
    "greedy_grid",
    "matches",
    "principal_plane",
]
