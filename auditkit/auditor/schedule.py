"""Between the preflight and the evaluation: the threads, the expected time, and the cut of slow default stages."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from auditkit.auditor.plan import Plan
from auditkit.auditor.preflight import Preflight
from auditkit.core.caveats import Code
from auditkit.core.progress import announce, shows_progress
from auditkit.core.writing import replacing
from auditkit.evaluation.cache import ShardCache
from auditkit.evaluation.cores import usable_cores, using_cores
from auditkit.evaluation.isolation import copies_are_independent
from auditkit.evaluation.memory import returning_large_blocks
from auditkit.evaluation.model_copies import library_threads
from auditkit.evaluation.workload import Cost, chosen_strides, expected_seconds, forecast, measure_costs
from auditkit.models.fusing import fused
from auditkit.models.predictor import live_predictor

LARGEST_THREADED_INPUT = 2**19  # pixels
ANNOUNCED_SECONDS = 10  # from which the expected time is printed without a terminal too
REMEMBERED_SECONDS = 60  # a quicker run is too far from any cut for a busier machine to bring one


@contextmanager
def scheduled(
    plan: Plan, checked: Preflight, cache: ShardCache | None, local: bool, progress: bool | None
) -> Iterator[Mapping[str, int]]:
    """A context with worker threads. It gives, for each stage that is cut, one of how many samples that takes.

    A run that is not `local` has an executor, whose speed is unknown here, so it is neither timed nor cut.
    """
    previews = checked.previews.values()
    pixels = max((image[..., 0].size for preview in previews for image in preview.images), default=1)
    # A model that is random or keeps state must see the images in one order.
    repeatable = all(each.code != Code.NOT_REPEATABLE for each in checked.caveats)
    # An attack on a whole frame takes half a gigabyte, and its operations are large enough for torch's threads.
    whole_frames = any(math.prod(each.inputs.input_map.size) > LARGEST_THREADED_INPUT for each in previews)
    cores, perturbations = usable_cores(), [*plan.attacks, *plan.corruptions]
    with (
        returning_large_blocks() if whole_frames and plan.predictor.reads_pixels else nullcontext(),
        _fused(plan, checked) if repeatable and not whole_frames else nullcontext(),
        using_cores(
            plan.predictor, perturbations, pixels, local and repeatable and not whole_frames
        ) as threads,
    ):
        costs, strides = _costs(plan, checked, threads, repeats=1) if local else [], _remembered(cache)
        if strides is None or not local:
            if chosen_strides(costs, plan.may_cut):  # one slow moment must not decide that
                costs = _costs(plan, checked, threads, repeats=3)
            strides = chosen_strides(costs, plan.may_cut)
        strides = {stage: stride for stage, stride in strides.items() if stage in plan.may_cut}
        seconds = expected_seconds(costs, strides)
        if cache and plan.may_cut and (strides or seconds > REMEMBERED_SECONDS):
            with replacing(cache.strides_path) as draft:
                draft.write_text(json.dumps(strides))
        if costs and progress is not False and (shows_progress(progress) or seconds > ANNOUNCED_SECONDS):
            announce(forecast(costs, strides))
        # A network that gives the features runs on this thread alone, so it keeps torch's threads.
        with library_threads(cores) if threads > 1 and plan.settings.features != "pixels" else nullcontext():
            yield strides


def _fused(plan: Plan, checked: Preflight) -> AbstractContextManager[None]:
    live = live_predictor(plan.predictor)
    if live is None or not live.differentiable or not copies_are_independent(live.model.network.forward):
        return nullcontext()
    return fused(live, next(iter(checked.previews.values())).inputs.pixels[:4])


def _costs(plan: Plan, checked: Preflight, threads: int, repeats: int) -> list[Cost]:
    live = live_predictor(plan.predictor)
    if live is None:
        return []
    work = plan.attacks, plan.corruptions, plan.settings.max_perturbed, plan.fewest_people
    return [
        cost
        for name, dataset in plan.datasets.items()
        for cost in measure_costs(live, dataset, checked.previews[name], *work, threads, repeats)
    ]


def _remembered(cache: ShardCache | None) -> dict[str, int] | None:
    """The cut of the run that is resumed, whose shards would not fit another."""
    with suppress(OSError, ValueError):
        return None if cache is None else json.loads(cache.strides_path.read_text())
    return None
