"""Role inference: ids, contact details, empty columns and exported columns are not features."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ssdesk.core.arrays import Floats
from ssdesk.data.notices import Notice, create_notice
from ssdesk.data.readers.cells import Cells, ColumnDeclaration, format_default_name
from ssdesk.data.table import ADDED_PREFIX, Column, Kind, Role, Table
from ssdesk.data.text.detection import are_contacts, classify_content, is_read_as_words

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|#")
_ID_WORDS = frozenset({"id", "uuid", "guid", "identifier", "rowid", "pk"})
# "Number" and "index" also name measurements, so these need values that never repeat.
_SERIAL_WORDS = frozenset(
    {"no", "nr", "num", "number", "index", "key", "code", "serial", "ref", "#"}
)
_PHONE_NAME = re.compile(
    r"(?:phone|mobile|telefon|teléfono|\b(?:tel|fax)|电话|手机|電話)"
    r" ?(?:no|nr|number|nummer|号码?)?$"
)
_PHONE_DIGITS = re.compile(r"\+?(?:[ ()./-]*\d){7,15}")
_MIN_DISTINCT_COUNT = 8  # Below this, values that never repeat are no evidence of an id.


@lru_cache(maxsize=1 << 15)
def split_words(name: str) -> tuple[str, ...]:
    """'customerID' and 'customer_id' both give customer and id."""
    return tuple(map(str.lower, _WORD.findall(name)))


def has_word(name: str, pattern: re.Pattern[str]) -> bool:
    """Whether `pattern` matches a whole lowercase word of the column `name`."""
    return any(map(pattern.fullmatch, split_words(name)))


def is_added_column(name: str) -> bool:
    return name.startswith(ADDED_PREFIX)


def has_id_name(name: str) -> bool:
    words = split_words(name) or [""]
    return words[-1] in _ID_WORDS or words[0] in _ID_WORDS


def are_integers(values: Floats) -> bool:
    """NaN is ignored."""
    return not (np.abs(values - values.round()) > 0).any()


def count_distinct(values: Floats) -> int:
    return len(pd.unique(values[~np.isnan(values)]))


def assign_role(
    column: Column, index: int, cells: Cells, is_first: bool, requested_kinds: Mapping[str, Kind]
) -> Column:
    """The column at `index` of `cells` with its default role, which is never "target"."""
    role: Role
    if cells.declarations.get(index, ColumnDeclaration()).role == "ignored":
        role = "ignored"
    elif requested_kinds.get(column.name) in ("number", "category") and _is_usable(column):
        role = "feature"
    else:
        role = infer_role(column, is_first, is_unnamed=column.name == format_default_name(index))
    return column if role == column.role else replace(column, role=role)


def infer_role(column: Column, is_first: bool = False, is_unnamed: bool = False) -> Role:
    if not _is_usable(column):
        return "ignored"
    if _is_id(column, is_first, is_unnamed):
        return "id"
    return "ignored" if _has_contacts(column) else "feature"


def create_role_notices(columns: Sequence[Column]) -> list[Notice]:
    """One notice for each reason why columns are not learnt from."""
    names_by_code = defaultdict(list)
    for column in columns:
        if code := _get_notice_code(column):
            names_by_code[code].append(column.name)
    return [create_notice(code, names=tuple(names)) for code, names in names_by_code.items()]


def _get_notice_code(column: Column) -> str | None:
    if column.role == "id":
        return "id_columns"
    if column.role == "feature" and _is_constant(column):
        return "constant_columns"
    if column.role != "ignored":
        return None
    if is_added_column(column.name):
        return "exported_columns"
    if _is_empty(column):
        return "empty_columns"
    return "contact_columns" if _has_contacts(column) else None


def _is_usable(column: Column) -> bool:
    return not (is_added_column(column.name) or _is_empty(column))


def _is_empty(column: Column) -> bool:
    return not column.format_cell(0) and bool(column.is_missing.all())


def _is_constant(column: Column) -> bool:
    """A column with one value and missing values is a binary indicator, not a constant."""
    values = column.values
    if len(values) < 2 or values[0] != values[1] or not column.format_cell(0):
        return False
    return bool((values == values[0]).all())


def _has_contacts(column: Column) -> bool:
    """Phone numbers in no recognizable format need a column name such as "phone"."""
    if column.levels and are_contacts(column.levels):
        return True
    if not _PHONE_NAME.search(" ".join(split_words(column.name))):
        return False
    if column.kind == "number":
        return are_integers(column.values) and bool(np.nanmin(column.values) >= 1e7)
    levels = column.levels[:100]
    return 2 * sum(bool(_PHONE_DIGITS.fullmatch(level)) for level in levels) > len(levels)


def _is_id(column: Column, is_first: bool, is_unnamed: bool) -> bool:
    values, is_named_id = column.values, has_id_name(column.name)
    if column.kind == "date":
        return False
    if column.kind == "text":
        is_varied = len(column.levels) >= _MIN_DISTINCT_COUNT and _is_mostly_distinct(column)
        return is_named_id or (is_varied and classify_content(column.levels) == "identifiers")
    if column.kind == "category":
        return is_named_id and _is_mostly_distinct(column)
    if values[0] % 1 > 0:  # Spares most measurements an array operation.
        return False
    if not (are_integers(values[:100]) and (is_named_id or len(values) >= _MIN_DISTINCT_COUNT)):
        return False
    if is_named_id:
        distinct_count = count_distinct(values)
        return distinct_count > 20 or 2 * distinct_count > len(values)
    words = split_words(column.name) or [""]
    has_hint = words[-1] in _SERIAL_WORDS or words[0] == "unnamed" or (is_first and is_unnamed)
    return _are_serial_numbers(values, is_first, has_hint)


def _is_mostly_distinct(column: Column) -> bool:
    return 2 * len(column.levels) > int((column.values >= 0).sum())


def _are_serial_numbers(values: Floats, is_first: bool, has_hint: bool) -> bool:
    """`has_hint` means that the column's name suggests a serial number."""
    if not (is_first or has_hint) and count_distinct(values[:100]) < len(values[:100]):
        return False
    if not are_integers(values) or np.isnan(values).any() or values.min() < 0:
        return False
    minimum, maximum, row_count = values.min(), values.max(), len(values)
    distinct_count = row_count if (np.diff(values) > 0).all() else count_distinct(values)
    is_unique = distinct_count == row_count
    if is_unique and maximum - minimum == row_count - 1:  # A permutation of a range.
        return is_first or has_hint or row_count >= 30
    if has_hint:
        is_dense = is_unique and row_count >= 30 and maximum < 2 * row_count
        return bool(is_dense or (distinct_count >= 0.9 * row_count and minimum >= 10_000))
    is_counter = row_count >= 100 and maximum - minimum < 1.5 * row_count
    is_long_code = minimum >= 1e7 and len(f"{minimum:.0f}") == len(f"{maximum:.0f}")
    return bool(is_first and is_unique and (is_counter or is_long_code))


_text_column_flags: WeakKeyDictionary[Column, bool] = WeakKeyDictionary()


def is_text_feature(column: Column) -> bool:
    """Whether a run encodes `column` as text. The result is cached."""
    if column.role != "feature" or not column.levels:
        return False
    if column not in _text_column_flags:
        _text_column_flags[column] = is_read_as_words(column.levels, column.values)
    return _text_column_flags[column]


def find_text_columns(table: Table) -> list[Column]:
    return list(filter(is_text_feature, table.features))
