"""The cells of one sheet of a workbook."""

import datetime
from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from python_calamine import CalamineSheet, CellError

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_number
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.limits import MAX_NOTE_ROWS, check_shape
from ssdesk.data.notices import create_notice
from ssdesk.data.readers.cells import Block, Cells, compute_sample_size
from ssdesk.data.readers.layout import (
    apply_stored_layout,
    build_sample,
    detect_decimal_mark,
    find_layout,
)
from ssdesk.data.readers.orange import add_missing_markers
from ssdesk.data.readers.sheet_styles import MergedRange
from ssdesk.data.table import ReadOptions, SourceLayout
from ssdesk.data.type_inference.conventions import RECENT_SPREADSHEET_ERRORS
from ssdesk.data.type_inference.missing_values import MISSING_MARKERS
from ssdesk.data.type_inference.numeric import are_exact

_BLOCK_CELLS = 100_000
_KNOWN_ERRORS = MISSING_MARKERS | RECENT_SPREADSHEET_ERRORS
# Day 0 of each date system. Under a format such as h:mm, 27 hours are loaded as a time on day 1.
_EPOCHS = {1900: datetime.datetime(1899, 12, 31), 1904: datetime.datetime(1904, 1, 1)}


def open_sheet(
    name: str,
    sheet: CalamineSheet,
    merged_ranges: Sequence[MergedRange],
    options: ReadOptions,
    stored_layout: SourceLayout | None = None,
) -> Cells:
    if sheet.start is None or sheet.end is None:
        raise UserError(
            f"{name} is empty.", "Choose a sheet or a file that holds a table.", read_option="sheet"
        )
    check_shape(name, sheet.height - MAX_NOTE_ROWS, sheet.width)
    skipped_count = max(sheet.start[0], (options.header_row or 1) - 1)
    native_values = list(
        islice(_iterate_rows(sheet, skipped_count), compute_sample_size(sheet.width) + 1)
    )
    text_cells = [[value for value in row if isinstance(value, str)] for row in native_values]
    # Only numbers stored as text have a decimal mark. Numeric cells are formatted with the same.
    decimal, is_known = detect_decimal_mark(text_cells, options, "")
    applies_conventions = options.applies_conventions
    reader = _SheetReader(sheet, decimal, applies_conventions)
    if applies_conventions:
        reader = replace(reader, duration_indices=_find_duration_columns(native_values))
    head_rows = reader.format_rows(reader.convert_rows(native_values, skipped_count + 1))
    row_numbers = range(skipped_count + 1, skipped_count + 1 + len(head_rows))
    if stored_layout is None:
        layout = find_layout(name, head_rows, row_numbers, options.header_row, applies_conventions)
    else:
        layout = apply_stored_layout(name, head_rows, row_numbers, stored_layout)
    start, stop = skipped_count + layout.record_start, sheet.end[0] + 1
    notices = list(layout.notices)
    # A range across most columns is a note or a caption, not a value of its first column.
    if merged_ranges := [
        each
        for each in merged_ranges
        if applies_conventions and each.rows.start > start and 2 * len(each.columns) <= sheet.width
    ]:
        reader = replace(reader, merged_ranges=merged_ranges)
        records = reader.convert_rows(native_values[layout.record_start :], start + 1)
        head_rows[layout.record_start :] = reader.format_rows(records)
        notices.append(create_notice("merged_cells"))
    return Cells(
        header=layout.header or [""] * sheet.width,
        sample=build_sample(head_rows, layout, sheet.width),
        read_records=partial(reader.read_blocks, start, stop),
        max_row_count=stop - start,
        resolved_options=replace(
            add_missing_markers(options, layout.declarations),
            sheet=sheet.name,
            encoding=None,
            separator=None,
            decimal=decimal,
            header_row=layout.header_row,
        ),
        decimal=decimal,
        is_decimal_known=is_known or not any("," in text for row in text_cells for text in row),
        is_decimal_explicit=options.decimal is not None,
        declarations=layout.declarations,
        notices=notices,
        first_row=start + 1,
        leading_record_count=start,
    ).with_layout(stored_layout)


def _find_duration_columns(rows: Sequence[Sequence[Any]]) -> list[int]:
    """The columns that hold times, and no dates but those of a date system's first year."""
    indices = []
    for index, values in enumerate(zip(*rows, strict=True)):
        years = {value.year for value in values if isinstance(value, datetime.date)}
        has_times = any(type(value) in (datetime.time, datetime.datetime) for value in values)
        if has_times and years <= _EPOCHS.keys():
            indices.append(index)
    return indices


