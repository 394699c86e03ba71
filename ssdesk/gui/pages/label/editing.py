"""Label edits in the table: typing, pasting, picking and clearing, for a row or for many."""

from collections.abc import Mapping, Sequence

import numpy as np
from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QFocusEvent, QGuiApplication, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QDialog, QWidget

from ssdesk.core.arrays import UNLABELLED, Ints
from ssdesk.core.formatting import format_count, quote_text
from ssdesk.core.progress import NULL_REPORTER, ProgressReporter
from ssdesk.gui import dialogs
from ssdesk.gui.class_names import ClassField, confirm_class_name
from ssdesk.gui.label_edits import apply_label_edit
from ssdesk.gui.page import Page
from ssdesk.gui.widgets.basic import create_button, create_hbox, create_label, create_vbox
from ssdesk.gui.widgets.rows_view import RowsView
from ssdesk.project.labels import Annotation
from ssdesk.project.pasting import group_pasted_rows, parse_pasted_labels
from ssdesk.project.project import Project

KEEP_CHOICE, REPLACE_CHOICE = "Keep their labels", "Replace them"
_MAX_SYNCHRONOUS_CHARACTERS = 100_000  # Of the clipboard.
_MIN_FIELD_WIDTH = 200
_LABEL_COLUMN_INDEX = 0


class LabelEditor(QObject):
    """Edits the labels of `view`, whose first column shows them, whichever cell has the focus."""

    def __init__(self, page: Page, view: RowsView) -> None:
        super().__init__(view)
        self._page, self._view, self._table = page, view, view.table
        self._edited_rows: Ints | None = None  # Set while the field is open.
        # An overlay, not an item editor: no refresh of the model can reset what is being typed.
        self.field = ClassField(self._table.viewport())
        self.field.hide()
        self.field.returnPressed.connect(self._commit_and_advance)
        self.field.class_list.activated[str].connect(self._commit_and_advance)  # type: ignore[index]
        self.field.installEventFilter(self)
        self._table.installEventFilter(self)
        self._table.doubleClicked.connect(self.open_class_list)
        view.model.modelAboutToBeReset.connect(self._close_field)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            if watched is self.field:
                return self._handle_field_key(event)
            return self._edited_rows is None and self._handle_table_key(event)
        is_focus_out = isinstance(event, QFocusEvent) and event.lostFocus()
        if watched is self.field and is_focus_out:
            QTimer.singleShot(0, self, self._commit_without_focus)
        return False

    def _handle_table_key(self, event: QKeyEvent) -> bool:
        keys, text = Qt.Key, event.text()
        # AltGr is Ctrl+Alt on Windows.
        modifiers = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.AltModifier
        is_shortcut = sum(bool(event.modifiers() & each) for each in modifiers) == 1
        if event.matches(QKeySequence.StandardKey.Paste):
            self.paste_labels()
        elif event.key() in (keys.Key_Delete, keys.Key_Backspace):
            self.clear_labels()
        elif event.key() in (keys.Key_F2, keys.Key_Return, keys.Key_Enter):
            self.open_class_list()
        elif text.strip() and text.isprintable() and not is_shortcut:
            if self._open_field(""):
                self.field.insert(text)
        else:
            return False
        return True

    def _handle_field_key(self, event: QKeyEvent) -> bool:
        if event.key() == Qt.Key.Key_Escape:
            self._close_field()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._commit_and_advance()
        elif event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.field.show_classes()
        else:
            return False
        return True

    def open_class_list(self) -> None:
        index = self._table.currentIndex()
        if index.isValid():
            name = self._view.model.columns[_LABEL_COLUMN_INDEX].format_cell(self._view.current_row)
            if self._open_field(name):
                self.field.show_classes()

    def _open_field(self, name: str) -> bool:
        index = self._table.currentIndex().siblingAtColumn(_LABEL_COLUMN_INDEX)
        if not index.isValid():
            return False
        self._edited_rows = self._view.get_selected_indices()
        self._table.scrollTo(index)
        rect = self._table.visualRect(index)
        rect.setWidth(max(rect.width(), _MIN_FIELD_WIDTH))
        self.field.set_classes(self._page.project.labels.classes)
        self.field.set_class_name(name)
        self.field.setGeometry(rect)
        self.field.show()
        self.field.setFocus()
        return True

    def _close_field(self) -> None:
        if self._edited_rows is not None:
            self._edited_rows = None
            if (popup := self.field.class_list.popup()) is not None:
                popup.hide()
            if self._table.window().focusWidget() is self.field:
                self._table.setFocus()
            self.field.hide()

    def _commit_without_focus(self) -> None:
        if self._table.window().focusWidget() is not self.field:
            self.commit_input()

    def commit_input(self) -> None:
        """Store a name that was being typed. An untouched prediction is not confirmed."""
        if self.field.isModified():
            self._commit_field()
        self._close_field()

    def _commit_field(self) -> bool:
        row_indices, name = self._edited_rows, self.field.class_name
        self._close_field()
        return row_indices is not None and bool(name) and self.label_rows({name: row_indices})

    def _commit_and_advance(self) -> None:
        is_single_row = self._edited_rows is not None and len(self._edited_rows) == 1
        if self._commit_field() and is_single_row:
            index = self._table.currentIndex()
            if (below := index.siblingAtRow(index.row() + 1)).isValid():
                self._table.setCurrentIndex(below)

    def ask_and_label(self, row_indices: Ints) -> None:
        prompt = f"Give {format_count(len(row_indices), 'row')} the class"
        suggestion = self._view.find_commonest_cell(_LABEL_COLUMN_INDEX, row_indices)
        table, classes = self._page.project.table, self._page.project.labels.classes
        name = _ask_class_name(self._page, prompt, classes, suggestion)
        if name is not None and self._page.project.table is table:
            self.label_rows({name: row_indices})

    def paste_labels(self) -> None:
        """One class fills the selection. A column of classes runs down from its first row."""
        view, selected = self._view, self._view.get_selected_indices()
        if not len(selected):
            return
        page, text = self._page, QGuiApplication.clipboard().text()
        header, table = [column.name for column in view.model.columns], page.project.table
        following = view.model.order[int(np.argmax(view.model.order == selected[0])) :]

        def group_rows(_: ProgressReporter) -> dict[str, Ints]:
            return group_pasted_rows(parse_pasted_labels(text, header), selected, following)

        def label_groups(rows_by_class: dict[str, Ints]) -> None:
            if page.project.table is table:
                self.label_rows(rows_by_class)

        if len(text) > _MAX_SYNCHRONOUS_CHARACTERS:
            page.start_job("Reading the clipboard", group_rows, label_groups)
        else:
            with page.catch_user_errors():
                label_groups(group_rows(NULL_REPORTER))

    def clear_labels(self) -> None:
        row_indices, labels = self._view.get_selected_indices(), self._page.project.labels
        is_labelled = labels.is_reviewed[row_indices] | (labels.initial[row_indices] != UNLABELLED)
        if cleared_count := int(is_labelled.sum()):
            message = f"Cleared {format_count(cleared_count, 'label')}. Ctrl+Z takes that back."
            apply_label_edit(
                self._page,
                lambda project, _: project.clear_labels(row_indices),
                "Clear labels",
                message,
            )
        elif len(row_indices):
            message = "A prediction or a rule's label cannot be cleared. Type another class."
            self._page.session.status_message_posted.emit(message)

    def label_rows(self, rows_by_class: Mapping[str, Ints]) -> bool:
        """Ask about doubtful names and about replacing labels. Return False on Cancel."""
        page, table = self._page, self._page.project.table
        classes, groups = list(page.project.labels.classes), []
        for typed_name, row_indices in rows_by_class.items():
            if (name := confirm_class_name(page, typed_name, classes)) is None:
                return False
            classes += [name] * (name not in classes)
            groups.append((name, row_indices))
        row_count = sum(len(row_indices) for _, row_indices in groups)
        kept_count = 0 if row_count == 1 else _count_other_labels(page.project, groups)
        choice: str | None = REPLACE_CHOICE
        if kept_count:
            verb = "has" if kept_count == 1 else "have"
            question = f"{kept_count:,} of these {row_count:,} rows {verb} another label."
            detail = "It was typed, or came from the file."
            choice = dialogs.ask_choice(page, question, detail, [KEEP_CHOICE, REPLACE_CHOICE])
        if choice is None or page.project.table is not table:
            return False
        overwrite = choice == REPLACE_CHOICE

        def add_labels(project: Project, reporter: ProgressReporter) -> Project:
            for index, (name, row_indices) in enumerate(groups):
                reporter.report_progress(index / len(groups), "Labelling the rows")
                if row_count == 1:
                    annotation = Annotation(int(row_indices[0]), name, "correction")
                    return project.with_annotations([annotation])
                is_replacing = overwrite and bool(kept_count)
                project = project.with_bulk_label(row_indices, name, overwrite=is_replacing)
            return project

        labelled_text = format_count(row_count - kept_count * (not overwrite), "row")
        class_text = f" as {quote_text(groups[0][0])}" * (len(groups) == 1)
        message = f"Labelled {labelled_text}{class_text}."
        if row_count == 1:
            apply_label_edit(page, add_labels, "Label a row", message, pass_count=0)
        else:
            name = f"Label {labelled_text}"
            apply_label_edit(page, add_labels, name, message, pass_count=len(groups))
        return True


