import io

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import auditkit as ak
from auditkit.synthetic import SKEWED, draw_faces
from tests.planted import audit, crowd, drivers, one, said

COLUMNS = ["value", "low", "high", "n", "subjects"]


def figures(report):
    return report.metrics().set_index("metric")[COLUMNS]


def saved_again(image):
    file = io.BytesIO()
    Image.fromarray(image.squeeze()).save(file, "JPEG", quality=75)
    return np.atleast_3d(np.asarray(Image.open(file)))


def coarse_pixels(images):
    small = images[..., 0].reshape(len(images), 8, 6, 8, 6).mean(axis=(2, 4)).reshape(len(images), -1)
    return small - small.mean(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def photos():
    """Three different pictures of each of 30 people, and who is in each."""
    rng, who = np.random.default_rng(0), np.repeat(np.arange(30), 3)
    looks = 128 + rng.normal(0, 22, (30, 8, 8))[who] + rng.normal(0, 25, (90, 8, 8))
    return list(np.kron(looks.clip(0, 255), np.ones((6, 6))).astype(np.uint8)[..., None]), who


def recognised(images, who, **keywords):
    return audit(ak.Dataset(images, who, **keywords), coarse_pixels, ak.Recognition(fmr=0.1))


@pytest.mark.parametrize("renamed", [False, True])
def test_copies_of_the_right_answers_change_no_figure(renamed):
    wrong, targets, subjects = crowd(np.random.default_rng(0), 20, frames=8)
    data = drivers(wrong, targets, subjects)
    rows = np.r_[np.arange(len(data)), np.repeat(np.flatnonzero(~wrong), 3)]
    names = np.r_[subjects, subjects[rows[len(data) :]] + 100 * renamed]
    copied = data.select(rows).replace(subjects=names)
    report = audit(copied.select(np.random.default_rng(1).permutation(len(rows))))
    pd.testing.assert_frame_equal(figures(report), figures(audit(data)))
    assert set(report.samples.query("~duplicate")["id"]) == set(data.ids)
    assert any(f"{3 * (~wrong).sum()} of {len(rows)} images are copies" in f for f in said(report, "copies"))


def test_distinct_subjects_who_show_one_picture_are_one_person(photos):
    images = photos[0][:10] + [saved_again(image) for image in photos[0][:10]] * 4
    data = ak.Dataset(images, np.arange(50) % 2, subjects="distinct")
    accuracy = one(audit(data).metrics(), metric="accuracy")
    assert (accuracy["n"], accuracy["subjects"]) == (10, 10)


def test_a_copy_with_another_label_group_or_stored_prediction_is_scored(photos):
    images = photos[0][:20] + [photos[0][0]] * 4
    targets, called = np.r_[np.arange(20) % 2, 1, 0, 0, 0], np.r_[np.arange(20) % 2, 0, 1, 0, 0]
    data = ak.Dataset(images, targets, subjects="distinct", attributes={"night": np.arange(24) == 22})
    stored = ak.Predictions(pd.DataFrame({"id": data.ids, "probability": 0.1 + 0.8 * called}))
    samples = audit(data, stored).samples
    assert samples["duplicate"].tolist() == [False] * 23 + [True]
    assert samples["error"].sum() == 2


def test_blank_frames_are_all_scored_and_join_nobody(photos):
    images = photos[0][:30] + [np.ones((48, 48, 1), np.uint8)] * 30
    report = audit(ak.Dataset(images, np.r_[np.arange(30) % 2, [1] * 30], subjects=np.arange(60) % 10))
    accuracy = one(report.metrics(), metric="accuracy")
    assert (accuracy["n"], accuracy["subjects"]) == (60, 10)


def test_a_frozen_video_is_scored_throughout_but_its_copy_is_not(photos, tmp_path):
    for name in ("a.mkv", "b.mkv"):
        with av.open(str(tmp_path / name), "w") as file:
            stream = file.add_stream("ffv1", 10, width=48, height=48, pix_fmt="gray")
            for image in photos[0][:2] + photos[0][2:3] * 6:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(image[..., 0], format="gray")))
            file.mux(stream.encode())
    rows = [(name, frame, min(frame, 1), name[0]) for name in ("a.mkv", "b.mkv") for frame in range(8)]
    pd.DataFrame(rows, columns=["video", "frame", "drowsy", "subject"]).to_csv(
        tmp_path / "t.csv", index=False
    )
    data = ak.load_dataset(tmp_path / "t.csv")
    assert audit(data.select(np.r_[:16, 3, 3])).samples["scored"].tolist() == [True] * 8 + [False] * 10


