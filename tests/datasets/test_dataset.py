import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from auditkit.core.errors import InputError
from auditkit.datasets import Dataset, drowsy_targets, load_dataset

IMAGES = np.arange(12, dtype=np.uint8)[:, None, None] * np.ones((4, 6), np.uint8)


@pytest.fixture
def faces():
    attributes = pd.DataFrame({"glasses": ["yes", "no", None] * 4, "age": range(12)}, index=range(12, 0, -1))
    return Dataset(IMAGES, [0, 1] * 6, subjects=list("aaaaabbbccde"), attributes=attributes)


def test_selecting_keeps_images_with_their_labels_and_ids(faces):
    part = faces.select([7, 2, 9]).select(np.array([True, False, True]))
    assert [image[0, 0, 0] for image in part.read([0, 1])] == [7, 9]
    assert (part.ids.tolist(), part.subjects.tolist()) == (["7", "9"], ["b", "c"])
    assert part.attributes["age"].to_dict() == {0: 7, 1: 9}


def test_changing_an_image_that_was_read_leaves_the_dataset_alone(faces):
    faces.read([3])[0][:] = 0
    assert faces.read([3])[0].min() == 3


def test_filter_takes_values_lists_functions_and_a_least_count(faces):
    assert faces.filter(glasses="yes", age=lambda age: age > 0).ids.tolist() == ["3", "6", "9"]
    assert faces.filter(subject=["d", "e"], target=1).ids.tolist() == ["11"]
    assert faces.filter(glasses=None).ids.tolist() == ["2", "5", "8", "11"]
    assert set(faces.filter(min_images=3).subjects) == {"a", "b"}


def test_a_filter_finds_numbered_subjects_by_number():
    people = Dataset(IMAGES[:3], subjects=[7, 12, "guest"])
    assert people.filter(subject=[7, "guest"]).subjects.tolist() == ["7", "guest"]


def test_a_misspelt_filter_names_the_nearest_right_word(faces):
    with pytest.raises(InputError, match="did you mean 'glasses'"):
        faces.filter(glases="yes")
    with pytest.raises(InputError, match="did you mean 'yes'"):
        faces.filter(glasses=["no", "yess"])


@pytest.mark.parametrize("fraction", [0.01, 0.3, 0.99])
def test_a_split_never_shares_a_person_or_leaves_a_side_empty(faces, fraction):
    for seed in range(10):
        rest, held = faces.split(fraction, seed)
        assert sorted([*rest.ids, *held.ids]) == sorted(faces.ids)
        assert min(len(rest), len(held)) > 0
        assert not set(rest.subjects) & set(held.subjects)


def test_a_split_needs_subjects():
    with pytest.raises(InputError, match="needs subjects"):
        Dataset(IMAGES).split(0.25)
    assert len(Dataset(IMAGES, subjects="distinct").split(0.25)[1]) == 3


def test_replaced_ids_must_differ_too(faces):
    with pytest.raises(InputError, match="twice"):
        faces.replace(ids=["a"] * 12)


def test_pairs_follow_their_rows_through_a_selection():
    pairs = pd.DataFrame({"first": [0, 4], "second": [1, 9], "same": [1, 0]})
    part = Dataset(IMAGES, pairs=pairs).select([9, 0, 4])
    assert part.pairs.to_dict("records") == [{"first": 2, "second": 0, "same": False, "fold": 0}]


def test_the_fingerprint_follows_content_and_not_place(tree):
    root = tree("one/open/a.png", "one/closed/b.png")
    shutil.copytree(root / "one", root / "two")
    first = load_dataset(root / "one")
    assert pickle.loads(pickle.dumps(first)).fingerprint() == load_dataset(root / "two").fingerprint()
    assert first.fingerprint() != first.replace(targets=[1, 1]).fingerprint()
    shutil.copy(root / "two/open/a.png", root / "two/closed/b.png")
    assert first.fingerprint() != load_dataset(root / "two").fingerprint()


