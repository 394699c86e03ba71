"""Detect a source's non-data records (units, repeated headers, totals, notes) during the scan."""

import re
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property

import numpy as np

from ssdesk.core.arrays import Bools, Ints
from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.limits import MAX_NOTE_ROWS, check_shape
from ssdesk.data.notices import MAX_LISTED_ROWS, Notice, create_notice
from ssdesk.data.readers.cells import Block, Cells, Row
from ssdesk.data.readers.csv_parser import decode_strings
from ssdesk.data.readers.row_profile import (
    RowProfile,
    count_filled,
    is_import_metadata,
    is_note_row,
    is_question_row,
    is_scattered_note,
    is_units_row,
)
from ssdesk.data.readers.totals import TOTAL_WORD, find_total_rows
from ssdesk.data.roles import is_added_column
from ssdesk.data.table import SourceLayout
from ssdesk.data.type_inference.chunks import ScannedColumn
from ssdesk.data.type_inference.missing_values import COMMON_NUMERIC_MARKERS
from ssdesk.data.type_inference.numeric import is_number
from ssdesk.data.type_inference.scan import find_plain_numeric_columns, scan_columns

_MAX_UNITS_ROWS = 3
_EDGE_COLUMNS = 30  # Notes and totals are detected in this many columns at each edge.
_MAX_INNER_NOTES = 1000
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")


def scan_source(
    name: str,
    cells: Cells,
    indices: Collection[int],
    text_indices: Collection[int],
    reporter: ProgressReporter,
) -> tuple[dict[int, ScannedColumn], Cells]:
    """Scan the rows of the columns `indices`, and return `cells` with a layout and its notices.

    The columns `text_indices` keep the text of their numbers.
    """
    return _Detector(name, cells).scan_columns(indices, text_indices, reporter)


def find_equal_records(
    block: Block, numeric_indices: Sequence[int], expected: Mapping[int, str]
) -> Bools:
    """Mark the records whose cells are `expected`, by column index, but for surrounding spaces."""
    records = np.arange(block.record_count)
    numeric_slots = [
        (slot, index) for slot, index in enumerate(numeric_indices) if index not in block.texts
    ]
    for slot, index in numeric_slots:
        if len(records) and index in expected:
            text, numbers = expected[index], block.numbers[slot, records]
            if text in COMMON_NUMERIC_MARKERS:
                records = records[np.isnan(numbers)]
            else:
                number = text.replace(",", ".")
                records = records[
                    numbers == float(number if _PLAIN_NUMBER.fullmatch(number) else "nan")
                ]
    for index, texts in block.texts.items():
        if len(records) and index in expected:
            records = records[
                [text.strip() == expected[index] for text in decode_strings(texts[records])]
            ]
    if (
        len(records) and numeric_slots and block.read_as_text
    ):  # NaN may stand for "NA", which is not empty.
        return find_equal_records(block.read_as_text(), (), expected)
    is_equal = np.zeros(block.record_count, dtype=bool)
    is_equal[records] = True
    return is_equal


