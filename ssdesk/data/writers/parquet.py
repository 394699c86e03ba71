"""Write Parquet. A column whose values have no common type is written as text."""

import datetime
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, BinaryIO

from arro3.core import Array, ChunkedArray, DataType, Table
from arro3.io import write_parquet as write_arrow_table

from ssdesk.core.progress import ProgressReporter

type Blocks = Iterable[Sequence[Sequence[Any]]]

_ROW_GROUP_CELLS = 1_000_000  # Cancellation is checked between row groups.
_MAX_EXACT_INTEGER = 1 << 53
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)
# The type that can hold both of a pair. A "long" is an integer that a float would round.
_COMMON_TYPES = (
    ({"integer", "float"}, "float"),
    ({"integer", "long"}, "long"),
    ({"date", "timestamp"}, "timestamp"),
)
_ARROW_TYPES = {
    "bool": DataType.bool(),
    "integer": DataType.int64(),
    "long": DataType.int64(),
    "float": DataType.float64(),
    "text": DataType.string(),
    "date": DataType.date32(),
    "timestamp": DataType.timestamp("us"),
    "instant": DataType.timestamp("us", tz="UTC"),
    "time": DataType.time64("us"),
    "duration": DataType.duration("us"),
}
_TYPE_NAMES = {
    bool: "bool",
    float: "float",
    str: "text",
    datetime.date: "date",
    datetime.time: "time",
    datetime.timedelta: "duration",
}


def write_parquet(
    file: BinaryIO,
    names: Sequence[str],
    blocks: Blocks,
    read_text_blocks: Callable[[], Blocks],
    reporter: ProgressReporter,
    source_arrays: Mapping[str, ChunkedArray] | None = None,
) -> None:
    """Each block is a list of columns, with None for a missing value.

    `read_text_blocks` gives the same cells as text, and is called only if a column needs it.
    `source_arrays` are written in place of the columns of the same name.
    """
    arrays = dict(source_arrays or {})
    chunks: dict[int, list[Array]] = {i: [] for i, name in enumerate(names) if name not in arrays}
    type_names: dict[int, set[str]] = {index: set() for index in chunks}
    for block in blocks:
        for index, column_chunks in chunks.items():
            type_names[index] |= (block_types := _find_type_names(block[index]))
            if type_name := _find_common_type(type_names[index]) and _find_common_type(block_types):
                column_chunks.append(_build_array(block[index], type_name))
    if mixed_indices := [index for index in chunks if not _find_common_type(type_names[index])]:
        chunks |= {index: [] for index in mixed_indices}
        for block in read_text_blocks():
            for index in mixed_indices:
                chunks[index].append(_build_array([text or None for text in block[index]], "text"))
    for index, column_chunks in chunks.items():
        arrow_type = _ARROW_TYPES[_find_common_type(type_names[index]) or "text"]
        cast_chunks = [chunk.cast(arrow_type) for chunk in column_chunks]
        arrays[names[index]] = ChunkedArray(cast_chunks, arrow_type)
    table = Table.from_pydict({name: arrays.pop(name).combine_chunks() for name in names})
    writer: Any = _CancellableFile(file, reporter)
    row_count = max(1000, _ROW_GROUP_CELLS // len(names))
    try:
        write_arrow_table(table, writer, compression="snappy", max_row_group_size=row_count)
    finally:
        if writer.error is not None:
            raise writer.error


def _find_type_names(values: Sequence[Any]) -> set[str]:
    types = set(map(type, values)) - {type(None)}
    names = {_TYPE_NAMES.get(each, "other") for each in types - {int, datetime.datetime}}
    if int in types:
        magnitude = max(abs(value) for value in values if type(value) is int)
        is_exact = magnitude <= _MAX_EXACT_INTEGER
        names.add("integer" if is_exact else "long" if magnitude < 1 << 63 else "other")
    if datetime.datetime in types:
        times = (value for value in values if type(value) is datetime.datetime)
        names |= {"instant" if time.tzinfo else "timestamp" for time in times}
    return names


def _find_common_type(type_names: set[str]) -> str | None:
    if len(type_names) > 1:
        return next((common for pair, common in _COMMON_TYPES if pair == type_names), None)
    return None if "other" in type_names else next(iter(type_names), "text")


def _build_array(values: Sequence[Any], type_name: str) -> Array:
    arrow_type = _ARROW_TYPES[type_name]
    if type_name == "text":  # A file name may contain surrogate escapes.
        values = [
            v if not v or v.isascii() else v.encode(errors="replace").decode() for v in values
        ]
    if not DataType.is_temporal(arrow_type):
        return Array(list(values), arrow_type)
    if type_name == "date":
        days = [value and value.toordinal() - _EPOCH.toordinal() for value in values]
        return Array(days, DataType.int32()).cast(arrow_type)
    counts = [None if value is None else _count_microseconds(value) for value in values]
    return Array(counts, DataType.int64()).cast(arrow_type)


def _count_microseconds(value: datetime.date | datetime.time | datetime.timedelta) -> int:
    if isinstance(value, datetime.timedelta):
        return value // _MICROSECOND
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value)
    elif not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    return (value - _EPOCH.replace(tzinfo=value.tzinfo and datetime.UTC)) // _MICROSECOND


class _CancellableFile:
    """Checks for cancellation at each write, and keeps the error, which arro3 would wrap."""

    def __init__(self, file: BinaryIO, reporter: ProgressReporter) -> None:
        self._file, self._reporter = file, reporter
        self.error: BaseException | None = None

    def write(self, data: bytes) -> int:
        try:
            self._reporter.report_progress(1, "Packing the columns")
            return self._file.write(data)
        except BaseException as error:
            self.error = error
            raise

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def flush(self) -> None:
        """The caller flushes once, at the end."""
