"""Training and evaluating a run, for both the window and the command line."""

from dataclasses import replace

import numpy as np

from ssdesk.core.arrays import UNLABELLED, Ints
from ssdesk.core.dataset import EncodedDataset
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_list, quote_text
from ssdesk.core.parallel import limit_native_threads
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.roles import is_added_column
from ssdesk.data.target import create_missing_target_error
from ssdesk.evaluation.accuracy import AccuracyEstimate
from ssdesk.evaluation.assessment import LabelProvenance, assess_predictions
from ssdesk.evaluation.checks import find_warnings
from ssdesk.evaluation.distance_matching import merge_groups
from ssdesk.evaluation.drift import fit_drift_reference, fit_ood_detector
from ssdesk.evaluation.novel_classes import find_unlabelled_group
from ssdesk.evaluation.pipeline import EstimatorConfig, PipelineConfig, get_text_model_name
from ssdesk.evaluation.selection_bias import SelectionBias
from ssdesk.methods.hyperparameters import check_hyperparameters
from ssdesk.methods.method import check_dataset
from ssdesk.methods.predictor import Predictor
from ssdesk.project.command import get_read_arguments
from ssdesk.project.label_rules import check_rules
from ssdesk.project.labels import Labels
from ssdesk.project.project import Project, recode_classes
from ssdesk.project.runs import (
    DEFAULT_THRESHOLD,
    Predictions,
    Run,
    SelectionRun,
    get_calibration,
)
from ssdesk.project.totals import list_amount_columns

_CHECK_STAGE = "Checking the result"


@limit_native_threads()
def run_labeller(
    project: Project, method: EstimatorConfig, reporter: ProgressReporter = NULL_REPORTER
) -> Run:
    """Fit `method`, predict every row, and estimate the accuracy by cross-validation."""
    encoding_reporter, reporter = project.split_progress(reporter)
    dataset = _encode_valid_dataset(project, method, encoding_reporter)
    labels, config = project.labels, project.build_pipeline_config(method)
    provenance = _describe_provenance(project, dataset)
    fitted = config.fit(dataset, reporter.create_subrange(0, 0.2), provenance.is_spot_check)
    predictor = fitted.predictor
    selected = dataset.take_columns(fitted.columns) if config.selector else dataset
    y_pred, max_probability = predictor.predict_with_probability(
        selected.values, reporter.create_subrange(0.2, 0.26)
    )
    rng = np.random.default_rng(method.seed)
    detector = fit_ood_detector(selected, rng, reporter.create_subrange(0.26, 0.26))
    is_outlier = detector.is_out_of_distribution(
        selected.values, reporter.create_subrange(0.26, 0.28)
    )
    groups = predictor.assign_groups(selected.values, reporter.create_subrange(0.28, 0.3))
    assessment = assess_predictions(
        config, dataset, y_pred, provenance, reporter.create_subrange(0.3, 0.98), fitted
    )
    estimate = assessment if isinstance(assessment, AccuracyEstimate) else None
    unlabelled_group = find_unlabelled_group(
        dataset,
        is_outlier,
        estimate.efficiency if estimate else 1,
        reporter.create_subrange(0.98, 0.99).without_snapshots(_CHECK_STAGE),
    )
    check_reporter = reporter.create_subrange(0.99, 1)
    warnings = (
        *find_warnings(dataset, y_pred, provenance.y_scored, assessment, check_reporter),
        *(fitted.selection_diagnostics.warnings if fitted.selection_diagnostics else ()),
        *fitted.diagnostics.warnings,
        *_check_manual_cuts(config, predictor),
    )
    confidence = get_calibration(estimate).compute_confidence(max_probability, len(dataset.classes))
    return Run(
        number=project.next_run_number,
        pipeline_config=config,
        fingerprint=project.fingerprint,
        row_ids=project.table.row_ids,
        target=project.table.target.name if project.table.target else None,
        renames=project.edits.renames,
        given=dataset.y.astype(np.int16),
        read_arguments=get_read_arguments(project, config.binning, config.selector),
        predictor=predictor.without_encoded_texts(),
        ood_detector=detector,
        drift_reference=fit_drift_reference(detector.encoder, selected.values),
        predictions=Predictions.from_arrays(y_pred, confidence, is_outlier),
        groups=groups,
        diagnostics=fitted.diagnostics,
        selection_diagnostics=fitted.selection_diagnostics,
        estimate=estimate,
        true_accuracy=_compute_true_accuracy(labels, y_pred, dataset.classes),
        warnings=tuple(dict.fromkeys(warnings)),
        categorical_text_names=tuple(
            feature.name
            for feature in predictor.features
            if feature.kind == "text" and project.table.get_column(feature.name).kind == "category"
        ),
        threshold=get_threshold(project),
        selection_bias=assessment if isinstance(assessment, SelectionBias) else None,
        unlabelled_group=unlabelled_group,
        amount_column=_get_amount_column(project),
    )


def get_threshold(project: Project) -> float:
    """The acceptance threshold of a new run: the one last chosen, else the latest run's."""
    if project.threshold is not None:
        return project.threshold
    return project.runs[-1].threshold if project.runs else DEFAULT_THRESHOLD


