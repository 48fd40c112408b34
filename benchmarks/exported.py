"""Whether the audit of an export finds what the audit of its module does, and at what cost.

    AUDITKIT_DATA=path/to/data python -m benchmarks.exported [--samples N] [--int8] [network ...]

Each row is a worst-case curve: the accuracy in percent, or for keypoints 100 times the normalised mean error, at each
standard budget. The time is that of the whole default audit. With --int8, each int8 export's curve is set against
Square and against transfer from the float model. The first run trains and exports the networks into --cache.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import auditkit as ak
from benchmarks import exported_networks as networks
from benchmarks.exported_networks import Case

WORST = "Worst case (L∞)"
FIXED_BATCH = ("efficientnet", "vit", "lstm", "keypoints-simplecnn")  # exported with a batch of one


def curve(report: ak.Report, condition: str) -> pd.Series:
    metric = "nme" if report.task.locates else "accuracy"
    return 100 * report.metrics(condition=condition, metric=metric).set_index("level")["value"]


def show(label: str, values: pd.Series, remark: str = "") -> None:
    print(f"{label:34}" + "".join(f"{value:7.1f}" for value in values) + f"  {remark}", flush=True)


def doubts(report: ak.Report) -> str:
    """Whatever the self-checks say of the attacks."""
    notes = [note.caveat for note in report.notes]
    return " ".join(
        each.text for each in notes if each.kind == "unreliable attack" or "gradients" in each.code
    )


def audit(case: Case, model: Any = None, **options: Any) -> tuple[ak.Report, float]:
    """The report, and the seconds from opening the model to having it."""
    start = CLOCK()
    report = case.auditor(model).run(case.test, max_perturbed=None, progress=False, **options)
    return report, CLOCK() - start


def export(name: str, case: Case, cache: Path, int8: bool) -> Path:
    suffix = "tflite" if name.startswith("keras-") else "onnx"
    path, int8_path = cache / f"{name}.{suffix}", cache / f"{name}.int8.{suffix}"
    if suffix == "tflite" and not int8_path.exists():
        networks.to_tflite(case, path, int8_path)
    if not path.exists():
        networks.to_onnx(case, path, 1 if name in FIXED_BATCH else None, traced=name not in networks.BUNDLED)
    if int8 and not int8_path.exists():
        networks.to_int8_onnx(case, path, int8_path)
    return int8_path if int8 else path


def compare_float(case: Case, path: Path) -> None:
    (own, own_seconds), (exported, seconds) = audit(case), audit(case, path)
    expected, found = curve(own, WORST), curve(exported, WORST)
    show(path.stem, expected, f"{own_seconds:.1f} s {doubts(own)}")
    gap = np.abs(found - expected).max()
    show(
        path.name,
        found,
        f"{seconds:.1f} s: {seconds / own_seconds:.2f}×, within {gap:.1f} {doubts(exported)}",
    )


def compare_int8(case: Case, path: Path) -> None:
    only = {"corruptions": [], "analyses": []}
    report = audit(case, path, **only)[0]
    found = curve(report, WORST)
    show(path.name, found, doubts(report))
    budgets, sign = list(found.index), -1 if case.task.locates else 1
    for attack in (ak.attacks.Square(budgets), ak.attacks.Transfer(case.auditor(), budgets)):
        other = curve(audit(case, path, attacks=[attack], **only)[0], attack.name)
        lead = (sign * (found.to_numpy() - other.to_numpy())).max()
        show(f"  {attack.name}", other, f"stronger by {lead:.1f}" if lead > 0 else "never stronger")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("networks", nargs="*", default=[*networks.TRAINED_HERE, *networks.BUNDLED])
    parser.add_argument("--samples", type=int, default=200, help="keypoint networks get a tenth of them")
    parser.add_argument("--int8", action="store_true")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    parser.add_argument("--cache", type=Path, default=Path("out/exported"))
    settings = parser.parse_args()
    CLOCK = time.process_time if settings.cpu_time else time.perf_counter
    settings.cache.mkdir(parents=True, exist_ok=True)
    for place, name in enumerate(settings.networks):
        samples = settings.samples // 10 if name.startswith("keypoints") else settings.samples
        case = networks.case(name, samples, settings.cache)
        path = export(name, case, settings.cache, settings.int8)
        if settings.int8:
            compare_int8(case, path)
            continue
        if not place:  # so that no network pays for the imports
            case.auditor(path).run(case.test.select(np.arange(samples)[:20]), progress=False)
        compare_float(case, path)
