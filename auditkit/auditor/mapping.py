"""Laying a dataset's faces out by similarity."""

from typing import Any

import numpy as np

from auditkit import similarity
from auditkit.auditor.clean import Study
from auditkit.auditor.ledger import Ledger


def map_faces(ledger: Ledger, study: Study) -> dict[str, Any]:
    """Record the layouts, and return the traits as columns for the samples."""
    rows = np.flatnonzero(study.judge.scored)
    points = similarity.principal_plane(study.faces, study.seed).points[rows]
    for name, lay_out, side in (
        ("pca", similarity.equal_cells, int(np.clip(np.sqrt(len(rows) / 25), 1, 12))),
        ("greedy", similarity.greedy_grid, int(np.clip(np.sqrt(len(rows)), 1, 20))),
    ):
        cells = lay_out(points, side)
        place = {"x": points[:, 0], "y": points[:, 1], "cell_x": cells[:, 0], "cell_y": cells[:, 1]}
        ledger.add("layouts", study.name, {"layout": name, "row": rows, **place})
    return {}
