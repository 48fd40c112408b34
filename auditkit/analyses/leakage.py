"""What is known of a model's training data, and which samples of a dataset it has seen."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from auditkit import similarity
from auditkit.analyses.result import AnalysisResult
from auditkit.core.caveats import Caveat, Code, Note, caveat
from auditkit.datasets import Dataset, match_keys
from auditkit.datasets.keys import ABSENT, canonical_key
from auditkit.evaluation.reading import hashes_of
from auditkit.evaluation.results import CleanResult
from auditkit.report.population import TOLERATED
from auditkit.tasks import Task


def _no_digests() -> np.ndarray:
    return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Training:
    """A model's training data. `images` and `people` are one-way hashes, and all that a model file may keep.

    `fingerprints` find near duplicates, and can be turned back into small pictures. `subjects` are names.
    Data that is `public` is not the user's own, so its subject 7 need not be theirs.
    """

    images: np.ndarray = field(default_factory=_no_digests)
    people: np.ndarray = field(default_factory=_no_digests)
    fingerprints: np.ndarray | None = None
    subjects: tuple[str, ...] = ()
    public: bool = False

    def seen_images(self, digests: np.ndarray, fingerprints: np.ndarray) -> np.ndarray:
        """A mask of a dataset's training images and their near duplicates."""
        if not len(self.images):
            return np.zeros(len(digests), bool)
        # A file that was first saved with fingerprints knows its images by the hashes of those.
        exact = np.isin(digests, self.images) | np.isin(similarity.pixel_digests(fingerprints), self.images)
        known = fingerprints[exact] if self.fingerprints is None else self.fingerprints
        return (exact | similarity.matches(fingerprints, known)) & (digests != 0)

    def seen_people(self, subjects: np.ndarray, seen_images: np.ndarray) -> np.ndarray:
        """A mask of the samples whose subject is in the training data."""
        codes, names = pd.factorize(np.asarray(subjects, str))
        spelt = similarity.byte_digests(name.encode() for name in names)  # as the first files hashed them
        hashed = np.isin(subject_digests(names), self.people) | np.isin(spelt, self.people)
        if self.public and not seen_images.any():
            hashed &= ~pd.Series(names).str.contains(r"\d").to_numpy(bool)
        if self.subjects:
            hashed |= match_keys(names, self.subjects) != ABSENT
        return hashed[codes]


def subject_digests(subjects: Iterable[object]) -> np.ndarray:
    """An int64 hash of each name, the same for 7, 007 and 7.0, and in any letter case."""
    return similarity.byte_digests(canonical_key(str(subject)).encode() for subject in subjects)


def find_leakage(task: Task, result: CleanResult, training: Training) -> AnalysisResult:
    """The column `leaked`: the samples that the model has seen, themselves or in the same person."""
    count, names = len(result.dataset), task.people(result.dataset)
    copies, people = training.seen_images(result.digests, result.hashes), np.zeros(count, bool)
    if not task.shares_people and names is not None:
        # Whoever shares a picture with a training subject is that subject.
        people = np.isin(result.units, result.units[training.seen_people(names, copies)])
    leaked, notes, caveats = copies | people, [], []
    found = [f"{copies.sum():,} are near duplicates of training images"] if copies.any() else []
    if people.any():
        subjects = len({*result.units[people]})
        found.append(f"{people.sum():,} show subjects who are in the training data ({subjects} of them)")
    if found:
        severity = "critical" if leaked.mean() > TOLERATED else "warning"
        leakage = caveat(Code.LEAKAGE, images=count, found=" and ".join(found), severity=severity)
        notes.append(Note(leakage, result.name))
    share = leaked[~result.clean.duplicate].mean()  # Copies of unseen images must not dilute it.
    if share > TOLERATED:
        caveats.append(caveat(Code.OVERLAPS_TRAINING, share=share, samples="the data"))
    return AnalysisResult(columns={"leaked": leaked}, notes=notes, caveats=caveats)


def unchecked_leakage(task: Task, datasets: Sequence[Dataset], own: Training | None) -> Iterator[Caveat]:
    """What cannot be checked with these training datasets and the model's `own` record."""
    if not task.shares_people and any(task.people(dataset) is None for dataset in datasets):
        yield caveat(Code.TRAINING_PEOPLE_UNKNOWN)
    if datasets:
        return
    if own is None:
        unchecked = "Leakage and coverage were"
    elif own.fingerprints is None:
        unchecked = "Coverage, and leakage through altered copies of training images, were"
    else:
        unchecked = "Coverage was"
    yield caveat(Code.NO_TRAINING_DATA, unchecked=unchecked)


def read_training(task: Task, datasets: Sequence[Dataset], own: Training | None) -> Training:
    """What `train=` shows, with what the model itself records."""
    own = own or Training()
    if not datasets:
        return own
    people = [task.people(dataset) for dataset in datasets]
    digests, fingerprints = zip(*map(hashes_of, datasets), strict=True)
    return Training(
        np.concatenate([own.images, *digests]),
        own.people,
        np.concatenate(fingerprints if own.fingerprints is None else [own.fingerprints, *fingerprints]),
        tuple({name for names in people if names is not None for name in names.tolist()}),
        own.public,
    )
