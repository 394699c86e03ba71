"""The cells that one source contributes to an export: its own, read again, and the new columns'."""

import datetime
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ssdesk.core.arrays import Bools, Ints
from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.class_cells import convert_class_names
from ssdesk.data.files import TableFormat
from ssdesk.data.formula_escaping import unescape_formula
from ssdesk.data.readers.cells import Block, Cells, build_column_names
from ssdesk.data.readers.csv_parser import decode_strings
from ssdesk.data.readers.dispatch import open_cells, open_source_cells
from ssdesk.data.readers.sheet_styles import SheetStyles
from ssdesk.data.readers.signatures import is_workbook
from ssdesk.data.roles import is_added_column
from ssdesk.data.table import Column, Dialect, SourceLayout, Table, TableSource
from ssdesk.data.type_inference.missing_values import COMMON_NUMERIC_MARKERS, MISSING_MARKERS
from ssdesk.data.type_inference.numeric import MAX_EXACT_DIGITS
from ssdesk.data.writers.delimited import (
    RawLines,
    can_copy_lines,
    format_value,
)
from ssdesk.data.writers.number_formats import (
    FormattedValue,
    attach_number_formats,
    convert_typed_numbers,
    find_version_columns,
    is_padding_format,
    pad_codes,
)

_BLOCK_CELLS = 100_000
WRITE_STAGE = "Writing the rows"
_SWAPPED_MARKS = str.maketrans(".,", ",.")
RECORD_FORMATS = ("parquet", "jsonl")  # For programs: typed values, and only the rows of data.
_NULL_MARKERS = MISSING_MARKERS | COMMON_NUMERIC_MARKERS

type _CellLookup = Callable[[Ints], list[Any]]


@dataclass(frozen=True)
class OpenSource:
    """A source of the table, with its cells."""

    source: TableSource
    cells: Cells
    layout: SourceLayout
    styles: SheetStyles
    column_indices: Mapping[str, int]
    row_offset: int  # The table's index of the source's first row.

    @property
    def hidden_names(self) -> set[str]:
        hidden_columns = self.styles.hidden_columns
        return {name for name, index in self.column_indices.items() if index in hidden_columns}

    def find_hidden_records(self, records: Ints) -> Bools:
        hidden_rows, row_numbers = self.styles.hidden_rows, self.layout.first_row + records
        return np.array([number in hidden_rows for number in row_numbers.tolist()], dtype=bool)


def open_sources(table: Table, is_xlsx: bool, reporter: ProgressReporter) -> list[OpenSource]:
    parts, row_offset = [], 0
    for source in table.sources:
        row_stop = row_offset + source.row_count
        subrange = reporter.create_subrange(
            row_offset / table.row_count, row_stop / table.row_count
        )
        cells = open_source_cells(table, source, subrange.create_subrange(0, 0.6))
        styles = SheetStyles()
        if source.layout is not None and is_workbook(source.file):
            from ssdesk.data.readers.workbook import load_sheet_styles

            styles = load_sheet_styles(
                source.file, cells, is_xlsx, subrange.create_subrange(0.6, 1)
            )
        elif source.layout is None and source.sheets:
            _check_nothing_hidden(source, subrange.create_subrange(0.6, 1))
        layout = source.layout or SourceLayout.from_rows(cells.header, source.row_count)
        indices = {name: index for index, name in enumerate(build_column_names(cells)[0])}
        parts.append(OpenSource(source, cells, layout, styles, indices, row_offset))
        row_offset = row_stop
    return parts


def _check_nothing_hidden(source: TableSource, reporter: ProgressReporter) -> None:
    """Without a layout, it is unknown which stored values the workbook hides."""
    from ssdesk.data.readers.workbook import load_sheet_styles

    cells = open_cells(source.file, source.resolved_options, reporter)
    styles = load_sheet_styles(source.file, cells, False, reporter.create_subrange(1, 1))
    row_numbers = range(1, cells.first_row + cells.max_row_count)
    if styles.hidden_columns or any(number in styles.hidden_rows for number in row_numbers):
        raise UserError(
            f"The project's rows cannot be aligned with {source.file.name}, so an export would "
            "show the rows or columns that the workbook hides.",
            "Open the workbook again.",
        )


def find_converted_columns(
    part: OpenSource, columns: Sequence[Column], reporter: ProgressReporter
) -> set[int]:
    """The indices of the columns whose text becomes numbers in a typed format."""
    if part.source.sheets and part.source.layout:
        return set()
    numeric = {part.column_indices[column.name] for column in columns if column.kind == "number"}
    return numeric - find_version_columns(part.cells, numeric, reporter)


