"""The Label page's refresh of the latest run after an edit."""

import threading

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt

from ssdesk.gui.pages.label import refresher
from ssdesk.project.merge import is_equal
from ssdesk.project.training import run_labeller
from tests.gui.driver import TIMEOUT_MS, get_column_texts
from tests.gui.test_editing import FRAME, select_rows, type_keys, type_query
from tests.projects import read_rows


@pytest.fixture
def page(app, tmp_path):
    app.open_frame(FRAME, tmp_path)
    return app.run_method("auto")


@pytest.fixture
def full_refit_gate(monkeypatch):
    """An event that holds each full refit, cancellably, until it is set."""
    gate, repeat_run = threading.Event(), refresher.repeat_run

    def wait_and_repeat(project, run, reporter):
        while not gate.wait(0.01):
            reporter.report_progress(0, "Waiting")
        return repeat_run(project, run, reporter)

    monkeypatch.setattr(refresher, "repeat_run", wait_and_repeat)
    return gate


def relabel_one_class(app):
    """Give a new class to every other row that is predicted as the first class."""
    run = app.project.runs[0]
    row_indices = np.flatnonzero((run.predictions.y_pred == 0) & (run.given < 0))[::2]
    app.session.apply_edit(app.project.with_bulk_label(row_indices, "yew"), "Label")


def wait_for_provisional_run(app, page):
    app.qtbot.waitUntil(lambda: page.refresher.provisional_run is not None, timeout=TIMEOUT_MS)
    return page.refresher.provisional_run


def test_a_refresh_replaces_the_run_and_moves_no_row(app, page, full_refit_gate):
    rows = page.result.rows
    rows.slider.setValue(70)
    rows._store_threshold()
    view = type_query(app, page, "label = ash")
    view.table.sortByColumn(2, Qt.SortOrder.AscendingOrder)
    select_rows(page, 25)
    app.wait_until_idle()

    def get_view_state():
        position = view.table.mapTo(app.window, QPoint())
        scroll_value = view.table.verticalScrollBar().value()
        return list(view.model.order), view.current_row, scroll_value, position

    state, old_run = get_view_state(), app.project.runs[0]
    relabel_one_class(app)
    provisional = wait_for_provisional_run(app, page)
    assert app.project.runs == (old_run,)
    assert (provisional.estimate, provisional.threshold) == (None, 0.7)
    assert page.result.summary_card.summary.state == "updating"
    shown_texts = [rows.acceptance.full_text, page.runs.box.currentText()]
    assert "%" not in "".join([*shown_texts, *get_column_texts(view.table, 2)])
    assert get_view_state() == state
    app.qtbot.waitUntil(lambda: rows.reasons.reasons is not None, timeout=TIMEOUT_MS)
    y_pred = provisional.predictions.y_pred[view.current_row]
    assert rows.reasons.reasons.predicted_class == provisional.classes[y_pred]

    type_keys(app, "bi")  # The full refit arrives while a class is being typed.
    full_refit_gate.set()
    app.wait_until_idle()
    assert rows.editor.field.class_name == "birch"
    (run,) = app.project.runs
    expected = run_labeller(app.project, old_run.pipeline_config.method)
    assert is_equal(run.predictions, expected.predictions)
    assert (run.number, run.threshold, app.session.undo_name) == (1, 0.7, "Label")
    assert page.result.summary_card.summary.accuracy == run.estimate.accuracy
    assert get_view_state() == state

    type_keys(app, "\x1b\x1b")
    app.click(page.result.changes_button)
    old_names, names = (np.array(each.classes)[each.predictions.y_pred] for each in (old_run, run))
    changed = np.flatnonzero((old_names != names) & (run.given < 0))
    assert len(changed)
    assert sorted(view.model.order) == list(changed)
    app.session.undo()
    assert (app.project.runs, page.refresher.is_busy) == ((old_run,), False)


def test_a_refresh_blocks_no_edit_and_no_job(app, page, full_refit_gate, tmp_path):
    relabel_one_class(app)
    wait_for_provisional_run(app, page)
    select_rows(page, 20)
    type_keys(app, "oak\n")
    app.stub_save_dialog(tmp_path / "woods.ssdesk")
    app.window.files.save()
    app.qtbot.waitUntil(lambda: not app.session.has_unsaved_work, timeout=TIMEOUT_MS)
    full_refit_gate.set()
    app.wait_until_idle()
    assert "oak" in app.project.runs[0].classes


def test_an_export_during_a_refresh_has_the_labels_that_are_shown(app, page, tmp_path):
    relabel_one_class(app)
    app.stub_save_dialog(tmp_path / "out.csv")
    page.export_table()
    app.qtbot.waitUntil((tmp_path / "out.csv").exists, timeout=TIMEOUT_MS)
    app.wait_until_idle()
    exported = [row["ssdesk_label"] for row in read_rows(tmp_path / "out.csv")]
    assert exported == get_column_texts(page.result.rows.view.table, 0)
    assert not app.project.is_stale(app.project.runs[0])


def test_another_method_is_refitted_itself(app, tmp_path):
    app.open_frame(FRAME, tmp_path)
    page = app.run_method("cluster-label")
    app.session.apply_edit(app.project.rename_classes(["ash"], "oak"), "Rename")
    app.wait_until_idle()
    (run,) = app.project.runs
    assert run.pipeline_config.method.id == "cluster-label"
    assert set(get_column_texts(page.result.rows.view.table, 0)) == {"oak", "birch", "cedar"}


def test_a_run_under_other_settings_is_not_replaced(app, page):
    runs = app.project.runs
    app.session.apply_edit(app.project.hide_labels(fraction=0.8), "Hide")
    relabel_one_class(app)
    app.wait_until_idle()
    assert app.project.runs == runs


def test_labels_that_cannot_be_fitted_keep_the_run_and_name_the_cause(app, page):
    runs = app.project.runs
    other_rows = np.flatnonzero(app.project.labels.given > 0)
    app.session.apply_edit(app.project.clear_labels(other_rows), "Clear")
    app.wait_until_idle()
    assert app.project.runs == runs
    assert str(page.refresher.error) in page.result.warnings.text


def test_opening_a_stale_project_changes_nothing(app, page, full_refit_gate, tmp_path):
    app.window.open_page("Data")
    relabel_one_class(app)
    app.stub_save_dialog(tmp_path / "woods.ssdesk")
    app.window.files.save()
    app.wait_until_idle()
    full_refit_gate.set()
    app.open_path(tmp_path / "woods.ssdesk")
    assert not app.session.has_unsaved_work
    select_rows(page, 20)
    type_keys(app, "oak\n")
    app.wait_until_idle()
    assert not app.project.is_stale(app.project.runs[0])


def test_closing_the_window_cancels_a_refresh(app, page, full_refit_gate):
    relabel_one_class(app)
    wait_for_provisional_run(app, page)
    app.stub_choice_dialog("Discard")
    assert app.window.close()
