"""Train an open-or-closed eye classifier on CEW's photographs, and audit it on MRL's infrared eyes too.

AUDITKIT_DATA=path/to/data python examples/drowsiness.py
"""

import os
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

import auditkit as ak

data = Path(os.environ["AUDITKIT_DATA"])
train, cew = ak.load_dataset(data / "cew_eyes").split(0.25)  # by person, so a face's two eyes stay together
mrl = ak.load_dataset(data / "mrl_eyes")

images = torch.stack([torch.tensor(image) for image in train.read(range(len(train)))])
inputs = (images.permute(0, 3, 1, 2) / 255 - 0.5) / 0.5
targets = torch.tensor(train.targets)


def block(before, after):
    return nn.Sequential(
        nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2)
    )


torch.manual_seed(0)
net = nn.Sequential(block(1, 16), block(16, 32), block(32, 32), nn.Flatten(), nn.Linear(32 * 3 * 3, 2))
optimizer = torch.optim.AdamW(net.parameters(), lr=3e-3)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)
for _ in range(10):
    for rows in torch.randperm(len(train)).split(64):
        optimizer.zero_grad()
        F.cross_entropy(net(inputs[rows]), targets[rows]).backward()
        optimizer.step()
    schedule.step()

auditor = ak.Auditor(net, ak.Drowsiness(), size=(24, 24), color="gray", mean=0.5, std=0.5, name="eye network")
report = auditor.run({"cew": cew, "mrl": mrl}, train=train)
print(*report.findings, sep="\n")

Path("out").mkdir(exist_ok=True)
report.save("out/drowsiness.audit")
ak.write_html(report, "out/drowsiness.html")