def _ask_class_name(parent: QWidget, prompt: str, classes: Sequence[str], name: str) -> str | None:
    """Ask for a class, offering `name`. None on Cancel."""
    dialog, field = QDialog(parent), ClassField()
    dialog.setWindowTitle("Label rows")
    field.set_classes(classes)
    field.set_class_name(name)
    accept_button = create_button("Label", "Give these rows the class.", dialog.accept, "primary")
    buttons = create_hbox(
        None, create_button("Cancel", "Label nothing.", dialog.reject), accept_button
    )
    list_button = create_button("Classes", "List the classes.", field.show_classes, "link")
    dialog.setLayout(create_vbox(create_label(prompt), create_hbox(field, list_button), buttons))
    dialog.setContentsMargins(14, 14, 14, 14)
    dialog.setMinimumWidth(400)
    accept_button.setDefault(True)
    field.returnPressed.connect(dialog.accept)  # While the list is open, Enter misses the dialog.
    response = field.class_name if dialog.exec() else None
    dialog.deleteLater()
    return response or None


def _count_other_labels(project: Project, groups: list[tuple[str, Ints]]) -> int:
    """The rows of `groups` that have a typed or a file's label of another class."""
    labels, count = project.labels, 0
    for name, row_indices in groups:
        code = labels.classes.index(name) if name in labels.classes else UNLABELLED
        is_protected = labels.initial[row_indices] != UNLABELLED
        count += int(np.count_nonzero(is_protected & (labels.given[row_indices] != code)))
    return count
