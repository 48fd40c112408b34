"""Every job, in order of worth: the CUDA tests, the bundled models, the benchmarks, and the papers' experiments."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from auditkit.report import compare, load_report

from ..cards import with_card
from ..experiments import Experiment, haq, hollosi, hollosi_tables
from ..experiments.bundle import folds_of, stages_of, trained
from ..experiments.haq import MODELS, PLAIN
from ..experiments.hollosi import ATTACKS, NETWORKS
from ..experiments.sources import SOURCES
from ..networks.pretrained import BACKBONES
from ..training import RECIPES, Recipe
from ..training.trainer import describe_hardware
from .packs import BACKBONE, Packs
from .results import Settings

CUDA_TESTS = "cuda-tests"
SEEDS = 3
BENCHMARKS = {
    "attack_speed": True,
    "default_audit": True,
    "routing": False,
}  # and whether each takes --device
BENCHMARK_SECONDS = 240
HAQ: dict[str, dict[str, Any]] = {
    "lfw": {"centre": 0.5},
    "pointing04": {"hold_out": "series=2", "by": "pan"},
    "yaleb": {"by": "azimuth", "align": "none"},
}


@dataclass(frozen=True)
class Workspace:
    """`folder` has the finished jobs' files, and checkpoints, which are too large to travel."""

    settings: Settings
    packs: Packs
    folder: Path

    def output(self, job: str) -> Path:
        return self.folder / "finished" / job


@dataclass(frozen=True)
class Job:
    """`action` writes one file. The job waits for those named in `after`; if it `sums_up`, their files are dropped."""

    name: str
    action: Callable[[Workspace, Path], None]
    packs: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    alone: bool = False  # it measures time, so nothing may run beside it
    sums_up: bool = False


@dataclass(frozen=True)
class Command:
    """An action that runs a program, and keeps what it prints under a line on the hardware."""

    arguments: Sequence[str]
    seconds: float | None = None

    def __call__(self, space: Workspace, output: Path) -> None:
        done = subprocess.run(self.arguments, stdout=subprocess.PIPE, encoding="utf-8", timeout=self.seconds)
        print(done.stdout, flush=True)
        done.check_returncode()
        output.write_text(f"{describe_hardware(torch.device(space.settings.device))}\n{done.stdout}", "utf-8")


def all_jobs(settings: Settings) -> list[Job]:
    jobs = [Job(CUDA_TESTS, _cuda_tests)]
    for name, source in SOURCES.items():
        recipe = RECIPES[name]
        packs = (*source.folders, BACKBONE) if "backbone" in recipe.options else source.folders
        after = (model_job(recipe.crop),) if recipe.crop else ()
        jobs += [
            Job(model_job(name, fold), partial(_model, name, fold), packs, after) for fold in folds_of(name)
        ]
    jobs += [_benchmark(name, settings.device) for name in BENCHMARKS]
    for seed in range(1 if settings.rehearsal else SEEDS):
        jobs += _experiment_jobs("hollosi", "muct15", seed, len(NETWORKS))
        for dataset, options in HAQ.items():
            aligned = options.get("align") != "none"
            count = sum(aligned or title != PLAIN for title in MODELS)
            jobs += _experiment_jobs(
                "haq", dataset, seed, count, (model_job("landmarks5-cnn"),) if aligned else ()
            )
    for seed in range(1 if settings.rehearsal else SEEDS):
        jobs += _experiment_jobs("hollosi_tables", "muct15", seed, len(NETWORKS) * (1 + len(ATTACKS)))
    return jobs


def model_job(name: str, fold: int = 0) -> str:
    return f"model-{name}-fold{fold}"


def scaled_stages(name: str, settings: Settings) -> list[Recipe]:
    return [
        replace(each, epochs=1 if settings.rehearsal else each.epochs * settings.longer)
        for each in stages_of(name)
    ]


def _cuda_tests(space: Workspace, output: Path) -> None:
    # Only the files that have such tests, as the dashboard's cannot be imported without Dash.
    files = [
        str(path) for path in sorted(Path("tests").rglob("test_*.py")) if b"mark.cuda" in path.read_bytes()
    ]
    if not files:
        raise FileNotFoundError("There are no CUDA tests under tests/; run from the repository's root.")
    options = ["-q", "-m", "cuda", "-p", "no:cacheprovider", "--disable-warnings", "--tb=short"]
    Command([sys.executable, "-m", "pytest", *options, *files])(space, output)


def _benchmark(name: str, device: str) -> Job:
    options = ["--device", device] if BENCHMARKS[name] else []
    command = Command([sys.executable, "-m", f"benchmarks.{name}", *options], BENCHMARK_SECONDS)
    return Job(f"benchmark-{name}", command, alone=True)


def _model(name: str, fold: int, space: Workspace, output: Path) -> None:
    os.environ[BACKBONES] = str(space.packs.path(BACKBONE))
    stages = scaled_stages(name, space.settings)
    if stages[0].crop:
        stages = [replace(each, crop=_aligner(space, output)) for each in stages]
    training = space.packs.training_part(name, fold)
    model = trained(name, stages, training, output.with_suffix(".resume"), device=space.settings.device)
    with_card(model, recompressed=space.packs.recompressed(SOURCES[name].folders)).save(output)


def _aligner(space: Workspace, output: Path) -> str:
    """The newly trained landmarks, under the name by which a card calls them."""
    path = output.with_name("landmarks5-cnn.safetensors")
    path.write_bytes(space.output(model_job("landmarks5-cnn")).read_bytes())
    return str(path)


def _experiment_jobs(
    kind: str, dataset: str, seed: int, count: int, after: tuple[str, ...] = ()
) -> Iterator[Job]:
    """A job for each trial, so that they train side by side, and one that makes the tables."""
    name, build = f"{kind}-{dataset}-seed{seed}", partial(_experiment, kind, dataset, seed)
    trials = tuple(f"{name}-trial{number}" for number in range(count))
    for number, trial in enumerate(trials):
        yield Job(trial, partial(_trial, build, number), (dataset,), after)
    yield Job(name, partial(_tables, build, trials), (dataset,), trials, sums_up=True)


def _experiment(kind: str, dataset: str, seed: int, space: Workspace, output: Path) -> Experiment:
    data, settings = space.packs.load(dataset), space.settings
    shared: dict[str, Any] = {"paper": not settings.rehearsal, "seed": seed, "faces": "none", "analyses": []}
    if settings.rehearsal:
        shared["max_perturbed"] = 8
    if kind == "haq":
        options = (
            HAQ[dataset] if "align" in HAQ[dataset] else HAQ[dataset] | {"align": _aligner(space, output)}
        )
        data = data.filter(min_images=25) if dataset == "lfw" else data
        experiment = haq(dataset, data, device=settings.device, **options, **shared)
    else:
        experiment = (hollosi if kind == "hollosi" else hollosi_tables)({dataset: data}, **shared)
    return experiment.shortened(1) if settings.rehearsal else experiment


def _trial(
    build: Callable[[Workspace, Path], Experiment], number: int, space: Workspace, output: Path
) -> None:
    build(space, output).trials[number].run(output.parent, space.settings.device).save(output)


def _tables(
    build: Callable[[Workspace, Path], Experiment], trials: tuple[str, ...], space: Workspace, output: Path
) -> None:
    report = compare(*(load_report(space.output(trial)) for trial in trials))
    tables = build(space, output).tables(report)
    output.write_text(
        "\n".join(f"{title}\n{table.to_string()}\n" for title, table in tables.items()), "utf-8"
    )
