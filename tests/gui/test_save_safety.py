"""Saving overwrites neither unread changes nor the project's source."""

import threading
from dataclasses import replace

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QMessageBox

from ssdesk.cli.main import main
from ssdesk.gui import dialogs
from ssdesk.project import storage
from ssdesk.project.project import ReportNotes
from ssdesk.project.storage import open_project, save_project
from tests.projects import (
    add_label,
    make_project,
    make_project_with_run,
    make_tree_frame,
    read_rows,
)


@pytest.fixture
def project_path(tmp_path):
    save_project(make_project_with_run(), tmp_path / "work.ssdesk")
    return tmp_path / "work.ssdesk"


def trigger_save(app):
    app.window.menus.save.trigger()
    app.wait_until_idle()


def get_labels(project):
    return {label.row_index: label.class_name for label in project.edits.annotations}


@pytest.fixture
def queue_responses(app):
    """Responds to real dialogs in order: a path for a file dialog, or a button's text."""
    responses, questions = [], []

    def respond_to_dialog():
        dialog = QApplication.activeModalWidget()
        if isinstance(dialog, QFileDialog) and responses:
            dialog.findChild(QLineEdit, "fileNameEdit").setText(str(responses.pop(0)))
            QTimer.singleShot(0, dialog, dialog.accept)
        elif isinstance(dialog, QMessageBox):
            questions.append(f"{dialog.text()} {dialog.informativeText()}")
            buttons = {button.text(): button for button in dialog.buttons()}
            buttons.get(responses.pop(0) if responses else None, dialog.escapeButton()).click()
        elif dialog is not None:
            dialog.reject()

    timer = QTimer(interval=20, timeout=respond_to_dialog)
    timer.start()

    def extend_responses(*new_responses):
        responses.extend(new_responses)
        return questions

    yield extend_responses
    timer.stop()


def test_save_merges_with_a_run_saved_by_a_command(app, project_path):
    app.open_path(project_path)
    app.annotate_row(100, "ash")
    app.run_method("cluster-label")
    path = str(project_path)
    assert main(["label", path, "--method", "two-phase", "--seed", "7", "--save", path]) == 0
    trigger_save(app)
    for project in (open_project(project_path), app.project):
        assert get_labels(project) == {100: "ash"}
        method_ids = [run.pipeline_config.method.id for run in project.runs]
        assert method_ids == ["two-phase", "two-phase", "cluster-label"]
    assert not app.window.isWindowModified()
    assert list(project_path.parent.iterdir()) == [project_path]


def test_an_edit_during_a_merging_save_loses_neither_side(app, project_path, monkeypatch):
    app.open_path(project_path)
    app.annotate_row(100, "ash")
    save_project(add_label(make_project_with_run(), 101, "birch"), project_path)
    is_edited = threading.Event()

    def save_after_edit(*arguments):
        is_edited.wait(30)
        save_project(*arguments)

    monkeypatch.setattr(storage, "save_project", save_after_edit)
    app.window.menus.save.trigger()
    app.annotate_row(102, "cedar")
    is_edited.set()
    app.wait_until_idle()
    assert app.window.isWindowModified()
    trigger_save(app)
    assert get_labels(open_project(project_path)) == {100: "ash", 101: "birch", 102: "cedar"}


def test_a_conflict_is_saved_as_another_file(app, project_path, queue_responses):
    app.open_path(project_path)
    app.annotate_row(100, "ash")
    save_project(add_label(make_project_with_run(), 100, "cedar"), project_path)
    copy_path = project_path.with_name("copy.ssdesk")
    queue_responses("Save as another file…", copy_path)
    trigger_save(app)
    labels = [get_labels(open_project(path)) for path in (project_path, copy_path)]
    assert labels == [{100: "cedar"}, {100: "ash"}]


def test_overwrite_confirmation_applies_to_one_revision_only(app, project_path, monkeypatch):
    app.open_path(project_path)
    app.annotate_row(100, "ash")
    project_path.write_text("first version")
    responses = ["Save over it", None]

    def respond_after_change(*_):
        project_path.write_text("second version")
        return responses.pop(0)

    monkeypatch.setattr(dialogs, "ask_choice", respond_after_change)
    trigger_save(app)
    assert (responses, project_path.read_text()) == ([], "second version")


@pytest.mark.parametrize(("response", "run_count"), [(None, 1), ("Save over it", 0)])
def test_save_as_names_what_it_would_replace(
    app, project_path, queue_responses, response, run_count
):
    app.session.open_project(make_project(make_tree_frame(seed=1)))
    questions = queue_responses(project_path, response)
    app.window.menus.save_as.trigger()
    app.wait_until_idle()
    assert ["1 run" in question for question in questions] == [True]
    assert len(open_project(project_path).runs) == run_count


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_save_after_recovery_keeps_later_changes(create_driver, project_path, is_changed):
    crashed = create_driver()
    crashed.open_path(project_path)
    crashed.annotate_row(100, "ash")
    crashed.window.files._recovery._lock.unlock()  # Simulate the exit of its process.
    stored = replace(add_label(make_project_with_run(), 101, "birch"), report=ReportNotes("Title"))
    if is_changed:
        save_project(stored, project_path)
    app = create_driver()
    app.stub_choice_dialog("Recover")
    assert app.window.files.offer_recovery()
    app.wait_until_idle()
    trigger_save(app)
    project = open_project(project_path)
    expected = ({100: "ash", 101: "birch"}, "Title") if is_changed else ({100: "ash"}, "")
    assert (get_labels(project), project.report.title) == expected
    assert (len(project.runs), len(app.questions)) == (1, 1)


@pytest.mark.parametrize(
    ("opened_name", "source_name"),
    [("woods.csv", "woods.csv"), ("work.ssdesk", "woods.csv"), ("work.ssdesk", "renamed.csv")],
)
def test_source_is_rejected_before_the_overwrite_confirmation(
    app, project_path, tmp_path, queue_responses, opened_name, source_name
):
    source_path, data = tmp_path / source_name, make_project_with_run().table.source.data
    source_path.write_bytes(data)
    app.open_path(tmp_path / opened_name)
    page = app.run_method()
    questions = queue_responses(source_path, "Choose another name…", tmp_path / "out.csv")
    app.click(page.export_button)
    assert ["is the input file" in question for question in questions] == [True]
    assert source_path.read_bytes() == data
    assert len(read_rows(tmp_path / "out.csv")) == 120


@pytest.mark.parametrize("response", ["Replace", None])
def test_an_export_asks_before_it_replaces_another_file(
    app, project_path, queue_responses, response
):
    path = project_path.with_name("out.csv")
    path.write_text("old")
    page = app.open_path(project_path)
    questions = queue_responses(path, response)
    app.click(page.export_button)
    assert (len(questions), path.read_text(encoding="utf-8") == "old") == (1, response is None)
