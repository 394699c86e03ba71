"""A reading view of one row's text cells."""

import math
from collections.abc import Mapping

from PySide6.QtCore import QEvent, QSizeF, Qt
from PySide6.QtGui import QColor, QTextBlockFormat, QTextCharFormat
from PySide6.QtWidgets import QTextEdit

from ssdesk.core.formatting import format_count
from ssdesk.plots.theme import get_current_theme

_MAX_TOTAL_LENGTH = 6_000  # Characters of all cells, which bounds the layout time.
_FONT_SCALE, _SHORT_TEXT_FONT_SCALE = 1.3, 1.8
_MAX_SHORT_LENGTH = 200


class RowTextsView(QTextEdit):
    """Shows each cell as wrapped plain text under its column's name. Hidden without cells."""

    def __init__(self) -> None:
        super().__init__(readOnly=True, undoRedoEnabled=False)
        self._texts: Mapping[str, str] = {}
        self.setAccessibleName("The row's text")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.document().documentLayout().documentSizeChanged.connect(self._limit_height)
        self.hide()

    def show_texts(self, texts: Mapping[str, str]) -> None:
        """`texts` are the cells, by column name."""
        if texts != self._texts:
            self._texts = texts
            self._fill_document()
            self.setVisible(bool(texts))

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange:
            self._fill_document()

    def _fill_document(self) -> None:
        caption_format, text_format = QTextCharFormat(), QTextCharFormat()
        caption_format.setForeground(QColor(get_current_theme().muted))
        is_short = sum(map(len, self._texts.values())) <= _MAX_SHORT_LENGTH
        scale = _SHORT_TEXT_FONT_SCALE if is_short else _FONT_SCALE
        text_format.setFontPointSize(self.fontInfo().pointSizeF() * scale)
        spaced_block = QTextBlockFormat()
        spaced_block.setTopMargin(6)
        self.clear()
        cursor = self.textCursor()
        cursor.beginEditBlock()
        max_length = _MAX_TOTAL_LENGTH // max(1, len(self._texts))
        for name, text in self._texts.items():
            if not cursor.atStart():
                cursor.insertBlock(spaced_block)
            cursor.insertText(name if text else f"{name}: empty", caption_format)
            if text:
                cursor.insertBlock(QTextBlockFormat())
                cursor.insertText(text[:max_length], text_format)
            if len(text) > max_length:
                omitted_text = format_count(len(text) - max_length, "more character")
                cursor.insertText(f" … and {omitted_text}", caption_format)
        cursor.endEditBlock()
        self.verticalScrollBar().setValue(0)
        self.moveCursor(cursor.MoveOperation.Start)

    def _limit_height(self, document_size: QSizeF) -> None:
        margins = self.contentsMargins()
        self.setMaximumHeight(math.ceil(document_size.height()) + margins.top() + margins.bottom())
