"""Work out the mean error of examples/dlib_landmarks.py again, without auditkit's readers or scoring."""

import os
from importlib.util import find_spec
from pathlib import Path

import dlib
import numpy as np
import pandas as pd
from PIL import Image

import auditkit as ak

weights = Path(find_spec("face_recognition_models").origin).parent / "models"
detect = dlib.get_frontal_face_detector()
predict = dlib.shape_predictor(str(weights / "shape_predictor_68_face_landmarks.dat"))
folder = Path(os.environ["AUDITKIT_DATA"]) / "muct15"
KAGGLE_FROM_68 = [
    range(42, 48),
    range(36, 42),
    *([n] for n in (42, 45, 39, 36, 22, 26, 21, 17, 30, 54, 48, 51, 57)),
]

report = ak.load_report("out/dlib_landmarks.audit")
table, errors = pd.read_csv(folder / "labels.csv"), []
table = table[table["image"].map(os.path.basename).isin(report.samples["id"].map(os.path.basename))]
for name, truth in zip(
    table["image"], table.filter(regex="_[xy]$").to_numpy().reshape(-1, 15, 2), strict=True
):
    image = np.array(Image.open(folder / "images" / Path(name).name))
    if faces := detect(image):
        found = np.array([(point.x, point.y) for point in predict(image, faces[0]).parts()])
        points = np.array([found[list(some)].mean(axis=0) for some in KAGGLE_FROM_68])
        errors.append(
            np.nanmean(np.linalg.norm(points - truth, axis=1)) / np.linalg.norm(truth[3] - truth[5])
        )

audited = report.metrics(condition="clean", metric="nme")["value"].item()
print(f"NME: {np.mean(errors):.5f} here, {audited:.5f} in the audit")
