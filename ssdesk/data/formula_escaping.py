"""Prevent CSV injection: a leading apostrophe stops a spreadsheet from evaluating a formula.

Text that already has apostrophes before a formula gets one more, so escaping is reversible.
"""

import re

_FORMULA_PREFIX = re.compile(r"'*\s*[=+\-@]")
_SIGNS_ONLY = r"[=+\-@\s]+"
_SIGNED_NUMBER = r"\s*[+-][$€£¥]?[\d.,'\s]*\d\.?(?:[eE][+-]?\d+)?\s*(?:[%$€£¥]\s*)?"
_NON_FORMULA = re.compile(f"'*(?:{_SIGNS_ONLY}|{_SIGNED_NUMBER})")


def escape_formula(text: str) -> str:
    return f"'{text}" if _needs_escaping(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _needs_escaping(text[1:]) else text


def _needs_escaping(text: str) -> bool:
    return bool(_FORMULA_PREFIX.match(text)) and not _NON_FORMULA.fullmatch(text)
