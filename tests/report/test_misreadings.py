"""Ordinary accidents in data and outputs, each of which could let a bad model pass."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import auditkit as ak
from tests import planted
from tests.planted import drivers, one, read, spelled

SUBJECTS = np.repeat(np.arange(60), 10)
TARGETS = np.arange(600) % 2


def audit(*arguments, **settings):
    return planted.audit(*arguments, analyses=["leakage"], **settings)


def verdict(report, metric, **limits):
    return ak.check(report, ak.Check(metric, **limits)).verdict


def files(folder, images):
    paths = [folder / f"{number}.png" for number in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    return paths


def stored(data, **columns):
    return ak.Predictions(pd.DataFrame({"id": data.ids, **columns}))


@pytest.mark.parametrize(
    "truth",
    [{"actual": TARGETS}, {"eyes_open": 1 - TARGETS}, {"is_alert": 1 - TARGETS, "is_drowsy": TARGETS}],
)
def test_the_truth_in_a_table_is_not_guessed_to_be_its_outputs(truth):
    data = drivers(TARGETS * 0, TARGETS, SUBJECTS)
    with pytest.raises(ak.InputError, match="only repeat the labels"):
        audit(data, stored(data, decision="alert", **truth))


def test_a_log_of_labels_alone_is_not_its_own_outputs():
    log = pd.DataFrame({"clip": SUBJECTS, "time": np.arange(600) / 10, "drowsy": TARGETS})
    for columns in (None, ["drowsy"]):
        with pytest.raises(ak.InputError, match="only repeat the labels"):
            ak.Auditor(ak.Predictions(log, columns), ak.Drowsiness("probabilities")).run(ak.load_dataset(log))


def test_perfect_decisions_are_read_where_nothing_else_could_be_meant():
    data = drivers(TARGETS * 0, TARGETS, SUBJECTS)
    for others in ({}, {"label": TARGETS}):
        assert (
            verdict(audit(data, stored(data, decision=TARGETS, **others)), "accuracy", at_least=0.9) == "pass"
        )


@pytest.mark.parametrize("code", [-1, 255, np.inf])
def test_a_code_for_a_lost_face_is_no_probability_in_any_row(code):
    data = drivers(TARGETS * 0, TARGETS, SUBJECTS)
    with pytest.raises(ak.InputError, match="where no face was found"):
        audit(data, stored(data, p=np.append(0.1 + 0.8 * TARGETS[:-1], code)))


def test_the_spellings_of_a_subject_are_one_person():
    names = ["7", "007", "7.0", " 7", "Ann", "ann "]
    for images in (spelled(np.arange(6)), None):
        data = ak.Dataset(images, [0, 1] * 3, subjects=names)
        report = ak.Auditor(stored(data, logit=[-1, 2] * 3), ak.Drowsiness()).run(data, analyses=[])
        assert one(report.metrics(), metric="accuracy")["subjects"] == 2
        assert sorted(map(len, data.split(0.5))) == [2, 4]


def embeddings(people=40, each=6):
    subjects, rng = np.repeat(np.arange(people), each), np.random.default_rng(0)
    return subjects, rng.normal(size=(people, 32))[subjects] + 0.3 * rng.normal(size=(len(subjects), 32))


def recognised(data, vectors, **others):
    table = pd.DataFrame(vectors).add_prefix("e").assign(id=data.ids)
    datasets = {"data": data, **others}
    table = pd.concat([table.assign(dataset=name) for name in datasets])
    return audit(datasets, ak.Predictions(table), ak.Recognition(threshold=0.5))


def test_the_spellings_of_an_identity_are_no_impostors():
    subjects, vectors = embeddings()
    names = [f"{subject:03d}" if row % 2 else str(subject) for row, subject in enumerate(subjects)]
    rank1 = one(recognised(ak.Dataset(spelled(subjects), names), vectors).metrics(), metric="rank1")
    assert (rank1["value"], rank1["subjects"]) == (1, 40)


@pytest.mark.parametrize("protocol", ["gallery", "pairs"])
def test_probes_whose_gallery_image_is_damaged_count_as_unscored(protocol, tmp_path):
    """Under 2% of the files are damaged, and with them go a quarter of the people."""
    subjects, vectors = embeddings(60, 16)
    paths, rows = files(tmp_path, spelled(subjects)), np.arange(len(subjects))
    probes = rows[rows % 16 > 0]
    mates = pd.DataFrame({"first": subjects[probes] * 16, "second": probes, "same": True})
    impostors = mates.assign(first=(mates["first"] + 16) % len(rows), same=False)
    given = {
        "gallery": {"attributes": {"role": np.where(rows % 16, "probe", "gallery")}},
        "pairs": {"pairs": pd.concat([mates, impostors])},
    }[protocol]
    for path in paths[: 15 * 16 : 16]:
        path.write_bytes(b"")
    sound = ak.Dataset(spelled(subjects), subjects, ids=[path.name for path in paths], **given)
    recognised(ak.Dataset(paths, subjects, **given), vectors, sound=sound).save(tmp_path / "a.audit")
    report = ak.load_report(tmp_path / "a.audit")
    assert "partly_unscored" in one(report.metrics(), dataset="data", metric="fnmr")["caveats"]
    assert verdict(report, "fnmr", dataset="data", at_most=0.15) == "too little evidence"
    assert verdict(report, "fnmr", dataset="sound", at_most=0.15) == "pass"


def test_an_embedding_of_zeros_is_no_face():
    subjects, vectors = embeddings()
    roles = {"role": np.where(np.arange(240) % 6, "probe", "gallery")}
    vectors[1::6] = 0
    report = recognised(ak.Dataset(spelled(subjects), subjects, attributes=roles), vectors)
    assert one(report.metrics(), metric="no_face_rate")["value"] == pytest.approx(0.2)


def test_pairs_given_as_text_keep_their_impostors():
    def same(values):
        pairs = pd.DataFrame({"first": [0, 0], "second": [1, 2], "same": values})
        return ak.Dataset(spelled([1, 2, 3]), ["a", "a", "b"], pairs=pairs).pairs["same"].tolist()

    assert same(["True", "False"]) == same(["1", "0"]) == same([1.0, 0.0]) == [True, False]
    for values in ([1, -1], [True, None]):
        with pytest.raises(ak.InputError, match="column same"):
            same(values)


def test_lost_samples_count_against_a_metric_of_few_samples(tmp_path):
    """All 60 drowsy calls are right, but any of 20 unreadable alert frames might be a false one."""
    subjects, rows = np.repeat(np.arange(60), 20), np.arange(1200)
    data = drivers(rows * 0, rows % 20 == 0, subjects)
    paths = files(tmp_path, [image[..., 0] for image in data.read()])
    for path in paths[1::60]:
        path.write_bytes(b"")
    report = audit(ak.Dataset(paths, data.targets, subjects=subjects))
    assert verdict(report, "precision", at_least=0.8) == "too little evidence"
    assert verdict(report, "precision", at_least=0.6) == "pass"


EYES = ["left_eye_center", "right_eye_center"]


@pytest.mark.parametrize("placeholder", [(999, 999), (255, 255), (-1, 0), (-999, -9999)])
def test_a_placeholder_outside_the_image_does_not_stretch_the_normaliser(placeholder):
    truth = np.array([[6.0, 3.0], [2.0, 3.0]])
    labels = np.tile(truth, (40, 1, 1))
    labels[::2, 0] = placeholder
    data = ak.Dataset(spelled(np.arange(40)), labels, subjects="distinct")
    report = audit(data, lambda images: np.tile(truth + 0.3, (len(images), 1, 1)), ak.Keypoints(EYES))
    nme = one(report.metrics(), metric="nme")
    assert (nme["value"], nme["n"]) == (pytest.approx(0.3 * 2**0.5 / 4), 20)


def test_real_points_outside_the_image_are_scored():
    labels = np.array([[6.0, 3.0], [-1.0, 3.0]]) + np.random.default_rng(0).uniform(0, 0.5, (40, 2, 2))
    data = ak.Dataset(spelled(np.arange(40)), labels, subjects="distinct")
    report = audit(data, lambda images: np.tile(labels[0], (len(images), 1, 1)), ak.Keypoints(EYES))
    assert one(report.metrics(), metric="nme")["n"] == 40


def test_a_face_box_does_not_pass_for_a_landmark_model():
    rng, shape = np.random.default_rng(0), np.array([[0.7, 0.4], [0.3, 0.4]])
    corners = rng.uniform(0, 30, (60, 1, 2))
    labels = corners + 30 * (shape + rng.normal(0, 0.01, (60, 2, 2)))
    boxes = dict(zip(ak.datasets.BOX, np.hstack([corners[:, 0], corners[:, 0] + 30]).T, strict=True))
    data = ak.Dataset(
        rng.integers(0, 256, (60, 64, 64), np.uint8), labels, subjects="distinct", attributes=boxes
    )
    auditor = ak.Auditor(
        lambda images: shape + read(images)[:, :, None] / 1e6,
        ak.Keypoints(EYES, units="fraction"),
        color="gray",
        crop="box",
        size=(16, 16),
    )
    report = auditor.run(data, attacks=[], corruptions=[], analyses=[])
    assert one(report.metrics(), metric="nme")["high"] < 0.1
    assert verdict(report, "nme", at_most=0.1) == "too little evidence"


def test_arrays_are_read_as_a_table_is():
    box = dict(zip(ak.datasets.BOX, np.array([[0, 0, 0, 0], *[[1, 1, 6, 6]] * 3]).T, strict=True))
    for images in (spelled(np.arange(4)), None):
        data = ak.Dataset(images, [0, 1, 0, 1], attributes={"glasses": ["yes", "Yes", "yes ", ""], **box})
        assert data.attributes["glasses"].fillna("-").tolist() == ["yes", "yes", "yes", "-"]
        assert data.attributes["box_right"].isna().tolist() == [True, False, False, False]
    with pytest.raises(ak.InputError, match="missing"):
        ak.Dataset(spelled([1, 2]), np.ma.array([0, 1], mask=[False, True]))


def test_a_series_goes_by_an_index_of_paths_or_is_refused(tmp_path):
    paths = files(tmp_path, spelled([1, 2, 3]))
    for index in (paths[::-1], list(map(str, paths[::-1]))):
        assert ak.Dataset(paths, pd.Series([1, 1, 0], index)).targets.tolist() == [0, 1, 1]
    with pytest.raises(ak.InputError, match="another order"):
        ak.Dataset(paths, pd.Series([1, 1, 0], [30, 20, 10]), ids=[10, 20, 30])
    assert ak.Dataset(spelled([1, 2, 3]), pd.Series([1, 1, 0], ["02", "01", "00"])).targets.tolist() == [
        1,
        1,
        0,
    ]


@pytest.mark.parametrize("witness", ["column", "folders"])
def test_labels_that_number_the_drowsy_class_zero_are_refused(witness, tmp_path):
    states = ["closed", "open"]
    folders = states if witness == "folders" else ["a", "b"]
    for folder in folders:
        (tmp_path / folder).mkdir()
        files(tmp_path / folder, spelled([1]))
    table = pd.DataFrame({"image": [f"{folder}/0.png" for folder in folders], "label": [0, 1]})
    (table.assign(name=states) if witness == "column" else table).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ak.InputError, match=f"opposite of what the {witness}"):
        ak.load_dataset(tmp_path / "a.csv")
    assert ak.load_dataset(tmp_path / "a.csv", classes={0: 1, 1: 0}).targets.tolist() == [1, 0]


class Level(ak.Task):
    metrics = (ak.Metric("level_error", lambda true, given: abs(given - true)),)

    def fails(self, targets, predictions):
        return abs(predictions - targets) > 5


def test_a_measure_in_a_table_or_a_column_vector_is_a_number(tmp_path):
    levels = np.arange(40)
    names = [path.name for path in files(tmp_path, spelled(levels))]
    table = pd.DataFrame({"image": names, "target": levels + 0.5})
    table.to_csv(tmp_path / "labels.csv", index=False, sep=";", decimal=",")
    data = ak.load_dataset(tmp_path)
    for each in (data, data.replace(targets=data.targets[:, None])):
        assert one(audit(each, read, Level()).metrics(), metric="level_error")["value"] == 0.5


def test_no_face_survives_a_users_argmax():
    class Side(ak.Task):
        def decode(self, outputs, input_map):
            return outputs.argmax(axis=1).astype(float)

        def fails(self, targets, predictions):
            return predictions != targets

    data = ak.Dataset(spelled(TARGETS[:40]), TARGETS[:40], subjects="distinct")
    report = audit(data, lambda images: np.where(read(images) == 1, [0, 1], np.nan), Side())
    assert report.metrics()["value"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("name", ["sample", "person", "alarm", "glasses"])
def test_a_metric_cannot_take_the_name_of_another_column(name):
    data = drivers(TARGETS * 0, TARGETS, SUBJECTS, glasses=SUBJECTS % 2)
    with pytest.raises(ak.InputError, match=f"called '{name}'"):
        audit(data, task=ak.Drowsiness("probabilities", extra_metrics=[ak.Metric(name, np.subtract)]))


def test_arguments_of_the_wrong_kind_get_a_message():
    report = audit(drivers(TARGETS * 0, TARGETS, SUBJECTS, age=SUBJECTS, serial=SUBJECTS + 2**60))
    assert len(report.metrics("serial", metric="accuracy"))
    check = ak.Check("accuracy", at_least=0.5)
    for mistake in (
        lambda: report.metrics(threshold=np.nan),
        lambda: report.metrics(threshold="0.3"),
        lambda: report.metrics(3),
        lambda: report.metrics("age", bins=[30]),
        lambda: report.metrics("age", bins={"age": []}),
        lambda: report.metrics("age", bins={"age": ["old"]}),
        lambda: ak.check("a.audit", check),
        lambda: ak.check(report, ["accuracy"]),
        lambda: ak.Check("accuracy", at_least=0.5, by=report.samples["age"]),
        lambda: ak.Check("accuracy", at_least=0.5, condition="PGD", level="1/255"),
        lambda: ak.compare([report, report]),
    ):
        with pytest.raises(ak.InputError, match="Found"):
            mistake()


def test_groups_that_read_alike_are_both_judged():
    first = SUBJECTS < 30
    crossed = {"a": np.where(first, "x", "x, y"), "b": np.where(first, "y, z", "z")}
    report = audit(drivers(first & (np.arange(600) % 10 < 4), TARGETS, SUBJECTS, **crossed))
    assert verdict(report, "accuracy", by=["a", "b"], at_least=0.8) == "fail"


def test_the_reference_data_under_another_name_does_not_test_the_threshold():
    subjects, vectors = embeddings()
    data = ak.Dataset(spelled(subjects), subjects)
    table = pd.DataFrame(vectors).add_prefix("e").assign(id=data.ids)
    both = ak.Predictions(pd.concat([table.assign(dataset=name) for name in "ab"]))
    report = audit({"a": data, "b": data}, both, ak.Recognition())
    assert verdict(report, "fmr", dataset="b", at_most=0.1) == "too little evidence"


def test_events_on_any_scale_leave_room_for_unseen_ones():
    right = ak.Metric("right", lambda true, given: 100 * (true == (given > 0.5)), bounds=(0, 100))
    task = ak.Drowsiness("probabilities", extra_metrics=[right])
    table = audit(drivers(TARGETS * 0, TARGETS, SUBJECTS), task=task).metrics()
    assert one(table, metric="right")["low"] == pytest.approx(100 * one(table, metric="accuracy")["low"])


def test_a_note_counts_the_classes_that_are_left_out():
    data = ak.load_dataset(ak.Dataset(spelled([1, 2, 3]), ["a", "b", "c"]), classes={"a": 0, "b": 1})
    assert "left out" in data.notes[0]


def tree(root, *folders):
    for folder in folders:
        (root / folder).mkdir(parents=True)
        files(root / folder, spelled([1]))
    return root


def test_a_yes_under_a_folder_that_means_alert_is_not_drowsy(tmp_path):
    assert ak.load_dataset(tree(tmp_path / "a", "drowsy/no", "drowsy/yes")).targets.tolist() == [0, 1]
    with pytest.raises(ak.InputError, match="opposite of what the folders say"):
        ak.load_dataset(tree(tmp_path / "b", "eyes_open/no", "eyes_open/yes"))


def test_any_word_for_a_split_is_a_person_among_people(tmp_path):
    people = ak.load_dataset(tree(tmp_path / "a", "Ann/x", "Bo/x", "Cy/y", "Train/z"), format="identities")
    assert people.subjects.tolist() == ["Ann", "Bo", "Cy", "Train"]
    split = ak.load_dataset(tree(tmp_path / "b", "Ann", "Bo", "Cy", "test/Ann"), format="identities")
    assert split.subjects.tolist() == ["Ann", "Bo", "Cy", "Ann"]
