import numpy as np
import pytest
import torch

import auditkit as ak
from auditkit.attacks import FGSM, HideEpisodes
from auditkit.core.caveats import Code, has_caveat
from auditkit.corruptions import OVER_TIME, Builtin, Custom
from auditkit.corruptions.over_time import FrameTimes
from tests.over_time.clips import (
    QUIET,
    RATE,
    Brightness,
    Smoother,
    drives,
    measure,
    scores,
    segments,
    weighted,
)

ALARM = ak.alarms.Sustained(1.0)


def mean(images):
    return images.mean(axis=(1, 2, 3))


def stressed(model, data, corruptions, task=None, **options):
    return ak.Auditor(model, task or measure(alarm=ALARM), **options).run(
        data, **QUIET | {"corruptions": corruptions}
    )


def test_a_corruption_is_drawn_once_for_a_clip_but_sensor_noise_is_not():
    data = drives()
    still = ak.Dataset(
        [data.read([0])[0]] * len(data),
        data.targets,
        subjects=data.subjects,
        clips=data.clips,
        times=data.times + data.subjects.astype(int) / 100,
    )
    own = Custom(lambda image, rng: image + np.uint8(rng.integers(50)), name="own")
    names = ["glare", "occlusion", "low_light", "passing_shadows"]
    table = stressed(mean, still, [own, *(Builtin(name, 5) for name in names)]).tables["scores"]
    table = table.assign(clip=still.clips[table["row"]])
    in_a_clip = table.groupby(["condition", "clip"])["score"].nunique().groupby("condition").max()
    assert in_a_clip[["glare", "occlusion", "own"]].eq(1).all()
    assert in_a_clip[["low_light", "passing_shadows"]].gt(10).all()
    assert table.groupby("condition")["score"].nunique()[["glare", "occlusion", "own"]].gt(1).all()


@pytest.mark.parametrize(
    ("name", "level", "new"),
    [("dropped_frames", 3, 0.6), ("low_frame_rate", 3, 5 / 30), ("frozen_camera", 4, 0.7)],
)
def test_a_camera_fault_loses_the_share_that_its_level_names(name, level, new):
    times = FrameTimes(np.arange(9000) / 30, np.full(9000, 7))
    assert Builtin(name).new_frames(level, times, np.arange(9000)).mean() == pytest.approx(new, abs=0.015)


@pytest.mark.parametrize("name", ["dropped_frames", "low_frame_rate", "frozen_camera"])
def test_models_over_time_get_only_what_a_faulty_camera_gives(name):
    data = drives()
    grey = dict(zip(data.ids, mean(np.stack(data.read())), strict=True))
    models = {"image": (mean, None), "window": (weighted, 3), "state": (Smoother(), None)}
    found = {
        kind: scores(stressed(model, data, [Builtin(name, 5)], window=window), name, 5)
        for kind, (model, window) in models.items()
    }
    stale = 0
    for rows in segments(data):
        given, tracker = [], Smoother()
        for frame in data.ids[rows]:
            is_new = found["image"][frame] == pytest.approx(grey[frame], abs=1e-4)
            assert is_new or found["image"][frame] == given[-1]
            stale += not is_new
            if is_new or name == "frozen_camera":
                given.append(found["image"][frame])
                state = tracker(np.array([given[-1]]))[0]
            window = ([given[0]] * 2 + given)[-3:]
            assert found["window"][frame] == pytest.approx(np.average(window, weights=[1, 2, 3]))
            assert found["state"][frame] == pytest.approx(state)
    assert stale > len(data) / 5


def test_at_a_lower_rate_no_episode_is_lost_and_the_alarm_waits_for_a_frame():
    data, task = drives(people=6), measure(alarm=ak.alarms.Sustained(0.35))
    report = stressed(mean, data, [Builtin("low_frame_rate", 5)], task)
    episodes = report.episodes(condition="low_frame_rate")
    assert len(episodes) == 6
    # At one frame a second, the first drowsy one comes within a second, and the alarm with the next.
    assert episodes["delay"].between(1 - 1e-6, 2 - 1 / RATE + 1e-6).all()


