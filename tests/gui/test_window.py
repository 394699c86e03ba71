import subprocess
import sys
import threading

import pytest
from pypdf import PdfReader
from PySide6.QtGui import QGuiApplication

from ssdesk.gui.app import BugReporter
from ssdesk.gui.app_data import get_app_data_directory, get_recent_files
from ssdesk.gui.session import Session
from ssdesk.gui.theme import apply_theme
from ssdesk.gui.window import SECTIONS
from ssdesk.methods.registry import LABELLERS
from ssdesk.plots.theme import DARK
from ssdesk.project.storage import open_project, save_project
from tests.gui.driver import TIMEOUT_MS
from tests.projects import make_project_with_run, make_tree_frame
from tests.shared_data import ROOT

LABEL_THEN_CRASH_SCRIPT = """
import os, sys
from pathlib import Path
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from ssdesk.gui.garbage_collection import GuiThreadCollector
from ssdesk.gui.preloading import load_libraries
from ssdesk.gui.window import MainWindow

app = QApplication([])
GuiThreadCollector(app)
window = MainWindow(load_libraries)
window.show()

def wait_until_idle():
    while window.session.is_busy:
        app.processEvents()

window.files.open_path(Path(sys.argv[1]))
wait_until_idle()
page = window.open_page("Review")
page.tabs.setCurrentIndex(2)
page.find_button.click()
wait_until_idle()
for key in "1232":
    print(page.get_pending_rows()[0], flush=True)
    QTest.keyClicks(page.card, key)
os._exit(9)
"""


def test_first_screen_imports_no_numeric_library():
    code = (
        "import sys; from PySide6.QtWidgets import QApplication; app = QApplication([]);"
        "from ssdesk.gui.app import MainWindow, load_libraries;"
        "window = MainWindow(load_libraries); window.show();"
        "print(sorted({'numpy', 'pandas', 'pyqtgraph', 'scipy'} & set(sys.modules)))"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert process.stdout.strip() == "[]", process.stderr


def test_a_job_preloads_the_libraries_in_its_thread_before_it_runs(qtbot):
    calls = []
    session = Session(preload=lambda: calls.append(threading.get_ident()))
    with qtbot.waitSignal(session.changed, timeout=TIMEOUT_MS):
        session.start_job(
            "Running",
            lambda _: calls.append("job"),
            lambda _: session.changed.emit(),
            print,
        )
    assert calls[0] not in ("job", threading.get_ident())
    assert calls[1:] == ["job"]


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (bytes(range(256)) * 9, "not a")])
def test_invalid_file_is_reported_and_keeps_the_open_table(app, tmp_path, content, cause):
    app.open_frame(make_tree_frame(), tmp_path)
    (tmp_path / "bad.csv").write_bytes(content)
    page = app.open_path(tmp_path / "bad.csv")
    assert "bad.csv" in page.banner.text
    assert cause in page.banner.text
    assert app.project.table.source.name == "woods.csv"


