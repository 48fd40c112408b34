"""Does `init` find a model's framing? Bundled networks as bare ONNX files, on real data from AUDITKIT_DATA.

    python benchmarks/framing.py [--case NAME] [--most 400]

Each case runs `auditkit init` and then its unedited settings, on people whom the network never learnt from. It is
set against the best of some hand-made set-ups. `init` sees half of the people, and errors are given on each half.
"""

import argparse
import os
import tempfile
import time
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

import auditkit as ak
import auditkit_models
from auditkit.cli.build import auditor_of
from auditkit.cli.config import read_config
from auditkit.cli.init import draft_config
from auditkit.datasets.images import as_picture


@dataclass(frozen=True)
class Case:
    network: str
    data: str
    metric: str
    hand_made: Callable[[], list[Any]]  # crops
    change: Callable[[np.ndarray], np.ndarray] = lambda image: image


def landmarks() -> ak.Auditor:
    return auditkit_models.auditor("landmarks5-cnn")


def with_surroundings(image: np.ndarray) -> np.ndarray:
    """A simulated looser crop, 2.2 times as wide: the eye, amid its mirror images."""
    rows, columns = (round(0.6 * side) for side in image.shape[:2])
    return np.pad(image, ((rows, rows), (columns, columns), (0, 0)), mode="symmetric")


CASES = {
    "recogniser on photographs": Case(
        "recognition-cnn",
        "lfw",
        "eer",
        lambda: [auditkit_models.load("recognition-cnn").preprocessing().crop, ak.Zoom(2)],
    ),
    "landmarks on whole frames": Case(
        "keypoints-simplecnn",
        "lfw_points5",
        "nme",
        lambda: [
            *(ak.Box(margin=margin) for margin in (-0.1, 0, 0.1)),
            *(ak.LabelBox(margin) for margin in (0.3, 0.45, 0.6)),
            *(ak.Aligner(landmarks(), margin=margin) for margin in (0.3, 0.45)),
        ],
    ),
    "eye model on faces": Case(
        "eyes-cnn",
        "cew_faces",
        "balanced_accuracy",
        lambda: [ak.Eyes(landmarks(), width=width) for width in (0.6, 0.7, 0.8)],
    ),
    "eye model on looser crops": Case(
        "eyes-cnn", "mrl_eyes", "balanced_accuracy", lambda: [ak.Zoom(2.2)], with_surroundings
    ),
    "landmarks on their own framing": Case("keypoints-simplecnn", "muct15", "nme", lambda: [None]),
}


def export(name: str, path: Path) -> None:
    model = auditkit_models.load(name)
    preprocessing = model.preprocessing()
    example = torch.rand(2, 1 if preprocessing.color == "gray" else 3, *preprocessing.size)
    batch = {0: torch.export.Dim("batch")}
    program = torch.onnx.export(model.network.eval(), (example,), dynamic_shapes=(batch,), verbose=False)
    assert program is not None
    program.save(path)


def write_data(dataset: ak.Dataset, change: Callable[[np.ndarray], np.ndarray], folder: Path) -> None:
    """The images, with a table of their labels and boxes."""
    folder.mkdir()
    table = pd.DataFrame({"image": [f"{row}.png" for row in range(len(dataset))]})
    for name, image in zip(table["image"], dataset.read_again(), strict=True):
        picture: Image.Image = as_picture(change(image))
        picture.save(folder / name, compress_level=0)
    if dataset.subjects is not None:
        table["subject"] = dataset.subjects
    if dataset.points is None:
        table["label"] = dataset.targets
    else:
        names = [f"{point}_{axis}" for point in dataset.points.names for axis in "xy"]
        table[names] = dataset.targets.reshape(len(dataset), -1)
    table.join(dataset.attributes.filter(like="box_")).to_csv(folder / "labels.csv", index=False)


def error(auditor: ak.Auditor, dataset: ak.Dataset, metric: str) -> float:
    report = auditor.run(dataset, attacks=[], corruptions=[], analyses=[], faces="none", progress=False)
    value = report.metrics(metric=metric)["value"].item()
    return 1 - value if metric == "balanced_accuracy" else value


def halves(dataset: ak.Dataset, most: int, seed: int) -> list[ak.Dataset]:
    """Two halves with different people, and up to `most` images each. People take turns to give one."""
    parts = []
    for part in dataset.split(0.5, seed):
        rows = np.random.default_rng(seed).permutation(len(part))
        turn = pd.Series(rows).groupby(part.subjects[rows]).cumcount().to_numpy()
        parts.append(part.select(np.sort(rows[np.argsort(turn, kind="stable")][:most])))
    return parts


def measure(case: Case, folder: Path, most: int, seed: int) -> None:
    dataset = ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / case.data)
    dataset = auditkit_models.held_out(
        case.network, dataset if dataset.subjects is not None else dataset.replace(subjects="distinct")
    )
    for name, part in zip(("seen", "unseen"), halves(dataset, most, seed), strict=True):
        write_data(part, case.change, folder / name)
    model, config = folder / "model.onnx", folder / "audit.toml"
    export(case.network, model)
    started = time.process_time()
    text, _ = draft_config(
        str(model), [folder / "seen"], config, task=None, size=None, classes=[], progress=False
    )
    seconds = time.process_time() - started
    config.write_text(text)
    print(f"  init took {seconds:.0f} CPU s, and wrote {tomllib.loads(text)['model']}")
    found, trained = auditor_of(read_config(config)), auditkit_models.load(case.network)
    color = trained.preprocessing().color
    for name in ("seen", "unseen"):
        data = ak.load_dataset(folder / name)
        uncropped, *by_hand = (
            error(ak.Auditor(model, trained.task, color=color, crop=crop), data, case.metric)
            for crop in [None, *case.hand_made()]
        )
        own = error(found, data, case.metric)
        print(
            f"  {len(data)} {name} images, error by {case.metric}: uncropped {uncropped:.4f}, best by hand "
            f"{min(by_hand):.4f}, init {own:.4f} ({own / max(min(by_hand), 1e-9):.2f} times)",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--case", choices=CASES, action="append", help="run only these")
    parser.add_argument("--most", type=int, default=400, help="images in each half of the people")
    parser.add_argument(
        "--seed", type=int, default=2, help="of the split; 0 and 1 were used while the search was written"
    )
    parser.add_argument("--keep", type=Path, help="a folder in which to leave each case's files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.case or CASES:
            print(name, flush=True)
            folder = (options.keep or Path(scratch)) / name.replace(" ", "_")
            folder.mkdir(parents=True)
            measure(CASES[name], folder, options.most, options.seed)


if __name__ == "__main__":
    main()
