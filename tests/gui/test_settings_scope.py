"""Settings persist for the lifetime of their table, and reset when another is opened."""

from dataclasses import replace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QPushButton

from ssdesk.project.storage import save_project
from tests.gui.driver import get_column_texts
from tests.projects import make_project_with_run, make_tree_frame, read_rows
from tests.shared_data import ROOT

FAULTS_DIRECTORY = ROOT / "tests" / "data" / "faults"


def press_end_on_slider(app, page):
    """Move the threshold to 100%. The debounce timer is still running on return."""
    app.qtbot.keyClick(page.result.rows.slider, Qt.Key.Key_End)


def maximize_threshold(app, page):
    press_end_on_slider(app, page)
    app.qtbot.waitUntil(lambda: page.shown_run.threshold == 1)


def export_statuses(app, action, path):
    app.stub_save_dialog(path)
    action()
    app.wait_until_idle()
    return [row["ssdesk_status"] for row in read_rows(path)]


def find_button(parent, text):
    buttons = parent.findChildren(QPushButton)
    return next(
        (button for button in buttons if button.text() == text and button.isVisible()), None
    )


def test_threshold_persists_across_runs_reopening_and_apply(create_driver, tmp_path):
    app = create_driver()
    app.open_frame(make_tree_frame(), tmp_path)
    page = app.run_method()
    default_statuses = export_statuses(app, page.export_table, tmp_path / "default.csv")
    maximize_threshold(app, page)
    expected = export_statuses(app, page.export_table, tmp_path / "first.csv")
    assert expected.count("unsure") > default_statuses.count("unsure")
    app.run_method()
    assert page.result.rows.slider.value() == 100
    app.click(app.window.open_page("Review").run_button)
    assert [run.threshold for run in app.project.runs] == [1, 1, 1]
    app.stub_save_dialog(tmp_path / "woods.ssdesk")
    app.window.files.save()
    app.wait_until_idle()

    app = create_driver()
    app.open_path(tmp_path / "woods.ssdesk")
    page = app.run_method()
    assert export_statuses(app, page.export_table, tmp_path / "reopened.csv") == expected
    app.stub_open_dialog(tmp_path / "woods.csv")
    app.trigger(page.apply_action)
    assert export_statuses(app, page.export_table, tmp_path / "applied.csv") == expected


