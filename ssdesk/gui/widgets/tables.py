"""Table views: a base with proportion bars and copying, and the views of a `ResultTable`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PySide6.QtCore import (
    QAbstractItemModel,
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    QRectF,
    Qt,
    QTimer,
    Signal,
)
from PySide6.QtGui import (
    QColor,
    QGuiApplication,
    QKeyEvent,
    QKeySequence,
    QPainter,
    QPaintEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import (
    QAbstractItemView,
    QScrollArea,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
    QWidget,
)

from ssdesk.core.arrays import Ints
from ssdesk.core.result_table import ResultTable
from ssdesk.data.writers.delimited import format_clipboard_text
from ssdesk.gui.theme import create_swatch
from ssdesk.gui.widgets.basic import clear_layout, create_label, create_vbox
from ssdesk.plots.text import to_rich_text
from ssdesk.plots.theme import get_current_theme
from ssdesk.report.tables import detect_numeric_columns

ModelIndex = QModelIndex | QPersistentModelIndex
ROOT_INDEX = QModelIndex()
Role = Qt.ItemDataRole
PROPORTION_ROLE = Role.UserRole + 1  # From 0 to 1: drawn as a bar before the text.
FULL_TEXT_ROLE = Role.UserRole + 2  # For copying, where the displayed text is shortened.
ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_MAX_COPIED_CELLS = 50_000
BAR_WIDTH = 56  # That a column of proportions needs beside its text.
_BAR_HEIGHT, _BAR_MARGIN, _MAX_BAR_WIDTH = 7, 7, 160


def distribute_widths(
    min_widths: Sequence[int], full_widths: Sequence[int], available_width: int
) -> list[int]:
    """Widen each column by an equal share of the spare width, up to its full width."""
    widths, remaining_width = list(min_widths), max(0, available_width - sum(min_widths))
    indices = sorted(range(len(widths)), key=lambda index: full_widths[index] - widths[index])
    for done_count, index in enumerate(indices):
        max_increase = remaining_width // (len(indices) - done_count)
        increase = min(max_increase, full_widths[index] - widths[index])
        widths[index] += increase
        remaining_width -= increase
    return widths


class _BarDelegate(QStyledItemDelegate):
    """Draws a proportion as a bar on a track, which ends before the column's widest number."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        if (tint := index.data(Role.BackgroundRole)) is not None:  # The style sheet ignores it.
            painter.fillRect(option.rect, tint)
        super().paint(painter, option, index)
        if (proportion := index.data(PROPORTION_ROLE)) is None:
            return
        widest_text = "100.0%" if "." in index.data() and "%" in index.data() else "100%"
        right = option.rect.right() - option.fontMetrics.horizontalAdvance(widest_text) - 12
        width = min(right - option.rect.left() - _BAR_MARGIN, _MAX_BAR_WIDTH)
        if width < 2 * _BAR_MARGIN:
            return
        theme, top = get_current_theme(), option.rect.center().y() - _BAR_HEIGHT // 2 + 1
        colour = index.data(Role.ForegroundRole) or QColor(theme.accent)
        for fraction, opacity in ((1, 0.14), (min(max(proportion, 0), 1), 0.7)):
            colour.setAlphaF(opacity)
            painter.fillRect(QRectF(right - width, top, width * fraction, _BAR_HEIGHT), colour)


