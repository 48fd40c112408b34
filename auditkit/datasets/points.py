"""Keypoint schemes: what each point is called, so that two schemes can be compared on what they share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from auditkit.core.errors import InputError, unknown
from auditkit.datasets.images import MAX_PIXELS


@dataclass(frozen=True)
class PointScheme:
    """The names of a face's points, in order. "Left" is the subject's left, which is the image's right.

    >>> point_scheme("ibug68").take(np.zeros((3, 68, 2)), ["left_eye_center", "nose_tip"]).shape
    (3, 2, 2)
    """

    name: str
    names: tuple[str, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", tuple(map(str, self.names)))
        if not self.names or len(set(self.names)) < len(self.names):
            raise InputError(
                f"Found the point names {list(self.names)}; give each point one name of its own."
            )

    def __len__(self) -> int:
        return len(self.names)

    @property
    def available(self) -> tuple[str, ...]:
        """The scheme's own points, then those it can derive."""
        return tuple(self._parts())

    @property
    def mirrored(self) -> np.ndarray:
        """The order that puts points right again after a left-right flip: `flipped[:, scheme.mirrored]`."""
        other = {"left": "right", "right": "left"}
        twins = tuple(re.sub("left|right", lambda side: other[side[0]], name) for name in self.names)
        if set(twins) != set(self.names) or (twins == self.names and len(self) > 1):
            raise InputError(
                f"The points of {self.name} cannot be mirrored; name them in pairs with 'left' and 'right'."
            )
        return np.array([self.names.index(twin) for twin in twins])

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """The len(names)×K weights that make the named points from this scheme's."""
        parts = self._parts()
        weights = np.zeros((len(names), len(self)))
        for row, name in enumerate(names):
            if name not in parts:
                raise unknown(f"point of {self.name}", str(name), parts)
            weights[row, parts[name]] = 1 / len(parts[name])
        return weights

    def take(self, coords: ArrayLike, names: Sequence[str]) -> np.ndarray:
        """The named points of N×K×2 coordinates; NaN only where a point that is used is NaN."""
        coords = np.asarray(coords, dtype=float)
        weights, known = self.matrix(names), np.isfinite(coords)
        return np.where(weights @ ~known > 0, np.nan, weights @ np.where(known, coords, 0))

    def _parts(self) -> dict[str, list[int]]:
        """Each available point, as the positions whose mean it is."""
        parts = {name: [position] for position, name in enumerate(self.names)}
        for side in ("left", "right"):
            corners = (f"{side}_eye_inner_corner", f"{side}_eye_outer_corner")
            if all(corner in parts for corner in corners):
                outline = (*corners, f"{side}_eye_upper", f"{side}_eye_lower")
                around = [position for position, name in enumerate(self.names) if name.startswith(outline)]
                parts.setdefault(f"{side}_eye_center", around)
        return parts


def _run(stem: str, count: int) -> list[str]:
    return [f"{stem}_{number}" for number in range(1, count + 1)]


def _across(stem: str, count: int, middle: str) -> list[str]:
    """A line across the face from the subject's right, numbered inwards on each side."""
    return [*_run(f"{stem}_right", count), middle, *_run(f"{stem}_left", count)[::-1]]


def _eyes(lid: int) -> list[str]:
    """Both eyes, each clockwise in the image from its image-left corner."""
    return [
        "right_eye_outer_corner",
        *_run("right_eye_upper", lid),
        "right_eye_inner_corner",
        *_run("right_eye_lower", lid)[::-1],
        "left_eye_inner_corner",
        *_run("left_eye_upper", lid)[::-1],
        "left_eye_outer_corner",
        *_run("left_eye_lower", lid),
    ]


_NOSE = [*_run("nose_bridge", 3), "nose_tip", *_across("nose_base", 2, "nose_base_center")]
_MOUTH = [
    "mouth_right_corner",
    *_across("top_lip", 2, "mouth_center_top_lip"),
    "mouth_left_corner",
    *_across("bottom_lip", 2, "mouth_center_bottom_lip")[::-1],
    "inner_mouth_right_corner",
    *_across("inner_top_lip", 1, "inner_top_lip_center"),
    "inner_mouth_left_corner",
    *_across("inner_bottom_lip", 1, "inner_bottom_lip_center")[::-1],
]
_RIGHT_BROW = ["right_eyebrow_outer_end", *_run("right_eyebrow", 3), "right_eyebrow_inner_end"]
_LEFT_BROW = ["left_eyebrow_inner_end", *_run("left_eyebrow", 3)[::-1], "left_eyebrow_outer_end"]
# The vertices of MediaPipe's mesh that lie on the face's midline. Of the others, those before 248 are on the
# subject's right, and their mirror images follow in the same order.
_MESH_MIDLINE = (0, 1, 2, 4, 5, 6, *range(8, 20), 94, 151, 152, 164, 168, 175, 195, 197, 199, 200)
_MESH_NAMES = {
    0: "mouth_center_top_lip",
    1: "nose_tip",
    2: "nose_base_center",
    13: "inner_top_lip_center",
    14: "inner_bottom_lip_center",
    17: "mouth_center_bottom_lip",
    152: "chin",
    33: "right_eye_outer_corner",
    133: "right_eye_inner_corner",
    **{
        vertex: f"right_eye_upper_{n}_of_7" for n, vertex in enumerate((246, 161, 160, 159, 158, 157, 173), 1)
    },
    **{vertex: f"right_eye_lower_{n}_of_7" for n, vertex in enumerate((7, 163, 144, 145, 153, 154, 155), 1)},
    **dict(zip((70, 63, 105, 66, 107), _RIGHT_BROW, strict=True)),
    61: "mouth_right_corner",
    78: "inner_mouth_right_corner",
}
_IRISES = [
    "right_eye_center",
    *(f"right_iris_{edge}" for edge in ("inner", "top", "outer", "bottom")),
    "left_eye_center",
    *(f"left_iris_{edge}" for edge in ("outer", "top", "inner", "bottom")),
]


