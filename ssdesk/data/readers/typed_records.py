"""The cells of formats with named, typed columns, in which every record is a row."""

import datetime
import json
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import Any, Protocol

import numpy as np

from ssdesk.core.arrays import Floats
from ssdesk.core.errors import UserError
from ssdesk.core.out_of_memory import convert_memory_error
from ssdesk.core.progress import Cancelled, ProgressReporter
from ssdesk.data.limits import check_shape
from ssdesk.data.readers.cells import Block, Cells, compute_sample_size
from ssdesk.data.readers.decoding import NUL_SYMBOL
from ssdesk.data.table import ReadOptions, SourceLayout
from ssdesk.data.type_inference.numeric import are_exact

_BATCH_CELLS = 100_000
_EMPTY_COLLECTIONS = ("[]", "{}")


class Batch(Protocol):
    """Consecutive records. Each method takes a column index."""

    def __len__(self) -> int: ...

    def get_texts(self, index: int) -> list[str]:
        """Empty for null."""

    def get_values(self, index: int) -> list[Any]:
        """None for null."""

    def get_numbers(self, index: int) -> Floats | None:
        """NaN for null. None unless the column has only numbers."""


@dataclass(frozen=True)
class _LazyColumns:
    """Typed values, which only an export needs."""

    column_count: int
    get_values: Callable[[int], list[Any]]

    def __len__(self) -> int:
        return self.column_count

    def __getitem__(self, index: int) -> list[Any]:
        return self.get_values(range(self.column_count)[index])


def open_typed_records(
    name: str,
    header: Sequence[str],
    row_count: int,
    read_batches: Callable[[], Generator[Batch]],
    options: ReadOptions,
    encoding: str | None = None,
) -> Cells:
    if not header or not row_count:
        raise UserError(f"{name} is empty.", "Choose a file that holds a table.")
    check_shape(name, row_count, len(header))

    def read_records(
        numeric_indices: Sequence[int], reporter: ProgressReporter
    ) -> Generator[Block]:
        start = 0
        with closing(read_batches()) as batches:
            for batch in batches:
                reporter.report_progress(min(1, start / row_count), "Reading the rows")
                yield _build_block(batch, len(header), numeric_indices)
                start += len(batch)

    sample: list[list[str]] = []
    sample_size = compute_sample_size(len(header))
    with closing(read_batches()) as batches:
        while len(sample) < sample_size and (batch := next(batches, None)) is not None:
            columns = (replace_nul(batch.get_texts(i)[:sample_size]) for i in range(len(header)))
            sample += [list(map(str.strip, row)) for row in zip(*columns, strict=True)]
    header = replace_nul(list(header))
    return Cells(
        header=header,
        sample=sample[:sample_size],
        read_records=read_records,
        max_row_count=row_count,
        resolved_options=replace(
            options,
            sheet=None,
            encoding=encoding,
            separator=None,
            decimal=None,
            header_row=None,
            missing=(*options.missing, *_EMPTY_COLLECTIONS),
        ),
        layout=SourceLayout.from_rows(header, row_count),
    )


def replace_nul(texts: list[str]) -> list[str]:
    return [text.replace("\0", NUL_SYMBOL) for text in texts] if "\0" in "".join(texts) else texts


def _build_block(batch: Batch, column_count: int, numeric_indices: Sequence[int]) -> Block:
    numbers = np.full((len(numeric_indices), len(batch)), np.inf)
    for slot, index in enumerate(numeric_indices):
        if (values := batch.get_numbers(index)) is not None:
            numbers[slot] = values
    parsed_indices = set(compress(numeric_indices, are_exact(numbers)))
    texts = {
        index: np.array(replace_nul(batch.get_texts(index)), dtype=object)
        for index in range(column_count)
        if index not in parsed_indices
    }
    native_values: Any = _LazyColumns(column_count, cache(batch.get_values))
    return Block(len(batch), texts, numbers, native_values)


def compute_batch_size(column_count: int) -> int:
    return max(20, _BATCH_CELLS // max(1, column_count))


def format_value(value: Any) -> str:
    """A typed value as the text of a cell. Lists and objects become JSON."""
    match value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case list() | tuple() | dict():
            return _JSON_ENCODER.encode(value)
        case bytes():
            is_text = (text := value.decode(errors="replace")).isprintable()
            return text if is_text and "\ufffd" not in text else value.hex()
        case datetime.timedelta():
            minutes, rest = divmod(abs(value), datetime.timedelta(minutes=1))
            sign = "-" * (value.days < 0)
            return f"{sign}{minutes // 60}:{minutes % 60:02}:{str(rest).removeprefix('0:00:')}"
    return str(value)


_JSON_ENCODER = json.JSONEncoder(ensure_ascii=False, default=format_value)


@contextmanager
def convert_library_errors(name: str, format_name: str) -> Iterator[None]:
    """Report whatever a parsing library raises as a damaged file."""
    try:
        yield
    except UserError, Cancelled, GeneratorExit, KeyboardInterrupt, SystemExit, MemoryError:
        raise
    except BaseException as error:  # A Rust panic does not derive from Exception.
        if convert_memory_error(error):
            raise
        raise UserError(
            f"{name} is a damaged or unsupported {format_name} file.",
            "Copy or export it again, or save the table as CSV.",
        ) from error
