"""Train a face embedding on half of ORL's people, and audit it on the other half, whom it has never seen.

pip install ".[train]"
AUDITKIT_DATA=path/to/data python examples/recognition.py
"""

import os
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.transforms import v2

import auditkit as ak

train, test = ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / "orl").split(0.5)  # by person

images = torch.stack([torch.tensor(image) for image in train.read(range(len(train)))]).permute(0, 3, 1, 2)
inputs = (v2.Resize((56, 46))(images) / 255 - 0.5) / 0.25
people, numbers = np.unique(train.targets, return_inverse=True)
targets = torch.tensor(numbers)
augment = v2.Compose([v2.RandomHorizontalFlip(), v2.RandomCrop((56, 46), padding=4, padding_mode="edge")])


def block(before, after):
    return nn.Sequential(nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU())


torch.manual_seed(0)
net = nn.Sequential(
    block(1, 16),
    block(16, 32),
    block(32, 64),
    nn.AdaptiveAvgPool2d((3, 2)),
    nn.Flatten(),
    nn.BatchNorm1d(384),
)
centres = nn.Parameter(torch.randn(len(people), 384) / 20)  # one direction a person, used only in training
optimizer = torch.optim.AdamW([*net.parameters(), centres], lr=2e-3)
for _ in range(40):
    for rows in torch.randperm(len(train)).split(20):
        cosines = F.normalize(net(augment(inputs[rows]))) @ F.normalize(centres).T
        optimizer.zero_grad()
        F.cross_entropy(16 * cosines, targets[rows]).backward()
        optimizer.step()

auditor = ak.Auditor(
    net, ak.Recognition(), size=(56, 46), color="gray", mean=0.5, std=0.25, name="face embedding"
)
report = auditor.run({"orl": test}, train=train)
print(*report.findings, sep="\n")

Path("out").mkdir(exist_ok=True)
report.save("out/recognition.audit")
ak.write_html(report, "out/recognition.html")
