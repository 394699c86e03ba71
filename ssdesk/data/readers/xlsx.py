"""The size and styles of a sheet in an .xlsx or .xlsm package (ECMA-376, part 1, section 18)."""

import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.errors import UserError
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.limits import MAX_NOTE_ROWS, SheetSize, check_shape
from ssdesk.data.ooxml_package import OoxmlPackage, parse_column_letters
from ssdesk.data.readers.archive import read_chunks
from ssdesk.data.readers.sheet_styles import GENERAL, MergedRange, NumberFormat, StyleCollector

_MAX_COLUMNS = 16_384
_REFERENCE_BYTES = 12  # Exceeds the longest valid cell reference, XFD1048576.
_SMALL_TEXT_BYTES = 64 << 20
_STRING_START = re.compile(rb"<(?:\w+:)?si[\s/>]")
_STRING_INDEX = re.compile(rb"""t=["']s["'][^>]*>\s*<(?:\w+:)?v>\s*(\d+)""")
_ATTRIBUTE = re.compile(r"""([\w:]+)\s*=\s*["']([^"']*)""")
_COLUMN_TAG = re.compile(rb"<(?:\w+:)?(col|sheetFormatPr)\s([^>]*)>")
_MERGE_TAG = re.compile(rb"mergeCell\s([^>]*)>")
_CELL_RANGE = re.compile(r"([A-Z]{1,3})([0-9]{1,7}):([A-Z]{1,3})([0-9]{1,7})")
_ROW_TAG = re.compile(rb"<(?:\w+:)?row\s([^>]*)>")
# Two patterns, since `re` searches much faster for one that starts with a literal.
_HIDDEN_ROW_HINTS = (
    re.compile(rb"""hidden\s*=\s*["'][1t]"""),
    re.compile(rb"""ht\s*=\s*["']0"""),
)


