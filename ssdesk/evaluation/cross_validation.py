"""Stratified, grouped k-fold cross-validation of a pipeline, for out-of-fold predictions.

It is transductive: a held-out row stays in the training data, as an unlabelled row. The whole
pipeline is refitted in each fold, except that Auto shares its inner folds (see `_FoldAuto`).
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Bools, Floats, Ints, iter_row_blocks, sample_indices
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.duplicates import group_duplicates
from ssdesk.core.parallel import run_jobs
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.splitting import assign_grouped_folds
from ssdesk.evaluation.distance_matching import (
    Points,
    compute_distance_points,
    match_neighbour_distances,
    merge_groups,
)
from ssdesk.evaluation.pipeline import FittedPipeline, PipelineConfig
from ssdesk.evaluation.supervised_baseline import predict_supervised_baseline
from ssdesk.methods.method import Labeller

MIN_SCORED_LABELS = 10

_MIN_NON_SINGLETON_LABELS, _MIN_NON_SINGLETON_FRACTION = 6, 0.2
_MAX_UNLABELLED_ROWS = 3_000
_MAX_UNLABELLED_CELLS = 4_000_000
_MIN_FIVE_FOLD_LABELS = 60  # Below this, ten folds: five would train on noticeably fewer labels.
_TARGET_SCORED_GROUPS = 3_000  # Gives a margin of error below 2 points; further folds are skipped.
_MAX_SCORED_GROUPS_TIMES_CLASSES = 500_000  # A fold takes time per class.
_MAX_SCORED_ROWS_PER_FOLD = 20_000
_MAX_UNLABELLED_PREDICTIONS = 2_000  # By all folds together.
_MIN_PARALLEL_LABELS = 500
_MIN_PARALLEL_CELLS = 200_000
_STAGE = "Planning the folds"


@dataclass(frozen=True, eq=False)
class CrossValidationPlan:
    dataset: EncodedDataset  # The labelled rows, then a bounded sample of the unlabelled rows.
    unlabelled_indices: Ints  # That sample's row indices in the table.
    folds: tuple[Ints, ...]  # Rows of `dataset` whose labels are masked together.
    group_ids: Ints  # Per labelled row. Rows of one group are not independent.
    validation_values: Floats  # The labelled rows as they are scored.
    points: Points  # The rows of `dataset`, for distances.
    # False if validation rows are nearer to the training rows than unlabelled rows are.
    has_matched_distances: bool
    is_spot_check: Bools  # Per row of `dataset`.


@dataclass(frozen=True, eq=False)
class CrossValidationResult:
    pipeline_config: PipelineConfig
    plan: CrossValidationPlan
    # Per scored row:
    row_indices: Ints  # In the table.
    plan_indices: Ints  # In `plan.dataset`.
    y_true: Ints
    group_ids: Ints
    y_pred: Ints
    max_probability: Floats
    y_pred_baseline: Ints
    # Per unlabelled row that a fold predicted:
    unlabelled_indices: Ints  # In the table.
    y_pred_unlabelled: Ints
    max_probability_unlabelled: Floats

    def take_scored_rows(self, selection: Bools | Ints) -> CrossValidationResult:
        return replace(
            self,
            row_indices=self.row_indices[selection],
            plan_indices=self.plan_indices[selection],
            y_true=self.y_true[selection],
            group_ids=self.group_ids[selection],
            y_pred=self.y_pred[selection],
            max_probability=self.max_probability[selection],
            y_pred_baseline=self.y_pred_baseline[selection],
        )


@dataclass(frozen=True, eq=False)
class _Fold:
    plan: CrossValidationPlan
    validation_indices: Ints
    scored_indices: Ints  # A subset of `validation_indices`.
    unlabelled_positions: Ints  # In `plan.unlabelled_indices`.
    labeller: Labeller

    def predict_pipeline(
        self, pipeline_config: PipelineConfig, reporter: ProgressReporter
    ) -> tuple[Ints, Floats, Ints, Floats]:
        """`y_pred` and `max_probability` of the scored rows, then of the unlabelled rows."""
        training_set = self.plan.dataset.without_labels(self.validation_indices)
        class_codes = np.flatnonzero(training_set.class_counts)
        columns, predictor, *_ = pipeline_config.fit(
            training_set, reporter.create_subrange(0, 0.9), self.plan.is_spot_check, self.labeller
        )
        scored_values = self.plan.validation_values[self.scored_indices][:, columns]
        probabilities = predictor.predict_proba(scored_values, reporter.create_subrange(0.9, 0.95))
        unlabelled_indices = len(self.plan.validation_values) + self.unlabelled_positions
        unlabelled_values = training_set.values[unlabelled_indices][:, columns]
        codes, max_probability = predictor.predict_with_probability(
            unlabelled_values, reporter.create_subrange(0.95, 1)
        )
        y_pred = class_codes[probabilities.argmax(axis=1)]
        return y_pred, probabilities.max(axis=1), class_codes[codes], max_probability

    def predict_baseline(self, seed: int, reporter: ProgressReporter) -> Ints:
        training_set = self.plan.dataset.without_labels(self.validation_indices)
        scored_values = self.plan.validation_values[self.scored_indices]
        return predict_supervised_baseline(training_set, scored_values, seed, reporter)


def cross_validate(
    pipeline_config: PipelineConfig,
    dataset: EncodedDataset,
    *,
    y_scored: Ints | None = None,
    groups: Ints | None = None,
    group_names: Collection[str] = (),
    is_spot_check: Bools | None = None,
    fitted: FittedPipeline | None = None,
    reporter: ProgressReporter = NULL_REPORTER,
) -> CrossValidationResult | None:
    """None if too few labels can be scored.

    `y_scored` is each row's class for scoring, or UNLABELLED where a label is only for training.
    Rows with equal `groups` share a fold, except spot checks, which stand for unlabelled rows.
    `group_names` are the columns that gave those groups. `fitted` is the pipeline as fitted on
    `dataset`, whose work the folds may reuse.
    """
    y_scored = dataset.y if y_scored is None else y_scored
    y_true = y_scored[dataset.labelled_indices]
    check_count = 0 if is_spot_check is None else np.count_nonzero(is_spot_check)
    has_enough_labels = _has_enough_labels(dataset, y_true[y_true != UNLABELLED])
    if check_count < MIN_SCORED_LABELS and not has_enough_labels:
        return None
    seed = pipeline_config.method.seed
    rng = np.random.default_rng(seed)
    plan = plan_cross_validation(
        dataset,
        y_scored,
        groups,
        rng,
        reporter.create_subrange(0, 0.02),
        is_spot_check,
        group_names,
    )
    if not (fold_count := len(plan.folds)):
        return None
    folds = []
    for validation_indices in plan.folds:
        scorable_indices = validation_indices[y_true[validation_indices] != UNLABELLED]
        scored_indices = sample_indices(scorable_indices, _MAX_SCORED_ROWS_PER_FOLD, rng)
        unlabelled_positions = sample_indices(
            len(plan.unlabelled_indices), _MAX_UNLABELLED_PREDICTIONS // fold_count, rng
        )
        labeller = pipeline_config.build_labeller()
        if fitted and fitted.create_fold_labeller:
            labeller = fitted.create_fold_labeller(labeller, validation_indices)
        folds.append(
            _Fold(plan, validation_indices, scored_indices, unlabelled_positions, labeller)
        )
    # The baselines are separate jobs, to keep a thread busy while the last fold is fitted.
    jobs: list[Callable[[ProgressReporter], Any]] = [
        *(partial(fold.predict_pipeline, pipeline_config) for fold in folds),
        *(partial(fold.predict_baseline, seed) for fold in folds),
    ]
    results = run_jobs(
        jobs,
        reporter.create_subrange(0.02, 1),
        f"Testing on {fold_count} folds",
        use_threads=is_large_dataset(plan.dataset),
    )
    y_pred, max_probability, y_pred_unlabelled, max_probability_unlabelled = map(
        np.concatenate, zip(*results[:fold_count], strict=True)
    )
    scored_indices = np.concatenate([fold.scored_indices for fold in folds])
    unlabelled_positions = np.concatenate([fold.unlabelled_positions for fold in folds])
    return CrossValidationResult(
        pipeline_config,
        plan,
        row_indices=dataset.labelled_indices[scored_indices],
        plan_indices=scored_indices,
        y_true=y_true[scored_indices],
        group_ids=plan.group_ids[scored_indices],
        y_pred=y_pred,
        max_probability=max_probability,
        y_pred_baseline=np.concatenate(results[fold_count:]),
        unlabelled_indices=plan.unlabelled_indices[unlabelled_positions],
        y_pred_unlabelled=y_pred_unlabelled,
        max_probability_unlabelled=max_probability_unlabelled,
    )


def plan_cross_validation(
    dataset: EncodedDataset,
    y_scored: Ints,
    groups: Ints | None,
    rng: np.random.Generator,
    reporter: ProgressReporter = NULL_REPORTER,
    is_spot_check: Bools | None = None,
    group_names: Collection[str] = (),
) -> CrossValidationPlan:
    """`y_scored` is each row's class for scoring, or UNLABELLED where it may not be scored."""
    column_count = dataset.values.shape[1]
    sample_size = max(200, min(_MAX_UNLABELLED_ROWS, _MAX_UNLABELLED_CELLS // column_count))
    labelled_indices = dataset.labelled_indices
    unlabelled_indices = sample_indices(dataset.unlabelled_indices, sample_size, rng)
    row_indices = np.concatenate([labelled_indices, unlabelled_indices])
    subset = _take_rows(dataset, row_indices, reporter.create_equal_subrange(0, 5))
    group_ids = group_duplicates(subset, rng, reporter.create_equal_subrange(1, 5))
    if groups is not None:
        group_ids = merge_groups(group_ids, groups[labelled_indices])
    # Labelled and unlabelled rows always differ in a category that groups them.
    is_key = [each.kind == "category" and each.name in group_names for each in dataset.features]
    compared = subset
    if any(is_key) and not all(is_key):
        compared = subset.take_columns(np.flatnonzero(np.logical_not(is_key)))
    points = compute_distance_points(compared, reporter.create_equal_subrange(2, 5))
    is_scored = y_scored[labelled_indices] != UNLABELLED
    is_check = (
        np.zeros_like(is_scored) if is_spot_check is None else is_spot_check[labelled_indices]
    )
    group_ids, has_matched_distances = match_neighbour_distances(
        points[: len(labelled_indices)],
        points[len(labelled_indices) :],
        scored_indices=np.flatnonzero(is_scored & ~is_check),
        group_ids=group_ids,
        reporter=reporter.create_equal_subrange(3, 5),
    )
    group_ids = np.where(is_check, group_ids.max() + np.cumsum(is_check), group_ids)
    strata = dataset.y[labelled_indices] + len(dataset.classes) * is_check
    scored_indices = np.flatnonzero(is_scored)
    folds = _assign_folds(strata, len(dataset.classes), group_ids, scored_indices, rng)
    validation_values = _match_missing_rates(subset, rng, reporter.create_equal_subrange(4, 5))
    return CrossValidationPlan(
        subset,
        unlabelled_indices,
        folds,
        group_ids,
        validation_values,
        points,
        has_matched_distances,
        np.pad(is_check, (0, len(unlabelled_indices))),
    )


def is_large_dataset(dataset: EncodedDataset) -> bool:
    """Whether fits release the GIL for long enough to gain from running in threads."""
    label_count = len(dataset.labelled_indices)
    return label_count >= _MIN_PARALLEL_LABELS or dataset.values.size >= _MIN_PARALLEL_CELLS


def _has_enough_labels(dataset: EncodedDataset, y_true: Ints) -> bool:
    """A singleton class is always misclassified.

    Singletons estimate the mass of the unseen classes (Good, 1953). If nearly all labels are
    singletons, one row per class was labelled on purpose, and their score would be uninformative.
    """
    non_singleton_count = np.count_nonzero(dataset.class_counts[y_true] > 1)
    min_count = max(_MIN_NON_SINGLETON_LABELS, _MIN_NON_SINGLETON_FRACTION * len(y_true))
    return bool(len(y_true) >= MIN_SCORED_LABELS and non_singleton_count >= min_count)


def _take_rows(
    dataset: EncodedDataset, row_indices: Ints, reporter: ProgressReporter
) -> EncodedDataset:
    """Copies blocks of columns, so that it can be cancelled."""
    column_count = dataset.values.shape[1]
    values = np.empty((len(row_indices), column_count), order="F")
    for block in iter_row_blocks(column_count, len(row_indices)):
        reporter.report_progress(block.start / column_count, _STAGE)
        values[:, block] = dataset.values[row_indices, block]
    return replace(dataset, values=values, y=dataset.y[row_indices])


def _assign_folds(
    y: Ints, class_count: int, group_ids: Ints, scored_indices: Ints, rng: np.random.Generator
) -> tuple[Ints, ...]:
    # A group without a scored row is never held out.
    eligible_indices = np.flatnonzero(np.isin(group_ids, group_ids[scored_indices]))
    # With more folds than labels per class, only a held-out row's own class would lose a label,
    # which biases every model against the true class.
    max_class_size = int(np.bincount(y[scored_indices]).max(initial=0))
    preferred_fold_count = 10 if len(scored_indices) < _MIN_FIVE_FOLD_LABELS else 5
    fold_count = max(2, min(preferred_fold_count, max_class_size))
    fold_ids = assign_grouped_folds(
        y[eligible_indices], group_ids[eligible_indices], fold_count, rng
    )
    folds, scored_group_count = [], 0
    target_count = min(_TARGET_SCORED_GROUPS, _MAX_SCORED_GROUPS_TIMES_CLASSES // class_count)
    for fold_id in np.unique(fold_ids):
        validation_indices = eligible_indices[fold_ids == fold_id]
        if len(validation_indices) < len(y) and scored_group_count < target_count:
            folds.append(validation_indices)
            scored_group_count += len(np.unique(group_ids[validation_indices]))
    return tuple(folds)


def _match_missing_rates(
    dataset: EncodedDataset, rng: np.random.Generator, reporter: ProgressReporter
) -> Floats:
    """The labelled rows, masked in the columns that the unlabelled rows lack far more often.

    A column that is filled in together with the label would otherwise leak into a score that the
    unlabelled rows cannot reach.
    """
    labelled, unlabelled = np.split(dataset.values, [len(dataset.labelled_indices)])
    reporter.report_progress(0, _STAGE)
    if not len(unlabelled):
        return labelled
    unlabelled_rates = np.isnan(unlabelled).mean(axis=0)
    columns = np.flatnonzero(unlabelled_rates)
    unlabelled_rates = unlabelled_rates[columns]
    labelled_rates = np.isnan(labelled).mean(axis=0)[columns]
    variances = (
        unlabelled_rates * (1 - unlabelled_rates) * (1 / len(labelled) + 1 / len(unlabelled))
    )
    excess_rates = unlabelled_rates - labelled_rates
    is_masked = excess_rates > np.maximum(0.1, 3 * np.sqrt(variances))
    if not is_masked.any():
        return labelled
    reporter.report_progress(0.5, _STAGE)
    mask_rates = np.zeros(labelled.shape[1])
    mask_rates[columns[is_masked]] = excess_rates[is_masked] / (1 - labelled_rates[is_masked])
    # One draw per row, since such columns tend to be missing together.
    return np.where(rng.random((len(labelled), 1)) < mask_rates, np.nan, labelled)
