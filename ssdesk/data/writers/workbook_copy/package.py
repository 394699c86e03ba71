"""Write the copy of a package. Only the parts that the new cells affect are changed."""

import posixpath
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import BinaryIO

from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.ooxml_package import OoxmlPackage
from ssdesk.data.readers.archive import read_chunks
from ssdesk.data.writers.cell_xml import CSV_REMEDY, MAX_SHEET_COLUMNS
from ssdesk.data.writers.workbook_copy.dependencies import DependencyGraph
from ssdesk.data.writers.workbook_copy.markup import (
    CellRange,
    find_element,
    format_element,
    iterate_elements,
    parse_range,
)
from ssdesk.data.writers.workbook_copy.ranges import (
    NewColumns,
    extend_filter_name,
    extend_filters,
    extend_sheet_head,
    extend_table,
    get_column_bounds,
)
from ssdesk.data.writers.workbook_copy.sheet import Cell, CellValue, Row, SheetStream, StaleCells
from ssdesk.data.writers.workbook_copy.styles import StyleTable
from ssdesk.data.writers.xlsx import format_default_styles

PREDICTED_TINT, UNSURE_TINT = "FFDEEBF8", "FFFFE6B0"  # ARGB, and in none of Excel's palettes.
_STAGE = "Copying the workbook"
_MAX_CELL_BYTES = 200  # An estimate for a new cell.
_BATCH_ROWS = 500
_STYLES_CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.styles+xml"
# The children of `workbook` that precede `calcPr`, from the last.
_CALCULATION_PREDECESSORS = ("definedNames", "externalReferences", "functionGroups", "sheets")


@dataclass(frozen=True)
class ColumnEdit:
    """Both sequences have an item for each sheet row below the header."""

    name: str
    index: int | None  # None for a column that the sheet lacks.
    values: Sequence[CellValue | None]  # None keeps a cell, and "" empties it.
    tints: Sequence[str | None] | None = None


