"""The card that shows one row, with its suggested class, and a key and a button per class."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import QEvent, QRectF, Qt
from PySide6.QtGui import QColor, QKeyEvent, QKeySequence, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QAbstractSlider,
    QFrame,
    QGridLayout,
    QPushButton,
    QSizePolicy,
    QStyle,
    QStyleOptionButton,
    QStylePainter,
)

from ssdesk.core.formatting import format_count
from ssdesk.core.result_table import ResultTable
from ssdesk.data.table import Column, Table
from ssdesk.data.type_inference.spellings import match_spellings
from ssdesk.gui.class_names import ClassField, confirm_class_name
from ssdesk.gui.theme import create_swatch
from ssdesk.gui.widgets.basic import (
    clear_layout,
    create_button,
    create_hbox,
    create_label,
    create_vbox,
    with_tooltip,
)
from ssdesk.gui.widgets.row_texts import RowTextsView
from ssdesk.gui.widgets.tables import ResultTableView
from ssdesk.plots.text import escape_mnemonics
from ssdesk.plots.theme import get_current_theme
from ssdesk.project.project import Project
from ssdesk.report.tables import fold_table, shorten_cell

_DIGIT_KEYS = tuple("1234567890")
_MAX_SHOWN_COLUMNS = 1_000
_MAX_SHOWN_TEXTS = 8
_MAX_CELL_LENGTH = 1_000
_SliderAction = QAbstractSlider.SliderAction
_SCROLL_ACTIONS: dict[int, QAbstractSlider.SliderAction] = {
    Qt.Key.Key_Up: _SliderAction.SliderSingleStepSub,
    Qt.Key.Key_Down: _SliderAction.SliderSingleStepAdd,
    Qt.Key.Key_PageUp: _SliderAction.SliderPageStepSub,
    Qt.Key.Key_PageDown: _SliderAction.SliderPageStepAdd,
}
_CLASS_FIELD_HINT = "Or type a class, old or new, and press Enter"
_SUGGESTION_BUTTONS = (  # Key, tooltip and role.
    ("Enter", "Accept the suggestion (Enter).", "primary"),
    ("Shift+Enter", "Give the model's second choice (Shift+Enter).", ""),
)
type _Callback = Callable[[], None]


class RowPrompt(NamedTuple):
    row_index: int
    heading: str
    hint: str = ""
    suggestion: str | None = None
    runner_up: str | None = None


class _ClassButton(QPushButton):
    """A class name, elided to the button's width, with the key that gives it at the right."""

    def __init__(self, key: str, tooltip: str, on_click: _Callback, role: str = "") -> None:
        super().__init__()
        self._key = key
        with_tooltip(self, tooltip).setProperty("role", role)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # The card keeps the focus.
        self.setStyleSheet("QPushButton { text-align: left; padding-left: 8px; }")
        self.clicked.connect(lambda: on_click())

    def paintEvent(self, event: QPaintEvent) -> None:
        metrics, theme, option = self.fontMetrics(), get_current_theme(), QStyleOptionButton()
        key_width = metrics.horizontalAdvance(self._key) + 11
        key_rect = QRectF(self.width() - key_width - 5.5, 4.5, key_width, self.height() - 9)
        self.initStyleOption(option)
        text_width = int(key_rect.left()) - 12 - (0 if self.icon().isNull() else 20)
        option.text = metrics.elidedText(
            self.text(), Qt.TextElideMode.ElideRight, text_width, Qt.TextFlag.TextShowMnemonic
        )
        is_primary = self.property("role") == "primary"
        painter = QStylePainter(self)
        with painter:
            painter.drawControl(QStyle.ControlElement.CE_PushButton, option)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QColor(theme.on_accent if is_primary else theme.border))
            painter.drawRoundedRect(key_rect, 3, 3)
            painter.setPen(QColor(theme.on_accent if is_primary else theme.muted))
            painter.drawText(key_rect, Qt.AlignmentFlag.AlignCenter, self._key)


def _assign_class_keys(classes: tuple[str, ...]) -> dict[str, str]:
    """Map digit keys to classes. A class named by a digit gets that key, so 1 never means 0."""
    digit_classes = {name: name for name in classes if name in _DIGIT_KEYS}
    free_keys = (key for key in _DIGIT_KEYS if key not in digit_classes)
    other_classes = (name for name in classes if name not in digit_classes)
    return digit_classes | dict(zip(free_keys, other_classes, strict=False))


