"""Rows of a report's `pictures` table."""

import io
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from auditkit.core.conditions import Condition
from auditkit.datasets.images import as_picture


class Picture(NamedTuple):
    condition: str
    level: float
    kind: str
    key: str  # names a picture of several samples
    row: int  # -1 for such a picture
    image: bytes  # a PNG or JPEG file


def encode(
    kind: str,
    image: np.ndarray,
    rows: Sequence[int] | np.ndarray = (-1,),
    key: str = "",
    condition: Condition | None = None,
    lossy: bool = False,
) -> list[Picture]:
    """A uint8 H×W×C image as a picture for each of `rows`, or under `key`; clean unless `condition` is given."""
    file, condition = io.BytesIO(), condition or Condition()
    as_picture(image).save(file, "JPEG" if lossy else "PNG", quality=85, compress_level=1)
    encoded = file.getvalue()
    return [Picture(condition.name, condition.level, kind, key, int(row), encoded) for row in rows]


def picture_table(pictures: Iterable[Picture]) -> pd.DataFrame:
    return pd.DataFrame(list(pictures), columns=list(Picture._fields))


def resized(image: np.ndarray, width: int, height: int | None = None) -> np.ndarray:
    """An H×W×C image of values from 0 to 255 as uint8 of another size, square unless `height` is given."""
    image = image if image.dtype == np.uint8 else image.round().clip(0, 255).astype(np.uint8)
    picture = as_picture(image).resize((width, height or width), Image.Resampling.BILINEAR, reducing_gap=2)
    return np.atleast_3d(np.asarray(picture))
