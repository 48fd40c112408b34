import numpy as np
import pytest
from scipy import stats as scipy_stats
from sklearn.metrics import roc_auc_score, roc_curve

from auditkit import stats
from tests.planted import crowd


@pytest.mark.parametrize("people", [10, 30, 100])
@pytest.mark.parametrize("error", [0.03, 0.2, 0.5])
def test_intervals_cover_the_true_rate_over_people_of_unequal_size_and_skill(people, error):
    rng = np.random.default_rng(people)
    estimates = [stats.rate(wrong, who) for wrong, _, who in (crowd(rng, people, error) for _ in range(1500))]
    covered = np.mean([estimate.low <= error <= estimate.high for estimate in estimates])
    assert 0.93 <= covered <= (0.98 if error > 0.1 else 1)


def test_one_image_a_person_gives_the_exact_binomial_interval():
    estimate = stats.rate(np.arange(200) < 13, np.arange(200))
    exact = scipy_stats.binomtest(13, 200).proportion_ci()
    assert (estimate.low, estimate.high) == pytest.approx((exact.low, exact.high))


def test_no_errors_give_a_bound_by_the_number_of_people():
    estimate = stats.rate(np.zeros(5000, bool), np.arange(5000) % 10)
    assert estimate.high == pytest.approx(scipy_stats.binomtest(0, 10).proportion_ci().high)


def test_repeating_frames_adds_no_evidence():
    wrong, _, who = crowd(np.random.default_rng(0), 30, spread=3)
    once, often = stats.rate(wrong, who), stats.rate(np.repeat(wrong, 50), np.repeat(who, 50))
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_one_person_gives_next_to_no_knowledge():
    estimate = stats.rate(np.arange(1000) < 500, np.zeros(1000, int))
    assert estimate.high - estimate.low > 0.99
    assert stats.mean(np.linspace(1, 2, 50), np.zeros(50, int)).high == np.inf


def test_the_variance_is_that_of_leaving_each_person_out():
    wrong, _, who = crowd(np.random.default_rng(1), 12)
    without = np.array([wrong[who != person].mean() for person in range(12)])
    assert stats.rate(wrong, who).variance == pytest.approx(11 / 12 * ((without - wrong.mean()) ** 2).sum())


def test_a_pair_leaves_with_either_of_its_people():
    first, second = np.triu_indices(9, 1)
    hits = np.random.default_rng(2).random(len(first)) < 0.3
    without = np.array([hits[(first != person) & (second != person)].mean() for person in range(9)])
    estimate = stats.rate(hits, first, partners=second)
    assert estimate.variance == pytest.approx(8 / 9 * ((without - hits.mean()) ** 2).sum())


def test_means_of_skewed_errors_are_covered():
    rng, truth, covered = np.random.default_rng(3), np.exp(0.4**2 / 2 + 0.5**2 / 2), []
    for _ in range(1000):
        who = crowd(rng, 20)[2]
        estimate = stats.mean(rng.lognormal(0, 0.4, 20)[who] * rng.lognormal(0, 0.5, len(who)), who)
        covered.append(estimate.low <= truth <= estimate.high)
    assert 0.93 <= np.mean(covered) <= 0.98


def test_auc_equals_scikit_learn_with_ties_and_is_covered():
    rng, truth, covered = np.random.default_rng(4), scipy_stats.norm.cdf(1 / np.sqrt(2 * 1.5)), []
    for _ in range(600):
        _, drowsy, who = crowd(rng, 25)
        scores = drowsy + rng.normal(0, 0.5**0.5, (25, 2))[who, drowsy] + rng.normal(size=len(who))
        estimate = stats.area_under_roc(scores, drowsy == 1, who)
        covered.append(estimate.low <= truth <= estimate.high)
    assert 0.93 <= np.mean(covered) <= 0.985
    assert stats.area_under_roc(scores.round(), drowsy == 1, who).value == pytest.approx(
        roc_auc_score(drowsy, scores.round())
    )


def test_the_equal_error_rate_is_where_the_roc_curve_crosses_and_is_covered():
    rng, truth, covered = np.random.default_rng(5), scipy_stats.norm.cdf(-1), []
    who = np.repeat(np.arange(30), 5)
    probe, partner = np.nonzero(who[:, None] != np.arange(30))
    for _ in range(400):
        mates = 2 + rng.normal(0, 0.6, 30)[who] + rng.normal(0, 0.8, len(who))
        impostors = rng.normal(size=len(probe))
        estimate = stats.equal_error_rate(mates, who, impostors, np.ones(len(probe)), (who[probe], partner))
        covered.append(estimate.low <= truth <= estimate.high)
    assert np.mean(covered) >= 0.93
    fpr, tpr, _ = roc_curve(np.r_[np.ones(len(who)), np.zeros(len(probe))], np.r_[mates, impostors])
    assert estimate.value == pytest.approx(np.interp(0, fpr + tpr - 1, fpr), abs=1e-3)


def test_gap_tests_hold_their_level_and_find_a_real_gap():
    rng = np.random.default_rng(6)

    def p(error):
        (few, _, some), (many, _, others) = crowd(rng, 12, error), crowd(rng, 60, 0.15)
        first, second = stats.rate(few, some + 100), stats.rate(many, others)
        return stats.p_value(first, second, stats.difference(first, second))

    assert np.mean([p(0.15) < 0.05 for _ in range(1000)]) <= 0.06
    assert np.mean([p(0.45) < 0.05 for _ in range(200)]) >= 0.9


def test_pairing_narrows_a_difference_but_never_to_nothing():
    wrong, _, who = crowd(np.random.default_rng(7), 40, spread=2)
    estimate = stats.rate(wrong, who)
    same, apart = (
        stats.difference(estimate, estimate),
        stats.difference(estimate, stats.rate(wrong, who + 40)),
    )
    assert same.low < 0 < same.high < apart.high / 3


def test_holm_matches_a_worked_example():
    adjusted = stats.holm(np.array([0.01, np.nan, 0.04, 0.03, 0.005]))
    np.testing.assert_allclose(adjusted, [0.03, np.nan, 0.06, 0.06, 0.02])


@pytest.mark.parametrize("people", [10, 40])
@pytest.mark.parametrize("broken", [0.05, 0.4])
def test_paired_changes_are_covered(people, broken):
    rng, covered = np.random.default_rng(8), []
    for _ in range(1500):
        hit, _, who = crowd(rng, people, broken)
        wrong = rng.random(len(who)) < rng.beta(1, 4, people)[who]
        change = stats.difference(stats.rate(wrong | hit, who), stats.rate(wrong, who), paired=True)
        covered.append(change.low <= 0.8 * broken <= change.high)
    assert 0.93 <= np.mean(covered) <= 0.99
