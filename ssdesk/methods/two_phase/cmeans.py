"""Fuzzy c-means (Bezdek, 1981), with k-means as its limit at a fuzzifier of 1."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ssdesk.core.arrays import Bools, Floats, Ints

_BLOCK_CELLS = 1 << 15  # A block is traversed several times, so it should fit the CPU cache.
_EPSILON = 1e-200  # Replaces a distance of 0, giving that cluster a membership of 1.
_TOLERANCE = 1e-4


class CMeansIteration(NamedTuple):
    centroids: Floats  # (k, w) after the update
    masses: Floats  # (k,) the sum of u^m over the rows
    objective: float  # J_m = sum of u^m d^2, per row, before the update


class Anchors(NamedTuple):
    """Prior centroid positions, each with the weight of `weights` rows."""

    points: Floats  # (k, w)
    weights: Floats  # (k,)


def compute_memberships(squared_distances: Floats, fuzzifier: float) -> Floats:
    """Memberships u from (k, n) squared distances. Each column sums to 1."""
    min_distances = squared_distances.min(axis=0)
    if fuzzifier == 1:
        memberships = (squared_distances == min_distances).astype(np.float64)
    else:
        memberships = _apply_power(min_distances / squared_distances, 1 / (fuzzifier - 1))
    memberships /= memberships.sum(axis=0)
    return np.asarray(memberships)


def _apply_power(values: Floats, exponent: float) -> Floats:
    """Mutates `values`. Common fuzzifiers need only squares and roots, which are faster."""
    if exponent == 2:
        values *= values
    elif exponent == 1.5:
        values *= np.sqrt(values)
    elif exponent != 1:
        values **= exponent
    return values


def iter_cmeans(
    points: Floats,
    centroids: Floats,
    fuzzifier: float,
    max_iterations: int,
    *,
    is_allowed: Bools | None = None,
    anchors: Anchors | None = None,
) -> Iterator[CMeansIteration]:
    """Update `centroids` (k, w) on `points` (n, w) until the objective converges.

    `is_allowed` (k, n) restricts the clusters of each row. An empty cluster keeps its centroid.
    """
    # With rows augmented to (x, 1, |x|^2), one product gives the distances and one the sums.
    point_norms = np.einsum("ij,ij->i", points, points)
    augmented_points = np.vstack([points.T, np.ones(len(points)), point_norms])
    block_size = max(256, _BLOCK_CELLS // len(centroids))
    blocks = [slice(start, start + block_size) for start in range(0, len(points), block_size)]
    is_forbidden = None if is_allowed is None else ~is_allowed
    previous_objective = np.inf
    for _ in range(max_iterations):
        centroid_norms = np.einsum("ij,ij->i", centroids, centroids)
        augmented_centroids = np.column_stack(
            [-2 * centroids, centroid_norms, np.ones(len(centroids))]
        )
        sums = np.zeros_like(augmented_centroids)
        for block in blocks:
            squared_distances = augmented_centroids @ augmented_points[:, block]
            np.maximum(squared_distances, _EPSILON, out=squared_distances)
            if is_forbidden is not None:
                np.putmask(squared_distances, is_forbidden[:, block], np.inf)
            memberships = compute_memberships(squared_distances, fuzzifier)
            sums += _apply_power(memberships, fuzzifier) @ augmented_points[:, block].T
        objective = max(float(np.vdot(augmented_centroids, sums)), 0.0)
        weighted_sums, masses = sums[:, :-2], sums[:, -2]
        weights = masses
        if anchors is not None:
            objective += float(anchors.weights @ ((centroids - anchors.points) ** 2).sum(axis=1))
            weighted_sums = weighted_sums + anchors.weights[:, None] * anchors.points
            weights = masses + anchors.weights
        is_nonempty = weights[:, None] > _EPSILON
        centroids = np.divide(
            weighted_sums, weights[:, None], out=centroids.copy(), where=is_nonempty
        )
        yield CMeansIteration(centroids, masses, objective / len(points))
        if previous_objective - objective <= _TOLERANCE * objective:
            return
        previous_objective = objective


def init_kmeans_plus_plus(
    points: Floats, group_ids: Ints, seed_counts: Ints, rng: np.random.Generator
) -> Ints:
    """Seed row indices by k-means++, `seed_counts[g]` for each group g, vectorized over groups.

    The result is sorted by group. A group yields at most as many seeds as it has distinct rows.
    """
    min_distances = np.full(len(points), np.inf)
    weights = np.ones(len(points))
    seeds = []
    for rank in range(seed_counts.max()):
        # The argmax of weight / Exp(1) in a group samples in proportion to the weights.
        draws = weights / rng.exponential(size=len(points))
        max_draws = np.zeros(len(seed_counts))
        np.maximum.at(max_draws, group_ids, draws)
        is_group_max = (draws == max_draws[group_ids]) & (draws > 0)
        new_seeds = np.flatnonzero(is_group_max & (seed_counts[group_ids] > rank))
        seeds.append(new_seeds)
        latest_seeds = np.zeros(len(seed_counts), dtype=np.intp)
        latest_seeds[group_ids[new_seeds]] = new_seeds
        offsets = points - points[latest_seeds[group_ids]]
        min_distances = np.minimum(min_distances, np.einsum("ij,ij->i", offsets, offsets))
        weights = np.where(max_draws[group_ids] > 0, min_distances, 0.0)
    seed_indices = np.concatenate(seeds)
    return seed_indices[np.argsort(group_ids[seed_indices], kind="stable")]
