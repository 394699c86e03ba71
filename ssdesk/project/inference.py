"""Batch inference: applying a saved run to another file, with drift and anomaly detection."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ssdesk.core.arrays import Bools, Floats
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, format_list, quote_text
from ssdesk.core.parallel import limit_native_threads
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.edit import with_roles
from ssdesk.data.notices import ROLE_CODES, format_notices
from ssdesk.data.read import read_source
from ssdesk.data.source import load_source
from ssdesk.data.table import Column, ReadOptions, Role, Table
from ssdesk.data.text.features import get_text_rows
from ssdesk.data.type_inference.spellings import match_spellings, replace_levels
from ssdesk.evaluation.drift import has_text_drift, is_out_of_vocabulary
from ssdesk.methods.predictor import Predictor
from ssdesk.project.archive import is_project
from ssdesk.project.export import export_labels
from ssdesk.project.final_labels import Status, combine_final_labels
from ssdesk.project.label_rules import LabelRule, check_rules
from ssdesk.project.labels import LabelEdits
from ssdesk.project.project import Project
from ssdesk.project.runs import AnomalyReason, Predictions, Run


class _Anomaly(NamedTuple):
    row_mask: Bools
    reason: AnomalyReason
    warning: str


@dataclass(frozen=True, eq=False)
class InferenceResult:
    project: Project  # Of the other file.
    run: Run
    predictions: Predictions
    warnings: tuple[str, ...]
    bound_predictor: Predictor  # To the other file's texts, so that an export encodes none again.

    @property
    def summary(self) -> str:
        final_labels = combine_final_labels(self.project.labels, self.run, self.predictions)
        predicted_count = int(np.count_nonzero(final_labels.status >= Status.PREDICTED))
        rule_count = int(np.count_nonzero(final_labels.status == Status.RULE))
        given_count = len(final_labels.status) - predicted_count - rule_count
        rows_text, file_name = format_count(predicted_count, "row"), self.project.table.source.name
        sentences = [f"Labelled {rows_text} of {file_name} with run {self.run.number}."]
        if rule_count:
            sentences.append(f"Your rules labelled {format_count(rule_count, 'row')}.")
        if given_count:
            sentences.append(f"Kept {format_count(given_count, 'label')} that it had.")
        if predicted_count:
            sentences.append(final_labels.acceptance_summary)
        return " ".join(sentences)

    def export_labels(
        self,
        path: Path,
        probabilities: bool = False,
        reporter: ProgressReporter = NULL_REPORTER,
        *,
        fill: bool = False,
        keep_workbook: bool = False,
    ) -> list[str]:
        return export_labels(
            self.project,
            self.run,
            path,
            predictions=self.predictions,
            bound_predictor=self.bound_predictor,
            probabilities=probabilities,
            fill=fill,
            keep_workbook=keep_workbook,
            reporter=reporter,
        )


def get_inherited_options(project: Project) -> ReadOptions:
    """Another file has the project's missing-value markers, date order and decimal mark."""
    requested, used = project.table.options, project.table.used
    # A workbook's stored numbers have no decimal mark, so its point is only the default.
    is_default_mark = used.sheet is not None and used.decimal == "."
    return ReadOptions(
        missing=requested.missing,
        date_order=used.date_order,
        default_decimal=requested.decimal if is_default_mark else used.decimal,
        spellings=requested.spellings,
        not_missing=requested.not_missing,
        applies_conventions=requested.applies_conventions,
    )


@limit_native_threads()
def apply_to_file(
    run: Run,
    path: Path,
    options: ReadOptions,
    reporter: ProgressReporter = NULL_REPORTER,
    *,
    rules: tuple[LabelRule, ...] = (),
) -> InferenceResult:
    """Columns are matched by name. Labels in a column named as the run's target are kept."""
    read_stop = 0.4 if run.text_model is None else 0.15
    table = _read_table(run, path, options, reporter.create_subrange(0, read_stop))
    project = Project(table).with_edits(replace(LabelEdits.from_table(table), renames=run.renames))
    project = project.with_rules(rules, check=False)
    check_rules(rules, table)
    return apply_to_project(run, project, reporter.create_subrange(read_stop, 1))


@limit_native_threads()
def apply_to_project(
    run: Run, project: Project, reporter: ProgressReporter = NULL_REPORTER
) -> InferenceResult:
    """Predict every row of a table that has the run's columns, and flag anomalous rows."""
    table, encode_stop = project.table, 0 if run.text_model is None else 0.75
    predictor, values = project.encode_rows(
        run.predictor, reporter=reporter.create_subrange(0, encode_stop)
    )
    reporter = reporter.create_subrange(encode_stop, 1)
    y_pred, max_probability = predictor.predict_with_probability(
        values, reporter.create_subrange(0, 0.8)
    )
    is_outlier = run.ood_detector.is_out_of_distribution(values, reporter.create_subrange(0.8, 1))
    reasons, warnings = is_outlier.astype(np.int8), _list_notices(run, table)
    for anomaly in (
        *_detect_drift(run, values),
        *_detect_text_drift(predictor, values),
        *_detect_unseen_categories(run, table, values),
    ):
        reasons[anomaly.row_mask] = anomaly.reason
        warnings.append(anomaly.warning)
    confidence = run.calibration.compute_confidence(max_probability, len(run.classes))
    predictions = Predictions.from_arrays(y_pred, confidence, reasons)
    return InferenceResult(project, run, predictions, tuple(warnings), predictor)