def _mesh() -> list[str]:
    """MediaPipe's 468 vertices. One that no other scheme has is numbered, and so is its mirror image."""
    names = [
        _MESH_NAMES.get(vertex, f"mesh_{'center' if vertex in _MESH_MIDLINE else 'right'}_{vertex}")
        for vertex in range(248)
    ]
    return [*names, *(name.replace("right", "left") for name in names if "right" in name)]


_NAMES = {
    "kaggle15": [
        "left_eye_center",
        "right_eye_center",
        *(f"{side}_eye_{end}_corner" for side in ("left", "right") for end in ("inner", "outer")),
        *(f"{side}_eyebrow_{end}_end" for side in ("left", "right") for end in ("inner", "outer")),
        "nose_tip",
        "mouth_left_corner",
        "mouth_right_corner",
        "mouth_center_top_lip",
        "mouth_center_bottom_lip",
    ],
    # CelebA calls its first point the left eye, but means the image's left.
    "celeba5": ["right_eye_center", "left_eye_center", "nose_tip", "mouth_right_corner", "mouth_left_corner"],
    "ibug68": [*_across("jaw", 8, "chin"), *_RIGHT_BROW, *_LEFT_BROW, *_NOSE, *_eyes(2), *_MOUTH],
    "wflw98": [
        *_across("contour", 16, "chin"),
        *_RIGHT_BROW,
        *_run("right_eyebrow_lower", 4)[::-1],
        *_LEFT_BROW,
        *_run("left_eyebrow_lower", 4),
        *_NOSE,
        # Its lid points lie elsewhere than ibug68's, so they must not share their names.
        *(re.sub(r"(\d)$", r"\1_of_3", name) for name in _eyes(3)),
        *_MOUTH,
        "right_eye_center",
        "left_eye_center",
    ],
    "mediapipe468": _mesh(),
    "mediapipe478": [*_mesh(), *_IRISES],
}
SCHEMES = {name: PointScheme(name, tuple(names)) for name, names in _NAMES.items()}

Points = str | Sequence[str] | PointScheme


def without_placeholders(coords: np.ndarray) -> np.ndarray:
    """N×K×2 coordinates, with NaN for each point that is unlabelled.

    Labelling tools write one number for both x and y, which puts the point where no face is: in the image's
    corner or outside it, as (0, 0), (-1, -1) and (9999, 9999) do.
    """
    x, y = coords[..., :1], coords[..., 1:]
    placeholder = (x == y) & ((x <= 0) | (x > MAX_PIXELS**0.5))
    return np.where(placeholder | ~np.isfinite(x) | ~np.isfinite(y), np.nan, coords)


def placeholder_boxes(boxes: np.ndarray) -> np.ndarray:
    """A mask of the N×4 boxes that are unlabelled, as one of zeros is."""
    return np.isnan(without_placeholders(boxes.reshape(-1, 2, 2))).all(axis=(1, 2))


def placeholders_outside(coords: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """An N×K mask of the placeholders that show only beside each image's width and height, N×2.

    A real point may lie outside its image, but not on the diagonal, as (999, 999) does, nor at the very place where
    many other such points lie, as with (-1, 0). Labels that never lie inside are on another scale, and stay.
    """
    outside = ((coords < 0) | (coords > sizes[:, None])).any(axis=2) & (sizes > 1).all(axis=1, keepdims=True)
    inside = np.isfinite(coords).all(axis=2) & ~outside
    _, own, counts = np.unique(coords[outside] @ [1, 1j], return_inverse=True, return_counts=True)
    crowded = np.zeros_like(outside)
    crowded[outside] = (counts >= max(3, 0.2 * counts.sum()))[own]
    diagonal = outside & (coords[..., 0] == coords[..., 1])
    return (crowded & inside.any(axis=0)) | (diagonal & inside.any())


def point_scheme(points: Points) -> PointScheme:
    """Look up a keypoint scheme, or make one.

    Args:
        points: A name from `SCHEMES`, such as "ibug68", or the names of the points in order.
    """
    if isinstance(points, PointScheme):
        return points
    if isinstance(points, str):
        if points not in SCHEMES:
            raise unknown("point scheme", points, SCHEMES)
        return SCHEMES[points]
    own = PointScheme(f"custom{len(points)}", tuple(points))
    return next((scheme for scheme in SCHEMES.values() if scheme.names == own.names), own)
