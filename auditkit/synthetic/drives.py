"""Short drives of drawn people, with blinks and longer closures at known times."""

import zlib

import numpy as np

from auditkit.core.errors import InputError
from auditkit.datasets import Dataset
from auditkit.synthetic.faces import faces_of
from auditkit.synthetic.population import BROAD, Moments, People, Population

_POSES = 6  # along one turn of the head, each drawn with open and with shut eyes
_CLOSURES, _BETWEEN = (1.5, 7.0), (3.0, 12.0)  # the least and the most seconds
_BLINKS = 0.2  # a second


def draw_drives(
    people: int,
    drives: int = 2,
    *,
    seconds: float = 20,
    rate: float = 4,
    size: int = 64,
    population: Population = BROAD,
    seed: int = 0,
) -> Dataset:
    """Draw clips of invented drivers, as a drowsiness dataset with clips and times.

    The light stays the same along a clip, and the head turns to and fro. A frame is labelled drowsy whenever the
    eyes are shut or droop: for one frame in a blink, or for 1.5 to 7 seconds in a closure.

    Parameters
    ----------
    people, drives : int
        How many drivers, and how many clips of each.
    seconds, rate : float
        A clip's length, and its frames a second.
    size : int
        The side of a frame, in pixels.
    population : Population
        Who is drawn, and in what light.
    seed : int
        Another one gives other people.

    Examples
    --------
    >>> len(draw_drives(2, seconds=10, rate=4))
    160
    """
    frames, clips = round(seconds * rate), people * drives
    if min(people, drives, frames, size) < 1:
        raise InputError("A drive needs at least one person, one clip, one frame and one pixel.")
    rng = np.random.default_rng([seed, zlib.crc32(f"{population.name} drives".encode())])
    who = People(people, drives * 2 * _POSES, population, rng)
    names = [f"{population.name}-driver-{seed}-{person:03d}" for person in range(people)]
    drawn = faces_of(who, _moments(clips, population, rng), size, np.repeat(names, drives * 2 * _POSES))
    pictures = drawn.dataset("drowsiness")
    times = np.arange(frames) / rate
    rows = np.concatenate(
        [2 * (clip * _POSES + _poses(times, rng)) + _shut(times, rate, rng) for clip in range(clips)]
    )
    subjects = drawn.subjects[rows]
    numbers = (np.arange(clips) % drives + 1).repeat(frames)
    return Dataset(
        [drawn.images[row] for row in rows],
        drawn.drowsy[rows],
        subjects=subjects,
        attributes=pictures.attributes.iloc[rows].reset_index(drop=True),
        clips=[f"{name}/{number}" for name, number in zip(subjects, numbers, strict=True)],
        times=np.tile(times, clips),
    )


def _moments(clips: int, population: Population, rng: np.random.Generator) -> Moments:
    """For each clip and pose, a moment with open eyes and then one with shut eyes."""
    now = Moments(clips, 1, population, rng)
    for name, values in vars(now).items():
        setattr(now, name, values.repeat(2 * _POSES, axis=0))
    places = np.arange(clips * 2 * _POSES)[:, None]
    now.drowsy = places % 2
    # In some drives the lids only droop, which is harder to see.
    droop = rng.uniform(-0.15, 0.5, clips).repeat(2 * _POSES)[:, None]
    shut, opened = (droop + rng.uniform(-0.05, 0.05, places.shape)).clip(0), rng.uniform(0.7, 1, places.shape)
    now.eye_opening = np.where(now.drowsy, shut, opened)
    now.yaw = now.yaw * np.linspace(-0.4, 1, _POSES)[places // 2 % _POSES]
    return now


def _poses(times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    turn = np.sin(2 * np.pi * (times / rng.uniform(8, 16) + rng.random()))
    return np.rint((turn + 1) / 2 * (_POSES - 1)).astype(int)


def _shut(times: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    shut, start = rng.random(len(times)) < _BLINKS / rate, rng.uniform(*_BETWEEN)
    while (end := start + rng.uniform(*_CLOSURES)) < times[-1]:
        shut |= (times >= start) & (times < end)
        start = end + rng.uniform(*_BETWEEN)
    return shut
