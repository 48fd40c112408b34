from itertools import permutations

import numpy as np
import pytest
from sklearn.decomposition import PCA

from auditkit.similarity import (
    FACE,
    assigned_grid,
    equal_cells,
    greedy_grid,
    pixel_features,
    principal_plane,
    umap_plane,
)
from auditkit.synthetic import draw_faces

LAYOUTS = [equal_cells, greedy_grid, assigned_grid]


def test_the_plane_is_that_of_scikit_learn():
    faces = draw_faces(60, 2, size=FACE).images
    expected = PCA(2, svd_solver="full").fit_transform(faces.reshape(120, -1) / 255)
    plane = principal_plane(faces)
    assert np.abs(plane.points) == pytest.approx(np.abs(expected), abs=0.02)
    assert plane.transform(faces[:7]) == pytest.approx(plane.points[:7], abs=1e-3)


def test_equal_cells_are_equal_and_in_order():
    points = np.random.default_rng(0).lognormal(size=(1003, 2))
    cells = equal_cells(points, 5)
    assert set(np.bincount(cells @ [1, 5])) == {40, 41}
    assert (np.diff(cells[np.argsort(points[:, 0]), 0]) >= 0).all()
    column = cells[:, 0] == 2
    assert (np.diff(cells[column][np.argsort(points[column, 1]), 1]) >= 0).all()


def test_identical_images_do_not_show_the_order_of_their_files():
    cells = equal_cells(np.zeros((1000, 2)), 4)
    assert np.abs(np.corrcoef(np.arange(1000), cells.T)[0, 1:]).max() < 0.15


def test_the_greedy_grid_gives_each_grid_point_the_nearest_unused_image():
    points = np.array([[0, 0], [0.1, 0.2], [1, 1], [0.9, 0.3], [0.5, 0.4]])
    assert greedy_grid(points, 2).tolist() == [[0, 0], [-1, -1], [1, 1], [1, 0], [0, 1]]


def test_the_assigned_grid_moves_the_faces_least():
    points = np.array([[0, 0.4], [0.1, 0], [1, 0.45], [0.4, 1]])
    least = min(((points - sites) ** 2).sum() for sites in permutations([(0, 0), (0, 1), (1, 0), (1, 1)]))
    assert ((points - assigned_grid(points, 2)) ** 2).sum() == pytest.approx(least)


def test_with_more_faces_than_cells_the_assigned_grid_shows_typical_ones():
    points = np.random.default_rng(0).normal(size=(3000, 2))
    outer = np.hypot(*points.T) > np.quantile(np.hypot(*points.T), 0.9)
    assigned, greedy = assigned_grid(points, 10), greedy_grid(points, 10)
    assert len({tuple(cell) for cell in assigned if cell[0] >= 0}) == (assigned[:, 0] >= 0).sum() == 100
    assert outer[assigned[:, 0] >= 0].mean() < 0.2 < 0.5 < outer[greedy[:, 0] >= 0].mean()


@pytest.mark.parametrize("lay_out", LAYOUTS)
@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("identical", [False, True])
def test_few_or_identical_images_each_get_a_cell(lay_out, count, identical):
    faces = draw_faces(count, 1, size=FACE).images[np.arange(count) * (not identical)]
    for points in (principal_plane(faces).points, umap_plane(pixel_features(faces))):
        cells = lay_out(points, 3)
        assert len({tuple(cell) for cell in cells}) == count
        assert set(cells.ravel()) <= {0, 1, 2}
