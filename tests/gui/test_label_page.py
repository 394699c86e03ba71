import pytest
from PySide6.QtCore import Qt, QThread
from PySide6.QtGui import QGuiApplication, QImage
from PySide6.QtWidgets import QAbstractButton, QAbstractSpinBox, QComboBox, QLabel, QPushButton

import ssdesk
from ssdesk.gui.widgets.hyperparameter_form import HyperparameterForm
from ssdesk.methods.registry import LABELLERS, SELECTORS
from ssdesk.project.label_rules import LabelRule
from tests.gui.driver import get_column_texts
from tests.projects import AWKWARD_DIRECTORY, make_estimator_config, make_tree_frame, read_rows


def test_sample_is_masked_labelled_and_exported(app, tmp_path):
    app.click(app.window.welcome.findChild(QPushButton, "wine"))
    data_page = app.window.page
    app.click(data_page.classes.show_button)
    assert app.project.labels.labelled_count == 178
    app.click(data_page.classes.hide_button)
    assert app.project.labels.labelled_count == 18
    assert get_column_texts(data_page.rows.table, 0).count("") == 160

    app.click(data_page.run_button)
    page = app.window.page
    (run,) = app.project.runs
    assert page.result.summary_card.summary.accuracy == run.estimate.accuracy
    assert "160" in page.result.summary_card.summary.headline
    assert run.true_accuracy is not None
    app.stub_save_dialog(tmp_path / "out.csv")
    app.click(page.export_button)

    rows = read_rows(tmp_path / "out.csv")
    assert [row["ssdesk_label"] for row in rows] == get_column_texts(page.result.rows.view.table, 0)
    assert sum(row["ssdesk_status"] == "given" for row in rows) == 18
    assert sum(row["ssdesk_label"] == row["cultivar"] for row in rows) > 0.85 * 178


@pytest.mark.parametrize("method_id", LABELLERS)
def test_gui_matches_python_api_and_fills_every_tab(app, tmp_path, method_id):
    app.open_frame(make_tree_frame(), tmp_path)
    result = app.run_method(method_id).result
    table = ssdesk.read_table(tmp_path / "woods.csv")
    expected = LABELLERS[method_id](random_state=0).fit(table.X, table.y).transduction_
    assert get_column_texts(result.rows.view.table, 0) == list(expected)
    for index in range(result.tabs.count()):
        result.tabs.setCurrentIndex(index)
        app.wait_until_idle()
        app.window.grab()
    assert result.plots.board.cards
    assert all(card.isVisible() and card.view.figure for card in result.plots.board.cards)
    assert result.map.view.figure.title == "Map of the rows"
    assert result.diagnostics.notes.text()


@pytest.mark.parametrize("method", [*LABELLERS.values(), *SELECTORS.values()])
def test_form_round_trips_both_presets(qtbot, method):
    form = HyperparameterForm(method)
    qtbot.addWidget(form)
    assert form.get_config() == make_estimator_config(method.id)
    form.preset.setCurrentIndex(1)
    assert form.get_config() == make_estimator_config(method.id, **method.paper_hyperparameters)


