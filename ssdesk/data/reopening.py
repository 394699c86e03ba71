"""Read an export's added columns back: which class cells are labels, predictions or corrections.

A class cell is *filled* if the export made it equal to `ssdesk_label`. A filled cell that still
equals a prediction is no label, and one that differs was changed by a person.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ssdesk.core.arrays import Bools
from ssdesk.data.roles import is_added_column
from ssdesk.data.table import ADDED_PREFIX, LABEL_COLUMN, STATUS_COLUMN, Column
from ssdesk.data.type_inference.spellings import match_spellings, recode_levels

# "yes" or "no" per row. Exported only if `infer_is_filled` would be wrong.
FILLED_COLUMN = f"{ADDED_PREFIX}filled"


def infer_is_filled(equals_label: Bools, is_predicted: Bools, is_unsure: Bools) -> bool:
    """Whether most predictions are in the class column. People work on the unsure rows first."""
    mask = is_predicted if is_predicted.any() else is_unsure
    return bool(2 * np.count_nonzero(equals_label & mask) > np.count_nonzero(mask))


def find_filled_column(columns: Sequence[Column]) -> Column | None:
    """The last column that holds an export's predictions."""
    added = _get_added_columns(columns)
    if not added:
        return None
    for column in reversed(columns):
        if not is_added_column(column.name) and column.kind != "date":
            equals_label = _compare_with_labels(column, added[LABEL_COLUMN])
            if (equals_label & _find_filled_rows(equals_label, added)).any():
                return column
    return None


def separate_exported_labels(
    columns: Sequence[Column],
) -> tuple[tuple[Column, ...], tuple[tuple[int, str], ...], int]:
    """Remove what an export wrote from a freshly read target.

    Returns the columns, the (row index, class) of reviewed and corrected rows, and the number of
    predictions that were removed.
    """
    added = _get_added_columns(columns)
    if not added:
        return tuple(columns), (), 0
    labels, statuses = added[LABEL_COLUMN], added[STATUS_COLUMN]
    is_reviewed = _has_level(statuses, "reviewed") & ~labels.is_missing
    target = next((column for column in columns if column.role == "target"), None)
    if target is None or is_added_column(target.name):
        return tuple(columns), tuple(_list_cells(labels, is_reviewed)), 0
    equals_label = _compare_with_labels(target, labels)
    # A row without a status was added after the export.
    is_filled = _find_filled_rows(equals_label, added) & ~statuses.is_missing
    is_filled &= ~_has_level(statuses, "respelled")
    is_typed = is_filled & ~target.is_missing & (is_reviewed | ~equals_label)
    reviewed = _list_cells(labels, is_reviewed & ~is_filled) + _list_cells(target, is_typed)
    is_removed = is_filled & ~target.is_missing & ~_has_level(statuses, "given")
    if is_removed.any():
        cleared = _clear_cells(target, is_removed)
        columns = [cleared if column is target else column for column in columns]
    return tuple(columns), tuple(sorted(reviewed)), int(np.count_nonzero(is_removed & ~is_typed))


def _get_added_columns(columns: Sequence[Column]) -> dict[str, Column]:
    """Empty unless there are labels and statuses."""
    added = {each.name: each for each in columns if is_added_column(each.name) and each.levels}
    return added if {LABEL_COLUMN, STATUS_COLUMN} <= added.keys() else {}


def _find_filled_rows(equals_label: Bools, added: Mapping[str, Column]) -> Bools:
    if FILLED_COLUMN in added:
        return _has_level(added[FILLED_COLUMN], "yes")
    masks = (_has_level(added[STATUS_COLUMN], status) for status in ("predicted", "unsure"))
    return np.full(len(equals_label), infer_is_filled(equals_label, *masks))


def _has_level(column: Column, level: str) -> Bools:
    is_level: Bools = np.array([*(each == level for each in column.levels), False])
    return np.asarray(is_level[column.values])


def _compare_with_labels(column: Column, labels: Column) -> Bools:
    """The rows in which `column` has the class of `labels`."""
    if column.kind == "number":
        numbers = [*map(_parse_integer, labels.levels), np.nan]
        return np.asarray(np.array(numbers)[labels.values] == column.values)
    codes = {level: code for code, level in enumerate(column.levels)}
    # The reader merges rare spellings in each column separately.
    matches = match_spellings(labels.levels, column.levels, match_codes=True)
    label_codes = [codes.get(matches.get(level, level), -2) for level in labels.levels]
    return np.asarray(np.array([*label_codes, -2])[labels.values] == column.values)


def _parse_integer(text: str) -> float:
    return float(text) if text.removeprefix("-").isdecimal() else np.nan


def _list_cells(column: Column, mask: Bools) -> list[tuple[int, str]]:
    return [(row, column.format_cell(row)) for row in np.flatnonzero(mask).tolist()]


def _clear_cells(column: Column, mask: Bools) -> Column:
    codes = np.where(mask, -1, column.values)
    counts = np.bincount(codes + 1, minlength=len(column.levels) + 1)[1:]
    unused_levels = [level for level, count in zip(column.levels, counts, strict=True) if not count]
    values, levels = recode_levels(codes, column.levels, dict.fromkeys(unused_levels))
    respelled_rows = column.respelled_rows
    if respelled_rows is not None:
        respelled_rows = respelled_rows[~mask[respelled_rows]]
    return replace(column, values=values, levels=levels, respelled_rows=respelled_rows)