@dataclass(frozen=True)
class SourceExporter:
    """One source's cells to write: texts in `dialect`, or typed values if that is None."""

    table: Table
    part: OpenSource
    columns: Sequence[Column]
    added: Mapping[str, _CellLookup]
    replaced: Mapping[str, _CellLookup]
    filled: _CellLookup | None  # For the target. An empty cell keeps the source's.
    dialect: Dialect | None
    converted_columns: Collection[int]
    swaps_decimal_mark: bool  # The first source uses the other decimal mark.
    table_format: TableFormat

    @cached_property
    def _row_indices(self) -> Ints:
        """For each record, the index of its row in the table, or -1 if it is skipped."""
        layout = self.part.layout
        indices = np.full(layout.record_count, -1)
        indices[layout.get_record_indices()] = self.part.row_offset + np.arange(layout.row_count)
        return indices

    @cached_property
    def header(self) -> list[str]:
        names = [column.name for column in self.columns]
        source_header, indices = self.part.cells.header, self.part.column_indices
        source_column_count = sum(not is_added_column(name) for name in self.table.columns_by_name)
        # Duplicate or empty names are restored only if every column keeps its index.
        is_keyed = self.table_format in RECORD_FORMATS
        if any(source_header) and len(names) >= source_column_count and not is_keyed:
            names = self._unescape_formulas([source_header[indices[name]] for name in names])
        return [*names, *self.added]

    @property
    def block_size(self) -> int:
        size = _BLOCK_CELLS // len(self.header)
        return max(50, size) if self.dialect else size // 2 + 1

    def iterate_blocks(
        self, records: Ints, is_full: bool, reporter: ProgressReporter
    ) -> Iterator[Any]:
        cells, start = self.part.cells, 0
        if is_full and cells.read_raw_records and self._appends_to_lines:
            cells = replace(cells, read_records=cells.read_raw_records)
        with closing(cells.iterate_records((), NULL_REPORTER)) as blocks:
            for block, _ in blocks:
                low, high = np.searchsorted(records, [start, start + block.record_count])
                reporter.report_progress(min(1, start / self.part.layout.record_count), WRITE_STAGE)
                if (
                    block.raw_lines
                    and self.dialect
                    and high - low == block.record_count
                    and can_copy_lines(block.raw_lines, len(self.columns), self.dialect)
                ):
                    rows = self._row_indices[low:high]
                    yield RawLines(block.raw_lines, [get(rows) for get in self.added.values()])
                elif high > low:
                    text_block = block.read_as_text() if block.read_as_text else block
                    yield from self._iterate_column_batches(
                        text_block, start, records[low:high], reporter
                    )
                start += block.record_count
                if high == len(records) and not is_full:
                    return

    def _iterate_column_batches(
        self, block: Block, start: int, records: Ints, reporter: ProgressReporter
    ) -> Iterator[list[list[Any]]]:
        for offset in range(0, len(records), self.block_size):
            batch = records[offset : offset + self.block_size]
            reporter.report_progress(batch[0] / self.part.layout.record_count, WRITE_STAGE)
            rows = self._row_indices[batch]
            source_columns = [
                self._get_column_cells(column, block, batch, rows, batch - start)
                for column in self.columns
            ]
            columns = source_columns + [cells(rows) for cells in self.added.values()]
            if self.table_format in RECORD_FORMATS:
                columns = [[None if cell == "" else cell for cell in cells] for cells in columns]
            yield columns

    @property
    def _appends_to_lines(self) -> bool:
        """Whether each output line is the source line with cells appended."""
        source_dialect, output_dialect = self.part.cells.dialect, self.dialect
        if source_dialect is None or output_dialect is None:
            return False
        has_same_format = (source_dialect.separator, source_dialect.padded) == (
            output_dialect.separator,
            output_dialect.padded,
        )
        indices = [self.part.column_indices[column.name] for column in self.columns]
        has_all_columns = indices == list(range(len(self.part.cells.header))) and len(indices) > 1
        has_same_format &= not self.swaps_decimal_mark
        is_unchanged = not (self.replaced or self.filled)
        return has_same_format and has_all_columns and bool(self.added) and is_unchanged

    def _get_column_cells(
        self, column: Column, block: Block, records: Ints, rows: Ints, offsets: Ints
    ) -> list[Any]:
        """The cells of `records`, which are at `rows` in the table and at `offsets` in `block`."""
        if column.name not in self.replaced:
            cells = self._read_source_cells(column, block, records, rows, offsets)
            if self.filled is None or column is not self.table.target:
                return cells
            pairs = zip(cells, self.filled(rows), strict=True)
            return [old if new == "" else new for old, new in pairs]
        cells = self.replaced[column.name](rows)
        if len(skipped := np.flatnonzero(rows < 0)):
            originals = self._read_source_cells(
                column, block, records[skipped], rows[skipped], offsets[skipped]
            )
            for index, original in zip(skipped.tolist(), originals, strict=True):
                cells[index] = original
        return cells

    def _read_source_cells(
        self, column: Column, block: Block, records: Ints, rows: Ints, offsets: Ints
    ) -> list[Any]:
        index = self.part.column_indices[column.name]
        formats = None
        if index in self.part.styles.format_runs:
            row_numbers = (self.part.layout.first_row + records).tolist()
            formats = self.part.styles.get_number_formats(index, row_numbers)
        is_xlsx = self.table_format == "xlsx"
        is_padded = not is_xlsx and formats and any(map(is_padding_format, set(formats)))
        if block.native_values and not self.dialect and not is_padded:
            values = [block.native_values[index][record] for record in offsets.tolist()]
            if not is_xlsx:
                return _convert_to_plain_values(values, column, bool(self.part.source.sheets))
            if not self.part.source.sheets:
                pairs = zip(values, decode_strings(block.texts[index][offsets]), strict=True)
                return [value if _is_cell_value(value) else text for value, text in pairs]
            return attach_number_formats(values, formats) if formats else values
        texts = self._unescape_formulas(decode_strings(block.texts[index][offsets]))
        if index in self.converted_columns:
            numbers = np.where(rows < 0, np.nan, column.values[rows])
            values = convert_typed_numbers(texts, numbers)
            return values if is_xlsx else _convert_to_plain_values(values, column, True)
        if self.swaps_decimal_mark and column.kind == "number":
            is_number = (rows >= 0) & ~np.isnan(column.values[rows])
            for offset in np.flatnonzero(is_number).tolist():
                texts[offset] = texts[offset].translate(_SWAPPED_MARKS)
        return pad_codes(texts, formats) if formats else texts

    def _unescape_formulas(self, texts: list[str]) -> list[str]:
        has_escapes = self.part.cells.dialect is not None and "'" in "".join(texts)
        return list(map(unescape_formula, texts)) if has_escapes else texts


