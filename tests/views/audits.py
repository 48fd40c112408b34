"""Small audits of linear models on synthetic faces, made once for these tests, and views of them."""

from functools import cache

import numpy as np
import pandas as pd
import torch

import auditkit as ak
from auditkit.synthetic import SKEWED, draw_faces
from auditkit.views import choices
from auditkit.views.sections import SECTIONS
from auditkit.views.view import View

TASKS = ("drowsiness", "keypoints", "recognition")
SIZE = 32
NAMED = {section.name: section for section in SECTIONS}


def viewed(report, section, **chosen):
    return choices.with_defaults(report, View(dataset="road", live=True, **chosen), NAMED[section])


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


def renewed(report, **tables):
    return ak.Report(report.audits, report.tables | tables, [])


@cache
def night_blind():
    """A keypoint model that finds no face in the dark: never in the night cabin, nor in darkness."""
    drawn = draw_faces(40, 4, size=SIZE, seed=4)
    night = np.arange(160) < 4
    images = np.where(night[:, None, None, None], drawn.images // 16, drawn.images)
    data = ak.Dataset(
        images,
        drawn.keypoints,
        subjects=drawn.subjects,
        attributes=pd.DataFrame({"cabin": np.where(night, "night", "day")}),
    )

    def model(images):
        light = images.mean(axis=(1, 2, 3))[:, None, None]
        return np.where(light > 25, drawn.keypoints.mean(0) + light / 1000, np.nan)

    def darkness(image):
        return image // 16

    auditor = ak.Auditor(model, ak.Keypoints(), name="linear")
    return auditor.run({"road": data}, attacks=[], corruptions=["jpeg", darkness], progress=False)


@cache
def without_gradients():
    net, _ = linear("drowsiness")

    def model(images):
        return net(torch.tensor(images).permute(0, 3, 1, 2) / 255).detach().numpy()

    return ak.Auditor(model, ak.Drowsiness(), name="sealed").run(
        {"road": datasets("drowsiness")["road"]},
        attacks=[ak.attacks.Square(eps=[1 / 255, 4 / 255], steps=5)],
        corruptions=[],
        max_perturbed=160,
        progress=False,
    )


@cache
def aimed(task, aim):
    attack = ak.attacks.PGD(eps=[1 / 255, 8 / 255], steps=3, aim=aim, name="aimed")
    return run(task, {"road": datasets(task)["road"]}, attacks=[attack], corruptions=[], train=None)


@cache
def recogniser(protocol):
    """By "distance", by "scores" for a closed set, or on listed "pairs"."""
    drawn, (net, _) = draw_faces(60, 6, size=SIZE, population=SKEWED, seed=1), linear("recognition", 30)
    first = np.arange(359)
    same = drawn.subjects[first] == drawn.subjects[first + 1]
    pairs = pd.DataFrame({"first": first, "second": first + 1, "same": same, "fold": first % 2})
    task = {
        "distance": ak.Recognition(distance="euclidean"),
        "scores": ak.Recognition(output="scores", identities=np.unique(drawn.subjects)),
        "pairs": ak.Recognition(threshold=0.5),
    }[protocol]
    data = ak.Dataset(
        drawn.images,
        drawn.subjects,
        attributes=drawn.attributes,
        pairs=pairs if protocol == "pairs" else None,
    )
    return ak.Auditor(net, task, name="linear").run(
        {"road": data},
        attacks=[ak.attacks.FGSM(eps=4 / 255)],
        corruptions=["jpeg"],
        max_perturbed=60,
        progress=False,
    )


@cache
def stored_predictions():
    data = datasets("drowsiness")["lab"]
    table = pd.DataFrame({"id": data.ids, "logit": np.resize([2.0, -1.0, np.nan], len(data))})
    return ak.Auditor(ak.Predictions(table), ak.Drowsiness()).run({"road": data}, progress=False)


@cache
def five_samples():
    images = draw_faces(5, 1, size=SIZE).images
    return run("drowsiness", {"tiny": ak.Dataset(images, np.ones(5, int))}, train=None)


@cache
def checked(task):
    """An audit with a check of every kind, none of which it can pass."""
    report = ak.Report(audit(task).audits, audit(task).tables, audit(task).findings)
    metric = {"drowsiness": "miss_rate", "keypoints": "failure_rate", "recognition": "fnmr"}[task]
    scopes = [
        {"at_most": 0.001},
        {"max_gap": 0.001},
        {"at_most": 0.001, "condition": "low_light", "level": [1, 3]},
        {"max_drop": 0.001, "condition": "PGD"},
        {"max_gap": 0.001, "by": "glasses", "condition": "low_light", "level": 2},
        {"at_most": 0.001, "by": "glasses", "condition": "worst", "level": 1 / 255},
        {"at_most": 0.001, "by": "exposure"},
        {"max_gap": 0.001, "by": "exposure", "bins": {"exposure": [report.samples["exposure"].median()]}},
        {"at_most": 0.001, "by": ["glasses", "pose"]},
        {"at_most": 0.001, "by": "weak_region"},
        {"at_most": 0.001, "by": "subject", "group": datasets(task)["road"].subjects[-1]},
        {"max_regression": 0.001},
    ]
    checks = [ak.Check(metric, dataset="road", name=f"check {n}", **each) for n, each in enumerate(scopes)]
    ak.check(report, checks, baseline=audit(task)).keep_with(report)
    return report
