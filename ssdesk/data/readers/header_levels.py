"""Headers of two rows, in which the upper row names groups of columns or a survey's questions."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from ssdesk.data.readers.cells import Row
from ssdesk.data.readers.row_profile import (
    RowProfile,
    count_filled,
    get_cell,
    is_comment,
    is_units_row,
)
from ssdesk.data.roles import is_added_column
from ssdesk.data.type_inference.conventions import SURVEY_SUBHEADER, TARGET_WORD

_LEVEL_SEPARATOR = " - "
_MAX_GROUP_WORDS = 4  # A longer text above unique names is more likely to be a title.


def combine_header_levels(
    rows: Sequence[Row], header_index: int, profile: RowProfile, may_extend_upward: bool
) -> tuple[int, Row] | None:
    """The index of the upper row and the combined names, if `header_index` is one of two levels."""
    indices = [header_index, header_index - 1][: 1 + may_extend_upward]
    for index in (index for index in indices if 0 <= index < len(rows) - 2):
        width = max(len(rows[index]), len(rows[index + 1]))
        upper, lower = (row + [""] * (width - len(row)) for row in rows[index : index + 2])
        if is_comment(upper) or not any(upper) or not any(lower):
            continue
        if _is_survey_subheader(upper, lower, rows[index + 2 :], profile):
            lower = ["" if _is_response_type(text) else text for text in lower]
            return index, _join_levels(_spread_groups(upper, lower, width), lower)
        if index == header_index and not _is_second_level(upper, lower, profile):
            continue
        if names := _combine_groups(upper, lower, is_established=index == header_index):
            return index, names
    return None


def _is_response_type(text: str) -> bool:
    return text.lower().endswith("response") and SURVEY_SUBHEADER.fullmatch(text) is not None


def _is_survey_subheader(upper: Row, lower: Row, body: Sequence[Row], profile: RowProfile) -> bool:
    indices = [index for index, text in enumerate(lower) if SURVEY_SUBHEADER.fullmatch(text)]
    has_ids = bool(upper[0]) and not lower[0] and profile.used_indices[:1] == [0]
    return (
        count_filled(upper) > 1
        and len(indices) >= 2 - has_ids
        and not any(get_cell(row, indices[0]) == lower[indices[0]] for row in body)
    )


def _is_second_level(upper: Row, lower: Row, profile: RowProfile) -> bool:
    """Whether `lower` is no data, and the header `upper` needs it to tell its columns apart."""
    names = [get_cell(upper, index) for index in profile.used_indices[1:]]
    return (
        (not all(names) or len(set(names)) < len(names))
        and not profile.count_votes(lower)[0]
        and profile.count_values(lower)[1] > 1
        and not profile.has_only_placeholders(lower)
        and not (is_units_row(lower, profile) and len(set(names)) == len(names))
    )


def _combine_groups(upper: Row, lower: Row, is_established: bool) -> Row | None:
    """None if `upper` may be a title or metadata, unless `is_established` rules that out."""
    if any(text.endswith(":") for text in upper):
        return None
    first_index = next(index for index, text in enumerate(upper) if text)
    spans = [len(list(run)) for text, run in groupby(_spread_groups(upper, lower)) if text]
    groups = _spread_groups(upper, lower, max(spans[:-1], default=0))
    names = _join_levels(groups, lower)
    if _count_duplicates(names):
        return names if is_established else None
    group_sizes = Counter(group for group, name in zip(groups, lower, strict=True) if name)
    del group_sizes[""]
    is_grouping = (
        bool(group_sizes)
        and count_filled(upper) > 1
        and min(group_sizes.values()) > 1
        and all(len(group.split()) <= _MAX_GROUP_WORDS for group in group_sizes)
        and (first_index > 0 or not any(map(str.isdigit, "".join(upper))))
    )
    is_needed = _count_duplicates(lower) and max(group_sizes.values(), default=0) > 1
    return names if is_established or is_needed or is_grouping else None


def _spread_groups(upper: Row, lower: Row, last_span: int = 0) -> Row:
    """Each column's group: a merged cell has its text only in its first column.

    Nothing marks the end of the last group. Unless `last_span` is 0 or 1, it has that many columns,
    and after them only names that another group has too.
    """
    counts, groups = Counter(lower), []
    last_index = max(index for index, text in enumerate(upper) if text)
    group = ""
    for index, (text, name) in enumerate(zip(upper, lower, strict=True)):
        is_outside = last_span > 1 and index >= last_index + last_span
        is_class = TARGET_WORD.fullmatch(name.lower()) or name.lower() == "category"
        if is_added_column(name) or not name or (counts[name] == 1 and (is_outside or is_class)):
            group = ""
        group = text or group
        groups.append(group)
    return groups


def _join_levels(groups: Row, names: Row) -> Row:
    pairs = zip(groups, names, strict=True)
    return [_LEVEL_SEPARATOR.join(dict.fromkeys(filter(None, pair))) for pair in pairs]


def _count_duplicates(names: Row) -> int:
    return count_filled(names) - len(set(filter(None, names)))
