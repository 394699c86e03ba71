"""Validation of a project's table, labels, runs and studies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ssdesk.core.arrays import UNLABELLED
from ssdesk.core.errors import UserError
from ssdesk.core.preprocessing import FeatureEncoder
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.core.serialization import FormatError
from ssdesk.data.limits import MAX_CLASSES
from ssdesk.data.notices import Notice, format_notice
from ssdesk.data.row_ids import RowIds
from ssdesk.data.table import Column, SourceLayout, Table, TableSource
from ssdesk.evaluation.accuracy import AccuracyEstimate
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.evaluation.selection import SelectionResult
from ssdesk.evaluation.study.cells import build_study_estimator
from ssdesk.evaluation.study.plan import METRICS
from ssdesk.evaluation.study.protocols import find_protocol
from ssdesk.evaluation.study.result import StudyResult
from ssdesk.evaluation.surrogate import SurrogateRules
from ssdesk.methods.hyperparameters import check_hyperparameters
from ssdesk.methods.registry import LABELLERS, SELECTORS
from ssdesk.project.labels import StoredLabelEdits
from ssdesk.project.project import Project
from ssdesk.project.runs import AnomalyReason, Run
from ssdesk.project.validation.constraints import (
    require_condition,
    require_finite,
    require_indices,
    require_plottable,
    require_range,
    require_shape,
    require_unique,
)
from ssdesk.project.validation.diagnostics import MAX_COUNT, validate_diagnostics
from ssdesk.project.validation.models import validate_predictor

_DTYPE_KINDS = {"number": "f", "date": "M", "category": "i", "text": "i"}
_MAX_BIN_COUNT = 100_000
_MAX_LEADING_RECORDS = 1 << 26  # Bounds the size of a bitmap of row ids.
_MAX_ROW_ID = 1 << 62


@np.errstate(all="ignore")
def validate_project(project: Project, reporter: ProgressReporter = NULL_REPORTER) -> None:
    """Raise FormatError, naming the first inconsistency, unless `project` is safe to use."""
    with _add_context("the table"):
        _validate_table(project.table, reporter)
    row_count, row_ids = project.table.row_count, project.table.row_ids
    with _add_context("the edits"):
        _validate_edits(project.stored_edits, row_ids)
        _validate_selector(project.selector)
        binnings = filter(None, (project.binning.default, *project.binning.columns.values()))
        require_range("the bin counts", [binning.bins for binning in binnings], 1, _MAX_BIN_COUNT)
        require_range("the threshold", project.threshold or 0, 0, 1)
        if project.target_accuracy is not None:
            require_range("the target accuracy", project.target_accuracy, 1e-9, 1)
        if (state := project.labelling_state) is not None:
            state.align_to_table(state.classes, row_count)
    for runs in (project.runs, project.selections):
        run_numbers = [run.number for run in runs]
        require_unique("the run numbers", run_numbers)
        require_range("the run numbers", run_numbers, 1, MAX_COUNT)
    for index, run in enumerate(project.runs):
        reporter.report_progress(index / len(project.runs), "Opening")
        with _add_context(f"run {run.number}"):
            require_condition(run.row_ids == row_ids, "Its row ids are not the table's.")
            _validate_row_ids(run.row_ids, row_ids)
            _validate_run(run, row_count)
    for earlier in project.earlier_predictions:
        with _add_context("the earlier predictions"):
            require_indices("the classes", earlier.y_pred, len(earlier.classes), None)
            require_shape("the confidences", earlier.confidence, len(earlier.y_pred))
    for selection in project.selections:
        with _add_context(f"run {selection.number}"):
            _validate_selector(selection.selector)
            _validate_selection(selection.result)
    for number, study in enumerate(project.studies, start=1):
        with _add_context(f"study {number}"):
            _validate_study(study)


@contextmanager
def _add_context(location: str) -> Iterator[None]:
    try:
        yield
    except (FormatError, UserError) as error:
        raise FormatError(f"In {location}: {error.args[0]}") from error


def _validate_table(table: Table, reporter: ProgressReporter) -> None:
    require_condition(table.columns and table.row_count, "There are no columns or no rows.")
    require_unique("the column names", [column.name for column in table.columns])
    for column in table.columns:
        reporter.report_progress(0, "Opening")
        _validate_column(column, table.row_count)
    target_kinds = [column.kind for column in table.columns if column.role == "target"]
    require_condition(
        target_kinds in ([], ["category"]),
        f"The target columns have the kinds {target_kinds}; expected at most one category.",
    )
    if table.group is not None:
        table.get_column(table.group)
    require_indices(
        "the reviewed rows", [row for row, _ in table.reviewed_labels], table.row_count, None
    )
    validate_sources(table.sources)
    source_row_counts = [source.row_count for source in table.sources]
    require_range("the sources' row counts", source_row_counts, 1, table.row_count)
    require_range(
        "the sources' total row count", sum(source_row_counts), table.row_count, table.row_count
    )
    for notice in table.notice_records:
        _validate_notice(notice)


def validate_sources(sources: Sequence[TableSource]) -> None:
    require_condition(sources, "There are no sources.")
    for source in sources:
        if source.layout is not None:
            _validate_layout(source.layout, source.row_count)
        else:
            require_condition(
                len(sources) == 1,
                f"The source {source.file.name!r} is one of several, but has no layout.",
            )


def _validate_notice(notice: Notice) -> None:
    try:
        for is_redacted in (False, True):
            format_notice(notice, is_redacted=is_redacted)
    except KeyError, TypeError, ValueError:
        raise FormatError(
            f"There is no notice {notice.code!r} with the parameters {sorted(notice.parameters)}."
        ) from None


def _validate_layout(layout: SourceLayout, row_count: int) -> None:
    require_indices("the skipped records", layout.skipped_records, layout.record_count, None)
    require_condition(
        (np.diff(layout.skipped_records) > 0).all(), "The skipped records are not ascending."
    )
    require_range("the layout's row count", layout.row_count, row_count, row_count)
    require_range("the layout's row numbers", [layout.header_row, layout.first_row], 0, MAX_COUNT)
    require_range("the leading record count", layout.leading_record_count, 0, _MAX_LEADING_RECORDS)
    require_condition(layout.header, "The layout's header is empty.")
    if (dialect := layout.dialect) is not None:
        try:
            "a".encode(dialect.encoding)
        except LookupError:
            raise FormatError(f"There is no encoding {dialect.encoding!r}.") from None
        require_condition(
            len(dialect.separator) == 1 and len(dialect.quote) <= 1 and len(dialect.escape) <= 1,
            f"The separator {dialect.separator!r}, the quote {dialect.quote!r} and the escape "
            f"{dialect.escape!r} must be single characters.",
        )


def _validate_column(column: Column, row_count: int) -> None:
    name, dtype = f"the column {column.name!r}", column.values.dtype
    require_shape(name, column.values, row_count)
    require_condition(
        dtype.kind == _DTYPE_KINDS[column.kind],
        f"The dtype of {name} is {dtype}, but its kind is {column.kind!r}.",
    )
    if column.respelled_rows is not None:
        require_indices(f"the respelled rows of {name}", column.respelled_rows, row_count, None)
    if dtype.kind == "i":
        require_range(name, column.values, -1, len(column.levels) - 1)
        require_unique(f"the levels of {name}", column.levels)


def _validate_edits(edits: StoredLabelEdits, row_ids: RowIds) -> None:
    if edits.hidden_row_ids is not None:
        _validate_row_ids(edits.hidden_row_ids, row_ids)
    require_range("the bulk labels' class count", len(edits.bulk_labels), 0, MAX_CLASSES + 1)
    for label in edits.bulk_labels:
        _validate_row_ids(label.row_ids, row_ids)
    annotated_ids = [annotation.row_id for annotation in edits.annotations]
    require_range("the typed labels' row ids", annotated_ids, 0, _MAX_ROW_ID)
    for index in np.flatnonzero(row_ids.find_indices(annotated_ids) < 0):
        raise FormatError(f"The value {annotated_ids[index]} of a typed label is no row's id.")


def _validate_row_ids(subset: RowIds, row_ids: RowIds) -> None:
    require_range("the bitmap count", len(subset.bitmaps), 0, len(row_ids.bitmaps))
    for bitmap, table_bitmap in zip(subset.bitmaps, row_ids.bitmaps, strict=False):
        require_condition(
            bitmap.dtype == np.uint8
            and bitmap.ndim == 1
            and len(bitmap) <= len(table_bitmap)
            and not (bitmap & ~table_bitmap[: len(bitmap)]).any(),
            f"A bitmap ({bitmap.dtype}, shape {bitmap.shape}) has row ids that the table lacks.",
        )


def _validate_selector(selector: EstimatorConfig | None) -> None:
    if selector is not None:
        require_condition(selector.id in SELECTORS, f"There is no selector {selector.id!r}.")
        _validate_hyperparameters(selector)


def _validate_hyperparameters(config: EstimatorConfig) -> None:
    require_condition(config.seed >= 0, f"The seed {config.seed} is negative.")
    check_hyperparameters(config.build_estimator())


def _validate_run(run: Run, row_count: int) -> None:
    method = run.pipeline_config.method
    require_condition(method.id in LABELLERS, f"There is no labelling method {method.id!r}.")
    _validate_hyperparameters(method)
    _validate_selector(run.pipeline_config.selector)
    validate_predictor(run.predictor)
    class_count, predictions = len(run.classes), run.predictions
    require_shape("the given labels", run.given, row_count)
    require_range("the given labels", run.given, UNLABELLED, class_count - 1)
    require_indices("the predictions", predictions.y_pred, class_count, row_count)
    require_shape("the confidences", predictions.confidence, row_count)
    require_range("the confidences", predictions.confidence, 0, 1)
    require_indices(
        "the anomaly reasons", predictions.anomaly_reason, len(AnomalyReason), row_count
    )
    require_range("the threshold", run.threshold, 0, 1)
    require_range("the true accuracy", run.true_accuracy or 0, 0, 1)
    for estimate in filter(None, (run.estimate, run.validation)):
        _validate_estimate(estimate, row_count, class_count)
    if (group := run.unlabelled_group) is not None:
        require_indices("the unlabelled group's rows", group.example_indices, row_count, None)
    _validate_detectors(run)
    _validate_explanations(run)


def _validate_estimate(estimate: AccuracyEstimate, row_count: int, class_count: int) -> None:
    scores = (
        estimate.accuracy,
        estimate.low,
        estimate.high,
        estimate.baseline_accuracy,
        estimate.majority_accuracy,
    )
    require_range("the estimated accuracies", scores, 0, 1.001)
    require_range("the estimate's efficiency", estimate.efficiency, 1e-9, 1.001)
    require_indices("the scored rows", estimate.row_indices, row_count, None)
    require_condition(len(estimate.row_indices), "The estimate has no scored rows.")
    for labels in (estimate.y_true, estimate.y_pred):
        require_indices("the scored rows' classes", labels, class_count, len(estimate.row_indices))
    require_finite(
        "the calibration", [estimate.calibration.slope, estimate.calibration.intercept], 2
    )
    if estimate.class_priors is not None:
        require_shape("the class priors", estimate.class_priors, class_count)
        require_range("the class priors", estimate.class_priors, 0, 1.001)


def _validate_detectors(run: Run) -> None:
    """The out-of-distribution detector and the drift reference."""
    detector, reference = run.ood_detector, run.drift_reference
    feature_count = len(run.predictor.features)
    for encoder in (detector.encoder, reference.encoder):
        _validate_encoder(encoder, feature_count)
    require_indices("the reference rows", detector.row_indices, len(run.given), None)
    require_condition(len(detector.row_indices), "There are no reference rows.")
    require_finite(
        "the reference points",
        detector.points,
        len(detector.row_indices),
        detector.encoder.dimension_count,
    )
    require_finite("the distance threshold", detector.distance_threshold)
    require_shape(
        "the drift reference's quantiles",
        reference.cut_points,
        None,
        len(reference.encoder.numeric_columns),
    )
    indicator_count = (
        2 * reference.cut_points.size + len(reference.encoder.level_columns) + feature_count
    )
    require_shape("the drift reference's rates", reference.indicator_rates, indicator_count)
    require_range("the drift reference's rates", reference.indicator_rates, 0, 1)
    require_range("the drift reference's row count", reference.row_count, 1, MAX_COUNT)
    for limits in (reference.column_minimums, reference.column_maximums):
        require_shape("the drift reference's limits", limits, feature_count)


def _validate_encoder(encoder: FeatureEncoder, feature_count: int) -> None:
    require_indices("the encoder's numeric columns", encoder.numeric_columns, feature_count, None)
    require_indices("the encoder's one-hot columns", encoder.level_columns, feature_count, None)
    require_finite("the encoder's one-hot codes", encoder.level_codes, len(encoder.level_columns))
    for values in (encoder.centre, encoder.scale):
        require_shape("the encoder's scaling", values, len(encoder.numeric_columns))
    if encoder.clip_limits is not None:
        require_shape("the encoder's limits", encoder.clip_limits, 2, len(encoder.numeric_columns))


def _validate_surrogate(surrogate: SurrogateRules) -> None:
    validate_predictor(surrogate.predictor)
    require_range("the rules' agreement", surrogate.agreement, 0, 1)


def _validate_explanations(run: Run) -> None:
    """The diagnostics of the method, selector and surrogate, and each row's group in them."""
    diagnostics_and_groups = [(run.diagnostics, run.groups)]
    if run.selection_diagnostics is not None:
        diagnostics_and_groups.append((run.selection_diagnostics, None))
    if run.surrogate is not None:
        _validate_surrogate(run.surrogate)
        diagnostics_and_groups.append((run.surrogate.diagnostics, run.surrogate_groups))
    for diagnostics, groups in diagnostics_and_groups:
        validate_diagnostics(diagnostics)
        if groups is not None:
            require_shape("the rows' groups", groups, len(run.given))
    rule_list, rule_indices = run.rule_list
    if rule_list is not None and rule_indices is not None:
        require_indices("the rows' rules", rule_indices, len(rule_list.rules), None)


