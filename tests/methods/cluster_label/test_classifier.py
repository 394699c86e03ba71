"""`ClusterLabelClassifier`: the paper's results, invariances, diagnostics and progress."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import normalized_mutual_info_score

from ssdesk.methods.base import encode_dataset
from ssdesk.methods.cluster_label.classifier import ClusterLabelClassifier
from ssdesk.methods.predictor import GroupingModel
from ssdesk.plots.cluster_label import build_cluster_figures
from tests.methods.conformance import make_mixed_table
from tests.shared_data import load_table


@pytest.mark.parametrize(
    ("table", "scaling", "error", "nmi", "removed", "pruned_error"),
    [
        ("iris", "none", 10.67, 0.758, 18.0, 4.07),
        ("wine", "standard", 8.99, 0.783, 20.8, 1.42),
        ("wbc", "none", 4.10, 0.741, 12.0, 1.00),
        ("pima", "none", 40.10, 0.012, 16.7, 38.12),
    ],
)
def test_paper_hyperparameters_reproduce_table_1(table, scaling, error, nmi, removed, pruned_error):
    X, y = load_table(table)
    model = ClusterLabelClassifier.paper(scaling=scaling).fit(X, y)
    snapshot = model.findings_.snapshot
    is_error = model.classes_[snapshot.cluster_classes[snapshot.cluster_indices]] != y
    assert round(100 * is_error.mean(), 2) == error
    score = normalized_mutual_info_score(y, snapshot.cluster_indices, average_method="geometric")
    assert round(score, 3) == nmi
    assert 100 * snapshot.is_pruned.mean() == pytest.approx(removed, abs=2)
    assert 100 * is_error[~snapshot.is_pruned].mean() == pytest.approx(pruned_error, abs=2)


def test_one_label_per_class_separates_moons():
    X, y_true = make_moons(600, noise=0.06, random_state=0)
    y = np.full(600, -1)
    y[np.unique(y_true, return_index=True)[1]] = [0, 1]
    assert (ClusterLabelClassifier().fit(X, y).transduction_ == y_true).mean() > 0.95


def test_equal_label_counts_do_not_inflate_minority_classes():
    y_true = np.repeat([0, 1, 2], [510, 60, 30])
    X = np.random.default_rng(0).normal(size=(600, 2)) + 7 * np.eye(3)[y_true, 1:]
    y = np.where(np.isin(np.arange(600), [0, 510, 570]), y_true, -1)
    assert (ClusterLabelClassifier().fit(X, y).transduction_ == y_true).mean() > 0.98


def test_balancing_raises_minority_recall():
    rng = np.random.default_rng(0)
    y_true = (rng.random(1200) < 0.1).astype(int)
    X = rng.normal(size=(1200, 2)) + y_true[:, None]
    y = np.where(np.arange(1200) < 300, y_true, -1)
    unbalanced, balanced = (
        ClusterLabelClassifier(balance_classes=is_balanced).fit(X, y).predict(X)[y_true == 1].mean()
        for is_balanced in (False, True)
    )
    assert balanced > unbalanced + 0.25


def test_probabilities_are_invariant_to_column_order_units_and_class_names():
    X, y, _ = make_mixed_table(labels_per_class=3)
    names = {"ash": "z", "birch": "y", "cedar": "x", None: None}
    X_transformed = X.assign(girth=X["girth"] / 1000 + 5).iloc[:, ::-1]
    before = ClusterLabelClassifier().fit(X, y).predict_proba(X)
    after = ClusterLabelClassifier().fit(X_transformed, [names[label] for label in y])
    assert after.predict_proba(X_transformed)[:, ::-1] == pytest.approx(before, abs=0.01)


@pytest.mark.parametrize("row_count", [240, 2600])
def test_cluster_table_matches_group_assignments(row_count):
    X, y, y_true = make_mixed_table(row_count)
    fitted = ClusterLabelClassifier().fit(X, y)
    assert (fitted.transduction_ == y_true).mean() > 0.97
    model, dataset = fitted.predictor_.model, encode_dataset(X, y)[0]
    assert isinstance(model, GroupingModel)
    group_indices = model.assign_groups(dataset.values)
    for group, table_row in enumerate(fitted.findings_.groups.rows):
        _, name, size, label_count, agreement, pruned_fraction, profile = table_row
        cluster_labels = y[(group_indices == group) & pd.notna(y)]
        assert (size, label_count) == ((group_indices == group).sum(), len(cluster_labels))
        assert agreement == ((cluster_labels == name).mean() if label_count else None)
        assert pruned_fraction <= 0.3
        if "high girth" in profile:
            assert X["girth"][group_indices == group].mean() > X["girth"].mean()
    assert any("bark is “papery”" in table_row[-1] for table_row in fitted.findings_.groups.rows)


def test_prune_false_keeps_all_rows():
    X, y, _ = make_mixed_table()
    assert not ClusterLabelClassifier(prune=False).fit(X, y).findings_.snapshot.is_pruned.any()


def test_progress_callback_preserves_predictions_and_figure_titles():
    X, y, _ = make_mixed_table(2600)
    steps = []
    model = ClusterLabelClassifier().fit(X, y, progress=steps.append)
    assert (model.predict_proba(X) == ClusterLabelClassifier().fit(X, y).predict_proba(X)).all()
    assert np.diff([step.fraction for step in steps]).min() > -1e-9
    figure_lists = [build_cluster_figures(step.snapshot) for step in steps if step.snapshot]
    assert len({tuple((plot.title, plot.variant) for plot in plots) for plots in figure_lists}) == 1
    assert [bool(plot.layers) for plot in figure_lists[0]] == [True, True, False, False, False]
    assert all(plot.layers for plot in figure_lists[-1])
    last = model.findings_.snapshot
    assert len(last.points) == 2000
    assert (np.diff(last.costs) < 0).all()
    assert len(last.refined_costs)
