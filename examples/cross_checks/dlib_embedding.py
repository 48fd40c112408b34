"""Work out the non-match rate on Yale B of examples/dlib_embedding.py again, without auditkit's scoring."""

import os
from importlib.util import find_spec
from pathlib import Path

import dlib
import numpy as np
from PIL import Image

import auditkit as ak

weights = Path(find_spec("face_recognition_models").origin).parent / "models"
detect = dlib.get_frontal_face_detector()
align = dlib.shape_predictor(str(weights / "shape_predictor_5_face_landmarks.dat"))
network = dlib.face_recognition_model_v1(str(weights / "dlib_face_recognition_resnet_model_v1.dat"))


def embed(name):
    image = np.array(Image.open(Path(os.environ["AUDITKIT_DATA"]) / "yaleb" / name).convert("RGB"))
    image = np.pad(image, ((40, 40), (40, 40), (0, 0)), "edge")
    faces = detect(image)
    return np.array(network.compute_face_descriptor(image, align(image, faces[0])) if faces else np.nan)


report = ak.load_report("out/dlib_embedding.audit")
files = report.samples.query("dataset == 'yaleb'")
gallery = {row.subject: embed(row.id) for row in files.query("role == 'gallery'").itertuples()}
probes = [row for row in files.query("role == 'probe'").itertuples() if row.subject in gallery]
matched = [np.linalg.norm(embed(row.id) - gallery[row.subject]) <= 0.6 for row in probes]
audited = report.metrics(dataset="yaleb", metric="fnmr")["value"].item()
print(f"FNMR: {1 - np.mean(matched):.5f} here, {audited:.5f} in the audit")
