"""Read Parquet with arro3, the Python binding of arrow-rs."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from arro3.core import Array, DataType, RecordBatch
from arro3.io import read_parquet

from ssdesk.core.arrays import Floats
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.data.limits import check_byte_count, check_shape
from ssdesk.data.readers.cells import Cells
from ssdesk.data.readers.typed_records import (
    Batch,
    compute_batch_size,
    convert_library_errors,
    format_value,
    open_typed_records,
)
from ssdesk.data.table import ReadOptions, Source

_MAX_BATCH_BYTES = 16 << 20
_MIN_BATCH_ROWS = 256
# Arrow's cast to string keeps nanoseconds and a float32's shortest digits. Python formats the rest.
_CASTABLE_TYPES = (
    DataType.is_numeric,
    DataType.is_date,
    DataType.is_time,
    DataType.is_timestamp,
    DataType.is_string,
)


class _Shape(NamedTuple):
    header: list[str]
    row_count: int
    batch_size: int


_shape_cache: WeakKeyDictionary[Source, _Shape] = WeakKeyDictionary()


def open_parquet(source: Source, options: ReadOptions, reporter: ProgressReporter) -> Cells:
    def read_cell_batches() -> Generator[Batch]:
        return (_ArrowBatch(source.name, batch) for batch in read_batches(source))

    header, row_count, _ = _measure_shape(source, reporter)
    return open_typed_records(source.name, header, row_count, read_cell_batches, options)


def read_batches(source: Source) -> Generator[RecordBatch]:
    batch_size = _measure_shape(source, NULL_REPORTER).batch_size
    with convert_library_errors(source.name, "Parquet"):
        yield from read_parquet(source.data, batch_size=batch_size)


def _measure_shape(source: Source, reporter: ProgressReporter) -> _Shape:
    """Check the limits in a pass over the rows, since arro3 does not expose the footer's sizes.

    The batches are small: repeated text expands greatly, and a failed allocation aborts arro3.
    """
    if source in _shape_cache:
        return _shape_cache[source]
    row_count = byte_count = max_byte_count = 0
    with convert_library_errors(source.name, "Parquet"):
        batches = read_parquet(source.data, batch_size=_MIN_BATCH_ROWS)
        header = batches.schema.names
        types = enumerate(batches.schema.types)
        dictionary_indices = [index for index, each in types if DataType.is_dictionary(each)]
        for batch in batches:
            reporter.report_progress(row_count / (row_count + 500_000), "Counting the rows")
            decoded = (_decode_dictionary(batch.column(index)) for index in dictionary_indices)
            size = batch.nbytes + sum(array.nbytes for array in decoded)
            row_count, byte_count = row_count + batch.num_rows, byte_count + size
            max_byte_count = max(max_byte_count, size)
            check_shape(source.name, row_count, len(header))
            check_byte_count(source.name, byte_count)
    max_row_count = _MIN_BATCH_ROWS * max(1, _MAX_BATCH_BYTES // (1 + max_byte_count))
    shape = _Shape(header, row_count, min(max_row_count, compute_batch_size(len(header))))
    return _shape_cache.setdefault(source, shape)


def _decode_dictionary(array: Array) -> Array:
    value_type = array.type.value_type if DataType.is_dictionary(array.type) else None
    return array if value_type is None else array.cast(value_type)


@dataclass(frozen=True, eq=False)
class _ArrowBatch:
    source_name: str
    batch: RecordBatch

    def __len__(self) -> int:
        return self.batch.num_rows

    def get_texts(self, index: int) -> list[str]:
        with convert_library_errors(self.source_name, "Parquet"):
            array = _decode_dictionary(self.batch.column(index))
            if any(is_type(array.type) for is_type in _CASTABLE_TYPES):
                return [text or "" for text in array.cast(DataType.string()).to_pylist()]
            return list(map(format_value, array.to_pylist()))

    def get_values(self, index: int) -> list[Any]:
        try:
            return list(_widen_floats(self.batch.column(index)).to_pylist())
        except Exception:  # A date outside the years 1 to 9999 has no Python value.
            return [text or None for text in self.get_texts(index)]

    def get_numbers(self, index: int) -> Floats | None:
        array = self.batch.column(index)
        if not DataType.is_numeric(array.type):
            return None
        array = _widen_floats(array).cast(DataType.float64())
        return np.array(array.to_pylist(), float) if array.null_count else array.to_numpy()


def _widen_floats(array: Array) -> Array:
    """Through text, so that a float32 of 0.1 does not become 0.10000000149."""
    if not DataType.is_float32(array.type):
        return array
    return array.cast(DataType.string()).cast(DataType.float64())
