import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_curve

from talkproof.evaluation.metrics import (
    compute_development_threshold,
    compute_eer,
    compute_min_dcf,
    estimate_eer,
    estimate_rate,
)


@given(st.integers(0, 2**32), st.floats(0, 4))
def test_eer_matches_roc_curve(seed, distance):
    rng = np.random.default_rng(seed)
    negatives, positives = rng.normal(size=200), rng.normal(distance, size=100)
    labels = [0] * 200 + [1] * 100
    fpr, tpr, _ = roc_curve(labels, np.r_[negatives, positives], drop_intermediate=False)
    crossing = np.abs(fpr - (1 - tpr)).argmin()
    expected = (fpr[crossing] + 1 - tpr[crossing]) / 2
    assert compute_eer(negatives, positives) == pytest.approx(expected, abs=0.006)


def test_eer_of_separable_inverted_and_tied_scores():
    low, high = np.array([-np.inf, 0]), np.array([1.0, 2])
    assert (
        compute_eer(low, high),
        compute_eer(high, low),
        compute_eer(np.ones(4), np.ones(4)),
    ) == (0, 1, 0.5)


def test_eer_interval_contains_true_rate():
    rng = np.random.default_rng(0)
    is_positive, speakers = np.arange(750) % 5 == 0, np.arange(750) // 25
    estimate = estimate_eer(rng.normal(2 * is_positive), is_positive, speakers)
    assert estimate.low < stats.norm.cdf(-1) < estimate.high < estimate.low + 0.12


def test_errors_clustered_by_speaker_widen_interval():
    speakers = np.repeat(list("abcdefghij"), 10)
    independent = estimate_rate(np.arange(100) % 11 == 5, speakers)
    clustered = estimate_rate(np.arange(100) < 9, speakers)
    wilson = stats.binomtest(9, 100).proportion_ci(method="wilson")
    assert (independent.low, independent.high) == pytest.approx(tuple(wilson))
    assert clustered.value == independent.value and clustered.high > 2 * independent.high
    assert str(estimate_rate(np.zeros(100, bool), speakers)) == "0.0% (0/100) [0.0, 27.8]"


@given(st.integers(0, 2**32), st.floats(0, 5))
def test_min_dcf_matches_roc_curve(seed, distance):
    rng = np.random.default_rng(seed)
    negatives, positives = rng.normal(size=500).round(1), rng.normal(distance, size=50).round(1)
    fpr, tpr, _ = roc_curve([0] * 500 + [1] * 50, np.r_[negatives, positives])
    expected = (0.01 * (1 - tpr) + 0.99 * fpr).min() / 0.01
    assert compute_min_dcf(negatives, positives) == pytest.approx(expected)


def test_development_threshold_is_midpoint_and_rejects_failures():
    assert compute_development_threshold(np.array([0.0, 1]), np.array([3.0, 9])) == 2
    failed = np.full(3, -np.inf)
    assert np.isfinite(compute_development_threshold(failed, failed))
    assert compute_eer(failed, failed) == 0.5 and compute_min_dcf(failed, np.r_[failed, 1]) == 0.75
