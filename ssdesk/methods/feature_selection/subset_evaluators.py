"""Wrapper evaluation of a feature subset with a decision tree and naive Bayes."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from ssdesk.core.arrays import Floats, Ints, iter_row_blocks
from ssdesk.core.dataset import EncodedDataset, Feature, take_subset
from ssdesk.core.preprocessing import fit_feature_encoder, get_max_dimension_count
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.relevance import compute_relevance
from ssdesk.methods.baselines.learners import MixedNaiveBayes, duplicate_singletons
from ssdesk.methods.expansion import expand_dataset, fit_expansion, needs_expansion

PredictFunction = Callable[[Floats], Ints]
# Takes the training points, their classes, and the count of numeric dimensions.
SubsetEvaluator = Callable[[Floats, Ints, int], PredictFunction]

# Fitting a tree cannot be cancelled, so its input size is bounded.
MAX_DIMENSION_COUNT = 2_000
_MAX_TREE_CELLS = 600_000
_MAX_ENTROPY_CLASSES = 25  # Entropy (as in C4.5) costs a logarithm per class and candidate split.
# Scoring every threshold costs rows times classes. One random threshold per column is ten times
# faster with 500 classes.
_MAX_EXACT_SPLIT_CLASSES = 100


def get_max_evaluator_rows(
    features: Iterable[Feature], class_count: int, max_row_count: int
) -> int:
    """The training row limit: at most `max_row_count`, and lower for wide data or many classes."""
    row_cost = min(get_max_dimension_count(features), MAX_DIMENSION_COUNT) * (1 + class_count // 50)
    return min(max_row_count, max(_MAX_TREE_CELLS // row_cost, 200, 3 * class_count))


def fit_tree(points: Floats, y: Ints) -> DecisionTreeClassifier:
    criterion = "entropy" if y.max() < _MAX_ENTROPY_CLASSES else "gini"
    splitter = "best" if y.max() < _MAX_EXACT_SPLIT_CLASSES else "random"
    tree = DecisionTreeClassifier(criterion=criterion, splitter=splitter, random_state=0)
    points, y, _ = duplicate_singletons(points, y)
    return tree.fit(np.asfortranarray(points, dtype=np.float32), y, check_input=False)


def fit_tree_evaluator(points: Floats, y: Ints, numeric_count: int) -> PredictFunction:
    tree = fit_tree(points, y)
    return lambda test_points: tree.predict(test_points.astype(np.float32), check_input=False)


def fit_bayes_evaluator(points: Floats, y: Ints, numeric_count: int) -> PredictFunction:
    return MixedNaiveBayes(numeric_count).fit(points, y).predict


SUBSET_EVALUATORS: Mapping[str, SubsetEvaluator] = {
    "Decision tree": fit_tree_evaluator,
    "Naive Bayes": fit_bayes_evaluator,
}
NOTABLE_LOSS = 0.05  # Absolute loss of accuracy: the threshold of Alia and Taweel.

_STAGE = "Testing the columns"


def predict_with_subset(
    dataset: EncodedDataset,
    columns: Ints,
    train_indices: Ints,
    test_indices: Ints,
    reporter: ProgressReporter = NULL_REPORTER,
) -> Ints:
    """(evaluators, test rows): predictions of the SUBSET_EVALUATORS fitted on `train_indices`.

    The expansion of texts and dates is fitted on those rows too.
    """
    reporter.report_progress(0, _STAGE)
    if needs_expansion(dataset.features[column] for column in columns):
        subset = take_subset(dataset, np.append(train_indices, test_indices), columns)
        train_indices, test_indices = np.split(np.arange(len(subset.y)), [len(train_indices)])
        dataset = expand_dataset(subset, fit_expansion(subset.take_rows(train_indices)))
        columns = np.arange(len(dataset.features))
        if not len(columns):  # The subset has only dates, and none of their parts is usable.
            majority_class = np.bincount(dataset.y[train_indices]).argmax()
            return np.full((len(SUBSET_EVALUATORS), len(test_indices)), majority_class)
    columns = _limit_dimensions(dataset, columns, train_indices, reporter.create_subrange(0, 0.3))
    training_set = take_subset(dataset, train_indices, columns)
    encoder = fit_feature_encoder(training_set, clip=True)
    points = encoder.transform(training_set.values)
    predictions = np.empty((len(SUBSET_EVALUATORS), len(test_indices)), dtype=np.intp)
    fit_reporter = reporter.create_subrange(0.3, 1)
    for index, fit_evaluator in enumerate(SUBSET_EVALUATORS.values()):
        subrange = fit_reporter.create_equal_subrange(index, len(SUBSET_EVALUATORS))
        subrange.report_progress(0, _STAGE)
        predict = fit_evaluator(points, training_set.y, len(encoder.numeric_columns))
        for block in iter_row_blocks(
            len(test_indices), encoder.dimension_count + len(dataset.classes)
        ):
            subrange.report_progress(0.5 + 0.5 * block.start / len(test_indices), _STAGE)
            test_values = dataset.values[np.ix_(test_indices[block], columns)]
            predictions[index, block] = predict(encoder.transform(test_values))
    return predictions


def _limit_dimensions(
    dataset: EncodedDataset, columns: Ints, train_indices: Ints, reporter: ProgressReporter
) -> Ints:
    """`columns`, or the most relevant of them that fit within MAX_DIMENSION_COUNT dimensions."""
    dimension_counts = np.array(
        [get_max_dimension_count([dataset.features[column]]) for column in columns]
    )
    if dimension_counts.sum() <= MAX_DIMENSION_COUNT:
        return columns
    scores = compute_relevance(dataset, train_indices, dataset.y[train_indices], reporter)[columns]
    order = np.argsort(-scores, kind="stable")
    return columns[np.sort(order[np.cumsum(dimension_counts[order]) <= MAX_DIMENSION_COUNT])]
