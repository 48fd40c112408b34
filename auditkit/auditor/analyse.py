"""Step 4, the analyses: which of them run on each dataset's results, and what each takes from another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from auditkit.analyses import Analysis, AnalysisResult
from auditkit.analyses.collection import AuditedSample, Pool, read_pool, sample_audited
from auditkit.analyses.coverage import measure_coverage, training_features
from auditkit.analyses.data_quality import check_data
from auditkit.analyses.examples import example_rows, make_examples
from auditkit.analyses.features import dataset_features
from auditkit.analyses.framing import check_framing, check_label_boxes
from auditkit.analyses.layouts import lay_out, principal_plane
from auditkit.analyses.leakage import Training, find_leakage, read_training, unchecked_leakage
from auditkit.analyses.pictures import picture_table
from auditkit.analyses.saliency import measure_saliency
from auditkit.analyses.thumbnails import make_thumbnails
from auditkit.analyses.traits import measure_traits
from auditkit.analyses.weak_regions import MeasuredRegion, RegionFinder, WeakRegions
from auditkit.auditor.plan import Plan
from auditkit.core.caveats import Code, Note, caveat
from auditkit.evaluation.results import CleanResult, DatasetResult
from auditkit.models.predictor import live_predictor
from auditkit.models.threads import spread
from auditkit.report.schema import TABLES

NEED_FEATURES = {Analysis.WEAK_REGIONS, Analysis.LAYOUTS, Analysis.COVERAGE, Analysis.COLLECTION}


@dataclass(frozen=True, eq=False)
class UnscoredData:
    """What the analyses need of the training data and the pool."""

    training: Training
    training_features: np.ndarray | None
    pool: Pool | None
    notes: Sequence[Note]  # on what the analyses cannot cover


@dataclass(frozen=True, eq=False)
class DatasetAnalyses:
    results: Sequence[AnalysisResult]
    audited: AuditedSample | None  # what a pool is compared with


def read_unscored_data(plan: Plan) -> UnscoredData:
    """This comes before the evaluation, so that a fault in these datasets costs no long run."""
    wanted, task = plan.analyses, plan.predictor.task
    pool = plan.pool if Analysis.COLLECTION in wanted else None
    training, features = Training(), None
    off = set(Analysis) - wanted - {Analysis.WEAK_REGIONS}  # which has a note for each dataset
    limits = [caveat(Code.ANALYSIS_OFF, analysis=str(each)) for each in sorted(off)]
    if Analysis.LEAKAGE in wanted:
        limits += unchecked_leakage(task, plan.train, plan.trained_on)
    if Analysis.SALIENCY in wanted and not plan.predictor.differentiable:
        limits.append(caveat(Code.SALIENCY_NEEDS_GRADIENTS))
    if Analysis.LEAKAGE in wanted or pool is not None:
        training = read_training(task, plan.train, plan.trained_on)
    if Analysis.COVERAGE in wanted and plan.train:
        features = training_features(plan.encoder, plan.train, plan.settings.seed)
    candidates = None if pool is None else read_pool(plan.encoder, pool, training)
    return UnscoredData(training, features, candidates, [Note(each) for each in limits])


def analyse(plan: Plan, result: DatasetResult, unscored: UnscoredData) -> DatasetAnalyses:
    """Run the plan's analyses on one dataset."""
    wanted, task, clean = plan.analyses, plan.predictor.task, result.clean
    # Worker threads start on these two at once.
    measuring = spread(
        partial(measure_traits, predictor=plan.predictor), [clean] * (Analysis.TRAITS in wanted)
    )
    plane = spread(principal_plane, [clean] * (Analysis.LAYOUTS in wanted))
    results = [_leakage(plan, clean, unscored.training), check_data(clean, plan.predictor.preprocessing)]
    results.append(check_label_boxes(plan.predictor, clean))
    if Analysis.FRAMING in wanted:
        results.append(check_framing(plan.predictor, clean))
    caveats = [*result.caveats, *(each for analysis in results for each in analysis.caveats)]
    if plan.encoder.own:
        caveats.append(caveat(Code.OWN_FEATURES))

    features = dataset_features(plan.encoder, plan.predictor, clean) if wanted & NEED_FEATURES else None
    finder = RegionFinder(task, result, features) if features and Analysis.WEAK_REGIONS in wanted else None
    traits = next(measuring, pd.DataFrame(index=range(len(clean.dataset))))
    weak = finder.find(traits, caveats, len(plan.datasets)) if finder else WeakRegions.switched_off(clean)
    layouts = pd.DataFrame(columns=TABLES["layouts"])
    if features and Analysis.LAYOUTS in wanted:
        layouts = lay_out(clean, plan.layouts, next(plane), features, weak.plane)
    results += [
        AnalysisResult(columns={str(name): values.to_numpy() for name, values in traits.items()}),
        weak.result,
        AnalysisResult({"layouts": layouts}),
    ]
    if features and unscored.training_features is not None:
        results.append(measure_coverage(clean, features, unscored.training_features))
    results += _saliency_and_pictures(plan, result, layouts, weak.regions)
    audited = sample_audited(task, clean, features, weak.numbers) if features and unscored.pool else None
    return DatasetAnalyses(results, audited)


def _leakage(plan: Plan, clean: CleanResult, training: Training) -> AnalysisResult:
    if Analysis.LEAKAGE in plan.analyses:
        return find_leakage(plan.predictor.task, clean, training)
    # No check may pass because leakage that could have been found was not looked for.
    caveats = [caveat(Code.LEAKAGE_OFF)] if plan.train or plan.trained_on else []
    return AnalysisResult(columns={"leaked": np.zeros(len(clean.dataset), bool)}, caveats=caveats)


def _saliency_and_pictures(
    plan: Plan, result: DatasetResult, layouts: pd.DataFrame, regions: Sequence[MeasuredRegion]
) -> list[AnalysisResult]:
    wanted, faces, live = plan.analyses, plan.settings.faces, live_predictor(plan.predictor)
    results, shown = [], example_rows(result)
    if Analysis.SALIENCY in wanted and live is not None and live.differentiable and live.task.has_loss:
        saliency, rows = measure_saliency(live, result.clean, regions, faces, plan.settings.public)
        results, shown = [saliency], np.concatenate([shown, rows])
    if faces == "none" or not wanted & {Analysis.THUMBNAILS, Analysis.EXAMPLES}:
        return results
    thumbnails = make_thumbnails(plan.predictor, result.clean, faces, layouts, regions, shown)
    pictures = list(thumbnails.pictures) if Analysis.THUMBNAILS in wanted else []
    if Analysis.EXAMPLES in wanted:
        blurred = thumbnails.blurred if faces == "blur" else None
        pictures += make_examples(plan.predictor, result, plan.corruptions, blurred)
    return [*results, AnalysisResult({"pictures": picture_table(pictures)})]
