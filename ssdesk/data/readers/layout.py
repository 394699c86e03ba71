"""Header detection: locate the header and the first record among a source's first rows."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from ssdesk.core.errors import UserError
from ssdesk.data.notices import Notice, create_notice
from ssdesk.data.readers.cells import ColumnDeclaration, Row
from ssdesk.data.readers.header_levels import combine_header_levels
from ssdesk.data.readers.orange import check_type_row, find_metadata_rows, parse_flagged_names
from ssdesk.data.readers.row_profile import RowProfile, count_filled, get_cell, is_comment
from ssdesk.data.table import ReadOptions, SourceLayout
from ssdesk.data.type_inference.missing_values import is_missing_number
from ssdesk.data.type_inference.numeric import infer_decimal_mark, is_number

_MAX_PREAMBLE_ROWS = 100
_COMMON_NAMES = frozenset({"class", "label", "target", "id", "name"})


@dataclass(frozen=True)
class HeaderLayout:
    header: Row  # Unstripped. Empty if the source has no header.
    header_row: int  # As in ReadOptions.
    record_start: int  # The index of the first record in `head_rows`.
    declarations: Mapping[int, ColumnDeclaration]
    profile: RowProfile
    notices: Sequence[Notice]


def find_layout(
    name: str,
    head_rows: Sequence[Row],
    row_numbers: Sequence[int],
    header_row: int | None,
    applies_conventions: bool = True,
) -> HeaderLayout:
    """`head_rows` are the unstripped first rows; `row_numbers` are their 1-based numbers."""
    rows = _strip_rows(head_rows)
    if not header_row and not any(map(any, rows)):
        raise UserError(f"{name} is empty.", "Choose a file that holds a table.")
    if header_row:
        if header_row not in row_numbers or not any(rows[row_numbers.index(header_row)]):
            raise UserError(
                f"Row {header_row:,} of {name} holds no column names.",
                "Choose another header row, or 0 for none.",
                read_option="header_row",
            )
        header_index: int | None = row_numbers.index(header_row)
    profile = RowProfile(rows[header_index:] if header_row else rows, applies_conventions)
    if not header_row:
        header_index = None if header_row == 0 else _find_header(name, rows, row_numbers, profile)
    notices = []
    declarations: Mapping[int, ColumnDeclaration]
    if header_index is None:
        record_start = start = next(
            i for i, row in enumerate(rows) if _is_table_start(row, profile, rows)
        )
        header, declarations = [], {}
        if header_row is None:
            notices.append(create_notice("no_header"))
    else:
        start, record_start = header_index, header_index + 1
        header = _merge_header_rows(head_rows, header_index, profile)
        declarations, count = _parse_metadata_rows(name, rows[record_start:], applies_conventions)
        record_start += count
        if not declarations:
            declarations = parse_flagged_names(rows[header_index])
        if (
            applies_conventions
            and not declarations
            and (levels := combine_header_levels(rows, header_index, profile, not header_row))
        ):
            start, header = levels
            record_start = start + 2
            header_index = header_index if header_row else start + 1
            upper, lower = row_numbers[start], row_numbers[start + 1]
            notices.append(
                create_notice("two_level_header", upper_row_number=upper, lower_row_number=lower)
            )
    if not header_row and (preamble_count := sum(map(any, rows[:start]))):
        notices.append(
            create_notice(
                "skipped_preamble", row_count=preamble_count, row_number=row_numbers[start]
            )
        )
    header_number = 0 if header_index is None else row_numbers[header_index]
    return HeaderLayout(header, header_number, record_start, declarations, profile, notices)


def apply_stored_layout(
    name: str, head_rows: Sequence[Row], row_numbers: Sequence[int], stored_layout: SourceLayout
) -> HeaderLayout:
    """The counterpart of `find_layout` for a table that was read before."""
    record_start = bisect_left(row_numbers, stored_layout.first_row)
    declarations: dict[int, ColumnDeclaration] = {}
    rows = _strip_rows(head_rows[:record_start])
    header, header_row = list(stored_layout.header), stored_layout.header_row
    if header_row and (index := bisect_left(row_numbers, header_row)) < record_start:
        declarations, _ = find_metadata_rows(rows[index + 1 :], _is_tab_file(name))
        declarations = declarations or parse_flagged_names(rows[index])
    return HeaderLayout(header, header_row, record_start, declarations, RowProfile([]), [])


def _strip_rows(rows: Sequence[Row]) -> list[Row]:
    return [list(map(str.strip, row)) for row in rows]


def _is_tab_file(name: str) -> bool:
    return name.lower().endswith(".tab")


def _parse_metadata_rows(
    name: str, rows: Sequence[Row], applies_conventions: bool
) -> tuple[Mapping[int, ColumnDeclaration], int]:
    """Orange's rows of types and flags, and their count. Only conventions allow empty rows."""
    if applies_conventions:
        return find_metadata_rows(rows, _is_tab_file(name))
    return find_metadata_rows(rows[:2], _is_tab_file(name)) if rows and any(rows[0]) else ({}, 0)