def _is_cell_value(value: Any) -> bool:
    """Whether a spreadsheet's cell holds `value` exactly."""
    if isinstance(value, int):
        return len(str(abs(value))) <= MAX_EXACT_DIGITS
    if isinstance(value, Decimal):
        return value.is_finite() and len(value.as_tuple().digits) <= MAX_EXACT_DIGITS
    is_temporal = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    return isinstance(value, float) or (is_temporal and getattr(value, "tzinfo", None) is None)


def _convert_to_plain_values(values: list[Any], column: Column, lacks_types: bool) -> list[Any]:
    """`lacks_types` if the source has neither an integer type nor a null."""
    if not lacks_types:
        return values
    from python_calamine import CellError

    null_markers = _NULL_MARKERS if column.kind in ("number", "date") else ()

    def convert_value(value: Any) -> Any:
        if isinstance(value, FormattedValue | CellError):
            if "." in str(getattr(value, "number_format", "")):
                return value.value
            value = value.value
        if type(value) is float:
            return int(value) if value.is_integer() and abs(value) < 10**MAX_EXACT_DIGITS else value
        return None if type(value) is str and value.strip() in null_markers else value

    return list(map(convert_value, values))


def create_fill_lookup(
    table: Table,
    part: OpenSource,
    filled: pd.Categorical | None,
    dialect: Dialect | None,
    reporter: ProgressReporter,
) -> _CellLookup | None:
    if filled is None or table.target is None:
        return None
    if dialect:
        return create_cell_lookup(filled, dialect)
    index = part.column_indices[table.target.name]
    values = convert_class_names(list(filled.categories), part.cells, index, reporter)
    return _create_code_lookup(filled.codes, values)


def create_cell_lookup(values: Any, dialect: Dialect | None) -> _CellLookup:
    """Map row indices to a new column's cells, empty for -1. Each value is formatted once."""
    if isinstance(values, pd.Categorical):
        codes, distinct = values.codes, list(map(format_value, values.categories))
    else:
        codes, unique_values = pd.factorize(np.asarray(values))
        distinct = unique_values.tolist()
        if dialect:
            distinct = [format_value(value, dialect.decimal) for value in distinct]
    return _create_code_lookup(codes, distinct)


def _create_code_lookup(codes: Ints, distinct: Sequence[Any]) -> _CellLookup:
    cells = np.array([*distinct, ""], dtype=object)
    return lambda rows: cells[np.where(rows < 0, -1, codes[rows])].tolist()
