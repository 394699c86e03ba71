"""The size and styles of the sheets in an OpenDocument spreadsheet (ODF 1.3, part 3).

Data styles (section 16.29) are converted to Excel format codes.
"""

import re
import secrets
import zipfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from ssdesk.core.progress import ProgressReporter
from ssdesk.data.limits import MAX_NOTE_ROWS, SheetSize, check_shape
from ssdesk.data.readers.archive import read_chunks
from ssdesk.data.readers.sheet_styles import (
    GENERAL,
    MergedRange,
    NumberFormat,
    RunLengthList,
    StyleCollector,
)

_MAX_DIGITS = 30
# The codes of a date or time field's short and long style.
_DATE_FIELDS = {
    "year": ("yy", "yyyy"),
    "month": ("m", "mm"),
    "day": ("d", "dd"),
    "day-of-week": ("ddd", "dddd"),
    "hours": ("h", "hh"),
    "minutes": ("m", "mm"),
    "seconds": ("s", "ss"),
    "am-pm": ("AM/PM", "AM/PM"),
}
# Excel applies these conditions to a code's sections by default.
_IMPLICIT_CONDITIONS = ([">=0"], [">0", "<0"], [">0", "<0", "=0"])
_ZERO_LENGTH = re.compile(r"0*\.?0*[a-z]+")
_CELL_TAGS = ("table:table-cell", "table:covered-table-cell")
_PLAIN_ATTRIBUTES = (
    rb"(?: (?:office:(?!value-type)[a-z-]++|calcext:value-type|table:(?:style-name|formula))"
    rb'="[^"]*+")*+'
)
# Filled cells that are neither repeated nor merged, and have one paragraph without markup.
_PLAIN_CELL = (
    rb'<table:table-cell%b office:value-type="[a-z]++"%b><text:p>[^<]*+</text:p></table:table-cell>'
    % (_PLAIN_ATTRIBUTES, _PLAIN_ATTRIBUTES)
)
_PLAIN_CELLS = re.compile(b"%b(?:%b)*+" % (_PLAIN_CELL, _PLAIN_CELL))
_SUMMARY_TAG = f"cells-{secrets.token_hex(8)}"  # Random, so that no file has such an element.
_GROUP_TAGS = ("table:table-row-group", "table:table-column-group")


class OdsReader:
    def __init__(self, name: str, archive: zipfile.ZipFile) -> None:
        self._name, self._archive = name, archive
        self._sheets: list[StyleCollector] = []

    def check_workbook(self, reporter: ProgressReporter) -> None:
        """calamine loads every sheet on opening, and copies the one that is requested."""
        parser = self._parse_content({}, reporter)
        self._sheets = parser.sheets
        # A sheet's vector grows by doubling.
        parser.size.rectangle_cell_count = 2 * sum(parser.areas) + max(parser.areas, default=0)
        parser.size.stored_text_bytes = 2 * self._archive.getinfo("content.xml").file_size
        parser.size.check_loadable(self._name)

    def scan_sheet(self, sheet_index: int, reporter: ProgressReporter) -> StyleCollector:
        return self._sheets[sheet_index]

    def read_number_formats(self, sheet_index: int, reporter: ProgressReporter) -> StyleCollector:
        return self._parse_content(self._cell_formats, reporter).sheets[sheet_index]

    def list_number_formats(self) -> Sequence[NumberFormat]:
        return list(self._cell_formats.values())

    @cached_property
    def _cell_formats(self) -> dict[str, str]:
        roots = [
            self._read_style_elements(part)
            for part in ("styles.xml", "content.xml")
            if part in self._archive.namelist()
        ]
        return _convert_cell_styles([element for root in roots for element in root])

    def _read_style_elements(self, part: str) -> list[Element]:
        """Styles precede the body, which is not parsed."""
        elements: list[Element] = []
        with self._archive.open(part) as file:
            for event, element in ElementTree.iterparse(file, ("start", "end")):
                if element.tag.endswith("}body"):
                    break
                if event == "end" and element.tag.endswith(("}styles", "}automatic-styles")):
                    elements.extend(element)
        return elements

    def _parse_content(
        self, cell_formats: Mapping[str, str], reporter: ProgressReporter
    ) -> _ContentParser:
        parser = expat.ParserCreate()
        handler = _ContentParser(self._name, cell_formats, parser)
        parser.StartElementHandler = handler.start_element
        parser.EndElementHandler = handler.end_element
        for chunk in read_chunks(self._archive, "content.xml", reporter):
            parser.Parse(chunk if cell_formats else _PLAIN_CELLS.sub(_summarize_cells, chunk))
        return handler


