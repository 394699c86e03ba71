"""Excel and OpenDocument workbooks: find the sheet and load it."""

import io
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_list, quote_text
from ssdesk.core.out_of_memory import convert_memory_error
from ssdesk.core.progress import Cancelled, ProgressReporter
from ssdesk.data.notices import create_notice
from ssdesk.data.readers.archive import open_archive, read_workbook_stream
from ssdesk.data.readers.cells import Cells, ColumnDeclaration, build_column_names
from ssdesk.data.readers.ods import OdsReader
from ssdesk.data.readers.sheet import open_sheet
from ssdesk.data.readers.sheet_styles import SheetStyles
from ssdesk.data.readers.signatures import ZIP_SIGNATURE, is_workbook
from ssdesk.data.readers.xls import XlsReader
from ssdesk.data.readers.xlsx import XlsxReader
from ssdesk.data.table import ReadOptions, Source, SourceLayout
from ssdesk.data.writers.number_formats import is_padding_format

_MAX_CACHED_CELLS = 5_000_000

type _Reader = XlsxReader | OdsReader | XlsReader


@dataclass(frozen=True)
class _LoadedSheet:
    requested_name: str | None
    sheet_names: tuple[str, ...]
    sheet: CalamineSheet


class _SheetMetadata(NamedTuple):
    sheet_index: int
    used_columns: range
    styles: SheetStyles  # Without number formats, which only an export needs.


# Loading dominates the read time, and previews, edits and exports all reopen the same sheet.
_sheet_cache: WeakKeyDictionary[Source, _LoadedSheet] = WeakKeyDictionary()
# By sheet name. Unlike `_sheet_cache`, it also covers sheets that are too large to cache.
_metadata_cache: WeakKeyDictionary[Source, dict[str | None, _SheetMetadata]] = WeakKeyDictionary()


def list_sheet_names(source: Source, reporter: ProgressReporter) -> tuple[str, ...]:
    with _convert_read_errors(source):
        return _list_selectable_sheets(
            _open_calamine_workbook(source, _create_reader(source), reporter)
        )


def open_workbook(
    source: Source,
    options: ReadOptions,
    reporter: ProgressReporter,
    stored_layout: SourceLayout | None = None,
) -> Cells:
    loaded = _sheet_cache.get(source)
    if loaded is None or options.sheet not in (loaded.requested_name, loaded.sheet.name):
        with _convert_read_errors(source):
            loaded = _select_sheet(source, options.sheet, reporter)
        if loaded.sheet.height * loaded.sheet.width <= _MAX_CACHED_CELLS:
            _sheet_cache.clear()
            _sheet_cache[source] = loaded
    names, sheet = loaded.sheet_names, loaded.sheet
    name = source.name if len(names) == 1 else f"Sheet {quote_text(sheet.name)} of {source.name}"
    styles = _metadata_cache[source][sheet.name].styles
    cells = open_sheet(name, sheet, styles.merged_ranges, options, stored_layout)
    if options.sheet is None and len(names) > 1:
        others = [other for other in names if other != sheet.name]
        notice = create_notice("default_sheet", sheet=sheet.name, other_sheets=tuple(others))
        cells.notices.insert(0, notice)
    return _mark_hidden_cells(replace(cells, sheets=names), sheet, styles, options)


def load_sheet_styles(
    source: Source, cells: Cells, is_xlsx_export: bool, reporter: ProgressReporter
) -> SheetStyles:
    """Load the styles of the sheet that `cells` was opened from.

    A CSV export applies only zero-padding formats, so without one the cells are not parsed.
    """
    sheet_index, used_columns, styles = _metadata_cache[source][cells.resolved_options.sheet]
    with _convert_read_errors(source):
        reader = _create_reader(source)
        formats = reader.list_number_formats()
        if not any(formats if is_xlsx_export else map(is_padding_format, formats)):
            return styles
        collector = reader.read_number_formats(sheet_index, reporter)
    return collector.build_styles(used_columns)


def locate_sheet(source: Source, cells: Cells) -> tuple[int, int]:
    """The index of the sheet that `cells` was opened from, and that of its first used column."""
    metadata = _metadata_cache[source][cells.resolved_options.sheet]
    return metadata.sheet_index, metadata.used_columns.start


def _mark_hidden_cells(
    cells: Cells, sheet: CalamineSheet, styles: SheetStyles, options: ReadOptions
) -> Cells:
    """Exclude hidden columns from learning, so that no rule, plot or report shows their values."""
    names, _ = build_column_names(cells)
    hidden = [
        index
        for index in sorted(styles.hidden_columns)
        if cells.header[index].strip() or any(row[index] for row in cells.sample)
    ]
    if hidden:
        hidden_names = tuple(names[index] for index in hidden)
        cells.notices.append(create_notice("hidden_columns", names=hidden_names))
    last_row = (sheet.end or (0, 0))[0] + 1
    data_rows = range((cells.resolved_options.header_row or 0) + 1, last_row + 1)
    if row_count := styles.hidden_rows.count_within(data_rows):
        cells.notices.append(create_notice("hidden_rows", row_count=row_count))
    ignored = {
        index: replace(cells.declarations.get(index, ColumnDeclaration()), role="ignored")
        for index in styles.hidden_columns
        if names[index] not in options.kinds
    }
    return replace(cells, declarations={**cells.declarations, **ignored})


