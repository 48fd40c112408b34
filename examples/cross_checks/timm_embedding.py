"""Work out the rank-1 rate of examples/timm_embedding.py again, with torchvision and scikit-learn."""

import os
from pathlib import Path

import timm
import torch
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier
from torchvision.transforms.functional import normalize, to_tensor

import auditkit as ak

net = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
report = ak.load_report("out/timm_embedding.audit")
files, folder = report.samples, Path(os.environ["AUDITKIT_DATA"]) / "orl"
images = torch.stack([to_tensor(Image.open(folder / name).convert("RGB")) for name in files["id"]])
with torch.no_grad():
    vectors = net(normalize(images, net.pretrained_cfg["mean"], net.pretrained_cfg["std"])).numpy()

people, gallery = files["id"].str.split("/").str[0].to_numpy(str), (files["role"] == "gallery").to_numpy()
nearest = KNeighborsClassifier(1, metric="cosine").fit(vectors[gallery], people[gallery])
audited = report.metrics(condition="clean", metric="rank1")["value"].item()
print(f"Rank 1: {nearest.score(vectors[~gallery], people[~gallery]):.5f} here, {audited:.5f} in the audit")
