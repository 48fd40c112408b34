import pytest

from auditkit.demo import run_demo


@pytest.fixture(scope="module")
def report():
    return run_demo(progress=False)


def test_the_network_learns_the_skewed_population_and_fails_the_broad_one(report):
    clean = report.metrics().query("condition == 'clean' and metric == 'accuracy'").set_index("dataset")
    assert clean.loc["synthetic skewed", "value"] > 0.95
    assert clean.loc["synthetic broad", "high"] < 0.92
    assert report.gaps().query("condition == 'clean' and metric == 'accuracy'").significant.all()


def test_the_skin_tone_left_out_of_training_has_a_gap_and_fills_a_weak_region(report):
    gaps = report.gaps(by="skin_tone").query("condition == 'clean' and metric == 'accuracy' and significant")
    assert gaps.set_index("skin_tone").loc["dark", "difference"] < -0.1
    region = report.weak_regions()[0]
    inside = report.samples[report.samples.dataset == region.dataset].iloc[region.rows]
    assert region.dataset == "synthetic broad"
    assert ((inside.skin_tone == "dark") | (inside.lighting == "dim")).mean() > 0.7  # about half of all faces


def test_the_synthetic_drives_show_an_alarm_that_beats_a_random_one_and_wakes_dark_skin_for_nothing(report):
    [missed] = report.metrics(condition="clean", metric="episode_miss_rate").to_dict("records")
    assert (missed["dataset"], missed["n"] > 50) == ("synthetic drives", True)
    assert missed["high"] < missed["baseline"]
    false = report.metrics("skin_tone", condition="clean", metric="false_alarm_time").set_index("skin_tone")
    assert false.loc["dark", "value"] > 2 * false.loc["light", "value"]
    assert report.findings[0].evidence.section == "alarms"


def test_attacks_and_corruptions_ran_and_nothing_leaked(report):
    assert {"PGD", "glare", "sunglasses"} <= set(report.metrics().condition)
    assert not report.samples.leaked.any()
