"""Write new Excel workbooks. A string is never converted to a number or a formula.

Cells are serialized a column at a time, which is several times faster than a library call per cell.
"""

import datetime
import math
import re
import zipfile
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from xml.sax.saxutils import quoteattr

from python_calamine import CellError

from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.ooxml_package import format_column_letters
from ssdesk.data.readers.sheet_styles import GENERAL, NumberFormat
from ssdesk.data.scratch import create_scratch_directory
from ssdesk.data.writers.cell_xml import (
    CSV_REMEDY,
    MAX_SHEET_COLUMNS,
    MAX_SHEET_ROWS,
    check_text_length,
    escape_text,
    format_inline_string,
)
from ssdesk.data.writers.number_formats import FormattedValue

_NUMBER_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
_FIRST_EXCEL_YEAR = 1900
_EPOCH = datetime.datetime(1899, 12, 31)
_DAY = datetime.timedelta(days=1)
_DATE_NAME_WIDTH = 10  # The extra width of month and weekday names over their format codes.
_WIDTH_SAMPLE_ROWS = 200
_HEADER_STYLE = 1
_FIRST_CUSTOM_FORMAT_ID = 164
_CHUNK_BYTES = 1 << 20
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN_NAMESPACE = f"{_SCHEMAS}/spreadsheetml/2006/main"
_RELATIONSHIP_NAMESPACE = f"{_SCHEMAS}/officeDocument/2006/relationships"
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'


def check_sheet_size(row_count: int, column_count: int) -> None:
    for size, limit, noun in (
        (row_count, MAX_SHEET_ROWS - 1, "rows"),
        (column_count, MAX_SHEET_COLUMNS, "columns"),
    ):
        if size > limit:
            raise UserError(
                f"The table has {size:,} {noun}, and Excel holds {limit:,}.", CSV_REMEDY
            )


@dataclass(frozen=True)
class _Sheet:
    title: str
    head_xml: str  # Precedes the rows, but holds column widths that depend on them.
    rows_path: Path


