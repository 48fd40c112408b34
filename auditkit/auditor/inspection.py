"""Faults in the data that bend an audit's figures: leakage, damage, unknown people, stretched frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from auditkit import similarity
from auditkit.auditor.clean import Study
from auditkit.auditor.ledger import Ledger
from auditkit.auditor.pipeline import Pipeline
from auditkit.auditor.reading import fingerprints_of
from auditkit.datasets import Dataset
from auditkit.tasks import Task

TOLERATED = (
    0.02  # the share of a dataset that may be training data, or left out, before its figures are unreliable
)
STRETCH = 1.25


@dataclass(frozen=True, eq=False)
class Training:
    """What is known of the data that a model was trained on."""

    hashes: np.ndarray | None
    subjects: set[str]


def training_data(
    ledger: Ledger, task: Task, datasets: Sequence[Dataset], hashes: np.ndarray | None
) -> Training:
    known = [
        *map(fingerprints_of, datasets),
        *([] if hashes is None else [hashes]),
    ]
    people = [task.people(dataset) for dataset in datasets]
    subjects = {name for names in people if names is not None for name in names.tolist()}
    if not task.shares_people and any(names is None for names in people):
        text = "Whether the audited people are in the training data was not checked, as it does not name its subjects."
        ledger.note(text, "skipped", "note")
    if not datasets:
        unchecked = "Coverage was" if known else "Leakage and coverage were"
        ledger.note(
            f"{unchecked} not checked, as the training data was not given (train=).", "skipped", "note"
        )
    return Training(np.concatenate(known) if known else None, subjects)


def leakage(ledger: Ledger, study: Study, training: Training, task: Task) -> np.ndarray:
    """A mask of the samples that the model has seen, themselves or in the same person."""
    dataset, readable = study.dataset, study.clean.readable
    copies = people = np.zeros(len(dataset), bool)
    if training.hashes is not None:
        copies = similarity.matches(study.hashes, training.hashes) & readable
    if not task.shares_people and task.people(dataset) is not None:
        people = np.isin(study.units, list(training.subjects))
    found = [f"{copies.sum():,} are near duplicates of training images"] if copies.any() else []
    if people.any():
        found.append(
            f"{people.sum():,} show subjects who are in the training data ({len({*study.units[people]})} of them)"
        )
    if found:
        text = (
            f"there is leakage from training: of {len(dataset):,} images, {' and '.join(found)}. "
            "Figures on data that a model has seen are too good."
        )
        ledger.note(
            text, "leakage", "critical" if (copies | people).mean() > TOLERATED else "warning", study.name
        )
    return copies | people


def inspect(ledger: Ledger, pipeline: Pipeline, study: Study, leaked: np.ndarray) -> list[str]:
    """Note what is wrong with a dataset, and return the reasons not to rely on its figures."""
    name, dataset, readable = study.name, study.dataset, study.clean.readable
    reasons = (
        [f"{leaked.mean():.0%} of the data overlaps the training data"] if leaked.mean() > TOLERATED else []
    )
    if (left_out := ((~readable).sum() + study.judge.facts.get("unlabelled", 0)) / len(dataset)) > TOLERATED:
        reasons.append(f"{left_out:.0%} of the data could not be scored")
    if dataset.subjects is None:
        reasons.append("no subject ids")
        text = (
            "the subjects are unknown, so near duplicates and a clip's frames count as one person, intervals may "
            'be too narrow, and findings are provisional. Give subjects, or subjects="distinct".'
        )
        ledger.note(text, "no subjects", "warning", name)
    if len(damaged := dataset.ids[~readable].tolist()):
        text = f"{len(damaged):,} of {len(dataset):,} images are damaged, and were left out"
        listed = ", ".join(damaged[:5]) + (", ..." if len(damaged) > 5 else "")
        ledger.note(f"{text}: {listed}.", "damaged", "warning", name, anonymous=f"{text}.")
    if not study.viewed.all():
        text = (
            f"only the grids, traits and weak regions use a sample of {study.viewed.sum():,} images, not all."
        )
        ledger.note(text, "skipped", "note", name)
    for sentence in dataset.notes:
        anonymous = "the reader has a note on files or labels that names some; the report file holds it."
        ledger.note(f"the reader notes: {sentence}", "reader", "note", name, anonymous=anonymous)
    for sentence in study.judge.facts.get("notes", []):
        ledger.note(sentence, "unscored", "warning", name)
    preparation, sizes = pipeline.preparation, study.clean.sizes[study.clean.sizes[:, 0] > 0]
    if preparation.size and preparation.resize == "stretch" and preparation.crop is None:
        height, width = preparation.size
        stretch = np.exp(np.abs(np.log(sizes[:, 0] / sizes[:, 1] * height / width)))
        if (stretch > STRETCH).mean() > 0.25:
            example = sizes[stretch > STRETCH][0]
            text = (
                f"images such as {example[0]}×{example[1]} are stretched to {width}×{height}, which changes their "
                'aspect ratio. Unless the model was trained so, set resize="letterbox" or "crop", or crop=.'
            )
            ledger.note(text, "aspect ratio", "warning", name)
    return reasons
