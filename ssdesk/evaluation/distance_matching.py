"""Nearest-neighbour distance matching (Milà et al., 2022), for cross-validation folds.

A validation row should be as far from the training rows as an unlabelled row is from the labelled
ones. Repeated patients or customers are closer, so they are grouped, and a group shares a fold.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ssdesk.core.arrays import Floats, Ints, iter_row_blocks, sample_indices
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.preprocessing import fit_feature_encoder
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.significance import compute_rank_sum
from ssdesk.methods.expansion import create_distance_expansion, expand_dataset

type Points = NDArray[Any]  # Single precision.

MIN_GROUP_COUNT = 8  # Fewer groups are a few sites, which say little about the other sites.
MIN_COMPARED_ROWS = 10

_MAX_DIMENSION_COUNT = 256  # Wider tables are reduced by a random projection.
_MAX_QUERY_COUNT = 400
_MAX_MATCHED_ROWS = 8_000  # The neighbour graph takes quadratic time.
_NEIGHBOUR_COUNT = 8
_MIN_Z_SCORE = 3.5
_MAX_MATCHED_AUC = 0.55
_MAX_GROUP_FRACTION = 0.25
_RADIUS_QUANTILES = np.linspace(0.02, 0.5, 9)
_STAGE = "Planning the folds"


def compute_distance_points(dataset: EncodedDataset, reporter: ProgressReporter) -> Points:
    """The rows as label-free points, in which a later date or a new merchant is not far."""
    dataset = expand_dataset(dataset, create_distance_expansion(dataset.features))
    encoder = fit_feature_encoder(dataset, clip=True, reporter=reporter.create_subrange(0, 0.5))
    width, projection = encoder.dimension_count, None
    if width > _MAX_DIMENSION_COUNT:
        shape = width, _MAX_DIMENSION_COUNT
        projection = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    points = np.empty((len(dataset.y), min(width, _MAX_DIMENSION_COUNT)), dtype=np.float32)
    for block in iter_row_blocks(len(points), max(width, dataset.values.shape[1])):
        reporter.report_progress(0.5 + block.start / len(points) / 2, _STAGE)
        encoded = encoder.transform(dataset.values[block]).clip(-1e3, 1e3).astype(np.float32)
        points[block] = encoded if projection is None else encoded @ projection
    return points


def normalize_points(points: Points) -> Points:
    """Centred unit vectors. By cosine similarity, no central row is everyone's neighbour."""
    centred = points - points.mean(axis=0)
    return np.asarray(centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9))


def merge_groups(first_ids: Ints, second_ids: Ints) -> Ints:
    """The connected components of rows that share an id in either grouping."""
    offset = int(first_ids.max()) + 1
    node_count = offset + int(second_ids.max()) + 1
    return _find_components(first_ids, offset + second_ids, node_count)[first_ids]


def has_repeated_keys(labelled_keys: Floats, unlabelled_keys: Floats) -> bool:
    """Whether labelled rows share a key with each other far more often than with unlabelled rows.

    NaN equals no key.
    """
    keys, counts = np.unique(labelled_keys, return_counts=True, equal_nan=False)
    if len(keys) < MIN_GROUP_COUNT or counts.max() > _MAX_GROUP_FRACTION * len(labelled_keys):
        return False
    repeated_count = counts[counts > 1].sum()
    labelled_rate = repeated_count / len(labelled_keys)
    unlabelled_rate = np.isin(unlabelled_keys, keys).mean()
    # A random sample has equal rates. Keys repeat in pairs, which doubles the variance.
    noise = _MIN_Z_SCORE * np.sqrt(2 * max(unlabelled_rate, 0.02) / len(labelled_keys))
    return bool(labelled_rate > max(3 * unlabelled_rate, unlabelled_rate + noise, 0.2))


