"""The dialog that lists classes before any row has them, and names a new class column."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtWidgets import QDialog, QLineEdit, QPlainTextEdit, QWidget

from ssdesk.data.limits import MAX_CLASSES
from ssdesk.gui.class_names import confirm_class_name
from ssdesk.gui.widgets.basic import (
    create_button,
    create_hbox,
    create_label,
    create_vbox,
    with_tooltip,
)

_LIST_NOTE = (
    "Type or paste one per line. With text in the table, ssdesk suggests classes from their names, "
    "so use plain words. You can add more at any time."
)


class ClassList(NamedTuple):
    column_name: str
    classes: tuple[str, ...]


def ask_class_list(
    parent: QWidget, known_classes: Sequence[str], column_name: str | None = None
) -> ClassList | None:
    """Ask for new classes, and for a column's name if `column_name` offers one. None on Cancel."""
    dialog = QDialog(parent)
    name_field = with_tooltip(QLineEdit(column_name or ""), "Exports include this column.")
    name_field.setAccessibleName("Column name")
    name_field.selectAll()
    list_field = with_tooltip(QPlainTextEdit(tabChangesFocus=True), "One class per line.")
    list_field.setAccessibleName("Classes")
    has_column = column_name is not None
    dialog.setWindowTitle("New class column" if has_column else "Add classes")
    accept_button = create_button(
        "Create" if has_column else "Add", "Undo takes it back.", dialog.accept, "primary"
    )
    cancel_button = create_button("Cancel", "Change nothing.", dialog.reject)
    name_caption = create_label("Name of the column that will hold each row's class", "heading")
    dialog.setLayout(
        create_vbox(
            *((name_caption, name_field) if has_column else ()),
            create_label("Classes (optional)" if has_column else "Classes", "heading"),
            create_label(_LIST_NOTE, "muted"),
            list_field,
            create_hbox(None, cancel_button, accept_button),
        )
    )
    dialog.setContentsMargins(14, 14, 14, 14)
    dialog.resize(440, 420)
    accept_button.setDefault(True)
    response = None
    while response is None and dialog.exec():  # A cancelled question returns to the list.
        classes = _confirm_classes(parent, list_field.toPlainText(), known_classes)
        response = None if classes is None else ClassList(name_field.text(), classes)
    dialog.deleteLater()
    return response


def _confirm_classes(
    parent: QWidget, text: str, known_classes: Sequence[str]
) -> tuple[str, ...] | None:
    """The new names in `text`. Tabs separate them too, as in a row copied from a spreadsheet."""
    names = tuple(dict.fromkeys(filter(None, map(str.strip, re.split(r"[\t\r\n]", text)))))
    if len(names) > MAX_CLASSES:  # The project refuses them, and the comparisons are quadratic.
        return names
    classes = list(known_classes)
    for name in names:
        # The names of one list are distinct on purpose, unless they differ only in case.
        similar_classes = [*known_classes, *(c for c in classes if c.casefold() == name.casefold())]
        if (confirmed_name := confirm_class_name(parent, name, similar_classes)) is None:
            return None
        if confirmed_name not in classes:
            classes.append(confirmed_name)
    return tuple(classes[len(known_classes) :])
