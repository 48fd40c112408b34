"""Synthetic training faces for landmarks: photographs turned towards a profile, and made to look infrared.

As in Zhu and others' face profiling (CVPR 2016), a photograph is laid on a three-dimensional head, which is then
turned. The head here is a stack of rounded slices with a nose, lips and eye sockets. Its unit is the distance between
the eyes, which lie at y = 0 and z = 0; x runs right, y down and z out of the face.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from auditkit.datasets import Dataset

SIDE = 96
_MOUTH, _NOSE = 1.1, 0.6  # their heights on the head
# At each height: half of the width, and the depths of the front and the back.
_HEIGHTS, _HALF_WIDTHS, _FRONTS, _BACKS = np.array(
    [
        (-1.9, 0.05, -1.1, -1.3),
        (-1.7, 0.6, -0.45, -2.1),
        (-1.2, 1.0, 0.05, -2.65),
        (-0.7, 1.15, 0.22, -2.85),
        (-0.3, 1.18, 0.3, -2.85),
        (0.0, 1.15, 0.18, -2.8),
        (0.7, 1.08, 0.22, -2.45),
        (1.3, 0.95, 0.18, -2.25),
        (1.65, 0.85, 0.22, -2.25),
        (1.82, 0.8, 0.08, -2.25),
        (2.0, 0.8, -0.6, -2.3),
        (3.0, 0.9, -0.8, -2.7),
    ]
).T
_AROUND = np.linspace(-np.pi, np.pi / 2, 120)  # from the back, round the near side, to the far cheek


@dataclass(frozen=True)
class _Head:
    nose: float  # how far it stands out
    lips: float
    jaw: float  # the slope of the lower face
    roundness: float

    def surface(self, around: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x and z, at an angle `around` the head and a height."""
        half, front, back = (np.interp(y, _HEIGHTS, each) for each in (_HALF_WIDTHS, _FRONTS, _BACKS))
        x, forward = half * np.sin(around), np.cos(around)
        z = (front + back + (front - back) * np.sign(forward) * np.abs(forward) ** self.roundness) / 2
        nose = np.interp(y, [-0.1, 0.5, _NOSE, 0.7, 0.8], [0, 0.95, 1, 0.7, 0]) * np.exp(-((x / 0.2) ** 2))
        lips = np.interp(y, [0.75, 1.0, _MOUTH, 1.2, 1.4], [0, 1, 0.5, 1, 0]) * np.exp(-((x / 0.33) ** 2))
        sockets = np.exp(-(((np.abs(x) - 0.45) / 0.3) ** 2) - (y / 0.22) ** 2)
        relief = self.nose * nose + self.lips * lips - 0.08 * sockets + self.jaw * y.clip(0, 1.8)
        return x, z + relief * (forward > 0)

    def landmarks(self, mouth_width: float, yaw: float) -> np.ndarray:
        """The five points as x + yi, with the head turned by `yaw` radians. A hidden point keeps its place."""
        x = np.array([-0.5, 0.5, 0, -mouth_width / 2, mouth_width / 2])
        y = np.array([0, 0, _NOSE, _MOUTH, _MOUTH])
        _, z = self.surface(np.arcsin(x / np.interp(y, _HEIGHTS, _HALF_WIDTHS)), y)
        return x * np.cos(yaw) + z * np.sin(yaw) + 1j * y


def turned_faces(faces: Dataset, copies: int, seed: int = 0) -> Dataset:
    """Each face `copies` times, turned by 40 to 95 degrees. The faces need whole heads and the points "celeba5"."""
    random, images = np.random.default_rng(seed), faces.read_again()
    rows = np.tile(np.arange(len(faces)), copies)
    made = []
    for row in rows:
        behind = images[random.integers(len(images))].mean(2)
        made.append(_turned(images[row].mean(2), faces.targets[row] @ [1, 1j], behind, random))
    return _dataset(made, faces.select(rows))


def infrared_faces(faces: Dataset, seed: int = 0) -> Dataset:
    """The faces as if lit by an infrared lamp beside the camera: pale skin and lips, glints, and dark surroundings."""
    random = np.random.default_rng(seed)
    made = []
    for image, points in zip(faces.read_again(), faces.targets @ [1, 1j], strict=True):
        places = np.arange(image.shape[1]) + 1j * np.arange(image.shape[0])[:, None]
        apart = abs(points[1] - points[0])
        pixels = (image[..., 0] / 255) ** random.uniform(0.4, 0.9)  # red is the nearest to infrared
        away = np.abs(places - points.mean()) / (apart * random.uniform(1.1, 2.5))
        pixels = pixels * random.uniform(0.8, 1.3) / (1 + away**4)
        brightness, radius = random.uniform(0, 0.8), apart * random.uniform(0.02, 0.06)
        for eye in points[:2]:
            pixels += brightness * np.exp(-((np.abs(places - eye) / radius) ** 2))
        made.append((255 * pixels, points))
    return _dataset(made, faces)


