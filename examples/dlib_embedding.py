"""Audit dlib's whole recognition pipeline, at its published threshold, under new lighting and pose.

pip install dlib-bin face-recognition-models
AUDITKIT_DATA=path/to/data python examples/dlib_embedding.py [most images a person]
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import dlib
import numpy as np
import pandas as pd

import auditkit as ak

weights = Path(find_spec("face_recognition_models").origin).parent / "models"
detect = dlib.get_frontal_face_detector()
align = dlib.shape_predictor(str(weights / "shape_predictor_5_face_landmarks.dat"))
network = dlib.face_recognition_model_v1(str(weights / "dlib_face_recognition_resnet_model_v1.dat"))


def embed(images):
    embeddings = np.full((len(images), 128), np.nan)  # NaN is no face
    # The detector needs room around a face, and Yale B's images are cut close.
    padded = np.pad(images, ((0, 0), (40, 40), (40, 40), (0, 0)), "edge")
    for embedding, image in zip(embeddings, padded, strict=True):
        if faces := detect(image):
            face = min(faces, key=lambda face: abs(face.center().x - image.shape[1] / 2))
            embedding[:] = network.compute_face_descriptor(image, align(image, face))
    return embeddings


def enrol(name, facing):
    """Each person's first image among those `facing` the camera and the light is their gallery."""
    data = ak.load_dataset(Path(os.environ["AUDITKIT_DATA"]) / name)
    people = pd.Series(data.targets)
    role = np.full(len(data), "probe", object)
    role[people[data.attributes.eval(facing)].drop_duplicates().index] = "gallery"
    drawn = people.sample(frac=1, random_state=0).groupby(people).cumcount().sort_index()
    kept = (role == "gallery") | (drawn < (int(sys.argv[1]) if sys.argv[1:] else len(data)))
    return data.replace(attributes=data.attributes.assign(role=role)).select(kept.to_numpy())


datasets = {
    "lfw": enrol("lfw", "index >= 0"),
    "yaleb": enrol("yaleb", "azimuth == 0 and elevation == 0"),
    "pointing04": enrol("pointing04", "pan == 0 and tilt == 0"),
}
auditor = ak.Auditor(embed, ak.Recognition(distance="euclidean", threshold=0.6), name="dlib ResNet")
report = auditor.run(datasets, attacks=[], corruptions=[])
print(*report.findings, sep="\n")
report.save("out/dlib_embedding.audit")
ak.write_html(report, "out/dlib_embedding.html")
