"""Read CSV and other delimited text: locate the header, then parse the records in chunks.

Chunks of a few megabytes are split at line ends and parsed in parallel. A split inside a quoted
cell raises `UnclosedQuoteError`, and that chunk is extended and parsed again.
"""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, quote_text
from ssdesk.core.parallel import get_thread_count
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.limits import MAX_CELLS, MAX_COLUMNS, MAX_NOTE_ROWS, MAX_ROWS, check_shape
from ssdesk.data.notices import Notice, create_notice
from ssdesk.data.readers.cells import Block, Cells, Row, compute_sample_size
from ssdesk.data.readers.csv_parser import (
    LINE_PATTERN,
    ChunkParser,
    LongRowError,
    UnclosedQuoteError,
    choose_packed_dtypes,
    decode_line,
    decode_strings,
    split_rows,
)
from ssdesk.data.readers.decoding import DecodedText
from ssdesk.data.readers.dialect import read_dialect
from ssdesk.data.readers.layout import (
    HeaderLayout,
    apply_stored_layout,
    build_sample,
    detect_decimal_mark,
    find_layout,
)
from ssdesk.data.readers.orange import add_missing_markers
from ssdesk.data.readers.shifted_rows import ShiftDetector
from ssdesk.data.table import Dialect, ReadOptions, SourceLayout
from ssdesk.data.type_inference.numeric import parse_number_syntax

_CHUNK_BYTES = 4 << 20
_FINAL_CHUNK_BYTES = 1 << 15  # Small: a footer note makes its chunk's columns text.
_MAX_CELL_BYTES = 32 << 20
_MAX_CHUNK_CELLS = 8_000_000
_LINE_END = re.compile(rb"\r\n?|\n")
_MAX_SAMPLE_BYTES = 8 << 20


def open_delimited(
    text: DecodedText,
    options: ReadOptions,
    reporter: ProgressReporter,
    stored_layout: SourceLayout | None = None,
    detect_dialect: Callable[[DecodedText, str | None], tuple[Dialect, int]] | None = None,
) -> Cells:
    if stored_layout is not None and stored_layout.dialect is not None:
        dialect = stored_layout.dialect
        head_rows, line_numbers, offsets, preceding_count = _read_head_rows(
            text, dialect, 0, options.header_row or 0
        )
        layout = apply_stored_layout(text.name, head_rows, line_numbers[:-1], stored_layout)
        column_count = len(layout.header)
    else:
        dialect, start = (detect_dialect or read_dialect)(text, options.separator)
        head_rows, line_numbers, offsets, preceding_count = _read_head_rows(
            text, dialect, start, options.header_row or 0
        )
        layout = find_layout(
            text.name, head_rows, line_numbers[:-1], options.header_row, options.applies_conventions
        )
        layout, column_count = _fit_header(layout, head_rows, dialect)
    sample = build_sample(head_rows, layout, column_count)
    decimal, is_known = detect_decimal_mark(sample, options, dialect.separator)
    dialect = replace(dialect, decimal=decimal)
    start = offsets[layout.record_start]
    max_row_count = _estimate_row_count(text, dialect, start, column_count, reporter)
    notices = [*text.notices, *layout.notices]
    if not is_known and dialect.separator == ";":
        notices += _create_decimal_notices(sample, decimal)
    parser = ChunkParser(dialect, column_count, choose_packed_dtypes(sample))
    shift_detector = None
    if stored_layout is None and options.applies_conventions:
        records = head_rows[layout.record_start :]
        shift_detector = ShiftDetector(text, dialect, column_count, layout.header, records)
    reader = _ChunkReader(text, parser, start, shift_detector)
    return Cells(
        header=layout.header + [""] * (column_count - len(layout.header)),
        sample=sample,
        read_records=reader.read_blocks,
        read_raw_records=replace(reader, skips_parsing=True).read_blocks,
        max_row_count=max_row_count,
        resolved_options=replace(
            add_missing_markers(options, layout.declarations),
            sheet=None,
            encoding=text.encoding,
            separator=dialect.separator,
            decimal=decimal,
            header_row=layout.header_row,
        ),
        decimal=decimal,
        is_decimal_known=is_known,
        is_decimal_explicit=options.decimal is not None,
        declarations=layout.declarations,
        dialect=dialect,
        notices=notices,
        first_row=line_numbers[layout.record_start],
        leading_record_count=preceding_count + layout.record_start,
    ).with_layout(stored_layout)