def create_missing_columns_error(table: Table, names: list[str], purpose: str) -> UserError:
    """`purpose` follows "which" in the message."""
    sheet_prefix = f"Sheet {quote_text(table.used.sheet or '')} of " * (len(table.sheets) > 1)
    return UserError(
        f"{sheet_prefix}{table.source.name} lacks {format_list(names, limit=12)}, which {purpose}.",
        f"{'Choose another sheet, or add' if sheet_prefix else 'Add'} or rename the column.",
    )


def _read_table(run: Run, path: Path, options: ReadOptions, reporter: ProgressReporter) -> Table:
    """Read `path`, giving the run's columns the kinds that they had in training."""
    if is_project(path):
        raise UserError(f"{path.name} is a project.", "Choose the table that you want labelled.")
    features = {feature.name: feature for feature in run.predictor.features}
    kinds: dict[str, Any] = {
        name: "category" if name in run.categorical_text_names else feature.kind
        for name, feature in features.items()
    }
    known_names = (*features, *filter(None, [run.target]))
    options = replace(options, kinds=kinds, known_names=known_names)
    read_reporter = reporter.create_subrange(0, 0.8)
    table = read_source(
        load_source(path, reporter.create_subrange(0, 0)), options, read_reporter, ignore=features
    )
    if missing_names := [name for name in features if name not in table.columns_by_name]:
        raise create_missing_columns_error(table, missing_names, "the run needs")
    roles: dict[str, Role] = {}
    if table.target is not None and table.target.name != run.target:
        roles[table.target.name] = "ignored"
    if run.target is not None and run.target in table.columns_by_name:
        roles[run.target] = "target"
    table = with_roles(table, roles, reporter.create_subrange(0.8, 1))
    if options.spellings == "keep":
        return table
    known_levels = {name: features[name].levels for name in kinds if kinds[name] == "category"}
    known_levels[run.target or ""] = run.classes
    columns = (_match_levels(column, known_levels.get(column.name, ())) for column in table.columns)
    return replace(table, columns=tuple(columns))


def _match_levels(column: Column, known_levels: tuple[str, ...]) -> Column:
    """Map 'NORTH' to a known 'North', and '2.0' to '2', unless `known_levels` has both."""
    if not known_levels:
        return column
    matches = match_spellings(column.levels, known_levels, match_codes=column.role != "target")
    return replace_levels(column, matches) if matches else column


def _list_notices(run: Run, table: Table) -> list[str]:
    """The reader's notices, except those on roles and on columns that the run does not use."""
    relevant_names = {None, run.target, *(feature.name for feature in run.predictor.features)}
    notices = [
        notice
        for notice in table.notice_records
        if notice.code not in ROLE_CODES and notice.column_name in relevant_names
    ]
    return list(format_notices(notices))


def _detect_drift(run: Run, values: Floats) -> Iterator[_Anomaly]:
    reference, features = run.drift_reference, run.predictor.features
    columns = reference.detect_drifted_columns(values)
    if not len(columns):
        return
    # Only a run from format 1 has dates among its encoder's columns, and uses them as numbers.
    numeric_columns = [
        column
        for column in columns
        if features[column].kind == "number" or column in reference.encoder.numeric_columns
    ]
    numbers = values[:, numeric_columns]
    is_below = numbers < reference.column_minimums[numeric_columns]
    is_above = numbers > reference.column_maximums[numeric_columns]
    is_newly_missing = np.isnan(values[:, columns]) & (reference.missing_rates[columns] == 0)
    is_out_of_range = (is_below | is_above).any(axis=1) | is_newly_missing.any(axis=1)
    names = format_list([features[column].name for column in columns])
    warning = f"The data has shifted in {names}, so the run's accuracy may not hold here."
    if row_count := int(is_out_of_range.sum()):
        warning += f" Rows outside the earlier range are unsure ({format_count(row_count, 'row')})."
    yield _Anomaly(is_out_of_range, AnomalyReason.OUT_OF_RANGE, warning)


def _detect_text_drift(predictor: Predictor, values: Floats) -> Iterator[_Anomaly]:
    for rows in filter(has_text_drift, get_text_rows(predictor.features, values).values()):
        is_unknown = is_out_of_vocabulary(rows)
        warning = (
            f"The text in {quote_text(rows.feature.name)} has shifted from the kind that the run "
            "saw, so its accuracy may not hold here."
        )
        if row_count := int(is_unknown.sum()):
            warning += f" Rows of mostly new words are unsure ({format_count(row_count, 'row')})."
        yield _Anomaly(is_unknown, AnomalyReason.OUT_OF_DISTRIBUTION, warning)


def _detect_unseen_categories(run: Run, table: Table, values: Floats) -> Iterator[_Anomaly]:
    for index, feature in enumerate(run.predictor.features):
        if feature.kind != "category":
            continue
        is_unseen = values[:, index] == len(feature.levels)
        if row_count := int(is_unseen.sum()):
            column = table.get_column(feature.name)
            levels = [column.levels[code] for code in np.unique(column.values[is_unseen])]
            warning = (
                f"Column {quote_text(feature.name)} holds {format_list(levels)}, which the model "
                f"has not seen. Such rows are unsure ({format_count(row_count, 'row')})."
            )
            yield _Anomaly(is_unseen, AnomalyReason.UNSEEN_CATEGORY, warning)
