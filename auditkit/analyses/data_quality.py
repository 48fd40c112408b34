"""Faults in a dataset that bias its results: damaged images, copies, unknown people, stretched frames."""

from collections.abc import Iterator

import numpy as np

from auditkit.analyses.result import AnalysisResult
from auditkit.core.caveats import Caveat, Code, Note, caveat
from auditkit.evaluation.results import CleanResult
from auditkit.models import Preprocessing
from auditkit.report.population import TOLERATED

STRETCH = 1.25


def check_data(result: CleanResult, preprocessing: Preprocessing) -> AnalysisResult:
    """This always runs, as no result can be read without it."""
    left_out = (~result.clean.readable).sum() + result.scorer.facts.get("unlabelled", 0)
    share = left_out / (~result.clean.duplicate).sum()  # Copies of sound images must not dilute it.
    caveats = [caveat(Code.PARTLY_UNSCORED, share=share, samples="the data")] if share > TOLERATED else []
    if result.dataset.subjects is None:
        caveats.append(caveat(Code.NO_SUBJECT_IDS))
    found = [*_missing(result), *_copies(result), *_passed_on(result), *_stretched(result, preprocessing)]
    return AnalysisResult(notes=[Note(each, result.name) for each in found], caveats=caveats)


def _missing(result: CleanResult) -> Iterator[Caveat]:
    dataset = result.dataset
    if dataset.subjects is None:
        yield caveat(Code.SUBJECTS_UNKNOWN)
    if not result.labelled:
        yield caveat(Code.NO_LABELS)
    damaged = dataset.ids[~result.clean.readable].tolist()
    if damaged:
        listed = ", ".join(damaged[:5]) + (", ..." if len(damaged) > 5 else "")
        yield caveat(Code.DAMAGED_IMAGES, damaged=len(damaged), images=len(dataset), examples=listed)


def _copies(result: CleanResult) -> Iterator[Caveat]:
    copies = result.clean.duplicate
    if copies.any():
        severity = "warning" if copies.mean() > TOLERATED else "note"
        yield caveat(Code.COPIES, copies=copies.sum(), images=len(copies), severity=severity)
    if result.dataset.subjects is not None:
        subjects, people = len(np.unique(result.dataset.subjects)), len(np.unique(result.units))
        if subjects > people:
            severity = "warning" if 1 - people / subjects > TOLERATED else "note"
            yield caveat(Code.SUBJECTS_SHARE_PICTURES, subjects=subjects, people=people, severity=severity)


def _passed_on(result: CleanResult) -> Iterator[Caveat]:
    """What the clean pass, the reader and the scorer noticed."""
    if not result.viewed.all():
        yield caveat(Code.REGIONS_ON_A_SAMPLE, images=result.viewed.sum())
    for text in result.dataset.notes:
        yield caveat(Code.READER_NOTE, note=text)
    for text in result.scorer.facts.get("notes", []):
        yield caveat(Code.UNSCORED_SAMPLES, text=text)


def _stretched(result: CleanResult, preprocessing: Preprocessing) -> Iterator[Caveat]:
    if not preprocessing.size or preprocessing.resize != "stretch" or preprocessing.crop is not None:
        return
    (height, width), sizes = preprocessing.size, result.clean.sizes[result.clean.sizes[:, 0] > 0]
    stretched = np.exp(np.abs(np.log(sizes[:, 0] / sizes[:, 1] * height / width))) > STRETCH
    if stretched.mean() > 0.25:
        example = sizes[stretched][0]
        yield caveat(Code.STRETCHED, example=f"{example[0]}×{example[1]}", size=f"{width}×{height}")