class WorkbookCopier:
    """`rows` holds the numbers of the table's sheet rows, from its header."""

    def __init__(
        self,
        package: OoxmlPackage,
        sheet_index: int,
        rows: range,
        class_column: int | None,
        reporter: ProgressReporter,
    ) -> None:
        self._package, self._sheet_index, self._rows = package, sheet_index, rows
        self._sheet_part = package.find_sheet_part(sheet_index)
        stream = SheetStream(package.archive, self._sheet_part, reporter)
        self.survey = stream.survey(rows, class_column)
        self._dependencies = DependencyGraph(package, reporter.create_subrange(1, 1))
        self._tables = {
            part: self._read_part(part)
            for part in package.list_related_parts(self._sheet_part, "table")
        }
        pivot_parts = package.list_related_parts(self._sheet_part, "pivotTable")
        for element in (
            *(find_element(xml, "table") for xml in self._tables.values()),
            *(find_element(self._read_part(part), "location") for part in pivot_parts),
        ):
            if element is not None:
                self.survey.add_range(parse_range(element.get_text("ref")), rows, None)

    def _read_part(self, part: str) -> str:
        return self._package.archive.read(part).decode()

    def write_copy(
        self, file: BinaryIO, edits: Sequence[ColumnEdit], reporter: ProgressReporter
    ) -> None:
        package = self._package
        columns = self._allocate_columns([edit for edit in edits if edit.index is None])
        new_indices = iter(range(columns.start, columns.stop))
        edits_by_index = {
            next(new_indices) if edit.index is None else edit.index: edit for edit in edits
        }
        changed_parts = self._edit_workbook_parts(columns)
        if (styles_part := package.find_part("styles")) is None:
            styles_part = posixpath.join(posixpath.dirname(package.workbook_part), "styles.xml")
            changed_parts |= self._register_styles(styles_part)
            styles_xml = format_default_styles()
        else:
            styles_xml = self._read_part(styles_part)
        styles = StyleTable(styles_xml, (PREDICTED_TINT, UNSURE_TINT))
        stale_cells = self._dependencies.find_stale_cells(
            self._sheet_index,
            self._list_changed_ranges(edits_by_index),
            lambda: reporter.report_progress(0, _STAGE),
        )
        # The table's sheet takes nearly all the time.
        other_reporter = reporter.create_subrange(0, 0)
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for entry in package.archive.infolist():
                name, size = entry.filename, entry.file_size
                if name == styles_part:
                    continue
                if name == self._sheet_part:
                    stream = SheetStream(package.archive, name, reporter)
                    stale = stale_cells.get(name, {})
                    chunks = _encode(
                        self._edit_sheet(stream, edits_by_index, columns, styles, stale)
                    )
                    size += _MAX_CELL_BYTES * len(self._rows) * len(edits)
                    other_reporter = reporter.create_subrange(1, 1)
                elif name in stale_cells:
                    stream = SheetStream(package.archive, name, other_reporter)
                    chunks = _encode(_remove_stored_values(stream, stale_cells[name]))
                elif name in changed_parts:
                    chunks = _encode([changed_parts[name]])
                else:
                    chunks = read_chunks(package.archive, name, other_reporter)
                # Older spreadsheets cannot read ZIP64.
                with archive.open(name, "w", force_zip64=size > zipfile.ZIP64_LIMIT // 2) as part:
                    part.writelines(chunks)
            archive.writestr(styles_part, styles.format_xml())

    def _list_changed_ranges(self, edits: Mapping[int, ColumnEdit]) -> Iterator[CellRange]:
        for index, edit in edits.items():
            pairs = zip(self._rows[1:], edit.values, strict=True)
            if numbers := [number for number, value in pairs if value is not None]:
                yield CellRange(index, numbers[0], index, numbers[-1])

    def _allocate_columns(self, edits: Sequence[ColumnEdit]) -> NewColumns:
        """The first free columns after the table. One stays empty before any further content."""
        used_columns = sorted(self.survey.used_columns)
        start = next(
            column + 1
            for column, following in zip(used_columns, [*used_columns[1:], None], strict=True)
            if following is None or following - column > len(edits) + 1
        )
        if start + len(edits) > MAX_SHEET_COLUMNS:
            raise UserError(f"The sheet has no room for {len(edits)} more columns.", CSV_REMEDY)
        widths = {
            edit.name: max(len(str(value)) for value in {edit.name, *edit.values}) for edit in edits
        }
        return NewColumns(self._rows[0], self._rows[-1], start, widths)

    def _edit_workbook_parts(self, columns: NewColumns) -> dict[str, str]:
        """The new XML of the tables, the pivot caches and the workbook part."""
        package = self._package
        xml = extend_filter_name(self._read_part(package.workbook_part), self._sheet_index, columns)
        parts = {part: extend_table(table, columns) for part, table in self._tables.items()}
        parts[package.workbook_part] = _request_recalculation(xml)
        sheet_name = list(iterate_elements(xml, "sheet"))[self._sheet_index].get_text("name")
        tables = filter(None, (find_element(table, "table") for table in self._tables.values()))
        table_names = {table.get_text("displayName") for table in tables}
        for part in package.list_related_parts(package.workbook_part, "pivotCacheDefinition"):
            cache_xml = self._read_part(part)
            source = find_element(cache_xml, "worksheetSource")
            cache = find_element(cache_xml, "pivotCacheDefinition")
            if (
                cache
                and source
                and (
                    source.get_text("sheet") == sheet_name or source.get_text("name") in table_names
                )
            ):
                parts[part] = cache.replace_in(cache_xml, refreshOnLoad=1)
        return parts

    def _register_styles(self, styles_part: str) -> dict[str, str]:
        """The content types and the workbook's relationships, with entries for `styles_part`."""
        package = self._package
        types_part = package.get_part("[Content_Types].xml") or ""
        relationships_part = package.find_relationships_part(package.workbook_part) or ""
        sibling = next(iterate_elements(self._read_part(relationships_part), "Relationship"))
        relationship = {
            "Id": "rIdStyles",
            "Type": f"{posixpath.dirname(sibling.get_text('Type'))}/styles",
            "Target": posixpath.basename(styles_part),
        }
        override = {"PartName": f"/{styles_part}", "ContentType": _STYLES_CONTENT_TYPE}
        return {
            part: _append_child(self._read_part(part), parent_name, name, attributes)
            for part, parent_name, name, attributes in (
                (types_part, "Types", "Override", override),
                (relationships_part, "Relationships", "Relationship", relationship),
            )
        }

    def _edit_sheet(
        self,
        stream: SheetStream,
        edits: Mapping[int, ColumnEdit],
        columns: NewColumns,
        styles: StyleTable,
        stale_cells: StaleCells,
    ) -> Iterator[str]:
        has_new_columns = columns.stop > columns.start
        yield (
            extend_sheet_head(stream.head, stream.prefix, columns)
            if has_new_columns
            else stream.head
        )
        column_styles = _find_column_styles(stream.head, list(edits))
        header_styles = self.survey.header_styles
        last_header = max((each for each in header_styles if each < columns.start), default=-1)

        def edit_header(row: Row) -> str:
            style = header_styles.get(last_header, 0)
            new_cells = {
                index: stream.format_cell(index, row.number, name, style)
                for index, name in enumerate(columns.widths_by_name, columns.start)
            }
            return stream.format_row(row, stream.parse_cells(row), new_cells)

        def edit_row(row: Row) -> str:
            if row.number == self._rows[0]:
                return edit_header(row)
            if row.number not in self._rows:
                return stream.format_row(row, [], {})
            cells, offset = stream.parse_cells(row), row.number - self._rows[1]
            cells_by_column, new_cells = {cell.column: cell for cell in cells}, {}
            for index, edit in edits.items():
                value, cell = edit.values[offset], cells_by_column.get(index)
                if value is None or (value == "" and cell is None):
                    continue
                style = (
                    0 if edit.index is None else _get_style(row, cell, column_styles.get(index, 0))
                )
                if edit.tints is not None:
                    style = styles.get_tinted_style(style, edit.tints[offset])
                new_cells[index] = stream.format_cell(index, row.number, value, style)
            return stream.format_row(row, cells, new_cells)

        yield from (
            edit_row(stream.remove_stored_values(row, stale_cells)) for row in stream.iterate_rows()
        )
        yield extend_filters(stream.tail, columns)


def _get_style(row: Row, cell: Cell | None, column_style: int) -> int:
    """A cell that the sheet does not store has its row's style, or else its column's."""
    if cell is not None:
        return cell.style
    has_row_style = row.attributes.get("customFormat") in ("1", "true")
    return int(row.attributes.get("s", 0)) if has_row_style else column_style


def _remove_stored_values(stream: SheetStream, stale_cells: StaleCells) -> Iterator[str]:
    yield stream.head
    for row in stream.iterate_rows():
        yield stream.format_row(stream.remove_stored_values(row, stale_cells), [], {})
    yield stream.tail


def _encode(texts: Iterable[str]) -> Iterator[bytes]:
    for batch in batched(texts, _BATCH_ROWS, strict=False):
        yield "".join(batch).encode(errors="surrogateescape")


def _find_column_styles(head_xml: str, indices: Sequence[int]) -> dict[int, int]:
    styles: dict[int, int] = {}
    for element in iterate_elements(head_xml, "col"):
        first, last = get_column_bounds(element)
        style = int(element.attributes.get("style", 0))
        styles |= {index: style for index in indices if first <= index + 1 <= last}
    return styles


def _append_child(xml: str, parent_name: str, name: str, attributes: Mapping[str, str]) -> str:
    parent = next(iterate_elements(xml, parent_name))
    return parent.replace_in(xml, parent.content + format_element(parent.prefix + name, attributes))


def _request_recalculation(workbook_xml: str) -> str:
    if settings := find_element(workbook_xml, "calcPr"):
        return settings.replace_in(workbook_xml, fullCalcOnLoad=1)
    previous = next(
        element
        for name in _CALCULATION_PREDECESSORS
        for element in iterate_elements(workbook_xml, name)
    )
    markup = format_element(f"{previous.prefix}calcPr", {"fullCalcOnLoad": 1})
    return workbook_xml[: previous.stop] + markup + workbook_xml[previous.stop :]
