import csv
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from auditkit.core.errors import InputError
from auditkit.datasets import BOX, load_dataset, match_keys, point_scheme, read_table
from auditkit.datasets.tables import files as sheets

IMAGES = ("img/a.png", "img/b.png", "img/c.png")
CLEAN = "image,label,subject,glasses,lux\nimg/a.png,open,007,yes,1200.5\nimg/b.png,closed,7,no,3\n"
CLEAN += "img/c.png,open,7,yes,-0.25\n"
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "german": SEMICOLONS.replace("1200.5", "1.200,5").replace("-0.25", "-0,25"),
    "french": SEMICOLONS.replace("1200.5", "1\u202f200,5").replace("-0.25", "\u22120,25"),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title and empty rows": "Eye study,,,,\n,,,,\n" + CLEAN.replace("\nimg/b", "\n\n,,,,\nimg/b"),
    "backslashes": CLEAN.replace("/", "\\"),
    "upper case": CLEAN.upper().replace("YES", "yes").replace("NO", "no"),
    "padding": CLEAN.replace(",", " , "),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "protected id": CLEAN.replace("007", '="007"'),
    "bare names": CLEAN.replace("img/", ""),
    "another machine": CLEAN.replace("img/", "C:\\Users\\x\\img\\"),
    "repeated header": CLEAN.replace("img/c", CLEAN.partition("\n")[0] + "\nimg/c"),
}
seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck)
)


def assert_clean(dataset):
    assert dataset.ids.tolist() == list(IMAGES)
    assert [image.max() for image in dataset.read()] == [0, 1, 2]
    assert (dataset.targets.tolist(), dataset.subjects.tolist()) == ([0, 1, 0], ["007", "7", "7"])
    assert dataset.attributes.to_dict("list") == {"glasses": ["yes", "no", "yes"], "lux": [1200.5, 3, -0.25]}


@pytest.fixture
def load(tree):
    return lambda text, **options: load_dataset(
        tree(*IMAGES, **{"labels.csv": text}) / "labels.csv", **options
    )


