"""Type inference per column: the requested kind, else the declared one, else the first to parse."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import get_args

import numpy as np

from ssdesk.core.arrays import Floats
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_list, quote_text
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.notices import Notice, create_notice
from ssdesk.data.readers.cells import Cells, ColumnDeclaration
from ssdesk.data.readers.skipped_records import scan_source
from ssdesk.data.roles import has_word, infer_role, is_added_column
from ssdesk.data.table import Column, Kind, ReadOptions
from ssdesk.data.type_inference.category_column import clean_levels, is_text, read_levels
from ssdesk.data.type_inference.chunks import CELL_SEPARATOR, ScannedColumn
from ssdesk.data.type_inference.conventions import DATE_WORD, EVENT_WORD, MONEY_WORD
from ssdesk.data.type_inference.date_patterns import normalize_dates
from ssdesk.data.type_inference.dates import convert_serial_dates, has_date_format, read_date_column
from ssdesk.data.type_inference.durations import is_duration, read_duration_column
from ssdesk.data.type_inference.missing_values import (
    COMMON_NUMERIC_MARKERS,
    NULL_WORDS,
    is_infinity,
    is_missing_number,
    is_placeholder,
)
from ssdesk.data.type_inference.numeric import (
    NumberColumn,
    is_number,
    mask_sentinel,
    read_number_column,
)
from ssdesk.data.type_inference.scan import find_plain_numeric_columns, scan_columns

_TEXT_SAMPLE_SIZE = 60
_RECENT_SERIAL_DATES = (40_179, 49_310)  # 2010 to 2034


@dataclass(frozen=True)
class TypedColumn:
    column: Column  # A feature, until roles are assigned.
    notices: list[Notice]  # Without their column name.
    fallback_notices: Sequence[Notice] = ()  # Why the column is not numeric.
    date_order: str | None = None


def collect_used_options(cells: Cells, typed_columns: Iterable[TypedColumn]) -> ReadOptions:
    date_orders = (typed.date_order for typed in typed_columns if typed.date_order)
    return replace(cells.resolved_options, date_order=next(date_orders, None))


def check_kinds(kinds: Mapping[str, Kind]) -> None:
    for name, kind in kinds.items():
        if kind not in get_args(Kind):
            raise UserError(
                f"Column {quote_text(str(name))} cannot have the kind {quote_text(str(kind))}.",
                f"Use one of {format_list(get_args(Kind))}.",
            )


class ColumnReader:
    """Types the columns of one table. A column is scanned again only if its raw text is needed."""

    def __init__(
        self, source_name: str, cells: Cells, names: list[str], spellings: str | None = None
    ) -> None:
        self._options = replace(cells.resolved_options, spellings=spellings)
        self._source_name, self._cells, self._names = source_name, cells, names
        self._raw_column_cache: dict[int, ScannedColumn] = {}

    @property
    def cells(self) -> Cells:
        """With their layout, which the first `read_columns` detects unless it was stored."""
        return self._cells

    def read_columns(
        self,
        kinds: Mapping[int, Kind | None],
        reporter: ProgressReporter,
        cached_indices: Collection[int] = (),
    ) -> dict[int, TypedColumn]:
        """A kind of None is inferred. The raw text of `cached_indices` is kept for a later call."""
        raw_indices = {
            index
            for index, kind in kinds.items()
            if index in cached_indices or self._resolve_kind(index, kind) not in (None, "number")
        }
        typed = self._run_pass(kinds, raw_indices, cached_indices, reporter.create_subrange(0, 0.9))
        if remaining := {index: kind for index, kind in kinds.items() if index not in typed}:
            typed |= self._run_pass(remaining, remaining, (), reporter.create_subrange(0.9, 1))
        return {index: typed[index] for index in kinds}

    def _run_pass(
        self,
        kinds: Mapping[int, Kind | None],
        raw_indices: Collection[int],
        cached_indices: Collection[int],
        reporter: ProgressReporter,
    ) -> dict[int, TypedColumn]:
        name, cache = self._source_name, self._raw_column_cache
        scan_reporter = reporter.create_subrange(0, 0.85)
        scanned = {index: cache[index] for index in kinds if index in cache}
        if self._cells.layout is None:
            scanned, self._cells = scan_source(name, self._cells, kinds, raw_indices, scan_reporter)
        elif uncached_indices := kinds.keys() - scanned.keys():
            numeric_indices = [index for index in self._numeric_indices if index not in raw_indices]
            scanned |= scan_columns(
                name, self._cells, uncached_indices, numeric_indices, scan_reporter
            )
        cache |= {index: scanned[index] for index in cached_indices}
        typed: dict[int, TypedColumn] = {}

        def report_progress() -> None:
            reporter.report_progress(0.85 + 0.15 * len(typed) / len(kinds), "Reading the columns")

        for index, kind in kinds.items():
            report_progress()
            if result := self._parse_column(index, scanned.pop(index), kind, report_progress):
                typed[index] = result
        return typed

    def _resolve_kind(self, index: int, requested_kind: Kind | None) -> Kind | None:
        return requested_kind or self._cells.declarations.get(index, ColumnDeclaration()).kind

    def _parse_column(
        self,
        index: int,
        scanned: ScannedColumn,
        requested_kind: Kind | None,
        check_cancelled: Callable[[], None],
    ) -> TypedColumn | None:
        """None if the column must be scanned again, with its raw text."""
        name, kind = self._names[index], self._resolve_kind(index, requested_kind)
        fallback_notices: list[Notice] = []
        if kind is None and self._may_have_leading_zeros(index, scanned):
            return None
        numbers = None
        if kind == "number" or (kind is None and _may_be_numeric(scanned)):
            numbers = read_number_column(scanned, self._cells, check_cancelled)
            if numbers.needs_raw_text:
                return None
        is_numeric = numbers and (numbers.is_within_tolerance if kind else numbers.is_likely)
        if kind in (None, "number") and (
            durations := self._parse_durations(name, scanned, numbers, check_cancelled)
        ):
            return durations
        if numbers is not None:
            if is_numeric:
                return self._refine_numbers(name, numbers, detects_dates=kind is None)
            if requested_kind:
                raise numbers.failures.create_error(name, "number")
            fallback_notices = numbers.fallback_notices
        if scanned.numbers is not None:
            return None
        may_be_dates = kind == "date" or (
            kind is None and _has_sample_matches(has_date_format, scanned)
        )
        if may_be_dates and (
            dates := self._parse_dates(index, scanned, requested_kind, check_cancelled)
        ):
            return dates
        column, notices = self._parse_strings(index, scanned, kind, check_cancelled)
        return TypedColumn(column, notices, fallback_notices)

    def _parse_dates(
        self,
        index: int,
        scanned: ScannedColumn,
        requested_kind: Kind | None,
        check_cancelled: Callable[[], None],
    ) -> TypedColumn | None:
        name, kind = self._names[index], self._resolve_kind(index, requested_kind)
        declaration = self._cells.declarations.get(index, ColumnDeclaration())
        is_day_first, date_texts = declaration.is_day_first, scanned
        if declaration.date_format and self._options.applies_conventions:
            date_texts = normalize_dates(scanned, declaration.date_format)
        dates = read_date_column(
            date_texts, self._cells, is_day_first, kind == "date", check_cancelled
        )
        if dates.is_within_tolerance and (kind or not np.isnat(dates.values).all()):
            column = Column(name, "date", "feature", dates.values)
            return TypedColumn(column, dates.notices, date_order=dates.order)
        if requested_kind:
            raise dates.failures.create_error(name, "date")
        return None

    def _parse_durations(
        self,
        name: str,
        scanned: ScannedColumn,
        numbers: NumberColumn | None,
        check_cancelled: Callable[[], None],
    ) -> TypedColumn | None:
        """None unless more cells parse as durations than as `numbers`: "12 min" alone stays 12."""
        if not self._options.applies_conventions or scanned.has_plain_numbers:
            return None
        if numbers and not numbers.failures.cell_count:
            return None
        if not _has_sample_matches(is_duration, scanned):
            return None
        durations = read_duration_column(scanned, check_cancelled)
        is_better = not numbers or durations.failures.cell_count < numbers.failures.cell_count
        if not (durations.is_within_tolerance and is_better):
            return None
        notices = [
            create_notice("durations"),
            *durations.failures.create_notices("invalid_numbers"),
        ]
        column = Column(name, "number", "feature", durations.values, is_duration=True)
        return TypedColumn(column, notices)

    def _refine_numbers(self, name: str, numbers: NumberColumn, detects_dates: bool) -> TypedColumn:
        """Detect sentinels and serial dates, which depend on the column's name and range."""
        values, notices, is_money = numbers.values, numbers.notices, has_word(name, MONEY_WORD)
        if applies_conventions := self._options.applies_conventions:
            values, sentinel_notices = mask_sentinel(values, self._cells, is_money)
            notices = notices + sentinel_notices
        column = Column(name, "number", "feature", values)
        may_be_dates = detects_dates and applies_conventions and not is_money
        is_recent = may_be_dates and _are_recent_serial_dates(values)
        if (is_recent and has_word(name, EVENT_WORD)) or (
            detects_dates and has_word(name, DATE_WORD) and _are_serial_dates(values)
        ):
            dates = replace(column, kind="date", values=convert_serial_dates(values))
            return TypedColumn(dates, [create_notice("serial_dates")])
        if is_recent and infer_role(column, is_first=True) == "feature":
            notices = [*notices, create_notice("possible_serial_dates")]
        return TypedColumn(column, notices)

    def _may_have_leading_zeros(self, index: int, scanned: ScannedColumn) -> bool:
        """Whether fixed-length codes in the sampled rows are followed by a shorter number."""
        if scanned.numbers is None or scanned.row_count <= len(self._cells.sample):
            return False
        texts = (
            row[index] for row in self._cells.sample if row[index] not in COMMON_NUMERIC_MARKERS
        )
        length = len(first := next(texts, ""))
        are_codes = all(len(text) == length and text.isdigit() for text in chain([first], texts))
        return are_codes and length > 1 and bool((scanned.numbers < 10 ** (length - 1)).any())

    def _parse_strings(
        self,
        index: int,
        scanned: ScannedColumn,
        kind: Kind | None,
        check_cancelled: Callable[[], None],
    ) -> tuple[Column, list[Notice]]:
        codes, levels = read_levels(scanned, check_cancelled)
        if kind not in ("category", "text"):
            kind = "text" if is_text(codes, levels) else "category"
        column = Column(self._names[index], kind, "feature", codes, levels)
        if kind == "text" or index in self._cells.declarations or is_added_column(column.name):
            return column, []
        return clean_levels(column, self._null_words, self._options)

    @cached_property
    def _numeric_indices(self) -> list[int]:
        """Valid once the cells have their layout."""
        return find_plain_numeric_columns(self._cells)

    @cached_property
    def _null_words(self) -> frozenset[str]:
        """The words that mark missing values in this file's numeric columns."""
        if all(map(NULL_WORDS.isdisjoint, self._cells.sample)):
            return frozenset()
        columns = list(zip(*self._cells.sample, strict=True))
        return frozenset(
            word
            for index in self._numeric_indices
            if len(texts := set(columns[index])) > 4
            for word in NULL_WORDS & texts
        )


