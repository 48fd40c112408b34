"""The tables of a report, and the columns that each must have."""

from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

Row = dict[Any, Any]  # one row of a table, by column name

WHERE = ["model", "dataset"]
KEYS = [*WHERE, "condition", "level"]
TIME_COLUMNS = ("clip", "time", "episode_length")  # which `samples` has for data with times

TABLES = {
    # Every sample in its dataset's order, then its clean result, attributes and traits. `unit` is the
    # subject or, without one, the clip or the set of near duplicates. Footage without labels has the `target` -1.
    "samples": [*WHERE, "row", "id", "subject", "unit", "scored", "damaged", "target", "error", "no_face"],
    # A recognition sample is `stranded` if what it should be compared with was lost; the column is there if any is.
    # An audit of images also has `digests`: for each `row`, hashes of its `pixels` and `labels`.
    # The fields of `Condition`, and why its results are unreliable: as words, and as codes.
    "conditions": [*KEYS, "kind", "norm", "event", "headline", "white_box", "direct", "reason", "caveats"],
    # Under the user's own alarm rule, `scores` also has its answers, as `alarm`.
    "scores": [*KEYS, "row", "error", "no_face"],
    "pairs": [*KEYS, "trial", "other", "score", "accepted", "weight"],
    # What the run itself noticed: a `Caveat`'s code, and its values as JSON.
    "notes": [*WHERE, "condition", "code", "values"],
    # `cell_x` and `cell_y` count from the bottom left, and are -1 for a sample that the layout leaves out.
    "layouts": [*WHERE, "layout", "row", "x", "y", "cell_x", "cell_y"],
    # `regions` also has the fields of `Region`.
    "regions": [*KEYS, "region"],
    "region_traits": [*KEYS, "region", "trait", "value", "inside", "outside", "effect"],
    # An unlabelled image, and the region of a dataset that it resembles; region 0 is the dataset as a whole.
    "pool": ["model", "rank", "row", "id", "dataset", "region", "resemblance", "confirmed"],
    "region_rows": [*KEYS, "region", "row"],
    # `image` holds a PNG or JPEG file's bytes. `row` is -1 for a picture of several samples, named by `key`.
    "pictures": [*KEYS, "kind", "key", "row", "image"],
    # The share of the input gradient on the face and the eyes, beside the share of the image that they cover.
    "saliency": [*WHERE, "key", "row", "n", "subjects", "face", "eyes", "face_area", "eyes_area"],
}

# An attribute with one of these names would be mistaken for a result.
RESERVED = {
    *TABLES["samples"],
    *KEYS,
    *("metric", "value", "low", "high", "n", "subjects", "reliable", "reason", "baseline", "other", "test"),
    *("difference", "p", "adjusted_p", "significant", "ratio", "absolute", "relative", "clean", "idle"),
    *("within_class", "class_mix", "raw_p", "harm", "caveats", "threshold", "duplicate"),
    *("prediction", "score", "margin", "nme", "rank", "weak_region", "coverage", "leaked", "width", "height"),
    *("episode_length", "stranded"),
}


def attribute_name(name: object) -> str:
    """What a report calls a dataset's attribute."""
    return f"{name}_attribute" if name in RESERVED else str(name)


def plain(value: Any) -> Any:
    """A setting as JSON holds it."""
    if is_dataclass(value) and not isinstance(value, type):
        return {name: plain(field) for name, field in asdict(value).items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def records(table: pd.DataFrame) -> list[Row]:
    """As `table.to_dict("records")`, which takes five times as long on a small table."""
    names = table.columns.tolist()
    return [
        {name: None if value is pd.NA else value for name, value in zip(names, values, strict=True)}
        for values in table.to_numpy(object).tolist()
    ]
