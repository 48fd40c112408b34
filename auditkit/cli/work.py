"""How `run` gets its work done: on a cluster if asked, and so that it can go on after being stopped."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import echo

from auditkit.auditor.auditor import run_plan
from auditkit.auditor.logs import LogPlan
from auditkit.core.errors import InputError, require
from auditkit.evaluation.work_folder import LOCK, LockedFolder, locked_folder
from auditkit.report import Report

if TYPE_CHECKING:
    from auditkit.auditor.plan import Plan

PATIENCE = 10  # seconds for a scheduler to answer, and then for a worker to join


@contextmanager
def work_folder(report: Path) -> Iterator[LockedFolder | None]:
    """A folder for finished shards, which outlives only a run that stops before its report is saved."""
    folder = report.with_name(f".{report.name}.work")
    if folder.is_symlink() or folder.is_file():
        raise InputError(f"{folder} is in the way of this run's work; remove it, or give --no-resume.")
    with locked_folder(folder) as locked:
        # Shards hold small faces and embeddings, so they are kept from other users and from git.
        folder.chmod(0o700)
        (folder / ".gitignore").write_text("*\n")
        try:
            yield locked
        except BaseException:
            if any(folder.glob("*.shard")):
                echo(f"Finished work is kept in {folder}; the same command goes on from there.", err=True)
            else:
                _remove(folder)
            raise
        _remove(folder)


def _remove(folder: Path) -> None:
    """The lock goes last, as from then on the folder may be another run's."""
    with suppress(OSError):
        for file in sorted(folder.iterdir(), key=lambda file: file.name == LOCK):
            file.unlink()
        folder.rmdir()


def run_resumable(plan: "Plan | LogPlan", folder: LockedFolder | None, **options: Any) -> Report:
    """Run the plan with its shards cached in `folder`, or without a cache if its code cannot be hashed."""
    if isinstance(plan, LogPlan):
        return run_plan(plan)
    from auditkit.evaluation.cache_key import NeedsVersion  # imports torch, which a log does not need

    try:
        return run_plan(plan, **options, resume=folder)
    except NeedsVersion:
        echo(
            "Note: this run cannot be resumed, as some code cannot be hashed; set version in [run].", err=True
        )
    return run_plan(plan, **options)


@contextmanager
def cluster_at(address: str, project: Path) -> Iterator[Any]:
    """A Dask client. The workers lack the user's modules under `project`, so those travel with the model."""
    distributed, cloudpickle = require("distributed", "cluster"), require("cloudpickle", "cluster")
    try:
        client = distributed.Client(address, timeout=PATIENCE)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}); check the address.") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError as error:
            raise InputError(f"The Dask scheduler at {address} has no workers; start some.") from error
        for name, module in list(sys.modules.items()):
            file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
            installed = (
                name.startswith("auditkit")
                or "site-packages" in file.parts
                or file.is_relative_to(sys.base_prefix)
            )
            if file.is_relative_to(project.resolve()) and not installed:
                cloudpickle.register_pickle_by_value(module)
        yield client
