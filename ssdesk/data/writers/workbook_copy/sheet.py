"""Stream a worksheet's XML: survey which cells are in use, and set cells row by row."""

import html
import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ssdesk.core.progress import ProgressReporter
from ssdesk.data.ooxml_package import format_column_letters, parse_column_letters
from ssdesk.data.readers.archive import read_chunks
from ssdesk.data.readers.sheet_styles import IndexRanges
from ssdesk.data.writers.cell_xml import check_text_length, format_inline_string
from ssdesk.data.writers.workbook_copy.markup import (
    CellRange,
    find_element,
    format_element,
    iterate_elements,
    parse_attributes,
    parse_range,
)

type CellValue = str | float | bool
type StaleCells = Mapping[int, IndexRanges]  # Row numbers by column.

_SHEET_DATA = re.compile(r"<([\w.-]+:|)sheetData\s*>")
_OPAQUE_SECTION = re.compile(r"<!--.*?-->|<!\[CDATA\[(.*?)]]>", re.DOTALL)


class Row(NamedTuple):
    number: int
    attributes: dict[str, str]
    content: str


class Cell(NamedTuple):
    column: int
    match: re.Match[str]

    @property
    def style(self) -> int:
        return int(parse_attributes(self.match[0].partition(">")[0]).get("s", 0))


@dataclass
class SheetSurvey:
    """What is in use in the rows of a table, from its header down."""

    used_columns: set[int] = field(default_factory=set)
    # The rows whose cell in the surveyed column cannot be set: it has a formula, or is merged.
    locked_rows: set[int] = field(default_factory=set)
    header_styles: dict[int, int] = field(default_factory=dict)  # Of its non-empty cells.

    def add_range(self, cells: CellRange | None, rows: range, column: int | None) -> None:
        if cells and (shared := range(max(cells.top, rows[0]), min(cells.bottom, rows[-1]) + 1)):
            self.used_columns.update(range(cells.left, cells.right + 1))
            if column is not None and cells.left <= column <= cells.right:
                self.locked_rows.update(shared)


