"""File dialogs, and overriding the inferred read options."""

import pandas as pd
import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QLineEdit, QPushButton

from ssdesk.data.table import ReadOptions
from ssdesk.gui import dialogs
from ssdesk.gui.pages.label.page import PLAIN_CHOICE
from ssdesk.gui.widgets.read_options import ReadOptionsPanel
from tests.gui.driver import TIMEOUT_MS
from tests.projects import make_tree_frame, read_rows

READ_OPTIONS_BUTTON_TEXT = "Change how it is read…"


def get_visible_buttons(banner):
    return {
        button.text(): button for button in banner.findChildren(QPushButton) if button.isVisible()
    }


def schedule_dialog_action(operate_dialog):
    def run_action():
        if (dialog := QApplication.activeModalWidget()) is None:  # A job may precede the dialog.
            schedule_dialog_action(operate_dialog)
            return
        try:
            operate_dialog(dialog)
        finally:
            if dialog.isVisible():
                dialog.reject()

    QTimer.singleShot(50, run_action)


def choose_sheet(app, banner, sheet):
    def operate_dialog(dialog):
        panel = dialog.findChild(ReadOptionsPanel)
        # The window is never idle here: Qt defers deleting threads during a dialog's slot.
        app.qtbot.waitUntil(lambda: not panel.is_busy, timeout=TIMEOUT_MS)
        app.qtbot.keyClicks(panel.boxes["sheet"], sheet)
        app.qtbot.waitUntil(lambda: not panel.is_busy, timeout=TIMEOUT_MS)
        assert "height" in panel.preview.result_table.header
        app.click(panel.apply_button, wait=False)

    app.qtbot.wait(1)
    schedule_dialog_action(operate_dialog)
    get_visible_buttons(banner)[READ_OPTIONS_BUTTON_TEXT].click()
    app.wait_until_idle()


@pytest.fixture
def page(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    app.stub_save_dialog(tmp_path / "out.csv")
    return app.run_method()


def apply_to_workbook(app, page, path, **sheets):
    with pd.ExcelWriter(path) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False)
    app.stub_open_dialog(path)
    app.stub_choice_dialog(PLAIN_CHOICE)
    app.trigger(page.apply_action)


def test_a_run_is_applied_to_the_second_sheet_after_the_first_fails(app, page, tmp_path):
    prices = pd.DataFrame({"item": range(40), "price": range(40)})
    apply_to_workbook(
        app, page, tmp_path / "next.xlsx", Prices=prices, Trees=make_tree_frame(30, seed=1)
    )
    assert "lacks" in page.banner.text
    choose_sheet(app, page.banner, "Trees")
    assert not page.banner.isVisible()
    app.click(page.applied.export_button)
    assert len(read_rows(tmp_path / "out.csv")) == 30


def test_labelling_another_sheet_keeps_the_first_result(app, page, tmp_path):
    apply_to_workbook(
        app, page, tmp_path / "next.xlsx", May=make_tree_frame(30), June=make_tree_frame(45)
    )
    assert "Read the sheet “May”." in page.applied.warnings.text
    app.click(page.applied.export_button)
    app.stub_save_dialog(tmp_path / "june.csv")
    choose_sheet(app, page.applied, "June")
    app.click(page.applied.export_button)
    assert [len(read_rows(tmp_path / name)) for name in ("out.csv", "june.csv")] == [30, 45]


def test_a_write_error_does_not_offer_read_options(app, page, tmp_path):
    app.stub_save_dialog(tmp_path / "nowhere" / "out.csv")
    apply_to_workbook(app, page, tmp_path / "next.xlsx", May=make_tree_frame(30))
    app.click(page.applied.export_button)
    assert list(get_visible_buttons(page.banner)) == ["Dismiss"]


def test_an_unreadable_file_opens_with_other_read_options(app, tmp_path):
    make_tree_frame().to_excel(tmp_path / "woods.xlsx", sheet_name="Trees", index=False)
    app.window.files.open_path(tmp_path / "woods.xlsx", ReadOptions(sheet="Gone"))
    app.wait_until_idle()
    choose_sheet(app, app.window.page.banner, "Trees")
    assert app.project.table.row_count == 120


def test_an_overlong_file_name_shows_an_error_banner(app, tmp_path):
    page = app.open_path(tmp_path / f"{'long' * 100}.csv")
    assert list(get_visible_buttons(page.banner)) == ["Dismiss"]


def test_only_open_offers_projects(app, page):
    has_project_filter = []
    for open_dialog in (app.window.files.choose_file, page.apply_to_file):
        schedule_dialog_action(
            lambda dialog: has_project_filter.append("*.ssdesk" in dialog.nameFilters()[0])
        )
        open_dialog()
    assert has_project_filter == [True, False]


def test_a_name_with_a_dot_gets_the_chosen_suffix(app, tmp_path):
    def operate_dialog(dialog):
        dialog.filterSelected.emit(dialog.nameFilters()[1])
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(tmp_path / "results.v2"))
        dialog.accept()

    schedule_dialog_action(operate_dialog)
    path = dialogs.ask_save_path(app.window, "Save", "table", dialogs.TABLE_FILE_TYPES)
    assert path == tmp_path / "results.v2.xlsx"
