"""The table model: its sources' bytes, how each was read, and typed columns."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ssdesk.core.arrays import Bools
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_duration, format_list, format_number, quote_text
from ssdesk.core.serialization import serializable, stored
from ssdesk.data.notices import Notice, format_notices
from ssdesk.data.row_ids import RowIds

Kind = Literal["number", "category", "date", "text"]
Role = Literal["feature", "target", "id", "ignored"]

LABEL_COLUMN = "ssdesk_label"
STATUS_COLUMN = "ssdesk_status"
CONFIDENCE_COLUMN = "ssdesk_confidence"
ADDED_PREFIX = "ssdesk_"  # Every column that an export adds starts with this.


@serializable("source", eq=False)
class Source:
    name: str = stored("name")  # The file's name, without its directory.
    data: bytes = stored("data", repr=False)

    @cached_property
    def checksum(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


@serializable("read-options")
class ReadOptions:
    """How to read a source. None leaves the choice to the reader."""

    sheet: str | None = stored("sheet", default=None)
    encoding: str | None = stored("encoding", default=None)
    separator: str | None = stored("separator", default=None)
    decimal: str | None = stored("decimal", default=None)
    # Counted from 1, as an editor shows it; 0 means no header.
    header_row: int | None = stored("header_row", default=None)
    missing: tuple[str, ...] = stored("missing", default=())  # More missing-value markers.
    kinds: Mapping[str, Kind] = stored("kinds", default_factory=dict)
    # These apply only where the file is ambiguous.
    date_order: str | None = stored("date_order", default=None)  # "day" or "month" comes first.
    default_decimal: str | None = stored("default_decimal", default=None)
    spellings: str | None = stored("spellings", default=None)  # "keep" disables merging variants.
    # Texts that stay values or classes, although they resemble missing-value markers.
    not_missing: tuple[str, ...] = stored("not_missing", default=())
    # Another table's column names. A column that matches one but for its spelling takes that name.
    known_names: tuple[str, ...] = stored("known_names", default=())
    # Columns that are added, with no values, if the source lacks them.
    created_columns: tuple[str, ...] = stored("created_columns", default=())
    # Whether the patterns in `type_inference.conventions` apply.
    applies_conventions: bool = stored("applies_conventions", default=True)


@serializable("dialect")
class Dialect:
    # A Python codec name, which does not imply a byte order mark.
    encoding: str = stored("encoding", default="utf-8")
    byte_order_mark: bool = stored("byte_order_mark", default=False)
    # A space stands for any run of spaces and tabs.
    separator: str = stored("separator", default=",")
    quote: str = stored("quote", default='"')  # Empty where quotes are ordinary characters.
    escape: str = stored("escape", default="")
    padded: bool = stored("padded", default=False)  # A space follows each separator.
    newline: str = stored("newline", default="\n")
    decimal: str = stored("decimal", default=".")
    # NUL is read as U+2400, and written as NUL again.
    has_nul: bool = stored("has_nul", default=False)


@serializable("source-layout", eq=False)
class SourceLayout:
    """Where a table's rows are in its source, so that no later read has to detect that again.

    The records are everything after the header. The rows are the records that were not skipped.
    """

    # As written, with one entry per column of the source.
    header: tuple[str, ...] = stored("header")
    header_row: int = stored("header_row")  # Counted from 1; 0 means no header.
    first_row: int = stored("first_row")  # The line or sheet row of record 0, counted from 1.
    dialect: Dialect | None = stored("dialect")  # Only of delimited text.
    # Ascending indices, all below `record_count`.
    skipped_records: NDArray[np.intp] = stored("skipped_records", repr=False)
    record_count: int = stored("record_count")  # Without the empty records at the end.
    # Unnamed, with cells in skipped records.
    annotated_columns: tuple[int, ...] = stored("annotated_columns", default=())
    # The records up to and including the header. A delimited record may span several lines.
    leading_record_count: int = stored("leading_record_count", default=0)

    @classmethod
    def from_rows(cls, header: Iterable[str], row_count: int) -> SourceLayout:
        """The layout of a format in which every record is a row."""
        return cls(tuple(header), 0, 1, None, np.empty(0, np.intp), row_count)

    @property
    def row_count(self) -> int:
        return self.record_count - len(self.skipped_records)

    def get_record_indices(self) -> NDArray[np.intp]:
        """The index of each row's record."""
        return np.delete(np.arange(self.record_count), self.skipped_records)


@serializable("column", eq=False)
class Column:
    """`values` is float64 for numbers and datetime64 for dates, with NaN and NaT if missing.

    For categories and text it holds int32 indices in `levels`, with -1 if missing.
    """

    name: str = stored("name")
    kind: Kind = stored("kind")
    role: Role = stored("role")
    values: NDArray[Any] = stored("values", repr=False)
    levels: tuple[str, ...] = stored("levels", default=(), repr=False)
    # The rows whose spelling was merged into another level.
    respelled_rows: NDArray[np.intp] | None = stored("respelled_rows", default=None, repr=False)
    is_duration: bool = stored("is_duration", default=False)  # A number of seconds.

    @property
    def is_missing(self) -> Bools:
        return np.isnan(self.values) if self.kind in ("number", "date") else self.values < 0

    def format_cell(self, row: int) -> str:
        """One cell as the window shows it; empty for a missing value."""
        value = self.values[row]
        if self.kind in ("category", "text"):
            return self.levels[value] if value >= 0 else ""
        if np.isnan(value):
            return ""
        if self.kind == "number":
            return format_duration(value) if self.is_duration else format_number(value)
        return str(value.astype("datetime64[s]")).removesuffix("T00:00:00").replace("T", " ")

    @cached_property
    def _dtype(self) -> Any:
        return pd.CategoricalDtype(pd.Index(self.levels, dtype=str))

    def to_pandas(self, rows: slice = slice(None)) -> Any:
        if self.kind in ("number", "date"):
            return self.values[rows]
        return pd.Categorical.from_codes(self.values[rows], dtype=self._dtype)


