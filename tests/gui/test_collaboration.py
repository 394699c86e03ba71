"""Sending rows to a colleague, merging what comes back, and appending next month's rows."""

import pandas as pd
import pytest
from PySide6.QtCore import Qt

from ssdesk.gui import merging
from ssdesk.gui.appending import KEEP_CHOICE, SKIP_CHOICE
from ssdesk.project.label_rules import LabelRule
from tests.gui.driver import get_column_texts
from tests.gui.test_editing import FRAME, TALL_QUERY, TALL_ROWS, get_labels, type_query
from tests.gui.test_refresh import relabel_one_class
from tests.projects import make_tree_frame


@pytest.fixture
def page(app, tmp_path):
    app.open_frame(FRAME, tmp_path)
    app.stub_save_dialog(tmp_path / "out.csv")
    app.stub_open_dialog(tmp_path / "out.csv")
    return app.run_method("cluster-label")


def test_filtered_rows_are_exported_and_merged_in_another_order(app, page, tmp_path):
    view = type_query(app, page, f"{TALL_QUERY} and status != given")
    view.table.sortByColumn(3, Qt.SortOrder.DescendingOrder)
    app.trigger(page.result.rows.export_action)
    frame = pd.read_csv(tmp_path / "out.csv")
    assert list(frame.ssdesk_row - 1) == list(view.model.order)
    assert sorted(frame.ssdesk_row - 1) == list(TALL_ROWS[TALL_ROWS >= 15])
    frame["ssdesk_label"] = ["cedra", "ash", *[None] * (len(frame) - 2)]
    frame[::-1].to_csv(tmp_path / "out.csv", index=False)
    app.stub_choice_dialog("Use “cedar”")
    app.trigger(page.merge_action)
    assert get_labels(app, *frame.ssdesk_row[:3] - 1) == ["cedar", "ash", ""]


def test_the_unsure_rows_are_exported(app, page, tmp_path):
    app.qtbot.keyClick(page.result.rows.slider, Qt.Key.Key_End)
    page.commit_input()
    app.trigger(page.result.rows.export_unsure_action)
    statuses = get_column_texts(page.result.rows.view.table, 1)
    expected = [index + 1 for index, status in enumerate(statuses) if status == "unsure"]
    assert sorted(pd.read_csv(tmp_path / "out.csv").ssdesk_row) == expected != []


def test_a_corrected_export_merges_after_a_refresh(app, page, tmp_path, monkeypatch):
    app.session.apply_edit(app.project.with_bulk_label([119], "ash"), "Label")
    app.wait_until_idle()
    app.click(page.export_button)
    relabel_one_class(app)
    app.wait_until_idle()
    row_index = int((app.project.labels.given < 0).argmax())
    frame = pd.read_csv(tmp_path / "out.csv")
    frame.loc[[0, row_index], "ssdesk_label"] = "oak"
    frame.to_csv(tmp_path / "out.csv", index=False)
    conflicts = []
    monkeypatch.setattr(
        merging,
        "_resolve_conflicts",
        lambda *args: conflicts.extend(args[1].imported.conflicts) or (),
    )
    app.trigger(page.merge_action)
    assert [label.row_index for label in conflicts] == [0]
    assert [label.row_index for label in app.project.edits.annotations] == [row_index]


@pytest.mark.parametrize(
    ("choice", "added_count"), [(SKIP_CHOICE, 20), (KEEP_CHOICE, 25), (None, 0)]
)
def test_appending_asks_about_duplicates(app, page, tmp_path, choice, added_count):
    app.session.apply_edit(app.project.with_added_rules([LabelRule(TALL_QUERY, "yew")]), "Rule")
    frame = pd.concat([FRAME[50:55], make_tree_frame(60, seed=1)[40:]]).drop(columns="species")
    frame.to_csv(tmp_path / "out.csv", index=False)
    app.stub_choice_dialog(choice)
    app.trigger(page.append_action)
    (run,) = app.project.runs
    assert (len(app.questions), app.project.table.row_count) == (1, 120 + added_count)
    assert not app.project.is_stale(run)
    if added_count:
        is_tall = frame.height[-added_count:] > FRAME.height.median()
        statuses = get_column_texts(page.result.rows.view.table, 1)
        assert [status == "rule" for status in statuses] == list(is_tall)
        app.session.undo()
        app.wait_until_idle()
        assert len(page.result.rows.view.model.order) == 120


def test_a_file_that_does_not_fit_is_refused(app, page, tmp_path):
    FRAME.drop(columns="height").to_csv(tmp_path / "out.csv", index=False)
    project = app.project
    app.trigger(page.append_action)
    assert "height" in page.banner.text
    assert app.project is project
