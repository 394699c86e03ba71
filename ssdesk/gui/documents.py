"""Opening the documents that the desktop passes: as an argument, or on macOS as an event."""

from pathlib import Path

from PySide6.QtCore import QEvent, QObject, QTimer, Signal
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtWidgets import QApplication

from ssdesk.gui.window import MainWindow

_POLL_INTERVAL_MS = 50


class Application(QApplication):
    """A subclass, since an event filter on the application would see every widget's events."""

    file_open_requested = Signal(object)  # A Path.

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QFileOpenEvent) and event.url().isLocalFile():
            self.file_open_requested.emit(Path(event.file()))
            return True
        return super().event(event)


class DocumentOpener(QObject):
    """Opens the latest requested path once startup, any job and any modal dialog have ended."""

    def __init__(self, window: MainWindow, initial_path: Path | None) -> None:
        super().__init__(window)
        self._window, self.pending_path = window, initial_path
        self._has_started = False
        self._timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._timer.timeout.connect(self._open_pending_path)

    def start(self) -> None:
        """Offer a recovery first. An accepted one replaces the paths requested so far."""
        if self._window.files.offer_recovery():
            self.pending_path = None
        self._has_started = True
        self._open_pending_path()

    def request_open(self, path: Path) -> None:
        self.pending_path = path
        self._timer.start()
        if self._window.session.is_busy:
            message = f"{path.name} opens when this job ends, or when you cancel it."
            self._window.session.status_message_posted.emit(message)

    def _open_pending_path(self) -> None:
        window = self._window
        if not self._has_started or window.session.is_busy or QApplication.activeModalWidget():
            return
        self._timer.stop()
        path, self.pending_path = self.pending_path, None
        if path is not None:
            if window.isMinimized():
                window.showNormal()
            window.files.open_path(path)
