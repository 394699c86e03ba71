"""Parse a chunk of delimited text with pandas' C parser.

Columns of short strings are packed as fixed-width UTF-8 bytes. pandas fills such an array without
the GIL, and it can be factorized without a Python string per cell.
"""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ssdesk.core.arrays import Ints
from ssdesk.data.readers.cells import Block, Row, TextArray
from ssdesk.data.table import Dialect
from ssdesk.data.type_inference.chunks import CELL_SEPARATOR
from ssdesk.data.type_inference.missing_values import COMMON_NUMERIC_MARKERS
from ssdesk.data.type_inference.numeric import are_exact

LINE_PATTERN = re.compile(rb"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_WORD_BYTES = 8
_MAX_PACKED_BYTES = 64
_MAX_NARROW_COLUMNS = 400
_FOLD_WIDTH = 16  # Numbers per line of a reshaped wide table. One per line takes twice as long.

csv.field_size_limit(2**31 - 1)


def choose_packed_dtypes(sample: Sequence[Row]) -> dict[int, str]:
    """The dtype of each column of short strings, with a margin beyond the sample's longest."""
    max_lengths = [len(max(texts, key=len).encode()) for texts in zip(*sample, strict=True)]
    widths = [_WORD_BYTES * (1 + (3 * size // 2 + 1) // _WORD_BYTES) for size in max_lengths]
    return {index: f"S{width}" for index, width in enumerate(widths) if width <= _MAX_PACKED_BYTES}


def _can_be_truncated(cells: NDArray[Any]) -> bool:
    return cells.dtype.kind == "S" and bool(_view_as_words(cells).view(np.uint8)[:, -1].any())


def decode_strings(cells: TextArray) -> list[str]:
    if cells.dtype.kind == "S" and len(cells):
        return CELL_SEPARATOR.encode().join(cells.tolist()).decode().split(CELL_SEPARATOR)
    return list(cells.tolist())


def factorize_strings(cells: TextArray) -> tuple[Ints, list[str]]:
    """Return each cell's code, and the distinct strings in order of first occurrence."""
    if cells.dtype.kind != "S":
        codes, distinct = pd.factorize(cells)
        return codes, decode_strings(distinct)
    first_word, *other_words = _view_as_words(cells).T
    codes, distinct = pd.factorize(first_word)
    for word in other_words:
        if len(distinct) == len(cells) or not word.any():
            break
        codes, distinct = pd.factorize(codes * len(cells) + pd.factorize(word)[0])
    representatives = np.empty(len(distinct), np.intp)
    representatives[codes] = np.arange(len(cells))
    return codes, decode_strings(cells[representatives])


def _view_as_words(cells: TextArray) -> NDArray[np.uint64]:
    return np.ascontiguousarray(cells).view(np.uint64).reshape(-1, cells.itemsize // _WORD_BYTES)


def decode_line(line: bytes, dialect: Dialect) -> str:
    """Prepare a line for `split_rows`, which handles neither tabs as spaces nor trailing spaces."""
    text = line.decode()
    return text.replace("\t", " ").strip() + "\n" if dialect.separator == " " else text


def split_rows(lines: Iterable[str], dialect: Dialect) -> Iterator[Row]:
    return csv.reader(
        lines,
        delimiter=dialect.separator,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape or None,
        skipinitialspace=dialect.padded or dialect.separator == " ",
    )


class UnclosedQuoteError(Exception):
    """The text ends inside a quoted cell."""


class LongRowError(Exception):
    """A row has more cells than there are columns. The argument is its cell count."""


@dataclass(frozen=True)
class ChunkParser:
    dialect: Dialect
    column_count: int
    packed_dtypes: Mapping[int, str] = field(default_factory=dict)  # By column index.

    def parse(
        self,
        data: bytes | memoryview,
        numeric_indices: Sequence[int] = (),
        keep_blank_lines: bool = False,
    ) -> Block:
        """Columns in `numeric_indices` become numbers if all their cells are plain numbers."""
        if self.column_count > _MAX_NARROW_COLUMNS and (
            block := self._parse_wide(bytes(data), numeric_indices)
        ):
            return block
        return self._parse_narrow(data, numeric_indices, keep_blank_lines)

    def _parse_narrow(
        self, data: bytes | memoryview, numeric_indices: Sequence[int], keep_blank_lines: bool
    ) -> Block:
        columns = self._parse_columns(
            data, set(numeric_indices), self.packed_dtypes, keep_blank_lines
        )
        numbers = np.empty((len(numeric_indices), len(columns[0])))
        for slot, index in enumerate(numeric_indices):
            numbers[slot] = columns[index] if columns[index].dtype.kind == "f" else np.inf
        parsed_indices = set(compress(numeric_indices, are_exact(numbers)))
        if len(parsed_indices) < len(numeric_indices) or any(map(_can_be_truncated, columns)):
            columns = self._parse_columns(data, parsed_indices, {}, keep_blank_lines)
        texts = {
            index: column for index, column in enumerate(columns) if index not in parsed_indices
        }
        return Block(len(columns[0]), texts, numbers)

    def _parse_wide(self, data: bytes, numeric_indices: Sequence[int]) -> Block | None:
        """pandas has a cost per column, so parse a few columns of numbers and one of texts."""
        has_crlf = b"\r" in data and b"\r\n" in data
        data = data.replace(b"\r\n", b"\n") if has_crlf else data
        codes = np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8)
        if (ends := self._find_cell_ends(codes)) is None:
            return None
        if has_crlf and np.count_nonzero(codes == ord("\n")) * self.column_count > len(ends):
            return None  # A quoted line break may have been a CRLF.
        ends = ends.reshape(-1, self.column_count)
        is_numeric_column = np.zeros(self.column_count, dtype=bool)
        is_numeric_column[list(numeric_indices)] = True
        number_ends, text_ends = ends[:, is_numeric_column].ravel(), ends[:, ~is_numeric_column]
        lines = codes.copy()
        lines[ends[:, -1]] = ord(self.dialect.separator)
        for line_ends in (number_ends[_FOLD_WIDTH - 1 :: _FOLD_WIDTH], number_ends[-1:], text_ends):
            lines[line_ends] = ord("\n")
        is_run_end = np.append(is_numeric_column[1:] != is_numeric_column[:-1], True)
        is_numeric_byte = np.repeat(
            np.tile(is_numeric_column[is_run_end], len(ends)),
            np.diff(ends[:, is_run_end].ravel(), prepend=-1),
        )
        try:
            numbers = ChunkParser(self.dialect, _FOLD_WIDTH)._parse_narrow(
                lines[is_numeric_byte].data, range(_FOLD_WIDTH), keep_blank_lines=True
            )
            texts = ChunkParser(self.dialect, 1)._parse_narrow(
                lines[~is_numeric_byte].data, (), keep_blank_lines=True
            )
        except LongRowError, UnclosedQuoteError:  # A quote inside an unquoted cell is literal.
            return None
        expected_counts = math.ceil(len(number_ends) / _FOLD_WIDTH), text_ends.size
        if numbers.texts or (numbers.record_count, texts.record_count) != expected_counts:
            return None
        columns = texts.texts[0].reshape(len(ends), -1).T
        return Block(
            len(ends),
            dict(zip(np.flatnonzero(~is_numeric_column).tolist(), columns, strict=True)),
            numbers.numbers.T.ravel()[: len(number_ends)].reshape(len(ends), -1).T,
        )

    def _find_cell_ends(self, codes: NDArray[np.uint8]) -> Ints | None:
        """The offset of each cell's terminator; None for ragged rows, escapes or bare CRs."""
        dialect = self.dialect
        if dialect.separator == " " or dialect.escape or ord("\r") in codes:
            return None
        is_end = (codes == ord(dialect.separator)) | (codes == ord("\n"))
        if (is_quote := codes == ord(dialect.quote or "\0")).any():
            is_end &= ~np.logical_xor.accumulate(is_quote)
        ends = np.flatnonzero(is_end)
        last_cells = np.flatnonzero(codes[ends] == ord("\n"))
        is_regular = np.array_equal(
            last_cells, np.arange(self.column_count - 1, len(ends), self.column_count)
        )
        return ends if is_regular and is_end[-1] else None

    def _parse_columns(
        self,
        data: bytes | memoryview,
        numeric_indices: set[int],
        packed_dtypes: Mapping[int, str],
        keep_blank_lines: bool,
    ) -> list[NDArray[Any]]:
        dialect = self.dialect
        is_space_separated = dialect.separator == " "
        # pandas checks the length of every row but the first, so prepend a dummy row.
        dummy_row = dialect.separator.join(["?"] * self.column_count) + "\n"
        dtypes = {
            index: packed_dtypes.get(index, object)
            for index in range(self.column_count)
            if index not in numeric_indices
        }
        # Per-column `na_values` are slow. A shared list is safe if packed columns, which ignore it,
        # are the only other ones.
        is_all_packed = packed_dtypes.keys() >= dtypes.keys()
        na_values = (
            COMMON_NUMERIC_MARKERS
            if is_all_packed
            else dict.fromkeys(numeric_indices, COMMON_NUMERIC_MARKERS)
        )
        try:
            frame = pd.read_csv(
                io.BytesIO(dummy_row.encode() + data),
                sep=r"\s+" if is_space_separated else dialect.separator,
                quotechar=dialect.quote or '"',
                quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
                escapechar=dialect.escape or None,
                skipinitialspace=dialect.padded,
                decimal=dialect.decimal,
                header=None,
                skip_blank_lines=not keep_blank_lines,
                dtype=dtypes if numeric_indices or packed_dtypes else object,
                na_filter=bool(numeric_indices),
                na_values=na_values,
                keep_default_na=False,
                low_memory=False,
                engine="c",
            )
        except pd.errors.ParserError as error:
            if match := re.search(r"saw (\d+)", str(error)):
                raise LongRowError(int(match[1])) from error
            if "EOF" in str(error):
                raise UnclosedQuoteError from error
            raise
        return [column.to_numpy()[1:] for _, column in frame.items()]
