"""The supervised baseline of every estimate: a 100-tree random forest on the labelled rows.

A forest reads text poorly. With text, the baseline is a linear model of the n-grams and the other
columns, unless the forest of those columns is more accurate on its own held-out training rows.
"""

from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ssdesk.core.arrays import Floats, Ints, iter_row_blocks, sample_indices
from ssdesk.core.dataset import EncodedDataset, sample_labelled
from ssdesk.core.preprocessing import FeatureEncoder, fit_feature_encoder
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.tree_fitting import MAX_BEST_SPLIT_CLASSES, ForestFitter
from ssdesk.core.trees import Points
from ssdesk.data.text.features import TextRows, get_text_rows
from ssdesk.methods.expansion import fit_expansion

_TREE_COUNT = 100
_MAX_CELL_COUNT = 20_000_000
# Rows times candidate features. Each tree has its own sample, so the forest trains on more rows.
_MAX_TREE_COST = 30_000
_MIN_TREE_ROWS, _MAX_TREE_ROWS = 1_000, 6_000
_MAX_SCORED_ROWS = 2_000
_MAX_SHARD_ROWS, _MAX_SHARD_COUNT = 2_000, 5
_POINT_WEIGHT = 0.03  # Of the other columns' linear kernel, beside 1 for the n-grams'.
_MAX_Z_SCORE = 4.0
_REGULARIZATION = 0.5  # As a linear SVM's with C = 1.
_STAGE = "Preparing the columns"
_RIDGE_STAGE = "Fitting a linear model"


class _Rows(NamedTuple):
    points: Points
    texts: list[TextRows]


class _Result(NamedTuple):
    y_pred: Ints
    held_out_accuracy: float  # On training rows.