def _get_amount_column(project: Project) -> str | None:
    """A new run totals the column that the latest one did."""
    name = project.runs[-1].amount_column if project.runs else None
    return name if name in list_amount_columns(project.table) else None


@limit_native_threads()
def run_selector(
    project: Project, selector: EstimatorConfig, reporter: ProgressReporter = NULL_REPORTER
) -> SelectionRun:
    """Select features, and cross-validate the selection against all features."""
    from ssdesk.evaluation.selection import evaluate_selection  # It imports scikit-learn.

    encoding_reporter, reporter = project.split_progress(reporter)
    dataset = _encode_valid_dataset(project, selector, encoding_reporter)
    binning = project.get_selector_binning(selector)
    result = evaluate_selection(
        selector.build_estimator(binning),
        dataset,
        groups=project.get_group_ids(),
        is_scorable=_encode_scored_labels(project.labels, dataset) != UNLABELLED,
        reporter=reporter,
    )
    return SelectionRun(
        number=project.next_run_number,
        selector=selector,
        binning=binning,
        fingerprint=project.fingerprint,
        read_arguments=get_read_arguments(project, binning, None),
        result=result,
        text_model=get_text_model_name(dataset.features),
    )


@limit_native_threads()
def with_surrogate_rules(
    project: Project, run: Run, reporter: ProgressReporter = NULL_REPORTER
) -> Run:
    """`run` with a surrogate decision list, fitted to its given and predicted labels."""
    from ssdesk.evaluation.surrogate import fit_surrogate_rules  # It imports scikit-learn.

    encoding_reporter, reporter = project.split_progress(reporter)
    predictor, values = project.encode_rows(run.predictor, reporter=encoding_reporter)
    dataset = EncodedDataset(predictor.features, values, run.given.astype(np.intp), run.classes)
    surrogate = fit_surrogate_rules(
        dataset,
        np.where(dataset.y == UNLABELLED, run.predictions.y_pred, dataset.y),
        binning=project.binning,
        seed=run.pipeline_config.method.seed,
        reporter=reporter.create_subrange(0, 0.9),
    )
    groups = surrogate.predictor.assign_groups(values, reporter.create_subrange(0.9, 1))
    surrogate = replace(surrogate, predictor=surrogate.predictor.without_encoded_texts())
    return replace(run, surrogate=surrogate, surrogate_groups=groups)


def _encode_valid_dataset(
    project: Project, method: EstimatorConfig, reporter: ProgressReporter
) -> EncodedDataset:
    """Raise UserError unless `method` can be fitted on the project's dataset."""
    check_hyperparameters(method.build_estimator())
    check_rules(project.rules, project.table)
    table = project.table
    if not project.labels.labelled_count:
        if table.target is None:
            raise create_missing_target_error(table)
        raise UserError(
            f"The class column {quote_text(table.target.name)} has no labels.",
            "Label a few rows of at least two classes, or choose another column.",
        )
    reporter.report_progress(0, "Preparing the columns")
    dataset = project.encode_dataset(reporter)
    check_dataset(dataset)
    return dataset


def _encode_scored_labels(labels: Labels, dataset: EncodedDataset) -> Ints:
    return recode_classes(labels.y_scored, labels.classes, dataset.classes)


def _describe_provenance(project: Project, dataset: EncodedDataset) -> LabelProvenance:
    labels, table, groups = project.labels, project.table, project.get_group_ids()
    y_scored = _encode_scored_labels(labels, dataset)
    if (rule_indices := labels.rule_indices) is not None:
        # The model labels only rows that no rule matches, so only such labels are a sample of them.
        # But a rule may have been written to cover one error: that label is scored without it.
        is_matched = (rule_indices >= 0) & (y_scored != UNLABELLED)
        match_counts = np.bincount(rule_indices[is_matched], minlength=len(project.rules) + 1)
        is_sole_match = match_counts[rule_indices] == 1
        y_scored = np.where(is_matched & ~is_sole_match, UNLABELLED, y_scored)
        own_ids = len(project.rules) + np.arange(table.row_count)
        rule_groups = np.where(is_sole_match, rule_indices, own_ids)
        groups = rule_groups if groups is None else merge_groups(groups, rule_groups)
    columns = [
        column
        for column in table.columns
        if column is not table.target and not is_added_column(column.name)
    ]
    is_spot_check = project.find_spot_checks() & (y_scored != UNLABELLED)
    return LabelProvenance(y_scored, is_spot_check, groups, table.group, columns)


def _compute_true_accuracy(labels: Labels, y_pred: Ints, classes: tuple[str, ...]) -> float | None:
    if labels.hidden is None:
        return None
    is_hidden = (labels.hidden != UNLABELLED) & (labels.given == UNLABELLED)
    y_true = recode_classes(labels.hidden[is_hidden], labels.classes, classes)
    return float(np.mean(y_pred[is_hidden] == y_true)) if is_hidden.any() else None


def _check_manual_cuts(config: PipelineConfig, predictor: Predictor) -> list[str]:
    if (plan := config.binning) is None:
        return []
    names = [
        feature.name
        for feature in predictor.features
        if (binning := plan.get_binning(feature.name)) and binning.method == "manual"
    ]
    if not names:
        return []
    return [
        f"The cuts of {format_list(names)} were set by hand with all labels in view. The folds "
        "cannot repeat that, so the estimate may be a little high."
    ]
