"""From a table without labels to a verified accuracy, on the Review page."""

import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPlainTextEdit, QPushButton

from ssdesk.core.progress import NULL_REPORTER
from ssdesk.gui.class_names import ClassField
from ssdesk.project.labels import LabelOrigin
from ssdesk.project.verified_labels import get_verified_accuracy
from ssdesk.report.build import build_report
from tests.gui.driver import TIMEOUT_MS
from tests.gui.test_editing import save_rule, select_rows, type_keys, type_query
from tests.gui.test_other_files import schedule_dialog_action
from tests.project.payments import SHOPS, make_payments

FRAME = pd.concat([make_payments(300, 300), make_payments(100, 100, seed=1)], ignore_index=True)
Y_TRUE = FRAME.pop("class").to_numpy()
CLASS_KEYS = dict(zip(SHOPS, "123", strict=True))


def open_dialog(app, button, operate_dialog):
    """No event loop may run between the two calls, or the action could precede the dialog."""
    schedule_dialog_action(operate_dialog)
    button.click()
    app.wait_until_idle()


def enter_classes(app, button, text):
    def operate_dialog(dialog):
        dialog.findChild(QPlainTextEdit).setPlainText(text)
        dialog.accept()

    open_dialog(app, button, operate_dialog)


@pytest.fixture
def page(app, tmp_path):
    """The Review page at its first row, toward 90% of 300 rows, with the classes listed."""
    data_page = app.open_frame(FRAME[:300].drop(columns="team"), tmp_path)
    enter_classes(app, data_page.classes.create_button, "\n".join(SHOPS))
    buttons = data_page.start_offer.findChildren(QPushButton)
    app.click(next(button for button in buttons if button.isVisible()))
    page = app.window.page
    page.start_card.target_box.setValue(90)
    app.click(page.start_card.start_button)
    return page


def wait_for_row(app, page):
    """Whether there is a row to answer."""
    app.qtbot.waitUntil(lambda: not page.loop.is_prefetching, timeout=TIMEOUT_MS)
    return page.card.isVisible()


def label_queried_rows(app, page, max_count=400):
    """Give the true classes, by Enter where it is suggested. Returns the prompts."""
    prompts = []
    while len(prompts) < max_count and wait_for_row(app, page):
        prompts.append(prompt := page.card.prompt)
        class_name = Y_TRUE[prompt.row_index]
        type_keys(app, "\n" if prompt.suggestion == class_name else CLASS_KEYS[class_name])
        assert app.project.labels.format_label(prompt.row_index) == class_name
    app.wait_until_idle()
    return prompts


def export_labels(app, path):
    app.stub_save_dialog(path)
    app.window.export_table()
    app.wait_until_idle()
    return pd.read_csv(path).ssdesk_label.to_numpy()


def test_table_is_finished_from_nothing_and_again_after_an_append(app, page, tmp_path):
    prompts = label_queried_rows(app, page, 12)
    assert np.mean([each.suggestion == Y_TRUE[each.row_index] for each in prompts[:10]]) > 0.5

    label_page = app.window.open_page("Label")
    type_query(app, label_page, "shop name contains trainline")
    save_rule(app, label_page.result.rows.rule_button, class_name="Travel")
    type_query(app, label_page, "shop name contains toner and label is missing")
    open_dialog(
        app,
        label_page.result.rows.label_button,
        lambda dialog: app.qtbot.keyClicks(dialog.findChild(ClassField), "Office\r"),
    )
    assert {LabelOrigin.RULE, LabelOrigin.BULK} <= set(app.project.labels.origin)
    type_query(app, label_page, "")
    row_index = int(np.flatnonzero(app.project.labels.given < 0)[0])
    for class_name in (
        next(name for name in SHOPS if name != Y_TRUE[row_index]),
        Y_TRUE[row_index],
    ):
        select_rows(label_page, row_index)
        type_keys(app, f"{class_name}\n")
        assert app.project.labels.format_label(row_index) == class_name

    app.window.navigate_to("Review")
    prompts = label_queried_rows(app, page)
    checks = [
        each for each in prompts if page.loop.labeller.get_query(each.row_index).is_spot_check
    ]
    estimate = get_verified_accuracy(app.project)
    assert len(checks) >= estimate.check_count > 0
    assert {(each.suggestion, each.runner_up) for each in checks} == {(None, None)}
    assert estimate.label_count < 150
    assert LabelOrigin.SPOT_CHECK not in app.project.labels.origin
    assert page.finish_card.isVisible()
    assert page.finish_card.heading.text() == str(estimate)
    assert str(estimate) in repr(build_report(app.project, app.project.runs).summary)
    exported = export_labels(app, tmp_path / "out.csv")
    assert list(exported) == list(page.loop.labeller.get_labels())
    assert (exported == Y_TRUE[:300]).mean() >= 0.9

    FRAME[300:].drop(columns="team").to_csv(tmp_path / "late.csv", index=False)
    app.stub_open_dialog(tmp_path / "late.csv")
    app.trigger(label_page.append_action)
    assert get_verified_accuracy(app.project) is None
    app.window.navigate_to("Review")
    app.click(page.start_card.start_button)
    label_queried_rows(app, page)
    assert get_verified_accuracy(app.project).row_count == 400
    assert (export_labels(app, tmp_path / "all.csv") == Y_TRUE).mean() >= 0.9


