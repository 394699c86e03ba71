import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton

from ssdesk.data.read import read_table
from ssdesk.evaluation.pipeline import EstimatorConfig
from ssdesk.gui import dialogs
from ssdesk.gui.pages.features import FeaturesPage
from ssdesk.gui.session import Session
from ssdesk.gui.widgets.run_controls import STALE_RUN_MESSAGE
from ssdesk.gui.widgets.tables import ResultTableView
from ssdesk.project.project import Project
from ssdesk.project.training import run_labeller
from tests.methods.planted import make_planted_table


@pytest.fixture
def page(qtbot, tmp_path):
    X, y, planted_indices = make_planted_table(160, 6, informative_count=2, shift=2.5)
    names = [
        f"{'good' if index in planted_indices else 'idle'}{index}" for index in range(X.shape[1])
    ]
    table = pd.DataFrame(X, columns=names)
    table.assign(label=y.astype(str)).to_csv(tmp_path / "table.csv", index=False)
    page = FeaturesPage(Session())
    qtbot.addWidget(page)
    page.session.open_project(
        Project.from_table(read_table(tmp_path / "table.csv", target="label"))
    )
    page.show()
    yield page
    page.session.stop_job()


def click_button(qtbot, button):
    qtbot.mouseClick(button, Qt.MouseButton.LeftButton)


def run_selection(qtbot, page, method_id):
    page.methods.select_method(method_id)
    click_button(qtbot, page.methods.run_button)
    assert page.stack.currentWidget() is page.live_plots
    qtbot.waitUntil(lambda: not page.session.is_busy, timeout=120_000)


@pytest.mark.parametrize("method_id", ["cuckoo", "mrmr"])
def test_selection_is_shown_applied_to_later_runs_and_cleared(qtbot, page, method_id):
    assert not page.use_button.isEnabled()
    run_selection(qtbot, page, method_id)
    selected_columns = page.shown_run.result.columns
    assert [name[:4] for name in selected_columns] == ["good", "good"]
    assert page.result.summary.text() == page.shown_run.result.summary
    for tab_index in (1, 2):
        page.result.tabs.setCurrentIndex(tab_index)
    name, is_kept, frequency = page.result.findChild(ResultTableView).result_table.rows[0]
    assert (name in selected_columns, is_kept) == (True, "yes")
    assert frequency >= 0.8  # A resample has half of the labels, and may omit the column.
    qtbot.waitUntil(lambda: not page.result.plots.board.is_busy)
    assert len(page.result.plots.board.cards) == 3

    click_button(qtbot, page.use_button)
    assert selected_columns[0] in page.selector_banner.text
    assert not page.use_button.isEnabled()
    run = run_labeller(page.project, EstimatorConfig("two-phase"))
    assert tuple(feature.name for feature in run.predictor.features) == selected_columns

    page.session.undo()
    assert page.selector_banner.isHidden()
    page.session.redo()
    buttons = page.selector_banner.findChildren(QPushButton)
    click_button(qtbot, [button for button in buttons if button.text() == "Use all columns"][-1])
    assert page.project.selector is None


def test_earlier_selection_is_selectable_and_marked_stale(qtbot, page):
    run_selection(qtbot, page, "mrmr")
    page.session.apply_edit(page.project.hide_labels(per_class=3), "Hide labels")
    assert STALE_RUN_MESSAGE in page.result.warnings.messages
    run_selection(qtbot, page, "cuckoo")
    latest_summary = page.project.selections[1].result.summary
    assert page.result.summary.text() == latest_summary
    qtbot.keyClick(page.runs.box, Qt.Key.Key_Down)
    assert page.shown_run.selector.id == "mrmr"
    assert page.result.summary.text() == page.project.selections[0].result.summary != latest_summary


def test_selected_columns_are_exported(qtbot, page, tmp_path, monkeypatch):
    monkeypatch.setattr(dialogs, "ask_save_path", lambda *_: tmp_path / "few.csv")
    run_selection(qtbot, page, "mrmr")
    click_button(qtbot, page.export_button)
    qtbot.waitUntil(lambda: not page.session.is_busy, timeout=120_000)
    assert list(pd.read_csv(tmp_path / "few.csv")) == [*page.shown_run.result.columns, "label"]


def test_cancel_leaves_no_selection(qtbot, page):
    click_button(qtbot, page.methods.run_button)
    click_button(qtbot, page.methods.cancel_button)
    qtbot.waitUntil(lambda: not page.session.is_busy, timeout=120_000)
    assert not page.project.selections
    assert page.stack.currentIndex() == 0


def test_single_class_shows_error(qtbot, page):
    page.session.apply_edit(page.project.rename_classes(["1"], "0"), "Merge")
    run_selection(qtbot, page, "cuckoo")
    assert "“0”" in page.banner.text
    assert not page.project.selections
