import os
import sys

import pandas as pd
import pytest

from auditkit.core.errors import InputError
from auditkit.datasets import load_dataset


def labels(dataset):
    return dict(zip(dataset.ids.tolist(), dataset.targets.tolist(), strict=True))


@pytest.mark.parametrize(
    ("drowsy", "alert"),
    [
        ("Drowsy/a.png", "Non Drowsy/a.png"),
        ("sleepy/a.PNG", "nonsleepy/a.jpeg"),
        ("train/closed/a.png", "test/open/a.png"),
        ("ann/closed/a.png", "bo/open/a.png"),
        ("closed/ann/a.png", "open/bo/a.png"),
        ("drowsiness/closed/a.png", "drowsiness/open/a.png"),
        ("normal/closed/a.png", "dark/open/a.png"),
        ("1/a.png", "0/a.png"),
    ],
)
def test_class_folders_are_found_at_any_level(tree, drowsy, alert):
    dataset = load_dataset(tree(drowsy, alert))
    assert labels(dataset) == {drowsy: 1, alert: 0}
    assert dataset.subjects is None


def test_system_files_are_ignored_and_unlabelled_images_are_noted(tree):
    clutter = dict.fromkeys(["open/Thumbs.db", ".DS_Store", "open/._a.png", "open/notes.txt"], "x")
    clutter["notes.csv"] = "date,remark\n2024-01-01,moved open/a.png\n"
    root = tree("open/a.png", "closed/b.png", "__MACOSX/open/a.png", "cover.png", **clutter)
    (root / "open/loop").symlink_to(root)
    dataset = load_dataset(root)
    assert labels(dataset) == {"open/a.png": 0, "closed/b.png": 1}
    assert dataset.notes == ("1 file was left out (no class), such as cover.png.",)


def test_classes_map_names_and_leave_the_others_out(tree):
    root = tree("Closed/a.png", "Open/a.png", "yawn/a.png")
    with pytest.raises(InputError, match=r"'yawn'.*classes="):
        load_dataset(root)
    assert labels(load_dataset(root, classes={"yawn": 1, "open": 0})) == {"Open/a.png": 0, "yawn/a.png": 1}
    with pytest.raises(InputError, match="did you mean 'yawn'"):
        load_dataset(root, classes={"yawns": 1, "open": 0})


def test_folders_that_contradict_each_other_are_refused(tree):
    with pytest.raises(InputError, match="name both classes"):
        load_dataset(tree("drowsy/open/a.png", "alert/closed/a.png"))


def test_folders_are_people_only_when_that_is_known(tree):
    root = tree("007/a.png", "7/a.png")
    assert load_dataset(root).targets.tolist() == ["007", "7"]
    assert load_dataset(root).subjects is None
    assert load_dataset(root, format="identities").subjects.tolist() == ["007", "7"]


def test_a_flat_folder_is_an_unlabelled_pool(tree):
    assert load_dataset(tree("images/a.png", "images/b.png")).targets is None


@pytest.mark.parametrize(
    "pattern",
    [
        "{subject}/{target}_{age}_*.png",
        "{subject}\\{target}_{age}_*",
        r"(?P<subject>\d+)/(?P<target>[a-z]+)_(?P<age>\d+)",
    ],
)
def test_a_pattern_gives_targets_subjects_and_attributes(tree, pattern):
    dataset = load_dataset(tree("007/open_31_x.png", "012/closed_64_y_z.png"), pattern=pattern)
    assert (dataset.subjects.tolist(), dataset.targets.tolist()) == (["007", "012"], [0, 1])
    assert dataset.attributes.to_dict("list") == {"age": [31, 64]}


def test_a_file_that_misses_the_pattern_is_named(tree):
    with pytest.raises(InputError, match=r"open/b\.png does not fit"):
        load_dataset(tree("open/s1_a.png", "open/b.png"), pattern="{subject}_*.png")


