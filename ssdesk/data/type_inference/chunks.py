"""Compact storage of unparsed columns as dictionary-encoded chunks, and their parse failures.

A string's shape is the string with its digits masked. Grouping by shape lets a million numbers or
dates be parsed with a few regular expression matches.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ssdesk.core.arrays import Bools, Floats, Ints
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_number, quote_text
from ssdesk.data.notices import Notice, create_notice


@dataclass(frozen=True)
class ColumnChunk:
    """Consecutive rows of a column. Each code is an index in `texts`, or -1 for a missing value."""

    start: int
    codes: NDArray[np.int32]
    joined: str  # One string, since a million small ones take ten times the memory.

    @property
    def row_slice(self) -> slice:
        return slice(self.start, self.start + len(self.codes))

    @property
    def text_count(self) -> int:
        return int(self.codes.max(initial=-1)) + 1

    @property
    def texts(self) -> list[str]:
        return self.joined.split(CELL_SEPARATOR) if self.joined else []

    @property
    def frequencies(self) -> NDArray[np.intp]:
        """The number of rows with each text."""
        return np.bincount(self.codes + 1)[1:]


@dataclass
class ScannedColumn:
    """Rows that the reader parsed as plain numbers are in `numbers`, without their text."""

    row_count: int = 0
    numbers: Floats | None = None
    chunks: list[ColumnChunk] = field(default_factory=list)

    @property
    def has_plain_numbers(self) -> bool:
        if self.numbers is None:
            return False
        return not (np.isnan(self.numbers[:100]).all() and np.isnan(self.numbers).all())

    def find_missing(self) -> Bools:
        is_missing = (
            np.ones(self.row_count, bool) if self.numbers is None else np.isnan(self.numbers)
        )
        for chunk in self.chunks:
            is_missing[chunk.row_slice] = chunk.codes < 0
        return is_missing

    def select_rows(self, indices: Ints) -> ScannedColumn:
        """The column with only the rows at the ascending `indices`."""
        numbers = None if self.numbers is None else self.numbers[indices]
        selected = ScannedColumn(len(indices), numbers)
        for chunk in self.chunks:
            start, stop = np.searchsorted(indices, [chunk.start, chunk.row_slice.stop]).tolist()
            if stop - start == len(chunk.codes):
                selected.chunks.append(ColumnChunk(start, chunk.codes, chunk.joined))
            elif stop > start:
                codes, texts = chunk.codes[indices[start:stop] - chunk.start], chunk.texts
                codes[codes >= 0], used_codes = pd.factorize(codes[codes >= 0])
                joined = CELL_SEPARATOR.join([texts[code] for code in used_codes.tolist()])
                selected.chunks.append(ColumnChunk(start, codes, joined))
        return selected

    def remove_rows(self, is_removed: Bools) -> None:
        """The numbers are compacted in place, in the array that all columns share."""
        remaining = self.select_rows(np.flatnonzero(~is_removed))
        self.row_count, self.chunks = remaining.row_count, remaining.chunks
        if self.numbers is not None:
            self.numbers = self.numbers[: remaining.row_count]
            self.numbers[:] = remaining.numbers

    def get_texts(self, indices: Ints) -> list[str]:
        """The cells at the ascending `indices`; empty for a missing value."""
        selected = self.select_rows(indices)
        numbers = np.full(len(indices), np.nan) if selected.numbers is None else selected.numbers
        cells = ["" if np.isnan(number) else format_number(number) for number in numbers]
        for chunk in selected.chunks:
            texts = [*chunk.texts, ""]
            cells[chunk.row_slice] = [texts[code] for code in chunk.codes.tolist()]
        return cells


@dataclass
class ParseFailures:
    """The cells of a column that failed to parse as its kind."""

    cell_count: int = 0
    first_row_number: int = 0  # Counted from 1.
    first_text: str = ""
    placeholder_count: int = 0  # Of `cell_count`, those such as "Pending".

    def add_chunk(self, chunk: ColumnChunk, is_failure: Bools, is_placeholder: Bools) -> None:
        """Both masks have one value for each of `chunk.texts`."""
        if is_failure.any():
            row_indices = np.flatnonzero(np.append(is_failure, False)[chunk.codes])
            if not self.cell_count:
                self.first_row_number = chunk.start + int(row_indices[0]) + 1
                self.first_text = chunk.texts[chunk.codes[row_indices[0]]][:60]
            self.cell_count += len(row_indices)
            self.placeholder_count += int(is_placeholder[chunk.codes[row_indices]].sum())

    def is_within_tolerance(self, parsed_count: int) -> bool:
        """Whether at most one cell, or a tenth of the cells, failed. Placeholders are exempt."""
        max_failure_count = max(1, parsed_count // 9) if parsed_count >= 5 else 0
        return self.cell_count - self.placeholder_count <= max_failure_count

    def create_notices(self, code: str) -> list[Notice]:
        if not self.cell_count:
            return []
        notice = create_notice(
            code, cell_count=self.cell_count, cell=self.first_text, row_number=self.first_row_number
        )
        return [notice]

    def create_error(self, column_name: str, kind: str) -> UserError:
        return UserError(
            f"Column {quote_text(column_name)} cannot be read as {kind}s: row "
            f"{self.first_row_number:,} holds {quote_text(self.first_text)}.",
            "Correct that cell, or add its text to the missing-value markers.",
        )


CELL_SEPARATOR = "\0"  # Joins many cells into one string. The readers remove it from every cell.

# One character for one, so that an index in a shape is an index in its string.
_ASCII_TRANSLATION = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u2212\u2019\u00a0\u2009\u202f", "-'   "
)


_FOLDED_CHARACTER = re.compile(f"[{''.join(map(chr, _ASCII_TRANSLATION))}]")
_DIGIT_MASK = bytes.maketrans(b"123456789", b"000000000")


def fold_to_ascii(text: str) -> str:
    """Replace full-width forms, the minus sign and no-break spaces by their ASCII equivalents."""
    is_folded = text.isascii() or not _FOLDED_CHARACTER.search(text)
    return text if is_folded else text.translate(_ASCII_TRANSLATION)


def factorize_shapes(joined: str, digit_mask: bytes) -> tuple[Ints, list[str]]:
    """Each string's index among the distinct shapes, and those shapes."""
    shapes = np.array(mask_digits(joined, digit_mask).split(CELL_SEPARATOR), dtype=object)
    codes, distinct_shapes = pd.factorize(shapes)
    return codes, distinct_shapes.tolist()


