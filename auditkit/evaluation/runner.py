"""`ShardRunner`: runs shards here or on an executor, and resumes from those in a cache."""

import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import nullcontext
from dataclasses import dataclass
from functools import wraps
from itertools import chain
from typing import Any, ParamSpec, TypeVar

import numpy as np

from auditkit.core.errors import InputError, require
from auditkit.core.progress import Advance, Track, announce
from auditkit.datasets import Dataset
from auditkit.evaluation.cache import ShardCache, agree, predictions_at
from auditkit.evaluation.clips import ClipFrames
from auditkit.evaluation.cores import using_cores
from auditkit.models.fusing import Fused, fused
from auditkit.models.predictor import Predictor
from auditkit.models.threads import spread_model

IN_FLIGHT = 32
SHARDS_AT_ONCE = (
    2  # on threads, which share each shard's pieces; the second keeps them busy as the first ends
)
SPOT_ROWS = 16  # of each other cached shard, which are predicted again
RECHECK_EVERY = 8  # of a stage's cached shards, from the first
# Held while a worker runs a model with state. The copies that a pool of threads gets may still share a global.
_STATE_LOCK = threading.Lock()
P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Job:
    """`work(predictor, data, advance, *arguments)`, where `data` holds `rows` of a dataset.

    An argument that is an array or `ClipFrames` has a value for each row.
    """

    work: Callable[..., Any]
    rows: np.ndarray
    arguments: tuple[Any, ...]
    spots: np.ndarray | None = None  # positions in `rows` whose predictions are the same without the others

    @classmethod
    def spot_checked(
        cls,
        work: Callable[..., Any],
        rows: np.ndarray,
        arguments: tuple[Any, ...],
        predictor: Predictor,
        frames: ClipFrames,
    ) -> "Job":
        """With a few spots, spread evenly or, for a model that sees earlier frames, at the start of a clip."""
        spread = np.linspace(0, len(rows) - 1, min(len(rows), SPOT_ROWS)).astype(int)
        spots = np.sort(frames[rows].order[:SPOT_ROWS]) if predictor.needs_whole_clips else spread
        return cls(work, rows, arguments, spots)

    def narrowed(self, positions: np.ndarray) -> "Job":
        arguments = (
            each[positions] if isinstance(each, np.ndarray | ClipFrames) else each for each in self.arguments
        )
        return Job(self.work, self.rows[positions], tuple(arguments))


class StaleCache(Exception):
    """Cached shards differed from fresh ones, and have been removed."""