def predict_supervised_baseline(
    dataset: EncodedDataset, query_values: Floats, seed: int, reporter: ProgressReporter
) -> Ints:
    """The classes of `query_values`, which are encoded as the rows of `dataset` are."""
    rng = np.random.default_rng(seed)
    texts = list(get_text_rows(dataset.features, dataset.values).values())
    query_texts = list(get_text_rows(dataset.features, query_values).values())
    is_text = np.array([feature.kind == "text" for feature in dataset.features])
    has_other_columns = True
    if expansion := fit_expansion(dataset, has_components=False):
        if not expansion.derived:
            return np.full(len(query_values), dataset.class_counts.argmax())
        has_other_columns = not is_text[expansion.source_columns].all()
        query_values = expansion.transform(dataset.features, query_values)
        dataset = expansion.expand_dataset(dataset)
    encoder = fit_feature_encoder(dataset, clip=True, reporter=reporter.create_subrange(0, 0.03))
    max_row_count = max(_MAX_TREE_ROWS, _MAX_CELL_COUNT // encoder.dimension_count)
    row_indices = sample_labelled(dataset, max_row_count, rng)
    classes, y = np.unique(dataset.y[row_indices], return_inverse=True)
    points = _transform_rows(
        encoder, dataset.values, row_indices, reporter.create_subrange(0.03, 0.07)
    )
    queries = _transform_rows(
        encoder, query_values, np.arange(len(query_values)), reporter.create_subrange(0.07, 0.1)
    )
    results = []
    forest_start = 0.5 if texts else 0.1
    if texts:
        texts = [each.take_rows(row_indices) for each in texts]
        training_rows = _Rows(points, texts)
        subrange = reporter.create_subrange(0.1, forest_start)
        results.append(_predict_ridge(training_rows, y, _Rows(queries, query_texts), rng, subrange))
    if has_other_columns:
        scored_indices = sample_indices(len(y), _MAX_SCORED_ROWS if texts else 0, rng)
        subrange = reporter.create_subrange(forest_start, 1)
        results.append(_predict_forest(points, y, queries, scored_indices, rng, subrange))
    return np.asarray(classes[max(results, key=attrgetter("held_out_accuracy")).y_pred])


def _predict_forest(
    points: Points,
    y: Ints,
    queries: Points,
    scored_indices: Ints,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> _Result:
    """Breiman's random forest with scikit-learn's defaults, and a bound on each tree's cost.

    The accuracy is the out-of-bag one of `scored_indices`.
    """
    class_count, query_count = int(y.max()) + 1, len(queries)
    max_features = int(np.sqrt(points.shape[1]))
    max_sample_size = int(np.clip(_MAX_TREE_COST / max_features, _MIN_TREE_ROWS, _MAX_TREE_ROWS))
    samples = list(rng.integers(len(y), size=(_TREE_COUNT, min(len(y), max_sample_size))))
    queries = np.concatenate([queries, points[scored_indices]])
    votes = np.zeros((len(queries), class_count), dtype=np.uint8)
    query_indices, has_vote = np.arange(len(queries)), np.ones(len(queries), dtype=bool)
    use_random_splits = class_count > MAX_BEST_SPLIT_CLASSES
    fitter = ForestFitter(points, y, class_count, rng, max_features, use_random_splits)
    batches = fitter.fit_batches(samples, reporter)
    tree_predictions = chain.from_iterable(batch.predict_classes(queries) for batch in batches)
    for sample, tree_prediction in zip(samples, tree_predictions, strict=True):
        has_vote[query_count:] = np.bincount(sample, minlength=len(y))[scored_indices] == 0
        votes[query_indices, tree_prediction] += has_vote
    y_pred, y_out_of_bag = np.split(votes.argmax(axis=1), [query_count])
    return _Result(y_pred, np.sum(y_out_of_bag == y[scored_indices]) / max(1, len(scored_indices)))


def _predict_ridge(
    rows: _Rows, y: Ints, queries: _Rows, rng: np.random.Generator, reporter: ProgressReporter
) -> _Result:
    """Ridge regression on TF-IDF and the other columns, with its leave-one-out accuracy.

    The solutions of disjoint shards are averaged, so that time is linear in the rows.
    """
    class_count = int(y.max()) + 1
    order = rng.permutation(len(y))[: _MAX_SHARD_COUNT * _MAX_SHARD_ROWS]
    shards = np.array_split(order, -(-len(order) // _MAX_SHARD_ROWS))
    ngram_weight = 1 / (2 * len(rows.texts))
    query_ngrams = [each.select_ngrams() for each in queries.texts]
    query_points = queries.points.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
    scores, correct_count = np.zeros((len(queries.points), class_count)), 0
    for index, shard in enumerate(shards):
        subrange = reporter.create_equal_subrange(index, len(shards))
        points = rows.points[shard].clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
        ngrams = [each.take_rows(shard).select_ngrams() for each in rows.texts]
        kernel = _POINT_WEIGHT * points @ points.T + 1  # The constant gives an intercept.
        for column, matrices in enumerate(ngrams):
            subrange.report_progress(column / len(ngrams), _RIDGE_STAGE)
            kernel += ngram_weight * sum(matrices.compute_gram_matrices())
        kernel.flat[:: len(shard) + 1] += _REGULARIZATION
        subrange.report_progress(1, _RIDGE_STAGE)
        inverse = linalg.inv(kernel, assume_a="pos", overwrite_a=True)
        targets = (y[shard, None] == np.arange(class_count)).astype(np.float32)
        dual = inverse @ targets
        y_held_out = (targets - dual / np.diag(inverse)[:, None]).argmax(axis=1)
        correct_count += int(np.count_nonzero(y_held_out == y[shard]))
        scores += _POINT_WEIGHT * query_points @ (points.T @ dual) + dual.sum(axis=0)
        for matrices, query_matrices in zip(ngrams, query_ngrams, strict=True):
            scores += ngram_weight * query_matrices.multiply(*matrices.multiply_transposed(dual))
    return _Result(scores.argmax(axis=1), correct_count / len(order))


def _transform_rows(
    encoder: FeatureEncoder, values: Floats, row_indices: Ints, reporter: ProgressReporter
) -> Points:
    points = np.empty((len(row_indices), encoder.dimension_count), np.float32)
    for block in iter_row_blocks(len(row_indices), max(encoder.dimension_count, values.shape[1])):
        reporter.report_progress(block.start / len(row_indices), _STAGE)
        points[block] = encoder.transform(values[row_indices[block]])
    return points
