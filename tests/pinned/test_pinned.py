"""Whole audits of synthetic faces, whose every figure is pinned, so that no rearrangement changes one unseen.

After a change that is meant to move figures, write them again with `python tests/pinned/test_pinned.py`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import auditkit as ak
from auditkit.synthetic import draw_faces

TASKS = ("drowsiness", "keypoints", "recognition")
SIDE = 24
KEYS = ["table", "dataset", "condition", "level", "metric", "glasses", "cell_x", "cell_y", "region", "row"]
NUMBERS = ["value", "low", "high", "n", "subjects", "baseline", "p", "budget", "reliable"]


def ridge_network(images, targets):
    """A linear layer on 12×12 grey pixels, fitted in closed form so that no optimiser is involved."""
    pixels = torch.tensor(np.stack(images)).double().mean(dim=3)[:, None] / 255
    features = nn.functional.adaptive_avg_pool2d(pixels, 12).flatten(1)
    targets = torch.tensor(targets).double()
    centred = features - features.mean(dim=0)
    weights = torch.linalg.solve(centred.T @ centred + 0.05 * torch.eye(144), centred.T @ targets)
    layer = nn.Linear(144, targets.shape[1])
    layer.weight.data = weights.T.float()
    layer.bias.data = (targets.mean(dim=0) - features.mean(dim=0) @ weights).float()
    return nn.Sequential(nn.AdaptiveAvgPool2d(12), nn.Flatten(), layer).eval()


def audited(name):
    train, day, night = (
        draw_faces(count, seed=seed).dataset(name) for seed, count in enumerate((60, 16, 12))
    )
    images = train.read()
    if name == "drowsiness":
        task, targets = ak.Drowsiness(), 8.0 * train.targets[:, None] - 4
    elif name == "keypoints":
        task = ak.Keypoints(train.points.names, units="fraction")
        targets = train.targets.reshape(len(train), -1) / len(images[0])
    else:
        task, people = ak.Recognition(fmr=0.05), np.unique(train.targets, return_inverse=True)[1]
        targets = np.random.default_rng(0).normal(size=(60, 16))[people]
    attacks = [kind(eps=[1 / 255, 4 / 255]) for kind in (ak.attacks.FGSM, ak.attacks.PGD, ak.attacks.TPGD)]
    attacks += [ak.attacks.APGD(eps=[1 / 255, 4 / 255], steps=10), ak.attacks.Square(eps=4 / 255, steps=20)]
    auditor = ak.Auditor(ridge_network(images, targets), task, size=(SIDE, SIDE), color="gray", name="ridge")
    return auditor.run(
        {"day": day, "night": night}, attacks=attacks, corruptions=["low_light", "roll"], max_perturbed=64
    )


def figures(report):
    tables = {
        "metrics": report.metrics(),
        "groups": report.metrics("glasses", condition="clean"),
        "dataset gaps": report.gaps(),
        "group gaps": report.gaps("glasses", condition="clean"),
        "degradation": report.degradation(),
        "grid": report.grid(),
        "budgets": report.breaking_budgets(condition="PGD"),
        "regions": pd.DataFrame([vars(region) for region in report.weak_regions(None)]),
    }
    rows = pd.concat([table.assign(table=name) for name, table in tables.items()]).reindex(
        columns=KEYS + NUMBERS
    )
    keys = rows[KEYS].astype(object).fillna("").map(str).agg("|".join, axis=1)
    return rows[NUMBERS].astype(float).set_axis(keys.rename("key"))


def pinned(name):
    return Path(__file__).with_name(f"{name}.parquet")


@pytest.mark.parametrize("name", TASKS)
def test_every_pinned_figure_is_unchanged(name):
    expected = pd.read_parquet(pinned(name))
    found = figures(audited(name)).reindex(expected.index)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3, atol=1e-6)


if __name__ == "__main__":
    for name in TASKS:
        figures(audited(name)).to_parquet(pinned(name), compression="zstd")
