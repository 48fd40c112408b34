import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import auditkit as ak
from auditkit.core.caveats import Code
from auditkit.corruptions import Builtin, Custom
from auditkit.evaluation import clean, shards
from tests.over_time.clips import QUIET, SIDE, Smoother, drives, measure, scores, segments, weighted

WINDOW = 4


def by_windows(data, model, absent=()):
    """A plain loop. A slot without a frame takes the next frame that there is."""
    images, found = data.read(), {}
    for rows in segments(data):
        for place, row in enumerate(rows):
            if row not in absent:
                later = (rows[max(slot, 0) :] for slot in range(place - WINDOW + 1, place + 1))
                window = [images[next(each for each in some if each not in absent)] for some in later]
                found[data.ids[row]] = float(model(np.stack(window)[None])[0])
    return pd.Series(found).sort_index()


def by_steps(data):
    images, found = data.read(), {}
    for rows in segments(data):
        model = Smoother()
        found |= {data.ids[row]: model(images[row][None])[0] for row in rows}
    return pd.Series(found).sort_index()


def small_pieces(monkeypatch):
    monkeypatch.setattr(clean, "SHARD_IMAGES", 7)
    monkeypatch.setattr(shards, "CPU_CHUNK", 3)
    monkeypatch.setattr("auditkit.evaluation.corrupted.MOST_IMAGES", 7)


def codes(report):
    return set(report.tables["notes"]["code"])


@pytest.mark.parametrize("pieces", [False, True])
def test_a_window_holds_the_last_frames_of_its_own_clip(pieces, monkeypatch):
    if pieces:
        small_pieces(monkeypatch)
    data = drives()
    report = ak.Auditor(weighted, measure(), window=WINDOW).run(
        data, **QUIET, batch_size=5 if pieces else None
    )
    np.testing.assert_allclose(scores(report), by_windows(data, weighted), rtol=1e-6)


def test_frames_that_are_damaged_or_have_no_face_keep_their_slots_and_get_no_answer():
    data = drives(shuffled=False)
    damaged, faceless = [21, 22], [0, 30, *range(70, 80)]
    boxes = pd.DataFrame([[0.0, 0, SIDE, SIDE]] * len(data), columns=list(ak.datasets.BOX))
    boxes.iloc[faceless] = np.nan
    images = [b"broken" if row in damaged else image for row, image in enumerate(data.read())]
    holed = ak.Dataset(
        images,
        data.targets,
        subjects=data.subjects,
        clips=data.clips,
        times=data.times,
        ids=data.ids,
        attributes=boxes,
    )
    auditor = ak.Auditor(weighted, measure(), window=WINDOW, crop="box")
    report = auditor.run(holed, **QUIET | {"corruptions": [Custom(lambda image: image, name="same")]})
    np.testing.assert_allclose(
        scores(report).dropna(), by_windows(data, weighted, {*damaged, *faceless}), rtol=1e-6
    )
    assert report.samples["error"][faceless].all()
    pd.testing.assert_series_equal(scores(report, "same", 1), scores(report))


class CnnLstm(nn.Module):
    def __init__(self, every_step=False):
        super().__init__()
        torch.manual_seed(0)
        self.cnn, self.lstm, self.head = (
            nn.Conv2d(3, 2, 4, 4),
            nn.LSTM(8, 4, batch_first=True),
            nn.Linear(4, 2),
        )
        self.every_step = every_step

    def forward(self, clips):
        count, length = clips.shape[:2]
        steps = self.lstm(self.cnn(clips.flatten(0, 1)).reshape(count, length, 8))[0]
        return 20 * self.head(steps if self.every_step else steps[:, -1])


class ChannelsFirst(CnnLstm):
    def forward(self, clips):
        return super().forward(clips.transpose(1, 2))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["module", "every step", "onnx", "onnx of a 3D network"])
def test_a_cnn_lstm_gives_its_own_answers(form, tmp_path):
    data, network = drives(people=2), CnnLstm()
    model, window = CnnLstm(form == "every step"), WINDOW
    if "onnx" in form:
        pytest.importorskip("onnxruntime")
        kind, axes = (CnnLstm, (WINDOW, 3)) if form == "onnx" else (ChannelsFirst, (3, WINDOW))
        model, window = tmp_path / "clips.onnx", None
        torch.onnx.export(kind(), (torch.zeros(1, *axes, SIDE, SIDE),), model, dynamo=False)

    @torch.no_grad()
    def probability(clips):
        return network(torch.from_numpy(clips).permute(0, 1, 4, 2, 3) / 255).softmax(dim=1)[:, 1]

    auditor = ak.Auditor(model, ak.Drowsiness(), window=window)
    report = auditor.run(data, **QUIET | {"analyses": ["saliency"]})
    np.testing.assert_allclose(scores(report), by_windows(data, probability), atol=1e-5)
    assert len(report.tables["saliency"])
    if window is None:
        with pytest.raises(ak.InputError, match="takes 4 frames"):
            ak.Auditor(model, ak.Drowsiness(), window=5)


