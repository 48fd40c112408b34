"""torch and Hugging Face datasets, known by their shape so that neither library is imported."""

import os
import threading
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError, unknown
from auditkit.datasets.dataset import Dataset
from auditkit.datasets.images import Images
from auditkit.datasets.readers.label_tables import from_table
from auditkit.datasets.readers.request import Request
from auditkit.datasets.tables.table import read_table

# Such a dataset may read through one open file, and audits read on several threads.
_FETCHING = threading.RLock()


@dataclass(frozen=True)
class _Field:
    """One field of each item of a dataset, fetched when it is asked for."""

    items: Any
    key: int | str

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, row: int) -> Any:
        with _FETCHING:
            image = self.items[row][self.key]
        if isinstance(image, dict):
            return image["bytes"] or image["path"]
        return _from_tensor(image) if hasattr(image, "detach") else image


def from_hugging_face(source: Any, request: Request) -> Dataset:
    kinds = {name: type(feature).__name__ for name, feature in source.features.items()}
    pictures = [name for name, kind in kinds.items() if kind == "Image"]
    source = source.with_format(None)
    rest = source.remove_columns(pictures)
    cells = rest.to_pandas() if rest.column_names else pd.DataFrame({"id": range(len(source))})
    for name in cells:
        # Its class numbers often follow the alphabet, which makes Drowsy 0.
        if kinds.get(name) == "ClassLabel":
            cells[name] = cells[name].map(dict(enumerate(source.features[name].names)))
    if not pictures:
        return from_table(read_table(cells), request)
    column = request.columns.get("image", pictures[0])
    if column not in pictures:
        raise unknown("image column", column, pictures)
    encoded = source.select_columns([column]).cast_column(column, type(source.features[column])(decode=False))
    others = {role: name for role, name in request.columns.items() if role != "image"}
    return from_table(read_table(cells), replace(request, columns=others), Images(_Field(encoded, column)))


def from_torch(source: Any, request: Request) -> Dataset:
    """Items are (image, target). An ImageFolder's files are read as they are, without its transform."""
    if hasattr(source, "indices") and hasattr(source, "dataset"):
        return from_torch(source.dataset, request).select(np.asarray(source.indices))
    if hasattr(source, "datasets"):
        raise InputError("Found a ConcatDataset, whose parts may number their classes apart; load each part.")
    if hasattr(source, "samples") and hasattr(source, "class_to_idx"):
        names = {number: name for name, number in source.class_to_idx.items()}
        paths, numbers = zip(*source.samples, strict=True)
        ids = [os.path.relpath(path, source.root).replace(os.sep, "/") for path in paths]
        return Dataset(paths, [names[number] for number in numbers], ids=ids)
    first, again = (source[0], source[0]) if len(source) else (None, None)
    if not isinstance(first, tuple | list) or len(first) < 2:
        raise InputError(f"Found an item of type {type(first).__name__}; expected (image, target) pairs.")
    once, twice = map(np.asarray, Images(_Field([first, again], 0)).read(np.arange(2)))
    if not np.array_equal(once, twice):
        raise InputError("The dataset gives another image each time; take the random transforms out of it.")
    targets = np.array([np.asarray(source[row][1]) for row in range(len(source))])
    if hasattr(source, "classes") and targets.ndim == 1 and targets.dtype.kind in "iu":
        targets = np.asarray(source.classes)[targets]
    return Dataset(Images(_Field(source, 0)), targets, points=request.points)


def _from_tensor(tensor: Any) -> np.ndarray:
    pixels = tensor.detach().cpu().numpy()
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0)
    if pixels.dtype.kind != "f":
        return pixels
    if not (pixels.min() >= -1e-4 and pixels.max() <= 1 + 1e-4):
        raise InputError(
            f"Found pixels from {pixels.min():.2f} to {pixels.max():.2f}, not within 0 to 1; "
            "take Normalize out of the dataset, and give its mean and std to the auditor."
        )
    return np.rint(pixels * 255).astype(np.uint8)