def test_entered_hyperparameter_reaches_run_and_rules_filter_rows(app, qtbot, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    page = app.window.open_page("Label")
    page.methods.select_method("ant-rules")
    box = page.methods.form.findChild(QAbstractSpinBox, "max_rules")
    box.selectAll()
    qtbot.keyClicks(box, "3")
    app.click(page.methods.run_button)
    run = app.project.runs[0]
    assert run.pipeline_config.method.hyperparameters["max_rules"] == 3

    page.result.rows.view.table.selectRow(100)
    app.wait_until_idle()
    assert run.diagnostics.rules[run.groups[100]] in page.result.rows.reasons.toPlainText()
    page.result.open_tab("Learnt rules")
    page.result.rules.rule_view.selectRow(0)
    assert list(page.result.rows.view.model.order) == list((run.groups == 0).nonzero()[0])
    app.click(page.result.rules.copy_button)
    assert QGuiApplication.clipboard().text().startswith(f"1. {run.diagnostics.rules[0]} (5 of 5")
    app.stub_save_dialog(tmp_path / "rules.csv")
    app.click(page.result.rules.export_button)
    assert [row["Rule"] for row in read_rows(tmp_path / "rules.csv")] == list(run.diagnostics.rules)


def test_surrogate_rules_explain_any_run(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    result = app.run_method().result
    result.open_tab("Learnt rules")
    app.click(result.rules.explain_button)
    assert app.project.runs[0].surrogate is not None
    assert result.rules.summary.text() == app.project.runs[0].rules_summary
    assert len(result.rules.rule_view.result_table.rows) >= 3


def test_confusion_cell_filters_rows(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    result = app.run_method().result
    result.open_tab("Accuracy")
    matrix = result.accuracy.confusion_view
    matrix.setCurrentIndex(matrix.model().index(1, 1))
    assert get_column_texts(result.rows.view.table, 0) == ["birch"] * matrix.counts[1, 1]


def test_threshold_slider_changes_exported_status(app, qtbot, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    page = app.run_method()
    qtbot.keyClick(page.result.rows.slider, Qt.Key.Key_End)
    qtbot.waitUntil(lambda: app.project.runs[0].threshold == 1)
    assert page.result.rows.acceptance.full_text.count("105") == 1
    page.result.rows.probabilities_box.setChecked(True)
    app.stub_save_dialog(tmp_path / "out.csv")
    app.click(page.export_button)
    last_row = read_rows(tmp_path / "out.csv")[-1]
    assert last_row["ssdesk_status"] == "unsure"
    assert last_row[f"ssdesk_p_{last_row['ssdesk_label']}"] == last_row["ssdesk_confidence"]


def test_run_is_stale_only_while_inputs_differ(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    page = app.run_method()
    changed = app.project.hide_labels(fraction=0.8).rename_classes(["ash"], "oak")
    app.session.apply_edit(changed, "Hide and rename")
    assert page.runs.box.currentText().endswith("stale")
    app.stub_save_dialog(tmp_path / "out.csv")
    app.click(page.export_button)
    assert page.banner.text
    assert not (tmp_path / "out.csv").exists()
    app.session.undo()
    assert not page.runs.box.currentText().endswith("stale")


def test_export_never_overwrites_input(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    original_bytes = (tmp_path / "woods.csv").read_bytes()
    page = app.run_method()
    app.stub_save_dialog(tmp_path / "woods.csv")
    app.click(page.export_button)
    assert "woods.csv" in page.banner.text
    assert (tmp_path / "woods.csv").read_bytes() == original_bytes


def test_single_class_shows_error(app, tmp_path):
    frame = make_tree_frame()
    app.open_frame(frame.assign(species=frame.species.where(frame.species == "ash")), tmp_path)
    assert "“ash”" in app.run_method().banner.text


def test_cancel_leaves_no_run(app, tmp_path):
    page = app.open_frame(make_tree_frame(3_000, 100), tmp_path)
    app.click(page.run_button, wait=False)
    app.click(app.window.status.cancel_button)
    assert app.project.runs == ()
    assert app.window.page.methods.run_button.isEnabled()


def test_closing_window_cancels_run(app, tmp_path):
    page = app.open_frame(make_tree_frame(3_000, 100), tmp_path)
    app.click(page.run_button, wait=False)
    assert app.window.close()
    assert not any(thread.isRunning() for thread in app.window.findChildren(QThread))
    assert app.project.runs == ()


def test_run_is_applied_to_other_file(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    page = app.run_method()
    make_tree_frame(30, seed=1).drop(columns="species").to_csv(tmp_path / "next.csv", index=False)
    app.stub_open_dialog(tmp_path / "next.csv")
    app.stub_save_dialog(tmp_path / "out.csv")
    app.session.apply_edit(app.project.with_added_rules([LabelRule("height < 0", "yew")]), "Rule")
    app.trigger(page.apply_action)
    assert "22 rows of next.csv" in page.applied.summary.text()
    assert get_column_texts(page.applied.view.table, 1).count("rule") == 8
    assert not (tmp_path / "out.csv").exists()
    app.click(page.applied.export_button)
    labels = [row["ssdesk_label"] for row in read_rows(tmp_path / "out.csv")]
    assert labels == get_column_texts(page.applied.view.table, 0)
    assert set(labels) == {"yew", "birch", "cedar"}  # The rule takes every ash.
    assert page.applied.file.result.project.rules == app.project.rules
    app.click(page.applied.close_button)
    assert page.result.isVisible()


def test_plot_is_saved_as_png_and_svg(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    result = app.run_method().result
    result.open_tab("Map")
    app.wait_until_idle()
    card = result.map.card
    for name in ("map.png", "map.svg"):
        app.stub_save_dialog(tmp_path / name)
        card.save()
    assert QImage(str(tmp_path / "map.png")).width() == 2 * card.view.width()
    assert ">birch<" in (tmp_path / "map.svg").read_text("utf-8")


def test_markup_is_escaped_and_every_control_has_tooltip(app):
    app.open_path(AWKWARD_DIRECTORY / "markup_in_names.csv")
    result = app.run_method("ant-rules").result
    for index in range(result.tabs.count()):
        result.tabs.setCurrentIndex(index)
    for title in ("Discretize", "Features", "Review", "Compare", "Report"):
        app.window.open_page(title)
        app.wait_until_idle()
    assert "<low>" in get_column_texts(result.rows.view.table, 0)
    for label in app.window.findChildren(QLabel):
        assert label.textFormat() == Qt.TextFormat.PlainText or "<" not in label.text()
    for widget_type in (QAbstractButton, QComboBox, QAbstractSpinBox):
        for control in app.window.findChildren(widget_type):
            needs_tooltip = widget_type is not QAbstractButton or control.text()
            assert control.toolTip() or not needs_tooltip, control


def test_new_run_clears_status_message(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    page = app.run_method()
    assert app.window.status.currentMessage()
    page.run()
    assert app.window.status.currentMessage() == ""
    app.wait_until_idle()
