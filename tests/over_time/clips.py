"""Synthetic clips of flat frames, whose grey level says how closed the eyes are."""

import numpy as np
import torch

import auditkit as ak

RATE, SIDE = 10, 8
QUIET = {"attacks": [], "corruptions": [], "analyses": []}


def drives(people=3, frames=60, seed=0, shuffled=True, levels=(90, 160), noise=25):
    """One clip for each person, with a closure from 2 to 4.5 seconds. The first has a long gap near its end."""
    rng = np.random.default_rng(seed)
    times, who = np.tile(np.arange(frames) / RATE, people), np.arange(people).repeat(frames)
    closed = (times >= 2) & (times < 4.5)
    times[(who == 0) & (times > 5.25)] += 3
    grey = np.where(closed, levels[1], levels[0]) + rng.integers(-noise, noise + 1, len(times))
    images = (grey[:, None, None, None] + rng.integers(-2, 3, (len(times), SIDE, SIDE, 3))).astype(np.uint8)
    ids = np.array([f"frame {row}" for row in range(len(times))])
    rows = rng.permutation(len(times)) if shuffled else np.arange(len(times))
    return ak.Dataset(
        list(images[rows]),
        closed[rows],
        subjects=who[rows],
        clips=who[rows],
        times=times[rows],
        ids=ids[rows],
    )


def segments(data):
    """The rows of each unbroken part of a clip, in the order of time."""
    for clip in sorted(set(data.clips)):
        rows = sorted(np.flatnonzero(data.clips == clip), key=lambda row: data.times[row])
        yield from np.split(rows, np.flatnonzero(np.diff(data.times[rows]) > 1) + 1)


def measure(**options):
    return ak.Drowsiness("scores", threshold=125, **options)


def scores(report, condition="clean", level=0):
    """By the samples' ids."""
    table = report.tables["scores"]
    table = table[(table["condition"] == condition) & np.isclose(table["level"], level)]
    return table.set_index(report.samples["id"].to_numpy()[table["row"]])["score"].sort_index()


def weighted(clips):
    """A clip model of N×T×H×W×C, in which every frame has a weight of its own."""
    weights = np.arange(1.0, clips.shape[1] + 1)
    return clips.mean(axis=(2, 3, 4)) @ weights / weights.sum()


class Smoother:
    """A running mean, which notes the frames of each pass."""

    def __init__(self):
        self.passes = []
        self.reset()

    def reset(self):
        self.state = None
        self.passes.append([])

    def __call__(self, images):
        (image,) = images
        self.passes[-1].append(image.tobytes())
        self.state = image.mean() if self.state is None else (self.state + image.mean()) / 2
        return np.array([self.state])


class Brightness(torch.nn.Module):
    """A logit that is the mean grey level over 125, of an image or a window."""

    def forward(self, pixels):
        return pixels.flatten(1).mean(dim=1) * 255 - 125
