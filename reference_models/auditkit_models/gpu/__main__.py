"""python -m auditkit_models.gpu pack, run and install, from the repository's root."""

import hashlib
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated, TypeAlias

import torch
from typer import Argument, Exit, Option, Typer, echo

from auditkit.core.errors import InputError, unknown

from ..experiments.public_data import from_folder
from ..experiments.sources import SOURCES
from .install import install as install_results
from .jobs import CUDA_TESTS, Job, Workspace, all_jobs
from .packs import MEGABYTES, Packs
from .results import INDEX, Results, Settings, load_results
from .runner import Runner, finished_jobs

FOLDER = Path("out/gpu")
RESERVE = 20  # seconds of the limit, for starting Python and for stopping
Data: TypeAlias = Annotated[Path, Argument(help="The folder that holds the original datasets.")]
PackFolder: TypeAlias = Annotated[Path, Option(help="The folder of packs.")]
ResultFolder: TypeAlias = Annotated[Path, Option(help="The folder of results.")]
Only: TypeAlias = Annotated[
    list[str] | None, Option(help="Only these jobs, such as 'model-*'; may be repeated.")
]

app = Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, help=__doc__)


@app.command()
def pack(data: Data, packs: PackFolder = FOLDER / "packs", only: Only = None) -> None:
    """Pack the data beforehand, one file for each dataset."""
    store, load = Packs(packs), from_folder(data)
    for name in dict.fromkeys(name for job in _chosen(Settings(), only) for name in job.packs):
        store.write(name, load)
        path = store.path(name)
        size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
        echo(f"Wrote {path}: {size / 1e6:.1f} MB")


@app.command()
def run(
    minutes: Annotated[float, Option(min=0, help="The command ends within this time.")] = 9.5,
    packs: PackFolder = FOLDER / "packs",
    results: ResultFolder = FOLDER / "results",
    resume: Annotated[Path | None, Option(help="Go on from the results in this other folder.")] = None,
    scratch: Annotated[Path, Option(help="Keeps checkpoints, which stay on this machine.")] = FOLDER
    / "scratch",
    only: Only = None,
    workers: Annotated[int | None, Option(min=1, help="Jobs side by side; by default, one a core.")] = None,
    device: Annotated[str, Option(help="cuda or cpu.")] = "cuda",
    longer: Annotated[int, Option(min=1, help="Train the bundled models this many times as long.")] = 2,
    rehearsal: Annotated[bool, Option("--rehearsal", help="Slim networks, one epoch and one seed.")] = False,
) -> None:
    """Run the jobs whose packs are here, in order of worth. Repeat the command to go on."""
    deadline = time.monotonic() + 60 * minutes - RESERVE
    if device not in ("cuda", "cpu"):
        raise unknown("device", device, ["cuda", "cpu"])
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("Found no GPU; to try the jobs without one, give --device cpu --rehearsal.")
    settings = Settings(device, longer, rehearsal)
    jobs, earlier = _chosen(settings, only), _earlier(settings, results, resume)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    own = scratch / hashlib.sha256(repr(settings).encode()).hexdigest()[:8]
    space = Workspace(settings, Packs(packs.resolve()), own.resolve())
    runner = Runner(
        space, earlier, lambda now: now.save(results), workers or min(os.cpu_count() or 1, 16), echo
    )
    runner.run(jobs, deadline)
    _show_remaining(jobs, runner.results)
    raise Exit(1 if any(job.name in runner.results.failures for job in jobs) else 0)


@app.command()
def install(
    data: Data,
    results: ResultFolder = FOLDER / "results",
    into: Annotated[Path | None, Option(help="The repository's root; by default, this folder.")] = None,
    accept: Annotated[
        list[str] | None, Option(help="Install this model though it is worse; may be repeated.")
    ] = None,
) -> None:
    """Check the results on the original data, write the cards, and put in place what is no worse."""
    found = load_results(results)
    for name in set(accept or ()) - set(SOURCES):
        raise unknown("model", name, SOURCES)
    if found.settings.rehearsal and into is None:
        raise InputError("These results are a rehearsal's; name a spare folder for them with --into.")
    if into is None and not Path("reference_models").is_dir():
        raise InputError("This is not the repository's root; go there, or name it with --into.")
    refused = bool(found.failures)
    for verdict in install_results(found, from_folder(data), into or Path(), accept or ()):
        refused = refused or bool(verdict.objections)
        echo(
            f"Left out {verdict.name}: {'; '.join(verdict.objections)}."
            if verdict.objections
            else f"Installed {verdict.name}"
        )
    for name, log in found.failures.items():
        echo(f"Failed {name}:\n{log}")
    if CUDA_TESTS not in found.files or found.settings.device != "cuda":  # on a CPU they are only skipped
        echo("The CUDA tests have not passed.")
    _show_remaining(all_jobs(found.settings), found)
    raise Exit(1 if refused else 0)


def _chosen(settings: Settings, patterns: Sequence[str] | None) -> list[Job]:
    """The jobs that match, with those that they wait for."""
    jobs = all_jobs(settings)
    wanted: set[str] = set()
    for pattern in patterns or ["*"]:
        matching = {job.name for job in jobs if fnmatch(job.name, pattern)}
        if not matching:
            raise unknown("job", pattern, [job.name for job in jobs if "-trial" not in job.name])
        wanted |= matching
    for job in reversed(jobs):
        wanted.update(job.after if job.name in wanted else ())
    return [job for job in jobs if job.name in wanted]


def _earlier(settings: Settings, results: Path, resume: Path | None) -> Results:
    """What is already finished, in either folder."""
    joined = Results(settings, {}, {})
    for folder in [*([resume] if resume else []), *([results] if (results / INDEX).exists() else [])]:
        found = load_results(folder)
        if found.settings != settings:
            raise InputError(
                f"{folder} was made with {found.settings}; repeat those options, or choose another folder."
            )
        files = {**joined.files, **found.files}
        failures = {
            name: log for name, log in {**joined.failures, **found.failures}.items() if name not in files
        }
        joined = Results(settings, files, failures)
    return joined


def _show_remaining(jobs: Sequence[Job], results: Results) -> None:
    done = finished_jobs(jobs, results)
    left = Counter(job.packs for job in jobs if job.name not in done)
    echo(f"{len(jobs) - left.total()} of {len(jobs)} jobs are finished.")
    for packs, count in left.items():
        size = sum(MEGABYTES[name] for name in packs)
        echo(f"  {count} left, with " + (f"{', '.join(packs)} (at most {size:g} MB)" if packs else "no data"))


if __name__ == "__main__":
    try:
        app()
    except InputError as error:
        echo(f"Error: {error}", err=True)
        sys.exit(2)
