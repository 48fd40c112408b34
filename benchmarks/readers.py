"""Time image decoding beside torchvision's two loaders, then large inputs and the refusal of larger ones.

AUDITKIT_DATA=FOLDER python benchmarks/readers.py
"""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from torchvision.datasets.folder import pil_loader
from torchvision.io import decode_image

from auditkit.core.errors import InputError
from auditkit.datasets import load_dataset, read_image, read_table

COUNT = 400


def seconds(work: Callable[[], object]) -> pd.Series:
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    return pd.Series({"CPU": time.process_time() - cpu, "wall": time.perf_counter() - wall})


def time_decoding(data: Path) -> None:
    loaders = {
        "ImageFolder": lambda paths: [np.array(pil_loader(path)) for path in paths],
        "decode_image": lambda paths: [decode_image(path) for path in paths],
    }
    runs = []
    for name in ("cew_eyes", "mrl_eyes", "orl", "muct15", "lfw"):
        dataset = load_dataset(data / name).select(range(COUNT))
        work = {"auditkit": dataset.read} | {peer: partial(f, dataset.paths) for peer, f in loaders.items()}
        if name == "orl":
            del work["decode_image"]  # It cannot read PGM.
        for _ in range(7):
            runs += [{"set": name, "loader": loader, **seconds(read)} for loader, read in work.items()]
    best = pd.DataFrame(runs).groupby(["set", "loader"], sort=False).min() * 1e6 / COUNT
    print(f"Microseconds an image, best of 7 interleaved runs\n{best.unstack().round().to_string()}\n")


def refuse(read: Callable[[Path], object], path: Path) -> None:
    try:
        read(path)
    except InputError:
        return
    raise AssertionError(f"{path} was not refused")


def time_large_inputs(folder: Path) -> None:
    names = [f"faces/{('open', 'closed')[n % 2]}/{n}.png" for n in range(100_000)]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    rows = np.arange(len(names))
    labels = pd.DataFrame({"image": names, "label": 1 - rows % 2, "subject": rows // 50, "age": rows % 70})
    labels.to_csv(folder / "labels.csv", index=False)
    pixels = " ".join(map(str, np.random.default_rng(0).integers(0, 256, 96 * 96)))
    (folder / "kaggle.csv").write_text("nose_tip_x,nose_tip_y,Image\n" + f"40,50,{pixels}\n" * 7049)
    (folder / "long.csv").write_text("a,b\n" * 12_000_002)
    Image.new("1", (9_000, 9_000)).save(folder / "large.png")
    cases: dict[str, Callable[[], object]] = {
        "100,000 images in class folders": partial(load_dataset, folder / "faces"),
        "100,000 images in a CSV file": partial(load_dataset, folder / "labels.csv"),
        "7,049 images in Kaggle's CSV format": partial(load_dataset, folder / "kaggle.csv"),
        "refusing too long a table": partial(refuse, read_table, folder / "long.csv"),
        "refusing too large an image": partial(refuse, read_image, folder / "large.png"),
    }
    print("Seconds, on synthetic files")
    print(pd.DataFrame({name: seconds(work) for name, work in cases.items()}).T.round(3).to_string())


if __name__ == "__main__":
    if "AUDITKIT_DATA" in os.environ:
        time_decoding(Path(os.environ["AUDITKIT_DATA"]))
    with tempfile.TemporaryDirectory() as scratch:
        time_large_inputs(Path(scratch))
