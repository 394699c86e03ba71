import pandas as pd
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication, QPushButton, QTableView

from ssdesk.gui.pages.review import page as review_page
from ssdesk.gui.theme import apply_theme
from ssdesk.plots.theme import DARK
from ssdesk.project.labels import LabelOrigin
from tests.methods.conformance import make_mixed_table
from tests.projects import make_tree_frame

Y_TRUE = make_mixed_table(120)[2]
CLASS_KEYS = {"ash": "1", "birch": "2", "cedar": "3"}


def open_queue(app, tab_index=0):
    page = app.window.open_page("Review")
    page.tabs.setCurrentIndex(tab_index)
    app.click(page.find_button if tab_index else page.start_card.no_target_button)
    return page


def test_rows_are_labelled_skipped_undone_and_redone_by_keyboard(app, qtbot, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    page = open_queue(app)
    first, second, third = page.get_pending_rows()[:3]
    qtbot.keyClick(page.card, "2")
    qtbot.keyClick(page.card, Qt.Key.Key_Space)
    assert app.project.labels.format_label(first) == "birch"
    assert page.get_pending_rows()[0] == third
    for expected in (second, first):
        qtbot.keyClick(page.card, "z", Qt.KeyboardModifier.ControlModifier)
        assert page.get_pending_rows()[0] == expected
    assert app.project.labels.format_label(first) == ""
    app.click(page.card.redo_button)
    app.click(page.card.redo_button)
    assert page.get_pending_rows()[0] == third
    qtbot.keyClick(page.card, "y")
    qtbot.keyClicks(page.card.class_field, "ew\r")
    qtbot.waitUntil(lambda: app.project.labels.format_label(third) == "yew")
    assert app.project.labels.origin[third] == LabelOrigin.QUEUE


def test_cold_start_needs_no_target_column(app, qtbot, tmp_path):
    app.open_frame(make_tree_frame().drop(columns=["species", "bark", "plot"]), tmp_path)
    assert app.project.labels.labelled_count == 0
    page = open_queue(app)
    for _ in range(12):
        page.card.class_field.setText(Y_TRUE[page.card.prompt.row_index])
        qtbot.keyClick(page.card.class_field, Qt.Key.Key_Return)
        app.wait_until_idle()
    app.click(page.run_button)
    (run,) = app.project.runs
    assert run.estimate is None
    assert "spot check" in run.summary
    assert (pd.Series(run.classes)[run.predictions.y_pred].to_numpy() == Y_TRUE).mean() > 0.9


def test_spot_check_scores_run_and_extends_estimate(app, qtbot, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    app.run_method()
    app.session.request_review()
    app.wait_until_idle()
    page = app.window.page
    while rows := page.get_pending_rows():
        qtbot.keyClick(page.card, CLASS_KEYS[Y_TRUE[rows[0]]])
    app.wait_until_idle()  # The last check starts a run.
    assert [len(run.estimate.row_indices) for run in app.project.runs] == [15, 55]
    assert list(page.progress.curve.view.figure.layers[1].x) == [15, 55]


def test_label_error_ranks_first_and_is_corrected(app, qtbot, tmp_path):
    frame = make_tree_frame(labels_per_class=12)
    frame.loc[0, "species"] = "cedar"
    app.open_frame(frame, tmp_path)
    page = open_queue(app, tab_index=1)
    assert page.get_pending_rows()[0] == 0
    assert "“ash”" in page.card.hint.text()
    qtbot.keyClick(page.card, "1")
    assert app.project.labels.origin[0] == LabelOrigin.CORRECTION


def test_merging_queue_file_shows_conflicts(app, qtbot, tmp_path, monkeypatch):
    monkeypatch.setattr(review_page, "ask_row_count", lambda _: 10)
    app.open_frame(make_tree_frame(), tmp_path)
    page = open_queue(app)
    rows = page.get_pending_rows()
    app.stub_save_dialog(tmp_path / "queue.csv")
    app.click(page.export_button)
    queue = pd.read_csv(tmp_path / "queue.csv", dtype=str).assign(ssdesk_label="Cedar")
    queue[::-1].to_csv(tmp_path / "queue.csv", index=False, sep=";")
    qtbot.keyClick(page.card, "1")
    conflict_rows = []

    def reject_conflicting_labels():
        if dialog := QApplication.activeModalWidget():
            conflict_rows.extend(dialog.findChild(QTableView).result_table.rows)
            dialog.accept()

    timer = QTimer(interval=10, timeout=reject_conflicting_labels)
    timer.start()
    app.stub_open_dialog(tmp_path / "queue.csv")
    app.click(page.merge_button)
    timer.stop()
    assert [row[:3] for row in conflict_rows] == [(rows[0] + 1, "ash", "cedar")]
    assert [app.project.labels.format_label(row) for row in rows] == ["ash"] + ["cedar"] * 9


def test_class_buttons_follow_theme(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    page = open_queue(app)
    apply_theme("dark")
    try:
        app.wait_until_idle()
        buttons = page.card.findChildren(QPushButton)
        (ash_button,) = (
            button for button in buttons if button.isVisible() and button.text() == "ash"
        )
        assert ash_button.icon().pixmap(32).toImage().pixelColor(16, 16).name() == DARK.series[0]
    finally:
        apply_theme("light")
