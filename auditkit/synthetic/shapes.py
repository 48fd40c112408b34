"""Outlines for a whole batch of faces at once. A point is x + iy; an outline is N×M points."""

from dataclasses import dataclass
from functools import cache

import numpy as np

Value = np.ndarray | complex
WHITE = np.array([255.0, 255, 255])
INK = np.array([28.0, 18, 20])


@dataclass(frozen=True)
class Shape:
    """A filled outline. `lift` is its height above the face, which shows when the head turns."""

    outline: np.ndarray
    colour: np.ndarray
    opacity: np.ndarray | float = 1.0
    lift: np.ndarray | float = 0.0


def mix(first: np.ndarray, second: np.ndarray | tuple[int, ...], share: np.ndarray | float) -> np.ndarray:
    return first + (np.asarray(second) - first) * share


def join(*parts: Value) -> np.ndarray:
    """Points and runs of points, one after another."""
    runs = [np.atleast_2d(part) for part in parts]
    rows = max(len(run) for run in runs)
    return np.hstack([np.broadcast_to(run, (rows, run.shape[1])) for run in runs])


def mirror(points: np.ndarray) -> np.ndarray:
    return -points.conj()


def symmetric(half: np.ndarray) -> np.ndarray:
    """A run of points, then its mirror image on the way back."""
    return join(half, mirror(half)[:, ::-1])


def curve(*parts: Value, steps: int = 4) -> np.ndarray:
    """A smooth line through the points."""
    points = join(*parts)
    return points @ _catmull_rom(points.shape[1], steps)


def oval(centre: Value, width: Value, height: Value, corners: int = 14, squareness: Value = 1) -> np.ndarray:
    """An ellipse with these half axes; a `squareness` under 1 pushes it towards a rectangle."""
    turn = np.exp(2j * np.pi * np.linspace(0, 1, corners + 1))[None]
    x, y = (np.sign(part) * np.abs(part) ** squareness for part in (turn.real, turn.imag))
    return centre + width * x + 1j * height * y


def stroke(line: np.ndarray, width: np.ndarray | float, taper: float = 0.5) -> np.ndarray:
    """The outline of a brush stroke along `line`, pointed at both ends unless `taper` is 0."""
    heading = np.gradient(line, axis=1)
    swell = (1 - np.linspace(-1, 1, line.shape[1]) ** 2) ** taper
    side = 0.5j * width * swell * np.exp(1j * np.angle(heading))
    return join(line + side, (line - side)[:, ::-1])


@cache
def _catmull_rom(count: int, steps: int) -> np.ndarray:
    """Weights, count×M, that take control points to points on the spline."""
    at = np.linspace(0, count - 1, (count - 1) * steps + 1)
    knots = np.arange(-1, count + 1)
    gap = np.abs(at - knots[:, None])
    near, far = (1.5 * gap - 2.5) * gap**2 + 1, ((2.5 - 0.5 * gap) * gap - 4) * gap + 2
    return np.eye(count)[knots.clip(0, count - 1)].T @ np.where(gap < 1, near, far * (gap < 2))
