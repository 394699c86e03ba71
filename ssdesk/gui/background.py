"""Threads: the worker that runs a cancellable job, and non-blocking background tasks."""

import sys
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QObject, QThread, QTimer

from ssdesk.core.out_of_memory import convert_memory_error
from ssdesk.core.progress import Cancelled, ProgressReporter, Snapshot, Step

_MAX_SNAPSHOTS = 240
# The GUI thread waits this long for the GIL at each call from Qt. Each file write restarts
# the wait, so the default of 5 ms can add up to seconds.
_SWITCH_INTERVAL_SECONDS = 0.0002


class Worker(QThread):
    """Runs one job. The GUI polls `step` and `snapshots`, which avoids a signal per step."""

    def __init__(self, title: str, job: Callable[[ProgressReporter], Any], parent: QObject) -> None:
        super().__init__(parent)
        sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
        self.title = title
        self._job: Callable[[ProgressReporter], Any] | None = job
        self._is_cancelled = False
        self.step = Step(0, title)
        self.snapshots: list[Snapshot] = []
        self.has_ended = self.has_succeeded = False
        self.result: Any = None
        self.error: Exception | None = None

    def start(self, priority: QThread.Priority = QThread.Priority.InheritPriority) -> None:
        """Also emit `finished` if the thread cannot be created, which Qt only logs."""
        super().start(priority)
        if not self.isRunning() and not self.has_ended:
            self._job, self.has_ended = None, True
            self.error = convert_memory_error(MemoryError("can't start new thread"))
            QTimer.singleShot(0, self, self.finished.emit)

    def cancel(self) -> None:
        self._is_cancelled = True

    def run(self) -> None:
        job, self._job = self._job, None
        assert job is not None
        try:
            self.result = job(ProgressReporter(self._record_step))
            self.has_succeeded = True
        except Cancelled:
            pass
        except Exception as error:
            self.error = convert_memory_error(error) or error
        finally:
            self.has_ended = True

    def _record_step(self, step: Step) -> None:
        if self._is_cancelled:
            raise Cancelled
        self.step = step
        if step.snapshot is not None:
            is_full = len(self.snapshots) >= _MAX_SNAPSHOTS
            retained = self.snapshots[::2] if is_full else self.snapshots
            self.snapshots = [*retained, step.snapshot]


class BackgroundTask(QObject):
    """Runs short functions, such as a sort, one at a time; delivers only the latest result."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._worker: Worker | None = None
        self._pending_function: Callable[[], Any] | None = None
        self._on_success: Callable[[Any], None] | None = None

    @property
    def is_busy(self) -> bool:
        return self._worker is not None

    def run[T](
        self,
        function: Callable[[], T],
        on_success: Callable[[T], None],
        *,
        is_synchronous: bool = False,
    ) -> None:
        """Call `on_success(function())`. `is_synchronous` avoids flicker on small inputs."""
        if is_synchronous:
            self.cancel()
            on_success(function())
            return
        self._pending_function, self._on_success = function, on_success
        if self._worker is None:
            self._start_worker()

    def cancel(self) -> None:
        """Drop the pending function, and the result of the running one."""
        self._pending_function = self._on_success = None

    def _start_worker(self) -> None:
        function, self._pending_function = self._pending_function, None
        assert function is not None
        self._worker = Worker("", lambda _: function(), self)
        self._worker.finished.connect(self._on_worker_finished)
        self._worker.start()

    def _on_worker_finished(self) -> None:
        worker, self._worker = self._worker, None
        assert worker is not None
        worker.wait()
        worker.deleteLater()
        if self._pending_function is not None:
            self._start_worker()
        elif self._on_success is not None:
            on_success, self._on_success = self._on_success, None
            if worker.error is not None:
                raise worker.error
            on_success(worker.result)
