"""Finding a file's rows in a table by their cells, since neither has the other's row numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ssdesk.core.arrays import Bools, Ints
from ssdesk.core.progress import ProgressReporter
from ssdesk.data.roles import is_added_column
from ssdesk.data.table import Column, Table

_MAX_COMPARED_LENGTH = 1_000
_MIN_FOUND_FRACTION = 0.9  # Of a column's cells. With fewer, a spreadsheet has rewritten it.
_MIN_ALIGNED_FRACTION = 0.9


def compute_row_keys(
    columns: Sequence[NDArray[Any]], row_count: int, reporter: ProgressReporter
) -> Ints:
    """Per row, a number below `row_count` that is the same for rows with equal values."""
    keys = np.zeros(row_count, np.int64)
    for index, values in enumerate(columns):
        reporter.report_progress(index / len(columns), "Comparing rows")
        keys = pd.factorize(keys * (row_count + 1) + pd.factorize(values)[0] + 1)[0]
    return keys


def pair_equal_keys(old_keys: Ints, new_keys: Ints) -> Ints:
    """Per new key, the index of an equal old key, or -1. Each old key is used once, in order."""
    stride = len(old_keys) + len(new_keys)
    old_ids, new_ids = (
        keys * stride + pd.Series(keys).groupby(keys).cumcount().to_numpy()
        for keys in (old_keys, new_keys)
    )
    return np.asarray(pd.Index(old_ids).get_indexer(new_ids))


def match_exported_rows(
    table: Table, file_table: Table, is_given: tuple[Bools, Bools], reporter: ProgressReporter
) -> Ints:
    """Per row of an export of `table`, which may be sorted or filtered, its index, or -1.

    `is_given` has a mask for each table. It tells apart rows whose other cells are equal.
    """
    old_count, new_count = table.row_count, file_table.row_count
    pairs = [
        (column, file_table.get_column(column.name))
        for column in table.columns
        if column.name in file_table.columns_by_name
        and column is not table.target
        and not is_added_column(column.name)
    ]
    columns = []
    for index, pair in enumerate(pairs):
        reporter.report_progress(index / len(pairs) / 2, "Comparing rows")
        codes = _encode_column_pair(*pair)
        if np.isin(codes[old_count:], codes[:old_count]).mean() >= _MIN_FOUND_FRACTION:
            columns.append(codes)
    if 2 * len(columns) < max(1, len(pairs)):
        return np.full(new_count, -1)
    keys = compute_row_keys(columns, old_count + new_count, reporter.create_subrange(0.5, 1))
    old_keys, new_keys = np.split(keys, [old_count])
    if new_count <= old_count:
        is_aligned = old_keys[:new_count] == new_keys
        is_edited = ~np.isin(new_keys, old_keys)  # Unlike any row, so it was not moved.
        if is_aligned.mean() >= _MIN_ALIGNED_FRACTION and (is_aligned | is_edited).all():
            is_aligned &= is_given[0][:new_count] | ~is_given[1]
            if (is_aligned | is_edited).all():
                return np.arange(new_count)
    row_indices = pair_equal_keys(2 * old_keys + is_given[0], 2 * new_keys + is_given[1])
    is_unpaired = row_indices < 0
    free_indices = np.setdiff1d(np.arange(old_count), row_indices)
    paired = pair_equal_keys(old_keys[free_indices], new_keys[is_unpaired])
    row_indices[is_unpaired] = np.append(free_indices, -1)[paired]
    return row_indices


def normalize_cell(text: str) -> str:
    """Spreadsheets rewrite line breaks and truncate long text, and the reader merges spellings."""
    return "".join(text[: 2 * _MAX_COMPARED_LENGTH].casefold().split())[:_MAX_COMPARED_LENGTH]


def _encode_column_pair(first: Column, second: Column) -> Ints:
    """A code per cell of `first`, then of `second`, that is the same for equal cells."""
    if first.kind == second.kind and first.kind in ("number", "date"):
        return np.asarray(pd.factorize(np.concatenate([first.values, second.values]))[0])
    if not (first.levels and second.levels):
        return np.repeat([0, 1], [len(first.values), len(second.values)])
    codes: dict[str, int] = {}
    parts = []
    for column in (first, second):
        lookup = [codes.setdefault(normalize_cell(level), len(codes)) for level in column.levels]
        parts.append(np.array([*lookup, -1])[column.values])
    return np.concatenate(parts)