def test_ids_default_to_relative_paths(tree):
    root = tree("x/a.png", "y/a.png")
    assert Dataset([root / "x/a.png", root / "y/a.png"]).ids.tolist() == ["x/a.png", "y/a.png"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"images": IMAGES / 255}, "uint8"),
        ({"images": np.zeros((2, 3, 8, 8), np.uint8)}, "channels last"),
        ({"images": []}, "give a list"),
        ({"images": ["absent.png"]}, "no image at"),
        ({"targets": [0, 1]}, "2 targets for 12 images"),
        ({"targets": [np.nan] + [0] * 11}, "targets are missing"),
        ({"targets": ["ann"] * 11 + [np.nan]}, "targets are missing, first in row 11"),
        ({"subjects": np.array(["a"] * 11 + [""])}, "first in row 11"),
        ({"subjects": ["a"] * 11 + [None]}, "first in row 11"),
        ({"subjects": pd.array(["a"] * 11 + [None], "string")}, "first in row 11"),
        ({"targets": [[1, 2], [1]] * 6}, "different sizes"),
        ({"subjects": "unique"}, "distinct"),
        ({"ids": ["a"] * 12}, "twice"),
        ({"targets": np.zeros((12, 5, 2)), "points": "ibug68"}, "N×68×2"),
        ({"pairs": pd.DataFrame({"first": [0], "second": [12], "same": [True]})}, "below 12"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Dataset(**{"images": IMAGES} | arguments)


def test_class_names_are_read_whole():
    drowsy = ["Drowsy", "sleepy", "closedLeftEyes", "Close-Eyes", "not awake", "Fatigue Subjects", True, 1.0]
    alert = ["Non Drowsy", "nonsleepy", "OpenFace", "not_drowsy", "Active Subjects", False, "0.000e+00"]
    assert drowsy_targets(np.array(drowsy + alert, object)).tolist() == [1] * len(drowsy) + [0] * len(alert)


@pytest.mark.parametrize("name", ["yawn", "half open", "inactive", 2, -1, 0.5, 10])
def test_an_unknown_class_asks_for_a_mapping(name):
    with pytest.raises(InputError, match="classes="):
        drowsy_targets([name])


def test_reading_data_needs_neither_torch_nor_the_extras():
    code = "import sys, auditkit.datasets; print({'torch', 'av', 'openpyxl', 'plotly'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


ROWS = pd.DataFrame({"label": [0, 1, 1], "who": ["a", "b", "c"], "light": ["dim", "day", "sun"]})
SHUFFLED = ROWS.iloc[[2, 0, 1]]


def test_columns_of_one_table_go_by_position_whatever_its_index():
    data = Dataset(IMAGES[:3], SHUFFLED["label"], attributes={"light": SHUFFLED["light"], "n": [7, 8, 9]})
    assert data.attributes.to_numpy().tolist() == [["sun", 7], ["dim", 8], ["day", 9]]
    assert data.replace(subjects=SHUFFLED["who"]).subjects.tolist() == ["c", "a", "b"]
    assert data.select(SHUFFLED["who"] == "a").ids.tolist() == ["1"]
    assert data.select(data.attributes["n"] == 9).ids.tolist() == ["2"]


def test_columns_with_unrelated_indexes_are_not_joined_on_them():
    data = Dataset(IMAGES[:2], attributes={"a": pd.Series([1, 2], [5, 1]), "b": pd.Series([3, 4])})
    assert data.attributes.to_dict("list") == {"a": [1, 2], "b": [3, 4]}


@pytest.mark.parametrize(
    "given",
    [
        {"subjects": SHUFFLED["who"]},
        {"ids": SHUFFLED["who"]},
        {"clips": SHUFFLED["who"]},
        {"attributes": SHUFFLED},
        {"attributes": {"light": SHUFFLED["light"]}},
    ],
)
def test_indexes_that_disagree_on_the_order_are_refused(given):
    with pytest.raises(InputError, match="another order"):
        Dataset(IMAGES[:3], ROWS["label"], **given)
    with pytest.raises(InputError, match="another order"):
        Dataset(IMAGES[:3], [0, 1, 1]).replace(**given)


def test_a_sorted_mask_never_selects_other_rows(faces):
    with pytest.raises(InputError, match="another order"):
        faces.select(faces.attributes["age"].sort_values(ascending=False) > 9)
    assert faces.filter(age=lambda age: age.sort_values(ascending=False) > 9).ids.tolist() == ["10", "11"]


def test_values_follow_the_index_of_a_series_of_images(tree):
    paths = pd.Series([tree("a.png", "b.png", "c.png") / f"{name}.png" for name in "abc"])
    data = Dataset(paths, SHUFFLED["label"], subjects=SHUFFLED["who"], attributes=SHUFFLED[["light"]])
    assert (data.subjects.tolist(), data.targets.tolist()) == (["a", "b", "c"], [0, 1, 1])
    assert data.attributes["light"].tolist() == ["dim", "day", "sun"]
    table = SHUFFLED.assign(image=paths.astype(str))
    assert load_dataset(table, subjects=ROWS["who"]).subjects.tolist() == ["c", "a", "b"]
    assert load_dataset(table).select(table["who"] == "a").ids.tolist() == ["a.png"]


def test_values_indexed_by_id_are_looked_up():
    by_id = SHUFFLED.set_index("who")
    data = Dataset(IMAGES[:3], by_id["label"], ids=["a", "b", "c"])
    assert data.targets.tolist() == [0, 1, 1]
    assert data.replace(attributes=by_id).attributes["light"].tolist() == ["dim", "day", "sun"]
    assert data.select(by_id["light"] == "sun").ids.tolist() == ["c"]
    with pytest.raises(InputError, match="indexed by id"):
        data.replace(attributes=by_id.rename(index={"a": "z"}))


@pytest.mark.parametrize("ages", [["30", "n/a", "41.5", "60"], [30, "unknown", 41.5, 60]])
def test_a_stray_word_among_numbers_becomes_missing_with_one_note(ages):
    data = Dataset(IMAGES[:4], attributes={"Age": ages}).replace(subjects="distinct")
    np.testing.assert_equal(data.attributes["Age"].to_numpy(), [30, np.nan, 41.5, 60])
    assert ["Age is numeric" in note for note in data.notes] == [True]
    assert data.filter(Age="30").ids.tolist() == ["0"]


@pytest.mark.parametrize(
    "values",
    [["1", "2", "3+"] * 4, ["day", "night", "0"] * 4, ["01", "02", "x"] * 4, ["1", "1", "left", "right"] * 3],
)
def test_categories_and_codes_stay_text(values):
    data = Dataset(IMAGES, attributes={"kind": values})
    assert (data.attributes["kind"].tolist(), data.notes) == (values, ())
    assert data.select([0, 1]).replace(subjects="distinct").attributes["kind"].tolist() == values[:2]


@pytest.mark.parametrize("word", ["90+", "unknown"])
def test_a_measure_stays_numeric_though_one_word_is_common(word):
    ages = [*map(str, range(20, 50)), *[word] * 40]
    data = Dataset(np.zeros((70, 2, 2), np.uint8), attributes={"age": ages})
    assert (data.attributes["age"].mean(), "40 cells" in data.notes[0]) == (34.5, True)


def test_labels_taken_from_undecodable_file_names_are_text():
    names = ["caf\udce9", "tea"]
    data = Dataset(IMAGES[:2], names, subjects=names, attributes={"folder": names})
    assert (
        data.targets.tolist()
        == data.subjects.tolist()
        == data.attributes["folder"].tolist()
        == ["café", "tea"]
    )


@pytest.mark.parametrize("mark", [0, -1, -999, 99999])
@pytest.mark.parametrize("reader", ["array", "labels.csv", "a.pts", "testImageList.txt"])
def test_every_reader_takes_a_placeholder_for_an_unlabelled_point(tree, reader, mark):
    face = np.array([[30, 40], [70, 40], [mark, mark], [0, 80], [65, 65]])

    def written(points, separator):
        return separator.join(map(str, points.ravel()))

    texts = {
        "labels.csv": f"image,{written(np.arange(10), ',')}\na.png,{written(face, ',')}\n",
        "a.pts": "n_points: 5\n" + "\n".join(written(point + (point != mark).any(), " ") for point in face),
        "testImageList.txt": f"a.png 0 99 0 99 {written(face, ' ')}\n",
    }
    if reader == "array":
        data = Dataset(IMAGES[:1], face[None])
    else:
        data = load_dataset(tree("a.png", **{reader: texts[reader]}))
    np.testing.assert_equal(data.targets[0], [[30, 40], [70, 40], [np.nan, np.nan], [0, 80], [65, 65]])


@pytest.mark.parametrize(
    ("written", "numbers"),
    [
        (["(0.25)", "0.5", "(1,200.50)", "3"], [-0.25, 0.5, -1200.5, 3]),
        (["(0,25)", "0,5", "(2)", "3"], [-0.25, 0.5, -2, 3]),
        (["(0.25)", "(0.5)", "(1.0)", "(3.0)"], [-0.25, -0.5, -1, -3]),
    ],
)
def test_accounting_negatives_are_numbers_with_a_note(written, numbers):
    data = Dataset(IMAGES[:4], attributes={"tilt": written})
    assert data.attributes["tilt"].tolist() == numbers
    assert ["read as negative" in note for note in data.notes] == [True]


@pytest.mark.parametrize(
    "written", [["(1)", "(2)"], ["(640,480)", "(320,240)"], ["(0.5, 1.5)", "(1.5, 2.5)"]]
)
def test_codes_and_pairs_in_brackets_stay_text(written):
    assert Dataset(IMAGES[:2], attributes={"kind": written}).attributes["kind"].tolist() == written
