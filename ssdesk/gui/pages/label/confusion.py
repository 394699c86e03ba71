"""The confusion matrix as a shaded grid, whose class names stay in view while it scrolls."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QItemSelection, QRect, QSize, Qt, Signal
from PySide6.QtGui import QColor, QFont, QPainter, QPen, QResizeEvent
from PySide6.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from ssdesk.core.arrays import Floats, Ints
from ssdesk.core.formatting import format_count, format_percent, quote_text
from ssdesk.evaluation.accuracy_tables import compute_confusion_shades
from ssdesk.gui.widgets.tables import ALIGN_LEFT, ROOT_INDEX, ModelIndex, Role, TableView
from ssdesk.plots.text import to_rich_text
from ssdesk.plots.theme import get_current_theme

_MAX_HEIGHT = 440  # A taller matrix scrolls under its header.
_MAX_CELL_WIDTH = 150
_MAX_ROW_NAME_WIDTH, _MAX_ROTATED_NAME_WIDTH = 300, 150
_MAX_HEADER_LINES = 3
_PADDING, _SWATCH_SIZE = 6, 10
_WRAP_FLAGS = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap


class _ConfusionModel(QAbstractTableModel):
    counts: Ints = np.empty((0, 0), np.intp)
    shades: Floats = np.empty((0, 0))
    names: Sequence[str] = ()
    classes: Sequence[str] = ()  # The project's, which decide the colours.

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.names)

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.names)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole
    ) -> Any:
        if role == Role.ToolTipRole:
            return to_rich_text(self.names[section])
        return self.names[section] if role == Role.DisplayRole else None

    def data(self, index: ModelIndex, role: int = Role.DisplayRole) -> Any:
        true_class, predicted_class = index.row(), index.column()
        count = int(self.counts[true_class, predicted_class])
        if role == Role.ToolTipRole:
            total = int(self.counts[true_class].sum())
            return to_rich_text(
                f"Real class: {quote_text(self.names[true_class])}\n"
                f"Answer: {quote_text(self.names[predicted_class])}\n"
                f"{count:,} of {format_count(total, 'row')}, "
                f"or {format_percent(count / max(total, 1))}"
            )
        return f"{count:,}" if role == Role.DisplayRole else None


class _CellDelegate(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        model, theme, rect = index.model(), get_current_theme(), option.rect
        assert isinstance(model, _ConfusionModel)
        cell = index.row(), index.column()
        shade, is_diagonal = float(model.shades[cell]), cell[0] == cell[1]
        is_selected = bool(option.state & QStyle.StateFlag.State_Selected)
        if not (shade or is_diagonal or is_selected):
            return
        painter.save()
        painter.fillRect(
            rect, theme.create_tint(theme.accent if is_diagonal else theme.warning, shade)
        )
        font = QFont(option.font)
        font.setBold(is_diagonal)
        painter.setFont(font)
        painter.setPen(QColor(theme.ink))
        painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, f"{model.counts[cell]:,}")
        if is_selected or is_diagonal:
            pen = QPen(QColor(theme.ink), 2) if is_selected else QPen(QColor(theme.accent), 1)
            pen.setJoinStyle(Qt.PenJoinStyle.MiterJoin)
            inset = pen.widthF() / 2
            painter.setPen(pen)
            painter.drawRect(rect.toRectF().adjusted(inset, inset, -inset, -inset))
        painter.restore()


class _ClassHeader(QHeaderView):
    """Row names follow a swatch. Column names wrap, or with `is_rotated` read upwards."""

    is_rotated = False
    marked_section = -1  # That of the selected cell.
    extent = 0  # The width of a vertical header, or the height of a horizontal one.

    def sizeHint(self) -> QSize:
        return QSize(self.extent, self.extent)

    def paintSection(self, painter: QPainter, rect: QRect, section: int) -> None:
        model, theme = self.model(), get_current_theme()
        assert isinstance(model, _ConfusionModel)
        name, is_horizontal = model.names[section], self.orientation() == Qt.Orientation.Horizontal
        painter.fillRect(rect, QColor(theme.border))
        painter.fillRect(
            rect.adjusted(0, 0, -1, -1),
            theme.create_tint(theme.accent, 0.26)
            if section == self.marked_section
            else QColor(theme.window),
        )
        painter.setPen(QColor(theme.ink))
        if is_horizontal and not self.is_rotated:
            painter.drawText(rect.adjusted(4, 0, -4, 0), _WRAP_FLAGS, name)
            return
        if is_horizontal:
            painter.translate(rect.bottomLeft())
            painter.rotate(-90)
            rect = QRect(0, 0, rect.height(), rect.width())
        else:
            rect = rect.adjusted(_PADDING + _SWATCH_SIZE, 0, 0, 0)
        text_rect = rect.adjusted(_PADDING, 0, -2, 0)
        text = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, text_rect.width())
        painter.drawText(text_rect, ALIGN_LEFT | Qt.TextFlag.TextSingleLine, text)
        if not is_horizontal:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.get_class_colour(name, model.classes))
            top = rect.center().y() - _SWATCH_SIZE // 2 + 1
            painter.drawEllipse(rect.left() - _SWATCH_SIZE, top, _SWATCH_SIZE, _SWATCH_SIZE)


class ConfusionView(TableView):
    cell_selected = Signal(int, int)  # The true and the predicted class, or (-1, -1).

    def __init__(self) -> None:
        super().__init__()
        self._model = _ConfusionModel(self)
        self._column_header = _ClassHeader(Qt.Orientation.Horizontal, self)
        self._row_header = _ClassHeader(Qt.Orientation.Vertical, self)
        self.setHorizontalHeader(self._column_header)
        self.setVerticalHeader(self._row_header)
        for header in (self._column_header, self._row_header):
            header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
            header.setMinimumSectionSize(1)
        self._row_header.setDefaultSectionSize(self.fontMetrics().height() + 9)
        self.setModel(self._model)
        self.setItemDelegate(_CellDelegate(self))
        self.setAccessibleName("Confusion matrix")
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectItems)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)

    @property
    def counts(self) -> Ints:
        return self._model.counts

    def show_matrix(self, counts: Ints, names: Sequence[str], classes: Sequence[str]) -> None:
        """`names` are the classes of `counts`. `classes` are the project's."""
        model = self._model
        model.beginResetModel()
        model.counts, model.shades = counts, compute_confusion_shades(counts)
        model.names, model.classes = names, classes
        model.endResetModel()
        self._row_header.marked_section = self._column_header.marked_section = -1
        self._resize_sections()

    def select_cell(self, true_class: int, predicted_class: int) -> None:
        index = self._model.index(true_class, predicted_class)
        self.setCurrentIndex(index)
        self.scrollTo(index, QAbstractItemView.ScrollHint.PositionAtCenter)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self._resize_sections()

    def _resize_sections(self) -> None:
        names, metrics = self._model.names, self.fontMetrics()
        if not names:
            return
        name_width = max(map(metrics.horizontalAdvance, names)) + 3 * _PADDING
        row_header_width = min(name_width, _MAX_ROW_NAME_WIDTH, self.width() // 3)
        self._row_header.extent = row_header_width + _PADDING + _SWATCH_SIZE
        body_height = self._row_header.length()
        scroll_bar_size = self.horizontalScrollBar().sizeHint().height()
        free_width = self.width() - self._row_header.extent - 2
        shared_width = min(free_width // len(names), _MAX_CELL_WIDTH)
        min_width = metrics.horizontalAdvance(f"{self.counts.max():,}") + 2 * _PADDING
        cell_width = max(shared_width, min_width, metrics.height() + _PADDING)
        text_rect = QRect(0, 0, cell_width - 8, 0)
        sizes = [metrics.boundingRect(text_rect, _WRAP_FLAGS, name) for name in names]
        text_height = max(size.height() for size in sizes)
        header = self._column_header
        header.is_rotated = text_height > _MAX_HEADER_LINES * metrics.lineSpacing() + 2 or any(
            size.width() > text_rect.width() for size in sizes
        )
        header.extent = (
            min(name_width, _MAX_ROTATED_NAME_WIDTH) if header.is_rotated else text_height + 10
        )
        header.setDefaultSectionSize(cell_width)
        height = header.extent + body_height + 2
        is_wide = cell_width * len(names) > free_width - scroll_bar_size * (height > _MAX_HEIGHT)
        self.setFixedHeight(min(height, _MAX_HEIGHT) + scroll_bar_size * is_wide)
        self.updateGeometries()

    def selectionChanged(self, selected: QItemSelection, deselected: QItemSelection) -> None:
        super().selectionChanged(selected, deselected)
        indexes = self.selectedIndexes()
        cell = (indexes[0].row(), indexes[0].column()) if indexes else (-1, -1)
        for header, section in zip((self._row_header, self._column_header), cell, strict=True):
            header.marked_section = section
            header.viewport().update()
        self.cell_selected.emit(*cell)
        if indexes and self.hasFocus():
            self.scroll_page_to_cell()