def _validate_selection(result: SelectionResult) -> None:
    validate_diagnostics(result.diagnostics)
    require_condition(result.columns and result.ranked_columns, "No column is selected.")
    require_shape(
        "the selection frequencies", result.selection_frequencies, len(result.ranked_columns)
    )
    require_range("the selection frequencies", result.selection_frequencies, 0, 1)
    for cost in result.costs:
        require_range(
            "the selection's accuracies",
            [cost.all_columns_accuracy, cost.subset_accuracy],
            0,
            1.001,
        )


def _validate_study(study: StudyResult) -> None:
    plan = study.plan
    plan.validate_plan()
    find_protocol(plan.protocol)
    for name in plan.methods:
        build_study_estimator(name)
    require_condition(study.tables, "There are no tables.")
    require_unique("the table names", [table.name for table in study.tables])
    budgets = [budget for table in study.tables for budget in table.label_budgets]
    require_range("the tables' label budgets", budgets, 0, MAX_COUNT)
    require_indices("the cells", study.cells, MAX_COUNT, None, 5)
    require_unique("the cells", [tuple(cell) for cell in study.cells.tolist()])
    table_indices, budget_indices, method_indices, _, _ = study.cells.T
    require_indices("the cells' tables", table_indices, len(study.tables), None)
    require_indices("the cells' methods", method_indices, len(plan.methods), None)
    budget_counts = np.array([len(table.label_budgets) for table in study.tables])
    require_condition(
        (budget_indices < budget_counts[table_indices]).all(),
        "A cell refers to a label budget that its table lacks.",
    )
    require_indices("the failed cells", [row for row, _ in study.errors], len(study.cells), None)
    for name, scores in study.scores.items():
        require_condition(name in METRICS, f"There is no metric {name!r}.")
        require_plottable(f"the scores {name!r}", scores, len(study.cells))
