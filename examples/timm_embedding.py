"""Audit an ImageNet backbone from timm as a face embedding, a job that it was never trained for.

pip install ".[train]"
AUDITKIT_DATA=path/to/data python examples/timm_embedding.py
"""

import os
from pathlib import Path

import timm

import auditkit as ak

net = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
mean, std = net.pretrained_cfg["mean"], net.pretrained_cfg["std"]
auditor = ak.Auditor(net, ak.Recognition(), size=(112, 92), mean=mean, std=std, name="ResNet-18")
report = auditor.run(
    {"orl": ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / "orl")},
    attacks=[ak.attacks.PGD(eps=[0.5 / 255, 1 / 255, 2 / 255])],
    corruptions=["defocus", "low_light"],
    max_perturbed=120,
)
print(*report.findings, sep="\n")
report.save("out/timm_embedding.audit")
ak.write_html(report, "out/timm_embedding.html")
