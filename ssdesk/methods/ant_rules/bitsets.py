"""Row sets as packed bitsets, and rule antecedents as padded paths of term indices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ssdesk.core.arrays import Bools, Ints

Bitsets = NDArray[np.uint64]  # (sets, words)

# Pads a path. It indexes the last row of a term matrix, which is true for every table row.
NO_TERM = -1


def pack_bits(masks: Bools) -> Bitsets:
    packed = np.zeros((len(masks), -(-masks.shape[1] // 64) * 8), dtype=np.uint8)
    packed[:, : -(-masks.shape[1] // 8)] = np.packbits(masks, axis=1)
    return packed.view(np.uint64)


def unpack_bits(bits: Bitsets, row_count: int) -> Bools:
    return np.unpackbits(bits.view(np.uint8), axis=-1, count=row_count).view(bool)


def count_bits(bits: Bitsets) -> NDArray[Any]:
    """The population count of each bitset."""
    return np.asarray(np.bitwise_count(bits).sum(axis=-1, dtype=np.int32))


def compute_coverage(term_bits: Bitsets, paths: Ints) -> Bitsets:
    """For each path, the bitset of the rows that satisfy all its terms."""
    coverage = term_bits[paths[:, 0]]
    for terms in paths.T[1:]:
        coverage &= term_bits[terms]
    return coverage


def stack_paths(groups: list[Ints]) -> Ints:
    """Concatenate arrays of paths, padded with NO_TERM to the longest."""
    paths = np.full((sum(map(len, groups)), max(group.shape[1] for group in groups)), NO_TERM)
    start = 0
    for group in groups:
        paths[start : start + len(group), : group.shape[1]] = group
        start += len(group)
    return paths


def find_first_occurrences(array: NDArray[Any]) -> Ints:
    """The index of the first occurrence of each distinct row of `array`, ascending."""
    row_dtype = np.dtype((np.void, array.shape[1] * array.itemsize))
    keys = np.ascontiguousarray(array).view(row_dtype).ravel()
    return np.sort(np.unique(keys, return_index=True)[1])


def find_distinct_paths(paths: Ints) -> Ints:
    """The index of the first path with each set of terms, ascending."""
    return find_first_occurrences(np.sort(paths, axis=1))


def count_terms(paths: Ints) -> Ints:
    term_counts: Ints = (paths != NO_TERM).sum(axis=1)
    return term_counts


def subsample_evenly(array: Ints, max_count: int) -> Ints:
    """At most `max_count` evenly spaced elements of `array`."""
    return (
        array if len(array) <= max_count else array[np.arange(max_count) * len(array) // max_count]
    )


def expand_prefixes(paths: Ints) -> Ints:
    """Every prefix of each path, itself included, shortest first. Duplicates are kept."""
    lengths = count_terms(paths)
    return stack_paths([paths[lengths > step, : step + 1] for step in range(paths.shape[1])])
