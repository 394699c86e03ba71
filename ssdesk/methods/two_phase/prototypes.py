"""Nearest-prototype classification: per-class clustering, centroid pairing and Gaussian votes.

The prototype count and the variances are chosen by cross-validation. PairedClusters is the fitted
model of the two-phase method.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ssdesk.core.arrays import Floats, Ints, iter_row_blocks
from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.grouping import build_membership_matrix
from ssdesk.core.preprocessing import FeatureEncoder
from ssdesk.core.serialization import serializable, stored
from ssdesk.core.splitting import assign_stratified_folds
from ssdesk.methods.two_phase.cmeans import CMeansIteration, init_kmeans_plus_plus, iter_cmeans

_CLUSTER_COUNT_GRID = (1, 2, 4, 8, 16, 32)
_VARIANCE_SCALE_GRID = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0)
_MAX_CLUSTER_COUNT = 200
_PRIOR_ROW_COUNT = 4
_DOUBLING_PENALTY = 1.08
_EARLY_STOP_FACTOR = 8  # The search ends after three doublings without a gain.
_FOLD_COUNT = 5
_SEARCH_ITERATIONS = 5
_MIN_VARIANCE_FRACTION = 0.02  # Of the total variance: a singleton cluster has variance 0.
_MAX_WHITENED_DIMENSIONS = 500  # The eigendecomposition is cubic.
_MIN_SHRINKAGE, _SHRINKAGE_ROWS = 0.05, 10


class PrototypeConfig(NamedTuple):
    clusters_per_class: int  # For a class of average size.
    has_cluster_variances: bool
    variance_scale: float  # Multiplies the clusters' variances.


def fit_whitening(points: Floats, y: Ints) -> Floats | None:
    """The invertible (w, w) map that whitens the shrunk within-class covariance.

    Distances after it are Mahalanobis distances, in which a direction that varies within the
    classes counts less. With few rows it approaches a rotation. None is the identity.
    """
    class_counts = np.bincount(y)
    class_sums = build_membership_matrix(y, len(class_counts)) @ points
    residuals = points - class_sums[y] / class_counts[y, None]
    if not 1 < points.shape[1] <= _MAX_WHITENED_DIMENSIONS or np.abs(residuals).max() < 1e-9:
        return None
    eigenvalues, eigenvectors = np.linalg.eigh(residuals.T @ residuals)
    eigenvalues *= eigenvalues.sum() / (eigenvalues @ eigenvalues)
    shrinkage = _MIN_SHRINKAGE + _SHRINKAGE_ROWS / (len(y) - np.count_nonzero(class_counts))
    return np.asarray(eigenvectors * np.sqrt((1 + shrinkage) / (eigenvalues + shrinkage)))


def apply_whitening(points: Floats, whitening: Floats | None) -> Floats:
    return points if whitening is None else points @ whitening


def invert_whitening(points: Floats, whitening: Floats | None) -> Floats:
    """Uses that the columns of `whitening` are orthogonal."""
    return points if whitening is None else points / (whitening**2).sum(axis=0) @ whitening.T


def start_per_class_cmeans(
    points: Floats,
    y: Ints,
    clusters_per_class: int,
    fuzzifier: float,
    max_iterations: int,
    rng: np.random.Generator,
) -> tuple[Ints, Iterator[CMeansIteration]]:
    """Return each cluster's class, and the iterations of c-means run within every class."""
    sqrt_sizes = np.sqrt(np.bincount(y))
    seed_counts = np.maximum(
        1, np.rint(clusters_per_class * sqrt_sizes / sqrt_sizes[sqrt_sizes > 0].mean())
    ).astype(np.intp)
    if clusters_per_class <= 1:
        seed_counts = np.ones_like(seed_counts)
    seeds = init_kmeans_plus_plus(points, y, seed_counts, rng)
    is_allowed = y[seeds, None] == y
    return y[seeds], iter_cmeans(
        points, points[seeds], fuzzifier, max_iterations, is_allowed=is_allowed
    )


def assign_within_classes(
    points: Floats, y: Ints, centroids: Floats, cluster_classes: Ints
) -> Ints:
    """Each row's nearest cluster among those of its own class."""
    squared_distances = compute_squared_distances(points, centroids)
    return np.asarray(
        np.where(y[:, None] == cluster_classes, squared_distances, np.inf).argmin(axis=1)
    )


