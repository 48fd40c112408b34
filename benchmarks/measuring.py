"""The time and peak memory of some work, in a process of its own."""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import torch

# Called to get ready, which is not timed. It returns the work, or the arguments of an auditkit command.
Setup = Callable[[], Callable[[], object] | list[object]]
GB = 1e9 if sys.platform == "darwin" else 1e9 / 1024  # in the units of ru_maxrss

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["auditkit.auditor", "torchvision"])


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float


def measure(setup: Setup) -> Cost:
    """Work in Python starts with torch imported. A command's time includes the start of Python."""
    with ProcessPoolExecutor(1, _SERVER) as process:
        found = process.submit(_here, setup).result()
    return found if isinstance(found, Cost) else _command(found)


def _here(setup: Setup) -> Cost | list[object]:
    work = setup()
    if isinstance(work, list):
        return work
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return Cost(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / GB)


def _command(arguments: list[object]) -> Cost:
    # A child's peak starts from its parent's, so a bare Python stands between this process and the command.
    between = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code not in (0, 1, 3))"
    )
    command = [sys.executable, "-S", "-c", between, sys.executable, "-m", "auditkit", *map(str, arguments)]
    start = time.perf_counter()
    peak = subprocess.run(
        command, check=True, stdout=subprocess.PIPE, env=os.environ | {"PYTHONPATH": os.getcwd()}
    )
    return Cost(time.perf_counter() - start, int(peak.stdout) / GB)
