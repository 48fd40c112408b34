"""Logs as suppliers really keep them give the clean log's figures, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

import auditkit as ak
from auditkit.alarms import Sustained
from tests.alarms.drives import audit, regular, values

LOG = regular(4, 40).assign(score=lambda log: log["score"].mask(log["time"].between(15, 17), 1.0))
WANTED = {"episode_miss_rate": 0, "false_alarms_per_hour": 120, "delay": 1}


def from_file(folder, log, **options):
    log.sample(frac=1, random_state=0).to_csv(folder / "log.csv", index=False)
    task = ak.Drowsiness("probabilities", alarm=Sustained(1))
    stored = ak.Predictions(folder / "log.csv", ["score"])
    return ak.Auditor(stored, task).run(ak.load_dataset(folder / "log.csv", **options))


def clock(start, form):
    return (pd.Timestamp(start) + pd.to_timedelta(LOG["time"], unit="s")).dt.strftime(form)


MILLISECONDS = (LOG["time"] * 1000).round().astype(int)
SHAPES = {
    "a unit in the header": LOG.drop(columns="time").assign(timestamp_ms=MILLISECONDS),
    "a unit in brackets": LOG.drop(columns="time").assign(**{"Time (us)": MILLISECONDS * 1000}),
    "Unix milliseconds": LOG.assign(time=MILLISECONDS + 1_717_192_890_000),
    "Unix nanoseconds": LOG.assign(time=(MILLISECONDS + 1_717_192_890_000) * 10**6),
    "past midnight": LOG.assign(time=clock("2024-05-31 23:59:50", "%H:%M:%S.%f")),
    "minutes and seconds": LOG.assign(time=clock("2024-05-31 00:00:50", "%M:%S.%f")),
    "a trip 1 for each driver": LOG.assign(clip="trip 1").rename(columns={"subject": "driver"}),
    "and clocks that differ": LOG.assign(clip="trip 1", time=LOG["time"] + LOG["subject"] / 100),
    "true and false": LOG.assign(score=LOG["score"] == 1),
    "on and off": LOG.assign(score=np.where(LOG["score"], "ON", "OFF")),
    "truth beside a decision": LOG.rename(columns={"label": "ground_truth"}).assign(drowsy=LOG["score"]),
    "frames": LOG.drop(columns="time").assign(frame=MILLISECONDS // 100, clip="trip 1"),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_log_gives_the_same_figures_however_it_is_kept(tmp_path, shape):
    report = from_file(tmp_path, SHAPES[shape], rate=10 if shape == "frames" else None)
    assert values(report, metric=list(WANTED)) == pytest.approx(WANTED, rel=1e-5)
    assert len(report.episodes()) == 8


def test_times_in_float32_lose_no_episode_of_just_the_least_length():
    log = regular(1, 600, 30)
    report = audit(log.assign(time=(log["time"] + 1 / 30).astype(np.float32)), Sustained(1), min_episode=4)
    assert report.episodes()["delay"].tolist() == pytest.approx([1] * 30)


def test_milliseconds_are_never_counted_as_seconds():
    log = LOG.assign(time=MILLISECONDS)
    with pytest.raises(ak.InputError, match="If its times are in milliseconds"):
        audit(log, Sustained(1))
    assert "false_alarms_per_hour" not in values(audit(log, None))
    assert len(audit(log, Sustained(1), min_episode=100).episodes()) == 8


def test_recordings_are_not_shuffled_into_one_clip():
    apart = LOG.assign(time=LOG["time"] + LOG["subject"] / 100)
    with pytest.raises(ak.InputError, match="holds several subjects at the same times"):
        audit(apart.assign(clip="trip 1"), Sustained(1))
    with pytest.raises(ak.InputError, match="starts again where outing changes"):
        ak.load_dataset(
            apart.drop(columns="glasses").rename(columns={"clip": "outing"}).assign(subject="ann")
        )
    by_light = LOG.assign(light=np.where(LOG["time"] % 8 < 4, "sun", "shade")).sort_values(
        "light", kind="stable"
    )
    assert len(ak.load_dataset(by_light)) == len(LOG)
    in_turn = LOG.assign(clip="bus", time=LOG["time"] + 40 * LOG["subject"])
    assert {*ak.load_dataset(in_turn).clips} == {"bus"}


def test_a_logs_own_decisions_are_not_its_labels(tmp_path):
    LOG.drop(columns="label").rename(columns={"score": "drowsy"}).to_csv(tmp_path / "log.csv", index=False)
    auditor = ak.Auditor(ak.Predictions(tmp_path / "log.csv", ["drowsy"]), ak.Drowsiness("probabilities"))
    with pytest.raises(ak.InputError, match="only repeat the labels"):
        auditor.run(ak.load_dataset(tmp_path / "log.csv"))


def test_a_rule_that_sounds_for_a_lost_face_is_counted_in_a_clip_without_any():
    log = LOG.assign(score=LOG["score"].mask(LOG["subject"] == 0))
    found = values(audit(log, lambda times, scores: np.isnan(scores)))
    assert found["false_alarm_time"] == pytest.approx(0.25)


def test_rows_that_are_left_out_where_no_face_was_found_are_reported():
    def reported(log):
        return [each for each in audit(log, Sustained(1)).findings if each.kind == "missing time"]

    (finding,) = reported(LOG[~LOG["time"].between(7.95, 11.95)])
    assert "take 10.0% of the clips' time (16 s)" in finding
    assert not reported(LOG.assign(time=LOG["time"] + 600 * (LOG["time"] > 20)))
