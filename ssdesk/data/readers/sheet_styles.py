"""A sheet's hidden rows and columns, merged cells and number formats."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

# An Excel format code, or the id of a built-in format, whose code depends on the locale.
type NumberFormat = str | int

GENERAL: NumberFormat = ""


class RunLengthList[T]:
    """A run-length encoded map from indices to values. Runs are added in ascending order."""

    def __init__(self, default: T) -> None:
        self._starts = [-1]
        self._values = [default]

    def start_run(self, start: int, value: T) -> None:
        """Assign `value` to the indices from `start` up to the next run."""
        if value != self._values[-1] and start >= self._starts[-1]:
            self._starts.append(start)
            self._values.append(value)

    def get_value(self, index: int) -> T:
        return self._values[bisect_right(self._starts, index) - 1]


class IndexRanges:
    """A set of integers, stored as ranges: one ODS element can hide a million rows."""

    def __init__(self, ranges: Iterable[range] = ()) -> None:
        self._bounds: list[int] = []  # Alternately the start and the stop of a range.
        for indices in sorted(filter(None, ranges), key=lambda indices: indices.start):
            if self._bounds and indices.start <= self._bounds[-1]:
                self._bounds[-1] = max(self._bounds[-1], indices.stop)
            else:
                self._bounds += indices.start, indices.stop

    def __contains__(self, index: int) -> bool:
        return bisect_right(self._bounds, index) % 2 == 1

    def __bool__(self) -> bool:
        return bool(self._bounds)

    def count_within(self, indices: range) -> int:
        return sum(
            len(range(max(start, indices.start), min(stop, indices.stop)))
            for start, stop in zip(self._bounds[::2], self._bounds[1::2], strict=True)
        )


class MergedRange(NamedTuple):
    rows: range
    columns: range


@dataclass(frozen=True)
class SheetStyles:
    """Rows are numbered from 1, as in a spreadsheet; columns are indices in `Cells.header`."""

    hidden_rows: IndexRanges = field(default_factory=IndexRanges)
    hidden_columns: frozenset[int] = frozenset()
    format_runs: dict[int, RunLengthList[NumberFormat]] = field(default_factory=dict)
    merged_ranges: tuple[MergedRange, ...] = ()  # Only those of several rows.

    def get_number_formats(
        self, column_index: int, row_numbers: Iterable[int]
    ) -> list[NumberFormat]:
        runs = self.format_runs.get(column_index)
        return [runs.get_value(number) if runs else GENERAL for number in row_numbers]


@dataclass
class StyleCollector:
    """Accumulates styles during a scan. Rows are numbered from 1, and column A has index 0."""

    hidden_rows: list[range] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    merged_ranges: list[MergedRange] = field(default_factory=list)
    format_runs: defaultdict[int, RunLengthList[NumberFormat]] = field(
        default_factory=lambda: defaultdict(lambda: RunLengthList(GENERAL))
    )

    def set_number_format(self, row_number: int, column_index: int, code: NumberFormat) -> None:
        if code or column_index in self.format_runs:
            self.format_runs[column_index].start_run(row_number, code)

    def build_styles(self, used_columns: range) -> SheetStyles:
        hidden = IndexRanges(self.hidden_columns)
        offset = used_columns.start
        return SheetStyles(
            IndexRanges(self.hidden_rows),
            frozenset(column - offset for column in used_columns if column in hidden),
            {column - offset: runs for column, runs in self.format_runs.items()},
            tuple(
                MergedRange(rows, range(columns.start - offset, columns.stop - offset))
                for rows, columns in self.merged_ranges
                if len(rows) > 1 and columns.start in used_columns
            ),
        )
