"""Evaluation of feature selection: stability selection, and the cross-validated accuracy cost."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Bools, Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset, sample_labelled
from ssdesk.core.formatting import format_count, format_list, format_percent
from ssdesk.core.intervals import Z_95
from ssdesk.core.parallel import run_jobs
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.result_table import ResultTable
from ssdesk.core.serialization import serializable, stored
from ssdesk.core.splitting import sample_fraction_mask
from ssdesk.evaluation.cross_validation import (
    MIN_SCORED_LABELS,
    CrossValidationPlan,
    is_large_dataset,
    plan_cross_validation,
)
from ssdesk.methods.feature_selection.base import BaseSelector
from ssdesk.methods.feature_selection.subset_evaluators import (
    NOTABLE_LOSS,
    SUBSET_EVALUATORS,
    get_max_evaluator_rows,
    predict_with_subset,
)
from ssdesk.methods.predictor import Diagnostics

_RESAMPLE_COUNT = 10
_MIN_STABLE_LABELS = 5_000  # From here on, selection is slower and more stable: half the resamples.
_MAX_EVALUATOR_ROWS = 5_000
_MAX_LISTED_COLUMNS = 200


@serializable("selection-cost")
class SubsetCost:
    """One evaluator's accuracy on labels held out from both it and the selector."""

    evaluator_name: str = stored("evaluator_name")
    all_columns_accuracy: float = stored("all_columns_accuracy")
    subset_accuracy: float = stored("subset_accuracy")
    margin: float = stored("margin")  # Half-width of the 95% interval of their difference.

    @property
    def loss(self) -> float:
        return self.all_columns_accuracy - self.subset_accuracy

    def format_change(self) -> str:
        """'-1.2 ± 2.6', in percentage points."""
        change = self.subset_accuracy - self.all_columns_accuracy
        return f"{100 * change:+.1f} ± {100 * self.margin:.1f}"


@serializable("selection-result", eq=False)
class SelectionResult:
    columns: tuple[str, ...] = stored("columns")  # In table order.
    candidate_count: int = stored("candidate_count")  # The number of columns before selection.
    diagnostics: Diagnostics = stored("diagnostics")
    # The selected columns, then others that a resample selected.
    ranked_columns: tuple[str, ...] = stored("ranked_columns")
    # Per entry of `ranked_columns`, the fraction of resamples that selected it.
    selection_frequencies: Floats = stored("selection_frequencies")
    resample_count: int = stored("resample_count")
    # Per evaluator, the decision tree first; empty if too few labels can be scored.
    costs: tuple[SubsetCost, ...] = stored("costs")
    warnings: tuple[str, ...] = stored("warnings")

    @property
    def summary(self) -> str:
        text = f"Kept {len(self.columns):,} of {format_count(self.candidate_count, 'column')}"
        text += f": {format_list(self.columns)}."
        if len(self.columns) == self.candidate_count > 1:
            text = f"Kept all {self.candidate_count:,} columns: no smaller set did as well."
        if not self.costs:
            return f"{text} Measuring what that costs takes {MIN_SCORED_LABELS} labels to test on."
        tree_cost = self.costs[0]
        return (
            f"{text} A decision tree gets {format_percent(tree_cost.subset_accuracy)} "
            "right with columns "
            f"chosen this way, and {format_percent(tree_cost.all_columns_accuracy)} with all."
        )

    @property
    def result_tables(self) -> tuple[ResultTable, ...]:
        """The selection frequencies, then the evaluators' accuracies if there are any."""
        selected_names = set(self.columns)
        frequencies = zip(self.ranked_columns, self.selection_frequencies.tolist(), strict=True)
        frequency_table = ResultTable(
            f"Columns picked in {self.resample_count} resamples, each of half of the labels",
            ("Column", "Kept", "Picked in"),
            tuple(
                (name, "yes" if name in selected_names else "no", frequency)
                for name, frequency in frequencies
            ),
            percent_columns=(2,),
        )
        cost_table = ResultTable(
            "Accuracy, with the selection repeated inside each fold",
            ("Learner", "All columns", "Subset", "Change (points)"),
            tuple(
                (
                    cost.evaluator_name,
                    cost.all_columns_accuracy,
                    cost.subset_accuracy,
                    cost.format_change(),
                )
                for cost in self.costs
            ),
            percent_columns=(1, 2),
        )
        return (frequency_table, cost_table) if self.costs else (frequency_table,)


class _FoldPredictions(NamedTuple):
    y_true: Ints
    y_pred_all_columns: Ints  # (evaluators, rows)
    y_pred_subset: Ints


def evaluate_selection(
    selector: BaseSelector,
    dataset: EncodedDataset,
    *,
    groups: Ints | None = None,
    is_scorable: Bools | None = None,
    reporter: ProgressReporter = NULL_REPORTER,
) -> SelectionResult:
    """Select columns on all labels, then again in each fold and on half-samples of the labels.

    Rows with equal `groups` share a fold. `is_scorable` marks the rows that may be scored.
    """
    columns, diagnostics = selector.select_features(dataset, reporter.create_subrange(0, 0.1))
    rng = np.random.default_rng(selector.random_state)
    y_scored = dataset.y if is_scorable is None else np.where(is_scorable, dataset.y, UNLABELLED)
    plan = plan_cross_validation(dataset, y_scored, groups, rng, reporter.create_subrange(0.1, 0.1))
    is_scored = y_scored[dataset.labelled_indices] != UNLABELLED
    folds = _predict_folds(selector, plan, is_scored, rng, reporter.create_subrange(0.1, 0.6))
    is_stable = len(dataset.labelled_indices) >= _MIN_STABLE_LABELS
    resample_count = _RESAMPLE_COUNT // 2 if is_stable else _RESAMPLE_COUNT
    frequencies = _compute_selection_frequencies(
        selector, plan.dataset, resample_count, rng, reporter.create_subrange(0.6, 1)
    )

    is_selected = np.isin(np.arange(len(frequencies)), columns)
    ever_selected_count = int(np.count_nonzero(frequencies + is_selected))
    listed_count = max(len(columns), min(ever_selected_count, _MAX_LISTED_COLUMNS))
    order = np.lexsort((-frequencies, ~is_selected))[:listed_count]
    costs = _compute_costs(folds)
    names = dataset.feature_names
    unstable_names = [names[column] for column in columns if frequencies[column] < 0.5]
    warnings = _build_warnings(costs, folds, unstable_names, len(columns))
    return SelectionResult(
        columns=tuple(names[column] for column in columns),
        candidate_count=len(dataset.features),
        diagnostics=diagnostics,
        ranked_columns=tuple(names[column] for column in order),
        selection_frequencies=frequencies[order],
        resample_count=resample_count,
        costs=costs,
        warnings=(*diagnostics.warnings, *warnings),
    )


