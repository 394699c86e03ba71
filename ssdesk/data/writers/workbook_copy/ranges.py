"""Extend a sheet's dimension, column widths, filter and Excel tables over added columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ssdesk.data.writers.cell_xml import escape_text
from ssdesk.data.writers.workbook_copy.markup import (
    CellRange,
    Element,
    find_element,
    format_element,
    iterate_elements,
    parse_range,
)

_WIDTH_PADDING = 4  # For the button of a filter.
_MAX_WIDTH = 50


@dataclass(frozen=True)
class NewColumns:
    """Adjacent columns that the sheet did not have."""

    header_row: int
    last_row: int
    start: int
    widths_by_name: Mapping[str, int]  # In characters.

    @property
    def stop(self) -> int:
        return self.start + len(self.widths_by_name)

    def extend_range(self, reference: str, anchor: str = "") -> str:
        """`reference`, widened if it starts at the header and ends just before these columns."""
        cells = parse_range(reference)
        if cells is None or (cells.top, cells.right + 1) != (self.header_row, self.start):
            return reference
        return cells._replace(right=self.stop - 1).format(anchor)


def extend_sheet_head(xml: str, prefix: str, columns: NewColumns) -> str:
    """`xml` ends with the start tag of `sheetData`."""
    dimension = find_element(xml, "dimension")
    if dimension and (cells := parse_range(dimension.get_text("ref"))):
        right, bottom = max(cells.right, columns.stop - 1), max(cells.bottom, columns.last_row)
        xml = dimension.replace_in(
            xml, ref=CellRange(cells.left, cells.top, right, bottom).format()
        )
    markup_by_min = {}  # Here columns are numbered from 1.
    for element in iterate_elements(xml, "col"):
        first, last = get_column_bounds(element)
        for low, high in ((first, min(last, columns.start)), (max(first, columns.stop + 1), last)):
            if low <= high:
                markup_by_min[low] = element.format(min=low, max=high)
    for number, width in enumerate(columns.widths_by_name.values(), columns.start + 1):
        padded_width = min(width + _WIDTH_PADDING, _MAX_WIDTH)
        attributes = {"min": number, "max": number, "width": padded_width, "customWidth": 1}
        markup_by_min[number] = format_element(f"{prefix}col", attributes)
    content = "".join(markup for _, markup in sorted(markup_by_min.items()))
    groups, stop = list(iterate_elements(xml, "cols")), xml.rindex("<")
    start = groups[0].start if groups else stop
    return xml[:start] + format_element(f"{prefix}cols", {}, content) + xml[stop:]


def get_column_bounds(element: Element) -> tuple[int, int]:
    """The inclusive bounds of a `col` element, numbered from 1."""
    first = int(element.attributes.get("min", 1))
    return first, int(element.attributes.get("max", first))


def extend_filters(xml: str, columns: NewColumns) -> str:
    for element in reversed(list(iterate_elements(xml, "autoFilter"))):
        if (old := element.get_text("ref")) != (new := columns.extend_range(old)):
            xml = element.replace_in(xml, ref=new)
    return xml


def extend_filter_name(workbook_xml: str, sheet_index: int, columns: NewColumns) -> str:
    """A sheet's filter range is repeated in a hidden defined name."""
    for element in iterate_elements(workbook_xml, "definedName"):
        key = element.get_text("name"), element.get_text("localSheetId")
        if key == ("_xlnm._FilterDatabase", str(sheet_index)):
            sheet, separator, reference = element.content.rpartition("!")
            content = sheet + separator + columns.extend_range(reference, "$")
            return element.replace_in(workbook_xml, content)
    return workbook_xml


def extend_table(xml: str, columns: NewColumns) -> str:
    """A table without a header, or whose columns come from a query or an XML map, is unchanged."""
    table, parent = find_element(xml, "table"), find_element(xml, "tableColumns")
    if table is None or parent is None:
        return xml
    reference = columns.extend_range(table.get_text("ref"))
    if (
        reference == table.get_text("ref")
        or table.get_text("headerRowCount") == "0"
        or table.get_text("tableType") not in ("", "worksheet")
    ):
        return xml
    ids = [int(each.get_text("id")) for each in iterate_elements(parent.content, "tableColumn")]
    markup = "".join(
        format_element(f"{parent.prefix}tableColumn", {"id": column_id, "name": _escape_name(name)})
        for column_id, name in enumerate(columns.widths_by_name, max(ids) + 1)
    )
    count = len(ids) + len(columns.widths_by_name)
    xml = extend_filters(parent.replace_in(xml, parent.content + markup, count=count), columns)
    table = find_element(xml, "table")
    assert table is not None
    return table.replace_in(xml, ref=reference)


def _escape_name(name: str) -> str:
    """The name must equal its header cell, but a parser turns an attribute's newline to a space."""
    return re.sub(r"[\t\n]", lambda match: f"_x{ord(match[0]):04x}_", escape_text(name))
