"""Group-by sums, counts and ranks on integer codes of classes, clusters or levels."""

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csc_array

from ssdesk.core.arrays import Ints


def build_membership_matrix(
    group_ids: Ints, group_count: int, dtype: DTypeLike = np.float64
) -> csc_array:
    """Build the sparse (group_count, n) indicator matrix, whose product sums rows by group."""
    row_count = len(group_ids)
    ones, offsets = np.ones(row_count, dtype), np.arange(row_count + 1)
    return csc_array((ones, group_ids, offsets), shape=(group_count, row_count))


def count_pairs(row_codes: Ints, column_codes: Ints, shape: tuple[int, int]) -> Ints:
    """Build the contingency table of `row_codes` by `column_codes`."""
    flat_indices = row_codes * shape[1] + column_codes
    return np.bincount(flat_indices, minlength=shape[0] * shape[1]).reshape(shape)


def rank_within_groups(sorted_group_ids: Ints) -> Ints:
    """Return each row's zero-based rank within its group."""
    return np.arange(len(sorted_group_ids)) - np.searchsorted(sorted_group_ids, sorted_group_ids)
