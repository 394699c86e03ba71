"""Target leakage: columns that were filled in with the label, and hold a placeholder elsewhere.

Such a column predicts the labelled rows, and says nothing about the others.
"""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from ssdesk.core.arrays import Ints, sample_indices
from ssdesk.data.notices import create_notice
from ssdesk.data.table import Column, Table

LEAKAGE_CODE = "filled_with_label"

_MIN_UNLABELLED_ROWS = 20
_MAX_SAMPLE_SIZE = 3_000
_MAX_UNLABELLED_RATE = 0.03  # Of other values than the placeholder: a few rows may be in progress.
_MIN_RATE_RATIO = 10  # The commonest class's value may equal the placeholder.
_SIGNIFICANCE_LEVEL = 1e-5
_PLACEHOLDERS = frozenset({"", "0", "no", "n", "false", "pending", "open", "new", "todo"})


def exclude_leaking_columns(table: Table, kept_names: Collection[str] = ()) -> Table:
    """Set such features aside, with a notice each, unless they are the only features."""
    if table.target is None:
        return table
    rng, is_unlabelled = np.random.default_rng(0), table.target.is_missing
    labelled, unlabelled = (
        sample_indices(np.flatnonzero(mask), _MAX_SAMPLE_SIZE, rng)
        for mask in (~is_unlabelled, is_unlabelled)
    )
    names = [
        column.name
        for column in table.features
        if column.name not in kept_names and is_filled_with_label(column, labelled, unlabelled)
    ]
    if not 0 < len(names) < len(table.features):
        return table
    columns = tuple(
        replace(column, role="ignored") if column.name in names else column
        for column in table.columns
    )
    notices = (replace(create_notice(LEAKAGE_CODE), column_name=name) for name in names)
    return replace(table, columns=columns, notice_records=(*table.notice_records, *notices))


def is_filled_with_label(column: Column, labelled_indices: Ints, unlabelled_indices: Ints) -> bool:
    if len(unlabelled_indices) < _MIN_UNLABELLED_ROWS or not len(labelled_indices):
        return False
    head = column.values[unlabelled_indices[:_MIN_UNLABELLED_ROWS]]
    if len({value if value == value else None for value in head.tolist()}) > 4:  # NaN counts once.
        return False
    placeholder = np.sort(head)[len(head) // 2]  # The mode, if nearly all values are equal.
    unlabelled, labelled = column.values[unlabelled_indices], column.values[labelled_indices]
    is_placeholder, is_labelled_placeholder = (
        pd.isna(values) if pd.isna(placeholder) else values == placeholder
        for values in (unlabelled, labelled)
    )
    unlabelled_rate, labelled_rate = 1 - is_placeholder.mean(), 1 - is_labelled_placeholder.mean()
    if unlabelled_rate >= min(_MAX_UNLABELLED_RATE, labelled_rate / _MIN_RATE_RATIO):
        return False
    # The hypergeometric probability, which dominates the tail of Fisher's exact test here.
    filled_count, total_count = (
        round(labelled_rate * len(labelled)),
        len(labelled) + len(unlabelled),
    )
    total_filled_count = filled_count + int(np.count_nonzero(~is_placeholder))
    log_p_value = _compute_log_binomial(len(labelled), filled_count)
    log_p_value += _compute_log_binomial(len(unlabelled), total_filled_count - filled_count)
    log_p_value -= _compute_log_binomial(total_count, total_filled_count)
    if log_p_value > math.log(_SIGNIFICANCE_LEVEL):
        return False
    # One value against another may instead be two sites, of which one is labelled.
    placeholder_text = column.format_cell(unlabelled_indices[is_placeholder.argmax()])
    return len(pd.unique(labelled)) > 1 or placeholder_text.casefold() in _PLACEHOLDERS


def _compute_log_binomial(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
