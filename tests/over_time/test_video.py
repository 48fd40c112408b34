import re
from pathlib import Path

import numpy as np
import pytest

import auditkit as ak
from auditkit.corruptions import Builtin
from auditkit.datasets.readers import video
from auditkit.evaluation import shards
from tests.over_time.clips import QUIET, Smoother, measure, scores

av = pytest.importorskip("av")
FRAMES = 90


@pytest.fixture
def drive(tmp_path):
    """One keyframe, and then frames that grow brighter."""
    path, texture = tmp_path / "drive.mp4", np.random.default_rng(0).integers(0, 60, (32, 32, 3), np.uint8)
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", 10, {"g": "250", "sc_threshold": "1000000000"})
        stream.codec_context.width = stream.codec_context.height = 32
        for number in range(FRAMES):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(texture + np.uint8(2 * number), "rgb24")))
        container.mux(stream.encode())
    data = ak.load_dataset(path)
    return data.replace(targets=data.times > 4, subjects=np.zeros(FRAMES, int))


def test_a_stream_gives_the_frames_that_are_read_in_any_order_and_again(drive):
    rows = [3, 3, 4, 50, 2, 89]
    np.testing.assert_array_equal(list(drive.stream(rows)), drive.read(rows))


def test_a_video_is_not_opened_again_for_each_chunk(drive, monkeypatch):
    opened, original = [], video._open
    monkeypatch.setattr(video, "_open", lambda path: opened.append(path) or original(path))
    monkeypatch.setattr(shards, "CPU_CHUNK", 3)
    tracker, shuffled = Smoother(), drive.select(np.random.default_rng(0).permutation(FRAMES))
    report = ak.Auditor(Smoother(), measure()).run(shuffled, **QUIET)
    assert len(opened) < 10
    wanted = [tracker(image[None])[0] for image in drive.read()]
    np.testing.assert_allclose(scores(report)[drive.ids], wanted, rtol=1e-6)


def test_a_long_clip_is_corrupted_in_chunks_as_it_is_whole(drive, monkeypatch):
    options = QUIET | {"corruptions": [Builtin(name, 5) for name in ("passing_shadows", "frozen_camera")]}
    whole = ak.Auditor(Smoother(), measure()).run(drive, **options)
    monkeypatch.setattr("auditkit.evaluation.corrupted.MOST_IMAGES", 7)
    chunked = ak.Auditor(Smoother(), measure()).run(drive, **options)
    np.testing.assert_allclose(chunked.tables["scores"]["score"], whole.tables["scores"]["score"], rtol=1e-6)


def test_frames_of_a_training_video_are_found_leaked(drive):
    trained_on = ak.Dataset(drive.read(slice(10)), np.zeros(10, int), subjects=["other"] * 10)
    report = ak.Auditor(Smoother(), measure()).run(
        drive, train=trained_on, **QUIET | {"analyses": ["leakage"]}
    )
    assert report.samples["leaked"][:10].all()


def test_the_manuals_example_runs():
    page = (Path(__file__).parents[2] / "docs" / "over-time.md").read_text("utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    assert len(names["report"].episodes(condition="frozen_camera", level=5)) == 6


def test_a_transport_stream_keeps_the_gap_in_its_times(tmp_path):
    numbers = [*range(10), *range(40, 50)]
    with av.open(str(tmp_path / "a.mpg"), "w", format="mpegts") as container:
        stream = container.add_stream("libx264", rate=10, options={"bf": "2"})
        stream.codec_context.width, stream.codec_context.height = 32, 32
        for number in numbers:
            frame = av.VideoFrame.from_ndarray(np.full((32, 32), 4 * number, np.uint8), "gray")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    data = ak.load_dataset(tmp_path / "a.mpg")
    assert data.times * 10 == pytest.approx(numbers)
    assert [image.mean() / 4 for image in data.read()] == pytest.approx(numbers, abs=0.8)
