"""The clean pass, which freezes each dataset's truth."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from auditkit import similarity
from auditkit.auditor import shards
from auditkit.auditor.copies import Copies, Signatures, row_codes
from auditkit.auditor.reading import chunks
from auditkit.auditor.rehearsal import Rehearsal
from auditkit.auditor.shelf import Shelf
from auditkit.auditor.workshop import Job, Workshop
from auditkit.datasets import Dataset, match_keys
from auditkit.models import Predictions
from auditkit.similarity import FACE
from auditkit.tasks import Clean, Recognition, Scorer, Scores, Task
from auditkit.tasks.protocol import named_subjects

CLEAN_PAIRS = 1_000_000
SHARD_IMAGES, SHARD_PIXELS = 2048, 64_000_000
# Past these, a seeded sample stands for a dataset's looks, so that memory and time stay bounded.
MOST_VIEWED, MOST_VIEWED_STORED = 100_000, 25_000


@dataclass(frozen=True, eq=False)
class Study:
    """One dataset after the clean pass."""

    name: str
    clean: Clean
    scorer: Scorer
    faces: Shelf  # N×FACE×FACE×3, cropped as for the model; blank where not `viewed`
    viewed: np.ndarray  # a mask of the samples that are compared by their looks
    hashes: np.ndarray  # of the whole source images
    digests: np.ndarray  # of their exact pixels
    units: np.ndarray  # of evidence; see `Copies.units`
    keys: np.ndarray
    seed: int

    @property
    def dataset(self) -> Dataset:
        return self.clean.dataset

    @cached_property
    def scores(self) -> Scores:
        rows = np.flatnonzero(self.scorer.scored)
        return self.scorer.score(rows, self.clean.predictions[rows], CLEAN_PAIRS)

    @cached_property
    def mapped(self) -> np.ndarray:
        """The rows that the grids, the weak regions and the pictures draw on."""
        return np.flatnonzero(self.scorer.scored & self.viewed)


def sample_keys(dataset: Dataset, seed: int) -> np.ndarray:
    """A number for each sample that seeds its random draws, whatever the order of the rows."""
    salted = np.array([f"{seed}/{name}" for name in dataset.ids.tolist()], dtype=object)
    return (pd.util.hash_array(salted, categorize=False) >> np.uint64(1)).astype(np.int64)


def _pass_over(
    workshop: Workshop, name: str, dataset: Dataset, rehearsal: Rehearsal, keys: np.ndarray, hashed: bool
) -> tuple[Clean, Shelf, np.ndarray, Copies]:
    pipeline, count = workshop.pipeline, len(dataset)
    predictions = np.repeat(rehearsal.blank[None], count, axis=0)
    sizes, faces = np.full((count, 2), -1), Shelf(count, (FACE, FACE, 3))
    hashes = np.repeat(similarity.fingerprints(faces[:1]), count, axis=0)
    digests, thumbnails = np.zeros(count, np.int64), Shelf(count, similarity.thumbnails(faces[:1]).shape[1:])
    stored = isinstance(pipeline.model, Predictions)
    viewed = keys <= np.sort(keys)[: MOST_VIEWED_STORED if stored else MOST_VIEWED][-1]
    read = np.arange(count)
    needs_images = hashed or dataset.subjects is None or pipeline.task.locates or pipeline.preprocessing.crop
    if isinstance(pipeline.model, Predictions) and not (needs_images or _matches_pictures(pipeline.task)):
        predictions = pipeline.task.decode(
            pipeline.model.outputs(name, dataset.ids), rehearsal.inputs.input_map
        )
        # An exact copy has the prediction of its original.
        read = np.flatnonzero(viewed | pd.Index(row_codes(predictions)).duplicated(keep=False))
    seen = int(np.prod(rehearsal.inputs.input_map.size))
    largest = max(seen, *(image[..., 0].size for image in rehearsal.images))
    parts = chunks(read, seen, SHARD_IMAGES, SHARD_PIXELS)
    jobs = [Job(shards.clean, rows, (name, largest, viewed[rows])) for rows in parts]
    for number, result in workshop.run(name, "clean", dataset, jobs):
        rows = parts[number]
        sizes[rows], hashes[rows], faces[rows[viewed[rows]]] = (
            result[key] for key in ("sizes", "hashes", "faces")
        )
        digests[rows], thumbnails[rows] = result["digests"], result["thumbnails"]
        for found, values in result["predictions"]:
            predictions[rows[found]] = values
    copies = Copies(dataset, Signatures(digests, hashes, thumbnails), sizes)
    matching = _matches_pictures(pipeline.task)
    originals = copies.pictures if matching else copies.repeats(predictions if stored else None)
    return Clean(dataset, predictions, sizes, originals), faces, viewed, copies


def _matches_pictures(task: Task) -> bool:
    """Whether pictures are compared with each other, so that any copy would be matched with itself."""
    return isinstance(task, Recognition) and task.output == "embedding"


def _spelt_alike(datasets: Mapping[str, Dataset]) -> dict[str, np.ndarray | None]:
    """Each dataset's subjects, spelt as in the first dataset that has them: its 007 is another's 7."""
    known: dict[str, None] = {}
    subjects = {name: dataset.subjects for name, dataset in datasets.items()}
    for name, dataset in datasets.items():
        if (named := named_subjects(dataset)) is not None and len(datasets) > 1:
            own, codes = np.unique(named, return_inverse=True)
            offered, places = list(known), match_keys(own.tolist(), known)
            spelt = [offered[at] if at >= 0 else each for each, at in zip(own.tolist(), places, strict=True)]
            subjects[name] = np.array(spelt)[codes]
            known |= dict.fromkeys(spelt)
    return subjects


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
    scorers = workshop.pipeline.task.scorers(
        {name: each[0] for name, each in passes.items()}, reference, seed
    )
    subjects, studies = _spelt_alike(datasets), []
    for name, (clean, faces, viewed, copies) in passes.items():
        hashes, digests = copies.signatures.fingerprints, copies.signatures.digests
        units = copies.units(name, subjects[name])
        studies.append(
            Study(name, clean, scorers[name], faces, viewed, hashes, digests, units, keys[name], seed)
        )
    return studies
