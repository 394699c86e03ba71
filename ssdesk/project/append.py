"""Appending a file's rows to a project, which keeps its labels, rules and runs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import UNLABELLED, Ints
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, quote_text
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.edit import concatenate_tables, with_kinds
from ssdesk.data.read import read_source
from ssdesk.data.roles import is_added_column
from ssdesk.data.source import load_source
from ssdesk.data.table import Column, Kind, ReadOptions, Table
from ssdesk.methods.predictor import Predictor
from ssdesk.project.archive import is_project
from ssdesk.project.inference import (
    apply_to_project,
    create_missing_columns_error,
    get_inherited_options,
)
from ssdesk.project.label_rules import check_rules, find_rule_errors
from ssdesk.project.labels import Annotation
from ssdesk.project.project import Project
from ssdesk.project.row_matching import compute_row_keys, pair_equal_keys
from ssdesk.project.runs import Predictions, Run

_MIN_PARSED_FRACTION = 0.5  # Of the cells in a column of numbers or dates.


@dataclass(frozen=True, eq=False)
class AppendPlan:
    """A file that fits a project. Nothing has changed until `append_rows` is called."""

    file_table: Table
    combined_table: Table  # With the duplicates.
    # Per row of the file, the index of the project's row that it repeats, or -1.
    original_indices: Ints
    warnings: tuple[str, ...]

    @property
    def duplicate_count(self) -> int:
        return int(np.count_nonzero(self.original_indices >= 0))


@dataclass(frozen=True, eq=False)
class AppendResult:
    project: Project
    added_count: int
    skipped_count: int
    warnings: tuple[str, ...]

    @property
    def summary(self) -> str:
        table = self.project.table
        sentences = [
            f"Added {format_count(self.added_count, 'row')}.",
            f"The table has {format_count(table.row_count, 'row')}.",
        ]
        if self.skipped_count:
            sentences.insert(1, f"Skipped {self.skipped_count:,} that it already had.")
        return " ".join(sentences)


def plan_append(
    project: Project,
    path: Path,
    options: ReadOptions | None = None,
    reporter: ProgressReporter = NULL_REPORTER,
) -> AppendPlan:
    """Read `path`, and find the rows that `project` has. Raises UserError if it does not fit."""
    if is_project(path):
        raise UserError(f"{path.name} is a project.", "Choose the table that you want to append.")
    table = project.table
    options = replace(
        options or get_inherited_options(project),
        known_names=tuple(table.columns_by_name),
        created_columns=(),
        not_missing=table.options.not_missing,
        applies_conventions=table.options.applies_conventions,
    )
    file_table = read_source(
        load_source(path, reporter.create_subrange(0, 0)),
        options,
        reporter.create_subrange(0, 0.3),
        ignore=options.known_names,
    )
    absent_names = table.columns_by_name.keys() - file_table.columns_by_name.keys()
    _check_required_columns(project, file_table, absent_names)
    combined_table = concatenate_tables(table, file_table, reporter.create_subrange(0.3, 0.9))
    _check_kinds(combined_table, file_table)
    compared_columns = [
        column
        for column in combined_table.columns
        if column.role != "target"
        and column.name not in absent_names
        and not is_added_column(column.name)
    ]
    original_indices = _find_original_rows(
        compared_columns,
        table.row_count,
        combined_table.row_count,
        reporter.create_subrange(0.9, 1),
    )
    warnings = [notice for notice in combined_table.notices if notice not in table.notices]
    return AppendPlan(file_table, combined_table, original_indices, tuple(warnings))


def append_rows(
    project: Project,
    plan: AppendPlan,
    *,
    skip_duplicates: bool,
    reporter: ProgressReporter = NULL_REPORTER,
) -> AppendResult:
    """Each run predicts the new rows, and becomes stale. `plan` is of `project.table`."""
    is_skipped = (plan.original_indices >= 0) & skip_duplicates
    old_count, skipped_count = project.table.row_count, int(is_skipped.sum())
    table, warnings = plan.combined_table, list(plan.warnings)
    if is_skipped.all():
        table = project.table
    elif skipped_count:
        file_table = _skip_rows(plan.file_table, np.flatnonzero(is_skipped))
        table = concatenate_tables(project.table, file_table, reporter.create_subrange(0, 0.4))
    appended = _keep_class_names(project, table)
    if table is not project.table:
        runs, run_warnings = extend_runs(appended.runs, table, reporter.create_subrange(0.4, 1))
        appended = replace(appended, runs=runs)
        warnings += run_warnings
    new_indices = old_count + np.cumsum(~is_skipped) - 1
    row_indices = np.where(is_skipped, plan.original_indices, new_indices)
    appended, conflict_count = _import_labels(appended, plan, row_indices, old_count)
    if conflict_count:
        warnings.append(
            f"The file has another label for {format_count(conflict_count, 'skipped row')}. "
            "The project's labels were kept."
        )
    added_count = table.row_count - old_count
    return AppendResult(appended, added_count, skipped_count, tuple(dict.fromkeys(warnings)))


def extend_runs(
    runs: tuple[Run, ...], table: Table, reporter: ProgressReporter = NULL_REPORTER
) -> tuple[tuple[Run, ...], tuple[str, ...]]:
    """`runs` with predictions for the later sources of `table`, and the last run's warnings."""
    extended: list[Run] = []
    warnings: tuple[str, ...] = ()
    for index, run in enumerate(runs):
        run, warnings = _extend_run(run, table, reporter.create_equal_subrange(index, len(runs)))
        extended.append(run)
    return tuple(extended), warnings


