"""The Data page's editors: column kinds and roles, and the target column with its classes."""

from collections.abc import Callable
from typing import Any, NamedTuple, get_args

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QItemSelection, QRectF, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import (
    QAbstractItemView,
    QSpinBox,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QWidget,
)

from ssdesk.core.arrays import UNLABELLED, Floats
from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, format_list
from ssdesk.core.progress import ProgressReporter
from ssdesk.core.result_table import ResultTable
from ssdesk.data.edit import clear_target, with_group, with_kinds, with_roles
from ssdesk.data.roles import is_text_feature
from ssdesk.data.table import Column, Kind, Table
from ssdesk.gui import dialogs
from ssdesk.gui.class_names import confirm_class_name
from ssdesk.gui.page import Page
from ssdesk.gui.pages.data import class_lists
from ssdesk.gui.pages.data.class_lists import ClassList
from ssdesk.gui.widgets.basic import (
    ElidedLabel,
    create_button,
    create_card,
    create_combo_box,
    create_hbox,
    create_label,
    create_vbox,
    get_side_panel_width,
    with_tooltip,
    wrap_layout,
)
from ssdesk.gui.widgets.tables import (
    ALIGN_RIGHT,
    ROOT_INDEX,
    ModelIndex,
    ResultTableView,
    Role,
    TableView,
)
from ssdesk.plots.text import to_rich_text
from ssdesk.plots.theme import get_current_theme
from ssdesk.project.table_summary import format_role, format_value_range

# Takes the edit's name in the undo history, and a transform to run in the worker thread.
type TableEditor = Callable[[str, Callable[[Table, ProgressReporter], Table]], None]

_COLUMN_WIDTHS = {"Column": 210, "Kind": 85, "Role": 80, "Gaps": 70, "Values": 190, "Spread": 120}
_BAR_COUNT = 20
_MAX_HISTOGRAM_ROWS = 20_000
_ROLE_TOOLTIP = (
    "feature: learnt from\nclass: the column to fill in\ngroup: rows that share a value, such as "
    "one patient's, are tested together\nid, ignored: kept, but not learnt from"
)


class _ColumnSummary(NamedTuple):
    missing_count: int
    value_range: str
    bar_heights: Floats


def _summarize_column(table_column: Column) -> _ColumnSummary:
    stride = len(table_column.values) // _MAX_HISTOGRAM_ROWS + 1
    is_missing = table_column.is_missing
    values = table_column.values[::stride][~is_missing[::stride]]
    if table_column.levels:
        bar_heights = np.sort(np.unique(values, return_counts=True)[1])[::-1][:_BAR_COUNT]
    else:
        numbers = values.astype(np.float64) / 2  # Halved, so that no range overflows.
        low, high = numbers.min(initial=np.inf), numbers.max(initial=-np.inf)
        positions = (numbers - low) / (high - low if high > low else 1) * (_BAR_COUNT - 1e-6)
        bar_heights = np.bincount(positions.astype(np.intp), minlength=_BAR_COUNT)
    return _ColumnSummary(
        int(is_missing.sum()),
        format_value_range(table_column) + ", read as text" * is_text_feature(table_column),
        bar_heights / max(1, int(bar_heights.max(initial=0))),
    )


