import csv

import pytest
from PySide6.QtCore import Qt

from ssdesk.data.samples import SAMPLES
from ssdesk.evaluation.study.protocols import PROTOCOLS
from ssdesk.gui import dialogs
from ssdesk.gui.pages.compare.page import ComparePage
from ssdesk.gui.session import Session
from ssdesk.project.opening import open_sample
from tests.child_processes import wait_for_children_to_exit
from tests.methods.conformance import make_mixed_table

TIMEOUT_MS = 120_000


@pytest.fixture
def open_page(qtbot, tmp_path, monkeypatch):
    """Each call simulates a restart, with a new session and the same home directory."""
    monkeypatch.setenv("SSDESK_HOME", str(tmp_path / "home"))
    pages = []

    def open_page():
        pages.append(ComparePage(Session()))
        pages[-1].show()
        return pages[-1]

    yield open_page
    for page in pages:
        page.session.stop_job()
        wait_until_idle(qtbot, page)
        page.close()
        page.deleteLater()  # Last, since destroying a running thread aborts the process.


def wait_until_idle(qtbot, page):
    qtbot.waitUntil(
        lambda: not (page.session.is_busy or page.presentation_task.is_busy), timeout=TIMEOUT_MS
    )


def click_button(qtbot, button):
    qtbot.mouseClick(button, Qt.MouseButton.LeftButton)


def test_study_of_directory_runs_without_open_table(qtbot, open_page, tmp_path, monkeypatch):
    directory = tmp_path / "tables"
    directory.mkdir()
    for seed in range(2):
        X, _, y_true = make_mixed_table(90, seed=seed)
        X.assign(species=y_true).to_csv(directory / f"wood{seed}.csv", index=False)
    monkeypatch.setattr(dialogs, "ask_directory", lambda *_: directory)
    monkeypatch.setattr(dialogs, "ask_save_path", lambda *_: tmp_path / "cells.csv")
    page = open_page()
    click_button(qtbot, page.panel.add_directory_button)
    page.panel.methods.set_checked_values(["tree", "1nn"])
    page.panel.budgets.selectAll()
    qtbot.keyClicks(page.panel.budgets, "20%, 40%")
    page.panel.fold_count.setValue(3)
    click_button(qtbot, page.panel.run_button)
    wait_until_idle(qtbot, page)

    (study,) = page.session.studies
    assert study.command.startswith("ssdesk study tables --methods tree,1nn --labelled 20%,40%")
    assert page.view.summary.text() == study.summary
    rows = page.view.scores.view.result_table.rows
    assert [row[:2] for row in rows[:2]] == [("wood0", "20%"), ("wood1", "20%")]
    assert len(page.view.plots.cards) == 2
    assert not page.resume_banner.isVisible()
    click_button(qtbot, page.export_button)
    wait_until_idle(qtbot, page)
    with (tmp_path / "cells.csv").open(encoding="utf-8-sig", newline="") as file:
        assert len(list(csv.DictReader(file))) == 2 * 2 * 2 * 3


def test_sweep_is_plotted_and_restored_to_the_form(qtbot, open_page):
    page = open_page()
    panel = page.panel
    panel.methods.set_checked_values(["tree", "1nn"])
    panel.sweep_box.setCurrentIndex(panel.sweep_box.findData("max_leaves"))
    panel.sweep_box.activated.emit(panel.sweep_box.currentIndex())
    assert panel.sweep_values.text() == "2, 4, 8, 16, 32, auto"
    panel.sweep_values.setText("2, 3")
    panel.fold_count.setValue(2)
    setup = panel.get_setup()
    click_button(qtbot, panel.run_button)
    wait_until_idle(qtbot, page)
    qtbot.waitUntil(lambda: not page.view.plots.is_busy)
    assert page.session.studies[0].plan.methods == ("tree:max_leaves=2", "tree:max_leaves=3", "1nn")
    assert page.view.plots.isVisible()
    assert "max_leaves" in page.view.plots.cards[0].view.figure.x.title
    other_panel = open_page().panel
    other_panel.show_setup(setup)
    assert other_panel.get_setup() == setup


def test_protocol_checks_its_generated_table(open_page):
    panel = open_page().panel
    for protocol_id, expected in (("two-phase", {"two-groups"}), ("cluster-label", {"gaussians"})):
        panel.protocol.setCurrentIndex(panel.protocol.findData(protocol_id))
        panel.protocol.activated.emit(panel.protocol.currentIndex())
        assert {source.name for source in panel.get_setup().sources} == {"iris", "wine", *expected}


def test_cancelled_study_stays_visible_and_resumes_after_restart(qtbot, open_page):
    page = open_page()
    page.panel.methods.set_checked_values(["forest", "tree"])
    page.panel.repeat_count.setValue(2)
    click_button(qtbot, page.panel.run_button)
    qtbot.waitUntil(lambda: bool(page.view.scores.view.result_table.rows), timeout=TIMEOUT_MS)
    assert "of 80 " in page.view.summary.text()
    click_button(qtbot, page.panel.cancel_button)
    wait_until_idle(qtbot, page)
    assert not page.shown_result.is_finished
    assert page.view.warnings.messages == page.shown_result.warnings != ()
    assert page.session.studies == ()
    wait_for_children_to_exit()
    first_cell, cancelled_title = page.shown_result.frame.iloc[0], page.shown_result.title
    assert len(page.shown_result.plan.methods) == 2

    page = open_page()
    assert cancelled_title in page.resume_banner.text
    buttons = page.resume_banner.findChildren(type(page.export_button))
    click_button(qtbot, next(button for button in buttons if button.text() == "Resume"))
    wait_until_idle(qtbot, page)
    (study,) = page.session.studies
    assert study.is_finished
    assert first_cell["seconds"] in study.scores["seconds"]  # Reused, not recomputed.
    assert not page.resume_banner.isVisible()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_selecting_protocol_loads_its_plan(open_page, protocol):
    panel = open_page().panel
    panel.protocol.setCurrentIndex(panel.protocol.findData(protocol))
    panel.protocol.activated.emit(panel.protocol.currentIndex())
    assert panel.get_setup().plan == PROTOCOLS[protocol].plan


def test_open_table_replaces_samples(open_page):
    page = open_page()
    page.session.open_project(open_sample(SAMPLES[0]))
    setup = page.panel.get_setup()
    assert [source.kind for source in setup.sources] == ["open"]
    assert setup.plan.label_budgets == (1.0,)


def test_invalid_budget_shows_error(qtbot, open_page):
    page = open_page()
    page.panel.budgets.setText("many")
    click_button(qtbot, page.panel.run_button)
    assert "many" in page.banner.text
    assert not page.session.is_busy
