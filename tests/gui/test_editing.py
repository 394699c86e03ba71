"""Labelling in the Label page's table: typing, pasting, filtering, rules, reasons and the map."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QApplication

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.gui import label_edits
from ssdesk.gui.class_names import ClassField
from ssdesk.gui.pages.label import editing
from ssdesk.gui.pages.label.editing import KEEP_CHOICE, REPLACE_CHOICE
from ssdesk.project import row_map as row_map_module
from ssdesk.project.label_rules import LabelRule
from ssdesk.project.labels import LabelOrigin
from tests.gui.driver import TIMEOUT_MS, get_column_texts
from tests.gui.test_other_files import schedule_dialog_action
from tests.projects import make_tree_frame

FRAME = make_tree_frame()  # Only the first 15 rows have a label.
TALL_QUERY = f"height > {FRAME.height.median()}"
TALL_ROWS = np.flatnonzero(FRAME.height > FRAME.height.median())


@pytest.fixture
def page(app, tmp_path):
    app.open_frame(FRAME, tmp_path)
    return app.window.open_page("Label")


def select_rows(page, *positions):
    table = page.result.rows.view.table
    table.setFocus()
    table.setCurrentIndex(table.model().index(positions[0], 3))
    flags = table.selectionModel().SelectionFlag
    for position in positions[1:]:
        table.selectionModel().select(table.model().index(position, 0), flags.Select | flags.Rows)
    return table


def type_keys(app, text):
    """Send each key to the widget that a keyboard would reach. A newline is Enter."""
    keys = {"\n": Qt.Key.Key_Return, "\b": Qt.Key.Key_Backspace, "\x1b": Qt.Key.Key_Escape}
    for character in text:
        widget = QApplication.activePopupWidget() or app.window.focusWidget()
        app.qtbot.keyClick(widget, keys.get(character, character))


def type_query(app, page, query):
    view = page.result.rows.view
    view.search.setText(query)
    app.qtbot.waitUntil(lambda: not view.is_busy)
    return view


def get_labels(app, *row_indices):
    return [app.project.labels.format_label(index) for index in row_indices]


def save_rule(app, button, query=None, class_name=None):
    """Press `button`, fill in the rule dialog and save. Returns its preview and listed rows."""
    shown = []

    def operate_dialog(dialog):
        if query is not None:
            dialog.query_field.setText(query)
        if class_name is not None:
            dialog.class_field.set_class_name(class_name)
        app.qtbot.waitUntil(lambda: not dialog.is_busy, timeout=TIMEOUT_MS)
        shown.extend([dialog.preview, dialog.rows_view.result_table.rows])
        app.click(dialog.save_button, wait=False)

    app.qtbot.wait(1)
    schedule_dialog_action(operate_dialog)
    button.click()
    app.wait_until_idle()
    return shown


def test_typing_before_any_run_completes_advances_and_is_journalled(app, page):
    select_rows(page, 20)
    type_keys(app, "B\nce\n")
    assert get_labels(app, 20, 21, 22) == ["birch", "cedar", ""]
    assert page.result.rows.view.current_row == 22
    recovered = app.window.files._recovery.read_project(NULL_REPORTER)
    assert np.array_equal(recovered.labels.given, app.project.labels.given)
    app.session.undo()
    assert get_column_texts(page.result.rows.view.table, 0)[20:22] == ["birch", ""]


def test_backspace_removes_the_completion_and_escape_stores_nothing(app, page):
    select_rows(page, 20)
    type_keys(app, "b\b\n")
    type_keys(app, "yew\x1b")
    assert get_labels(app, 20, 21) == ["b", ""]
    assert not page.result.rows.editor.field.isVisible()


def test_a_class_is_picked_from_the_list(app, page):
    app.qtbot.keyClick(select_rows(page, 20), Qt.Key.Key_F2)
    popup = page.result.rows.editor.field.class_list.popup()
    position = popup.visualRect(popup.model().index(2, 0)).center()
    app.qtbot.mouseClick(popup.viewport(), Qt.MouseButton.LeftButton, pos=position)
    assert get_labels(app, 20, 21) == ["cedar", ""]


@pytest.mark.parametrize(
    ("choice", "expected"), [("Use “cedar”", "cedar"), ("Add “cedra”", "cedra"), (None, "")]
)
def test_a_similar_class_name_asks_first(app, page, choice, expected):
    app.stub_choice_dialog(choice)
    select_rows(page, 20)
    type_keys(app, "cedra\n")
    assert (len(app.questions), *get_labels(app, 20)) == (1, expected)


@pytest.mark.parametrize("choice", [KEEP_CHOICE, REPLACE_CHOICE])
def test_a_selection_asks_before_it_replaces_labels(app, page, choice):
    app.stub_choice_dialog(choice)
    select_rows(page, 20, 0, 30)
    type_keys(app, "yew\n")
    first_label = "yew" if choice == REPLACE_CHOICE else FRAME.species[0]
    assert get_labels(app, 0, 20, 30) == [first_label, "yew", "yew"]
    assert app.project.labels.origin[20] == LabelOrigin.BULK
    app.qtbot.keyClick(select_rows(page, 0, 20), Qt.Key.Key_Delete)
    assert get_labels(app, 0, 20, 30) == ["", "", "yew"]


def test_paste_follows_the_shown_order_as_one_edit(app, page):
    view = page.result.rows.view
    view.table.sortByColumn(3, Qt.SortOrder.DescendingOrder)
    app.select_item(view.filter, "Unlabelled")
    row_indices = view.model.order[5:9]
    QGuiApplication.clipboard().setText("ash\r\n\r\nbirch\r\nash\r\n")
    app.qtbot.keyClick(select_rows(page, 5), "v", Qt.KeyboardModifier.ControlModifier)
    assert get_labels(app, *row_indices) == ["ash", "", "birch", "ash"]
    view.table.copy_rows([7])
    app.qtbot.keyClick(select_rows(page, 10, 11), "v", Qt.KeyboardModifier.ControlModifier)
    assert get_labels(app, *view.model.order[10:12]) == ["birch", "birch"]
    app.session.undo()
    app.session.undo()
    assert app.project.labels.labelled_count == 15


@pytest.mark.parametrize("text", ["ash\tbirch", "", "ash\nbirch\nash"])
def test_a_paste_that_does_not_fit_changes_nothing(app, page, text):
    QGuiApplication.clipboard().setText(text)
    app.qtbot.keyClick(select_rows(page, 20, 21), "v", Qt.KeyboardModifier.ControlModifier)
    assert page.banner.isVisible()
    assert app.session.undo_name is None


@pytest.mark.parametrize("max_cost", [0, 1_000_000])
def test_all_matches_are_labelled(app, page, monkeypatch, max_cost):
    monkeypatch.setattr(label_edits, "_MAX_SYNCHRONOUS_COST", max_cost)
    view = type_query(app, page, "hieght > 1")
    assert (view.hint.isVisible(), view.query_error.suggestion) == (True, "height")
    type_query(app, page, f"{TALL_QUERY} and species is missing")
    assert not view.hint.isVisible()

    def operate_dialog(dialog):
        app.qtbot.keyClicks(dialog.findChild(ClassField), "yew\r")

    schedule_dialog_action(operate_dialog)
    page.result.rows.label_button.click()
    app.wait_until_idle()
    expected = TALL_ROWS[TALL_ROWS >= 15]
    assert list(np.flatnonzero(app.project.labels.is_weak)) == list(expected)
    assert get_column_texts(view.table, 0) == ["yew"] * len(expected)  # They stay in the list.
    app.click(view.update_button)
    assert not len(view.model.order)


def test_rules_are_previewed_ordered_edited_and_deleted(app, page):
    type_query(app, page, TALL_QUERY)
    preview, rows = save_rule(app, page.result.rows.rule_button, class_name="yew")
    assert list(preview.taken_indices) == list(TALL_ROWS[TALL_ROWS >= 15])
    assert [row[0] - 1 for row in rows] == list(TALL_ROWS)  # The disagreeing labels come first.
    assert app.project.rules == (LabelRule(TALL_QUERY, "yew"),)

    page.result.open_tab("Your rules")
    panel, last_row = page.result.user_rules, TALL_ROWS[-1]
    save_rule(app, panel.add_button, "height is not missing", "ash")
    assert get_labels(app, last_row) == ["yew"]
    panel.rule_view.selectRow(0)
    assert list(page.result.rows.view.model.order) == list(TALL_ROWS)
    app.click(panel.down_button)
    assert get_labels(app, last_row) == ["ash"]
    assert [row[3] for row in panel.rule_view.result_table.rows] == [105, 0]
    save_rule(app, panel.edit_button, class_name="oak")
    assert [rule.class_name for rule in app.project.rules] == ["ash", "oak"]
    app.click(panel.delete_button)
    assert app.project.rules == (LabelRule("height is not missing", "ash"),)


def test_an_ant_rule_is_adopted(app, page):
    result = app.run_method("ant-rules").result
    covered = np.flatnonzero(app.project.runs[0].groups == 0)
    result.open_tab("Learnt rules")
    result.rules.rule_view.selectRow(0)
    preview, _ = save_rule(app, result.rules.adopt_button)
    assert app.project.rules == (preview.rule,)
    assert list(np.flatnonzero(app.project.labels.rule_indices == 0)) == list(covered)


def test_reasons_link_to_rows_and_filters(app, page):
    rows = app.run_method().result.rows
    view = type_query(app, page, "status != given")
    select_rows(page, 40)
    app.wait_until_idle()
    reasons, row_index = rows.reasons.reasons, view.current_row
    assert reasons.predicted_class == get_column_texts(view.table, 0)[40]
    assert reasons.runner_up_class in rows.reasons.toPlainText()
    rows.reasons.anchorClicked.emit(QUrl(str(len(reasons.attributions))))
    assert (view.current_row, view.is_filtered) == (reasons.neighbour_indices[0], False)
    select_rows(page, row_index)
    app.wait_until_idle()
    rows.reasons.anchorClicked.emit(QUrl("0"))
    cells = FRAME[reasons.attributions[0].column_name]
    assert list(view.model.order) == list(np.flatnonzero(cells == cells[row_index]))


def test_similar_rows_need_no_run(app, page):
    select_rows(page, 40)
    page.result.rows.show_similar_rows()
    app.wait_until_idle()
    order = page.result.rows.view.model.order
    assert (order[0], len(order)) == (40, 50)


def test_a_long_paste_runs_as_jobs(app, page, monkeypatch):
    monkeypatch.setattr(editing, "_MAX_SYNCHRONOUS_CHARACTERS", 0)
    monkeypatch.setattr(label_edits, "_MAX_SYNCHRONOUS_COST", 0)
    select_rows(page, 20)
    QGuiApplication.clipboard().setText("ash\nbirch\n")
    page.result.rows.editor.paste_labels()
    assert (app.session.is_busy, app.project.labels.labelled_count) == (True, 15)
    app.wait_until_idle()
    assert list(map(app.project.labels.format_label, (20, 21))) == ["ash", "birch"]


@pytest.mark.parametrize("dot_count", [100, 120])
def test_a_lasso_lists_every_row_inside_it(app, page, monkeypatch, dot_count):
    monkeypatch.setattr(row_map_module, "MAX_MAP_ROWS", dot_count)
    result = app.run_method().result
    result.open_tab("Map")
    app.wait_until_idle()
    view, row_map = result.map.view, result.map.row_map
    x = np.sort(row_map.positions[:, 0])
    split_index = 20 + np.diff(x)[20:80].argmax()
    boundary = x[split_index : split_index + 2].mean()
    right = view.mapFromScene(view.plot.vb.mapViewToScene(QPointF(boundary, 0))).x()
    corners = [QPoint(1, 1), QPoint(right, 1), QPoint(right, view.height() - 2)]
    app.qtbot.mousePress(view.viewport(), Qt.MouseButton.LeftButton, pos=corners[0])
    for corner in corners[1:]:
        app.qtbot.mouseMove(view.viewport(), corner)
    app.qtbot.mouseRelease(
        view.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(1, view.height() - 2)
    )
    app.wait_until_idle()
    dot_indices = row_map_module.assign_rows_to_dots(app.project, app.project.runs[0], row_map)
    expected = np.flatnonzero(row_map.positions[dot_indices, 0] < boundary)
    assert len(row_map.positions) == dot_count
    assert list(result.rows.view.model.order) == list(expected)
    assert result.rows.label_button.isVisible()


def test_the_methods_fold_away_after_each_run(app, page):
    assert page.methods.isVisible()
    for _ in range(2):
        app.run_method()
        assert not page.methods.isVisible()
    app.click(page.method_button)
    assert page.methods.isVisible()