def _fit_header(
    layout: HeaderLayout, head_rows: Sequence[Row], dialect: Dialect
) -> tuple[HeaderLayout, int]:
    """Return the layout with a header that lines up with the records, and the column count."""
    body = [row for row in head_rows[layout.record_start :] if any(row)]
    if _has_unnamed_row_names(layout, body):
        layout = replace(layout, header=["", *layout.header])
    column_count = len(layout.header) or layout.profile.median_length
    if not layout.header or (dialect.separator == "\t" and body):  # Editors trim final tabs.
        column_count = max(
            column_count, layout.profile.median_length, layout.profile.max_filled_count
        )
    return layout, column_count


def _read_head_rows(
    text: DecodedText, dialect: Dialect, start: int, header_row: int
) -> tuple[list[Row], list[int], list[int], int]:
    """Return the first rows, their line numbers and offsets, and the preceding record count.

    The line numbers and offsets have one more item, for the end.
    """
    rows: list[Row] = []
    line_numbers, offsets = [], [start]
    next_line_number, offset = text.get_line_number(start), start

    def read_lines() -> Iterator[str]:
        nonlocal next_line_number, offset
        for line in LINE_PATTERN.finditer(text.data, start):
            if offset - offsets[-1] > _MAX_SAMPLE_BYTES:
                raise UserError(
                    f"The quote that opens in line {text.get_line_number(offsets[-1]):,} of "
                    f"{text.name} never closes.",
                    "Close or remove it.",
                )
            next_line_number, offset = next_line_number + 1, line.end()
            yield decode_line(line[0], dialect)

    line_number, preceding_count = next_line_number, next_line_number - 1
    row_count = column_count = 0
    for row in split_rows(read_lines(), dialect):
        column_count = max(column_count, len(row))
        if column_count > MAX_COLUMNS:
            check_shape(text.name, 1, column_count)
        if line_number >= header_row and (row_count or any(row)):
            row_count += 1
            rows.append(row)
            line_numbers.append(line_number)
            offsets.append(offset)
        else:
            offsets[0] = offset
            preceding_count += 1
        line_number = next_line_number
        is_oversized = row_count > 3 and offset - offsets[0] > _MAX_SAMPLE_BYTES
        if is_oversized or row_count > compute_sample_size(column_count):
            break
    return rows, [*line_numbers, line_number], offsets, preceding_count