class XlsxReader:
    def __init__(self, name: str, archive: zipfile.ZipFile) -> None:
        self._name, self._archive = name, archive
        self._package = OoxmlPackage(archive)

    def check_workbook(self, reporter: ProgressReporter) -> None:
        """calamine loads the shared strings on opening, and a sheet only on request."""
        lengths = self._string_lengths
        size = SheetSize(filled_cell_count=len(lengths), stored_text_bytes=int(lengths.sum()))
        size.check_loadable(self._name)

    def scan_sheet(self, sheet_index: int, reporter: ProgressReporter) -> StyleCollector:
        """Check the sheet's size, and find its hidden rows and columns."""
        part = self._package.find_sheet_part(sheet_index)
        if styles := self._scan_bytes(part, reporter):
            return styles
        parser = self._parse_sheet(part, (), reporter)
        row_count, column_count = parser.get_shape()
        check_shape(self._name, row_count - 1 - MAX_NOTE_ROWS, column_count)
        self._measure_sheet(
            part, row_count * column_count, parser.filled_cell_count
        ).check_loadable(self._name)
        return parser.styles

    def read_number_formats(self, sheet_index: int, reporter: ProgressReporter) -> StyleCollector:
        if not any(self._cell_formats):
            return StyleCollector()
        part = self._package.find_sheet_part(sheet_index)
        return self._parse_sheet(part, self._cell_formats, reporter).styles

    def list_number_formats(self) -> Sequence[NumberFormat]:
        return self._cell_formats

    def _scan_bytes(self, part: str, reporter: ProgressReporter) -> StyleCollector | None:
        """Bound the size without an XML parser, which takes longer than loading the sheet.

        Returns None if the bound, which includes empty cells, exceeds a limit, or if a row or
        cell has no explicit position.
        """
        parser = _SheetParser(())
        row_count = column_count = cell_count = 0
        for chunk in read_chunks(self._archive, part, reporter):
            if not cell_count:
                for tag in _COLUMN_TAG.finditer(chunk):
                    parser.start_element(tag[1].decode(), _parse_attributes(tag[2]))
            for attributes in _find_hidden_row_candidates(chunk):
                if "r" not in attributes:
                    return None
                parser.start_element("row", attributes)
            for tag in _MERGE_TAG.finditer(chunk):
                parser.start_element("mergeCell", _parse_attributes(tag[1]))
            if (references := _parse_cell_references(chunk)) is None:
                return None
            rows, columns = references
            row_count = max(row_count, int(rows.max(initial=0)))
            column_count = max(column_count, int(columns.max(initial=0)))
            cell_count += len(rows)
        with suppress(UserError):
            check_shape(self._name, row_count, column_count)
            size = self._measure_sheet(part, row_count * column_count, cell_count)
            if cell_count and size.is_loadable():
                return parser.styles
        return None

    def _parse_sheet(
        self, part: str, cell_formats: Sequence[NumberFormat], reporter: ProgressReporter
    ) -> _SheetParser:
        handler = _SheetParser(cell_formats)
        parser = expat.ParserCreate()
        parser.StartElementHandler = handler.start_element
        for chunk in read_chunks(self._archive, part, reporter):
            parser.Parse(chunk)
        return handler

    def _measure_sheet(self, part: str, rectangle_cell_count: int, cell_count: int) -> SheetSize:
        lengths = self._string_lengths
        text_bytes = cell_count * int(lengths.max(initial=0))
        if text_bytes > _SMALL_TEXT_BYTES:
            text_bytes = 0
            for chunk in read_chunks(self._archive, part, NULL_REPORTER):
                indices = np.array(list(map(int, _STRING_INDEX.findall(chunk))), dtype=np.intp)
                text_bytes += int(lengths.take(indices, mode="clip").sum())
        inline_bytes = self._archive.getinfo(part).file_size
        return SheetSize(rectangle_cell_count, cell_count, text_bytes, inline_bytes)

    @cached_property
    def _string_lengths(self) -> NDArray[np.int64]:
        """Each shared string's size in bytes, markup included."""
        part = self._package.find_part("sharedStrings")
        if part is None:
            return np.zeros(0, dtype=np.int64)
        offsets, chunk_offset = [], 0
        for chunk in read_chunks(self._archive, part, NULL_REPORTER):
            starts = (match.start() for match in _STRING_START.finditer(chunk))
            offsets.append(np.fromiter(starts, dtype=np.int64) + chunk_offset)
            chunk_offset += len(chunk)
        return np.diff(np.concatenate([*offsets, [chunk_offset]]))

    @cached_property
    def _cell_formats(self) -> list[NumberFormat]:
        """The number format for each value of a cell's `s` attribute."""
        if (part := self._package.find_part("styles")) is None:
            return []
        root = ElementTree.fromstring(self._archive.read(part))
        codes: dict[int, NumberFormat] = {0: GENERAL}
        for element in root.iterfind("{*}numFmts/{*}numFmt"):
            code = element.get("formatCode", "")
            codes[int(element.get("numFmtId", 0))] = GENERAL if code.lower() == "general" else code
        ids = (int(element.get("numFmtId", 0)) for element in root.iterfind("{*}cellXfs/{*}xf"))
        return [codes.get(format_id, format_id) for format_id in ids]