def test_tables_join_by_file_and_then_by_subject(tree):
    files = "File;Person\nDATA\\open\\A.png;007\ndata\\closed\\b.png;012\ndata\\open\\c.png;013\n"
    root = tree("data/open/a.png", "data/closed/b.png", "data/open/c.png", **{"files.csv": files})
    people = pd.DataFrame({"Subject": [7, 12], "Skin tone": [2, 5]})
    dataset = load_dataset(root / "data", join=[root / "files.csv", people])
    assert dataset.subjects.tolist() == ["012", "007", "013"]
    assert dataset.attributes["skin_tone"].fillna(0).tolist() == [5, 2, 0]
    assert "no row for 1 of 3 subjects, such as 013" in dataset.notes[0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"file": ["a.png"], "age": [1]}, "fits more than one"),
        ({"file": ["open/a.png"] * 2, "age": [1, 2]}, "row 2.*earlier row"),
        ({"file": ["z.png"], "age": [1]}, "No file in"),
        ({"file": ["open/a.png"], "subject": ["s"]}, "needs its subject"),
        ({"subject": ["s"], "age": [1]}, "Cannot join"),
    ],
)
def test_a_join_that_could_mislabel_is_refused(tree, table, message):
    with pytest.raises(InputError, match=message):
        load_dataset(tree("open/a.png", "closed/a.png"), join=pd.DataFrame(table))


def test_joined_labels_outrank_folders_that_are_not_classes(tree):
    table = pd.DataFrame({"file": ["a.png", "b.png"], "label": ["closed", "open"]})
    assert load_dataset(tree("ann/a.png", "bo/b.png"), join=table).targets.tolist() == [1, 0]


def test_mistakes_in_the_call_are_named(tree):
    root = tree(**{"faces.zip": "PK"})
    for path, options, message in [
        (root / "absent", {}, "no file or folder"),
        (root / "faces.zip", {}, "unpacked folder"),
        (root, {}, "no images"),
        (root, {"format": "mlr"}, "did you mean 'mrl'"),
        (root, {"rate": 0}, "more than 0"),
        (root, {"classes": ["a", "b"]}, "mapping"),
    ]:
        with pytest.raises(InputError, match=message):
            load_dataset(path, **options)


def test_class_folders_need_not_all_lie_at_one_depth(tree):
    expected = {
        "train/open/a.png": 0,
        "train/closed/a.png": 1,
        "extra/open/a.png": 0,
        "extra/closed/a.png": 1,
    }
    root = tree(*expected, "normal/a.png")
    for classes in (None, {"open": 0, "closed": 1}):
        dataset = load_dataset(root, classes=classes)
        assert labels(dataset) == expected
        assert dataset.notes == ("1 file was left out (no class), such as normal/a.png.",)


@pytest.mark.parametrize(
    "files",
    [
        ["ann/normal/a.png", "ann/glasses/a.png", "bo/normal/a.png"],
        ["ann/closed/a.png", "ann/open/a.png", "bo/open/a.png"],
        ["closed/ann/a.png", "open/ann/a.png", "open/bo/a.png"],
    ],
)
def test_a_folder_named_for_a_state_is_never_a_person(tree, files):
    assert sorted(load_dataset(tree(*files), format="identities").subjects) == ["ann", "ann", "bo"]


def test_class_folders_with_numbered_files_are_not_lfws_people(tree):
    root = tree("Yawn/Yawn_0001.jpg", "Talk/Talk_0001.jpg", "Neutral/Neutral_0001.jpg")
    dataset = load_dataset(root, classes={"yawn": 1, "neutral": 0})
    assert (dataset.targets.tolist(), dataset.subjects) == ([0, 1], None)


def test_joined_labels_may_have_names_that_only_classes_explains(tree):
    table = pd.DataFrame({"file": ["a.png", "b.png"], "label": ["yawn", "neutral"]})
    dataset = load_dataset(tree("ann/a.png", "bo/b.png"), join=table, classes={"yawn": 1, "neutral": 0})
    assert dataset.targets.tolist() == [1, 0]