def _compute_selection_frequencies(
    selector: BaseSelector,
    dataset: EncodedDataset,
    resample_count: int,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> Floats:
    """Uses half-samples: folds overlap so much that all would select a spurious column."""

    def select_on_resample(is_in_resample: Bools, reporter: ProgressReporter) -> Ints:
        return selector.select_features(dataset.without_labels(~is_in_resample), reporter)[0]

    jobs = [
        partial(select_on_resample, sample_fraction_mask(dataset.y, 0.5, rng))
        for _ in range(resample_count)
    ]
    stage = f"Selecting again on {resample_count} halves of the labels"
    subsets = run_jobs(jobs, reporter, stage, use_threads=is_large_dataset(dataset))
    return np.bincount(np.concatenate(subsets), minlength=len(dataset.features)) / resample_count


def _predict_folds(
    selector: BaseSelector,
    plan: CrossValidationPlan,
    is_scored: Bools,
    rng: np.random.Generator,
    reporter: ProgressReporter,
) -> list[_FoldPredictions]:
    if is_scored.sum() < MIN_SCORED_LABELS:
        return []
    dataset, jobs = plan.dataset, []
    max_rows = get_max_evaluator_rows(dataset.features, len(dataset.classes), _MAX_EVALUATOR_ROWS)
    for fold in plan.folds:
        training_set = dataset.without_labels(fold)
        train_indices = sample_labelled(training_set, max_rows, rng)
        test_indices = sample_indices(fold[is_scored[fold]], max_rows, rng)
        y_true = dataset.y[test_indices]
        jobs.append(
            partial(_predict_fold, selector, training_set, train_indices, test_indices, y_true)
        )
    stage = f"Testing on {len(jobs)} folds"
    return run_jobs(jobs, reporter, stage, use_threads=is_large_dataset(dataset))


def _predict_fold(
    selector: BaseSelector,
    training_set: EncodedDataset,
    train_indices: Ints,
    test_indices: Ints,
    y_true: Ints,
    reporter: ProgressReporter,
) -> _FoldPredictions:
    subset, _ = selector.select_features(training_set, reporter.create_subrange(0, 0.8))
    all_columns = np.arange(len(training_set.features))
    y_pred_all_columns = predict_with_subset(
        training_set, all_columns, train_indices, test_indices, reporter.create_subrange(0.8, 0.95)
    )
    y_pred_subset = predict_with_subset(
        training_set, subset, train_indices, test_indices, reporter.create_subrange(0.95, 1)
    )
    return _FoldPredictions(y_true, y_pred_all_columns, y_pred_subset)


def _compute_costs(folds: list[_FoldPredictions]) -> tuple[SubsetCost, ...]:
    if not folds:
        return ()
    is_correct_all = np.hstack([fold.y_pred_all_columns == fold.y_true for fold in folds])
    is_correct_subset = np.hstack([fold.y_pred_subset == fold.y_true for fold in folds])
    # McNemar's standard error, plus one pair so that a small concordant sample has a margin.
    discordant_counts = (is_correct_all != is_correct_subset).sum(axis=1) + 1
    margins = Z_95 * np.sqrt(discordant_counts) / is_correct_all.shape[1]
    return tuple(
        map(
            SubsetCost,
            SUBSET_EVALUATORS,
            is_correct_all.mean(axis=1).tolist(),
            is_correct_subset.mean(axis=1).tolist(),
            margins.tolist(),
            strict=True,
        )
    )


def _build_warnings(
    costs: tuple[SubsetCost, ...],
    folds: list[_FoldPredictions],
    unstable_names: list[str],
    selected_count: int,
) -> list[str]:
    if not costs:
        return ["The choice could not be tested, and may be luck. Label more rows."]
    warnings = [
        f"{cost.evaluator_name}: the subset loses {100 * cost.loss:.0f} points. "
        "Keep more columns, or all."
        for cost in costs
        if cost.loss > max(NOTABLE_LOSS, cost.margin)
    ]
    y_true = np.concatenate([fold.y_true for fold in folds])
    majority_accuracy = np.bincount(y_true).max() / len(y_true)
    standard_error = np.sqrt(majority_accuracy * (1 - majority_accuracy) / len(y_true))
    if max(cost.subset_accuracy for cost in costs) <= majority_accuracy + standard_error:
        warnings.append(
            "With the subset, neither learner does clearly better than always giving the "
            f"commonest class ({format_percent(majority_accuracy)}), so the choice of columns "
            "means little."
        )
    if 2 * len(unstable_names) >= selected_count:
        warnings.append(
            f"The choice is unsteady: {format_list(unstable_names)} came up in under half of the "
            "resamples. Other columns may do as well, and more labels would tell."
        )
    return warnings
