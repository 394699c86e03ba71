"""Entering a class name: a field with completion, and the check for a misspelling."""

from collections.abc import Sequence

from PySide6.QtCore import QStringListModel, Qt
from PySide6.QtWidgets import QCompleter, QLineEdit, QWidget

from ssdesk.core.formatting import quote_text
from ssdesk.gui import dialogs
from ssdesk.plots.text import to_rich_text
from ssdesk.project.labels import find_similar_class


class ClassField(QLineEdit):
    """Completes a prefix inline, as a spreadsheet does, and lists the classes that contain it."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._classes: list[str] = []
        self._typed_text = ""
        self._completion: str | None = None
        self._model = QStringListModel(self)
        self.class_list = QCompleter(self._model, self)
        self.class_list.setWidget(self)
        self.class_list.setFilterMode(Qt.MatchFlag.MatchContains)
        self.class_list.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self.class_list.setMaxVisibleItems(12)
        self.class_list.highlighted[str].connect(self.set_class_name)  # type: ignore[index]
        self.class_list.activated[str].connect(self.set_class_name)  # type: ignore[index]
        self.textEdited.connect(self._complete_text)
        self.setAccessibleName("Class")
        self.setToolTip(
            to_rich_text("Type a class or a new name. Backspace removes the completion.")
        )

    @property
    def class_name(self) -> str:
        return self._completion or self.text().strip()

    def set_classes(self, classes: Sequence[str]) -> None:
        self._classes = sorted(classes, key=str.casefold)
        self._model.setStringList(self._classes)

    def set_class_name(self, name: str) -> None:
        self._typed_text, self._completion = "", None
        self.setText(name)
        self.setSelection(len(name), -len(name))  # Backwards, so that the start shows.

    def show_classes(self, text: str = "") -> None:
        self.class_list.setCompletionPrefix(text)
        rect = self.rect()
        if (popup := self.class_list.popup()) is not None:
            rect.setWidth(max(rect.width(), min(popup.sizeHintForColumn(0) + 30, 500)))
        self.class_list.complete(rect)

    def _complete_text(self, text: str) -> None:
        is_deletion = self._typed_text.startswith(text)
        self._typed_text, self._completion = text, None
        if not is_deletion and self.cursorPosition() == len(text) and text not in self._classes:
            prefix = text.casefold()
            names = (name for name in self._classes if name[: len(text)].casefold() == prefix)
            if (name := next(names, None)) is not None:
                self._completion = name
                self.setText(text + name[len(text) :])
                self.setSelection(len(text), len(name) - len(text))
        self.show_classes(text)


def confirm_class_name(parent: QWidget, name: str, classes: Sequence[str]) -> str | None:
    """`name`, or the class that the user says it misspells. None on Cancel."""
    if (similar_name := find_similar_class(name, classes)) is None:
        return name
    return ask_spelling(parent, name, similar_name)


def ask_spelling(parent: QWidget, name: str, similar_name: str) -> str | None:
    choices = {
        f"Use {quote_text(similar_name)}": similar_name,
        f"Add {quote_text(name)}": name,
    }
    question = f"Did you mean {quote_text(similar_name)}?"
    detail = f"{quote_text(name)} would be a new class with nearly the same name."
    return choices.get(dialogs.ask_choice(parent, question, detail, list(choices)) or "")
