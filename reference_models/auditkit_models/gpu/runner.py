"""Runs jobs side by side until a deadline. One small network leaves a GPU idle between its kernels, and a dozen do not.

Each job has a process group of its own, so that it can be stopped at any moment with all that it started.
"""

import multiprocessing
import os
import shutil
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import torch

from .jobs import Job, Workspace
from .results import Results

LOG_TAIL = 3000  # characters of a failed job's log that travel


def finished_jobs(jobs: Sequence[Job], results: Results) -> set[str]:
    summed = (name for job in jobs if job.sums_up and job.name in results.files for name in job.after)
    return {*results.files, *summed}


@dataclass
class Runner:
    """Goes on from `results`, and hands them to `keep` whenever they grow."""

    space: Workspace
    results: Results
    keep: Callable[[Results], None]
    workers: int
    announce: Callable[[str], None] = print
    clock: Callable[[], float] = time.monotonic
    _running: dict[str, tuple[Job, Any]] = field(default_factory=dict)

    def run(self, jobs: Sequence[Job], deadline: float) -> None:
        """Run what has its packs, until `deadline` on the clock. Earlier failures are tried last."""
        shutil.rmtree(self.space.output(""), ignore_errors=True)
        self.space.output("").mkdir(parents=True)
        for job in jobs:
            if job.name in self.results.files:
                self.space.output(job.name).write_bytes(self.results.files[job.name])
        done = finished_jobs(jobs, self.results)
        waiting = [
            job
            for job in sorted(jobs, key=lambda job: job.name in self.results.failures)
            if job.name not in done and all(self.space.packs.path(pack).exists() for pack in job.packs)
        ]
        # The server imports torch once, with what its optimisers load late. It must not touch CUDA, or no fork could.
        os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, "torch._dynamo"])
        self.keep(self.results)
        try:
            while self.clock() < deadline:
                for job in self._startable(waiting):
                    waiting.remove(job)
                    process = context.Process(target=_work, args=(job, self.space, self._scratch(job)))
                    process.start()
                    self._running[job.name] = job, process
                if not self._running:
                    break
                wait([process.sentinel for _, process in self._running.values()], deadline - self.clock())
                self._collect()
        finally:
            for job, process in self._running.values():
                _stop(process)
                self.announce(f"Stopped {job.name}")

    def _startable(self, waiting: Sequence[Job]) -> list[Job]:
        """In order. A job that must be alone holds back all after it."""
        busy = [job for job, _ in self._running.values()]
        started: list[Job] = []
        for job in waiting:
            if not set(job.after) <= set(self.results.files):
                continue
            others = [*busy, *started]
            if len(others) >= self.workers or (others and any(each.alone for each in (job, *others))):
                break
            started.append(job)
        return started

    def _collect(self) -> None:
        for job, process in list(self._running.values()):
            if process.exitcode is None:
                continue
            del self._running[job.name]
            _stop(process)  # whatever it left running
            scratch, files = self._scratch(job), dict(self.results.files)
            failures = {name: log for name, log in self.results.failures.items() if name != job.name}
            if process.exitcode:
                log = (scratch / "log").read_text("utf-8", "replace")
                failures[job.name] = f"{log[-LOG_TAIL:]}Exit code {process.exitcode}"
                news = f"Failed {job.name}:\n{failures[job.name]}"
            else:
                files[job.name] = (scratch / "output").replace(self.space.output(job.name)).read_bytes()
                for name in job.after if job.sums_up else ():
                    del files[name]
                news = f"Finished {job.name}"
            # A failed job's checkpoint may be what failed.
            shutil.rmtree(scratch)
            self.results = Results(self.results.settings, files, failures)
            self.keep(self.results)
            self.announce(news)

    def _scratch(self, job: Job) -> Path:
        folder = self.space.folder / "unfinished" / job.name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "log").touch()
        return folder


def _work(job: Job, space: Workspace, scratch: Path) -> None:
    os.setpgid(0, 0)
    with (scratch / "log").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    job.action(space, scratch / "output")


def _stop(process: Any) -> None:
    process.kill()
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.join()
