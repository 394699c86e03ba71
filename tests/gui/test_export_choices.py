"""The Label page's choice between a copy of the workbook and the plain table."""

from PySide6.QtWidgets import QLineEdit

from ssdesk.gui import dialogs
from ssdesk.gui.pages.label.page import COPY_CHOICE, PLAIN_CHOICE
from tests.data.helpers import build_minimal_ods
from tests.data.workbook_builders import build_ods_row
from tests.gui.test_other_files import schedule_dialog_action
from tests.project.test_workbook_copy import (
    HEADER,
    TRUE_LABELS,
    build_workbook,
    make_rows,
    read_cells,
)
from tests.projects import read_rows


def choose_first(monkeypatch):
    """Answer each question with its default. Returns the list of the choices that were offered."""
    offered = []

    def ask_choice(_parent, _question, _detail, choices):
        offered.append(choices)
        return choices[0]

    monkeypatch.setattr(dialogs, "ask_choice", ask_choice)
    return offered


def test_filled_copy_is_the_first_choice(app, tmp_path, monkeypatch):
    data = build_workbook(lambda _, sheet: sheet.write_formula("C43", '=""', None, ""))
    (source_path := tmp_path / "book.xlsx").write_bytes(data)
    app.open_path(source_path)
    page, offered = app.run_method("cluster-label"), choose_first(monkeypatch)
    app.stub_open_dialog(source_path)
    for name, button in (
        ("copy.xlsx", page.export_button),
        ("next.xlsx", page.applied.export_button),
    ):
        if button is not page.export_button:
            app.trigger(page.apply_action)
        app.stub_save_dialog(tmp_path / name)
        app.click(button)
        assert read_cells(tmp_path / name, "C4:C43") == [*TRUE_LABELS[:-1], '=""']
        assert page.notice.isVisible()
    assert offered == [[COPY_CHOICE, PLAIN_CHOICE]] * 2
    assert source_path.read_bytes() == data


def test_plain_table_is_offered_for_ods_and_can_be_filled(app, tmp_path, monkeypatch):
    rows = [HEADER, *([x, y, label or ""] for x, y, label in make_rows("ab"))]
    (tmp_path / "book.ods").write_bytes(build_minimal_ods("".join(map(build_ods_row, rows))))
    app.open_path(tmp_path / "book.ods")
    page, offered = app.run_method("cluster-label"), choose_first(monkeypatch)
    app.stub_save_dialog(tmp_path / "out.csv")
    page.result.rows.fill_box.setChecked(True)
    app.click(page.export_button)
    assert offered == [[PLAIN_CHOICE]]
    assert [row["class"] for row in read_rows(tmp_path / "out.csv")] == ["a", "b"] * 20


def test_suffix_of_another_format_is_refused(app, tmp_path):
    def operate_dialog(dialog):
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(tmp_path / "results.pdf"))
        dialog.accept()

    app.stub_choice_dialog(None)
    schedule_dialog_action(operate_dialog)
    assert dialogs.ask_save_path(app.window, "Save", "table", dialogs.TABLE_FILE_TYPES) is None
    assert len(app.questions) == 1