class Workbook:
    def __init__(self, scratch_directory: Path) -> None:
        self._directory = scratch_directory
        self._sheets: list[_Sheet] = []
        self._style_attributes: dict[NumberFormat, str] = {GENERAL: ""}

    def add_sheet(
        self,
        title: str,
        header: Sequence[str],
        blocks: Iterable[Sequence[Sequence[Any]]],
        percent_columns: Collection[int] = (),
        *,
        hidden_columns: Container[int] = (),
        hidden_rows: Container[int] = (),
    ) -> None:
        """Each block is a list of columns. `hidden_rows` holds indices of rows below the header."""
        widths = [len(name) for name in header]
        rows_path, row_count = self._directory / f"{len(self._sheets)}.xml", 0
        with rows_path.open("wb") as file:
            header_cells = (
                _format_text_cell(f"{format_column_letters(index)}1", name, f' s="{_HEADER_STYLE}"')
                for index, name in enumerate(header)
            )
            file.write(f'<row r="1">{"".join(header_cells)}</row>'.encode())
            for block in filter(None, blocks):
                row_indices = range(row_count, row_count + len(block[0]))
                numbers = [str(index + 2) for index in row_indices]
                start_tags = [
                    f'<row r="{number}" hidden="1">'
                    if index in hidden_rows
                    else f'<row r="{number}">'
                    for index, number in zip(row_indices, numbers, strict=True)
                ]
                columns = [start_tags]
                for index, values in enumerate(block):
                    sample_size = max(0, _WIDTH_SAMPLE_ROWS - row_count)
                    widths[index] = max(widths[index], _estimate_column_width(values, sample_size))
                    code = "0.0%" if index in percent_columns else GENERAL
                    columns.append(self._format_column(index, numbers, values, code))
                rows = map("".join, zip(*columns, strict=True))
                file.write("</row>".join([*rows, ""]).encode())
                row_count += len(numbers)
        head_xml = _format_sheet_head(widths, hidden_columns, row_count, not self._sheets)
        self._sheets.append(_Sheet(self._make_unique_title(title), head_xml, rows_path))

    def _format_column(
        self, index: int, row_numbers: Sequence[str], values: Sequence[Any], code: NumberFormat
    ) -> list[str]:
        letters, style = format_column_letters(index), self._get_style_attribute(code)
        return [
            f'<c r="{letters}{number}"{style}><v>{repr(value).removesuffix(".0")}</v></c>'
            if type(value) is float and math.isfinite(value)
            else self._format_cell(letters + number, value, code)
            for number, value in zip(row_numbers, values, strict=True)
        ]

    def _format_cell(self, reference: str, value: Any, code: NumberFormat) -> str:
        if isinstance(value, str):
            return _format_text_cell(reference, value)
        if type(value) is FormattedValue:
            value, code = value
        if value is None:
            return ""
        style = self._get_style_attribute(code or _NUMBER_FORMATS.get(type(value), GENERAL))
        if isinstance(value, str | CellError):
            text = value if isinstance(value, str) else value.value
            return _format_text_cell(reference, text, style)
        if isinstance(value, bool):
            return f'<c r="{reference}"{style} t="b"><v>{value:d}</v></c>'
        if getattr(value, "year", _FIRST_EXCEL_YEAR) < _FIRST_EXCEL_YEAR:
            return _format_text_cell(reference, str(value))
        number = _convert_to_serial(value) if type(value) in _NUMBER_FORMATS else float(value)
        if not math.isfinite(number):
            return _format_text_cell(reference, str(number)) if math.isinf(number) else ""
        return f'<c r="{reference}"{style}><v>{repr(number).removesuffix(".0")}</v></c>'

    def _get_style_attribute(self, code: NumberFormat) -> str:
        if code not in self._style_attributes:
            self._style_attributes[code] = f' s="{_HEADER_STYLE + len(self._style_attributes)}"'
        return self._style_attributes[code]

    def _make_unique_title(self, title: str) -> str:
        used_titles = {"history", *(sheet.title.lower() for sheet in self._sheets)}  # Reserved.
        base = re.sub(r"[\[\]:*?/\\\0-\x1f\ud800-\udfff]", " ", title)[:31].strip("' ") or "Sheet"
        title, number = base, 1
        while title.lower() in used_titles:
            number += 1
            title = f"{base[:25]} ({number})"
        return title

    def write_package(self, file: BinaryIO, reporter: ProgressReporter) -> None:
        parts = _format_package_parts([sheet.title for sheet in self._sheets])
        parts["xl/styles.xml"] = _format_styles(list(self._style_attributes)[1:])
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, xml in parts.items():
                archive.writestr(name, _DECLARATION + xml)
            for number, sheet in enumerate(self._sheets, 1):
                is_large = sheet.rows_path.stat().st_size > zipfile.ZIP64_LIMIT // 2
                name = f"xl/worksheets/sheet{number}.xml"
                with (
                    archive.open(name, "w", force_zip64=is_large) as part,
                    sheet.rows_path.open("rb") as rows_file,
                ):
                    part.write(f"{_DECLARATION}{sheet.head_xml}<sheetData>".encode())
                    while chunk := rows_file.read(_CHUNK_BYTES):
                        reporter.report_progress(1, "Packing the workbook")
                        part.write(chunk)
                    part.write(b"</sheetData></worksheet>")


@contextmanager
def create_workbook(file: BinaryIO, reporter: ProgressReporter) -> Iterator[Workbook]:
    with create_scratch_directory() as directory:
        yield (book := Workbook(directory))
        book.write_package(file, reporter)


def _format_text_cell(reference: str, text: str, style: str = "") -> str:
    if not text:
        return ""
    check_text_length(text, reference)
    return f'<c r="{reference}"{style} t="inlineStr">{format_inline_string(text)}</c>'


def _convert_to_serial(value: datetime.date | datetime.time | datetime.timedelta) -> float:
    """Days in the 1900 date system, which counts 29 February 1900."""
    if isinstance(value, datetime.timedelta):
        return value / _DAY
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value)
    elif not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    days = (value - _EPOCH) / _DAY
    return days + (days >= 60)


def _estimate_column_width(values: Sequence[Any], sample_size: int) -> int:
    """Formatted numbers count beyond the sample, since one that does not fit displays as ####."""
    formatted = [value for value in values if type(value) is FormattedValue]
    longest_by_code: dict[NumberFormat, FormattedValue] = {}
    others = []
    for value in formatted:
        if type(value.value) is not float:
            others.append(value)
        elif abs(value.value) > abs(longest_by_code.setdefault(value.number_format, value).value):
            longest_by_code[value.number_format] = value
    candidates = [*values[:sample_size], *longest_by_code.values(), *others]
    return max(map(_estimate_width, candidates), default=0)


