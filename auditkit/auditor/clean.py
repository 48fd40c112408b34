"""The preflight, and the clean pass that freezes each dataset's truth."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from auditkit import similarity
from auditkit.auditor.pipeline import Inputs, Pipeline
from auditkit.auditor.reading import ahead, chunks, face_store, small_faces
from auditkit.datasets import Dataset
from auditkit.errors import InputError
from auditkit.models import Predictions, preflight
from auditkit.tasks import Clean, Judge, Scores

TRIED = 24  # images of each dataset in the preflight
CLEAN_PAIRS = 1_000_000


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """What a few images of one dataset show."""

    images: list[np.ndarray]
    inputs: Inputs
    blank: np.ndarray  # the prediction for no face


@dataclass(frozen=True, eq=False)
class Study:
    """One dataset after the clean pass."""

    name: str
    clean: Clean
    judge: Judge
    faces: np.ndarray  # N×FACE×FACE×3, cropped as for the model
    hashes: np.ndarray  # of the whole source images
    seed: int

    @property
    def dataset(self) -> Dataset:
        return self.clean.dataset

    @cached_property
    def scores(self) -> Scores:
        rows = np.flatnonzero(self.judge.scored)
        return self.judge.score(rows, self.clean.predictions[rows], CLEAN_PAIRS)

    @cached_property
    def keys(self) -> np.ndarray:
        """A number for each sample that seeds its random draws, whatever the order of the rows."""
        salted = np.array([f"{self.seed}/{name}" for name in self.dataset.ids.tolist()], dtype=object)
        return (pd.util.hash_array(salted) >> np.uint64(1)).astype(np.int64)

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


def rehearse(pipeline: Pipeline, name: str, dataset: Dataset) -> Rehearsal:
    """Try the model on a few images, so that a mistake shows before the long run."""
    order = np.random.default_rng(0).permutation(len(dataset))
    for rows in chunks(order, 1, most=TRIED)[:20]:
        rows = np.sort(rows)
        images = dataset.read(rows)
        if parts := pipeline.inputs(dataset, rows, images):
            break
    else:
        cause = "could be read" if all(image is None for image in images) else "gave crop= a face"
        raise InputError(
            f"None of the images of {name!r} that were tried {cause}; check the files and crop=."
        )
    inputs = max(parts, key=lambda part: len(part.rows))
    if isinstance(pipeline.model, Predictions):
        pipeline.model.outputs(name, dataset.ids)  # a missing row is an error, and should be one now
    else:
        preflight(pipeline.model, inputs.pixels[:2])
    outputs = pipeline.outputs(name, dataset, inputs)
    blank = np.full_like(pipeline.task.decode(outputs, inputs.frame)[0], np.nan)
    pipeline.task.check(outputs, inputs.frame, dataset.select(inputs.rows))
    return Rehearsal([image for image in images if image is not None], inputs, blank)


def _pass_over(
    pipeline: Pipeline, name: str, dataset: Dataset, rehearsal: Rehearsal, advance: Callable[[float], None]
) -> tuple[Clean, np.ndarray, np.ndarray]:
    count = len(dataset)
    predictions = np.repeat(rehearsal.blank[None], count, axis=0)
    sizes, faces, hashes = np.zeros((count, 2), int), face_store(count), []

    def load(rows: np.ndarray) -> Sequence[np.ndarray | None]:
        images = dataset.read(rows)
        sizes[rows] = [(0, 0) if image is None else image.shape[1::-1] for image in images]
        faces[rows] = small = small_faces(images)
        hashes.append(similarity.fingerprints(small))
        return images

    largest = max(*(image[..., 0].size for image in rehearsal.images), np.prod(rehearsal.inputs.frame.size))
    for rows, images in ahead(load, chunks(np.arange(count), largest, most=512)):
        parts = pipeline.inputs(dataset, rows, images)
        for found, values in pipeline.predictions(name, dataset, parts):
            predictions[found] = values
        for part in parts if pipeline.preparation.crop is not None else []:
            faces[part.rows] = small_faces(list(part.pixels.permute(0, 2, 3, 1).numpy()))
        advance(len(rows))
    return Clean(dataset, predictions, sizes), faces, np.concatenate(hashes)


def clean_pass(
    pipeline: Pipeline,
    datasets: Mapping[str, Dataset],
    rehearsals: Mapping[str, Rehearsal],
    reference: str,
    seed: int,
    track: Callable[[str, float], Callable[[float], None]],
) -> list[Study]:
    passes = {
        name: _pass_over(pipeline, name, dataset, rehearsals[name], track(f"{name}: clean", len(dataset)))
        for name, dataset in datasets.items()
    }
    judges = pipeline.task.judges({name: each[0] for name, each in passes.items()}, reference, seed)
    return [
        Study(name, clean, judges[name], faces, hashes, seed)
        for name, (clean, faces, hashes) in passes.items()
    ]
