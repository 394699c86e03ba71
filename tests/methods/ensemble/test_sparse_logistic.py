"""The elastic-net base learner."""

from dataclasses import replace

import numpy as np
import pytest

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.ensemble.base_learners import select_base_learners
from ssdesk.methods.ensemble.sparse_logistic import fit_sparse_logistic
from ssdesk.methods.ensemble.training_data import prepare_training_data


@pytest.fixture(scope="module")
def training_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 40))
    return prepare_training_data(encode_dataset(X, X[:, :3].argmax(axis=1))[0], rng, NULL_REPORTER)


def test_noise_dimensions_get_negligible_weights(training_data):
    model, out_of_fold = fit_sparse_logistic(training_data, None, NULL_REPORTER)
    norms = np.linalg.norm(model.weights[:, :-1], axis=0)
    assert norms[3:].max() < norms[:3].min() / 4
    assert np.count_nonzero(norms[3:]) < len(norms[3:])
    assert np.mean(out_of_fold.argmax(axis=1) == training_data.y) > 0.88


def test_out_of_fold_probabilities_ignore_the_labels_of_their_fold(training_data):
    indices, y = np.flatnonzero(training_data.fold_ids == 0), training_data.y.copy()
    y[indices] = np.roll(y[indices], 1)
    permuted = replace(training_data, dataset=replace(training_data.dataset, y=y))
    expected, actual = (
        fit_sparse_logistic(each, None, NULL_REPORTER).out_of_fold_probabilities[indices]
        for each in (training_data, permuted)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("label_count", "expected"), [(39, False), (40, True), (500, True), (501, False)]
)
def test_runs_only_within_its_limits(label_count, expected):
    rng = np.random.default_rng(0)
    dataset = encode_dataset(rng.normal(size=(label_count, 2)), np.arange(label_count) % 2)[0]
    specs = select_base_learners(prepare_training_data(dataset, rng, NULL_REPORTER))
    assert any(spec.fit is fit_sparse_logistic for spec in specs) == expected