@serializable("table-source", eq=False)
class TableSource:
    """One of a table's files, and how it was read. Its rows are consecutive in the table."""

    file: Source = stored("file")
    options: ReadOptions = stored("options")  # As requested by the user.
    # What the reader used; None where an option does not apply to the format.
    used: ReadOptions = stored("used")
    row_count: int = stored("row_count")
    # None if the rows cannot be aligned with the file. The table then has no other source.
    layout: SourceLayout | None = stored("layout", default=None)
    sheets: tuple[str, ...] = stored("sheets", default=())

    def has_same_layout_options(self, options: ReadOptions) -> bool:
        """Whether `options` split the file into the same rows and columns as its own."""
        return all(
            getattr(options, name) == getattr(self.options, name)
            for name in ("sheet", "header_row", "separator", "encoding")
        )

    @property
    def resolved_options(self) -> ReadOptions:
        """For reading the file again, since a newer library may detect other options."""
        used = self.used
        return replace(
            self.options, sheet=used.sheet, encoding=used.encoding, separator=used.separator
        )

    @cached_property
    def row_bitmap(self) -> NDArray[np.uint8]:
        """This source's entry in `RowIds.bitmaps`. Without a layout, rows are numbered from 1."""
        layout = self.layout or SourceLayout.from_rows((), self.row_count)
        record_numbers = 1 + layout.leading_record_count + layout.get_record_indices()
        return RowIds.from_array(record_numbers).bitmaps[0]


@serializable("table", eq=False)
class Table:
    sources: tuple[TableSource, ...] = stored("sources")  # In row order; at least one.
    columns: tuple[Column, ...] = stored("columns")  # The target, if there is one, is a category.
    notice_records: tuple[Notice, ...] = stored("notice_records", default=())
    # The column whose equal values stay in one fold. Never a feature.
    group: str | None = stored("group", default=None)
    # (row index, class), derived from the columns of a table that ssdesk exported.
    reviewed_labels: tuple[tuple[int, str], ...] = stored("reviewed_labels", default=())

    @property
    def row_count(self) -> int:
        return len(self.columns[0].values)

    @cached_property
    def row_ids(self) -> RowIds:
        return RowIds(tuple(source.row_bitmap for source in self.sources))

    @property
    def notices(self) -> tuple[str, ...]:
        return format_notices(self.notice_records)

    @property
    def source(self) -> Source:
        """The first source's file, which names the table."""
        return self.sources[0].file

    @property
    def options(self) -> ReadOptions:
        """The requested options of the first source."""
        return self.sources[0].options

    @property
    def used(self) -> ReadOptions:
        """The options with which the first source was read."""
        return self.sources[0].used

    @property
    def sheets(self) -> tuple[str, ...]:
        """The sheet names of the first source."""
        return self.sources[0].sheets

    def with_first_source(self, **changes: Any) -> Table:
        """Replace fields of the first source."""
        return replace(self, sources=(replace(self.sources[0], **changes), *self.sources[1:]))

    @cached_property
    def columns_by_name(self) -> Mapping[str, Column]:
        return {column.name: column for column in self.columns}

    def get_column(self, name: str) -> Column:
        check_column_name(name, self.columns_by_name, self.source.name)
        return self.columns_by_name[name]

    @cached_property
    def target(self) -> Column | None:
        return next((column for column in self.columns if column.role == "target"), None)

    @property
    def target_name(self) -> str | None:
        return self.target.name if self.target else None

    @cached_property
    def features(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.role == "feature")

    def to_frame(self, names: Iterable[str], rows: slice = slice(None)) -> pd.DataFrame:
        """A read-only view of some columns, which shares the table's memory."""
        data = {name: self.get_column(name).to_pandas(rows) for name in names}
        return pd.DataFrame(data, index=pd.RangeIndex(len(range(self.row_count)[rows])), copy=False)

    @property
    def X(self) -> pd.DataFrame:
        """The feature columns."""
        return self.to_frame(column.name for column in self.features).copy()

    @property
    def y(self) -> NDArray[np.object_]:
        """Each row's class as text, or None."""
        labels = np.full(self.row_count, None, dtype=object)
        if self.target is not None:
            labels = np.array([*self.target.levels, None], dtype=object)[self.target.values]
        for row, name in self.reviewed_labels:
            labels[row] = name
        return labels


def create_empty_column(name: str, row_count: int) -> Column:
    return Column(name, "category", "ignored", np.full(row_count, -1, dtype=np.int32))


def check_column_name(name: str, names: Collection[str], source_name: str) -> None:
    if name not in names:
        raise UserError(
            f"{source_name} has no column named {quote_text(name)}.",
            f"Use one of {format_list(list(names), limit=12)}.",
        )