def _extend_run(run: Run, table: Table, reporter: ProgressReporter) -> tuple[Run, tuple[str, ...]]:
    new_rows = Project(_take_new_rows(run, table, reporter.create_subrange(0, 0.1)))
    result = apply_to_project(run, new_rows, reporter.create_subrange(0.1, 0.9))
    old, new = run.predictions, result.predictions
    run = replace(
        run,
        row_ids=table.row_ids,
        given=np.append(run.given, np.full(len(new.y_pred), UNLABELLED, run.given.dtype)),
        predictions=Predictions(
            np.append(old.y_pred, new.y_pred),
            np.append(old.confidence, new.confidence),
            np.append(old.anomaly_reason, new.anomaly_reason),
        ),
    )
    reporter = reporter.create_subrange(0.9, 1)
    surrogate_predictor = run.surrogate.predictor if run.surrogate else None

    def extend_groups(
        groups: NDArray[np.int32] | None, model: Predictor | None
    ) -> NDArray[np.int32] | None:
        if groups is None or model is None:
            return groups
        predictor, values = new_rows.encode_rows(model, reporter=reporter)
        new_groups = predictor.assign_groups(values, reporter)
        assert new_groups is not None
        return np.append(groups, new_groups)

    groups = extend_groups(run.groups, result.bound_predictor)
    surrogate_groups = extend_groups(run.surrogate_groups, surrogate_predictor)
    return replace(run, groups=groups, surrogate_groups=surrogate_groups), result.warnings


def _take_new_rows(run: Run, table: Table, reporter: ProgressReporter) -> Table:
    """The rows that `run` lacks, with the kinds that its columns had in training."""
    columns = tuple(
        Column(each.name, each.kind, "ignored", each.values[len(run.given) :], each.levels)
        for each in table.columns
    )
    kinds = {
        feature.name: cast(Kind, feature.kind)
        for feature in run.predictor.features
        if not (feature.is_category and table.get_column(feature.name).levels)
    }
    return with_kinds(Table(table.sources[len(run.row_ids.bitmaps) :], columns), kinds, reporter)


def _check_required_columns(
    project: Project, file_table: Table, absent_names: Collection[str]
) -> None:
    """The file needs each feature, and each column that a rule reads."""
    table, name = project.table, file_table.source.name
    if missing_names := [column.name for column in table.features if column.name in absent_names]:
        raise create_missing_columns_error(file_table, missing_names, "the project learns from")
    invalid_rules = find_rule_errors(project.rules, table)
    columns = tuple(
        Column(each.name, each.kind, each.role, each.values[:0])
        for each in table.columns
        if each.name not in absent_names
    )
    if not columns:
        raise UserError(f"{name} has none of the project's columns.", "Choose another file.")
    rules = [rule for index, rule in enumerate(project.rules) if index not in invalid_rules]
    check_rules(rules, Table(file_table.sources, columns))


