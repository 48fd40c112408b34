import numpy as np
import pytest

from auditkit.core.errors import InputError
from auditkit.datasets import BOX, detect_format, load_dataset, point_scheme


@pytest.mark.parametrize(
    ("name", "format", "images", "people"),
    [
        ("cew_faces", "cew", 2423, 2423),
        ("cew_eyes", "cew", 4846, 2423),
        ("cew_faces_eye_centres.csv", "table", 2423, 2423),
        ("mrl_eyes", "mrl", 5238, 30),
        ("clips/night.mkv", "video", 68, 1),
        ("muct15", "muct", 3290, 242),
        ("kaggle_format_sample.csv", "table", 24, None),
        ("lfw_points5", "lfw_points", 1200, 1200),
        ("lfw", "lfw", 4324, 158),
        ("orl", "orl", 400, 40),
        ("pointing04", "pointing04", 1170, 15),
        ("yaleb", "yaleb", 529, 38),
        ("utkface", "utkface", 4003, None),
    ],
)
def test_each_real_set_loads_from_its_path_alone(data, name, format, images, people):
    dataset = load_dataset(data / name)
    assert (detect_format(data / name), len(dataset), dataset.notes) == (format, images, ())
    assert (None if dataset.subjects is None else len(set(dataset.subjects))) == people
    assert all(image.dtype == np.uint8 for image in dataset.read([0, images - 1]))


def test_real_sets_have_their_published_counts(data):
    assert load_dataset(data / "cew_faces").targets.sum() == 1192
    assert load_dataset(data / "utkface").attributes.value_counts(["race", "gender"]).tolist() == [400] * 10
    assert np.isnan(load_dataset(data / "muct15").targets).any(axis=(1, 2)).sum() == 605
    assert len(load_dataset(data / "lfw_points5").filter(split="train")) == 896
    frequent = load_dataset(data / "lfw").filter(min_images=25)
    assert (len(frequent), len(set(frequent.subjects))) == (2588, 42)
    assert set(frequent.filter(subject="Serena_Williams").attributes["gender"]) == {"female"}


@pytest.mark.parametrize("name", ["muct15", "lfw_points5", "kaggle_format_sample.csv"])
def test_left_is_the_subjects_left_in_every_keypoint_set(data, name):
    faces = load_dataset(data / name)
    left, right = faces.points.take(faces.targets, ["left_eye_center", "right_eye_center"])[..., 0].T
    assert np.nanmin(left - right) > 0


def test_cew_keeps_a_persons_eyes_together(tree):
    names = ["closedLeftEyes/closed_eye_0001.jpg_face_1_L.jpg", "openLeftEyes/A_B_0001_L.jpg"]
    dataset = load_dataset(tree(*names, "openRightEyes/A_B_0002_R.jpg"))
    assert dataset.subjects.tolist() == ["closed_eye_0001.jpg_face_1", "A_B", "A_B"]
    assert dataset.targets.tolist() == [1, 0, 0]


@pytest.mark.parametrize(("folder", "target"), [("s0002", 1), ("Close-Eyes", 1), ("0", 1)])
def test_mrl_codes_become_words_wherever_the_files_lie(tree, folder, target):
    dataset = load_dataset(tree(f"{folder}/s0002_00001_1_0_0_2_1_03.png"))
    assert (dataset.targets.tolist(), dataset.subjects.tolist()) == ([target], ["s0002"])
    assert dataset.attributes.iloc[0].tolist() == ["female", "no", "high", "good", "Aptina"]


@pytest.mark.parametrize("column", ["subject", "remark"])
def test_a_table_in_mrls_own_coding_is_not_read_upside_down(tree, column):
    name = "s0002_00001_1_0_0_2_1_03.png"
    root = tree(name, **{"labels.csv": f"image,label,{column}\n{name},0,s0002\n"})
    with pytest.raises(InputError, match="opposite"):
        load_dataset(root)
    assert load_dataset(root, classes={0: 1, 1: 0}).targets.tolist() == [1]


