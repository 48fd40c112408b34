import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_curve, top_k_accuracy_score

import auditkit as ak
from auditkit.evaluation import results
from tests.planted import audit, one, read, said, spelled


def embed(images):
    return read(images, 12) - 128


def people(count, each=6, noise=22, seed=0, **attributes):
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(count), each)
    vectors = 128 + rng.normal(0, 28, (count, 12))[who] + rng.normal(0, noise, (len(who), 12))
    return ak.Dataset(
        spelled(vectors.clip(0, 255).astype(int)),
        who,
        attributes=pd.DataFrame(attributes) if attributes else None,
    )


def independent(report, data, distance="cosine", name="data"):
    """Probe-by-gallery similarities, a mask of the mates, and the probes' and gallery's rows."""
    role = report.samples.query("dataset == @name")["role"].to_numpy()
    vectors, probe, gallery = (
        embed(np.stack(data.read())),
        np.flatnonzero(role == "probe"),
        np.flatnonzero(role == "gallery"),
    )
    scores = (distance == "cosine") - cdist(vectors[probe], vectors[gallery], distance)
    return scores, data.targets[probe, None] == data.targets[gallery], probe, gallery


def figures(report, **keys):
    return report.metrics(**keys).set_index("metric")["value"]


@pytest.mark.parametrize("distance", ["cosine", "euclidean"])
def test_rates_equal_an_independent_implementation(distance):
    data = people(40)
    report = audit(data, embed, ak.Recognition(distance=distance))
    table, (scores, same, _, gallery) = figures(report), independent(report, data, distance)
    assert sorted(data.targets[gallery]) == list(range(40))
    fpr, tpr, _ = roc_curve(same.ravel(), scores.ravel(), drop_intermediate=False)
    assert table["fmr"] == pytest.approx(fpr[fpr <= 0.01].max())
    assert table["fnmr"] == pytest.approx(1 - tpr[fpr <= 0.01].max(), abs=0.006)
    assert table["eer"] == pytest.approx(np.interp(0, fpr + tpr - 1, fpr), abs=1e-3)
    for top in (1, 5):
        assert table[f"rank{top}"] == pytest.approx(top_k_accuracy_score(same.argmax(axis=1), scores, k=top))


def test_one_threshold_from_the_reference_serves_every_dataset_and_group():
    other = people(30, noise=10, seed=1, tall=np.repeat(np.arange(30) < 12, 6))
    report = audit({"first": people(40), "data": other}, embed, ak.Recognition())
    threshold = report.audits[report.models[0]].datasets["first"].facts["threshold"]
    scores, same, probe, gallery = independent(report, other)
    tall, table = other.attributes["tall"].to_numpy(), report.metrics(by="tall", dataset="data")
    assert one(table, tall=True, metric="fmr")["value"] == pytest.approx(
        (scores >= threshold)[~same & tall[probe, None] & tall[gallery]].mean()
    )
    assert one(table, tall=True, metric="fnmr")["value"] == pytest.approx(
        (scores < threshold)[same & tall[probe, None]].mean()
    )
    within = (scores >= threshold)[~same & tall[probe, None] & tall[gallery]].mean()
    assert one(report.within_group_fmr("tall", dataset="data"), tall=True)["value"] == pytest.approx(within)
    curve = report.det("tall", dataset="data").query("tall").iloc[20]
    assert curve["fmr"] == pytest.approx(
        (scores >= curve["threshold"])[~same & tall[probe, None] & tall[gallery]].mean(), abs=1e-3
    )


def test_keeping_fewer_pairs_leaves_the_false_match_rate_exact(monkeypatch):
    data, task = people(60), ak.Recognition(fmr=0.1)
    whole = audit(data, embed, task)
    monkeypatch.setattr(results, "CLEAN_PAIRS", 1500)
    thinned = audit(data, embed, task)
    assert len(thinned.tables["pairs"]) < len(whole.tables["pairs"]) / 4
    assert figures(thinned)["fmr"] == pytest.approx(figures(whole)["fmr"])
    assert figures(thinned)["eer"] == pytest.approx(figures(whole)["eer"], abs=0.01)


def test_a_rate_that_the_pairs_cannot_support_is_refused_with_the_number_needed():
    with pytest.raises(ak.InputError, match="30,000 impostor pairs"):
        audit(people(20), embed, ak.Recognition(fmr=1e-4))


def test_ranks_are_compared_at_equal_gallery_sizes():
    report = audit({"small": people(25, 40), "large": people(500, 3, seed=1)}, embed, ak.Recognition())
    assert figures(report, dataset="small")["rank1"] - figures(report, dataset="large")["rank1"] > 0.2
    gap = one(report.gaps(), metric="rank1")
    assert gap["low"] < 0 < gap["high"]


