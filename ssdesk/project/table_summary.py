"""Descriptions of a table's read options and columns, for the GUI, reports and the CLI."""

import numpy as np

from ssdesk.core.formatting import format_count, format_number
from ssdesk.core.result_table import ResultTable
from ssdesk.data.notices import format_notices
from ssdesk.data.table import Column, Table

_ENCODING_LABELS = {
    "utf-8": "UTF-8",
    "utf-16": "UTF-16",
    "cp1252": "Western (Windows-1252)",
    "cp1250": "Central European (Windows-1250)",
    "cp1251": "Cyrillic (Windows-1251)",
    "cp1253": "Greek (Windows-1253)",
    "cp1254": "Turkish (Windows-1254)",
    "cp1255": "Hebrew (Windows-1255)",
    "cp1256": "Arabic (Windows-1256)",
    "cp1257": "Baltic (Windows-1257)",
    "cp932": "Japanese (Shift JIS)",
    "gb18030": "Chinese, simplified (GB 18030)",
    "big5": "Chinese, traditional (Big5)",
    "cp949": "Korean (Windows-949)",
    "mac_roman": "Western (Mac)",
    "cp850": "Western (DOS)",
}
READ_OPTION_LABELS = {
    "encoding": _ENCODING_LABELS,
    "separator": {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "spaces"},
    "decimal": {".": "point", ",": "comma"},
    "date_order": {"day": "day first", "month": "month first"},
}


def get_option_label(option: str, value: str) -> str:
    return READ_OPTION_LABELS.get(option, {}).get(value, value)


def summarize_read_options(table: Table) -> str:
    """Such as 'encoding UTF-8, separator comma, decimal point, header in row 1'."""
    used = table.used
    parts = [
        f"{name} {get_option_label(name, value)}"
        for name in ("sheet", "encoding", "separator", "decimal")
        if (value := getattr(used, name)) is not None
    ]
    if used.date_order is not None:
        parts.append(f"dates with the {get_option_label('date_order', used.date_order)}")
    if used.header_row is not None:
        parts.append(f"header in row {used.header_row}" if used.header_row else "no header")
    return ", ".join(parts)


def format_redacted_notices(table: Table) -> tuple[str, ...]:
    """An invalid cell or a note below the table may be confidential, so no cell is quoted."""
    return format_notices(table.notice_records, is_redacted=True)


def format_role(table: Table, column: Column) -> str:
    return "group" if column.name == table.group else column.role.replace("target", "class")


def format_value_range(column: Column) -> str:
    """The range of a number or date, or the level count of a category or text."""
    if column.is_missing.all():
        return "empty"
    if column.levels:
        return format_count(len(column.levels), "value")
    if column.kind == "number":
        low, high = np.fmin.reduce(column.values), np.fmax.reduce(column.values)
        rounded = f"{low:.5g}", f"{high:.5g}"
        bounds = rounded if rounded[0] != rounded[1] else (format_number(low), format_number(high))
    else:
        bounds = (
            column.format_cell(int(np.nanargmin(column.values))),
            column.format_cell(int(np.nanargmax(column.values))),
        )
    return f"always {bounds[0]}" if bounds[0] == bounds[1] else " to ".join(bounds)


def build_column_table(table: Table, limit: int | None = None) -> ResultTable:
    rows = tuple(
        (column.name, column.kind, format_role(table, column), int(column.is_missing.sum()))
        for column in table.columns[:limit]
    )
    return ResultTable("Columns", ("Column", "Kind", "Role", "Gaps"), rows)