def restart_if_stale(run: Callable[P, T]) -> Callable[P, T]:
    """Start a run over if its cache proves stale, since earlier stages may have used some of it."""

    @wraps(run)
    def restarted(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return run(*arguments, **options)
        except StaleCache:
            announce("The model no longer gives the results that were kept, so the run starts over.")
        return run(*arguments, **options)

    return restarted


@dataclass(frozen=True)
class WorkerPool:
    """An executor, and the predictor as its workers get it."""

    executor: Executor
    pickled: bytes

    @classmethod
    def of(cls, executor: Any, predictor: Predictor) -> "WorkerPool":
        """From a Dask client or any `concurrent.futures` executor."""
        executor = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
        if not isinstance(executor, Executor):
            raise InputError(
                f"Found executor={executor!r}; give a Dask Client or a concurrent.futures executor."
            )
        return cls(executor, _pickle(predictor))


def _pickle(value: Any) -> bytes:
    try:
        return require("cloudpickle", "cluster").dumps(value)
    except (TypeError, pickle.PicklingError, RuntimeError) as error:
        raise InputError(
            f"The model cannot be sent to workers ({error}); give a model file, or load the model inside a function."
        ) from error


def _run_job(pickled: bytes, channels_last: bool, fuse: bool, task: bytes) -> Any:
    predictor, (job, data) = pickle.loads(pickled), pickle.loads(task)
    predictor = predictor.on_this_machine(channels_last)
    alone = _STATE_LOCK if predictor.model.keeps_state else nullcontext()
    with (
        alone,
        predictor.model.evaluating(),
        fused(predictor, None) if fuse else nullcontext(),
        using_cores(predictor),
    ):
        return job.work(predictor, data, lambda share: None, *job.arguments)


@dataclass(frozen=True)
class ShardRunner:
    """Runs the jobs of each stage, and takes those that are cached on trust only after a spot check."""

    predictor: Predictor
    track: Track
    cache: ShardCache | None = None
    workers: WorkerPool | None = None

    def run(self, name: str, stage: str, dataset: Dataset, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        """Each job's number and result, as it finishes. Worker threads start on the first jobs at once."""
        advance = self.track(f"{name}: {stage}", sum(len(job.rows) for job in jobs))
        cache = self.cache
        kept = [number for number, job in enumerate(jobs) if cache and cache.load(name, job) is not None]
        rechecked = self._recheck(name, stage, dataset, jobs, kept, advance)
        waiting = {number: jobs[number] for number in sorted(set(range(len(jobs))) - set(kept))}
        computed = self._computed(dataset, waiting, advance)

        def results() -> Iterator[tuple[int, Any]]:
            lost = {}  # since they were checked
            for number in kept:
                result = cache.load(name, jobs[number]) if cache else None
                if result is None:
                    lost[number] = jobs[number]
                    continue
                if number not in rechecked:
                    advance(len(jobs[number].rows))
                yield number, result
            for number, result in chain(computed, self._computed(dataset, lost, advance)):
                if cache:
                    cache.save(name, jobs[number], result)
                yield number, result

        return results()

    def _recheck(
        self, name: str, stage: str, dataset: Dataset, jobs: Sequence[Job], kept: list[int], advance: Advance
    ) -> set[int]:
        """Work out some of the cached shards again, and return their numbers if all of them agree.

        No hash sees everything that a model reads, such as its own files and environment variables.
        """
        if self.cache is None:
            return set()
        sample = {number: jobs[number] for number in kept[::RECHECK_EVERY]}
        sample |= self._suspects(name, dataset, {n: jobs[n] for n in kept if n not in sample})
        for number, fresh in self._computed(dataset, sample, advance):
            cached = self.cache.load(name, jobs[number])
            if cached is None or not agree(cached, fresh):
                self.cache.discard()
                raise StaleCache
        if kept:
            announce(
                f"Resuming {name}, {stage}: {len(kept)} of {len(jobs)} shards were kept, "
                f"of which {len(sample)} ran again with the same result."
            )
        return set(sample)

    def _suspects(self, name: str, dataset: Dataset, jobs: dict[int, Job]) -> dict[int, Job]:
        """The cached shards in which a few rows now give other predictions.

        That proves nothing yet, as batches of another size round differently. An attack would magnify that.
        """
        assert self.cache is not None
        spots = {number: job.spots for number, job in jobs.items() if job.spots is not None}
        narrowed = {number: jobs[number].narrowed(positions) for number, positions in spots.items()}
        suspects = {}
        for number, fresh in self._computed(dataset, narrowed, lambda count: None):
            cached, positions = self.cache.load(name, jobs[number]), spots[number]
            now = predictions_at(fresh, np.arange(len(positions)))
            if cached is None or not agree(predictions_at(cached, positions), now):
                suspects[number] = jobs[number]
        return suspects

    def _computed(
        self, dataset: Dataset, jobs: dict[int, Job], advance: Advance
    ) -> Iterator[tuple[int, Any]]:
        return (self._on_workers if self.workers else self._here)(dataset, jobs, advance)

    def _here(self, dataset: Dataset, jobs: dict[int, Job], advance: Advance) -> Iterator[tuple[int, Any]]:
        def work(job: Job) -> Any:
            data = dataset.select(job.rows)
            return job.work(
                self.predictor, data, lambda share: advance(share * len(job.rows)), *job.arguments
            )

        return zip(jobs, spread_model(work, jobs.values(), SHARDS_AT_ONCE), strict=True)

    def _on_workers(
        self, dataset: Dataset, jobs: dict[int, Job], advance: Advance
    ) -> Iterator[tuple[int, Any]]:
        workers, model = self.workers, self.predictor.model
        assert workers is not None
        tuning = model.channels_last, isinstance(model.network.forward, Fused)
        queue, running = list(jobs), dict[Future[Any], int]()
        try:
            while queue or running:
                while queue and len(running) < IN_FLIGHT:
                    number = queue.pop(0)
                    job = jobs[number]
                    task = _pickle((job, dataset.select(job.rows).detached()))
                    running[workers.executor.submit(_run_job, workers.pickled, *tuning, task)] = number
                # Successes first, so that they are kept before a failure ends the run.
                for future in sorted(
                    wait(running, return_when=FIRST_COMPLETED).done, key=lambda f: bool(f.exception())
                ):
                    number = running.pop(future)
                    advance(len(jobs[number].rows))
                    yield number, future.result()
        finally:
            for future in running:
                future.cancel()
