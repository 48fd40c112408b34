import numpy as np
import pytest

import auditkit as ak
from auditkit.datasets import point_scheme
from auditkit.synthetic import draw_faces
from tests.planted import one, said

KAGGLE = point_scheme("kaggle15")
CORNERS = [KAGGLE.names.index(f"{side}_eye_outer_corner") for side in ("left", "right")]


@pytest.fixture(scope="module")
def truth():
    return draw_faces(10, 4, size=32).keypoints * [3, 2] + np.random.default_rng(0).normal(
        0, 0.1, (40, 15, 2)
    )


def run(targets, outputs, task, size=None, points="kaggle15"):
    """Audit a model that looks its answer up by the image's grey level. The images are 96 wide and 64 high."""
    images = np.broadcast_to(np.arange(len(targets), dtype=np.uint8)[:, None, None], (len(targets), 64, 96))
    data = ak.Dataset(images, targets, subjects=np.arange(len(targets)) // 4, points=points)
    auditor = ak.Auditor(lambda x: outputs[x[:, 0, 0, 0]], task, size=size, color="gray")
    return auditor.run(data, attacks=[], corruptions=[], faces="none")


def figures(report):
    return report.metrics().set_index("metric")["value"]


def with_depth(xy):
    return np.dstack([xy, np.full(xy.shape[:2], -7.0)])


def errors(points, truth):
    eyes = np.linalg.norm(truth[:, CORNERS[0]] - truth[:, CORNERS[1]], axis=1)
    return np.nanmean(np.linalg.norm(points - truth, axis=2), axis=1) / eyes


@pytest.mark.parametrize(
    ("settings", "written"),
    [
        ({}, lambda xy: xy * [32 / 96, 48 / 64]),
        ({"units": "fraction"}, lambda xy: (xy / [96, 64]).reshape(-1, 30)),
        ({"units": "centered"}, lambda xy: xy / [48, 32] - 1),
        ({"units": "fraction", "order": "yx"}, lambda xy: (xy / [96, 64])[..., ::-1]),
        ({"units": "fraction"}, lambda xy: with_depth(xy / [96, 64])),
        ({"units": "fraction"}, lambda xy: with_depth(xy / [96, 64]).reshape(-1, 1, 1, 45)),
        ({"units": "fraction"}, lambda xy: (xy / [96, 64]).swapaxes(1, 2)),
        ({"units": "fraction", "order": "xxyy"}, lambda xy: np.hstack([xy[..., 0] / 96, xy[..., 1] / 64])),
        ({"units": "fraction", "order": "yyxx"}, lambda xy: np.hstack([xy[..., 1] / 64, xy[..., 0] / 96])),
        (
            {"units": "fraction", "order": "xxyy"},
            lambda xy: with_depth(xy / [96, 64]).swapaxes(1, 2).reshape(-1, 45),
        ),
    ],
)
def test_figures_follow_their_formulas_in_any_units(truth, settings, written):
    points = truth + np.random.default_rng(1).normal(0, 2.5, truth.shape)
    labels = truth.copy()
    labels[::3, 10] = np.nan
    table, nme = (
        figures(run(labels, written(points), ak.Keypoints(**settings), (48, 32))),
        errors(points, labels),
    )
    assert table["nme"] == pytest.approx(nme.mean(), 1e-4)
    assert 0 < table["failure_rate"] == (nme > 0.1).mean()
    squares = np.nanmean(((points - labels) / [96, 64]) ** 2, axis=(1, 2))
    assert table["rmse"] == pytest.approx(squares.mean() ** 0.5, 1e-4)
    assert table["auc"] == pytest.approx((nme[:, None] <= np.linspace(0, 0.1, 5000)).mean(), abs=1e-3)


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        (lambda xy: xy / [96, 64], 'units="fraction"'),
        (lambda xy: xy[..., ::-1], 'order="yx"'),
        (lambda xy: xy[:, KAGGLE.mirrored], "left and right"),
        (lambda xy: xy.swapaxes(1, 2).reshape(-1, 30), 'order="xxyy"'),
        (lambda xy: xy[:, :5], "points="),
    ],
)
def test_points_in_other_units_or_order_are_refused(truth, written, advice):
    with pytest.raises(ak.InputError, match=advice):
        run(truth, written(truth), ak.Keypoints())


def test_the_mean_shape_scores_the_baseline(truth):
    report = run(truth, np.broadcast_to(truth.mean(axis=0), truth.shape), ak.Keypoints())
    nme = one(report.metrics(), metric="nme")
    assert nme["value"] == pytest.approx(nme["baseline"], 1e-4)
    assert said(report, "baseline")


def test_no_face_fails_and_stays_out_of_the_mean_error(truth):
    points = truth + 0.5
    points[:10] = np.nan
    table = figures(run(truth, points, ak.Keypoints()))
    assert table["no_face_rate"] == table["failure_rate"] == 0.25
    assert table["nme"] == pytest.approx(errors(points[10:], truth[10:]).mean(), 1e-4)


def test_another_scheme_is_scored_on_the_shared_points(truth):
    five = KAGGLE.take(truth, point_scheme("celeba5").names)
    report = run(five, truth + np.array([3, 4]), ak.Keypoints(), points="celeba5")
    assert figures(report)["nme"] == pytest.approx(
        (5 / np.linalg.norm(five[:, 0] - five[:, 1], axis=1)).mean(), 1e-4
    )


def test_faces_without_eye_labels_are_counted_not_hidden(truth):
    labels = truth.copy()
    labels[:3, CORNERS[0]] = np.nan
    report = run(labels, truth, ak.Keypoints())
    assert one(report.metrics(), metric="nme")["n"] == 37
    assert "3 faces were not scored" in said(report, "unscored")[0]


def test_a_shift_that_all_points_share_is_a_finding_and_scatter_is_not(truth):
    points = truth + np.random.default_rng(1).normal(0, 0.1, truth.shape)
    assert (
        "+1.0 pixels in x and -2.0 in y"
        in said(run(truth, (points + np.array([2, -4])) / 2, ak.Keypoints(), (32, 48)), "offset")[0]
    )
    scattered = truth + np.random.default_rng(1).normal(0, 2, (len(truth), 1, 2))
    assert not said(run(truth, scattered, ak.Keypoints()), "offset")


def test_samples_hold_points_as_fractions_of_the_image(truth):
    samples = run(truth, truth, ak.Keypoints()).samples
    np.testing.assert_allclose(np.stack(samples["target"]).reshape(truth.shape) * [96, 64], truth, atol=1e-3)


@pytest.mark.parametrize("count", [468, 478])
def test_mediapipes_mesh_is_scored_on_the_points_that_the_labels_name(truth, count):
    vertices = [473, 468, 362, 263, 133, 33, 336, 300, 107, 70, 1, 291, 61, 0, 17]  # in Kaggle's order
    mesh = np.zeros((40, 478, 2))
    mesh[:, [*range(380, 391), 249, 373, 374, 398, 466]] = truth[:, :1]  # the lids, whose mean is the centre
    mesh[:, [*range(153, 162), 7, 144, 145, 163, 173, 246]] = truth[:, 1:2]
    mesh[:, vertices] = truth
    outputs = with_depth(mesh[:, :count] + [3, 4]).reshape(40, -1)
    report = run(truth, outputs, ak.Keypoints(points=f"mediapipe{count}"))
    assert len(report.point_errors()) == 15
    assert figures(report)["nme"] == pytest.approx(errors(truth + np.array([3, 4]), truth).mean(), 0.01)
