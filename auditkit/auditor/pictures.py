"""The pictures that a report stores, as `faces` allows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from auditkit.auditor.album import Album
from auditkit.auditor.crowds import Crowd, mean_by_person, resized
from auditkit.auditor.exhibits import add_exhibits, exhibited_rows
from auditkit.auditor.ledger import Ledger
from auditkit.auditor.looking import add_saliency
from auditkit.auditor.reading import ahead, chunks, small_faces
from auditkit.auditor.stress import Stress
from auditkit.core.caveats import Code, caveat
from auditkit.core.conditions import CLEAN

FACES = ("blur", "none", "original")
SIDE = 96
STAND_IN_SIDE = 12  # too coarse for a reader to take its eyes or mouth for the sample's own
MOST_THUMBNAILS = 1500  # of each dataset
MOST_ERRORS = 200
MOST_REGIONS, PER_REGION = 48, 16
MOST_IN_MEAN = 100
ONE_FACE_A_CELL = ("greedy", "assigned")

Regions = dict[Any, np.ndarray]  # rows, most typical first, by (condition, level, number)


def add_pictures(ledger: Ledger, stress: Stress, faces: str, public: list[str]) -> None:
    """Record one dataset's pictures and saliency. Its layouts and regions must be in the ledger."""
    album, pipeline = Album(stress.study, faces), stress.pipeline
    listed = ledger.added("region_rows", album.study.name).groupby(
        ["condition", "level", "region"], sort=False
    )
    regions: Regions = {key: rows.to_numpy() for key, rows in list(listed["row"])[:MOST_REGIONS]}
    wanted = [exhibited_rows(stress)]
    if getattr(pipeline.model, "differentiable", False):
        clean = {key[2]: rows for key, rows in regions.items() if key[0] == CLEAN}
        wanted.append(add_saliency(ledger, album, pipeline, clean, public))
    elif Code.SALIENCY_NEEDS_GRADIENTS not in [note["code"] for note in ledger.entries.get("notes", [])]:
        ledger.note(caveat(Code.SALIENCY_NEEDS_GRADIENTS))
    if faces == "none":
        return
    layouts = ledger.added("layouts", album.study.name).loc[lambda rows: rows["cell_x"] >= 0]
    rows = pd.unique(np.concatenate([*wanted, *_shown(album, layouts, regions)]).astype(int))
    rows = rows[(album.study.clean.readable & album.study.viewed)[rows]][:MOST_THUMBNAILS]
    rows = rows[np.argsort(album.study.keys[rows])]
    # Rows are read in the file's order, which is many times quicker.
    crowd = album.crowd(album.study.faces[np.sort(rows)][rows.argsort().argsort()], rows)
    stand_ins = _add_thumbnails(album, stress, rows, crowd)
    _add_means(album, layouts, regions, crowd)
    add_exhibits(album, stress, stand_ins)
    for entry in album.entries:
        ledger.enter("pictures", album.study.name, **entry)


def _shown(album: Album, layouts: pd.DataFrame, regions: Regions) -> Iterator[np.ndarray]:
    """Rows that should have a thumbnail, the most needed first."""
    study, rows = album.study, layouts["row"].to_numpy(int)
    wrong = study.scores.columns["row"][study.scores.columns["error"]]
    cells = layouts.assign(wrong=np.isin(rows, wrong), key=study.keys[rows]).sort_values("key")
    # An error and a right answer from every cell: for some layouts, that is each face in them.
    turn = cells.groupby(["layout", "cell_x", "cell_y", "wrong"]).cumcount()
    yield cells["row"][turn == 0].to_numpy()
    yield album.spread(np.unique(wrong), MOST_ERRORS)
    yield from (members[:PER_REGION] for members in regions.values())
    yield cells["row"].to_numpy()[np.argsort(turn, kind="stable")]
    yield np.argsort(study.keys)[:MOST_THUMBNAILS]


def _add_thumbnails(album: Album, stress: Stress, rows: np.ndarray, crowd: Crowd) -> dict[int, np.ndarray]:
    """Store a "face" for each row and, under "blur", return the stand-ins."""
    study, pipeline = album.study, stress.pipeline
    sources = ahead(study.dataset.read, chunks(rows, study.clean.sizes[rows].prod(axis=1).max(), most=128))
    if album.faces == "original":
        for chunk, images in sources:
            for row, image in zip(chunk, images, strict=True):
                if image is not None:
                    album.add("face", resized(image, SIDE), [row], photo=True)
        return {}
    # Keypoints are drawn from fractions of the whole image, so a crop would put them in the wrong place.
    if pipeline.task.locates and pipeline.preprocessing.crop is not None:
        crowd = album.crowd(np.concatenate([small_faces(images) for _, images in sources]), rows)
    codes, blends = crowd.stand_ins()
    for code, blend in enumerate(blends):
        album.add("face", resized(blend, min(len(blend), STAND_IN_SIDE)), rows[codes == code])
    return {row: blends[code] for row, code in zip(rows.tolist(), codes, strict=True)}


def _add_means(album: Album, layouts: pd.DataFrame, regions: Regions, crowd: Crowd) -> None:
    study = album.study

    def mean_face(rows: np.ndarray) -> np.ndarray:
        rows = np.sort(album.spread(rows, MOST_IN_MEAN))
        if album.faces == "blur":
            return crowd.blend(study.faces[rows], album.people[rows])
        return resized(mean_by_person(study.faces[rows], album.people[rows]), study.faces.shape[1])

    cells = layouts[~layouts["layout"].isin(ONE_FACE_A_CELL)].groupby(["layout", "cell_x", "cell_y"])
    for cell, rows in cells["row"]:
        album.add("cell", mean_face(rows.to_numpy()), key="{}:{}:{}".format(*cell))
    for (condition, level, number), members in regions.items():
        album.add("region", mean_face(members), key=str(number), when=(condition, level))
