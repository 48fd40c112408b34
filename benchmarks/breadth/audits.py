"""Whole audits of each task, from the table of files to the saved report.

A ResNet-50 takes 1,000 images at most, and the standard attacks and corruptions 5,000, of which they perturb 1,000.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import auditkit as ak
from benchmarks.bare import bare_loop
from benchmarks.breadth import networks
from benchmarks.breadth.case import Case, Peer, at_most
from benchmarks.files import Files

TASKS = {
    "drowsiness": ak.Drowsiness(),
    "keypoints": ak.Keypoints(units="fraction"),
    "recognition": ak.Recognition(),
}


def report_path(files: Files, task: str, network: str, stressed: bool) -> Path:
    return files.folder / f"{task}-{network}-{files.count}{'-stressed' * stressed}.audit"


def _seeing(files: Files, task: str, network: str) -> tuple[int, str]:
    """The input's side and colour."""
    return networks.TINY[task] if network == "tiny" else (files.side, "rgb")


def in_python(files: Files, task: str, network: str, stressed: bool) -> Callable[[], object]:
    side, color = _seeing(files, task, network)
    auditor = ak.Auditor(getattr(networks, network)(task), TASKS[task], size=(side, side), color=color)
    table, output = files.table(task), report_path(files, task, network, stressed)
    chosen = None if stressed else []
    return lambda: auditor.run(ak.load_dataset(table), attacks=chosen, corruptions=chosen).save(output)


def by_command(files: Files, task: str, network: str, stressed: bool) -> list[object]:
    """The command also keeps its shards, and writes the page."""
    (side, color), output = _seeing(files, task, network), report_path(files, task, network, stressed)
    lines = [
        f'[model]\nfactory = "benchmarks.breadth.networks:{network}_{task}"',
        f'size = [{side}, {side}]\ncolor = "{color}"',
        f'[task]\ntype = "{task}"' + '\nunits = "fraction"' * (task == "keypoints"),
        f'[datasets]\ndata = "{files.table(task).name}"',
        '[run]\nversion = "1"' + "\nattacks = []\ncorruptions = []" * (not stressed),
        f'[output]\nreport = "{output.name}"',
    ]
    (config := output.with_suffix(".toml")).write_text("\n".join(lines))
    return ["run", config]


def bare(files: Files, task: str, network: str) -> Callable[[], object]:
    return partial(
        bare_loop, getattr(networks, network)(task), files.table(task), *_seeing(files, task, network)
    )


def cases(files: Files) -> Iterator[Case]:
    plans = (
        ("tiny", False, files),
        ("resnet50", False, at_most(files, 1000)),
        ("tiny", True, at_most(files, 5000)),
    )
    for network, stressed, some in plans:
        for task in TASKS:
            name, given = (
                f"audit/{'standard' if stressed else 'clean'}/{task}/{network}",
                (some, task, network),
            )
            loop = Peer("bare loop", partial(bare, *given)) if task == "drowsiness" and not stressed else None
            yield Case(name, some.count, partial(in_python, *given, stressed), loop)
            yield Case(f"{name}/command", some.count, partial(by_command, *given, stressed))
