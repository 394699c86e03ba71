"""Cyclic garbage collection, confined to the GUI thread."""

import gc
from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer


class GuiThreadCollector(QObject):
    """Replaces automatic collection by a timer: freeing a Qt object in a worker thread crashes.

    A collection is skipped while `can_collect` returns False.
    """

    def __init__(self, parent: QObject, can_collect: Callable[[], bool] = lambda: True) -> None:
        super().__init__(parent)
        self._can_collect = can_collect
        gc.disable()
        timer = QTimer(self, interval=1_000)
        timer.timeout.connect(self._collect_garbage)
        timer.start()

    def _collect_garbage(self) -> None:
        if self._can_collect():
            gc.collect()
