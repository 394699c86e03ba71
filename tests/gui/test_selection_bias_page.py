import numpy as np
from PySide6.QtWidgets import QPushButton

from tests.evaluation.helpers import make_blobs


def run_with_a_missing_class(app, tmp_path):
    frame, y_true = make_blobs(600, (0.35, 0.35, 0.3), separation=4)
    frame.loc[y_true == "c02", "v"] -= 14
    is_labelled = (y_true != "c02") & (frame.index % 4 == 0)
    app.open_frame(frame.assign(**{"class": np.where(is_labelled, y_true, None)}), tmp_path)
    app.run_method()
    return app.window.page.result, y_true


def test_a_withheld_estimate_offers_a_spot_check_of_40_rows(app, tmp_path):
    result, _ = run_with_a_missing_class(app, tmp_path)
    assert app.project.runs[0].estimate is None
    assert "%" not in result.rows.acceptance.full_text
    assert result.summary_card.summary.state == "withheld"
    app.click(result.summary_card.check_button)
    assert app.window.page.origin == "spot check"
    assert len(app.window.page.get_pending_rows()) == 40


def test_rows_of_a_class_with_no_label_are_shown_and_queued(app, tmp_path):
    result, y_true = run_with_a_missing_class(app, tmp_path)
    show_button, label_button = (
        each
        for each in result.group_banner.findChildren(QPushButton)
        if each.isVisibleTo(result.group_banner)
    )
    app.click(show_button)
    assert set(y_true[result.rows.view.model.order]) == {"c02"}
    app.click(label_button)
    assert list(y_true[app.window.page.get_pending_rows()]) == ["c02"] * 10


def test_the_chosen_amount_column_is_kept_by_the_next_run(app, tmp_path):
    result, _ = run_with_a_missing_class(app, tmp_path)
    result.open_tab("Totals")
    app.select_item(result.totals.amount_selector.box, "v")
    app.run_method()
    assert [run.amount_column for run in app.project.runs] == ["v", "v"]
