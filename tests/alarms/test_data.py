import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import auditkit as ak
from auditkit.alarms import Perclos, Sustained
from tests.alarms.drives import audit, irregular, plain_loop, regular, values

TASK = ak.Drowsiness("probabilities", alarm=Sustained(1))
EYES = np.random.default_rng(0).integers(0, 100, (1, 16, 16), np.uint8) + np.uint8([[[0]], [[150]]])


def brightness(images):
    return (images.mean(axis=(1, 2, 3)) > 125) * 1.0


def frames(log, images):
    return ak.Dataset(images, log["label"], subjects=log["subject"], clips=log["clip"], times=log["time"])


def run(data, task=TASK, **options):
    return ak.Auditor(brightness, task).run(
        data, **{"attacks": [], "corruptions": [], "analyses": []} | options
    )


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ([0, 1, 1], "time 1 twice in the clip 'a'"),
        ([0, None, 2], "missing, first in row 1"),
        ([0, 1], "2 times"),
    ],
)
def test_doubled_or_missing_times_are_refused(times, words):
    with pytest.raises(ak.InputError, match=words):
        ak.Dataset(None, [0, 1, 0], clips=["a"] * 3, times=times)


def test_identical_frames_are_still_frames_in_time():
    log = regular(2, 40, 5)
    log = log[(log["clip"] == 0) | (log["time"] < 35)]
    report = run(frames(log, EYES[log["label"]]))
    assert report.samples["scored"].all()
    assert report.samples["time"].tolist() == log["time"].tolist()
    assert report.episodes()["delay"].tolist() == [1] * 4


def test_a_damaged_episode_is_missed_and_damaged_time_is_not_alert_time(tmp_path):
    for name, image in enumerate(EYES):
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    (tmp_path / "2.png").write_bytes(b"broken")
    log = regular(1, 40, 5)
    shown = log["label"].mask(log["time"] >= 38, 1).mask(log["time"].between(3, 12.9), 2)
    report = run(frames(log, [tmp_path / f"{name}.png" for name in shown]))
    assert report.episodes()["detected"].tolist() == [False, True]
    assert values(report)["false_alarms_per_hour"] == pytest.approx(3600 / 25)
    assert not report.metrics(metric="episode_miss_rate")["reliable"].any()


def test_scattered_damaged_frames_spare_no_false_alarm(tmp_path):
    Image.fromarray(EYES[1]).save(tmp_path / "0.png")
    (tmp_path / "1.png").write_bytes(b"broken")
    log = regular(1, 6, 5)
    report = run(frames(log, [tmp_path / f"{int(row % 5 == 0 and row > 0)}.png" for row in log.index]))
    assert report.participants()["false_alarms"].tolist() == [1]


@pytest.mark.parametrize("ids", [[7, 8, 9], ["7", "8", "9"], np.array(["007", "008", "009"])])
def test_a_logs_ids_find_their_outputs_however_they_are_typed(ids):
    log = ak.Dataset(None, [0, 1, 0], ids=ids)
    for offered in ([9, 7, 8], ["9", "7", "8"]):
        stored = ak.Predictions(pd.DataFrame({"id": offered, "p": [0.9, 0.1, 0.8]}))
        samples = ak.Auditor(stored, ak.Drowsiness("probabilities")).run(log).samples
        assert samples["score"].tolist() == pytest.approx([0.1, 0.8, 0.9])
    with pytest.raises(ak.InputError, match="twice"):
        log.replace(ids=[ids[0]] * 3)


