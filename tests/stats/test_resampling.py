"""Intervals for any function, on simulated people whose true value is known."""

import numpy as np
import pytest

from auditkit.stats import estimate_function
from tests.planted import crowd


def correlation(targets, predictions):
    """Matthews' coefficient, which is 1 - 2 × the error rate for even classes."""
    return np.corrcoef(targets, predictions)[0, 1]


@pytest.mark.parametrize(
    ("people", "error", "spread"), [(10, 0.2, 10), (30, 0.02, 3), (30, 0.1, 3), (200, 0.2, 3)]
)
def test_the_interval_holds_the_truth_about_95_times_in_100(people, error, spread):
    rng, held, runs = np.random.default_rng(people), 0, 300
    for _ in range(runs):
        wrong, targets, subjects = crowd(rng, people, error, frames=10, spread=spread)
        found = estimate_function(correlation, targets, targets ^ wrong, subjects)
        held += found.low <= 1 - 2 * error <= found.high
    assert 0.92 <= held / runs < (0.99 if people > 100 else 1.01)


def test_the_function_is_called_as_often_for_thousands_of_people_as_for_a_hundred():
    def calls(people):
        seen = []
        wrong, targets, subjects = crowd(np.random.default_rng(0), people, frames=2)
        estimate_function(
            lambda *pair: seen.append(1) or correlation(*pair), targets, targets ^ wrong, subjects
        )
        return len(seen)

    assert calls(5000) == calls(100) < 40


def test_no_errors_in_a_few_people_do_not_prove_a_perfect_model():
    targets = np.arange(200) % 2
    assert estimate_function(correlation, targets, targets, np.arange(200) // 20).low < 0.85


def test_one_person_gives_no_bound():
    targets = np.arange(20) % 2
    found = estimate_function(correlation, targets, targets, np.zeros(20, int))
    assert (found.low, found.high) == (-np.inf, np.inf)
