"""Where shards are run, here or by an executor, and where finished ones are kept so that a run can resume."""

import hashlib
import io
import json
import pickle
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from auditkit.auditor.pipeline import Pipeline
from auditkit.auditor.progress import Track
from auditkit.datasets import Dataset
from auditkit.errors import InputError, require
from auditkit.models import Model
from auditkit.writing import replacing

IN_FLIGHT = 32


@dataclass(frozen=True, eq=False)
class Job:
    """`work(pipeline, data, advance, *arguments)`, where `data` holds `rows` of a dataset."""

    work: Callable[..., Any]
    rows: np.ndarray
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Store:
    """A folder of finished shards. `key` stands for everything that their results depend on."""

    folder: Path
    key: str

    def path(self, dataset: str, job: Job) -> Path:
        digest = hashlib.sha256(repr((self.key, dataset, job.work.__name__)).encode() + job.rows.tobytes())
        return self.folder / f"{digest.hexdigest()[:32]}.shard"

    def save(self, dataset: str, job: Job, result: Any) -> None:
        arrays: dict[str, Any] = {}

        def set_aside(array: Any) -> dict[str, str]:
            arrays[name := str(len(arrays))] = array
            return {"array": name}

        outline = np.frombuffer(json.dumps(result, default=set_aside).encode(), np.uint8)
        with replacing(self.path(dataset, job)) as draft, draft.open("wb") as file:
            np.savez(file, outline=outline, **arrays)

    def load(self, dataset: str, job: Job) -> Any:
        """The result, or None if it is not there, or is damaged and has to be worked out again."""
        try:
            with np.load(io.BytesIO(self.path(dataset, job).read_bytes())) as arrays:
                outline = arrays["outline"].tobytes()
                return json.loads(
                    outline, object_hook=lambda item: arrays[item["array"]] if "array" in item else item
                )
        except (FileNotFoundError, zipfile.BadZipFile, EOFError, KeyError, ValueError):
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
        waiting = {}
        for number, job in enumerate(jobs):
            if self.store and (result := self.store.load(name, job)) is not None:
                advance(len(job.rows))
                yield number, result
            else:
                waiting[number] = job
        for number, result in (self._sent if self.crew else self._here)(dataset, waiting, advance):
            if self.store:
                self.store.save(name, jobs[number], result)
            yield number, result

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