def test_a_named_column_is_taken_from_the_table_that_has_it(tree):
    root = tree("a.png", "b.png", **{"labels.csv": "image,zustand\na.png,closed\nb.png,open\n"})
    other = pd.DataFrame({"file": ["a.png", "b.png"], "label": [0, 0], "Arzt": [1, 1], "Fahrer": ["x", "y"]})
    own = load_dataset(root, join=other, columns={"target": "Zustand"})
    assert (own.targets.tolist(), own.attributes["label"].tolist()) == ([1, 0], [0, 0])
    joined = load_dataset(root, join=other, columns={"target": "Arzt", "subject": "Fahrer"})
    assert (joined.targets.tolist(), joined.subjects.tolist()) == ([1, 1], ["x", "y"])


def test_a_named_column_that_no_table_has_is_refused(tree):
    root = tree("open/a.png", "closed/b.png")
    table = pd.DataFrame({"file": ["a.png", "b.png"], "doctor": [1, 1]})
    with pytest.raises(InputError, match="did you mean 'doctor'"):
        load_dataset(root, join=table, columns={"target": "docter"})
    table.to_csv(root / "study.csv")
    with pytest.raises(InputError, match="docter"):
        load_dataset(root, columns={"target": "docter"})


def test_calling_known_people_distinct_is_noted(tree):
    root = tree("ann/a.png", "ann/b.png", "bo/a.png")
    assert "only 2 people" in load_dataset(root, format="identities", subjects="distinct").notes[0]
    assert not load_dataset(root, subjects="distinct").notes


@pytest.mark.parametrize(
    "layout", ["{}/a.png", "{}/day/a.png", "train/{}/a.png", "val/{}/a.png", "{}/closed/a.png"]
)
def test_people_may_be_called_dev_and_val(tree, layout):
    people = ["Ann", "Dev", "Val"]
    assert load_dataset(tree(*map(layout.format, people)), format="identities").subjects.tolist() == people


def test_dev_and_val_are_splits_among_splits(tree):
    dataset = load_dataset(tree("dev/ann/a.png", "train/Val/a.png", "val/bo/a.png"), format="identities")
    assert dataset.subjects.tolist() == ["ann", "Val", "bo"]
    assert dataset.attributes["split"].tolist() == ["dev", "train", "val"]


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["Ann_Lee_1.png", "Ann_Lee_2.png", "Ann_Roe_1.png"], "{subject}_*"),
        (
            ["1-FemaleGlasses-Normal.png", "1-FemaleNoGlasses-Yawning.png", "1-MaleGlasses-Normal.png"],
            "{subject}-*",
        ),
    ],
)
def test_a_pattern_that_merges_people_is_noted_with_one_that_does_not(tree, names, pattern):
    root = tree(*names)
    (note,) = load_dataset(root, pattern=pattern).notes
    apart = load_dataset(root, pattern=note.rpartition(" ")[2])
    assert (pd.factorize(apart.subjects)[0].tolist(), apart.notes) == ([0, 0, 1], ())


def test_words_that_recur_for_everyone_are_not_surnames(tree):
    root = tree("ann_day_1.png", "ann_night_1.png", "bo_day_1.png", "bo_night_1.png")
    assert not load_dataset(root, pattern="{subject}_*").notes


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_latin_1_names_are_read_as_text(tree):
    names = [os.fsdecode(name.encode("latin-1")) for name in ("Zoë/été.png", "Al/b.png", "où.png")]
    root = tree(*names)
    people = load_dataset(root, format="identities", pattern="{season}.png")
    assert (people.ids.tolist(), people.subjects.tolist()) == (["Al/b.png", "Zoë/été.png"], ["Al", "Zoë"])
    assert (people.attributes["season"][1], [image.max() for image in people.read()]) == ("été", [1, 0])
    assert "où.png" in people.notes[0]
    tree(**{"list.csv": "image,label\nZoë/été.png,open\noù.png,closed\n"})
    assert [image.max() for image in load_dataset(root / "list.csv").read()] == [0, 2]
