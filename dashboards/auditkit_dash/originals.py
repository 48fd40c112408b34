"""The samples' own image files, from the folder that the user named."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from auditkit.core.errors import InputError, unknown
from auditkit.datasets.filenames import on_disk
from auditkit.datasets.images import read_image
from auditkit.datasets.readers.request import VIDEO_SUFFIXES
from auditkit.datasets.readers.video import Clip, index_clip
from auditkit.report import Report
from auditkit.views.cells import cells_of, layouts
from auditkit.views.pictures import sheet

Folder = str | os.PathLike[str]
Images = Folder | Mapping[str, Folder] | None
SIDE = 384
TRIED = 50
FRAME = re.compile(r"(.+)#(\d{1,9})")


@dataclass(frozen=True)
class Originals:
    """`folders` has one for each dataset whose files were found."""

    report: Report
    folders: dict[str, Path]
    _mosaics: dict[int, bytes] = field(default_factory=dict, repr=False)

    @classmethod
    def found(cls, report: Report, images: Images) -> Self:
        """One folder may hold the images themselves, or a folder named for each dataset."""
        given = (
            images
            if isinstance(images, Mapping)
            else dict.fromkeys(report.datasets, images)
            if images
            else {}
        )
        folders = {}
        for dataset, folder in given.items():
            if dataset not in report.datasets:
                raise unknown("dataset", dataset, report.datasets)
            if not Path(folder).is_dir():
                raise InputError(f"There is no folder of images at {folder}.")
            ids = report.samples.loc[report.samples["dataset"] == dataset, "id"].head(TRIED)
            root = Path(folder).resolve()
            for each in filter(None, [_inside(root, dataset), root]):
                if dataset not in folders and any(_source(each, name) for name in ids):
                    folders[dataset] = each
            if dataset not in folders and (
                isinstance(images, Mapping) or (not folders and dataset == [*given][-1])
            ):
                raise InputError(
                    f"{folder} holds none of the report's images, such as {ids.iloc[0]}; name the dataset's folder."
                )
        return cls(report, folders)

    def _image(self, position: int) -> Image.Image | None:
        if position >= len(self.report.samples):
            return None
        dataset, name = (self.report.samples[column].iloc[position] for column in ("dataset", "id"))
        source = _source(self.folders[dataset], name) if dataset in self.folders else None
        if source is None or (pixels := source.read()) is None:
            return None
        return Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))

    def jpeg(self, position: int) -> bytes | None:
        """Decoded and written anew, so that nothing but a sample's pixels can leave the folder."""
        if (image := self._image(position)) is None:
            return None
        image.thumbnail((SIDE, SIDE))
        image.save(file := io.BytesIO(), "JPEG", quality=90)
        return file.getvalue()

    def mosaic(self, layout: int) -> bytes | None:
        """One of each cell's own images, laid out as the face grid is."""
        if layout >= len(layouts(self.report)):
            return None
        if layout not in self._mosaics:
            cells = cells_of(self.report, layout)
            members = (np.flatnonzero(cells.codes == code) for code in range(len(cells.names)))
            self._mosaics[layout] = sheet(cells, (self._image(own[len(own) // 2]) for own in members))
        return self._mosaics[layout]


@dataclass(frozen=True)
class _Source:
    """An image file, or one frame of a video."""

    path: Path
    frame: int | None = None

    def read(self) -> np.ndarray | None:
        if self.frame is None:
            return read_image(str(self.path))
        clip = _indexed(self.path)
        return None if clip is None else clip.read(np.array([self.frame])).get(self.frame)


@lru_cache(maxsize=16)
def _indexed(path: Path) -> Clip | None:
    return index_clip(str(path))[0]


def _source(folder: Path, name: str) -> _Source | None:
    """A frame's id is its video's, then # and its number."""
    if (path := _inside(folder, name)) and path.is_file():
        return _Source(path)
    if frame := FRAME.fullmatch(name):
        path = _inside(folder, frame[1])
        if path and path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES:
            return _Source(path, int(frame[2]))
    return None


def _inside(folder: Path, name: str) -> Path | None:
    """A report may come from a stranger, so an id must not lead out of the folder."""
    path = Path(on_disk(str(folder / name))).resolve()
    return path if path.is_relative_to(folder) else None
