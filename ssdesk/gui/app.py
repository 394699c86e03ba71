"""Application startup, and the hook that reports uncaught exceptions."""

import logging
import platform
import signal
import sys
import traceback
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QDialog, QPlainTextEdit

from ssdesk import __version__
from ssdesk.core.errors import UserError
from ssdesk.core.out_of_memory import convert_memory_error
from ssdesk.gui.app_data import get_app_data_directory, open_preferences
from ssdesk.gui.background import BackgroundTask
from ssdesk.gui.documents import Application, DocumentOpener
from ssdesk.gui.garbage_collection import GuiThreadCollector
from ssdesk.gui.preloading import are_libraries_loaded, load_libraries
from ssdesk.gui.theme import apply_theme
from ssdesk.gui.widgets.basic import create_button, create_hbox, create_label, create_vbox
from ssdesk.gui.window import MainWindow


def start_window(path: Path | None) -> None:
    app = Application(sys.argv[:1])
    app.setApplicationName("ssdesk")
    app.setApplicationVersion(__version__)
    GuiThreadCollector(app, can_collect=are_libraries_loaded)
    apply_theme(str(open_preferences().value("theme", "system")))
    window = MainWindow(preload=load_libraries)
    sys.excepthook = BugReporter(window).report_exception
    signal.signal(signal.SIGINT, lambda *_: window.close())
    documents = DocumentOpener(window, path)
    app.file_open_requested.connect(documents.request_open)
    window.show()

    def finish_startup() -> None:
        BackgroundTask(window).run(load_libraries, lambda _: None)
        documents.start()

    QTimer.singleShot(30, window, finish_startup)  # After the first paint.
    app.exec()


_LOGGER = logging.getLogger("ssdesk")
_MAX_DISPLAYED_REPORTS = 5


class BugReporter(QDialog):
    """Logs uncaught exceptions and lists them in one non-modal dialog; the project stays open."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window
        self._reports: list[str] = []
        self.log_path = get_app_data_directory() / "ssdesk.log"
        self.setWindowTitle("ssdesk met a bug")
        self.details = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        copy_button = create_button(
            "Copy details", "Copy them, to paste into a bug report.", self._copy_details
        )
        close_button = create_button("Go on working", "Close this message.", self.accept, "primary")
        layout = create_vbox(
            create_label("That did not work, and the fault is ssdesk's.", "heading"),
            create_label(
                f"Your table and labels are still open. The details are also in {self.log_path}"
            ),
            self.details,
            create_hbox(copy_button, None, close_button),
        )
        layout.setContentsMargins(14, 14, 14, 14)
        self.setLayout(layout)
        self.setWindowModality(Qt.WindowModality.NonModal)
        self.resize(640, 380)

    def report_exception(
        self,
        error_type: type[BaseException],
        error: BaseException,
        error_traceback: TracebackType | None,
    ) -> None:
        """Handle an uncaught exception. Has the signature of `sys.excepthook`."""
        error = convert_memory_error(error) or error
        if isinstance(error, UserError):
            self._window.show_error(error)
            return
        lines = traceback.format_exception(error_type, error, error_traceback)
        text = f"ssdesk {__version__}, {platform.platform()}\n{''.join(lines)}"
        if not self.isVisible():
            self._reports = []
        if text not in self._reports:  # An exception in a paint event recurs on every frame.
            self._reports.append(text)
            self._write_log(text)
            self.details.setPlainText("\n".join(self._reports[:_MAX_DISPLAYED_REPORTS]))
        self.show()

    def _write_log(self, text: str) -> None:
        with suppress(OSError):
            self.log_path.parent.mkdir(parents=True, exist_ok=True)
            handler = RotatingFileHandler(self.log_path, "a", 1_000_000, 1, "utf-8")
            handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
            _LOGGER.addHandler(handler)
            _LOGGER.error(text)
            _LOGGER.removeHandler(handler)
            handler.close()

    def _copy_details(self) -> None:
        QGuiApplication.clipboard().setText(self.details.toPlainText())
