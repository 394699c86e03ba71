"""Stability and accuracy cost of feature selection."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from ssdesk.core.progress import ProgressReporter
from ssdesk.evaluation.cross_validation import MIN_SCORED_LABELS
from ssdesk.evaluation.selection import evaluate_selection
from ssdesk.methods.base import encode_dataset
from ssdesk.methods.feature_selection.base import BaseSelector
from ssdesk.methods.feature_selection.cuckoo import CuckooSelector
from ssdesk.methods.feature_selection.mrmr import MrmrSelector
from ssdesk.methods.feature_selection.subset_evaluators import predict_with_subset
from ssdesk.methods.predictor import Diagnostics
from ssdesk.plots.selection import build_selection_figures
from tests.methods.conformance import copy_by_serialization, make_mixed_table
from tests.methods.planted import make_planted_table


@dataclass(kw_only=True, eq=False, repr=False)
class FirstColumnSelector(BaseSelector):
    """Records the first column's values in the labelled rows of each fit."""

    training_values: list = field(default_factory=list)

    def _select_features(self, dataset, rng, reporter):
        self.training_values.append(set(dataset.values[dataset.labelled_indices, 0]))
        return np.array([0]), Diagnostics()


@pytest.mark.parametrize("selector_class", [MrmrSelector, CuckooSelector])
def test_informative_subset_is_stable_and_has_a_low_cost(selector_class):
    X, y, informative_columns = make_planted_table(400, 8, informative_count=2, shift=2.5)
    progress_steps = []
    result = evaluate_selection(
        selector_class(), encode_dataset(X, y)[0], reporter=ProgressReporter(progress_steps.append)
    )
    assert set(result.columns) == {f"x{column}" for column in informative_columns}
    assert result.selection_frequencies[:2].tolist() == [1, 1]
    assert all(cost.subset_accuracy > 0.9 and cost.loss < 0.02 for cost in result.costs)
    assert (len(result.columns), result.candidate_count) == (2, 8)
    assert not result.warnings
    assert (np.diff([step.fraction for step in progress_steps]) >= -1e-9).all()
    restored = copy_by_serialization(result)
    assert (restored.summary, restored.result_tables) == (result.summary, result.result_tables)
    assert len(build_selection_figures(restored)) == 2


def test_spurious_columns_score_at_chance_out_of_fold():
    X, y, _ = make_planted_table(80, 1_000, informative_count=0)
    result = evaluate_selection(MrmrSelector(), encode_dataset(X, y)[0])
    assert max(result.diagnostics.snapshot.scores) > 0.7
    assert all(cost.subset_accuracy < 0.62 for cost in result.costs)
    selected_frequencies = result.selection_frequencies[: len(result.columns)]
    assert np.mean(selected_frequencies < 0.5) >= 0.5
    assert result.ranked_columns[len(result.columns) - 1] in result.warnings[-1]


def test_uninformative_subset_gives_warnings():
    X, y, _ = make_planted_table(400, 3, informative_count=0)
    X[:, 1] += 4 * y
    result = evaluate_selection(FirstColumnSelector(), encode_dataset(X, y)[0])
    *cost_warnings, majority_warning = result.warnings
    for cost, warning in zip(result.costs, cost_warnings, strict=True):
        assert cost.evaluator_name in warning
        assert f"{100 * cost.loss:.0f}" in warning
    assert f"{np.bincount(y).max() / len(y):.0%}" in majority_warning


def test_groups_share_a_fold_and_unscorable_rows_are_never_held_out():
    row_indices = np.arange(120)
    selector = FirstColumnSelector()
    dataset = encode_dataset(row_indices[:, None], row_indices // 4 % 2)[0]
    evaluate_selection(selector, dataset, groups=row_indices // 4, is_scorable=row_indices >= 20)
    validation_folds = [
        sorted(set(row_indices) - values) for values in selector.training_values[1:6]
    ]
    assert sorted(np.concatenate(validation_folds)) == list(range(20, 120))
    for fold in validation_folds:
        assert set(np.bincount(np.array(fold) // 4)) == {0, 4}


def test_too_few_labels_give_frequencies_but_no_costs():
    X, y, _ = make_mixed_table(labels_per_class=1)
    result = evaluate_selection(CuckooSelector(), encode_dataset(X, y)[0])
    assert (result.costs, result.resample_count, len(result.result_tables)) == ((), 10, 1)
    assert str(MIN_SCORED_LABELS) in result.summary
    assert len(result.warnings) == 1
    assert len(build_selection_figures(result)) == 1


def test_evaluators_are_robust_to_an_outlier():
    X, y, _ = make_planted_table(400, 1, informative_count=1, shift=3)
    X[0, 0] = 1e12
    result = evaluate_selection(FirstColumnSelector(), encode_dataset(X, y)[0])
    assert min(cost.subset_accuracy for cost in result.costs) > 0.85


def test_tree_evaluator_finds_the_informative_column_among_thousands():
    X, y, _ = make_planted_table(100, 3_000, informative_count=0)
    X[:, -1] += 8 * y
    row_indices = np.arange(100)
    y_pred_tree, _ = predict_with_subset(
        encode_dataset(X, y)[0], np.arange(3_000), row_indices[:60], row_indices[60:]
    )
    assert (y_pred_tree == y[60:]).all()
