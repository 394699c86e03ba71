"""Opening the documents that the desktop passes, as the Finder does on macOS."""

import subprocess
import sys
import threading

import pytest
from PySide6.QtWidgets import QDialog

from ssdesk.gui.documents import DocumentOpener
from tests.gui.driver import TIMEOUT_MS
from tests.projects import make_tree_frame
from tests.shared_data import ROOT

# The first event is posted before the window exists, and the second once a table is open.
POST_EVENTS_SCRIPT = """
import os, sys
from PySide6.QtGui import QFileOpenEvent
from ssdesk.gui import app

paths = sys.argv[1:]

class ObservedWindow(app.MainWindow):
    def __init__(self, preload):
        self.post_next_event()
        super().__init__(preload)
        self.session.opened.connect(self.print_name)

    def post_next_event(self):
        if not paths:
            os._exit(0)
        app.Application.postEvent(app.Application.instance(), QFileOpenEvent(paths.pop(0)))

    def print_name(self):
        print(self.session.project.table.source.name, flush=True)
        self.post_next_event()

app.MainWindow = ObservedWindow
app.start_window(None)
"""


@pytest.fixture
def paths(tmp_path):
    paths = tmp_path / "first.csv", tmp_path / "second #2.csv"
    for path in paths:
        make_tree_frame().to_csv(path, index=False)
    return paths


@pytest.fixture
def opener(app, paths):
    opener = DocumentOpener(app.window, paths[0])
    opener.start()
    app.wait_until_idle()
    return opener


def wait_until_handled(app, opener):
    app.qtbot.waitUntil(lambda: opener.pending_path is None, timeout=TIMEOUT_MS)
    app.wait_until_idle()


def test_posted_events_open_their_files(paths):
    command = [sys.executable, "-c", POST_EVENTS_SCRIPT, *map(str, paths)]
    process = subprocess.run(
        command, capture_output=True, text=True, cwd=ROOT, timeout=TIMEOUT_MS / 1000
    )
    assert process.stdout.splitlines() == [path.name for path in paths], process.stderr


def test_a_request_waits_for_startup_and_the_latest_wins(app, paths, qtbot):
    opener = DocumentOpener(app.window, None)
    for path in paths:
        opener.request_open(path)
    qtbot.wait(150)
    assert app.project is None
    assert not app.session.is_busy
    opener.start()
    wait_until_handled(app, opener)
    assert app.session.input_path == paths[1]


def test_a_request_lets_the_running_job_finish(app, opener, paths, qtbot):
    can_finish, results = threading.Event(), []

    def run_job(reporter):
        can_finish.wait(TIMEOUT_MS / 1000)
        reporter.report_progress(1, "Done")  # Raises if the job was cancelled.
        return app.session.input_path

    app.session.start_job("Waiting", run_job, results.append, results.append)
    opener.request_open(paths[1])
    qtbot.wait(150)
    can_finish.set()
    wait_until_handled(app, opener)
    assert (results, app.session.input_path) == ([paths[0]], paths[1])


def test_a_request_waits_for_a_modal_dialog(app, opener, paths, qtbot):
    dialog = QDialog(app.window)
    dialog.open()
    opener.request_open(paths[1])
    qtbot.wait(150)
    assert opener.pending_path == paths[1]
    dialog.close()
    wait_until_handled(app, opener)
    assert app.session.input_path == paths[1]


@pytest.mark.parametrize(("choice", "expected_index"), [(None, 0), ("Discard", 1)])
def test_a_request_asks_about_unsaved_work(app, opener, paths, choice, expected_index):
    app.annotate_row()
    app.stub_choice_dialog(choice)
    opener.request_open(paths[1])
    wait_until_handled(app, opener)
    assert len(app.questions) == 1
    assert app.session.input_path == paths[expected_index]
    assert app.session.has_unsaved_work == (choice is None)