def test_unsaved_edits_mark_the_window_and_prompt_on_close(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    app.annotate_row()
    assert app.window.isWindowModified()
    app.stub_choice_dialog(None)
    assert not app.window.close()
    app.stub_choice_dialog("Save")
    app.stub_save_dialog(tmp_path / "work.ssdesk")
    app.window.close()
    app.wait_until_idle()
    assert not app.window.isVisible()
    assert open_project(tmp_path / "work.ssdesk").labels.format_label(100) == "ash"
    assert get_recent_files()[0].name == "work.ssdesk"
    assert not list((get_app_data_directory() / "recovery").iterdir())


def test_a_failed_save_keeps_the_window_open(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    app.annotate_row()
    app.stub_choice_dialog("Save")
    app.stub_save_dialog(tmp_path / "nowhere" / "work.ssdesk")
    app.window.close()
    app.wait_until_idle()
    assert app.window.isVisible()
    assert "does not exist" in app.window.page.banner.text


def test_two_windows_do_not_silently_overwrite_each_other(create_driver, tmp_path):
    path = tmp_path / "work.ssdesk"
    save_project(make_project_with_run(), path)
    first, second = create_driver(), create_driver()
    for app, name in ((first, "ash"), (second, "cedar")):
        summary = app.open_path(path).result.summary_card.summary
        assert summary.accuracy == make_project_with_run().runs[0].estimate.accuracy
        app.annotate_row(class_name=name)
    second.stub_choice_dialog(None)
    for app in (first, second):
        app.window.menus.save.trigger()
        app.wait_until_idle()
    assert second.questions == ["work.ssdesk has been changed by another window or program."]
    assert open_project(path).labels.format_label(100) == "ash"
    assert not second.window.files.offer_recovery()  # A locked journal is not offered.


@pytest.mark.parametrize("name", ["woods.csv", "woods.ssdesk"])
def test_every_annotation_is_recovered_after_a_crash(create_driver, tmp_path, name):
    make_tree_frame().to_csv(tmp_path / "woods.csv", index=False)
    save_project(make_project_with_run(), tmp_path / "woods.ssdesk")
    command = [sys.executable, "-c", LABEL_THEN_CRASH_SCRIPT, tmp_path / name]
    process = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert process.returncode == 9, process.stderr
    (tmp_path / "woods.csv").unlink()

    app = create_driver()
    app.stub_choice_dialog("Recover")
    assert app.window.files.offer_recovery()
    app.wait_until_idle()
    labels = [app.project.labels.format_label(int(row)) for row in process.stdout.split()]
    assert labels == ["ash", "birch", "cedar", "birch"]
    assert len(app.project.runs) == name.endswith(".ssdesk")
    assert app.window.isWindowModified()


def test_uncaught_exception_is_shown_once_logged_and_keeps_the_project(app, qtbot, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    app.annotate_row()
    reporter = BugReporter(app.window)
    with qtbot.captureExceptions() as exceptions:
        for _ in range(2):
            app.window.page.start_job("Failing", lambda _: 1 / 0, print)
            app.wait_until_idle()
    for exception_info in exceptions:
        reporter.report_exception(*exception_info)
    assert reporter.isVisible()
    assert reporter.details.toPlainText().count("ZeroDivisionError") == 1
    assert "ZeroDivisionError" in reporter.log_path.read_text("utf-8")
    assert app.project.labels.format_label(100) == "ash"
    assert not app.session.is_busy


def test_a_report_is_previewed_and_exported(app, qtbot, tmp_path):
    save_project(make_project_with_run(), tmp_path / "work.ssdesk")
    app.open_path(tmp_path / "work.ssdesk")
    page = app.window.open_page("Report")
    qtbot.keyClicks(page.title, "Trees of the north")
    qtbot.keyClicks(page.notes, "Counted in May.")
    qtbot.waitUntil(lambda: page.is_ready, timeout=60_000)
    app.stub_save_dialog(tmp_path / "report.pdf")
    app.click(page.export_buttons[".pdf"])
    pdf = PdfReader(tmp_path / "report.pdf")
    assert len(pdf.pages) == len(page.preview.pages)
    text = " ".join(pdf.pages[0].extract_text().split())
    assert "Trees of the north" in text
    assert "Counted in May." in text
    assert app.project.report.notes == "Counted in May."


def test_help_opens_the_page_of_the_current_method(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    for section in SECTIONS:
        app.window.open_page(section.title)
        assert (ROOT / "docs" / f"{app.window.page.get_help_topic()}.md").is_file()
    for method_id in LABELLERS:
        app.window.open_page("Label").methods.select_method(method_id)
        app.window.show_help()
        assert app.window.manual.browser.source().fileName() == f"{method_id}.md"
        assert len(app.window.manual.browser.toPlainText()) > 500


def test_every_page_fits_a_small_screen_and_plots_follow_the_theme(app, tmp_path):
    save_project(make_project_with_run(), tmp_path / "work.ssdesk")
    result = app.open_path(tmp_path / "work.ssdesk").result
    for section in SECTIONS:
        app.window.open_page(section.title)
        app.wait_until_idle()
    assert app.window.minimumSizeHint().width() <= 1200
    assert app.window.minimumSizeHint().height() <= 640
    app.window.open_page("Label")
    result.open_tab("Map")
    app.window.set_theme("dark")
    app.wait_until_idle()
    try:
        assert QGuiApplication.palette().window().color().name() == DARK.window
        assert result.map.view.backgroundBrush().color().name() == DARK.surface
    finally:
        apply_theme("light")