def fit_cluster_gaussians(
    points: Floats,
    centroids: Floats,
    cluster_ids: Ints,
    cluster_classes: Ints,
    class_weights: Floats,
    has_cluster_variances: bool,
) -> tuple[Floats, Floats]:
    """Fit an isotropic Gaussian per cluster; return the log peak densities and the variances.

    A class's weight is divided among its clusters by size. With `has_cluster_variances`, each
    cluster has its own variance, shrunk towards the pooled variance when it has few rows.
    """
    sizes = np.bincount(cluster_ids, minlength=len(centroids))
    smoothed_sizes = sizes + 0.5
    class_sizes = np.bincount(cluster_classes, smoothed_sizes)
    log_peaks = np.log(
        smoothed_sizes / class_sizes[cluster_classes] * class_weights[cluster_classes]
    )
    axis_variances = points.var(axis=0)
    if not axis_variances.any():
        return log_peaks, np.ones(len(sizes))
    # The participation ratio: dimensions with negligible variance do not count.
    effective_dimensions = 1 / np.sum((axis_variances / axis_variances.sum()) ** 2)
    squared_errors = ((points - centroids[cluster_ids]) ** 2).sum(axis=1)
    error_sums = np.bincount(cluster_ids, squared_errors, len(sizes))
    min_variance = _MIN_VARIANCE_FRACTION * axis_variances.sum()
    pooled_variance = max(error_sums.sum() / max(1, len(points) - len(sizes)), min_variance)
    ratios = np.ones(len(sizes))
    if has_cluster_variances:
        degrees_of_freedom = np.maximum(sizes - 1, 0)
        ratios = (error_sums / pooled_variance + _PRIOR_ROW_COUNT) / (
            degrees_of_freedom + _PRIOR_ROW_COUNT
        )
    variances = ratios * pooled_variance / effective_dimensions
    return log_peaks - effective_dimensions / 2 * np.log(ratios), variances


def compute_cluster_votes(
    squared_distances: Floats, log_peaks: Floats, variances: Floats
) -> Floats:
    """Gaussian densities from (n, k) squared distances, scaled to a row maximum of 1."""
    log_votes = log_peaks - squared_distances / (2 * variances)
    log_votes -= log_votes.max(axis=1, keepdims=True)
    # Exponentials that underflow are many times slower to compute.
    return np.exp(log_votes.clip(-60, 0, out=log_votes), out=log_votes)


