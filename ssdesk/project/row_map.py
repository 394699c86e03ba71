"""The two-dimensional map of a run's rows. It is computed when it is drawn, and never stored."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ssdesk.core.arrays import UNLABELLED, Floats, Ints, iter_row_blocks, sample_indices
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.distances import augment_left_operand, augment_right_operand
from ssdesk.core.parallel import limit_native_threads
from ssdesk.core.pca import MAX_MAP_ROWS
from ssdesk.core.preprocessing import FeatureEncoder, fit_feature_encoder
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.tsne import compute_layout
from ssdesk.methods.cluster_label.clustering import compute_dimension_weights
from ssdesk.methods.expansion import create_distance_expansion, expand_dataset, expand_values
from ssdesk.project.project import Project
from ssdesk.project.runs import Run

_MAX_MAP_CELLS = 4_000_000
_MAX_DIMENSION_COUNT = 256  # Only the most relevant dimensions are compared.


@dataclass(frozen=True, eq=False)
class RowMap:
    """A dot for each row of a sample, and the space in which other rows are compared with them."""

    row_indices: Ints  # (dots,), ascending
    positions: Floats  # (dots, 2)
    encoder: FeatureEncoder
    dimension_indices: Ints  # Of the encoder's output.
    dimension_weights: Floats
    points: Floats  # The distinct points of the sample.
    point_indices: Ints  # (dots,), into `points`


@limit_native_threads()
def compute_row_map(
    project: Project, run: Run, reporter: ProgressReporter = NULL_REPORTER
) -> RowMap:
    """Lay out a sample of the rows, with each dimension weighted by its class relevance.

    Raises UserError if the table's columns can no longer be encoded as they were for `run`.
    """
    row_indices = _sample_rows(run)
    frame = project.table.to_frame(feature.name for feature in run.predictor.features)
    predictor, values = run.predictor.encode_rows(
        frame.take(row_indices), reporter.create_subrange(0, 0.3)
    )
    y = run.given[row_indices].astype(np.intp)
    dataset = expand_dataset(
        EncodedDataset(predictor.features, values, y, run.classes),
        create_distance_expansion(predictor.features),
    )
    encoder = fit_feature_encoder(dataset, clip=True)
    weights = compute_dimension_weights(dataset, encoder, dataset.labelled_indices, NULL_REPORTER)
    dimension_indices = np.argsort(-weights, kind="stable")[:_MAX_DIMENSION_COUNT]
    weights = weights[dimension_indices]
    points = encoder.transform(dataset.values)[:, dimension_indices] * weights
    point_indices = pd.factorize(np.array([point.tobytes() for point in points], dtype=object))[0]
    points = points[np.unique(point_indices, return_index=True)[1]]
    positions = compute_layout(points, point_indices, reporter.create_subrange(0.3, 1))
    return RowMap(
        row_indices, positions, encoder, dimension_indices, weights, points, point_indices
    )


@limit_native_threads()
def assign_rows_to_dots(
    project: Project, run: Run, row_map: RowMap, reporter: ProgressReporter = NULL_REPORTER
) -> Ints:
    """Per row of the table, the index of its own dot, or else that of the most similar row."""
    encoding_reporter, reporter = project.split_progress(reporter)
    predictor, values = project.encode_rows(run.predictor, reporter=encoding_reporter)
    expansion, row_count = create_distance_expansion(predictor.features), len(values)
    right_operand = augment_right_operand(row_map.points).astype(np.float32)
    nearest = np.empty(row_count, np.intp)
    for chunk in iter_row_blocks(row_count, row_map.encoder.dimension_count):
        points = row_map.encoder.transform(
            expand_values(expansion, predictor.features, values[chunk])
        )
        points = points[:, row_map.dimension_indices] * row_map.dimension_weights
        left_operand = augment_left_operand(points).astype(np.float32)
        for block in iter_row_blocks(len(points), len(row_map.points)):
            reporter.report_progress((chunk.start + block.start) / row_count, "Locating the rows")
            nearest[chunk][block] = (left_operand[block] @ right_operand).argmin(axis=1)
    # The rows that are nearest to a repeated point are spread over all its dots.
    counts = np.bincount(row_map.point_indices)
    ranks = (np.cumsum(counts) - counts)[nearest] + np.arange(row_count) % counts[nearest]
    dot_indices: Ints = np.argsort(row_map.point_indices, kind="stable")[ranks]
    dot_indices[row_map.row_indices] = np.arange(len(row_map.row_indices))
    return dot_indices


def _sample_rows(run: Run) -> Ints:
    """Up to a quarter of the sample is labelled rows, or more if the others are too few."""
    rng, is_labelled = np.random.default_rng(0), run.given != UNLABELLED
    dimension_count = run.ood_detector.encoder.dimension_count
    sample_size = max(100, min(MAX_MAP_ROWS, _MAX_MAP_CELLS // dimension_count))
    unlabelled_indices = np.flatnonzero(~is_labelled)
    label_count = max(sample_size // 4, sample_size - len(unlabelled_indices))
    labelled_indices = sample_indices(np.flatnonzero(is_labelled), label_count, rng)
    unlabelled_indices = sample_indices(
        unlabelled_indices, sample_size - len(labelled_indices), rng
    )
    return np.sort(np.concatenate([labelled_indices, unlabelled_indices]))
