"""The clean pass, which freezes each dataset's scorer: its targets, gallery and threshold."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditkit import similarity
from auditkit.datasets import Dataset
from auditkit.datasets.keys import spelt_alike
from auditkit.evaluation import shards
from auditkit.evaluation.clips import ClipFrames, seeded_keys
from auditkit.evaluation.disk_array import DiskArray
from auditkit.evaluation.duplicates import Duplicates, Signatures, row_codes
from auditkit.evaluation.reading import chunk_size
from auditkit.evaluation.results import CleanResult
from auditkit.evaluation.runner import Job, ShardRunner
from auditkit.models.inputs import Inputs
from auditkit.similarity import FACE
from auditkit.tasks import Clean
from auditkit.tasks.protocol import named_subjects

SHARD_IMAGES, SHARD_PIXELS = 2048, 64_000_000
# Past these, a seeded sample stands for a dataset's appearance, so that memory and time stay bounded.
MOST_VIEWED, MOST_VIEWED_STORED = 100_000, 25_000
MOST_VIEWED_FRAMES = 12_000  # of clips, whose neighbouring frames look alike


@dataclass(frozen=True, eq=False)
class Preview:
    """The model on a few images of one dataset, from which the clean pass learns its shapes."""

    images: list[np.ndarray]
    inputs: Inputs
    outputs: np.ndarray
    blank: np.ndarray  # the prediction for no face


@dataclass(frozen=True, eq=False)
class _Unscored:
    clean: Clean
    faces: DiskArray
    viewed: np.ndarray
    duplicates: Duplicates


def clean_pass(
    runner: ShardRunner,
    datasets: Mapping[str, Dataset],
    previews: Mapping[str, Preview],
    reference: str,
    seed: int,
    hash_all: bool,
) -> list[CleanResult]:
    """Predict every sample. With `hash_all`, every image is read even if only stored predictions are scored."""
    keys = {name: sample_keys(dataset, seed) for name, dataset in datasets.items()}
    frames = {name: ClipFrames.of(dataset, seed) for name, dataset in datasets.items()}
    passes = {
        name: _predict(runner, name, dataset, previews[name], keys[name], frames[name], hash_all)
        for name, dataset in datasets.items()
    }
    scorers = runner.predictor.task.scorers(
        {name: each.clean for name, each in passes.items()}, reference, seed
    )
    subjects = _spelt_alike(datasets)
    whole_clips = runner.predictor.needs_whole_clips or runner.predictor.task.needs_whole_clips
    return [
        CleanResult(
            name=name,
            clean=each.clean,
            scorer=scorers[name],
            faces=each.faces,
            viewed=each.viewed,
            hashes=each.duplicates.signatures.fingerprints,
            digests=each.duplicates.signatures.digests,
            units=each.duplicates.units(name, subjects[name]),
            keys=keys[name],
            frames=frames[name],
            seed=seed,
            needs_whole_clips=whole_clips and datasets[name].times is not None,
        )
        for name, each in passes.items()
    ]


def sample_keys(dataset: Dataset, seed: int) -> np.ndarray:
    """A number for each sample that seeds its random draws, whatever the order of the rows."""
    return seeded_keys(dataset.ids, seed)


def _predict(
    runner: ShardRunner,
    name: str,
    dataset: Dataset,
    preview: Preview,
    keys: np.ndarray,
    frames: ClipFrames,
    hash_all: bool,
) -> _Unscored:
    predictor, task, count = runner.predictor, runner.predictor.task, len(dataset)
    predictions = np.repeat(preview.blank[None], count, axis=0)
    sizes, faces = np.full((count, 2), -1), DiskArray(count, (FACE, FACE, 3))
    hashes = np.repeat(similarity.fingerprints(faces[:1]), count, axis=0)
    digests = np.zeros(count, np.int64)
    thumbnails = DiskArray(count, similarity.thumbnails(faces[:1]).shape[1:])
    most = MOST_VIEWED if predictor.reads_pixels else MOST_VIEWED_STORED
    viewed = keys <= np.sort(keys)[: most if dataset.times is None else min(most, MOST_VIEWED_FRAMES)][-1]
    read = np.arange(count)
    needs_hashes = hash_all or dataset.subjects is None or task.matches_pictures
    if not (predictor.reads_pixels or needs_hashes or task.locates or predictor.preprocessing.crop):
        predictions = task.decode(predictor.model.outputs(name, dataset.ids), preview.inputs.input_map)
        # An exact copy has the prediction of its original.
        read = np.flatnonzero(viewed | pd.Index(row_codes(predictions)).duplicated(keep=False))
    input_pixels = int(np.prod(preview.inputs.input_map.size))
    largest = max(input_pixels, *(image[..., 0].size for image in preview.images))
    parts = shards.cut_shards(predictor, dataset, read, chunk_size(input_pixels, SHARD_IMAGES, SHARD_PIXELS))
    jobs = [
        Job.spot_checked(
            shards.clean,
            rows,
            (name, largest, viewed[rows], frames[rows], hash_all or task.matches_pictures),
            predictor,
            frames,
        )
        for rows in parts
    ]
    for number, shard in runner.run(name, "clean", dataset, jobs):
        rows = parts[number]
        sizes[rows], faces[rows[viewed[rows]]] = shard.sizes, shard.faces
        hashes[rows], digests[rows], thumbnails[rows] = shard.hashes, shard.digests, shard.thumbnails
        for part in shard.predictions:
            predictions[rows[part.positions]] = part.values
    duplicates = Duplicates(dataset, Signatures(digests, hashes, thumbnails), sizes)
    if task.matches_pictures:
        originals = duplicates.pictures
    else:
        originals = duplicates.repeats(None if predictor.reads_pixels else predictions)
    return _Unscored(Clean(dataset, predictions, sizes, originals), faces, viewed, duplicates)


def _spelt_alike(datasets: Mapping[str, Dataset]) -> dict[str, np.ndarray | None]:
    subjects = {name: dataset.subjects for name, dataset in datasets.items()}
    named = {
        name: each for name, dataset in datasets.items() if (each := named_subjects(dataset)) is not None
    }
    return subjects | spelt_alike(named)
