"""Filtering a table's rows by a query, and sorting them by a column."""

import calendar
import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import permutations
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Bools, Ints
from ssdesk.core.formatting import MONTHS, WEEKDAYS, quote_text
from ssdesk.data.table import ADDED_PREFIX, CONFIDENCE_COLUMN, Column
from ssdesk.project.query_parser import (
    Combination,
    Comparison,
    Expression,
    QueryError,
    Search,
    format_literal,
    iter_terms,
    parse_query,
    quote_literal,
)

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_EQUALITY_PATTERN = re.compile("!?=")
# numpy also parses words such as "today" and "now", which are searched for in text.
_DATE_PATTERN = re.compile(r"[0-9]{4}(-[0-9-]+([T ][0-9:.]+)?)?")
_MAX_PAIRED_DATES = 32

_folded_levels: WeakKeyDictionary[Column, list[str]] = WeakKeyDictionary()


class SearchResult(NamedTuple):
    mask: Bools
    error: QueryError | None  # If set, no row matches.


def search_rows(columns: Sequence[Column], row_count: int, text: str) -> SearchResult:
    """Evaluate the `text` of a filter box. Blank text matches every row."""
    if not text.strip():
        return SearchResult(np.ones(row_count, dtype=bool), None)
    try:
        query = disambiguate_query(columns, row_count, text)
        return SearchResult(evaluate_query(columns, row_count, query), None)
    except QueryError as error:
        return SearchResult(np.zeros(row_count, dtype=bool), error)


def build_cell_query(column: Column, row_index: int) -> str:
    """The query for the rows that have the same value in `column`."""
    name = format_literal(column.name)
    if not (text := column.format_cell(row_index)):
        return f"{name} is missing"
    return f"{name} = {format_literal(text) if column.levels else text}"


def disambiguate_query(columns: Sequence[Column], row_count: int, text: str) -> str:
    """`text`, with quotes added where cells show that it is literal. May raise QueryError.

    'shop = Marks and Spencer' is one comparison if a cell has that value, and 'not paid' is a
    phrase if a cell contains it.
    """
    text, scope = text.strip(), _Scope(columns, row_count)
    if equality := _find_literal_equality(columns, text):
        with suppress(QueryError):
            if scope.parse_query(text) == equality:
                return text
        name, operand = format_literal(equality.column_name), quote_literal(equality.operand)
        return f"{name} {equality.operator} {operand}"
    try:
        expression = scope.parse_query(text)
    except QueryError:
        if text and scope.match_expression(Search(text)).any():
            return quote_literal(text)
        raise
    is_phrase = expression != Search(text) and all(
        isinstance(term, Search) and not term.is_quoted for term in iter_terms(expression)
    )
    return quote_literal(text) if is_phrase and scope.match_expression(Search(text)).any() else text


def evaluate_query(columns: Sequence[Column], row_count: int, query: str) -> Bools:
    """The mask of `query`, in which each row's result is independent of the other rows."""
    scope = _Scope(columns, row_count)
    return scope.match_expression(scope.parse_query(query))


def _find_literal_equality(columns: Sequence[Column], text: str) -> Comparison | None:
    columns_by_name = {column.name.casefold(): column for column in columns}
    columns_by_name |= {column.name: column for column in columns}
    for match in _EQUALITY_PATTERN.finditer(text):
        name, operand = text[: match.start()].strip(), text[match.end() :].strip()
        column = columns_by_name.get(name, columns_by_name.get(name.casefold()))
        if column is not None and operand.casefold() in _get_folded_levels(column):
            return Comparison(column.name, match.group(), operand)
    return None


class _Scope:
    """The columns that a query can name. Those derived from dates are computed on demand."""

    def __init__(self, columns: Sequence[Column], row_count: int) -> None:
        self._columns, self._row_count = columns, row_count
        self._columns_by_name = {column.name: column for column in columns}
        folded_names = {column.name.casefold() for column in columns}
        for column in columns:  # 'ssdesk_label' is also 'label', unless that name is taken.
            short_name = column.name.removeprefix(ADDED_PREFIX)
            if short_name.casefold() not in folded_names:
                self._columns_by_name[short_name] = column
        dates = [column for column in columns if column.kind == "date"]
        self._derivations: dict[str, Callable[[], Column]] = {
            f"{column.name} ({part})": partial(_derive_date_part, column, part)
            for column in dates
            for part in ("weekday", "hour", "month")
        }
        for start, end in permutations(dates[:_MAX_PAIRED_DATES], 2):
            name = f"days from {start.name} to {end.name}"
            self._derivations[name] = partial(_derive_interval, name, start, end)

    def parse_query(self, query: str) -> Expression:
        return parse_query(query, [*self._columns_by_name, *self._derivations])

    def match_expression(self, expression: Expression) -> Bools:
        match expression:
            case Combination("not", (operand,)):
                return ~self.match_expression(operand)
            case Combination(keyword, operands):
                combine = operator.and_ if keyword == "and" else operator.or_
                return np.asarray(reduce(combine, map(self.match_expression, operands)))
            case Comparison(name, symbol, value):
                column = self._columns_by_name.get(name) or self._derivations[name]()
                return _compare_column(column, symbol, value)
            case Search(text):
                is_match = np.zeros(self._row_count, dtype=bool)
                for column in self._columns:
                    with suppress(QueryError):  # `text` is not a number, or not a date.
                        is_text = column.kind in ("category", "text")
                        is_match |= _compare_column(column, "contains" if is_text else "=", text)
                return is_match