def _create_reader(source: Source) -> _Reader:
    if not source.data.startswith(ZIP_SIGNATURE):
        return XlsReader(source.name, read_workbook_stream(source))
    archive = open_archive(source)
    reader_class = OdsReader if "content.xml" in archive.namelist() else XlsxReader
    return reader_class(source.name, archive)


def _open_calamine_workbook(
    source: Source, reader: _Reader, reporter: ProgressReporter
) -> CalamineWorkbook:
    reader.check_workbook(reporter)
    return _run_cancellable(
        lambda: CalamineWorkbook.from_filelike(io.BytesIO(source.data)), reporter
    )


def _list_selectable_sheets(book: CalamineWorkbook) -> tuple[str, ...]:
    """The visible sheets, then the hidden ones. As in Excel, very hidden ones are not listed."""
    return (
        *_list_worksheets(book, SheetVisibleEnum.Visible),
        *_list_worksheets(book, SheetVisibleEnum.Hidden),
    )


def _list_worksheets(book: CalamineWorkbook, visibility: SheetVisibleEnum) -> list[str]:
    return [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == visibility
    ]


def _select_sheet(
    source: Source, requested_name: str | None, reporter: ProgressReporter
) -> _LoadedSheet:
    """Load the requested sheet, or else one of the visible sheets."""
    reader = _create_reader(source)
    book = _open_calamine_workbook(source, reader, reporter.create_subrange(0, 0.2))
    names = _list_selectable_sheets(book)
    remedy = f"Use one of {format_list(names, limit=12)}." if names else "Choose another file."
    if requested_name is None:
        candidates = _list_worksheets(book, SheetVisibleEnum.Visible)
        if not candidates:
            raise UserError(f"{source.name} has no visible sheet of cells.", remedy)
    else:
        candidates = [requested_name]
        if requested_name in _list_worksheets(book, SheetVisibleEnum.VeryHidden):
            names = (*names, requested_name)
        if requested_name not in names:
            raise UserError(
                f"{source.name} has no sheet named {quote_text(requested_name)}.", remedy
            )
    sheet = _load_first_table(source, reader, book, candidates, reporter.create_subrange(0.2, 1))
    return _LoadedSheet(requested_name, names, sheet)


def find_format_1_sheet(source: Source, reporter: ProgressReporter) -> str | None:
    """The default sheet in format 1 recovery journals, which could be a hidden one."""
    if not is_workbook(source):
        return None
    with _convert_read_errors(source):
        reader = _create_reader(source)
        book = _open_calamine_workbook(source, reader, reporter)
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        sheets.sort(key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible)
        names = [sheet.name for sheet in sheets]
        return _load_first_table(source, reader, book, names, reporter).name


def _load_first_table(
    source: Source,
    reader: _Reader,
    book: CalamineWorkbook,
    names: list[str],
    reporter: ProgressReporter,
) -> CalamineSheet:
    """Load the first sheet that is more than a cover or a few notes, or else the largest."""
    small_sheets = []
    for name in names:
        index = book.sheet_names.index(name)
        collector = reader.scan_sheet(index, reporter.create_subrange(0, 0.5))
        sheet = _run_cancellable(
            partial(book.get_sheet_by_name, name, load_merged_cells=False), reporter
        )
        first_column = (sheet.start or (0, 0))[1]
        used_columns = range(first_column, first_column + sheet.width)
        metadata = _SheetMetadata(index, used_columns, collector.build_styles(used_columns))
        _metadata_cache.setdefault(source, {})[name] = metadata
        if sheet.width > 1 and sheet.height > 1 and sheet.width * sheet.height > 20:
            return sheet
        small_sheets.append(sheet)
    return max(small_sheets, key=lambda sheet: (sheet.width > 1, sheet.width * sheet.height))


def _run_cancellable[T](call: Callable[[], T], reporter: ProgressReporter) -> T:
    """Run a blocking `call` in a daemon thread, which is abandoned on cancellation."""
    future: Future[T] = Future()

    def run_call() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run_call, daemon=True)
    thread.start()
    while not wait([future], timeout=0.1).done:
        reporter.report_progress(1, "Unpacking the workbook")
    thread.join()
    return future.result()


@contextmanager
def _convert_read_errors(source: Source) -> Iterator[None]:
    try:
        yield
    except UserError, Cancelled, KeyboardInterrupt, SystemExit, MemoryError:
        raise
    except PasswordError as error:
        raise UserError(
            f"{source.name} is protected by a password.", "Save a copy without one."
        ) from error
    except BaseException as error:  # A Rust panic in calamine does not derive from Exception.
        if convert_memory_error(error):
            raise
        raise UserError(
            f"{source.name} is damaged, or is not a workbook.",
            "Save it again as Excel or CSV. If it is an archive, unpack it first.",
        ) from error
