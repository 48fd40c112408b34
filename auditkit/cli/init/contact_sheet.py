"""A picture of what the model is fed, so that a person can see a wrong framing."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from auditkit.analyses.framing.sample import Sample
from auditkit.core.writing import replacing
from auditkit.datasets.images import as_picture
from auditkit.models.predictor import Predictor

COLUMNS, ROWS, GAP = 8, 4, 4
LEAST_SIDE = 96  # smaller inputs are enlarged by repeating their pixels


def sheet_path(config: Path, data: Sequence[Path]) -> Path:
    """Inside a dataset's folder it is a hidden file, which no reader takes for a sample."""
    path = config.parent / "out" / f"{config.stem}.inputs.png"
    inside = any(path.resolve().is_relative_to(each.resolve()) for each in data)
    return path.with_name(f".{path.name}") if inside else path


def write_sheet(path: Path, predictor: Predictor, sample: Sample) -> None:
    """Each input's pixels after the crop and the resize, in the sample's order. A miss of the crop is a blank."""
    few = sample.smaller(COLUMNS * ROWS)
    parts = predictor.inputs(few.dataset, np.arange(len(few)), few.images)
    inputs = {
        row: image for part in parts for row, image in zip(part.rows.tolist(), part.images, strict=True)
    }
    height, width = np.max([(1, 1), *(image.shape[:2] for image in inputs.values())], axis=0).tolist()
    times = -(-LEAST_SIDE // max(height, width))
    across, down = width * times + GAP, height * times + GAP
    sheet = Image.new("RGB", (COLUMNS * across + GAP, -(-len(few) // COLUMNS) * down + GAP), "white")
    for row, image in inputs.items():
        tile = as_picture(image.repeat(times, axis=0).repeat(times, axis=1))
        sheet.paste(tile, (GAP + row % COLUMNS * across, GAP + row // COLUMNS * down))
    with replacing(path) as draft:
        draft.touch(mode=0o600)  # it shows faces as they are
        sheet.save(draft, "PNG")
