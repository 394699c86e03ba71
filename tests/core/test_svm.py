from dataclasses import replace

import numpy as np
import pytest
from sklearn.svm import SVC

from ssdesk.core.dataset import sample_by_class
from ssdesk.core.distances import compute_squared_distances
from ssdesk.core.reduced_set import fit_reduced_set
from ssdesk.core.svm import fit_svm, get_max_training_rows


def make_blobs(row_count, class_count, centre_std=1.0):
    rng = np.random.default_rng(0)
    y = np.arange(row_count) % class_count
    centres = centre_std * rng.normal(size=(class_count, 6))
    return centres[y] + rng.normal(size=(row_count, 6)), y, rng


@pytest.mark.parametrize("class_count", [2, 4])
def test_scores_match_scikit_learn_one_vs_rest(class_count):
    points, y, rng = make_blobs(200, class_count)
    weights = rng.uniform(0.1, 1, 200)
    svm = fit_svm(points, y, class_count, rng, weights=weights, penalty=3)
    gamma = 1 / points.var(axis=0).sum()
    for code in range(class_count):
        oracle = SVC(C=3, gamma=gamma).fit(points, y == code, sample_weight=weights)
        expected = oracle.decision_function(points)
        assert svm.compute_scores(points)[:, code] == pytest.approx(expected, abs=0.005)


def test_confidence_is_near_the_accuracy_on_new_rows():
    points, y, rng = make_blobs(3000, 3)
    probabilities = fit_svm(points[:300], y[:300], 3, rng).predict_proba(points[300:])
    assert probabilities.sum(axis=1) == pytest.approx(1)
    is_correct = probabilities.argmax(axis=1) == y[300:]
    assert probabilities.max(axis=1).mean() == pytest.approx(is_correct.mean(), abs=0.08)


def test_predictions_are_independent_of_the_batch():
    points, y, rng = make_blobs(300, 3)
    svm = fit_svm(points, y, 3, rng)
    unbatched = np.vstack([svm.predict_proba(point[None]) for point in points])
    assert unbatched == pytest.approx(svm.predict_proba(points), abs=1e-9)


def test_reduced_set_approximates_scores_with_fewer_support_vectors():
    points, y, rng = make_blobs(5000, 3)
    points = points[:, :2]
    svm = fit_svm(points[:1000], y[:1000], 3, rng)
    centres = np.vstack([svm.support_vectors, points[1000:3000] * svm.inverse_length_scale])
    kernel = np.exp(-compute_squared_distances(centres, svm.support_vectors))
    indices, coefficients = fit_reduced_set(kernel, svm.coefficients)
    reduced = replace(svm, support_vectors=svm.support_vectors[indices], coefficients=coefficients)
    assert len(reduced.support_vectors) <= (len(svm.support_vectors) + 1) / 2
    assert np.std(reduced.compute_scores(points[3000:]) - svm.compute_scores(points[3000:])) < 0.03


def test_large_training_sets_are_subsampled():
    points, y, rng = make_blobs(9000, 60, centre_std=8)
    svm = fit_svm(points, y, 60, rng)
    assert len(svm.support_vectors) <= get_max_training_rows(6)
    assert (svm.compute_scores(points).argmax(axis=1) == y).mean() > 0.95


def test_stratified_sample_keeps_proportions_and_the_rare_class():
    y = np.repeat([0, 1, 2], [30_000, 10_000, 3])
    counts = np.bincount(y[sample_by_class(y, 1000, np.random.default_rng(0))])
    assert counts == pytest.approx([748, 249, 3], rel=0.06)


def test_an_empty_class_is_never_predicted_and_outliers_stay_finite():
    points, y, rng = make_blobs(60, 2)
    probabilities = fit_svm(points, y, 3, rng).predict_proba(np.vstack([points, np.full(6, 1e15)]))
    assert np.isfinite(probabilities).all()
    assert set(probabilities.argmax(axis=1)) == {0, 1}
