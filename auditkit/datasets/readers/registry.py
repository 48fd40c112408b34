"""The built-in formats, the step that infers which one a path has, and the protocol for a user's own reader.

To add a format, add an entry to `FORMATS`. If its file names hold the labels, an entry in
`published.NAMING_SCHEMES` is enough.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from auditkit.datasets.dataset import Dataset
from auditkit.datasets.readers import (
    annotation_files,
    coco,
    driver_videos,
    face_lists,
    folders,
    label_tables,
    named_videos,
    yolo,
)
from auditkit.datasets.readers.published import NAMING_SCHEMES
from auditkit.datasets.readers.request import Request, existing_path


class Reader(Protocol):
    """A user's own reader, for `load_dataset(format=...)`: any function from a path to a `Dataset`.

    `classes`, `pattern`, `join`, `subjects`, `points` and `exif` are applied to what it returns.
    """

    def __call__(self, path: Path, /) -> Dataset: ...


@dataclass(frozen=True)
class Format:
    """A built-in way in which data lies on disk.

    Attributes:
        description: What its files look like.
        matches: Returns a true value if the requested path has this format.
        read: Reads the requested path.
    """

    description: str
    matches: Callable[[Request], object]
    read: Callable[[Request], Dataset]


def _from_file_names(name: str) -> Format:
    scheme = NAMING_SCHEMES[name]

    def matches(request: Request) -> bool:
        # Where someone has sorted the files into classes, the folders outrank the names.
        return scheme.matches(request) and (name == "cew" or not folders.has_class_folders(request))

    return Format(f"labels in the file names, as {name} is published", matches, scheme.read)


# Without format=, the first that matches a path reads it.
FORMATS = {
    "lfw_pairs": Format("LFW's list of pairs", annotation_files.is_pair_list, annotation_files.read_pairs),
    "lfw_points": Format(
        "lists of five points", annotation_files.point_lists, annotation_files.read_point_lists
    ),
    "wflw": Format("WFLW's lists of 98 points", face_lists.wflw_lists, face_lists.read_wflw),
    "celeba": Format("CelebA's lists", face_lists.is_celeba, face_lists.read_celeba),
    "nthu": Format("NTHU-DDD's videos and frame labels", driver_videos.is_nthu, driver_videos.read_nthu),
    "drozy": Format("DROZY's videos and KSS.txt", driver_videos.is_drozy, driver_videos.read_drozy),
    "pts": Format("a .pts file beside each image", annotation_files.has_pts, annotation_files.read_pts),
    "muct": Format("MUCT's images and labels.csv", label_tables.is_muct, label_tables.read_muct),
    "roboflow": Format(
        "Roboflow's _annotations.csv or _classes.csv", coco.roboflow_tables, coco.read_roboflow
    ),
    "table": Format("a table of files and labels", label_tables.label_tables, label_tables.read_labels),
    "coco": Format("COCO's JSON of images and annotations", coco.coco_files, coco.read_coco),
    "yolo": Format("YOLO's text file for each image", yolo.is_yolo, yolo.read_yolo),
    "rldd": Format("UTA-RLDD's 0, 5 and 10 for each person", named_videos.is_rldd, named_videos.read_rldd),
    "yawdd": Format("YawDD's clips, labelled by name", named_videos.is_yawdd, named_videos.read_yawdd),
    **{name: _from_file_names(name) for name in NAMING_SCHEMES},
    "video": Format("clips, labelled by their folders if any", folders.has_clips, folders.read_clips),
    "folders": Format("images, labelled by their folders if any", lambda request: True, folders.read_folders),
    "identities": Format("a folder for each person", lambda request: False, folders.read_identities),
}


def matching_formats(request: Request) -> Iterator[str]:
    """The names of the formats that fit the requested path, best first. "folders" always does."""
    return (name for name, format in FORMATS.items() if format.matches(request))


@dataclass(frozen=True)
class InferredFormat:
    """The format in which a path will be read, and the others that fit it. Print it for an explanation."""

    name: str
    alternatives: tuple[str, ...]

    def __str__(self) -> str:
        lines = [f"Read as {self.name}: {FORMATS[self.name].description}."]
        lines += [
            f'Also possible: format="{name}", {FORMATS[name].description}.' for name in self.alternatives
        ]
        return "\n".join(lines)


def infer_format(
    path: str | os.PathLike[str],
    *,
    classes: Mapping[Any, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    pattern: str | None = None,
) -> InferredFormat:
    """Say how `load_dataset` would read a path, without reading its images.

    Args:
        path: A folder, a table or a video.
        classes: As for `load_dataset`. This and the next two can change the choice.
        columns: As for `load_dataset`.
        pattern: As for `load_dataset`.
    """
    request = Request(existing_path(path), classes, columns or {}, pattern=pattern)
    name, *others = matching_formats(request)
    return InferredFormat(name, tuple(other for other in others if other != "folders" or request.images))


def detect_format(path: str | os.PathLike[str]) -> str:
    """The name of the format in which `load_dataset` would read `path`, given no other argument."""
    return next(matching_formats(Request(existing_path(path))))
