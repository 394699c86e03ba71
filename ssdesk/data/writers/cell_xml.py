"""The limits of an Excel sheet, and the XML of a text cell (ECMA-376, part 1, section 18.3)."""

import re

from ssdesk.core.errors import UserError

MAX_SHEET_ROWS, MAX_SHEET_COLUMNS = 1_048_576, 16_384
CSV_REMEDY = "Export to CSV instead."
_MAX_CHARACTERS = 32_767
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
# Markup, characters that XML forbids or normalizes, and text that looks like an _xHHHH_ escape.
_SPECIAL_CHARACTER = re.compile(r'[&<>"\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4})')


def escape_text(text: str) -> str:
    if not text.isascii():  # A file name may contain surrogate escapes.
        text = text.encode(errors="replace").decode()
    return _SPECIAL_CHARACTER.sub(_escape_character, text)


def _escape_character(match: re.Match[str]) -> str:
    return _ENTITIES.get(match[0]) or f"_x{ord(match[0]):04X}_"


def format_inline_string(text: str, prefix: str = "") -> str:
    """The content of a cell of type `inlineStr`. `prefix` is a namespace prefix with its colon."""
    space = ' xml:space="preserve"' if text != text.strip() else ""
    return f"<{prefix}is><{prefix}t{space}>{escape_text(text)}</{prefix}t></{prefix}is>"


def check_text_length(text: str, reference: str) -> None:
    if 2 * len(text) <= _MAX_CHARACTERS:
        return
    length = len(text.encode("utf-16-le", "replace")) // 2
    if length > _MAX_CHARACTERS:
        raise UserError(
            f"Cell {reference} has {length:,} characters (UTF-16 code units), and Excel holds "
            f"{_MAX_CHARACTERS:,}.",
            CSV_REMEDY,
        )