def test_roles_give_several_gallery_images_and_strangers():
    role = np.where((np.arange(180) % 6 < 2) & (np.arange(180) < 120), "gallery", "probe")
    data = people(30, role=role)
    report = audit(data, embed, ak.Recognition(threshold=0.6))
    scores, same, _, _ = independent(report, data)
    best, mate = scores.reshape(len(scores), 20, 2).max(axis=2), same[:, ::2]
    assert one(report.metrics(), metric="fnmr")["n"] == 80
    assert figures(report)["fnmr"] == pytest.approx((best[mate] < 0.6).mean())
    assert figures(report)["fmr"] == pytest.approx((best[~mate] >= 0.6).mean())
    np.testing.assert_allclose(figures(report, threshold=0.4)["fmr"], (best[~mate] >= 0.4).mean())


def test_a_pair_list_gives_ten_fold_accuracy():
    data, rng = people(100), np.random.default_rng(2)
    first = np.column_stack([rng.permutation(600)[:500] for _ in range(2)]).ravel()
    second = np.where(
        np.arange(1000) % 2, first // 6 * 6 + (first + 1) % 6, (first + 6 * rng.integers(1, 99, 1000)) % 600
    )
    same, fold = first // 6 == second // 6, np.arange(1000) // 100
    listed = data.replace(pairs=pd.DataFrame({"first": first, "second": second, "same": same, "fold": fold}))
    vectors = embed(np.stack(data.read()))
    scores, right = 1 - cdist(vectors, vectors, "cosine")[first, second], []
    for held in (fold == k for k in range(10)):
        best = max(np.sort(scores[~held]), key=lambda cut: ((scores >= cut) == same)[~held].mean())
        right.append(((scores >= best) == same)[held].mean())
    table = figures(audit(listed, embed, ak.Recognition(threshold=0.4)))
    assert table["pair_accuracy"] == pytest.approx(np.mean(right), abs=0.003)
    assert table["fnmr"] == pytest.approx((scores[same] < 0.4).mean())
    assert "rank1" not in table


def test_a_constant_embedding_recognises_nobody():
    table = figures(audit(people(20), lambda x: np.ones((len(x), 8)), ak.Recognition()))
    assert (table["rank1"], table["fnmr"], table["eer"]) == (0, 1, 0.5)


def test_a_face_not_found_is_a_non_match_even_in_the_gallery():
    data = people(20, noise=1, role=np.tile(["gallery"] + ["probe"] * 5, 20))
    lost = embed(np.stack(data.read([0, 7])))
    report = audit(
        data,
        lambda x: np.where((embed(x)[:, None] == lost).all(2).any(1)[:, None], np.nan, embed(x)),
        ak.Recognition(),
    )
    assert (figures(report)["fnmr"], figures(report)["rank1"]) == pytest.approx((0.06, 0.94))
    assert said(report, "unscored")


def test_class_scores_follow_the_order_of_identities():
    data = people(12, noise=30)
    centres = embed(np.stack(data.read())).reshape(12, 6, -1).mean(axis=1)[::-1]
    task = ak.Recognition("scores", identities=range(11, -1, -1))
    table = figures(audit(data, lambda x: -cdist(embed(x), centres), task))
    assert (
        table["rank1"]
        == (11 - cdist(embed(np.stack(data.read())), centres).argmin(axis=1) == data.targets).mean()
    )
    with pytest.raises(ak.InputError, match="not in identities"):
        audit(people(13), embed, task)


def test_impersonation_is_compared_at_equal_gallery_sizes():
    large = people(200, 3, seed=1)
    report = audit({"small": people(20, 20), "large": large}, embed, ak.Recognition(threshold=0.7))
    scores, same, _, _ = independent(report, large, name="large")
    accepted = (scores[~same] >= 0.7).reshape(400, 199)
    rng = np.random.default_rng(0)
    drawn = np.mean([accepted[:, rng.permutation(199)[:19]].any(axis=1).mean() for _ in range(1000)])
    gap = one(report.gaps(), metric="impersonation_rate")
    assert gap["value"] == pytest.approx(drawn, abs=0.003)
    assert not gap["significant"]


def test_pairs_whose_first_image_shows_no_face_are_counted():
    def even_only(images):
        return np.where(read(images) % 2, np.nan, embed(images))

    data, first = people(20), np.arange(0, 120, 2)
    pairs = pd.DataFrame({"first": first, "second": first + 1, "same": True, "fold": 0})
    report = audit(data.replace(pairs=pairs), even_only, ak.Recognition(threshold=0.5))
    lost = int((read(np.stack(data.read()))[first] % 2).sum())
    assert any(f"{lost} pairs" in finding for finding in report.findings)
