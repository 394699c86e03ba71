from dataclasses import replace

import numpy as np
import pytest

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.core.tree_fitting import ForestFitter
from ssdesk.core.trees import pack_trees


def fit_forest(class_count, **hyperparameters):
    """Two batches of trees, and their packed forest."""
    rng = np.random.default_rng(0)
    points, y = rng.integers(20, size=(400, 5)).astype(np.float32), np.arange(400) % class_count
    fitter = ForestFitter(points, y, class_count, rng, max_features=2, **hyperparameters)
    batches = [
        batch
        for tree_count in (3, 4)
        for batch in fitter.fit_batches([np.arange(400)] * tree_count, NULL_REPORTER)
    ]
    return batches, pack_trees(batches)


def compute_leaf_probabilities(batch, points):
    """(trees, rows, classes), by following each row down each tree."""
    leaves = np.flatnonzero(batch.left < 0)
    distributions = np.zeros((len(batch.left), batch.class_count))
    distributions[leaves.repeat(batch.nonzero_counts), batch.nonzero_classes] = batch.probabilities
    nodes = np.tile(np.arange(batch.tree_count)[:, None], len(points))
    while (is_internal := batch.left[nodes] >= 0).any():
        is_right = points[np.arange(len(points)), batch.features[nodes]] > batch.thresholds[nodes]
        nodes = np.where(is_internal, batch.left[nodes] + is_right, nodes)
    return distributions[nodes]


@pytest.mark.parametrize("class_count", [2, 5, 40])
@pytest.mark.parametrize(
    "hyperparameters", [{}, {"max_leaf_nodes": 30}, {"min_samples_split": 999}]
)
@pytest.mark.parametrize("row_count", [1, 65, 5_000])
def test_predictions_match_tree_traversal(class_count, hyperparameters, row_count):
    batches, packed = fit_forest(class_count, **hyperparameters)
    rng = np.random.default_rng(1)
    # Some equal a threshold.
    points = (rng.integers(40, size=(row_count, 5)) / 2).astype(np.float32)
    expected = np.concatenate([compute_leaf_probabilities(batch, points) for batch in batches])
    tree_mask = rng.random((len(expected), row_count)) < 0.5
    np.testing.assert_allclose(packed.sum_votes(points), expected.sum(axis=0))
    np.testing.assert_allclose(
        packed.sum_votes(points, tree_mask), (expected * tree_mask[..., None]).sum(axis=0)
    )
    y_pred = np.concatenate([batch.predict_classes(points) for batch in batches])
    assert np.array_equal(y_pred, expected.argmax(axis=2))


@pytest.mark.parametrize("field", ["leaf_distributions", "distribution_classes"])
def test_out_of_range_indices_are_rejected(field):
    packed = fit_forest(3)[1]
    corrupt = replace(packed, **{field: getattr(packed, field) + 1_000})
    with pytest.raises(ValueError, match=r"leaf_distributions spans 1000|indices"):
        corrupt.sum_votes(np.zeros((1, 5), dtype=np.float32))
