"""Audit dlib's face detector and 68-point predictor on MUCT, whose labels are Kaggle's 15 points.

pip install dlib-bin face-recognition-models
AUDITKIT_DATA=path/to/data python examples/dlib_landmarks.py [number of images]
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import dlib
import numpy as np

import auditkit as ak

weights = Path(find_spec("face_recognition_models").origin).parent / "models"
detect = dlib.get_frontal_face_detector()
predict = dlib.shape_predictor(str(weights / "shape_predictor_68_face_landmarks.dat"))


def landmarks(images):
    points = np.full((len(images), 68, 2), np.nan)  # NaN is no face
    for found, image in zip(points, images, strict=True):
        if faces := detect(image):
            found[:] = [(point.x, point.y) for point in predict(image, faces[0]).parts()]
    return points


muct = ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / "muct15")
if sys.argv[1:]:
    muct = muct.select(np.sort(np.random.default_rng(0).permutation(len(muct))[: int(sys.argv[1])]))
auditor = ak.Auditor(landmarks, ak.Keypoints(points="ibug68"), name="dlib 68 points")
report = auditor.run(
    {"muct15": muct}, attacks=[], corruptions=["low_light", "glare", "roll"], max_perturbed=250
)
print(*report.findings, sep="\n")
report.save("out/dlib_landmarks.audit")
ak.write_html(report, "out/dlib_landmarks.html")
