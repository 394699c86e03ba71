import numpy as np
import pytest
from scipy.stats import binomtest

from ssdesk.core.intervals import compute_effective_sample_size, compute_wilson_interval

RESIDUALS = np.tile([0.5, 0.5, -0.5, -0.5], 50)


@pytest.mark.parametrize(("success_count", "sample_size"), [(0, 10), (7, 10), (300, 300)])
def test_wilson_agrees_with_scipy(success_count, sample_size):
    expected = binomtest(success_count, sample_size).proportion_ci(method="wilson")
    actual = compute_wilson_interval(success_count / sample_size, sample_size)
    assert actual == pytest.approx(tuple(expected), abs=1e-6)


def test_effective_size_counts_duplicates_once():
    weights, singleton_ids, pair_ids = np.ones(200), np.arange(200), np.arange(200) // 2
    assert compute_effective_sample_size(RESIDUALS, weights, singleton_ids) == pytest.approx(200)
    assert compute_effective_sample_size(RESIDUALS, weights, pair_ids) == pytest.approx(100)
    assert compute_effective_sample_size(np.zeros(200), weights, pair_ids) == pytest.approx(100)


def test_uncorrelated_groups_reduce_effective_size_only_if_few():
    assert compute_effective_sample_size(RESIDUALS, np.ones(200), np.arange(200) // 4) > 190
    assert compute_effective_sample_size(RESIDUALS, np.ones(200), np.arange(200) // 100) < 10


def test_unequal_weights_give_kishs_size():
    weights = np.repeat([3.0, 1.0], 100)
    assert compute_effective_sample_size(RESIDUALS, weights, np.arange(200)) == pytest.approx(160)
