"""Faults in the data that bend an audit's figures: leakage, damage, unknown people, stretched frames."""

import numpy as np

from auditkit.auditor.clean import Study
from auditkit.auditor.leakage import Training
from auditkit.auditor.ledger import Ledger
from auditkit.auditor.pipeline import Pipeline
from auditkit.core.caveats import Caveat, Code, caveat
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
        severity = "critical" if (copies | people).mean() > TOLERATED else "warning"
        leaked = caveat(Code.LEAKAGE, images=len(dataset), found=" and ".join(found), severity=severity)
        ledger.note(leaked, study.name)
    return copies | people


def _note_copies(ledger: Ledger, study: Study) -> None:
    subjects, copies = study.dataset.subjects, study.clean.duplicate
    if copies.any():
        severity = "warning" if copies.mean() > TOLERATED else "note"
        ledger.note(
            caveat(Code.COPIES, copies=copies.sum(), images=len(copies), severity=severity), study.name
        )
    if subjects is not None and (named := len(np.unique(subjects))) > (units := len(np.unique(study.units))):
        severity = "warning" if 1 - units / named > TOLERATED else "note"
        ledger.note(
            caveat(Code.SUBJECTS_SHARE_PICTURES, subjects=named, people=units, severity=severity), study.name
        )


def inspect(ledger: Ledger, pipeline: Pipeline, study: Study, leaked: np.ndarray) -> list[Caveat]:
    """Note what is wrong with a dataset, and return the reasons not to rely on its results."""
    name, dataset, readable = study.name, study.dataset, study.clean.readable
    counted = ~study.clean.duplicate  # Copies of sound images must not dilute either share.
    shares = {
        Code.OVERLAPS_TRAINING: leaked[counted].mean(),
        Code.PARTLY_UNSCORED: ((~readable).sum() + study.scorer.facts.get("unlabelled", 0)) / counted.sum(),
    }
    reasons = [
        caveat(code, share=share, samples="the data") for code, share in shares.items() if share > TOLERATED
    ]
    if dataset.subjects is None:
        reasons.append(caveat(Code.NO_SUBJECT_IDS))
        ledger.note(caveat(Code.SUBJECTS_UNKNOWN), name)
    if len(damaged := dataset.ids[~readable].tolist()):
        listed = ", ".join(damaged[:5]) + (", ..." if len(damaged) > 5 else "")
        ledger.note(
            caveat(Code.DAMAGED_IMAGES, damaged=len(damaged), images=len(dataset), examples=listed), name
        )
    _note_copies(ledger, study)
    if not study.viewed.all():
        ledger.note(caveat(Code.REGIONS_ON_A_SAMPLE, images=study.viewed.sum()), name)
    for sentence in dataset.notes:
        ledger.note(caveat(Code.READER_NOTE, note=sentence), name)
    for sentence in study.scorer.facts.get("notes", []):
        ledger.note(caveat(Code.UNSCORED_SAMPLES, text=sentence), name)
    preprocessing, sizes = pipeline.preprocessing, study.clean.sizes[study.clean.sizes[:, 0] > 0]
    if preprocessing.size and preprocessing.resize == "stretch" and preprocessing.crop is None:
        height, width = preprocessing.size
        stretch = np.exp(np.abs(np.log(sizes[:, 0] / sizes[:, 1] * height / width)))
        if (stretch > STRETCH).mean() > 0.25:
            example = sizes[stretch > STRETCH][0]
            ledger.note(
                caveat(Code.STRETCHED, example=f"{example[0]}×{example[1]}", size=f"{width}×{height}"), name
            )
    return reasons