def test_a_keras_model_brings_its_own_window(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    keras = pytest.importorskip("keras")
    layers = keras.layers.TimeDistributed(keras.layers.Flatten()), keras.layers.LSTM(2), keras.layers.Dense(1)
    model, data = (
        keras.Sequential([keras.Input((WINDOW, SIDE, SIDE, 3)), *layers]),
        drives(people=1, frames=25),
    )
    report = ak.Auditor(model, ak.Drowsiness("scores", threshold=0)).run(data, **QUIET)
    wanted = by_windows(data, lambda clips: model.predict_on_batch(clips / np.float32(255))[0])
    np.testing.assert_allclose(scores(report), wanted, atol=1e-5)


def test_a_clip_model_needs_times_and_a_whole_number():
    data = drives()
    with pytest.raises(ak.InputError, match="in which order"):
        ak.Auditor(weighted, measure(), window=4).run(ak.Dataset(data.read(), data.targets))
    with pytest.raises(ak.InputError, match="window=0"):
        ak.Auditor(weighted, measure(), window=0)


@pytest.mark.parametrize("pieces", [False, True])
def test_a_tracker_gets_each_clip_once_and_in_order_under_each_condition(pieces, monkeypatch):
    if pieces:
        small_pieces(monkeypatch)
    data, tracker = drives(), Smoother()
    same = [Custom(lambda image: image, name=name) for name in ("first", "second")]
    report = ak.Auditor(tracker, measure(alarm=ak.alarms.Sustained(1))).run(data, corruptions=same)
    for condition in (("clean", 0), ("first", 1), ("second", 1)):
        np.testing.assert_allclose(scores(report, *condition), by_steps(data), rtol=1e-6)
    clips = [[image.tobytes() for image in data.read(rows)] for rows in segments(data)]
    assert sorted(each for each in tracker.passes if len(each) > 1) == sorted(3 * clips)
    assert Code.STATE_NOT_ATTACKED in codes(report)
    assert Code.NOT_DETERMINISTIC not in codes(report)


def test_a_tracker_may_find_no_face_and_be_given_as_a_method():
    class Picky(Smoother):
        def track(self, images):
            return None if images.mean() < 100 else self(images)

    data = drives()
    report = ak.Auditor(Picky().track, measure()).run(data, **QUIET)
    assert report.samples["no_face"].tolist() == [image.mean() < 100 for image in data.read()]


def test_a_reset_that_draws_new_weights_is_refused_and_undone():
    model = nn.Linear(2, 2)
    model.reset, before = model.reset_parameters, model.weight.clone()
    with pytest.raises(ak.InputError, match="changes its weights"):
        ak.Auditor(model, ak.Drowsiness())
    assert torch.equal(model.weight, before)


class Shared:
    """Its copies share their state."""

    total = 0.0

    def reset(self):
        Shared.total = 0.0

    def __call__(self, images):
        time.sleep(0)
        Shared.total = (Shared.total + images.mean()) / 2
        return np.array([Shared.total])


@pytest.mark.parametrize("model", [Shared(), weighted], ids=["state", "window"])
def test_workers_and_resume_change_nothing(model, monkeypatch, tmp_path, capsys):
    pytest.importorskip("cloudpickle")
    auditor = ak.Auditor(
        model, measure(alarm=ak.alarms.Sustained(1)), window=WINDOW if model is weighted else None
    )
    options = QUIET | {
        "corruptions": [Builtin(name, 5) for name in ("low_light", "frozen_camera", "dropped_frames")]
    }
    alone = auditor.run(drives(shuffled=False), **options)
    small_pieces(monkeypatch)
    with ThreadPoolExecutor(3) as pool:
        first = auditor.run(drives(), **options, executor=pool, resume=tmp_path, version="1")
    resumed = auditor.run(drives(), **options, resume=tmp_path, version="1")
    assert "3 of 3 shards were kept, of which 1 ran again" in capsys.readouterr().err
    for each in options["corruptions"]:
        for report in (first, resumed):
            np.testing.assert_allclose(scores(report, each.name, 5), scores(alone, each.name, 5), rtol=1e-6)
    pd.testing.assert_frame_equal(resumed.degradation(), alone.degradation())


def test_a_tracker_starts_afresh_on_each_image_without_a_clip():
    images = [image[: 4 + row % 3] for row, image in enumerate(drives(people=1, frames=30).read())]
    report = ak.Auditor(Smoother(), measure()).run(ak.Dataset(images, np.arange(30) % 2), **QUIET)
    np.testing.assert_allclose(report.samples["score"], [image.mean() for image in images], rtol=1e-6)


def test_a_tracker_of_identities_gives_the_same_errors_in_any_order_of_rows(monkeypatch):
    class Embedder(Smoother):
        def __call__(self, images):
            angle = super().__call__(images)[0] / 40
            return np.array([[np.cos(angle), np.sin(angle)]])

    small_pieces(monkeypatch)
    options = QUIET | {"corruptions": [Builtin("glare", 1), Builtin("dropped_frames", 3)]}
    ordered, shuffled = (
        ak.Auditor(Embedder(), ak.Recognition(threshold=0.9))
        .run(drives(frames=30, shuffled=each), **options)
        .metrics()
        for each in (False, True)
    )
    pd.testing.assert_series_equal(ordered["value"], shuffled["value"])
