"""A task of your own: train a head pose network on some of Pointing'04's people, and audit it on the others.

AUDITKIT_DATA=path/to/data python examples/head_pose.py
auditkit dashboard out/head_pose.audit
"""

import math
import os
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

import auditkit as ak


def angle_error(targets, predictions):
    return np.abs(predictions - targets).mean(axis=1)


class HeadPose(ak.Task):
    """Pan and tilt, N×2. The network gives them in right angles, and the targets are in degrees."""

    name = "head pose"
    metrics = (
        ak.Metric("angle_error", angle_error, unit="degrees", bounds=(0, math.inf)),
        ak.Metric(
            "pan_error", lambda true, given: abs(given - true)[:, 0], unit="degrees", bounds=(0, math.inf)
        ),
    )

    def decode(self, outputs, input_map):
        return 90.0 * outputs

    def fails(self, targets, predictions):
        return angle_error(targets, predictions) > 15

    def loss(self, outputs, targets):
        return (90 * outputs - targets).abs().mean(dim=1)


def trained(data):
    boxes = data.attributes[["box_left", "box_top", "box_right", "box_bottom"]].to_numpy().tolist()
    faces = [
        Image.fromarray(image).convert("L").crop(box).resize((32, 32), Image.BILINEAR)
        for image, box in zip(data.read(), boxes, strict=True)
    ]
    inputs = (torch.tensor(np.stack(faces))[:, None] / 255 - 0.5) / 0.25
    targets = torch.tensor(data.targets).float() / 90
    torch.manual_seed(0)
    blocks = [
        nn.Sequential(nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU())
        for before, after in ((1, 16), (16, 32), (32, 32))
    ]
    net = nn.Sequential(*blocks, nn.Flatten(), nn.Linear(32 * 4 * 4, 2))
    optimizer = torch.optim.AdamW(net.parameters(), lr=2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20)
    for _ in range(20):
        for rows in torch.randperm(len(data)).split(32):
            optimizer.zero_grad()
            F.l1_loss(net(inputs[rows]), targets[rows]).backward()
            optimizer.step()
        schedule.step()
    return net.eval()


if __name__ == "__main__":
    data = ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / "pointing04")
    data = data.replace(targets=data.attributes[["pan", "tilt"]].to_numpy(float))
    train, test = data.split(0.4)  # by person

    inputs = {"size": (32, 32), "color": "gray", "mean": 0.5, "std": 0.25, "crop": "box"}
    auditor = ak.Auditor(trained(train), HeadPose(), name="pose network", **inputs)
    report = auditor.run(
        {"pointing04": test},
        attacks=[ak.attacks.PGD(eps=[1 / 255, 4 / 255])],
        corruptions=["low_light", "motion_blur"],
        max_perturbed=200,
    )
    print(*report.findings, sep="\n")
    print(
        report.metrics(by="tilt", condition="clean", metric="angle_error")[["tilt", "value", "low", "high"]]
    )
    print(report.grid(metric="angle_error").nlargest(3, "value")[["cell_x", "cell_y", "value", "n"]])
    print(ak.check(report, ak.Check("angle_error", at_most=10)))

    Path("out").mkdir(exist_ok=True)
    report.save("out/head_pose.audit")
    ak.write_html(report, "out/head_pose.html")
