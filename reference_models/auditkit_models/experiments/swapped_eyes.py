"""Synthetic training faces for drowsiness, in which nothing but the eyes tells the class.

CEW's open and closed faces come from different sources, and few of the closed ones wear glasses. Here any face may get
any other's eyes, and drawn spectacles.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from auditkit.datasets import Dataset, drowsy_targets
from auditkit.models.crops import warped

from .public_data import EYE_COLUMNS

SIDE = 100


def swapped_eyes(donors: Dataset, hosts: Sequence[Dataset], copies: int, seed: int = 0) -> Dataset:
    """Each donor's eyes `copies` times, with the donor's class and subject, mostly in a random host's face.

    All the datasets have the attributes `EYE_COLUMNS`. Half of the faces get spectacles.
    """
    random = np.random.default_rng(seed)
    own, others = _faces(donors), [_faces(data) for data in hosts]
    rows = np.tile(np.arange(len(donors)), copies)
    made = []
    for row in rows:
        face, eyes = own[row]
        if random.random() < 0.7:
            source = others[random.integers(len(others))]
            host, places = source[random.integers(len(source))]
            face, eyes = _transplanted(face, eyes, host, places, random), places
        if random.random() < 0.5:
            face = _with_spectacles(face, eyes, random)
        made.append(face.clip(0, 255).astype(np.uint8))
    each = donors.select(rows)
    return Dataset(np.array(made), drowsy_targets(each.targets), subjects=each.subjects, ids=each.ids)


def _faces(data: Dataset) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each square image at `SIDE` in RGB, with its eyes as x + yi."""
    eyes = data.attributes[EYE_COLUMNS].to_numpy(float).reshape(-1, 2, 2) @ [1, 1j]
    return [
        (
            np.asarray(Image.fromarray(np.squeeze(image)).convert("RGB").resize((SIDE, SIDE))),
            pair * SIDE / len(image),
        )
        for image, pair in zip(data.read_again(), eyes, strict=True)
        if np.isfinite(pair).all()
    ]


def _from_each_eye(eyes: np.ndarray) -> np.ndarray:
    """2×H×W: each pixel's place from each eye, levelled, in distances between the eyes."""
    places = np.arange(SIDE) + 1j * np.arange(SIDE)[:, None]
    return (places - eyes[:, None, None]) / (eyes[1] - eyes[0])


def _transplanted(
    donor: np.ndarray, eyes: np.ndarray, host: np.ndarray, places: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    step = (eyes[1] - eyes[0]) / (places[1] - places[0])
    origin = eyes[0] - step * places[0]
    to_donor = np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
    moved = warped(donor, to_donor, SIDE, SIDE)[0].astype(np.float32)
    offsets = _from_each_eye(places)
    reach = np.hypot(offsets.real / 0.4, offsets.imag / random.uniform(0.22, 0.32)).min(0)
    mask = ((1.2 - reach) / 0.4).clip(0, 1)[..., None]
    # The donor's skin takes the host's colour, and its light.
    theirs, ours = (
        gaussian_filter(each.astype(np.float32), (8, 8, 0), truncate=2) + 8 for each in (host, moved)
    )
    return host + mask * (moved * theirs / ours - host)


def _with_spectacles(face: np.ndarray, eyes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    offsets = _from_each_eye(eyes) - 1j * random.uniform(-0.06, 0.16)
    width, height, squareness = random.uniform([0.36, 0.18, 2], [0.45, 0.32, 4])
    outline = np.abs(offsets.real / width) ** squareness + np.abs(offsets.imag / height) ** squareness
    outline = outline.min(0) ** (1 / squareness)
    rim = np.exp(-(((outline - 1) * height / random.uniform(0.012, 0.045)) ** 2))
    bridge = np.exp(-(((offsets[0].imag + height / 3) / 0.025) ** 2)) * (np.abs(offsets[0].real - 0.5) < 0.95)
    frame = np.maximum(rim, bridge * (outline > 1))[..., None] * random.uniform(0.5, 1)
    lens = (outline < 1)[..., None] * random.uniform(0, 0.35)
    face = face + lens * (face.mean() * random.uniform(0.6, 1.4) - face)
    face = face + frame * (255 * random.random() ** 3 - face)
    for _ in range(random.integers(4)):
        spot = complex(random.uniform(-width, width), random.uniform(-height, height))
        glint = np.exp(-((np.abs(offsets[random.integers(2)] - spot) / random.uniform(0.015, 0.05)) ** 2))
        face = face + random.uniform(60, 220) * glint[..., None]
    return face
