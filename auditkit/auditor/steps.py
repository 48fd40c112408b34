"""The order of an audit's steps, from its plan to its report."""

import os
from typing import Any

from auditkit.auditor.analyse import analyse, read_unscored_data
from auditkit.auditor.build import build_report
from auditkit.auditor.evaluate import evaluate, shard_cache
from auditkit.auditor.plan import Plan
from auditkit.auditor.preflight import preflight
from auditkit.auditor.schedule import scheduled
from auditkit.core.progress import progress_bars
from auditkit.evaluation.runner import ShardRunner, WorkerPool, restart_if_stale
from auditkit.evaluation.work_folder import locked_folder
from auditkit.report import Report


@restart_if_stale
def run_steps(
    plan: Plan,
    *,
    resume: str | os.PathLike[str] | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> Report:
    """Preflight, evaluate, analyse and build. The other arguments are those of `Auditor.run`."""
    predictor = plan.predictor
    if not predictor.reads_pixels:  # looking outputs up is quicker than caching or sending them
        resume = executor = None
    workers = None if executor is None else WorkerPool.of(executor, predictor)
    with (
        locked_folder(resume) as folder,
        predictor.running(max(map(len, plan.datasets.values()))),
        progress_bars(progress) as track,
    ):
        checked = preflight(plan)
        cache = None if folder is None else shard_cache(plan, checked, folder.path)
        unscored = read_unscored_data(plan)
        runner = ShardRunner(predictor, track, cache, workers)
        with scheduled(plan, checked, cache, workers is None, progress) as strides:
            results = evaluate(plan, checked, runner, len(unscored.training.images) > 0, strides)
            analyses = [analyse(plan, result, unscored) for result in results]
    return build_report(plan, results, analyses, [*checked.notes, *unscored.notes], unscored.pool)
