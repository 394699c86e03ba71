"""The accuracy estimate of a run: from all scored labels, from spot checks alone, or withheld."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import bdtrc, ndtr

from ssdesk.core.arrays import UNLABELLED, Bools, Floats, Ints, sample_indices
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.significance import compute_rank_sum
from ssdesk.data.leakage import is_filled_with_label
from ssdesk.data.table import Column
from ssdesk.evaluation.accuracy import (
    AccuracyEstimate,
    compute_importance_weights,
    detect_label_shift,
    estimate_accuracy,
    infer_class_priors,
)
from ssdesk.evaluation.cross_validation import (
    MIN_SCORED_LABELS,
    CrossValidationResult,
    cross_validate,
)
from ssdesk.evaluation.distance_matching import (
    MIN_COMPARED_ROWS,
    has_repeated_keys,
    merge_groups,
)
from ssdesk.evaluation.label_shift import is_large_shift
from ssdesk.evaluation.pipeline import FittedPipeline, PipelineConfig
from ssdesk.evaluation.selection_bias import (
    SIGNIFICANCE_LEVEL,
    Difference,
    SelectionBias,
    compare_samples,
)

# With spot checks to fall back on, a false alarm only widens the interval.
_POOLING_LEVEL = 0.05
_MAX_KEY_SAMPLE_SIZE = 3_000
_MAX_KEY_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class LabelProvenance:
    """What is known of how the labels came about. Each array covers every row of the table."""

    y_scored: Ints  # UNLABELLED where a label is only for training.
    is_spot_check: Bools
    groups: Ints | None = None  # Rows with equal ids share a fold.
    group_name: str | None = None
    columns: Sequence[Column] = ()  # Those of the table, except the target.


def assess_predictions(
    config: PipelineConfig,
    dataset: EncodedDataset,
    y_pred: Ints,
    provenance: LabelProvenance,
    reporter: ProgressReporter = NULL_REPORTER,
    fitted: FittedPipeline | None = None,
) -> AccuracyEstimate | SelectionBias | None:
    """`y_pred` is the final model's class for every row. None if too few labels can be scored."""
    y_pred = np.where(dataset.y == UNLABELLED, y_pred, UNLABELLED)
    rng = np.random.default_rng(0)
    is_compared = (provenance.y_scored != UNLABELLED) & ~provenance.is_spot_check
    labelled_indices = np.flatnonzero(is_compared)
    unlabelled_indices = sample_indices(dataset.unlabelled_indices, _MAX_KEY_SAMPLE_SIZE, rng)
    labelled_sample = sample_indices(labelled_indices, _MAX_KEY_SAMPLE_SIZE, rng)
    # A column that was set aside as filled in with the label is neither a group nor a bias.
    columns = [
        column
        for column in provenance.columns
        if column.role == "feature"
        or not is_filled_with_label(column, labelled_sample, unlabelled_indices)
    ]
    provenance = replace(provenance, columns=columns)
    groups, group_names = _find_groups(provenance, labelled_indices, unlabelled_indices)
    result = cross_validate(
        config,
        dataset,
        y_scored=provenance.y_scored,
        groups=groups,
        group_names=group_names,
        is_spot_check=provenance.is_spot_check,
        fitted=fitted,
        reporter=reporter.create_subrange(0, 0.98),
    )
    return assess_validation(result, y_pred, provenance, group_names) if result else None


