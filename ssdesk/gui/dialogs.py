"""Modal dialogs for paths, choices and text. Tests stub the `ask_*` functions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from PySide6.QtCore import QMimeDatabase, Qt
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMessageBox, QToolButton, QWidget

from ssdesk.core.errors import UserError
from ssdesk.data.files import build_file_name
from ssdesk.gui.app_data import open_preferences
from ssdesk.plots.text import escape_mnemonics

TABLE_FILE_TYPES = {
    ".csv": "CSV table",
    ".xlsx": "Excel workbook",
    ".tsv": "Tab-separated table",
    ".parquet": "Parquet table",
    ".jsonl": "JSON Lines",
}
_TOOL_BUTTON_ARROWS = {
    "backButton": Qt.ArrowType.LeftArrow,
    "forwardButton": Qt.ArrowType.RightArrow,
    "toParentButton": Qt.ArrowType.UpArrow,
}


@runtime_checkable
class OutputValidator(Protocol):
    """A window that validates the paths chosen in its save dialogs."""

    def check_output_path(self, path: Path, *inputs: Path) -> None: ...


def ask_open_paths(
    parent: QWidget, title: str, *, allow_multiple: bool = False, include_projects: bool = False
) -> list[Path]:
    """Return the chosen paths, or none on Cancel. Imports the numeric libraries."""
    from ssdesk.data.read import SUFFIXES
    from ssdesk.project.archive import SUFFIX

    patterns = " ".join(f"*{suffix}" for suffix in (*SUFFIXES, *[SUFFIX] * include_projects))
    dialog = _create_file_dialog(parent, title, [f"Tables ({patterns})", "All files (*)"])
    dialog.setOption(QFileDialog.Option.HideNameFilterDetails)  # Too many patterns to show.
    modes = QFileDialog.FileMode
    dialog.setFileMode(modes.ExistingFiles if allow_multiple else modes.ExistingFile)
    return _execute_file_dialog(dialog)


def ask_directory(parent: QWidget, title: str) -> Path | None:
    dialog = _create_file_dialog(parent, title, [])
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    return next(iter(_execute_file_dialog(dialog)), None)


def ask_save_path(
    parent: QWidget, title: str, stem: str, file_types: Mapping[str, str], *inputs: Path
) -> Path | None:
    """Return a path with a suffix from `file_types`, or None on Cancel.

    `file_types` maps suffixes to descriptions, the default first. The project's source and `inputs`
    are rejected before the overwrite confirmation.
    """
    from ssdesk.project.archive import is_project

    window = parent.window()
    while (path := _show_save_dialog(parent, title, stem, file_types)) is not None:
        try:
            _check_suffix(path, file_types)
            if isinstance(window, OutputValidator):
                window.check_output_path(path, *inputs)
        except UserError as error:
            detail = " ".join(error.args[1:])
            if ask_choice(parent, error.args[0], detail, ["Choose another name…"]) is None:
                return None
            continue
        # Saving a project has its own confirmation, which describes the existing content.
        if is_project(path) or not path.exists():
            return path
        question = f"{path.name} already exists.", "Do you want to replace it?"
        response = ask_choice(parent, *question, ["Choose another name…", "Replace"])
        if response != "Choose another name…":
            return path if response else None
    return None


def _check_suffix(path: Path, file_types: Mapping[str, str]) -> None:
    if path.suffix.lower() not in file_types:
        raise UserError(
            f"This cannot be saved as a {path.suffix} file.", f"Use {', '.join(file_types)}."
        )


def _has_format_suffix(path: Path) -> bool:
    """Qt also treats the "v2" of "results.v2" as a suffix."""
    from ssdesk.data.read import SUFFIXES

    mime_types = QMimeDatabase().mimeTypesForFileName(f"_{path.suffix}")
    return path.suffix.lower() in SUFFIXES or (path.suffix[1:2].isalpha() and bool(mime_types))


def _show_save_dialog(
    parent: QWidget, title: str, stem: str, file_types: Mapping[str, str]
) -> Path | None:
    filters = {f"{name} (*{suffix})": suffix for suffix, name in file_types.items()}
    dialog = _create_file_dialog(parent, title, list(filters))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)
    dialog.setDefaultSuffix(next(iter(file_types)))
    dialog.filterSelected.connect(lambda name_filter: dialog.setDefaultSuffix(filters[name_filter]))
    dialog.selectFile(build_file_name(stem, next(iter(file_types))))
    path = next(iter(_execute_file_dialog(dialog)), None)
    if path is None or path.suffix.lower() in file_types or _has_format_suffix(path):
        return path
    return path.with_name(f"{path.name}.{dialog.defaultSuffix()}")


def _create_file_dialog(parent: QWidget, title: str, filters: list[str]) -> QFileDialog:
    dialog = QFileDialog(parent, title, str(open_preferences().value("folder", str(Path.cwd()))))
    dialog.setNameFilters(filters)
    dialog.resize(780, 480)
    # The arrow icons of Qt's non-native dialog are black, even in a dark theme.
    for name, arrow in _TOOL_BUTTON_ARROWS.items():
        if (tool_button := dialog.findChild(QToolButton, name)) is not None:
            tool_button.setArrowType(arrow)
    return dialog


def _execute_file_dialog(dialog: QFileDialog) -> list[Path]:
    paths = [Path(name) for name in dialog.selectedFiles()] if dialog.exec() else []
    dialog.deleteLater()
    if paths:
        open_preferences().setValue("folder", str(paths[0].parent))
    return paths


def ask_choice(parent: QWidget, question: str, detail: str, choices: Sequence[str]) -> str | None:
    """Return the chosen item of `choices`, or None on Cancel. The first is the default."""
    message_box = QMessageBox(QMessageBox.Icon.NoIcon, "ssdesk", question, parent=parent)
    message_box.setObjectName("choice")
    message_box.setInformativeText(detail)
    message_box.setTextFormat(Qt.TextFormat.PlainText)
    buttons = [
        message_box.addButton(escape_mnemonics(choice), QMessageBox.ButtonRole.AcceptRole)
        for choice in choices
    ]
    message_box.setEscapeButton(message_box.addButton(QMessageBox.StandardButton.Cancel))
    message_box.setDefaultButton(buttons[0])
    buttons[0].setProperty("role", "primary")
    buttons[0].style().polish(buttons[0])
    message_box.exec()
    clicked = message_box.clickedButton()
    message_box.deleteLater()
    return choices[buttons.index(clicked)] if clicked in buttons else None


def ask_text(parent: QWidget, title: str, prompt: str, text: str) -> str | None:
    response, is_accepted = QInputDialog.getText(parent, title, prompt, text=text)
    return response if is_accepted else None
