"""The data that travels to the GPU: one file for each dataset, small enough that no job needs 30 MB."""

import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from safetensors.torch import save

from auditkit.core.errors import InputError
from auditkit.core.writing import replacing
from auditkit.datasets import Dataset

from ..experiments.bundle import folds_of
from ..experiments.public_data import Load
from ..experiments.sources import SOURCES
from ..networks import FrozenBackbone
from ..training import RECIPES, Datasets, split

BACKBONE = "backbone"  # the pack with the frozen part of drowsiness-resnet
MEGABYTES = {
    "cew_eyes": 4.0,
    "cew_faces": 7.0,
    "mrl_eyes": 10.0,
    "muct15": 8.0,
    "lfw_points5": 10.0,
    "lfw": 21.0,
    "pointing04": 8.0,
    "yaleb": 6.0,
    BACKBONE: 3.0,
}
_QUALITIES = (95, 90, 85, 80, 75, 70, 60, 50)
_ATTRIBUTE = "attribute:"


@dataclass(frozen=True)
class Packs:
    folder: Path

    def path(self, name: str) -> Path:
        return self.folder / (name if name == BACKBONE else f"{name}.parquet")

    def load(self, name: str) -> Dataset:
        """A packed dataset. Its images keep their size, so that points and boxes hold."""
        table = pd.read_parquet(self.path(name))
        attributes = table.filter(regex=f"^{_ATTRIBUTE}").rename(
            columns=lambda name: name.removeprefix(_ATTRIBUTE)
        )
        return Dataset(
            table["image"].tolist(),
            np.array(table["target"].tolist()),
            subjects=table["subject"].to_numpy(str) if "subject" in table else None,
            attributes=attributes,
            ids=table["id"].to_numpy(str),
            points=table.attrs["points"],
        )

    def training_part(self, model: str, fold: int) -> Datasets:
        """As the originals were split. Near duplicates among packed images could fall otherwise."""
        source = SOURCES[model]
        held_out = json.loads(self._notes(source.folders[0])["held_out"])[model][fold]
        return {
            name: data.select(np.delete(np.arange(len(data)), held_out[name]))
            for name, data in source.read(self.load).items()
        }

    def recompressed(self, names: Iterable[str]) -> list[str]:
        """Words for each of these packs that does not hold its original files."""
        qualities = {name: self._notes(name)["quality"] for name in names}
        return [f"{name} at quality {quality}" for name, quality in qualities.items() if quality]

    def write(self, name: str, load: Load) -> None:
        if name == BACKBONE:
            network = FrozenBackbone((3, 32, 32), 1, **RECIPES["drowsiness-resnet"].options)
            with replacing(self.path(name) / network.file_name) as draft:
                draft.write_bytes(save(network.backbone.state_dict()))
            return
        data = load(name)
        table = data.attributes.add_prefix(_ATTRIBUTE).assign(
            id=data.ids, target=list(data.targets.reshape(len(data), -1)) if data.points else data.targets
        )
        if data.subjects is not None:
            table["subject"] = data.subjects
        notes = {
            "points": data.points and list(data.points.names),
            "held_out": json.dumps(_held_out(name, load)),
        }
        for quality, images in _encodings(data, MEGABYTES[name] * 1e6):
            table["image"], table.attrs = images, notes | {"quality": quality}
            packed = table.to_parquet(compression="zstd")
            if len(packed) <= MEGABYTES[name] * 1e6:
                with replacing(self.path(name)) as draft:
                    draft.write_bytes(packed)
                return
        raise InputError(
            f"{name} does not fit in {MEGABYTES[name]:g} MB; give the subset that the cards name."
        )

    def _notes(self, name: str) -> dict[Any, Any]:
        return pd.read_parquet(self.path(name), columns=["id"]).attrs


def _held_out(pack: str, load: Load) -> dict[str, list[dict[str, list[int]]]]:
    """For each model whose first dataset this is, and each of its folds, the held-out rows of all its datasets."""
    found = {}
    for model, source in SOURCES.items():
        if source.folders[0] == pack:
            datasets = source.read(load)
            parts = (split(RECIPES[model], datasets, fold)[1] for fold in folds_of(model))
            found[model] = [
                {name: np.flatnonzero(np.isin(datasets[name].ids, part[name].ids)).tolist() for name in part}
                for part in parts
            ]
    return found


def _encodings(data: Dataset, most: float) -> Iterator[tuple[int | None, list[bytes]]]:
    """The original files and then ever smaller copies, each with its quality, if they may fit in `most` bytes."""
    files = [Path(path) for path in data.paths if path]
    if len(set(files)) == len(data) and sum(file.stat().st_size for file in files) < most:
        yield None, [file.read_bytes() for file in files]
    sample = data.read(slice(None, None, 1 + len(data) // 50))
    for quality in _QUALITIES:
        if np.mean([len(_encoded(image, quality)) for image in sample]) * len(data) < 0.97 * most:
            yield quality, [_encoded(data.read([row])[0], quality) for row in range(len(data))]


def _encoded(image: np.ndarray | None, quality: int) -> bytes:
    """A damaged image stays damaged. WebP is smaller than JPEG, but has no grey."""
    file = io.BytesIO()
    if image is not None:
        picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
        picture.save(file, "JPEG" if picture.mode == "L" else "WEBP", quality=quality, method=2)
    return file.getvalue()