def test_perturbations_take_whole_clips_and_a_sample_of_frames_gives_no_episode_figure():
    log = regular(5, 20, 5)
    data = frames(
        log, np.uint8(50 + 150 * log["label"].to_numpy())[:, None, None] * np.ones((8, 8), np.uint8)
    )
    options = {
        "corruptions": [ak.corruptions.Custom(lambda image: image // 2, name="dim")],
        "max_perturbed": 250,
    }
    whole = run(data, **options)
    assert whole.episodes(condition="dim")["detected"].tolist() == [False] * 2
    assert whole.degradation(metric="episode_miss_rate")["absolute"].tolist() == [1]
    sampled = run(data, ak.Drowsiness("probabilities"), **options)
    assert sampled.metrics(metric="episode_miss_rate", alarm=Sustained(1))["condition"].tolist() == ["clean"]


def test_an_alarm_without_times_is_refused():
    with pytest.raises(ak.InputError, match="needs the time of each frame"):
        run(ak.Dataset(EYES, [0, 1]))


@pytest.mark.parametrize("clock", [False, True])
def test_one_table_gives_a_log_and_its_outputs_in_any_order(tmp_path, clock):
    log = irregular(3).round({"time": 3})
    saved = log.assign(time=pd.Timestamp("2024-05-31") + pd.to_timedelta(log["time"], "s")) if clock else log
    saved.to_csv(tmp_path / "log.csv", index=False)
    stored = ak.Predictions(saved.iloc[::-1].astype({"time": str}), columns=["score"])
    report = ak.Auditor(stored, TASK).run(ak.load_dataset(tmp_path / "log.csv"))
    wanted = plain_loop(log, Sustained(1), 1, 1)[0]
    assert values(report, metric=list(wanted)) == pytest.approx(wanted, rel=1e-4)
    assert report.attributes == ["light"]


@pytest.mark.parametrize("cell", ["about 1", "#DIV/0!", "inf"])
def test_a_time_that_is_no_number_is_named(tmp_path, cell):
    rows = [f"a,{cell if frame == 3 else frame / 4},alert" for frame in range(30)]
    (tmp_path / "log.csv").write_text("\n".join(["clip,time,label", *rows]))
    with pytest.raises(ak.InputError, match="line 5: time holds"):
        ak.load_dataset(tmp_path / "log.csv")


def test_milliseconds_are_not_taken_for_seconds():
    with pytest.raises(ak.InputError, match="looks like milliseconds"):
        ak.load_dataset(regular(1, 2).assign(time=lambda log: log["time"] * 1000))


def test_numbered_frames_get_their_times_from_a_rate(tmp_path):
    for name in ("alert/ann_9", "drowsy/ann_10", "alert/ann_11", "alert/bob_9"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(EYES[0]).save(tmp_path / f"{name}.png")
    data = ak.load_dataset(tmp_path, rate=10)
    found = sorted(zip(data.clips, data.times, data.targets, strict=True))
    assert found == [("ann", 0.9, 0), ("ann", 1.0, 1), ("ann", 1.1, 0), ("bob", 0.9, 0)]
    rows = ak.load_dataset(pd.DataFrame({"clip": "a", "frame": [3, 1], "label": [0, 1]}), rate=2)
    assert rows.times.tolist() == [1.5, 0.5]


def test_logs_are_compared_with_each_other_and_with_the_training_people():
    logs = {"day": regular(8, 40), "night": regular(8, 40).drop(columns="glasses")}
    logs["night"] = logs["night"].assign(score=0.0, subject=lambda log: log["subject"] + 8)
    data = {name: ak.load_dataset(log) for name, log in logs.items()}
    stored = ak.Predictions(pd.concat([log.assign(dataset=name) for name, log in logs.items()]), ["score"])
    report = ak.Auditor(stored, TASK).run(data, train=data["day"].filter(subject="3"))
    (gap,) = report.gaps(metric="episode_miss_rate").itertuples()
    assert (gap.dataset, gap.difference) == ("night", 1)
    assert report.metrics(metric="delay")["caveats"].tolist() == ["overlaps_training"]
    assert any("training data" in finding for finding in report.findings)


def test_a_log_is_audited_from_the_command_without_torch(tmp_path):
    regular(40, 40, 2).to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "audit.toml").write_text(
        """
        [model]
        predictions = { path = "log.csv", columns = ["score"] }
        [task]
        type = "drowsiness"
        output = "probabilities"
        alarm = { type = "perclos", window = 2, above = 0.4 }
        [datasets.drives]
        path = "log.csv"
        [checks]
        episode_miss_rate = { at_most = 0.2, by = "glasses" }
        """
    )
    script = (
        "import atexit, runpy, sys; atexit.register(lambda: print('torch' in sys.modules));"
        "runpy.run_module('auditkit', run_name='__main__')"
    )
    command = [
        sys.executable,
        "-c",
        script,
        "run",
        str(tmp_path / "audit.toml"),
        "-o",
        str(tmp_path / "a.audit"),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.split()[-1:]) == (0, ["False"]), done.stderr
    assert ak.load_report(tmp_path / "a.audit").task.alarm == Perclos(2, 0.4)


def test_real_signals_equal_the_plain_loop(data):
    log = pd.read_csv(data / "rldd_signals.csv")
    log = log.assign(label=log["label"] == "drowsy", score=log["closed_share"])
    task = ak.Drowsiness("scores", threshold=0.1, alarm=Sustained(4))
    stored = ak.Predictions(data / "rldd_signals.csv", ["closed_share"])
    report = ak.Auditor(stored, task).run(ak.load_dataset(data / "rldd_signals.csv"))
    wanted = plain_loop(log, Sustained(4), 1, 1, threshold=0.1)[0]
    assert values(report, metric=list(wanted)) == pytest.approx(wanted)


def test_real_video_has_its_times_and_blinks(data):
    blinks = ak.load_dataset(data / "zju_blinks" / "frames.csv")
    log = pd.DataFrame({"subject": blinks.subjects, "clip": blinks.clips, "time": blinks.times})
    report = audit(log.assign(label=blinks.targets, score=0.0), Sustained(0), min_episode=0)
    assert blinks.times[:2] == pytest.approx([1 / 30, 2 / 30], abs=1e-3)
    assert len(report.episodes()) == 255
