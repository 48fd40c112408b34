"""The clean pass, which freezes each dataset's truth."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from auditkit import similarity
from auditkit.auditor import shards
from auditkit.auditor.reading import chunks
from auditkit.auditor.rehearsal import Rehearsal
from auditkit.auditor.shelf import Shelf
from auditkit.auditor.workshop import Job, Workshop
from auditkit.datasets import Dataset
from auditkit.models import Predictions
from auditkit.similarity import FACE
from auditkit.tasks import Clean, Judge, Scores

CLEAN_PAIRS = 1_000_000
SHARD_IMAGES, SHARD_PIXELS = 2048, 64_000_000
# Past these, a seeded sample stands for a dataset's looks, so that memory and time stay bounded.
MOST_VIEWED, MOST_VIEWED_STORED = 100_000, 25_000


@dataclass(frozen=True, eq=False)
class Study:
    """One dataset after the clean pass."""

    name: str
    clean: Clean
    judge: Judge
    faces: Shelf  # N×FACE×FACE×3, cropped as for the model; blank where not `viewed`
    viewed: np.ndarray  # a mask of the samples that are compared by their looks
    hashes: np.ndarray  # of the whole source images
    keys: np.ndarray
    seed: int

    @property
    def dataset(self) -> Dataset:
        return self.clean.dataset

    @cached_property
    def scores(self) -> Scores:
        rows = np.flatnonzero(self.judge.scored)
        return self.judge.score(rows, self.clean.predictions[rows], CLEAN_PAIRS)

    @cached_property
    def mapped(self) -> np.ndarray:
        """The rows that the grids, the weak regions and the pictures draw on."""
        return np.flatnonzero(self.judge.scored & self.viewed)

    @cached_property
    def units(self) -> np.ndarray:
        """Each sample's unit of evidence: its subject, or else its clip and its near duplicates."""
        if self.dataset.subjects is not None:
            return self.dataset.subjects
        count, clips = len(self.dataset), self.dataset.clips
        alike = similarity.duplicate_groups(self.hashes)
        if clips is not None:
            links = sparse.coo_array(
                (np.ones(count), (alike, count + pd.factorize(clips)[0])), (2 * count,) * 2
            )
            alike = csgraph.connected_components(links, directed=False)[1][alike]
        return np.array([f"{self.name}~{group}" for group in alike.tolist()])


def sample_keys(dataset: Dataset, seed: int) -> np.ndarray:
    """A number for each sample that seeds its random draws, whatever the order of the rows."""
    salted = np.array([f"{seed}/{name}" for name in dataset.ids.tolist()], dtype=object)
    return (pd.util.hash_array(salted, categorize=False) >> np.uint64(1)).astype(np.int64)


def _pass_over(
    workshop: Workshop, name: str, dataset: Dataset, rehearsal: Rehearsal, keys: np.ndarray, hashed: bool
) -> tuple[Clean, Shelf, np.ndarray, np.ndarray]:
    pipeline, count = workshop.pipeline, len(dataset)
    predictions = np.repeat(rehearsal.blank[None], count, axis=0)
    sizes, faces = np.full((count, 2), -1), Shelf(count, (FACE, FACE, 3))
    hashes = np.repeat(similarity.fingerprints(faces[:1]), count, axis=0)
    stored = isinstance(pipeline.model, Predictions)
    viewed = keys <= np.sort(keys)[: MOST_VIEWED_STORED if stored else MOST_VIEWED][-1]
    read = np.arange(count)
    needs_images = hashed or dataset.subjects is None or pipeline.task.locates or pipeline.preparation.crop
    if isinstance(pipeline.model, Predictions) and not needs_images:
        read = np.flatnonzero(viewed)
        predictions = pipeline.task.decode(pipeline.model.outputs(name, dataset.ids), rehearsal.inputs.frame)
    seen = int(np.prod(rehearsal.inputs.frame.size))
    largest = max(seen, *(image[..., 0].size for image in rehearsal.images))
    parts = chunks(read, seen, SHARD_IMAGES, SHARD_PIXELS)
    jobs = [Job(shards.clean, rows, (name, largest, viewed[rows])) for rows in parts]
    for number, result in workshop.run(name, "clean", dataset, jobs):
        rows = parts[number]
        sizes[rows], hashes[rows], faces[rows[viewed[rows]]] = (
            result[key] for key in ("sizes", "hashes", "faces")
        )
        for found, values in result["predictions"]:
            predictions[rows[found]] = values
    return Clean(dataset, predictions, sizes), faces, viewed, hashes


def clean_pass(
    workshop: Workshop,
    datasets: Mapping[str, Dataset],
    rehearsals: Mapping[str, Rehearsal],
    reference: str,
    seed: int,
    hashed: bool,
) -> list[Study]:
    """With `hashed`, every image is read even if only stored predictions are scored."""
    keys = {name: sample_keys(dataset, seed) for name, dataset in datasets.items()}
    passes = {
        name: _pass_over(workshop, name, dataset, rehearsals[name], keys[name], hashed)
        for name, dataset in datasets.items()
    }
    judges = workshop.pipeline.task.judges({name: each[0] for name, each in passes.items()}, reference, seed)
    return [
        Study(name, clean, judges[name], faces, viewed, hashes, keys[name], seed)
        for name, (clean, faces, viewed, hashes) in passes.items()
    ]
