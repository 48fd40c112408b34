import numpy as np
import pytest

from auditkit.similarity import pixel_features, rank_pool, resemblance, training_density


def cloud(count, centre, seed):
    return np.random.default_rng(seed).normal(size=(count, 6)) + np.eye(6)[0] * centre


def test_density_is_the_training_sets_share_whatever_its_size():
    # The first kind is all of the training set and half of the audit: 1 / (1 + 1/2).
    density = training_density(np.vstack([cloud(300, 0, 0), cloud(300, 9, 1)]), cloud(1400, 0, 2))
    assert density[:300].mean() == pytest.approx(2 / 3, abs=0.05)
    assert np.quantile(density[300:], 0.8) < 0.02


def test_a_population_that_training_lacks_has_lower_density(utkface):
    dataset, faces = utkface
    features, audited = pixel_features(faces), np.arange(len(faces)) % 2 == 0
    missing = (dataset.attributes["race"] == "Black").to_numpy(bool, na_value=False)
    holed, whole = (
        training_density(features[audited], features[~audited & kept]) for kept in (~missing, True)
    )
    assert holed[missing[audited]].mean() < 0.38 < 0.5 < holed[~missing[audited]].mean()
    assert whole[missing[audited]].mean() == pytest.approx(0.5, abs=0.03)


def test_a_persons_repeated_frames_make_no_hole():
    subjects = np.arange(1200) // 30
    density = [
        training_density(cloud(40, 0, seed)[subjects], cloud(1200, 0, 99), subjects) for seed in range(20)
    ]
    assert np.mean(density) == pytest.approx(0.5, abs=0.06)
    assert np.mean(np.array(density) < 0.2) < 0.02


def test_an_image_far_beyond_the_weak_faces_does_not_resemble_them():
    audited = np.vstack([cloud(500, 0, 0), cloud(50, 5, 1)])
    pool = np.eye(6)[0] * np.array([[0], [5], [40]])
    ordinary, weak, odd = resemblance(audited, np.arange(550)[None] >= 500, pool)[:, 0]
    assert weak > 0.8
    assert max(ordinary, odd) < 0.1


def test_infrared_eyes_are_picked_out_of_a_pool_of_other_people(mrl, cew):
    infrared, visible = pixel_features(mrl[1]), pixel_features(cew[1])
    audited = mrl[0].subjects < "s0019"
    features = np.vstack([infrared[audited], visible[:600]])
    pool = np.vstack([infrared[~audited][::25], visible[600:]])
    ranking = rank_pool(resemblance(features, np.arange(len(features))[None] < audited.sum(), pool))
    wanted = len(infrared[~audited][::25])
    assert (ranking["row"][:wanted] < wanted).mean() > 0.85


def test_two_regions_share_the_top_of_the_list_and_copies_come_last():
    scores = np.repeat([[0.9, 0], [0, 0.7], [0.1, 0]], 200, axis=0)
    ranking = rank_pool(scores, duplicates=np.maximum(np.arange(600), 2))
    assert 10 < (ranking["region"][:100] == 1).sum() < 50
    assert ranking["resemblance"][:398].min() == 0.7
    assert ranking["row"].tolist()[-2:] == [1, 2]


def test_training_on_the_picked_images_beats_training_on_random_ones(data, monkeypatch):
    from benchmarks import collect

    monkeypatch.setattr(collect, "EPOCHS", 5)
    result = collect.experiment(collect.load("cew_eyes"), collect.load("mrl_eyes"), seed=0)
    assert result["MRL picked"] >= 70
    assert result["gain, picked"] > max(result["gain, random"], 0) + 3