class ColumnsModel(QAbstractTableModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.table: Table | None = None
        self._summaries: dict[int, _ColumnSummary] = {}  # Computed lazily, per visible row.

    def show_table(self, table: Table | None) -> None:
        if table is self.table:
            return
        if table and self.table and list(table.columns_by_name) == list(self.table.columns_by_name):
            self.table, self._summaries = table, {}
            last_cell = self.index(self.rowCount() - 1, len(_COLUMN_WIDTHS) - 1)
            self.dataChanged.emit(self.index(0, 0), last_cell)
        else:
            self.beginResetModel()
            self.table, self._summaries = table, {}
            self.endResetModel()

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.table.columns) if self.table else 0

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(_COLUMN_WIDTHS)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole
    ) -> Any:
        is_title = orientation == Qt.Orientation.Horizontal and role == Role.DisplayRole
        return list(_COLUMN_WIDTHS)[section] if is_title else None

    def get_summary(self, row_index: int) -> _ColumnSummary:
        assert self.table is not None
        if row_index not in self._summaries:
            self._summaries[row_index] = _summarize_column(self.table.columns[row_index])
        return self._summaries[row_index]

    def data(self, index: ModelIndex, role: int = Role.DisplayRole) -> Any:
        assert self.table is not None
        table_column, section = self.table.columns[index.row()], index.column()
        if role in (Role.DisplayRole, Role.ToolTipRole):
            missing_count, value_range, _ = self.get_summary(index.row())
            role_text = format_role(self.table, table_column)
            cells = (
                table_column.name,
                table_column.kind,
                role_text,
                f"{missing_count:,}",
                value_range,
                "",
            )
            return cells[section] if role == Role.DisplayRole else to_rich_text(cells[section])
        if role == Role.ForegroundRole and table_column.role in ("id", "ignored"):
            return QColor(get_current_theme().muted)
        return ALIGN_RIGHT if role == Role.TextAlignmentRole and section == 3 else None


class _HistogramDelegate(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        super().paint(painter, option, index)
        model, theme = index.model(), get_current_theme()
        assert isinstance(model, ColumnsModel)
        bar_heights, bounds = (
            model.get_summary(index.row()).bar_heights,
            QRectF(option.rect).adjusted(6, 4, -6, -3),
        )
        width = min(bounds.width(), 180) / _BAR_COUNT
        for bar_index, fraction in enumerate(bar_heights):
            height = max(fraction * bounds.height(), fraction > 0)
            bar = QRectF(
                bounds.left() + bar_index * width, bounds.bottom() - height, width - 1, height
            )
            painter.fillRect(bar, theme.create_tint(theme.accent, 0.75))


class ColumnsPanel(QWidget):
    def __init__(self, edit_table: TableEditor) -> None:
        super().__init__()
        self._edit_table = edit_table
        self._is_idle = True
        self.model = ColumnsModel(self)
        self.view = TableView()
        self.view.setModel(self.model)
        self.view.setItemDelegateForColumn(len(_COLUMN_WIDTHS) - 1, _HistogramDelegate(self))
        self.view.verticalHeader().hide()
        self.view.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 14)
        self.view.horizontalHeader().setStretchLastSection(True)
        for index, width in enumerate(_COLUMN_WIDTHS.values()):
            self.view.setColumnWidth(index, width)
        self.view.selectionModel().selectionChanged.connect(self._show_selection)
        self._hint = ElidedLabel(role="muted")
        self.kind_box = create_combo_box(
            "Read the selected columns as numbers, categories, dates or text.", 8
        )
        self.kind_box.addItems(get_args(Kind))
        self.kind_box.textActivated.connect(self._set_kind)
        self.role_box = create_combo_box(_ROLE_TOOLTIP, 8)
        self.role_box.addItems(["feature", "class", "group", "id", "ignored"])
        self.role_box.textActivated.connect(self._set_role)
        captions = create_label("Kind", wrap=False), create_label("Role", wrap=False)
        toolbar = create_hbox(self._hint, captions[0], self.kind_box, captions[1], self.role_box)
        toolbar.setStretch(0, 1)
        self.setLayout(create_vbox(toolbar, self.view, spacing=6))

    def show_table(self, table: Table, is_idle: bool) -> None:
        self._is_idle = is_idle
        self.model.show_table(table)
        self._show_selection()

    def _get_selected_columns(self) -> list[Column]:
        table = self.model.table
        return (
            [table.columns[row_index] for row_index in self.view.get_selected_rows()]
            if table
            else []
        )

    def _show_selection(self, *_: QItemSelection) -> None:
        selected, table = self._get_selected_columns(), self.model.table
        self._hint.setText(
            f"{format_count(len(selected), 'column')} selected"
            if selected
            else "Select columns to change them. Hold Shift or Ctrl for several."
        )
        roles = {format_role(table, table_column) for table_column in selected if table}
        for box, values in (
            (self.kind_box, {str(table_column.kind) for table_column in selected}),
            (self.role_box, roles),
        ):
            box.setEnabled(bool(selected) and self._is_idle)
            box.setCurrentIndex(box.findText(values.pop()) if len(values) == 1 else -1)

    def _set_kind(self, kind: Any) -> None:
        kinds = {table_column.name: kind for table_column in self._get_selected_columns()}
        self._edit_table("Change kind", lambda table, reporter: with_kinds(table, kinds, reporter))

    def _set_role(self, role: Any) -> None:
        names = [table_column.name for table_column in self._get_selected_columns()]

        def transform(table: Table, reporter: ProgressReporter) -> Table:
            if role in ("class", "group") and len(names) > 1:
                message = f"Only one column can be the {role}, not {format_list(names, limit=3)}."
                raise UserError(message, "Select just one.")
            if role == "group":
                return with_group(table, names[0])
            if table.group in names:
                table = with_group(table, None)
            roles = dict.fromkeys(names, role.replace("class", "target"))
            return with_roles(table, roles, reporter)

        self._edit_table("Change role", transform)