@pytest.mark.parametrize("saved", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_result(load, saved):
    assert_clean(load(SAVED[saved]))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-be"])
def test_accents_are_read_in_the_encodings_that_excel_saves(tree, encoding):
    text = "\ufeff" if encoding == "utf-16-be" else ""
    text += "image;label;subject;light\r\nZoë.png;open;Zoë;tôt – 5 €\r\nb.png;closed;Søren;Dämmerung\r\n"
    dataset = load_dataset(tree("Zoë.png", "b.png", **{"labels.csv": text.encode(encoding)}))
    assert (dataset.ids.tolist(), dataset.subjects.tolist()) == (["Zoë.png", "b.png"], ["Zoë", "Søren"])
    assert dataset.attributes["light"].tolist() == ["tôt – 5 €", "Dämmerung"]
    pairs = ("\ufeff" if encoding == "utf-16-be" else "") + "1\nZoë 1 2\nZoë 1 Al 1\n"
    root = tree(
        "Zoë/Zoë_0001.jpg", "Zoë/Zoë_0002.jpg", "Al/Al_0001.jpg", **{"pairs.txt": pairs.encode(encoding)}
    )
    assert load_dataset(root / "pairs.txt").subjects.tolist() == ["Al", "Zoë", "Zoë"]


@pytest.mark.parametrize("word", ["unknown", "?", "-", "#DIV/0!", "about 3"])
def test_a_stray_word_leaves_a_column_numeric(load, tree, word):
    dataset = load(SAVED["german"].replace(";3\n", f";{word}\n"))
    np.testing.assert_equal(dataset.attributes["lux"].to_numpy(), [1200.5, np.nan, -0.25])
    assert dataset.notes == (
        f"The attribute lux is numeric, so 1 cell of text, such as '{word}', became missing.",
    )
    joined = load(CLEAN, join=pd.DataFrame({"file": IMAGES, "age": ["31", word, "64"]}))
    np.testing.assert_equal(joined.attributes["age"].to_numpy(), [31, np.nan, 64])
    assert "age is numeric" in joined.notes[0]


@pytest.mark.parametrize("absolute", [False, True])
def test_images_beside_the_tables_folder_have_the_same_ids_in_any_checkout(tree, absolute):
    found = []
    for checkout in ("here", "far/away"):
        names = [f"{checkout}/images/{name}" for name in ("ann/1.png", "bo/1.png")]
        root = tree(*names)
        start = root / checkout if absolute else ".."
        text = f"image,label\n{start}/images/ann/1.png,open\n{start}/images/bo/1.png,closed\n"
        table = tree(**{f"{checkout}/tables/labels.csv": text}) / checkout / "tables/labels.csv"
        found.append(load_dataset(table, pattern="{subject}/*", join=table))
    expected = ["ann/1.png", "bo/1.png"] if absolute else ["images/ann/1.png", "images/bo/1.png"]
    assert found[0].ids.tolist() == found[1].ids.tolist() == expected
    assert found[0].fingerprint() == found[1].fingerprint()
    assert [image.max() for image in found[1].read()] == [0, 1]


def test_a_subject_written_with_and_without_decimals_is_one_person(load):
    assert load(CLEAN.replace("open,7,", "open,7.0,")).subjects.tolist() == ["007", "7", "7"]


def test_a_box_of_zeros_is_unlabelled(load):
    dataset = load("image,label,x,y,w,h\nimg/a.png,0,0,0,0,0\nimg/b.png,1,0,0,3,3\n")
    np.testing.assert_equal(dataset.attributes.to_numpy(), [[np.nan] * 4, [0, 0, 3, 3]])


@pytest.mark.parametrize("name", ["study.xlsx", "study.parquet", "study.csv"])
def test_a_folders_table_is_found_in_any_format(tree, name):
    root, table = tree(*IMAGES), pd.read_csv(io.StringIO(CLEAN), dtype={"subject": str})
    if name.endswith("xlsx"):
        pytest.importorskip("openpyxl")
        table.to_excel(root / name, startrow=2, startcol=1)
    else:
        (table.to_csv if name.endswith("csv") else table.to_parquet)(root / name)
    assert_clean(load_dataset(root))


def test_a_workbook_with_two_tables_is_not_guessed_at(tmp_path):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        for sheet in ("day", "night"):
            pd.read_csv(io.StringIO(CLEAN)).to_excel(book, sheet_name=sheet)
    with pytest.raises(InputError, match="'day', 'night'"):
        read_table(tmp_path / "two.xlsx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"PK\3\4\0\0" + CLEAN.encode(), "not text"),
        (CLEAN.replace("b.png", "z.png"), r"labels\.csv, line 3: image holds 'img/z\.png'"),
        ("\n\n" + CLEAN.replace("yes,1", '"y\nes",1').replace("closed", "clsoed"), "line 6: label holds"),
        (CLEAN.replace("closed", ""), "line 3: label is empty"),
        (CLEAN.replace("b.png", "a.png"), "line 3.*earlier row"),
        (CLEAN.replace(",no,", ","), "line 3: found 4 cells"),
        (CLEAN.replace("1200.5", "1200,5"), "line 2: found 6 cells"),
        (CLEAN.replace(",3\n", ',"3\n'), "line 3.*quotes"),
        (CLEAN.replace("007", "1.23457E+17"), "line 2.*rounded"),
        (CLEAN.replace("lux", "Label"), "two columns"),
        (CLEAN.partition("\n")[2].replace(",7,", ",8,"), "add a header"),
        (SEMICOLONS.replace("1200.5", "1.200").replace("-0.25", "4"), "line 2.*decimals or thousands"),
        ("image,eye_open\nimg/a.png,1\n", "line 2.*classes="),
        ("image,label\nimg/a.png,1\nimg/b.png,0\nimg/c.png,#REF!\n", "line 4.*classes="),
        ("image,label\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused_with_its_cause(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_a_missing_file_is_never_replaced_by_another_of_its_name(tree):
    root = tree("a.png", "masks/b.png", **{"labels.csv": "image,label\na.png,0\nb.png,1\n"})
    with pytest.raises(InputError, match=r"line 3.*no such file"):
        load_dataset(root)


def test_a_stray_table_never_overrules_class_folders(tree):
    root = tree("open/a.png", "closed/b.png", **{"results.csv": "file,label\nopen/a.png,1\nclosed/b.png,1\n"})
    with pytest.raises(InputError, match="against its folder"):
        load_dataset(root)
    assert load_dataset(root / "results.csv").targets.tolist() == [1, 1]
    tree(**{"results.csv": "file,subject\nopen/a.png,x\nclosed/b.png,y\n"})
    assert (load_dataset(root).targets.tolist(), load_dataset(root).subjects.tolist()) == ([0, 1], ["x", "y"])


def test_columns_can_be_named_and_a_misspelling_is_corrected(load):
    text = "Bild,Zustand,Fahrer\nimg/a.png,zu,x\nimg/b.png,auf,X\n"
    dataset = load(text, columns={"target": "Zustand", "subject": "Fahrer"}, classes={"zu": 1, "auf": 0})
    assert (dataset.targets.tolist(), len(set(dataset.subjects))) == ([1, 0], 1)
    with pytest.raises(InputError, match="did you mean 'zustand'"):
        load(text, columns={"target": "zustnd"})
    with pytest.raises(InputError, match="did you mean 'subject'"):
        load(text, columns={"subjects": "Fahrer"})


FACE = np.array([[30, 40], [70, 41], [50, 60], [35, 80], [65, 81]])


@pytest.mark.parametrize(
    "header",
    [
        [f"{axis}{n}" for n in range(1, 6) for axis in "xy"],
        [f"Part {n} {axis}" for n in range(8, 13) for axis in "XY"],
        [f"{axis}_{n}" for n in range(5) for axis in "xy"],
        [str(n) for n in range(10)],
        [
            f"{name}_{axis}"
            for name in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth")
            for axis in "xy"
        ],
        [f"{name}_{axis}" for name in point_scheme("celeba5").names for axis in "xy"],
    ],
)
def test_keypoint_columns_are_read_by_name_or_number_in_any_order(load, header):
    table = pd.DataFrame([FACE.ravel()], columns=header).iloc[:, ::-1].assign(file="img/a.png")
    faces = load(table.assign(x=1, y=2, w=10, h=20).to_csv(index=False))
    assert (faces.points.name, faces.targets.tolist()) == ("celeba5", [FACE.tolist()])
    assert faces.attributes.to_dict("records") == [dict(zip(BOX, [1, 2, 11, 22], strict=True))]


def test_keypoints_that_would_be_scored_wrongly_are_refused(load):
    header = [f"{name}_{axis}" for name in point_scheme("celeba5").names for axis in "xy"]

    def table(face):
        rows = pd.DataFrame([face.ravel() * (1 + n / 50) for n in range(6)], columns=header)
        return rows.assign(image="img/a.png").to_csv(index=False)

    assert len(load(table(100 - FACE))) == 6  # Upside down is not mirrored.
    with pytest.raises(InputError, match="mirror images"):
        load(table(FACE[[1, 0, 2, 4, 3]]))
    with pytest.raises(InputError, match="fractions"):
        load(table(FACE / 100))
    with pytest.raises(InputError, match="line 2: nose_y is empty"):
        load("image,nose_x,nose_y\nimg/a.png,5,\n")
    assert np.isnan(load("image,nose_x,nose_y\nimg/a.png,-1,-1\n").targets).all()


def test_kaggles_pixels_run_row_by_row(load):
    text = f"nose_tip_x,nose_tip_y,Image\n2.5,3,{' '.join(map(str, range(25)))}\n"
    assert np.array_equal(load(text).read()[0], np.arange(25).reshape(5, 5, 1))
    with pytest.raises(InputError, match="line 3: found 24 pixels"):
        load(text + text.partition("\n")[2].replace(" 24", ""))
    with pytest.raises(InputError, match="up to 256"):
        load(text.replace(" 24", " 256"))


def test_a_hub_parquet_file_is_read_by_its_class_names(tree):
    root = tree(*IMAGES)
    images = [{"bytes": (root / name).read_bytes(), "path": name} for name in IMAGES]
    about = {"info": {"features": {"label": {"names": ["Drowsy", "Non Drowsy"], "_type": "ClassLabel"}}}}
    table = pa.table({"image": images, "label": [0, 1, 1]}, metadata={"huggingface": json.dumps(about)})
    pq.write_table(table, root / "train.parquet")
    dataset = load_dataset(root / "train.parquet")
    assert (dataset.targets.tolist(), dataset.read([2])[0].max()) == ([1, 0, 0], 2)


def test_tables_past_a_limit_are_refused_before_they_are_parsed(tmp_path, monkeypatch):
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(2**30 + 1)
    (tmp_path / "long.csv").write_text("a,b\n" * 12_000_002)
    (tmp_path / "wide.csv").write_text("a," * 20_000 + "a\n")
    pq.write_table(pa.table({"a": pa.nulls(12_000_001)}), tmp_path / "long.parquet")
    for name, unit in [
        ("large.csv", "bytes"),
        ("long.csv", "rows"),
        ("wide.csv", "columns"),
        ("long.parquet", "rows"),
    ]:
        with pytest.raises(InputError, match=f"{unit}, over the limit"):
            read_table(tmp_path / name)
    pytest.importorskip("openpyxl")
    monkeypatch.setattr(sheets, "MAX_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", " " * 20_000)
    with pytest.raises(InputError, match="20,000 bytes, over the limit"):
        read_table(tmp_path / "packed.xlsx")


def test_keys_match_exactly_before_they_match_loosely():
    assert match_keys(["7", "007", "07", "12.0", "x"], ["007", "7", "012"]).tolist() == [1, 0, -2, 2, -1]
    assert match_keys(["a.png", "c/a.png", "D\\B\\a.png"], ["a/a.png", "b/a.png"]).tolist() == [-2, -1, 1]


@seeded
@given(
    rows=st.lists(
        st.tuples(st.text("ab07ü語 ,;|\t\"'\n<=", max_size=8), st.floats(-1e7, 1e7), st.integers(0, 9)),
        min_size=1,
        max_size=6,
    ),
    delimiter=st.sampled_from(",;\t|"),
    marks=st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), ("\u00a0", ","), ("'", ".")]),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_any_locales_table_is_read_right_or_called_ambiguous(
    tmp_path, rows, delimiter, marks, ending, quoting, encoding
):
    places = rows[0][2]
    written = [f"{number:,.{places}f}".translate({44: marks[0], 46: marks[1]}) for _, number, _ in rows]
    names = [f"x{text}x" for text, _, _ in rows]
    with (tmp_path / "t.csv").open("w", newline="", encoding=encoding) as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator=ending, quoting=quoting)
        writer.writerows([("Name", "Value"), *zip(names, written, strict=True)])
    table = read_table(tmp_path / "t.csv")
    assert table.text("name").tolist() == names
    try:
        numbers = table.numbers(["value"])[:, 0].tolist()
    except InputError as error:
        numbers = str(error)
    expected = [float(f"{number:.{places}f}") for _, number, _ in rows]
    assert numbers == expected or (places in (0, 3) and "decimals or thousands" in numbers)


