"""WFLW and CelebA, from the lists with which they are published."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets.dataset import BOX, Dataset
from auditkit.datasets.images import IMAGE_SUFFIXES
from auditkit.datasets.readers.coordinate_columns import point_columns, read_points
from auditkit.datasets.readers.list_files import locate_near, nearby, word_table
from auditkit.datasets.readers.request import Request, left_out
from auditkit.datasets.tables.files import line_error, word_rows
from auditkit.datasets.tables.table import Table, read_table

_WFLW_POINTS = [f"{axis}{number}" for number in range(98) for axis in "xy"]
_WFLW_FLAGS = {
    "pose": ("normal", "large"),
    "expression": ("normal", "exaggerated"),
    "illumination": ("normal", "extreme"),
    "makeup": ("no", "yes"),
    "occlusion": ("no", "yes"),
    "blur": ("no", "yes"),
}
_CELEBA_LISTS = {
    "list_landmarks_align_celeba": "aligned",
    "list_landmarks_celeba": "wild",
    "identity_celeba": "identity",
    "list_attr_celeba": "attributes",
    "list_bbox_celeba": "boxes",
    "list_eval_partition": "split",
}
_CELEBA_FOLDERS = {"aligned": ("img_align_celeba", "img_align_celeba_png"), "wild": ("img_celeba",)}


def wflw_lists(request: Request) -> list[str]:
    """In a folder, the two full lists. The test subsets repeat their faces, so each must be asked for."""
    stem = "list_98pt_rect_attr_" if request.path.is_dir() else "list_98pt_"
    return [name for name in request.files(".txt") if Path(name).name.lower().startswith(stem)]


def read_wflw(request: Request) -> Dataset:
    """A line for each face: 98 points, a box, six flags and the image. The subsets' lists lack box and flags."""
    names = wflw_lists(request) if request.path.is_dir() else request.files("")
    if not names:
        raise InputError(f"Found no list_98pt_rect_attr_test.txt in {request.path}; check the path.")
    files, points, parts = [], [], []
    for name in names:
        path = request.file(name)
        if not (rows := word_rows(path)):
            raise InputError(f"{path} is empty; expected a line for each face.")
        full = len(rows[0][1]) != len(_WFLW_POINTS) + 1
        table = word_table(path, rows, [*_WFLW_POINTS, *([*BOX, *_WFLW_FLAGS] if full else []), "image"])
        files += locate_near(table, "image", path, request, ["WFLW_images"])
        points.append(read_points(table, point_columns(_WFLW_POINTS), "wflw98")[0])
        part = pd.DataFrame(index=range(len(table)))
        if full:
            part[list(BOX)] = table.numbers(BOX)
            for flag, (unset, is_set) in _WFLW_FLAGS.items():
                part[flag] = _coded(table, flag, {"0": unset, "1": is_set})
        parts.append(part.assign(split=path.stem.rpartition("_")[2]) if len(names) > 1 else part)
    attributes = pd.concat(parts, ignore_index=True)
    return request.dataset(files, np.concatenate(points), points="wflw98", attributes=attributes)


def _coded(table: Table, column: str, words: dict[str, str]) -> np.ndarray:
    values = table.cells[column].astype(str).map(words)
    table.refuse(values.isna(), column, f"expected one of {', '.join(words)}.")
    return values.to_numpy(object)


def is_celeba(request: Request) -> bool:
    # A CSV copy that is asked for by name is an ordinary table.
    names = request.files(".txt", ".csv") if request.path.is_dir() else request.files(".txt")
    kinds = {_CELEBA_LISTS.get(Path(name).stem.lower()) for name in names}
    return bool(kinds - {None, "split"}) and not request.unjoined


def read_celeba(request: Request) -> Dataset:
    """The five points as targets or, if the list of identities is asked for or stands alone, the people."""
    lists = _celeba_lists(request)
    asked = _CELEBA_LISTS.get(request.path.stem.lower()) if request.path.is_file() else None
    framing, images = _celeba_images(request, lists, asked)
    by_points = framing in lists and asked != "identity"
    main = (
        framing if by_points else next((kind for kind in ("identity", "attributes") if kind in lists), None)
    )
    if main is None:
        raise InputError(f"Found no list of CelebA's that describes its {framing} images in {request.path}.")
    table = _celeba_table(lists[main], main)
    present = _stems(table).isin(images).to_numpy()
    notes = left_out(table.cells["image"][~present].tolist(), f"in {lists[main].name}, but not on disk")
    table = replace(table, cells=table.cells[present])
    stems = _stems(table)
    notes += left_out([images[stem] for stem in sorted({*images} - {*stems})], f"not in {lists[main].name}")
    # The boxes are in pixels of the original photographs.
    kinds = {"identity", "attributes", "split", *(["boxes"] if framing == "wild" else [])} & {*lists}
    tables = {kind: table if kind == main else _rows_for(stems, lists[kind], kind) for kind in kinds}
    known: dict[str, Any] = {"attributes": _celeba_attributes(tables) or None, "notes": notes}
    targets = known["subjects"] = tables["identity"].names("value") if "identity" in tables else None
    if by_points:
        targets, known["points"] = read_points(table, point_columns(table.columns), "celeba5")
    return request.dataset([images[stem] for stem in stems], targets, **known)


