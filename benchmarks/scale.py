"""A clean audit of many synthetic image files beside a bare loop, and an audit of many stored predictions.

python -m benchmarks.scale [--images 100000] [--predictions 1000000]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torchvision

import auditkit as ak
from benchmarks.bare import bare_loop
from benchmarks.files import FRAMES, GROUPS, Files
from benchmarks.measuring import measure


def network() -> torchvision.models.ResNet:
    return torchvision.models.resnet18(num_classes=2).eval()


def bare(files: Files) -> Callable[[], object]:
    return partial(bare_loop, network(), files.table("drowsiness"), files.side)


def audit(files: Files) -> Callable[[], object]:
    auditor, table = ak.Auditor(network(), ak.Drowsiness(), size=(files.side,) * 2), files.table("drowsiness")
    return lambda: auditor.run(ak.load_dataset(table), attacks=[], corruptions=[]).save(
        files.folder / "a.audit"
    )


def stored(files: Files) -> Callable[[], object]:
    """The images are 5,000 faces over and over; the predictions and the people are all different."""
    ids = np.arange(files.count)
    labels = Files(files.root, 5000, files.side).labels()[["path", "label", *GROUPS]]
    labels["path"] = [str(files.folder / name) for name in labels["path"]]
    labels = labels.iloc[ids % len(labels)].reset_index(drop=True)
    logits = 3 * (labels["label"] - 0.5) + np.random.default_rng(0).normal(size=files.count)

    def work() -> None:
        known = {"subjects": ids // FRAMES, "attributes": labels[GROUPS], "ids": ids}
        data = ak.Dataset(labels["path"].tolist(), labels["label"].to_numpy(), **known)
        model = ak.Predictions(pd.DataFrame({"id": data.ids, "logit": logits}))
        ak.Auditor(model, ak.Drowsiness()).run(data).save(files.folder / "a.audit")

    return work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--predictions", type=int, default=1_000_000)
    parser.add_argument("--side", type=int, default=112)
    parser.add_argument("--folder", type=Path, default=Path("out/faces"))
    options = parser.parse_args()

    def seconds(setup: Callable[[Files], Callable[[], object]], count: int) -> float:
        cost = measure(partial(setup, Files(options.folder, count, options.side)))
        print(
            f"{setup.__name__:7}{count:>10,} images {cost.seconds:7.1f} s {cost.gigabytes:5.2f} GB",
            flush=True,
        )
        return cost.seconds

    if options.images:
        Files(options.folder, options.images, options.side).labels()
        tenth, whole = seconds(audit, options.images // 10), seconds(audit, options.images)
        loop = seconds(bare, options.images)
        print(
            f"The audit takes {whole / loop:.2f}× the bare loop, and {whole / tenth:.1f}× a tenth of the images."
        )
    if options.predictions:
        seconds(stored, options.predictions)


if __name__ == "__main__":
    main()
