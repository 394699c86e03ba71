"""Level-wise tree fitting, against scikit-learn's trees."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.core.tree_fitting import MAX_SAMPLE_SIZE, ForestFitter

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
parametrize_splitters = pytest.mark.parametrize("use_random_splits", [False, True])


def fit_forest(points, y, samples, **hyperparameters):
    points = np.asarray(points, dtype=np.float32)
    fitter = ForestFitter(points, y, y.max() + 1, np.random.default_rng(0), **hyperparameters)
    return fitter.fit_forest(list(samples), NULL_REPORTER)


@pytest.mark.parametrize("class_count", [2, 5, 14])
@pytest.mark.parametrize("row_count", [2_000, MAX_SAMPLE_SIZE])
def test_best_first_tree_matches_scikit_learn(class_count, row_count):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(row_count, 4)).round(2).astype(np.float32)
    y = (points @ rng.normal(size=(4, class_count))).argsort()[:, -2]
    sample = rng.integers(row_count, size=row_count)
    forest = fit_forest(points, y, [sample], max_features=4, max_leaf_nodes=12)
    oracle = DecisionTreeClassifier(max_leaf_nodes=12, random_state=0)
    oracle.fit(points[sample], y[sample])
    np.testing.assert_allclose(
        forest.sum_votes(points)[:, oracle.classes_], oracle.predict_proba(points), atol=1e-9
    )


@parametrize_splitters
def test_forest_size_and_accuracy_match_scikit_learn(use_random_splits):
    X, y = make_classification(3_000, n_informative=6, n_classes=4, random_state=0)
    samples = np.random.default_rng(0).integers(400, size=(100, 400))
    oracle = RandomForestClassifier(random_state=0)
    if use_random_splits:
        samples, oracle = [np.arange(400)] * 100, ExtraTreesClassifier(random_state=0)
    forest = fit_forest(X, y, samples, max_features=4, use_random_splits=use_random_splits)
    oracle.fit(X[:400], y[:400])
    accuracy = np.mean(forest.sum_votes(X[400:].astype(np.float32)).argmax(axis=1) == y[400:])
    assert accuracy == pytest.approx(oracle.score(X[400:], y[400:]), abs=0.02)
    node_count = sum(each.tree_.node_count for each in oracle.estimators_)
    assert len(forest.node_tests) == pytest.approx(node_count, rel=0.05)


@parametrize_splitters
def test_only_varying_feature_is_found_among_constants(use_random_splits):
    points, y = np.zeros((40, 300), dtype=np.float32), np.arange(40) % 4
    points[:, 123] = y
    forest = fit_forest(
        points, y, [np.arange(40)] * 3, max_features=2, use_random_splits=use_random_splits
    )
    np.testing.assert_allclose(forest.sum_votes(points), 3 * np.eye(4)[y])


@parametrize_splitters
def test_extreme_and_adjacent_values_are_separated(use_random_splits):
    largest, one = np.finfo(np.float32).max, np.float32(1)
    values = [-largest, -1, -0.0, 0.0, 1, np.nextafter(one, one + 1), largest]
    points, y = np.array(values, dtype=np.float32)[:, None], np.arange(7)
    forest = fit_forest(points, y, [y], max_features=1, use_random_splits=use_random_splits)
    expected = np.eye(7)
    expected[2:4, 2:4] = 0.5  # The two zeros are equal.
    np.testing.assert_allclose(forest.sum_votes(points), expected)
