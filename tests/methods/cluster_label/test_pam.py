"""PAM's BUILD, SWAP and refinement, against brute-force costs."""

from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ssdesk.methods.cluster_label.pam import (
    Partition,
    build_medoids,
    compute_distances,
    find_nearest_medoid,
    iter_best_swaps,
    iter_eager_swaps,
    refine_medoids,
)


def make_points(row_count, seed=0):
    return np.random.default_rng(seed).normal(size=(row_count, 3))


def compute_cost(points, medoids):
    return cdist(points, points[list(medoids)]).min(axis=1).sum()


def build_partition(points, cluster_count):
    distances = compute_distances(points, points)
    *_, (medoids, _) = build_medoids(distances, cluster_count)
    return Partition(medoids, distances[:, medoids]), distances


def test_build_adds_row_with_largest_gain():
    points, expected_medoids = make_points(40), []
    for medoids, cost in build_medoids(compute_distances(points, points), 5):
        expected_medoids.append(
            min(range(40), key=lambda row: compute_cost(points, [*expected_medoids, row]))
        )
        assert medoids.tolist() == expected_medoids
        assert cost == pytest.approx(compute_cost(points, expected_medoids))


def test_build_stops_at_distinct_row_count():
    partition, _ = build_partition(np.repeat(make_points(4), 10, axis=0), 9)
    assert np.bincount(partition.nearest).tolist() == [10] * 4


@pytest.mark.parametrize("cluster_count", [1, 4])
def test_swap_gains_equal_cost_reductions(cluster_count):
    points = make_points(30)
    partition, distances = build_partition(points, cluster_count)
    for (medoid_index, row), gain in np.ndenumerate(partition.compute_swap_gains(distances)):
        medoids = partition.medoids.copy()
        medoids[medoid_index] = row
        assert gain == pytest.approx(partition.cost - compute_cost(points, medoids), abs=1e-4)


@pytest.mark.parametrize("iter_swaps", [iter_best_swaps, iter_eager_swaps])
def test_swaps_converge_to_local_minimum(iter_swaps):
    points = make_points(200)
    partition, distances = build_partition(points, 8)
    costs = [partition.cost, *(partition.cost for _ in iter_swaps(partition, distances))]
    assert costs == sorted(costs, reverse=True)
    assert costs[0] > costs[-1] == pytest.approx(compute_cost(points, partition.medoids))
    assert partition.compute_swap_gains(distances).max() < 1e-3
    assert (partition.nearest == find_nearest_medoid(points, points[partition.medoids])).all()


def test_separated_clusters_match_exhaustive_search():
    points = make_points(24) + 6 * np.eye(3)[np.arange(24) % 3]
    partition, distances = build_partition(points, 3)
    list(iter_best_swaps(partition, distances))
    best = min(combinations(range(24), 3), key=lambda medoids: compute_cost(points, medoids))
    assert tuple(sorted(partition.medoids)) == best


def test_refinement_approaches_cost_of_full_search():
    points = make_points(1500)
    full_partition, distances = build_partition(points, 10)
    list(iter_eager_swaps(full_partition, distances))
    *_, (_, refined) = refine_medoids(points, np.arange(10), np.random.default_rng(0))
    assert refined.cost == pytest.approx(compute_cost(points, refined.medoids))
    assert refined.cost < 1.005 * full_partition.cost


def test_equidistant_point_goes_to_first_medoid():
    for medoids in make_points(40).reshape(20, 2, 3):
        assert find_nearest_medoid(medoids.mean(axis=0, keepdims=True), medoids) == 0