def _estimate_width(value: Any) -> int:
    """Estimate the displayed width in characters."""
    if type(value) is FormattedValue:
        number, code = value
        code_width = len(str(code).partition(";")[0])
        if isinstance(number, float | int):
            return code_width + len(f"{-abs(number):,.0f}" if abs(number) < 1e21 else "")
        return max(_estimate_width(number), code_width + _DATE_NAME_WIDTH * ("mmmm" in str(code)))
    return min(len(str(value)), 11) if isinstance(value, float) else len(str(value or ""))


def _format_sheet_head(
    widths: Sequence[int], hidden_columns: Container[int], row_count: int, is_selected: bool
) -> str:
    columns = "".join(
        f'<col min="{index + 1}" max="{index + 1}" width="{min(max(width + 2, 9), 70)}.7" '
        f'customWidth="1" hidden="{index in hidden_columns:d}"/>'
        for index, width in enumerate(widths)
    )
    last_cell = f"{format_column_letters(max(0, len(widths) - 1))}{row_count + 1}"
    return (
        f'<worksheet xmlns="{_MAIN_NAMESPACE}"><dimension ref="A1:{last_cell}"/>'
        f'<sheetViews><sheetView tabSelected="{is_selected:d}" workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
        '<selection pane="bottomLeft"/></sheetView></sheetViews>'
        '<sheetFormatPr defaultRowHeight="15"/>' + (columns and f"<cols>{columns}</cols>")
    )


def _format_styles(codes: Sequence[NumberFormat]) -> str:
    """The default style, the header's, then one for each of `codes`."""
    custom_codes = [code for code in codes if isinstance(code, str)]
    ids: dict[NumberFormat, int] = {
        code: format_id for format_id, code in enumerate(custom_codes, _FIRST_CUSTOM_FORMAT_ID)
    }
    formats = "".join(
        f'<numFmt numFmtId="{ids[code]}" formatCode={quoteattr(code)}/>' for code in custom_codes
    )
    font = '<sz val="11"/><name val="Calibri"/><family val="2"/>'
    template = '<xf numFmtId="{}" fontId="{}" fillId="0" borderId="0" xfId="0"{}/>'
    styles = [
        template.format(0, 0, ""),
        template.format(0, 1, ' applyFont="1"'),
        *(template.format(ids.get(code, code), 0, ' applyNumberFormat="1"') for code in codes),
    ]
    return (
        f'<styleSheet xmlns="{_MAIN_NAMESPACE}">'
        + (formats and f'<numFmts count="{len(ids)}">{formats}</numFmts>')
        + f'<fonts count="2"><font>{font}</font><font><b/>{font}</font></fonts>'
        '<fills count="2"><fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill></fills>'
        '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
        '<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>'
        f'</cellStyleXfs><cellXfs count="{len(styles)}">{"".join(styles)}</cellXfs>'
        '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>'
        "</styleSheet>"
    )


def format_default_styles() -> str:
    return _DECLARATION + _format_styles([])


def _format_package_parts(titles: Sequence[str]) -> dict[str, str]:
    """The content types, the relationships and the workbook part, by name."""
    related_parts = {
        **{f"worksheets/sheet{index + 1}.xml": "worksheet" for index in range(len(titles))},
        "styles.xml": "styles",
    }
    overrides = "".join(
        f'<Override PartName="/xl/{name}" '
        f'ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.{kind}+xml"/>'
        for name, kind in {"workbook.xml": "sheet.main", **related_parts}.items()
    )
    sheets = "".join(
        f'<sheet name="{escape_text(title)}" sheetId="{number}" r:id="rId{number}"/>'
        for number, title in enumerate(titles, 1)
    )
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        '<Default Extension="rels" '
        'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Default Extension="xml" ContentType="application/xml"/>{overrides}</Types>',
        "_rels/.rels": _format_relationships({"xl/workbook.xml": "officeDocument"}),
        "xl/workbook.xml": f'<workbook xmlns="{_MAIN_NAMESPACE}" '
        f'xmlns:r="{_RELATIONSHIP_NAMESPACE}"><bookViews><workbookView/></bookViews>'
        f"<sheets>{sheets}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": _format_relationships(related_parts),
    }


def _format_relationships(kinds_by_target: dict[str, str]) -> str:
    elements = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONSHIP_NAMESPACE}/{kind}" '
        f'Target="{target}"/>'
        for number, (target, kind) in enumerate(kinds_by_target.items(), 1)
    )
    return (
        f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{elements}</Relationships>'
    )