class RowCard(QFrame):
    """Shows one row, and handles the keys that label or skip it."""

    _classes: tuple[str, ...] = ()
    _table: Table | None = None
    _text_columns: tuple[Column, ...] = ()
    prompt = RowPrompt(-1, "")

    def __init__(
        self,
        annotate: Callable[[int, str], None],
        skip: _Callback,
        undo: _Callback,
        redo: _Callback,
    ) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setProperty("card", True)
        self._annotate = annotate
        self._classes_by_key: dict[str, str] = {}
        self.heading, self.hint = create_label(role="heading"), create_label(role="callout")
        self.texts = RowTextsView()
        self.cells = ResultTableView()
        self.cells.horizontalHeader().hide()
        self.cells.setShowGrid(False)
        self.cells.setAlternatingRowColors(True)
        self.cells.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._button_grid = QGridLayout()
        self._suggestion_buttons = [
            _ClassButton(key, tooltip, partial(self._accept_suggestion, rank), role)
            for rank, (key, tooltip, role) in enumerate(_SUGGESTION_BUTTONS)
        ]
        self.class_field = ClassField()
        self.class_field.setPlaceholderText(_CLASS_FIELD_HINT)
        # Queued, so that the completer writes its completion to the field first.
        self.class_field.returnPressed.connect(
            self._submit_class_field, Qt.ConnectionType.QueuedConnection
        )
        self.skip_button = create_button("Skip", "Leave this row as it is (Space).", skip)
        self.undo_button = create_button("Undo", "Take back the last label or skip (Ctrl+Z).", undo)
        self.redo_button = create_button("Redo", "Put it back (Ctrl+Shift+Z).", redo)
        footer = create_hbox(self.class_field, self.skip_button, self.undo_button, self.redo_button)
        content = create_vbox(self.texts, self.cells)
        content.setStretch(0, 2)
        content.setStretch(1, 1)
        content.addStretch(0)  # Fills the space while `cells` is hidden.
        suggestions = create_hbox(*self._suggestion_buttons)
        layout = create_vbox(
            self.heading, content, self.hint, suggestions, self._button_grid, footer
        )
        layout.setStretch(1, 1)
        layout.setContentsMargins(12, 12, 12, 12)
        self.setLayout(layout)

    def show_row(self, project: Project, prompt: RowPrompt) -> None:
        table, classes = project.table, project.labels.classes
        if table is not self._table:
            self._text_columns = project.text_columns[:_MAX_SHOWN_TEXTS]
        if table is not self._table or prompt.row_index != self.prompt.row_index:
            self._show_cells(table, prompt.row_index)
        self._table, self.prompt = table, prompt
        self.heading.setText(prompt.heading)
        self.hint.setText(prompt.hint)
        self.hint.setVisible(bool(prompt.hint))
        names = prompt.suggestion, prompt.runner_up
        for button, name in zip(self._suggestion_buttons, names, strict=True):
            button.setText(escape_mnemonics(name or ""))
            button.setVisible(name is not None)
        if classes != self._classes:
            self._show_classes(classes)

    def _show_cells(self, table: Table, row_index: int) -> None:
        text_columns = self._text_columns
        self.texts.show_texts({each.name: each.format_cell(row_index) for each in text_columns})
        cells = tuple(
            (table_column.name, shorten_cell(table_column.format_cell(row_index), _MAX_CELL_LENGTH))
            for table_column in table.columns[:_MAX_SHOWN_COLUMNS]
            if table_column is not table.target and table_column not in text_columns
        )
        self.cells.show_table(fold_table(ResultTable("The row", ("Column", "Value"), cells)))
        self.cells.setVisible(bool(cells))

    def _show_classes(self, classes: tuple[str, ...]) -> None:
        self._classes = classes
        self.class_field.set_classes(classes)
        clear_layout(self._button_grid)
        self._classes_by_key = _assign_class_keys(classes)
        overflow_count = len(classes) - len(self._classes_by_key)
        overflow_text = format_count(overflow_count, "more class", "more classes")
        overflow_hint = f"Type for {overflow_text}, or a new one"
        self.class_field.setPlaceholderText(overflow_hint if overflow_count else _CLASS_FIELD_HINT)
        for index, (key, name) in enumerate(self._classes_by_key.items()):
            class_button = _ClassButton(
                key, f"{name} (press {key})", partial(self._give_class, name)
            )
            class_button.setText(escape_mnemonics(name))
            class_button.setIcon(create_swatch(get_current_theme().get_class_colour(name, classes)))
            self._button_grid.addWidget(class_button, index // 3, index % 3)

    def _give_class(self, name: str) -> None:
        self._annotate(self.prompt.row_index, name)

    def _accept_suggestion(self, rank: int) -> None:
        if (name := (self.prompt.suggestion, self.prompt.runner_up)[rank]) is not None:
            self._give_class(name)

    def _submit_class_field(self) -> None:
        if not (text := self.class_field.class_name):
            return
        row_index, name = self.prompt.row_index, match_spellings([text], self._classes).get(text)
        if (name := name or confirm_class_name(self, text, self._classes)) is not None:
            self.class_field.set_class_name("")
            self.setFocus()
            self._annotate(row_index, name)

    def _find_history_action(self, event: QKeyEvent) -> _Callback | None:
        keys = QKeySequence.StandardKey
        if event.matches(keys.Undo) and self.undo_button.isEnabled():
            return self.undo_button.click
        if event.matches(keys.Redo) and self.redo_button.isEnabled():
            return self.redo_button.click
        return None

    def event(self, event: QEvent) -> bool:
        is_override = event.type() == QEvent.Type.ShortcutOverride
        if is_override and isinstance(event, QKeyEvent) and self._find_history_action(event):
            event.accept()  # Override the menu's shortcuts, whose history excludes skips.
            return True
        return super().event(event)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange and self._classes:
            self._show_classes(self._classes)  # Class colours depend on the theme.

    def _find_labelling_action(self, event: QKeyEvent) -> _Callback | None:
        text = event.text()
        # The class field propagates the Enter that submits its text.
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and not self.class_field.text():
            has_shift = Qt.KeyboardModifier.ShiftModifier in event.modifiers()
            return partial(self._accept_suggestion, int(has_shift))
        if text in self._classes_by_key:
            return partial(self._give_class, self._classes_by_key[text])
        return self.skip_button.click if text == " " else None

    def keyPressEvent(self, event: QKeyEvent) -> None:
        text = event.text()
        if action := self._find_history_action(event):
            action()
        elif action := self._find_labelling_action(event):
            if not event.isAutoRepeat():
                action()
        elif event.key() == Qt.Key.Key_Escape and self.class_field.hasFocus():
            self.class_field.set_class_name("")
            self.setFocus()
        elif event.key() in _SCROLL_ACTIONS:
            for view in (self.texts, self.cells):
                view.verticalScrollBar().triggerAction(_SCROLL_ACTIONS[event.key()])
        elif text and text.isprintable():
            self.class_field.setFocus()
            self.class_field.insert(text)
        else:
            super().keyPressEvent(event)
