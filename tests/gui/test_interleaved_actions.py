"""Interleaved user actions must neither lose work nor display stale state."""

import threading
from dataclasses import replace

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QLineEdit

from ssdesk.gui import dialogs
from ssdesk.gui.app_data import get_app_data_directory
from ssdesk.project.export import export_labels
from ssdesk.project.labels import Annotation
from ssdesk.project.storage import open_project, save_project
from tests.gui.driver import TIMEOUT_MS, get_column_texts
from tests.projects import make_project_with_run, make_tree_frame


def open_with_run(app):
    app.session.open_project(make_project_with_run())
    return app.window.page


def test_annotation_during_file_load_prompts_to_save(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    make_tree_frame(seed=1).to_csv(tmp_path / "other.csv", index=False)
    app.window.files.open_path(tmp_path / "other.csv")
    app.annotate_row()
    app.stub_choice_dialog(None)
    app.wait_until_idle()
    assert app.questions == ["Save your work on woods.csv?"]
    assert app.project.labels.format_label(100) == "ash"


def test_restoring_exported_target_column_prompts(app, tmp_path):
    project = make_project_with_run().with_annotations([Annotation(50, "yew", "queue")])
    export_labels(project, project.runs[0], tmp_path / "labelled.csv")
    page = app.open_path(tmp_path / "labelled.csv")
    app.stub_choice_dialog("Discard")
    app.select_item(page.classes.target, "bark")
    app.annotate_row()
    app.select_item(page.classes.target, "species")
    assert app.questions == ["Drop 1 typed label?"]  # The file restores its own label.
    assert app.project.labels.format_label(50) == "yew"


def test_changing_target_prompts_before_dropping_annotations(app, tmp_path):
    page = app.open_frame(make_tree_frame(), tmp_path)
    app.annotate_row()
    app.stub_choice_dialog(None)
    app.select_item(page.classes.target, "bark")
    assert app.questions == ["Drop 1 typed label?"]
    assert page.classes.target.currentText() == app.project.table.target.name == "species"
    app.stub_choice_dialog("Discard")
    app.select_item(page.classes.target, "bark")
    assert app.project.table.target.name == "bark"


def test_changing_header_row_prompts_before_dropping_runs(app):
    open_with_run(app)
    page = app.window.open_page("Data")
    page.tabs.setCurrentWidget(page.reading)
    page.reading.header_row.setValue(0)
    app.wait_until_idle()
    app.stub_choice_dialog(None)
    app.click(page.reading.apply_button)
    assert app.questions == ["Drop 1 run?"]
    assert len(app.project.runs) == 1


def test_run_is_not_added_to_other_sheet_with_same_row_count(app):
    project = make_project_with_run()
    table = project.table.with_first_source(used=replace(project.table.used, sheet="June"))
    app.session.open_project(replace(project, table=table, runs=()))
    app.session.add_run(project.runs[0], source_project=project)
    assert not app.project.runs
    assert "not kept" in app.window.status.currentMessage()


def test_stale_run_does_not_mix_old_and_new_classes(app):
    page = open_with_run(app)
    app.session.apply_edit(app.project.rename_classes(["ash"], "oak"), "Rename")
    assert set(get_column_texts(page.result.rows.view.table, 0)) == {"", "oak", "birch", "cedar"}
    assert "Run 1" not in app.window.open_page("Review").progress.run_label.text()


def test_replay_is_keyed_by_run_identity(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    page = app.run_method("cluster-label")
    page.result.open_tab("Plots")
    assert page.result.plots.replay.isVisible()
    app.session.undo()
    app.session.add_run(make_project_with_run().runs[0], app.project)
    assert not page.result.plots.replay.isVisible()


def test_hiding_labels_clears_queue(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    page = app.window.open_page("Review")
    page.tabs.setCurrentIndex(1)
    app.click(page.find_button)
    assert page.get_pending_rows()
    app.session.apply_edit(app.project.hide_labels(per_class=1), "Hide labels")
    assert not page.get_pending_rows()


def test_study_without_project_survives_run_and_close(app):
    page = app.window.open_page("Compare")
    page.panel.methods.set_checked_values(["tree", "1nn"])
    page.panel.fold_count.setValue(2)
    app.click(page.panel.run_button)
    report = app.window.open_page("Report")
    app.window.menus.run.trigger()
    assert app.window.page is report
    app.stub_choice_dialog(None)
    assert not app.window.close()
    assert app.questions == ["Close without keeping the study?"]


def test_recovery_restores_input_and_project_paths(create_driver, tmp_path):
    crashed = create_driver()
    crashed.open_frame(make_tree_frame(), tmp_path)
    crashed.stub_save_dialog(tmp_path / "work.ssdesk")
    crashed.window.files.save()
    crashed.wait_until_idle()
    crashed.annotate_row()
    crashed.window.files._recovery._lock.unlock()  # Simulate the process exiting.

    app = create_driver()
    app.stub_choice_dialog("Recover")
    assert app.window.files.offer_recovery()
    app.wait_until_idle()
    assert app.session.input_path == tmp_path / "woods.csv"
    app.stub_save_dialog(None)
    app.window.files.save()
    app.wait_until_idle()
    assert open_project(tmp_path / "work.ssdesk").labels.format_label(100) == "ash"


def test_successful_save_clears_previous_error(app, tmp_path):
    page = app.open_frame(make_tree_frame(), tmp_path)
    for directory, has_error in ((tmp_path / "missing", True), (tmp_path, False)):
        app.stub_save_dialog(directory / "work.ssdesk")
        app.window.files.save()
        app.wait_until_idle()
        assert page.banner.isVisible() == has_error


def test_failure_on_hidden_page_reaches_status_bar(app, tmp_path):
    app.open_frame(
        make_tree_frame().replace({"species": {"birch": "ash", "cedar": "ash"}}), tmp_path
    )
    app.window.run_page()
    app.window.open_page("Data")
    app.wait_until_idle()
    assert "class" in app.window.status.currentMessage()


def test_edits_during_save_stay_unsaved(app, tmp_path, monkeypatch):
    app.open_frame(make_tree_frame(), tmp_path)
    edited = threading.Event()

    def save_after_edit(*arguments):
        edited.wait(30)
        save_project(*arguments)

    monkeypatch.setattr("ssdesk.project.storage.save_project", save_after_edit)
    app.stub_save_dialog(tmp_path / "work.ssdesk")
    app.window.files.save()
    app.annotate_row()
    edited.set()
    app.wait_until_idle()
    assert app.window.isWindowModified()


def test_label_page_shows_active_selector(app):
    page = open_with_run(app)
    app.session.apply_edit(
        replace(app.project, selector=make_project_with_run("mrmr").selections[0].selector), "Use"
    )
    assert app.project.selector.title in page.selector_banner.text


@pytest.mark.parametrize(
    ("typed_name", "expected_name"),
    [("a", "a.csv"), ("a.v2", "a.v2.csv"), ("a.XLSX", "a.XLSX"), ("b.1", None)],
)
def test_save_dialog_appends_suffix_before_overwrite_prompt(
    app, tmp_path, typed_name, expected_name
):
    (tmp_path / "b.1.csv").touch()
    app.stub_choice_dialog(None)

    def accept_dialog():
        dialog = QApplication.activeModalWidget()
        dialog.findChild(QLineEdit).setText(str(tmp_path / typed_name))
        dialog.accept()

    QTimer.singleShot(0, accept_dialog)
    path = dialogs.ask_save_path(app.window, "Export", "woods", dialogs.TABLE_FILE_TYPES)
    assert path == (expected_name and tmp_path / expected_name)


def test_form_follows_selected_run(app):
    page = open_with_run(app)
    assert page.methods.get_config() == make_project_with_run().runs[0].pipeline_config.method
    app.run_method("cluster-label")
    app.select_item(page.runs.box, page.runs.box.itemText(1))
    assert page.methods.method.id == "two-phase"


def test_edit_on_other_page_clears_error(app, tmp_path):
    data_page = app.open_frame(make_tree_frame(), tmp_path)
    app.select_item(data_page.classes.target, "None")
    label_page = app.run_method()
    assert label_page.banner.text
    app.window.open_page("Data")
    app.select_item(data_page.classes.target, "species")
    assert not label_page.banner.text


def test_debounced_threshold_does_not_restore_removed_run(app, qtbot):
    slider = open_with_run(app).result.rows.slider
    slider.triggerAction(slider.SliderAction.SliderPageStepAdd)
    app.session.apply_edit(app.project.without_run(1), "Remove run")
    qtbot.wait(200)
    assert not app.project.runs


def test_running_study_is_not_offered_to_other_window(create_driver, qtbot):
    first, second = create_driver(), create_driver()
    page = first.window.open_page("Compare")
    page.panel.methods.set_checked_values(["forest"])
    page.panel.repeat_count.setValue(100)
    first.click(page.panel.run_button, wait=False)
    qtbot.waitUntil(
        lambda: any(get_app_data_directory().glob("studies/*/lock")), timeout=TIMEOUT_MS
    )
    other_page = second.window.open_page("Compare")
    assert not other_page.resume_banner.text
    first.session.stop_job()
    other_page.refresh()
    assert other_page.resume_banner.text
