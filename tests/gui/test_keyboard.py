import pandas as pd
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication

from ssdesk.gui.theme import apply_theme
from tests.gui.driver import get_column_texts
from tests.projects import make_tree_frame


def activate_window(app):
    app.window.activateWindow()
    app.qtbot.waitUntil(app.window.isActiveWindow)


def test_rows_are_sorted_by_the_current_column(app, qtbot, tmp_path):
    table = app.open_frame(make_tree_frame(), tmp_path).rows.table
    activate_window(app)
    table.setFocus()
    column_index = [column.kind for column in table.model().columns].index("number")
    table.setCurrentIndex(table.model().index(0, column_index))
    before = get_column_texts(table, column_index)
    qtbot.keyClick(table, Qt.Key.Key_Down, Qt.KeyboardModifier.AltModifier)
    numbers = [float(text) for text in get_column_texts(table, column_index) if text]
    assert numbers == sorted(numbers, reverse=True)
    qtbot.keyClick(table, Qt.Key.Key_Down, Qt.KeyboardModifier.AltModifier)
    assert get_column_texts(table, column_index) == before


def test_focus_is_restored_after_a_job(app, tmp_path):
    target = app.open_frame(make_tree_frame(), tmp_path).classes.target
    activate_window(app)
    target.setFocus()
    app.select_item(target, "bark")
    app.qtbot.waitUntil(target.hasFocus)


def test_the_wheel_does_not_change_the_class_column(app, tmp_path):
    target = app.open_frame(make_tree_frame(), tmp_path).classes.target
    position, input_state = QPointF(5, 5), (Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier)
    wheel_event = QWheelEvent(
        position,
        position,
        QPoint(),
        QPoint(0, 120),
        *input_state,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(target, wheel_event)
    app.wait_until_idle()
    assert app.project.table.target.name == "species"


def test_review_keys_work_on_return_to_the_page_and_scroll_a_long_row(app, qtbot, tmp_path):
    frame = make_tree_frame()
    extra = pd.DataFrame(
        {f"x{column_index}": frame.index % (column_index + 2) for column_index in range(80)}
    )
    app.open_frame(pd.concat([extra, frame], axis=1), tmp_path)
    activate_window(app)
    page = app.window.open_page("Review")
    page.tabs.setCurrentIndex(2)
    app.click(page.find_button)
    app.window.navigate_to("Data")
    app.window.navigate_to("Review")
    assert page.card.hasFocus()
    qtbot.keyClick(page.card, Qt.Key.Key_PageDown)
    assert page.card.cells.verticalScrollBar().value() > 0
    row_index = page.get_pending_rows()[0]
    qtbot.keyClick(page.export_button, "2")
    assert app.project.labels.format_label(row_index) == "birch"


def test_hyperparameters_precede_run_in_the_tab_order(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    activate_window(app)
    methods = app.window.open_page("Label").methods
    methods.select_method("two-phase")
    methods.form.advanced_button.setFocus()
    app.window.focusNextChild()
    assert methods.run_button.hasFocus()


def test_enter_presses_the_button_that_has_the_focus(app, qtbot, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    activate_window(app)
    app.window.navigate_to("Review")
    qtbot.keyClick(app.window.focusWidget(), Qt.Key.Key_Return)
    app.wait_until_idle()
    assert len(app.window.page.get_pending_rows()) == 10


def test_combo_box_focus_is_visible_in_the_dark_theme(app, qtbot, tmp_path):
    def get_border_lightness():
        return page.rows.filter.grab().toImage().pixelColor(60, 0).lightness()

    page = app.open_frame(make_tree_frame(), tmp_path)
    activate_window(app)
    apply_theme("dark")
    try:
        page.rows.search.setFocus()
        before = get_border_lightness()
        qtbot.keyClick(page.rows.search, Qt.Key.Key_Backtab)
        assert get_border_lightness() > before + 80
    finally:
        apply_theme("light")
