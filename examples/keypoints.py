"""Train a 15-point face landmark network on some of MUCT's people, and audit it on the others.

pip install ".[train]"
AUDITKIT_DATA=path/to/data python examples/keypoints.py
"""

import os
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn
from torchvision.transforms.functional import resize, rgb_to_grayscale

import auditkit as ak

train, test = ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / "muct15").split(0.3)  # by person

images = torch.stack([torch.tensor(image) for image in train.read(range(len(train)))]).permute(0, 3, 1, 2)
inputs = (rgb_to_grayscale(resize(images, [48, 48])) / 255 - 0.5) / 0.25
targets = torch.tensor(train.targets).float().flatten(1) / 128  # fractions of the image; NaN if unlabelled


def block(before, after):
    return nn.Sequential(nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU())


torch.manual_seed(0)
head = nn.Linear(64 * 3 * 3, 30)
with torch.no_grad():  # start from the mean shape
    head.weight.zero_()
    head.bias.copy_(targets.nanmean(0))
net = nn.Sequential(block(1, 16), block(16, 32), block(32, 64), block(64, 64), nn.Flatten(), head)
optimizer = torch.optim.AdamW(net.parameters(), lr=1e-3)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 30)
for _ in range(30):
    for rows in torch.randperm(len(train)).split(32):
        labelled = targets[rows].isfinite()
        optimizer.zero_grad()
        F.l1_loss(net(inputs[rows])[labelled], targets[rows][labelled]).backward()
        optimizer.step()
    schedule.step()

task = ak.Keypoints(points="kaggle15", units="fraction")
auditor = ak.Auditor(net, task, size=(48, 48), color="gray", mean=0.5, std=0.25, name="landmark network")
report = auditor.run({"muct": test}, train=train, max_perturbed=400)
print(*report.findings, sep="\n")

Path("out").mkdir(exist_ok=True)
report.save("out/keypoints.audit")
ak.write_html(report, "out/keypoints.html")
