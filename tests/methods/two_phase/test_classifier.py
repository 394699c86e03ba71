"""The two-phase classifier, with default and paper hyperparameters."""

import numpy as np
import pytest
from sklearn.datasets import make_moons

from ssdesk.methods.base import encode_dataset
from ssdesk.methods.predictor import GroupingModel
from ssdesk.methods.two_phase.classifier import TwoPhaseClassifier
from ssdesk.plots.figure import Segments
from ssdesk.plots.two_phase import build_two_phase_figures
from tests.methods.conformance import make_mixed_table
from tests.methods.topics import keep_leading_labels

EACH_PRESET = pytest.mark.parametrize(
    "create_classifier", [TwoPhaseClassifier, TwoPhaseClassifier.paper]
)


@EACH_PRESET
def test_the_papers_synthetic_table_is_labelled_without_error(create_classifier):
    rng = np.random.default_rng(0)
    y_true = rng.permutation(np.repeat([0, 1], [252, 336]))
    X = rng.normal(size=(588, 5))
    X[:, :2] += np.array([5, 19.6])[y_true, None]
    model = create_classifier().fit(X, keep_leading_labels(y_true, 294))
    assert (model.transduction_ == y_true).all()
    assert set(model.predictor_.model.columns) & {0, 1}


@pytest.mark.parametrize("clustering", ["fuzzy", "k-means"])
@pytest.mark.parametrize("start", ["anchored", "labelled", "random"])
def test_mixed_table_is_labelled_with_every_initialization(clustering, start):
    X, y, y_true = make_mixed_table()
    model = TwoPhaseClassifier(clustering=clustering, start=start).fit(X, y)
    assert (model.transduction_ == y_true).mean() > 0.93


@EACH_PRESET
def test_each_row_is_assigned_to_a_cluster_of_its_predicted_class(create_classifier):
    X, y, _ = make_mixed_table()
    model = create_classifier().fit(X, y)
    assert isinstance(model.predictor_.model, GroupingModel)
    cluster_ids = model.predictor_.model.assign_groups(encode_dataset(X, y)[0].values)
    table_rows = model.findings_.groups.rows
    assert [table_rows[index][1] for index in cluster_ids] == model.predict(X).tolist()


def test_phase_two_adds_its_figures_to_those_of_phase_one():
    steps = []
    TwoPhaseClassifier().fit(*make_mixed_table()[:2], progress=steps.append)
    figure_counts = [len(build_two_phase_figures(step.snapshot)) for step in steps if step.snapshot]
    assert (figure_counts[0], figure_counts[-1]) == (3, 6)


def test_non_convex_classes_get_several_clusters():
    X, y_true = make_moons(600, noise=0.08, random_state=0)
    model = TwoPhaseClassifier().fit(X, keep_leading_labels(y_true, 200))
    assert len(model.findings_.groups.rows) > 2
    assert (model.transduction_ == y_true).mean() > 0.98


