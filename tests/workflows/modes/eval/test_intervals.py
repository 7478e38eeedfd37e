import random

import pytest

from relook.workflows.modes.eval.intervals import estimate_f1, estimate_mean, estimate_ratio


def get_values(estimate):
    return pytest.approx((estimate.low, estimate.value, estimate.high), abs=2e-3)


def test_estimate_ratio_gives_wilson_interval_when_each_case_has_one_trial():
    assert get_values(estimate_ratio([(1, 1)] * 8 + [(0, 1)] * 2)) == (0.490, 0.8, 0.943)
    assert get_values(estimate_ratio([(0, 1)] * 10)) == (0, 0, 0.278)
    assert estimate_ratio([(0, 0)]) is None


def test_estimate_ratio_covers_true_ratio_when_trials_of_case_are_correlated():
    rng = random.Random(0)
    rates = ([rng.choice((0.1, 0.7)) for _ in range(20)] for _ in range(400))
    estimates = [estimate_ratio([(rng.binomialvariate(8, p), 8) for p in row]) for row in rates]
    assert 0.92 <= sum(item.low <= 0.4 <= item.high for item in estimates) / 400 <= 0.98


def test_estimate_f1_is_harmonic_mean_of_recall_and_precision():
    recall, precision = 2 / 3, 2 / 5
    f1 = estimate_f1([(1, 1), (1, 4), (0, 1)])
    assert f1.value == pytest.approx(2 * recall * precision / (recall + precision))
    assert 0 < f1.low < f1.value < f1.high < 1


def test_estimate_mean_gives_t_interval():
    assert get_values(estimate_mean([9, 10, 11])) == (7.516, 10, 12.484)
    assert get_values(estimate_mean([9, 11] * 5)) == (9.246, 10, 10.754)
    assert estimate_mean([3]).low is None
