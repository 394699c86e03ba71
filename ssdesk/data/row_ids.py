"""Stable row ids, and sets of them as bitmaps.

A row's id is `source_index << 32 | record_number`, where the record number counts from 1 at the
start of the file or sheet, header and skipped records included. An id therefore depends neither on
later sources nor on which records are rows, and a table's ids ascend with its row indices.
"""

import hashlib
from collections.abc import Callable
from functools import cached_property
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.serialization import serializable, stored

type Ids = NDArray[np.int64]
type Bitmap = NDArray[np.uint8]

_SOURCE_SHIFT = 32
_RECORD_MASK = (1 << _SOURCE_SHIFT) - 1


@serializable("row-ids", eq=False)
class RowIds:
    """A set of row ids, in 125 kB per million records."""

    # Per source, packed bits indexed by record number, up to the last one that is set.
    bitmaps: tuple[NDArray[np.uint8], ...] = stored("bitmaps", repr=False)

    @classmethod
    def from_array(cls, ids: Ids) -> RowIds:
        source_indices = ids >> _SOURCE_SHIFT
        bitmaps = []
        for source_index in range(1 + source_indices.max(initial=-1)):
            record_numbers = ids[source_indices == source_index] & _RECORD_MASK
            bits = np.zeros(1 + record_numbers.max(initial=-1), dtype=bool)
            bits[record_numbers] = True
            bitmaps.append(np.packbits(bits))
        return cls(tuple(bitmaps))

    def to_array(self) -> Ids:
        """The ids in ascending order."""
        parts = (
            np.flatnonzero(np.unpackbits(bitmap).view(bool)) + (source_index << _SOURCE_SHIFT)
            for source_index, bitmap in enumerate(self.bitmaps)
        )
        return np.concatenate([np.empty(0, np.int64), *parts])

    def find_indices(self, ids: Ids | list[int]) -> NDArray[np.intp]:
        """The index of each of `ids` in `to_array()`, or -1 if it is not in the set."""
        if not len(ids):
            return np.empty(0, np.intp)
        own_ids = np.append(self.to_array(), np.iinfo(np.int64).max)
        indices = np.searchsorted(own_ids, ids)
        return np.where(own_ids[indices] == ids, indices, -1)

    @cached_property
    def checksums(self) -> tuple[str, ...]:
        return tuple(hashlib.sha256(bitmap.tobytes()).hexdigest() for bitmap in self.bitmaps)

    def __or__(self, other: RowIds) -> RowIds:
        return self._combine_bitmaps(other, np.bitwise_or)

    def __and__(self, other: RowIds) -> RowIds:
        return self._combine_bitmaps(other, np.bitwise_and)

    def __sub__(self, other: RowIds) -> RowIds:
        return self._combine_bitmaps(other, lambda first, second: first & ~second)

    def _combine_bitmaps(
        self, other: RowIds, combine: Callable[[Bitmap, Bitmap], Bitmap]
    ) -> RowIds:
        """The result has no trailing zeros, like that of `from_array`."""
        bitmaps = []
        for pair in zip_longest(self.bitmaps, other.bitmaps, fillvalue=np.empty(0, np.uint8)):
            size = max(map(len, pair))
            bitmap = combine(*(np.pad(each, (0, size - len(each))) for each in pair))
            bitmaps.append(np.frombuffer(bitmap.tobytes().rstrip(b"\0"), np.uint8))
        while bitmaps and not len(bitmaps[-1]):
            bitmaps.pop()
        return RowIds(tuple(bitmaps))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RowIds) and self.checksums == other.checksums

    def __hash__(self) -> int:
        return hash(self.checksums)