def test_conditions_over_time_are_standard_only_under_an_alarm_and_need_times():
    data = drives()
    for task, wanted in ((measure(), set()), (measure(alarm=ALARM), {*OVER_TIME, "Hide episodes"})):
        names = {each.name for each in ak.Auditor(mean, task).plan(data).conditions}
        assert names & {*OVER_TIME, "Hide episodes"} == wanted
    with pytest.raises(ak.InputError, match="frozen_camera needs the time"):
        ak.Auditor(mean, measure()).plan(ak.Dataset(data.read(), data.targets), corruptions=["frozen_camera"])


def test_by_default_the_clips_of_ten_people_are_perturbed():
    report = stressed(mean, drives(people=12, frames=250), [Builtin("low_frame_rate", 5)])
    assert report.episodes(condition="low_frame_rate")["subject"].nunique() == 10


def hidden(model, data, attacks, alarm=ALARM, **options):
    report = ak.Auditor(model, ak.Drowsiness(alarm=alarm), **options).run(
        data, **QUIET | {"attacks": attacks}
    )
    rows = report.metrics(metric="episode_miss_rate")
    assert set(rows["condition"]) == {"clean", "Hide episodes"}
    return report, rows[rows["condition"] != "clean"].to_dict("records")


@pytest.mark.parametrize("window", [None, 4])
def test_the_attack_hides_the_episodes_that_the_best_attack_hides(window):
    """No attack on a mean can beat darkening every pixel by the whole budget."""
    data, budgets = drives(people=8, levels=(90, 142), noise=8), np.array([2, 10, 14, 30])
    attacks = [HideEpisodes(budgets / 255), FGSM(0.1)]
    report, rows = hidden(Brightness(), data, attacks, window=window)
    darker = [Custom(lambda image, by=by: image - np.uint8(by), name=f"by {by}") for by in budgets]
    best = stressed(Brightness(), data, darker, ak.Drowsiness(alarm=ALARM), window=window)
    wanted = best.metrics(metric="episode_miss_rate")["value"].tolist()[1:]
    assert [row["value"] for row in rows] == wanted
    assert (wanted[0], wanted[-1]) == (0, 1)
    assert all(row["reliable"] for row in rows)
    assert set(report.metrics(condition="Hide episodes")["metric"]) == {"episode_miss_rate"}
    assert any(finding.keys.get("condition") == "Hide episodes" for finding in report.findings)


class Change(torch.nn.Module):
    """Drowsy unless the last frame is darker than the one before, which cannot go on for long within a budget."""

    def forward(self, clips):
        grey = clips.flatten(2).mean(dim=2) * 255
        return grey[:, 1] - grey[:, 0] + 6


def test_windows_that_could_each_be_turned_alone_do_not_count_as_a_hidden_episode():
    data = drives(people=5, levels=(120, 120), noise=0)
    _, (row,) = hidden(Change(), data, [HideEpisodes(4 / 255)], ak.alarms.Sustained(0), window=2)
    assert row["value"] == 0
    assert has_caveat(row, Code.WINDOWS_HIDE_MORE)


def test_surviving_an_attack_without_gradients_or_on_an_own_rule_is_not_reliable():
    data = drives(people=5, frames=50)
    _, (blind,) = hidden(lambda images: mean(images) - 125, data, [HideEpisodes(1 / 255, gradients=False)])
    assert has_caveat(blind, Code.ATTACK_WITHOUT_GRADIENTS)
    _, (own,) = hidden(Brightness(), data, [HideEpisodes(1 / 255)], lambda times, scores: scores > 0.9)
    assert has_caveat(own, Code.OWN_RULE_NOT_ATTACKED)


def test_a_check_on_the_worst_attack_fails_where_episodes_can_be_hidden():
    report, _ = hidden(Brightness(), drives(people=8, frames=50), [HideEpisodes(0.3), FGSM(0.3)])
    for condition in ("worst", "attacks"):
        with pytest.raises(AssertionError, match="Hide episodes"):
            ak.assert_passes(report, ak.Check("episode_miss_rate", at_most=0.5, condition=condition))


def test_an_episode_longer_than_a_block_is_hidden_only_within_the_budget(monkeypatch):
    monkeypatch.setattr("auditkit.evaluation.episodes.BLOCK_FRAMES", 16)
    data = drives(people=2, levels=(90, 142), noise=0)
    _, rows = hidden(Brightness(), data, [HideEpisodes([15 / 255, 24 / 255])], window=4)
    assert [row["value"] for row in rows] == [0, 1]