def _is_table_start(row: Row, profile: RowProfile, rows: Sequence[Row]) -> bool:
    if not any(row) or is_comment(row):
        return any(row) and all(is_comment(other) or not any(other) for other in rows)
    data_votes, header_votes = profile.count_votes(row)
    return (
        data_votes > header_votes
        or count_filled(row) >= profile.median_filled_count
        or profile.has_only_placeholders(row)
    )


def _find_header(
    name: str, rows: Sequence[Row], row_numbers: Sequence[int], profile: RowProfile
) -> int | None:
    if _parse_metadata_rows(name, rows[1:], profile.applies_conventions)[0]:
        return 0
    index = _find_best_header(rows, profile)
    if profile.applies_conventions:
        _check_orange_header(name, rows, row_numbers, index or 0)
    if index is None or index + 1 == len(rows):
        return index
    return index + 1 if _is_lower_header(rows[index + 1], rows[index], profile) else index


def _check_orange_header(
    name: str, rows: Sequence[Row], row_numbers: Sequence[int], header_index: int
) -> None:
    """The best header may be the row of names, or the row of types below it."""
    if find_metadata_rows(rows[header_index + 1 :], _is_tab_file(name))[0]:
        return
    indices = (index for index in range(max(1, header_index), len(rows)) if any(rows[index]))
    for index in islice(indices, 2 if header_index else 1):
        check_type_row(name, rows[index:], row_numbers[index], _is_tab_file(name))


def _find_best_header(rows: Sequence[Row], profile: RowProfile) -> int | None:
    """The index of the best-scoring header candidate that precedes three rows of data."""
    has_evidence = bool(profile.value_indices or profile.categories)
    min_score = max(
        1.5 if len(profile.used_indices) > 1 else 0.5, profile.median_filled_count / 2 - 0.5
    )
    best_index, best_score, data_row_count = None, 0.0, 0
    for index, row in enumerate(rows[:_MAX_PREAMBLE_ROWS]):
        if (score := _score_header(row, profile)) < min_score:
            continue
        data_votes, header_votes = (
            (1, 0) if profile.has_only_placeholders(row) else profile.count_votes(row)
        )
        if data_row_count:  # Metadata such as "Rows, 24" may precede the header.
            value_count, word_count = profile.count_values(row)
            if data_votes <= header_votes and word_count > value_count and score > best_score:
                best_index, best_score, data_row_count = index, score, 0
        elif data_votes <= header_votes or _has_numeric_names(rows, index, profile):
            follows_empty_row = (
                index > 0 and not any(rows[index - 1]) and _is_likely_header(row, profile)
            )
            if score > best_score or (score == best_score and follows_empty_row):
                best_index, best_score = index, score
            if not has_evidence and score >= profile.median_filled_count:
                break
            continue
        data_row_count += data_votes > header_votes and 4 * score >= 3 * profile.median_filled_count
        if data_row_count == 3:
            break
    return best_index


def _is_likely_header(row: Row, profile: RowProfile) -> bool:
    """One rare category is insufficient evidence to prefer `row` to a header above it."""
    return profile.count_votes(row)[1] > 1 or not _COMMON_NAMES.isdisjoint(map(str.lower, row))


