"""The user's own rules: their ordered list, and the dialog that previews one before it is saved."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QDialog, QFormLayout, QLineEdit, QWidget

from ssdesk.core.errors import UserError
from ssdesk.core.result_table import ResultTable
from ssdesk.gui.background import BackgroundTask
from ssdesk.gui.class_names import ClassField, confirm_class_name
from ssdesk.gui.page import Page
from ssdesk.gui.widgets.basic import (
    MessageCard,
    create_button,
    create_hbox,
    create_label,
    create_vbox,
    with_tooltip,
)
from ssdesk.gui.widgets.tables import ResultTableView
from ssdesk.project.label_rules import LabelRule
from ssdesk.project.project import Project
from ssdesk.project.row_explanation import summarize_row
from ssdesk.project.rule_drafts import RulePreview, build_rule_table, preview_rule

_MAX_LISTED_ROWS = 200
_DESCRIPTION = (
    "A row takes the class of the first rule that matches it, unless a person has labelled it. "
    "Rules also hold for appended and applied files."
)
_EMPTY_HINT = (
    "State what you know, such as that every merchant with “rail” in its name is travel.\n"
    "Press New rule, or filter the rows and press Save as rule."
)


class RuleDialog(QDialog):
    """Edits a rule for `rule_index` of the project's rules, or for their end."""

    def __init__(
        self,
        parent: QWidget,
        project: Project,
        rule: LabelRule,
        rule_index: int | None,
        task: BackgroundTask,
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("New rule" if rule_index is None else "Edit the rule")
        self._project, self._rule_index = project, rule_index
        self.preview: RulePreview | None = None
        self._task = task  # Not the dialog's child: its thread may outlive the dialog.
        self._debounce_timer = QTimer(self, singleShot=True, interval=150)
        self._debounce_timer.timeout.connect(self._update_preview)
        self.query_field = with_tooltip(
            QLineEdit(rule.query, placeholderText="merchant contains train and amount < 100"),
            "A query, as in the filter box.",
        )
        self.query_field.setCursorPosition(0)
        self.class_field = ClassField()
        self.class_field.set_classes(project.labels.classes)
        self.class_field.set_class_name(rule.class_name)
        self.summary = create_label()
        self.rows_view = ResultTableView()
        self.save_button = create_button(
            "Save rule", "Keep it in the project.", self.accept, "primary"
        )
        list_button = create_button(
            "Classes", "List the classes.", self.class_field.show_classes, "link"
        )
        form = QFormLayout()
        form.addRow("Rows that match", self.query_field)
        form.addRow("get the class", create_hbox(self.class_field, list_button))
        cancel_button = create_button("Cancel", "Change nothing.", self.reject)
        buttons = create_hbox(None, cancel_button, self.save_button)
        self.setLayout(create_vbox(form, self.summary, self.rows_view, buttons))
        self.setContentsMargins(14, 14, 14, 14)
        self.resize(880, 440)
        self.save_button.setDefault(True)
        for field in (self.query_field, self.class_field):
            field.textChanged.connect(self._schedule_preview)
        (self.class_field if rule.query else self.query_field).setFocus()
        self._update_preview()

    @property
    def is_busy(self) -> bool:
        return self._task.is_busy or self._debounce_timer.isActive()

    def stop_preview(self) -> None:
        self._debounce_timer.stop()
        self._task.cancel()

    def _schedule_preview(self) -> None:
        self.save_button.setEnabled(False)
        self._debounce_timer.start()

    def _update_preview(self) -> None:
        rule = LabelRule(self.query_field.text().strip(), self.class_field.class_name)
        project, rule_index = self._project, self._rule_index
        self.save_button.setEnabled(False)

        def compute_preview() -> RulePreview | UserError:
            if not rule.query:
                return UserError("Type a query.")
            try:
                return preview_rule(project, rule, rule_index)
            except UserError as error:
                return error

        self._task.run(compute_preview, self._show_preview)

    def _show_preview(self, result: RulePreview | UserError) -> None:
        self.preview = preview = None if isinstance(result, UserError) else result
        has_class = bool(preview and preview.rule.class_name)
        self.save_button.setEnabled(has_class and not self._debounce_timer.isActive())
        rows = []
        if preview is None:
            self.summary.setText(str(result))
        else:
            self.summary.setText(preview.summary if has_class else "Type the class.")
            table, labels = self._project.table, self._project.labels
            for row_indices, effect in (
                (preview.disagreeing_indices, "Disagrees, and stays"),
                (preview.taken_indices, "Takes the class"),
            ):
                rows += [
                    (
                        index + 1,
                        effect if has_class else "",
                        labels.format_label(index),
                        summarize_row(table, index),
                    )
                    for index in row_indices[:_MAX_LISTED_ROWS].tolist()
                ]
        header = "Row", "Effect", "Present class", "Contents"
        self.rows_view.show_table(
            ResultTable("Matches", header, tuple(rows)), self._project.labels.classes
        )


class UserRulesPanel(QWidget):
    """Selecting a rule filters the rows."""

    filter_selected = Signal(str, object)  # A title, and a `RowFilter` or None.

    def __init__(self, page: Page) -> None:
        super().__init__()
        self._page = page
        self._preview_task = BackgroundTask(self)
        self.rule_view = ResultTableView()
        self.rule_view.cell_selected.connect(self._select_rule)
        self.rule_view.doubleClicked.connect(self._edit_selected_rule)
        self.add_button = create_button("New rule…", "Write a rule.", self.edit_rule)
        self.edit_button = create_button("Edit…", "Change this rule.", self._edit_selected_rule)
        self.up_button, self.down_button = (
            create_button(text, f"Try this rule {when}.", partial(self._move_rule, offset))
            for text, when, offset in (("Up", "earlier", -1), ("Down", "later", 1))
        )
        self.delete_button = create_button("Delete", "Delete this rule.", self._delete_rule)
        toolbar = create_hbox(
            create_label(_DESCRIPTION, "muted"),
            self.add_button,
            self.edit_button,
            self.up_button,
            self.down_button,
            self.delete_button,
        )
        toolbar.setStretch(0, 1)
        self._empty_card = MessageCard("label", "No rules yet", _EMPTY_HINT)
        layout = create_vbox(toolbar, self.rule_view, self._empty_card)
        layout.setStretch(1, 1)
        layout.setStretch(2, 1)
        self.setLayout(layout)

    @property
    def _selected_index(self) -> int:
        return next(iter(self.rule_view.get_selected_rows()), -1)

    def show_rules(self) -> None:
        project, index = self._page.project, self._selected_index
        self.rule_view.setVisible(bool(project.rules))
        self._empty_card.setVisible(not project.rules)
        self.rule_view.show_table(build_rule_table(project), project.labels.classes)
        if index != self._selected_index:  # The model was reset, which emits no selection signal.
            self.rule_view.selectRow(index)
            if self._selected_index < 0:
                self.filter_selected.emit("", None)
        self._update_buttons()

    def edit_rule(
        self, query: str = "", class_name: str = "", rule_index: int | None = None
    ) -> None:
        """Open the dialog for a new rule, or for the one at `rule_index`."""
        page = self._page
        dialog = RuleDialog(
            page, page.project, LabelRule(query, class_name), rule_index, self._preview_task
        )
        preview = dialog.preview if dialog.exec() else None
        dialog.stop_preview()
        dialog.deleteLater()
        if preview is None:
            return
        name = confirm_class_name(page, preview.rule.class_name, page.project.labels.classes)
        if name is not None:
            rules = list(page.project.rules)
            start = len(rules) if rule_index is None else rule_index
            rules[start : start + 1] = [LabelRule(preview.rule.query, name)]
            self._store_rules(rules, "Add a rule" if rule_index is None else "Edit a rule")

    def _store_rules(self, rules: Sequence[LabelRule], edit_name: str) -> None:
        page = self._page
        with page.catch_user_errors():
            # The preview has prepared any new query.
            page.session.apply_edit(page.project.with_rules(rules, check=False), edit_name)

    def _update_buttons(self) -> None:
        index, rule_count = self._selected_index, len(self._page.project.rules)
        self.edit_button.setEnabled(index >= 0)
        self.delete_button.setEnabled(index >= 0)
        self.up_button.setEnabled(index > 0)
        self.down_button.setEnabled(0 <= index < rule_count - 1)

    def _select_rule(self, index: int) -> None:
        self._update_buttons()
        rule_indices = self._page.project.labels.rule_indices
        has_rows = index >= 0 and rule_indices is not None
        row_filter = partial(np.equal, rule_indices, index) if has_rows else None
        self.filter_selected.emit(f"Your rule {index + 1}", row_filter)

    def _edit_selected_rule(self) -> None:
        rule = self._page.project.rules[index := self._selected_index]
        self.edit_rule(rule.query, rule.class_name, index)

    def _move_rule(self, offset: int) -> None:
        rules, index = list(self._page.project.rules), self._selected_index
        rules.insert(index + offset, rules.pop(index))
        self._store_rules(rules, "Move a rule")
        self.rule_view.selectRow(index + offset)

    def _delete_rule(self) -> None:
        rules = list(self._page.project.rules)
        del rules[self._selected_index]
        self._store_rules(rules, "Delete a rule")