def _celeba_lists(request: Request) -> dict[str, Path]:
    """Each kind of list, as text if there is also a CSV copy."""
    if request.path.is_dir():
        paths = list(map(request.file, request.files(".csv") + request.files(".txt")))
    else:
        paths = [*request.root.parent.glob("Eval/*.txt"), *request.root.glob("*.txt")]
    return {_CELEBA_LISTS[path.stem.lower()]: path for path in paths if path.stem.lower() in _CELEBA_LISTS}


def _celeba_images(request: Request, lists: dict[str, Path], asked: str | None) -> tuple[str, dict[str, str]]:
    """Whether the images are "aligned" or "wild", and each one's path by its stem. Both sets have the same names."""
    framings = (
        ["wild"] if asked == "boxes" else [asked] if asked in _CELEBA_FOLDERS else list(_CELEBA_FOLDERS)
    )
    above = nearby(next(iter(lists.values()), request.root / "list"))
    for framing in framings:
        for start in (folder / inner for folder in above for inner in ("", "Img")):
            for name in _CELEBA_FOLDERS[framing]:
                if images := _numbered_images(start / name, request):
                    return framing, images
    # In a folder of another name, only the lists can say which set it is.
    listed = [framing for framing in framings if framing in lists] or framings[:1]
    published = tuple(name for names in _CELEBA_FOLDERS.values() for name in names)
    if len(listed) == 1 and (images := _numbered_images(request.root, request, without=published)):
        return listed[0], images
    expected = " or ".join(_CELEBA_FOLDERS[framing][0] for framing in framings)
    raise InputError(f"Found no folder {expected} in or beside {request.root}; put CelebA's images there.")


def _numbered_images(folder: Path, request: Request, without: tuple[str, ...] = ()) -> dict[str, str]:
    if not folder.is_dir():
        return {}
    images: dict[str, str] = {}
    prefix = "" if folder == request.root else Path(os.path.relpath(folder, request.root)).as_posix() + "/"
    for name in Request(folder).files(*IMAGE_SUFFIXES):
        match = re.fullmatch(r"(?:.*/)?(\d+)\.\w+", name)
        if match and not any(part in without for part in name.split("/")):
            if match[1] in images:
                raise InputError(f"{folder} holds both {images[match[1]]} and {name}; keep one of them.")
            images[match[1]] = prefix + name
    return images


def _celeba_table(path: Path, kind: str) -> Table:
    """A list whose first column is called image. Some start with a count and a header, which may omit that one."""
    if path.suffix.lower() == ".csv":
        table = read_table(path)
        columns = ["image", "value"] if kind in ("identity", "split") else ["image", *table.columns[1:]]
        table = replace(table, cells=table.cells.iloc[:, : len(columns)].set_axis(columns, axis=1))
    elif kind in ("identity", "split"):
        table = word_table(path, word_rows(path), ["image", "value"])
    else:
        rows = word_rows(path)
        rows = rows[1:] if rows and len(rows[0][1]) == 1 else rows
        if len(rows) < 2 or rows[0][1][0].lower().endswith(IMAGE_SUFFIXES):
            raise line_error(path, 1, "expected the number of images, a header, and a line for each image.")
        header = [word.lower() for word in rows[0][1] if word.lower() != "image_id"]
        table = word_table(path, rows[1:], ["image", *header])
    table.refuse(_stems(table).duplicated(), "image", "an earlier line names it too, so delete one of them.")
    return table


def _stems(table: Table) -> pd.Series:
    """The lists say .jpg even of the PNG images."""
    return table.filled("image").str.replace(r"\.\w+$", "", regex=True)


def _rows_for(stems: pd.Series, path: Path, kind: str) -> Table:
    table = _celeba_table(path, kind)
    places = pd.Index(_stems(table)).get_indexer(pd.Index(stems))
    if (places < 0).any():
        raise InputError(f"{path} has no line for image {stems[places < 0].iloc[0]}; give the whole list.")
    return replace(table, cells=table.cells.iloc[places])


def _celeba_attributes(tables: dict[str, Table]) -> dict[str, np.ndarray]:
    attributes = {}
    if "attributes" in tables:
        for column in tables["attributes"].columns[1:]:
            name, words = ("gender", ("female", "male")) if column == "male" else (column, ("no", "yes"))
            attributes[name] = _coded(tables["attributes"], column, {"-1": words[0], "1": words[1]})
    if "split" in tables:
        attributes["split"] = _coded(tables["split"], "value", {"0": "train", "1": "val", "2": "test"})
    if "boxes" in tables:
        boxes = tables["boxes"].numbers(
            [tables["boxes"].column(n) for n in ("x_1", "y_1", "width", "height")]
        )
        boxes[(boxes[:, 2:] <= 0).any(axis=1)] = np.nan
        attributes |= dict(zip(BOX, np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]).T, strict=True))
    return attributes
