"""Read JSON Lines: one object per line. The columns are the keys, in order of first occurrence."""

import json
import re
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, repeat
from types import NoneType
from typing import Any

import numpy as np

from ssdesk.core.arrays import Floats
from ssdesk.core.errors import UserError
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.limits import check_shape
from ssdesk.data.readers.cells import Cells
from ssdesk.data.readers.decoding import DecodedText
from ssdesk.data.readers.typed_records import (
    Batch,
    compute_batch_size,
    format_value,
    open_typed_records,
    replace_nul,
)
from ssdesk.data.table import ReadOptions
from ssdesk.data.type_inference.chunks import CELL_SEPARATOR

_COMMENT = rb"(?:#|//|```)[^\r\n]*+"  # Or a Markdown fence.
_SIGNATURE = re.compile(rb'(?:\s++|%b)*+\{\s*+(?:"(?:[^"\\\r\n]|\\.)*+"\s*+:|\})' % _COMMENT)
_LINE = re.compile(rb"(?<![^\r\n])[ \t]*+(?!%b)\S[^\r\n]*+" % _COMMENT)
_LINE_END = re.compile(rb"[\r\n]")
_CHUNK_LINES = re.compile(rb"(?:[^\n]*+\n){1,256}")
_MAX_CHUNK_BYTES, _MAX_BATCH_BYTES = 1 << 20, 4 << 20
_SURROGATE = re.compile(r"\\u[dD]")
# An escape, in which group 1 is a surrogate without its pair, as a truncated emoji leaves it.
_ESCAPE = re.compile(r"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.")
_VALUE_DECODER = json.JSONDecoder()
# A number becomes the bytes of its text, so 3.10 stays 3.10 and differs from a string.
_TEXT_DECODER = json.JSONDecoder(
    parse_float=str.encode, parse_int=str.encode, parse_constant=str.encode
)

type _Record = dict[str, Any]


def is_json_lines(text: DecodedText) -> bool:
    return _SIGNATURE.match(text.data) is not None


def open_json_lines(
    text: DecodedText,
    options: ReadOptions,
    reporter: ProgressReporter,
) -> Cells:
    """The header needs a pass over all lines, so that pass also stores their cells."""
    keys: dict[str, Any] = {}
    chunks, row_count = [], 0
    for span in _split_spans(text.data):
        reporter.report_progress(span.start / len(text.data), "Reading the rows")
        if not (records := _parse_lines(text, span, _TEXT_DECODER)):
            continue
        key_orders = dict.fromkeys(map(tuple, records))
        chunk_keys = dict.fromkeys(chain.from_iterable(key_orders))
        keys |= chunk_keys
        row_count += len(records)
        check_shape(text.name, row_count, len(keys))
        if len(key_orders) == 1:
            values = list(chain.from_iterable(map(dict.values, records)))
            columns = {key: values[i :: len(chunk_keys)] for i, key in enumerate(chunk_keys)}
        else:
            columns = {key: list(map(dict.get, records, repeat(key))) for key in chunk_keys}
        chunks.append(_create_chunk(text, span, len(records), columns))
    header = list(keys)

    def read_batches() -> Generator[Batch]:
        size, batch_chunks, line_count = compute_batch_size(len(header)), [], 0
        for chunk in chunks:
            batch_chunks.append(chunk)
            line_count += chunk.line_count
            byte_count = chunk.span.stop - batch_chunks[0].span.start
            if line_count >= size or byte_count > _MAX_BATCH_BYTES or chunk is chunks[-1]:
                yield _LineBatch(text, batch_chunks, header)
                batch_chunks, line_count = [], 0

    cells = open_typed_records(text.name, header, row_count, read_batches, options, text.encoding)
    return replace(cells, notices=list(text.notices))


def _split_spans(data: bytes) -> Iterator[slice]:
    """Yield the byte ranges of whole lines, few enough that their objects stay in the CPU cache."""
    start = 0
    while start < len(data):
        limit = start + _MAX_CHUNK_BYTES
        match = _CHUNK_LINES.match(data, start, limit) or _LINE_END.search(data, limit)
        stop = match.end() if match else len(data)
        yield slice(start, stop)
        start = stop


