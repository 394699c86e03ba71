"""Novel class discovery: a group of similar rows that holds no labelled row."""

import numpy as np

from ssdesk.core.arrays import Bools, Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset, sample_labelled
from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.evaluation.distance_matching import compute_distance_points, normalize_points

_MAX_ROW_COUNT = 2_000  # Of the labelled rows, and of the unlabelled ones.
_MAX_CELL_COUNT = 1_000_000
_CENTRE_COUNT = 300
_MIN_GROUP_SIZE = 10
_MAX_EXAMPLE_COUNT = 30
# A uniform sample misses a given group with probability exp(-the labels that it should hold).
_MIN_EXPECTED_LABELS = 13
_MIN_SEPARATION = 4  # Of squared distances: to the nearest label, over those within the group.


@serializable("unlabelled-group", eq=False)
class UnlabelledGroup:
    row_count: int = stored("row_count")  # Estimated from a sample.
    example_indices: Ints = stored("example_indices")  # The most typical first.


def find_unlabelled_group(
    dataset: EncodedDataset, is_outlier: Bools, efficiency: float, reporter: ProgressReporter
) -> UnlabelledGroup | None:
    """The largest group that is too large to lack labels by chance, or that lies far from all.

    `is_outlier` marks the table's out-of-distribution rows. `efficiency` is the fraction of labels
    that are independent of each other.
    """
    rng = np.random.default_rng(0)
    sample_size = int(np.clip(_MAX_CELL_COUNT // dataset.values.shape[1], 100, _MAX_ROW_COUNT))
    labelled_indices = sample_labelled(dataset, sample_size, rng)
    unlabelled_indices = sample_indices(dataset.unlabelled_indices, sample_size, rng)
    if len(unlabelled_indices) < 2 * _MIN_GROUP_SIZE:
        return None
    subset = dataset.take_rows(np.append(labelled_indices, unlabelled_indices))
    points, label_count = compute_distance_points(subset, reporter), len(labelled_indices)
    directions = normalize_points(points)
    centres = label_count + sample_indices(len(unlabelled_indices), _CENTRE_COUNT, rng)
    members = _find_largest_empty_ball(-directions[centres] @ directions.T, label_count)
    if len(members) * label_count * efficiency < _MIN_EXPECTED_LABELS * len(unlabelled_indices):
        outliers = label_count + np.flatnonzero(is_outlier[unlabelled_indices])
        centres = sample_indices(outliers, _CENTRE_COUNT, rng)
        distances = compute_squared_distances(points[centres], points)
        members = _find_largest_empty_ball(distances, label_count, _MIN_SEPARATION)
    if len(members) < _MIN_GROUP_SIZE:
        return None
    group = directions[label_count + members]
    examples = members[np.argsort(-group @ group.mean(axis=0), kind="stable")[:_MAX_EXAMPLE_COUNT]]
    row_count = len(members) * len(dataset.unlabelled_indices) // len(unlabelled_indices)
    return UnlabelledGroup(row_count, unlabelled_indices[examples])


def _find_largest_empty_ball(distances: Floats, label_count: int, separation: float = 1) -> Ints:
    """The unlabelled rows that are nearer to a centre than any label, for the best centre.

    `distances` has a row per centre, and the labelled rows as its first columns.
    """
    if not len(distances):
        return np.empty(0, dtype=np.intp)
    radii = distances[:, :label_count].min(axis=1, keepdims=True) / separation
    is_inside = distances[:, label_count:] < radii - 1e-5
    return np.flatnonzero(is_inside[is_inside.sum(axis=1).argmax()])
