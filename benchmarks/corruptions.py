"""Time every corruption at the standard severities, on synthetic faces of three sizes.

python benchmarks/corruptions.py [NAME ...]
"""

import sys
import time

import numpy as np
import pandas as pd
import torch

from auditkit.corruptions import resolve
from auditkit.synthetic import draw_faces

# Side, channels and number of images.
CASES = [(24, 1, 1000), (128, 3, 200), (250, 3, 64)]


def main() -> None:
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


if __name__ == "__main__":
    main()
