"""Faults in the data that bend an audit's figures: leakage, damage, unknown people, stretched frames."""

import numpy as np

from auditkit.auditor.clean import Study
from auditkit.auditor.leakage import Training
from auditkit.auditor.ledger import Ledger
from auditkit.auditor.pipeline import Pipeline
from auditkit.tasks import Task

TOLERATED = (
    0.02  # the share of a dataset that may be training data, or left out, before its figures are unreliable
)
STRETCH = 1.25


def leakage(ledger: Ledger, study: Study, training: Training, task: Task) -> np.ndarray:
    """A mask of the samples that the model has seen, themselves or in the same person."""
    dataset, names = study.dataset, task.people(study.dataset)
    copies, people = training.seen_images(study.digests, study.hashes), np.zeros(len(dataset), bool)
    if not task.shares_people and names is not None:
        # Whoever shares a picture with a training subject is that subject.
        people = np.isin(study.units, study.units[training.seen_people(names, copies)])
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


def _note_copies(ledger: Ledger, study: Study) -> None:
    subjects, copies = study.dataset.subjects, study.clean.duplicate
    if copies.any():
        text = f"{copies.sum():,} of {len(copies):,} images are copies of others, and each picture is scored once."
        ledger.note(text, "copies", "warning" if copies.mean() > TOLERATED else "note", study.name)
    if subjects is not None and (named := len(np.unique(subjects))) > (units := len(np.unique(study.units))):
        text = f"the {named:,} subjects count as {units:,} people, as some of them share a picture."
        ledger.note(text, "copies", "warning" if 1 - units / named > TOLERATED else "note", study.name)


def inspect(ledger: Ledger, pipeline: Pipeline, study: Study, leaked: np.ndarray) -> list[str]:
    """Note what is wrong with a dataset, and return the reasons not to rely on its figures."""
    name, dataset, readable = study.name, study.dataset, study.clean.readable
    counted = ~study.clean.duplicate  # Copies of sound images must not dilute either share.
    overlap = leaked[counted].mean()
    reasons = [f"{overlap:.0%} of the data overlaps the training data"] if overlap > TOLERATED else []
    if (
        left_out := ((~readable).sum() + study.scorer.facts.get("unlabelled", 0)) / counted.sum()
    ) > TOLERATED:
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
    _note_copies(ledger, study)
    if not study.viewed.all():
        text = (
            f"only the grids, traits and weak regions use a sample of {study.viewed.sum():,} images, not all."
        )
        ledger.note(text, "skipped", "note", name)
    for sentence in dataset.notes:
        anonymous = "the reader has a note on files or labels that names some; the report file holds it."
        ledger.note(f"the reader notes: {sentence}", "reader", "note", name, anonymous=anonymous)
    for sentence in study.scorer.facts.get("notes", []):
        ledger.note(sentence, "unscored", "warning", name)
    preprocessing, sizes = pipeline.preprocessing, study.clean.sizes[study.clean.sizes[:, 0] > 0]
    if preprocessing.size and preprocessing.resize == "stretch" and preprocessing.crop is None:
        height, width = preprocessing.size
        stretch = np.exp(np.abs(np.log(sizes[:, 0] / sizes[:, 1] * height / width)))
        if (stretch > STRETCH).mean() > 0.25:
            example = sizes[stretch > STRETCH][0]
            text = (
                f"images such as {example[0]}×{example[1]} are stretched to {width}×{height}, which changes their "
                'aspect ratio. Unless the model was trained so, set resize="letterbox" or "crop", or crop=.'
            )
            ledger.note(text, "aspect ratio", "warning", name)
    return reasons