@seeded
@given(
    kind=st.sampled_from(["labels.csv", "img/a.pts", "pairs.txt", "testImageList.txt"]),
    edits=st.lists(
        st.tuples(st.integers(0, 200), st.integers(0, 6), st.text(',;"\n\r\0 .-e0179x/²', max_size=3)),
        max_size=3,
    ),
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tree, kind, edits):
    text = {
        "labels.csv": CLEAN,
        "img/a.pts": "version: 1\nn_points: 2\n{\n1.5 2\n3 4\n}\n",
        "pairs.txt": "1\nA 1 2\nA 1 B 1\n",
        "testImageList.txt": "img\\a.png 75 165 87 177 106 108 143 109 131 127 107 155 142 156\n",
    }[kind]
    for place, length, new in edits:
        place %= len(text) + 1
        text = text[:place] + new + text[place + length :]
    root = tree(*IMAGES, "A/A_0001.jpg", "A/A_0002.jpg", "B/B_0001.jpg", **{kind: text})
    try:
        dataset = load_dataset(root / "img" if kind.endswith("pts") else root / kind)
    except InputError:
        assert edits
    else:
        assert all(image is not None for image in dataset.read())


def test_of_several_columns_of_classes_drowsy_is_the_target_and_the_choice_is_noted(load):
    dataset = load("image,eyes_closed,drowsy\nimg/a.png,1,0\nimg/b.png,0,1\n")
    assert dataset.targets.tolist() == [0, 1]
    assert "drowsy, and not from eyes_closed" in dataset.notes[0]
    assert not load("image,eyes_closed,label\nimg/a.png,1,0\n").notes


@pytest.mark.parametrize(
    ("points", "header"),
    [
        ("celeba5", ["lefteye", "righteye", "nose", "leftmouth", "rightmouth"]),
        ("celeba5", ["RightEyeCenter", "LeftEyeCenter", "NoseTip", "MouthRightCorner", "MouthLeftCorner"]),
        (["Eye A", "Eye B", "Nose", "Lip A", "Lip B"],) * 2,
    ],
)
def test_named_points_go_by_their_names_when_a_scheme_is_given(load, points, header):
    table = pd.DataFrame([FACE.ravel()], columns=[f"{name}_{axis}" for name in header for axis in "xy"])
    faces = load(table.sort_index(axis=1).assign(file="img/a.png").to_csv(index=False), points=points)
    assert faces.targets.tolist() == [FACE.tolist()]


def test_a_point_is_never_taken_by_its_place_against_its_name(load):
    text = "image,nose_x,nose_y,chn_x,chn_y\nimg/a.png,5,6,7,8\n"
    assert load(text, points=["nose", "chin"]).targets.tolist() == [[[5, 6], [7, 8]]]
    with pytest.raises(InputError, match=r"no columns for 'chin'"):
        load(text, points=["chin", "nose"])
