"""An audit's own framing: whether another would do far better, and what boxes from the labels give away."""

import numpy as np

from auditkit import stats
from auditkit.analyses.framing.crops import crop_text, crop_words, neighbours
from auditkit.analyses.framing.sample import (
    DOES_WELL,
    FIXED_ANSWER,
    Sample,
    Score,
    balanced_rows,
    without_pairs,
)
from auditkit.analyses.framing.search import Cropper, Framing, FramingSearch
from auditkit.analyses.result import AnalysisResult
from auditkit.core.caveats import Code, Note, caveat
from auditkit.core.errors import InputError
from auditkit.evaluation.results import CleanResult
from auditkit.models import LabelBox
from auditkit.models.predictor import LivePredictor, Predictor, live_predictor

SEARCHED, TESTED = 64, 256  # images on which crops are compared, and on which the best is then tested
MOST_PIXELS = 2**27  # of the images that are held at once
FAR_BETTER = 2 / 3  # of the audit's error
PROMISING = 0.8  # of the audit's error, for a first crop to be refined
LEVEL = 0.05


def check_framing(predictor: Predictor, clean: CleanResult) -> AnalysisResult:
    """A note if another crop surely takes a third off the error. A model that does well is not run at all."""
    live = live_predictor(predictor)
    if live is None or live.needs_whole_clips or not (live.task.is_built_in and clean.labelled):
        return AnalysisResult()
    sample, own = _sampled(live, clean, TESTED)
    if own is None or own.error <= DOES_WELL or own.estimate.support < stats.MIN_PEOPLE:
        return AnalysisResult()
    try:
        better = _far_better(live, clean, sample, own)
    except Exception:  # a model may refuse an unexpected crop with any error, which must not cost the audit
        better = None
    if better is None:
        return AnalysisResult()
    found = caveat(
        Code.WRONG_FRAMING,
        framing=crop_words(better.crop),
        crop=crop_text(better.crop),
        metric=own.metric.label,
        before=own.text,
        after=better.score.text,
        images=len(sample),
    )
    return AnalysisResult(notes=[Note(found, clean.name)])


def _far_better(live: LivePredictor, clean: CleanResult, sample: Sample, own: Score) -> Framing | None:
    crop, ranked_by = live.preprocessing.crop, (own.metric.name,)
    few, own_on_few = _sampled(live, clean, SEARCHED)
    if own_on_few is None or own_on_few.metric.name != own.metric.name:
        return None
    search = FramingSearch(Cropper(few), live, Framing(crop, own_on_few), ranked_by)
    kinds = search.best_of_each_kind([*neighbours(crop, 2), *search.cropper.first_crops(live)])
    promising = [each for each in kinds if each.cost < PROMISING * own_on_few.error][:2]
    refined = [search.refined(each, steps=[1]).crop for each in promising]
    test = FramingSearch(Cropper(sample), live, Framing(crop, own), ranked_by)
    # A box from the labels is advised only where no crop that a product could use will do.
    for best in filter(None, map(test.framing, sorted(refined, key=lambda each: isinstance(each, LabelBox)))):
        gap = stats.difference(best.score.estimate, own.estimate, paired=True)
        chance = stats.p_value(best.score.estimate, own.estimate, gap, paired=True)
        if best.score.skill and best.cost < FAR_BETTER * own.error and chance * len(search.tried) < LEVEL:
            return best
    return None


def check_label_boxes(predictor: Predictor, clean: CleanResult) -> AnalysisResult:
    """This always runs. If a crop alone gives the result of a model that locates points, none of it is reliable."""
    live = live_predictor(predictor)
    if live is None or live.preprocessing.crop is None:
        return AnalysisResult()
    from_labels = isinstance(live.preprocessing.crop, LabelBox)
    if not from_labels and (live.needs_whole_clips or not (live.task.locates and live.task.is_built_in)):
        return AnalysisResult()
    sample, own = _sampled(live, clean, TESTED)
    if not from_labels and (own is None or not own.skill):
        return AnalysisResult()  # it has no result that the crop could explain
    outputs = sample.outputs(live)
    fixed = None if outputs is None else sample.score(live.task, outputs.fixed())
    if own is None or fixed is None:
        return AnalysisResult(caveats=[caveat(Code.BOXES_DO_THE_WORK)])
    note = caveat(Code.LABEL_BOXES, metric=own.metric.label, own=own.text, fixed=fixed.text)
    caveats = [] if own.error < FIXED_ANSWER * fixed.error else [caveat(Code.BOXES_DO_THE_WORK)]
    return AnalysisResult(notes=[Note(note, clean.name)] if from_labels else [], caveats=caveats)


def _sampled(live: LivePredictor, clean: CleanResult, count: int) -> tuple[Sample, Score | None]:
    """Some scored samples, and their score from the clean pass."""
    rows, sizes = np.flatnonzero(clean.scorer.scored), clean.clean.sizes
    count = min(count, max(MOST_PIXELS // int(sizes.prod(axis=1).max()), 16))
    # The keys follow the samples, so the order of the rows changes nothing.
    rows = balanced_rows(clean.dataset, count, rows[np.argsort(clean.keys[rows])])
    rows = rows[np.argsort(clean.keys[rows])]
    sample = Sample(clean.name, without_pairs(clean.dataset.select(rows)), clean.people[rows], sizes[rows])
    try:
        return sample, sample.score_predictions(live.task, clean.clean.predictions[rows])
    except InputError:  # as when no one has two images among them
        return sample, None
