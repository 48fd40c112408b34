"""Reading a dataset a chunk ahead of the model, and the small faces that similarity works on."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import cv2
import numpy as np
from PIL import Image

from auditkit.datasets import Dataset
from auditkit.datasets.images import as_picture
from auditkit.models.threads import spread
from auditkit.similarity import FACE, fingerprints, pixel_digests

CHUNK_PIXELS = 16_000_000
T = TypeVar("T")


def chunk_size(pixels: float, most: int = 1024, budget: int = CHUNK_PIXELS) -> int:
    """How many images of `pixels` each fit in `budget` pixels, from 1 to `most`."""
    return int(np.clip(budget // max(pixels, 1), 1, most))


def chunks(rows: np.ndarray, pixels: float, most: int = 1024, budget: int = CHUNK_PIXELS) -> list[np.ndarray]:
    """`rows` in runs of `chunk_size`."""
    step = chunk_size(pixels, most, budget)
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def prefetched(
    load: Callable[[np.ndarray], T], parts: Sequence[np.ndarray]
) -> Iterator[tuple[np.ndarray, T]]:
    """Each part with its load. During an audit, its worker threads load the next ones meanwhile."""
    return zip(parts, spread(load, parts), strict=True)


def small_faces(images: Sequence[np.ndarray | None]) -> np.ndarray:
    """Images as N×FACE×FACE×3; black where one is missing."""
    faces = np.zeros((len(images), FACE, FACE, 3), np.uint8)
    for face, image in zip(faces, images, strict=True):
        if image is not None:
            # torch is three times as fast, but rounds by processor, and training's splits follow the fingerprints.
            picture = as_picture(image).resize((FACE, FACE), Image.Resampling.BILINEAR)
            face[:] = np.atleast_3d(np.asarray(picture))
    return faces


def quick_faces(frames: Sequence[np.ndarray | None]) -> np.ndarray:
    """Nearly `small_faces`, from a few pixels of each RGB frame: a video has too many frames to read every pixel."""
    faces = np.zeros((len(frames), FACE, FACE, 3), np.uint8)
    for face, frame in zip(faces, frames, strict=True):
        if frame is not None:
            sampled = cv2.resize(frame, (2 * FACE, 2 * FACE))
            face[:] = cv2.resize(sampled, (FACE, FACE), interpolation=cv2.INTER_AREA)
    return faces


def hashes_of(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Every image's `similarity.pixel_digests` and `similarity.fingerprints`."""
    reads = prefetched(dataset.read, chunks(np.arange(len(dataset)), 1, most=32))
    parts = [(pixel_digests(images), fingerprints(small_faces(images))) for _, images in reads]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def fingerprints_of(dataset: Dataset) -> np.ndarray:
    """What `similarity.matches` and `duplicate_groups` take, for every image."""
    return hashes_of(dataset)[1]