class ClassPanel(QWidget):
    def __init__(
        self, page: Page, edit_table: TableEditor, create_target: Callable[[ClassList], None]
    ) -> None:
        super().__init__()
        self._page, self._edit_table, self._create_target = page, edit_table, create_target
        self._column_names: list[str] = []
        self.target = create_combo_box(
            "The column to fill in. A blank cell there is an unlabelled row."
        )
        self.target.activated.connect(self._set_target)
        tooltip = "Add an empty class column, for a table that has none. Exports include it."
        self.create_button = create_button("New…", tooltip, self.create_target)
        self.count_label = create_label(role="muted")
        self.class_view = ResultTableView()
        self.class_view.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.class_view.cell_selected.connect(self._update_buttons)
        self.rename_button = create_button(
            "Rename…", "Rename a class, or merge the selected ones.", self._rename_classes
        )
        tooltip = "The selected classes, such as 'unknown', only mean that a row has no label."
        self.unlabel_button = create_button("Not a class", tooltip, self._unlabel_classes)
        tooltip = "List classes that have no label yet. Review suggests them from their names."
        self.add_button = create_button("Add classes…", tooltip, self.add_classes, "link")
        self.budget = with_tooltip(QSpinBox(minimum=1, maximum=99), "How many labels stay.")
        self.budget_unit = create_combo_box(
            "A share of each class, or a number of rows of each class.", 10
        )
        self.budget_unit.addItems(["% of the labels", "per class"])
        self.budget_unit.currentIndexChanged.connect(
            lambda index: self.budget.setMaximum(99_999 if index else 99)
        )
        tooltip = "Hold back the other labels. Every result then also shows its true accuracy."
        self.hide_button = create_button("Hide labels", tooltip, self._hide_labels)
        self.show_button = create_button(
            "Show all", "Bring the hidden labels back.", self._show_all_labels
        )
        budget_row = create_hbox(create_label("Keep", wrap=False), self.budget, self.budget_unit)
        budget_row.setStretch(2, 1)
        target_row = create_hbox(self.target, self.create_button)
        target_row.setStretch(0, 1)
        self._class_controls = wrap_layout(
            create_vbox(
                self.class_view,
                create_hbox(self.rename_button, self.unlabel_button),
                create_label("Try it on known labels", "heading"),
                budget_row,
                create_hbox(self.hide_button, self.show_button),
            )
        )
        layout = create_vbox(
            create_hbox(create_label("Class column", "heading", wrap=False), None, self.add_button),
            target_row,
            self.count_label,
        )
        layout.addWidget(self._class_controls, stretch=1)
        layout.addStretch(0)  # Fills the space while there is no class.
        self.setLayout(create_vbox(create_card(layout)))
        self.setFixedWidth(get_side_panel_width(self))
        self.reset()

    def reset(self) -> None:
        self.budget_unit.setCurrentIndex(0)
        self.budget.setValue(10)
        self.class_view.clearSelection()

    def refresh(self) -> None:
        table, labels = self._page.project.table, self._page.project.labels
        if list(table.columns_by_name) != self._column_names:
            self._column_names = list(table.columns_by_name)
            self.target.clear()
            self.target.addItems(["None", *self._column_names])
        target_index = 1 + self._column_names.index(table.target.name) if table.target else 0
        self.target.setCurrentIndex(target_index)
        self.target.setEnabled(not self._page.session.is_busy)
        self.create_button.setEnabled(not self._page.session.is_busy)
        unlabelled_count = table.row_count - labels.labelled_count
        text = f"{labels.labelled_count:,} labelled, {unlabelled_count:,} unlabelled"
        if labels.hidden is not None:
            hidden_count = int(np.sum(labels.hidden != UNLABELLED))
            text += f" ({format_count(hidden_count, 'label')} hidden)"
        if table.target is None and not labels.classes:
            text = "Choose the class column, or create a new one."
        self.count_label.setText(text)
        self._class_controls.setVisible(bool(labels.classes) or labels.hidden is not None)
        class_rows = tuple(zip(labels.classes, labels.class_counts.tolist(), strict=True))
        self.class_view.show_table(
            ResultTable("Classes", ("Class", "Labels"), class_rows), labels.classes
        )
        self.hide_button.setEnabled(table.target is not None and bool(table.target.levels))
        self.show_button.setEnabled(labels.hidden is not None)
        self._update_buttons()

    def _get_selected_classes(self) -> list[str]:
        return [
            str(self.class_view.result_table.rows[index][0])
            for index in self.class_view.get_selected_rows()
        ]

    def _update_buttons(self) -> None:
        names = self._get_selected_classes()
        self.rename_button.setText("Merge…" if len(names) > 1 else "Rename…")
        self.rename_button.setEnabled(bool(names))
        self.unlabel_button.setEnabled(bool(names))

    def _set_target(self, index: int) -> None:
        self.choose_target(self._column_names[index - 1] if index else None)

    def create_target(self) -> None:
        default_name = "" if "category" in map(str.lower, self._column_names) else "Category"
        if (response := class_lists.ask_class_list(self, (), default_name)) is not None:
            self._create_target(response)

    def add_classes(self) -> None:
        page = self._page
        response = class_lists.ask_class_list(self, page.project.labels.classes)
        if response is not None and response.classes:
            with page.catch_user_errors():
                page.session.apply_edit(page.project.with_classes(response.classes), "Add classes")

    def choose_target(self, name: str | None) -> None:
        def transform(table: Table, reporter: ProgressReporter) -> Table:
            if name is None:
                return clear_target(table, reporter)
            return with_roles(table, {name: "target"}, reporter)

        self._edit_table("Choose the class column", transform)

    def _rename_classes(self) -> None:
        names, page = self._get_selected_classes(), self._page
        verb = "Merge" if len(names) > 1 else "Rename"
        prompt = "New name. An existing class's name merges with that class."
        new_name = dialogs.ask_text(self, f"{verb} {format_list(names, limit=3)}", prompt, names[0])
        other_classes = [name for name in page.project.labels.classes if name not in names]
        if new_name and (new_name := confirm_class_name(self, new_name, other_classes)):
            with page.catch_user_errors():
                page.session.apply_edit(
                    page.project.rename_classes(names, new_name), f"{verb} classes"
                )

    def _unlabel_classes(self) -> None:
        project = self._page.project.rename_classes(self._get_selected_classes(), None)
        self._page.session.apply_edit(project, "Mark as unlabelled")

    def _hide_labels(self) -> None:
        page, budget = self._page, self.budget.value()
        with page.catch_user_errors():
            if self.budget_unit.currentIndex():
                page.session.apply_edit(page.project.hide_labels(per_class=budget), "Hide labels")
            else:
                page.session.apply_edit(
                    page.project.hide_labels(fraction=budget / 100), "Hide labels"
                )

    def _show_all_labels(self) -> None:
        self._page.session.apply_edit(self._page.project.unhide_labels(), "Show all labels")
