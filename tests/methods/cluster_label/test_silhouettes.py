"""Silhouette coefficients, histogram edges and pruning thresholds."""

import numpy as np
import pytest
from sklearn.metrics import silhouette_samples

from ssdesk.methods.cluster_label.pam import compute_distances
from ssdesk.methods.cluster_label.silhouettes import (
    compute_histogram_edges,
    compute_pruning_thresholds,
    compute_silhouettes,
)


def test_silhouettes_match_scikit_learn_with_singleton_and_empty_clusters():
    points = np.random.default_rng(0).normal(size=(50, 3))
    cluster_indices = np.append(np.arange(49) % 3, 4)
    silhouettes = compute_silhouettes(compute_distances(points, points), cluster_indices, 5)
    assert silhouettes == pytest.approx(silhouette_samples(points, cluster_indices), abs=1e-5)


@pytest.mark.parametrize(
    ("low", "high", "row_count", "expected_edges"),
    [
        (0.03, 0.63, 62, np.arange(0, 8) / 10),
        (4.3, 7.9, 150, np.arange(8, 17) / 2),
        (2.0, 4.4, 150, np.arange(10, 23) / 5),
    ],
)
def test_edges_are_round_and_cover_the_values(low, high, row_count, expected_edges):
    assert compute_histogram_edges(np.linspace(low, high, row_count)) == pytest.approx(
        expected_edges
    )


def test_threshold_is_highest_edge_within_both_limits():
    uniform = np.linspace(0.005, 0.995, 100)
    silhouettes = np.concatenate(
        [uniform, 0.4 + uniform * 0.6, 0.6 + uniform * 0.4, np.full(100, 0.2)]
    )
    thresholds = compute_pruning_thresholds(
        silhouettes, np.repeat(np.arange(4), 100), 4, max_threshold=0.5, max_pruned_fraction=0.3
    )
    assert thresholds.tolist() == [0.3, 0.5, -np.inf, -np.inf]