def mask_digits(text: str, digit_mask: bytes = _DIGIT_MASK) -> str:
    """The shape of `text`, in which by default every digit is 0."""
    data = fold_to_ascii(text).encode("utf-8", "surrogatepass")  # `str.translate` is much slower.
    return data.translate(digit_mask).decode("utf-8", "surrogatepass")


def iterate_shape_groups(joined: str) -> Iterator[tuple[str, Ints, NDArray[Any]]]:
    """Yield each shape, as `mask_digits` gives it, with the indices of its strings and those."""
    joined = fold_to_ascii(joined)
    shape_codes, shapes = factorize_shapes(joined, _DIGIT_MASK)
    texts = np.array(joined.split(CELL_SEPARATOR), dtype=object)
    order = np.argsort(shape_codes, kind="stable")
    bounds = np.searchsorted(shape_codes[order], np.arange(len(shapes) + 1))
    for code, shape in enumerate(shapes):
        indices = order[bounds[code] : bounds[code + 1]]
        yield shape, indices, texts[indices]


def parse_digits(code_points: NDArray[np.uint32]) -> NDArray[np.int64]:
    """The integer that each row of ASCII digits represents."""
    digits = code_points.astype(np.int64) - ord("0")
    return np.asarray(digits @ 10 ** np.arange(digits.shape[1])[::-1])
