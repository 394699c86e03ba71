"""Rough-set dependency (Pawlak, 1982): how far a subset of columns determines the class."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Ints

Keys = NDArray[np.unsignedinteger[Any]]


class EquivalenceClasses(NamedTuple):
    """The partition of the rows by their values on some columns. Entries may be empty."""

    sizes: Ints
    majority_counts: Ints  # Rows of the most frequent target class.
    row_count: int


def compute_dependency(partition: EquivalenceClasses) -> float:
    """gamma, Eq. 1 of Alia and Taweel: the fraction of rows in the positive region."""
    return (
        int(partition.sizes.dot(partition.sizes == partition.majority_counts)) / partition.row_count
    )


def compute_discounted_dependency(partition: EquivalenceClasses) -> float:
    """The sum of (majority count - 1) over the row count, so that singletons contribute 0."""
    return (
        int(partition.majority_counts.sum() - np.count_nonzero(partition.sizes))
        / partition.row_count
    )


class RowPartitioner:
    """Partitions the rows by any subset of the discretized columns."""

    def __init__(self, codes: Sequence[Ints], y: Ints) -> None:
        """`codes` holds one array of non-negative integer codes per feature."""
        self.row_count = len(y)
        self._level_counts = [int(column.max()) + 1 for column in codes]
        self._class_count = int(y.max()) + 1
        self._y = y.astype(np.uint32)
        self._class_bits = (self._class_count - 1).bit_length()
        is_32_bit = max(self._level_counts) >> (32 - self._class_bits) == 0
        self._codes: list[Keys] = [
            column.astype(np.uint32 if is_32_bit else np.uint64) for column in codes
        ]

    def compute_partition(self, columns: Sequence[int]) -> EquivalenceClasses:
        keys, key_count = self._compute_keys(columns)
        cell_count = key_count * self._class_count
        if cell_count <= self.row_count:  # A small bincount is faster than a sort.
            keys += self._y * key_count
            contingency = np.bincount(keys, minlength=cell_count).reshape(-1, key_count)
            return EquivalenceClasses(
                np.add.reduce(contingency), np.maximum.reduce(contingency), self.row_count
            )
        keys <<= self._class_bits
        keys |= self._y
        keys.sort()
        starts = _find_run_starts(keys)
        counts = starts[1:] - starts[:-1]
        group_starts = _find_run_starts(keys[starts[:-1]] >> self._class_bits)
        if len(group_starts) == len(starts):
            return EquivalenceClasses(counts, counts, self.row_count)
        edges = starts[group_starts]
        return EquivalenceClasses(
            edges[1:] - edges[:-1], np.maximum.reduceat(counts, group_starts[:-1]), self.row_count
        )

    def _compute_keys(self, columns: Sequence[int]) -> tuple[Keys, int]:
        """Each row's codes as one mixed-radix key, and an exclusive upper bound of the keys."""
        keys: Keys = self._codes[columns[0]].copy()
        key_count = self._level_counts[columns[0]]
        for column in columns[1:]:
            level_count = self._level_counts[column]
            if key_count * level_count >> (32 - self._class_bits) and keys.itemsize == 4:
                keys = keys.astype(np.uint64)
            if key_count * level_count >> (64 - self._class_bits):
                unique_keys, group_ids = np.unique(keys, return_inverse=True)
                keys, key_count = group_ids.astype(np.uint64), len(unique_keys)
                if key_count == self.row_count:  # No column can split the rows further.
                    break
            keys *= level_count
            keys += self._codes[column]
            key_count *= level_count
        return keys, key_count


def _find_run_starts(sorted_values: NDArray[Any]) -> Ints:
    """The start index of each run of equal values, followed by `len(sorted_values)`."""
    is_start = np.empty(len(sorted_values) + 1, dtype=bool)
    is_start[0] = is_start[-1] = True
    np.not_equal(sorted_values[1:], sorted_values[:-1], out=is_start[1:-1])
    return is_start.nonzero()[0]
