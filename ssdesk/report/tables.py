"""Fitting a table to the page width: a wide one is split into parts, never clipped."""

import re
from dataclasses import replace
from itertools import zip_longest

from ssdesk.core.formatting import format_list
from ssdesk.core.result_table import Cell, ResultTable

# Widths are in characters.
_PAGE_WIDTH = 104
_MAX_UNBROKEN_WORD_LENGTH = 16
_MAX_CELL_LENGTH = 200
_MIN_FOLDED_ROWS = 12
_MAX_FOLDED_COLUMNS = 4
_MAX_LISTED_VALUES = 6
_MAX_RULE_LENGTH = 900  # About a third of a page.
_QUOTED_LIST_PATTERN = re.compile(r"“[^”]*”(?:, “[^”]*”)+")
# A formatted number, such as '87.69 ± 8.15', '87.69', '+5.57' or '< 0.0001', or an empty string.
_NUMERIC_TEXT_PATTERN = re.compile(r"((★ )?(< |[-+])?\d+\.\d+( ± [\d.]+)?)?")


def shorten_cell(text: str, max_length: int = _MAX_CELL_LENGTH) -> str:
    """Return the start of `text` on one line, with an ellipsis if it exceeds `max_length`."""
    return " ".join(text[:max_length].split()) + "…" * (len(text) > max_length)


def detect_numeric_columns(table: ResultTable) -> list[bool]:
    return [
        column in table.percent_columns
        or all(map(_is_numeric, {row[column] for row in table.rows}))
        for column in range(len(table.header))
    ]


def _is_numeric(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(_NUMERIC_TEXT_PATTERN.fullmatch(cell))


def drop_columns(table: ResultTable, *names: str) -> ResultTable:
    kept = [index for index, name in enumerate(table.header) if name not in names]
    return ResultTable(
        table.title,
        tuple(table.header[index] for index in kept),
        tuple(tuple(row[index] for index in kept) for row in table.rows),
        tuple(kept.index(index) for index in table.percent_columns if index in kept),
    )


def compact_rule_table(table: ResultTable) -> ResultTable:
    """Drop the counts that the column "Right on" repeats, which leaves more width for the rules."""
    return drop_columns(table, "Labels covered", "Wrong") if "Right on" in table.header else table


def shorten_rule(text: str) -> str:
    """Replace the end of each long list of quoted values by a count, and limit the length."""

    def shorten_list(match: re.Match[str]) -> str:
        values = match[0][1:-1].split("”, “")
        is_long = len(values) > _MAX_LISTED_VALUES
        return format_list(values, _MAX_LISTED_VALUES - 1) if is_long else match[0]

    return shorten_cell(_QUOTED_LIST_PATTERN.sub(shorten_list, text), _MAX_RULE_LENGTH)


def fold_table(table: ResultTable) -> ResultTable:
    """Put the two halves of a long, narrow table side by side; return any other unchanged."""
    row_count, column_count = len(table.rows), len(table.header)
    if row_count < _MIN_FOLDED_ROWS or column_count > _MAX_FOLDED_COLUMNS:
        return table
    width = 0.0
    for column, name in enumerate(table.header):
        total_length = sum(len(table.format_cell(row, column)) for row in range(row_count))
        width += max(len(name), total_length / row_count) + 2
    if width > _PAGE_WIDTH * 0.45:
        return table
    midpoint = (row_count + 1) // 2
    pairs = zip_longest(
        table.rows[:midpoint], table.rows[midpoint:], fillvalue=("",) * column_count
    )
    right_percent_columns = (column + column_count for column in table.percent_columns)
    return replace(
        table,
        header=table.header * 2,
        rows=tuple(left + right for left, right in pairs),
        percent_columns=(*table.percent_columns, *right_percent_columns),
    )


def split_columns(table: ResultTable) -> list[list[int]]:
    """Return each part's column indices. Every part repeats column 0, the row header."""
    if len(table.header) <= 2 * _MAX_FOLDED_COLUMNS:  # So few columns can wrap instead.
        return [list(range(len(table.header)))]
    parts, part_width = [[0]], _compute_min_width(table, 0)
    for column in range(1, len(table.header)):
        column_width = _compute_min_width(table, column)
        if part_width + column_width > _PAGE_WIDTH and len(parts[-1]) > 1:
            parts.append([0])
            part_width = _compute_min_width(table, 0)
        parts[-1].append(column)
        part_width += column_width
    return parts


def _compute_min_width(table: ResultTable, column: int) -> int:
    """Return the longest word's length, or a third of the longest text's, plus the padding."""
    cells = [table.format_cell(row, column) for row in range(len(table.rows))]
    texts = [table.header[column], *cells]
    word_length = max((len(word) for text in texts for word in text.split()), default=1)
    wrapped_length = min(max(map(len, texts)) // 3, 24)
    return max(min(word_length, _MAX_UNBROKEN_WORD_LENGTH), wrapped_length) + 2
