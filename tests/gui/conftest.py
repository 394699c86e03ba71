import gc

import pytest
from PySide6.QtCore import QEvent, QThread

from ssdesk.gui import dialogs
from ssdesk.gui.pages.label import refresher
from ssdesk.gui.preloading import load_libraries
from ssdesk.gui.theme import apply_theme
from ssdesk.gui.window import MainWindow
from tests.gui.driver import Driver


@pytest.fixture(autouse=True)
def collect_garbage_in_gui_thread(qapp):
    """Collect garbage as the application does: freeing a Qt object in a worker thread crashes."""
    gc.disable()
    yield
    qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    gc.enable()


@pytest.fixture
def create_driver(qapp, qtbot, monkeypatch):
    """A factory of drivers, each with a new main window. Teardown checks for leaked threads."""
    if not qapp.styleSheet():
        apply_theme("light")
    monkeypatch.setattr(refresher, "PAUSE_MS", 0)
    drivers = []

    def open_window():
        drivers.append(Driver(MainWindow(load_libraries), qtbot, monkeypatch))
        return drivers[-1]

    yield open_window
    monkeypatch.setattr(dialogs, "ask_choice", lambda *_: "Discard")
    for driver in drivers:
        driver.window.close()
        assert not any(thread.isRunning() for thread in driver.window.findChildren(QThread))
        driver.window.deleteLater()


@pytest.fixture
def app(create_driver):
    return create_driver()