def _is_lower_header(row: Row, upper_row: Row, profile: RowProfile) -> bool:
    """Whether `row` names the columns, and `upper_row` only names groups of them."""
    names_extra_column = any(
        get_cell(row, index) and not get_cell(upper_row, index)
        for index in profile.used_indices[1:]
    )
    is_data = profile.count_votes(row)[0] or profile.has_only_placeholders(row)
    return names_extra_column and not is_data and profile.count_values(row)[1] > 1


def _score_header(row: Row, profile: RowProfile) -> float:
    """The count of columns that `row` could name, minus 0.5 if it resembles a note."""
    if not any(row):
        return 0
    is_named = [bool(get_cell(row, index)) for index in profile.used_indices] or [
        True
    ] * count_filled(row)
    has_row_names = len(is_named) > 1 and not is_named[0] and all(is_named[1:])
    is_note = is_comment(row) or (
        any(row[profile.median_length :]) and len(profile.used_indices) > 1
    )
    names_empty_column = count_filled(row[: profile.median_length]) > sum(is_named)
    return sum(is_named) + has_row_names + names_empty_column / 4 - is_note / 2


def _has_numeric_names(rows: Sequence[Row], index: int, profile: RowProfile) -> bool:
    """Whether the row is a series (years, wavelengths, 0, 1, 2), or numbers and a usual name."""
    row = rows[index]
    if any(
        get_cell(row, column) in categories for column, categories in profile.categories.items()
    ):
        return False
    candidate_names = [get_cell(row, column) for column in profile.value_indices]
    if any(
        text.isalpha() and len(text) > 1 and not is_missing_number(text) for text in candidate_names
    ):
        return True
    if not _COMMON_NAMES.isdisjoint(map(str.lower, row)):
        return True
    return _is_series(row, profile) and not any(
        _is_series(later_row, profile) for later_row in rows[index + 1 : index + 4]
    )


def _is_series(row: Row, profile: RowProfile) -> bool:
    texts = [
        text for column in profile.value_indices if profile.is_value(text := get_cell(row, column))
    ]
    if not all(text.replace(".", "", 1).isdecimal() for text in texts):
        return len(set(texts)) == len(texts) > 1 and not any(map(is_number, texts))  # Dates.
    values = [float(text) for text in texts]
    steps = {later - value for value, later in pairwise(values)}
    if values and all(1900 <= value <= 2100 and value.is_integer() for value in values):
        return 0 not in steps
    return len(values) > 2 and min(steps) > 0 and (len(steps) == 1 or len(values) > 7)


def _merge_header_rows(head_rows: Sequence[Row], index: int, profile: RowProfile) -> Row:
    """In a two-row header, a vertically merged cell has its text in the upper row."""
    upper_row = head_rows[index - 1] if index and count_filled(head_rows[index - 1]) > 1 else []
    used_indices = set(profile.used_indices)
    return [
        text or (get_cell(upper_row, column) if column in used_indices else "")
        for column, text in enumerate(head_rows[index])
    ]


def build_sample(head_rows: Sequence[Row], layout: HeaderLayout, column_count: int) -> list[Row]:
    """The records among the first rows, stripped of spaces and all of length `column_count`."""
    return [
        row if len(row) == column_count else row[:column_count] + [""] * (column_count - len(row))
        for row in _strip_rows(head_rows[layout.record_start :])
    ]


def detect_decimal_mark(
    sample: Sequence[Row], options: ReadOptions, separator: str
) -> tuple[str, bool]:
    """Return the decimal mark, and whether it is known rather than a default."""
    if options.decimal:
        return options.decimal, True
    texts = [text for row in sample for text in row if "." in text or "," in text]
    sampled_texts = texts[:: 1 + len(texts) // 5000]
    if mark := infer_decimal_mark(sampled_texts, options.applies_conventions):
        return mark, True
    # Exports inherit the mark, so a comma-separated source takes the default only if it is needed.
    if options.default_decimal and (separator not in ("", ",") or any(map(is_number, texts))):
        return options.default_decimal, False
    has_commas = separator == ";" and any("," in text and is_number(text) for text in texts)
    return "," if has_commas else ".", False
