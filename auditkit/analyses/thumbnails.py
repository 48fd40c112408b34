"""Thumbnails of single samples, and the mean faces of grid cells and weak regions, as `faces` allows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditkit.analyses.face_blurring import Anonymiser, mean_by_person, sample_by_person
from auditkit.analyses.pictures import Picture, encode, resized
from auditkit.analyses.weak_regions import MeasuredRegion
from auditkit.evaluation.reading import chunks, prefetched, small_faces
from auditkit.evaluation.results import CleanResult
from auditkit.models.predictor import Predictor

SIDE = 96
BLURRED_SIDE = 12  # too coarse for a reader to take its eyes or mouth for the sample's own
MOST_THUMBNAILS = 1500  # of each dataset
MOST_ERRORS = 200
MOST_REGIONS, PER_REGION = 48, 16
MOST_IN_MEAN = 100
ONE_FACE_A_CELL = ("greedy", "assigned")


@dataclass(frozen=True, eq=False)
class Thumbnails:
    pictures: list[Picture]
    blurred: dict[int, np.ndarray]  # under "blur", the mean face that replaces each row's


def make_thumbnails(
    predictor: Predictor,
    result: CleanResult,
    faces: str,
    layouts: pd.DataFrame,
    regions: Sequence[MeasuredRegion],
    wanted: np.ndarray,
) -> Thumbnails:
    """`faces` is "blur" or "original". The `wanted` rows are the first to get a thumbnail."""
    layouts, regions = layouts[layouts["cell_x"] >= 0], regions[:MOST_REGIONS]
    rows = pd.unique(np.concatenate([wanted, *_candidates(result, layouts, regions)]).astype(int))
    rows = rows[(result.clean.readable & result.viewed)[rows]][:MOST_THUMBNAILS]
    rows = rows[np.argsort(result.keys[rows])]
    sources = prefetched(
        result.dataset.read, chunks(rows, result.clean.sizes[rows].prod(axis=1).max(), most=128)
    )
    pictures = []
    if faces == "original":
        for chunk, images in sources:
            for row, image in zip(chunk, images, strict=True):
                if image is not None:
                    pictures += encode("face", resized(image, SIDE), [row], lossy=True)
        return Thumbnails([*pictures, *_mean_faces(result, layouts, regions, None)], {})
    # Rows are read in the file's order, which is many times quicker.
    cropped = shown = Anonymiser.of(result, rows, result.faces[np.sort(rows)][rows.argsort().argsort()])
    # Keypoints are drawn from fractions of the whole image, so a crop would put them in the wrong place.
    if predictor.task.locates and predictor.preprocessing.crop is not None:
        shown = Anonymiser.of(result, rows, np.concatenate([small_faces(images) for _, images in sources]))
    clusters, means = shown.cluster_means()
    for cluster, mean in enumerate(means):
        pictures += encode("face", resized(mean, min(len(mean), BLURRED_SIDE)), rows[clusters == cluster])
    blurred = {row: means[cluster] for row, cluster in zip(rows.tolist(), clusters, strict=True)}
    return Thumbnails([*pictures, *_mean_faces(result, layouts, regions, cropped)], blurred)


def _candidates(
    result: CleanResult, layouts: pd.DataFrame, regions: Sequence[MeasuredRegion]
) -> Iterator[np.ndarray]:
    """Rows that should have a thumbnail, the most needed first."""
    rows = layouts["row"].to_numpy(int)
    wrong = result.scores.columns["row"][result.scores.columns["error"]]
    cells = layouts.assign(wrong=np.isin(rows, wrong), key=result.keys[rows]).sort_values("key")
    # An error and a right answer from every cell: for some layouts, that is each face in them.
    turn = cells.groupby(["layout", "cell_x", "cell_y", "wrong"]).cumcount()
    yield cells["row"][turn == 0].to_numpy()
    yield sample_by_person(result, np.unique(wrong), MOST_ERRORS)
    yield from (region.rows[:PER_REGION] for region in regions)
    yield cells["row"].to_numpy()[np.argsort(turn, kind="stable")]
    yield np.argsort(result.keys)[:MOST_THUMBNAILS]


def _mean_faces(
    result: CleanResult,
    layouts: pd.DataFrame,
    regions: Sequence[MeasuredRegion],
    anonymiser: Anonymiser | None,
) -> Iterator[Picture]:
    def mean_face(rows: np.ndarray) -> np.ndarray:
        rows = np.sort(sample_by_person(result, rows, MOST_IN_MEAN))
        if anonymiser is not None:
            return anonymiser.mean(result.faces[rows], result.people[rows])
        return resized(mean_by_person(result.faces[rows], result.people[rows]), result.faces.shape[1])

    cells = layouts[~layouts["layout"].isin(ONE_FACE_A_CELL)].groupby(["layout", "cell_x", "cell_y"])
    for cell, rows in cells["row"]:
        yield from encode("cell", mean_face(rows.to_numpy()), key="{}:{}:{}".format(*cell))
    for region in regions:
        yield from encode(
            "region", mean_face(region.rows), key=str(region.number), condition=region.condition
        )
