"""Detection of a shift between the labelled and the unlabelled rows, by maximum mean discrepancy.

A shift is followed only if moving the labelled rows by it makes the two parts alike. Other class
priors, or labels drawn from one region of the table, are no reason to move a centroid.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from ssdesk.core.arrays import Floats, Ints, sample_indices
from ssdesk.core.dataset import sample_by_class
from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.grouping import build_membership_matrix
from ssdesk.methods.two_phase.cmeans import init_kmeans_plus_plus, iter_cmeans
from ssdesk.methods.two_phase.prototypes import assign_within_classes, pair_centroids

_MAX_LABELLED_ROWS, _MAX_UNLABELLED_ROWS = 200, 300
_MIN_UNLABELLED_ROWS = 30
_MAX_CLASS_COUNT = 50
_MIN_BANDWIDTH = 1e-18
# Discrepancies are in multiples of the squared MMD that sampling noise alone is expected to give.
_MIN_DISCREPANCY = 3.5
_MAX_UNEXPLAINED_FRACTION = 0.35
_MIN_RECLUSTERING_GAIN = 1.0
_MIN_SEPARABLE_ACCURACY = 0.9
_MAX_NEIGHBOUR_DISTANCE_RATIO = 0.8
_MAX_SPREAD_RATIO = 1.4
_MAX_NOISE_INFLATION = 2
_BOUNDARY_WIDTH = 0.3  # 0 is the boundary and 1 a centroid.
_MAX_BOUNDARY_FRACTION = 0.05
_RESTART_COUNT = 6
_RESTART_ITERATIONS = 15


class CentroidShift(NamedTuple):
    """Where the unlabelled centroids start."""

    centroids: Floats
    # True: the labelled centroids plus one offset. False: seeds, whose classes come from pairing.
    is_translation: bool


def estimate_shift(
    labelled_points: Floats,
    y: Ints,
    unlabelled_points: Floats,
    centroids: Floats,
    cluster_classes: Ints,
    numeric_projector: Floats,
    fuzzifier: float,
) -> CentroidShift | None:
    """Test one offset for all clusters, then one per cluster. None means no shift to follow.

    `numeric_projector` (w, w) removes the dimensions of categories and texts from an offset.
    """
    is_testable = len(unlabelled_points) >= _MIN_UNLABELLED_ROWS and y.max() < _MAX_CLASS_COUNT
    if not (is_testable and numeric_projector.any()):
        return None
    rng = np.random.default_rng(0)  # The test does not change the fit's random draws.
    offset = unlabelled_points.mean(axis=0) - labelled_points.mean(axis=0)
    labelled_indices = sample_by_class(y, _MAX_LABELLED_ROWS, rng)
    points, y = labelled_points[labelled_indices], y[labelled_indices]
    if points.var(axis=0).sum() < _MIN_BANDWIDTH:
        return None
    sample = unlabelled_points[sample_indices(len(unlabelled_points), _MAX_UNLABELLED_ROWS, rng)]
    compute_discrepancy = _create_discrepancy_function(points, y, sample)
    initial_discrepancy = compute_discrepancy(points)
    if initial_discrepancy < _MIN_DISCREPANCY:
        return None
    offset = offset @ numeric_projector
    shift, moved_points = CentroidShift(centroids + offset, True), points + offset
    discrepancy = compute_discrepancy(moved_points)
    nearest_classes = cluster_classes[compute_squared_distances(points, centroids).argmin(axis=1)]
    # Unsupervised clusters stand for classes only where both parts have separate clusters.
    if (nearest_classes == y).mean() >= _MIN_SEPARABLE_ACCURACY:
        seeds, free_centroids = _cluster_freely(sample, shift.centroids, fuzzifier, rng)
        if len(seeds) == len(centroids) and _are_clusters_separate(sample, free_centroids):
            distances = np.sqrt(compute_squared_distances(centroids, free_centroids))
            offsets = free_centroids[pair_centroids(distances, is_one_to_one=True)] - centroids
            cluster_ids = assign_within_classes(points, y, centroids, cluster_classes)
            paired_points = points + (offsets @ numeric_projector)[cluster_ids]
            paired_discrepancy = compute_discrepancy(paired_points)
            if paired_discrepancy < discrepancy - _MIN_RECLUSTERING_GAIN:
                shift, moved_points = CentroidShift(seeds, False), paired_points
                discrepancy = paired_discrepancy
    # A discrepancy of 1 is noise, which no shift could explain.
    is_explained = discrepancy - 1 < _MAX_UNEXPLAINED_FRACTION * (initial_discrepancy - 1)
    return shift if is_explained and not _is_biased_sample(points, moved_points, sample) else None


def _is_biased_sample(points: Floats, moved_points: Floats, unlabelled_points: Floats) -> bool:
    """Whether the labelled `points` look like a selection from the unlabelled distribution.

    Such points are narrower along the apparent shift, or have close unlabelled neighbours already.
    """
    direction = (moved_points - points).mean(axis=0)
    labelled_spread, unlabelled_spread = (
        np.abs((each - each.mean(axis=0)) @ direction).mean()
        for each in (moved_points, unlabelled_points)
    )
    initial_distance, moved_distance = (
        np.quantile(np.sqrt(compute_squared_distances(each, unlabelled_points).min(axis=1)), 0.75)
        for each in (points, moved_points)
    )
    return bool(
        unlabelled_spread > _MAX_SPREAD_RATIO * labelled_spread
        or moved_distance >= _MAX_NEIGHBOUR_DISTANCE_RATIO * initial_distance
    )


def _are_clusters_separate(points: Floats, centroids: Floats) -> bool:
    """Whether few points lie near the boundary between their two nearest centroids."""
    squared_distances = compute_squared_distances(points, centroids)
    nearest_indices = squared_distances.argsort(axis=1)[:, :2]
    first, second = np.take_along_axis(squared_distances, nearest_indices, axis=1).T
    separations = compute_squared_distances(centroids, centroids)[*nearest_indices.T]
    is_near_boundary = second - first <= _BOUNDARY_WIDTH * separations
    return bool(is_near_boundary.mean() <= _MAX_BOUNDARY_FRACTION)


def _create_discrepancy_function(
    labelled_points: Floats, y: Ints, unlabelled_points: Floats
) -> Callable[[Floats], float]:
    """Maps moved labelled points to their discrepancy, under the best-fitting class priors."""
    bandwidth = labelled_points.var(axis=0).sum()
    class_counts = np.bincount(y)
    class_means = build_membership_matrix(y, len(class_counts)).toarray() / class_counts[:, None]

    def compute_kernel(left: Floats, right: Floats) -> Floats:
        centre = left.mean(axis=0)  # Far from the origin, the distances would lose their precision.
        exponents = compute_squared_distances(left - centre, right - centre) / -bandwidth
        return np.asarray(np.exp(exponents.clip(-30, 0).astype(np.float32)))

    unlabelled_similarity = compute_kernel(unlabelled_points, unlabelled_points).mean()

    def compute_discrepancy(points: Floats) -> float:
        gram = class_means @ compute_kernel(points, points) @ class_means.T
        cross = class_means @ compute_kernel(points, unlabelled_points).mean(axis=1)
        # Least squares on the simplex: the last equation makes the priors sum to 1.
        factor = np.linalg.cholesky(gram + 1e-4 * np.eye(len(gram)))
        priors = nnls(
            np.vstack([factor.T, np.full(len(gram), 100)]),
            np.append(np.linalg.solve(factor, cross), 100),
        )[0]
        squared_mmd = priors @ gram @ priors - 2 * priors @ cross + unlabelled_similarity
        # Each class's variance in the kernel's space, with the overall one as a prior row.
        variance = 1 - unlabelled_similarity
        class_variances = 1 - np.diag(gram) + variance / class_counts
        # Without the bound, a shift could hide in the noise of a class with few labels.
        noise = min(
            priors**2 @ (class_variances / class_counts),
            _MAX_NOISE_INFLATION * class_counts @ class_variances / len(y) ** 2,
        )
        noise += variance / len(unlabelled_points)
        return float(squared_mmd / (noise + 1e-12))

    return compute_discrepancy


def _cluster_freely(
    points: Floats, initial_centroids: Floats, fuzzifier: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The seeds and final centroids of the best c-means run, of several."""
    group_ids, seed_counts = np.zeros(len(points), np.intp), np.array([len(initial_centroids)])
    starts = [initial_centroids] + [
        points[init_kmeans_plus_plus(points, group_ids, seed_counts, rng)]
        for _ in range(_RESTART_COUNT)
    ]
    results = [
        list(iter_cmeans(points, each, fuzzifier, _RESTART_ITERATIONS))[-1] for each in starts
    ]
    index = int(np.argmin([result.objective for result in results]))
    return starts[index], results[index].centroids