def _are_serial_dates(values: Floats) -> bool:
    """Whether the range fits a spreadsheet's serial dates that end between 1941 and 2064."""
    days = values[~np.isnan(values)]
    return bool(len(days) and days.min() >= 1 and 15_000 < days.max() < 60_000)


def _are_recent_serial_dates(values: Floats) -> bool:
    """The first rows are tested first, which spares other columns a pass over all rows."""
    low, high = _RECENT_SERIAL_DATES
    if any(value < low or value > high for value in values[:20].tolist()):
        return False
    is_in_range = not ((values < low) | (values > high)).any()
    return is_in_range and int(np.count_nonzero(values >= low)) >= 5


def _may_be_numeric(scanned: ScannedColumn) -> bool:
    return scanned.has_plain_numbers or _has_sample_matches(
        lambda text: is_number(text) or is_infinity(text), scanned
    )


def _has_sample_matches(predicate: Callable[[str], bool], scanned: ScannedColumn) -> bool:
    """Whether a third of the first distinct texts match. This spares most columns a full parse."""
    texts: set[str] = set()
    for chunk in scanned.chunks:
        if len(texts) >= _TEXT_SAMPLE_SIZE:
            break
        texts.update(chunk.joined.split(CELL_SEPARATOR, _TEXT_SAMPLE_SIZE)[:_TEXT_SAMPLE_SIZE])
    if not (match_count := sum(map(predicate, texts))):
        return False
    present_count = sum(not (is_missing_number(text) or is_placeholder(text)) for text in texts)
    return 3 * match_count >= present_count
