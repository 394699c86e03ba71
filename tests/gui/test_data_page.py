import pytest
from PySide6.QtCore import QItemSelectionModel, Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QPushButton

from ssdesk.data.samples import SAMPLES
from ssdesk.gui.pages.data import class_lists
from tests.gui.driver import get_column_texts
from tests.projects import AWKWARD_DIRECTORY, make_tree_frame

SELECT_ROW = QItemSelectionModel.SelectionFlag.Select | QItemSelectionModel.SelectionFlag.Rows


def select_rows(view, *row_indices):
    view.clearSelection()
    for row_index in row_indices:
        view.selectionModel().select(view.model().index(row_index, 0), SELECT_ROW)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.id)
def test_sample_opens_partly_labelled(app, sample):
    app.window.files.open_sample(sample)
    app.wait_until_idle()
    assert 10 <= app.project.labels.labelled_count < app.project.table.row_count / 5
    assert not app.window.isWindowModified()


def test_id_column_is_excluded_with_notice_and_restorable(app):
    app.window.files.open_sample(next(sample for sample in SAMPLES if sample.id == "customers"))
    app.wait_until_idle()
    page = app.window.page
    assert "account_id" in page.notices.text
    assert app.project.table.get_column("signed_up").role == "feature"
    page.tabs.setCurrentWidget(page.columns)
    select_rows(page.columns.view, 0)
    app.select_item(page.columns.role_box, "feature")
    assert app.project.table.get_column("account_id").role == "feature"
    assert app.project.restored_features == ("account_id",)


def test_rows_are_filtered_searched_and_sorted(app, qtbot, tmp_path):
    frame = make_tree_frame()
    rows = app.open_frame(frame, tmp_path).rows
    app.select_item(rows.filter, "Class: birch")
    assert get_column_texts(rows.table, 0) == ["birch"] * 5
    app.select_item(rows.filter, "All rows")
    qtbot.keyClicks(rows.search, "Height > 9")
    qtbot.waitUntil(lambda: not rows.is_busy)
    rows.table.horizontalHeader().setSortIndicator(1, Qt.SortOrder.DescendingOrder)
    heights = [float(text) for text in get_column_texts(rows.table, 1)]
    assert heights == sorted(frame.height[frame.height > 9], reverse=True)


def test_multiple_columns_change_in_one_undoable_edit(app, tmp_path):
    page = app.open_frame(make_tree_frame(), tmp_path)
    page.tabs.setCurrentWidget(page.columns)
    select_rows(page.columns.view, 0, 2)
    app.select_item(page.columns.role_box, "ignored")
    assert [column.name for column in app.project.table.features] == ["girth", "bark", "plot"]
    app.select_item(page.columns.role_box, "class")
    assert "height" in page.banner.text
    assert app.project.table.target.name == "species"
    app.window.menus.undo.trigger()
    assert len(app.project.table.features) == 5
    select_rows(page.columns.view, 3)
    app.select_item(page.columns.kind_box, "number")
    assert "bark" in page.banner.text
    app.select_item(page.columns.role_box, "group")
    assert app.project.table.group == "bark"


def test_classes_are_merged_and_marked_as_unlabelled(app, tmp_path):
    classes = app.open_frame(make_tree_frame(), tmp_path).classes
    select_rows(classes.class_view, 0, 1)
    app.stub_text_dialog("broadleaf")
    app.click(classes.rename_button)
    assert classes.class_view.result_table.rows == (("broadleaf", 10), ("cedar", 5))
    select_rows(classes.class_view, 1)
    app.click(classes.unlabel_button)
    assert classes.count_label.text() == "10 labelled, 110 unlabelled"
    app.select_item(classes.target, "bark")
    assert app.project.labels.classes == ("papery", "smooth", "stringy")


def test_read_option_is_previewed_then_applied(app, qtbot):
    page = app.open_path(AWKWARD_DIRECTORY / "na_and_none.csv")
    page.tabs.setCurrentWidget(page.reading)
    app.wait_until_idle()
    assert page.reading.boxes["separator"].currentText() == "Automatic: comma"
    market_index = page.reading.preview.result_table.header.index("market")
    assert "NA" in get_column_texts(page.reading.preview, market_index)
    qtbot.keyClicks(page.reading.missing, "NA")
    qtbot.waitUntil(lambda: not page.reading.is_busy)
    assert "NA" not in get_column_texts(page.reading.preview, market_index)
    app.click(page.reading.apply_button)
    assert app.project.table.get_column("market").is_missing.sum() == 13


def test_table_is_pasted_from_clipboard(app):
    QGuiApplication.clipboard().setText(make_tree_frame().to_csv(sep="\t", index=False))
    app.window.files.paste()
    app.wait_until_idle()
    assert (app.project.table.row_count, app.project.table.target.name) == (120, "species")


def click_banner_button(app, banner, text):
    buttons = [each for each in banner.findChildren(QPushButton) if text in each.text()]
    app.click(buttons[-1])


@pytest.mark.parametrize(("answer", "expected"), [("Directorate", "Directorate"), ("New", "Use")])
def test_a_doubtful_class_column_is_asked_for(app, tmp_path, monkeypatch, answer, expected):
    rows = [f"2026-06-{n + 1:02},{n * 7 % 11}.5,{'ABC'[n % 3]}" for n in range(24)]
    (tmp_path / "cards.csv").write_text("\n".join(["Date,Amount,Directorate", *rows]))
    page = app.open_path(tmp_path / "cards.csv")
    assert app.project.table.target is None
    monkeypatch.setattr(class_lists, "ask_class_list", lambda *_: class_lists.ClassList("Use", ()))
    click_banner_button(app, page.target_question, answer)
    assert app.project.table.target.name == page.classes.target.currentText() == expected
    assert not page.target_question.isVisible()


def test_a_placeholder_becomes_a_class_with_one_click(app):
    page = app.open_path(AWKWARD_DIRECTORY.with_name("cases") / "placeholder_label.csv")
    click_banner_button(app, page.notices, "Uncategorized")
    assert "Uncategorized" in app.project.labels.classes


def test_a_column_filled_with_the_label_is_restored_with_one_click(app, tmp_path):
    rows = [f"{n * 7 % 11}.5,{'paid,a' if n % 2 else 'lost,b'}" for n in range(30)]
    rows += [f"{n * 7 % 11}.5,pending," for n in range(100)]
    (tmp_path / "claims.csv").write_text("\n".join(["size,review,label", *rows]))
    page = app.open_path(tmp_path / "claims.csv")
    assert app.project.table.get_column("review").role == "ignored"
    click_banner_button(app, page.notices, "anyway")
    assert app.project.table.get_column("review").role == "feature"
    assert not app.project.table.notices
