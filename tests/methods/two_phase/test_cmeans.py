"""Fuzzy c-means, k-means++ seeding and centroid pairing."""

import numpy as np
import pytest
from sklearn.cluster import KMeans

from ssdesk.core.distances import compute_squared_distances
from ssdesk.methods.two_phase.cmeans import (
    Anchors,
    compute_memberships,
    init_kmeans_plus_plus,
    iter_cmeans,
)
from ssdesk.methods.two_phase.prototypes import pair_centroids


def make_blobs(row_count=9_000):
    rng = np.random.default_rng(0)
    return rng.normal(size=(row_count, 3)) + 3 * np.eye(4, 3)[np.arange(row_count) % 4]


@pytest.mark.parametrize("fuzzifier", [1.3, 1.5, 2.0, 3.0])
def test_fuzzy_c_means_agrees_with_scikit_fuzzy(fuzzifier):
    skfuzzy = pytest.importorskip("skfuzzy")
    points = make_blobs()
    initial_centroids = points[:4] + 0.1
    iterations = list(iter_cmeans(points, initial_centroids, fuzzifier, 12))
    initial_memberships = compute_memberships(
        compute_squared_distances(initial_centroids, points), fuzzifier
    )
    centroids, expected_memberships, _, _, objective, *_ = skfuzzy.cmeans(
        points.T, 4, fuzzifier, error=0, maxiter=len(iterations), init=initial_memberships
    )
    np.testing.assert_allclose(iterations[-1].centroids, centroids, atol=1e-9)
    memberships = compute_memberships(
        compute_squared_distances(iterations[-1].centroids, points), fuzzifier
    )
    np.testing.assert_allclose(memberships, expected_memberships, atol=1e-9)
    assert iterations[-1].objective * len(points) == pytest.approx(objective[-1], rel=0.01)


def test_a_fuzzifier_of_one_is_k_means():
    points = make_blobs(400)
    iterations = list(iter_cmeans(points, points[:4], 1.0, 3))
    reference = KMeans(4, init=points[:4], max_iter=len(iterations), tol=0).fit(points)
    np.testing.assert_allclose(iterations[-1].centroids, reference.cluster_centers_)


@pytest.mark.parametrize("is_anchored", [False, True])
def test_objective_never_increases(is_anchored):
    points = make_blobs(400)
    anchors = Anchors(points[:6], np.full(6, 20.0)) if is_anchored else None
    iterations = iter_cmeans(points, points[:6], 2.0, 50, anchors=anchors)
    objective = [iteration.objective for iteration in iterations]
    assert 3 < len(objective) < 50
    assert (np.diff(objective) <= 0).all()


def test_anchor_weight_counts_as_rows():
    anchors = Anchors(np.array([[0.0]]), np.array([3.0]))
    *_, last = iter_cmeans(np.array([[8.0]]), anchors.points, 2.0, 5, anchors=anchors)
    assert last.centroids[0, 0] == pytest.approx(2)


def test_rows_join_only_allowed_clusters():
    points = np.array([[0.0], [1.0], [2.0], [9.0]])
    is_allowed = np.array([[1, 0, 1, 0], [0, 1, 0, 1]], dtype=bool)
    *_, last = iter_cmeans(points, points[:2], 1.5, 5, is_allowed=is_allowed)
    np.testing.assert_allclose(last.centroids, [[1], [5]])


def test_seeds_are_distinct_rows_of_their_group():
    points = np.array([[0.0], [0.0], [0.0], [1.0], [2.0], [3.0]])
    group_ids = np.array([0, 0, 0, 1, 1, 1])
    seeds = init_kmeans_plus_plus(points, group_ids, np.array([3, 2]), np.random.default_rng(0))
    assert group_ids[seeds].tolist() == [0, 1, 1]
    assert len(set(points[seeds, 0])) == 3


def test_only_optimal_pairing_gives_every_cluster_a_partner():
    distances = np.array([[1.0, 5.0], [2.0, 3.0]])
    assert pair_centroids(distances, is_one_to_one=False).tolist() == [0, 0]
    assert pair_centroids(distances, is_one_to_one=True).tolist() == [0, 1]
