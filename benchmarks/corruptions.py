"""Time every corruption at the standard severities, on synthetic faces of three sizes. With
AUDITKIT_DATA set, also count how often unlabelled eyes are found.

python benchmarks/corruptions.py [NAME ...]
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from auditkit.corruptions import resolve
from auditkit.corruptions.eyes import complete_eyes
from auditkit.datasets import load_dataset
from auditkit.synthetic import draw_faces

# Side, channels and number of images.
CASES = [(24, 1, 1000), (128, 3, 200), (250, 3, 64)]


def time_corruptions() -> None:
    torch.set_num_threads(1)
    table = {}
    for side, channels, count in CASES:
        images = list(draw_faces(count, 1, size=side).images[..., :channels].copy())
        keys, label = np.arange(count), f"{side}×{side}×{channels}"
        table[label], cpu, wall = {}, 0.0, 0.0
        for corruption in resolve(sys.argv[1:] or None):
            corruption.apply(images[:2], corruption.levels[0], keys[:2])
            started, started_wall = time.process_time(), time.perf_counter()
            for level in corruption.levels:
                corruption.apply(images, level, keys)
            spent = (time.process_time() - started) * 1000 / count
            table[label][corruption.name] = spent / len(corruption.levels)
            cpu, wall = cpu + spent, wall + (time.perf_counter() - started_wall) * 1000 / count
        table[label] |= {"all conditions, CPU": cpu, "all conditions, wall": wall}
    print("Seconds per 1,000 images, on one thread (CPU seconds for one severity, unless noted)")
    print(pd.DataFrame(table).round(3).to_string())


def check_eyes(data: Path) -> None:
    for name in ("muct15", "lfw_points5"):
        faces = load_dataset(data / name)
        truth = faces.points.take(faces.targets, ["right_eye_center", "left_eye_center"])
        rows = np.flatnonzero(np.isfinite(truth).all(axis=(1, 2)))
        truth = truth[rows]
        found = complete_eyes(faces.read(rows))
        distance = np.linalg.norm(truth[:, 0] - truth[:, 1], axis=1)
        near = np.linalg.norm(found - truth, axis=2).max(axis=1) < distance / 4
        print(
            f"{name}: both eyes within a quarter of their distance in {near.mean():.1%} of {len(rows)} faces"
        )


if __name__ == "__main__":
    time_corruptions()
    if folder := os.environ.get("AUDITKIT_DATA"):
        check_eyes(Path(folder))
