"""A clean audit of many image files beside a bare loop, and an audit of many stored predictions.

Each measure runs in a process of its own, for its peak memory. The faces are synthetic.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import auditkit as ak
from auditkit.synthetic import draw_faces

FRAMES = 20


def write_files(folder: Path, count: int, side: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tables = []
    for seed, start in enumerate(range(0, count, 1000)):
        faces = draw_faces(1000 // FRAMES, FRAMES, size=side, seed=seed)
        names = [f"{start + row}.jpg" for row in range(len(faces.images))]
        for name, image in zip(names, faces.images, strict=True):
            Image.fromarray(image).save(folder / name, quality=90)
        attributes = faces.attributes[["skin_tone", "glasses", "lighting"]]
        tables.append(attributes.assign(path=names, label=faces.drowsy.astype(int), subject=faces.subjects))
    pd.concat(tables).to_csv(folder / f"{count}.csv", index=False)


def network():
    import torch
    import torchvision

    torch.manual_seed(0)
    return torchvision.models.resnet18(num_classes=2).eval()


def bare(table: Path, count: int, side: int) -> None:
    """Decoding in a thread ahead of a channels-last network, with no gradient bookkeeping."""
    from concurrent.futures import ThreadPoolExecutor

    import torch
    from torchvision.io import decode_image

    device = "cuda" if torch.cuda.is_available() else "cpu"
    net = network().to(device, memory_format=torch.channels_last)
    names = [str(table.parent / name) for name in pd.read_csv(table)["path"][:count]]
    batches = [names[start : start + 64] for start in range(0, count, 64)]
    with ThreadPoolExecutor(1) as pool, torch.inference_mode():
        waiting = []
        for batch in [*batches, None]:
            waiting.append(batch and pool.submit(lambda some: torch.stack([*map(decode_image, some)]), batch))
            if len(waiting) > 1:
                net(
                    (waiting.pop(0).result().to(device) / 255).contiguous(memory_format=torch.channels_last)
                ).cpu()


def audit(table: Path, count: int, side: int) -> None:
    data = ak.load_dataset(table).select(slice(count))
    report = ak.Auditor(network(), ak.Drowsiness(), size=(side, side)).run(data, attacks=[], corruptions=[])
    report.save(table.with_suffix(".audit"))


def stored(table: Path, count: int, side: int) -> None:
    """The images are 5,000 faces over and over; the predictions and the people are all different."""
    rng, files = np.random.default_rng(0), pd.read_csv(table)[:5000]
    rows = np.arange(count) % len(files)
    data = ak.Dataset(
        [str(table.parent / name) for name in files["path"]] * (count // len(files)),
        files["label"].to_numpy()[rows],
        subjects=np.arange(count) // FRAMES,
        attributes=files[["skin_tone", "glasses", "lighting"]].iloc[rows].reset_index(drop=True),
        ids=np.arange(count),
    )
    outputs = pd.DataFrame({"id": data.ids, "logit": 3 * (data.targets - 0.5) + rng.normal(size=count)})
    ak.Auditor(ak.Predictions(outputs), ak.Drowsiness()).run(data).save(table.with_suffix(".audit"))


def measured(name: str, table: Path, count: int, side: int) -> float:
    command = [sys.executable, __file__, "--one", name, str(table), str(count), str(side)]
    start = time.perf_counter()
    peak = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    seconds = time.perf_counter() - start
    print(f"{name:7} {count:>9,} images {seconds:7.1f} s {peak:5.2f} GB", flush=True)
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--predictions", type=int, default=1_000_000)
    parser.add_argument("--side", type=int, default=112)
    parser.add_argument("--folder", type=Path, default=Path("out/scale"))
    parser.add_argument("--one", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        globals()[options.one[0]](Path(options.one[1]), *map(int, options.one[2:]))
        sys.exit(print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6))
    files = max(options.images, 5000)
    table = options.folder / str(options.side) / f"{files}.csv"
    if not table.exists():
        write_files(table.parent, files, options.side)
    if options.images:
        tenth, whole = (
            measured("audit", table, n, options.side) for n in (options.images // 10, options.images)
        )
        loop = measured("bare", table, options.images, options.side)
        print(
            f"The audit takes {whole / loop:.2f}× the bare loop, and {whole / tenth:.1f}× a tenth of the images."
        )
    if options.predictions:
        measured("stored", table, options.predictions, options.side)