def test_threshold_outlives_run_but_not_table(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    page = app.run_method()
    maximize_threshold(app, page)
    app.click(find_button(page.runs, "Remove"))
    assert app.run_method().shown_run.threshold == 1
    app.stub_choice_dialog("Discard")
    app.open_frame(make_tree_frame(seed=1), tmp_path)
    assert app.run_method().shown_run.threshold == 0.5


def test_export_commits_pending_threshold(app, tmp_path):
    app.open_frame(make_tree_frame(), tmp_path)
    page = app.run_method()
    press_end_on_slider(app, page)
    immediate = export_statuses(app, page.export_table, tmp_path / "immediate.csv")
    app.qtbot.waitUntil(lambda: page.shown_run.threshold == 1)
    assert immediate == export_statuses(app, page.export_table, tmp_path / "later.csv")


def test_missing_threshold_defaults_to_latest_run(app, tmp_path):
    project = make_project_with_run()
    save_project(project.with_run(replace(project.runs[0], threshold=0.8)), tmp_path / "p.ssdesk")
    app.open_path(tmp_path / "p.ssdesk")
    assert app.run_method().shown_run.threshold == 0.8


@pytest.mark.parametrize(("title", "method_id"), [("Label", "two-phase"), ("Features", "mrmr")])
def test_method_and_hyperparameters_reset_for_new_table(app, tmp_path, title, method_id):
    app.open_frame(make_tree_frame(), tmp_path)
    methods = app.window.open_page(title).methods
    defaults = []
    for selected_id in (methods.method.id, method_id):
        methods.select_method(selected_id)
        defaults.append(methods.get_config())
        app.select_item(methods.form.preset, "Paper")
        methods.form.seed.setValue(7)
        for check_box in methods.form.findChildren(QCheckBox):
            check_box.click()
        assert methods.get_config() != defaults[-1]
    app.open_path(FAULTS_DIRECTORY / "genotype.csv")
    app.window.open_page(title)
    assert methods.get_config() == defaults[0]
    methods.select_method(method_id)
    assert methods.get_config() == defaults[1]


def test_project_restores_method_of_latest_run(app, tmp_path):
    save_project(make_project_with_run(), tmp_path / "p.ssdesk")
    app.open_frame(make_tree_frame(), tmp_path)
    app.window.open_page("Label").methods.select_method("ant-rules")
    page = app.open_path(tmp_path / "p.ssdesk")
    assert page.methods.get_config() == make_project_with_run().runs[0].pipeline_config.method


@pytest.mark.parametrize(
    ("title", "get_widget", "name", "value"),
    [
        ("Data", lambda page: page.classes.budget, "value", 3),
        ("Data", lambda page: page.classes.budget_unit, "currentIndex", 1),
        ("Data", lambda page: page.rows.search, "text", "birch"),
        ("Label", lambda page: page.result.rows.probabilities_box, "checked", True),
        ("Review", lambda page: page.size_box, "value", 50),
        ("Review", lambda page: page.tabs, "currentIndex", 2),
        ("Report", lambda page: page.rows_box, "checked", True),
        ("Discretize", lambda page: page.default_controls.bin_count, "value", 17),
    ],
)
def test_page_options_reset_for_new_table(app, tmp_path, title, get_widget, name, value):
    app.open_frame(make_tree_frame(), tmp_path)
    widget = get_widget(app.window.open_page(title))
    default = widget.property(name)
    widget.setProperty(name, value)
    assert widget.property(name) == value != default
    app.stub_choice_dialog("Discard")
    app.open_path(FAULTS_DIRECTORY / "genotype.csv")
    app.window.open_page(title)
    app.wait_until_idle()
    assert widget.property(name) == default


def test_notice_names_target_candidates_and_clearing_target_restores_role(app):
    page = app.open_path(FAULTS_DIRECTORY / "wrong_target.csv")
    assert find_button(page.target_question, "“coupon”")
    assert find_button(page.target_question, "“checked_by_hand”")
    app.select_item(page.classes.target, "None")
    assert app.project.table.target is None
    assert app.project.table.get_column("coupon").role == "feature"
    assert not page.notices.isVisible()


def test_notice_action_undoes_spelling_merge(app, tmp_path):
    frame = make_tree_frame()
    frame.loc[0, "species"] = "BIRCH"
    app.open_frame(frame, tmp_path)
    rows = app.run_method().result.rows.view
    app.select_item(rows.filter, "Respelled")
    assert get_column_texts(rows.table, 0) == ["birch"]
    page = app.window.open_page("Data")
    app.click(find_button(page.notices, "Keep spellings apart"))
    assert app.project.labels.format_label(0) == "BIRCH"
    assert app.project.is_stale(app.project.runs[0])
    assert find_button(page.notices, "Keep spellings apart") is None

    page.tabs.setCurrentWidget(page.reading)
    app.wait_until_idle()
    assert page.reading.keep_spellings.isChecked()
    page.reading.keep_spellings.click()
    app.wait_until_idle()
    app.click(page.reading.apply_button)
    assert app.project.labels.format_label(0) == "birch"


def test_entered_code_is_not_case_folded_into_known_class(app, tmp_path):
    app.open_frame(make_tree_frame().replace({"ash": "AA"}), tmp_path)
    page = app.window.open_page("Review")
    app.click(page.start_card.no_target_button)
    app.stub_choice_dialog("Add “Aa”")
    for text in ("Aa", "BIRCH"):
        page.card.class_field.setText(text)
        app.qtbot.keyClick(page.card.class_field, Qt.Key.Key_Return)
        app.wait_until_idle()
    assert [label.class_name for label in app.project.edits.annotations] == ["Aa", "birch"]