def test_pose_and_light_come_from_names_and_boxes_from_their_centres(tree):
    box = {"p/Person04/person04148-15+30.txt": "person04148-15+30.jpg\n\nFace\n128\n162\n100\n110\n"}
    lights = [f"y/yaleB01/yaleB01_P00A-0{angle}E+65.pgm" for angle in (35, 50, 70, 85)]
    root = tree("p/Person04/person04148-15+30.jpg", *lights, "y/yaleB01/yaleB01_P00_Ambient.pgm", **box)
    pose = load_dataset(root / "p").attributes
    assert pose.loc[0, ["tilt", "pan", *BOX]].tolist() == [-15, 30, 78, 107, 178, 217]
    light = load_dataset(root / "y")
    assert light.attributes.to_dict("list") == {"azimuth": [-35, -50, -70, -85], "elevation": [65] * 4}
    assert "Ambient" in light.notes[0]


def test_five_point_lists_give_the_box_as_left_right_top_bottom(tree):
    line = "lfw_5590\\A_B_0001.jpg 75 165 87 177 106 108 143 109 131 127 107 155 142 156\r\n"
    faces = load_dataset(tree("lfw_5590/A_B_0001.jpg", **{"testImageList.txt": line}))
    assert faces.attributes.loc[0, list(BOX)].tolist() == [75, 87, 165, 177]
    assert faces.points.take(faces.targets, ["left_eye_center"]).tolist() == [[[143, 109]]]
    with pytest.raises(InputError, match="line 2: found 2 fields"):
        load_dataset(tree(**{"testImageList.txt": line + "a.jpg 1\r\n"}))


def test_pts_files_count_pixels_from_one(tree):
    text = "version: 1\r\nn_points:  68\r\n{\r\n" + "".join(f"{n + 1} 2.5\r\n" for n in range(68)) + "}"
    faces = load_dataset(tree("a.jpg", "a_mirror.jpg", **{"a.pts": text}))
    assert faces.points == point_scheme("ibug68")
    assert faces.targets.tolist() == [[[n, 1.5] for n in range(68)]]
    assert "a_mirror.jpg" in faces.notes[0]
    with pytest.raises(InputError, match="line 4: found '1 2,5'"):
        load_dataset(tree(**{"a.pts": text.replace(".", ",")}))
    with pytest.raises(InputError, match="67 points, but its n_points is 68"):
        load_dataset(tree(**{"a.pts": text.replace("68 2.5\r\n", "")}))


def test_a_pair_list_gives_its_images_pairs_and_folds(tree):
    text = "2\t1\nAl\t1\t2\nAl\t1\tBo\t1\nBo\t1\t12\nBo\t12\tAl\t2\n"
    names = ["Al/Al_0001.jpg", "Al/Al_0002.jpg", "Bo/Bo_0001.jpg", "Bo/Bo_0012.jpg", "Cy/Cy_0001.jpg"]
    root = tree(*(f"lfw/{name}" for name in names), **{"pairs.txt": text})
    dataset = load_dataset(root / "pairs.txt")
    assert dataset.subjects.tolist() == ["Al", "Al", "Bo", "Bo"]
    assert dataset.pairs.to_numpy().tolist() == [[0, 1, 1, 0], [0, 2, 0, 0], [2, 3, 1, 1], [3, 1, 0, 1]]
    with pytest.raises(InputError, match=r"line 4.*Bo_0013"):
        load_dataset(tree(**{"pairs.txt": text.replace("1\t12", "1\t13")}) / "pairs.txt")
    with pytest.raises(InputError, match="promises 6 pairs, but 4 follow"):
        load_dataset(tree(**{"pairs.txt": "3" + text[1:]}) / "pairs.txt")


def test_a_pts_file_serves_only_the_image_of_its_own_name(tree):
    text = "n_points: 1\n{\n5 6\n}\n"
    faces = load_dataset(tree("a.jpg", "drawn/a.jpg", "1.jpg", "01.jpg", **{"a.pts": text, "1.pts": text}))
    assert faces.ids.tolist() == ["1.jpg", "a.jpg"]
    assert faces.notes[0].startswith("2 files were left out")
