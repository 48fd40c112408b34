"""Do the images that an audit picks mend a model better than random ones?

python benchmarks/collect.py [--seeds 10] [--first 100] [--mixed]

A small network is trained on cew_eyes and audited on cew_eyes and mrl_eyes. It is trained again with 100 images
from a pool that is 5% mrl_eyes, and tested on mrl_eyes. Training, audit, pool and test have different people.
With --mixed, the audit gets one dataset and is not told where each image is from.
AUDITKIT_DATA names a folder with both sets.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn

import auditkit as ak

SIDE, PICKS, EPOCHS = 24, 100, 12


def load(name: str) -> ak.Dataset:
    dataset = ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / name)
    images = [
        Image.fromarray(image[..., 0]).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        for image in dataset.read()
    ]
    return ak.Dataset(np.stack(images), dataset.targets, subjects=dataset.subjects, ids=dataset.ids)


def joined(*parts: ak.Dataset) -> ak.Dataset:
    targets, subjects = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("targets", "subjects")
    )
    return ak.Dataset(np.concatenate([part.read() for part in parts]), targets, subjects=subjects)


def tensors(dataset: ak.Dataset) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.from_numpy(np.stack(dataset.read())).permute(0, 3, 1, 2) / 127.5 - 1, torch.tensor(
        dataset.targets
    )


def train(dataset: ak.Dataset, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    net = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * (SIDE // 4) ** 2, 64), nn.ReLU(), nn.Linear(64, 2)),
    ).to(memory_format=torch.channels_last)
    images, targets = tensors(dataset)
    batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(images)).split(64)]
    optimizer = torch.optim.Adam(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=len(batches))
    for batch in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(images[batch]), targets[batch]).backward()
        optimizer.step()
        schedule.step()
    return net.eval()


@torch.no_grad()
def accuracy(net: nn.Module, dataset: ak.Dataset) -> float:
    images, targets = tensors(dataset)
    return 100 * (net(images).argmax(dim=1) == targets).float().mean().item()


def experiment(cew: ak.Dataset, mrl: ak.Dataset, seed: int, mixed: bool = False) -> dict[str, float]:
    random = np.random.default_rng(seed)
    rest, cew_pool = cew.split(0.4, seed)
    training, cew_audit = rest.split(0.3, seed)
    thirds = np.array_split(random.permutation(np.unique(mrl.subjects)), 3)
    mrl_audit, mrl_pool, test = (mrl.select(np.isin(mrl.subjects, people)) for people in thirds)
    pool = joined(cew_pool, mrl_pool.select(random.permutation(len(mrl_pool))[: round(len(cew_pool) / 19)]))
    pool = pool.select(random.permutation(len(pool)))

    net = train(training, seed)
    datasets = {"eyes": joined(cew_audit, mrl_audit)} if mixed else {"cew": cew_audit, "mrl": mrl_audit}
    report = ak.Auditor(net, ak.Drowsiness(), size=(SIDE, SIDE), color="gray", mean=0.5, std=0.5).run(
        datasets,
        pool=ak.Dataset(pool.read(), None),
        attacks=[],
        corruptions=[],
        faces="none",
        seed=seed,
        progress=False,
    )
    picks = report.to_collect(PICKS)
    picked, drawn = pool.select(picks["row"]), pool.select(random.permutation(len(pool))[:PICKS])
    before = accuracy(net, test)
    return {
        "before": before,
        "gain, picked": accuracy(train(joined(training, picked), seed), test) - before,
        "gain, random": accuracy(train(joined(training, drawn), seed), test) - before,
        "MRL picked": np.isin(picked.subjects, mrl.subjects).sum(),
        "confirmed": picks["confirmed"].sum(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first", type=int, default=100, help="seeds 0 to 2 served development")
    parser.add_argument("--mixed", action="store_true")
    given, started = parser.parse_args(), time.perf_counter()
    sets, seeds = (load("cew_eyes"), load("mrl_eyes")), range(given.first, given.first + given.seeds)
    table = pd.DataFrame({seed: experiment(*sets, seed, given.mixed) for seed in seeds}).T
    print(pd.concat([table, table.agg(["mean", "sem"])]).round(1).to_string())
    print(f"{time.process_time():.0f} s of CPU, {time.perf_counter() - started:.0f} s of wall time")
