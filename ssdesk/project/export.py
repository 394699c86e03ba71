"""Exports of a project's table: with its final labels, or with the selected columns."""

from pathlib import Path

import numpy as np
import pandas as pd

from ssdesk.core.arrays import Bools, Floats
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, quote_text
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.edit import clear_target
from ssdesk.data.encoding import encode_frame
from ssdesk.data.export import write_table
from ssdesk.data.reopening import FILLED_COLUMN, infer_is_filled
from ssdesk.data.table import ADDED_PREFIX, LABEL_COLUMN, Table
from ssdesk.methods.predictor import Predictor
from ssdesk.project.final_labels import (
    EXPORT_DECIMALS,
    FinalLabels,
    Status,
    combine_final_labels,
    get_final_labels,
    has_current_classes,
)
from ssdesk.project.project import Project
from ssdesk.project.runs import Predictions, Run, SelectionRun


def export_labels(
    project: Project,
    run: Run,
    path: Path,
    *,
    predictions: Predictions | None = None,
    bound_predictor: Predictor | None = None,
    probabilities: bool = False,
    fill: bool = False,
    keep_workbook: bool = False,
    reporter: ProgressReporter = NULL_REPORTER,
) -> list[str]:
    """Write the table with the three added columns, and optionally each class's probability.

    `predictions` are for a table other than the run's own, whose texts `bound_predictor` encodes.
    `fill` also writes the labels into the class column. `keep_workbook` writes a copy of the source
    workbook. Returns warnings.
    """
    table = project.table
    if keep_workbook:
        from ssdesk.data.workbook_export import WorkbookExport, check_copy_path

        check_copy_path(table, path)
    final_labels = _get_exported_labels(project, run, predictions)
    added_columns = final_labels.get_export_columns()
    if probabilities:
        matrix = _predict_probabilities(
            project, run, bound_predictor, reporter.create_subrange(0, 0.4)
        )
        matrix[np.isnan(final_labels.confidence)] = np.nan
        names = (f"{ADDED_PREFIX}p_{name}" for name in run.classes)
        added_columns |= dict(zip(names, matrix.T, strict=True))
        reporter = reporter.create_subrange(0.4, 1)
    class_name = table.target.name if table.target else run.target
    # An earlier export's predictions must not stay beside new ones.
    fill = class_name is not None and (fill or _has_filled_cells(table, reporter))
    workbook = None
    if keep_workbook:
        workbook = WorkbookExport(table, class_name, reporter.create_subrange(0, 0.3))
    equals_label = _compare_with_target(table, final_labels)
    is_filled = np.full(table.row_count, fill)
    if project.edits.is_hidden is not None:  # Held-out labels stay in their cells.
        is_filled &= ~project.edits.is_hidden
    is_skipped = is_filled & ~equals_label & (workbook.is_locked if workbook else False)
    is_filled &= ~is_skipped
    is_predicted, is_unsure = (
        final_labels.status == status for status in (Status.PREDICTED, Status.UNSURE)
    )
    is_inferred = infer_is_filled(equals_label | is_filled, is_predicted, is_unsure)
    is_given = np.isin(final_labels.status, (Status.GIVEN, Status.RESPELLED))
    if (is_filled != is_inferred)[~is_given].any():
        added_columns[FILLED_COLUMN] = pd.Categorical.from_codes(is_filled * 1, ["no", "yes"])
    codes = np.where(is_filled & ~equals_label, final_labels.class_codes, -1)
    filled = pd.Categorical.from_codes(codes, final_labels.classes) if fill else None
    if workbook is not None:
        reporter = reporter.create_subrange(0.3, 1)
        workbook.write_copy(path, added_columns, filled, is_predicted, is_unsure, reporter)
    else:
        if filled is not None and table.target is None:
            added_columns = {class_name or "": filled, **added_columns}
        write_table(table, path, added=added_columns, filled=filled, reporter=reporter)
    if not is_skipped.any():
        return []
    return [
        f"Formulas or merged cells in {quote_text(class_name or '')} were left as they are in "
        f"{format_count(int(is_skipped.sum()), 'row')}. Their labels are in {LABEL_COLUMN}."
    ]


def _compare_with_target(table: Table, final_labels: FinalLabels) -> Bools:
    """The rows whose cell in the class column already holds their final label."""
    if table.target is None:
        return np.zeros(table.row_count, dtype=bool)
    codes = {name: code for code, name in enumerate(final_labels.classes)}
    level_codes = np.array([*(codes.get(level, -2) for level in table.target.levels), -2])
    return np.asarray(level_codes[table.target.values] == final_labels.class_codes)


def _has_filled_cells(table: Table, reporter: ProgressReporter) -> bool:
    """Whether the source's class column holds labels that an export wrote there."""
    if table.target is None or LABEL_COLUMN not in table.columns_by_name:
        return False
    column = clear_target(table, reporter.create_subrange(0, 0)).get_column(table.target.name)
    rows = np.flatnonzero(table.target.is_missing & ~column.is_missing)
    first_indices = np.unique(column.values[rows], return_index=True)[1]
    texts = {column.format_cell(row) for row in rows[first_indices].tolist()}
    return not texts.isdisjoint(table.get_column(LABEL_COLUMN).levels)


def _get_exported_labels(
    project: Project, run: Run, predictions: Predictions | None
) -> FinalLabels:
    if predictions is not None:
        return combine_final_labels(project.labels, run, predictions)
    if not has_current_classes(project, run):
        raise UserError(
            f"The classes have changed since run {run.number}, so an export would mix old and new.",
            "Run again first.",
        )
    return get_final_labels(project, run)


def _predict_probabilities(
    project: Project, run: Run, predictor: Predictor | None, reporter: ProgressReporter
) -> Floats:
    if predictor is None:
        encoding_reporter, reporter = project.split_progress(reporter)
        predictor, values = project.encode_rows(run.predictor, reporter=encoding_reporter)
    else:
        frame = project.table.to_frame(feature.name for feature in predictor.features)
        values = encode_frame(frame, predictor.features)
    uncalibrated = predictor.predict_proba(values, reporter)
    # Single precision, as the stored confidence is, so that both round to the same digits.
    calibrated = run.calibration.calibrate_probabilities(uncalibrated).astype(np.float32)
    return calibrated.astype(float).round(EXPORT_DECIMALS)


def export_columns(
    project: Project,
    selection: SelectionRun,
    path: Path,
    reporter: ProgressReporter = NULL_REPORTER,
) -> None:
    """Write the table with the selected features, its target, and its id and group columns."""
    table = project.table
    selected_names = {*selection.result.columns, table.group}
    column_names = [
        column.name
        for column in table.columns
        if column.name in selected_names or column.role in ("target", "id")
    ]
    replaced = {}
    if table.target is not None and _has_filled_cells(table, reporter):
        # Without the added columns, its predictions would pass for labels.
        replaced[table.target.name] = pd.Categorical(table.y)
    write_table(table, path, selected_columns=column_names, replaced=replaced, reporter=reporter)