def _check_kinds(combined_table: Table, file_table: Table) -> None:
    for column in combined_table.features:
        if column.kind not in ("number", "date"):
            continue
        file_column = file_table.get_column(column.name)
        is_filled = ~file_column.is_missing
        is_lost = column.is_missing[-file_table.row_count :] & is_filled
        if is_lost.sum() > (1 - _MIN_PARSED_FRACTION) * is_filled.sum():
            raise UserError(
                f"{quote_text(column.name)} holds {column.kind}s in the project, but values such "
                f"as {quote_text(file_column.format_cell(int(is_lost.argmax()))[:40])} in "
                f"{file_table.source.name}.",
                "Correct that column, or choose another file.",
            )


def _find_original_rows(
    columns: list[Column], old_count: int, row_count: int, reporter: ProgressReporter
) -> Ints:
    """Pair equal rows one to one, so that a third copy of a row that was there twice is new."""
    if not columns:
        return np.full(row_count - old_count, -1)
    keys = compute_row_keys([column.values for column in columns], row_count, reporter)
    return pair_equal_keys(keys[:old_count], keys[old_count:])


def _skip_rows(file_table: Table, row_indices: Ints) -> Table:
    """Only the source changes, since a concatenation reads the columns again."""
    layout = file_table.sources[0].layout
    assert layout is not None, "A source that was just read has a layout."
    skipped_records = np.union1d(layout.skipped_records, layout.get_record_indices()[row_indices])
    layout = replace(layout, skipped_records=skipped_records)
    return file_table.with_first_source(layout=layout, row_count=layout.row_count)


def _keep_class_names(project: Project, table: Table) -> Project:
    """`project` with `table`, in which a class may have taken the new file's spelling."""
    old, new = project.table.target, table.target
    renames: Mapping[str, str | None] = project.edits.renames
    if old is not None and new is not None:
        codes, row_indices = np.unique(old.values, return_index=True)
        respellings = {
            new.format_cell(row_index): renames.get(old.levels[code], old.levels[code])
            for code, row_index in zip(codes.tolist(), row_indices.tolist(), strict=True)
            if code >= 0 and new.format_cell(row_index) not in ("", *old.levels)
        }
        renames = {**renames, **respellings}
    runs = tuple(
        replace(run, renames=renames) if run.renames == project.edits.renames else run
        for run in project.runs
    )
    edits = replace(project.stored_edits, renames=renames)
    return replace(project, table=table, stored_edits=edits, runs=runs)


def _import_labels(
    project: Project, plan: AppendPlan, row_indices: Ints, old_count: int
) -> tuple[Project, int]:
    """Add the labels of skipped rows, and an export's reviewed labels. Also count the conflicts.

    `row_indices` has the project's row for each row of the file.
    """
    names: dict[int, str] = {}
    if (target := plan.combined_table.target) is not None:
        is_imported = (row_indices < old_count) & ~target.is_missing[old_count:]
        file_indices = np.flatnonzero(is_imported).tolist()
        names = {index: target.format_cell(old_count + index) for index in file_indices}
    reviewed_labels = plan.combined_table.reviewed_labels
    names |= {index - old_count: name for index, name in reviewed_labels if index >= old_count}
    labels, renames = project.labels, project.edits.renames
    annotations, conflict_count = [], 0
    for file_index, name in names.items():
        row_index, class_name = int(row_indices[file_index]), renames.get(name, name)
        is_hidden = labels.hidden is not None and labels.hidden[row_index] != UNLABELLED
        if class_name is None or is_hidden:
            continue
        if labels.initial[row_index] == UNLABELLED or row_index >= old_count:
            annotations.append(Annotation(row_index, class_name, "queue"))
        elif labels.initial[row_index] == labels.given[row_index]:
            conflict_count += labels.format_label(row_index) != class_name
    return project.with_annotations(annotations), conflict_count
