"""The interface of every reader: a header, and a stream of blocks of records.

A record is any line or sheet row below the header. A row is a record that holds data.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Bools, Floats
from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.column_names import match_column_names
from ssdesk.data.formula_escaping import unescape_formula
from ssdesk.data.notices import Notice, create_notice
from ssdesk.data.table import Dialect, Kind, ReadOptions, Role, SourceLayout
from ssdesk.data.type_inference.conventions import TEXT_FORMULA

_MAX_SAMPLE_ROWS = 1000

TextArray = NDArray[Any]  # Of `str` objects, or of fixed-width UTF-8 bytes.
Row = list[str]


@dataclass(frozen=True)
class Block:
    """Consecutive records. Each column is in `texts`, or else was parsed into `numbers`."""

    record_count: int
    texts: Mapping[int, TextArray]
    # Shape (len(numeric_indices), record_count).
    numbers: Floats = field(default_factory=lambda: np.empty((0, 0)))
    native_values: Sequence[Sequence[Any]] = ()  # A workbook's typed values, by column.
    raw_lines: bytes = b""  # Replaces all cells: unquoted lines that each end in a line feed.
    read_as_text: Callable[[], Block] | None = None  # Parses delimited records again.
    # By index, the final records whose surplus cells were joined to their last cell. Only a note
    # may have such cells: for any other record, the error is raised.
    surplus_errors: Mapping[int, Callable[[], UserError]] = field(default_factory=dict)

    def has_cells(self, start: int) -> bool:
        """Whether a record from index `start` on is not empty."""
        columns = (self.read_as_text() if self.read_as_text else self).texts.values()
        return any(text.strip() for texts in columns for text in texts[start:].tolist())

    def remove_records(self, is_removed: Bools) -> Block:
        if not is_removed.any():
            return self
        kept = np.flatnonzero(~is_removed)
        return Block(
            len(kept),
            {index: texts[kept] for index, texts in self.texts.items()},
            self.numbers[:, kept] if len(self.numbers) else self.numbers,
            [[column[record] for record in kept.tolist()] for column in self.native_values],
        )


# Takes `numeric_indices`: the columns that probably hold plain numbers, and so need no strings.
type BlockReader = Callable[[Sequence[int], ProgressReporter], Generator[Block]]


@dataclass(frozen=True)
class ColumnDeclaration:
    """The column metadata in a file's header."""

    kind: Kind | None = None
    role: Role | None = None
    is_day_first: bool | None = None
    date_format: str | None = None  # For strptime.
    levels: tuple[str, ...] = ()  # The values of an ARFF nominal attribute.


