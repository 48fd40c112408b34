import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from auditkit.core.errors import InputError
from auditkit.datasets import point_scheme
from auditkit.synthetic import SKEWED, Population, draw_faces

STUDIO = Population("studio", (1, 0, 0), glasses=0, lighting=(1, 0, 0), yaw=32)
NAMES = list(point_scheme("kaggle15").names)


@pytest.fixture(scope="module")
def broad():
    return draw_faces(30)


def test_a_seed_gives_the_same_faces_and_another_gives_other_people():
    first, again = draw_faces(2), draw_faces(2)
    assert np.array_equal(first.images, again.images)
    for other in (draw_faces(2, seed=1), draw_faces(2, population=SKEWED)):
        assert not np.array_equal(first.images, other.images)
        assert not set(first.subjects) & set(other.subjects)


def test_every_person_is_drowsy_in_half_of_the_frames(broad):
    assert all(broad.drowsy[broad.subjects == person].sum() == 4 for person in set(broad.subjects))


def test_keypoints_are_the_same_places_at_any_size():
    small, large = draw_faces(2, size=24), draw_faces(2, size=96)
    np.testing.assert_allclose((small.keypoints + 0.5) * 4, large.keypoints + 0.5)


def test_left_is_the_subjects_left_and_inner_lies_inside_outer(broad):
    x, y = ({name: broad.keypoints[:, at, axis] for at, name in enumerate(NAMES)} for axis in (0, 1))
    across = ["right_eye_outer_corner", "right_eye_center", "right_eye_inner_corner"]
    across += [name.replace("right", "left") for name in reversed(across)]
    brows = [
        "right_eyebrow_outer_end",
        "right_eyebrow_inner_end",
        "left_eyebrow_inner_end",
        "left_eyebrow_outer_end",
    ]
    mouth = ["mouth_right_corner", "mouth_center_top_lip", "mouth_left_corner"]
    down = [
        "left_eyebrow_inner_end",
        "left_eye_center",
        "nose_tip",
        "mouth_center_top_lip",
        "mouth_center_bottom_lip",
    ]
    for along, order in ((x, across), (x, brows), (x, mouth), (y, down)):
        assert (np.diff([along[name] for name in order], axis=0) > 0).all()


def test_eye_centres_fall_on_the_iris_when_alert_and_on_the_lid_when_drowsy():
    faces = draw_faces(10, size=160, population=STUDIO)
    x, y = faces.keypoints[:, :2].round().astype(int).transpose(2, 0, 1)
    red = faces.images[np.arange(80)[:, None], y, x, 0]
    assert (red[faces.drowsy == 0] < 140).all()
    assert np.median(red[faces.drowsy == 1]) > 160


def test_attributes_describe_the_pixels(broad):
    x, y = broad.keypoints[:, NAMES.index("nose_tip")].round().astype(int).T
    lightness = broad.attributes.assign(nose=broad.images[np.arange(len(x)), y - 1, x].mean(axis=1))
    table = lightness.pivot_table("nose", "lighting", "skin_tone")[["light", "medium", "dark"]]
    assert (table.diff(axis=1).iloc[:, 1:] < -15).all(axis=None)
    assert (table.loc["dim"] < 0.7 * table.loc["bright"]).all()


def test_the_skewed_population_lacks_what_the_broad_one_has(broad):
    skewed = draw_faces(30, population=SKEWED).attributes
    for column, value in (("skin_tone", "dark"), ("lighting", "dim"), ("pose", "turned")):
        assert (broad.attributes[column] == value).mean() > 0.2
        assert value not in set(skewed[column])


def test_people_can_be_told_apart_from_their_pixels():
    faces = draw_faces(20, size=24, population=STUDIO)
    pixels, probe = faces.images.reshape(160, -1), np.arange(160) % 8 > 5
    nearest = KNeighborsClassifier(1).fit(pixels[~probe], faces.subjects[~probe])
    assert nearest.score(pixels[probe], faces.subjects[probe]) > 0.5  # chance is 0.05


def test_each_task_gets_its_targets(broad):
    for task, targets in (
        ("drowsiness", broad.drowsy),
        ("keypoints", broad.keypoints),
        ("recognition", broad.subjects),
    ):
        np.testing.assert_array_equal(broad.dataset(task).targets, targets)


def test_bad_arguments_are_named(broad):
    with pytest.raises(InputError, match="keypoints"):
        broad.dataset("keypoint")
    with pytest.raises(InputError, match="at least 1"):
        draw_faces(0)
