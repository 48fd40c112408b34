"""Where shards are run, here or by an executor, and where finished ones are kept so that a run can resume."""

import hashlib
import io
import json
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from auditkit.auditor import shards
from auditkit.auditor.pipeline import Pipeline
from auditkit.auditor.progress import Track, announce
from auditkit.auditor.recheck import agree, predictions_at, spot_positions
from auditkit.auditor.sources import Sources
from auditkit.core.errors import InputError, require
from auditkit.core.writing import replacing
from auditkit.datasets import Dataset
from auditkit.models import Model

IN_FLIGHT = 32
RECHECK_EVERY = 8  # of a stage's kept shards, from the first
P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Job:
    """`work(pipeline, data, advance, *arguments)`, where `data` holds `rows` of a dataset.

    An argument that is an array has a value for each row.
    """

    work: Callable[..., Any]
    rows: np.ndarray
    arguments: tuple[Any, ...]

    def narrowed(self, positions: np.ndarray) -> "Job":
        arguments = (each[positions] if isinstance(each, np.ndarray) else each for each in self.arguments)
        return Job(self.work, self.rows[positions], tuple(arguments))


class StaleWork(Exception):
    """Kept shards differed from fresh ones, and have been removed."""


def restarting(run: Callable[P, T]) -> Callable[P, T]:
    """Start a run over if its kept work proves stale, since earlier stages may have used some of it."""

    @wraps(run)
    def restarted(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return run(*arguments, **options)
        except StaleWork:
            announce("The model no longer gives the results that were kept, so the run starts over.")
        return run(*arguments, **options)

    return restarted


@dataclass(frozen=True)
class Store:
    """A folder of finished shards. Each is filed under the run's `key`, and lists the modules behind it."""

    folder: Path
    key: str
    sources: Sources = field(default_factory=Sources)

    def __post_init__(self) -> None:
        self.sources.loaded()  # before anyone can edit them during the run

    def path(self, dataset: str, job: Job) -> Path:
        digest = hashlib.sha256(repr((dataset, job.work.__name__)).encode() + job.rows.tobytes())
        return self.folder / f"{self.key[:24]}-{digest.hexdigest()[:24]}.shard"

    def discard(self) -> None:
        for path in self.folder.glob(f"{self.key[:24]}-*.shard"):
            path.unlink()

    def save(self, dataset: str, job: Job, result: Any) -> None:
        arrays: dict[str, Any] = {}

        def set_aside(array: Any) -> dict[str, str]:
            arrays[name := str(len(arrays))] = array
            return {"array": name}

        outline = np.frombuffer(json.dumps(result, default=set_aside).encode(), np.uint8)
        sources = np.frombuffer(json.dumps(self.sources.loaded()).encode(), np.uint8)
        with replacing(self.path(dataset, job)) as draft:
            draft.touch(0o600)
            with draft.open("wb") as file:
                np.savez(file, outline=outline, sources=sources, **arrays)

    def load(self, dataset: str, job: Job) -> Any:
        """The result, or None if it is not there, is damaged, or came from code that has changed since."""
        try:
            with np.load(io.BytesIO(self.path(dataset, job).read_bytes())) as arrays:
                if not self.sources.unchanged(json.loads(arrays["sources"].tobytes())):
                    return None
                outline = arrays["outline"].tobytes()
                return json.loads(
                    outline, object_hook=lambda item: arrays[item["array"]] if "array" in item else item
                )
        except Exception:  # damage takes many forms, and the shard can always be worked out again
            return None


@dataclass(frozen=True)
class Crew:
    """An executor, and the pipeline as its workers get it."""

    executor: Executor
    parcel: bytes

    @classmethod
    def of(cls, executor: Any, pipeline: Pipeline) -> "Crew":
        """From a Dask client or any `concurrent.futures` executor."""
        executor = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
        if not isinstance(executor, Executor):
            raise InputError(
                f"Found executor={executor!r}; give a Dask Client or a concurrent.futures executor."
            )
        return cls(executor, packed(pipeline))


def packed(value: Any) -> bytes:
    try:
        return require("cloudpickle", "cluster").dumps(value)
    except (TypeError, pickle.PicklingError, RuntimeError) as error:
        raise InputError(
            f"The model cannot be sent to workers ({error}); give a model file, or load the model inside a function."
        ) from error


def _on_worker(parcel: bytes, channels_last: bool, task: bytes) -> Any:
    pipeline, (job, data) = pickle.loads(parcel), pickle.loads(task)
    pipeline = replace(pipeline, model=pipeline.model.here(channels_last))
    with pipeline.model.evaluating():
        return job.work(pipeline, data, lambda share: None, *job.arguments)


@dataclass(frozen=True)
class Workshop:
    pipeline: Pipeline
    track: Track
    store: Store | None = None
    crew: Crew | None = None

    def run(self, name: str, stage: str, dataset: Dataset, jobs: Sequence[Job]) -> Iterator[tuple[int, Any]]:
        """Each job's number and result, as it finishes."""
        advance = self.track(f"{name}: {stage}", sum(len(job.rows) for job in jobs))
        rechecked = self._recheck(name, stage, dataset, jobs, advance)
        waiting = {}
        for number, job in enumerate(jobs):
            result = self.store.load(name, job) if self.store else None
            if result is None:
                waiting[number] = job
                continue
            if number not in rechecked:
                advance(len(job.rows))
            yield number, result
        for number, result in self._computed(dataset, waiting, advance):
            if self.store:
                self.store.save(name, jobs[number], result)
            yield number, result

    def _recheck(
        self, name: str, stage: str, dataset: Dataset, jobs: Sequence[Job], advance: Any
    ) -> set[int]:
        """Work out some of the kept shards again, and return their numbers if all of them agree.

        No hash sees everything that a model reads, such as its own files and environment variables.
        """
        if self.store is None:
            return set()
        kept = [number for number, job in enumerate(jobs) if self.store.load(name, job) is not None]
        sample = {number: jobs[number] for number in kept[::RECHECK_EVERY]}
        sample |= self._suspects(name, dataset, {n: jobs[n] for n in kept if n not in sample})
        for number, fresh in self._computed(dataset, sample, advance):
            stored = self.store.load(name, jobs[number])
            if stored is None or not agree(stored, fresh):
                self.store.discard()
                raise StaleWork
        if kept:
            announce(
                f"Resuming {name}, {stage}: {len(kept)} of {len(jobs)} shards were kept, "
                f"of which {len(sample)} ran again with the same result."
            )
        return set(sample)

    def _suspects(self, name: str, dataset: Dataset, jobs: dict[int, Job]) -> dict[int, Job]:
        """The kept shards in which a few rows now give other predictions.

        That proves nothing yet, as batches of another size round differently. An attack would magnify that.
        """
        assert self.store is not None
        spots = {
            n: spot_positions(len(job.rows)) for n, job in jobs.items() if job.work is not shards.attacked
        }
        narrowed = {number: jobs[number].narrowed(positions) for number, positions in spots.items()}
        suspects = {}
        for number, fresh in self._computed(dataset, narrowed, lambda count: None):
            stored, positions = self.store.load(name, jobs[number]), spots[number]
            now = predictions_at(fresh, np.arange(len(positions)))
            if stored is None or not agree(predictions_at(stored, positions), now):
                suspects[number] = jobs[number]
        return suspects

    def _computed(self, dataset: Dataset, jobs: dict[int, Job], advance: Any) -> Iterator[tuple[int, Any]]:
        return (self._sent if self.crew else self._here)(dataset, jobs, advance)

    def _here(self, dataset: Dataset, jobs: dict[int, Job], advance: Any) -> Iterator[tuple[int, Any]]:
        for number, job in jobs.items():

            def progress(share: float, count: int = len(job.rows)) -> None:
                advance(share * count)

            yield number, job.work(self.pipeline, dataset.select(job.rows), progress, *job.arguments)

    def _sent(self, dataset: Dataset, jobs: dict[int, Job], advance: Any) -> Iterator[tuple[int, Any]]:
        crew, model = self.crew, self.pipeline.model
        assert crew is not None
        assert isinstance(model, Model)
        queue, running = list(jobs), dict[Future[Any], int]()
        try:
            while queue or running:
                while queue and len(running) < IN_FLIGHT:
                    job = jobs[number := queue.pop(0)]
                    task = packed((job, dataset.select(job.rows).detached()))
                    running[crew.executor.submit(_on_worker, crew.parcel, model.channels_last, task)] = number
                # Successes first, so that they are kept before a failure ends the run.
                for future in sorted(
                    wait(running, return_when=FIRST_COMPLETED).done, key=lambda f: bool(f.exception())
                ):
                    advance(len(jobs[number := running.pop(future)].rows))
                    yield number, future.result()
        finally:
            for future in running:
                future.cancel()