def _summarize_cells(cells: re.Match[bytes]) -> bytes:
    """One element for a run of plain cells, each of which would cost four parser callbacks."""
    count = cells[0].count(b"<text:p>")
    text_bytes = len(cells[0]) * (cells[0].count(b" office:value=") < count)
    return b'<%b count="%d" text-bytes="%d"/>' % (_SUMMARY_TAG.encode(), count, text_bytes)


class _ContentParser:
    """Matches the conventional namespace prefixes, as calamine does."""

    def __init__(
        self, name: str, cell_formats: Mapping[str, str], parser: expat.XMLParserType
    ) -> None:
        self.sheets: list[StyleCollector] = []
        self.areas: list[int] = []  # The cell count of each sheet's used range.
        self.size = SheetSize()
        self._name, self._formats, self._parser = name, cell_formats, parser
        self._style_name = ""
        self._zero_size_styles: set[str] = set()
        self._groups_collapsed: list[bool] = []
        self._cell_copy_count = self._cell_offset = 0
        self._reset_position()

    def start_element(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag in _CELL_TAGS:
            self._start_cell(attributes)
        elif tag == _SUMMARY_TAG:
            self._add_plain_cells(int(attributes["count"]), int(attributes["text-bytes"]))
        elif tag == "text:s":
            space_count = int(attributes.get("text:c", 1))
            self.size.repeated_text_bytes += space_count * max(1, self._cell_copy_count)
        elif tag == "table:table-row":
            self._start_row(attributes)
        elif tag == "table:table-column":
            self._start_column(attributes)
        elif tag in _GROUP_TAGS:
            self._groups_collapsed.append(attributes.get("table:display") == "false")
        elif tag == "table:table":
            self.sheets.append(StyleCollector())
            self.areas.append(0)
            self._reset_position()
        else:
            self._start_style(tag, attributes)

    def _start_style(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag == "style:style":
            self._style_name = attributes.get("style:name", "")
        elif tag in ("style:table-row-properties", "style:table-column-properties"):
            length = attributes.get("style:row-height", attributes.get("style:column-width", ""))
            if _ZERO_LENGTH.fullmatch(length):
                self._zero_size_styles.add(self._style_name)

    def end_element(self, tag: str) -> None:
        if tag in _GROUP_TAGS:
            self._groups_collapsed.pop()
        elif self._cell_copy_count > 1 and tag in _CELL_TAGS:
            markup_bytes = self._parser.CurrentByteIndex - self._cell_offset
            self.size.repeated_text_bytes += markup_bytes * self._cell_copy_count

    def _reset_position(self) -> None:
        self._rows = range(1, 1)
        self._row_style = ""
        self._column_styles = RunLengthList("")
        self._declared_column_count = self._column_index = self._width = 0

    def _is_hidden(self, attributes: Mapping[str, str]) -> bool:
        return (
            attributes.get("table:visibility", "visible") != "visible"
            or attributes.get("table:style-name") in self._zero_size_styles
            or any(self._groups_collapsed)
        )

    def _start_column(self, attributes: Mapping[str, str]) -> None:
        start = self._declared_column_count
        self._declared_column_count += int(attributes.get("table:number-columns-repeated", 1))
        self._column_styles.start_run(start, attributes.get("table:default-cell-style-name", ""))
        if self._is_hidden(attributes):
            self.sheets[-1].hidden_columns.append(range(start, self._declared_column_count))

    def _start_row(self, attributes: Mapping[str, str]) -> None:
        start = self._rows.stop
        self._rows = range(start, start + int(attributes.get("table:number-rows-repeated", 1)))
        self._row_style = attributes.get("table:default-cell-style-name", "")
        self._column_index = 0
        if self._is_hidden(attributes):
            self.sheets[-1].hidden_rows.append(self._rows)

    def _start_cell(self, attributes: Mapping[str, str]) -> None:
        start = self._column_index
        self._column_index += int(attributes.get("table:number-columns-repeated", 1))
        self._cell_copy_count = 0
        if "office:value-type" not in attributes and "office:value" not in attributes:
            return
        if "table:number-rows-spanned" in attributes:
            rows = range(
                self._rows[0], self._rows[0] + int(attributes["table:number-rows-spanned"])
            )
            columns = range(start, start + int(attributes.get("table:number-columns-spanned", 1)))
            self.sheets[-1].merged_ranges.append(MergedRange(rows, columns))
        copy_count = self._count_filled_cells(self._column_index - start)
        if "office:value" not in attributes:
            self._cell_copy_count, self._cell_offset = copy_count, self._parser.CurrentByteIndex
        if self._formats:
            style = attributes.get("table:style-name", self._row_style)
            for index in range(start, self._column_index):
                code = self._formats.get(style or self._column_styles.get_value(index), GENERAL)
                self.sheets[-1].set_number_format(self._rows.start, index, code)

    def _add_plain_cells(self, count: int, text_bytes: int) -> None:
        self._cell_copy_count = 0
        self._column_index += count
        self._count_filled_cells(count)
        if len(self._rows) > 1:
            self.size.repeated_text_bytes += text_bytes * len(self._rows)

    def _count_filled_cells(self, column_count: int) -> int:
        """Add the last `column_count` cells of the current rows to the size. Returns the count."""
        last_row = self._rows.stop - 1
        self._width = max(self._width, self._column_index)
        check_shape(self._name, last_row - MAX_NOTE_ROWS, self._width)
        self.areas[-1] = last_row * self._width
        self.size.filled_cell_count += (cell_count := len(self._rows) * column_count)
        return cell_count


def _convert_cell_styles(styles: Sequence[Element]) -> dict[str, str]:
    """Map each cell style's name to its format code, omitting those with no equivalent."""
    data_styles = {
        _get_attributes(style).get("name", ""): style
        for style in styles
        if "datastyle" in style.tag
    }
    cell_styles = {
        attributes.get("name", ""): attributes
        for attributes in map(_get_attributes, styles)
        if attributes.get("family") == "table-cell"
    }
    codes = {}
    for name, attributes in cell_styles.items():
        for _ in cell_styles:  # Bounds a cycle of parents.
            parent = cell_styles.get(attributes.get("parent-style-name", ""))
            if "data-style-name" in attributes or parent is None:
                break
            attributes = parent
        style = data_styles.get(attributes.get("data-style-name", ""))
        if style is not None and (code := _convert_data_style(style, data_styles)):
            codes[name] = code
    return codes


def _get_attributes(element: Element) -> dict[str, str]:
    return {key.rpartition("}")[2]: value for key, value in element.items()}


def _convert_data_style(style: Element, data_styles: Mapping[str, Element]) -> str:
    maps = [_get_attributes(element) for element in style.iterfind("{*}map")]
    conditions = [entry.get("condition", "").removeprefix("value()") for entry in maps]
    mapped = [data_styles.get(entry.get("apply-style-name", ""), style) for entry in maps]
    sections = [_convert_section(section) for section in (*mapped, style)]
    if None in sections or sections == ["General"]:
        return ""
    prefixes = [
        "" if conditions in _IMPLICIT_CONDITIONS else f"[{condition.replace('!=', '<>')}]"
        for condition in conditions
    ]
    return ";".join(
        f"{prefix}{section}" for prefix, section in zip([*prefixes, ""], sections, strict=True)
    )


def _convert_section(style: Element) -> str | None:
    """Returns None if the style has a field that Excel lacks, such as a quarter."""
    is_duration = _get_attributes(style).get("truncate-on-overflow") == "false"
    code = ""
    for element in style:
        tag, attributes = element.tag.rpartition("}")[2], _get_attributes(element)
        if tag in ("number", "scientific-number"):
            code += _convert_number(element)
        elif tag in ("text", "currency-symbol"):
            code += _escape_literal(element.text or "", style.tag.endswith("}percentage-style"))
        elif tag in _DATE_FIELDS:
            field = _DATE_FIELDS[tag][attributes.get("style") == "long"]
            field += "mm" * (attributes.get("textual") == "true")
            code += f"[{field}]" if is_duration else field
            code += _get_fraction_code(attributes)
            is_duration = False
        elif tag == "text-content":
            code += "@"
        elif tag not in ("map", "text-properties", "fill-character"):
            return None
    return code


def _convert_number(element: Element) -> str:
    attributes = _get_attributes(element)
    zero_count = min(int(attributes.get("min-integer-digits", 0)), _MAX_DIGITS)
    is_grouped = attributes.get("grouping") == "true"
    if "decimal-places" not in attributes and zero_count <= 1 and not is_grouped:
        return "General"
    digits = list(("0" * zero_count).rjust(4 if is_grouped else 1, "#"))
    if is_grouped:
        digits[-3] = "," + digits[-3]
    for text in element.iterfind("{*}embedded-text"):
        position = min(int(_get_attributes(text).get("position", 0)), len(digits) - 1)
        digits[-1 - position] += _escape_literal(text.text or "", is_percentage=False)
    code = "".join(digits) + _get_fraction_code(attributes)
    code += "," * min(len(attributes.get("display-factor", "1")) // 3, _MAX_DIGITS)
    return code + "E+00" * element.tag.endswith("}scientific-number")


def _get_fraction_code(attributes: Mapping[str, str]) -> str:
    max_count = min(int(attributes.get("decimal-places", 0)), _MAX_DIGITS)
    min_count = min(int(attributes.get("min-decimal-places", max_count)), max_count)
    return "." + ("0" * min_count).ljust(max_count, "#") if max_count > 0 else ""


def _escape_literal(text: str, is_percentage: bool) -> str:
    unescaped = " -:()" + "%" * is_percentage
    return "".join(character if character in unescaped else f"\\{character}" for character in text)
