"""Random forests and extra trees, with out-of-bag predictions."""

from typing import Any

import numpy as np

from ssdesk.core.arrays import Floats, Ints, sample_indices
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.serialization import serializable, stored
from ssdesk.core.tree_fitting import ForestFitter
from ssdesk.core.trees import PackedForest
from ssdesk.methods.ensemble.training_data import (
    FittedLearner,
    RowBatch,
    TrainingData,
    normalize_probabilities,
)

_TREE_COUNT = 64
_MAX_TREE_ROWS = 8_000  # Each tree has its own sample, so the forest trains on many more.
_MAX_LEAF_COUNT = 1_000


@serializable("auto-forest", eq=False)
class ForestModel:
    trees: PackedForest = stored("trees")

    def predict_proba(self, batch: RowBatch) -> Floats:
        return normalize_probabilities(self.trees.sum_votes(batch.points))


def fit_random_forest(
    training_data: TrainingData, rng: np.random.Generator, reporter: ProgressReporter
) -> FittedLearner:
    """Breiman (2001): the best split among a random subset of features, on bootstrap samples."""
    label_count, dimension_count = len(training_data.y), training_data.points.shape[1]
    samples = rng.integers(label_count, size=(_TREE_COUNT, min(label_count, _MAX_TREE_ROWS)))
    max_features = int(np.sqrt(dimension_count))
    return _fit_forest(samples, training_data, rng, reporter, max_features=max_features)


def fit_extra_trees(
    training_data: TrainingData, rng: np.random.Generator, reporter: ProgressReporter
) -> FittedLearner:
    """Geurts et al. (2006): the best of random splits, on samples drawn without replacement."""
    label_count, dimension_count = len(training_data.y), training_data.points.shape[1]
    sample_size = min(max(2, label_count * 5 // 6), _MAX_TREE_ROWS)
    samples = np.array([sample_indices(label_count, sample_size, rng) for _ in range(_TREE_COUNT)])
    return _fit_forest(
        samples,
        training_data,
        rng,
        reporter,
        max_features=int(np.clip(dimension_count // 2, 1, 3 * np.sqrt(dimension_count))),
        use_random_splits=True,
        min_samples_split=3,
    )


def _fit_forest(
    samples: Ints,
    training_data: TrainingData,
    rng: np.random.Generator,
    reporter: ProgressReporter,
    **hyperparameters: Any,
) -> FittedLearner:
    """`samples` is (trees, sample size), and indexes the labelled rows."""
    y, scored_indices = training_data.y, training_data.scored_indices
    forest = ForestFitter(
        training_data.points[: len(y)],
        y,
        training_data.class_count,
        rng,
        max_leaf_nodes=max(_MAX_LEAF_COUNT, 2 * training_data.class_count),
        resolution=int(np.clip(len(y) // 16, 32, 128)),
        **hyperparameters,
    ).fit_forest(list(samples), reporter)
    is_out_of_bag = np.ones((len(samples), len(y)), dtype=bool)
    np.put_along_axis(is_out_of_bag, samples, False, axis=1)
    out_of_bag_votes = forest.sum_votes(
        training_data.points[scored_indices], is_out_of_bag[:, scored_indices]
    )
    return FittedLearner(ForestModel(forest), normalize_probabilities(out_of_bag_votes))
