"""A set of drawn faces, with the truth about each."""

import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError, unknown
from auditkit.datasets import Dataset
from auditkit.synthetic.features import keypoints
from auditkit.synthetic.painting import locate, paint
from auditkit.synthetic.population import BROAD, LIGHTING, SKIN_TONES, Moments, People, Population

_TURNED = 15  # degrees of yaw
_EYE_COLUMNS = [f"{side}_eye_center_{axis}" for side in ("left", "right") for axis in "xy"]


@dataclass(frozen=True, eq=False)
class Faces:
    """`images` is N×size×size×3 uint8, `drowsy` is 1 where the eyes are shut or nearly so, and `keypoints`
    is N×15×2 in the kaggle15 scheme. `attributes` holds `skin_tone`, `glasses`, `lighting` and `pose`, and
    `subjects` names the person in each image."""

    images: np.ndarray
    drowsy: np.ndarray
    keypoints: np.ndarray
    subjects: np.ndarray
    attributes: pd.DataFrame

    def dataset(self, task: str) -> Dataset:
        """These faces with the targets of `task`: "drowsiness", "keypoints" or "recognition".

        The eye centres join the attributes, so that sunglasses and masks fit.
        """
        targets = {"drowsiness": self.drowsy, "keypoints": self.keypoints, "recognition": self.subjects}
        if task not in targets:
            raise unknown("task", task, targets)
        eyes = dict(zip(_EYE_COLUMNS, self.keypoints[:, :2].reshape(-1, 4).T, strict=True))
        return Dataset(
            self.images,
            targets[task],
            subjects=self.subjects,
            attributes=self.attributes.assign(**eyes),
            points="kaggle15" if task == "keypoints" else None,
        )


def draw_faces(
    people: int, frames: int = 8, *, size: int = 64, population: Population = BROAD, seed: int = 0
) -> Faces:
    """Draw `frames` pictures of each of `people` invented people. Another `seed` or `population` gives other
    people; another `size`, in pixels, gives the same pictures at that size.

    >>> draw_faces(3, frames=2).images.shape
    (6, 64, 64, 3)
    """
    if min(people, frames, size) < 1:
        raise InputError(f"people, frames and size must be at least 1, not {people}, {frames} and {size}.")
    rng = np.random.default_rng([seed, zlib.crc32(population.name.encode())])
    who, now = People(people, frames, population, rng), Moments(people, frames, population, rng)
    names = [f"{population.name}-{seed}-{person:03d}" for person in range(people)]
    return faces_of(who, now, size, np.repeat(names, frames))


def faces_of(who: People, now: Moments, size: int, subjects: np.ndarray) -> Faces:
    attributes = {
        "skin_tone": np.take(SKIN_TONES, who.tone),
        "glasses": np.where(who.glasses, "yes", "no"),
        "lighting": np.take(LIGHTING, now.lighting),
        "pose": np.where(np.abs(now.yaw) > _TURNED, "turned", "frontal"),
    }
    return Faces(
        images=np.stack(list(paint(who, now, size))),
        drowsy=now.drowsy[:, 0],
        keypoints=locate(keypoints(who, now), who, now, size),
        subjects=subjects,
        attributes=pd.DataFrame({name: values[:, 0] for name, values in attributes.items()}),
    )