class TableView(QTableView):
    def __init__(self) -> None:
        super().__init__()
        self._bar_delegate = _BarDelegate(self)
        self._bar_columns: Sequence[int] = ()
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setTabKeyNavigation(False)
        self.setWordWrap(False)
        self.setCornerButtonEnabled(False)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setDefaultAlignment(ALIGN_LEFT)
        self.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.verticalHeader().setHighlightSections(False)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 9)

    def setModel(self, model: QAbstractItemModel | None) -> None:
        """To paint a section of a selected table, a header would query the flags of every row."""
        super().setModel(model)
        self.horizontalHeader().setSelectionModel(QItemSelectionModel(self.model(), self))

    def set_bar_columns(self, columns: Sequence[int]) -> None:
        """Paint bars and tints only in `columns`, since a Python delegate is slow."""
        for column_index in self._bar_columns:
            self.setItemDelegateForColumn(column_index, self.itemDelegate())
        for column_index in columns:
            self.setItemDelegateForColumn(column_index, self._bar_delegate)
        self._bar_columns = columns

    def get_selected_rows(self) -> list[int]:
        return list(self.get_selected_positions().tolist())

    def get_selected_positions(self) -> Ints:
        selection = self.selectionModel().selection()
        is_selected = np.zeros(self.model().rowCount(), dtype=bool)
        for selection_range in map(selection.at, range(selection.count())):
            is_selected[selection_range.top() : selection_range.bottom() + 1] = True
        return np.flatnonzero(is_selected)

    def paintEvent(self, event: QPaintEvent) -> None:
        """Acquire the GIL once per paint, instead of once per call to the model."""
        super().paintEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy_rows(self.get_selected_rows())
        else:
            super().keyPressEvent(event)

    def copy_rows(self, row_indices: list[int]) -> None:
        model = self.model()
        columns = range(model.columnCount())
        records = [
            [model.headerData(column_index, Qt.Orientation.Horizontal) for column_index in columns]
        ]
        for row_index in row_indices[: max(1, _MAX_COPIED_CELLS // max(1, len(columns)))]:
            cells = (model.index(row_index, column_index) for column_index in columns)
            records.append([cell.data(FULL_TEXT_ROLE) or cell.data() or "" for cell in cells])
        QGuiApplication.clipboard().setText(format_clipboard_text(records))

    def scroll_page_to_cell(self) -> None:
        """Show the current cell in the enclosing scroll area, once the layout has been updated."""
        QTimer.singleShot(0, self, self._scroll_enclosing_area)

    def _scroll_enclosing_area(self) -> None:
        area = self.parentWidget()
        while area is not None and not isinstance(area, QScrollArea):
            area = area.parentWidget()
        if area is not None and (content := area.widget()) is not None:
            cell = self.visualRect(self.currentIndex()).center()
            area.ensureVisible(0, self.viewport().mapTo(content, cell).y(), 0, 40)


_MEASURED_ROW_COUNT = 60
_MAX_WRAPPED_ROWS = 200
_MARGIN_SLACK = 6  # Of a cell's margin, the pixels that text may still use.
_MAX_FITTED_HEIGHT = 2_400  # In pixels. A taller table gets its own scroll bar.
_MIN_TEXT_WIDTH, _MIN_CLASS_WIDTH = 200, 140  # To which a column shrinks in a narrow view.


def _is_class_column(table: ResultTable, column_index: int) -> bool:
    return table.header[column_index].lower().endswith("class")


class _ResultTableModel(QAbstractTableModel):
    result_table = ResultTable("", (), ())
    classes: Sequence[str] = ()
    is_numeric: Sequence[bool] = ()

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.result_table.rows)

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.result_table.header)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole
    ) -> Any:
        if orientation == Qt.Orientation.Horizontal and section < len(self.result_table.header):
            name = self.result_table.header[section]
            if role == Role.TextAlignmentRole and self.result_table.rows:
                return self.data(self.index(0, section), role)
            if role == Role.ToolTipRole:
                return to_rich_text(name)
            if role == Role.DisplayRole:
                return name
        return None

    def data(self, index: ModelIndex, role: int = Role.DisplayRole) -> Any:
        row_index, column_index = index.row(), index.column()
        cell = self.result_table.rows[row_index][column_index]
        if role == Role.DisplayRole:
            return self.result_table.format_cell(row_index, column_index)
        if role == Role.ToolTipRole and isinstance(cell, str) and len(cell) > 24:
            return to_rich_text(cell)
        if role == Role.TextAlignmentRole:
            return ALIGN_RIGHT if self.is_numeric[column_index] else ALIGN_LEFT
        if (
            role == PROPORTION_ROLE
            and column_index in self.result_table.percent_columns
            and not isinstance(cell, str)
        ):
            return cell
        if (
            role == Role.DecorationRole
            and _is_class_column(self.result_table, column_index)
            and cell in self.classes
        ):
            return create_swatch(get_current_theme().get_class_colour(str(cell), self.classes))
        return None