def test_thirty_classes_all_keep_a_cluster():
    y_true = np.arange(1_500) % 30
    noise = np.random.default_rng(0).normal(0, 0.12, (1_500, 2))
    X = np.column_stack([y_true % 5, y_true // 5]) + noise
    model = TwoPhaseClassifier().fit(X, keep_leading_labels(y_true, 120))
    assert (model.transduction_ == y_true).mean() > 0.97
    assert not model.findings_.warnings


def test_unlabelled_rows_correct_a_misleading_label():
    y_true = np.arange(1_000) % 2
    X = np.random.default_rng(0).normal(6.0 * y_true)[:, None]
    X[:2, 0] = 2.4, 8.4  # These labels alone put the boundary at 5.4: an error rate of 1/7.
    model = TwoPhaseClassifier().fit(X, keep_leading_labels(y_true, 2))
    assert (model.transduction_ == y_true).mean() > 0.97


def make_clusters(centres, row_count=600):
    y_true = np.arange(row_count) % len(centres)
    return np.random.default_rng(0).normal(np.array(centres, dtype=float)[y_true]), y_true


def test_few_labels_keep_both_columns_of_a_plane():
    angles = 2 * np.pi * np.arange(7) / 7
    X, y_true = make_clusters(9 * np.column_stack([np.cos(angles), np.sin(angles)]))
    for start in range(0, 56, 7):
        for label_count in (7, 14):
            y = np.roll(keep_leading_labels(y_true, label_count), start)
            assert (TwoPhaseClassifier().fit(X, y).transduction_ == y_true).mean() > 0.9


def test_noise_that_two_columns_share_is_cancelled():
    X, y_true = make_clusters([[0, 0], [6, 0]])
    X += 6 * np.random.default_rng(1).normal(size=(len(X), 1))
    model = TwoPhaseClassifier(clusters_per_class=1).fit(X, keep_leading_labels(y_true, 200))
    assert (model.transduction_ == y_true).mean() > 0.93


def test_centroids_follow_a_common_shift():
    X, y_true = make_clusters([[0, 0], [3, 3]])
    X[60:] += 3  # The first class now lies where the second was.
    model = TwoPhaseClassifier().fit(X, keep_leading_labels(y_true, 60))
    assert (model.transduction_ == y_true).mean() > 0.95
    assert len(model.findings_.warnings) == 1


def test_optimal_pairing_identifies_clusters_that_moved_separately():
    X, y_true = make_clusters([[0, 0], [12, 0], [0, 12], [12, 12]])
    X[80:] += np.array([[14, 9], [22, 5], [9, 16], [13, 8]])[y_true[80:]]
    optimal, nearest = (
        TwoPhaseClassifier(pairing=pairing).fit(X, keep_leading_labels(y_true, 80)).transduction_
        for pairing in ("optimal", "nearest")
    )
    assert (optimal == y_true).mean() > 0.98
    assert (nearest == y_true).mean() < 0.7


@pytest.mark.parametrize("bias", ["priors", "region"])
def test_biased_labels_are_no_shift(bias):
    X, y_true = make_clusters([[0, 0], [3, 3]], 1_000)
    if bias == "priors":
        is_labelled = np.arange(1_000) < np.where(y_true, 20, 200)
    else:
        is_labelled = X[:, 0] - X[:, 1] > 1.8
    model = TwoPhaseClassifier().fit(X, np.where(is_labelled, y_true, -1))
    assert not model.findings_.warnings
    assert (model.transduction_ == y_true).mean() > 0.9


def test_pairing_lines_are_longer_than_their_markers():
    snapshot = TwoPhaseClassifier().fit(*make_mixed_table()[:2]).findings_.snapshot
    figure = build_two_phase_figures(snapshot)[0]
    (pairs,) = (layer for layer in figure.layers if isinstance(layer, Segments))
    assert len(pairs.x0) == len(snapshot.partners)
    assert (pairs.x1 - pairs.x0).min() > 0.2 * np.ptp(figure.x.limits)


def test_paper_settings_warn_when_a_class_loses_its_cluster():
    rng = np.random.default_rng(0)
    X = rng.normal(np.repeat([0, 10, 0], [40, 40, 100]))[:, None]
    y = ["a"] * 40 + ["b"] * 40 + [None] * 100
    model = TwoPhaseClassifier.paper().fit(X, y)
    assert "“b”" in model.findings_.warnings[0]
    assert set(TwoPhaseClassifier().fit(X, y).predict(X)) == {"a", "b"}


def test_balancing_raises_recall_of_a_rare_class():
    y_true = (np.arange(2_000) % 10 == 0).astype(int)
    X = np.random.default_rng(0).normal(1.5 * y_true)[:, None]
    unbalanced, balanced = (
        TwoPhaseClassifier(balance_classes=balance)
        .fit(X, keep_leading_labels(y_true, 400))
        .predict(X)
        for balance in (False, True)
    )
    assert balanced[y_true == 1].mean() > unbalanced[y_true == 1].mean() + 0.25
