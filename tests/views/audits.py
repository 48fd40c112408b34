"""Small audits of linear models on synthetic faces, made once for the tests of the page and the dashboard."""

from functools import cache

import numpy as np
import torch

import auditkit as ak
from auditkit.synthetic import SKEWED, draw_faces

TASKS = ("drowsiness", "keypoints", "recognition")
SIZE = 32


def linear(task, ridge=1.0):
    train = draw_faces(60, 6, size=SIZE, population=SKEWED, seed=1)
    pixels = train.images.transpose(0, 3, 1, 2).reshape(len(train.images), -1) / 255
    targets = {
        "drowsiness": 4.0 * train.drowsy[:, None] - 2,
        "keypoints": train.keypoints.reshape(len(pixels), -1),
        "recognition": np.eye(60)[np.unique(train.subjects, return_inverse=True)[1]] - 1 / 60,
    }[task]
    centred = pixels - pixels.mean(0)
    weights = centred.T @ np.linalg.solve(centred @ centred.T + ridge * np.eye(len(pixels)), targets)
    layer = torch.nn.Linear(*weights.shape)
    layer.weight.data = torch.tensor(weights.T, dtype=torch.float32)
    layer.bias.data = torch.tensor(targets.mean(0) - pixels.mean(0) @ weights, dtype=torch.float32)
    return torch.nn.Sequential(torch.nn.Flatten(), layer), train.dataset(task)


@cache
def datasets(task):
    return {
        "lab": draw_faces(16, 6, size=SIZE, population=SKEWED, seed=2).dataset(task),
        "road": draw_faces(60, 8, size=SIZE, seed=3).dataset(task),
    }


def run(task, data=None, ridge=1.0, name="linear", **settings):
    model, train = linear(task, ridge)
    kind = {"drowsiness": ak.Drowsiness, "keypoints": ak.Keypoints, "recognition": ak.Recognition}[task]
    stress = {
        "attacks": [ak.attacks.FGSM(eps=[1 / 255, 4 / 255]), ak.attacks.PGD(eps=[1 / 255, 4 / 255], steps=3)],
        "corruptions": ["low_light", "sunglasses"],
        "train": train,
        "max_perturbed": 160,
    }
    return ak.Auditor(model, kind(), name=name).run(
        data or datasets(task), progress=False, **stress | settings
    )


audit = cache(run)


@cache
def comparison():
    return ak.compare(audit("drowsiness"), run("drowsiness", ridge=30, name="smoother"))
