"""Labelling tools' exports, and datasets that are published with lists or named clips."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from auditkit.core.errors import InputError
from auditkit.datasets import BOX, UnclearClassesError, detect_format, load_dataset, point_scheme

DATA = Path(os.environ.get("AUDITKIT_DATA", "missing"))
NAMES = "names: [drowsy, awake]\n"  # the opposite of auditkit's own numbers


def boxes(dataset):
    return dataset.attributes[list(BOX)].to_numpy().round(6).tolist()


@pytest.mark.parametrize(
    ("image", "label", "names"),
    [
        ("{}/images/{}.png", "{}/labels/{}.txt", {"data.yaml": NAMES}),
        ("images/{}/{}.png", "labels/{}/{}.txt", {"eyes.yaml": "names:\n  1: awake\n  0: drowsy\n"}),
        ("{}/{}.png", "{}/{}.txt", {"train/_darknet.labels": "drowsy\r\nawake"}),
    ],
)
def test_yolo_gives_classes_by_name_and_boxes_in_pixels(tree, image, label, names):
    lines = {("test", "a"): "0 0.5 0.5 0.5 0.5", ("train", "a"): "1 0 0 0.5 0.25 0 1\n", ("train", "b"): ""}
    texts = {label.format(*key): text for key, text in lines.items()}
    faces = load_dataset(tree(*(image.format(*key) for key in lines), **texts, **names))
    assert faces.targets.tolist() == [1, 0]
    assert boxes(faces) == [[1.5, 1, 4.5, 3], [0, 0, 3, 4]]
    assert faces.attributes["split"].tolist() == ["test", "train"]
    assert "1 file was left out" in faces.notes[0]


@pytest.mark.parametrize("part", ["data.yaml", "test", "test/images"])
def test_yolo_is_read_from_its_description_or_one_split(tree, part):
    root = tree("test/images/a.png", **{"test/labels/a.txt": "0 .5 .5 1 1", "data.yaml": NAMES})
    assert load_dataset(root / part).targets.tolist() == [1]


def test_yolo_numbers_are_never_taken_for_drowsy_and_alert(tree):
    root = tree("images/a.png", **{"labels/a.txt": "0 .5 .5 1 1\n1 .5 .5 .5 .5\n0 .5 .5 1 1"})
    with pytest.raises(UnclearClassesError, match=r"no data\.yaml"):
        load_dataset(root)
    faces = load_dataset(root, classes={0: 1, 1: 0})
    assert faces.targets.tolist() == [1, 0]
    assert "hold several" in faces.notes[0]


@pytest.mark.parametrize(
    ("line", "problem"),
    [("2 .5 .5 1 1", "class 2"), ("0 3 2 6 4", "fractions"), ("0 .5 .5 1", "3 numbers"), ("a b", "number")],
)
def test_a_bad_yolo_line_is_named(tree, line, problem):
    root = tree("images/a.png", **{"labels/a.txt": f"0 .5 .5 1 1\n{line}", "data.yaml": NAMES})
    with pytest.raises(InputError, match=rf"a\.txt, line 2: .*{problem}"):
        load_dataset(root)


def test_yolo_keypoints_are_fractions_of_the_image_as_it_is_displayed(tree):
    line = "0 .5 .5 1 1 .25 .5 2 .75 .5 2 .5 .5 1 .3 .9 0 .75 1 2"
    root = tree("images/a.jpg", **{"labels/a.txt": line, "data.yaml": "names: [face]\nkpt_shape: [5, 3]"})
    exif = Image.Exif()
    exif[274] = 6
    Image.new("L", (6, 4)).save(root / "images/a.jpg", exif=exif)
    faces = load_dataset(root)
    assert faces.read()[0].shape[:2] == (6, 4)
    assert faces.points.name == "celeba5"
    np.testing.assert_equal(faces.targets[0], [[1, 3], [3, 3], [2, 3], [np.nan] * 2, [3, 6]])


@pytest.mark.skipif(not (DATA / "roboflow_yolo").is_dir(), reason="needs AUDITKIT_DATA")
def test_roboflows_own_yolo_export():
    faces = load_dataset(DATA / "roboflow_yolo")
    drowsy = sum(path.read_text()[0] == "1" for path in DATA.glob("roboflow_yolo/*/labels/*.txt"))
    assert (len(faces), faces.targets.sum()) == (226, drowsy)
    assert set(faces.attributes["split"]) == {"train", "valid", "test"}


def coco(category, **more):
    return json.dumps(
        {
            "categories": [
                {"id": 0, "name": "drivers"},
                {"id": 1, "name": "drowsy"},
                {"id": 2, "name": "awake"},
            ],
            "images": [{"id": 7, "file_name": "a.png"}],
            "annotations": [{"image_id": 7, "category_id": category, "bbox": [1, 2, 3, 1], **more}],
        }
    )


CSV = "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,6,4,{},1,2,4,3\n"


@pytest.mark.parametrize(
    "texts",
    [
        {"test/_annotations.coco.json": coco(1), "train/_annotations.coco.json": coco(2)},
        {"annotations/instances_test.json": coco(1), "annotations/instances_train.json": coco(2)},
        {"test/_annotations.csv": CSV.format("drowsy"), "train/_annotations.csv": CSV.format("awake")},
    ],
)
def test_each_splits_annotations_go_with_its_own_images(tree, texts):
    root = tree("test/a.png", "train/a.png", **texts)
    faces = load_dataset(root)
    assert (faces.ids.tolist(), faces.targets.tolist()) == (["test/a.png", "train/a.png"], [1, 0])
    assert boxes(faces) == [[1, 2, 4, 3]] * 2
    assert sorted(faces.attributes) == sorted([*BOX, "split"])
    assert load_dataset(root / list(texts)[1]).paths == [str(root / "train/a.png")]


def test_coco_keypoints_keep_their_names(tree):
    content = json.loads(coco(0, keypoints=[1, 2, 2, 5, 3, 0]))
    content["categories"][0]["keypoints"] = ["nose_tip", "chin"]
    faces = load_dataset(tree("a.png", **{"_annotations.coco.json": json.dumps(content)}))
    assert faces.points.names == ("nose_tip", "chin")
    np.testing.assert_equal(faces.targets, [[[1, 2], [np.nan] * 2]])


@pytest.mark.parametrize("text", [coco(9), coco(1)[:-9], "[]"])
def test_broken_coco_is_refused(tree, text):
    with pytest.raises(InputError, match="not in COCO's format"):
        load_dataset(tree("a.png", **{"_annotations.coco.json": text}))


def test_roboflows_class_columns(tree):
    text = (
        "filename, Drowsy, Awake, Unlabeled\na.png, 0, 1, 0\nb.png, 1, 0, 0\nc.png, 1, 1, 0\nd.png, 0, 0, 1\n"
    )
    faces = load_dataset(tree(*(f"valid/{name}.png" for name in "abcd"), **{"valid/_classes.csv": text}))
    assert faces.targets.tolist() == [0, 1]
    assert ["c.png" in faces.notes[0], "d.png" in faces.notes[1]] == [True, True]


def test_a_lone_class_column_gives_both_classes_and_remarks_are_ignored(tree):
    text = "filename,drowsy,remarks\na.png,0,dark\nb.png,1,\n"
    assert load_dataset(tree("a.png", "b.png", **{"_classes.csv": text})).targets.tolist() == [0, 1]


def test_wflw(tree):
    points = " ".join(map(str, range(2, 198)))
    folder = "WFLW_annotations/list_98pt_rect_attr_train_test/list_98pt_rect_attr"
    subset = "WFLW_annotations/list_98pt_test/list_98pt_test_blur.txt"
    texts = {
        f"{folder}_test.txt": f"{points} 1 2 3 4 1 0 0 0 0 1 0--Parade/a.jpg\n",
        f"{folder}_train.txt": f"{points} 0 1 2 3 0 0 0 1 0 0 0--Parade/b.jpg\n",
        subset: f"{points} 0--Parade/a.jpg\n",
    }
    root = tree("WFLW_images/0--Parade/a.jpg", "WFLW_images/0--Parade/b.jpg", **texts)
    faces = load_dataset(root)
    assert (faces.points.name, faces.targets[1, 97].tolist()) == ("wflw98", [196, 197])
    assert boxes(faces) == [[1, 2, 3, 4], [0, 1, 2, 3]]
    assert faces.attributes[["pose", "makeup", "blur", "split"]].to_numpy().tolist() == [
        ["large", "no", "yes", "test"],
        ["normal", "yes", "no", "train"],
    ]
    assert (
        load_dataset(root / subset).paths
        == load_dataset(root / f"{folder}_test.txt").paths
        == faces.paths[:1]
    )


def test_celeba_keeps_its_aligned_and_its_original_images_apart(tree):
    header = "3\n" + " ".join(
        f"{point}_{axis}"
        for point in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth")
        for axis in "xy"
    )

    def listed(head, *rows):
        return head + "".join(f"\n00000{number}.jpg  {row}" for number, row in enumerate(rows, 1))

    texts = {
        "Anno/list_landmarks_align_celeba.txt": listed(header, *["1 2 5 2 3 3 2 4 4 4"] * 3),
        "Anno/list_landmarks_celeba.txt": listed(header, *["10 20 50 20 30 30 20 40 40 40"] * 3),
        "Anno/list_bbox_celeba.txt": listed("3\nimage_id x_1 y_1 width height", *["5 6 50 60"] * 3),
        "Anno/list_attr_celeba.txt": listed("3\nEyeglasses Male", "1 -1", "-1 1", "1 1"),
        "Anno/identity_CelebA.txt": listed("", 88, 99, 88),
        "Eval/list_eval_partition.txt": listed("", 0, 2, 1),
    }
    images = [
        "Img/img_align_celeba/000001.jpg",
        "Img/img_align_celeba/000002.jpg",
        "Img/img_celeba/000002.jpg",
    ]
    root = tree(*images, **texts)
    aligned = load_dataset(root)
    assert aligned.ids.tolist() == images[:2]
    assert point_scheme("celeba5").take(aligned.targets, ["right_eye_center"]).tolist() == [[[1, 2]]] * 2
    assert aligned.attributes.to_dict("list") == {
        "eyeglasses": ["yes", "no"],
        "gender": ["female", "male"],
        "split": ["train", "test"],
    }
    assert "000003.jpg" in aligned.notes[0]
    wild = load_dataset(root / "Anno/list_landmarks_celeba.txt")
    assert (wild.paths, wild.subjects.tolist()) == ([str(root / images[2])], ["99"])
    assert (wild.targets[0, 0].tolist(), boxes(wild)) == ([10, 20], [[5, 6, 55, 66]])
    people = load_dataset(root / "Anno/identity_CelebA.txt")
    assert people.targets.tolist() == people.subjects.tolist() == ["88", "99"]


def test_uta_rldd(film, tmp_path):
    for name in ("Fold1_part1/01/0.mov", "Fold1_part1/01/5.MP4", "Fold3_part2/32/10_1.mp4"):
        film(name, 10)
    drives = load_dataset(tmp_path, rate=2)
    assert (drives.targets.tolist(), drives.subjects.tolist()) == ([0, 0, 1, 1], ["01", "01", "32", "32"])
    assert drives.attributes["fold"].tolist() == [1, 1, 3, 3]
    assert (len(set(drives.clips)), drives.times.tolist()) == (2, [0, 0.5, 0, 0.5])
    assert "low vigilant" in drives.notes[0]
    for classes in ({0: 0, 5: 1, 10: 1}, {"alert": 0, "low vigilant": 1, "drowsy": 1}):
        assert load_dataset(tmp_path, rate=1, classes=classes).targets.tolist() == [0, 1, 1]


def test_yawdd_keeps_women_and_men_of_one_number_apart(film, tmp_path):
    names = ["1-FemaleGlasses-Talking", "1-FemaleNoGlasses-Talking&Yawning", "1-MaleSunGlassesBeard-Yawning"]
    for name in [*(f"Mirror/{name}.avi" for name in names), "Dash/1-MaleGlasses.avi.avi"]:
        film(name, 10)
    drives = load_dataset(tmp_path, rate=1)
    assert drives.subjects.tolist() == ["1-female", "1-female", "1-male"]
    assert (drives.targets.tolist(), drives.times.tolist()) == ([0, 1, 1], [0, 0, 0])
    assert drives.attributes["glasses"].tolist() == ["yes", "no", "sunglasses"]
    assert load_dataset(tmp_path, rate=1, classes={"talking": 0, "yawning": 1}).targets.tolist() == [0, 1]
    assert load_dataset(tmp_path / "Dash", rate=1).targets is None


def test_class_folders_outrank_a_clips_name(film, tmp_path):
    film("drowsy/0.mp4", 2)
    film("alert/10.mp4", 2)
    assert detect_format(tmp_path) == "video"