class _SheetParser:
    """Handles a worksheet's start tags. A row or cell without `r` follows its predecessor."""

    def __init__(self, cell_formats: Sequence[NumberFormat]) -> None:
        self.styles = StyleCollector()
        self.filled_cell_count = 0
        self._formats = {str(index): code for index, code in enumerate(cell_formats)}
        self._row_number, self._column_index = 0, -1
        self._filled_rows: set[int] = set()
        self._filled_columns: set[int] = set()
        self._is_default_width_zero = False

    def start_element(self, tag: str, attributes: Mapping[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            self._start_cell(attributes)
        elif tag in ("v", "is"):
            self.filled_cell_count += 1
            self._filled_rows.add(self._row_number)
            self._filled_columns.add(self._column_index)
        elif tag == "row":
            self._row_number = int(attributes.get("r", self._row_number + 1))
            self._column_index = -1
            if _is_hidden(attributes, "ht"):
                self.styles.hidden_rows.append(range(self._row_number, self._row_number + 1))
        elif tag == "mergeCell" and (match := _CELL_RANGE.fullmatch(attributes.get("ref", ""))):
            left, right = map(parse_column_letters, match.group(1, 3))
            rows = range(int(match[2]), int(match[4]) + 1)
            self.styles.merged_ranges.append(MergedRange(rows, range(left, right + 1)))
        elif tag == "col" and "min" in attributes:
            self._start_column(attributes)
        elif tag == "sheetFormatPr" and _is_hidden(attributes, "defaultColWidth"):
            self._is_default_width_zero = True
            self.styles.hidden_columns.append(range(_MAX_COLUMNS))

    def get_shape(self) -> tuple[int, int]:
        """The row and column counts of the rectangle around the filled cells."""
        rows, columns = self._filled_rows, self._filled_columns
        return (max(rows) - min(rows) + 1, max(columns) - min(columns) + 1) if rows else (0, 0)

    def _start_cell(self, attributes: Mapping[str, str]) -> None:
        if reference := attributes.get("r"):
            letters = reference.rstrip("0123456789")
            self._column_index = parse_column_letters(letters)
            self._row_number = int(reference[len(letters) :])
        else:
            self._column_index += 1
        if self._formats:
            code = self._formats.get(attributes.get("s", "0"), GENERAL)
            self.styles.set_number_format(self._row_number, self._column_index, code)

    def _start_column(self, attributes: Mapping[str, str]) -> None:
        start, stop = int(attributes["min"]) - 1, int(attributes.get("max", attributes["min"]))
        hidden = self.styles.hidden_columns
        if _is_hidden(attributes, "width"):
            hidden.append(range(start, stop))
        elif self._is_default_width_zero:
            hidden[:] = [
                remainder
                for indices in hidden
                for remainder in (
                    range(indices.start, min(indices.stop, start)),
                    range(max(indices.start, stop), indices.stop),
                )
                if remainder
            ]


def _is_hidden(attributes: Mapping[str, str], size_attribute: str) -> bool:
    """Filters and collapsed groups also set `hidden`."""
    is_zero_size = float(attributes.get(size_attribute) or 1) == 0
    return is_zero_size or attributes.get("hidden") in ("1", "true")


def _parse_attributes(markup: bytes) -> dict[str, str]:
    return dict(_ATTRIBUTE.findall(markup.decode("latin-1")))


def _find_hidden_row_candidates(chunk: bytes) -> Iterator[dict[str, str]]:
    for hint in _HIDDEN_ROW_HINTS:
        for match in hint.finditer(chunk):
            if tag := _ROW_TAG.match(chunk, max(0, chunk.rfind(b"<", 0, match.start()))):
                yield _parse_attributes(tag[1])


def _parse_cell_references(chunk: bytes) -> tuple[NDArray[np.int64], NDArray[np.int64]] | None:
    """Each cell's 1-based row and column, or None unless all start as `<c r="B7"` does."""
    codes = np.frombuffer(chunk + bytes(2 * _REFERENCE_BYTES), dtype=np.uint8)
    offsets = np.flatnonzero(codes == ord("c"))
    previous, following = codes[offsets - 1], codes[offsets + 1]
    is_tag = (previous == ord("<")) | (previous == ord(":"))
    is_cell = is_tag & ((following <= ord(" ")) | (following == ord(">")))
    # With a prefix, only a start tag has a space after its name.
    offsets = offsets[is_cell & ((previous == ord("<")) | (following != ord(">")))]
    for distance, expected in enumerate(b' r="', 1):
        if (codes[offsets + distance] != expected).any():
            return None
    rows, columns = np.zeros((2, len(offsets)), dtype=np.int64)
    is_open = np.ones(len(offsets), dtype=bool)
    for distance in range(5, 5 + _REFERENCE_BYTES):
        characters = codes[offsets + distance]
        is_open &= characters != ord('"')
        if not is_open.any():
            return rows, columns
        is_letter = characters >= ord("A")
        columns = np.where(is_open & is_letter, columns * 26 + (characters & 31), columns)
        rows = np.where(is_open & ~is_letter, rows * 10 + (characters & 15), rows)
    return None
