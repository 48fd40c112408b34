import numpy as np
import pytest

from auditkit.core.errors import InputError
from auditkit.datasets import point_scheme

# Left and right partners, counted from 0, as the datasets' mark-up diagrams give them.
IBUG = [(n, 16 - n) for n in range(8)] + [(17 + n, 26 - n) for n in range(5)] + [(31, 35), (32, 34)]
IBUG += [(36, 45), (37, 44), (38, 43), (39, 42), (40, 47), (41, 46), (48, 54), (49, 53), (50, 52)]
IBUG += [(55, 59), (56, 58), (60, 64), (61, 63), (65, 67)]
WFLW = [(n, 32 - n) for n in range(16)] + [(33 + n, 46 - n) for n in range(5)] + [(55, 59), (56, 58)]
WFLW += [(38 + n, 50 - n) for n in range(4)] + [(60 + n, 72 - n) for n in range(5)] + [(65, 75), (66, 74)]
WFLW += [(67, 73), (76, 82), (77, 81), (78, 80), (83, 87), (84, 86), (88, 92), (89, 91), (93, 95), (96, 97)]
KAGGLE = [(0, 1), (2, 4), (3, 5), (6, 8), (7, 9), (11, 12)]


@pytest.mark.parametrize(
    ("name", "partners"),
    [("ibug68", IBUG), ("wflw98", WFLW), ("kaggle15", KAGGLE), ("celeba5", [(0, 1), (3, 4)])],
)
def test_mirroring_swaps_the_published_partners(name, partners):
    swapped = [(a, b) for a, b in enumerate(point_scheme(name).mirrored) if a < b]
    assert swapped == sorted(partners)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ibug68", [44.5, 38.5, 42, 45, 39, 36, 22, 26, 21, 17, 30, 54, 48, 51, 57]),
        ("wflw98", [97, 96, 68, 72, 64, 60, 42, 46, 37, 33, 54, 82, 76, 79, 85]),
    ],
)
def test_dense_schemes_give_kaggles_points(name, expected):
    scheme = point_scheme(name)
    numbers = np.arange(len(scheme))[None, :, None] * np.ones(2)
    assert scheme.take(numbers, point_scheme("kaggle15").names)[0, :, 0] == pytest.approx(expected)


def test_a_missing_point_makes_only_the_points_derived_from_it_missing():
    coords = np.ones((1, 68, 2))
    coords[0, 37] = np.nan
    taken = point_scheme("ibug68").take(coords, ["right_eye_center", "left_eye_center", "nose_tip"])
    assert np.isnan(taken[0, :, 0]).tolist() == [True, False, False]


def test_a_list_of_names_is_a_scheme():
    assert point_scheme(list(point_scheme("celeba5").names)).name == "celeba5"
    assert "left_eye_center" in point_scheme(["left_eye_inner_corner", "left_eye_outer_corner"]).available
    with pytest.raises(InputError, match="cannot be mirrored"):
        _ = point_scheme(["p1", "p2"]).mirrored
    with pytest.raises(InputError, match="did you mean 'ibug68'"):
        point_scheme("ibug_68")