def _derive_date_part(column: Column, part: str) -> Column:
    name = f"{column.name} ({part})"
    unit = {"weekday": "D", "hour": "h", "month": "M"}[part]
    elapsed = column.values.astype(f"datetime64[{unit}]").astype(np.int64)
    if part == "hour":
        return Column(name, "number", "ignored", np.where(column.is_missing, np.nan, elapsed % 24))
    levels, epoch_code = (WEEKDAYS, calendar.THURSDAY.value) if unit == "D" else (MONTHS, 0)
    codes = np.where(column.is_missing, -1, (elapsed + epoch_code) % len(levels))
    return Column(name, "category", "ignored", codes, levels)


def _derive_interval(name: str, start: Column, end: Column) -> Column:
    days = np.round((end.values - start.values) / np.timedelta64(1, "D"), 8)
    return Column(name, "number", "ignored", days)


def _get_folded_levels(column: Column) -> list[str]:
    if (levels := _folded_levels.get(column)) is None:
        levels = _folded_levels[column] = [level.casefold() for level in column.levels]
    return levels


def _compare_column(column: Column, symbol: str, operand: str) -> Bools:
    if not operand:  # 'price =' matches the missing values.
        return column.is_missing if symbol == "=" else ~column.is_missing
    if symbol in ("contains", "is exactly"):
        column = _convert_to_text(column)
    elif symbol not in ("=", "!="):
        column = _convert_numeric_levels(column)
    if column.kind in ("category", "text"):
        return np.asarray(np.array([*_match_levels(column, symbol, operand), False])[column.values])
    if column.kind == "number":
        values, value = column.values, _parse_number(column, operand)
    else:
        value = _parse_date(column, operand)
        # At the operand's resolution, so that '2024-03' matches the whole month.
        values = column.values.astype(value.dtype)
    return np.asarray(_OPERATORS[symbol](values, value) & ~column.is_missing)


def _match_levels(column: Column, symbol: str, operand: str) -> list[bool]:
    """A Python loop, since it yields the GIL to the GUI thread."""
    if symbol == "is exactly":
        return [level == operand for level in column.levels]
    levels, operand = _get_folded_levels(column), operand.casefold()
    if symbol == "contains":
        return [operand in level for level in levels]
    compare = _OPERATORS[symbol]
    return [compare(level, operand) for level in levels]


def _parse_number(column: Column, operand: str) -> Any:
    is_confidence = column.name.casefold() in (CONFIDENCE_COLUMN, "confidence")
    with suppress(ValueError):
        is_percentage = is_confidence and operand.endswith("%")
        return float(operand[:-1]) / 100 if is_percentage else float(operand)
    raise QueryError(
        f"{quote_text(column.name)} holds numbers, and {quote_text(operand)} is not one.",
        "Write a number as 1234.5.",
        code="invalid_number",
    )


def _parse_date(column: Column, operand: str) -> Any:
    if _DATE_PATTERN.fullmatch(operand.upper()):
        with suppress(ValueError):
            return np.datetime64(operand.upper())
    raise QueryError(
        f"{quote_text(column.name)} holds dates, and {quote_text(operand)} is not one.",
        "Write a date as 2024-03-31, 2024-03 or 2024-03-31 14:30.",
        code="invalid_date",
    )


def _convert_to_text(column: Column) -> Column:
    """Numbers and dates as the window shows them."""
    if column.kind in ("category", "text"):
        return column
    values, codes = np.unique(column.values, return_inverse=True)
    levels = tuple(map(replace(column, values=values).format_cell, range(len(values))))
    return replace(column, kind="text", values=codes, levels=levels)


def _convert_numeric_levels(column: Column) -> Column:
    """A category whose levels are all numbers, as numbers, so that 9 precedes 10."""
    if column.kind == "category":
        with suppress(ValueError):
            numbers = np.array([*map(float, column.levels), np.nan])
            return replace(column, kind="number", values=numbers[column.values], levels=())
    return column


def sort_rows(column: Column, row_indices: Ints, descending: bool) -> Ints:
    """A stable sort of `row_indices` by `column`, with missing values last."""
    column = _convert_numeric_levels(column)
    keys: NDArray[Any] = column.values[row_indices]
    if column.kind == "date":
        keys = keys.astype(np.int64)
    elif column.kind != "number":
        levels = np.array([level.casefold() for level in column.levels], np.dtypes.StringDType())
        level_ranks = np.argsort(np.argsort(levels, kind="stable"))
        keys = np.append(level_ranks, 0)[keys]
    return row_indices[np.lexsort((-keys if descending else keys, column.is_missing[row_indices]))]