def test_undo_across_a_refit_asks_for_the_same_rows(app, page):
    prompts = label_queried_rows(app, page, 13)
    next_prompt = page.card.prompt
    for prompt in reversed(prompts):
        app.qtbot.keyClick(page.card, "z", Qt.KeyboardModifier.ControlModifier)
        assert page.card.prompt == prompt
    assert app.project.labels.labelled_count == 0
    for _ in prompts:
        page.card.redo_button.click()
    assert page.card.prompt == next_prompt


def test_saved_and_recovered_work_resumes_at_the_same_row(app, page, create_driver, tmp_path):
    label_queried_rows(app, page, 7)
    type_keys(app, " ")
    app.wait_until_idle()
    prompt, recovered = page.card.prompt, app.window.files._recovery.read_project(NULL_REPORTER)
    app.stub_save_dialog(tmp_path / "work.ssdesk")
    app.window.files.save()
    app.wait_until_idle()
    other = create_driver()
    other.open_path(tmp_path / "work.ssdesk")
    for project in (other.project, recovered):
        other.session.open_project(project)
        other_page = other.window.open_page("Review")
        assert other_page.start_card.target_box.value() == 90
        other.click(other_page.start_card.start_button)
        assert other_page.card.prompt == prompt
        assert other_page.progress.restore_button.isVisible()


def test_skipping_every_row_ends_the_loop_until_they_are_restored(app, tmp_path):
    app.open_frame(make_payments(30, 18), tmp_path)
    page = app.window.open_page("Review")
    app.click(page.start_card.start_button)
    skipped_rows = []
    while wait_for_row(app, page):
        skipped_rows.append(page.card.prompt.row_index)
        type_keys(app, " ")
    assert sorted(skipped_rows) == list(range(18, 30))
    assert get_verified_accuracy(app.project) is None
    app.click(page.progress.restore_button)
    assert page.get_pending_rows() == skipped_rows


def test_finding_more_of_a_class_suggests_it(app, page):
    label_queried_rows(app, page, 10)
    app.select_item(page.progress.class_box, "Food")
    app.click(page.progress.search_button)
    rows = page.get_pending_rows()
    assert list(Y_TRUE[rows]) == ["Food"] * 10
    label_queried_rows(app, page, 10)
    assert page.card.isVisible()  # The loop goes on.


def test_typed_class_is_completed_and_a_misspelling_asks_first(app, page):
    first, second = page.get_pending_rows()[:2]
    type_keys(app, "of\n")
    app.wait_until_idle()
    app.stub_choice_dialog("Use “Travel”")
    type_keys(app, "Travle\n")
    app.wait_until_idle()
    annotations = [(each.row_index, each.class_name) for each in app.project.edits.annotations]
    assert annotations == [(first, "Office"), (second, "Travel")]
    assert len(app.questions) == 1


def test_one_of_hundreds_of_classes_is_picked_by_a_part_of_its_name(app, page):
    names = [f"Cost centre {number}" for number in range(300)]
    app.session.apply_edit(app.project.with_classes(names), "Add classes")
    row_index = page.card.prompt.row_index
    type_keys(app, "e 271")
    app.qtbot.keyClick(page.card.class_field.class_list.popup(), Qt.Key.Key_Down)
    type_keys(app, "\n")
    app.wait_until_idle()
    assert app.project.labels.format_label(row_index) == "Cost centre 271"
    assert app.project.labels.labelled_count == 1


def test_listed_class_close_to_a_known_one_asks_first(app, page):
    app.stub_choice_dialog("Use “Travel”")
    classes = app.window.open_page("Data").classes
    enter_classes(app, classes.add_button, " Travle\n\nRent\tFuel\nRent")
    assert app.project.labels.classes == (*SHOPS, "Rent", "Fuel")


def test_keys_typed_during_a_refit_label_nothing(app, page):
    pending_rows = page.get_pending_rows()
    type_keys(app, "1" * (len(pending_rows) + 3))  # No event loop runs, so no refit can end.
    app.wait_until_idle()
    assert [each.row_index for each in app.project.edits.annotations] == pending_rows
    assert app.window.focusWidget() is page.card