def match_neighbour_distances(
    labelled: Points,
    unlabelled: Points,
    scored_indices: Ints,
    group_ids: Ints,
    reporter: ProgressReporter,
) -> tuple[Ints, bool]:
    """Merge `group_ids` by single linkage, at the least radius that matches the distances.

    Also returns whether they match. If no radius gives many small groups, the labelled rows lie
    in one region, and `group_ids` are returned unchanged.
    """
    if min(len(scored_indices), len(unlabelled)) < MIN_COMPARED_ROWS or not np.ptp(group_ids):
        return group_ids, True
    rng = np.random.default_rng(0)
    query_indices = sample_indices(scored_indices, _MAX_QUERY_COUNT, rng)
    unlabelled = unlabelled[sample_indices(len(unlabelled), 2 * _MAX_QUERY_COUNT, rng)]
    targets = _find_nearest_distances(unlabelled, labelled, None, reporter)

    def compare_distances(ids: Ints) -> tuple[float, float]:
        exclusions = ids[query_indices], ids
        distances = _find_nearest_distances(labelled[query_indices], labelled, exclusions, reporter)
        return compute_rank_sum(targets, distances)

    # Two rows are often each other's neighbours, which inflates the variance by up to 2.
    if compare_distances(group_ids)[1] < _MIN_Z_SCORE * np.sqrt(1.5):
        return group_ids, True
    if len(labelled) > _MAX_MATCHED_ROWS:
        return group_ids, False
    neighbours, distances = _find_neighbours(labelled, reporter)
    for radius in np.quantile(targets, _RADIUS_QUANTILES):
        rows, ranks = np.nonzero(distances < radius)
        linked_ids = _find_components(rows, neighbours[rows, ranks], len(labelled))
        merged_ids = merge_groups(group_ids, linked_ids)
        sizes = np.unique_counts(merged_ids[scored_indices]).counts
        if sizes.max() > _MAX_GROUP_FRACTION * len(scored_indices) or len(sizes) < MIN_GROUP_COUNT:
            break
        # The groups are the sample, so a smaller number of them leaves more to chance.
        if compare_distances(merged_ids)[0] < _MAX_MATCHED_AUC + 0.3 / np.sqrt(len(sizes)):
            return merged_ids, True
    return group_ids, False


def _find_components(sources: Ints, targets: Ints, node_count: int) -> Ints:
    graph = coo_array((np.ones(len(sources)), (sources, targets)), shape=(node_count, node_count))
    return np.asarray(connected_components(graph, directed=False)[1], dtype=np.intp)


def _find_nearest_distances(
    queries: Points,
    points: Points,
    group_ids: tuple[Ints, Ints] | None,
    reporter: ProgressReporter,
) -> Floats:
    """Squared. With the `group_ids` of both, a query ignores the points of its own group."""
    nearest = np.full(len(queries), np.inf)
    for block in iter_row_blocks(len(points), len(queries)):
        reporter.report_progress(0, _STAGE)
        distances = compute_squared_distances(queries, points[block])
        if group_ids is not None:
            distances[group_ids[0][:, None] == group_ids[1][block]] = np.inf
        nearest = np.minimum(nearest, distances.min(axis=1))
    return nearest.round(3)  # Rounding errors must not break ties between equal rows.


def _find_neighbours(points: Points, reporter: ProgressReporter) -> tuple[Ints, Floats]:
    """The indices and squared distances of each point's nearest points, itself included."""
    shape = len(points), _NEIGHBOUR_COUNT
    indices, distances = np.empty(shape, dtype=np.intp), np.empty(shape)
    for block in iter_row_blocks(len(points), len(points)):
        reporter.report_progress(0, _STAGE)
        all_distances = compute_squared_distances(points[block], points)
        indices[block] = all_distances.argpartition(_NEIGHBOUR_COUNT)[:, :_NEIGHBOUR_COUNT]
        distances[block] = np.take_along_axis(all_distances, indices[block], axis=1)
    return indices, distances.round(3)
