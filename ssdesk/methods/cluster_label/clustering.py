"""The clustering stage: supervised feature weighting, then PAM on a sample of the rows."""

from dataclasses import dataclass

import numpy as np

from ssdesk.core.arrays import Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.preprocessing import FeatureEncoder
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.relevance import compute_relevance
from ssdesk.core.svm import get_max_training_rows
from ssdesk.methods.cluster_label.diagnostics import MedoidHistory
from ssdesk.methods.cluster_label.model import WeightedEncoder
from ssdesk.methods.cluster_label.pam import (
    Distances,
    Partition,
    build_medoids,
    compute_distances,
    iter_best_swaps,
    iter_eager_swaps,
    refine_medoids,
)

_MAX_SAMPLE_SIZE = 2_000  # Bounds the pairwise distance matrix.
_HIGH_DIMENSION_COUNT = 150  # Above this, the sample shrinks to bound time, and is not refined.
_MIN_SAMPLE_SIZE = 600
_MAX_REFINEMENT_ROWS = 25_000
_MAX_REFINEMENT_CELLS = 2_500_000  # For the points, and for their distances to the medoids.
_MIN_RELATIVE_WEIGHT = 0.05  # Of the best column's: a column may matter only in interactions.


def compute_dimension_weights(
    dataset: EncodedDataset,
    encoder: FeatureEncoder,
    labelled_indices: Ints,
    reporter: ProgressReporter,
) -> Floats:
    """Weight each dimension by its class relevance; nearer to uniform with fewer labelled rows."""
    degrees_of_freedom = len(labelled_indices) - len(dataset.classes)
    if degrees_of_freedom < 1 or not len(encoder.source_columns):
        return np.ones(encoder.dimension_count)
    relevance = compute_relevance(dataset, labelled_indices, dataset.y[labelled_indices], reporter)
    explained_variance = relevance[encoder.source_columns] ** 2
    min_weight = _MIN_RELATIVE_WEIGHT * explained_variance.max()
    squared_weights = explained_variance + 1 / degrees_of_freedom + min_weight
    return np.asarray(np.sqrt(squared_weights / squared_weights.mean()))


@dataclass(frozen=True, eq=False)
class Clustering:
    """The medoids, and the row sample that the later stages use."""

    medoids: Floats  # (k, w)
    row_indices: Ints  # (m,)
    points: Floats  # (m, w)
    distances: Distances  # (m, m)


def get_sample_size(dataset: EncodedDataset, encoder: FeatureEncoder) -> int:
    scale = min(1, _HIGH_DIMENSION_COUNT / encoder.dimension_count) ** 0.5
    row_budget = max(_MIN_SAMPLE_SIZE, int(_MAX_SAMPLE_SIZE * scale))
    return min(len(dataset.y), row_budget, get_max_training_rows(encoder.dimension_count))


def find_clusters(
    dataset: EncodedDataset,
    encoder: WeightedEncoder,
    cluster_count: int,
    is_eager: bool,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> tuple[Clustering, MedoidHistory]:
    """PAM on all rows or, above `get_sample_size`, on a sample whose medoids are then refined."""
    sample_size = get_sample_size(dataset, encoder.encoder)
    dimension_count = encoder.encoder.dimension_count
    refinement_size = 0
    if dimension_count <= _HIGH_DIMENSION_COUNT:
        row_budget = _MAX_REFINEMENT_CELLS // max(cluster_count, dimension_count)
        refinement_size = min(_MAX_REFINEMENT_ROWS, row_budget)
    refinement_indices = sample_indices(len(dataset.y), max(sample_size, refinement_size), rng)
    refinement_points = encoder.transform_rows(
        dataset.values, refinement_indices, reporter.create_subrange(0, 0)
    )
    sampled_indices = sample_indices(len(refinement_indices), sample_size, rng)
    is_subsampled = sample_size < len(refinement_indices)
    points = refinement_points[sampled_indices] if is_subsampled else refinement_points
    reporter.report_progress(0, "Measuring distances")
    distances = compute_distances(points, points)
    reporter.report_progress(0, "Placing the medoids")
    history = MedoidHistory(dataset, points, encoder.transform)

    build_reporter = reporter.create_subrange(0, 0.15)
    for medoids, cost in build_medoids(distances, cluster_count):
        create_snapshot = history.record_step(points[medoids], cost / sample_size)
        build_reporter.report_progress(
            len(medoids) / cluster_count, "Placing the medoids", create_snapshot
        )

    partition = Partition(medoids, distances[:, medoids])
    iter_swaps = iter_eager_swaps if is_eager else iter_best_swaps
    swap_reporter = reporter.create_subrange(0.15, 0.5)
    for fraction in iter_swaps(partition, distances):
        create_snapshot = history.record_step(
            points[partition.medoids], partition.cost / sample_size
        )
        swap_reporter.report_progress(fraction, "Moving the medoids", create_snapshot)

    medoids = sampled_indices[partition.medoids]
    if is_subsampled:
        for fraction, best in refine_medoids(refinement_points, medoids, rng):
            medoids = best.medoids
            create_snapshot = history.record_step(
                refinement_points[medoids], best.cost / len(refinement_indices), is_refinement=True
            )
            reporter.report_progress(
                0.5 + fraction / 2, "Refining the medoids on more rows", create_snapshot
            )
    row_indices = refinement_indices[sampled_indices]
    return Clustering(refinement_points[medoids], row_indices, points, distances), history
