"""Write delimited text in a given dialect, to a file or for the clipboard."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np

from ssdesk.core.formatting import format_number
from ssdesk.data.formula_escaping import escape_formula
from ssdesk.data.readers.decoding import NUL_SYMBOL
from ssdesk.data.readers.dialect import SEPARATORS
from ssdesk.data.table import Dialect
from ssdesk.data.type_inference.chunks import CELL_SEPARATOR

# A prefilter on joined cells: a possible formula that is not a plain negative number.
_FORMULA_CANDIDATE = re.compile(
    rf"{CELL_SEPARATOR}(?:['\s=+@]|-(?![0-9]+(?:[.,][0-9]+)?{CELL_SEPARATOR}))"
)
# The same first characters, by their first byte in UTF-8. The last four begin non-ASCII spaces.
_IS_FORMULA_START = np.isin(np.arange(256), list(b"'=+-@ \t\v\f\x1c\x1d\x1e\x1f\xc2\xe1\xe2\xe3"))


@dataclass(frozen=True)
class RawLines:
    """Source lines to copy verbatim, and at least one column to append to them."""

    data: bytes  # UTF-8, each row ending in a line feed.
    added: Sequence[list[str]]


def format_value(value: Any, decimal: str = ".") -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else format_number(value).replace(".", decimal)
    return "" if value is None else str(value)


def can_copy_lines(lines: bytes, column_count: int, dialect: Dialect) -> bool:
    """Whether each of the unquoted `lines` has `column_count` cells, and none needs escaping."""
    separator = dialect.separator.encode()
    lines = lines.replace(separator + b" ", separator) if dialect.padded else lines
    codes = np.frombuffer(lines, np.uint8)
    is_line_end = codes == ord("\n")
    is_end = is_line_end | (codes == ord(separator))
    ends = np.flatnonzero(is_end)
    if (
        len(ends) != column_count * np.count_nonzero(is_line_end)
        or not is_line_end[ends[column_count - 1 :: column_count]].all()
    ):
        return False
    if not any(sign in lines for sign in b"=+-@"):
        return True
    starts = np.append(0, ends[:-1] + 1)
    first_codes = codes[starts]
    is_digit = codes - np.uint8(ord("0")) < 10
    is_other = ~(is_digit | is_end | (codes == ord(dialect.decimal)))
    is_other[starts] = False
    is_negative_number = (first_codes == ord("-")) & is_digit[ends - 1]
    is_negative_number[np.searchsorted(ends, np.flatnonzero(is_other[1:] & ~is_other[:-1]) + 1)] = 0
    is_candidate = _IS_FORMULA_START[first_codes] & (ends > starts) & ~is_negative_number
    spans = zip(starts[is_candidate].tolist(), ends[is_candidate].tolist(), strict=True)
    candidates = map(bytes.decode, {lines[start:end] for start, end in spans})
    return all(escape_formula(text) == text for text in candidates)


def _can_contain_formula(joined: str) -> bool:
    has_sign = any(sign in joined for sign in "=+-@")
    return has_sign and bool(_FORMULA_CANDIDATE.search(CELL_SEPARATOR + joined + CELL_SEPARATOR))


def ensure_encodable(dialect: Dialect, texts: Iterable[str]) -> Dialect:
    """Switch to UTF-8 if the encoding cannot represent `texts`. Excel needs the byte order mark."""
    try:
        "".join(texts).encode(dialect.encoding)
    except UnicodeError:
        return replace(dialect, encoding="utf-8", byte_order_mark=True)
    return dialect


def write_csv(
    file: BinaryIO, blocks: Iterable[Sequence[list[str]] | RawLines], dialect: Dialect
) -> None:
    """Each block is a list of columns, or `RawLines`."""
    if dialect.byte_order_mark:
        file.write("\ufeff".encode(dialect.encoding))
    for block in blocks:
        if isinstance(block, RawLines):
            text = _append_cells(block, dialect)
        else:
            columns = [_escape_cells(column, dialect, len(block) == 1) for column in block]
            lines = map(_format_separator(dialect).join, zip(*columns, strict=True))
            text = dialect.newline.join([*lines, ""])
        file.write(_encode_text(text, dialect))


def _append_cells(lines: RawLines, dialect: Dialect) -> str:
    """One formatting operation for all lines, which needs no string per line."""
    column_count = len(lines.added)
    cells = [""] * (column_count * len(lines.added[0]))
    for index, column in enumerate(lines.added):
        cells[index::column_count] = _escape_cells(column, dialect, is_single_column=False)
    suffix = f"{_format_separator(dialect).replace('%', '%%')}%s" * column_count + dialect.newline
    return lines.data.decode().replace("%", "%%").replace("\n", suffix) % tuple(cells)


def _encode_text(text: str, dialect: Dialect) -> bytes:
    if dialect.has_nul:
        text = text.replace(NUL_SYMBOL, "\0")
    return text.encode(dialect.encoding, "replace")


def _format_separator(dialect: Dialect) -> str:
    return dialect.separator + " " * dialect.padded


def _escape_cells(texts: list[str], dialect: Dialect, is_single_column: bool) -> list[str]:
    joined = CELL_SEPARATOR.join(texts)
    if _can_contain_formula(joined):
        texts = list(map(escape_formula, texts))
    # Only double quotes are written, which every program reads.
    special_characters = f'{dialect.separator}"\r\n' + "\t" * (dialect.separator == " ")
    if is_single_column:  # With no separator in the file, a reader could take any of them for it.
        special_characters += SEPARATORS
    quote_empty = is_single_column or dialect.separator == " "
    quote_indented = dialect.padded and (joined.startswith(" ") or f"{CELL_SEPARATOR} " in joined)
    if (
        not quote_empty
        and not quote_indented
        and not any(character in joined for character in special_characters)
    ):
        return texts
    pattern = f"[{re.escape(special_characters)}]" + "|^$" * quote_empty + "|^ " * quote_indented
    needs_quotes = re.compile(pattern).search
    return ['"' + text.replace('"', '""') + '"' if needs_quotes(text) else text for text in texts]


def format_clipboard_text(lines: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(map(escape_formula, line) for line in lines)
    return text.getvalue()
