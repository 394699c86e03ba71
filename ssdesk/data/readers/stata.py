"""Read Stata's .dta with pandas. A value that has a value label is read as that label."""

import io
import struct
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ssdesk.core.arrays import Floats
from ssdesk.data.limits import check_shape
from ssdesk.data.readers.cells import Cells
from ssdesk.data.readers.typed_records import (
    Batch,
    compute_batch_size,
    convert_library_errors,
    format_value,
    open_typed_records,
)
from ssdesk.data.table import ReadOptions, Source

_MAP = b"</timestamp></header><map>"  # Precedes the offset of each section.


def open_stata(source: Source, options: ReadOptions) -> Cells:
    def create_reader() -> Any:
        # pandas' own conversion refuses two codes with the same label, which Stata allows.
        return pd.read_stata(io.BytesIO(source.data), iterator=True, convert_categoricals=False)

    with convert_library_errors(source.name, "Stata"), create_reader() as reader:
        header = list(reader.variable_labels())
        row_count, label_set_names = _parse_descriptors(source.data)
        check_shape(source.name, row_count, len(header))
        label_sets = reader.value_labels()
    labels = [label_sets.get(name, {}) for name in label_set_names]

    def read_batches() -> Generator[Batch]:
        batch_size = compute_batch_size(len(header))
        with convert_library_errors(source.name, "Stata"), create_reader() as reader:
            for _ in range(0, row_count, batch_size):
                yield _FrameBatch(reader.read(batch_size), labels)
                reader.value_labels()  # Until then, pandas loads all long strings at each read.

    return open_typed_records(source.name, header, row_count, read_batches, options)


def _parse_descriptors(data: bytes) -> tuple[int, list[str]]:
    """The row count and the name of each column's label set, which pandas does not expose."""
    if data.startswith(b"<stata_dta>"):  # From release 117, each field is between XML tags.
        release, byte_order = int(data[28:31]), ">" if data[52:55] == b"MSF" else "<"
        counts = {117: "H7xI", 118: "H7xQ"}.get(release, "I7xQ")
        column_count, row_count = struct.unpack_from(byte_order + counts, data, 70)
        section_offsets = struct.unpack_from(f"{byte_order}14Q", data, data.index(_MAP) + len(_MAP))
        start = section_offsets[6] + len(b"<value_label_names>")
        name_size = 33 if release == 117 else 129
    else:
        release, byte_order = data[0], ">" if data[1] == 1 else "<"
        counts = byte_order + ("4xHI" if release > 102 else "4xHH")
        column_count, row_count = struct.unpack_from(counts, data)
        name_size = 33 if release > 108 else 9
        format_size = 49 if release > 113 else 12 if release > 104 else 7
        # The dataset's label and time stamp, then the types, names, sort order and formats.
        start = struct.calcsize(counts) + (81 if release > 105 else 32) + 18 * (release > 104)
        start += column_count * (1 + name_size + 2 + format_size) + 2
    names = struct.unpack_from(f"{name_size}s" * column_count, data, start)
    encoding = "utf-8" if release > 117 else "latin-1"
    return row_count, [name.partition(b"\0")[0].decode(encoding, "replace") for name in names]


@dataclass(frozen=True, eq=False)
class _FrameBatch:
    frame: pd.DataFrame
    labels: Sequence[Mapping[int, str]]  # By column.

    def __len__(self) -> int:
        return len(self.frame)

    def get_texts(self, index: int) -> list[str]:
        values = self.get_values(index)
        return values if set(map(type, values)) == {str} else list(map(format_value, values))

    def get_values(self, index: int) -> list[Any]:
        column = self.frame.iloc[:, index]
        if column.dtype.kind == "M":
            times = column.to_numpy("datetime64[us]")
            has_times = (times > times.astype("datetime64[D]")).any()
            values = (times if has_times else times.astype("datetime64[D]")).tolist()
        elif column.dtype.kind in "iuf":
            # pandas makes floats of integers in each batch that has a missing value.
            values = [
                None if number != number else int(number) if _is_integer(number) else number
                for number in self._get_floats(index).tolist()
            ]
        else:
            values = column.tolist()
        labels = self.labels[index]
        return [labels.get(value, value) for value in values] if labels else list(values)

    def get_numbers(self, index: int) -> Floats | None:
        is_numeric = self.frame.iloc[:, index].dtype.kind in "iuf" and not self.labels[index]
        return self._get_floats(index) if is_numeric else None

    def _get_floats(self, index: int) -> Floats:
        """A float32 is converted through text, so that 0.1 does not become 0.10000000149."""
        numbers = self.frame.iloc[:, index].to_numpy()
        return np.array(numbers.astype(str) if numbers.dtype == np.float32 else numbers, float)


def _is_integer(number: float) -> bool:
    return number.is_integer() and abs(number) < 1 << 53
