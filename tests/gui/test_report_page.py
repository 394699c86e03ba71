"""The Report page: which run it reports, the amount, and the first page alone."""

from dataclasses import replace

import pytest
from pypdf import PdfReader

from ssdesk.project.storage import save_project
from tests.projects import make_project_with_run


@pytest.fixture
def app_with_runs(app, tmp_path):
    """Only the first of its two runs totals an amount."""
    project = make_project_with_run()
    run = project.runs[0]
    project = project.with_run(replace(run, amount_column="height"))
    save_project(project.with_run(replace(run, number=2)), tmp_path / "work.ssdesk")
    app.open_path(tmp_path / "work.ssdesk")
    return app


def open_summary(app):
    page = app.window.open_page("Report")
    page.summary_box.setChecked(True)
    return page


def export_pdf_text(app, page, path):
    app.qtbot.waitUntil(lambda: page.is_ready, timeout=60_000)
    app.stub_save_dialog(path)
    app.click(page.export_buttons[".pdf"])
    (pdf_page,) = PdfReader(path).pages
    assert len(page.preview.pages) == 1
    return pdf_page.extract_text()


def test_report_follows_the_run_selected_on_the_label_page(app_with_runs, tmp_path):
    app = app_with_runs
    assert "height" not in export_pdf_text(app, open_summary(app), tmp_path / "latest.pdf")
    box = app.window.open_page("Label").runs.box
    app.select_item(box, box.itemText(1))
    assert "height" in export_pdf_text(app, open_summary(app), tmp_path / "selected.pdf")


def test_amount_is_chosen_on_the_page_and_undone(app_with_runs, tmp_path):
    app = app_with_runs
    page = open_summary(app)
    app.select_item(page.amount_selector.box, "height")
    assert "height" in export_pdf_text(app, page, tmp_path / "summary.pdf")
    app.session.undo()
    assert app.project.runs[1].amount_column is None
    assert page.amount_selector.box.currentIndex() == 0


def test_export_has_a_title_that_was_just_typed(app_with_runs, tmp_path):
    app = app_with_runs
    page = open_summary(app)
    app.qtbot.waitUntil(lambda: page.is_ready, timeout=60_000)
    app.qtbot.keyClicks(page.title, "Northwood")
    app.stub_save_dialog(tmp_path / "summary.html")
    app.click(page.export_buttons[".html"])
    assert "Northwood" in (tmp_path / "summary.html").read_text("utf-8")
