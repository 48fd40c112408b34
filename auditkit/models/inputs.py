"""`Inputs`: cropped and resized samples, with the way back to their source images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from auditkit.datasets import BOX, Dataset
from auditkit.models.crops import LABELS, Box, LabelBox
from auditkit.tasks import InputMap


@dataclass(frozen=True, eq=False)
class Inputs:
    """Some samples of one shape, ready for the model."""

    rows: np.ndarray
    pixels: torch.Tensor  # uint8, N×C×H×W
    input_map: InputMap

    def __getitem__(self, positions: np.ndarray) -> "Inputs":
        return Inputs(self.rows[positions], self.pixels[positions], self.input_map[positions])

    @property
    def images(self) -> list[np.ndarray]:
        """The pixels as uint8 H×W×C arrays."""
        return list(self.pixels.permute(0, 2, 3, 1).numpy())


def by_shape(parts: Sequence[Inputs]) -> list[Inputs]:
    """The parts of each shape, joined."""
    alike: dict[torch.Size, list[Inputs]] = {}
    for part in parts:
        alike.setdefault(part.pixels.shape[1:], []).append(part)
    return [
        Inputs(
            np.concatenate([part.rows for part in same]),
            torch.cat([part.pixels for part in same]),
            InputMap(np.concatenate([part.input_map.to_source for part in same]), same[0].input_map.size),
        )
        for same in alike.values()
    ]


def trimmed(parts: Sequence[Inputs], most: int) -> Inputs:
    """The first samples of several shapes, cut at the right and the bottom to one that they all cover."""
    parts = parts[:most]
    height, width = np.min([part.input_map.size for part in parts], axis=0).tolist()
    [joined] = by_shape(
        [
            Inputs(p.rows, p.pixels[..., :height, :width], InputMap(p.input_map.to_source, (height, width)))
            for p in parts
        ]
    )
    return joined[np.argsort(joined.rows)[:most]]


def homogeneous(maps: np.ndarray) -> np.ndarray:
    """N×2×3 affine maps as N×3×3."""
    return np.concatenate([maps, np.broadcast_to([0.0, 0.0, 1.0], (len(maps), 1, 3))], axis=1)


def crop_attributes(dataset: Dataset, rows: np.ndarray | slice, crop: Any) -> pd.DataFrame:
    """What `crop` is told of these rows. Only a `LabelBox` sees their labels."""
    attributes = dataset.attributes.iloc[rows].reset_index(drop=True)
    if isinstance(crop, LabelBox) and np.ndim(dataset.targets) == 3:
        return attributes.assign(**{LABELS: pd.Series(list(dataset.targets[rows]), dtype=object)})
    return attributes


def moved_boxes(attributes: pd.DataFrame, moved: np.ndarray, crop: Any) -> pd.DataFrame:
    """The attributes, with their face boxes carried through N×3×3 affine maps."""
    if LABELS in attributes and len(attributes):
        labels = (
            np.stack(attributes[LABELS].tolist()) @ moved[:, :2, :2].swapaxes(1, 2) + moved[:, None, :2, 2]
        )
        attributes = attributes.assign(**{LABELS: pd.Series(list(labels), dtype=object)})
    source = box_source(crop, attributes)
    if source is None:
        return attributes
    left, top, right, bottom = source.boxes(attributes).T
    # The middles of its sides keep a box's size under a small roll, where its corners would swell it.
    across, down = (left + right) / 2, (top + bottom) / 2
    sides = np.stack([[left, across, right, across], [down, top, down, bottom], np.ones((4, len(left)))])
    points = moved[:, :2] @ sides.transpose(2, 0, 1)
    boxes, names = np.hstack([points.min(axis=2), points.max(axis=2)]), source.names(attributes)
    return attributes.assign(**dict(zip(names, boxes.T if len(names) == 4 else [list(boxes)], strict=True)))


def box_source(crop: Any, attributes: pd.DataFrame) -> Box | None:
    """Where a dataset keeps its face boxes, if it has any."""
    if isinstance(crop, Box):
        return crop
    return Box() if {*BOX} <= {*attributes} else None
