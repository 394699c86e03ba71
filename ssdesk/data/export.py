"""Export a table as a new file. Cells are read again from the sources, so they stay verbatim."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from types import MappingProxyType
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from ssdesk.core.arrays import Ints
from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.files import TableFormat, atomic_write, get_table_format
from ssdesk.data.readers.signatures import is_parquet
from ssdesk.data.roles import is_added_column
from ssdesk.data.source import PASTED_NAME
from ssdesk.data.source_exporter import (
    RECORD_FORMATS,
    WRITE_STAGE,
    OpenSource,
    SourceExporter,
    create_cell_lookup,
    create_fill_lookup,
    find_converted_columns,
    open_sources,
)
from ssdesk.data.table import Dialect, Table
from ssdesk.data.writers.delimited import (
    ensure_encodable,
    write_csv,
)
from ssdesk.data.writers.json_lines import write_json_lines

_NO_COLUMNS: Mapping[str, Any] = MappingProxyType({})


def write_table(
    table: Table,
    path: Path,
    *,
    added: Mapping[str, Any] = _NO_COLUMNS,
    selected_columns: Sequence[str] | None = None,
    row_indices: Ints | Sequence[int] | None = None,
    replaced: Mapping[str, Any] = _NO_COLUMNS,
    filled: pd.Categorical | None = None,
    reporter: ProgressReporter = NULL_REPORTER,
) -> None:
    """Write the table in the format of the suffix of `path`.

    `added` and `replaced` map a name to a Categorical or an array with a value for each row of the
    table. `filled` overwrites the target's cells where it is not missing. `selected_columns` names
    the columns to write, and `row_indices` gives the rows in output order. Without `row_indices`,
    CSV and xlsx also have the first source's non-data records, with empty added cells.
    Hidden cells stay hidden in xlsx. Other formats omit hidden columns, and an export of
    `row_indices` omits both hidden columns and hidden rows. The first source determines the header
    and the dialect.
    """
    requested_names = table.columns_by_name if selected_columns is None else selected_columns
    names = {table.get_column(name).name for name in requested_names}
    table_format = get_table_format(path)
    is_xlsx, is_text = table_format == "xlsx", table_format in ("csv", "tsv")
    with atomic_write(path) as file:
        parts = open_sources(table, is_xlsx, reporter.create_subrange(0, 0.05))
        hidden = {name for part in parts for name in part.hidden_names}
        omitted = set() if is_xlsx and row_indices is None else hidden
        columns = [
            column
            for column in table.columns
            if column.name in names
            and (column.name not in omitted or column is table.target)
            and not (added and (is_added_column(column.name) or column.name in added))
        ]
        selection = _select_records(parts, row_indices, table_format not in RECORD_FORMATS)
        if row_indices is not None and not is_xlsx:
            # A returned queue is compared with unpadded numbers.
            parts = [replace(part, styles=replace(part.styles, format_runs={})) for part in parts]
        if is_xlsx:
            from ssdesk.data.writers.xlsx import check_sheet_size

            check_sheet_size(selection.record_count, len(columns) + len(added))
        scan_reporter = reporter.create_subrange(0.05, 0.05)

        def create_exporters(dialect: Dialect | None) -> list[SourceExporter]:
            added_cells, replaced_cells = (
                {name: create_cell_lookup(values, dialect) for name, values in each.items()}
                for each in (added, replaced)
            )
            filled_cells = create_fill_lookup(table, parts[0], filled, dialect, scan_reporter)
            return [
                SourceExporter(
                    table,
                    part,
                    columns,
                    added_cells,
                    replaced_cells,
                    filled_cells,
                    dialect,
                    set() if dialect else find_converted_columns(part, columns, scan_reporter),
                    swaps_decimal_mark=bool(dialect)
                    and part.cells.decimal != parts[0].cells.decimal,
                    table_format=table_format,
                )
                for part in parts
            ]

        new_columns = {**added, **replaced, **({} if filled is None else {"": filled})}
        dialect = _choose_dialect(parts, table_format, new_columns) if is_text else None
        exporters, is_full = create_exporters(dialect), row_indices is None
        header, write_reporter = exporters[0].header, reporter.create_subrange(0.05, 1)
        with closing(_iterate_blocks(exporters, selection, is_full, write_reporter)) as blocks:
            if dialect:
                write_csv(file, chain([[[name] for name in header]], blocks), dialect)
            elif table_format == "jsonl":
                write_json_lines(file, header, blocks)
            elif table_format == "parquet":
                from ssdesk.data.writers.parquet import write_parquet

                def read_text_blocks() -> Iterator[Any]:
                    final_reporter = reporter.create_subrange(1, 1)
                    text_exporters = create_exporters(Dialect())
                    return _iterate_blocks(text_exporters, selection, False, final_reporter)

                arrays = _read_parquet_arrays(exporters, reporter) if is_full else {}
                write_parquet(file, header, blocks, read_text_blocks, reporter, arrays)
            else:
                hidden_columns = {i for i, column in enumerate(columns) if column.name in hidden}
                _write_sheet(file, exporters, selection, blocks, hidden_columns, reporter)


def _read_parquet_arrays(
    exporters: Sequence[SourceExporter], reporter: ProgressReporter
) -> dict[str, Any]:
    """The unchanged columns of a table that is one whole Parquet file, with their exact types."""
    from arro3.core import ChunkedArray

    from ssdesk.data.readers.parquet import read_batches

    exporter, part = exporters[0], exporters[0].part
    if len(exporters) > 1 or len(part.layout.skipped_records) or not is_parquet(part.source.file):
        return {}
    batches = []
    for batch in read_batches(part.source.file):
        reporter.report_progress(0.05, WRITE_STAGE)
        batches.append(batch)
    return {
        column.name: ChunkedArray([batch.column(index) for batch in batches])
        for column in exporter.columns
        if (index := part.column_indices[column.name]) < batches[0].num_columns
        and column.name not in exporter.replaced
        and not (exporter.filled and column is exporter.table.target)
    }


def _write_sheet(
    file: BinaryIO,
    exporters: Sequence[SourceExporter],
    selection: _Selection,
    blocks: Iterator[Any],
    hidden_columns: set[int],
    reporter: ProgressReporter,
) -> None:
    from ssdesk.data.writers.xlsx import create_workbook

    # A selection of rows has no hidden ones, so the order of its records is irrelevant.
    masks = [
        exporter.part.find_hidden_records(records)
        for exporter, records in zip(exporters, selection.records, strict=True)
    ]
    with create_workbook(file, reporter) as book:
        book.add_sheet(
            exporters[0].table.used.sheet or "Table",
            exporters[0].header,
            blocks,
            hidden_columns=hidden_columns,
            hidden_rows=set(np.flatnonzero(np.concatenate(masks)).tolist()),
        )


@dataclass(frozen=True)
class _Selection:
    records: Sequence[Ints]  # Per source, ascending indices.
    # The output index of each of the concatenated `records`; None if they are in output order.
    output_indices: Ints | None = None

    @property
    def record_count(self) -> int:
        return sum(map(len, self.records))


def _select_records(
    parts: Sequence[OpenSource], row_indices: Ints | Sequence[int] | None, keeps_skipped: bool
) -> _Selection:
    """Select all rows, or the visible ones of `row_indices`.

    `keeps_skipped` applies to the first source: an appended one also skips duplicate rows.
    """
    if row_indices is None:
        all_records = [part.layout.get_record_indices() for part in parts]
        if keeps_skipped:
            all_records[0] = np.arange(parts[0].layout.record_count)
        return _Selection(all_records)
    order = np.argsort(row_indices, kind="stable")
    sorted_rows = np.asarray(row_indices, dtype=np.intp)[order]
    boundaries = np.searchsorted(sorted_rows, [part.row_offset for part in parts[1:]])
    records, visibility_masks = [], []
    for part, part_rows in zip(parts, np.split(sorted_rows, boundaries), strict=True):
        part_records = part.layout.get_record_indices()[part_rows - part.row_offset]
        visibility_masks.append(~part.find_hidden_records(part_records))
        records.append(part_records[visibility_masks[-1]])
    order = order[np.concatenate(visibility_masks)]
    if len(row_indices) and not len(order):
        raise UserError(
            "Every selected row is hidden in the workbook.",
            "Unhide the rows, then open the workbook again.",
        )
    return _Selection(records, None if (np.diff(order) > 0).all() else order.argsort().argsort())


def _iterate_blocks(
    exporters: Sequence[SourceExporter],
    selection: _Selection,
    is_full: bool,
    reporter: ProgressReporter,
) -> Generator[Any]:
    """Yield lists of columns or `RawLines`, small enough to write between cancellation checks."""

    def iterate_in_source_order(stop_fraction: float) -> Generator[Any]:
        step = stop_fraction / len(exporters)
        for index, (exporter, records) in enumerate(zip(exporters, selection.records, strict=True)):
            subrange = reporter.create_subrange(index * step, (index + 1) * step)
            yield from exporter.iterate_blocks(records, is_full, subrange)

    if selection.output_indices is None:
        yield from iterate_in_source_order(1)
        return
    record_count, block_size = selection.record_count, exporters[0].block_size
    gathered = np.empty((len(exporters[0].header), record_count), dtype=object)
    start = 0
    for block in iterate_in_source_order(0.5):
        indices = selection.output_indices[start : start + len(block[0])]
        for column, values in zip(gathered, block, strict=True):
            column[indices] = np.fromiter(values, object, len(values))
        start += len(indices)
    for start in range(0, record_count, block_size):
        reporter.report_progress(0.5 + start / record_count / 2, WRITE_STAGE)
        yield gathered[:, start : start + block_size].tolist()


def _choose_dialect(
    parts: Sequence[OpenSource], table_format: TableFormat, new_columns: Mapping[str, Any]
) -> Dialect:
    """The first source's, in UTF-8 if its encoding may lack a character of the output."""
    cells = parts[0].cells
    dialect = cells.dialect
    if dialect is None or cells.declarations or parts[0].source.file.name == PASTED_NAME:
        dialect = Dialect(decimal=cells.decimal)
    if table_format == "tsv":
        dialect = replace(dialect, separator="\t", padded=False)
    for part in parts[1:]:
        if part.cells.dialect is not None and part.cells.dialect.has_nul:
            dialect = replace(dialect, has_nul=True)
        if dialect.encoding not in ("utf-8", part.source.used.encoding):
            dialect = replace(dialect, encoding="utf-8", byte_order_mark=True)
    texts = chain(new_columns, *map(_list_distinct_texts, new_columns.values()))
    return ensure_encodable(dialect, texts)


def _list_distinct_texts(values: Any) -> list[str]:
    if isinstance(values, pd.Categorical):
        return list(map(str, values.categories))
    array = np.asarray(values)
    return [] if array.dtype.kind in "biufmM" else list(map(str, set(array.tolist())))