def _dataset(made: list[tuple[np.ndarray, np.ndarray]], origins: Dataset) -> Dataset:
    images = [image.clip(0, 255).astype(np.uint8) for image, _ in made]
    points = np.array([points for _, points in made])
    targets = np.stack([points.real, points.imag], -1)
    return Dataset(images, targets, subjects=origins.subjects, ids=origins.ids, points="celeba5")


def _turned(
    photograph: np.ndarray, points: np.ndarray, behind: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One face that looks to the image's right, and its points as x + yi."""
    if _nose_offset(points) < 0:  # mirrored, so that the cheek that the camera saw best is the one that shows
        photograph = photograph[:, ::-1]
        points = (photograph.shape[1] - 1 - points.conj())[[1, 0, 2, 4, 3]]
    level, eyes = points[1] - points[0], points[:2].mean()
    upright = (points - eyes) / level
    head = _Head(*random.uniform([0.22, 0.04, -0.12, 0.6], [0.45, 0.15, 0.06, 0.95]))
    seen_at = min(np.arctan(_nose_offset(points) / 0.55), 0.7)
    yaw = np.radians(min(random.uniform(40, 110), 95))
    mouth_width = np.clip((upright[4] - upright[3]).real, 0.6, 1.1)

    span = random.uniform(3.8, 5.6)
    centre = complex(-random.uniform(0, 0.9) * np.sin(yaw), 0.4)
    steps = (np.arange(SIDE) - (SIDE - 1) / 2) * span / SIDE
    y = (centre.imag + steps)[:, None]
    around, on_head = _visible(head, yaw, centre.real + steps, y)

    # The photograph shows nothing past the cheek's edge, so the cheek is mirrored there.
    edge = -1.15 - seen_at / 2
    x, z = head.surface(np.where(around < edge, edge + (edge - around) / 3, around), y)
    fitted = head.landmarks(mouth_width, seen_at).real
    across = (x * np.cos(seen_at) + z * np.sin(seen_at) - fitted[:2].mean()) / np.cos(seen_at)
    lean = upright[3:].mean().real - (fitted[3:].mean() - fitted[:2].mean()) / np.cos(seen_at)
    nose, mouth = upright[2].imag, upright[3:].mean().imag
    down = np.interp(y, [-3, 0, _NOSE, _MOUTH, 4], [-3, 0, nose, mouth, mouth + 4 - _MOUTH])
    skin = _sampled(photograph, eyes + level * (across + lean * y.clip(0, 1.8) / _MOUTH + 1j * down))

    depth = head.surface(around, y)[1]
    hairline = np.interp(y, [-1.5, -0.9, 0, random.uniform(0.3, 2.5), 3.5], [0.3, -0.3, -1.0, -1.4, -4])
    hairy = ((hairline + random.uniform(-0.5, 0.3) - depth + 0.15 * _mottle(random, 3)) / 0.15).clip(0, 1)
    crown = _sampled(photograph, eyes + level * (np.linspace(-0.5, 0.5, 9) - 1.45j)).mean()
    hair = crown * random.uniform(0.3, 1.1) * (1 + 0.25 * _mottle(random, random.uniform(0.6, 2)))
    ear = np.exp(-((((depth + 1.35) / 0.25) ** 2 + ((y - 0.35) / 0.45) ** 2) ** 2)) * random.integers(2)
    face = skin * (1 + 0.25 * ear * _mottle(random, 1.5))
    face += (hair - face) * hairy * (1 - ear)
    face *= np.exp(random.uniform(-0.3, 0.3) * np.sin(around + yaw))

    corner = np.linspace(0, min(behind.shape) / 3, SIDE)
    scene = _sampled(behind, corner + 1j * corner[:, None])
    scene += random.uniform(0, 1.6, 1).clip(0, 1) * (random.uniform(10, 250) - scene)
    picture = scene + (face - scene) * gaussian_filter(on_head.astype(float), 0.6)
    return picture, (head.landmarks(mouth_width, yaw) - centre) * SIDE / span + (SIDE - 1) / 2 * (1 + 1j)


def _visible(head: _Head, yaw: float, columns: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, the angle around the head that it shows, and whether it shows the head at all."""
    x, z = head.surface(_AROUND, y)
    projected = x * np.cos(yaw) + z * np.sin(yaw)
    around = np.empty((len(y), len(columns)))
    for row, outline in enumerate(projected):
        # Nearer parts come first, so a part shows only where it reaches past all before it.
        first = outline.argmin()
        around[row] = np.interp(columns, np.maximum.accumulate(outline[first:]), _AROUND[first:])
    inside = (columns >= projected.min(1, keepdims=True)) & (columns <= projected.max(1, keepdims=True))
    return around, inside & (y > _HEIGHTS[0])


def _nose_offset(points: np.ndarray) -> float:
    """How far the nose lies to the right of the eyes and mouth, in distances between the eyes."""
    return ((points[2] - points[[0, 1, 3, 4]].mean()) / (points[1] - points[0])).real


def _sampled(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    return map_coordinates(image, [places.imag, places.real], order=1, mode="nearest")


def _mottle(random: np.random.Generator, grain: float) -> np.ndarray:
    noise = gaussian_filter(random.normal(size=(SIDE, SIDE)), grain)
    return noise / noise.std()
