"""The Label page's answer card and confusion matrix."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import Qt

from ssdesk.gui.pages.label.confusion import ConfusionView
from ssdesk.gui.theme import apply_theme
from ssdesk.plots.theme import DARK
from ssdesk.project.append import append_rows, plan_append
from ssdesk.project.label_rules import LabelRule
from tests.evaluation.helpers import make_blobs
from tests.gui.driver import get_column_texts
from tests.gui.test_editing import FRAME, TALL_QUERY
from tests.projects import make_project_with_run, make_tree_frame


def test_the_bar_counts_each_status_and_lists_its_rows(app, tmp_path):
    app.open_frame(FRAME, tmp_path)
    result = app.window.open_page("Label").result
    card, height = result.summary_card, result.summary_card.height()
    assert (card.summary.state, card.bar.counts["unlabelled"]) == ("no-run", 105)
    app.session.apply_edit(app.project.with_rules([LabelRule(TALL_QUERY, "ash")]), "Add a rule")
    app.run_method()
    run = app.project.runs[0]
    threshold = float(np.median(run.predictions.confidence[run.given < 0]))
    app.session.apply_edit(app.project.with_run(replace(run, threshold=threshold)), "Threshold")
    assert (sum(card.bar.counts.values()), card.height()) == (120, height)
    statuses = {"given": "given", "by rules": "rule", "accepted": "predicted", "unsure": "unsure"}
    for caption, status in statuses.items():
        app.click(card.count_buttons[caption])
        assert get_column_texts(result.rows.view.table, 1) == [status] * card.bar.counts[caption]


def test_a_run_that_is_stale_after_an_append_shows_no_accuracy(app, tmp_path):
    project = make_project_with_run()
    make_tree_frame(40, 0, seed=1).to_csv(tmp_path / "next.csv", index=False)
    plan = plan_append(project, tmp_path / "next.csv", project.table.options)
    app.session.open_project(append_rows(project, plan, skip_duplicates=False).project)
    result = app.window.open_page("Label").result
    card = result.summary_card
    assert (card.summary.state, card.summary.accuracy) == ("stale", None)
    assert "%" not in card.figure_label.text() + result.rows.acceptance.full_text
    result.open_tab("Accuracy")
    assert result.stale_note.isVisible()
    app.click(card.run_button)
    assert card.summary.accuracy == app.project.runs[-1].estimate.accuracy
    assert not result.stale_note.isVisible()


def test_a_long_detail_is_elided_to_the_card(app):
    app.session.open_project(make_project_with_run())
    view = app.window.open_page("Label").result.summary_card.text_view
    app.wait_until_idle()
    view.show_texts("Headline", "many words " * 200)
    assert view.rect().contains(view.detail_label.geometry())
    assert 100 < len(view.detail_label.text()) < 1_000
    assert view.detail_label.toolTip().count("many words") == 200


def test_a_listed_mistake_selects_its_cell_and_its_rows(app, tmp_path):
    frame, y_true = make_blobs(420, [1 / 14] * 14, separation=1)
    app.open_frame(frame.assign(**{"class": y_true}), tmp_path)
    result = app.run_method().result
    result.open_tab("Accuracy")
    view, matrix = result.accuracy.mistake_view, result.accuracy.confusion_view
    view.setFocus()
    view.selectRow(0)
    true_name, _, count = view.result_table.rows[0]
    assert count == (matrix.counts - np.diag(matrix.counts.diagonal())).max()
    assert matrix.currentIndex().data() == str(count)
    assert get_column_texts(result.rows.view.table, 0) == [true_name] * count


def test_column_names_rotate_only_where_they_do_not_fit(qtbot):
    qtbot.addWidget(view := ConfusionView())
    view.setFixedWidth(1_000)
    for class_count, is_rotated in ((4, False), (77, True)):
        names = [f"card_payment_{index}" for index in range(class_count)]
        view.show_matrix(np.eye(class_count, dtype=int), names, names)
        view.grab()
        assert view.horizontalHeader().is_rotated == is_rotated
        assert view.model().headerData(3, Qt.Orientation.Horizontal) == names[3]
        assert view.height() < 500


def test_the_figure_and_the_reasons_follow_a_change_of_theme(app):
    app.session.open_project(make_project_with_run())
    result = app.window.open_page("Label").result
    app.wait_until_idle()
    try:
        apply_theme("dark")
        app.wait_until_idle()
        assert DARK.muted in result.rows.reasons.toHtml()
        assert result.summary_card.figure_label.font().pointSizeF() > 2 * result.font().pointSizeF()
    finally:
        apply_theme("light")