def _parse_lines(text: DecodedText, span: slice, decoder: json.JSONDecoder) -> list[_Record]:
    """Parse the lines as one array. If that fails, parse each line that is no comment."""
    lines = list(filter(None, text.data[span].splitlines()))
    records = _parse_json(b"[%b]" % b",\n".join(lines), decoder)
    if records and len(records) == len(lines) and set(map(type, records)) == {dict}:
        return list(records)
    records = []
    for line in _LINE.finditer(text.data, span.start, span.stop):
        if type(record := _parse_json(line[0], decoder)) is not dict:
            raise UserError(
                f"Line {text.get_line_number(line.start()):,} of {text.name} is not a complete "
                "JSON object.",
                "ssdesk reads JSON Lines, which has one object per line, and no other JSON.",
            )
        records.append(record)
    return list(records)


def _parse_json(data: bytes, decoder: json.JSONDecoder) -> Any:
    """None if `data` is invalid."""
    text = data.decode()
    if "\\" in text and _SURROGATE.search(text):
        text = _ESCAPE.sub(lambda match: "\ufffd" if match[1] else match[0], text)
    try:
        return decoder.decode(text)
    except ValueError, RecursionError:
        return None


@dataclass(frozen=True)
class _Chunk:
    """The cells of consecutive lines, as one joined string per key."""

    span: slice
    line_count: int
    joined_texts: Mapping[str, str]
    text_keys: Collection[str]  # Those with more than numbers and nulls.


def _create_chunk(
    text: DecodedText, span: slice, line_count: int, columns: Mapping[str, list[Any]]
) -> _Chunk:
    """`columns` hold the values of the lines in `span`, as _TEXT_DECODER parses them."""
    parse_records = cache(lambda: _parse_lines(text, span, _VALUE_DECODER))
    joined_texts, text_keys = {}, set()
    for key, values in columns.items():
        types = set(map(type, values))
        if types <= {bytes, NoneType}:
            numbers = [value or b"" for value in values] if NoneType in types else values
            joined_texts[key] = CELL_SEPARATOR.encode().join(numbers).decode()
            continue
        text_keys.add(key)
        if types != {str}:
            for row, value in enumerate(values):
                if value is None or type(value) is bytes:
                    values[row] = (value or b"").decode()
                elif type(value) is not str:
                    is_nested = type(value) is not bool
                    values[row] = format_value(parse_records()[row][key] if is_nested else value)
        joined_texts[key] = CELL_SEPARATOR.join(replace_nul(values))
    return _Chunk(span, line_count, joined_texts, text_keys)


@dataclass(frozen=True, eq=False)
class _LineBatch:
    text: DecodedText
    chunks: Sequence[_Chunk]
    header: Sequence[str]

    @cached_property
    def _records(self) -> list[_Record]:
        parsed = (_parse_lines(self.text, chunk.span, _VALUE_DECODER) for chunk in self.chunks)
        return list(chain.from_iterable(parsed))

    def __len__(self) -> int:
        return sum(chunk.line_count for chunk in self.chunks)

    def get_texts(self, index: int) -> list[str]:
        return CELL_SEPARATOR.join(
            chunk.joined_texts.get(self.header[index], CELL_SEPARATOR * (chunk.line_count - 1))
            for chunk in self.chunks
        ).split(CELL_SEPARATOR)

    def get_values(self, index: int) -> list[Any]:
        key = self.header[index]
        return [record.get(key) for record in self._records]

    def get_numbers(self, index: int) -> Floats | None:
        if any(self.header[index] in chunk.text_keys for chunk in self.chunks):
            return None
        texts = self.get_texts(index)
        texts = texts if all(texts) else [text or "nan" for text in texts]
        return np.fromiter(map(float, texts), float, len(texts))