@dataclass(frozen=True)
class Cells:
    header: Sequence[str]  # As written: names may be empty or repeated.
    sample: Sequence[Row]  # The first rows, stripped of spaces. Without `layout`, all records.
    read_records: BlockReader  # All records, including the skipped ones.
    max_row_count: int
    resolved_options: ReadOptions
    decimal: str = "."
    is_decimal_known: bool = True  # Given by the user, or unambiguous in the sample.
    is_decimal_explicit: bool = False
    declarations: Mapping[int, ColumnDeclaration] = field(default_factory=dict)
    dialect: Dialect | None = None  # None unless the source is delimited text.
    is_sparse: bool = False
    sheets: tuple[str, ...] = ()
    notices: list[Notice] = field(default_factory=list)
    first_row: int = 1  # The line or sheet row of record 0.
    leading_record_count: int = 0  # As in SourceLayout.
    # Like `read_records` without numeric columns, but yields `raw_lines` wherever it can.
    read_raw_records: BlockReader | None = None
    layout: SourceLayout | None = None  # None until it is known which records are skipped.

    def with_layout(self, layout: SourceLayout | None) -> Cells:
        if layout is None:
            return self
        skipped = set(layout.skipped_records[: len(self.sample)].tolist())
        records = enumerate(self.sample[: layout.record_count])
        sample = [row for index, row in records if index not in skipped]
        return replace(self, sample=sample, layout=layout, max_row_count=layout.row_count)

    def with_created_columns(self) -> Cells:
        """Append an empty column for each of the options' `created_columns` that is absent."""
        if not self.resolved_options.created_columns:
            return self
        names, _ = build_column_names(self)
        new_names = [name for name in self.resolved_options.created_columns if name not in names]
        indices = range(len(names), len(names) + len(new_names))

        def extend_block(block: Block) -> Block:
            texts, read_as_text = np.full(block.record_count, "", dtype=object), block.read_as_text
            native_values = block.native_values
            return replace(
                block,
                texts={**block.texts, **dict.fromkeys(indices, texts)},
                native_values=native_values and [*native_values, *[texts.tolist()] * len(indices)],
                read_as_text=(lambda: extend_block(read_as_text())) if read_as_text else None,
            )

        def read_records(
            numeric_indices: Sequence[int], reporter: ProgressReporter
        ) -> Generator[Block]:
            with closing(self.read_records(numeric_indices, reporter)) as blocks:
                yield from map(extend_block, blocks)

        header = [*self.header, *new_names]
        sample = [[*row, *[""] * len(indices)] for row in self.sample]
        return replace(
            self, header=header, sample=sample, read_records=read_records, read_raw_records=None
        )

    def iterate_records(
        self, numeric_indices: Sequence[int], reporter: ProgressReporter
    ) -> Generator[tuple[Block, Bools]]:
        """Yield each block of records with the mask of those that `layout` skips."""
        start = 0
        with closing(self.read_records(numeric_indices, reporter)) as blocks:
            for block in blocks:
                is_skipped = np.zeros(block.record_count, dtype=bool)
                if self.layout is not None:
                    skipped = self.layout.skipped_records
                    low, high = np.searchsorted(skipped, [start, start + block.record_count])
                    is_skipped[skipped[low:high] - start] = True
                    surplus_start = max(0, self.layout.record_count - start)
                    is_skipped[surplus_start:] = True
                    if surplus_start < block.record_count and block.has_cells(surplus_start):
                        raise _create_mismatch_error(self.layout)
                start += block.record_count
                yield block, is_skipped
        if self.layout is not None and start < self.layout.record_count:
            raise _create_mismatch_error(self.layout)

    def iterate_blocks(
        self, numeric_indices: Sequence[int], reporter: ProgressReporter
    ) -> Generator[Block]:
        """Yield the rows: the records that `layout` does not skip."""
        with closing(self.iterate_records(numeric_indices, reporter)) as records:
            for block, is_skipped in records:
                yield block.remove_records(is_skipped)

    def truncate_to_sample(self) -> Cells:
        row_count = len(self.sample)

        def read_records(
            numeric_indices: Sequence[int], reporter: ProgressReporter
        ) -> Generator[Block]:
            texts = np.array(self.sample, dtype=object).T
            yield Block(row_count, dict(enumerate(texts)))

        layout = self.layout and SourceLayout.from_rows(self.header, row_count)
        return replace(self, read_records=read_records, max_row_count=row_count, layout=layout)


def _create_mismatch_error(layout: SourceLayout) -> UserError:
    return UserError(
        f"The source does not have the {layout.record_count:,} records that the table was read "
        "from, so its cells cannot be aligned with the labels.",
        "Open the source file again.",
    )


def compute_sample_size(column_count: int) -> int:
    return max(20, min(_MAX_SAMPLE_ROWS, 100_000 // max(1, column_count)))


def format_default_name(index: int) -> str:
    return f"Column {index + 1}"


def unquote_text_formula(text: str) -> str:
    """'007' for '="007"'. Any other text is unchanged."""
    return match[1].replace('""', '"') if (match := TEXT_FORMULA.fullmatch(text)) else text


def build_column_names(cells: Cells) -> tuple[list[str], list[Notice]]:
    """Return a unique name for each column, and a notice if the header had duplicates."""
    header = [unescape_formula(name) if cells.dialect else name for name in cells.header]
    if cells.resolved_options.applies_conventions:
        header = list(map(unquote_text_formula, header))
    header = [unicodedata.normalize("NFC", name).strip() for name in header]
    used_names = set(header)
    counts: Counter[str] = Counter()
    names, renamed = [], []
    for index, header_name in enumerate(header):
        name = base = header_name or format_default_name(index)
        if counts[base] or (not header_name and base in used_names):
            while name in used_names:
                counts[base] = max(counts[base], 1) + 1
                name = f"{base} ({counts[base]})"
            renamed += [name] if header_name else []
        counts[base] = max(counts[base], 1)
        used_names.add(name)
        names.append(name)
    if known_names := cells.resolved_options.known_names:
        matches = match_column_names(names, known_names)
        names = [matches.get(name, name) for name in names]
    if not renamed:
        return names, []
    return names, [create_notice("repeated_names", names=tuple(renamed))]
