"""Layouts for tables and journals of project format 1, which stored none.

Format 1 dropped empty records, repeated headers, one row of units and the final notes, and kept
subtotals. Its rows are therefore a contiguous range of the non-empty, non-header records.
"""

import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Ints
from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.limits import MAX_NOTE_ROWS
from ssdesk.data.notices import create_notice
from ssdesk.data.read import read_source
from ssdesk.data.readers.arff import is_arff
from ssdesk.data.readers.cells import Cells, Row, build_column_names
from ssdesk.data.readers.csv_parser import decode_strings
from ssdesk.data.readers.decoding import read_text
from ssdesk.data.readers.delimited import open_delimited
from ssdesk.data.readers.dispatch import open_cells
from ssdesk.data.readers.row_profile import RowProfile, count_filled, get_cell, is_comment
from ssdesk.data.readers.signatures import is_workbook
from ssdesk.data.readers.skipped_records import find_equal_records
from ssdesk.data.readers.workbook import find_format_1_sheet
from ssdesk.data.table import Column, ReadOptions, Source, SourceLayout, Table, TableSource
from ssdesk.data.type_inference.category_column import read_levels
from ssdesk.data.type_inference.chunks import ScannedColumn
from ssdesk.data.type_inference.dates import convert_serial_dates, read_date_column
from ssdesk.data.type_inference.missing_values import is_missing_number
from ssdesk.data.type_inference.numeric import is_number, read_number_column
from ssdesk.data.type_inference.scan import scan_columns
from ssdesk.data.type_inference.spellings import strip_zero_fraction
from ssdesk.project.migrations.dialect import read_format_1_dialect
from ssdesk.project.project import Project

# Frozen as format 1 had it: another word would change which rows a journal's labels belong to.
_FORMAT_1_TOTAL = re.compile(
    r"(?:grand |sub-?)?totals?(?: général)?:?|(?:sum|summe|gesamt|average|mean|合計):?", re.I
)
_MAX_LEADING_RECORDS = 3


def restore_layout(table: Table, reporter: ProgressReporter = NULL_REPORTER) -> Table:
    """Return `table` with the layout under which its source has the stored cells.

    If there is none, the layout stays None and a notice says so.
    """
    for header_row in dict.fromkeys([table.options.header_row, table.used.header_row]):
        with suppress(UserError):
            options = replace(table.sources[0].resolved_options, header_row=header_row)
            if layout := _align_columns(
                table, open_cells(table.source, options, reporter), reporter
            ):
                return table.with_first_source(layout=layout)
    return replace(table, notice_records=(create_notice("unaligned_source"), *table.notice_records))


def remove_layout(table: Table) -> Table:
    """Without a layout, a row's id is its index plus 1, as in a document migrated from format 1."""
    return table.with_first_source(layout=None)


def apply_layout(project: Project, table: Table) -> Project:
    """Give `project` the row ids of `table`, which has the same rows."""
    runs = tuple(replace(run, row_ids=table.row_ids) for run in project.runs)
    return replace(project, table=table, runs=runs).with_edits(project.edits)


def read_journal_table(
    source: TableSource, saved_table: Table | None, reporter: ProgressReporter
) -> Table:
    """Read `source`, which has no layout, into the rows that its journal refers to."""
    file, options, layout = source.file, source.options, None
    if (
        saved_table is not None
        and [each.file.checksum for each in saved_table.sources] == [file.checksum]
        and saved_table.sources[0].has_same_layout_options(options)
    ):
        layout = saved_table.sources[0].layout
        if layout is None:
            return saved_table  # The current reader cannot reproduce its rows.
    sheet = options.sheet or find_format_1_sheet(file, reporter.create_subrange(0, 0.2))
    options = replace(options, sheet=sheet)
    layout = layout or derive_journal_layout(file, options, reporter.create_subrange(0.2, 0.5))
    return read_source(file, options, reporter.create_subrange(0.5, 1), layout=layout)


