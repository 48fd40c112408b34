"""Labels kept in plain-text lists: .pts files, five-point lists and LFW's pairs."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from auditkit.core.errors import InputError
from auditkit.datasets.dataset import BOX, Dataset
from auditkit.datasets.keys import ABSENT, match_keys
from auditkit.datasets.points import without_placeholders
from auditkit.datasets.readers.coordinate_columns import scheme_for
from auditkit.datasets.readers.joins import join_table
from auditkit.datasets.readers.list_files import word_table
from auditkit.datasets.readers.listed_files import locate
from auditkit.datasets.readers.published import lfw_gender
from auditkit.datasets.readers.request import Request, left_out
from auditkit.datasets.tables.files import line_error, word_rows
from auditkit.datasets.tables.table import Table, read_table


def has_pts(request: Request) -> bool:
    return bool(request.files(".pts"))


def read_pts(request: Request) -> Dataset:
    """Images, each with a .pts file of the same name, as in 300-W."""
    labels = request.files(".pts")
    stems, offered = ([os.path.splitext(name)[0] for name in names] for names in (request.images, labels))
    found = match_keys(stems, offered)
    # Where a file fits several images, as a.pts does a.jpg and drawn/a.jpg, only its exact name counts.
    for row in np.flatnonzero((found >= 0) & pd.Index(found).duplicated(keep=False)):
        if stems[row] != offered[found[row]]:
            found[row] = ABSENT
    files = [name for name, place in zip(request.images, found, strict=True) if place >= 0]
    others = [name for name, place in zip(request.images, found, strict=True) if place < 0]
    used = [request.file(labels[place]) for place in found[found >= 0]]
    if not used:
        raise InputError(f"No .pts file in {request.path} has an image of its name; load their folder.")
    shapes = [_pts(path) for path in used]
    for path, shape in zip(used, shapes, strict=True):
        if len(shape) != len(shapes[0]):
            raise InputError(f"{path} has {len(shape)} points, unlike {used[0]}; load them apart.")
    spare = [labels[place] for place in np.setdiff1d(np.arange(len(labels)), found)]
    notes = left_out(others, "no .pts file") + left_out(spare, "no image of the same name")
    scheme = scheme_for(len(shapes[0]), request.points, request.path)
    return request.dataset(files, np.stack(shapes), points=scheme, notes=notes)


def _pts(path: Path) -> np.ndarray:
    count, points = None, []
    for line, words in word_rows(path):
        text = " ".join(words).lower()
        try:
            if text.startswith("n_points"):
                count = int(text.partition(":")[2])
            elif not text.startswith(("version", "image_size", "{", "}")):
                x, y = map(float, words)
                points.append((x, y))
        except ValueError as error:
            raise line_error(path, line, f"found {text!r}; expected x and y, with decimal points.") from error
    if count != len(points) or not points:
        raise InputError(f"{path} holds {len(points)} points, but its n_points is {count}; fix the file.")
    # The format counts pixels from 1, as MATLAB does.
    return without_placeholders(np.array(points)) - 1


def point_lists(request: Request) -> list[str]:
    return [name for name in request.files("imagelist.txt") if "/" not in name]


def read_point_lists(request: Request) -> Dataset:
    """Sun, Wang and Tang's lists: a path, a box as left, right, top and bottom, then five points."""
    names = point_lists(request) if request.path.is_dir() else request.files("")
    if not names:
        raise InputError(f"Found no list such as trainImageList.txt in {request.path}; check the path.")
    box = ["box_left", "box_right", "box_top", "box_bottom"]
    coordinates = [f"{axis}{number}" for number in range(1, 6) for axis in "xy"]
    files, parts = [], []
    for name in names:
        table = word_table(request.file(name), word_rows(request.file(name)), ["image", *box, *coordinates])
        files += locate(table, "image", request)
        part = pd.DataFrame(table.numbers(box + coordinates), columns=box + coordinates)
        parts.append(part.assign(split=name.lower().removesuffix("imagelist.txt")))
    rows = pd.concat(parts, ignore_index=True)
    attributes = rows[[*BOX, "split"] if len(names) > 1 else list(BOX)]
    # The full training list also has faces from the web, of which only the file is known.
    people = pd.Series(files).str.extract(r"([A-Z][^/]*)_\d{4}\.\w+$")[0]
    faces = request.dataset(
        files,
        rows[coordinates].to_numpy(),
        points="celeba5",
        subjects=people.fillna(pd.Series(files)) if people.notna().any() else None,
        attributes=attributes,
    )
    if (request.root / "gender.csv").is_file():
        return join_table(faces, read_table(request.root / "gender.csv"), request)
    return faces.replace(attributes=attributes.assign(**lfw_gender(people, request.root)))


def is_pair_list(request: Request) -> bool:
    return request.path.is_file() and Path(request.path.name.lower()).match("pairs*.txt")


def read_pairs(request: Request) -> Dataset:
    """LFW's pairs.txt, pairsDevTrain.txt or pairsDevTest.txt, with the images that it names."""
    path = request.path
    (line, head), *rows = word_rows(path) or [(1, [])]
    if not 1 <= len(head) <= 2 or not all(word.isdecimal() for word in head):
        raise line_error(path, line, "expected the numbers of folds and of pairs, as in 10 300.")
    folds, each = (1, int(head[0])) if len(head) == 1 else map(int, head)
    if len(rows) != 2 * folds * each or not rows:
        raise line_error(path, line, f"this promises {2 * folds * each} pairs, but {len(rows)} follow.")
    images = []
    for line, words in rows:
        pair = [words[0], words[1], words[0], words[2]] if len(words) == 3 else words
        if len(pair) != 4 or not (pair[1] + pair[3]).isdecimal():
            raise line_error(path, line, "expected a name and two numbers, or a name and a number twice.")
        images += [f"{name}/{name}_{int(n):04}.jpg" for name, n in zip(pair[::2], pair[1::2], strict=True)]
    lines = np.repeat([line for line, _ in rows], 2)
    files = locate(Table(pd.DataFrame({"image": images}, index=lines), str(path)), "image", request)
    distinct, places = np.unique(files, return_inverse=True)
    subjects = pd.Series([os.path.basename(name).rpartition("_")[0] for name in distinct])
    same = subjects.to_numpy(str)[places[::2]] == subjects.to_numpy(str)[places[1::2]]
    fold = np.arange(len(rows)) // (2 * each)
    pairs = pd.DataFrame({"first": places[::2], "second": places[1::2], "same": same, "fold": fold})
    attributes = lfw_gender(subjects, request.root)
    return request.dataset(distinct.tolist(), subjects, subjects=subjects, attributes=attributes, pairs=pairs)
