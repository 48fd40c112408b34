"""The public datasets that the bundled models and the experiments use, by their folders' names."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from auditkit.datasets import Dataset, load_dataset

Load = Callable[[str], Dataset]
# Attributes of cew_faces with the centres of the eyes in pixels: the image-left one, then the other.
EYE_COLUMNS = ["R_x", "R_y", "L_x", "L_y"]


def from_folder(root: Path) -> Load:
    """Reads each dataset from its folder in `root`, once."""

    @cache
    def load(name: str) -> Dataset:
        if name == "zju_blinks":
            return load_dataset(root / name / "frames.csv")
        data = load_dataset(root / name)
        if name != "cew_faces":
            return data
        centres = pd.read_csv(root / "cew_faces_eye_centres.csv", index_col="path")
        own = centres.loc[[f"{name}/{each}" for each in data.ids], EYE_COLUMNS]
        return data.replace(attributes=own.reset_index(drop=True))

    return load


def blink_test(frames: Dataset) -> Dataset:
    """Fully shut eyes against frames outside blinks, of ZJU's even-numbered people. The odd ones chose the recipes."""
    shut = frames.attributes["fully_shut"].to_numpy(int)
    clear = (shut == 1) | (frames.targets.astype(int) == 0)
    even = np.array([int(subject) % 2 == 0 for subject in np.asarray(frames.subjects)])
    attributes = frames.attributes.drop(columns="fully_shut")
    # With frames left out, the clips would give false figures for alarms over time.
    return frames.replace(targets=shut, attributes=attributes, clips=None, times=None).select(clear & even)