def derive_journal_layout(
    source: Source, options: ReadOptions, reporter: ProgressReporter = NULL_REPORTER
) -> SourceLayout:
    """Apply the rules of format 1, since a journal has row indices but no cells to align."""
    if is_workbook(source) or is_arff(text := read_text(source, options.encoding, NULL_REPORTER)):
        cells = open_cells(source, options, reporter.create_subrange(0, 0.2))
    else:
        cells = open_delimited(
            text, options, reporter.create_subrange(0, 0.2), None, read_format_1_dialect
        )
    if cells.layout is not None:
        return cells.layout
    records, record_count, final_rows = _read_records(cells, reporter.create_subrange(0.2, 1))
    header = [text.strip() for text in cells.header]
    profile = RowProfile([header, *cells.sample], applies_conventions=False)
    stop = record_count - _count_final_notes(final_rows, profile)
    has_units = (
        any(header) and len(cells.sample) > 1 and _is_units(cells.sample[0], header, profile)
    )
    return _create_layout(cells, records[(records >= has_units) & (records < stop)], record_count)


def _read_records(cells: Cells, reporter: ProgressReporter) -> tuple[Ints, int, list[Row]]:
    """Return the records that are neither empty nor a header, the count of all, and the last few.

    The empty records at the end do not count.
    """
    header = [text.strip() for text in cells.header]
    can_header_repeat = any(header) and not any(is_number(name, False) for name in header)
    masks = [np.empty(0, dtype=bool)]
    final_rows: deque[Row] = deque(maxlen=MAX_NOTE_ROWS)
    start = record_count = 0
    with closing(cells.read_records((), reporter)) as blocks:
        for block in blocks:
            is_dropped = find_equal_records(block, (), dict.fromkeys(range(len(header)), ""))
            if not is_dropped.all():
                stop = int(np.flatnonzero(~is_dropped)[-1]) + 1
                final_rows.extend([[""] * len(header)] * min(MAX_NOTE_ROWS, start - record_count))
                columns = (
                    decode_strings(texts[:stop][-MAX_NOTE_ROWS:]) for texts in block.texts.values()
                )
                final_rows.extend(list(map(str.strip, row)) for row in zip(*columns, strict=True))
                record_count = start + stop
            if can_header_repeat:
                is_dropped |= find_equal_records(block, (), dict(enumerate(header)))
            masks.append(is_dropped)
            start += block.record_count
    return np.flatnonzero(~np.concatenate(masks)), record_count, list(final_rows)


def _create_layout(cells: Cells, rows: Ints, record_count: int) -> SourceLayout:
    """The layout whose rows are the records at the indices `rows`."""
    return SourceLayout(
        tuple(cells.header),
        cells.resolved_options.header_row or 0,
        cells.first_row,
        cells.dialect,
        np.delete(np.arange(record_count), rows),
        record_count,
        leading_record_count=cells.leading_record_count,
    )


def _align_columns(table: Table, cells: Cells, reporter: ProgressReporter) -> SourceLayout | None:
    names, _ = build_column_names(cells)
    if not table.columns_by_name.keys() <= set(names):
        return None
    if cells.layout is not None:
        return cells.layout if cells.layout.row_count == table.row_count else None
    records, record_count, _ = _read_records(cells, reporter)
    extra_count = len(records) - table.row_count
    if not 0 <= extra_count <= MAX_NOTE_ROWS + _MAX_LEADING_RECORDS:
        return None
    indices = [names.index(name) for name in table.columns_by_name]
    candidates = cells.with_layout(_create_layout(cells, records, record_count))
    scanned = scan_columns(table.source.name, candidates, indices, (), reporter)
    for offset in range(min(extra_count, _MAX_LEADING_RECORDS) + 1):
        rows = np.arange(offset, offset + table.row_count)
        if all(
            _has_stored_cells(scanned[index].select_rows(rows), column, candidates, reporter)
            for index, column in zip(indices, table.columns, strict=True)
        ):
            return _create_layout(cells, records[rows], record_count)
    return None