def _has_unnamed_row_names(layout: HeaderLayout, body: Sequence[Row]) -> bool:
    """R's write.table omits the column of row names from the header."""
    rows = list(islice(body, 50))
    return (
        len(layout.header) > 0
        and len(rows) > 1
        and all(len(row) == len(layout.header) + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )


def _create_decimal_notices(sample: Sequence[Row], decimal: str) -> list[Notice]:
    """Report the assumed decimal mark: semicolon-separated files occur with either one."""
    for text in (text for row in sample for text in row if decimal in text):
        if (form := parse_number_syntax(text)) and form.ambiguous_mark:
            return [create_notice("assumed_decimal_mark", cell=text)]
    return []


def _estimate_row_count(
    text: DecodedText, dialect: Dialect, start: int, column_count: int, reporter: ProgressReporter
) -> int:
    """Return an upper bound on the row count. Rejects a table over the limits before parsing."""
    data = np.frombuffer(text.data, np.uint8)[start:]
    chunks = [data[offset : offset + _CHUNK_BYTES] for offset in range(0, len(data), _CHUNK_BYTES)]
    line_ends = b"\n\r" if b"\r" in text.data else b"\n"
    max_row_count = min(MAX_ROWS, MAX_CELLS // column_count) + MAX_NOTE_ROWS
    line_count = 1 + sum(
        int(np.count_nonzero(chunk == end)) for chunk in chunks for end in line_ends
    )
    if line_count <= max_row_count:
        return line_count
    # Count again, without empty rows and line breaks inside quotes.
    is_padding = np.zeros(256, dtype=bool)
    is_padding[list(f"{dialect.separator} \t".encode())] = True
    row_count, starts_in_quotes, follows_line_end = 0, False, True
    for index, chunk in enumerate(chunks):
        reporter.report_progress(index / len(chunks), "Counting the rows")
        chunk = chunk[~is_padding[chunk]]
        if len(chunk):
            is_quote = chunk == ord(dialect.quote or "\0")
            is_quoted = np.logical_xor.accumulate(is_quote) ^ starts_in_quotes
            is_line_end = ((chunk == ord("\n")) | (chunk == ord("\r"))) & ~is_quoted
            is_row_start = ~is_line_end & np.append(follows_line_end, is_line_end[:-1])
            row_count += int(np.count_nonzero(is_row_start))
            starts_in_quotes, follows_line_end = bool(is_quoted[-1]), bool(is_line_end[-1])
        check_shape(text.name, row_count - MAX_NOTE_ROWS, column_count)
    return min(line_count, max_row_count)


@dataclass(frozen=True)
class _ChunkReader:
    text: DecodedText
    parser: ChunkParser
    start: int
    shift_detector: ShiftDetector | None  # None for a source that was accepted before.
    skips_parsing: bool = False  # Whether a chunk without quotes becomes `raw_lines`.

    def read_blocks(
        self, numeric_indices: Sequence[int], reporter: ProgressReporter
    ) -> Generator[Block]:
        end = self._find_data_end()
        worker_count = get_thread_count() if end > 2 * _CHUNK_BYTES else 1
        pending: deque[tuple[int, int, Future[Block]]] = deque()
        next_start = self.start
        with ThreadPoolExecutor(worker_count) as pool:

            def submit_chunk(start: int, stop: int) -> None:
                future = pool.submit(self._read_chunk, start, stop, end, numeric_indices)
                pending.append((start, stop, future))

            while pending or next_start < end:
                while len(pending) < worker_count + (worker_count > 1) and next_start < end:
                    stop = self._find_chunk_end(next_start, end)
                    submit_chunk(next_start, stop)
                    next_start = stop
                start, stop, future = pending.popleft()
                reporter.report_progress(start / end, "Reading the rows")
                try:
                    yield future.result()
                except UnclosedQuoteError:
                    if stop == end or stop - start > _MAX_CELL_BYTES:
                        raise self._create_unclosed_quote_error(start, stop) from None
                    pending.clear()
                    next_start = self._find_line_end(stop + max(1 << 12, (stop - start) // 4), end)
                    next_start = end if end - next_start < _FINAL_CHUNK_BYTES // 2 else next_start
                    submit_chunk(start, next_start)

    def _find_data_end(self) -> int:
        """The end offset, excluding trailing empty rows and the DOS end-of-file character."""
        data, end = self.text.data, len(self.text.data)
        padding = f"{self.parser.dialect.separator}\r\n \x1a".encode()
        while end > self.start:
            start = max(self.start, end - _FINAL_CHUNK_BYTES)
            end = start + len(data[start:end].rstrip(padding))
            if end > start:
                return self._find_line_end(end, len(data.removesuffix(b"\x1a")))
        return end

    def _find_line_end(self, offset: int, end: int) -> int:
        match = _LINE_END.search(self.text.data, offset, end)
        return match.end() if match else end

    def _find_chunk_end(self, start: int, end: int) -> int:
        if end - start <= 2 * _FINAL_CHUNK_BYTES:
            return end
        column_count = self.parser.column_count
        size = min(max(_CHUNK_BYTES, 300 * column_count), end - start - _FINAL_CHUNK_BYTES)
        # Short rows are padded to `column_count`, so a few bytes can expand to many cells.
        newline = ord(self.parser.dialect.newline[-1])
        while size * column_count > _MAX_CHUNK_CELLS and column_count > 50:
            codes = np.frombuffer(self.text.data, np.uint8)[start : start + size]
            line_count = np.count_nonzero(codes == newline)
            if line_count * column_count <= _MAX_CHUNK_CELLS:
                break
            size //= 2
        return self._find_line_end(start + size, end)

    def _read_chunk(self, start: int, stop: int, end: int, numeric_indices: Sequence[int]) -> Block:
        data = memoryview(self.text.data)[start:stop]
        if self.skips_parsing and stop < end and (lines := self._get_unquoted_lines(data)):
            line_count = int(np.count_nonzero(np.frombuffer(lines, np.uint8) == ord("\n")))
            parse = replace(self, skips_parsing=False)._read_chunk
            read_as_text = partial(parse, start, stop, end, ())
            return Block(line_count, {}, raw_lines=lines, read_as_text=read_as_text)
        block = self._parse_chunk(data, numeric_indices)
        has_surplus = max(block.texts, default=0) >= self.parser.column_count
        if has_surplus and self.shift_detector:
            self.shift_detector.check_chunk(start, stop, 1 + max(block.texts))
        if has_surplus and stop == end:
            block = self._join_final_surplus(self._parse_chunk(data), start)
        return replace(
            self._without_surplus(block, start),
            read_as_text=partial(self._read_chunk, start, stop, end, ())
            if numeric_indices
            else None,
        )

    def _get_unquoted_lines(self, data: memoryview) -> bytes | None:
        """The chunk with line feeds for line ends, if each line is a record of verbatim cells."""
        dialect, lines = self.parser.dialect, bytes(data)
        if dialect.escape or dialect.quote == "'" or dialect.separator == " " or b'"' in lines:
            return None
        return lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in lines else lines

    def _parse_chunk(self, data: memoryview, numeric_indices: Sequence[int] = ()) -> Block:
        parser = self.parser
        while True:
            try:
                return parser.parse(data, numeric_indices, keep_blank_lines=True)
            except LongRowError as error:
                column_count = max(
                    error.args[0], 2 * parser.column_count - self.parser.column_count
                )
                check_shape(self.text.name, bytes(data).count(b"\n"), column_count)
                parser = replace(parser, column_count=column_count)

    def _join_final_surplus(self, block: Block, start: int) -> Block:
        """Keep the whole text of final records that may be notes with unquoted separators."""
        last_index, separator = self.parser.column_count - 1, self.parser.dialect.separator
        columns = [
            decode_strings(block.texts[index]) for index in range(last_index, len(block.texts))
        ]
        errors = {}
        for record in range(max(0, block.record_count - MAX_NOTE_ROWS), block.record_count):
            texts = [column[record] for column in columns]
            if surplus := next((text for text in texts[1:] if text.strip()), None):
                errors[record] = partial(self._create_long_row_error, start, surplus)
                for column in columns:
                    column[record] = ""
                columns[0][record] = separator.join(texts).rstrip(separator)
        joined = {
            index: np.array(texts, dtype=object) for index, texts in enumerate(columns, last_index)
        }
        return replace(block, texts={**block.texts, **joined}, surplus_errors=errors)

    def _without_surplus(self, block: Block, start: int) -> Block:
        column_count = self.parser.column_count
        for index in range(column_count, max(block.texts, default=0) + 1):
            if surplus := next((text for text in block.texts[index] if text.strip()), None):
                raise self._create_long_row_error(start, surplus)
        return replace(
            block,
            texts={index: texts for index, texts in block.texts.items() if index < column_count},
        )

    def _create_long_row_error(self, start: int, surplus: str) -> UserError:
        separator = re.escape(self.parser.dialect.separator.encode())
        row_pattern = re.compile(
            rb"(?<![^\r\n])(?:[^\r\n%b]*+%b){%d}" % (separator, separator, self.parser.column_count)
        )
        data, surplus_prefix = self.text.data, surplus.split('"')[0].encode()
        surplus_offsets = (match.end() for match in row_pattern.finditer(data, start))
        matching_offsets = (
            offset
            for offset in surplus_offsets
            if surplus_prefix in data[offset : self._find_line_end(offset, len(data))]
        )
        line_number = self.text.get_line_number(next(matching_offsets, start))
        return UserError(
            f"Line {line_number:,} of {self.text.name} has more than the table's "
            f"{format_count(self.parser.column_count, 'cell')}: "
            f"{quote_text(surplus[:60])} belongs to no column.",
            "Put quotes around a cell that holds the separator, or choose another separator or "
            "header row.",
            read_option="separator",
        )

    def _create_unclosed_quote_error(self, start: int, stop: int) -> UserError:
        offset = self.text.data.rfind(self.parser.dialect.quote.encode(), start, stop)
        line_number = self.text.get_line_number(max(start, offset))
        return UserError(
            f"The quote in line {line_number:,} of {self.text.name} never closes.",
            "Close or remove it. If the file was truncated, save it again.",
        )