def select_prototype_config(
    points: Floats,
    y: Ints,
    class_weights: Floats,
    clusters_per_class: int | None,
    fuzzifier: float,
    rng: np.random.Generator,
    report_progress: Callable[[float], None],
) -> PrototypeConfig:
    """Grid search for the cluster count and variances with the least cross-validated Brier loss.

    `points` are not yet whitened: each fold fits its own whitening.
    """
    class_sizes = np.bincount(y, minlength=len(class_weights))
    is_scored = class_sizes[y] > 1
    if is_scored.sum() < 2 * _FOLD_COUNT:
        return PrototypeConfig(clusters_per_class or 1, False, 1.0)
    max_count = max(1, min(_MAX_CLUSTER_COUNT, len(y) // 2) // len(class_sizes))
    cluster_counts = (
        [clusters_per_class]
        if clusters_per_class
        else [cluster_count for cluster_count in _CLUSTER_COUNT_GRID if cluster_count <= max_count]
    )
    fold_ids = np.where(is_scored, assign_stratified_folds(y, _FOLD_COUNT, rng), -1)
    row_weights = class_weights[y] / class_sizes[y]
    folds = []
    for fold in range(_FOLD_COUNT):
        report_progress(0)
        is_validation = fold_ids == fold
        whitening = fit_whitening(points[~is_validation], y[~is_validation])
        folds.append((is_validation, apply_whitening(points, whitening)))
    losses: dict[PrototypeConfig, float] = {}
    for step, cluster_count in enumerate(cluster_counts):
        for is_validation, fold_points in folds:
            report_progress(step / len(cluster_counts))
            train_points, y_train = fold_points[~is_validation], y[~is_validation]
            cluster_classes, iterations = start_per_class_cmeans(
                train_points, y_train, cluster_count, fuzzifier, _SEARCH_ITERATIONS, rng
            )
            centroids = list(iterations)[-1].centroids
            cluster_ids = assign_within_classes(train_points, y_train, centroids, cluster_classes)
            squared_distances = compute_squared_distances(fold_points[is_validation], centroids)
            for has_cluster_variances in (False, True):
                log_peaks, variances = fit_cluster_gaussians(
                    train_points,
                    centroids,
                    cluster_ids,
                    cluster_classes,
                    class_weights,
                    has_cluster_variances,
                )
                for variance_scale in _VARIANCE_SCALE_GRID:
                    votes = compute_cluster_votes(
                        squared_distances, log_peaks, variance_scale * variances
                    )
                    residuals = aggregate_class_probabilities(
                        votes, cluster_classes, len(class_sizes)
                    )
                    residuals[np.arange(len(residuals)), y[is_validation]] -= 1
                    loss = row_weights[is_validation] @ (residuals**2).sum(axis=1)
                    config = PrototypeConfig(cluster_count, has_cluster_variances, variance_scale)
                    losses[config] = losses.get(config, 1e-3) + loss
        # Penalize each doubling: fewer clusters have less variance and are easier to interpret.
        best_config = min(
            losses,
            key=lambda each: losses[each] * _DOUBLING_PENALTY ** np.log2(each.clusters_per_class),
        )
        if cluster_count >= _EARLY_STOP_FACTOR * best_config.clusters_per_class:
            break
    return best_config


def aggregate_class_probabilities(
    cluster_votes: Floats, cluster_classes: Ints, class_count: int, reduction: np.ufunc = np.add
) -> Floats:
    """Reduce (n, k) votes to (n, class_count) probabilities. `cluster_classes` must be sorted."""
    present_classes, starts = np.unique(cluster_classes, return_index=True)
    probabilities = np.zeros((len(cluster_votes), class_count))
    probabilities[:, present_classes] = reduction.reduceat(cluster_votes, starts, axis=1)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def pair_centroids(distances: Floats, is_one_to_one: bool) -> Ints:
    """Match each unlabelled centroid (row of `distances`) to a labelled one (column)."""
    if is_one_to_one:
        return np.asarray(linear_sum_assignment(distances**2)[1], dtype=np.intp)
    return np.asarray(distances.argmin(axis=1))


@serializable("paired-clusters", eq=False)
class PairedClusters:
    """The centroids of the unlabelled rows, sorted by the class of their labelled partners."""

    columns: Ints = stored("columns")
    encoder: FeatureEncoder = stored("encoder")  # Of those columns.
    centroids: Floats = stored("centroids")  # (k, w)
    cluster_classes: Ints = stored("cluster_classes")  # (k,)
    log_peaks: Floats = stored("log_peaks")  # (k,) log of the vote at the centroid
    variances: Floats = stored("variances")  # (k,)
    class_count: int = stored("class_count")
    # Whether a class's score is the sum of its clusters' votes, or their maximum.
    sums_votes: bool = stored("sums_votes")
    # (w, w), from encoded points to the space of `centroids`. None is the identity.
    whitening: Floats | None = stored("whitening", default=None)

    def _iter_votes(self, values: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield each row block with its cluster votes and class probabilities."""
        reduction = np.add if self.sums_votes else np.maximum
        for block in iter_row_blocks(len(values), 4 * max(self.centroids.shape)):
            points = self.encoder.transform(values[block, self.columns])
            points = apply_whitening(points, self.whitening)
            squared_distances = compute_squared_distances(points, self.centroids)
            votes = compute_cluster_votes(squared_distances, self.log_peaks, self.variances)
            probabilities = aggregate_class_probabilities(
                votes, self.cluster_classes, self.class_count, reduction
            )
            yield block, votes, probabilities

    def predict_proba(self, values: Floats) -> Floats:
        result = np.empty((len(values), self.class_count))
        for block, _, probabilities in self._iter_votes(values):
            result[block] = probabilities
        return result

    def assign_groups(self, values: Floats) -> Ints:
        """For each row, the cluster with the highest vote within the predicted class."""
        result = np.empty(len(values), dtype=np.intp)
        for block, votes, probabilities in self._iter_votes(values):
            is_predicted_class = probabilities.argmax(axis=1)[:, None] == self.cluster_classes
            result[block] = (votes * is_predicted_class).argmax(1)
        return result