def _has_stored_cells(
    scanned: ScannedColumn, column: Column, cells: Cells, reporter: ProgressReporter
) -> bool:
    """Whether each stored value could come from its cell. A missing value matches any cell."""

    def report_progress() -> None:
        reporter.report_progress(1, "Aligning the rows")

    is_present = ~column.is_missing
    if column.kind in ("category", "text"):
        codes, levels = read_levels(scanned, report_progress)
        pairs = np.unique(
            codes[is_present] * np.int64(len(column.levels)) + column.values[is_present]
        )
        texts = [*levels, ""]
        return all(
            texts[code] == column.levels[stored]
            or _normalize_text(texts[code]) == _normalize_text(column.levels[stored])
            for code, stored in (divmod(pair, len(column.levels)) for pair in pairs.tolist())
        )
    return any(
        np.isclose(values[is_present], column.values[is_present], rtol=1e-12, atol=0).all()
        if column.kind == "number"
        else (values[is_present] == column.values[is_present]).all()
        for values in _iter_readings(scanned, column, cells, report_progress)
    )


def _iter_readings(
    scanned: ScannedColumn, column: Column, cells: Cells, report_progress: Callable[[], None]
) -> Iterator[NDArray[Any]]:
    """The values that a column of numbers or dates may have been read as."""
    if column.kind == "number":
        yield read_number_column(scanned, cells, report_progress).values
        return
    for day_first in (None, True, False):
        yield read_date_column(scanned, cells, day_first, True, report_progress).values
    yield convert_serial_dates(read_number_column(scanned, cells, report_progress).values)


def _normalize_text(text: str) -> str:
    """Without letter case, spaces and punctuation, which format 1 merged or read as quoting."""
    return re.sub(r"\W", "", strip_zero_fraction(unicodedata.normalize("NFKC", text))).casefold()


def _is_units(row: Row, header: Row, profile: RowProfile) -> bool:
    if row == header or profile.count_votes(row)[0] or not profile.value_indices:
        return False
    texts = [get_cell(row, index) for index in profile.value_indices]
    if any(text[:1] in tuple("<>~0123456789") for text in texts):
        return False
    if profile.count_values(row)[1]:
        return len(texts) > 1 or count_filled(row) == 1 or texts[0][:1] in "[("
    return "-" in texts and count_filled(row) == texts.count("-")


def _count_final_notes(rows: Sequence[Row], profile: RowProfile) -> int:
    if profile.max_filled_count < 2:
        return 0
    note_count = 0
    for depth, row in enumerate(reversed(rows), 1):
        follows_empty_row = depth < len(rows) and not any(rows[-depth - 1])
        is_adjacent_to_note = 0 < note_count == depth - 1 and any(rows[-note_count])
        is_trailing_empty = not any(row) and note_count == depth - 1
        if is_trailing_empty or _is_note(row, profile, follows_empty_row or is_adjacent_to_note):
            note_count = depth
        elif profile.count_votes(row)[0] or not _is_sparse(row, profile):
            break
    return note_count


def _is_sparse(row: Row, profile: RowProfile) -> bool:
    if count_filled(row) > max(2, profile.median_filled_count // 2):
        return False
    return count_filled(row) < profile.median_filled_count or profile.count_values(row)[1] > 0


def _is_note(row: Row, profile: RowProfile, follows_empty_row: bool) -> bool:
    if not any(row):
        return False
    index, first = next((index, text) for index, text in enumerate(row) if text)
    if (
        first in profile.categories.get(index, ())
        or profile.is_value(first)
        or is_missing_number(first)
    ):
        return False
    value_count, word_count = profile.count_values(row)
    data_votes = profile.count_votes(row)[0]
    if _FORMAT_1_TOTAL.fullmatch(first) and count_filled(row) - value_count <= 1:
        return True
    is_prose = word_count > 1 and " " in "".join(row) and not data_votes
    if not value_count and (is_comment(row) or is_prose):
        return True
    usual_word_count = profile.word_counts.get(index, 0)
    if not _is_sparse(row, profile) or (usual_word_count > 3 and not follows_empty_row):
        return False
    if first.endswith(":") or (
        follows_empty_row and count_filled(row) < profile.median_filled_count
    ):
        return first.endswith(":") or not value_count or bool(word_count)
    max_word_count = 1 if index in profile.value_indices else 2 + usual_word_count
    return not data_votes and (len(first.split()) > max_word_count or ": " in first)
