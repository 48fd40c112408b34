"""The pictures that a report stores, as `faces` allows."""

import io

import numpy as np
from PIL import Image

from auditkit.auditor.ledger import Ledger
from auditkit.auditor.stress import Stress

FACES = ("blur", "none", "original")


def _encoded(image: np.ndarray, faces: str) -> bytes:
    picture, file = Image.fromarray(image), io.BytesIO()
    if faces == "blur":
        picture = picture.resize((5, 5), Image.Resampling.BOX)
    picture.save(file, "PNG")
    return file.getvalue()


def add_pictures(ledger: Ledger, stress: Stress, faces: str) -> None:
    if faces == "none":
        return
    study = stress.study
    rows = np.sort(np.argsort(study.keys)[:1000])
    images = [_encoded(study.faces[row], faces) for row in rows]
    ledger.add(
        "pictures",
        study.name,
        dict(condition="clean", level=0.0, kind="face", key="", row=rows, image=images),
    )
