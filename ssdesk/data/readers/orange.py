"""Orange's headers: three rows of names, types and flags, or one row of names such as cD#name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import quote_text
from ssdesk.data.readers.cells import ColumnDeclaration, Row
from ssdesk.data.readers.row_profile import get_cell
from ssdesk.data.table import Kind, ReadOptions, Role

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("c", "continuous", "n", "numeric"), "number"),
    **dict.fromkeys(("d", "discrete", "categorical"), "category"),
    **dict.fromkeys(("s", "string", "text"), "text"),
    **dict.fromkeys(("t", "time"), "date"),
}
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("c", "class"), "target"),
    **dict.fromkeys(("m", "meta", "i", "ignore", "w", "weight"), "ignored"),
}
_FLAGGED_NAME = re.compile(r"(?:([cmiw])([CDST])?|([CDST])([cmiw])?)#.+")
_ORANGE_WORDS, _ORANGE_LETTERS = frozenset({"continuous", "discrete"}), frozenset("cdst")
_MAX_METADATA_ROWS = 6
_MISSING_MARKERS = ("~", ".", "nan", "NA")


def find_metadata_rows(
    rows: Sequence[Row], is_tab_file: bool
) -> tuple[dict[int, ColumnDeclaration], int]:
    """Parse the types and flags at the start of `rows`, and count the rows that they take.

    An empty row may be the row of flags, or a stray line before either row.
    """
    indices = [index for index, row in enumerate(rows[:_MAX_METADATA_ROWS]) if any(row)][:2]
    if len(indices) == 2 and indices[1] > 1 and "" in rows[indices[1]]:
        declarations = _parse_types_and_flags([rows[index] for index in indices], is_tab_file)
        if any(declaration.role for declaration in declarations.values()):
            return declarations, indices[1] + 1
    declarations = _parse_types_and_flags(rows, is_tab_file)
    return declarations, 2 if declarations else 0


def check_type_row(name: str, rows: Sequence[Row], row_number: int, is_tab_file: bool) -> None:
    """Refuse `rows` that begin with the types of a damaged header, which would pass for data.

    Words that recur in their columns are categories.
    """
    types = {index: text.lower() for index, text in enumerate(rows[0]) if text}
    known = {index: text for index, text in types.items() if text in _KINDS}
    has_evidence = not _ORANGE_WORDS.isdisjoint(known.values()) or (
        is_tab_file and _ORANGE_LETTERS.issuperset(known.values())
    )
    if not has_evidence or len(known) < max(2, len(types) / 2) or len(rows) < 3:
        return
    if any(get_cell(row, index).lower() in _KINDS for row in rows[2:] for index in known):
        return
    invalid_types = [text for text in rows[0] if text and text not in _KINDS and " " not in text]
    cause = (
        f"{quote_text(invalid_types[0][:60])} is no type"
        if invalid_types
        else "no valid row of flags follows it"
    )
    raise UserError(
        f"Row {row_number:,} of {name} holds the column types of an Orange header, but {cause}.",
        "Correct the header. To read that row as data, choose the header row.",
        read_option="header_row",
    )


def _parse_types_and_flags(rows: Sequence[Row], is_tab_file: bool) -> dict[int, ColumnDeclaration]:
    """Parse the type and flag rows below the names. Empty if they are ordinary rows."""
    if len(rows) < 2:
        return {}
    types, flags = rows[:2]
    words = [[word for word in re.split(r"(?<!\\) ", text) if word] for text in flags]
    if not (
        all(text in _KINDS or not text or " " in text for text in types)
        and all(word in _ROLES or "=" in word for flag in words for word in flag)
        and (any(types) or any(word in _ROLES for flag in words for word in flag))
        # Rows of one-letter categories can look just like this header.
        and (
            is_tab_file or any(len(word) > 1 and word in _KINDS | _ROLES for word in types + flags)
        )
        and (
            is_tab_file or any(text in _KINDS for text in types) or (not any(types) and "" in flags)
        )
        and flags.count("c") < max(2, len(types))
    ):
        return {}
    declarations = {}
    for index in range(max(len(types), len(flags))):
        roles = [
            _ROLES[word] for word in (words[index] if index < len(words) else ()) if word in _ROLES
        ]
        kind = _KINDS.get(get_cell(types, index), "category") if get_cell(types, index) else None
        declarations[index] = ColumnDeclaration(kind, roles[0] if roles else None)
    return declarations


def add_missing_markers(
    options: ReadOptions, declarations: Mapping[int, ColumnDeclaration]
) -> ReadOptions:
    """Add Orange's missing-value markers if the source has an Orange header."""
    if not (declarations and options.applies_conventions):
        return options
    markers = [marker for marker in _MISSING_MARKERS if marker not in options.not_missing]
    return replace(options, missing=(*options.missing, *markers))


def parse_flagged_names(names: Row) -> dict[int, ColumnDeclaration]:
    declarations = {}
    for index, name in enumerate(names):
        if "#" in name and (match := _FLAGGED_NAME.fullmatch(name)):
            kind = (match[2] or match[3] or "").lower()
            declarations[index] = ColumnDeclaration(
                _KINDS.get(kind), _ROLES.get(match[1] or match[4])
            )
    return declarations
