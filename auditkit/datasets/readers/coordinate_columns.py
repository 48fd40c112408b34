"""The columns of a table that hold keypoints and face boxes."""

import re
from collections import Counter

import numpy as np

from auditkit.core.errors import InputError
from auditkit.datasets.dataset import BOX
from auditkit.datasets.points import (
    SCHEMES,
    Points,
    PointScheme,
    placeholder_boxes,
    point_scheme,
    without_placeholders,
)
from auditkit.datasets.tables.table import Table, header_key

_AXIS = re.compile(r"(?P<name>.+?)(?:[_.]|(?<=\d))(?P<axis>[xy])|(?P<first>[xy])(?:[_.]|(?=\d))(?P<last>.+)")
_CELEBA = ["lefteye", "righteye", "nose", "leftmouth", "rightmouth"]
_CORNERS = (BOX, ("left", "top", "right", "bottom"), ("x_min", "y_min", "x_max", "y_max"))
_SIZED = [
    (f"{prefix}x", f"{prefix}y", f"{prefix}{width}", f"{prefix}{height}")
    for prefix in ("box_", "bbox_", "face_", "")
    for width, height in (("width", "height"), ("w", "h"))
]

Columns = dict[str, tuple[str, str]]


def read_box(table: Table) -> tuple[list[str], dict[str, np.ndarray]]:
    """The columns that hold a face box, and the box under its standard names."""
    for names in (*_CORNERS, *_SIZED):
        if len(columns := [column for column in map(table.find, names) if column]) == 4:
            box = table.numbers(columns)
            box[placeholder_boxes(box)] = np.nan
            if names in _SIZED:
                box[:, 2:] += box[:, :2]
            for axis in (0, 1):
                table.refuse(box[:, axis + 2] <= box[:, axis], columns[axis + 2], "that makes an empty box.")
            return columns, dict(zip(BOX, box.T, strict=True))
    return [], {}


def point_columns(columns: list[str]) -> Columns:
    """Each point's x and y columns: nose_x, x_nose, x1, p1_x, or bare numbers in the order x, y, x, y."""
    axes: dict[str, dict[str, str]] = {"x": {}, "y": {}}
    for column in columns:
        if match := _AXIS.fullmatch(column):
            axes[match["axis"] or match["first"]][match["name"] or match["last"]] = column
    found = {name: (column, axes["y"][name]) for name, column in axes["x"].items() if name in axes["y"]}
    # A run of numbered points is the face; any other pair beside it is a centre, a gaze or the like.
    for stem, count in Counter(map(_stem, found)).most_common(1):
        if count >= 5 and count >= 0.7 * len(found):
            axes = {axis: {n: c for n, c in each.items() if _stem(n) == stem} for axis, each in axes.items()}
            found = {name: pair for name, pair in found.items() if _stem(name) == stem}
    if found and (lone := [column for axis in axes.values() for n, column in axis.items() if n not in found]):
        raise InputError(f"The column {lone[0]!r} has no partner; give each point an x and a y column.")
    bare = sorted(filter(str.isdecimal, columns), key=int)
    if not found and len(bare) in [2 * len(scheme) for scheme in SCHEMES.values()]:
        return {str(number): pair for number, pair in enumerate(zip(bare[::2], bare[1::2], strict=True))}
    return {name: found[name] for name in sorted(found, key=_number)} if _numbered(found) else found


def read_points(
    table: Table, columns: Columns, points: Points | None
) -> tuple[np.ndarray, PointScheme | None]:
    """N×K×2 coordinates, NaN where unlabelled, and their scheme if it is known."""
    if points is None and not _numbered(columns):
        known = (name for name, scheme in SCHEMES.items() if set(scheme.names) == set(columns))
        points = "celeba5" if sorted(columns) == sorted(_CELEBA) else next(known, list(columns))
    if points is not None:
        columns = _by_name(columns, point_scheme(points), table.name)
    scheme = scheme_for(len(columns), points, table.name)
    flat = [column for pair in columns.values() for column in pair]
    coords = table.numbers(flat).reshape(len(table), -1, 2)
    for place, column in enumerate(flat):
        own, other = coords[:, place // 2, place % 2], coords[:, place // 2, 1 - place % 2]
        table.refuse(~np.isfinite(own) & ~np.isnan(other), column, "give both x and y, or neither.")
    coords = without_placeholders(coords)
    _check_frame(table, coords, scheme)
    return coords, scheme


def scheme_for(count: int, points: Points | None, name: object) -> PointScheme | None:
    """The scheme of points that have only numbers: the user's, or else the usual one of that size."""
    if points is None:
        return next((scheme for scheme in SCHEMES.values() if len(scheme) == count), None)
    scheme = point_scheme(points)
    if len(scheme) != count:
        raise InputError(f"{name} has {count} points, but {scheme.name} has {len(scheme)}; change points=.")
    return scheme


def _by_name(columns: Columns, scheme: PointScheme, table: str) -> Columns:
    """The scheme's columns in its order. If some are not there by name, all are left in the table's order."""
    celeba = scheme == SCHEMES["celeba5"] and set(_CELEBA) <= set(columns)
    spellings = {header_key(name): name for name in columns}
    wanted = _CELEBA if celeba else scheme.names
    found = [name if name in columns else spellings.get(header_key(name), "") for name in wanted]
    if all(found):
        return {name: columns[name] for name in found}
    misplaced = any(name not in ("", column) for name, column in zip(found, columns, strict=False))
    if misplaced and len(found) == len(columns) and not _numbered(columns):
        raise InputError(
            f"{table} has no columns for {wanted[found.index('')]!r}, and its other points are not in "
            f"the order of {scheme.name}; give the columns the names of the points."
        )
    return columns


def _numbered(columns: Columns) -> bool:
    return len(set(map(_stem, columns))) == 1 and all(map(_number, columns))


def _stem(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _number(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", name)]


def _check_frame(table: Table, coords: np.ndarray, scheme: PointScheme | None) -> None:
    """Refuse coordinates that would be scored without complaint, and wrongly."""
    known = coords[np.isfinite(coords)]
    if known.size and np.abs(known).max() < 1.5:
        raise InputError(f"The points in {table.name} look like fractions; give them in pixels of the image.")
    names = ["right_eye_center", "left_eye_center", "nose_tip"]
    if scheme is not None and set(names) <= set(scheme.available):
        right, left, nose = (scheme.take(coords, names) @ [1, 1j]).T
        # In any upright or turned face, the nose lies clockwise of the line from the right eye to the left.
        sines = np.sin(np.angle((nose - (left + right) / 2) * np.conj(left - right)))
        sines = sines[np.isfinite(sines)]
        if len(sines) >= 5 and (sines < -0.5).mean() > 0.9:
            raise InputError(
                f"The faces in {table.name} are mirror images of {scheme.name}, where left is the subject's "
                "left and so the image's right; swap left and right, or x and y, in the header."
            )