class ResultTableView(TableView):
    """Shows a `ResultTable`. Columns scale to the width, and text that still lacks room wraps."""

    cell_selected = Signal(int, int)  # (-1, -1) when the selection is cleared.

    def __init__(self, *, fit_height: bool = False) -> None:
        """`fit_height` sizes the view to its rows."""
        super().__init__()
        self._fit_height = fit_height
        self._widths: list[int] = []
        self._model = _ResultTableModel(self)
        self.setModel(self._model)
        self.horizontalHeader().setMinimumSectionSize(24)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setWordWrap(True)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(self.verticalHeader().defaultSectionSize())

    @property
    def result_table(self) -> ResultTable:
        return self._model.result_table

    def show_table(self, table: ResultTable, classes: Sequence[str] = ()) -> None:
        """Show `table`. Columns whose names end in 'class' get the colours of `classes`."""
        if (table, classes) == (self._model.result_table, self._model.classes):
            return
        self._model.beginResetModel()
        self._model.result_table, self._model.classes = table, classes
        self._model.is_numeric = detect_numeric_columns(
            replace(table, rows=table.rows[:_MAX_WRAPPED_ROWS])
        )
        self._model.endResetModel()
        self.scrollToTop()
        self.set_bar_columns(table.percent_columns)
        self.setAccessibleName(table.title)
        measure_text, row_indices = (
            self.fontMetrics().horizontalAdvance,
            range(len(table.rows))[:_MEASURED_ROW_COUNT],
        )
        self._widths = []
        for column_index, name in enumerate(table.header):
            distinct_rows = {
                table.rows[row_index][column_index]: row_index for row_index in row_indices
            }.values()
            texts = (table.format_cell(row_index, column_index) for row_index in distinct_rows)
            text_width = max((measure_text(text[:200]) for text in texts), default=0)
            width = max(
                self.fontMetrics().size(0, name).width() + 20,
                text_width + self._get_cell_margin(column_index),
            )
            self._widths.append(width)
        self._resize_sections()

    def _get_cell_margin(self, column_index: int) -> int:
        """Return the width of a cell's padding, colour swatch and bar."""
        has_swatch = _is_class_column(self.result_table, column_index)
        has_bar = column_index in self.result_table.percent_columns
        return 20 + 22 * has_swatch + BAR_WIDTH * has_bar

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self._resize_sections()

    def _resize_sections(self) -> None:
        full_widths, available_width = self._widths, self.viewport().width()
        if not full_widths:
            return
        if sum(full_widths) <= available_width:
            widths = [width * available_width // sum(full_widths) for width in full_widths]
            widths[-1] += available_width - sum(widths)
        else:
            limits = (
                _MIN_CLASS_WIDTH if _is_class_column(self.result_table, index) else _MIN_TEXT_WIDTH
                for index in range(len(full_widths))
            )
            min_widths = list(map(min, full_widths, limits, strict=True))
            widths = distribute_widths(min_widths, full_widths, available_width)
        for column_index, width in enumerate(widths):
            self.setColumnWidth(column_index, width)
        if len(self.result_table.rows) <= _MAX_WRAPPED_ROWS and len(widths) <= 12:
            self._fit_row_heights(widths)
        if self._fit_height:
            is_wide = sum(widths) > self.viewport().width()
            scroll_bar_height = self.horizontalScrollBar().sizeHint().height() * is_wide
            body_height = min(self.verticalHeader().length(), _MAX_FITTED_HEIGHT)
            header_height = self.horizontalHeader().sizeHint().height()
            self.setFixedHeight(header_height + body_height + scroll_bar_height + 2)

    def _fit_row_heights(self, widths: Sequence[int]) -> None:
        """Replace resizeRowsToContents, which is slow: it queries every role of every cell."""
        metrics, table = self.fontMetrics(), self.result_table
        rects = [
            QRect(0, 0, width - self._get_cell_margin(column_index) + _MARGIN_SLACK, 0)
            for column_index, width in enumerate(widths)
        ]
        for row_index in range(len(table.rows)):
            sizes = (
                metrics.boundingRect(
                    rect, Qt.TextFlag.TextWordWrap, table.format_cell(row_index, column_index)
                )
                for column_index, rect in enumerate(rects)
            )
            self.setRowHeight(row_index, max(size.height() for size in sizes) + 9)

    def selectionChanged(self, selected: QItemSelection, deselected: QItemSelection) -> None:
        super().selectionChanged(selected, deselected)
        ranges = self.selectionModel().selection()  # selectedIndexes would list every cell.
        cell = (ranges.at(0).top(), ranges.at(0).left()) if ranges.count() else (-1, -1)
        self.cell_selected.emit(*cell)
        if ranges.count() and self._fit_height:
            self.scroll_page_to_cell()


class ResultTableStack(QWidget):
    """A vertical stack of titled result tables, for a scrollable page."""

    def __init__(self) -> None:
        super().__init__()
        self._layout = create_vbox()
        self.setLayout(self._layout)

    def show_tables(self, tables: Sequence[ResultTable], classes: Sequence[str] = ()) -> None:
        clear_layout(self._layout)
        for table in tables:
            view = ResultTableView(fit_height=True)
            self._layout.addWidget(create_label(table.title, "heading"))
            self._layout.addWidget(view)
            view.show_table(table, classes)
