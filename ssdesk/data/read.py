"""The entry points for reading a file as a table, or as a preview of one."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ssdesk.core.progress import NULL_REPORTER, ProgressCallback, ProgressReporter
from ssdesk.core.result_table import ResultTable
from ssdesk.data.build import build_table
from ssdesk.data.edit import RoleOverrides, with_role_overrides
from ssdesk.data.readers.cells import build_column_names
from ssdesk.data.readers.compression import TABLE_SUFFIXES
from ssdesk.data.readers.dispatch import open_cells
from ssdesk.data.readers.signatures import is_workbook
from ssdesk.data.source import load_source
from ssdesk.data.table import Kind, ReadOptions, Source, SourceLayout, Table
from ssdesk.data.type_inference.column_reader import ColumnReader, check_kinds, collect_used_options
from ssdesk.data.type_inference.spellings import check_spellings_option

SUFFIXES = (*TABLE_SUFFIXES, ".gz", ".zip")
_DEFAULT_OPTIONS = ReadOptions()
_MAX_PREVIEW_ROWS = 50
_MAX_PREVIEW_COLUMNS = 200


@dataclass(frozen=True)
class Preview:
    table: ResultTable
    used: ReadOptions


def read_table(
    path: str | Path,
    *,
    target: str | None = None,
    ignore: Iterable[str] = (),
    group: str | None = None,
    kinds: Mapping[str, Kind] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    header_row: int | None = None,
    missing: Iterable[str] = (),
    not_missing: Iterable[str] = (),
    spellings: str | None = None,
    progress: ProgressCallback | None = None,
) -> Table:
    """Read a table from a file, which may be inside a .gz or .zip file.

    The formats are CSV, Excel, OpenDocument, Parquet, JSON Lines, Stata, ARFF, KEEL and Orange.
    `table.X` is a DataFrame of the features, and `table.y` holds each row's class as text, or
    None. `target` names the class column, `ignore` the columns to leave out, and `group` a column
    whose equal values stay in one fold. `kinds` maps names to "number", "category", "date" or
    "text". `date_order` is "day" or "month", for dates that could start with either. `header_row`
    counts from 1, and 0 means no header. `missing` holds more missing-value markers, and
    `not_missing` holds texts that stay values or classes, such as "NA" or "Uncategorized".
    `spellings="keep"` keeps apart values that differ only by letter case or a final full stop.
    Omitted options are inferred: `table.used` and `table.notices` say how.
    """
    layout_options = sheet, encoding, separator, decimal, header_row
    options = ReadOptions(
        *layout_options,
        _to_strings(missing),
        dict(kinds or {}),
        date_order,
        spellings=spellings,
        not_missing=_to_strings(not_missing),
    )
    overrides = RoleOverrides(target, _to_strings(ignore), group)
    table = read_file(path, options, overrides, ProgressReporter(progress))
    return with_role_overrides(table, overrides)


def _to_strings(texts: Iterable[str]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(map(str, texts))


def read_file(
    path: str | Path, options: ReadOptions, overrides: RoleOverrides, reporter: ProgressReporter
) -> Table:
    """Here `overrides` only guide target inference. `with_role_overrides` assigns the roles."""
    ignore = [*overrides.ignore, *filter(None, [overrides.group])]
    source = load_source(path, reporter.create_subrange(0, 0))
    table = read_source(source, options, reporter, target=overrides.target, ignore=ignore)
    for name in options.kinds:
        table.get_column(name)  # Raises if the file lacks the column.
    return table


def read_source(
    source: Source,
    options: ReadOptions = _DEFAULT_OPTIONS,
    reporter: ProgressReporter = NULL_REPORTER,
    *,
    target: str | None = None,
    ignore: Collection[str] = (),
    layout: SourceLayout | None = None,
) -> Table:
    """Roles are inferred. Unless `target` names the class column, it is none of `ignore`.

    Names in `options.kinds` that the table lacks are ignored. With the `layout` of an earlier
    read, the table has the same rows.
    """
    check_kinds(options.kinds)
    check_spellings_option(options.spellings)
    open_fraction = 0.6 if is_workbook(source) else 0.1
    cells = open_cells(source, options, reporter.create_subrange(0, open_fraction), layout)
    return build_table(
        source, options, cells, target, ignore, reporter.create_subrange(open_fraction, 1)
    )


def read_preview(source: Source, options: ReadOptions = _DEFAULT_OPTIONS) -> Preview:
    """The first rows and columns as they would be typed, without reading the others."""
    check_kinds(options.kinds)
    cells = open_cells(source, options, NULL_REPORTER)
    names, _ = build_column_names(cells)
    kinds = {
        index: options.kinds.get(names[index])
        for index, name in enumerate(cells.header[:_MAX_PREVIEW_COLUMNS])
        if name.strip() or any(row[index] for row in cells.sample)
    }
    reader = ColumnReader(source.name, cells.truncate_to_sample(), names, options.spellings)
    typed = reader.read_columns(kinds, NULL_REPORTER)
    columns = [result.column for result in typed.values()]
    row_indices = range(min(_MAX_PREVIEW_ROWS, len(reader.cells.sample)))
    table = ResultTable(
        source.name,
        tuple(column.name for column in columns),
        tuple(tuple(column.format_cell(row) for column in columns) for row in row_indices),
    )
    return Preview(table, collect_used_options(cells, typed.values()))


def get_sheet_names(source: Source) -> tuple[str, ...]:
    """Empty unless the source is a workbook."""
    if not is_workbook(source):
        return ()
    from ssdesk.data.readers.workbook import list_sheet_names

    return list_sheet_names(source, NULL_REPORTER)
