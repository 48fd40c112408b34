"""The default audit, against another checkout of auditkit and against a script of other libraries.

python -m benchmarks.default_audit [--release CHECKOUT] [--all] [--device cuda] [--synthetic]

Each side takes the same arrays and the same frozen network, with its own default attacks, corruptions and threads.
The script needs torchattacks, Albumentations and Fairlearn, and runs only on drowsiness. Its intervals are timed on
one condition, and counted once for each.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from auditkit.attacks import BUDGETS
from auditkit.corruptions import NAMES
from benchmarks import attack_networks, one_audit
from benchmarks.attack_networks import WORST, Case, arguments, installed, named, timed
from benchmarks.attack_speed import PEERS, fastest

# Each is a task, a network and its number of images.
QUICK = "drowsiness:resnet:600,recognition:resnet:400,keypoints:resnet:150,drowsiness:drowsiness-cnn:120"
REST = (
    "drowsiness:resnet:1000,drowsiness:cnn:1000,drowsiness:robust:1000,drowsiness:flat:1000,drowsiness:capsnet:1000,"
    "drowsiness:eyes-cnn:1000,recognition:resnet:780,recognition:capsnet:780,keypoints:resnet:400"
)
SHOWN = {"Drowsiness": ["accuracy"], "Recognition": ["rank1"], "Keypoints": ["nme", "failure_rate"]}
READING = {"Drowsiness": ["output"], "Recognition": ["output", "identities"], "Keypoints": ["units"]}


def as_job(case: Case) -> dict[str, Any]:
    """The case in plain values, which any release can take. The groups are the darker and the brighter half."""
    images, task = np.stack(case.data.read()), type(case.task).__name__
    brightness = images.mean(axis=(1, 2, 3))
    attributes = pd.DataFrame({"light": np.where(brightness > np.median(brightness), "bright", "dark")})
    return {
        "net": case.net,
        "task": task,
        "reading": {key: getattr(case.task, key) for key in READING[task]},
        "images": images,
        "targets": case.data.targets,
        "dataset": {"subjects": case.data.subjects, "attributes": attributes},
        "device": case.device,
    }


def in_checkout(checkout: Path, job: dict[str, Any]) -> dict[str, Any]:
    """`timed_audit` by the auditkit of another checkout, which is sent the network's code too."""
    import cloudpickle

    for name, module in list(sys.modules.items()):
        if module is attack_networks or name.startswith("auditkit_models.networks"):
            cloudpickle.register_pickle_by_value(module)
    with tempfile.TemporaryDirectory() as folder:
        job_file, result_file = Path(folder, "job"), Path(folder, "result")
        job_file.write_bytes(cloudpickle.dumps(job))
        command = [sys.executable, "-P", one_audit.__file__, job_file, result_file]
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(checkout.resolve())})
        return pickle.loads(result_file.read_bytes())


def worst_case(table: pd.DataFrame, metric: str) -> np.ndarray:
    """In percent, by budget."""
    rows = table[(table["condition"] == WORST) & (table["metric"] == metric)]
    return 100 * rows.sort_values("level")["value"].to_numpy()


def corruptions_in(table: pd.DataFrame) -> list[str]:
    """A name for each corruption and severity."""
    return table[table["condition"].isin(NAMES)].drop_duplicates(["condition", "level"])["condition"].tolist()


def _times(name: str, wall: float, cpu: float, ours: dict[str, Any] | None = None) -> str:
    ratio = (
        f"; auditkit is {wall / ours['wall']:.1f}× as fast ({cpu / ours['cpu']:.1f}× by CPU)" if ours else ""
    )
    return f"  {name:22}{wall:7.1f} s, {cpu:7.1f} CPU s{ratio}"


def _strength(metric: str, ours: np.ndarray, theirs: np.ndarray) -> str:
    optimism = (ours - theirs) * (1 if metric in ("accuracy", "rank1") else -1)
    return (
        f"    {metric} {theirs.round(1)}; auditkit's is at most {optimism.max():+.2f} points more optimistic"
    )


def against_script(case: Case, groups: np.ndarray, ours: dict[str, Any], table: pd.DataFrame) -> None:
    from benchmarks import peer_audit

    script = partial(
        peer_audit.audit,
        case,
        PEERS[fastest(case, ("torchattacks", "foolbox"))](case),
        corruptions_in(table),
        groups,
    )
    frames, wall, cpu = timed(script)
    print(_times("script", wall, cpu, ours))
    decisions = torch.tensor(case.data.targets).long()
    _, more_wall, more_cpu = timed(partial(peer_audit.by_group, case, decisions, groups, intervals=True))
    print(_times("script with intervals", wall + len(frames) * more_wall, cpu + len(frames) * more_cpu, ours))
    theirs = np.array([100 * frame.overall["accuracy"] for frame in frames[-len(BUDGETS) :]])
    print(_strength("accuracy", worst_case(table, "accuracy"), theirs))


def compare(case: Case, settings: argparse.Namespace) -> None:
    job = as_job(case)
    ours = one_audit.timed_audit(job)
    table = pd.DataFrame(ours["metrics"])
    print(
        _times("auditkit", ours["wall"], ours["cpu"]) + f"; {len(corruptions_in(table))} corrupted conditions"
    )
    for metric in SHOWN[job["task"]]:
        print(f"    {metric} {worst_case(table, metric).round(1)}", flush=True)
    if settings.release:
        theirs = in_checkout(settings.release, job)
        other = pd.DataFrame(theirs["metrics"])
        count = len(corruptions_in(other))
        print(_times("release", theirs["wall"], theirs["cpu"], ours) + f"; {count} corrupted conditions")
        for metric in SHOWN[job["task"]]:
            print(_strength(metric, worst_case(table, metric), worst_case(other, metric)), flush=True)
    peers = all(map(installed, ("torchattacks", "albumentations", "fairlearn")))
    if peers and job["task"] == "Drowsiness" and not settings.no_script:
        against_script(case, job["dataset"]["attributes"]["light"].to_numpy(), ours, table)


def main() -> None:
    parser = arguments(__doc__, samples=1000)
    parser.add_argument("--release", type=Path, help="a checkout of the release to compare with")
    parser.add_argument("--cases", default=QUICK, help="TASK:NETWORK:IMAGES,...; --samples caps the images")
    parser.add_argument("--all", action="store_true", help="add the other networks: about twenty minutes")
    parser.add_argument("--no-script", action="store_true")
    settings = parser.parse_args()
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    most = settings.samples
    for listed in (f"{settings.cases},{REST}" if settings.all else settings.cases).split(","):
        task, network, count = listed.split(":")
        settings.samples = min(int(count), most)
        case = named(task, network, settings)
        print(f"\n{task}, {network}, {len(case.data)} images of {len(case.data.read([0])[0])} pixels")
        compare(case, settings)


if __name__ == "__main__":
    main()
