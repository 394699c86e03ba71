"""The field and the dialog in which a user types rough class proportions."""

import math
from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QHeaderView,
    QPushButton,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from ssdesk.core.errors import UserError
from ssdesk.core.formatting import format_count, format_percent, quote_text
from ssdesk.gui.widgets.basic import Banner, create_label, create_vbox

type Proportions = tuple[tuple[str, float], ...] | None

_PERCENT_COLUMN = 2


class ProportionsButton(QPushButton):
    """`get_class_counts` returns the label count of each class that has labels."""

    def __init__(self, get_class_counts: Callable[[], Mapping[str, int]]) -> None:
        super().__init__()
        self._get_class_counts = get_class_counts
        self.set_proportions(None)
        self.clicked.connect(self._open_dialog)

    def set_proportions(self, proportions: Proportions) -> None:
        self.proportions = proportions
        count_text = format_count(len(proportions or ()), "class", "classes")
        self.setText(f"{count_text}…" if proportions else "Not given…")

    def _open_dialog(self) -> None:
        dialog = ProportionsDialog(self, self._get_class_counts(), self.proportions)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.accepted.connect(lambda: self.set_proportions(dialog.parse_proportions()))
        dialog.open()


class ProportionsDialog(QDialog):
    def __init__(
        self, parent: QWidget, class_counts: Mapping[str, int], proportions: Proportions
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Class proportions")
        self._classes = list(class_counts)
        self.table = QTableWidget(len(class_counts), 3)
        self.table.setAccessibleName("Class proportions")
        self.table.setHorizontalHeaderLabels(["Class", "Of the labels", "Of all rows, in %"])
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.table.verticalHeader().hide()
        self.table.setWordWrap(False)
        self.table.setEditTriggers(QTableWidget.EditTrigger.AllEditTriggers)
        fractions, label_count = dict(proportions or ()), sum(class_counts.values())
        for row_index, (name, count) in enumerate(class_counts.items()):
            percent_text = f"{100 * fractions[name]:.10g}" if name in fractions else ""
            texts = (name, format_percent(count / label_count), percent_text)
            for column, text in enumerate(texts):
                item = QTableWidgetItem(text)
                if column != _PERCENT_COLUMN:
                    item.setFlags(Qt.ItemFlag.ItemIsEnabled)
                if column:
                    item.setTextAlignment(
                        Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
                    )
                self.table.setItem(row_index, column, item)
        self.banner = Banner("error")
        self.buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        )
        clear_button = self.buttons.addButton("Clear", QDialogButtonBox.ButtonRole.ResetRole)
        clear_button.clicked.connect(self._clear_proportions)
        self.buttons.accepted.connect(self.accept)
        self.buttons.rejected.connect(self.reject)
        introduction = create_label(
            "Roughly how common is each class? Type those that you know. The classes that you "
            "leave empty share the rest."
            if class_counts
            else "Label a few rows first. Their classes are then listed here."
        )
        layout = create_vbox(introduction, self.table, self.banner, self.buttons, spacing=10)
        layout.setContentsMargins(16, 16, 16, 16)
        self.setLayout(layout)
        self.resize(500, 420)
        self.table.setCurrentCell(0, _PERCENT_COLUMN)

    def parse_proportions(self) -> Proportions:
        proportions = tuple(
            (name, _parse_percent(text, name))
            for row_index, name in enumerate(self._classes)
            if (item := self.table.item(row_index, _PERCENT_COLUMN))
            and (text := item.text().strip())
        )
        total = sum(fraction for _, fraction in proportions)
        if len(proportions) < len(self._classes) and total > 1 + 1e-9:
            raise UserError(
                f"These add up to {total:.0%}, which leaves nothing for the empty classes.",
                "Lower them, or fill in every class.",
            )
        return proportions or None

    def accept(self) -> None:
        self.buttons.setFocus()  # Commits an open cell editor.
        try:
            self.parse_proportions()
        except UserError as error:
            self.banner.show_messages([str(error)])
        else:
            super().accept()

    def _clear_proportions(self) -> None:
        for row_index in range(len(self._classes)):
            if item := self.table.item(row_index, _PERCENT_COLUMN):
                item.setText("")


def _parse_percent(text: str, class_name: str) -> float:
    try:
        percent = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        percent = math.nan
    if not 0 <= percent <= 100:
        raise UserError(
            f"The proportion of {quote_text(class_name)} is {quote_text(text)}.",
            "Type a number from 0 to 100.",
        )
    return round(percent / 100, 12)
