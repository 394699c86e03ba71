import pytest

from ssdesk.gui import dialogs
from ssdesk.gui.garbage_collection import GuiThreadCollector
from ssdesk.gui.preloading import load_libraries
from ssdesk.gui.theme import apply_theme
from ssdesk.gui.window import MainWindow


@pytest.fixture(scope="session")
def table_directory(tmp_path_factory):
    """A session-wide directory for generated tables, which are slow to write."""
    return tmp_path_factory.mktemp("tables")


@pytest.fixture(scope="session")
def configured_application(qapp):
    GuiThreadCollector(qapp)
    apply_theme("light")
    load_libraries()


@pytest.fixture
def window(configured_application, monkeypatch):
    monkeypatch.setattr(dialogs, "ask_choice", lambda *_: "Discard")
    window = MainWindow(load_libraries)
    window.resize(1280, 720)
    window.show()
    yield window
    window.close()
    window.deleteLater()