def assess_validation(
    result: CrossValidationResult,
    y_pred: Ints,
    provenance: LabelProvenance,
    group_names: Sequence[str],
) -> AccuracyEstimate | SelectionBias:
    is_check = provenance.is_spot_check[result.row_indices]
    has_checks = np.count_nonzero(is_check) >= MIN_SCORED_LABELS
    checks, others = result.take_scored_rows(is_check), result.take_scored_rows(~is_check)
    if has_checks and len(others.y_true) < MIN_SCORED_LABELS:
        return estimate_accuracy(checks, y_pred, is_spot_check=True)
    others = others if has_checks else result
    stated_priors = result.pipeline_config.build_labeller().get_class_prior(result.plan.dataset)
    if stated_priors is None:
        class_priors = detect_label_shift(others, y_pred)
    else:
        scored_priors = np.bincount(others.y_true, minlength=len(stated_priors)) / len(
            others.y_true
        )
        class_priors = stated_priors if is_large_shift(scored_priors, stated_priors) else None
    difference = _find_difference(
        others,
        compute_importance_weights(others.y_true, class_priors),
        provenance,
        group_names,
        _POOLING_LEVEL if has_checks else SIGNIFICANCE_LEVEL,
    )
    if not has_checks:
        if difference:
            return SelectionBias(difference, estimate_accuracy(result, None))
        estimate = estimate_accuracy(result, y_pred, class_priors)
        if stated_priors is None:
            return estimate
        # The stated proportions may be wrong, and a model that follows them hides a label shift
        # from the usual test. So the interval also covers the proportions that the data suggest.
        other = estimate_accuracy(result, y_pred, infer_class_priors(result))
        return _extend_interval(estimate, other.low, other.high)
    check_estimate = estimate_accuracy(checks, y_pred, is_spot_check=True)
    is_grouped = len(np.unique(others.group_ids)) < len(others.group_ids) / 2
    if (
        difference
        or is_grouped
        or class_priors is not None
        or _have_different_labels(checks, others)
    ):
        return check_estimate
    pooled = estimate_accuracy(result, y_pred)
    # A bias may be too slight to detect, so the interval never excludes the checks' own result.
    return _extend_interval(pooled, check_estimate.accuracy, check_estimate.accuracy)


def _extend_interval(estimate: AccuracyEstimate, low: float, high: float) -> AccuracyEstimate:
    return replace(estimate, low=min(estimate.low, low), high=max(estimate.high, high))


def _have_different_labels(checks: CrossValidationResult, others: CrossValidationResult) -> bool:
    """Whether the accuracy, or the share of any class, differs significantly."""
    z_score = compute_rank_sum(*(each.y_pred == each.y_true for each in (checks, others)))[1]
    class_count = len(checks.plan.dataset.classes)
    check_counts, other_counts = (
        np.bincount(each.y_true, minlength=class_count) for each in (checks, others)
    )
    check_fraction = check_counts.sum() / (check_counts.sum() + other_counts.sum())
    p_values = bdtrc(check_counts - 1, check_counts + other_counts, check_fraction)
    return bool(min(2 * ndtr(-abs(z_score)), class_count * p_values.min()) < _POOLING_LEVEL)


def _find_difference(
    result: CrossValidationResult,
    weights: Floats,
    provenance: LabelProvenance,
    group_names: Sequence[str],
    significance_level: float,
) -> Difference | None:
    unused_columns = [column for column in provenance.columns if column.role != "feature"]
    training_count = len(result.plan.group_ids)
    has_unscored_labels = np.count_nonzero(provenance.y_scored != UNLABELLED) < training_count
    for difference, p_value in compare_samples(result, weights, unused_columns, group_names):
        # A queue takes the hard rows away from the rest, which the control variate allows for.
        is_expected = has_unscored_labels and difference.code == "harder"
        if p_value < significance_level and not is_expected:
            return difference
    return None


def _find_groups(
    provenance: LabelProvenance, labelled_indices: Ints, unlabelled_indices: Ints
) -> tuple[Ints | None, list[str]]:
    """The given groups, merged with those of each column that names a patient or a customer."""
    groups, names = provenance.groups, list(filter(None, [provenance.group_name]))
    if min(len(labelled_indices), len(unlabelled_indices)) < MIN_COMPARED_ROWS:
        return groups, names
    candidates = [
        column
        for column in provenance.columns
        if (column.levels or column.role == "id") and column.name not in names
    ]
    for column in candidates[:_MAX_KEY_COLUMNS]:
        keys = (_get_keys(column, each) for each in (labelled_indices, unlabelled_indices))
        if has_repeated_keys(*keys):
            column_groups = compute_group_ids(column)
            groups = column_groups if groups is None else merge_groups(groups, column_groups)
            names.append(column.name)
    return groups, names


def _get_keys(column: Column, row_indices: Ints) -> Floats:
    values = column.values[row_indices]
    keys: Floats = np.where(values < 0, np.nan, values) if column.levels else values
    return keys


def compute_group_ids(column: Column) -> Ints:
    """A group id per row. A row with a missing value is its own group."""
    codes, unique_values = pd.factorize(column.values)
    return np.where(column.is_missing, len(unique_values) + np.arange(len(codes)), codes)
