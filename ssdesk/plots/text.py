"""Displaying plain text: in tooltips and buttons, which Qt parses, and in a limited width."""

import html

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontMetrics


def to_rich_text(text: str) -> str:
    """Escape and word-wrap `text` for a tooltip, which has no plain-text mode."""
    if not text:
        return ""
    white_space = "pre" if max(map(len, text.split("\n"))) < 60 else "pre-wrap"
    return f'<p style="white-space: {white_space}">{html.escape(text)}</p>'


def escape_mnemonics(text: str) -> str:
    """Escape '&', which marks a mnemonic in buttons, tabs and menus."""
    return text.replace("&", "&&")


def elide_name(name: str, metrics: QFontMetrics, max_width: int) -> str:
    """Elide the end, unless it is a number: a threshold or an index tells similar names apart."""
    mode = Qt.TextElideMode.ElideMiddle if name[-1:].isdigit() else Qt.TextElideMode.ElideRight
    return metrics.elidedText(name, mode, max_width)
