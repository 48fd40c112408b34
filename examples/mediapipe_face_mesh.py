"""Audit MediaPipe's face mesh, as the TFLite file that it ships, on MUCT, with PGD.

pip download --no-deps mediapipe==0.10.14
unzip -j mediapipe-*.whl '*/face_landmark.tflite'
AUDITKIT_DATA=path/to/data python examples/mediapipe_face_mesh.py face_landmark.tflite [number of images]
"""

import os
import sys
from pathlib import Path

import numpy as np

import auditkit as ak

muct = ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / "muct15")
if sys.argv[2:]:
    muct = muct.select(np.sort(np.random.default_rng(0).permutation(len(muct))[: int(sys.argv[2])]))
auditor = ak.Auditor(sys.argv[1], ak.Keypoints(points="mediapipe468"), name="MediaPipe face mesh")
report = auditor.run(
    {"muct15": muct},
    attacks=[ak.attacks.PGD(eps=4 / 255), ak.attacks.FGSM(eps=4 / 255)],
    corruptions=["low_light"],
    max_perturbed=100,
)
print(report.metrics(metric="nme")[["condition", "level", "value", "low", "high", "reliable"]])
print(*report.findings, sep="\n")
report.save("out/mediapipe_face_mesh.audit")
ak.write_html(report, "out/mediapipe_face_mesh.html")
