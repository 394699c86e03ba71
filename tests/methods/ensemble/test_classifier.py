"""The stacked ensemble, its base learners and its weights."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import recall_score

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.ensemble.classifier import AutoClassifier
from ssdesk.methods.ensemble.diagnostics import describe_unlabelled_effect, run_sign_test
from ssdesk.methods.ensemble.gaussian_process import fit_gaussian_process
from ssdesk.methods.ensemble.stacking import fit_stacking_weights
from ssdesk.methods.ensemble.training_data import prepare_training_data
from ssdesk.plots.ensemble import build_ensemble_figures
from tests.methods.conformance import copy_by_serialization, make_mixed_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error:The number of unique")


def fit_on_leading_labels(X, y_true, label_count, **hyperparameters):
    """The model fitted on the first `label_count` labels, and its accuracy on the other rows."""
    y = np.where(np.arange(len(y_true)) < label_count, y_true, -1)
    model = AutoClassifier(**hyperparameters).fit(X, y)
    return model, np.mean(model.transduction_[label_count:] == y_true[label_count:])


@pytest.fixture(scope="module")
def recorded_fit():
    X, y, y_true = make_mixed_table()
    progress_steps = []
    return AutoClassifier().fit(X, y, progress_steps.append), X, y, y_true, progress_steps


def test_mixed_table_is_labelled_by_a_blend(recorded_fit):
    model, _, _, y_true, _ = recorded_fit
    assert np.mean(model.transduction_ == y_true) > 0.95
    learner_table = model.findings_.result_tables[0]
    assert sum(row[-1] for row in learner_table.rows) == pytest.approx(1)


def test_each_base_learner_reports_a_plottable_snapshot(recorded_fit):
    progress_steps = recorded_fit[-1]
    assert (np.diff([step.fraction for step in progress_steps]) >= -1e-9).all()
    snapshots = [step.snapshot for step in progress_steps if step.snapshot]
    assert [len(snapshot.correct_counts) for snapshot in snapshots] == list(range(8))
    assert [len(snapshot.weights) for snapshot in snapshots] == [0] * 7 + [7]
    for snapshot in snapshots:
        assert [
            figure.title for figure in build_ensemble_figures(copy_by_serialization(snapshot))
        ] == ["Members", "Weights"]


def test_one_label_per_class_keeps_the_prior_weights():
    X, y, y_true = make_mixed_table(labels_per_class=1)
    model = AutoClassifier().fit(X, y)
    snapshot = model.findings_.snapshot
    np.testing.assert_allclose(snapshot.weights, snapshot.prior_weights)
    assert not snapshot.scored_counts.any()
    no_rows = np.empty(0, dtype=bool)
    assert model.findings_.notes[0] == describe_unlabelled_effect(no_rows, no_rows)
    assert np.mean(model.transduction_ == y_true) > 0.8


def test_fully_labelled_table_skips_the_sign_test():
    X, _, y_true = make_mixed_table(row_count=30)
    assert "no unlabelled rows" in AutoClassifier().fit(X, y_true).findings_.notes[0]


def test_label_spreading_dominates_on_two_moons():
    X, y_true = make_moons(600, noise=0.05, random_state=0)
    model, accuracy = fit_on_leading_labels(X, y_true, 20)
    assert accuracy > 0.95
    assert model.findings_.result_tables[0].rows[0][0] == "Label spreading"


def test_screening_finds_informative_columns_among_thousands():
    X, y_true = np.random.default_rng(0).normal(size=(200, 3_000)), np.arange(200) % 2
    X[:, 2_000:2_005] += 3 * y_true[:, None]
    model, accuracy = fit_on_leading_labels(X, y_true, 50)
    assert accuracy > 0.95
    assert len(model.predictor_.model.columns) == 400
    assert "400" in model.findings_.notes[-1]


@pytest.mark.parametrize("column_count", [60, 3_000])
def test_base_learners_score_at_chance_on_noise(column_count):
    X, y_true = np.random.default_rng(0).normal(size=(260, column_count)), np.arange(260) % 2
    snapshot = fit_on_leading_labels(X, y_true, 200)[0].findings_.snapshot
    assert (snapshot.correct_counts / snapshot.scored_counts).max() < 0.7


def test_high_cardinality_category_is_used():
    rng = np.random.default_rng(0)
    town_codes = rng.integers(300, size=2_000)
    X = pd.DataFrame({"town": town_codes.astype(str), "noise": rng.normal(size=2_000)})
    assert fit_on_leading_labels(X, town_codes % 3, 900)[1] > 0.9


def test_informative_missing_values_are_used():
    X, y_true = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 2
    X[y_true == 1, 0] = np.nan
    assert fit_on_leading_labels(X, y_true, 30)[1] > 0.97


def test_many_classes_with_few_labels_each():
    rng, y_true = np.random.default_rng(0), np.arange(600) % 120
    X = rng.normal(size=(120, 8))[y_true] + rng.normal(scale=0.1, size=(600, 8))
    assert fit_on_leading_labels(X, y_true, 180)[1] > 0.95


@pytest.mark.parametrize("is_smooth", [True, False])
def test_gaussian_process_reduces_its_support_on_a_large_table(is_smooth):
    X, y = make_moons(50_000, noise=0.2, random_state=0)
    if not is_smooth:  # A checkerboard, which needs every centre.
        X = np.random.default_rng(0).uniform(0, 6, size=(len(X), 2))
        y = X.astype(int).sum(axis=1) % 2
    dataset = encode_dataset(X, np.where(np.arange(len(y)) < 400, y, -1))[0]
    training_data = prepare_training_data(dataset, np.random.default_rng(0), NULL_REPORTER)
    reduced, full = (
        fit_gaussian_process(variant, np.random.default_rng(0), NULL_REPORTER).model
        for variant in (training_data, replace(training_data, table_row_count=2_400))
    )
    assert len(full.centres) == 400
    assert (len(reduced.centres) == 100) == is_smooth
    batch = training_data.get_batch(slice(400, None))
    assert np.std(reduced.predict_proba(batch) - full.predict_proba(batch)) < 0.03


def test_class_balancing_raises_minority_recall():
    rng = np.random.default_rng(0)
    y_true = (np.arange(1_000) % 10 == 0).astype(int)
    X = rng.normal(size=(1_000, 2)) + y_true[:, None]
    unbalanced_recall, balanced_recall = (
        recall_score(
            y_true[200:],
            fit_on_leading_labels(X, y_true, 200, balance_classes=is_balanced)[0].predict(X[200:]),
        )
        for is_balanced in (False, True)
    )
    assert balanced_recall > unbalanced_recall + 0.25


@pytest.mark.parametrize(("label_count", "low", "high"), [(2, 0.5, 0.75), (500, 0.95, 1)])
def test_weight_regularization_decreases_with_the_label_count(label_count, low, high):
    y = np.arange(label_count) % 2
    out_of_fold = np.array([np.eye(2)[y], np.full((label_count, 2), 0.5)])
    assert low < fit_stacking_weights(out_of_fold, y, np.ones(2), np.ones(label_count))[0] <= high


@pytest.mark.parametrize(("shift", "low", "high"), [(0, 0.5, 1), (1, 0, 0)])
def test_partially_scored_learner_is_weighted_on_its_scored_rows(shift, low, high):
    y = np.arange(500) % 2
    out_of_fold = np.array([np.full((500, 2), 0.5), np.eye(2)[(y + shift) % 2]])
    out_of_fold[1, 100:] = np.nan
    assert (
        low <= fit_stacking_weights(out_of_fold, y, np.array([0.9, 0.1]), np.ones(500))[1] <= high
    )


@pytest.mark.parametrize(
    ("correct_count", "baseline_count", "expected"), [(38, 30, 1), (33, 30, 0), (30, 38, -1)]
)
def test_sign_test_requires_a_significant_difference(correct_count, baseline_count, expected):
    masks = np.arange(40) < correct_count, np.arange(40) < baseline_count
    assert run_sign_test(*masks) == expected
    note = describe_unlabelled_effect(*masks)
    assert re.findall(r"\d+", note) == ["40", str(correct_count), str(baseline_count)]


def test_fold_fit_ignores_the_out_of_fold_predictions_of_its_own_rows():
    X, y, _ = make_mixed_table(labels_per_class=10)
    dataset, labeller = encode_dataset(X, y)[0], AutoClassifier()
    create_fold_labeller = labeller.fit_dataset(dataset)[1].create_fold_labeller
    held_out_indices = dataset.labelled_indices[::3]
    fold_labeller = create_fold_labeller(labeller, np.arange(0, 30, 3))
    expected = [index for index in range(30) if index % 3]
    assert sorted(fold_labeller.stacking_set.label_indices) == expected
    predictor = fold_labeller.fit_dataset(dataset.without_labels(held_out_indices))[0]
    y_pred = predictor.predict(dataset.values[held_out_indices])
    assert np.mean(y_pred == dataset.y[held_out_indices]) > 0.8
