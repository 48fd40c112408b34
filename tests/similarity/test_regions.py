import numpy as np
import pandas as pd
import pytest

from auditkit.core.errors import InputError
from auditkit.similarity import RegionSearch, duplicate_groups, find_regions, fingerprints, pixel_features


def planted(group, seed, high=0.35):
    return np.random.default_rng(seed).random(len(group)) < np.where(group, high, 0.05)


def populations(count=2000, kinds=1):
    """Features in which each of `kinds` tenths of the samples lies apart, and masks of those tenths."""
    features = np.random.default_rng(0).normal(size=(count, 20))
    groups = np.arange(count) % 10 == np.arange(kinds)[:, None]
    features[:, :kinds] += 5 * groups.T
    return features, groups


@pytest.fixture(scope="module")
def utk_search(utkface):
    _, faces = utkface
    classes = np.random.default_rng(0).integers(2, size=len(faces))
    return RegionSearch(pixel_features(faces), classes, duplicate_groups(fingerprints(faces)))


@pytest.fixture(scope="module")
def mrl_search(mrl):
    dataset, faces = mrl
    return RegionSearch(pixel_features(faces), dataset.targets, dataset.subjects)


@pytest.mark.parametrize(
    ("query", "lift"),
    [
        ("race == 'Black'", 3),
        ("race == 'Indian' and gender == 'female'", 3),
        ("age >= 60", 3),
        ("race == 'Others'", 2),
    ],
)
def test_errors_planted_on_a_hidden_group_are_found(utkface, utk_search, query, lift):
    group = utkface[0].attributes.eval(query).to_numpy(bool, na_value=False)
    tops = [found[0].rows for seed in range(20) if (found := utk_search.find(planted(group, seed)))]
    assert len(tops) >= 18
    assert min(map(len, tops)) >= 0.05 * len(group)
    assert np.mean([group[rows].mean() for rows in tops]) >= lift * group.mean()


@pytest.mark.parametrize("cause", ["nothing", "class", "person", "nearly everything"])
def test_errors_unrelated_to_appearance_seldom_give_a_region_though_frames_repeat(mrl, mrl_search, cause):
    dataset, confirmed = mrl[0], 0
    for random in map(np.random.default_rng, range(100)):
        chance = {
            "nothing": 0.1,
            "class": np.where(dataset.targets, 0.35, 0.05),
            "person": random.beta(1, 6, 30)[pd.factorize(dataset.subjects)[0]],
            "nearly everything": 0.98,
        }[cause]
        confirmed += bool(mrl_search.find(random.random(len(dataset)) < chance))
    assert confirmed <= 5


def test_glasses_are_found_among_thirty_people(mrl, mrl_search):
    glasses = (mrl[0].attributes["glasses"] == "yes").to_numpy()
    assert glasses[mrl_search.find(planted(glasses, 0))[0].rows].mean() > 0.7


def test_a_smaller_alpha_confirms_fewer_regions():
    search = RegionSearch(populations(600, 0)[0])
    errors = np.random.default_rng(0).random((300, 600)) < 0.2
    loose, strict = (np.mean([bool(search.find(each, alpha)) for each in errors]) for alpha in (0.2, 0.02))
    assert strict <= 0.02 < loose <= 0.2


@pytest.mark.parametrize("kinds", [1, 2, 3])
def test_each_weak_population_gets_a_region_of_its_own(kinds):
    features, groups = populations(kinds=kinds)
    regions = find_regions(features, planted(groups.any(axis=0), 0, high=0.7))
    shares = np.array([groups[:, region.rows].mean(axis=1) for region in regions])
    assert sorted(shares.argmax(axis=1)) == list(range(kinds))
    assert shares.max(axis=1).min() > 0.8
    assert [region.excess for region in regions] == sorted(
        (region.excess for region in regions), reverse=True
    )


def test_opposite_weaknesses_of_two_classes_do_not_cancel():
    features = np.random.default_rng(0).normal(size=(2000, 10))
    classes = np.arange(2000) % 2
    weak = np.where(classes, 1, -1) * features[:, 0] > 0
    regions = find_regions(features, planted(weak, 0), classes)
    assert {tuple(set(classes[region.rows])) for region in regions} == {(0,), (1,)}
    assert all(weak[region.rows].mean() > 0.8 for region in regions)


def test_a_regions_error_is_not_inflated_by_selection():
    # With so many features, the top of a fit to the same errors would overstate them by 30 points.
    features = np.random.default_rng(0).normal(size=(1200, 200))
    chance = np.where(features[:, :4].sum(axis=1) > 1.5, 0.5, 0.1)
    search, overstated = RegionSearch(features), []
    for seed in range(60):
        errors = np.random.default_rng(seed).random(1200) < chance
        overstated += [(errors - chance)[region.rows].mean() for region in search.find(errors)]
    assert len(overstated) > 40
    assert np.mean(overstated) < 0.025


def test_continuous_errors_work_and_one_outlier_changes_nothing():
    features, [group] = populations()
    errors = np.random.default_rng(0).lognormal(np.where(group, -2.5, -3), 0.4)
    errors[1], errors[2::50] = 40, np.nan
    [region] = find_regions(features, errors)
    assert group[region.rows].mean() > 0.8
    assert np.isfinite(errors[region.rows]).all()


def test_the_first_weak_axis_separates_the_weak_population():
    features, [group] = populations()
    search, errors = RegionSearch(features), planted(group, 0)
    points = search.axes(errors, search.find(errors))
    assert np.corrcoef(points[:, 0], group)[0, 1] > 0.7
    assert abs(np.corrcoef(points.T)[0, 1]) < 0.05


def test_a_few_people_are_no_evidence_however_many_their_frames():
    features, [group] = populations()
    assert find_regions(features, group, subjects=np.arange(2000) % 7) == []


@pytest.mark.parametrize("errors", [np.zeros(50), np.ones(50), np.full(50, np.nan), np.arange(50) % 2])
def test_identical_images_and_constant_errors_give_no_region(errors):
    search = RegionSearch(np.ones((50, 4)))
    assert search.find(errors) == []
    assert np.isfinite(search.axes(errors, [])).all()


@pytest.mark.parametrize(
    ("features", "errors", "cause"),
    [
        (np.full((20, 2), np.nan), 20, "NaN"),
        (np.ones((20, 2, 2)), 20, "flatten"),
        (np.ones((20, 2)), 19, "errors"),
    ],
)
def test_unusable_input_is_named(features, errors, cause):
    with pytest.raises(InputError, match=cause):
        find_regions(features, np.zeros(errors))
