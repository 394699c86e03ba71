"""The alignment of a histogram's bins with discretization cuts."""

import numpy as np
import pytest

from ssdesk.core.arrays import UNLABELLED
from ssdesk.core.histogram import compute_histogram


@pytest.mark.parametrize(
    ("values", "cuts"),
    [
        (np.random.default_rng(0).normal(size=500), [-0.43, 0.1, 0.11, 1.7]),
        (np.arange(200.0), [17, 50.5, 51.2, 120]),
        (np.arange(6.0).repeat(9), [0, 2, 3.5]),
        (np.r_[np.zeros(80), np.linspace(0.1, 9, 40)], [0, 4]),
        (np.linspace(-1, 1, 50) * 1.7e308, [-1e308, 1.5e308]),
    ],
)
def test_no_bin_straddles_a_cut(values, cuts):
    histogram = compute_histogram(values, np.full(len(values), UNLABELLED), 0, np.array(cuts))
    assert set(cuts) <= set(histogram.edges)
    assert len(histogram.edges) > 5
    for cut in cuts:
        count_below = histogram.unlabelled_counts[histogram.edges[1:] <= cut].sum()
        assert count_below == np.count_nonzero(values <= cut)