class _Detector:
    """The columns that an export added do not count, so an export is read as its source was.

    A record with a cell in one of them was a row when it was exported, and stays one.
    """

    def __init__(self, name: str, cells: Cells) -> None:
        self._name, self._cells = name, cells
        self._header = [text.strip() for text in cells.header]
        self._added = [index for index, text in enumerate(self._header) if is_added_column(text)]
        own_header = self._remove_added(self._header)
        self._repeated_header = own_header if count_filled(own_header) > 1 else None
        own_rows = list(map(self._remove_added, cells.sample)) if self._added else cells.sample
        self._profile = RowProfile([own_header, *own_rows])
        self._units = self._find_units(own_rows)
        self._empty: list[Ints] = [np.empty(0, np.intp)]
        self._headers: list[Ints] = [np.empty(0, np.intp)]
        self._surplus_errors: dict[int, Callable[[], UserError]] = {}
        self._record_count = 0

    def _remove_added(self, row: Row) -> Row:
        own = list(row)
        for index in self._added:
            own[index] = ""
        return own

    def _find_units(self, own_rows: Sequence[Row]) -> list[int]:
        records = [record for record, row in enumerate(self._cells.sample) if any(row)]
        records = records[:-1][: _MAX_UNITS_ROWS if any(self._header) else 0]
        own_header = self._remove_added(self._header)
        for count, record in enumerate(records[:2], 1):
            if is_import_metadata(own_rows[record]):
                return records[:count]
        units: list[int] = []
        for record in records:
            row = own_rows[record]
            is_exported = row != self._cells.sample[record]
            is_description = is_units_row(row, self._profile) or (
                not units and is_question_row(row, own_header, self._profile)
            )
            if is_exported or row == self._repeated_header or not is_description:
                break
            units.append(record)
        return units

    def scan_columns(
        self, indices: Collection[int], text_indices: Collection[int], reporter: ProgressReporter
    ) -> tuple[dict[int, ScannedColumn], Cells]:
        sample = [
            row
            for record, row in enumerate(self._cells.sample)
            if any(row) and record not in self._units and row != self._repeated_header
        ]
        cells = replace(self._cells, sample=sample, read_records=self._read_records)
        numeric_indices = [
            index for index in find_plain_numeric_columns(cells) if index not in text_indices
        ]
        columns = scan_columns(
            self._name, cells, indices, numeric_indices, reporter.create_subrange(0, 0.95)
        )
        empty, units = np.concatenate(self._empty), np.array(self._units, dtype=np.intp)
        headers = np.setdiff1d(np.concatenate(self._headers), units, assume_unique=True)
        records = np.delete(np.arange(self._record_count), np.concatenate([empty, headers, units]))
        is_total, is_note = self._classify_rows(
            columns, cells, records, lambda: reporter.report_progress(0.95, "Reading the rows")
        )
        notes = records[is_note]
        for record, create_error in self._surplus_errors.items():
            if record not in notes:
                raise create_error()
        is_skipped = is_total | is_note
        annotated_columns = tuple(
            index
            for index, column in columns.items()
            if not self._header[index]
            and (
                any(column.get_texts(np.flatnonzero(is_skipped)))
                or any(self._cells.sample[record][index] for record in self._units)
            )
        )
        if is_skipped.any():
            for column in columns.values():
                column.remove_rows(is_skipped)
        record_count = 1 + max(int(each.max(initial=-1)) for each in (records, headers, units))
        skipped = {
            "skipped_units": units,
            "skipped_headers": headers,
            "skipped_totals": records[is_total],
            "skipped_notes": notes,
            "skipped_empty_rows": empty[empty < record_count],
        }
        layout = SourceLayout(
            tuple(cells.header),
            cells.resolved_options.header_row or 0,
            cells.first_row,
            cells.dialect,
            np.sort(np.concatenate(list(skipped.values()))),
            record_count,
            annotated_columns,
            cells.leading_record_count,
        )
        check_shape(self._name, layout.row_count, len(cells.header))
        notices = [
            _create_skipped_notice(code, cells.first_row + each)
            for code, each in skipped.items()
            if len(each)
        ]
        cells = replace(self._cells, notices=[*cells.notices, *notices])
        return columns, cells.with_layout(layout)

    def _read_records(
        self, numeric_indices: Sequence[int], reporter: ProgressReporter
    ) -> Generator[Block]:
        """Filter out units, empty records and repeated headers, and store their indices."""
        empty_cells = dict.fromkeys(range(len(self._header)), "")
        header_cells = {
            index: text
            for index, text in enumerate(self._repeated_header or ())
            if index not in self._added
        }
        empty_count = 0
        with closing(self._cells.read_records(numeric_indices, reporter)) as blocks:
            for block in blocks:
                start = self._record_count
                self._record_count += block.record_count
                is_skipped = find_equal_records(block, numeric_indices, empty_cells)
                self._empty.append(start + np.flatnonzero(is_skipped))
                empty_count += len(self._empty[-1])
                check_shape(self._name, empty_count - MAX_NOTE_ROWS, len(self._header))
                if header_cells:
                    is_header = find_equal_records(block, numeric_indices, header_cells)
                    self._headers.append(start + np.flatnonzero(is_header))
                    is_skipped |= is_header
                is_skipped[
                    [i - start for i in self._units if 0 <= i - start < block.record_count]
                ] = True
                self._surplus_errors |= {start + i: e for i, e in block.surplus_errors.items()}
                yield block.remove_records(is_skipped)

    @cached_property
    def _number_indices(self) -> list[int]:
        sample = self._cells.sample[:200]
        return [
            index
            for index in self._profile.value_indices
            if any(is_number(row[index]) for row in sample)
        ]

    def _classify_rows(
        self,
        columns: Mapping[int, ScannedColumn],
        cells: Cells,
        records: Ints,
        check_cancelled: Callable[[], None],
    ) -> tuple[Bools, Bools]:
        """Mark the totals and the notes among the scanned rows, which are these `records`."""
        is_eligible = np.ones(len(records), dtype=bool)
        for index in columns.keys() & self._added:
            is_eligible &= columns[index].find_missing()
        indices = sorted(columns.keys() - self._added)
        edges = {*indices[:_EDGE_COLUMNS], *indices[-_EDGE_COLUMNS:], *self._profile.value_indices}
        edge_columns = {index: columns[index] for index in indices if index in edges}
        number_indices = [index for index in self._number_indices if index in edge_columns]
        is_total = find_total_rows(
            edge_columns, number_indices, cells, is_eligible, check_cancelled
        )
        is_note = np.zeros(len(records), dtype=bool)
        if not edge_columns or not len(records):
            return is_total, is_note
        is_candidate = is_eligible & ~is_total
        inner = self._find_rows_without_values(edge_columns, is_candidate)
        for index, row in zip(inner.tolist(), self._get_rows(edge_columns, inner), strict=True):
            is_note[index] = is_note_row(row, self._profile, is_separated=False)
        self._mark_final_notes(edge_columns, records, is_total, is_candidate, is_note)
        return is_total, is_note

    def _find_rows_without_values(
        self, columns: Mapping[int, ScannedColumn], is_candidate: Bools
    ) -> Ints:
        """Empty if there are so many that they are usual. A note's own column does not count."""
        indices = [
            i
            for i in self._profile.value_indices
            if i in columns and i > self._profile.used_indices[0]
        ]
        for index in indices:
            if is_candidate.any():
                is_candidate = is_candidate & columns[index].find_missing()
        rows = np.flatnonzero(is_candidate)
        return rows if indices and len(rows) <= _MAX_INNER_NOTES else rows[:0]

    def _mark_final_notes(
        self,
        columns: Mapping[int, ScannedColumn],
        records: Ints,
        is_total: Bools,
        is_candidate: Bools,
        is_note: Bools,
    ) -> None:
        """Set `is_note` for the notes below the last row that is evidently data."""

        def may_be_footer(index: int, row: Row) -> bool:
            is_data = not is_total[index] and profile.count_votes(row)[0]
            return not is_data or is_note_row(row, profile, is_separated=True)

        profile = self._profile
        indices = np.arange(max(1, len(records) - MAX_NOTE_ROWS), len(records))
        if not any(may_be_footer(-1, row) for row in self._get_rows(columns, indices[-1:])):
            return
        follows_skipped = records[indices] - records[indices - 1] > 1
        if np.count_nonzero(follows_skipped) > max(3, len(indices) // 4):  # Routine in this table.
            follows_skipped[:] = False
        rows = self._get_rows(columns, indices)
        footer_start = len(rows)
        while footer_start and may_be_footer(
            int(indices[footer_start - 1]), rows[footer_start - 1]
        ):
            footer_start -= 1
        footer = indices[footer_start:]
        if is_scattered_note(rows[footer_start:], profile):
            is_note[footer] = is_candidate[footer]
        for offset in range(footer_start, len(rows)):
            index, row = indices[offset], rows[offset]
            is_separated = bool(
                follows_skipped[offset]
                or is_note[index - 1]
                or is_total[index - 1]
                or records[index] in self._surplus_errors
            )
            is_caption = bool(
                is_separated
                and profile.value_indices
                and TOTAL_WORD.fullmatch("".join(row).rstrip(":"))
            )
            if is_candidate[index] and (is_caption or is_note_row(row, profile, is_separated)):
                is_note[index] = True

    def _get_rows(self, columns: Mapping[int, ScannedColumn], indices: Ints) -> list[Row]:
        rows = [[""] * len(self._header) for _ in indices]
        for column_index, column in columns.items() if rows else ():
            for row, text in zip(rows, column.get_texts(indices), strict=True):
                row[column_index] = text
        return rows


def _create_skipped_notice(code: str, row_numbers: Ints) -> Notice:
    first_numbers = row_numbers[: MAX_LISTED_ROWS + 1]  # The extra one causes the ellipsis.
    return create_notice(
        code, row_count=len(row_numbers), row_numbers=tuple(first_numbers.tolist())
    )
