"""COCO's JSON, and the CSV files that Roboflow writes into each split's folder."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError, first_line
from auditkit.datasets.dataset import BOX, Dataset
from auditkit.datasets.points import SCHEMES
from auditkit.datasets.readers.coordinate_columns import read_box
from auditkit.datasets.readers.folders import has_class_folders
from auditkit.datasets.readers.labelled_objects import NO_BOX, LabelledObject, object_dataset
from auditkit.datasets.readers.list_files import locate_near
from auditkit.datasets.readers.request import Request, left_out
from auditkit.datasets.tables.files import TEXT, text_lines
from auditkit.datasets.tables.table import Table, read_table

_USUAL_JSON = re.compile(
    r"annotation|coco|instances|keypoints|(^|/)(labels|result|train|val|valid|test)\.json"
)


def coco_files(request: Request) -> list[str]:
    if request.path.is_file():
        return request.files(".json")
    names = [name for name in request.files(".json") if _USUAL_JSON.search(name.lower())]
    if not names or has_class_folders(request):
        return []
    return [name for name in names if b'"categories"' in request.file(name).read_bytes() or "coco" in name]


def read_coco(request: Request) -> Dataset:
    """One or more files of images, annotations and categories."""
    objects, images, schemes = [], [*request.images], set()
    for name in coco_files(request) or request.files(".json"):
        path = request.file(name)
        try:
            content = json.loads("".join(text_lines(path)))
            files = _image_files(content["images"], path, request)
            categories = {each["id"]: each for each in content["categories"]}
            marked = [each for each in content["annotations"] if not each.get("iscrowd")]
            objects += [_object(each, files, categories) for each in marked]
            schemes |= {tuple(each["keypoints"]) for each in categories.values() if each.get("keypoints")}
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is not in COCO's format ({first_line(error)}); expected images, categories, and "
                "annotations that refer to them by id."
            ) from error
        images += files.values()
    if len(schemes) > 1:
        raise InputError(
            f"Found {len(schemes)} lists of keypoints in {request.path}; load one file at a time."
        )
    names = next(iter(schemes), ())
    # Points that are only numbered are known by their count, as in a table.
    numbered = len({re.sub(r"\d+", "", str(name)) for name in names}) == 1
    by_count = numbered and any(len(scheme) == len(names) for scheme in SCHEMES.values())
    return object_dataset(objects, images, request, None if by_count or not names else names)


def _image_files(images: list[dict[str, Any]], path: Path, request: Request) -> dict[Any, str]:
    ids = [each["id"] for each in images]
    cells = pd.DataFrame({"file_name": [each["file_name"] for each in images]}, ids, dtype=TEXT)
    table = Table(cells, str(path), unit="image")
    table.refuse(cells.index.duplicated(), "file_name", "an earlier image has the same id.")
    split = path.stem.rpartition("_")[2]  # as in annotations/instances_val2017.json
    folders = [split, f"images/{split}", "images", "data"]
    return dict(zip(ids, locate_near(table, "file_name", path, request, folders), strict=True))


def _object(annotation: dict[str, Any], files: dict[Any, str], categories: dict[Any, Any]) -> LabelledObject:
    left, top, width, height = map(float, annotation.get("bbox") or NO_BOX)
    points = None
    if annotation.get("keypoints"):
        marks = np.array(annotation["keypoints"], float).reshape(-1, 3)
        points = np.where(marks[:, 2:] > 0, marks[:, :2], np.nan)
    name = str(categories[annotation["category_id"]]["name"])
    return LabelledObject(
        files[annotation["image_id"]], name, (left, top, left + width, top + height), points
    )


def roboflow_tables(request: Request) -> list[str]:
    names = [
        name for name in request.files(".csv") if Path(name).name in ("_annotations.csv", "_classes.csv")
    ]
    return [] if request.unjoined else names  # columns= asks for an ordinary table


def read_roboflow(request: Request) -> Dataset:
    """_annotations.csv, with a row for each box, or _classes.csv, with a column of 0 and 1 for each class."""
    objects: list[LabelledObject] = []
    images, several = [*request.images], []
    for name in roboflow_tables(request) or request.files(".csv"):
        table = read_table(request.file(name))
        if not (column := table.find("filename")):
            raise InputError(
                f"{table.name} has no column called filename; if it is the export for RetinaNet, add the header "
                "filename,xmin,ymin,xmax,ymax,class."
            )
        files = locate_near(table, column, request.file(name), request)
        images += files
        if box := read_box(table)[1]:
            boxes = np.column_stack([box[side] for side in BOX]).tolist()
            objects += map(LabelledObject, files, table.names(table.column("class")).tolist(), boxes)
            continue
        for file, classes in zip(files, _marked_classes(table, request), strict=True):
            if len(classes) == 1:
                objects.append(LabelledObject(file, classes[0]))
            elif classes:
                several.append(file)
    if len(several) > len(objects):
        raise InputError(
            f"Most images in {request.path} have several classes, such as {several[0]}; "
            "choose the drowsy and the alert one with classes=."
        )
    notes = left_out(several, "it has several classes")
    return object_dataset(objects, sorted({*images} - {*several}), request, notes=notes)


def _marked_classes(table: Table, request: Request) -> list[list[str]]:
    """For each row, the columns that hold a 1. With `classes`, only those that it names count."""
    chosen = list(filter(None, map(table.find, map(str, request.classes or {}))))
    flags = [column for column in table.columns if table.cells[column].isin(["0", "1"]).mean() >= 0.5]
    if not (columns := chosen or [column for column in flags if column != "unlabeled"]):
        raise InputError(f"{table.name} has neither boxes nor a column of 0 and 1 for each class; add one.")
    marks = table.numbers(columns)
    for column, values in zip(columns, marks.T, strict=True):
        table.refuse(~np.isin(values, (0, 1)), column, "expected 0 or 1.")
    if len(columns) == 1 and not chosen:
        return [[columns[0] if mark else f"not_{columns[0]}"] for mark in marks[:, 0]]
    return [np.array(columns)[row == 1].tolist() for row in marks]
