"""Creating a project from a file, pasted text or a sample, and reading its source again."""

from dataclasses import replace
from pathlib import Path

from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.edit import concatenate_tables, with_group, with_roles
from ssdesk.data.read import read_source
from ssdesk.data.sample_tables import generate_sample_source
from ssdesk.data.samples import Sample
from ssdesk.data.source import create_pasted_source, load_source
from ssdesk.data.table import ReadOptions, Role, Table, TableSource
from ssdesk.project.archive import is_project
from ssdesk.project.labels import LabelEdits
from ssdesk.project.merge import has_same_rows
from ssdesk.project.project import Project
from ssdesk.project.storage import open_project


def open_file(
    path: Path, options: ReadOptions | None = None, reporter: ProgressReporter = NULL_REPORTER
) -> Project:
    """`path` is a table or a saved project."""
    if is_project(path):
        return open_project(path, reporter)
    return Project.from_table(
        read_source(
            load_source(path, reporter.create_subrange(0, 0)), options or ReadOptions(), reporter
        )
    )


def open_pasted_text(text: str, reporter: ProgressReporter = NULL_REPORTER) -> Project:
    return Project.from_table(read_source(create_pasted_source(text), reporter=reporter))


def open_sample(sample: Sample, reporter: ProgressReporter = NULL_REPORTER) -> Project:
    project = Project.from_table(read_source(generate_sample_source(sample.id), reporter=reporter))
    if sample.labels_per_class is None:
        return project
    return project.hide_labels(per_class=sample.labels_per_class)


def reread_source(
    project: Project, options: ReadOptions, reporter: ProgressReporter = NULL_REPORTER
) -> Project:
    """Read the first source with other `options`.

    Labels stay if their rows still exist, and rules if the class column does. Runs and cuts stay
    if the rows are the same.
    """
    previous_table = project.table
    table = _reread_table(previous_table, options, reporter.create_subrange(0, 0.8))
    reset_project = replace(
        Project.from_table(table),
        studies=project.studies,
        report=project.report,
        threshold=project.threshold,
        text_model=project.text_model,
    )
    is_same_table = has_same_rows(project, reset_project)
    if not is_same_table and not _has_same_records(previous_table.sources[0], table.sources[0]):
        targets = {each.target_name for each in (previous_table, table)}
        return reset_project.with_rules(project.rules if len(targets) == 1 else (), check=False)
    roles: dict[str, Role] = {
        column.name: column.role
        for column in previous_table.columns
        if column.name in table.columns_by_name
        and (column.role == "target" or column.kind == table.get_column(column.name).kind)
    }
    table = with_roles(table, roles, reporter.create_subrange(0.8, 1))
    if previous_table.group in table.columns_by_name:
        table = with_group(table, previous_table.group)
    restored_features = tuple(name for name in project.restored_features if name in roles)
    project = replace(project, table=table, restored_features=restored_features)
    if is_same_table:
        return project
    edits = project.edits  # Resolved for the new table, so without the removed rows.
    if not project.stored_edits.annotations:
        edits = replace(edits, annotations=LabelEdits.from_table(table).annotations)
    if previous_table.target is None or previous_table.target.name not in roles:
        edits = replace(edits, renames={}, is_hidden=None)
    reset_project = replace(reset_project, table=table, restored_features=restored_features)
    return reset_project.with_edits(edits)


def _reread_table(table: Table, options: ReadOptions, reporter: ProgressReporter) -> Table:
    """Later sources keep their layouts, and take only the options that concern cell values."""
    first, *later_sources = table.sources
    is_same_layout = first.has_same_layout_options(options)
    options = replace(options, kinds=first.options.kinds if is_same_layout else {})
    result = read_source(
        first.file, options, reporter, layout=first.layout if is_same_layout else None
    )
    final_reporter = reporter.create_subrange(1, 1)
    for source in later_sources:
        source_options = replace(
            source.options,
            kinds=options.kinds,
            missing=options.missing,
            not_missing=options.not_missing,
            spellings=options.spellings,
        )
        appended = read_source(source.file, source_options, final_reporter, layout=source.layout)
        result = concatenate_tables(result, appended, final_reporter)
    return result


def _has_same_records(first: TableSource, second: TableSource) -> bool:
    """Whether a row id means the same record in two reads of one file.

    Another separator or encoding can split quoted lines differently, which changes the count.
    """
    first_count, second_count = (
        layout and layout.leading_record_count + layout.record_count
        for layout in (first.layout, second.layout)
    )
    is_same_sheet = first.used.sheet == second.used.sheet
    return is_same_sheet and first_count is not None and first_count == second_count
