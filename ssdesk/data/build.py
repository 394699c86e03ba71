"""Construction of a table from a source's cells: type, role and target inference."""

from collections.abc import Collection

from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.leakage import exclude_leaking_columns
from ssdesk.data.notices import assign_column
from ssdesk.data.readers.cells import Cells, ColumnDeclaration, build_column_names
from ssdesk.data.roles import assign_role, create_role_notices
from ssdesk.data.table import (
    LABEL_COLUMN,
    STATUS_COLUMN,
    Column,
    Kind,
    ReadOptions,
    Source,
    Table,
    TableSource,
    check_column_name,
    create_empty_column,
)
from ssdesk.data.target import infer_target, prescreen_targets, restore_exported_labels
from ssdesk.data.type_inference.category_column import convert_to_target
from ssdesk.data.type_inference.column_reader import ColumnReader, TypedColumn, collect_used_options


def build_table(
    source: Source,
    options: ReadOptions,
    cells: Cells,
    target: str | None,
    ignore: Collection[str],
    reporter: ProgressReporter,
) -> Table:
    names, name_notices = build_column_names(cells)
    kinds: dict[str, Kind] = {LABEL_COLUMN: "category", STATUS_COLUMN: "category", **options.kinds}
    if target is not None:
        check_column_name(target, [*names, *options.created_columns], source.name)
        kinds[target] = "category"
    reader = ColumnReader(source.name, cells, names, options.spellings)
    typed_columns = reader.read_columns(
        {index: kinds.get(name) for index, name in enumerate(names)},
        reporter.create_subrange(0, 0.9),
        cached_indices=prescreen_targets(cells, names) if target is None else (),
    )
    cells = reader.cells
    annotated_indices = cells.layout.annotated_columns if cells.layout else ()
    columns: dict[int, Column] = {}
    column_notices = {}
    for index, typed in typed_columns.items():
        reporter.report_progress(0.9, "Reading the columns")
        if not len(typed.column.values):
            break
        is_required = names[index] in kinds or index in annotated_indices
        if cells.header[index].strip() or is_required or not typed.column.is_missing.all():
            columns[index] = assign_role(typed.column, index, cells, not columns, options.kinds)
            column_notices[names[index]] = [*typed.notices, *typed.fallback_notices]
    if not columns:
        raise UserError(f"{source.name} has no rows below its header.", "Choose a file with data.")
    row_count = len(typed_columns[0].column.values)
    for name in [name for name in options.created_columns if name not in names]:
        columns[len(names)] = create_empty_column(name, row_count)
        typed_columns[len(names)] = TypedColumn(columns[len(names)], [])
        names.append(name)
    notices = [*cells.notices, *name_notices]
    if target is None:
        non_categories = (name for name, kind in options.kinds.items() if kind != "category")
        target, target_notices = infer_target(columns, cells, {*ignore, *non_categories})
        notices = target_notices + notices if target else notices + target_notices
    if target is not None:
        index = names.index(target)
        typed = typed_columns[index]
        if typed.column.kind not in ("category", "text"):
            subrange = reporter.create_subrange(0.9, 1)
            typed = reader.read_columns({index: "category"}, subrange)[index]
        columns[index], class_notices = convert_to_target(
            typed.column, options, cells.declarations.get(index, ColumnDeclaration()).levels
        )
        column_notices[target] = class_notices + typed.notices
    table_columns = tuple(columns.values())
    notices += [
        each for name in column_notices for each in assign_column(column_notices[name], name)
    ]
    notices += create_role_notices(table_columns)
    reporter.report_progress(1, "Reading the columns")
    used_options = collect_used_options(cells, typed_columns.values())
    table_source = TableSource(source, options, used_options, row_count, cells.layout, cells.sheets)
    table = restore_exported_labels(Table((table_source,), table_columns, tuple(notices)))
    return exclude_leaking_columns(table)
