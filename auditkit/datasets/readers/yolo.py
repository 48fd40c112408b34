"""YOLO's layout: a text file for each image, with a line for each object, in fractions of the image."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import yaml
from PIL import ExifTags, Image

from auditkit.core.errors import InputError, first_line
from auditkit.datasets.classes import UnclearClassesError, class_key
from auditkit.datasets.dataset import Dataset
from auditkit.datasets.readers.folders import has_class_folders
from auditkit.datasets.readers.labelled_objects import LabelledObject, object_dataset
from auditkit.datasets.readers.request import Request
from auditkit.datasets.tables.files import line_error, text_lines, word_rows

_YAML = (".yaml", ".yml")
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_SLACK = 0.1  # of the image's size, by which a coordinate may lie outside it


@dataclass(frozen=True)
class _Description:
    names: dict[int, str]
    keypoints: tuple[int, int] | None = None  # how many points, and how many numbers for each


def is_yolo(request: Request) -> bool:
    if request.path.is_file():
        return bool(request.files(*_YAML))
    sample = request.images[:: 1 + len(request.images) // 200]
    found = [(name, label) for name in sample if (label := _label_file(request.file(name)))]
    if not found or has_class_folders(request):
        return False
    # Other datasets also keep a text file beside each image, but they name no classes.
    return any(label.parent != request.file(name).parent for name, label in found) or bool(
        _described(request)
    )


def read_yolo(request: Request) -> Dataset:
    """Boxes, polygons or keypoints under labels/ or beside the images, with class names from data.yaml."""
    description = _described(request)
    request = replace(request, path=request.root)
    # classes= may speak of the numbers in the label files, in place of their names.
    keys = set(map(class_key, request.classes or {}))
    numbered = bool(keys) and all(map(str.isdecimal, keys))
    if description is None and not numbered:
        raise UnclearClassesError(
            f"Found YOLO labels in {request.path}, but no data.yaml or classes.txt that names their classes; "
            "add it, or say which number is drowsy, as in classes={0: 0, 1: 1}."
        )
    if description and numbered and keys.isdisjoint(map(class_key, description.names.values())):
        description = replace(description, names={number: str(number) for number in description.names})
    objects = []
    for name in request.images:
        if label := _label_file(request.file(name)):
            size = _displayed_size(request.file(name))
            for line, words in word_rows(label):
                try:
                    objects.append(_object(name, words, size, description))
                except ValueError as error:
                    raise line_error(label, line, str(error)) from error
    return object_dataset(objects, request.images, request, exif="displayed")  # as YOLO itself reads them


def _label_file(image: Path) -> Path | None:
    """Under labels/ in place of the last folder called images, or else beside the image."""
    parts = list(image.with_suffix(".txt").parts)
    places = [Path(*parts)]
    if depths := [depth for depth, part in enumerate(parts) if part.lower() == "images"]:
        parts[depths[-1]] = "Labels" if parts[depths[-1]] == "Images" else "labels"
        places.insert(0, Path(*parts))
    return next(filter(os.path.isfile, places), None)


def _described(request: Request) -> _Description | None:
    """What the dataset says of its classes, from within it or, for one split, from a folder above."""
    inside = [request.file(name) for name in request.files(*_YAML, *_NAME_LISTS)]
    above = [folder / name for folder in request.root.parents[:2] for name in ("data.yaml", "dataset.yaml")]
    for paths in (inside, *([path] for path in above if path.is_file())):
        found = {path: each for path in paths if (each := _description(path))}
        for path, each in found.items():
            first = next(iter(found))
            if each.names != found[first].names:
                raise InputError(f"{first} and {path} name different classes; load one dataset at a time.")
        if found:
            return max(found.values(), key=lambda each: each.keypoints is not None)
    if request.path.is_file():
        raise InputError(f"Found no names in {request.path}; expected YOLO's list of classes.")
    return None


def _description(path: Path) -> _Description | None:
    if path.suffix.lower() not in _YAML:
        return _Description(dict(enumerate(" ".join(words) for _, words in word_rows(path))))
    try:
        # Every value stays text, so a class called "no" does not become False.
        facts = yaml.load("".join(text_lines(path)), yaml.BaseLoader)
        if not isinstance(facts, dict) or not isinstance(names := facts.get("names"), dict | list):
            return None
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        count, width = map(int, facts.get("kpt_shape", (0, 0)))
        return _Description({int(key): str(name) for key, name in pairs}, (count, width) if count else None)
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} does not describe a YOLO dataset ({first_line(error)}); fix it.") from error


def _object(
    image: str, words: list[str], size: np.ndarray, description: _Description | None
) -> LabelledObject:
    """One line. Raises a ValueError that says what is wrong with it."""
    try:
        number, *rest = (float(word.replace(",", ".")) for word in words)
    except ValueError:
        raise ValueError(
            f"found {' '.join(words)[:40]!r}; expected a class's number, then its box."
        ) from None
    if not number.is_integer() or (description and number not in description.names):
        raise ValueError(f"found the class {words[0]}, which is none of the dataset's numbered names.")
    name = description.names[int(number)] if description else str(int(number))
    count, width = (description and description.keypoints) or (0, 0)
    values, points = np.array(rest), None
    if len(values) == 4 + count * width:
        corners = np.array([values[:2] - values[2:4] / 2, values[:2] + values[2:4] / 2])
        placed = values[:4]
    elif len(values) >= 6 and len(values) % 2 == 0 and not count:
        corners = np.array([values.reshape(-1, 2).min(axis=0), values.reshape(-1, 2).max(axis=0)])
        placed = values
    else:
        expected = f"a box and {count} keypoints" if count else "a box's centre and size, or a polygon"
        raise ValueError(f"found {len(values)} numbers after the class; expected {expected}.")
    if not (np.abs(placed - 0.5) <= 0.5 + _SLACK).all():
        raise ValueError(f"found {' '.join(words[1:5])}; expected fractions of the image, from 0 to 1.")
    if count:
        marks = values[4:].reshape(count, width)
        points = np.where((marks[:, 2:] == 0).any(axis=1, keepdims=True), np.nan, marks[:, :2] * size)
    return LabelledObject(image, name, (corners * size).ravel().tolist(), points)


def _displayed_size(path: Path) -> np.ndarray:
    """Width and height from the header alone; NaN for a damaged file, which the audit will count."""
    try:
        with Image.open(path) as image:
            # The method of the base class, as PNG's own decodes the whole image in search of a late tag.
            turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return np.array(image.size[::-1] if turned else image.size, float)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return np.full(2, np.nan)
