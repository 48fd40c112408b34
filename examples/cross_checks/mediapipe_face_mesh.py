"""Work out the mean error of examples/mediapipe_face_mesh.py again, with LiteRT and without auditkit's scoring.

AUDITKIT_DATA=path/to/data python examples/cross_checks/mediapipe_face_mesh.py face_landmark.tflite
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

import auditkit as ak

folder, side = Path(os.environ["AUDITKIT_DATA"]) / "muct15", 192
LEFT_EYE = [263, 466, 388, 387, 386, 385, 384, 398, 362, 382, 381, 380, 374, 373, 390, 249]
RIGHT_EYE = [33, 246, 161, 160, 159, 158, 157, 173, 133, 155, 154, 153, 145, 144, 163, 7]
KAGGLE_FROM_MESH = [
    LEFT_EYE,
    RIGHT_EYE,
    *([n] for n in (362, 263, 133, 33, 336, 300, 107, 70, 1, 291, 61, 0, 17)),
]

mesh = Interpreter(sys.argv[1])
mesh.allocate_tensors()
report = ak.load_report("out/mediapipe_face_mesh.audit")
table, errors = pd.read_csv(folder / "labels.csv"), []
table = table[table["image"].map(os.path.basename).isin(report.samples["id"].map(os.path.basename))]
for name, truth in zip(
    table["image"], table.filter(regex="_[xy]$").to_numpy().reshape(-1, 15, 2), strict=True
):
    image = Image.open(folder / "images" / Path(name).name)
    pixels = np.float32(image.resize((side, side), Image.Resampling.BILINEAR)) / 255
    mesh.set_tensor(mesh.get_input_details()[0]["index"], pixels[None])
    mesh.invoke()
    found = mesh.get_tensor(mesh.get_output_details()[0]["index"]).reshape(468, 3)[:, :2]
    points = np.array([found[some].mean(axis=0) for some in KAGGLE_FROM_MESH]) * image.width / side
    errors.append(np.nanmean(np.linalg.norm(points - truth, axis=1)) / np.linalg.norm(truth[3] - truth[5]))

audited = report.metrics(condition="clean", metric="nme")["value"].item()
print(f"NME: {np.nanmean(errors):.5f} here, {audited:.5f} in the audit")
