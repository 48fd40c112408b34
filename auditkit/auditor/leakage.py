"""What is known of a model's training data, and which samples of a dataset it has seen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from auditkit import similarity
from auditkit.auditor.ledger import Ledger
from auditkit.auditor.reading import hashes_of
from auditkit.core.caveats import Code, caveat
from auditkit.datasets import Dataset, match_keys
from auditkit.datasets.keys import ABSENT, canonical_key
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


def training_data(ledger: Ledger, task: Task, datasets: Sequence[Dataset], own: Training | None) -> Training:
    """What `train=` shows, with what the model itself records."""
    people = [task.people(dataset) for dataset in datasets]
    if not task.shares_people and any(names is None for names in people):
        ledger.note(caveat(Code.TRAINING_PEOPLE_UNKNOWN))
    if not datasets:
        unchecked = "Leakage and coverage were"
        if own is not None:
            unchecked = "Coverage was"
            if own.fingerprints is None:
                unchecked = "Coverage, and leakage through altered copies of training images, were"
        ledger.note(caveat(Code.NO_TRAINING_DATA, unchecked=unchecked))
        return own or Training()
    own = own or Training()
    digests, fingerprints = zip(*map(hashes_of, datasets), strict=True)
    return Training(
        np.concatenate([own.images, *digests]),
        own.people,
        np.concatenate(fingerprints if own.fingerprints is None else [own.fingerprints, *fingerprints]),
        tuple({name for names in people if names is not None for name in names.tolist()}),
        own.public,
    )