class SheetStream:
    """One pass over a worksheet. `head` is the XML before the rows, and `tail` that after them."""

    def __init__(self, archive: zipfile.ZipFile, part: str, reporter: ProgressReporter) -> None:
        self._chunks = map(_decode_chunk, read_chunks(archive, part, reporter))
        text, match = "", None
        while match is None and (chunk := next(self._chunks, None)) is not None:
            match = _SHEET_DATA.search(text := text + chunk)
        # An empty sheet has no such start tag.
        split, self.prefix = (match.end(), match[1]) if match else (len(text), "")
        self.head, self.tail = text[:split], text[split:]
        prefix = re.escape(self.prefix)
        self._row_pattern = re.compile(rf"<{prefix}row((?:\s[^>]*?)?)(?:/>|>)")
        self._row_end_pattern = re.compile(rf"</{prefix}row\s*>")
        self._cell_pattern = re.compile(
            rf"""<{prefix}c(?=[\s/>])(?:[^>]*?\sr\s*=\s*["']\$?([A-Za-z]+))?[^>]*+"""
            rf"(?:(?<=/)>|>(.*?)</{prefix}c\s*>)",
            re.DOTALL,
        )

    def iterate_rows(self) -> Iterator[Row]:
        """A row or cell without `r` follows its predecessor."""
        number = 0
        chunk: str | None = ""
        while chunk is not None:
            text, offset = self.tail + chunk, 0
            while (start := self._row_pattern.search(text, offset)) and self._is_in_sheet_data(
                text, offset, start.start()
            ):
                if start[0].endswith("/>"):
                    content, offset = "", start.end()
                elif end := self._row_end_pattern.search(text, start.end()):
                    content, offset = text[start.end() : end.start()], end.end()
                else:
                    break
                attributes = parse_attributes(start[1])
                number = int(attributes.get("r", number + 1))
                yield Row(number, attributes, content)
            self.tail, chunk = text[offset:], next(self._chunks, None)

    @staticmethod
    def _is_in_sheet_data(text: str, start: int, stop: int) -> bool:
        """The anchor of a form control, after the rows, has elements named `row` too."""
        return start == stop or text.find("sheetData", start, stop) < 0

    def parse_cells(self, row: Row) -> list[Cell]:
        cells, column = [], -1
        for match in self._cell_pattern.finditer(row.content):
            column = parse_column_letters(letters) if (letters := match[1]) else column + 1
            cells.append(Cell(column, match))
        return cells

    def survey(self, rows: range, column: int | None) -> SheetSurvey:
        """Consume the stream. `rows` starts at the header."""
        survey, formula_tag = SheetSurvey(), f"<{self.prefix}f"
        for row in self.iterate_rows():
            if row.number > rows[-1]:
                continue
            cells = [cell for cell in self.parse_cells(row) if cell.match[2]]
            if row.number == rows[0]:
                survey.header_styles = {cell.column: cell.style for cell in cells}
            if row.number in rows:
                survey.used_columns.update([cell.column for cell in cells])
            for cell in cells if formula_tag in row.content else ():
                if formula_tag in cell.match[2]:
                    if cell.column == column:
                        survey.locked_rows.add(row.number)
                    survey.add_range(_find_array_range(cell.match[2]), rows, column)
        if not survey.header_styles:
            raise ValueError(f"The sheet has no header in row {rows[0]}.")
        for merged in iterate_elements(self.tail, "mergeCell"):
            survey.add_range(parse_range(merged.get_text("ref")), rows, column)
        return survey

    def remove_stored_values(self, row: Row, stale_cells: StaleCells) -> Row:
        """`row` without the results of its formulas in `stale_cells`."""
        if not stale_cells or f"<{self.prefix}f" not in row.content:
            return row
        content = row.content
        for column, match in reversed(self.parse_cells(row)):
            if row.number in stale_cells.get(column, ()) and find_element(match[0], "f"):
                cell = next(iterate_elements(match[0], "c"))
                if (value := find_element(cell.content, "v")) and value.content:
                    remainder = cell.content[: value.start] + cell.content[value.stop :]
                    markup = cell.format(remainder, t=None, vm=None)
                    content = content[: match.start()] + markup + content[match.end() :]
        return row._replace(content=content)

    def format_cell(self, column: int, row_number: int, value: CellValue, style: int) -> str:
        prefix, reference = self.prefix, f"{format_column_letters(column)}{row_number}"
        start = f'<{prefix}c r="{reference}" s="{style}"'
        if value == "":
            return f"{start}/>"
        if isinstance(value, str):
            check_text_length(value, reference)
            return f'{start} t="inlineStr">{format_inline_string(value, prefix)}</{prefix}c>'
        cell_type = ' t="b"' if isinstance(value, bool) else ""
        number = repr(float(value)).removesuffix(".0")
        return f"{start}{cell_type}><{prefix}v>{number}</{prefix}v></{prefix}c>"

    def format_row(self, row: Row, cells: list[Cell], new_cells: Mapping[int, str]) -> str:
        """`row` with the XML of `new_cells`, by column, replacing or inserted among its `cells`."""
        if not new_cells:
            return format_element(f"{self.prefix}row", row.attributes, row.content)
        pieces: list[str] = []
        offset, index = 0, 0
        for column in sorted(new_cells):
            while index < len(cells) and cells[index].column < column:
                index += 1
            if index < len(cells) and cells[index].column == column:
                start, stop = cells[index].match.span()
            else:
                start = stop = cells[index - 1].match.end() if index else 0
            pieces += row.content[offset:start], new_cells[column]
            offset = stop
        pieces.append(row.content[offset:])
        # `spans` is an optional hint of the row's extent.
        attributes = {**row.attributes, "spans": None}
        return format_element(f"{self.prefix}row", attributes, "".join(pieces))


def _find_array_range(cell_content: str) -> CellRange | None:
    """The cells that an array formula fills. Those of a shared formula have their own element."""
    formula = find_element(cell_content, "f") if "ref" in cell_content else None
    if formula is None or formula.get_text("t") not in ("array", "dataTable"):
        return None
    return parse_range(formula.get_text("ref"))


def _decode_chunk(chunk: bytes) -> str:
    """Remove comments and CDATA sections, in which text could look like markup."""
    text = chunk.decode(errors="surrogateescape")
    if "<!" not in text:
        return text
    return _OPAQUE_SECTION.sub(lambda match: html.escape(match[1] or "", quote=False), text)
