"""A virtualized view of a table's rows, with sorting, filtering and search."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import (
    QEvent,
    QModelIndex,
    QObject,
    Qt,
    QTimer,
    Signal,
)
from PySide6.QtGui import QFocusEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QHeaderView, QLineEdit, QWidget

from ssdesk.core.arrays import Bools, Ints
from ssdesk.core.formatting import format_count
from ssdesk.data.table import Column
from ssdesk.gui.background import BackgroundTask
from ssdesk.gui.widgets.basic import (
    Banner,
    create_button,
    create_combo_box,
    create_hbox,
    create_label,
    create_vbox,
    set_combo_items,
    with_tooltip,
    wrap_layout,
)
from ssdesk.gui.widgets.rows_model import (
    MAX_CELL_LENGTH,
    ProportionColumn,
    RowsModel,
    StatusColumn,
    count_decimals,
    pad_decimals,
)
from ssdesk.gui.widgets.tables import (
    ALIGN_RIGHT,
    BAR_WIDTH,
    TableView,
    distribute_widths,
)
from ssdesk.project.query_parser import QueryError
from ssdesk.project.row_query import search_rows, sort_rows
from ssdesk.report.tables import shorten_cell

RowFilter = Callable[[], Bools | Ints]  # A mask, or row indices in the order to show them.
_MAX_SYNCHRONOUS_CELLS = 300_000
_MEASURED_COLUMN_COUNT, _MEASURED_CELL_COUNT = 60, 1_500
# The widths of long columns in a grid that scrolls sideways, and in one that then need not.
_LONG_COLUMN_WIDTH, _LONG_TEXT_WIDTH, _MIN_LONG_WIDTH = 240, 400, 200
_MIN_CLASS_WIDTH = 70
_SEARCH_TOOLTIP = (
    "Text to find in any column, or conditions on columns: contains, =, !=, <, >, is missing. "
    "Join them with and, or, not."
)


class _QueryResult(NamedTuple):
    order: Ints
    error: QueryError | None


class RowsView(QWidget):
    """Formats only the visible cells. A target column shows the class colours."""

    row_selected = Signal(int)  # The row's index in the table, or -1.
    rows_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._row_count = 0
        self._filters: Mapping[str, RowFilter | None] = {}
        self._temporary_filters: dict[str, RowFilter] = {}
        self._columns: Sequence[Column] = ()
        self._query_columns: Sequence[Column] = ()
        self._classes: Sequence[str] = ()
        self._changes: Column | None = None
        self._full_widths: list[int] = []  # At which the measured cells are whole.
        self._fitted_widths: list[int] = []  # A column of another width was resized by the user.
        self.query_error: QueryError | None = None
        self._query_task, self._comparison_task = BackgroundTask(self), BackgroundTask(self)
        self.model = RowsModel(self)
        self.table = TableView()
        self.table.setModel(self.model)
        self.table.setAccessibleName("Rows")
        self.table.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.table.verticalHeader().setDefaultAlignment(ALIGN_RIGHT)
        self.table.selectionModel().currentRowChanged.connect(self._emit_current_row)
        header = self.table.horizontalHeader()
        header.setSortIndicatorShown(True)
        header.setSortIndicatorClearable(True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.sortIndicatorChanged.connect(lambda: self._update_rows())
        orders = Qt.SortOrder
        for keys, order in (
            ("Alt+Up", orders.AscendingOrder),
            ("Alt+Down", orders.DescendingOrder),
        ):
            shortcut = QShortcut(QKeySequence(keys), self.table)
            shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)
            shortcut.activated.connect(partial(self._sort_by_current_column, order))
        self.search = QLineEdit(
            placeholderText="Search, or filter: shop contains rail and price > 10"
        )
        self.search.setClearButtonEnabled(True)
        self.search.setAccessibleName("Filter")
        with_tooltip(self.search, _SEARCH_TOOLTIP)
        self._debounce_timer = QTimer(self, singleShot=True, interval=200)
        self._debounce_timer.timeout.connect(self._update_rows)
        self.search.textChanged.connect(lambda: self._debounce_timer.start())
        self.search.returnPressed.connect(self._update_rows)
        self.search.installEventFilter(self)
        self.table.viewport().installEventFilter(self)
        self.filter = create_combo_box("Which rows to show.", 16)
        self.filter.activated.connect(lambda: self._update_rows())
        self.count_label = create_label(role="muted", wrap=False)
        tooltip = "Labels have changed. Filter and sort the rows again."
        self.update_button = create_button("Update list", tooltip, self._update_list, "link")
        self.update_button.hide()
        self.hint = Banner("warning")
        self.toolbar = create_hbox(self.filter, self.search, self.update_button, self.count_label)
        self.table_area = wrap_layout(create_vbox(self.hint, self.table, spacing=6))
        self._layout = create_vbox(self.toolbar, self.table_area, spacing=6)
        self._layout.setStretch(1, 1)
        self.setLayout(self._layout)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if watched is self.search:
            is_left = isinstance(event, QFocusEvent) and event.lostFocus()
            if is_left and self.window().focusWidget() is not self.search:
                self.search.setCursorPosition(0)
        elif event.type() == QEvent.Type.Resize:
            self._fit_column_widths()
        return False

    def set_body(self, body: QWidget) -> None:
        """Show `body`, which has adopted `table_area`, below the toolbar."""
        self._layout.addWidget(body, stretch=1)

    @property
    def is_busy(self) -> bool:
        return self._query_task.is_busy or self._debounce_timer.isActive()

    @property
    def is_filtered(self) -> bool:
        return len(self.model.order) < self._row_count

    @property
    def current_row(self) -> int:
        """The index in the table of the row that has the cursor, or -1."""
        index = self.table.currentIndex()
        return int(self.model.order[index.row()]) if index.isValid() else -1

    def get_selected_indices(self) -> Ints:
        """The selected rows as they are shown, or else the current one."""
        if len(positions := self.table.get_selected_positions()) or self.current_row < 0:
            return self.model.order[positions]
        return np.array([self.current_row])

    def find_commonest_cell(self, column_index: int, row_indices: Ints) -> str:
        """The commonest level of a category among `row_indices`, or "" if they have none."""
        column = self.model.columns[column_index]
        counts = np.bincount(column.values[row_indices] + 1)[1:]
        return column.levels[counts.argmax()] if counts.any() else ""

    def reset(self) -> None:
        """Clear the columns, search, sort order and filter."""
        self._temporary_filters, self._columns, self._filters, self._row_count = {}, (), {}, 0
        self._query_columns, self._changes = (), None
        self.filter.clear()
        self.search.clear()
        self.table.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self._update_rows()

    def show_columns(
        self,
        columns: Sequence[Column],
        classes: Sequence[str],
        filters: Mapping[str, RowFilter],
        *,
        query_columns: Sequence[Column] | None = None,
        changes: Column | None = None,
        keep_order: bool = False,
    ) -> None:
        """`keep_order` is for new values in the same columns and rows: it moves no row."""
        if len(columns[0].values) != self._row_count:
            self._temporary_filters = {}  # They are of other rows.
        self._columns, self._classes, self._row_count = columns, classes, len(columns[0].values)
        self._query_columns, self._changes = query_columns or columns, changes
        title, filters_by_title = self.filter.currentText(), {"All rows": None, **filters}
        if keep_order and title in self._filters:  # It may have no rows left.
            filters_by_title.setdefault(title, lambda: np.zeros(self._row_count, dtype=bool))
        self._filters = filters_by_title
        if not keep_order or self._query_task.is_busy:
            self._populate_filters(title)
            return
        set_combo_items(self.filter, [*self._filters, *self._temporary_filters], title)
        self._show_values()
        query_rows, is_quick = self._create_query()
        self._comparison_task.run(query_rows, self._offer_update, is_synchronous=is_quick)

    def select_filter(self, title: str) -> None:
        """Show all the rows of the filter `title`, whatever was searched for."""
        self.search.clear()
        self._populate_filters(title)

    def show_query(self, query: str) -> None:
        self.search.setText(query)
        self.search.setCursorPosition(0)
        self._populate_filters("")

    def show_row_list(self, title: str, row_indices: Ints) -> None:
        """Show exactly `row_indices`, in that order."""
        self._temporary_filters = {title: lambda: row_indices}
        self.table.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.select_filter(title)

    def go_to_row(self, row_index: int) -> None:
        """Select a row of the table, clearing the filter if that hides it."""
        if row_index not in self.model.order:
            self.search.clear()
            self.filter.setCurrentIndex(0)
            self._update_rows(partial(self.go_to_row, row_index))
            return
        position = int(np.argmax(self.model.order == row_index))
        self.table.setCurrentIndex(self.model.index(position, 0))
        self.table.setFocus()

    def set_temporary_filter(self, title: str, row_filter: RowFilter | None) -> None:
        """Select a temporary filter, such as the rows of a rule or cluster. None removes it."""
        self._temporary_filters = {title: row_filter} if row_filter else {}
        if row_filter:
            self.search.clear()  # It would hide some of the rows.
        self._populate_filters(title)

    def _sort_by_current_column(self, order: Qt.SortOrder) -> None:
        """Sort in `order`, or clear the sort if it is already in effect."""
        header, column_index = (
            self.table.horizontalHeader(),
            max(0, self.table.currentIndex().column()),
        )
        is_repeated = (header.sortIndicatorSection(), header.sortIndicatorOrder()) == (
            column_index,
            order,
        )
        header.setSortIndicator(-1 if is_repeated else column_index, order)

    def _populate_filters(self, selected_title: str) -> None:
        set_combo_items(self.filter, [*self._filters, *self._temporary_filters], selected_title)
        self._update_rows()

    def _create_query(self) -> tuple[Callable[[], _QueryResult], bool]:
        """A function that filters and sorts, and whether it is quick enough for the GUI thread."""
        columns, query_columns, row_count = self._columns, self._query_columns, self._row_count
        query, header = self.search.text().strip(), self.table.horizontalHeader()
        sort_index = header.sortIndicatorSection()
        is_descending = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        row_filter = {**self._filters, **self._temporary_filters}.get(self.filter.currentText())
        is_sorted = 0 <= sort_index < len(columns)

        def query_rows() -> _QueryResult:
            order: Any = row_filter() if row_filter else np.arange(row_count)
            order, error = np.flatnonzero(order) if order.dtype == bool else order, None
            if query:
                mask, error = search_rows(query_columns, row_count, query)
                order = order[mask[order]]
            if is_sorted:
                order = sort_rows(columns[sort_index], order, is_descending)
            return _QueryResult(order, error)

        is_small = row_count * len(columns) < _MAX_SYNCHRONOUS_CELLS
        return query_rows, is_small or not (query or is_sorted)

    def _update_rows(self, on_shown: Callable[[], None] | None = None) -> None:
        def show_result(result: _QueryResult) -> None:
            self._show_rows(result)
            if on_shown is not None:
                on_shown()

        self._debounce_timer.stop()
        self._comparison_task.cancel()
        self.update_button.hide()
        query_rows, is_quick = self._create_query()
        self._query_task.run(query_rows, show_result, is_synchronous=is_quick)

    def _update_list(self) -> None:
        scroll_bar = self.table.verticalScrollBar()
        self._update_rows(partial(scroll_bar.setValue, scroll_bar.value()))

    def _offer_update(self, result: _QueryResult) -> None:
        self.update_button.setVisible(not np.array_equal(result.order, self.model.order))

    def _show_values(self) -> None:
        """No model reset, which would lose the scroll position and selection."""
        model = self.model
        model.columns, model.classes, model.changes = self._columns, self._classes, self._changes
        model.status = next(
            (each for each in self._columns if isinstance(each, StatusColumn)), None
        )
        columns = enumerate(self._columns)
        bar_columns = [index for index, column in columns if isinstance(column, ProportionColumn)]
        self.table.set_bar_columns(bar_columns + [0] * (self._changes is not None))
        self.table.viewport().update()
        self.table.horizontalHeader().viewport().update()
        self.row_selected.emit(self.current_row)

    def _show_rows(self, result: _QueryResult) -> None:
        model, columns, (order, self.query_error) = self.model, self._columns, result
        self.hint.show_messages([str(result.error)] if result.error else [])
        names = [table_column.name for table_column in columns]
        has_same_columns = names == [table_column.name for table_column in model.columns]
        if has_same_columns and np.array_equal(order, model.order):
            self._show_values()
        else:
            column_index = self.table.currentIndex().column()
            model.beginResetModel()
            model.columns, model.order = columns, order
            model.endResetModel()
            self.table.scrollToTop()
            self._show_values()
            if has_same_columns and self.table.hasFocus():  # Keep the current column.
                self.table.setCurrentIndex(model.index(0, max(0, column_index)))
        if not has_same_columns:
            self._measure_columns()
        width = self.fontMetrics().horizontalAdvance(f"{self._row_count}00") + 2
        self.table.verticalHeader().setFixedWidth(width)
        total_text = format_count(self._row_count, "row")
        self.count_label.setText(
            total_text if len(order) == self._row_count else f"{len(order):,} of {total_text}"
        )
        self.rows_changed.emit()

    def _measure_columns(self) -> None:
        """Measure the first rows, and others from all over the table."""
        columns = self.model.columns[:_MEASURED_COLUMN_COUNT]
        sample_size = min(self._row_count, 200, _MEASURED_CELL_COUNT // max(1, len(columns)))
        spread_indices = np.linspace(0, self._row_count - 1, sample_size, dtype=int).tolist()
        row_indices = {*range(min(self._row_count, 25)), *spread_indices}
        measure_text, self._full_widths = self.fontMetrics().horizontalAdvance, []
        self.model.decimal_counts = {}
        for index, column in enumerate(columns):
            texts = {*column.levels[:100], *map(column.format_cell, row_indices)}
            if column.kind == "number" and not isinstance(column, ProportionColumn):
                self.model.decimal_counts[index] = decimal_count = count_decimals(texts)
                texts = {pad_decimals(text, decimal_count) for text in texts}
            longest = sorted(texts, key=lambda text: (len(text), text))[-10:]
            cells = (shorten_cell(text, MAX_CELL_LENGTH) for text in longest)
            cell_width = max(map(measure_text, cells), default=0)
            if column.role == "target":  # With room for classes that are yet to be typed.
                cell_width = max(cell_width, _MIN_CLASS_WIDTH) + 24
            elif isinstance(column, ProportionColumn):
                cell_width = measure_text("100%") + BAR_WIDTH - 10
            self._full_widths.append(max(measure_text(column.name) + 26, cell_width + 22))
        self._fitted_widths = list(map(self.table.columnWidth, range(len(columns))))
        self._fit_column_widths()

    def _fit_column_widths(self) -> None:
        """Give the long columns the spare width. One that the user has resized keeps its width."""
        full_widths, fitted_widths = list(self._full_widths), self._fitted_widths
        min_widths, usual_widths, automatic_indices = [], [], []
        for index, column in enumerate(self.model.columns[: len(full_widths)]):
            is_text = column.kind == "text" and column.role == "feature"
            limits = _MIN_LONG_WIDTH, _LONG_TEXT_WIDTH if is_text else _LONG_COLUMN_WIDTH
            if (width := self.table.columnWidth(index)) == fitted_widths[index]:
                automatic_indices.append(index)
            else:
                full_widths[index], limits = width, (width, width)
            min_widths.append(min(full_widths[index], limits[0]))
            usual_widths.append(min(full_widths[index], limits[1]))
        available_width = self.table.viewport().width()
        if sum(min_widths) > available_width:
            widths = usual_widths
        elif sum(usual_widths) > available_width:
            widths = distribute_widths(min_widths, usual_widths, available_width)
        else:
            widths = distribute_widths(usual_widths, full_widths, available_width)
        for index in automatic_indices:
            self.table.setColumnWidth(index, widths[index])
            fitted_widths[index] = self.table.columnWidth(index)

    def _emit_current_row(self, current: QModelIndex) -> None:
        self.row_selected.emit(int(self.model.order[current.row()]) if current.isValid() else -1)