def test_two_faces_in_one_photo_are_no_copies(photos):
    boxes = pd.DataFrame([[0, 0, 20, 40], [26, 0, 46, 40]] * 10, columns=ak.datasets.BOX)
    images = [image for image in photos[0][:10] for _ in range(2)]
    data = ak.Dataset(images, np.arange(20) // 10, subjects="distinct", attributes=boxes)
    assert one(audit(data).metrics(), metric="accuracy")["subjects"] == 20


def test_people_drawn_in_one_style_stay_apart():
    data = draw_faces(150, 3, size=48, population=SKEWED).dataset("drowsiness")
    samples = audit(data).samples
    assert samples["unit"].nunique() == 150
    assert samples["scored"].all()


@pytest.mark.parametrize("change", [np.copy, saved_again, np.fliplr])
@pytest.mark.parametrize("renamed", [False, True])
def test_copies_move_neither_a_recognisers_rates_nor_its_threshold(photos, change, renamed):
    images, who = photos
    plain = recognised(images, who)
    copied = recognised(images + [change(image) for image in images], np.r_[who, who + 100 * renamed])
    pd.testing.assert_frame_equal(figures(copied), figures(plain))
    thresholds = [each.audits[each.models[0]].datasets["data"].facts["threshold"] for each in (plain, copied)]
    assert thresholds[0] == thresholds[1]


def test_a_copy_of_a_named_gallery_image_is_no_probe(photos):
    images, who = photos
    roles = ["probe"] * 30 + ["gallery", "probe", "probe"] * 30
    copies = [saved_again(image) for image in images[::3]]
    report = recognised(copies + images, np.r_[who[::3], who], attributes={"role": roles})
    assert report.samples["scored"].tolist() == [False] * 30 + [False, True, True] * 30


def test_a_listed_pair_counts_once_and_never_as_a_picture_with_itself(photos):
    images, who = photos
    first = np.arange(0, 90, 3)
    fair = pd.DataFrame({"first": np.r_[first, first], "second": np.r_[first + 1, (first + 5) % 90]})
    unfair = pd.DataFrame({"first": np.r_[first, first], "second": np.r_[first + 90, first + 91]})
    pairs = pd.concat([fair, unfair]).assign(same=np.arange(120) // 30 != 1)
    copied = recognised(images + [saved_again(image) for image in images], np.r_[who, who], pairs=pairs)
    pd.testing.assert_frame_equal(figures(copied), figures(recognised(images, who, pairs=pairs[:60])))
    assert any("60 pairs were left out" in finding for finding in copied.findings)


@pytest.mark.parametrize(("audited", "trained"), [("{:03d}", "{}"), ("{}", "{}.0"), ("Ann{}", "ANN{}")])
def test_a_subject_is_one_person_however_the_id_is_spelt(audited, trained):
    def spelt(form, people):
        names = [form.format(person) for person in np.repeat(people, 4)]
        return drivers(np.zeros(len(names), bool), np.arange(len(names)) % 2, names)

    tested, other = spelt(audited, np.arange(10)), spelt(trained, np.arange(5, 17))
    assert audit(tested, train=other).samples["leaked"].tolist() == [False] * 20 + [True] * 20
    assert audit({"day": tested, "night": other}).samples["unit"].nunique() == 17


def test_identities_match_the_models_names_however_they_are_spelt(photos):
    data = ak.Dataset(photos[0][:9], ["001"] * 3 + ["2.0"] * 3 + ["ANN"] * 3)
    task = ak.Recognition("scores", identities=[1, 2, "Ann"])
    report = audit(data, lambda images: coarse_pixels(images)[:, :3], task)
    assert report.samples["target"].tolist() == ["1"] * 3 + ["2"] * 3 + ["Ann"] * 3