def _convert_to_duration(value: Any) -> Any:
    if not isinstance(value, datetime.date) or value.year not in _EPOCHS:
        return value
    if not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    has_false_leap_day = value.year == 1900 and value.month > 2  # Excel counts 29 February 1900.
    return value - _EPOCHS[value.year] + datetime.timedelta(days=has_false_leap_day)


def _format_duration(value: datetime.timedelta, digit_count: int) -> str:
    """As h:mm:ss, with `digit_count` decimals unless they are all zero."""
    seconds, fraction = divmod(round(abs(value.total_seconds()) * 10**digit_count), 10**digit_count)
    minutes, seconds = divmod(seconds, 60)
    text = f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return f"{text}.{fraction:0{digit_count}}" if fraction else text


def _iterate_rows(sheet: CalamineSheet, start: int) -> Iterator[list[Any]]:
    """`start` counts from the sheet's top row, but each row begins at the first used column."""
    return islice(sheet.iter_rows(preserve_errors=True), min(start, 1 << 32), None)


@dataclass(frozen=True)
class _SheetReader:
    sheet: CalamineSheet
    decimal: str
    applies_conventions: bool
    duration_indices: Collection[int] = ()
    merged_ranges: Sequence[MergedRange] = ()

    def format_cell(self, value: Any) -> str:
        match value:
            case str():
                return value.replace("\0", "")
            case bool():
                return "TRUE" if value else "FALSE"
            case float():
                return format_number(value).replace(".", self.decimal)
            case CellError():
                is_verbatim = value.value in _KNOWN_ERRORS or not self.applies_conventions
                return value.value if is_verbatim else "#ERROR!"
            case datetime.timedelta():
                return _format_duration(value, 3 if self.applies_conventions else 0)
        return str(value)

    def format_rows(self, rows: Iterable[list[Any]]) -> list[list[str]]:
        return [list(map(self.format_cell, row)) for row in rows]

    def convert_rows(self, rows: Iterable[list[Any]], first_number: int) -> Iterator[list[Any]]:
        """Convert durations, and copy merged cells down. `first_number` is the first row's.

        An empty row stays empty: it is the rest of a record whose cells are all merged.
        """
        if not (self.duration_indices or self.merged_ranges):
            yield from rows
            return
        ranges_by_start = defaultdict(list)
        for each in self.merged_ranges:
            ranges_by_start[each.rows.start].append(each)
        open_ranges: dict[int, tuple[Any, int]] = {}  # By column, the value and the stop row.
        for number, source_row in enumerate(rows, first_number):
            row = list(source_row)
            for index in self.duration_indices:
                row[index] = _convert_to_duration(row[index])
            if open_ranges and row.count("") < len(row):
                open_ranges = {key: each for key, each in open_ranges.items() if number < each[1]}
                for index, (value, _) in open_ranges.items():
                    row[index] = value
            for row_numbers, indices in ranges_by_start.get(number, ()):
                open_ranges[indices.start] = row[indices.start], row_numbers.stop
            yield row

    def read_blocks(
        self, start: int, stop: int, numeric_indices: Sequence[int], reporter: ProgressReporter
    ) -> Generator[Block]:
        rows = self.convert_rows(_iterate_rows(self.sheet, start), start + 1)
        remaining_count = stop - start
        while remaining_count > 0:
            reporter.report_progress(1 - remaining_count / stop, "Reading the rows")
            size = min(remaining_count, max(10, _BLOCK_CELLS // self.sheet.width))
            remaining_count -= size
            yield self._build_block(list(zip(*islice(rows, size), strict=True)), numeric_indices)

    def _build_block(
        self, native_values: list[tuple[Any, ...]], numeric_indices: Sequence[int]
    ) -> Block:
        numbers = np.full((len(numeric_indices), len(native_values[0])), np.nan)
        parsed_indices = set()
        for slot, index in enumerate(numeric_indices):
            values: Sequence[Any] = native_values[index]
            if str in (types := set(map(type, values))):
                values = [np.nan if value == "" else value for value in values]
                types = set(map(type, values))
            if types <= {float, int}:
                numbers[slot] = values
                if are_exact(numbers[slot]):
                    parsed_indices.add(index)
        texts = {
            index: np.array(list(map(self.format_cell, column)), dtype=object)
            for index, column in enumerate(native_values)
            if index not in parsed_indices
        }
        return Block(len(native_values[0]), texts, numbers, native_values)
